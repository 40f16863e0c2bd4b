"""Runs the completion check with a task's calls as its evidence, and decides what becomes of a final answer.

An answer is accepted, sent back to the model, or let through with a warning.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from acc_guard._checks.done.checklist import is_checklist
from acc_guard._checks.done.contract import Answer, Contract, Judgement
from acc_guard._checks.done.evidence import Evidence, RecordedCall
from acc_guard._checks.done.expectations import expectations_from
from acc_guard._failures.redact import secret_values
from acc_guard._failures.untrusted import leaves, text_of
from acc_guard._faults import log
from acc_guard._guard.checks import findings_of, record_verdict, scope_of_check
from acc_guard._guard.core import Core
from acc_guard._healing import effects, finish
from acc_guard._healing.drivers import drive
from acc_guard._healing.observing import note_would
from acc_guard._healing.task import CallState, Frame, JournalEntry, TaskState
from acc_guard._healing.tool import Tool, effect_of_call
from acc_guard._healing.writes.conversation import Past, PastCall, conversation_digests, conversation_names
from acc_guard._records.call import MARK, WriteRecord
from acc_guard._records.codec import digest
from acc_guard._records.effect import Effect
from acc_guard._records.errors import ConfigError
from acc_guard._records.pattern import WHOLE_RUN
from acc_guard._records.verdict import TEMPLATE, Finding, Verdict

_MAX_TEXT = 200_000
_STATES: dict[str, CallState] = {"done": "ok", "rejected": "failed", "unknown": "unknown", "running": "unknown"}
_RECIPIENT = re.compile(r"(?i)(?:to|b?cc|recipients?)(?:_\w+)?")
# A model's notes to itself change nothing outside.
_BOOKKEEPING = re.compile(r"(?i)^(?:think|write_?todos?|todo_?write|update_plan)$")


@dataclass(frozen=True, slots=True)
class Transcript:
    """Reads the calls that a host's own history shows, which outlive a process."""

    earlier: Sequence[JournalEntry] = ()
    current: Sequence[JournalEntry] = ()
    started: float | None = None
    """The latest turn began at this time, if the history says."""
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
    """Check an answer against the disk and the task's calls, and record a failure.

    ``of_part`` marks a sub-agent's answer, which need not meet the whole task's contract or clear its blockers. If
    ``transcript`` returns None the calls are not known, and the answer is only compared with the disk.
    """
    if task is not None and not of_part and isinstance(task.contract, Contract):
        contract = task.contract | contract
    read: list[tuple[Answer, Judgement]] = []

    def find() -> Iterator[Finding]:
        answer = given if isinstance(given, Answer) else Answer(given)
        if core.claim_models:
            answer.add_claims_from(core.claim_models)
        if answer.is_plain and not (contract.expects or contract.require_checklist):
            return
        calls = transcript() if task else None
        evidence = _evidence(core, task, calls, of_part=of_part) if task and calls else Evidence(core.workspace)
        judgement = Judgement(answer, evidence, contract, fetch_urls=core.settings.checks.fetch_urls)
        read.append((answer, judgement))
        # The advice to open a task is for a caller who has none.
        found = (each for each in judgement.findings() if task is None or each.claim or each.code != "no_task")
        yield from map(evidence.without_secrets, found)

    findings = findings_of(find)
    if not read:
        return record_verdict(core, Verdict("done", findings, "unverified" if findings else None), task)
    answer, judgement = read[0]
    return record_verdict(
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
    names = conversation_names(core.ledger, task, transcript.thread, lambda: past, by_calls=not transcript.thread)
    return [
        write
        for write in core.ledger.of_conversation(conversation_digests(names, task.thread_scope(core.settings)))
        if write.was_held
    ]


def _as_in_ledger(
    entries: list[tuple[JournalEntry, bool]], writes: list[WriteRecord], task: TaskState
) -> list[tuple[JournalEntry, bool]]:
    """Give each held write the state that the ledger has, since it may have been verified, settled or made since."""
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
    # What was settled since the agent was last told of it counts as this turn's work.
    for write in writes:
        if write.state == "done" and (write.untold or write.task == digest(task.id)):
            arguments = {**write.targets, **write.amounts, **write.texts}
            found.append(
                ((Tool(name=write.tool, effect=Effect.WRITE), (), arguments, write.result, "ok", None, 0.0), False)
            )
    return found


def receipt_of(core: Core, entry: JournalEntry, *, earlier: bool) -> RecordedCall:
    source, args, kwargs, result, state, *_ = entry
    tool, arguments = source.named(args, kwargs)
    given = list(leaves(arguments))
    values = (value for _, value in given if not isinstance(value, bool | None))
    command = arguments.get("command", arguments.get("cmd"))
    return RecordedCall(
        tool=tool.name,
        values=tuple(text_of(value)[:_MAX_TEXT] for value in values),
        result=_as_text(result)[:_MAX_TEXT],
        state="failed" if state == "repeat" else state,
        reads=effect_of_call(tool, arguments, core.settings).effect is Effect.READ
        or bool(_BOOKKEEPING.search(tool.name)),
        command=command if isinstance(command, str) else None,
        checks=effects.is_check(tool.name, arguments),
        general=effects.is_general(tool.name),
        earlier=earlier,
        recipients=tuple(text_of(value) for names, value in given if any(map(_RECIPIENT.fullmatch, names))),
        flags=tuple(names[-1].lower() for names, value in given if names and value is True),
        secrets=secret_values(arguments),
    )


def _as_text(result: Any) -> str:
    if isinstance(result, dict | list):
        try:
            return json.dumps(result, ensure_ascii=False, default=text_of)
        except (TypeError, ValueError, RecursionError):
            pass
    return text_of(result)


# What becomes of a run's final answer.

_MAX_LISTED = 8


class Review(NamedTuple):
    verdict: Verdict
    feedback: str | None = None
    """The model is told this if the answer goes back."""


def review(
    core: Core,
    task: TaskState,
    answer: str | Mapping[str, Any] | Answer,
    contract: Contract,
    transcript: Callable[[], Transcript | None] = Transcript,
    *,
    of_part: bool = False,
    sent: int = 0,
    may_send_back: bool = True,
) -> Review:
    """Check a final answer, and decide whether it goes back to the model.

    ``sent`` is how often the host's history shows it sent back. That count outlives a process, as the task's own count
    outlives a summary of the history.
    """
    verdict = check_done(core, answer, contract, task, transcript, of_part=of_part)
    if verdict.ok:
        return Review(verdict)
    goes_back = may_send_back and max(task.send_backs, sent) < core.settings.checks.max_send_backs
    if core.settings.only_observes:
        first, scope = verdict.findings[0], scope_of_check(core, task, lambda: (transcript() or Transcript()).thread)
        what = f"{'send the answer back' if goes_back else 'mark the answer as unverified'}: {first.message}"
        note_would(core, scope, "send_back" if goes_back else "remark", what, tool="check:done", signature=first.code)
    elif goes_back:
        task.send_backs += 1
        log.debug("Sending the answer back. %s", verdict)
        return Review(verdict, _feedback(verdict))
    log.warning("The answer is unverified. %s", verdict)
    return Review(verdict)


def conclude(core: Core, task: TaskState, verdict: Verdict | None, around: Frame | None = None) -> None:
    """End a run, and count it as a pass unless its check failed. ``around`` is its frame, whose task may go on."""
    task.send_backs = 0
    if verdict is None or verdict.outcome in ("verified", None):
        drive(finish.note_pass(core, task, WHOLE_RUN))
    if around is None or around.implicit:
        task.journal = None  # Its results may be large.


def answer_of_structured(output: object) -> str | Mapping[str, Any]:
    """Return structured output as an answer to check: the checklist that it is, or else its texts."""
    fields = output if isinstance(output, Mapping | list | tuple) else getattr(output, "__dict__", {})
    if isinstance(fields, Mapping) and is_checklist(fields):
        return fields
    return "\n\n".join(value for _, value in leaves({"output": fields}) if isinstance(value, str))


def warning_of(verdict: Verdict) -> str:
    """Return the warning that follows an answer which stays unverified."""
    return "\n".join([f"{MARK} Unverified:", *_error_lines(verdict, remedies=False)])


def _error_lines(verdict: Verdict, *, remedies: bool) -> list[str]:
    errors = [finding for finding in verdict.findings if finding.level == "error"]
    lines = (f"- {each.message} {each.remedy}" if remedies else f"- {each.message}" for each in errors)
    return list(dict.fromkeys(lines))[:_MAX_LISTED]  # Two claims of one sentence may fail in the same words.


def _feedback(verdict: Verdict) -> str:
    lines = [f"{MARK} Your answer is not backed by what has happened:", *_error_lines(verdict, remedies=True)]
    lines.append('Finish the work and answer again. If you cannot, begin with "I could not": that is accepted.')
    if any(finding.code.startswith("checklist_") for finding in verdict.findings):
        lines.append(TEMPLATE)
    return "\n".join(lines)
