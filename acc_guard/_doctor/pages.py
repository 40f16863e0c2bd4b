"""Reading records out of a damaged database, page by page, with no help from its header or its trees.

See "Database File Format" at sqlite.org.
"""

import json
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from acc_guard._doctor.image import Image
from acc_guard._doctor.records import parsed
from acc_guard._doctor.writes import WRITE
from acc_guard._errors import RecordError
from acc_guard._patterns import keys, transfer
from acc_guard._records.codec import Json
from acc_guard._store.varint import varint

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
        lost=sorted(key for key in missing - carved.keys() if not key.startswith(keys.LOCAL)),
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
