"""Decides whose data it is when code runs outside any task.

Such code is the owner's. But Python gives a new thread no context, so a thread that a tool starts looks as if it were
outside any task. Once a store has served a user in this process, a thread with no context may be working for any of
them, and what it stores must not become the owner's. The rule does not depend on who is being served at the moment,
so that a program meets it in its first test and not under load.
"""

import os
import threading
from contextvars import ContextVar

from acc_guard._healing import task
from acc_guard._healing.task import Healer, TaskState
from acc_guard._records.codec import OWNER, UNATTRIBUTED

_stores_with_users: set[str] = set()
_stores_with_named_users: set[str] = set()
_is_programs_own: ContextVar[bool] = ContextVar("acc_guard_programs_own", default=False)
"""This is True in the main thread's context, and so in the copies of it that ``asyncio.to_thread`` makes."""
_is_forked_worker = False

WHOSE = (
    "this thread is in no task and the guard serves several users, so it is not known whose data this is; open "
    'guard.task(scope=...) in the thread, or set scope = "owner" in acc-guard.toml if the program has a single user'
)


def note_programs_context() -> None:
    """Mark the main thread's context as the program's own, where no user's task is hidden."""
    if threading.current_thread() is threading.main_thread() and not _is_forked_worker:
        _is_programs_own.set(True)


def note_task(healer: Healer, state: TaskState) -> None:
    """Note that a task has begun, which is a user's unless it has the program's default scope."""
    if (named := state.named_scope(healer.settings)) != (healer.settings.scope or OWNER):
        _stores_with_users.add(healer.store)
        if named is not None:
            _stores_with_named_users.add(healer.store)


def scope_outside(healer: Healer) -> str:
    """Return the scope of code that is in no task."""
    is_own = not _is_forked_worker and (_is_programs_own.get() or threading.current_thread() is threading.main_thread())
    return (healer.settings.scope or OWNER) if is_own or healer.store not in _stores_with_users else UNATTRIBUTED


def has_named_users(healer: Healer) -> bool:
    """Return whether the store has served named scopes, each of which has keys of its own for its writes."""
    return healer.store in _stores_with_named_users


def _leave_users_task() -> None:
    """Take a forked child out of a user's task, since the worker of a pool goes on to serve other users."""
    global _is_forked_worker
    frame = task.current.get()
    if frame is None or frame.known_task is None or frame.healer.store not in _stores_with_users:
        return
    # A script's own task names no scope, and its workers need it to find its held writes.
    if has_named_users(frame.healer) or not (frame.implicit or frame.task.is_explicit):
        task.current.set(None)
        _is_forked_worker = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_users_task)
