"""The completion check, with a task's calls as its evidence."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from acc_guard._checking.common import findings_of, recorded
from acc_guard._checks.done.contract import Answer, Contract, Judgement
from acc_guard._checks.done.evidence import Evidence, Receipt
from acc_guard._checks.done.expectations import expectations_from
from acc_guard._core import Core
from acc_guard._errors import ConfigError
from acc_guard._failures.foreign import leaves, text_of
from acc_guard._healing import effects
from acc_guard._healing.journal import Entry, State
from acc_guard._healing.task import TaskState
from acc_guard._healing.tool import Tool, stakes_of
from acc_guard._healing.writes.conversation import Past, PastCall, digests_of, names_of
from acc_guard._records.codec import digest
from acc_guard._records.effect import Effect
from acc_guard._records.verdict import Finding, Verdict
from acc_guard._records.write import WriteRecord

_MAX_TEXT = 200_000
_STATES: dict[str, State] = {"done": "ok", "rejected": "failed", "unknown": "unknown", "running": "unknown"}
# A model's notes to itself change nothing outside.
_BOOKKEEPING = re.compile(r"(?i)^(?:think|write_?todos?|todo_?write|update_plan)$")


@dataclass(frozen=True, slots=True)
class Transcript:
    """The calls that a host's own history shows, which outlive a process."""

    earlier: Sequence[Entry] = ()
    current: Sequence[Entry] = ()
    started: float | None = None
    """When the latest turn began, if the history says."""
    thread: str | None = None


def contract_from(core: Core, expects: object, require_checklist: object) -> Contract:
    if not isinstance(require_checklist, bool):
        raise ConfigError("require_checklist must be True or False")
    return Contract(expectations_from(expects, core.workspace), require_checklist)


def check_done(
    core: Core,
    given: str | Mapping[str, Any] | Answer,
    contract: Contract,
    task: TaskState | None,
    transcript: Callable[[], Transcript | None] = Transcript,
    *,
    of_part: bool = False,
) -> Verdict:
    """``of_part``: a sub-agent's answer, which need not meet the whole task's contract or clear its blockers.

    A ``transcript`` of None means that the calls are not known, so the answer is only compared with the disk.
    """
    if task is not None and not of_part and isinstance(task.contract, Contract):
        contract = task.contract | contract
    read: list[tuple[Answer, Judgement]] = []

    def find() -> Iterator[Finding]:
        answer = given if isinstance(given, Answer) else Answer(given)
        if answer.is_plain and not (contract.expects or contract.require_checklist):
            return
        calls = transcript() if task else None
        evidence = _evidence(core, task, calls, of_part=of_part) if task and calls else Evidence(core.workspace)
        judgement = Judgement(answer, evidence, contract, fetch_urls=core.settings.checks.fetch_urls)
        read.append((answer, judgement))
        # The advice to open a task is for a caller who has none.
        yield from (each for each in judgement.findings() if task is None or each.code != "no_task")

    findings = findings_of(find)
    if not read:
        return recorded(core, Verdict("done", findings, "unverified" if findings else None), task)
    answer, judgement = read[0]
    return recorded(
        core,
        Verdict("done", findings, judgement.outcome(findings), answer.checklist),
        task,
        lambda: (transcript() or Transcript()).thread,
    )


def _evidence(core: Core, task: TaskState, transcript: Transcript, *, of_part: bool) -> Evidence:
    journal = list(task.journal or ())
    known, own = {entry[5] for entry in journal}, {entry[5] for entry in transcript.current}
    entries = [(entry, True) for entry in transcript.earlier if entry[5] not in known]
    entries += [(entry, False) for entry in transcript.current if entry[5] not in known]
    entries += [(entry, of_part and entry[5] not in own) for entry in journal if entry[4] != "repeat"]
    entries = _as_in_ledger(entries, _held_writes(core, task, transcript), task)
    started = task.started if transcript.started is None else min(task.started, transcript.started)
    return Evidence(core.workspace, started, [receipt_of(core, entry, earlier=earlier) for entry, earlier in entries])


def _held_writes(core: Core, task: TaskState, transcript: Transcript) -> list[WriteRecord]:
    past = Past(earlier=len(transcript.earlier))
    for source, args, kwargs, _, _, id_, _ in (*transcript.earlier, *transcript.current):
        tool, arguments = source.named(args, kwargs)
        past.calls.append(PastCall(id_ or "", tool.name, arguments, 0, is_answered=True))
    names = names_of(core.ledger, task, transcript.thread, lambda: past, by_calls=not transcript.thread)
    return [
        write
        for write in core.ledger.of_conversation(digests_of(names, task.thread_scope(core.settings)))
        if write.was_held
    ]


def _as_in_ledger(
    entries: list[tuple[Entry, bool]], writes: list[WriteRecord], task: TaskState
) -> list[tuple[Entry, bool]]:
    """A call's own result is not the last word on a held write: it may have been verified, settled or made since."""
    found = []
    for entry, earlier in entries:
        source, args, kwargs, result, state, id_, began = entry
        said = _as_text(result) if writes and state != "ok" else ""
        write = next((each for each in writes if state != "ok" and (each.id in said or each.call == id_)), None)
        if write is None:
            found.append((entry, earlier))
        # Any other call that names the write was a repeat, which was refused.
        elif state == "unknown" or write.call == id_ or write.state == "done":
            found.append(((source, args, kwargs, result, _STATES[write.state], id_, began), earlier))
    # What was settled since the agent last heard of it is news in this turn.
    for write in writes:
        if write.state == "done" and (write.untold or write.task == digest(task.id)):
            arguments = {**write.targets, **write.amounts, **write.texts}
            found.append(
                ((Tool(name=write.tool, effect=Effect.WRITE), (), arguments, write.result, "ok", None, 0.0), False)
            )
    return found


def receipt_of(core: Core, entry: Entry, *, earlier: bool) -> Receipt:
    source, args, kwargs, result, state, *_ = entry
    tool, arguments = source.named(args, kwargs)
    values = (value for _, value in leaves(arguments) if not isinstance(value, bool | None))
    command = arguments.get("command", arguments.get("cmd"))
    return Receipt(
        tool=tool.name,
        values=tuple(text_of(value)[:_MAX_TEXT] for value in values),
        result=_as_text(result)[:_MAX_TEXT],
        state="failed" if state == "repeat" else state,
        reads=stakes_of(tool, arguments, core.settings).effect is Effect.READ or bool(_BOOKKEEPING.search(tool.name)),
        command=command if isinstance(command, str) else None,
        checks=effects.is_check(tool.name, arguments),
        general=effects.is_general(tool.name),
        earlier=earlier,
    )


def _as_text(result: Any) -> str:
    if isinstance(result, dict | list):
        try:
            return json.dumps(result, ensure_ascii=False, default=text_of)
        except (TypeError, ValueError, RecursionError):
            pass
    return text_of(result)
