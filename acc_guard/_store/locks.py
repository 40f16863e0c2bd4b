"""Defines file locks, which let one process or thread at a time do a piece of work, and show that a process lives.

A lock ends with its process, however that ends. Its file lies in the store's folder, never in a user's workspace.
Where the file cannot be made, or the file system has no locks, the work goes ahead without one.
It asks the system directly, since filelock would add about 25 ms to a hook event, and has no shared lock.
"""

import errno
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path

from acc_guard._processes import in_each_child
from acc_guard._records.codec import digest
from acc_guard._records.errors import StoreError
from acc_guard._store.database import make_folders, open_privately

LOCK_SECONDS = 60.0
_POLL_SECONDS = 0.005
_TIDY_AFTER_SECONDS = 3600


def locked(store: Path, subject: Path | str, *, seconds: float | None = None) -> AbstractContextManager[None]:
    """Hold the store's lock for a subject, which is a path or the name of a job. Raises TimeoutError."""
    path = store / "locks" / f"{digest(str(subject.resolve()) if isinstance(subject, Path) else subject)}.lock"
    with suppress(OSError):
        make_folders(store, path.parent)
    return locked_file(path, subject, seconds=seconds)


def timed_out(subject: Path | str, seconds: float) -> TimeoutError:
    return TimeoutError(errno.ETIMEDOUT, f"another process has kept it locked for {seconds:g} s", str(subject))


@contextmanager
def locked_file(path: Path, subject: Path | str = "", *, seconds: float | None = None) -> Iterator[None]:
    """Hold the lock on a file that exists for nothing else. Raises TimeoutError."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(_opened(path))
        except OSError:
            pass
        else:
            stack.enter_context(locked_open_file(file, subject or path, seconds=seconds))
        yield


def _opened(path: Path) -> FileIO:
    """Open a lock's file, and renew its time of change, by which unused ones are removed."""
    path.touch(mode=0o600)
    # A child that kept the file open would keep the lock when its parent is killed.
    in_each_child(file := FileIO(path, "a", opener=open_privately), FileIO.close)
    return file


@contextmanager
def locked_open_file(file: FileIO, subject: Path | str, *, seconds: float | None = None) -> Iterator[None]:
    """Hold the lock on an open file, whose position this may move. Raises TimeoutError, which names the subject."""
    seconds = LOCK_SECONDS if seconds is None else seconds
    deadline, is_busy = time.monotonic() + seconds, False
    with suppress(OSError):
        while (is_busy := not _lock(file.fileno())) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    if is_busy:
        raise timed_out(subject, seconds)
    try:
        yield
    finally:
        # Closing the file is not enough, since a child that has just been forked has it open too.
        if not file.closed:
            with suppress(OSError):
                _unlock(file.fileno())


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, *, shared: bool = False) -> bool:
        os.lseek(descriptor, 0, os.SEEK_SET)  # Windows locks the byte at the file's position.
        with suppress(PermissionError):
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            return True
        return False

    def _unlock(descriptor: int) -> None:
        os.lseek(descriptor, 0, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int, *, shared: bool = False) -> bool:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            return True
        return False

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


class Owner:
    """Tells whether the process that claimed a write still lives.

    Each owner locks a file of its own. Unlike a process id, a lock means the same in every container that shares the
    folder, and after a restart of the machine. Those who ask share a lock, so none takes another for the owner.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, root / "owners"
        self._release: weakref.finalize[..., Owner] | None = None
        self._start_afresh()
        in_each_child(self, Owner._start_afresh)

    def _start_afresh(self) -> None:
        self.close()
        self.name = os.urandom(8).hex()
        self._path, self._lock = self._folder / self.name, threading.Lock()

    def show_life(self) -> None:
        """Take the lock, or take it again if the folder has been deleted."""
        with self._lock:
            if self._release and self._release.alive and os.path.exists(self._path):  # noqa: PTH110
                return
            self.close()
            try:
                make_folders(self._root, self._folder)
                self._release = weakref.finalize(self, _release, file := _opened(self._path), self._path, os.getpid())
                if not _lock(file.fileno()):
                    raise timed_out(self._path, 0)
            except OSError as error:
                self.close()
                raise StoreError(f"{self._folder}: {error.strerror}") from None

    def is_alive(self, name: str) -> bool | None:
        """Return None for an owner that has no file here: it has ended, or lives on another machine."""
        try:
            with FileIO(self._folder / Path(name).name) as file:
                return not _lock(file.fileno(), shared=True)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return True  # To be out of descriptors, say, is no sign that another process has ended.

    def tidy(self) -> None:
        """Remove the files that killed processes have left."""
        with suppress(OSError):
            for file in self._folder.iterdir():
                if time.time() - file.stat().st_mtime > _TIDY_AFTER_SECONDS and self.is_alive(file.name) is False:
                    file.unlink()

    def close(self) -> None:
        if self._release:
            self._release()


def _release(file: FileIO, path: Path, process: int) -> None:
    file.close()
    if process == os.getpid():
        with suppress(OSError):
            path.unlink()
