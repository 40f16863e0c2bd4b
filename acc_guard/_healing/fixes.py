"""Chooses among a tool's fixes, and makes them safe to store and to show.

A hint shows a number only if it is under 10,000 or its name is a measure, because any other number may be an account.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from numbers import Number
from typing import Any

from acc_guard._config.settings import Learning
from acc_guard._failures import escape
from acc_guard._failures.patterns import table
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.secret_names import is_secret_name
from acc_guard._failures.signature import mask_values
from acc_guard._healing import effects
from acc_guard._healing.command_lessons import concerns, is_disproved
from acc_guard._healing.effects.names import words_of
from acc_guard._healing.parameters import Arguments, apply, fold, same_value
from acc_guard._healing.tool import Tool
from acc_guard._records.effect import Effect
from acc_guard._records.episode import Tally
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import (
    LOSSLESS,
    TIERS,
    VALUE_CHANGES,
    Change,
    Fix,
    fix_id,
    is_offered,
    with_shared_revocations,
)
from acc_guard._shell.invocations import Invocation

# A number or several, perhaps with a sign, a currency symbol, separators or brackets. A date or a time is none.
_NUMERIC = re.compile(r"(?i)\W{0,3}\d[\d.,_' ]*(?:e[+-]?\d+)?\W{0,3}")
_MAX_DEPTH = 6


def _is_doubtful(change: Change, tool: Tool, arguments: Arguments) -> bool:
    """Return whether a rename might change a call's meaning, as ``amount_cents`` to ``amount`` would."""
    if change.op != "rename" or fold(change.name) == fold(str(change.value)):
        return False
    # The call that teaches a rename has the value under its new name.
    if _holds_number(arguments.get(change.name, arguments.get(change.value))):
        return True
    shorter, longer = sorted((words_of(change.name), words_of(str(change.value))), key=len)
    if shorter and f" {' '.join(shorter)} " in f" {' '.join(longer)} ":
        return False
    return (tool.effect or effects.infer(tool.name, arguments, hints=tool.hints)) is not Effect.READ


def _holds_number(value: object, depth: int = _MAX_DEPTH) -> bool:
    if isinstance(value, str):
        return bool(_NUMERIC.fullmatch(value.strip()[:1000]))
    if isinstance(value, Mapping | list | tuple | set | frozenset):
        items = value.values() if isinstance(value, Mapping) else value
        return not depth or any(_holds_number(item, depth - 1) for item in items)
    return isinstance(value, Number) and not isinstance(value, bool)


_MAX_STORED = 200
_MAX_SHOWN = 60
_HIDDEN = "[redacted]"
_RENAMES = frozenset({"rename", "swap"})
_WITH_VALUES = VALUE_CHANGES - _RENAMES
_MEASURES = table("""
    budget buffer bytes capacity chars characters count deadline delay depth duration height interval len length limit
    lines max maximum memory millis milliseconds min minimum ms offset port rate rows seconds secs size threshold
    timeout tokens ttl wait width
""")


