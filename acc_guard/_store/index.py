"""Keeps the search index: one SQLite file with named collections, which can be rebuilt from the records.

A collection's entries are grouped by source, such as a file, and replaced by source. A connection lasts for one piece
of work, so threads share none.
"""

import json
import os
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

from acc_guard._processes import around_forks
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

    @property
    def condition(self) -> tuple[str, tuple[str, ...]]:
        """An SQL condition, with its values, for the part's rows of the table of entries."""
        if self.prefix:
            return "source > ? AND source < ?", (self.prefix, self.prefix + "\U0010ffff")
        version = "(SELECT version FROM sources WHERE collection = entries.collection AND name = source)"
        return "NOT instr(source, '/')" + f" AND instr({version}, '{SHARED}')" * self.only_shared, ()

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

FORMAT = 9
"""Raise it with any change to the tables, or to ``terms`` or ``stem``."""
WRITE_SECONDS = 30.0

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
_TABLES = (
    "CREATE TABLE sources (collection TEXT, name TEXT, version TEXT, PRIMARY KEY (collection, name)) WITHOUT ROWID",
    "CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT,"
    " collection TEXT, source TEXT, data TEXT, crc INTEGER, place TEXT, wording TEXT)",
    "CREATE INDEX entries_by_place ON entries (collection, place) WHERE place IS NOT NULL",
    "CREATE INDEX entries_by_source ON entries (collection, source)",
    "CREATE TABLE marks (collection TEXT, name TEXT, value TEXT, PRIMARY KEY (collection, name)) WITHOUT ROWID",
    "CREATE TABLE vectors (wording TEXT, model TEXT, vector BLOB, PRIMARY KEY (wording, model))",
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
    def reading(self, seconds: float = WRITE_SECONDS) -> Iterator[sqlite3.Connection]:
        """Yield one snapshot. A writer does not hold it up, so ``seconds`` is for the instant when another closes."""
        # Unless told that nothing changes, SQLite makes side files, which it cannot do in a read-only folder.
        writable = os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)
        with self._connected("mode=rw" if writable else "immutable=1", seconds) as connection:
            connection.execute("BEGIN")
            _require_format(connection)
            yield connection

    @contextmanager
    def writing(self, seconds: float = WRITE_SECONDS) -> Iterator[sqlite3.Connection]:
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

    def scrub(self) -> None:
        """Leave no byte of what was deleted, in the file or in its log."""
        with self._connected("mode=rw", WRITE_SECONDS) as connection:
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
    def reading(self, seconds: float = WRITE_SECONDS) -> Iterator[sqlite3.Connection]:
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


around_forks(_before_fork, _idle.release)


# Collections.

REMOVALS = "removals"
"""The mark that changes whenever an entry goes, and that differs from one file to the next."""


@dataclass(frozen=True, slots=True)
class Entry:
    text: str
    """The stems by which it is found, with spaces between. The caller has redacted them, and ``data`` too."""
    data: Json
    place: str | None = None
    """The key that sorts it among its neighbours, if it has any."""
    wording: str | None = None
    """A digest of the text that its vector is made from, if it is to have one. A vector outlives an unchanged copy."""


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    version: str
    """Any text that changes when the entries would."""
    entries: Sequence[Entry] = ()


