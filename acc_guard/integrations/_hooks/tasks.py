"""Stores a task as JSON between events, until it expires. The file holds no result and no unredacted argument."""

import dataclasses
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._failures.redact import redact
from acc_guard._failures.secret_names import is_secret_name
from acc_guard._faults import log
from acc_guard._guard.core import Core
from acc_guard._healing.learning import FailedCall
from acc_guard._healing.loops import Refusal
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.task import TaskState
from acc_guard._records.call import digest_of_scope
from acc_guard._records.codec import FORMAT, Json, digest, dump, load
from acc_guard._records.effect import Effect
from acc_guard._records.errors import RecordError
from acc_guard._records.failure import Category, Failure, Reach
from acc_guard._records.fix import Fix
from acc_guard._store.database import make_folders
from acc_guard._store.locks import locked_file
from acc_guard._workspace.writing import replacing
from acc_guard.integrations._hooks import SESSIONS, HookPaths

_MAX_VALUE = 1000
_MAX_KEPT = 200
_OF_A_COMMAND = ("step", "word", "is_missing", "supplied_by")


def storable(arguments: Arguments, private: Arguments, salt: str) -> Arguments:
    """Replace each long or secret value by a text that is equal exactly when the values are."""

    def stand_in(name: str, value: object) -> object:
        text = value if isinstance(value, str) else json.dumps(value)
        is_secret = is_secret_name(name) and not isinstance(value, bool | None)
        safe = "[redacted]" if is_secret else redact(text, arguments=private, limit=_MAX_VALUE)
        return value if safe == text else f"{safe} #{digest(salt, value)}"

    return {redact(name, limit=_MAX_VALUE): stand_in(name, value) for name, value in arguments.items()}


def _to_json(task: TaskState) -> Json:
    loops = task.loops
    stopped = dict(list(loops.stopped.items())[-_MAX_KEPT:])
    refused = [tool for tool, count in loops.refusals.items() if count]
    return {
        "format": FORMAT,
        "id": task.id,
        # These two are all that most events read.
        "barred": sorted({*(str(refusal.failure.tool) for refusal in stopped.values()), *loops.closed}),
        "awaits": ["*"] if stopped or loops.streaks or task.lessons.misses else refused,
        "send_backs": task.send_backs,
        "met": [[tool, signature] for _, tool, signature in task.met],
        "stopped": {key: _refusal_to_json(refusal) for key, refusal in stopped.items()},
        "closed": {tool: _refusal_to_json(refusal) for tool, refusal in loops.closed.items()},
        "streaks": [[*streak, count] for streak, count in loops.streaks.items()],
        "refusals": {tool: loops.refusals[tool] for tool in refused},
        "seen_writes": sorted(loops.seen_writes)[:_MAX_KEPT],
        "misses": [_miss_to_json(miss) for miss in task.lessons.misses],
    }


def _from_json(data: Json, store: str, kind: type[TaskState]) -> TaskState:
    """Restore a task. Raises LookupError, TypeError or ValueError for what this release did not write."""
    task = kind(str(data["id"]))
    loops = task.loops
    task.has_failed, task.send_backs = True, int(data["send_backs"])
    task.met = {(store, tool, signature): True for tool, signature in data["met"]}
    loops.stopped = {key: _refusal_from_json(refusal) for key, refusal in data["stopped"].items()}
    loops.closed = {tool: _refusal_from_json(refusal) for tool, refusal in data["closed"].items()}
    loops.streaks.update({(tool, signature): int(count) for tool, signature, count in data["streaks"]})
    loops.refusals.update(dict(data["refusals"]))
    loops.seen_writes = set(data["seen_writes"])
    task.lessons.misses = [_miss_from_json(miss) for miss in data["misses"]]
    return task


def _refusal_to_json(refusal: Refusal) -> Json:
    until = None if refusal.until is None else round(refusal.until + _epoch(), 2)
    fields = {"next_action": refusal.next_action, "hint": refusal.hint, "until": until, "closed": refusal.closed}
    return {**fields, "failure": dataclasses.asdict(refusal.failure)}


