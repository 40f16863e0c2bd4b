"""File locks, which let one process or thread at a time do a piece of work.

A lock ends with its process, however that ends. Its file lies in the store's folder, never in a user's workspace.
Where the file cannot be made, or the file system has no locks, the work goes ahead without one.

Use :func:`locked`. Hooks use :func:`locked_by_sqlite` for their own files, because importing filelock would add about
25 ms to an event, and SQLite is loaded already. The two kinds do not exclude each other, so each file has only one.
"""

import errno
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from acc_guard._records.codec import digest
from acc_guard._store.database import make_folders

LOCK_SECONDS = 60.0
_POLL_SECONDS = 0.005


@contextmanager
def locked(store: Path, subject: Path | str, *, seconds: float | None = None) -> Iterator[None]:
    """Hold the store's lock for a subject, which is a path or the name of a job. Raises TimeoutError."""
    file = store / "locks" / f"{digest(str(subject.resolve()) if isinstance(subject, Path) else subject)}.lock"
    with suppress(OSError):
        make_folders(store, file.parent)
    with locked_file(file, seconds=LOCK_SECONDS if seconds is None else seconds, subject=subject):
        yield


@contextmanager
def locked_file(file: Path, *, seconds: float, subject: Path | str = "") -> Iterator[None]:
    """Hold the lock on a lock file. Raises TimeoutError, which names the subject or else the file."""
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        try:
            lock = FileLock(file, seconds, mode=0o600, poll_interval=_POLL_SECONDS, preserve_lock_file=True)
            stack.enter_context(lock)
        except Timeout:
            raise _timed_out(subject or file, seconds) from None
        except OSError:
            pass
        yield


@contextmanager
def locked_by_sqlite(file: Path, *, seconds: float = LOCK_SECONDS) -> Iterator[None]:
    """Hold a transaction on an empty file, and renew that file's time of change. Raises TimeoutError.

    Nothing else in the process may open the file, since closing it would end the lock.
    """
    deadline = time.monotonic() + seconds
    with ExitStack() as stack:
        is_busy = False
        with suppress(OSError, sqlite3.Error):
            file.touch(mode=0o600)
            connection = stack.enter_context(closing(sqlite3.connect(file, timeout=0, isolation_level=None)))
            while not _begin(connection) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            is_busy = not connection.in_transaction
        if is_busy:
            raise _timed_out(file, seconds)
        yield


def _begin(connection: sqlite3.Connection) -> bool:
    """Return whether the transaction began. SQLite's own waiting pauses ever longer, and starves the longest waiter."""
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
    return connection.in_transaction


def _timed_out(subject: Path | str, seconds: float) -> TimeoutError:
    return TimeoutError(errno.ETIMEDOUT, f"another process has kept it locked for {seconds:g} s", str(subject))
