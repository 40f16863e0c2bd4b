"""The database that a file and its write-ahead log make together, and whether SQLite finds it sound."""

import sqlite3
import struct
import sys
from contextlib import closing
from typing import Any, NamedTuple

from acc_guard._doctor.files import Snapshot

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
