"""Changing part of a file that an agent may be writing at the same moment, and that takes no lock of ours."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from acc_guard._errors import InputError
from acc_guard._workspace.writing import Spelling, Written, back_up, has_file, replacing, scratch_beside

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


class _Overtaken(Exception):
    """Somebody wrote the file after we had read it."""


def content(path: Path) -> bytes:
    """Empty for a missing file."""
    if not has_file(path):
        return b""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES:,} bytes; move its older parts to another file")
    return data


def edit_file(path: Path, change: Callable[[bytes], bytes]) -> Written:
    """Replace the file by ``change`` of its bytes, atomically. ``change`` runs again if the file changes meanwhile."""
    for _ in range(_TRIES):
        before = content(path)
        if (after := change(before)) == before:
            return Written(path, False)
        with suppress(_Overtaken):
            return Written(path, True, _swap(path, before, after))
    raise InputError(f"{path}: another program keeps changing it; try again later")


def _swap(path: Path, before: bytes, after: bytes) -> tuple[str, ...]:
    """A program that has the old file open still writes there, so that is watched for a moment, through a link."""
    old = scratch_beside(target := Path(os.path.realpath(path)))

    def last() -> None:
        with suppress(OSError):  # There is no file yet, or this file system has no links.
            os.link(target, old)
        if content(path) != before:
            raise _Overtaken

    try:
        with replacing(path, last=last) as file:
            file.write(after)
        if not old.exists():
            return ()
        time.sleep(_GRACE_SECONDS)
        late = old.read_bytes()
        if late.startswith(before):
            if added := late[len(before) :]:
                with path.open("ab") as file:
                    file.write(added)
            return ()
        if content(path) == after:
            old.replace(target)  # The file itself and no copy, since its writer may not have finished.
            raise _Overtaken
        return (f"Two programs changed it at once. The version that lost is in {back_up(path, late).name}.",)
    finally:
        with suppress(OSError):
            old.unlink()
