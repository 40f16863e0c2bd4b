"""A task that lives in the store between events, and expires."""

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
from acc_guard._healing.fixes import Miss
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.task import Refusal, TaskState
from acc_guard._records.codec import FORMAT, Json, digest, dump, load
from acc_guard._records.effect import Effect
from acc_guard._records.errors import RecordError
from acc_guard._records.failure import Category, Failure, Reach
from acc_guard._records.fix import Fix
from acc_guard._records.write import digest_of_scope
from acc_guard._store.database import make_folders
from acc_guard._store.locks import locked_by_sqlite
from acc_guard._workspace.writing import replacing
from acc_guard.integrations._hooks import SESSIONS, HookPaths

# A task as JSON, and back. It holds no result, and no argument that is not redacted.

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


def _of_bar(bar: Refusal) -> Json:
    until = None if bar.until is None else round(bar.until + _epoch(), 2)
    fields = {"next_action": bar.next_action, "hint": bar.hint, "until": until, "closed": bar.closed}
    return {**fields, "failure": dataclasses.asdict(bar.failure)}


def _bar(data: Json) -> Refusal:
    until = None if data["until"] is None else data["until"] - _epoch()
    return Refusal(_failure(data["failure"]), data["next_action"], data["hint"], until, data["closed"])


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


# A task that lives in the store between events, and expires.

_LOCK_SECONDS = 10.0
_SESSION_SECONDS = 31 * 86_400


class _SessionTask(TaskState):
    """Several senders may share a session, and a write that is held there must be held whoever asks for it again."""

    def thread_scope(self, settings: Settings) -> None:
        """The ledger keeps the writes of each named scope apart, so it is given none."""


@dataclass(slots=True)
class Kept:
    task: TaskState
    is_saved: bool = True
    """False, after the block, if the next event will not know what this one did."""
    is_named: bool = False
    """A write names the task by its id, which must therefore be stored even if nothing else has changed."""


@contextmanager
def kept(site: HookPaths, core: Core) -> Iterator[Kept]:
    """One event at a time, since parallel calls' hooks run at once. An unusable store costs only the task."""
    folder = site.task_file.parent
    with ExitStack() as stack:
        with suppress(OSError):
            make_folders(site.store, folder)
            stack.enter_context(locked_by_sqlite(site.task_file.with_suffix(".lock"), seconds=_LOCK_SECONDS))
        stored = site.stored_task()
        own = Kept(_task_in(stored, site))
        before = to_json(own.task)
        yield own
        if (after := to_json(own.task)) != before or (own.is_named and stored.get("id") != own.task.id):
            data, seconds = {**after, "scope": digest_of_scope(site.scope)}, core.settings.hooks.task_hours * 3600
            own.is_saved = _save(site.task_file, data, seconds, is_new=not stored)


def _task_in(stored: dict[str, object], site: HookPaths) -> TaskState:
    task: TaskState = _SessionTask()
    with suppress(LookupError, TypeError, ValueError, AttributeError, RecordError):
        task = from_json(stored, str(site.store), _SessionTask)
    task.salt, task.scope = site.session, site.scope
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