class KnownFixes:
    """Holds a tool's declared and stored fixes, as they stand for one call."""

    def __init__(self, tool: Tool, stored: Sequence[Fix], now: datetime, settings: Learning) -> None:
        self._tool = tool
        self._now = now
        self._settings = settings
        self._by_id = {fix.id: fix for fix in stored}
        changed = {fix.id for fix in stored if tool.parameters and tool.parameters.changed_since(fix.parameters)}
        self.lapses: list[Tally] = [(f, "lapse") for f in stored if f.id in changed and not (f.lapsed or f.declared)]
        learned = [
            replace(fix, lapsed=False)
            for fix in with_shared_revocations(stored)
            if not (fix.declared or fix.revoked or fix.suspended or fix.id in changed)
        ]
        self._learned = sorted(
            learned, key=lambda fix: (fix.approved, fix.wins - fix.losses, str(fix.updated)), reverse=True
        )

    def to_apply(self, failure: Failure, arguments: Arguments, error_text: str) -> list[Fix]:
        """Return the fixes that the guard may apply, best first. The store keeps only the tally of a declared one."""
        declared = [
            replace(
                _as_stored(self._tool, failure, fix.changes, arguments),
                changes=fix.changes,
                when=fix.when,
                declared=True,
            )
            for fix in self._tool.fixes
            if _matches(fix.when, failure, error_text)
        ]
        learned = [
            fix
            for fix in self._learned
            if fix.status == "applied"
            and fix.ops <= LOSSLESS | VALUE_CHANGES | TIERS
            and all(change.exact for change in fix.changes)
            and (fix.signature == failure.signature or fix.ops <= LOSSLESS)
            and (fix.approved or not any(_is_doubtful(change, self._tool, arguments) for change in fix.changes))
        ]
        return [fix for fix in declared if self._in_force(fix)] + learned

    def hint(self, failure: Failure, arguments: Arguments, tried: set[str], step: Invocation | None) -> Fix | None:
        """Return the best fix of this very failure that fits the call. ``step`` is the one that failed in a shell."""
        offers = (
            fix
            for fix in self._learned
            if fix.signature == failure.signature and fix.id not in tried and not fix.ops & TIERS and is_offered(fix)
        )
        return next((fix for fix in offers if _concerns(fix, arguments, step)), None)

    def disproved_by(self, failure: Failure, step: Invocation, word: str) -> list[Fix]:
        """Return the lessons that a failed step of a shell has followed in vain."""
        return [
            fix
            for fix in self._learned
            if fix.ops == {"command"}
            and is_disproved(fix.changes[0], step, word, is_same_failure=fix.signature == failure.signature)
        ]

    def _in_force(self, declared: Fix) -> bool:
        stored = self._by_id.get(declared.id)
        if stored is None or stored.updated is None or not (stored.suspended or stored.revoked):
            return True
        # Nothing re-teaches a declared fix, so an outage would otherwise switch it off for good.
        rested = (self._now - stored.updated).total_seconds() >= self._settings.retry_declared_seconds
        return rested and not stored.revoked


def bind(tool: Tool, failure: Failure, changes: Sequence[Change], arguments: Arguments) -> Fix:
    """Return a learned fix as it is stored. A rename that the guard would not apply becomes a swap, which is a hint."""
    kept = [replace(each, op="swap") if _is_doubtful(each, tool, arguments) else each for each in changes]
    return _as_stored(tool, failure, kept, arguments)


def _as_stored(tool: Tool, failure: Failure, changes: Sequence[Change], arguments: Arguments) -> Fix:
    """Return the fix as it is stored for this failure, without secrets or long values."""
    safe = storable(changes, arguments)
    return Fix(
        changes=safe,
        id=fix_id(tool.name, failure.signature, safe),
        tool=tool.name,
        signature=failure.signature,
        category=failure.category,
        parameters=tool.parameters.shape if tool.parameters else None,
    )


def storable(changes: Sequence[Change], arguments: Arguments) -> tuple[Change, ...]:
    return tuple(_storable(change, arguments) for change in changes)


def hint_text(fix: Fix, arguments: Arguments) -> str:
    if fix.ops == {"command"}:
        return escape.line(f"{fix}.")
    numbers = [each for each in fix.changes if each.op in _RENAMES and _holds_number(arguments.get(each.name))]
    changes = (replace(each, op="swap") if each in numbers else each for each in fix.changes)
    text = f"Earlier, this error went away with this change: {Fix(changes=tuple(map(as_shown, changes)))}."
    if numbers:
        text += " The unit or meaning may differ, so work the number out again; do not copy it."
    if any(each.op == "replace" and arguments.get(each.name) != each.old for each in fix.changes):
        return f"{text} That was another value: change yours in the same way, if that fits this request."
    has_values = any(each.op in ("set", "replace") and each.value is not None for each in fix.changes)
    return f"{text} Use it only if it fits this request." if has_values else text


def _matches(when: str | None, failure: Failure, error_text: str) -> bool:
    if when is None:
        return True
    if when in set(Category):
        return when == failure.category
    return when.casefold() in error_text.casefold() or when.casefold() in failure.message.casefold()


def _concerns(fix: Fix, arguments: Arguments, step: Invocation | None) -> bool:
    """Return whether a fix could change this call. A hint about an absent argument or another value is noise."""
    if fix.ops == {"command"}:
        return step is not None and fix.changes[0].exact and concerns(fix.changes[0], step)
    for change in fix.changes:
        if change.op in (*_RENAMES, "convert", "drop") and change.name not in arguments:
            return False
        if change.op == "set" and change.exact and apply([change], arguments) is None:
            return False
        if change.op == "replace" and not _fits(change, arguments):
            return False
    return True


