"""The store on disk: one diskcache file, safe across threads, processes, ``fork`` and ``kill -9``."""

import json
import os
import random
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from diskcache import Timeout

from acc_guard._errors import RecordError, StoreError
from acc_guard._records.codec import Json
from acc_guard._store.base import Update
from acc_guard._store.cache import RecordCache

T = TypeVar("T")

_PAGE = 500
# diskcache has no range query, and iterating its keys is quadratic.
_RANGE = "SELECT key, value FROM Cache WHERE key > ? AND key < ? AND raw = 1 ORDER BY key LIMIT ?"
_ONE = "SELECT value FROM Cache WHERE key = ? AND raw = 1"


class DiskStore:
    """Opens on first use. Reading creates nothing, and works on a store that is locked or read-only."""

    def __init__(self, root: Path, name: str, *, timeout: float, on_damage: Callable[[StoreError], None]) -> None:
        self._root = root
        self._file = root / name / "cache.db"
        self._timeout = timeout
        self._on_damage = on_damage
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._closer: Callable[[], object] = lambda: None
        self._inode = 0
        self._cache: RecordCache | None = None
        with _registry_lock:
            _stores.add(self)

    def get(self, key: str) -> Json | None:
        rows = self._patiently(lambda: self._select(_ONE, key))
        return _parse(key, rows[0][0]) if rows else None

    def update(self, key: str, change: Update) -> Json | None:
        return self._patiently(lambda: self._update(key, change))

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        after = prefix
        while rows := self._page(after, prefix):
            for key, text in rows:
                try:
                    yield key, _parse(key, text)
                except RecordError as error:
                    self._on_damage(error)
            after = rows[-1][0]

    def close(self) -> None:
        with self._lock:
            self._closer()
            self._connection = self._cache = None

    def _page(self, after: str, prefix: str) -> list[Any]:
        return self._patiently(lambda: self._select(_RANGE, after, prefix + "\x7f", _PAGE))

    def _update(self, key: str, change: Update) -> Json | None:
        cache = self._writable()
        with cache.transact():
            rows = self._connect().execute(_ONE, (key,)).fetchall()
            value = change(_parse(key, rows[0][0]) if rows else None)
            if value is None:
                cache.delete(key)
            else:
                cache.set(key, json.dumps(value, separators=(",", ":"), allow_nan=False))
        return value

    def _select(self, query: str, *values: object) -> list[Any]:
        if not self._exists():
            return []
        try:
            return self._connect().execute(query, values).fetchall()
        except sqlite3.OperationalError as error:
            if "no such table" in str(error):
                return []
            if os.access(self._file.parent, os.W_OK):
                raise
        # In a read-only folder SQLite cannot make its shared-memory file, unless told that nothing changes.
        connection = _open(f"{self._file.as_uri()}?immutable=1")
        try:
            return connection.execute(query, values).fetchall()
        finally:
            connection.close()

    def _exists(self) -> bool:
        """Also drops a connection to a file that was deleted: writes to that would succeed and vanish."""
        try:
            inode = self._file.stat().st_ino
        except FileNotFoundError:
            inode = None
        if self._connection is not None and inode != self._inode:
            self.close()
        return inode is not None

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = _open(self._file.as_uri())
            self._closer = weakref.finalize(self, self._connection.close)
            self._closer.atexit = False  # Postponed records are written at exit.
            self._inode = self._file.stat().st_ino
        return self._connection

    def _writable(self) -> RecordCache:
        if not self._exists():
            _create(self._root, self._file.parent)
        if self._cache is None:
            owner = weakref.proxy(self)
            self._cache = RecordCache(lambda: owner._connect())
        return self._cache

    def _patiently(self, work: Callable[[], T]) -> T:
        """Wait for a lock in short even steps: SQLite's growing pauses starve the longest waiter."""
        deadline = time.monotonic() + self._timeout
        while True:
            with self._lock:
                try:
                    return work()
                except (Timeout, sqlite3.Error, OSError) as error:
                    cause = error.__context__ if isinstance(error, Timeout) and error.__context__ else error
                    if "locked" not in str(cause) or time.monotonic() > deadline:
                        self.close()
                        raise StoreError(f"{self._file}: {cause}") from None
            time.sleep(random.uniform(0.001, 0.005))


def _open(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)
    connection.text_factory = lambda data: data.decode("ascii", "replace")
    connection.execute("PRAGMA secure_delete = ON")
    return connection


def _create(root: Path, folder: Path) -> None:
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A folder that already holds the user's files must not vanish from git.
    if not any(root.iterdir()):
        (root / ".gitignore").write_text("*\n", encoding="ascii")
    folder.mkdir(mode=0o700, exist_ok=True)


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
        store.close()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._lock.release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
