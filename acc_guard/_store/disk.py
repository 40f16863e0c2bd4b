"""The store on disk: one diskcache file, safe across threads, processes, ``fork`` and ``kill -9``."""

import json
import os
import random
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from diskcache import Timeout

from acc_guard._errors import RecordError, StoreError
from acc_guard._records.codec import Json
from acc_guard._store import feed
from acc_guard._store.base import Changes, Update
from acc_guard._store.cache import RecordCache
from acc_guard._store.database import Database

T = TypeVar("T")

_PAGE = 500
# diskcache has no range query, and iterating its keys is quadratic.
_RANGE = "SELECT key, value FROM Cache WHERE key > ? AND key < ? AND raw = 1 ORDER BY key LIMIT ?"
_ONE = "SELECT value FROM Cache WHERE key = ? AND raw = 1"
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BRIEF_WAIT_SECONDS = 0.02

_stuck: dict[Path, Path] = {}
"""For a store's folder, the file whose lock outlasted the timeout. Until that takes a write, waits are brief."""


class Transaction:
    """A file whose write lock is held."""

    def __init__(self, cache: RecordCache, connection: sqlite3.Connection) -> None:
        self._cache, self._connection = cache, connection

    def sql(self, statement: str, *values: object) -> list[Any]:
        return self._connection.execute(statement, values).fetchall()

    def text(self, key: str) -> Any:
        return next((text for (text,) in self.sql(_ONE, key)), None)

    def put(self, key: str, text: str | None) -> None:
        if text is None:
            self._cache.delete(key)
        else:
            self._cache.set(key, text)


class DiskStore:
    """Opens on first use. Reading creates nothing, and works on a store that is locked or read-only."""

    unreadable = unsaved = False

    def __init__(
        self,
        root: Path,
        name: str,
        *,
        timeout: float,
        on_damage: Callable[[StoreError], None],
        set_up: Callable[[sqlite3.Connection], None] = lambda _: None,
    ) -> None:
        """``set_up`` adds tables of the owner's own, before the first write."""
        self._root, self._set_up = root, set_up
        self._database = Database(root, name)
        self._timeout = timeout
        self._on_damage = on_damage
        self._lock = threading.RLock()
        self._cache: RecordCache | None = None
        with _registry_lock:
            _stores.add(self)

    def get(self, key: str) -> Json | None:
        rows = self.select(_ONE, key)
        return _parse(key, rows[0][0]) if rows else None

    def update(self, key: str, change: Update) -> Json | None:
        return self.transact(partial(_update, key, change))

    def update_all(self, changes: Mapping[str, Update]) -> None:
        self.transact(lambda file: [_update(key, change, file) for key, change in changes.items()])

    def select(self, query: str, *values: object) -> list[Any]:
        return self._patiently(partial(self._database.select, query, *values))

    def transact(self, work: Callable[[Transaction], T]) -> T:
        return self._patiently(partial(self._transact, work))

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        after = prefix
        while rows := self._page(after, prefix):
            for key, text in rows:
                try:
                    yield key, _parse(key, text)
                except RecordError as error:
                    self._on_damage(error)
            after = rows[-1][0]

    def changes(self, cursor: str) -> Changes:
        return self._patiently(lambda: feed.read(self._database, cursor))

    def close(self) -> None:
        with self._lock:
            self._database.close()
            self._forget_lock()

    def _page(self, after: str, prefix: str) -> list[Any]:
        return self.select(_RANGE, after, prefix + "\x7f", _PAGE)

    def _transact(self, work: Callable[[Transaction], T]) -> T:
        self._database.prepare_to_write()
        # The cache sets up the connection that it was made on, and no later one.
        cache = self._cache
        if cache is None or not cache.is_on(self._database.connection()):
            cache = RecordCache(self._database.connection())
        with cache.transact():
            if cache is not self._cache:
                feed.set_up(self._database.connection())
                self._set_up(self._database.connection())
            value = work(Transaction(cache, self._database.connection()))
        self._cache = cache
        self._forget_lock()
        return value

    def _forget_lock(self) -> None:
        if _stuck and _stuck.get(self._root) == self._database.file:
            _stuck.pop(self._root, None)

    def _patiently(self, work: Callable[[], T]) -> T:
        """Wait for a lock in short even steps: SQLite's growing pauses starve the longest waiter."""
        started = time.monotonic()
        while True:
            with self._lock:
                try:
                    return work()
                except (Timeout, sqlite3.Error, OSError) as error:
                    cause = error.__context__ if isinstance(error, Timeout) and error.__context__ else error
                    code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
                    if code not in _BUSY or self._gives_up(time.monotonic() - started):
                        self._database.close()
                        if code in _DAMAGED:
                            self._database.note_damage()
                        reason = getattr(cause, "strerror", None) or cause
                        if type(cause) is sqlite3.DatabaseError:
                            reason = f"{reason}; `acc-guard doctor --fix` saves what can be read"
                        raise StoreError(f"{self._database.file}: {reason}") from None
                except KeyboardInterrupt:
                    # It may have landed just after BEGIN, and the lock would be held for good.
                    self._database.close()
                    raise
            time.sleep(random.uniform(0.001, 0.005))

    def _gives_up(self, waited: float) -> bool:
        if waited < self._timeout and not (self._root in _stuck and waited >= _BRIEF_WAIT_SECONDS):
            return False
        _stuck.setdefault(self._root, self._database.file)
        return True


def _update(key: str, change: Update, file: Transaction) -> Json | None:
    rows = file.sql(_ONE, key)
    value = change(_parse(key, rows[0][0]) if rows else None)
    file.put(key, None if value is None else _encode(key, value))
    return value


def _encode(key: str, value: Json) -> str:
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    except ValueError:
        raise RecordError(f"the record {key} holds a value that JSON cannot") from None


def _parse(key: str, text: object) -> Json:
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise RecordError(f"the stored record {key} is damaged")
    return value


# A connection that is open across a fork corrupts SQLite's locks, so close them all first.
_stores: "weakref.WeakSet[DiskStore]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_paused: list[DiskStore] = []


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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
