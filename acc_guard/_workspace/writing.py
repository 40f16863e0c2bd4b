"""Changes files that people, agents and other programs use too.

A file is replaced atomically, and what we did not change keeps its very bytes. Text of somebody else's is backed up
before it is overwritten. Each function raises OSError, naming the file.

Text that another program writes during a sync is kept as if it had come first, even if it lands in the old file up to
50 ms after the replacement. A program that holds the file open for longer, or renames its own version into place just
before ours, is not noticed.
"""

import codecs
import errno
import os
import re
import stat
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from acc_guard._failures.redact import redact
from acc_guard._failures.untrusted import clean
from acc_guard._memory import tables
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.errors import InputError
from acc_guard._store.database import make_folders, move_over
from acc_guard._store.locks import locked_open_file
from acc_guard._text import decode_prose, detect_encoding

ABANDONED_SECONDS = 3600.0
_HEAD = 65_536


@dataclass(frozen=True)
class Written:
    changed: bool
    notes: tuple[str, ...] = ()
    """Sentences for the person, such as where a backup went."""
    backup: Path | None = None


@dataclass(frozen=True)
class FileEncoding:
    """Says how a file turns text into bytes."""

    codec: str
    """A codec that neither drops nor adds a byte-order mark."""
    newline: str

    @classmethod
    def of(cls, data: bytes) -> "FileEncoding":
        codec = detect_encoding(data).removesuffix("-sig")
        if codec == "cp1252":  # It cannot hold all that we write. Its lines keep their bytes, and ours are UTF-8.
            codec = "utf-8"
        elif codec in ("utf-16", "utf-32"):
            codec += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
        head = data[:_HEAD].decode(codec, "replace")
        both = head.count("\r\n")
        # In a file that has LF, a lone CR is a pasted progress bar and no line end.
        return cls(
            codec, "\r\n" if 2 * both > head.count("\n") else "\r" if "\r" in head and "\n" not in head else "\n"
        )

    def encode(self, text: str) -> bytes:
        # Markdown shows a numbered reference as the character that Big5 or Shift-JIS lacks.
        errors = "replace" if self.codec.startswith("utf") else "xmlcharrefreplace"
        return text.replace("\n", self.newline).encode(self.codec, errors)


def replace_file(path: Path, data: bytes) -> bool:
    """Replace a file atomically, through a symlink and with its mode, and return whether it changed."""
    if has_file(path) and _holds(path, data):
        return False
    with replacing(path) as file:
        file.write(data)
    return True


def append_lines(path: Path, lines_for: Callable[[BinaryIO], str]) -> bool:
    """Append in the file's encoding and line ends, in one write, so that no other program's line lands inside.

    ``lines_for`` gets the open file, which no other process of ours appends to meanwhile. Return whether it gave any.
    """
    has_file(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with _naming(path), path.open("a+b", buffering=0) as file, locked_open_file(file, path):
        if not (lines := lines_for(file)):
            return False
        file.seek(0)
        encoding = FileEncoding.of(file.read(_HEAD))
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 4, 0))
        tail = file.read(4)
        is_blank = size <= 4 and tail in (b"", "\ufeff".encode(encoding.codec, "ignore"))
        has_ended = is_blank or tail.endswith(encoding.encode("\n")[-len("\n".encode(encoding.codec)) :])
        data = encoding.encode(("" if has_ended else "\n") + lines.removesuffix("\n") + "\n")
        if (done := file.write(data)) < len(data):
            if os.fstat(file.fileno()).st_size == size + done:
                file.truncate(size)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.fsync(file.fileno())
    return True


def has_file(path: Path) -> bool:
    """Return whether the file exists. Anything but a plain file is an error, since reading a pipe would never end."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return False
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "a folder, not a file" if stat.S_ISDIR(mode) else "not a plain file", str(path))
    return True


@contextmanager
def replacing(path: Path, *, mode: int | None = None, last: Callable[[], None] | None = None) -> Iterator[BinaryIO]:
    """Yield a file that takes the path's place once it is whole.

    Without a ``mode`` it gets the old file's mode and owner, and missing folders are made. ``last`` runs just before
    the rename, and stops it by raising.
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
            move_over(draft, target)
    finally:
        with suppress(OSError):
            draft.unlink()