class Collection:
    """Represents one collection, named by an identifier. Its methods raise StoreError, or Outdated."""

    def __init__(self, store: Path, name: str) -> None:
        self.file = IndexFile(store)
        self.name = name
        self.table = f"words_{name}"

    def versions(self, names: Iterable[str] | None = None) -> dict[str, str]:
        """Return the version of each source, or of each of the named ones."""
        if not self.file.exists():
            return {}
        with self.file.reading() as connection:
            query = "SELECT name, version FROM sources WHERE collection = ?"
            if names is None:
                return dict(connection.execute(query, (self.name,)))
            return dict(row for name in names for row in connection.execute(f"{query} AND name = ?", (self.name, name)))

    def update(
        self, sources: Iterable[Source] = (), remove: Iterable[str] = (), moves: Mapping[str, tuple[str, str]] = {}
    ) -> bool:
        """Replace and remove sources, all or none, and move each of these marks from its old value to its new one.

        Return False, doing nothing, if another writer has moved one of them.
        """
        sources = list(sources)
        with self.file.writing() as connection:
            run, marks = connection.execute, self.marks(connection)
            if any(marks.get(name, "") != old for name, (old, _) in moves.items()):
                return False
            run(f"CREATE VIRTUAL TABLE IF NOT EXISTS {self.table} USING fts5(words, tokenize='ascii')")
            # Removals come first: FTS5 writes out a segment whenever a row's id is not the highest so far.
            has_removed = self._remove(connection, [(name, name) for name in (*remove, *(one.name for one in sources))])
            added = []
            for source in sources:
                run("INSERT INTO sources VALUES (?, ?, ?)", (self.name, source.name, source.version))
                for entry in source.entries:
                    data = json.dumps(entry.data)
                    values = (self.name, source.name, data, zlib.crc32(data.encode()), entry.place, entry.wording)
                    id_ = run("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)", values).lastrowid
                    added.append((id_, _tagged(source.name, source.version, entry.text)))
            connection.executemany(f"INSERT INTO {self.table} (rowid, words) VALUES (?, ?)", added)
            for name, (_, new) in moves.items():
                self._set_mark(connection, name, new)
            if has_removed or REMOVALS not in marks:
                self._note_removal(connection)
        return True

    def marks(self, connection: sqlite3.Connection) -> dict[str, str]:
        """Return the marks that say how far the collection has followed whatever it is made from."""
        return dict(connection.execute("SELECT name, value FROM marks WHERE collection = ?", (self.name,)))

    def purge(self) -> None:
        """Take the words of removed entries out of the file, since FTS5 only notes that an entry is gone."""
        with self.file.writing() as connection:
            if self.has_table(connection):
                _command(connection, self.name, "optimize")

    def repair(self) -> None:
        """Discard the file if any of it is damaged or of another format. Every collection then finds itself empty."""
        if not self.file.exists():
            return
        try:
            with self.file.writing() as connection:
                require_sound(connection)
        except Outdated:
            self.file.discard()

    def has_table(self, connection: sqlite3.Connection) -> bool:
        return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (self.table,)).fetchall())

    def _remove(self, connection: sqlite3.Connection, ranges: list[tuple[str, str]]) -> bool:
        """Remove the sources whose names lie in these ranges, and return whether there were any."""
        run, rows = connection.executemany, [(self.name, *each) for each in ranges]
        if run("DELETE FROM sources WHERE collection = ? AND name BETWEEN ? AND ?", rows).rowcount <= 0:
            return False
        entries = "FROM entries WHERE collection = ? AND source BETWEEN ? AND ?"
        run(f"DELETE FROM {self.table} WHERE rowid IN (SELECT id {entries})", rows)
        run(f"DELETE {entries}", rows)
        return True

    def _note_removal(self, connection: sqlite3.Connection) -> None:
        connection.execute("DELETE FROM vectors WHERE wording NOT IN (SELECT ifnull(wording, '') FROM entries)")
        self._set_mark(connection, REMOVALS, os.urandom(8).hex())

    def _set_mark(self, connection: sqlite3.Connection, name: str, value: str) -> None:
        connection.execute("REPLACE INTO marks VALUES (?, ?, ?)", (self.name, name, value))


def _collections(connection: sqlite3.Connection) -> list[str]:
    tables = connection.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %'")
    return [table.removeprefix("words_") for (table,) in tables]


def _command(connection: sqlite3.Connection, collection: str, command: str) -> None:
    """Give FTS5 one of its own commands."""
    connection.execute(f'INSERT INTO "words_{collection}" ("words_{collection}") VALUES (?)', (command,))


def require_sound(connection: sqlite3.Connection) -> None:
    """Raise unless every collection in the file is sound. This writes, as FTS5's own check does."""
    run = connection.execute
    if run("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise sqlite3.DatabaseError("the file is damaged")
    for data, crc in run("SELECT data, crc FROM entries"):
        checked(data, crc)
    for name in _collections(connection):
        _command(connection, name, "integrity-check")


def checked(data: object, crc: object) -> str:
    """Return an entry's data if it matches its checksum, since SQLite does not notice a changed byte in a value."""
    if not isinstance(data, str) or zlib.crc32(data.encode()) != crc:
        raise sqlite3.DatabaseError("an entry is damaged")
    return data


def erase_sources(store: Path, names: Iterable[str]) -> None:
    """Remove these sources from every collection. A name that ends in a slash stands for all that begin with it.

    The words of sources that were removed earlier go too. Raises StoreError.
    """
    file = IndexFile(store)
    ranges = [(name, name + "\U0010ffff" * name.endswith("/")) for name in names]
    if not file.exists():
        return
    if not has_fts5():
        file.discard()
        return
    try:
        with file.writing() as connection:
            for name in _collections(connection):
                if (collection := Collection(store, name))._remove(connection, ranges):
                    # The next search then compares it with the store, and adds a fact that was only reworded.
                    connection.execute("DELETE FROM marks WHERE collection = ?", (name,))
                    collection._note_removal(connection)
                _command(connection, name, "optimize")
        file.scrub()
    except Outdated:
        file.discard()
