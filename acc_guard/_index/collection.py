"""One named collection of the index. Its entries are grouped by source, such as a file, and replaced by source."""

import json
import re
import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from acc_guard import _clock
from acc_guard._errors import StoreError
from acc_guard._index.file import IndexFile, Outdated
from acc_guard._index.terms import any_of, terms
from acc_guard._records.codec import Json

LOOK_UP_SECONDS = 0.25

_WRITE_SECONDS = 30.0
_CLOSING_SECONDS = 0.05
_STEPS_BETWEEN_CHECKS = 2000


@dataclass(frozen=True, slots=True)
class Entry:
    text: str
    """What it is found by. The caller has redacted it, and ``data`` too."""
    data: Json


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    version: str
    """Any text that changes when the entries would."""
    entries: Sequence[Entry] = ()


@dataclass(frozen=True, slots=True)
class Found:
    source: str
    data: Json
    score: float
    """BM25; higher is better."""


class Collection:
    """Every method but ``look_up`` raises StoreError, or Outdated where ``repair`` is the cure."""

    def __init__(self, store: Path, name: str) -> None:
        if not re.fullmatch("[a-z][a-z0-9_]*", name):
            raise ValueError(f"a collection's name is an identifier in lower case, not {name!r}")
        self.file = IndexFile(store)
        self._name = name
        # A table each, so that one collection's words do not weigh on another's ranks.
        self._table = f"words_{name}"

    def versions(self) -> dict[str, str]:
        """Of each source, by its name."""
        if not self.file.exists():
            return {}
        with self.file.reading(_WRITE_SECONDS) as connection:
            return dict(connection.execute("SELECT name, version FROM sources WHERE collection = ?", (self._name,)))

    def update(self, sources: Iterable[Source] = (), *, remove: Iterable[str] = ()) -> None:
        """Replace and remove sources, all or none."""
        rows = [
            (source, [(" ".join(terms(entry.text)), json.dumps(entry.data)) for entry in source.entries])
            for source in sources
        ]
        with self.file.writing(_WRITE_SECONDS) as connection:
            run = connection.execute
            run(f"CREATE VIRTUAL TABLE IF NOT EXISTS {self._table} USING fts5(words, tokenize='porter unicode61')")
            for name in remove:
                self._remove(connection, name)
            for source, entries in rows:
                self._remove(connection, source.name)
                run("INSERT INTO sources VALUES (?, ?, ?)", (self._name, source.name, source.version))
                for words, data in entries:
                    values = (self._name, source.name, data, zlib.crc32(data.encode()))
                    row = run("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?)", values).lastrowid
                    run(f"INSERT INTO {self._table} (rowid, words) VALUES (?, ?)", (row, words))

    def search(self, query: str, limit: int, *, seconds: float | None = None) -> list[Found]:
        """The entries that hold any of the query's words, best first. It creates nothing, and any text is safe."""
        if not (expression := any_of(query)) or not self.file.exists():
            return []
        deadline = None if seconds is None else _clock.current.monotonic() + seconds
        with self.file.reading(_WRITE_SECONDS if seconds is None else _CLOSING_SECONDS) as connection:
            if not self._has_table(connection):
                return []
            if deadline is not None:
                connection.set_progress_handler(lambda: _clock.current.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
            table = self._table
            best = f"SELECT rowid, bm25({table}) AS cost FROM {table} WHERE {table} MATCH ? ORDER BY cost LIMIT ?"
            rows = connection.execute(
                f"SELECT source, data, crc, cost FROM ({best}) AS b JOIN entries ON id = b.rowid ORDER BY cost, id",
                (expression, limit),
            )
            return [
                Found(source, json.loads(_checked(data, crc)), -cost) for source, data, crc, cost in rows.fetchall()
            ]

    def look_up(self, query: str, limit: int) -> list[Found]:
        """A search that a tool call can wait for: nothing is found when the index is unusable or too slow."""
        try:
            return self.search(query, limit, seconds=LOOK_UP_SECONDS)
        except StoreError:
            return []

    def repair(self) -> None:
        """Discard the file if any of it is damaged or of another format. Every collection then finds itself empty."""
        if not self.file.exists():
            return
        try:
            with self.file.writing(_WRITE_SECONDS) as connection:
                run = connection.execute
                if run("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                    raise sqlite3.DatabaseError("the file is damaged")
                for data, crc in run("SELECT data, crc FROM entries"):
                    _checked(data, crc)
                for (table,) in run("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %'").fetchall():
                    run(f'INSERT INTO "{table}" ("{table}") VALUES (?)', ("integrity-check",))
        except Outdated:
            self.file.discard()

    def _has_table(self, connection: sqlite3.Connection) -> bool:
        return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (self._table,)).fetchall())

    def _remove(self, connection: sqlite3.Connection, source: str) -> None:
        its, key = "FROM entries WHERE collection = ? AND source = ?", (self._name, source)
        connection.execute(f"DELETE FROM {self._table} WHERE rowid IN (SELECT id {its})", key)
        connection.execute(f"DELETE {its}", key)
        connection.execute("DELETE FROM sources WHERE collection = ? AND name = ?", key)


def _checked(data: object, crc: object) -> str:
    """SQLite does not notice a changed byte in a value."""
    if not isinstance(data, str) or zlib.crc32(data.encode()) != crc:
        raise sqlite3.DatabaseError("an entry is damaged")
    return data
