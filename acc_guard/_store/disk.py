"""Keeps records in one diskcache file, safely across threads, processes, ``fork`` and ``kill -9``.

``file.StoreFile`` does the waiting and turns faults into StoreError. This module adds the records, and a feed of the
keys that have changed lately, so that a view can follow the store without reading all of it.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from diskcache import Cache, Disk, Timeout
from diskcache.core import MODE_RAW

from acc_guard._records.codec import Json, parsed
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._store.base import Changes, Update
from acc_guard._store.database import Database
from acc_guard._store.file import StoreFile

# diskcache's defaults suit a cache: it evicts, pickles, and keeps large values in side files that a crash can lose.


class _StrictDisk(Disk):  # type: ignore[misc]  # diskcache has no types
    """Stores only text keys and inline text values. It never unpickles (CVE-2025-69872) or touches a side file."""

    def put(self, key: str) -> tuple[str, bool]:
        return key, True

    def store(self, value: str, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, MODE_RAW, None, value

    def fetch(self, *_: object) -> NoReturn:
        raise sqlite3.DataError("rows are read only by SQL")

    get = fetch

    def remove(self, file_path: str) -> None:
        pass


class _RecordCache(Cache):  # type: ignore[misc]  # diskcache has no types
    """Represents a Cache on a connection that its owner opens, locks and closes.

    diskcache opens one for each thread, and a fork while any of them is open loses the child's writes.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        # It only has to exist: nothing is written there. The real one stays out, since diskcache expands "$" in it.
        super().__init__(
            os.sep,
            disk=_StrictDisk,
            eviction_policy="none",
            cull_limit=0,
            sqlite_synchronous=1,
            sqlite_mmap_size=0,
            sqlite_cache_size=512,  # Pages, so 2 MB. Up to diskcache's 32 MB, a process grows with each episode.
        )

    def is_on(self, connection: sqlite3.Connection) -> bool:
        return connection is self._connection

    @property
    def _con(self) -> sqlite3.Connection:
        return self._connection

    def _sql_retry(self, statement: str, values: tuple[object, ...] = ()) -> sqlite3.Cursor:
        """Run a statement while opening. The owner does the waiting: diskcache would wait 60 s for each.

        Settings in the file are not read, since they become pragmas and attributes. Nor are they written again,
        which would alter a file before its damage has shown.
        """
        if statement == "SELECT key, value FROM Settings":
            statement += " LIMIT 0"
        return self._connection.execute(statement.replace("INSERT OR REPLACE", "INSERT OR IGNORE"), values)

    def reset(self, key: str, value: Any = None, update: bool = True) -> Any:
        """Apply a setting while opening, again without the wait or a needless write."""
        pragma = f"PRAGMA {key.removeprefix('sqlite_')}"
        if key.startswith("sqlite_") and self._sql(pragma).fetchall() != [(value,)]:
            self._sql(f"{pragma} = {value}").fetchall()
        setattr(self, key, value)
        return value

    def close(self) -> None:
        pass


# The feed of changes.

FEED_LENGTH = 20_000
_TRIM_EVERY = 64
_NOTE = "BEGIN INSERT INTO Feed VALUES (NULL, random(), {}.key); END"
# Triggers, so that a change is noted in its own transaction, even by a release that knows nothing of the feed.
# A row's random token stands for all that came before it: no other store has it, nor a backup that went another way.
_FEED_SET_UP = (
    "CREATE TABLE IF NOT EXISTS Feed (number INTEGER PRIMARY KEY, token INTEGER, key TEXT)",
    "INSERT INTO Feed VALUES (NULL, random(), NULL)",
    f"CREATE TRIGGER IF NOT EXISTS Feed_insert AFTER INSERT ON Cache {_NOTE.format('NEW')}",
    f"CREATE TRIGGER IF NOT EXISTS Feed_delete AFTER DELETE ON Cache {_NOTE.format('OLD')}",
    f"CREATE TRIGGER IF NOT EXISTS Feed_update AFTER UPDATE ON Cache WHEN OLD.value != NEW.value {_NOTE.format('NEW')}",
)
_TRIM = (
    "CREATE TRIGGER Feed_trim AFTER INSERT ON Feed WHEN NEW.number % {} = 0 "
    "BEGIN DELETE FROM Feed WHERE number <= NEW.number - {}; END"
)
_PLACE = "number || ':' || token"


