"""Holds what an audit has found, what is most worth fixing, and the JSON of both.

Counts are exact, and the lists of examples are bounded, so that memory stays flat.

The list of what is most worth fixing weighs a failure at 1 for each turn that met it and 0.5 for each repeat within a
turn, a correction at 1.25, and a doubtful claim at 0.5. Feedback, such as a failing test, is no failure.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import blake2b
from itertools import zip_longest
from typing import NamedTuple

from acc_guard._cli.audit.replay import PlayedCall
from acc_guard._cli.wording import times
from acc_guard._failures import escape
from acc_guard._healing.fixes import as_shown
from acc_guard._records.codec import Json, to_json
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import LOSSLESS, Change, Fix, is_offered
from acc_guard._records.pattern import pattern_id
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.corrections import NAMES
from acc_guard._transcripts.entries import Entry


class Seen:
    """Represents a set of keys that costs about ten bytes for each, since a large audit meets millions."""

    def __init__(self) -> None:
        self._buckets = defaultdict[bytes, bytearray](bytearray)

    def is_new(self, *parts: object) -> bool:
        """Add a key, and return whether it was new."""
        key = blake2b("\0".join(map(str, parts)).encode(errors="surrogatepass"), digest_size=10).digest()
        bucket, rest = self._buckets[key[:2]], key[2:]
        if rest in bucket:
            return False
        bucket += rest
        return True


_MAX_EXAMPLES = 1000
MAX_PATTERNS = 10_000
_MAX_TOOLS = 10_000
_OTHER_TOOLS = "(other)"
_EXAMPLES_OF_A_KIND = 200
_FIXES_OF_A_PATTERN = 8


class Place(NamedTuple):
    path: str
    line: int
    session: str | None = None
    """This is set only in a database, where ``line`` is an event's number in its session."""

    def with_texts(self, **texts: str | None) -> Json:
        """Return the place and these texts as JSON. Every text is redacted already, and is escaped here."""
        texts |= {"path": self.path, "session": self.session}
        return {**{name: text and escape.advice(text) for name, text in texts.items()}, "line": self.line}


@dataclass(slots=True)
class Cause:
    """Holds all failures of one tool with one signature."""

    failure: Failure
    place: Place
    """This is where the first of them stands."""
    count: int = 0
    runs: int = 0
    turns: int = 0
    fixes: dict[str, Fix] = field(default_factory=dict)


@dataclass(slots=True)
class Loop:
    """Holds the refusals of one tool in one turn."""

    tool: str
    place: Place
    spared: int = 0
    good: int = 0

    def as_json(self) -> Json:
        return {**self.place.with_texts(tool=self.tool), "spared": self.spared, "good_refused": self.good}


