"""Putting a new file, with all that can still be read, in the place of a damaged one."""

import os
import shutil
import sqlite3
import stat
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from acc_guard._doctor import files, pages
from acc_guard._doctor.image import Image, image_of
from acc_guard._errors import StoreError
from acc_guard._patterns import keys
from acc_guard._store.disk import DiskStore

_INSERT = "INSERT INTO Cache (key, raw, store_time, access_time, mode, value) VALUES (?, 1, ?3, ?3, 1, ?2)"
_LINGER_SECONDS = 0.25


def salvage(file: Path, seconds: float) -> pages.Found:
    """Writers wait meanwhile, and then go on in the new file. Killed at any point, it leaves one file or the other."""
    scratch = file.with_name("salvage.tmp")
    with files.frozen(file, seconds) as (snapshot, old):
        image = image_of(snapshot)
        found = pages.find(image)
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            new = _filled(scratch, found.records, os.fstat(old.fileno()))
            _fold_log(image, old)
            if sys.platform == "win32":
                old.close()
            # SQLite finds these by name, and would apply the old file's log to the new one.
            for suffix in ("-wal", "-shm", "-journal"):
                files.beside(file, suffix).unlink(missing_ok=True)
            new.replace(file)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        # A writer that has just seen the old file in place must still find it locked, and so look again.
        time.sleep(_LINGER_SECONDS)
    return found


def _filled(scratch: Path, records: dict[str, str], like: os.stat_result) -> Path:
    with closing(DiskStore(scratch, "new", timeout=0, on_damage=lambda _: None)) as store:
        store.update(keys.LOCAL + "doctor", lambda _: None)  # Makes the tables.
    new, now = files.file_of(scratch, "new"), time.time()
    try:
        with closing(sqlite3.connect(new)) as connection:
            connection.execute("PRAGMA synchronous = FULL")
            with connection:
                connection.executemany(_INSERT, ((key, records[key], now) for key in sorted(records)))
            # Closing would do it too, but says nothing when the disk is full.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise StoreError(f"{new}: {error}") from None
    with suppress(OSError, AttributeError):  # Root may be repairing another user's store.
        os.chown(new, like.st_uid, like.st_gid)
    new.chmod(stat.S_IMODE(like.st_mode))
    return new


def _fold_log(image: Image, old: BinaryIO) -> None:
    """So that the old file is whole without its log, if we are killed before it is replaced."""
    size = image.page_size
    for number in sorted(image.logged):
        old.seek((number - 1) * size)
        old.write(image.data[(number - 1) * size : number * size])
    if image.logged:
        old.truncate(len(image.data))
        old.flush()
        os.fsync(old.fileno())