def _set_up_feed(connection: sqlite3.Connection) -> None:
    """Make the feed's table and triggers if they are missing. The caller holds a transaction."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'Feed_trim'").fetchall():
        for statement in (*_FEED_SET_UP, _TRIM.format(_TRIM_EVERY, FEED_LENGTH)):
            connection.execute(statement)


def _read_feed(database: Database, cursor: str) -> Changes:
    number = cursor.partition(":")[0]
    if number.isascii() and number.isdigit() and len(number) < 19:
        rows = database.select(f"SELECT {_PLACE}, key FROM Feed WHERE number >= ? ORDER BY number", int(number))
        if rows and rows[0][0] == cursor:
            return Changes(rows[-1][0], tuple(dict.fromkeys(key for _, key in rows[1:] if isinstance(key, str))))
    if rows := database.select(f"SELECT {_PLACE} FROM Feed ORDER BY number DESC LIMIT 1"):
        return Changes(str(rows[0][0]), None)
    # There is no file, or none that this release has written to.
    stamp = f"unfed {database.stamp()} {database.stamp('-wal')}"
    return Changes(stamp, () if stamp == cursor else None)


# The records.

T = TypeVar("T")

_PAGE = 500
# diskcache has no range query, and iterating its keys is quadratic.
_RANGE = "SELECT key, value FROM Cache WHERE key > ? AND key < ? AND raw = 1 ORDER BY key LIMIT ?"
_DELETE_RANGE = "DELETE FROM Cache WHERE key > ? AND key < ? AND key != ?"
_ONE = "SELECT coalesce(value, '') FROM Cache WHERE key = ? AND raw = 1"


class Transaction:
    """Represents a file whose write lock is held."""

    def __init__(self, cache: _RecordCache, connection: sqlite3.Connection) -> None:
        self._cache, self.connection = cache, connection

    def sql(self, statement: str, *values: object) -> list[Any]:
        return self.connection.execute(statement, values).fetchall()

    def text(self, key: str) -> Any:
        return next((text for (text,) in self.sql(_ONE, key)), None)

    def put(self, key: str, text: str | None) -> None:
        if text is None:
            self._cache.delete(key)
        else:
            self._cache.set(key, text)


class DiskStore(StoreFile):
    unreadable = unsaved = False

    def __init__(
        self,
        root: Path,
        name: str,
        *,
        timeout: float,
        on_damage: Callable[[StoreError], None] = lambda _: None,
        set_up: Callable[[sqlite3.Connection], None] = lambda _: None,
    ) -> None:
        """``set_up`` adds tables of the owner's own, before the first write."""
        super().__init__(Database(root, name), timeout=timeout, group=root)
        self._set_up, self._on_damage = set_up, on_damage
        self._cache: _RecordCache | None = None

    def get(self, key: str) -> Json | None:
        return next((parse(key, text) for (text,) in self.select(_ONE, key)), None)

    def update(self, key: str, change: Update) -> Json | None:
        return self.transact(partial(_update, key, change))

    def update_all(self, changes: Mapping[str, Update]) -> None:
        self.transact(lambda file: [_update(key, change, file) for key, change in changes.items()])

    def delete_all(self, prefix: str, *, keep: str) -> None:
        """Delete the records whose key starts with ``prefix``, damaged ones too, except the one key ``keep``."""
        if self._page(prefix, prefix):
            self.transact(lambda file: file.sql(_DELETE_RANGE, prefix, prefix + "\x7f", keep))

    def transact(self, work: Callable[[Transaction], T]) -> T:
        return self._with_retries(partial(self._transact, work))

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        after = prefix
        while rows := self._page(after, prefix):
            for key, text in rows:
                if (value := parsed(text)) is None:
                    self._on_damage(RecordError(f"the stored record {key} is damaged"))
                else:
                    yield key, value
            after = rows[-1][0]

    def changes(self, cursor: str) -> Changes:
        return self._with_retries(lambda: _read_feed(self._database, cursor))

    def _page(self, after: str, prefix: str) -> list[Any]:
        return self.select(_RANGE, after, prefix + "\x7f", _PAGE)

    def _transact(self, work: Callable[[Transaction], T]) -> T:
        self._database.prepare_to_write()
        # The cache sets up the connection that it was made on, and no later one.
        cache = self._cache
        if cache is None or not cache.is_on(self._database.connection()):
            cache = _RecordCache(self._database.connection())
        try:
            with cache.transact():
                if cache is not self._cache:
                    _set_up_feed(self._database.connection())
                    self._set_up(self._database.connection())
                value = work(Transaction(cache, self._database.connection()))
        except Timeout as error:
            # diskcache gives this name to every error of BEGIN, and only SQLite's own says whether to wait.
            raise error.__context__ or error from None
        self._cache = cache
        self._mark_unstuck()
        return value


def _update(key: str, change: Update, file: Transaction) -> Json | None:
    value = change(parse(key, file.text(key)))
    file.put(key, encode(key, value))
    return value


def encode(key: str, value: Json | None) -> str | None:
    try:
        return None if value is None else json.dumps(value, separators=(",", ":"), allow_nan=False)
    except ValueError:
        raise RecordError(f"the record {key} holds a value that JSON cannot") from None


def parse(key: str, text: object) -> Json | None:
    """Return the record in a stored value, where None stands for no record. Raises RecordError."""
    if (value := parsed(text)) is None and text is not None:
        raise RecordError(f"the stored record {key} is damaged")
    return value


def varint(data: bytes, at: int) -> tuple[int, int]:
    """Return SQLite's integer of variable length at a place, and where it ends. Raises IndexError if it is cut off."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    return value << 8 | data[at + 8], at + 9
