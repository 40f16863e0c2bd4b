"""The store on disk: one diskcache file, safe across threads, processes, ``fork`` and ``kill -9``."""

import json
import sqlite3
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
from acc_guard._store.file import StoreFile

T = TypeVar("T")

_PAGE = 500
# diskcache has no range query, and iterating its keys is quadratic.
_RANGE = "SELECT key, value FROM Cache WHERE key > ? AND key < ? AND raw = 1 ORDER BY key LIMIT ?"
_DELETE_RANGE = "DELETE FROM Cache WHERE key > ? AND key < ? AND key != ?"
_ONE = "SELECT value FROM Cache WHERE key = ? AND raw = 1"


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


class DiskStore(StoreFile):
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
        super().__init__(Database(root, name), timeout=timeout, group=root)
        self._set_up, self._on_damage = set_up, on_damage
        self._cache: RecordCache | None = None

    def get(self, key: str) -> Json | None:
        rows = self.select(_ONE, key)
        return parse(key, rows[0][0]) if rows else None

    def update(self, key: str, change: Update) -> Json | None:
        return self.transact(partial(_update, key, change))

    def update_all(self, changes: Mapping[str, Update]) -> None:
        self.transact(lambda file: [_update(key, change, file) for key, change in changes.items()])

    def delete_all(self, prefix: str, *, keep: str) -> None:
        """Delete the records whose key starts with ``prefix``, damaged ones too, except the one key ``keep``."""
        if self._page(prefix, prefix):
            self.transact(lambda file: file.sql(_DELETE_RANGE, prefix, prefix + "\x7f", keep))

    def transact(self, work: Callable[[Transaction], T]) -> T:
        return self._patiently(partial(self._transact, work))

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        after = prefix
        while rows := self._page(after, prefix):
            for key, text in rows:
                try:
                    yield key, parse(key, text)
                except RecordError as error:
                    self._on_damage(error)
            after = rows[-1][0]

    def changes(self, cursor: str) -> Changes:
        return self._patiently(lambda: feed.read(self._database, cursor))

    def _page(self, after: str, prefix: str) -> list[Any]:
        return self.select(_RANGE, after, prefix + "\x7f", _PAGE)

    def _transact(self, work: Callable[[Transaction], T]) -> T:
        self._database.prepare_to_write()
        # The cache sets up the connection that it was made on, and no later one.
        cache = self._cache
        if cache is None or not cache.is_on(self._database.connection()):
            cache = RecordCache(self._database.connection())
        try:
            with cache.transact():
                if cache is not self._cache:
                    feed.set_up(self._database.connection())
                    self._set_up(self._database.connection())
                value = work(Transaction(cache, self._database.connection()))
        except Timeout as error:
            # diskcache gives this name to every error of BEGIN, and only SQLite's own says whether to wait.
            raise error.__context__ or error from None
        self._cache = cache
        self._forget_lock()
        return value


def _update(key: str, change: Update, file: Transaction) -> Json | None:
    rows = file.sql(_ONE, key)
    value = change(parse(key, rows[0][0]) if rows else None)
    file.put(key, None if value is None else encode(key, value))
    return value


def encode(key: str, value: Json) -> str:
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    except ValueError:
        raise RecordError(f"the record {key} holds a value that JSON cannot") from None


def parse(key: str, text: object) -> Json:
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise RecordError(f"the stored record {key} is damaged")
    return value
