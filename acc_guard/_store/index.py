"""Keeps the search index: one SQLite file with named collections, which can be rebuilt from the records.

A collection's entries are grouped by source, such as a file, and replaced by source. A connection lasts for one piece
of work, so threads share none.
"""

import json
import os
import re
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from acc_guard._records.codec import Json, digest
from acc_guard._records.errors import StoreError
from acc_guard._store.database import make_folders

# Parts of a collection keep one reader's entries from another's. A source lies in the part that its name begins
# with. A part's words are stored behind a tag of its own, so a query for them meets no other part's entries, and costs
# the same however many parts there are.

SHARED = " shared"
"""Stands in the version of a source of the main part if the readers of other parts may be given that source."""
# No text gives a word that mixes Chinese with ASCII, so no query can name these or a tagged word.
_ANY, _SHARED, _TAG = "全0", "共0", "{}区"


class Part(NamedTuple):
    prefix: str = ""
    """It ends in a slash. The main part has none, and its sources' names hold no slash."""
    only_shared: bool = False

    @property
    def all_entries(self) -> str:
        """An FTS5 expression for all the part's entries."""
        return f'"{_SHARED if self.only_shared else self._tag + _ANY}"'

    def expression(self, word: str) -> str:
        """Return an FTS5 expression for the part's entries that hold this word."""
        return f'("{word}" AND "{_SHARED}")' if self.only_shared else f'"{self._tag}{word}"'

    def condition(self, table: str) -> tuple[str, tuple[str, ...]]:
        """Return an SQL condition, with its values, for the part's rows of a table with a collection and a source."""
        if self.prefix:
            return f"{table}.source > ? AND {table}.source < ?", (self.prefix, self.prefix + "\U0010ffff")
        shared = (
            " AND EXISTS (SELECT 1 FROM sources AS s"
            f" WHERE s.collection = {table}.collection AND s.name = {table}.source AND instr(s.version, '{SHARED}'))"
        )
        return f"NOT instr({table}.source, '/'){shared * self.only_shared}", ()

    @property
    def _tag(self) -> str:
        return self.prefix and _TAG.format(digest(self.prefix))


def split_source(source: str) -> tuple[str, str]:
    """Return the prefix of a source's part, and the rest of its name."""
    prefix, slash, rest = source.rpartition("/")
    return prefix + slash, rest


def _tagged(source: str, version: str, words: str) -> str:
    tag = Part(split_source(source)[0])._tag
    return " ".join([tag + _ANY, *[_SHARED] * (SHARED in version), *(tag + word for word in words.split())])


def untagged(text: str) -> str:
    """Return the words that ``_tagged`` was given."""
    first, _, words = text.partition(" ")
    tag = first.removesuffix(_ANY)
    return words.replace(tag, "") if tag else words.removeprefix(f"{_SHARED} ")


# The file.

FORMAT = 7
"""Raise it with any change to the tables, or to ``terms`` or ``stem``."""

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
_TABLES = (
    "CREATE TABLE sources (collection TEXT, name TEXT, version TEXT, PRIMARY KEY (collection, name)) WITHOUT ROWID",
    "CREATE TABLE entries"
    " (id INTEGER PRIMARY KEY AUTOINCREMENT, collection TEXT, source TEXT, data TEXT, crc INTEGER, place TEXT)",
    "CREATE INDEX entries_by_place ON entries (collection, place) WHERE place IS NOT NULL",
    "CREATE TABLE marks (collection TEXT, name TEXT, value TEXT, PRIMARY KEY (collection, name)) WITHOUT ROWID",
    "CREATE TABLE vectors"
    " (id INTEGER PRIMARY KEY AUTOINCREMENT, collection TEXT, source TEXT, model TEXT, crc INTEGER, vector BLOB)",
    "CREATE UNIQUE INDEX vectors_by_source ON vectors (collection, source, model)",
    "CREATE INDEX entries_by_source ON entries (collection, source)",
    f"PRAGMA user_version = {FORMAT}",
)


class Outdated(StoreError):
    """The file is damaged or of another format, and must be discarded and filled again."""


@cache
def has_fts5() -> bool:
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute("CREATE VIRTUAL TABLE probe USING fts5(words)")
        except sqlite3.OperationalError:
            return False
    return True


