"""A copy of the store's files, byte for byte and damage included, from before a repair."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from acc_guard._doctor import files
from acc_guard._patterns.remains import BACKUP
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.writing import replacing

KEPT = 5


def back_up(store: Path, seconds: float) -> Path:
    """The files as they were at one moment. The folder gets its name only when it is whole."""
    with ExitStack() as stack:
        taken = {
            name: stack.enter_context(files.frozen(file, seconds))[0]
            for name in files.NAMES
            if (file := files.file_of(store, name)).exists()
        }
    folder = Backups(store).folder()
    draft = folder / f"{BACKUP}draft"
    shutil.rmtree(draft, ignore_errors=True)
    names = (each.name.removeprefix(BACKUP) for each in folder.glob(f"{BACKUP}*"))
    numbers = sorted(int(name) for name in names if name.isdecimal())
    try:
        draft.mkdir(mode=0o700)
        for name, snapshot in taken.items():
            copy = files.file_of(draft, name)
            copy.parent.mkdir(mode=0o700)
            for path, data in ((copy, snapshot.data), (files.beside(copy, "-wal"), snapshot.log)):
                if data or path == copy:
                    with replacing(path, mode=0o600) as handle:
                        handle.write(data)
        backup = draft.rename(folder / f"{BACKUP}{max(numbers, default=0) + 1}")
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for number in numbers[: 1 - KEPT]:
        shutil.rmtree(folder / f"{BACKUP}{number}", ignore_errors=True)
    return backup
