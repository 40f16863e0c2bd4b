"""A store's file as bytes. SQLite is kept away from it: merely opening and closing one discards a damaged log."""

import errno
import json
import os
import re
import shutil
import sqlite3
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from acc_guard._cli.doctor.records import WRITE, parsed
from acc_guard._memory import tables, transfer
from acc_guard._memory.tombstones import BACKUP
from acc_guard._records.codec import Json
from acc_guard._records.errors import RecordError
from acc_guard._store.disk import varint
from acc_guard._store.writes import FILE as LEDGER
from acc_guard._workspace.writing import Backups, has_file, replacing

# A store's file as bytes. SQLite is kept away from it: merely opening and closing one discards a damaged log.

NAMES = ("records", "episodes", LEDGER)

# SQLite's own locks, as (length, start): see "WAL-mode File Format" at sqlite.org.
_PENDING = (1, 0x4000_0000)
_SHARED = (510, 0x4000_0002)
_WRITE_CHECKPOINT_RECOVER = (3, 120)


class Snapshot(NamedTuple):
    data: bytes
    log: bytes


def file_of(store: Path, name: str) -> Path:
    return store / name / "cache.db"


def is_ledger(file: Path) -> bool:
    return file.parent.name == LEDGER


def beside(file: Path, suffix: str) -> Path:
    return file.with_name(file.name + suffix)


@contextmanager
def frozen(file: Path, seconds: float) -> Iterator[tuple[Snapshot, BinaryIO]]:
    """The file as it is, and a handle to it. Within the block no other process writes to it or opens it.

    The locks belong to the process and end when it closes any handle to the file, so it must have no other open.
    """
    has_file(file)
    deadline = time.monotonic() + seconds
    while True:
        with ExitStack() as stack:
            handle = stack.enter_context(file.open("r+b" if os.access(file, os.W_OK) else "rb"))
            # A repair may have replaced the file while we waited.
            if _take_locks(file, handle, stack, deadline) and os.path.samestat(os.fstat(handle.fileno()), file.stat()):
                log = beside(file, "-wal")
                yield Snapshot(handle.read(), log.read_bytes() if has_file(log) else b""), handle
                return
        if time.monotonic() >= deadline:
            raise TimeoutError(errno.ETIMEDOUT, f"another process has kept it locked for {seconds:g} s", str(file))
        time.sleep(0.002)


def snapshot(file: Path, seconds: float) -> Snapshot:
    with frozen(file, seconds) as (taken, _):
        return taken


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


# The database that a file and its write-ahead log make together, and whether SQLite finds it sound.

_MAGIC = b"SQLite format 3\0"
_PAGE_SIZES = {size % 65535: size for size in (1 << power for power in range(9, 17))}
_USUAL_PAGE = 4096
_LOG_HEADER, _FRAME_HEADER = 32, 24
_BYTE_ORDERS = {b"\x37\x7f\x06\x82": "<", b"\x37\x7f\x06\x83": ">"}
_COLUMNS = "key, raw, store_time, expire_time, access_time, access_count, tag, size, mode, filename, value"
# On a copy in memory. A changed byte in the schema or in a trigger may show only in a write.
_TRIAL = f"""
    INSERT INTO Cache ({_COLUMNS}) VALUES ('local/doctor', 1, 0, NULL, 0, 0, NULL, 0, 1, NULL, '');
    UPDATE Cache SET size = 0, value = '' WHERE key = 'local/doctor';
    DELETE FROM Cache WHERE key = 'local/doctor';
    SELECT key, value FROM Settings;
"""
_ROWS = "SELECT rowid, coalesce(CAST(key AS TEXT), ''), iif(raw = 1, value, NULL) FROM Cache"
_LEDGER_TRIAL = "INSERT INTO Ledger (key, value, expires) VALUES ('doctor', '', 0) ON CONFLICT (key) DO NOTHING"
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
    """Says why, and quotes nothing from the file."""


def image_of(snapshot: Snapshot) -> Image:
    data = bytearray(snapshot.data)
    size = _PAGE_SIZES.get(int.from_bytes(data[16:18]), _USUAL_PAGE) if data.startswith(_MAGIC) else _USUAL_PAGE
    pages, count, is_broken = _committed(snapshot.log, size)
    if pages:
        data[count * size :] = bytes(max(count * size - len(data), 0))
        for number, page in pages.items():
            data[(number - 1) * size : number * size] = page
    return Image(data, size, frozenset(pages), is_broken)


def rows_of(image: Image, *, is_ledger: bool = False) -> list[Row]:
    """Raises Unsound unless the whole file is in order."""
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
            query, trial = (_LEDGER_ROWS, _LEDGER_TRIAL) if is_ledger else (_ROWS, _TRIAL)
            rows = list(map(Row._make, connection.execute(query)))
            connection.executescript(trial)
        except (sqlite3.Error, UnicodeError, MemoryError):
            raise Unsound("SQLite cannot read it") from None
    return rows


