"""Learns fixes from an agent's own corrections: a failure, and then a related success in the same task.

Nothing is learned from changed arguments after a transient failure, because waiting explains that success as well.
Nothing is learned either from calls of one model reply, from calls more than ten successes apart, from the next item in
a series, or from more than three changes at once. ``command_lessons`` compares two shell commands.
"""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import PurePosixPath

from acc_guard._failures.signature import mask_values
from acc_guard._healing import command_lessons
from acc_guard._healing.effects.names import SHELL_KEYS, words_of
from acc_guard._healing.parameters import JSON_TYPES, Arguments, Parameters, apply, conversions, repair, same_value
from acc_guard._records.effect import Effect
from acc_guard._records.failure import ACCESS_CATEGORIES, Category, Failure
from acc_guard._records.fix import LOSSLESS, VALUE_CHANGES, Change, Fix
from acc_guard._shell.invocations import Invocation

_MAX_CALLS_BETWEEN = 10
"""After this many successful calls, a failure no longer explains a success."""
_MAX_MISSES = 30
_MAX_CHANGES = 3
_SIMILAR = 0.6
_TURNED_AWAY = re.compile(r"(?i)validation ?error|unexpected keyword|required propert|field required")
_MAX_VALUE = 200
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
    step: str = ""
    """For a shell, this is the one step that failed."""
    word: str = ""
    """The word of that step, or the module, that the error blamed."""
    is_missing: bool = False
    """The error said that this word is absent."""
    supplied_by: str | None = None
    """This is set once a later step may have supplied what was absent. It is that command, if it is worth teaching."""


_Worked = Sequence[tuple[Invocation, str, bool]]
"""The steps of a command that got to their work, each with its text and whether it has succeeded."""
Taught = list[tuple[Failure, tuple[Change, ...]]]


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
    ) -> Taught:
        """Return the changes that a success teaches: at most one set for each signature, from its latest failure."""
        return self._compare(
            tool, effect, batch, lambda miss: None if miss.step else _lesson(miss, arguments, parameters)
        )

    def command_ran(
        self, tool: str, arguments: Arguments, steps: Sequence[Invocation], worked: _Worked, *, batch: object
    ) -> Taught:
        """Do the same for the call of a shell, which may also have ended with feedback."""
        effect = Effect.READ if all(map(_only_reads, steps)) else Effect.WRITE

        def lesson(miss: FailedCall) -> tuple[Change, ...] | None:
            # The same command may have needed another option of the tool, such as a longer time limit.
            changed = {change.name for change in _difference(miss.arguments, arguments)}
            if changed and changed.isdisjoint(SHELL_KEYS) and any(has_succeeded for *_, has_succeeded in worked):
                return _lesson(miss, arguments, None)
            return _command_lesson(miss, steps, worked)

        return self._compare(tool, effect, batch, lesson)

    def _compare(
        self, tool: str, effect: Effect, batch: object, lesson: Callable[[FailedCall], tuple[Change, ...] | None]
    ) -> Taught:
        taught: dict[str, tuple[Failure, tuple[Change, ...]]] = {}
        with self._lock:
            waiting = []
            for miss in self.misses:
                sibling = batch is not None and batch == miss.batch
                if miss.tool == tool and not sibling:
                    changes = lesson(miss)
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


def _command_lesson(miss: FailedCall, steps: Sequence[Invocation], worked: _Worked) -> tuple[Change, ...] | None:
    # A person must grant access, and what gets round that is nothing to teach.
    needs_access = miss.failure.category in ACCESS_CATEGORIES and not miss.is_missing
    if not miss.step or miss.failure.transient or needs_access:
        return None
    has_changed = any(effect is not Effect.READ for _, effect in miss.since)
    for step in steps:
        if ran := next((each for each in worked if each[0] == step), None):
            is_explained = miss.supplied_by is not None or (has_changed and not miss.word)
            changes = command_lessons.lesson(miss, ran[1], has_succeeded=ran[2], is_explained=is_explained)
            if changes is not None:
                return changes or _supply(miss, step)
        has_changed |= not _only_reads(step)
        if miss.is_missing and not miss.supplied_by and command_lessons.may_supply(step, miss.word):
            miss.supplied_by = command_lessons.supply_of(step, miss.word) if ran else ""
    return None