def _refusal_from_json(data: Json) -> Refusal:
    until = None if data["until"] is None else data["until"] - _epoch()
    return Refusal(_failure_from_json(data["failure"]), data["next_action"], data["hint"], until, data["closed"])


def _miss_to_json(miss: FailedCall) -> Json:
    fields = {name: getattr(miss, name) for name in ("tool", "arguments", "since", *_OF_A_COMMAND)}
    return {**fields, "failure": dataclasses.asdict(miss.failure), "hint": miss.hint and dump(miss.hint)}


def _miss_from_json(data: Json) -> FailedCall:
    since, hint = [(tool, Effect(effect)) for tool, effect in data["since"]], data["hint"]
    return FailedCall(
        data["tool"],
        dict(data["arguments"]),
        _failure_from_json(data["failure"]),
        None,
        hint and load(Fix, hint),
        since,
        *(data[name] for name in _OF_A_COMMAND),
    )


def _failure_from_json(data: Json) -> Failure:
    return Failure(**{**data, "category": Category(data["category"]), "reach": Reach(data["reach"])})


def _epoch() -> float:
    """Return the time at which this process's monotonic clock read zero."""
    return _clock.current.now().timestamp() - _clock.current.monotonic()


_LOCK_SECONDS = 10.0
_SESSION_SECONDS = 31 * 86_400


class _SessionTask(TaskState):
    """Represents a task whose holds apply to every sender, since several may share a session and ask for the same
    write.
    """

    def thread_scope(self, settings: Settings) -> None:
        """Return no scope, since the ledger keeps the writes of each named scope apart."""


@dataclass(slots=True)
class _StoredTask:
    task: TaskState
    is_saved: bool = True
    """It is false after the block if the next event will not know what this one did."""
    is_named: bool = False
    """A write names the task by its id, which must therefore be stored even if nothing else has changed."""


@contextmanager
def stored_task(paths: HookPaths, core: Core) -> Iterator[_StoredTask]:
    """Load the task, and save it after the block. An unusable store costs only the task.

    It is locked meanwhile, since the hooks of parallel calls run at once.
    """
    folder = paths.task_file.parent
    with ExitStack() as stack:
        with suppress(OSError):
            make_folders(paths.store, folder)
            stack.enter_context(locked_file(paths.task_file.with_suffix(".lock"), seconds=_LOCK_SECONDS))
        stored = paths.stored_task()
        own = _StoredTask(_task_in(stored, paths))
        before = _to_json(own.task)
        yield own
        if (after := _to_json(own.task)) != before or (own.is_named and stored.get("id") != own.task.id):
            data, seconds = {**after, "scope": digest_of_scope(paths.scope)}, core.settings.hooks.task_hours * 3600
            own.is_saved = _save(paths.task_file, data, seconds, is_new=not stored)


def _task_in(stored: dict[str, object], paths: HookPaths) -> TaskState:
    task: TaskState = _SessionTask()
    with suppress(LookupError, TypeError, ValueError, AttributeError, RecordError):
        task = _from_json(stored, str(paths.store), _SessionTask)
    task.salt, task.scope = paths.session, paths.scope
    return task


def _save(path: Path, data: dict[str, object], seconds: float, *, is_new: bool) -> bool:
    try:
        with replacing(path, mode=0o600) as file:
            file.write(json.dumps({**data, "expires": _clock.current.now().timestamp() + seconds}).encode())
    except OSError as error:
        log.warning("The task cannot be stored, so repeats are not refused: %s: %s", path.parent, error.strerror)
        return False
    for folder, kept_for in (
        ((path.parent, seconds), (path.parent.with_name(SESSIONS), _SESSION_SECONDS)) if is_new else ()
    ):
        for other in folder.glob("*"):
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > kept_for:
                    other.unlink()
    return True
