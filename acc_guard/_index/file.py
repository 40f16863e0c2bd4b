"""The index's SQLite file. A connection lasts for one piece of work, so threads share none."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from acc_guard._errors import StoreError
from acc_guard._store.database import make_folders

FORMAT = 4
"""Raise it with any change to the tables or to ``terms``."""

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
    """The file is damaged or of another format. The cure is to discard it and fill it again."""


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
    def reading(self, patience: float) -> Iterator[sqlite3.Connection]:
        """One snapshot. A writer does not hold it up; ``patience`` is for the instant in which another closes."""
        # Unless told that nothing changes, SQLite makes side files, which it cannot do in a read-only folder.
        writable = os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)
        with self._connected("mode=rw" if writable else "immutable=1", patience) as connection:
            connection.execute("BEGIN")
            _require_format(connection)
            yield connection

    @contextmanager
    def writing(self, patience: float) -> Iterator[sqlite3.Connection]:
        """One transaction, in a file that is made if need be."""
        with self._translated():
            make_folders(self._store, self.path.parent)
        with self._connected("mode=rwc", patience) as connection:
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

    def scrub(self, patience: float) -> None:
        """Leave no byte of what was deleted, in the file or in its log."""
        with self._connected("mode=rw", patience) as connection:
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(f"{self.path}: another process is still reading its log")

    def discard(self) -> None:
        with self._translated():
            for suffix in ("-wal", "-shm", "-journal", ""):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    @contextmanager
    def _connected(self, options: str, patience: float) -> Iterator[sqlite3.Connection]:
        uri = f"{self.path.as_uri()}?{options}"
        with _no_fork(), self._translated():
            _require_fts5()
            with closing(sqlite3.connect(uri, uri=True, timeout=patience, isolation_level=None)) as connection:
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


class Unsaved(IndexFile):
    """An index in memory, for when the file cannot be had."""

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
    def reading(self, patience: float) -> Iterator[sqlite3.Connection]:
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
_quiet = threading.Condition(threading.Lock())
_users: list[int] = []


@contextmanager
def _no_fork() -> Iterator[None]:
    me = threading.get_ident()
    with _quiet:
        _users.append(me)
    try:
        yield
    finally:
        with _quiet:
            _users.remove(me)
            _quiet.notify_all()


def _before_fork() -> None:
    _quiet.acquire()
    _quiet.wait_for(lambda: set(_users) <= {threading.get_ident()})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_quiet.release, after_in_child=_quiet.release)