def _supply(miss: FailedCall, step: Invocation) -> tuple[Change, ...]:
    form = command_lessons.form_of(step)
    return (Change("first", miss.supplied_by, old=form),) if miss.supplied_by and form else ()


def _only_reads(step: Invocation) -> bool:
    return step.output is None and command_lessons.effects_of(step) <= {Effect.READ}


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
    gained = [_as_option(each.name, each.value) for each in changes if each.op != "drop"]
    if command_lessons.gets_past_a_safeguard(gained, [_as_option(each.name) for each in changes if each.op == "drop"]):
        return ()
    if inner := tuple(_fields_added(changes)):
        return inner[:_MAX_CHANGES] if _TURNED_AWAY.search(miss.failure.message) else ()
    if len(changes) > _MAX_CHANGES or not _related(miss, arguments, changes):
        return None
    # A rename between two real parameters changes what the call means, so it is a hint like any other change.
    return tuple(part for change in changes for part in _as_value_changes(change, miss.arguments, arguments))


def _as_option(name: str, value: object = None) -> str:
    return f"--{'-'.join(words_of(name[:_MAX_VALUE]))}{'=false' if value is False else ''}"


def _prerequisite(miss: FailedCall) -> tuple[Change, ...]:
    """Return the advice to call another tool first, if that explains why the very same call now works."""
    # Time alone may clear a failure, whatever ran meanwhile. A server that was not started is different.
    lasting, not_started = miss.failure.transient is False, "refused" in miss.failure.cause
    others = [(tool, effect) for tool, effect in miss.since if tool != miss.tool]
    if not (lasting or not_started) or any(effect is Effect.DESTRUCTIVE for _, effect in others):
        return ()
    writers = [tool for tool, effect in others if effect is not Effect.READ]
    candidates = writers or [tool for tool, _ in others if lasting]
    return (Change("first", candidates[-1]),) if candidates else ()


def _fields_added(changes: Sequence[Change]) -> Iterator[Change]:
    """Yield the fields that a list or an object has gained. Their names suit other calls, unlike their values."""
    for change in changes:
        if change.op == "replace" and (before := _fields_in(change.old)):
            for name in sorted(_fields_in(change.value) - before):
                yield Change("set", f"{change.name}.{name}", exact=False)


def _fields_in(value: object) -> set[str]:
    item = value[0] if isinstance(value, list) and value else value
    return {name for name in item if isinstance(name, str)} if isinstance(item, Mapping) else set()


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
    if any(_is_another_item(change) or not _may_come_again(change.old) for change in replaced):
        return False
    if miss.failure.category not in (Category.SYNTAX_OR_ARGS, Category.UNKNOWN, Category.RESOURCE_LIMIT):
        # Another page or account working says nothing, unless the error points at what changed.
        return not replaced or any(len(change.name) > 3 and change.name in message for change in replaced)
    kept = any(name in arguments and same_value(value, arguments[name]) for name, value in miss.arguments.items())
    return kept or all(_is_correction(change, message) for change in replaced)


def _may_come_again(value: object) -> bool:
    """Return whether another call may send this very value. Only then is its replacement offered."""
    if isinstance(value, list | dict):
        return len(value) <= 1 and not _fields_in(value)
    return not isinstance(value, str) or (len(value) <= _MAX_VALUE and "\n" not in value)


def _is_another_item(change: Change) -> bool:
    """Return whether a call has moved on to another item. Order 17 failing and order 18 working is no correction."""
    if isinstance(change.old, str) and isinstance(change.value, str):
        old, new = change.old[:300], change.value[:300]
        if "/" in old and "://" not in old:
            # Files of one folder have similar paths, and a wrong guess at one says nothing of another.
            return PurePosixPath(old).stem != PurePosixPath(new).stem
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
