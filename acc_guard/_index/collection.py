"""One named collection of the index. Its entries are grouped by source, such as a file, and replaced by source."""

import json
import os
import re
import sqlite3
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from acc_guard import _clock
from acc_guard._errors import StoreError
from acc_guard._index import parts
from acc_guard._index.file import IndexFile, Outdated
from acc_guard._index.terms import any_of, terms
from acc_guard._records.codec import Json

LOOK_UP_SECONDS = 0.25
WRITE_SECONDS = 30.0

_CLOSING_SECONDS = 0.05
_STEPS_BETWEEN_CHECKS = 2000


@dataclass(frozen=True, slots=True)
class Entry:
    text: str
    """What it is found by. The caller has redacted it, and ``data`` too."""
    data: Json
    place: str | None = None
    """Sorts it among its neighbours, if it has any."""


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

    REMOVALS = "removals"
    """The mark that changes whenever a vector goes."""

    def __init__(self, store: Path, name: str, *, stemmed: bool = False) -> None:
        """The entries of a ``stemmed`` one come as finished words, and are searched through ``matching``."""
        if not re.fullmatch("[a-z][a-z0-9_]*", name):
            raise ValueError(f"a collection's name is an identifier in lower case, not {name!r}")
        self.file = IndexFile(store)
        self.name = name
        # A table each, so that one collection's words do not weigh on another's ranks.
        self.table = f"words_{name}"
        self._stemmed = stemmed
        self._tokenizer = "ascii" if stemmed else "porter unicode61"

    def versions(self, names: Iterable[str] | None = None) -> dict[str, str]:
        """Of each source, or of each of these, by its name."""
        if not self.file.exists():
            return {}
        with self.file.reading(WRITE_SECONDS) as connection:
            query = "SELECT name, version FROM sources WHERE collection = ?"
            if names is None:
                return dict(connection.execute(query, (self.name,)))
            return dict(row for name in names for row in connection.execute(f"{query} AND name = ?", (self.name, name)))

    def update(self, sources: Iterable[Source] = (), *, remove: Iterable[str] = ()) -> None:
        """Replace and remove sources, all or none."""
        self.advance({}, {}, sources, remove)

    def advance(
        self, old: Mapping[str, str], new: Mapping[str, str], sources: Iterable[Source], remove: Iterable[str]
    ) -> bool:
        """Update, and set the ``new`` marks. False, with nothing done, if another writer has moved an ``old`` one."""
        rows = [
            (source, [(self._words(source, entry), json.dumps(entry.data)) for entry in source.entries])
            for source in sources
        ]
        with self.file.writing(WRITE_SECONDS) as connection:
            run, marks = connection.execute, self.marks(connection)
            if any(marks.get(name, "") != value for name, value in old.items()):
                return False
            run(f"CREATE VIRTUAL TABLE IF NOT EXISTS {self.table} USING fts5(words, tokenize='{self._tokenizer}')")
            for name in remove:
                self._remove(connection, name, keep=None)
            # Removals come first: FTS5 writes out a segment whenever a row's id is not the highest so far.
            for source, entries in rows:
                self._remove(connection, source.name, keep=zlib.crc32(entries[0][1].encode()) if entries else None)
            added = []
            for source, entries in rows:
                run("INSERT INTO sources VALUES (?, ?, ?)", (self.name, source.name, source.version))
                for entry, (words, data) in zip(source.entries, entries, strict=True):
                    values = (self.name, source.name, data, zlib.crc32(data.encode()), entry.place)
                    added.append((run("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid, words))
            connection.executemany(f"INSERT INTO {self.table} (rowid, words) VALUES (?, ?)", added)
            self.set_marks(connection, new)
        return True

    def marks(self, connection: sqlite3.Connection) -> dict[str, str]:
        """How far the collection has followed whatever it is made from."""
        return dict(connection.execute("SELECT name, value FROM marks WHERE collection = ?", (self.name,)))

    def set_marks(self, connection: sqlite3.Connection, marks: Mapping[str, str]) -> None:
        connection.executemany("REPLACE INTO marks VALUES (?, ?, ?)", [(self.name, *mark) for mark in marks.items()])

    def purge(self) -> None:
        """FTS5 only notes that an entry is gone. This takes its words out of the file."""
        with self.file.writing(WRITE_SECONDS) as connection:
            if self.has_table(connection):
                connection.execute(f"INSERT INTO {self.table} ({self.table}) VALUES ('optimize')")

    def search(self, query: str, limit: int, *, seconds: float | None = None) -> list[Found]:
        """The entries that hold any of the query's words, best first. It creates nothing, and any text is safe."""
        if not (expression := any_of(query)) or not self.file.exists():
            return []
        deadline = None if seconds is None else _clock.current.monotonic() + seconds
        with self.file.reading(WRITE_SECONDS if seconds is None else _CLOSING_SECONDS) as connection:
            if not self.has_table(connection):
                return []
            if deadline is not None:
                connection.set_progress_handler(lambda: _clock.current.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
            table = self.table
            best = f"SELECT rowid, bm25({table}) AS cost FROM {table} WHERE {table} MATCH ? ORDER BY cost LIMIT ?"
            rows = connection.execute(
                f"SELECT source, data, crc, cost FROM ({best}) AS b JOIN entries ON id = b.rowid ORDER BY cost, id",
                (expression, limit),
            )
            return [Found(source, json.loads(checked(data, crc)), -cost) for source, data, crc, cost in rows.fetchall()]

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
            with self.file.writing(WRITE_SECONDS) as connection:
                require_sound(connection)
        except Outdated:
            self.file.discard()

    def has_table(self, connection: sqlite3.Connection) -> bool:
        return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (self.table,)).fetchall())

    def _words(self, source: Source, entry: Entry) -> str:
        return parts.stored(source.name, source.version, entry.text) if self._stemmed else " ".join(terms(entry.text))

    def _remove(self, connection: sqlite3.Connection, source: str, *, keep: int | None) -> None:
        """``keep`` is the checksum of data that is coming back, whose vectors are still right."""
        its, key = "WHERE collection = ? AND source = ?", (self.name, source)
        if connection.execute("DELETE FROM sources WHERE collection = ? AND name = ?", key).rowcount:
            connection.execute(f"DELETE FROM {self.table} WHERE rowid IN (SELECT id FROM entries {its})", key)
            connection.execute(f"DELETE FROM entries {its}", key)
            if connection.execute(f"DELETE FROM vectors {its} AND crc IS NOT ?", (*key, keep)).rowcount:
                self.set_marks(connection, {self.REMOVALS: os.urandom(8).hex()})


def require_sound(connection: sqlite3.Connection) -> None:
    """Of every collection in the file. FTS5's own check is a write."""
    run = connection.execute
    if run("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise sqlite3.DatabaseError("the file is damaged")
    for data, crc in run("SELECT data, crc FROM entries"):
        checked(data, crc)
    for (table,) in run("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %'").fetchall():
        run(f'INSERT INTO "{table}" ("{table}") VALUES (?)', ("integrity-check",))


def checked(data: object, crc: object) -> str:
    """SQLite does not notice a changed byte in a value."""
    if not isinstance(data, str) or zlib.crc32(data.encode()) != crc:
        raise sqlite3.DatabaseError("an entry is damaged")
    return data
