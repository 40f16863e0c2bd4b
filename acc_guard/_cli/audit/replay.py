"""Replays a recorded conversation through the real healing cycle and the completion check. No tool runs."""

import logging
import math
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from acc_guard import _clock
from acc_guard._checks.done.contract import Answer, Contract, Judgement
from acc_guard._checks.done.evidence import Evidence, RecordedCall
from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._failures.untrusted import clip, leaves
from acc_guard._faults import log
from acc_guard._guard.check_done import receipt_of
from acc_guard._guard.checks import findings_of
from acc_guard._guard.core import Core, core_of
from acc_guard._healing import advice, task
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import drive
from acc_guard._healing.judging import judge_run
from acc_guard._healing.parameters import Arguments, parameters_in, safe_name
from acc_guard._healing.target import Outcome
from acc_guard._healing.task import CallState, TaskState
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.claims import would_refuse
from acc_guard._healing.writes.ledger import Ledger
from acc_guard._memory.fixes import FixTable
from acc_guard._memory.repository import Repository
from acc_guard._memory.tables import RecordTable
from acc_guard._records.codec import Json
from acc_guard._records.episode import CycleRecords
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix
from acc_guard._records.verdict import Verdict
from acc_guard._store.base import Changes, Update
from acc_guard._transcripts.entries import DECLINED, Entry
from acc_guard._transcripts.results import Result, has_invalid_arguments, result_of
from acc_guard.integrations._hooks.calls import ObservedCall

# In an audit the cycle has no store, sees the recorded time, and logs nothing.

_FIXES_PER_TOOL = 64
_TOOLS_WITH_FIXES = 200


class _NoStore:
    unreadable = unsaved = False

    def get(self, key: str) -> Json | None:
        return None

    def changes(self, cursor: str) -> Changes:
        return Changes("", None)

    def update(self, key: str, change: Update) -> Json | None:
        return change(None)

    def update_all(self, changes: Mapping[str, Update]) -> None:
        pass

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        return iter(())

    def close(self) -> None:
        pass


class _LatestFixes(RecordTable[Fix]):
    """Represents a table in memory of the latest fixes.

    It is bounded, since each failure reads all the fixes of its tool.
    """

    def __init__(self) -> None:
        super().__init__(Fix, _NoStore(), lambda _: None)
        self._by_tool = OrderedDict[str, dict[str, Fix]]()

    def scan(self, prefix: str) -> Iterator[Fix]:
        return iter(list(self._by_tool.get(prefix, {}).values()))

    def update(self, key: str, change: Callable[[Fix | None], Fix | None]) -> Fix | None:
        prefix = key[: key.rindex("/") + 1]
        fixes = self._by_tool[prefix] = self._by_tool.pop(prefix, {})
        if fix := change(fixes.pop(key, None)):
            fixes[key] = fix
        if len(fixes) > _FIXES_PER_TOOL:
            del fixes[min(fixes, key=lambda old: fixes[old].wins - fixes[old].losses)]
        if len(self._by_tool) > _TOOLS_WITH_FIXES:
            self._by_tool.popitem(last=False)
        return fix

    def delete(self, key: str) -> None:
        self.update(key, lambda _: None)


