"""A task that lives in the store between events, and expires."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._core import Core
from acc_guard._errors import RecordError
from acc_guard._faults import log
from acc_guard._healing.task import TaskState
from acc_guard._hooks import saved
from acc_guard._hooks.site import SESSIONS, Site
from acc_guard._records.write import digest_of_scope
from acc_guard._store.database import make_folders
from acc_guard._workspace.writing import locked, replacing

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
def kept(site: Site, core: Core) -> Iterator[Kept]:
    """One event at a time, since parallel calls' hooks run at once. An unusable store costs only the task."""
    folder = site.task_file.parent
    with ExitStack() as stack:
        with suppress(OSError):
            make_folders(site.store, folder)
            (lock := site.task_file.with_suffix(".lock")).touch()
            stack.enter_context(locked(lock, seconds=_LOCK_SECONDS))
        stored = site.stored_task()
        own = Kept(_task_in(stored, site))
        before = saved.to_json(own.task)
        yield own
        if (after := saved.to_json(own.task)) != before or (own.is_named and stored.get("id") != own.task.id):
            data, seconds = {**after, "scope": digest_of_scope(site.scope)}, core.settings.hooks.task_hours * 3600
            own.is_saved = _save(site.task_file, data, seconds, is_new=not stored)


def _task_in(stored: dict[str, object], site: Site) -> TaskState:
    task: TaskState = _SessionTask()
    with suppress(LookupError, TypeError, ValueError, AttributeError, RecordError):
        task = saved.from_json(stored, str(site.store), _SessionTask)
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
