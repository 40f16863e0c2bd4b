"""Learning a fix from the agent's own correction: a failure, then a related success in the same task."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from acc_guard._failures.signature import mask
from acc_guard._healing.parameters import Arguments, Parameters, same_value
from acc_guard._healing.repair import JSON_TYPES, apply, conversions, repair
from acc_guard._records.effect import Effect
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import LOSSLESS, VALUE_CHANGES, Change, Fix

_PATIENCE = 10
"""Successful calls after which a failure no longer explains a success."""
_MAX_MISSES = 30
_MAX_CHANGES = 3
_SIMILAR = 0.6
_TURNED_AWAY = re.compile(r"(?i)validation ?error|unexpected keyword|required propert|field required")
_EDITS = re.compile(r"(?i)edit|patch|replace|^write(?:_?file)?$")
_ID_NAME = re.compile(r"(?:^|_)(?:id|number|index|page)$|Id$")


@dataclass(slots=True)
class Miss:
    """A call that failed, waiting for its correction."""

    tool: str
    arguments: Arguments
    failure: Failure
    batch: object
    """Equal for calls that the model made in one reply: none of those corrects another."""
    hint: Fix | None = None
    since: list[tuple[str, Effect]] = field(default_factory=list)
    """The tools that have succeeded since, with their effects."""


class Lessons:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.misses: list[Miss] = []

    def failed(self, miss: Miss) -> Fix | None:
        """Note a failure. Returns the hint that this call followed in vain, if it did."""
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
        """What this success teaches: at most one lesson for each signature, from its latest failure."""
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
                if len(miss.since) < _PATIENCE:
                    waiting.append(miss)
            self.misses = waiting
        return list(taught.values())


def _follows(miss: Miss, hint: Fix, arguments: Arguments) -> bool:
    if hint.ops == {"first"}:
        return any(tool == hint.changes[0].name for tool, _ in miss.since)
    expected = apply(hint.changes, miss.arguments) if hint.ops <= LOSSLESS | VALUE_CHANGES else None
    return expected is not None and not _difference(expected, arguments)


def _lesson(miss: Miss, arguments: Arguments, parameters: Parameters | None) -> tuple[Change, ...] | None:
    """The changes to remember; empty when the failure is settled without any; None when the calls are unrelated."""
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


def _prerequisite(miss: Miss) -> tuple[Change, ...]:
    # Time alone may clear a failure, whatever ran meanwhile. A server that was not started is different.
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


def _mends(changes: Sequence[Change], miss: Miss, parameters: Parameters | None, *, alone: bool) -> bool:
    """Whether these changes turn an invalid call into a valid one."""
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
    """``dry_run=True`` replaced by ``force=True`` is no rename: such values say nothing about their meaning."""
    blank = value is None or isinstance(value, bool) or (isinstance(value, str | list | dict) and not value)
    return not blank or _similar(old, new)


def _related(miss: Miss, arguments: Arguments, changes: Sequence[Change]) -> bool:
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
    """Order 17 failing and order 18 working is a loop over items, not a correction."""
    if isinstance(change.old, str) and isinstance(change.value, str):
        old, new = change.old[:300], change.value[:300]
        return old != new and (re.sub(r"\d+", "0", old) == re.sub(r"\d+", "0", new) or mask(old) == mask(new) != old)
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
