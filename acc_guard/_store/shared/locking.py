"""Letting one process of a machine sync at a time."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acc_guard._errors import StoreError
from acc_guard._store.database import SYNC_LOCK, make_folders


@contextmanager
def syncing(folder: Path, seconds: float) -> Iterator[bool]:
    """Whether the lock came in time. It is a process's own, so a fork does not inherit it."""
    try:
        make_folders(folder, folder)
        descriptor = os.open(folder / SYNC_LOCK, os.O_CREAT | os.O_WRONLY, 0o600)
    except OSError as error:
        raise StoreError(f"{folder}: {error.strerror}") from None
    try:
        deadline = time.monotonic() + seconds
        while not (is_ours := _lock(descriptor)) and time.monotonic() < deadline:
            time.sleep(0.01)
        yield is_ours
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> bool:
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        except OSError:
            pass  # Without locks a copy can lag by a round.
    return True
