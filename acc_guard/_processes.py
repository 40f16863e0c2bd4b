"""Keeps threads' locks and unsaved work right when the process forks or ends. Every hook event loads this module."""

import os
import sys
import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

_renewals: "weakref.WeakKeyDictionary[object, Callable[[Any], None]]" = weakref.WeakKeyDictionary()


def around_forks(before: Callable[[], object], after: Callable[[], object]) -> None:
    """Call ``before`` ahead of each fork, and ``after`` in both the parent and the child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_parent=after, after_in_child=after)


def fork_lock() -> "threading.RLock":
    """Return a lock for which a fork waits. It lasts as long as the process, so make one for each module at most."""
    lock = threading.RLock()
    around_forks(lock.acquire, lock.release)
    return lock


def in_each_child(owner: Any, renew: Callable[[Any], None]) -> None:
    """Call ``renew(owner)`` in each forked child, which has none of the other threads, while the owner lives."""
    _renewals[owner] = renew


def _renew_all() -> None:
    for owner, renew in list(_renewals.items()):
        renew(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)


def when_worker_ends(function: Callable[[], None], *, priority: int) -> None:
    """Call a function once when this multiprocessing worker ends, since a worker does not run ``atexit``."""
    if "multiprocessing.util" in sys.modules:
        _finalize_once(os.getpid(), function, priority)


@cache
def _finalize_once(_process: int, function: Callable[[], None], priority: int) -> None:
    from multiprocessing.util import Finalize

    Finalize(None, function, exitpriority=priority)
