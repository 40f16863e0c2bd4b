"""Learns fixes from an agent's own corrections, chooses among them, and makes them safe to store and to show.

Nothing is learned from changed arguments after a transient failure, because waiting explains that success as well.
Nothing is learned either from calls of one model reply, from calls more than ten successes apart, from the next item in
a series, or from more than three changes at once. A hint shows a number only if it is under 10,000 or its name is a
measure, because any other number may be an account.
"""

import json
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from difflib import SequenceMatcher
from numbers import Number
from typing import Any

from acc_guard._config.settings import Learning
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.secret_names import is_secret_name
from acc_guard._failures.signature import mask_values
from acc_guard._healing import effects
from acc_guard._healing.effects.names import table, words_of
from acc_guard._healing.parameters import (
    JSON_TYPES,
    Arguments,
    Parameters,
    apply,
    conversions,
    fold,
    repair,
    same_value,
)
from acc_guard._healing.tool import Tool
from acc_guard._records.effect import Effect
from acc_guard._records.episode import Tally
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import LOSSLESS, TIERS, VALUE_CHANGES, Change, Fix, fix_id, with_shared_revocations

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


# Learning: a failure, followed by a related success in the same task, teaches the difference between the two calls.

_MAX_CALLS_BETWEEN = 10
"""After this many successful calls, a failure no longer explains a success."""
_MAX_MISSES = 30
_MAX_CHANGES = 3
_SIMILAR = 0.6
_TURNED_AWAY = re.compile(r"(?i)validation ?error|unexpected keyword|required propert|field required")
_EDITS = re.compile(r"(?i)edit|patch|replace|^write(?:_?file)?$")
_ID_NAME = re.compile(r"(?:^|_)(?:id|number|index|page)$|Id$")


@dataclass(slots=True)
class FailedCall:
    """Represents a call that failed, waiting for its correction."""

    tool: str
    arguments: Arguments
    failure: Failure
    batch: object
    """The model reply that made the call. No call corrects another of the same reply."""
    hint: Fix | None = None
    since: list[tuple[str, Effect]] = field(default_factory=list)
    """The tools that have succeeded since, with their effects."""


