"""Opens one SQLite file, which may be missing, replaced, read-only or damaged.

Every hook event loads this module, so it imports little. It never waits for a lock: ``file.StoreFile`` does that.
"""

import errno
import os
import sqlite3
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from acc_guard._processes import fork_lock

TASKS = "tasks"
"""The store's folder for the tasks that hooks keep between events."""
SYNC_LOCK = "syncing"
"""The file that only a shared store's copy has in its folder."""
DAMAGE_MARK = "damaged"
"""The file by which any process tells the next one that syncs a copy to fetch it again."""
RULES_MARK = "has-rules"
"""The file that shows that a shared store's copy has had its server's rules."""
_SMALLEST_PAGE = 512


class Database:
    """Holds at most one connection. The owner keeps threads apart."""

    def __init__(self, root: Path, name: str) -> None:
        self.file = root / name / "cache.db"
        self._root = root
        self._connection: sqlite3.Connection | None = None
        self._closer: Callable[[], object] = lambda: None
        self._inode = 0
        self._is_read_only = False
        self._damaged: tuple[int, ...] | None = None

    def select(self, query: str, *values: object) -> list[Any]:
        """Run a query. It creates nothing, and works on a file that is read-only or that a writer has locked."""
        if not self._exists():
            return []
        try:
            return self.connection().execute(query, values).fetchall()
        except sqlite3.OperationalError as error:
            if "no such table" in str(error):
                return []
            raise
        finally:
            # A read-only connection would neither see later changes nor be able to make any.
            if self._is_read_only:
                self.close()

    def prepare_to_write(self) -> None:
        if not self._exists():
            make_folders(self._root, self.file.parent)
        elif self._damaged is not None and self._damaged == self.stamp():
            raise sqlite3.DatabaseError("the file is damaged")
        elif self._connection is None and not self._may_write():
            raise PermissionError(errno.EACCES, "the file or its folder is read-only")

    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            uri, self._is_read_only = self.file.as_uri(), False
            if self.file.exists():
                self._is_read_only = not self._may_write()
                if self._is_cut():
                    raise sqlite3.DatabaseError("the file is cut short")
                # Unless told that nothing changes, SQLite makes side files, which it cannot do or leaves read-only.
                if self._is_read_only and not (self._has_log() and Path(f"{self.file}-shm").exists()):
                    uri += "?immutable=1"
            connection = sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)
            closer = weakref.finalize(self, _close_between_forks, connection)
            closer.atexit = False  # Postponed records are written at exit.
            self._connection, self._closer, self._inode = connection, closer, self.file.stat().st_ino
            connection.text_factory = lambda data: data.decode("ascii", "replace")
            connection.execute("PRAGMA secure_delete = ON")
        return self._connection

    def rewrite(self) -> None:
        """Build the file anew from its rows. Even with ``secure_delete``, a row that moves leaves a copy behind."""
        if self._exists():
            self.prepare_to_write()
            self.connection().execute("VACUUM")

    def empty_log(self) -> None:
        """Move the log into the file and cut it off. The file counts as busy while a reader needs the old pages."""
        if self._exists() and self.connection().execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
            error = sqlite3.OperationalError("another process is still reading its log")
            error.sqlite_errorcode = sqlite3.SQLITE_BUSY
            raise error

    def close(self) -> None:
        self._closer()
        if self._connection is not None:
            self._connection.close()  # At exit, finalizers no longer run.
        self._connection = None

    def note_damage(self) -> None:
        """Refuse writes until the file changes: one to a sound page would succeed, and hinder a rescue."""
        self._damaged = self.stamp()

    def report_damage(self) -> None:
        with suppress(OSError):
            if (self._root / SYNC_LOCK).exists():
                (self._root / DAMAGE_MARK).touch()

    def _exists(self) -> bool:
        """Return whether the file exists. Drop a connection to a deleted one, where writes would silently vanish."""
        try:
            inode = self.file.stat().st_ino
        except FileNotFoundError:
            inode = None
        if inode != self._inode:
            self.close()
        return inode is not None

    def _may_write(self) -> bool:
        return os.access(self.file, os.W_OK) and os.access(self.file.parent, os.W_OK)

    def _has_log(self) -> bool:
        try:
            return Path(f"{self.file}-wal").stat().st_size > 0
        except FileNotFoundError:
            return False

    def _is_cut(self) -> bool:
        """Return whether the last page is partial, which SQLite would pad. After a full disk, the log has the rest."""
        return self.file.stat().st_size % _SMALLEST_PAGE != 0 and not self._has_log()

    def stamp(self, suffix: str = "") -> tuple[int, ...] | None:
        try:
            status = Path(f"{self.file}{suffix}").stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


_closing = fork_lock()


def _close_between_forks(connection: sqlite3.Connection) -> None:
    """Close a connection while no fork happens, since the child would find SQLite's own mutex held for ever.

    The garbage collector calls this in any thread, whatever locks that holds, so the wait has a bound.
    """
    is_locked = _closing.acquire(timeout=1)
    try:
        connection.close()
    finally:
        if is_locked:
            _closing.release()


def open_privately(path: str, flags: int) -> int:
    """Open a file, as the ``opener`` of ``open``, so that a new one is this user's alone."""
    return os.open(path, flags, 0o600)


def write_durably(path: Path, data: bytes) -> None:
    """Make a new, private file, whose bytes are on the disk when this returns."""
    with open(path, "xb", opener=open_privately) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def move_over(draft: Path, target: Path) -> None:
    """Put a file in another's place. Windows refuses while anyone reads the old one, so there it tries for 2 s."""
    for _ in range(200 if sys.platform == "win32" else 0):
        try:
            draft.replace(target)
            return
        except PermissionError:
            time.sleep(0.01)
    draft.replace(target)


def make_folders(root: Path, folder: Path) -> None:
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    ignore = root / ".gitignore"
    # A folder that holds the user's files must not vanish from git. A crash or a full disk leaves ours empty.
    if all(entry == ignore and not entry.stat().st_size for entry in root.iterdir()):
        ignore.write_text("*\n", encoding="ascii")
    folder.mkdir(mode=0o700, exist_ok=True)