def _committed(log: bytes, size: int) -> tuple[dict[int, bytes], int, bool]:
    """The latest committed version of each page, the database's length in pages, and whether the log is broken."""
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


# Reading records out of a damaged database, page by page, with no help from its header or its trees.
# See "Database File Format" at sqlite.org.

_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR = 13, 10, 2
_CACHE_COLUMNS = 12
_WIDTHS = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)
_KEY = re.compile(r"[a-z]+/[ -~]+")
_RECORD = re.compile(r'\{"record":"')


@dataclass
class Found:
    records: dict[str, str] = field(default_factory=dict)
    """The stored texts, by key."""
    carved: int = 0
    """How many of them lay loose on a damaged page, where an earlier version looks like the latest."""
    lost: list[str] = field(default_factory=list)
    """The keys that the file still names, of records that it no longer holds."""
    is_accounted: bool = False
    """Whether each record that the file had is either found or among the lost."""
    is_counted: bool = False
    """The same, as far as the pages tell, even if the log was damaged."""
    doubtful: set[str] = field(default_factory=set)
    """The keys of the carved and the lost records, bookkeeping included."""
    outbox: list[list[Any]] = field(default_factory=list)
    """In a shared store's copy, the rows of the outbox's tables."""


def find(image: Image) -> Found:
    """Only cells that a page in use points to, and loose records whose key the index still lists, so none deleted."""
    rows: dict[str, tuple[float, int, str]] = {}
    listed: dict[int, str] = {}
    unclean, total, outbox = list[bytes](), None, []
    for page in _pages_in_use(image):
        is_clean = page[0] == _TABLE_LEAF and any(page[3:5])
        for rowid, columns in _cells(image, page):
            match columns:
                case [str(key), 1, int(its_row)] if rowid is None and _KEY.fullmatch(key):
                    listed[its_row] = key
                case ["count", int(count)] if rowid is not None:
                    total = count
                case [None, str(key), _, time, *_, value] if rowid and len(columns) == _CACHE_COLUMNS:
                    if parsed(value) is None:
                        listed.setdefault(rowid, key if _KEY.fullmatch(key) else "")
                        is_clean = False
                    else:  # A broken log can leave two versions.
                        row = (time if isinstance(time, int | float) else 0, rowid, value)
                        rows[key] = max(row, rows.get(key, row))
                case [None, int(), str() | None] if rowid:
                    pass  # The change feed, which starts anew.
                case [str(), str() | None] | [str(), str() | None, 0 | 1] | [str(), _, str() | None, 0 | 1] if rowid:
                    outbox.append(columns)
                case _:
                    is_clean = False
        if not is_clean:
            unclean.append(page)
    rowids = {rowid for _, rowid, _ in rows.values()}
    missing = {key for rowid, key in listed.items() if key and rowid not in rowids and key not in rows}
    carved = {key: text for page in unclean if missing for key, text in _loose(page) if key in missing}
    return Found(
        records={key: text for key, (_, _, text) in rows.items()} | carved,
        carved=len(carved),
        lost=sorted(key for key in missing - carved.keys() if not key.startswith(tables.LOCAL)),
        is_accounted=total == len(rows) + len(missing) and not image.log_is_broken,
        is_counted=total == len(rows) + len(missing),
        doubtful=missing,
        outbox=outbox,
    )


def find_writes(image: Image) -> Found:
    """The same for the ledger. It keeps no count, so it is never accounted for, and every loose write is taken."""
    rows: dict[str, str] = {}
    loose: dict[str, str] = {}
    listed: set[str] = set()
    for page in _pages_in_use(image):
        loose.update(_loose(page, lambda data: f"{WRITE}{data.get('id')}"))
        for rowid, columns in _cells(image, page):
            match columns:
                case [str(key), value, *_] if _KEY.fullmatch(key):
                    listed.add(key)
                    # A broken log can leave two versions, and the one that holds the write is the safer.
                    if rowid and parsed(value) is not None and not _is_open(rows.get(key)):
                        rows[key] = value
    records = loose | rows
    lost = sorted(key for key in listed - records.keys() if key.startswith(WRITE))
    return Found(records=records, carved=len(records) - len(rows), lost=lost)


def _is_open(text: str | None) -> bool:
    return (parsed(text) or {}).get("state") in ("running", "unknown")