def _fits(change: Change, arguments: Arguments) -> bool:
    """Return whether the call has the value that was replaced, or one that is wrong in the same way."""
    given = arguments.get(change.name)
    if type(given) in (int, float) and type(change.old) in (int, float) and type(change.value) in (int, float):
        is_measure = bool(_MEASURES.intersection(words_of(change.name)))
        return given == change.old or (is_measure and (given - change.value) * (change.old - change.value) > 0)
    return change.name in arguments and (same_value(given, change.old) or _is_misspelt_alike(change, given))


def _is_misspelt_alike(change: Change, given: object) -> bool:
    """Return whether a text has the fault that the change took out of another: its case, or a prefix such as `#`."""
    old, new = change.old, change.value
    if not (isinstance(given, str) and isinstance(old, str) and isinstance(new, str) and change.exact and old and new):
        return False
    if old.endswith(new):
        return given.startswith(old.removesuffix(new))
    if new.endswith(old):
        prefix = new.removesuffix(old)
        return not (prefix[-1].isalnum() or given.startswith(prefix))
    return any(new == recase(old) and given != recase(given) for recase in (str.lower, str.upper))


def _storable(change: Change, arguments: Arguments) -> Change:
    name = printable(redact(change.name, limit=_MAX_STORED))
    # The fix's own values may be secrets that the failing call never held.
    known = {"call": arguments, "new": {change.name: change.value}, "old": {change.name: change.old}}
    if change.op in ("command", "first") and change.old:
        value, old = (text and redact(text, arguments=known) for text in (change.value, change.old))
        return Change(change.op, name, value, old, exact=(name, value, old) == (change.name, change.value, change.old))
    if not change.exact:
        return replace(change, name=name)
    if change.op in _WITH_VALUES:
        secret = is_secret_name(change.name) or _speaks_of_a_secret(arguments, change.name)
        (value, value_exact), (old, old_exact) = (_value(v, known, secret=secret) for v in (change.value, change.old))
        return Change(change.op, name, value, old, exact=name == change.name and value_exact and old_exact)
    target = printable(redact(change.value, limit=_MAX_STORED)) if isinstance(change.value, str) else None
    return Change(change.op, name, target, exact=(name, target) == (change.name, change.value))


def _speaks_of_a_secret(arguments: Arguments, but: str) -> bool:
    """Return whether another argument says that this one is a secret, as in ``fill("#password", text)``."""
    labels = [value for name, value in arguments.items() if name != but and isinstance(value, str) and len(value) < 80]
    return any(is_secret_name(word) for label in labels for word in re.findall(r"[^\W\d]+", label))


def _value(value: Any, known: Arguments, *, secret: bool) -> tuple[Any, bool]:
    """Return a value as it may be stored, and whether that is still the exact value."""
    if secret and value is not None and not isinstance(value, bool):
        return _HIDDEN, False
    if isinstance(value, str):
        safe = redact(value, arguments=known, limit=4 * _MAX_STORED)
        exact = safe == value and _HIDDEN not in value
        return (safe, exact) if len(safe) <= _MAX_STORED else (safe[:_MAX_STORED] + "…", False)
    try:
        small = not isinstance(value, list | dict) or len(value) <= _MAX_STORED
        text = json.dumps(value, allow_nan=False) if small else ""
    except (TypeError, ValueError, RecursionError):
        text = ""
    if not text or len(text) > _MAX_STORED or redact(text, arguments=known) != text:
        return f"<{type(value).__name__}>", False
    return json.loads(text), json.loads(text) == value


def as_shown(change: Change) -> Change:
    """Return a change with its values masked and shortened, for a reader."""
    if change.op not in _WITH_VALUES:
        return replace(change, name=_short(change.name))
    value, old = (_masked(each, change.name) for each in (change.value, change.old))
    return replace(change, name=_short(change.name), value=value, old=old)


def _masked(value: Any, name: str) -> Any:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        return _short(mask_values(redact(value)))
    if not isinstance(value, int | float) or abs(value) < 10_000:
        return value
    # A long number that measures nothing may be somebody's account or chat.
    words = words_of(name)
    return value if _MEASURES.intersection(words) and "id" not in words else mask_values(str(value))


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + "…"
