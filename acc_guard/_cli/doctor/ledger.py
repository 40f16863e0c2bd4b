"""Finds and mends damaged records in the ledger of writes.

A write that cannot be read becomes unknown, so that its repeat is held.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from typing import Any

from acc_guard import _clock
from acc_guard._cli.doctor.records import WRITE, Repair, fixable, schema_faults
from acc_guard._failures.redact import printable
from acc_guard._records.call import ID_PATTERN, WriteRecord
from acc_guard._records.codec import FORMAT, Json, has_newer_format, to_json
from acc_guard._records.errors import RecordError
from acc_guard._store.writes import Transaction, WriteStore, parsed_write

Rows = Mapping[str, Any]
"""The stored texts, by key."""
Entries = dict[str, tuple[Json, float | None]]
"""Records by key, each with the time at which it expires."""

_SAME, _OPEN, _CALL = "same/", "open/", "call/"
PREFIXES = (WRITE, _SAME, _OPEN, _CALL)
_KEY = re.compile(f"{WRITE}{ID_PATTERN}")
_DAY_SECONDS = 86_400.0
_LOST = "(lost when the store was damaged)"


def ledger_repairs(store: WriteStore, rows: Rows) -> Iterator[Repair]:
    damaged = [key for key in sorted(rows) if _is_damaged(key, parsed_write(rows[key]))]
    entries = rebuilt(rows) if damaged else {}
    for key in damaged:
        if key.startswith((_SAME, _OPEN)):
            code, does = "write_index_damaged", "makes it again from the writes"
        else:
            code = "write_damaged"
            does = "keeps what can be read, and lists the write as unknown" if key in entries else "removes it"
        action = partial(_replace, store, key, rows[key], *entries.get(key, (None, None)))
        yield fixable("error", code, f"The ledger's record {printable(key)[:120]} is damaged.", does, action)


def rebuilt(rows: Rows, lost: Iterable[str] = ()) -> Entries:
    """Return a sound ledger with all that ``rows`` tell. ``lost`` has the keys of rows that are gone."""
    now = _clock.current.now().timestamp()
    stored = {key: parsed_write(text) for key, text in rows.items()}
    sound = {key: data for key, data in stored.items() if data is not None and not _is_damaged(key, data)}
    # The lists that lead to a write still tell its identity and its conversation when its own record is gone.
    leads: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for key, ends in sound.items():
        for id_, until in ends.items() if key.startswith((_SAME, _OPEN)) else ():
            if until > now:
                leads[WRITE + id_][key] = until
    names = sorted(filter(_KEY.fullmatch, {*stored, *lost, *leads}))
    writes = {key: sound.get(key) or _mended(key, stored.get(key) or {}, leads[key]) for key in names}
    ours = [WriteRecord.from_json(data) for data in writes.values() if not has_newer_format(data)]
    latest = max([now + _DAY_SECONDS, *(write.until for write in ours)])
    # The lists are made anew, since a write that none leads to would hold nothing.
    lists: defaultdict[str, Json] = defaultdict(dict)
    lists |= {key: dict(ends) for key, ends in sound.items() if key.startswith((_SAME, _OPEN)) and ends}
    entries: Entries = {key: (data, None) for key, data in writes.items()}
    for write in sorted(ours, key=lambda write: (write.is_open, write.at)):
        if not write.is_open:
            entries[WRITE + write.id] = (writes[WRITE + write.id], max(write.until, now + _DAY_SECONDS))
        for identity in write.identities if write.until > now else ():
            lists[_SAME + identity] = {write.id: write.until}
        for name in write.conversations if write.until > now and (write.is_open or write.was_held) else ():
            lists[_OPEN + name][write.id] = write.until
    entries |= {key: (ends, max(ends.values())) for key, ends in lists.items()}
    return entries | {key: (data, latest) for key, data in sound.items() if key.startswith(_CALL)}


def _is_damaged(key: str, data: Json | None) -> bool:
    if data is None:
        return True
    if key.startswith(WRITE):
        return not has_newer_format(data) and bool(_bad_fields_of_write(key, data))
    if key.startswith(_CALL):
        return not isinstance(data.get("conversation"), str)
    return key.startswith((_SAME, _OPEN)) and not all(type(until) in (int, float) for until in data.values())


def _bad_fields_of_write(key: str, data: Json) -> set[str]:
    bad = schema_faults(data, "write") | ({"id"} if key != f"{WRITE}{data.get('id')}" else set())
    try:
        datetime.fromisoformat(str(data.get("at")))  # The schema lets a thirteenth month through.
    except ValueError:
        bad.add("at")
    return bad


def _mended(key: str, data: Json, leads: Mapping[str, float]) -> Json:
    now, bad = _clock.current.now(), _bad_fields_of_write(key, data)
    defaults = {
        "record": "write",
        "format": FORMAT,
        "id": key.removeprefix(WRITE),
        **dict.fromkeys(("tool", "summary", "conversation"), _LOST),
        "at": to_json(now),
        "until": max(leads.values(), default=now.timestamp() + _DAY_SECONDS),
        "conversations": [lead.removeprefix(_OPEN) for lead in leads if lead.startswith(_OPEN)],
        "identities": [lead.removeprefix(_SAME) for lead in leads if lead.startswith(_SAME)],
    }
    kept = {name: value for name, value in data.items() if name not in bad}
    return defaults | kept | {"state": "unknown", "was_held": True, "released": False, "since": now.timestamp()}


def _replace(store: WriteStore, key: str, text: object, value: Json | None, expires: float | None) -> None:
    def work(file: Transaction) -> None:
        with suppress(RecordError):
            file.get(key)
        if file.read[key] == text:  # A worker may have replaced it since it was examined.
            file.put(key, value, expires)
            if value and key.startswith(WRITE):
                _list_as_open(file, WriteRecord.from_json(value))

    with closing(store):
        store.transact(work, durable=True)


def _list_as_open(file: Transaction, write: WriteRecord) -> None:
    for name in write.conversations:
        with suppress(RecordError, TypeError):  # A damaged list has a repair of its own.
            ends = {**(file.get(_OPEN + name) or {}), write.id: write.until}
            file.put(_OPEN + name, ends, max(ends.values()))
