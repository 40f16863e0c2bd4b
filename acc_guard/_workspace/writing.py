"""Changing files that people, agents and other programs use too. Each function raises OSError, naming the file."""

import codecs
import errno
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from acc_guard._textfile import encoding_of

LOCK_SECONDS = 60.0
ABANDONED_SECONDS = 3600.0
_HEAD = 65_536


@dataclass(frozen=True)
class Written:
    path: Path
    changed: bool
    notes: tuple[str, ...] = ()
    """Sentences for the person, such as where a backup went."""
    backup: Path | None = None


@dataclass(frozen=True)
class Spelling:
    """How a file turns text into bytes."""

    codec: str
    """One that neither drops nor adds a byte-order mark."""
    newline: str

    @classmethod
    def of(cls, data: bytes) -> "Spelling":
        codec = encoding_of(data).removesuffix("-sig")
        if codec in ("utf-16", "utf-32"):
            codec += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
        head = data[:_HEAD].decode(codec, "replace")
        both = head.count("\r\n")
        # In a file that has LF, a lone CR is a pasted progress bar and no line end.
        return cls(
            codec, "\r\n" if 2 * both > head.count("\n") else "\r" if "\r" in head and "\n" not in head else "\n"
        )

    def encode(self, text: str) -> bytes:
        return text.replace("\n", self.newline).encode(self.codec, "replace")


def replace_file(path: Path, data: bytes) -> bool:
    """Atomically, through a symlink and with the file's mode. Returns whether it changed."""
    if has_file(path) and path.stat().st_size == len(data) and path.read_bytes() == data:
        return False
    with replacing(path) as file:
        file.write(data)
    return True


def append_lines(path: Path, text: str) -> None:
    """In the file's own encoding and line ends, and in one write, so that no other program's line lands inside."""
    if not text:
        return
    has_file(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with _naming(path), path.open("a+b", buffering=0) as file:
        _lock(file.fileno(), path)
        file.seek(0)
        spelling = Spelling.of(file.read(_HEAD))
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 4, 0))
        tail = file.read(4)
        is_blank = size <= 4 and tail in (b"", "\ufeff".encode(spelling.codec))
        has_ended = is_blank or tail.endswith(spelling.encode("\n")[-len("\n".encode(spelling.codec)) :])
        data = spelling.encode(("" if has_ended else "\n") + text.removesuffix("\n") + "\n")
        if (done := file.write(data)) < len(data):
            if os.fstat(file.fileno()).st_size == size + done:
                file.truncate(size)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.fsync(file.fileno())


def has_file(path: Path) -> bool:
    """Anything but a plain file is an error: reading a pipe would never end."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return False
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "a folder, not a file" if stat.S_ISDIR(mode) else "not a plain file", str(path))
    return True


@contextmanager
def replacing(path: Path, *, mode: int | None = None, last: Callable[[], None] | None = None) -> Iterator[BinaryIO]:
    """A file that takes the path's place once it is whole.

    Without a ``mode`` it gets the old file's mode and owner, and missing folders are made.
    ``last`` runs just before the rename, and stops it by raising.
    """
    target = Path(os.path.realpath(path))
    draft = scratch_beside(target)
    old = target.stat() if mode is None and has_file(target) else None
    if old and not os.access(target, os.W_OK):  # A rename would get round it.
        raise PermissionError(errno.EACCES, "the file is read-only", str(path))
    if mode is None:
        path.parent.mkdir(parents=True, exist_ok=True)
    first_mode = 0o600 if old else 0o666 if mode is None else mode
    try:
        with _naming(path):
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, first_mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if old:
                with suppress(OSError, AttributeError):  # Only root can give a file away, and Windows has no owners.
                    os.chown(draft, old.st_uid, old.st_gid)
                draft.chmod(stat.S_IMODE(old.st_mode))
            if last:
                last()
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def scratch_beside(path: Path) -> Path:
    return path.with_name(f".acc-guard-{os.urandom(6).hex()}.tmp")


def sweep(folder: Path) -> None:
    """Remove the scratch files that a killed process has left."""
    with suppress(OSError):
        for path in folder.glob(f".acc-guard-{'[0-9a-f]' * 12}.tmp"):
            if time.time() - path.stat().st_ctime > ABANDONED_SECONDS:
                path.unlink()


@contextmanager
def locked(folder: Path, *, seconds: float | None = None) -> Iterator[None]:
    """One holder at a time. The lock is on the folder itself, so it leaves no file and ends with its process."""
    if sys.platform == "win32":
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _lock(descriptor, folder, seconds)
        yield
    finally:
        os.close(descriptor)


def _lock(descriptor: int, path: Path, seconds: float | None = None) -> None:
    if sys.platform == "win32":
        return
    import fcntl

    deadline = time.monotonic() + (LOCK_SECONDS if seconds is None else seconds)
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                break
            time.sleep(0.005)
        except OSError:
            return  # Some network file systems have no locks.
    raise TimeoutError(errno.ETIMEDOUT, f"another process has kept it locked for {LOCK_SECONDS:g} s", str(path))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A failed write names no file, and a failed draft one that the person has never heard of."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise
