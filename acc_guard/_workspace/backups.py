"""Copies of the files that a sync changes. They may hold secrets, so they lie in the store, out of git."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from acc_guard._failures.redact import redact
from acc_guard._failures.text import clean
from acc_guard._records.codec import digest
from acc_guard._store.database import make_folders
from acc_guard._textfile import decode_prose
from acc_guard._workspace.writing import replace_file, replacing, sweep

KEPT = 10
"""Of each file: the first, which is likely a person's original, and the latest."""

_MAX_SEARCHED = 1_000_000


@dataclass(frozen=True)
class Backups:
    store: Path
    within: str = "backups"
    """Empty for a folder that holds nothing else."""

    def folder(self) -> Path:
        """Made if need be."""
        folder = self.store / self.within
        make_folders(self.store, folder)
        replace_file(folder / ".gitignore", b"*\n")  # A store in a folder of the user's has none of its own.
        sweep(folder)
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
        for number in numbers[1 : 2 - KEPT]:
            kept[number].unlink(missing_ok=True)
        return backup


def _holds(backup: Path, data: bytes) -> bool:
    return backup.is_file() and backup.stat().st_size == len(data) and backup.read_bytes() == data


def _saved(backup: Path, data: bytes, mode: int) -> Path:
    with replacing(backup, mode=mode) as file:
        file.write(data)
    return backup
