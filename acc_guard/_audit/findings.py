"""What an audit has found so far. Counts are exact, and examples are bounded."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from acc_guard._audit.replay import Played
from acc_guard._audit.seen import Seen
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.entries import Entry

MAX_EXAMPLES = 1000
MAX_PATTERNS = 10_000
MAX_TOOLS = 10_000
OTHER_TOOLS = "(other)"
_EXAMPLES_OF_A_KIND = 200
_FIXES_OF_A_PATTERN = 8


class Place(NamedTuple):
    path: str
    line: int
    session: str | None = None
    """In a database, where ``line`` is an event's number in its session."""


class Example(NamedTuple):
    kind: str
    text: str
    place: Place


@dataclass(slots=True)
class Cause:
    """All failures of one tool with one signature."""

    failure: Failure
    place: Place
    """Of the first."""
    count: int = 0
    runs: int = 0
    turns: int = 0
    spared: int = 0
    checks: int = 0
    """Those that are a run of tests, a linter or a build."""
    fixes: dict[str, Fix] = field(default_factory=dict)


@dataclass(slots=True)
class Loop:
    """The refusals of one tool in one turn."""

    tool: str
    place: Place
    spared: int = 0
    good: int = 0


@dataclass
class Kinds:
    """Things that are counted by name, with the first few of each."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: list[Example] = field(default_factory=list)

    def add(self, kind: str, text: str, place: Place) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _EXAMPLES_OF_A_KIND:
            self.examples.append(Example(kind, text, place))


class Findings:
    def __init__(self) -> None:
        self.totals = Counter[str]()
        self.first: datetime | None = None
        self.last: datetime | None = None
        self.calls_by_tool = Counter[str]()
        self.by_tool = Counter[str]()
        self.by_category = Counter[str]()
        self.causes: dict[tuple[str, str], Cause] = {}
        self.loops: dict[tuple[str, int, str], Loop] = {}
        self.claims = Kinds()
        self.corrections = Kinds()
        self.doubtful = Kinds()
        self._seen = Seen()

    def note_step(self, entry: Entry) -> None:
        self.totals["runs"] += self._seen.is_new("run", entry.conversation)
        self.totals["calls"] += entry.kind == "call"
        if at := entry.at:
            self.first, self.last = min(self.first or at, at), max(self.last or at, at)

    def note_call(self, played: Played, run: str, place: Place) -> None:
        self.totals["calls"] += played.lacks_call
        if played.result.state != "ran":
            self.totals[played.result.state] += 1
            return
        is_listed = played.tool in self.calls_by_tool or len(self.calls_by_tool) < MAX_TOOLS
        tool = played.tool if is_listed else OTHER_TOOLS
        self.calls_by_tool[tool] += 1
        self.totals["stalls"] += played.stalls
        self.totals["good_after_end"] += played.after_end and not (played.failure or played.refused)
        if played.refused:
            self._note_refusal(played, run, place)
        if played.failure:
            self.by_tool[tool] += 1
            self._note_failure(played, played.failure, run, place)

    def note_fix(self, fix: Fix) -> None:
        """``fix`` is one that has just worked."""
        self.totals["fixes"] += self._seen.is_new("fix", fix.id)
        if cause := self.causes.get((fix.tool, fix.signature)):
            known = cause.fixes.get(fix.id)
            if known or len(cause.fixes) < _FIXES_OF_A_PATTERN:
                cause.fixes[fix.id] = replace(fix, wins=known.wins + 1 if known else 1)

    def note_answer(self, verdict: Verdict, place: Place) -> None:
        self.totals["claims"] += verdict.outcome in ("verified", "unverified")
        if finding := next((each for each in verdict.findings if each.level == "error"), None):
            self.claims.add(finding.code, finding.message, place)

    def _note_failure(self, played: Played, failure: Failure, run: str, place: Place) -> None:
        key = played.tool, failure.signature
        is_first, is_first_in_run = self._seen.is_new("cause", *key), self._seen.is_new("cause", *key, run)
        self.totals["first" if is_first else "across" if is_first_in_run else "within"] += 1
        self.totals["hinted"] += played.hinted
        self.by_category[failure.category] += 1
        if key not in self.causes:
            self._make_room()
            self.causes[key] = Cause(failure, place)
        cause = self.causes[key]
        cause.count += 1
        cause.runs = max(cause.runs + is_first_in_run, 1)
        cause.turns += self._seen.is_new("cause", *key, run, played.turn)
        cause.spared += played.refused
        cause.checks += played.is_check

    def _note_refusal(self, played: Played, run: str, place: Place) -> None:
        key = run, played.turn, played.tool
        self.totals["spared" if played.failure else "good_refused"] += 1
        self.totals["loops"] += self._seen.is_new("loop", *key)
        if key not in self.loops and len(self.loops) >= 2 * MAX_EXAMPLES:
            longest = sorted(self.loops.items(), key=lambda item: -item[1].spared - item[1].good)
            self.loops = dict(longest[:MAX_EXAMPLES])
        loop = self.loops.setdefault(key, Loop(played.tool, place))
        loop.spared += bool(played.failure)
        loop.good += not played.failure

    def _make_room(self) -> None:
        """The rarer half goes. One that comes back is listed with the count that it has reached since."""
        if len(self.causes) >= MAX_PATTERNS:
            commonest = sorted(self.causes.items(), key=lambda item: -item[1].count)
            self.causes = dict(commonest[: MAX_PATTERNS // 2])