class ReplayMemory(Repository):
    """Has no rule or note, and holds what a cycle hands over until the audit knows whether it has met that call."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(_NoStore(), _NoStore(), settings, lambda _: None)
        self.fix_table = FixTable(_LatestFixes(), settings.learning)
        self.rule_cache.stale_at = math.inf
        self._reports: list[CycleRecords] = []
        core = core_of(self, Places(Path(), Path(), "audit"))
        self.core = replace(core, recall=lambda *_: None, ledger=Ledger(None, settings))

    def within(self, scope: str) -> Repository:
        return self

    def fixes_at_hand(self, tool: str) -> Sequence[Fix]:
        return self.fixes(tool)

    def save(self, report: CycleRecords) -> None:
        self._reports.append(report)

    def take(self) -> list[CycleRecords]:
        reports, self._reports = self._reports, []
        return reports


class _StoppedClock(_clock.Clock):
    def __init__(self, at: datetime) -> None:
        self._at = at

    def now(self) -> datetime:
        return self._at

    def monotonic(self) -> float:
        return self._at.timestamp()


@contextmanager
def clock_stopped_at(at: datetime) -> Iterator[None]:
    """Stop the process's clock at a recorded moment. Only a fault of our own is logged meanwhile."""

    def is_fault(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    before, _clock.current = _clock.current, _StoppedClock(at)
    log.addFilter(is_fault)
    try:
        yield
    finally:
        log.removeFilter(is_fault)
        _clock.current = before


# The files that a recorded answer names are not on this disk, so only its calls count as evidence.

_MAX_WEIGHT = 4_000_000
"""The most characters of calls and results that one conversation keeps."""
_OVERHEAD = 300


class _RecentCalls:
    """Holds a conversation's latest calls, which are the evidence for its answers."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._earlier = deque[tuple[RecordedCall | task.JournalEntry, int]]()
        self._current = deque[tuple[task.JournalEntry, int]]()
        self._has_gaps = False
        self.weight = 0

    def add(self, entry: task.JournalEntry, size: int) -> None:
        self._current.append((entry, size + _OVERHEAD))
        self.weight += size + _OVERHEAD
        while self.weight > _MAX_WEIGHT or len(self._earlier) + len(self._current) > task.MAX_CALLS:
            self._has_gaps |= not self._earlier
            self.weight -= (self._earlier or self._current).popleft()[1]

    def note_gap(self) -> None:
        """Note that a call's result was not recorded, so that nobody knows what this turn did."""
        self._has_gaps = True

    def next_turn(self) -> None:
        self._earlier += self._current
        self._current.clear()
        self._has_gaps = False

    def verdict_on(self, text: str) -> Verdict | None:
        """Return the verdict on an answer, or None if it claims nothing or a missing call might back it."""
        if self._has_gaps or (answer := Answer(text)).is_plain:
            return None
        evidence = Evidence(workspace=None, started=0.0, calls=self._recorded_calls())
        judgement = Judgement(answer, evidence, Contract())
        findings = findings_of(judgement.findings)
        return Verdict("done", findings, judgement.outcome(findings))

    def _recorded_calls(self) -> list[RecordedCall]:
        # Each earlier call is read once, however many answers follow it.
        self._earlier = deque(
            (each if isinstance(each, RecordedCall) else receipt_of(self._core, each, earlier=True), size)
            for each, size in self._earlier
        )
        earlier = [each for each, _ in self._earlier if isinstance(each, RecordedCall)]
        return earlier + [receipt_of(self._core, entry, earlier=False) for entry, _ in self._current]


_MAX_WAITING = 200
_MAX_EVIDENCE = 50_000


@dataclass(frozen=True, kw_only=True, slots=True)
class PlayedCall:
    """Represents a recorded call with its result, and what the guard would have made of it."""

    entry: Entry
    tool: str
    result: Result
    failure: Failure | None = None
    lacks_call: bool = False
    refused: bool = False
    """The guard would not have let it run."""
    after_end: bool = False
    """The guard would have ended the turn before it."""
    stalls: bool = False
    hinted: bool = False
    """The guard would have had a hint to give."""
    turn: int = 0
    reports: list[CycleRecords] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Answered:
    entry: Entry
    verdict: Verdict


class _RecordedTarget(ObservedCall):
    """Presents a call as a hook does. The cycle neither waits nor retries: nobody knows what a retry would return."""

    def __init__(self, tool: Tool, arguments: Arguments, batch: int) -> None:
        super().__init__(tool.name, arguments)
        self.tool, self.batch = tool, batch


@dataclass(frozen=True, slots=True)
class _PendingCall:
    id: str
    target: _RecordedTarget
    call: GuardedCall
    refused: bool
    after_end: bool


class Replay:
    """Replays one conversation. Each turn is a task, as it is in a guarded agent."""

    def __init__(self, memory: ReplayMemory, start: datetime, conversation: str) -> None:
        self._core, self._memory, self._at = memory.core, memory, start
        # A lesson counts the conversations that it has mended, and knows them by the ids of their tasks.
        self._task = TaskState(conversation)
        self._turn = self._batch = 0
        self._ended = False
        self._schemas: Mapping[str, Any] = {}
        self._tools: dict[str, Tool] = {}
        self._waiting: list[_PendingCall] = []
        self._overtaken: list[_PendingCall] = []
        """These calls were still waiting for their results when the user spoke."""
        self._answer: Entry | None = None
        self.calls = _RecentCalls(memory.core)

    def play(self, entry: Entry) -> PlayedCall | Answered | None:
        self._at = entry.at or self._at
        match entry.kind:
            case "tools":
                self._schemas, self._tools = entry.arguments, {}
            case "assistant":
                self._answer = entry
            case "call":
                self._answer = None
                with clock_stopped_at(self._at):
                    self._ask(entry)
            case "result":
                self._batch += 1
                with clock_stopped_at(self._at):
                    return self._answer_call(entry)
            case _:
                return self.end_turn()
        return None

    def end_turn(self) -> Answered | None:
        """End the turn, and return the verdict on its last words if they claim anything."""
        if self._waiting:
            self.calls.note_gap()
        answer, self._answer = self._answer, None
        verdict = self.calls.verdict_on(answer.text) if answer else None
        self.calls.next_turn()
        self._task, self._ended = TaskState(self._task.id), False
        self._overtaken, self._waiting = self._waiting, []
        self._turn += 1
        return Answered(answer, verdict) if answer and verdict is not None else None

    def _ask(self, entry: Entry) -> None:
        """Decide at once whether the call would be refused, since calls that are already in flight all run."""
        target = _RecordedTarget(self._tool(entry.tool), entry.arguments, self._batch)
        call = GuardedCall(target, self._core, self._task, None)
        refused = self._task.has_failed and would_refuse(call)
        self._waiting = [
            *self._waiting[-_MAX_WAITING:],
            _PendingCall(entry.call_id, target, call, refused, self._ended),
        ]
        if refused:
            self._ended |= self._task.loops.refused(call.tool.name, self._batch) >= self._core.settings.loops.end_after

    def _answer_call(self, entry: Entry) -> PlayedCall:
        pending = self._take_call(entry)
        target = pending.target if pending else _RecordedTarget(self._tool(entry.tool), {}, self._batch)
        call = pending.call if pending else GuardedCall(target, self._core, self._task, None)
        tool, arguments = target.tool, target.arguments
        invalid = (
            has_invalid_arguments(entry) and tool.parameters is not None and not tool.parameters.accepts(arguments)
        )
        result = result_of(entry, tool.name, arguments, breaks_schema=invalid)
        played = PlayedCall(entry=entry, tool=tool.name, result=result, turn=self._turn, lacks_call=pending is None)
        if entry.signs.get(DECLINED):
            # An interrupted call may have done a part of its work.
            self.calls.note_gap()
        if result.state != "ran":
            return played
        target.failure, outcome = result.raw_failure, Outcome(entry.text)
        call_result = None
        if pending and not (pending.refused and result.raw_failure):
            call_result = drive(heal(call, (outcome, None)))
        else:
            # A spared call would have changed nothing, and one without its arguments shows no loop and no lesson.
            judge_run(call, outcome, None, arguments)
        failure = next(iter(call.history.failures.values()), call.feedback)
        state: CallState = "ok" if failure is None else "unknown" if call_result and call_result.holds else "failed"
        self._keep_as_evidence(target, entry.text, state)
        return replace(
            played,
            failure=failure,
            refused=bool(pending and pending.refused),
            after_end=bool(pending and pending.after_end),
            stalls=bool(call_result and advice.STALL in call_result.notes),
            hinted=bool(call_result and call_result.escalation and call_result.escalation.hint),
            reports=self._memory.take(),
        )

    def _take_call(self, result: Entry) -> _PendingCall | None:
        """Remove and return the call that a result answers. Calls with one id, or none, are answered in order."""
        for calls in (self._waiting, self._overtaken):
            for index, pending in enumerate(calls):
                if pending.id == result.call_id:
                    return calls.pop(index)
        return None

    def _keep_as_evidence(self, target: _RecordedTarget, text: str, state: CallState) -> None:
        text = clip(text, _MAX_EVIDENCE)
        size = len(text) + sum(len(value) if isinstance(value, str) else 30 for _, value in leaves(target.arguments))
        self.calls.add((target.tool, (), target.arguments, text, state, None, 0.0), size)

    def _tool(self, name: str) -> Tool:
        if name not in self._schemas:
            return Tool(name=safe_name(name))
        if name not in self._tools:
            self._tools[name] = Tool(name=safe_name(name), parameters=parameters_in(self._schemas[name]))
        return self._tools[name]
