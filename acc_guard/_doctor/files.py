"""A store's file as bytes. SQLite is kept away from it: merely opening and closing one discards a damaged log."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from acc_guard._store.writes import FILE as LEDGER
from acc_guard._workspace.writing import has_file

NAMES = ("records", "episodes", LEDGER)

# SQLite's own locks, as (length, start): see "WAL-mode File Format" at sqlite.org.
_PENDING = (1, 0x4000_0000)
_SHARED = (510, 0x4000_0002)
_WRITE_CHECKPOINT_RECOVER = (3, 120)


class Snapshot(NamedTuple):
    data: bytes
    log: bytes


def file_of(store: Path, name: str) -> Path:
    return store / name / "cache.db"


def is_ledger(file: Path) -> bool:
    return file.parent.name == LEDGER


def beside(file: Path, suffix: str) -> Path:
    return file.with_name(file.name + suffix)


@contextmanager
def frozen(file: Path, seconds: float) -> Iterator[tuple[Snapshot, BinaryIO]]:
    """The file as it is, and a handle to it. Within the block no other process writes to it or opens it.

    The locks belong to the process and end when it closes any handle to the file, so it must have no other open.
    """
    has_file(file)
    deadline = time.monotonic() + seconds
    while True:
        with ExitStack() as stack:
            handle = stack.enter_context(file.open("r+b" if os.access(file, os.W_OK) else "rb"))
            # A repair may have replaced the file while we waited.
            if _take_locks(file, handle, stack, deadline) and os.path.samestat(os.fstat(handle.fileno()), file.stat()):
                log = beside(file, "-wal")
                yield Snapshot(handle.read(), log.read_bytes() if has_file(log) else b""), handle
                return
        if time.monotonic() >= deadline:
            raise TimeoutError(errno.ETIMEDOUT, f"another process has kept it locked for {seconds:g} s", str(file))
        time.sleep(0.002)


def snapshot(file: Path, seconds: float) -> Snapshot:
    with frozen(file, seconds) as (taken, _):
        return taken


def _take_locks(file: Path, handle: BinaryIO, stack: ExitStack, deadline: float) -> bool:
    if not handle.writable():
        return True
    if not _lock(handle, _PENDING):
        return False
    # Without shared memory, nobody may be connected. With it, those who are connected may go on reading.
    target, place = handle, _SHARED
    with suppress(FileNotFoundError):
        target, place = stack.enter_context(beside(file, "-shm").open("r+b")), _WRITE_CHECKPOINT_RECOVER
    while not _lock(target, place):
        if target is handle or time.monotonic() >= deadline:
            return False
        time.sleep(0.0005)
    return True


def _lock(handle: BinaryIO, place: tuple[int, int]) -> bool:
    if sys.platform == "win32":  # There, a file that another process has open cannot be replaced.
        return True
    import fcntl

    try:
        fcntl.lockf(handle, fcntl.LOCK_EX | fcntl.LOCK_NB, *place)
    except OSError as error:
        # Some file systems have no locks.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True