def scratch_beside(path: Path) -> Path:
    return path.with_name(f".acc-guard-{os.urandom(6).hex()}.tmp")


def remove_scratch_files(folder: Path) -> None:
    """Remove the scratch files that a killed process has left."""
    with suppress(OSError):
        for path in folder.glob(f".acc-guard-{'[0-9a-f]' * 12}.tmp"):
            if time.time() - path.stat().st_ctime > ABANDONED_SECONDS:
                path.unlink()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Make an OSError name this path, where it would name no file or our scratch file."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


# Backups. They may hold secrets, so they lie in the store, out of git.

KEPT_BACKUPS = 10
"""How many backups of each file stay: the first, which is likely a person's original, and the latest."""

_MAX_SEARCHED = 1_000_000


@dataclass(frozen=True)
class Backups:
    store: Path
    within: str = "backups"
    """The backups' folder within the store, or "" if the store's folder holds nothing else."""

    def folder(self) -> Path:
        """Return the backups' folder, and make it if it is missing."""
        folder = self.store / self.within
        make_folders(self.store, folder)
        replace_file(folder / ".gitignore", b"*\n")  # A store in a folder of the user's has none of its own.
        remove_scratch_files(folder)
        return folder

    def keep(self, path: Path, data: bytes, *, beside: bool = False) -> Path:
        """Save a copy, and return where it is.

        ``beside`` is for another program's state, which is kept as ``NAME.bak`` if that name is free. A secret is in
        such a file only by accident, so then the copy is redacted, and lies in the store in case there are more.
        """
        if beside and len(data) <= _MAX_SEARCHED:
            text = clean(decode_prose(data))
            if (redacted := redact(text, limit=2 * _MAX_SEARCHED)) != text:
                data = redacted.encode()
            elif not os.path.lexists(near := path.with_name(f"{path.name}.bak")):
                return _saved(near, data, stat.S_IMODE(path.stat().st_mode))
            elif _holds(near, data):
                return near
        folder = self.folder()
        # Several workspaces may share a store.
        prefix = f"{path.name}-{digest(str(path.resolve()), length=6)}."
        kept = {
            int(digits): each
            for each in folder.glob(f"{prefix}*.bak")
            if (digits := each.stem.removeprefix(prefix)).isdecimal()
        }
        numbers = sorted(kept)
        # Only these two: one from between them might be the next to go.
        for number in numbers[:1] + numbers[-1:]:
            if _holds(kept[number], data):
                return kept[number]
        backup = _saved(folder / f"{prefix}{max(numbers, default=0) + 1}.bak", data, 0o600)
        for number in numbers[1 : 2 - KEPT_BACKUPS]:
            kept[number].unlink(missing_ok=True)
        return backup


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def _saved(backup: Path, data: bytes, mode: int) -> Path:
    with replacing(backup, mode=mode) as file:
        file.write(data)
    return backup


# Editing a file that an agent, which takes no lock of ours, may be writing at the same moment.

MAX_BYTES = 10_000_000
_TRIES = 20
_GRACE_SECONDS = 0.05


@dataclass(frozen=True)
class Lines:
    """Represents a file as lines that can be read as text and put back as the very same bytes."""

    encoding: FileEncoding
    bom: bytes
    raw: list[bytes]
    """The bytes of each line, with its own line end."""
    text: list[str]

    @classmethod
    def of(cls, data: bytes) -> "Lines":
        encoding = FileEncoding.of(data)
        bom, cr, lf = (char.encode(encoding.codec, "ignore") for char in "\ufeff\r\n")
        bom = bom if data.startswith(bom) else b""
        # In whole code units, since a Chinese character in UTF-16 may hold the byte of a line end.
        raw = re.findall(b"(?s)(?:%b)*?(?:%b|%b|%b)|.+" % (b"." * len(lf), cr + lf, cr, lf), data[len(bom) :])
        return cls(encoding, bom, raw, [line.decode(encoding.codec, "replace").rstrip("\r\n") for line in raw])

    def spliced(self, start: int, stop: int, new: str = "") -> bytes:
        return b"".join([self.bom, *self.raw[:start], self.encoding.encode(new), *self.raw[stop:]])

    def without(self, dropped: Container[int]) -> "Lines":
        kept = [index for index in range(len(self.raw)) if index not in dropped]
        return Lines(self.encoding, self.bom, [self.raw[i] for i in kept], [self.text[i] for i in kept])

    def appended(self, new: str = "") -> bytes:
        """Return the file's bytes, with any new text after a blank line."""
        gap = (not self.has_end(-1)) + bool(self.text[-1].strip()) if new and self.raw else 0
        return self.spliced(len(self.raw), len(self.raw), "\n" * gap + new)

    def has_end(self, index: int) -> bool:
        return self.raw[index].decode(self.encoding.codec, "replace").endswith(("\r", "\n"))


