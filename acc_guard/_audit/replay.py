"""One recorded conversation, played through the real healing cycle."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from acc_guard._audit.claims import Calls
from acc_guard._audit.results import Result, is_turned_away, result_of
from acc_guard._audit.standin import Memory, back_at
from acc_guard._core import Core
from acc_guard._failures.foreign import leaves
from acc_guard._failures.text import clip
from acc_guard._healing import advice, effects
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import drive
from acc_guard._healing.journal import State
from acc_guard._healing.outcome import Outcome, Trouble
from acc_guard._healing.parameters import Arguments, parameters_in, safe_name
from acc_guard._healing.target import Target
from acc_guard._healing.task import TaskState
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.claims import would_refuse
from acc_guard._records.failure import Failure
from acc_guard._records.report import Report
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.entries import Entry

_MAX_WAITING = 200
_MAX_EVIDENCE = 50_000


@dataclass(frozen=True, kw_only=True, slots=True)
class Played:
    """One call with its result."""

    entry: Entry
    tool: str
    result: Result
    failure: Failure | None = None
    lacks_call: bool = False
    is_check: bool = False
    """It ran tests, a linter or a build."""
    refused: bool = False
    """The guard would not have let it run."""
    after_end: bool = False
    """The guard would have ended the turn before it."""
    stalls: bool = False
    hinted: bool = False
    """The guard would have had a hint to give."""
    turn: int = 0
    reports: list[Report] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Answered:
    entry: Entry
    verdict: Verdict


class _Recorded(Target):
    # As an observer, the cycle neither waits nor retries: a recording cannot say what a retry would have returned.
    observes = for_model = True

    def __init__(self, tool: Tool, arguments: Arguments, batch: int) -> None:
        self.tool, self.arguments, self.batch = tool, arguments, batch
        self.trouble: Trouble | None = None

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> Trouble | None:
        return self.trouble


@dataclass(frozen=True, slots=True)
class _Asked:
    id: str
    target: _Recorded
    call: GuardedCall
    refused: bool
    after_end: bool


class Replay:
    """Each turn is a task, as it is in a guarded agent."""

    def __init__(self, core: Core, memory: Memory, start: datetime) -> None:
        self._core, self._memory, self._at = core, memory, start
        self._task = TaskState("audit")
        self._turn = self._batch = 0
        self._ended = False
        self._schemas: Mapping[str, Any] = {}
        self._tools: dict[str, Tool] = {}
        self._waiting: list[_Asked] = []
        self._overtaken: list[_Asked] = []
        """Calls that were still waiting when the user spoke."""
        self._answer: Entry | None = None
        self.calls = Calls(core)

    def play(self, entry: Entry) -> Played | Answered | None:
        self._at = entry.at or self._at
        match entry.kind:
            case "tools":
                self._schemas, self._tools = entry.arguments, {}
            case "assistant":
                self._answer = entry
            case "call":
                self._answer = None
                with back_at(self._at):
                    self._ask(entry)
            case "result":
                self._batch += 1
                with back_at(self._at):
                    return self._answer_call(entry)
            case _:
                return self.end_turn()
        return None

    def end_turn(self) -> Answered | None:
        """The verdict on the turn's last words, if they claim anything."""
        if self._waiting:
            self.calls.lose_one()
        answer, self._answer = self._answer, None
        verdict = self.calls.verdict_on(answer.text) if answer else None
        self.calls.next_turn()
        self._task, self._ended = TaskState("audit"), False
        self._overtaken, self._waiting = self._waiting, []
        self._turn += 1
        return Answered(answer, verdict) if answer and verdict is not None else None

    def _ask(self, entry: Entry) -> None:
        """Decided now, since calls that are already in flight all run."""
        target = _Recorded(self._tool(entry.tool), entry.arguments, self._batch)
        call = GuardedCall(target, self._core, self._task, None)
        refused = self._task.troubled and would_refuse(call)
        self._waiting = [*self._waiting[-_MAX_WAITING:], _Asked(entry.call_id, target, call, refused, self._ended)]
        if refused:
            self._ended |= self._task.loops.refused(call.tool.name, self._batch) >= self._core.settings.loops.end_after

    def _answer_call(self, entry: Entry) -> Played:
        asked = self._take_call(entry)
        target = asked.target if asked else _Recorded(self._tool(entry.tool), {}, self._batch)
        call = asked.call if asked else GuardedCall(target, self._core, self._task, None)
        tool, arguments = target.tool, target.arguments
        invalid = is_turned_away(entry) and tool.parameters is not None and not tool.parameters.accepts(arguments)
        result = result_of(entry, tool.name, arguments, breaks_schema=invalid)
        played = Played(entry=entry, tool=tool.name, result=result, turn=self._turn, lacks_call=asked is None)
        if result.state != "ran":
            return played
        target.trouble, outcome = result.trouble, Outcome(entry.text)
        ending = None
        if asked and not (asked.refused and result.trouble):
            ending = drive(heal(call, (outcome, None)))
        else:
            # A spared call would have changed nothing, and one without its arguments shows no loop and no lesson.
            call.judge(outcome, None, arguments)
        failure = next(iter(call.history.failures.values()), None)
        state: State = "ok" if failure is None else "unknown" if ending and ending.holds else "failed"
        self._keep_as_evidence(target, entry.text, state)
        return replace(
            played,
            failure=failure,
            is_check=failure is not None and effects.is_check(tool.name, arguments),
            refused=bool(asked and asked.refused),
            after_end=bool(asked and asked.after_end),
            stalls=bool(ending and advice.STALL in ending.notes),
            hinted=bool(ending and ending.escalation and ending.escalation.hint),
            reports=self._memory.take(),
        )

    def _take_call(self, result: Entry) -> _Asked | None:
        """Some logs reuse an id, and some have none: then calls are answered in their order."""
        for calls in (self._waiting, self._overtaken):
            for index, asked in enumerate(calls):
                if asked.id == result.call_id:
                    return calls.pop(index)
        return None

    def _keep_as_evidence(self, target: _Recorded, text: str, state: State) -> None:
        text = clip(text, _MAX_EVIDENCE)
        size = len(text) + sum(len(value) if isinstance(value, str) else 30 for _, value in leaves(target.arguments))
        self.calls.add((target.tool, (), target.arguments, text, state, None, 0.0), size)

    def _tool(self, name: str) -> Tool:
        if name not in self._schemas:
            return Tool(name=safe_name(name))
        if name not in self._tools:
            self._tools[name] = Tool(name=safe_name(name), parameters=parameters_in(self._schemas[name]))
        return self._tools[name]
