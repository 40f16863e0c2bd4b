"""From a pattern and its fix to a rule."""

from acc_guard import _clock
from acc_guard._errors import InputError
from acc_guard._failures.redact import printable, redact
from acc_guard._patterns import library
from acc_guard._patterns.repository import Repository
from acc_guard._records.fix import TIERS, Fix
from acc_guard._records.pattern import Pattern
from acc_guard._records.rule import Condition, Rule, rule_id
from acc_guard._records.scope import OWNER

MAX_TEXT = 1000


def hardened(pattern: Pattern, repository: Repository, text: str | None, condition: Condition | None) -> Rule:
    """The pattern's rule, not yet stored. Every scope reads a rule, so no scope's words become its wording unasked.

    The exception is the owner's own mitigation or hint, which the operator approves by hardening it.
    """
    owners = repository.operator.pattern(pattern.id) or pattern
    wording = (
        text if text is not None else repository.written_lesson(owners) or owners.mitigation or _from_evidence(owners)
    )
    if wording is None and (hint := _best_fix(pattern)):
        raise _unshared(hint, "give the rule's wording with --text")
    if wording is None:
        raise InputError(f"pattern {pattern.id} has no fix or lesson yet; give the rule's wording with --text")
    return Rule(
        id=rule_id(pattern.id),
        text=as_wording(wording),
        tool=pattern.tool,
        signature=owners.signature,
        condition=condition,
        created_at=_clock.current.now(),
    )


def as_wording(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise InputError(f"a rule is at most {MAX_TEXT:,} characters long, and this has {len(text):,}")
    if not (wording := printable(redact(text))):
        raise InputError("the rule's text is empty")
    return wording


def mistake_of(pattern: Pattern, action: str) -> Condition | None:
    """The calls that the pattern's best fix had to change, where it shows them exactly."""
    fix = _best_fix(pattern)
    if fix is None or len(fix.changes) != 1 or not (change := fix.changes[0]).exact or change.is_withheld:
        return None
    if change.op in ("rename", "swap", "drop"):
        return Condition(tool=fix.tool, action=action, argument=change.name)
    if change.op == "replace":
        if fix.scope != OWNER:
            raise _unshared(fix, "name the faulty calls with --contains or --schema")
        return Condition(tool=fix.tool, action=action, argument=change.name, schema={"const": change.old})
    return None


def _unshared(hint: Fix, otherwise: str) -> InputError:
    return InputError(
        f"fix {hint.id} holds a value that only its own scope may read; "
        f"run `acc-guard fixes approve {hint.id}` first, or {otherwise}"
    )


def _from_evidence(pattern: Pattern) -> str | None:
    if entry := library.of_pattern(pattern.tool, pattern.signature):
        return entry.text
    if (fix := _best_fix(pattern)) is None:
        return None
    return f"If `{fix.tool}` fails, {fix}." if fix.ops <= TIERS else f"When you call `{fix.tool}`, {fix}."


def _best_fix(pattern: Pattern) -> Fix | None:
    return next((fix for fix in pattern.fixes if fix.wins and fix.status in ("applied", "hint")), None)
