"""Picks the learned fixes that are worth knowing before a call, and words each as one line.

A fix is such a lesson if its failure keeps coming back, and if a caller can tell beforehand that it applies. "Read the
file in parts" is right only after the file has proved too large, so it stays a hint.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from acc_guard._failures import escape
from acc_guard._records.fix import Change, Fix, is_offered
from acc_guard._records.pattern import Pattern, Severity

MAX_LESSONS = 5
"""A model heeds a few lines, and each one costs every run its tokens."""
_MAX_FORMS = 4
_MAX_VALUE = 60
_WANTS_ARGUMENT = r"(?i)required|missing"
_REFUSES_ARGUMENT = r"(?i)unknown|unexpected|unrecogni|not (?:allowed|supported|permitted)|unsupported|no longer"


class Lesson(NamedTuple):
    pattern: Pattern
    fix: Fix
    text: str


def lessons_among(patterns: Iterable[Pattern]) -> list[Lesson]:
    """Return the lessons, ranked by how many failures each would have prevented.

    A pattern gives its best fix. Commands that give way to the same one share a line.
    """
    alike = defaultdict[object, list[tuple[Pattern, Fix]]](list)
    for pattern in sorted(patterns, key=lambda each: (-each.count, each.id)):
        usable = [fix for fix in pattern.fixes if may_be_lesson(fix) and _is_foreseeable(fix, pattern.example)]
        if usable and pattern.severity is not Severity.NORMAL and not pattern.resolved_at:
            usable.sort(key=lambda fix: (fix.losses - fix.wins, fix.id))
            best = _advice_of(usable[0])
            alike[best] += [(pattern, fix) for fix in usable if _advice_of(fix) == best]
    ranked = sorted(alike.values(), key=lambda group: -sum({each.id: each.count for each, _ in group}.values()))
    return [Lesson(*group[0], escape.line(_text_of([fix for _, fix in group]))) for group in ranked]


def may_be_lesson(fix: Fix) -> bool:
    """Return whether a fix has mended enough conversations since the failing call last worked.

    That a command has failed with a word and worked without it is evidence at once. An addition, or a change to any
    other call, may have suited only that one call.
    """
    first = fix.changes[0]
    drops_a_word = first.op == "command" and not {*first.old.split()} <= {*first.value.split()}
    return fix.status == "hint" and is_offered(fix) and len(fix.mended_in) >= (1 if drops_a_word else 2)


def _advice_of(fix: Fix) -> tuple[str, str]:
    return fix.tool, fix.changes[0].value if fix.ops == {"command"} else str(fix)


def _text_of(fixes: Sequence[Fix]) -> str:
    first = fixes[0].changes[0]
    if first.op == "command":
        *others, last = sorted({f"`{fix.changes[0].old}`" for fix in fixes[:_MAX_FORMS]})
        return f"{', '.join(others)} and {last} fail here: use `{first.value}`." if others else f"{fixes[0]}."
    advice = " and ".join(f"give {each.place}" if each.op == "set" else str(each) for each in fixes[0].changes)
    return f"For `{(first.op == 'first' and first.old) or fixes[0].tool}`, {advice}."


def _is_foreseeable(fix: Fix, error: str) -> bool:
    # An error names only the first of the arguments that are missing.
    fit = any if fix.ops == {"set"} else all
    return fit(_applies_beforehand(change, error) for change in fix.changes)


def _applies_beforehand(change: Change, error: str) -> bool:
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
