"""Choosing among a tool's fixes, and making new ones safe to store and show."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from acc_guard._config.settings import Learning
from acc_guard._failures.redact import is_secret_name, printable, redact
from acc_guard._failures.signature import mask
from acc_guard._healing import renames
from acc_guard._healing.effects.names import words_of
from acc_guard._healing.effects.steps import table
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.repair import apply
from acc_guard._healing.tool import Tool
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import LOSSLESS, TIERS, VALUE_CHANGES, Change, Fix, fix_id, with_shared_revocations
from acc_guard._records.report import Tally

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
    """A tool's declared and stored fixes, as they stand for one call."""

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
        """Best first. A stored copy of a declared fix is only its tally: the code says what is declared."""
        declared = [
            replace(
                _bound(self._tool, failure, fix.changes, arguments), changes=fix.changes, when=fix.when, declared=True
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
            and (fix.approved or not any(renames.is_doubtful(change, self._tool, arguments) for change in fix.changes))
        ]
        return [fix for fix in declared if self._in_force(fix)] + learned

    def hint(self, failure: Failure, arguments: Arguments, tried: set[str]) -> Fix | None:
        """The best fix for the signature, else the tool's best for the class."""
        offers = [
            fix
            for fix in self._learned
            if fix.id not in tried
            and not fix.ops & TIERS
            and (fix.signature == failure.signature or (fix.category is failure.category and not failure.transient))
            and _concerns(fix, arguments)
        ]
        return max(offers, key=lambda fix: (fix.signature == failure.signature, _fits(fix, arguments)), default=None)

    def _in_force(self, declared: Fix) -> bool:
        stored = self._by_id.get(declared.id)
        if stored is None or stored.updated is None or not (stored.suspended or stored.revoked):
            return True
        # Nothing re-teaches a declared fix, so an outage would otherwise switch it off for good.
        rested = (self._now - stored.updated).total_seconds() >= self._settings.retry_declared_seconds
        return rested and not stored.revoked


def bind(tool: Tool, failure: Failure, changes: Sequence[Change], arguments: Arguments) -> Fix:
    """A learned fix as it is stored. A rename that the guard would not apply becomes a swap, which is a hint."""
    kept = [replace(each, op="swap") if renames.is_doubtful(each, tool, arguments) else each for each in changes]
    return _bound(tool, failure, kept, arguments)


def _bound(tool: Tool, failure: Failure, changes: Sequence[Change], arguments: Arguments) -> Fix:
    """The fix as it is stored for this failure: no secret, no long value."""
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


def hint_text(fix: Fix, failure: Failure, arguments: Arguments) -> str:
    numbers = [each for each in fix.changes if each.op in _RENAMES and renames.holds_number(arguments.get(each.name))]
    changes = (replace(each, op="swap") if each in numbers else each for each in fix.changes)
    shown = Fix(changes=tuple(map(as_shown, changes)))
    which = "this error" if fix.signature == failure.signature else "a similar error"
    text = f"Earlier, {which} went away with this change: {shown}."
    if numbers:
        text += " The unit or meaning may differ, so work the number out again; do not copy it."
    if fix.ops & {"set", "replace"}:
        fits = _fits(fix, arguments)
        text += " Use it only if it fits this request." if fits else " That was another value: do not copy it."
    return text


def _matches(when: str | None, failure: Failure, error_text: str) -> bool:
    if when is None:
        return True
    if when in set(Category):
        return when == failure.category
    return when.casefold() in error_text.casefold() or when.casefold() in failure.message.casefold()


def _concerns(fix: Fix, arguments: Arguments) -> bool:
    """A hint about an argument that this call does not have, or has already changed, is noise."""
    for change in fix.changes:
        if change.op in (*_RENAMES, "convert", "drop", "replace") and change.name not in arguments:
            return False
        if change.op in ("set", "replace") and change.exact and apply([replace(change, op="set")], arguments) is None:
            return False
    return True


def _fits(fix: Fix, arguments: Arguments) -> bool:
    return "replace" not in fix.ops or apply(fix.changes, arguments) is not None


def _storable(change: Change, arguments: Arguments) -> Change:
    name = printable(redact(change.name, limit=_MAX_STORED))
    # The fix's own values may be secrets that the failing call never held.
    known = {"call": arguments, "new": {change.name: change.value}, "old": {change.name: change.old}}
    if change.op in _WITH_VALUES:
        secret = is_secret_name(change.name) or _speaks_of_a_secret(arguments, change.name)
        (value, value_exact), (old, old_exact) = (_value(v, known, secret=secret) for v in (change.value, change.old))
        return Change(change.op, name, value, old, exact=name == change.name and value_exact and old_exact)
    target = printable(redact(change.value, limit=_MAX_STORED)) if isinstance(change.value, str) else None
    return Change(change.op, name, target, exact=(name, target) == (change.name, change.value))


def _speaks_of_a_secret(arguments: Arguments, but: str) -> bool:
    """In ``fill("#password", text)`` it is another argument that says what the text is."""
    labels = [value for name, value in arguments.items() if name != but and isinstance(value, str) and len(value) < 80]
    return any(is_secret_name(word) for label in labels for word in re.findall(r"[^\W\d]+", label))


def _value(value: Any, known: Arguments, *, secret: bool) -> tuple[Any, bool]:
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
    if change.op not in _WITH_VALUES:
        return replace(change, name=_short(change.name))
    value, old = (_masked(each, change.name) for each in (change.value, change.old))
    return replace(change, name=_short(change.name), value=value, old=old)


def _masked(value: Any, name: str) -> Any:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        return _short(mask(redact(value)))
    if not isinstance(value, int | float) or abs(value) < 10_000:
        return value
    # A long number that measures nothing may be somebody's account or chat.
    words = words_of(name)
    return value if _MEASURES.intersection(words) and "id" not in words else mask(str(value))


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + "…"