def _pages_in_use(image: Image) -> Iterator[bytes]:
    free, count = _free_pages(image), -(-len(image.data) // image.page_size)
    return (_page(image, number) for number in range(1, count + 1) if number not in free)


def _page(image: Image, number: int) -> bytes:
    size = image.page_size
    return bytes(image.data[max(number - 1, 0) * size : number * size]).ljust(size, b"\0")


def _free_pages(image: Image) -> set[int]:
    """We zero what we delete, but another program may not have. A list that does not add up is not believed."""
    trunk, total = struct.unpack_from(">2I", _page(image, 1), 32)
    free: set[int] = set()
    while trunk and trunk not in free:
        page = _page(image, trunk)
        following, count = struct.unpack_from(">2I", page)
        if count > len(page) // 4 - 2:
            return set()
        free |= {trunk, *struct.unpack_from(f">{count}I", page, 8)}
        trunk = following
    return free if len(free) <= total else set()


def _cells(image: Image, page: bytes) -> Iterator[tuple[int | None, list[Any]]]:
    """Each one's rowid, which is None in an index, and its columns, which are empty if it is damaged."""
    kind, count = page[0], int.from_bytes(page[3:5])
    pointers = 12 if kind == _INDEX_INTERIOR else 8
    if kind not in (_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR) or pointers + 2 * count > len(page):
        return
    for start in struct.unpack_from(f">{count}H", page, pointers):
        try:
            length, at = varint(page, start + 4 * (kind == _INDEX_INTERIOR))
            if kind == _TABLE_LEAF:
                rowid, at = varint(page, at)
                yield rowid, _columns(_payload(image, page, at, length))
            else:
                yield None, _columns(page[at : at + length])
        except (IndexError, struct.error):
            yield None, []


def _payload(image: Image, page: bytes, at: int, length: int) -> bytes:
    size = image.page_size
    if length <= size - 35:
        return page[at : at + length]
    if length > len(image.data):
        raise IndexError
    least = (size - 12) * 32 // 255 - 23
    local = least + (length - least) % (size - 4)
    local = local if local <= size - 35 else least
    parts, following = [page[at : at + local]], int.from_bytes(page[at + local : at + local + 4])
    for _ in range(local, length, size - 4):
        overflow = _page(image, following)
        parts.append(overflow[4:])
        if not (following := int.from_bytes(overflow[:4])):
            break
    return b"".join(parts)[:length]


def _columns(payload: bytes) -> list[Any]:
    end, at = varint(payload, 0)
    columns, start = list[Any](), end
    while at < end and len(columns) <= _CACHE_COLUMNS:
        kind, at = varint(payload, at)
        width = _WIDTHS[kind] if kind < len(_WIDTHS) else (kind - 12) // 2
        data, start = payload[start : start + width], start + width
        if kind > 12 and kind % 2:
            columns.append(data.decode("ascii", "replace"))
        elif kind == 7:
            columns.append(struct.unpack(">d", data)[0])
        else:
            columns.append(int.from_bytes(data, signed=True) if 0 < kind < 7 else {8: 0, 9: 1}.get(kind))
    return columns


def _loose(page: bytes, key_of: Callable[[Json], str] = transfer.key_of) -> Iterator[tuple[str, str]]:
    text, decoder = page.decode("ascii", "replace"), json.JSONDecoder()
    for match in _RECORD.finditer(text):
        with suppress(ValueError, RecursionError, RecordError):
            data, end = decoder.raw_decode(text, match.start())
            if parsed(record := text[match.start() : end]):
                yield key_of(data), record


# A copy of the store's files, byte for byte and damage included, from before a repair.

KEPT = 5


def back_up(store: Path, seconds: float) -> Path:
    """The files as they were at one moment. The folder gets its name only when it is whole."""
    with ExitStack() as stack:
        taken = {
            name: stack.enter_context(frozen(file, seconds))[0]
            for name in NAMES
            if (file := file_of(store, name)).exists()
        }
    folder = Backups(store).folder()
    draft = folder / f"{BACKUP}draft"
    shutil.rmtree(draft, ignore_errors=True)
    names = (each.name.removeprefix(BACKUP) for each in folder.glob(f"{BACKUP}*"))
    numbers = sorted(int(name) for name in names if name.isdecimal())
    try:
        draft.mkdir(mode=0o700)
        for name, snapshot in taken.items():
            copy = file_of(draft, name)
            copy.parent.mkdir(mode=0o700)
            for path, data in ((copy, snapshot.data), (beside(copy, "-wal"), snapshot.log)):
                if data or path == copy:
                    with replacing(path, mode=0o600) as handle:
                        handle.write(data)
        backup = draft.rename(folder / f"{BACKUP}{max(numbers, default=0) + 1}")
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for number in numbers[: 1 - KEPT]:
        shutil.rmtree(folder / f"{BACKUP}{number}", ignore_errors=True)
    return backup
