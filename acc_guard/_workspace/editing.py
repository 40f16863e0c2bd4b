"""Changing part of a file that an agent may be writing at the same moment, and that takes no lock of ours."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from acc_guard._errors import InputError
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.writing import Spelling, Written, has_file, replacing, scratch_beside

MAX_BYTES = 10_000_000
_TRIES = 20
_GRACE_SECONDS = 0.05


@dataclass(frozen=True)
class Lines:
    """A file as lines that can be read as text and put back as the very same bytes."""

    spelling: Spelling
    bom: bytes
    raw: list[bytes]
    """Each with its own line end."""
    text: list[str]

    @classmethod
    def of(cls, data: bytes) -> "Lines":
        spelling = Spelling.of(data)
        bom, cr, lf = (char.encode(spelling.codec) for char in "\ufeff\r\n")
        bom = bom if data.startswith(bom) else b""
        # In whole code units, since a Chinese character in UTF-16 may hold the byte of a line end.
        raw = re.findall(b"(?s)(?:%b)*?(?:%b|%b|%b)|.+" % (b"." * len(lf), cr + lf, cr, lf), data[len(bom) :])
        return cls(spelling, bom, raw, [line.decode(spelling.codec, "replace").rstrip("\r\n") for line in raw])

    def spliced(self, start: int, stop: int, new: str = "") -> bytes:
        return b"".join([self.bom, *self.raw[:start], self.spelling.encode(new), *self.raw[stop:]])

    def has_end(self, index: int) -> bool:
        return self.raw[index].decode(self.spelling.codec, "replace").endswith(("\r", "\n"))


@dataclass(frozen=True)
class Edit:
    data: bytes
    notes: Sequence[str] = ()
    backs_up: bool = False
    """Whether the file holds something of somebody else's that ``data`` does not."""
    beside: bool = False
    """Whether a person would look for that backup next to the file."""


class _Overtaken(Exception):
    """Somebody wrote the file after we had read it."""


def content(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Empty for a missing file."""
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
        edit = change(before := content(path, limit))
        if edit.data == before:
            return Written(path, False, tuple(edit.notes))
        if len(edit.data) > limit:  # No later sync could read it.
            raise InputError(f"{path}: it would grow past {limit:,} bytes; shorten it, or forget old records")
        backup = backups.keep(path, before, beside=edit.beside) if edit.backs_up else None
        notes = [*edit.notes, *([f"The file as it was is kept in {backup}."] if backup else [])]
        with suppress(_Overtaken):
            if (lost := _swap(path, before, edit.data, appendable, limit)) is not None:
                backup = backups.keep(path, lost)
                notes.append(f"Two programs changed it at once. The version that lost is in {backup}.")
            return Written(path, True, tuple(notes), backup)
    raise InputError(f"{path}: another program keeps changing it; try again later")


def _swap(path: Path, before: bytes, after: bytes, appendable: bool, limit: int) -> bytes | None:
    """A program that has the old file open still writes there, so that is watched for a moment, through a link.

    Returns that program's version if it could not be put back.
    """
    old = scratch_beside(target := Path(os.path.realpath(path)))

    def last() -> None:
        with suppress(OSError):  # There is no file yet, or this file system has no links.
            os.link(target, old)
        if content(path, limit) != before:
            raise _Overtaken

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
        if content(path, limit) == after:
            old.replace(target)  # The file itself and no copy, since its writer may not have finished.
            raise _Overtaken
        return late
    finally:
        with suppress(OSError):
            old.unlink()