@dataclass(frozen=True)
class Edit:
    data: bytes
    notes: Sequence[str] = ()
    backs_up: bool = False
    """Whether the file holds something of somebody else's that ``data`` does not."""
    beside: bool = False
    """Whether a person would look for that backup next to the file."""


class _ChangedMeanwhile(Exception):
    """Somebody wrote the file after we had read it."""


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Return the file's bytes, or none for a missing file. Raises InputError for one past the limit."""
    if not has_file(path):
        return b""
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{path}: larger than {limit:,} bytes; move its older parts to another file")
    return data


def edit_file(
    path: Path, change: Callable[[bytes], Edit], backups: Backups, *, appendable: bool = False, limit: int = MAX_BYTES
) -> Written:
    """Replace the file by ``change`` of its bytes, atomically. ``change`` runs again if the file changes meanwhile.

    ``appendable`` says that what was appended to the old file makes as much sense at the end of the new one.
    """
    for _ in range(_TRIES):
        edit = change(before := read_bytes(path, limit))
        if edit.data == before:
            return Written(False, tuple(edit.notes))
        if len(edit.data) > limit:  # No later sync could read it.
            raise InputError(f"{path}: it would grow past {limit:,} bytes; shorten it, or forget old records")
        backup = backups.keep(path, before, beside=edit.beside) if edit.backs_up else None
        notes = [*edit.notes, *([f"The file as it was is kept in {backup}."] if backup else [])]
        with suppress(_ChangedMeanwhile):
            if (lost := _swap(path, before, edit.data, appendable, limit)) is not None:
                backup = backups.keep(path, lost)
                notes.append(f"Two programs changed it at once. The version that lost is in {backup}.")
            return Written(True, tuple(notes), backup)
    raise InputError(f"{path}: another program keeps changing it; try again later")


def _swap(path: Path, before: bytes, after: bytes, appendable: bool, limit: int) -> bytes | None:
    """Replace the file, and return another program's version of it if that could not be put back.

    A program that has the old file open still writes there, so the old file is watched for a moment, through a link.
    """
    old = scratch_beside(target := Path(os.path.realpath(path)))

    def last() -> None:
        with suppress(OSError):  # There is no file yet, or this file system has no links.
            os.link(target, old)
        if read_bytes(path, limit) != before:
            raise _ChangedMeanwhile

    try:
        with replacing(path, last=last) as file:
            file.write(after)
        if not old.exists():
            return None
        time.sleep(_GRACE_SECONDS)
        late = old.read_bytes()
        if late == before:
            return None
        if appendable and late.startswith(before):
            with path.open("ab") as file:
                file.write(late[len(before) :])
            return None
        if read_bytes(path, limit) == after:
            old.replace(target)  # The file itself and no copy, since its writer may not have finished.
            raise _ChangedMeanwhile
        return late
    finally:
        with suppress(OSError):
            old.unlink()


# What this store has written, as against a person or another store.


def has_written(repository: Repository, name: str) -> bool:
    """Return whether this store has written the file. If not, the file may be all that is left of another store."""
    return repository.records.get(_key(name)) is not None


def note_written(repository: Repository, name: str) -> None:
    if not has_written(repository, name):
        repository.records.update(_key(name), lambda _: {"written": True})


def note_lines(repository: Repository, name: str, lines: Iterable[str] = ()) -> set[str]:
    """Add the lines' checksums to those under this name, and return them all."""
    new, known = set(map(digest, lines)), set((repository.records.get(_key(name)) or {}).get("lines", ()))
    if not new <= known:
        repository.records.update(_key(name), lambda old: {"lines": sorted(new.union((old or {}).get("lines", ())))})
    return known | new


def _key(name: str) -> str:
    return f"{tables.LOCAL}synced/{name}"
