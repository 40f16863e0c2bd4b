"""A task as JSON, and back. It holds no result, and no argument that is not redacted."""

import dataclasses
import json

from acc_guard import _clock
from acc_guard._failures.redact import is_secret_name, redact
from acc_guard._healing.lessons import Miss
from acc_guard._healing.loops import Bar
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.task import TaskState
from acc_guard._records.codec import FORMAT, Json, digest, dump, load
from acc_guard._records.effect import Effect
from acc_guard._records.failure import Category, Failure, Reach
from acc_guard._records.fix import Fix

_MAX_VALUE = 1000
_MAX_KEPT = 200


def storable(arguments: Arguments, private: Arguments, salt: str) -> Arguments:
    """A value that is long or holds a secret gives way to a text that is equal exactly when the values are."""

    def stand_in(name: str, value: object) -> object:
        text = value if isinstance(value, str) else json.dumps(value)
        is_secret = is_secret_name(name) and not isinstance(value, bool | None)
        safe = "[redacted]" if is_secret else redact(text, arguments=private, limit=_MAX_VALUE)
        return value if safe == text else f"{safe} #{digest(salt, value)}"

    return {redact(name, limit=_MAX_VALUE): stand_in(name, value) for name, value in arguments.items()}


def to_json(task: TaskState) -> Json:
    loops = task.loops
    stopped = dict(list(loops.stopped.items())[-_MAX_KEPT:])
    refused = [tool for tool, count in loops.refusals.items() if count]
    return {
        "format": FORMAT,
        "id": task.id,
        # These two are all that most events read.
        "barred": sorted({*(str(bar.failure.tool) for bar in stopped.values()), *loops.closed}),
        "awaits": ["*"] if stopped or loops.streaks or task.lessons.misses else refused,
        "send_backs": task.send_backs,
        "met": [[tool, signature] for _, tool, signature in task.met],
        "stopped": {key: _of_bar(bar) for key, bar in stopped.items()},
        "closed": {tool: _of_bar(bar) for tool, bar in loops.closed.items()},
        "streaks": [[*streak, count] for streak, count in loops.streaks.items()],
        "refusals": {tool: loops.refusals[tool] for tool in refused},
        "seen_writes": sorted(loops.seen_writes)[:_MAX_KEPT],
        "misses": [_of_miss(miss) for miss in task.lessons.misses],
    }


def from_json(data: Json, store: str, kind: type[TaskState]) -> TaskState:
    """Raises LookupError, TypeError or ValueError for what this release did not write."""
    task = kind(str(data["id"]))
    loops = task.loops
    task.troubled, task.send_backs = True, int(data["send_backs"])
    task.met = {(store, tool, signature): True for tool, signature in data["met"]}
    loops.stopped = {key: _bar(bar) for key, bar in data["stopped"].items()}
    loops.closed = {tool: _bar(bar) for tool, bar in data["closed"].items()}
    loops.streaks.update({(tool, signature): int(count) for tool, signature, count in data["streaks"]})
    loops.refusals.update(dict(data["refusals"]))
    loops.seen_writes = set(data["seen_writes"])
    task.lessons.misses = [_miss(miss) for miss in data["misses"]]
    return task


def _of_bar(bar: Bar) -> Json:
    until = None if bar.until is None else round(bar.until + _epoch(), 2)
    fields = {"next_action": bar.next_action, "hint": bar.hint, "until": until, "closed": bar.closed}
    return {**fields, "failure": dataclasses.asdict(bar.failure)}


def _bar(data: Json) -> Bar:
    until = None if data["until"] is None else data["until"] - _epoch()
    return Bar(_failure(data["failure"]), data["next_action"], data["hint"], until, data["closed"])


def _of_miss(miss: Miss) -> Json:
    fields = {"tool": miss.tool, "arguments": miss.arguments, "since": miss.since}
    return {**fields, "failure": dataclasses.asdict(miss.failure), "hint": miss.hint and dump(miss.hint)}


def _miss(data: Json) -> Miss:
    since, hint = [(tool, Effect(effect)) for tool, effect in data["since"]], data["hint"]
    return Miss(data["tool"], dict(data["arguments"]), _failure(data["failure"]), None, hint and load(Fix, hint), since)


def _failure(data: Json) -> Failure:
    return Failure(**{**data, "category": Category(data["category"]), "reach": Reach(data["reach"])})


def _epoch() -> float:
    """The time at which this process's monotonic clock read zero."""
    return _clock.current.now().timestamp() - _clock.current.monotonic()
