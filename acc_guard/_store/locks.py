"""Defines file locks, which let one process or thread at a time do a piece of work.

A lock ends with its process, however that ends. Its file lies in the store's folder, never in a user's workspace.
Where the file cannot be made, or the file system has no locks, the work goes ahead without one.

Most work uses :func:`locked`, which rests on filelock. Hooks and the thread that syncs a shared store use
:func:`locked_by_sqlite`, because SQLite is loaded already, while filelock would add about 25 ms to a hook event. The
two kinds do not exclude each other, so each file has only one.
"""

import errno
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from acc_guard._records.codec import digest
from acc_guard._store.database import make_folders

LOCK_SECONDS = 60.0
_POLL_SECONDS = 0.005

_connections: set[sqlite3.Connection] = set()
_no_fork = threading.RLock()


@contextmanager
def locked(store: Path, subject: Path | str, *, seconds: float | None = None) -> Iterator[None]:
    """Hold the store's lock for a subject, which is a path or the name of a job. Raises TimeoutError."""
    file = store / "locks" / f"{digest(str(subject.resolve()) if isinstance(subject, Path) else subject)}.lock"
    with suppress(OSError):
        make_folders(store, file.parent)
    with locked_file(file, seconds=seconds, subject=subject):
        yield


@contextmanager
def locked_file(file: Path, *, seconds: float | None, subject: Path | str = "") -> Iterator[None]:
    """Hold the lock on a lock file. Raises TimeoutError, which names the subject or else the file."""
    with ExitStack() as stack:
        descriptor = None
        with suppress(OSError):
            stack.callback(os.close, descriptor := os.open(file, os.O_RDWR | os.O_CREAT, 0o600))
        if descriptor is not None:
            stack.enter_context(locked_descriptor(descriptor, subject or file, seconds=seconds))
        yield


@contextmanager
def locked_descriptor(descriptor: int, subject: Path | str, *, seconds: float | None = None) -> Iterator[None]:
    """Hold the lock on an open file. Raises TimeoutError, which names the subject."""
    # The class FileLock would add an audit hook to the user's process, which stays and can make ``os.fork`` raise.
    from filelock import lock_descriptor, unlock_descriptor

    seconds = LOCK_SECONDS if seconds is None else seconds
    deadline, is_busy = time.monotonic() + seconds, False
    with suppress(OSError):
        while (is_busy := not lock_descriptor(descriptor, blocking=False)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    if is_busy:
        raise _timed_out(subject, seconds)
    try:
        yield
    finally:
        # Closing the file is not enough, since a forked child may have it open too.
        with suppress(OSError):
            unlock_descriptor(descriptor)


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
            connection = stack.enter_context(_connected(file))
            while not _begin(connection) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            is_busy = not connection.in_transaction
        if is_busy:
            raise _timed_out(file, seconds)
        yield


@contextmanager
def _connected(file: Path) -> Iterator[sqlite3.Connection]:
    with _no_fork:
        _connections.add(connection := sqlite3.connect(file, timeout=0, isolation_level=None, check_same_thread=False))
    try:
        yield connection
    finally:
        with _no_fork:
            _connections.discard(connection)
            connection.close()


def _begin(connection: sqlite3.Connection) -> bool:
    """Return whether the transaction began. SQLite's own waiting pauses ever longer, and starves the longest waiter."""
    try:
        with _no_fork:
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
    return connection.in_transaction


def _timed_out(subject: Path | str, seconds: float) -> TimeoutError:
    return TimeoutError(errno.ETIMEDOUT, f"another process has kept it locked for {seconds:g} s", str(subject))


def _leave_locks_to_parent() -> None:
    """Close the inherited connections. A child holds none of their locks, but its SQLite would believe so for ever."""
    while _connections:
        _connections.pop().close()
    _no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_leave_locks_to_parent
    )
