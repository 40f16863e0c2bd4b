"""Putting a new file, with all that can still be read, in the place of a damaged one."""

import json
import os
import shutil
import sqlite3
import stat
import sys
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from acc_guard._doctor import files, pages, writes
from acc_guard._doctor.backup import back_up
from acc_guard._doctor.image import Image, image_of
from acc_guard._doctor.survey import survey
from acc_guard._errors import StoreError
from acc_guard._patterns import keys
from acc_guard._store.database import DAMAGE_MARK
from acc_guard._store.disk import DiskStore
from acc_guard._store.shared import outbox
from acc_guard._store.shared.merging import parsed, stamp_of
from acc_guard._store.writes import FILE, DiskWrites

_INSERT = "INSERT INTO Cache (key, raw, store_time, access_time, mode, value) VALUES (?, 1, ?3, ?3, 1, ?2)"
_LINGER_SECONDS = 0.25


def salvage(file: Path, seconds: float, *, is_copy: bool = False) -> pages.Found:
    """Writers wait meanwhile, and then go on in the new file. Killed at any point, it leaves one file or the other."""
    scratch = file.with_name("salvage.tmp")
    with files.frozen(file, seconds) as (snapshot, old):
        image = image_of(snapshot)
        find, fill = (pages.find_writes, _with_writes) if files.is_ledger(file) else (pages.find, _with_records)
        found = find(image)
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            new = fill(scratch, found)
            if is_copy and not files.is_ledger(file):
                _add_outbox(new, found)
            _copy_access(os.fstat(old.fileno()), new)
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


def salvage_copy(folder: Path, seconds: float) -> None:
    """Back up and replace the damaged files of a shared store's copy. Its replica runs this as a process of its own.

    The ledger is left to a person, since it may hold writes that no server knows.
    """
    if damaged := [file for file in survey(folder, None, seconds).damaged if not files.is_ledger(file)]:
        back_up(folder, seconds)
    for file in damaged:
        salvage(file, seconds, is_copy=True)
    (folder / DAMAGE_MARK).unlink(missing_ok=True)


def _with_records(scratch: Path, found: pages.Found) -> Path:
    with closing(DiskStore(scratch, "new", timeout=0, on_damage=lambda _: None)) as store:
        store.update(keys.LOCAL + "doctor", lambda _: None)  # Makes the tables.
    rows = ((key, found.records[key], time.time()) for key in sorted(found.records))
    return _filled(files.file_of(scratch, "new"), _INSERT, rows)


def _add_outbox(new: Path, found: pages.Found) -> None:
    """Make a shared store's copy fetch everything again, and send only those changes that were read whole."""
    place = {row[0]: row[1] for row in found.outbox if len(row) == 2 and row[0] in outbox.Place._fields and row[1]}
    # A record that is missing was deleted only if the file tells all that it held.
    unsent = [
        (key, base)
        for key, base, _ in (row for row in found.outbox if len(row) == 3)
        if key not in found.doubtful and (key in found.records or found.is_counted)
        if _is_change(base, found.records.get(key))
    ]
    # Without its token, the server could not tell whether it has had the batch.
    sending = [row[:3] for row in found.outbox if len(row) == 4 and "token" in place and _is_change(*row[1:3])]
    with suppress(sqlite3.Error), closing(sqlite3.connect(new)) as connection, connection:
        outbox.set_up(connection)
    _filled(new, "INSERT OR IGNORE INTO Unsent VALUES (?, ?, 0)", unsent)
    _filled(new, "INSERT OR IGNORE INTO Sending VALUES (?, ?, ?, 0)", map(tuple, sending))
    _filled(new, "INSERT OR REPLACE INTO Sharing VALUES (?, ?)", (place | {"stale": "yes"}).items())
    deleted = (tuple(row) for row in found.outbox if len(row) == 2 and "/" in row[0])
    _filled(new, "INSERT OR IGNORE INTO Deleted VALUES (?, ?)", deleted)


def _is_change(base: str | None, mine: str | None) -> bool:
    """A damaged file can yield a version of a record that is older than its base."""
    old, own = parsed(base), parsed(mine)
    if (base is None) != (old is None) or (mine is None) != (own is None):
        return False
    return not (old and own) or stamp_of(own) >= stamp_of(old)


def _with_writes(scratch: Path, found: pages.Found) -> Path:
    with closing(DiskWrites(scratch, timeout=0)) as store:
        store.transact(lambda _: None)  # Makes the table.
    entries = writes.rebuilt(found.records, found.lost)
    rows = ((key, json.dumps(data, separators=(",", ":")), expires) for key, (data, expires) in entries.items())
    return _filled(files.file_of(scratch, FILE), "INSERT INTO Ledger VALUES (?, ?, ?)", rows)


def _filled(new: Path, insert: str, rows: Iterable[tuple[object, ...]]) -> Path:
    try:
        with closing(sqlite3.connect(new)) as connection:
            connection.execute("PRAGMA synchronous = FULL")
            with connection:
                connection.executemany(insert, rows)
            # Closing would do it too, but says nothing when the disk is full.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise StoreError(f"{new}: {error}") from None
    return new


def _copy_access(like: os.stat_result, new: Path) -> None:
    with suppress(OSError, AttributeError):  # Root may be repairing another user's store.
        os.chown(new, like.st_uid, like.st_gid)
    new.chmod(stat.S_IMODE(like.st_mode))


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
