"""Reads a store's files as bytes, to back them up and to tell whether they are sound.

SQLite is kept away from the files themselves, because merely opening and closing one discards a damaged log. It only
gets a copy in memory. The locks taken here belong to the process and end when it closes any handle to the file, so the
process must not have the store open.
"""

import errno
import os
import shutil
import sqlite3
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from acc_guard._store.base import FILES
from acc_guard._store.database import make_folders, write_durably
from acc_guard._store.locks import timed_out
from acc_guard._store.writes import FILE

NAMES = (*FILES, FILE)
BACKUP_PREFIX = "store-"
KEPT_BACKUPS = 5

# SQLite's own locks, as (length, start): see "WAL-mode File Format" at sqlite.org.
_PENDING = (1, 0x4000_0000)
_SHARED = (510, 0x4000_0002)
_WRITE_CHECKPOINT_RECOVER = (3, 120)


class Snapshot(NamedTuple):
    data: bytes
    log: bytes


def file_of(store: Path, name: str) -> Path:
    return store / name / "cache.db"


def beside(file: Path, suffix: str) -> Path:
    return file.with_name(file.name + suffix)


@contextmanager
def frozen(file: Path, seconds: float) -> Iterator[tuple[Snapshot, BinaryIO]]:
    """Yield the file as it is, and a handle to it. Within the block no other process writes to it or opens it."""
    _is_plain_file(file)
    deadline = time.monotonic() + seconds
    while True:
        with ExitStack() as stack:
            handle = stack.enter_context(file.open("r+b" if os.access(file, os.W_OK) else "rb"))
            # A repair may have replaced the file while we waited.
            if _take_locks(file, handle, stack, deadline) and os.path.samestat(os.fstat(handle.fileno()), file.stat()):
                log = beside(file, "-wal")
                yield Snapshot(handle.read(), log.read_bytes() if _is_plain_file(log) else b""), handle
                return
        if time.monotonic() >= deadline:
            raise timed_out(file, seconds)
        time.sleep(0.002)


def is_ledger(file: Path) -> bool:
    return file.parent.name == FILE


def _take_locks(file: Path, handle: BinaryIO, stack: ExitStack, deadline: float) -> bool:
    if not handle.writable():
        return True
    if not _lock(handle, _PENDING):
        return False
    # Without shared memory, nobody may be connected. With it, those who are connected may go on reading.
    target, place = handle, _SHARED
    with suppress(FileNotFoundError):
        target, place = stack.enter_context(beside(file, "-shm").open("r+b")), _WRITE_CHECKPOINT_RECOVER
    while not _lock(target, place):
        if target is handle or time.monotonic() >= deadline:
            return False
        time.sleep(0.0005)
    return True


def _lock(handle: BinaryIO, place: tuple[int, int]) -> bool:
    if sys.platform == "win32":  # There, a file that another process has open cannot be replaced.
        return True
    import fcntl

    try:
        fcntl.lockf(handle, fcntl.LOCK_EX | fcntl.LOCK_NB, *place)
    except OSError as error:
        # Some file systems have no locks.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def _is_plain_file(path: Path) -> bool:
    """Return False if there is no such file. Raise OSError for a folder, or a pipe, whose reading would never end."""
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "a folder, not a file" if path.is_dir() else "not a plain file", str(path))
    return path.exists()


def back_up(store: Path, seconds: float) -> Path:
    """Copy the files as they are at one moment, damage included. The folder gets its name only when it is whole."""
    with ExitStack() as stack:
        taken = {
            name: stack.enter_context(frozen(file, seconds))[0]
            for name in NAMES
            if (file := file_of(store, name)).exists()
        }
    make_folders(store, folder := store / "backups")
    (folder / ".gitignore").write_bytes(b"*\n")  # Backups may hold secrets, and the store may be a folder in git.
    draft = folder / f"{BACKUP_PREFIX}draft"
    shutil.rmtree(draft, ignore_errors=True)
    names = (each.name.removeprefix(BACKUP_PREFIX) for each in folder.glob(f"{BACKUP_PREFIX}*"))
    numbers = sorted(int(name) for name in names if name.isdecimal())
    try:
        draft.mkdir(mode=0o700)
        for name, (content, log) in taken.items():
            copy = file_of(draft, name)
            copy.parent.mkdir(mode=0o700)
            for path, data in ((copy, content), (beside(copy, "-wal"), log)):
                if data or path == copy:
                    write_durably(path, data)
        backup = draft.rename(folder / f"{BACKUP_PREFIX}{max(numbers, default=0) + 1}")
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for number in numbers[: 1 - KEPT_BACKUPS]:
        shutil.rmtree(folder / f"{BACKUP_PREFIX}{number}", ignore_errors=True)
    return backup


# The database that a file and its write-ahead log make together.

