"""Shares one ``Database`` between threads and processes: it waits for SQLite's lock, and survives ``fork``.

Every fault of the file becomes a StoreError here. ``disk.DiskStore`` and ``writes.DiskWrites`` build on it.
"""

import random
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from acc_guard._processes import around_forks
from acc_guard._records.errors import StoreError
from acc_guard._store.database import Database

T = TypeVar("T")

_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BRIEF_WAIT_SECONDS = 0.02

_stuck: dict[Path, Path] = {}
"""For a group of files, the one whose lock outlasted the timeout. Until that takes a write, waits are brief."""


class StoreFile:
    """Represents a file that opens on first use.

    Reading creates nothing, and works on one that is locked or read-only.
    """

    def __init__(self, database: Database, *, timeout: float, group: Path) -> None:
        """Files of one ``group`` stop waiting for long once one of them has been locked for a whole ``timeout``."""
        self._database, self._timeout, self._group = database, timeout, group
        self._lock = threading.RLock()
        with _registry_lock:
            _stores.add(self)

    def select(self, query: str, *values: object) -> list[Any]:
        return self._with_retries(partial(self._database.select, query, *values))

    def scrub(self) -> None:
        """Leave no byte of what was deleted or overwritten, in the file or in its log. Raises StoreError.

        It rewrites the whole file, so call it once, after the last deletion and outside any transaction. Other
        processes may have the file open. A file that does not exist is not made.
        """
        self._with_retries(self._database.rewrite)
        self.empty_log()

    def empty_log(self) -> None:
        self._with_retries(self._database.empty_log)

    def close(self) -> None:
        with self._lock:
            self._database.close()
            self._mark_unstuck()

    def _mark_unstuck(self) -> None:
        if _stuck and _stuck.get(self._group) == self._database.file:
            _stuck.pop(self._group, None)

    def _with_retries(self, work: Callable[[], T]) -> T:
        """Do the work, waiting for a lock in short even steps. SQLite's growing pauses starve the longest waiter."""
        started = time.monotonic()
        while True:
            with self._lock:
                try:
                    return work()
                except (sqlite3.Error, OSError) as cause:
                    code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
                    if code not in _BUSY or self._gives_up(time.monotonic() - started):
                        self._database.close()
                        if code in _DAMAGED:
                            self._database.note_damage()
                        reason = getattr(cause, "strerror", None) or cause
                        if type(cause) is sqlite3.DatabaseError:
                            self._database.report_damage()
                            reason = f"{reason}; `acc-guard doctor --fix` saves what can be read"
                        raise StoreError(f"{self._database.file}: {reason}") from None
                except KeyboardInterrupt:
                    # It may have landed just after BEGIN, and the lock would be held for good.
                    self._database.close()
                    raise
            time.sleep(random.uniform(0.001, 0.005))

    def _gives_up(self, waited: float) -> bool:
        if waited < self._timeout and not (self._group in _stuck and waited >= _BRIEF_WAIT_SECONDS):
            return False
        _stuck.setdefault(self._group, self._database.file)
        return True


# A connection that is open across a fork corrupts SQLite's locks, so close them all first.
_stores: "weakref.WeakSet[StoreFile]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_paused: list[StoreFile] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    for store in list(_stores):
        store._lock.acquire()
        _paused.append(store)
        store._database.close()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._lock.release()
    _registry_lock.release()


around_forks(_before_fork, _after_fork)