class Lessons:
    """Keeps a task's failed calls, and compares each later success with them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.misses: list[FailedCall] = []

    def failed(self, miss: FailedCall) -> Fix | None:
        """Note a failure, and return the hint that this call followed in vain, if it did."""
        with self._lock:
            same = [m for m in self.misses if (m.tool, m.failure.signature) == (miss.tool, miss.failure.signature)]
            self.misses = [*self.misses[1 - _MAX_MISSES :], miss]
        if same and same[-1].hint and _follows(same[-1], same[-1].hint, miss.arguments):
            lost, same[-1].hint = same[-1].hint, None
            return lost
        return None

    def succeeded(
        self, tool: str, arguments: Arguments, parameters: Parameters | None, *, effect: Effect, batch: object
    ) -> list[tuple[Failure, tuple[Change, ...]]]:
        """Return the changes that a success teaches: at most one set for each signature, from its latest failure."""
        taught: dict[str, tuple[Failure, tuple[Change, ...]]] = {}
        with self._lock:
            waiting = []
            for miss in self.misses:
                sibling = batch is not None and batch == miss.batch
                if miss.tool == tool and not sibling:
                    changes = _lesson(miss, arguments, parameters)
                    if changes:
                        taught[miss.failure.signature] = (miss.failure, changes)
                    if changes is not None:
                        continue
                if not sibling:
                    miss.since.append((tool, effect))
                if len(miss.since) < _MAX_CALLS_BETWEEN:
                    waiting.append(miss)
            self.misses = waiting
        return list(taught.values())


def _follows(miss: FailedCall, hint: Fix, arguments: Arguments) -> bool:
    if hint.ops == {"first"}:
        return any(tool == hint.changes[0].name for tool, _ in miss.since)
    expected = apply(hint.changes, miss.arguments) if hint.ops <= LOSSLESS | VALUE_CHANGES else None
    return expected is not None and not _difference(expected, arguments)


def _lesson(miss: FailedCall, arguments: Arguments, parameters: Parameters | None) -> tuple[Change, ...] | None:
    """Return the changes to remember, which are empty if none was needed. Return None if the calls are unrelated."""
    changes = _difference(miss.arguments, arguments)
    if not changes:
        return _prerequisite(miss)
    if miss.failure.transient:
        # Waiting explains this success just as well.
        return None
    lossless = tuple(change for change in changes if change.op in LOSSLESS)
    if lossless and _mends(lossless, miss, parameters, alone=len(lossless) == len(changes)):
        return lossless
    if len(changes) > _MAX_CHANGES or not _related(miss, arguments, changes):
        return None
    # A rename between two real parameters changes what the call means, so it is a hint like any other change.
    return tuple(part for change in changes for part in _as_value_changes(change, miss.arguments, arguments))


def _prerequisite(miss: FailedCall) -> tuple[Change, ...]:
    # Time alone may clear a failure, whatever ran meanwhile. A server that was not started is different.
    """Return the advice to call another tool first, if that explains why the very same call now works."""
    lasting, not_started = miss.failure.transient is False, "refused" in miss.failure.cause
    others = [(tool, effect) for tool, effect in miss.since if tool != miss.tool]
    if not (lasting or not_started) or any(effect is Effect.DESTRUCTIVE for _, effect in others):
        return ()
    # That an edit has mended a command says nothing about the next command that fails.
    if "command" in miss.arguments and any(_EDITS.search(tool) for tool, _ in others):
        return ()
    writers = [tool for tool, effect in others if effect is not Effect.READ]
    candidates = writers or [tool for tool, _ in others if lasting]
    return (Change("first", candidates[-1]),) if candidates else ()


def _mends(changes: Sequence[Change], miss: FailedCall, parameters: Parameters | None, *, alone: bool) -> bool:
    """Return whether these changes turn an invalid call into a valid one."""
    if miss.failure.category not in (Category.SYNTAX_OR_ARGS, Category.UNKNOWN):
        return False
    if parameters is None:
        # Without a schema, only the error shows that the old name is no parameter of its own.
        return alone and bool(_TURNED_AWAY.search(miss.failure.message))
    if parameters.accepts(miss.arguments):
        # A function that takes any keyword or type shows what is invalid only by failing.
        return alone and not any(c.op == "rename" and c.name in parameters.properties for c in changes)
    changed = apply(changes, miss.arguments)
    renames_known = any(change.op == "rename" and change.name in parameters.properties for change in changes)
    return not renames_known and changed is not None and repair(changed, parameters) is not None


def _difference(before: Arguments, after: Arguments) -> list[Change]:
    dropped = [name for name in before if name not in after]
    added = [name for name in after if name not in before]
    changes = []
    for old in list(dropped):
        matches = [new for new in added if _same_meaning(before[old], after[new])]
        rivals = [name for name in dropped if same_value(before[name], before[old])]
        if len(matches) == len(rivals) == 1 and _identifies(before[old], old, matches[0]):
            changes.append(Change("rename", old, matches[0]))
            dropped.remove(old)
            added.remove(matches[0])
    for name in before:
        if name in after and not same_value(before[name], after[name]):
            if _same_meaning(before[name], after[name]):
                changes.append(Change("convert", name, JSON_TYPES[type(after[name])]))
            else:
                changes.append(Change("replace", name, after[name], before[name]))
    return changes + [Change("drop", name) for name in dropped] + [Change("set", name, after[name]) for name in added]


def _same_meaning(old: object, new: object) -> bool:
    return same_value(old, new) or any(same_value(candidate, new) for candidate in conversions(old))


def _identifies(value: object, old: str, new: str) -> bool:
    """Return whether a value that moves shows a rename. ``dry_run=True`` replaced by ``force=True`` is none."""
    blank = value is None or isinstance(value, bool) or (isinstance(value, str | list | dict) and not value)
    return not blank or _similar(old, new)


def _related(miss: FailedCall, arguments: Arguments, changes: Sequence[Change]) -> bool:
    message = miss.failure.message
    replaced = [change for change in changes if change.op == "replace"]
    if any(_is_another_item(change) for change in replaced):
        return False
    if miss.failure.category not in (Category.SYNTAX_OR_ARGS, Category.UNKNOWN, Category.RESOURCE_LIMIT):
        # Another page or account working says nothing, unless the error points at what changed.
        return not replaced or any(len(change.name) > 3 and change.name in message for change in replaced)
    kept = any(name in arguments and same_value(value, arguments[name]) for name, value in miss.arguments.items())
    return kept or all(_is_correction(change, message) for change in replaced)


def _is_another_item(change: Change) -> bool:
    """Return whether a call has moved on to another item. Order 17 failing and order 18 working is no correction."""
    if isinstance(change.old, str) and isinstance(change.value, str):
        old, new = change.old[:300], change.value[:300]
        return old != new and (
            re.sub(r"\d+", "0", old) == re.sub(r"\d+", "0", new) or mask_values(old) == mask_values(new) != old
        )
    return bool(_ID_NAME.search(change.name))


def _is_correction(change: Change, message: str) -> bool:
    if isinstance(change.old, str) and isinstance(change.value, str):
        named = len(change.value) > 2 and change.value in message
        return named or change.name in re.findall(r"\w+", message) or _similar(change.old, change.value)
    return True


def _similar(one: str, other: str) -> bool:
    return SequenceMatcher(None, one[:200].casefold(), other[:200].casefold()).ratio() >= _SIMILAR


def _as_value_changes(change: Change, before: Arguments, after: Arguments) -> list[Change]:
    if change.op == "rename":
        return [Change("drop", change.name), Change("set", change.value, after[change.value])]
    if change.op == "convert":
        return [Change("replace", change.name, after[change.name], before[change.name])]
    return [change]


# Choosing, storing and showing.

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

    def hint(self, failure: Failure, arguments: Arguments, tried: set[str]) -> Fix | None:
        """Return the best fix to suggest for the signature, or else the tool's best for the failure's class."""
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


def hint_text(fix: Fix, failure: Failure, arguments: Arguments) -> str:
    numbers = [each for each in fix.changes if each.op in _RENAMES and _holds_number(arguments.get(each.name))]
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
    """Return whether a fix could change this call. A hint about an absent or already changed argument is noise."""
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