class Kinds:
    """Things that are counted by name, with the first few of each."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.examples = defaultdict[str, list[tuple[str, Place]]](list)

    def add(self, name: str, text: str, place: Place) -> None:
        self.counts[name] += 1
        if self.counts[name] <= _EXAMPLES_OF_A_KIND:
            self.examples[name].append((text, place))

    def summary(self, limit: int) -> Json:
        """Return counts and examples. The names take turns among the examples, so that a short list shows each."""
        groups = ([(name, *each) for each in self.examples[name]] for name, _ in self.counts.most_common())
        examples = [each for row in zip_longest(*groups) for each in row if each][:limit]
        top = [place.with_texts(name=name, text=text) for name, text, place in examples]
        return {"total": self.counts.total(), "by_name": _by_name(self.counts), "top": top}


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

    def note_call(self, call: PlayedCall, run: str, place: Place) -> None:
        self.totals["calls"] += call.lacks_call
        if call.result.state != "ran":
            self.totals[call.result.state] += 1
            return
        is_listed = call.tool in self.calls_by_tool or len(self.calls_by_tool) < _MAX_TOOLS
        tool = call.tool if is_listed else _OTHER_TOOLS
        self.calls_by_tool[tool] += 1
        self.totals["stalls"] += call.stalls
        self.totals["good_after_end"] += call.after_end and not (call.failure or call.refused)
        if call.refused:
            self._note_refusal(call, run, place)
        if call.failure and call.failure.is_feedback:
            self.totals["feedback"] += 1
        elif call.failure:
            self.by_tool[tool] += 1
            self._note_failure(call, call.failure, run, place)

    def note_fix(self, fix: Fix) -> None:
        """Count a fix that has just worked."""
        self.totals["fixes"] += self._seen.is_new("fix", fix.id)
        if cause := self.causes.get((fix.tool, fix.signature)):
            known = cause.fixes.get(fix.id)
            if known or len(cause.fixes) < _FIXES_OF_A_PATTERN:
                cause.fixes[fix.id] = replace(fix, wins=known.wins + 1 if known else 1)

    def note_answer(self, verdict: Verdict, place: Place) -> None:
        self.totals["claims"] += verdict.outcome in ("verified", "unverified")
        if finding := next((each for each in verdict.findings if each.level == "error"), None):
            self.claims.add(finding.code, finding.message, place)

    def _note_failure(self, call: PlayedCall, failure: Failure, run: str, place: Place) -> None:
        key = call.tool, failure.signature
        is_first, is_first_in_run = self._seen.is_new("cause", *key), self._seen.is_new("cause", *key, run)
        self.totals["first" if is_first else "across" if is_first_in_run else "within"] += 1
        self.totals["hinted"] += call.hinted
        self.by_category[failure.category] += 1
        if key not in self.causes:
            self._make_room()
            self.causes[key] = Cause(failure, place)
        cause = self.causes[key]
        cause.count += 1
        cause.runs = max(cause.runs + is_first_in_run, 1)
        cause.turns += self._seen.is_new("cause", *key, run, call.turn)

    def _note_refusal(self, call: PlayedCall, run: str, place: Place) -> None:
        key = run, call.turn, call.tool
        self.totals["spared" if call.failure else "good_refused"] += 1
        self.totals["loops"] += self._seen.is_new("loop", *key)
        if key not in self.loops and len(self.loops) >= 2 * _MAX_EXAMPLES:
            longest = sorted(self.loops.items(), key=lambda item: -item[1].spared - item[1].good)
            self.loops = dict(longest[:_MAX_EXAMPLES])
        loop = self.loops.setdefault(key, Loop(call.tool, place))
        loop.spared += bool(call.failure)
        loop.good += not call.failure

    def _make_room(self) -> None:
        """Drop the rarer half of a full table. A cause that comes back is counted from then on."""
        if len(self.causes) >= MAX_PATTERNS:
            commonest = sorted(self.causes.items(), key=lambda item: -item[1].count)
            self.causes = dict(commonest[: MAX_PATTERNS // 2])


# The few things that are most worth fixing, each with its next step.

_MAX_PRIORITIES = 3
# Weights are counted in failed turns. A correction reached a person, but its name may cover several
# mistakes. A claim may be true though no call shows it.
_CORRECTION, _CLAIM = 1.25, 0.5

_SEND_BACK = "Add `GuardMiddleware` or call `guard.check_done()`: an answer that no call backs is then sent back."
_WRITE_RULE = 'Turn it into one sentence for `acc-guard rules add "..."`, and every briefing will carry that.'
_RETRY = 'Guard the tool with `@self_heal`, which waits and retries. If the tool only reads, declare `effect="read"`.'
_DESCRIBE = "Say how to avoid it in the tool's description or the agent's instructions."


class _Priority(NamedTuple):
    kind: str
    name: str
    problem: str
    example: str
    next_step: str
    place: Place
    weight: float

    @property
    def subject(self) -> tuple[str, str]:
        return self.kind, self.name if self.kind == "failure" else ""

    def as_json(self) -> Json:
        texts = {name: getattr(self, name) for name in ("kind", "name", "problem", "example", "next_step")}
        return self.place.with_texts(**texts)


def _priorities(findings: Findings) -> list[_Priority]:
    """Return the weightiest findings.

    One tool, the corrections or the claims get a second place only when the alternative is slight.
    """
    candidates = [*map(_of_cause, findings.causes.values()), *_of_words(findings)]
    candidates.sort(key=lambda each: -each.weight)
    first_of_each = {each.subject: each for each in reversed(candidates)}
    floor = candidates[0].weight / 4 if candidates else 0
    varied = sorted(candidates, key=lambda each: first_of_each[each.subject] is not each or each.weight < floor)
    return sorted(varied[:_MAX_PRIORITIES], key=lambda each: -each.weight)


def _best_fix(cause: Cause) -> Fix | None:
    """Return the best fix that the guard would offer. One that had to be masked or cut tells a reader nothing."""
    readable = (fix for fix in cause.fixes.values() if is_offered(fix) and all(map(_is_readable, fix.changes)))
    return max(readable, key=lambda fix: (fix.ops <= LOSSLESS, fix.wins), default=None)


def _of_cause(cause: Cause) -> _Priority:
    failure = cause.failure
    # A repeat within a turn costs one call; each new turn that meets the failure shows that nothing was learned.
    weight = cause.turns + (cause.count - cause.turns) / 2
    runs = f" in {cause.runs:,} runs" if cause.runs > 1 else ""
    problem = f"`{failure.tool}` failed{' the same way' * (cause.count > 1)} {times(cause.count)}{runs}."
    return _Priority("failure", failure.tool or "", problem, failure.message, _step_for(cause), cause.place, weight)


def _step_for(cause: Cause) -> str:
    failure, fix = cause.failure, _best_fix(cause)
    if failure.transient:
        return _RETRY
    if fix and fix.ops <= LOSSLESS:
        return f"The agent mended it itself: {fix}. After `acc-guard audit --learn`, a guarded tool does that for it."
    if fix:
        return f"Put what worked in the tool's description or the agent's instructions: {fix}."
    if failure.category not in (Category.SYNTAX_OR_ARGS, Category.UNKNOWN):
        return failure.next_action
    return f"{_DESCRIBE} Until then, a guard tells the agent: {failure.next_action}"


def _is_readable(change: Change) -> bool:
    return change.exact and as_shown(change) == change


def _of_words(findings: Findings) -> Iterator[_Priority]:
    """Yield one candidate for each kind of correction, and for each kind of doubtful claim."""
    for name, [(text, place), *_] in findings.corrections.examples.items():
        count = findings.corrections.counts[name]
        problem = f"A user corrected the agent {times(count)}. {NAMES.get(name, '')}".strip()
        yield _Priority("correction", name, problem, text, _WRITE_RULE, place, count * _CORRECTION)
    for name, [(text, place), *_] in findings.claims.examples.items():
        count = findings.claims.counts[name]
        problem = f"The agent reported work that its calls do not back, {times(count)} (`{name}`)."
        yield _Priority("claim", name, problem, text, _SEND_BACK, place, count * _CLAIM)


def summary(findings: Findings, limit: int) -> Json:
    """Return the findings as JSON, with at most ``limit`` rows in each list."""
    totals = findings.totals
    causes = sorted(findings.causes.values(), key=lambda cause: (-cause.count, -cause.runs))
    loops = sorted(findings.loops.values(), key=lambda loop: (-loop.spared - loop.good, -loop.spared))
    return {
        "files": totals["files"],
        "files_without_calls": totals["files_without_calls"],
        "runs": totals["runs"],
        "first_seen": to_json(findings.first),
        "last_seen": to_json(findings.last),
        "calls": {
            "total": totals["calls"],
            "by_tool": _by_name(findings.calls_by_tool),
            "unanswered": max(totals["calls"] - findings.calls_by_tool.total() - totals["refused"], 0),
            "refused": totals["refused"],
            "feedback": totals["feedback"],
        },
        "failures": {
            "total": findings.by_tool.total(),
            "by_tool": _by_name(findings.by_tool),
            "by_category": {str(name): findings.by_category[name] for name in Category},
        },
        "patterns": {"total": totals["first"], "top": [_summary_of_cause(cause) for cause in causes[:limit]]},
        "repeats": {"within_runs": totals["within"], "across_runs": totals["across"]},
        "fixes": {"total": totals["fixes"], "offered": totals["hinted"]},
        "loops": {
            "total": totals["loops"],
            **{name: totals[name] for name in ("spared", "good_refused", "good_after_end", "stalls")},
            "top": [loop.as_json() for loop in loops[:limit]],
        },
        "claims": {"checked": totals["claims"], **findings.claims.summary(limit)},
        "corrections": {**findings.corrections.summary(limit), "doubtful": findings.doubtful.summary(limit)},
        "priorities": [each.as_json() for each in _priorities(findings)],
    }


def _summary_of_cause(cause: Cause) -> Json:
    failure, fix = cause.failure, _best_fix(cause)
    return {
        "id": pattern_id(failure.tool, failure.signature),
        "signature": failure.signature,
        "category": str(failure.category),
        "count": cause.count,
        "runs": cause.runs,
        **cause.place.with_texts(tool=failure.tool or "", example=failure.message, fix=str(fix) if fix else None),
    }


def _by_name(counts: Counter[str]) -> dict[str, int]:
    safe = Counter[str]()
    for name, count in counts.items():
        safe[escape.advice(name)] += count
    return dict(safe.most_common())
