"""Judging one stored row, and mending it."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import datetime
from functools import cache, partial, reduce
from typing import Any, NamedTuple

from acc_guard import _clock
from acc_guard._failures.redact import printable
from acc_guard._memory import tables, transfer
from acc_guard._records import codec
from acc_guard._records.codec import FORMAT, Json, load, to_json
from acc_guard._records.errors import RecordError
from acc_guard._records.pattern import pattern_id
from acc_guard._records.verdict import Finding, Level
from acc_guard._records.write import ID_PATTERN, WriteRecord
from acc_guard._schemas import validator_of
from acc_guard._store.writes import Transaction, WriteStore

# A quick test that a record fits its schema. jsonschema takes most of a millisecond for each.

_Test = Callable[[Any], bool]
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}
_REMARKS = ("$schema", "$comment", "title", "description", "examples", "default")


@cache
def surely_fits(kind: str) -> _Test:
    """False also for what it cannot tell, so jsonschema has the last word on each fault."""
    return _compiled(validator_of(kind).schema)


def _compiled(schema: Any) -> _Test:
    if not isinstance(schema, dict):
        return lambda _: schema is True
    tests = [_keyword(name, rule) for name, rule in schema.items() if name not in _REMARKS]
    return reduce(_both, tests) if tests else lambda _: True


def _both(first: _Test, second: _Test) -> _Test:
    return lambda value: first(value) and second(value)


def _keyword(name: str, rule: Any) -> _Test:
    match name:
        case "type":
            types = {kind for each in ([rule] if isinstance(rule, str) else rule) for kind in _TYPES[each]}
            return lambda value: type(value) in types
        case "const" | "enum":
            allowed = rule if name == "enum" else [rule]
            return lambda value: isinstance(value, str) and value in allowed
        case "pattern":
            search = re.compile(rule).search
            return lambda value: not isinstance(value, str) or bool(search(value))
        case "minimum":
            return lambda value: not isinstance(value, int | float) or value >= rule
        case "minLength" | "minItems":
            return lambda value: not isinstance(value, str | list) or len(value) >= rule
        case "required":
            return lambda value: not isinstance(value, dict) or value.keys() >= set(rule)
        case "items":
            item = _compiled(rule)
            return lambda value: not isinstance(value, list) or all(map(item, value))
        case "additionalProperties" if rule is not False:
            # It also tests the named properties, which can only make it less sure.
            value_of = _compiled(rule)
            return lambda value: not isinstance(value, dict) or all(map(value_of, value.values()))
        case "properties":
            parts = {field: _compiled(part) for field, part in rule.items()}
            return lambda value: (
                not isinstance(value, dict) or all(parts[field](value[field]) for field in value if field in parts)
            )
    return lambda _: False


# A finding with its cure.

FIX = "Run `acc-guard doctor --fix`, which"


class Repair(NamedTuple):
    finding: Finding
    cure: Callable[[], object] | None = None


def curable(level: Level, code: str, message: str, does: str, cure: Callable[[], object]) -> Repair:
    return Repair(Finding(level, code, message, f"{FIX} {does}."), cure)


# Judging one stored row, and mending it.

_TIMES = ("at", "updated", "last_seen", "first_seen", "created_at")
_BLANKS = {"task": "", "example": "", "signature_version": 0, "category": "unknown", "count": 1, "format": FORMAT}


class Fault(NamedTuple):
    code: str
    detail: str
    """Names fields, and quotes no value."""


def _refuse(constant: str) -> None:
    raise ValueError(constant)


_decode = json.JSONDecoder(parse_constant=_refuse).decode


def parsed(text: object) -> Json | None:
    """None unless it is a JSON object."""
    try:
        data = _decode(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict) else None


def is_newer(data: Json) -> bool:
    return type(data.get("format")) is int and data["format"] > FORMAT


def kind_of(key: str, data: Json) -> str | None:
    """None for what is not ours to judge: bookkeeping, a newer format, or a kind that a newer release has added."""
    if key.startswith(tables.LOCAL) or is_newer(data):
        return None
    plain = tables.plain(key)
    by_key = "episode" if plain.startswith(tables.KEPT_EPISODES) else plain.partition("/")[0]
    return next((kind for kind in (codec.kind_of(data), by_key) if kind in transfer.KINDS), None)


def fault_of(key: str, data: Json, kind: str, file_name: str) -> Fault | None:
    if fields := _bad_fields(data, kind):
        return Fault("record_malformed", f"does not fit its schema in {', '.join(sorted(fields))}")
    if key != transfer.key_of(data) or (file_name == "episodes") != (kind in ("episode", "delivery")):
        return Fault("record_misplaced", "lies under a key that is not its own")
    return None


def mended(key: str, data: Json, kind: str) -> Json | None:
    """With each bad field made from what is sound, or else left out. None if it cannot do without one."""
    bad = _bad_fields(data, kind)
    sound = {name: value for name, value in data.items() if name not in bad}
    time = next((sound[name] for name in _TIMES if name in sound), to_json(_clock.current.now()))
    is_scoped = key.startswith(tables.SCOPES)
    if is_scoped and tables.within(str(sound.get("scope")), tables.plain(key)) != key:
        return None  # It no longer says whose it is, and must not become another's.
    stand_ins = {
        "record": codec.SCOPED + kind if is_scoped else kind,
        "id": key.rpartition("/")[2],
        **dict.fromkeys(_TIMES, time),
        **_BLANKS,
    }
    if kind == "pattern" and isinstance(sound.get("signature"), str):
        stand_ins["id"] = pattern_id(sound.get("tool"), sound["signature"])
    result = sound | {name: stand_ins[name] for name in bad if name in stand_ins}
    return None if _bad_fields(result, kind) else result


def misfits(data: Json, kind: str) -> set[str]:
    """Return the fields that are missing or do not fit the schema."""
    bad: set[str] = set()
    if not surely_fits(kind)(data):
        for error in validator_of(kind).iter_errors(data):
            required: Any = error.validator_value if error.validator == "required" else ["record"]
            bad |= {str(error.path[0])} if error.path else set(required) - data.keys() or {"record"}
    return bad


def _bad_fields(data: Json, kind: str) -> set[str]:
    bad = misfits(data, kind)
    if bad or not _loads(data, kind):
        # The schema lets a thirteenth month or a count of 3.0 through.
        return bad | {name for name in data if _is_unreadable(name, data, kind)} or {"record"}
    if kind == "pattern" and data["id"] != pattern_id(data.get("tool"), data["signature"]):
        return {"id"}
    return set()


def _loads(data: Json, kind: str) -> bool:
    with suppress(RecordError):
        load(transfer.KINDS[kind], data)
        return bool(transfer.key_of(data))
    return False


def _is_unreadable(name: str, data: Json, kind: str) -> bool:
    """Alone, a field that can be read fails only for want of the others."""
    try:
        load(transfer.KINDS[kind], {name: data[name]})
    except RecordError as error:
        return "missing" not in str(error)
    return False


# The records of the ledger of writes. A write that cannot be read becomes unknown, so that its repeat is held.

Rows = Mapping[str, Any]
"""The stored texts, by key."""
Entries = dict[str, tuple[Json, float | None]]
"""Records by key, each with the time at which it expires."""

WRITE, _SAME, _OPEN, _CALL = PREFIXES = ("write/", "same/", "open/", "call/")
_KEY = re.compile(f"{WRITE}{ID_PATTERN}")
_DAY_SECONDS = 86_400.0
_LOST = "(lost when the store was damaged)"


def ailments(store: WriteStore, rows: Rows) -> Iterator[Repair]:
    damaged = [key for key in sorted(rows) if _is_damaged(key, parsed(rows[key]))]
    entries = rebuilt(rows) if damaged else {}
    for key in damaged:
        if key.startswith((_SAME, _OPEN)):
            code, does = "write_index_damaged", "makes it again from the writes"
        else:
            code = "write_damaged"
            does = "keeps what can be read, and lists the write as unknown" if key in entries else "removes it"
        cure = partial(_replace, store, key, rows[key], *entries.get(key, (None, None)))
        yield curable("error", code, f"The ledger's record {printable(key)[:120]} is damaged.", does, cure)


def rebuilt(rows: Rows, lost: Iterable[str] = ()) -> Entries:
    """Return a sound ledger with all that ``rows`` tell. ``lost`` has the keys of rows that are gone."""
    now = _clock.current.now().timestamp()
    stored = {key: parsed(text) for key, text in rows.items()}
    sound = {key: data for key, data in stored.items() if data is not None and not _is_damaged(key, data)}
    # The lists that lead to a write still tell its identity and its conversation when its own record is gone.
    leads: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for key, ends in sound.items():
        for id_, until in ends.items() if key.startswith((_SAME, _OPEN)) else ():
            if until > now:
                leads[WRITE + id_][key] = until
    names = sorted(filter(_KEY.fullmatch, {*stored, *lost, *leads}))
    writes = {key: sound.get(key) or _mended(key, stored.get(key) or {}, leads[key]) for key in names}
    ours = [WriteRecord.from_json(data) for data in writes.values() if not is_newer(data)]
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
        return not is_newer(data) and bool(_writes_bad_fields(key, data))
    if key.startswith(_CALL):
        return not isinstance(data.get("conversation"), str)
    return key.startswith((_SAME, _OPEN)) and not all(type(until) in (int, float) for until in data.values())


def _writes_bad_fields(key: str, data: Json) -> set[str]:
    bad = misfits(data, "write") | ({"id"} if key != f"{WRITE}{data.get('id')}" else set())
    try:
        datetime.fromisoformat(str(data.get("at")))  # The schema lets a thirteenth month through.
    except ValueError:
        bad.add("at")
    return bad


def _mended(key: str, data: Json, leads: Mapping[str, float]) -> Json:
    now, bad = _clock.current.now(), _writes_bad_fields(key, data)
    stand_ins = {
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
    return stand_ins | kept | {"state": "unknown", "was_held": True, "released": False, "since": now.timestamp()}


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
        with suppress(RecordError, TypeError):  # A damaged list has a cure of its own.
            ends = {**(file.get(_OPEN + name) or {}), write.id: write.until}
            file.put(_OPEN + name, ends, max(ends.values()))
