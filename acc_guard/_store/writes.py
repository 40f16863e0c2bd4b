"""Stores the ledger of writes, as JSON records that expire and that change several at a time in one atomic step.

The ledger has a file of its own. A claim must reach the disk before its call runs, and it must never be copied to
another machine late, as the other records of a shared store are.
"""

import os
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from acc_guard._processes import in_each_child
from acc_guard._records.codec import Json, parsed, text_of
from acc_guard._records.errors import RecordError
from acc_guard._store.database import Database
from acc_guard._store.file import StoreFile

T = TypeVar("T")

FILE = "writes"
MAX_IN_MEMORY = 30_000
PRUNED_AT_ONCE = 5000
_SET_UP = (
    "PRAGMA journal_mode = WAL",
    "CREATE TABLE IF NOT EXISTS Ledger (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires REAL)",
    "CREATE INDEX IF NOT EXISTS Ledger_expires ON Ledger (expires) WHERE expires IS NOT NULL",
)
_IS_SET_UP = "SELECT 1 FROM sqlite_master WHERE name = 'Ledger_expires'"
_ONE = "SELECT value FROM Ledger WHERE key = ?"
_PUT = "INSERT INTO Ledger VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE SET value = ?2, expires = ?3"
_PRUNE = "DELETE FROM Ledger WHERE key IN (SELECT key FROM Ledger WHERE expires < ? LIMIT ?)"


class Transaction:
    """Holds what one atomic step has read, and what it wants to write."""

    def __init__(self, fetch: Callable[[Sequence[str]], Sequence[str | None]]) -> None:
        self._fetch = fetch
        self.read: dict[str, str | None] = {}
        self.written: dict[str, tuple[str | None, float | None]] = {}

    def get_all(self, keys: Sequence[str]) -> list[Json | None]:
        if missing := [key for key in keys if key not in self.read]:
            self.read.update(zip(missing, self._fetch(missing), strict=True))
        return [parse_record(key, self.written[key][0] if key in self.written else self.read[key]) for key in keys]

    def get(self, key: str) -> Json | None:
        return self.get_all([key])[0]

    def put(self, key: str, value: Json | None, expires: float | None = None) -> None:
        """Store a record until ``expires``, or for good. A value of None deletes it."""
        self.written[key] = (None if value is None else text_of(value), expires)


class WriteStore(Protocol):
    """Each method raises StoreError when the store cannot be used."""

    def transact(self, work: Callable[[Transaction], T], *, durable: bool = False) -> T:
        """Run ``work`` atomically, perhaps more than once. A ``durable`` change is on the disk when this returns."""

    def view(self) -> Transaction:
        """Return a transaction that is only for reading, and creates nothing."""

    def scan(self, prefix: str) -> list[tuple[str, str]]: ...

    def prune(self, now: float) -> bool:
        """Remove records that have expired, and return whether more may be left."""

    def close(self) -> None: ...


