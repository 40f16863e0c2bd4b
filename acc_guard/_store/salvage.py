"""Replaces a damaged file of the store by a new one with all that can still be read.

Records are read page by page, with no help from the file's header or its trees. Writers wait meanwhile, and then go on
in the new file. A salvage that is killed at any point leaves either the old file or the new one.

Free pages are not read, so deleted records stay deleted. A record that lies loose on a damaged page is taken only if
the index still lists its key, and it may be an earlier version. Damage to the log's last commit looks like an
unfinished write, and is not reported.
"""

import json
import os
import re
import shutil
import stat
import struct
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from acc_guard._records.codec import Json, parsed
from acc_guard._records.errors import RecordError
from acc_guard._store import writes
from acc_guard._store.base import FILES
from acc_guard._store.database import DAMAGE_MARK
from acc_guard._store.disk import DiskStore, Transaction, varint
from acc_guard._store.merging import change_time
from acc_guard._store.raw_files import (
    Image,
    Unsound,
    back_up,
    beside,
    file_of,
    frozen,
    image_of,
    rows_in,
)
from acc_guard._store.shared import outbox

_SCRATCH = "salvage.tmp"
_LINGER_SECONDS = 0.25


KeyOf = Callable[[Json], str]
RebuildLedger = Callable[[Mapping[str, str], Iterable[str]], Mapping[str, tuple[Json, float | None]]]
"""Makes a sound ledger, with each record's time of expiry, from the found texts and the lost keys."""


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


def salvage_records(file: Path, seconds: float, *, key_of: KeyOf | None, is_copy: bool) -> Found:
    """Replace a file of records or episodes. With ``key_of``, records that lie loose on damaged pages are saved too."""

    def fill(found: Found, new: Transaction) -> None:
        for key in sorted(found.records):
            new.put(key, found.records[key])
        if is_copy:
            _add_outbox(new, found)

    new = DiskStore(file.with_name(_SCRATCH), file.parent.name, timeout=0)
    return _replace(file, seconds, partial(find_records, key_of=key_of), new, fill)


def salvage_ledger(file: Path, seconds: float, rebuild: RebuildLedger) -> Found:
    def fill(found: Found, new: writes.Transaction) -> None:
        for key, (data, expires) in rebuild(found.records, found.lost).items():
            new.put(key, data, expires)

    return _replace(file, seconds, _find_writes, writes.DiskWrites(file.with_name(_SCRATCH), timeout=0), fill)


def salvage_copy(folder: Path, seconds: float) -> None:
    """Back up and replace the damaged files of a shared store's copy. Its replica runs this as a process of its own.

    Loose records are not looked for, since the server sends them again. The ledger is left to a person, since it may
    hold writes that no server knows.
    """
    if damaged := [file for name in FILES if _is_damaged(file := file_of(folder, name), seconds)]:
        back_up(folder, seconds)
    for file in damaged:
        salvage_records(file, seconds, key_of=None, is_copy=True)
    (folder / DAMAGE_MARK).unlink(missing_ok=True)


def _is_damaged(file: Path, seconds: float) -> bool:
    try:
        with suppress(OSError):
            rows_in(file, seconds)
    except Unsound:
        return True
    return False


def _replace(
    file: Path,
    seconds: float,
    find: Callable[[Image], Found],
    store: DiskStore | writes.DiskWrites,
    fill: Callable[[Found, Any], None],
) -> Found:
    """Fill ``store``, which lies in a scratch folder, with what the file still holds, and move it into place."""
    new = file_of(scratch := file.with_name(_SCRATCH), file.parent.name)
    with frozen(file, seconds) as (snapshot, old):
        found = find(image := image_of(snapshot))
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            with closing(store):
                store.transact(partial(fill, found))
                store.empty_log()  # Closing would do it too, but says nothing when the disk is full.
            _copy_access(os.fstat(old.fileno()), new)
            _fold_log(image, old)
            if sys.platform == "win32":
                old.close()
            # SQLite finds these by name, and would apply the old file's log to the new one.
            for suffix in ("-wal", "-shm", "-journal"):
                beside(file, suffix).unlink(missing_ok=True)
            new.replace(file)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        # A writer that has just seen the old file in place must still find it locked, and so look again.
        time.sleep(_LINGER_SECONDS)
    return found


def _add_outbox(new: Transaction, found: Found) -> None:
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
    deleted = [row for row in found.outbox if len(row) == 2 and "/" in row[0]]
    outbox.set_up(new.connection)
    new.connection.executemany("INSERT OR IGNORE INTO Unsent VALUES (?, ?, 0)", unsent)
    new.connection.executemany("INSERT OR IGNORE INTO Sending VALUES (?, ?, ?, 0)", sending)
    new.connection.executemany("INSERT OR IGNORE INTO Deleted VALUES (?, ?)", deleted)
    outbox.note(new, **place | {"stale": "yes"})


def _is_change(base: str | None, mine: str | None) -> bool:
    """Return whether this is a change to send. A damaged file can yield a version that is older than its base."""
    old, own = parsed(base), parsed(mine)
    if (base is None) != (old is None) or (mine is None) != (own is None):
        return False
    return not (old and own) or change_time(own) >= change_time(old)


