"""Whether the process that claimed a write still lives.

Each owner locks a file of its own. The system frees that lock when the process ends, however it ends. Unlike a process
id, a lock means the same in every container that shares the folder, and after a restart of the machine.
"""

import os
import sys
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path

from acc_guard._errors import StoreError
from acc_guard._store.database import make_folders

_TIDY_AFTER_SECONDS = 3600


class Owner:
    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, root / "owners"
        self._release: weakref.finalize[..., Owner] | None = None
        self._start_afresh()
        _owners.add(self)

    def _start_afresh(self) -> None:
        self.close()
        self.name = os.urandom(8).hex()
        self._file, self._lock = str(self._folder / self.name), threading.Lock()

    def show_life(self) -> None:
        """Take the lock, or take it again if the folder has been deleted."""
        with self._lock:
            if self._release and self._release.alive and os.path.exists(self._file):  # noqa: PTH110
                return
            self.close()
            try:
                make_folders(self._root, self._folder)
                descriptor = os.open(self._file, os.O_CREAT | os.O_RDWR, 0o600)
                self._release = weakref.finalize(self, _release, descriptor, self._file, os.getpid())
                _lock(descriptor, exclusive=True)
            except OSError as error:
                self.close()
                raise StoreError(f"{self._folder}: {error.strerror}") from None

    def is_alive(self, name: str) -> bool | None:
        """Return None for an owner that has no file here: it has ended, or lives on another machine."""
        try:
            descriptor = os.open(self._folder / Path(name).name, os.O_RDONLY)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return True  # To be out of descriptors, say, is no sign that another process has ended.
        try:
            _lock(descriptor, exclusive=False)
        except OSError:
            return True
        finally:
            os.close(descriptor)
        return False

    def tidy(self) -> None:
        """Remove the files that killed processes have left."""
        with suppress(OSError):
            for file in self._folder.iterdir():
                if time.time() - file.stat().st_mtime > _TIDY_AFTER_SECONDS and self.is_alive(file.name) is False:
                    file.unlink()

    def close(self) -> None:
        if self._release:
            self._release()


def _lock(descriptor: int, *, exclusive: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)


def _release(descriptor: int, file: str, process: int) -> None:
    os.close(descriptor)
    if process == os.getpid():
        with suppress(OSError):
            Path(file).unlink()


_owners: "weakref.WeakSet[Owner]" = weakref.WeakSet()


def _after_fork() -> None:
    """A child that kept its parent's lock would make a dead parent look alive."""
    for owner in list(_owners):
        owner._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