class DiskWrites(StoreFile):
    def __init__(self, root: Path, *, timeout: float) -> None:
        super().__init__(Database(root, FILE), timeout=timeout, group=root / FILE)
        self._ready: sqlite3.Connection | None = None

    def transact(self, work: Callable[[Transaction], T], *, durable: bool = False) -> T:
        return self._with_retries(partial(self._transact, work, durable))

    def view(self) -> Transaction:
        return Transaction(lambda keys: [next((text for (text,) in self.select(_ONE, key)), None) for key in keys])

    def scan(self, prefix: str) -> list[tuple[str, str]]:
        return self.select("SELECT key, value FROM Ledger WHERE key > ? AND key < ?", prefix, f"{prefix}\x7f")

    def prune(self, now: float) -> bool:
        if not self.select("SELECT 1 FROM Ledger WHERE expires < ? LIMIT 1", now):
            return False
        removed = self._with_retries(lambda: self._connection().execute(_PRUNE, (now, PRUNED_AT_ONCE)).rowcount)
        return removed == PRUNED_AT_ONCE

    def _connection(self) -> sqlite3.Connection:
        self._database.prepare_to_write()
        if (connection := self._database.connection()) is not self._ready:
            # On macOS a plain fsync leaves the data in the drive's cache.
            connection.execute("PRAGMA fullfsync = ON")
            was_set_up = (marker := self._database.file.with_name("made")).exists()
            if not connection.execute(_IS_SET_UP).fetchall():
                if was_set_up:
                    # SQLite takes an empty file for a new one, and every held write would run again.
                    raise sqlite3.DatabaseError("the file has been emptied")
                # This comes first, so that whoever finds the table knows that a power cut cannot lose its file.
                _flush_folders(self._database.file)
                for statement in _SET_UP:
                    connection.execute(statement).fetchall()
            if not was_set_up:
                marker.touch()
            self._ready = connection
        return connection

    def _transact(self, work: Callable[[Transaction], T], durable: bool) -> T:
        connection = self._connection()
        run = connection.execute
        run("PRAGMA synchronous = FULL" if durable else "PRAGMA synchronous = NORMAL")
        with connection:
            run("BEGIN IMMEDIATE")
            step = Transaction(lambda keys: [(run(_ONE, (key,)).fetchone() or (None,))[0] for key in keys])
            value = work(step)
            for key, (text, expires) in step.written.items():
                if text is None:
                    run("DELETE FROM Ledger WHERE key = ?", (key,))
                else:
                    run(_PUT, (key, text, expires))
        self._mark_unstuck()
        return value


class MemoryWrites:
    """Holds writes for this process alone, while no other store can."""

    def __init__(self, *, keep_longest: str) -> None:
        """When it is full, the records that never expire go last, with those whose keys start with ``keep_longest``."""
        self._rows: dict[str, tuple[str, float | None]] = {}
        self._keep_longest = keep_longest
        self._make_lock()
        in_each_child(self, MemoryWrites._make_lock)

    def _make_lock(self) -> None:
        self._lock = threading.RLock()

    def __bool__(self) -> bool:
        return bool(self._rows)

    def transact(self, work: Callable[[Transaction], T], *, durable: bool = False) -> T:
        with self._lock:
            value = work(step := self.view())
            for key, (text, expires) in step.written.items():
                if text is None:
                    self._rows.pop(key, None)
                else:
                    self._rows[key] = (text, expires)
            if len(self._rows) > MAX_IN_MEMORY:
                for key in sorted(self._rows, key=self._goes_last)[: MAX_IN_MEMORY // 10]:
                    del self._rows[key]
            return value

    def view(self) -> Transaction:
        return Transaction(lambda keys: [self._rows.get(key, (None,))[0] for key in keys])

    def scan(self, prefix: str) -> list[tuple[str, str]]:
        with self._lock:
            return [(key, text) for key, (text, _) in self._rows.items() if key.startswith(prefix)]

    def prune(self, now: float) -> bool:
        with self._lock:
            self._rows = {key: row for key, row in self._rows.items() if row[1] is None or row[1] >= now}
        return False

    def close(self) -> None:
        pass

    def _goes_last(self, key: str) -> bool:
        return self._rows[key][1] is None or key.startswith(self._keep_longest)


def parsed_write(text: object) -> Json | None:
    """Return a record of the ledger, or None for anything else. A tool's result in it may hold NaN."""
    return parsed(text, allow_nan=True)


def parse_record(key: str, text: str | None) -> Json | None:
    if (value := parsed_write(text)) is None and text is not None:
        raise RecordError(f"the ledger's record {key} is damaged; `acc-guard doctor --fix` repairs it")
    return value


def _flush_folders(file: Path) -> None:
    """Flush every folder above the file. SQLite flushes only the nearest, and the others may be just as new."""
    for folder in file.resolve().parents:
        with suppress(OSError):  # Windows cannot open a folder, and some file systems cannot flush one.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