class IndexFile:
    is_saved = True

    def __init__(self, store: Path) -> None:
        self._store = store
        self.path = store.absolute() / "index" / "search.db"

    def exists(self) -> bool:
        return os.path.isfile(self.path)  # noqa: PTH113  # Path.is_file raises for a folder that we may not search.

    @contextmanager
    def reading(self, seconds: float) -> Iterator[sqlite3.Connection]:
        """Yield one snapshot. A writer does not hold it up, so ``seconds`` is for the instant when another closes."""
        # Unless told that nothing changes, SQLite makes side files, which it cannot do in a read-only folder.
        writable = os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)
        with self._connected("mode=rw" if writable else "immutable=1", seconds) as connection:
            connection.execute("BEGIN")
            _require_format(connection)
            yield connection

    @contextmanager
    def writing(self, seconds: float) -> Iterator[sqlite3.Connection]:
        """Yield one transaction, in a file that is made if need be."""
        with self._translated():
            make_folders(self._store, self.path.parent)
        with self._connected("mode=rwc", seconds) as connection:
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("BEGIN IMMEDIATE")
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                for statement in _TABLES:
                    connection.execute(statement)
            _require_format(connection)
            yield connection
            connection.execute("COMMIT")
            try:
                connection.execute("PRAGMA journal_mode = WAL")
            except sqlite3.OperationalError as error:
                # The switch does not wait for a lock. Whoever holds that makes it, or else the next writer.
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise

    def scrub(self, seconds: float) -> None:
        """Leave no byte of what was deleted, in the file or in its log."""
        with self._connected("mode=rw", seconds) as connection:
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(f"{self.path}: another process is still reading its log")

    def discard(self) -> None:
        with self._translated():
            for suffix in ("-wal", "-shm", "-journal", ""):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    @contextmanager
    def _connected(self, options: str, seconds: float) -> Iterator[sqlite3.Connection]:
        uri = f"{self.path.as_uri()}?{options}"
        with _no_fork(), self._translated():
            _require_fts5()
            with closing(sqlite3.connect(uri, uri=True, timeout=seconds, isolation_level=None)) as connection:
                connection.text_factory = bytes.decode
                yield connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError) as error:
            # A ValueError is stored text that no longer decodes.
            is_damage = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGED
            raise (Outdated if is_damage else StoreError)(f"{self.path}: {error}") from None
        except OSError as error:
            raise StoreError(f"{error.filename or self.path}: {error.strerror or error}") from None


class IndexInMemory(IndexFile):
    """Represents an index in memory, for when the file cannot be had."""

    is_saved = False

    def __init__(self, store: Path) -> None:
        super().__init__(store)
        self._lock = threading.RLock()
        self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        for statement in _TABLES:
            self._connection.execute(statement)

    def exists(self) -> bool:
        return True

    @contextmanager
    def reading(self, seconds: float) -> Iterator[sqlite3.Connection]:
        with _no_fork(), self._lock, self._translated(), self._connection as connection:
            _require_fts5()
            connection.execute("BEGIN")
            yield connection

    writing = reading


def _require_fts5() -> None:
    if not has_fts5():
        raise StoreError(
            f"searching needs SQLite with FTS5, and this Python's SQLite {sqlite3.sqlite_version} has none; "
            "use a Python from python.org, uv or conda-forge"
        )


def _require_format(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA user_version").fetchone()[0] != FORMAT:
        raise sqlite3.DatabaseError("the index is of another format")


# A connection that is open across a fork corrupts SQLite's locks, so a fork waits until there is none.
_idle = threading.Condition(threading.Lock())
_users: list[int] = []


@contextmanager
def _no_fork() -> Iterator[None]:
    me = threading.get_ident()
    with _idle:
        _users.append(me)
    try:
        yield
    finally:
        with _idle:
            _users.remove(me)
            _idle.notify_all()


def _before_fork() -> None:
    _idle.acquire()
    _idle.wait_for(lambda: set(_users) <= {threading.get_ident()})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_idle.release, after_in_child=_idle.release)


# Collections.

WRITE_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Entry:
    text: str
    """The stems by which it is found, with spaces between. The caller has redacted them, and ``data`` too."""
    data: Json
    place: str | None = None
    """The key that sorts it among its neighbours, if it has any."""


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    version: str
    """Any text that changes when the entries would."""
    entries: Sequence[Entry] = ()