_MAGIC = b"SQLite format 3\0"
_PAGE_SIZES = {size % 65535: size for size in (1 << power for power in range(9, 17))}
_USUAL_PAGE = 4096
_LOG_HEADER, _FRAME_HEADER = 32, 24
_BYTE_ORDERS = {b"\x37\x7f\x06\x82": "<", b"\x37\x7f\x06\x83": ">"}
_COLUMNS = "key, raw, store_time, expire_time, access_time, access_count, tag, size, mode, filename, value"
# On a copy in memory. A changed byte in the schema or in a trigger may show only in a write.
_TEST_WRITE = f"""
    INSERT INTO Cache ({_COLUMNS}) VALUES ('local/doctor', 1, 0, NULL, 0, 0, NULL, 0, 1, NULL, '');
    UPDATE Cache SET size = 0, value = '' WHERE key = 'local/doctor';
    DELETE FROM Cache WHERE key = 'local/doctor';
    SELECT key, value FROM Settings;
"""
ROWS = "SELECT rowid, coalesce(CAST(key AS TEXT), ''), iif(raw = 1, value, NULL) FROM Cache"
_LEDGER_TEST_WRITE = "INSERT INTO Ledger (key, value, expires) VALUES ('doctor', '', 0) ON CONFLICT (key) DO NOTHING"
_LEDGER_ROWS = "SELECT rowid, coalesce(CAST(key AS TEXT), ''), value FROM Ledger"


class Image(NamedTuple):
    data: bytearray
    page_size: int
    logged: frozenset[int]
    """The numbers of the pages that came from the log."""
    log_is_broken: bool
    """Whether commits lie behind damage in the log. SQLite would drop them without a word; here they are applied."""


class Row(NamedTuple):
    rowid: int
    key: str
    value: Any
    """Text, unless the row is damaged."""


class Unsound(Exception):
    """Says why a file is damaged, and quotes nothing from it."""


def image_of(snapshot: Snapshot) -> Image:
    data = bytearray(snapshot.data)
    size = _PAGE_SIZES.get(int.from_bytes(data[16:18]), _USUAL_PAGE) if data.startswith(_MAGIC) else _USUAL_PAGE
    pages, count, is_broken = _committed(snapshot.log, size)
    if pages:
        data[count * size :] = bytes(max(count * size - len(data), 0))
        for number, page in pages.items():
            data[(number - 1) * size : number * size] = page
    return Image(data, size, frozenset(pages), is_broken)


def rows_in(file: Path, seconds: float) -> list[Row]:
    """Return every row of a store's file. Raises OSError or Unsound."""
    with frozen(file, seconds) as (snapshot, _):
        pass
    return rows_of(image_of(snapshot), is_ledger=is_ledger(file))


def rows_of(image: Image, *, is_ledger: bool = False) -> list[Row]:
    """Return every row. Raises Unsound unless the whole file is in order."""
    if image.log_is_broken:
        raise Unsound("its write-ahead log is damaged, and the changes behind the damage would be dropped")
    if not (data := image.data.copy()):
        raise Unsound("it is empty")
    if not data.startswith(_MAGIC) or bytes(data[18:20]) not in (b"\1\1", b"\2\2"):
        raise Unsound("its header is destroyed")
    if len(data) % image.page_size or len(data) < int.from_bytes(data[28:32]) * image.page_size:
        raise Unsound("it is cut short")
    data[18:20] = b"\1\1"  # A database in memory has no log.
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.text_factory = lambda text: text.decode("ascii", "replace")
        try:
            connection.deserialize(data)
            if connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                raise Unsound("SQLite's integrity check fails")
            # A writer makes the tables one by one, so it may have been killed before this one.
            if connection.execute("SELECT count(*) FROM sqlite_master WHERE tbl_name != 'Settings'").fetchone() == (0,):
                return []
            query, test_write = (_LEDGER_ROWS, _LEDGER_TEST_WRITE) if is_ledger else (ROWS, _TEST_WRITE)
            rows = list(map(Row._make, connection.execute(query)))
            connection.executescript(test_write)
        except (sqlite3.Error, UnicodeError, MemoryError):
            raise Unsound("SQLite cannot read it") from None
    return rows


def _committed(log: bytes, size: int) -> tuple[dict[int, bytes], int, bool]:
    """Return the latest committed version of each page, the length in pages, and whether the log is broken."""
    if len(log) < _LOG_HEADER:
        return {}, 0, False
    order = _BYTE_ORDERS.get(log[:4], "<" if sys.byteorder == "little" else ">")
    stored = struct.unpack_from(">2I", log, 24)
    in_order = _checksum(log[:24], (0, 0), order) == stored and log[:4] in _BYTE_ORDERS
    salt = log[16:24] if in_order else None
    pages: dict[int, bytes] = {}
    pending: dict[int, bytes] = {}
    count, is_broken = 0, False
    for at in range(_LOG_HEADER, len(log) - _FRAME_HEADER - size + 1, _FRAME_HEADER + size):
        # Each checksum goes on from the one before it as that is stored, so a frame can be checked behind a bad one.
        before, stored = stored, struct.unpack_from(">2I", log, at + 16)
        number, length = struct.unpack_from(">2I", log, at)
        page, its_salt = log[at + _FRAME_HEADER : at + _FRAME_HEADER + size], log[at + 8 : at + 16]
        if not number or salt not in (None, its_salt) or _checksum(log[at : at + 8] + page, before, order) != stored:
            in_order = False  # Also the ordinary end: what follows was rolled back, or is of an earlier log.
            continue
        salt, pending[number] = its_salt, page
        if length:
            pages |= pending
            pending, count, is_broken = {}, length, not in_order
    return {number: page for number, page in pages.items() if number <= count}, count, is_broken


def _checksum(data: bytes, start: tuple[int, ...], order: str) -> tuple[int, int]:
    first, second = start
    for even, odd in struct.iter_unpack(f"{order}2I", data):
        first = (first + even + second) & 0xFFFF_FFFF
        second = (second + odd + first) & 0xFFFF_FFFF
    return first, second
