"""Chooses the few things that a person should do about a store, each with the command that does it."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import timedelta

from acc_guard import _clock
from acc_guard._cli.wording import moment, times
from acc_guard._failures.commands import Ending, read_work
from acc_guard._healing.effects import is_check
from acc_guard._healing.effects.names import Kind, kind_of
from acc_guard._memory.lessons import lessons_among
from acc_guard._memory.patterns import heals_itself, says_nothing
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json
from acc_guard._records.failure import ACCESS_CATEGORIES, Category
from acc_guard._records.pattern import Pattern, Rule, Severity, pattern_id, vouched_mitigation
from acc_guard._text import counted

_MOST = 5
_PLACES = {"rule": 2, "access": 2, "job": 3, "outage": 1, "lesson": 2, "mistake": 2}
_WORDS_OF_A_FINDING = 6
_ACCESS = timedelta(days=7)
"""Nothing tells us that a key has been renewed, so an access failure counts as mended after so long a quiet."""


def is_feedback(pattern: Pattern) -> bool:
    """Return whether an earlier release made this pattern of the work's own feedback, and nobody has taken it up."""
    if pattern.tool is None or pattern.lesson or pattern.contexts:
        return False
    if says_nothing(pattern):
        return True
    if kind_of(pattern.tool, {"command": ""}) is not Kind.COMMAND and not is_check(pattern.tool, {}):
        return False
    # An example has lost its line breaks, so any of its words may have begun a line.
    words = pattern.example.split()
    lines = (" ".join(words[start : start + _WORDS_OF_A_FINDING]) for start in range(len(words)))
    return read_work("\n".join(lines), None, is_check=False).ending is Ending.FEEDBACK


def things_to_do(repository: Repository, status: Json, active: Sequence[Pattern]) -> list[Json]:
    """Return the most pressing things first. Each kind has a few places only, so that none hides the others."""
    patterns = [pattern for pattern in active if not is_feedback(pattern)]
    unmended = [pattern for pattern in patterns if not (heals_itself(pattern) or pattern.rules)]
    outage = timedelta(hours=repository.settings.briefing.outage_hours)
    found = [*_of_rules(repository.rule_table.all()), *_of_patterns(unmended, outage)]
    things = list(_of_the_store(status))
    for kind, most in _PLACES.items():
        things += [each for each in found if each["kind"] == kind][:most]
    if waiting := status["corrections"]["waiting"]:
        text = f"{counted(waiting, 'doubtful correction waits', 'doubtful corrections wait')} for your judgement."
        things.append(_thing("review", text, "", "mine review"))
    return things[:_MOST]


def _thing(kind: str, text: str, detail: str, *commands: str) -> Json:
    return {"kind": kind, "text": text, "detail": detail, "commands": [f"acc-guard {each}" for each in commands]}


def _of_the_store(status: Json) -> Iterator[Json]:
    unknown = status["unknown_writes"]
    if unknown["error"]:
        yield _thing("store", "Writes may wait to be settled, but nobody can tell.", unknown["error"], "doctor")
    elif unknown["total"] > 1:
        latest = f"The latest: {unknown['writes'][0]['summary']}"
        yield _thing("write", f"{unknown['total']:,} writes wait to be settled.", latest, "writes --state unknown")
    elif unknown["total"]:
        [write] = unknown["writes"]
        text = f"Look up whether this write of {moment(write['at'])} took effect."
        settle = (f"writes settle {write['id']} {flag}" for flag in ("--happened", "--not-happened"))
        yield _thing("write", text, write["summary"], *settle)
    if status["server_lost_data"]:
        yield _thing("store", "The server has lost data. Restore it from this machine's copy.", "", "restore")
    for name in status["earlier_names"][:1]:
        text = f'This agent is now "{status["agent"]}", and there are records under "{name}".'
        keep = f"To keep that name, set ACC_GUARD_AGENT={shlex.quote(name)}."
        yield _thing("name", text, keep, f"status --agent {shlex.quote(name)}")


def _of_rules(rules: Sequence[Rule]) -> Iterator[Json]:
    for rule in sorted((rule for rule in rules if rule.flagged_at), key=lambda rule: str(rule.flagged_at))[::-1]:
        if rule.signature is not None:
            amend = f'rules harden {pattern_id(rule.tool, rule.signature)} --text "..."'
            yield _thing("rule", "A mistake came back in spite of this rule. Reword or enforce it.", rule.text, amend)


def _of_patterns(patterns: Sequence[Pattern], outage: timedelta) -> Iterator[Json]:
    learned, now = {lesson.pattern.id: lesson.text for lesson in lessons_among(patterns)}, _clock.current.now()
    for pattern in patterns:
        name, often, age = f"`{pattern.tool or pattern.signature}`", times(pattern.count), now - pattern.last_seen
        show, resolve = f"patterns show {pattern.id}", f"patterns resolve {pattern.id}"
        is_critical, written = pattern.severity is Severity.CRITICAL, vouched_mitigation(pattern)
        # A single denial is as likely the agent's own slip, such as a wrong path.
        if pattern.category in ACCESS_CATEGORIES and pattern.count > 1 and age < _ACCESS and not pattern.transient:
            text = f"{name} was denied access {often}. Mend that, then close it."
            yield _thing("access", text, pattern.example, resolve)
        if pattern.tool == "check:cron" and pattern.category is Category.FALSE_DONE:
            text = f"A scheduled job went wrong {often}. Mend it, then close this."
            yield _thing("job", text, pattern.example, resolve)
        if pattern.transient and pattern.last_ending == "escalated" and age < outage:
            text = f"{name} was out of service at {moment(pattern.last_seen.isoformat())}."
            yield _thing("outage", text, pattern.example, show)
        # It keeps coming though its lesson is known, and a rule can also be enforced.
        if (pattern.id in learned or (written and is_critical)) and not pattern.transient:
            text = f"{name} went wrong {often}. Make its lesson a rule."
            yield _thing("lesson", text, written or learned[pattern.id], f"rules harden {pattern.id}")
        # The detector's names are kinds of mistake, and no one rule prevents a whole kind.
        is_logged = pattern.tool is None and pattern.named_by != "rules"
        if is_logged and is_critical and pattern.contexts and not pattern.lesson:
            text = f"{name} was reported {often}. See whether a rule would help."
            yield _thing("mistake", text, f'Last: "{pattern.contexts[-1]}"', show)