class Collection:
    """Represents one named collection. Its methods raise StoreError, or Outdated where ``repair`` helps."""

    REMOVALS = "removals"
    """The mark that changes whenever a vector goes."""

    def __init__(self, store: Path, name: str) -> None:
        if not re.fullmatch("[a-z][a-z0-9_]*", name):
            raise ValueError(f"a collection's name is an identifier in lower case, not {name!r}")
        self.file = IndexFile(store)
        self.name = name
        self.table = f"words_{name}"

    def versions(self, names: Iterable[str] | None = None) -> dict[str, str]:
        """Return the version of each source, or of each of the named ones."""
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
        """Update, and set the ``new`` marks.

        Return False, doing nothing, if another writer has moved an ``old`` one.
        """
        rows = [
            (one, [(_tagged(one.name, one.version, entry.text), json.dumps(entry.data)) for entry in one.entries])
            for one in sources
        ]
        with self.file.writing(WRITE_SECONDS) as connection:
            run, marks = connection.execute, self.marks(connection)
            if any(marks.get(name, "") != value for name, value in old.items()):
                return False
            run(f"CREATE VIRTUAL TABLE IF NOT EXISTS {self.table} USING fts5(words, tokenize='ascii')")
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
        """Return the marks that say how far the collection has followed whatever it is made from."""
        return dict(connection.execute("SELECT name, value FROM marks WHERE collection = ?", (self.name,)))

    def set_marks(self, connection: sqlite3.Connection, marks: Mapping[str, str]) -> None:
        connection.executemany("REPLACE INTO marks VALUES (?, ?, ?)", [(self.name, *mark) for mark in marks.items()])

    def purge(self) -> None:
        """Take the words of removed entries out of the file, since FTS5 only notes that an entry is gone."""
        with self.file.writing(WRITE_SECONDS) as connection:
            if self.has_table(connection):
                connection.execute(f"INSERT INTO {self.table} ({self.table}) VALUES ('optimize')")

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

    def _remove(self, connection: sqlite3.Connection, source: str, *, keep: int | None) -> None:
        """Remove a source. ``keep`` is the checksum of data that is coming back, whose vectors are still right."""
        its, key = "WHERE collection = ? AND source = ?", (self.name, source)
        if connection.execute("DELETE FROM sources WHERE collection = ? AND name = ?", key).rowcount:
            connection.execute(f"DELETE FROM {self.table} WHERE rowid IN (SELECT id FROM entries {its})", key)
            connection.execute(f"DELETE FROM entries {its}", key)
            if connection.execute(f"DELETE FROM vectors {its} AND crc IS NOT ?", (*key, keep)).rowcount:
                self.set_marks(connection, {self.REMOVALS: os.urandom(8).hex()})


def require_sound(connection: sqlite3.Connection) -> None:
    """Raise unless every collection in the file is sound. This writes, as FTS5's own check does."""
    run = connection.execute
    if run("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise sqlite3.DatabaseError("the file is damaged")
    for data, crc in run("SELECT data, crc FROM entries"):
        checked(data, crc)
    for (table,) in run("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %'").fetchall():
        run(f'INSERT INTO "{table}" ("{table}") VALUES (?)', ("integrity-check",))


def checked(data: object, crc: object) -> str:
    """Return an entry's data if it matches its checksum, since SQLite does not notice a changed byte in a value."""
    if not isinstance(data, str) or zlib.crc32(data.encode()) != crc:
        raise sqlite3.DatabaseError("an entry is damaged")
    return data


# Removing forgotten items, down to the last byte.

_ITS = "WHERE collection = ? AND {0} >= ? AND {0} <= ?"


def erase_sources(store: Path, names: Iterable[str]) -> None:
    """Remove these sources from every collection. A name that ends in a slash stands for all that begin with it.

    The words of sources that were removed earlier go too. Raises StoreError.
    """
    file = IndexFile(store)
    ranges = [(name, name + "\U0010ffff" * name.endswith("/")) for name in names]
    try:
        if file.exists() and has_fts5():
            _remove_ranges(store, file, ranges)
            file.scrub(WRITE_SECONDS)
            return
    except Outdated:
        pass
    if file.exists():
        file.discard()


def _remove_ranges(store: Path, file: IndexFile, ranges: list[tuple[str, str]]) -> None:
    with file.writing(WRITE_SECONDS) as connection:
        run, of_source = connection.executemany, _ITS.format("source")
        tables = connection.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %'").fetchall()
        for (table,) in tables:
            collection = table.removeprefix("words_")
            rows = [(collection, *each) for each in ranges]
            if run(f"DELETE FROM sources {_ITS.format('name')}", rows).rowcount > 0:
                run(f'DELETE FROM "{table}" WHERE rowid IN (SELECT id FROM entries {of_source})', rows)
                run(f"DELETE FROM entries {of_source}", rows)
                run(f"DELETE FROM vectors {of_source}", rows)
                # The next search then compares the collection with the store, and adds a fact that was only reworded.
                connection.execute("DELETE FROM marks WHERE collection = ?", (collection,))
                Collection(store, collection).set_marks(connection, {Collection.REMOVALS: os.urandom(8).hex()})
            # Until this, FTS5 has only noted that an entry is gone.
            connection.execute(f'INSERT INTO "{table}" ("{table}") VALUES (?)', ("optimize",))