def _copy_access(like: os.stat_result, new: Path) -> None:
    with suppress(OSError, AttributeError):  # Root may be repairing another user's store.
        os.chown(new, like.st_uid, like.st_gid)
    new.chmod(stat.S_IMODE(like.st_mode))


def _fold_log(image: Image, old: BinaryIO) -> None:
    """Write the log into the old file, so that it is whole if the process is killed before it is replaced."""
    size = image.page_size
    for number in sorted(image.logged):
        old.seek((number - 1) * size)
        old.write(image.data[(number - 1) * size : number * size])
    if image.logged:
        old.truncate(len(image.data))
        old.flush()
        os.fsync(old.fileno())


# Reading records out of a damaged database, page by page. See "Database File Format" at sqlite.org.

_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR = 13, 10, 2
_CACHE_COLUMNS = 12
_WIDTHS = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)
_KEY = re.compile(r"[a-z]+/[ -~]+")
_RECORD = re.compile(r'\{"record":"')


def find_records(image: Image, key_of: KeyOf | None) -> Found:
    """Return the cells that pages in use point to, and loose records that the index still lists, so none deleted."""
    rows: dict[str, tuple[float, int, str]] = {}
    listed: dict[int, str] = {}
    unclean, total, outbox_rows = list[bytes](), None, []
    for page in _pages_in_use(image):
        is_clean = page[0] == _TABLE_LEAF and any(page[3:5])
        for rowid, columns in _cells(image, page):
            match columns:
                case [str(key), 1, int(its_row)] if rowid is None and _KEY.fullmatch(key):
                    listed[its_row] = key
                case ["count", int(count)] if rowid is not None:
                    total = count
                case [None, str(key), _, stored_at, *_, value] if rowid and len(columns) == _CACHE_COLUMNS:
                    if parsed(value) is None:
                        listed.setdefault(rowid, key if _KEY.fullmatch(key) else "")
                        is_clean = False
                    else:  # A broken log can leave two versions.
                        row = (stored_at if isinstance(stored_at, int | float) else 0, rowid, value)
                        rows[key] = max(row, rows.get(key, row))
                case [None, int(), str() | None] if rowid:
                    pass  # The change feed, which starts anew.
                case [str(), str() | None] | [str(), str() | None, 0 | 1] | [str(), _, str() | None, 0 | 1] if rowid:
                    outbox_rows.append(columns)
                case _:
                    is_clean = False
        if not is_clean:
            unclean.append(page)
    rowids = {rowid for _, rowid, _ in rows.values()}
    missing = {key for rowid, key in listed.items() if key and rowid not in rowids and key not in rows}
    loose = (each for page in unclean if missing and key_of for each in _loose(page, key_of))
    carved = {key: text for key, text in loose if key in missing and parsed(text)}
    return Found(
        records={key: text for key, (_, _, text) in rows.items()} | carved,
        carved=len(carved),
        lost=sorted(key for key in missing - carved.keys() if not key.startswith("local/")),
        is_accounted=total == len(rows) + len(missing) and not image.log_is_broken,
        is_counted=total == len(rows) + len(missing),
        doubtful=missing,
        outbox=outbox_rows,
    )


def _find_writes(image: Image) -> Found:
    """Return the ledger's records. It keeps no count, so it is never accounted for, and every loose write is taken."""
    rows: dict[str, str] = {}
    loose: dict[str, str] = {}
    listed: set[str] = set()
    for page in _pages_in_use(image):
        loose.update(_loose(page, lambda data: f"write/{data.get('id')}"))
        for rowid, columns in _cells(image, page):
            match columns:
                case [str(key), value, *_] if _KEY.fullmatch(key):
                    listed.add(key)
                    # A broken log can leave two versions, and the one that holds the write is the safer.
                    if rowid and writes.parsed_write(value) is not None and not _is_open(rows.get(key)):
                        rows[key] = value
    records = loose | rows
    lost = sorted(key for key in listed - records.keys() if key.startswith("write/"))
    return Found(records=records, carved=len(records) - len(rows), lost=lost)


def _is_open(text: str | None) -> bool:
    return (writes.parsed_write(text) or {}).get("state") in ("running", "unknown")


def _pages_in_use(image: Image) -> Iterator[bytes]:
    free, count = _free_pages(image), -(-len(image.data) // image.page_size)
    return (_page(image, number) for number in range(1, count + 1) if number not in free)


def _page(image: Image, number: int) -> bytes:
    size = image.page_size
    return bytes(image.data[max(number - 1, 0) * size : number * size]).ljust(size, b"\0")


def _free_pages(image: Image) -> set[int]:
    """Return the unused pages, which another program may not have zeroed. A list that does not add up is ignored."""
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
    """Yield each cell's rowid, which is None in an index, and its columns, which are empty if it is damaged."""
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


def _loose(page: bytes, key_of: KeyOf) -> Iterator[tuple[str, str]]:
    text, decoder = page.decode("ascii", "replace"), json.JSONDecoder()
    for match in _RECORD.finditer(text):
        with suppress(ValueError, RecursionError, RecordError):
            data, end = decoder.raw_decode(text, match.start())
            yield key_of(data), text[match.start() : end]
