"""Picks the learned fixes that are worth knowing before a call, and words each as one line.

A fix is such a lesson if its failure keeps coming back, and if a caller can tell beforehand that it applies. "Read the
file in parts" is right only after the file has proved too large, so it stays a hint.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from acc_guard._failures import escape
from acc_guard._records.fix import Change, Fix, is_offered
from acc_guard._records.pattern import Pattern, Severity

MAX_LESSONS = 5
"""A model heeds a few lines, and each one costs every run its tokens."""
_MAX_VALUE = 60
_WANTS_ARGUMENT = r"(?i)required|missing"
_REFUSES_ARGUMENT = r"(?i)unknown|unexpected|unrecogni|not (?:allowed|supported|permitted)|unsupported|no longer"


class Lesson(NamedTuple):
    pattern: Pattern
    fix: Fix
    text: str


def lessons_among(patterns: Iterable[Pattern]) -> list[Lesson]:
    """Return at most one lesson for each pattern, ranked by how many failures it would have prevented."""
    found: dict[str, Lesson] = {}
    for pattern in sorted(patterns, key=lambda each: (-each.count, each.id)):
        if pattern.severity is Severity.NORMAL or pattern.resolved_at:
            continue
        lessons = (Lesson(pattern, fix, text) for fix in pattern.fixes if (text := _text_of(fix, pattern)))
        if best := max(lessons, key=lambda each: (each.fix.wins - each.fix.losses, each.fix.id), default=None):
            found.setdefault(best.text, best)
    return list(found.values())


def may_be_lesson(fix: Fix) -> bool:
    """Return whether a fix has mended enough conversations since the failing call last worked.

    That a command has failed with a word and worked without it is evidence at once. An addition, or a change to any
    other call, may have suited only that one call.
    """
    first = fix.changes[0]
    drops_a_word = first.op == "command" and not {*first.old.split()} <= {*first.value.split()}
    return fix.status == "hint" and is_offered(fix) and len(fix.mended_in) >= (1 if drops_a_word else 2)


def _text_of(fix: Fix, pattern: Pattern) -> str:
    if not may_be_lesson(fix) or not all(_is_foreseeable(change, pattern.example) for change in fix.changes):
        return ""
    first = fix.changes[0]
    if first.op == "command":
        return escape.line(f"{fix}.")
    advice = " and ".join(f"give `{each.name}`" if each.op == "set" else str(each) for each in fix.changes)
    return escape.line(f"For `{first.old if first.op == 'first' and first.old else fix.tool}`, {advice}.")


def _is_foreseeable(change: Change, error: str) -> bool:
    is_named = change.name.rpartition(".")[2] in re.findall(r"\w+", error)
    match change.op:
        case "command":
            return change.exact
        case "first" | "swap":
            return not change.is_withheld
        case "set":
            return is_named and bool(re.search(_WANTS_ARGUMENT, error))
        case "drop":
            return is_named and bool(re.search(_REFUSES_ARGUMENT, error))
    # A value goes into a prompt only if it is a name, since anybody may have dictated a sentence.
    values = (change.old, change.value)
    return change.exact and all(re.fullmatch(rf"[\w.:/#@~-]{{1,{_MAX_VALUE}}}", str(each)) for each in values)
