"""Judges one stored record against its schema and its key, and mends it where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import fastjsonschema

from acc_guard import _clock
from acc_guard._memory import tables, transfer
from acc_guard._records import codec
from acc_guard._records.codec import FORMAT, Json, has_newer_format, load, to_json
from acc_guard._records.errors import RecordError
from acc_guard._records.pattern import pattern_id
from acc_guard._records.verdict import Finding, Level
from acc_guard._schemas import validator_of

WRITE = "write/"
_TIMES = ("at", "updated", "last_seen", "first_seen", "created_at")
_BLANKS = {"task": "", "example": "", "signature_version": 0, "category": "unknown", "count": 1, "format": FORMAT}


class Repair(NamedTuple):
    """Represents a finding, with the action that ``--fix`` takes on it, if there is one."""

    finding: Finding
    action: Callable[[], object] | None = None


def fixable(level: Level, code: str, message: str, does: str, action: Callable[[], object]) -> Repair:
    return Repair(Finding(level, code, message, f"Run `acc-guard doctor --fix`, which {does}."), action)


class Fault(NamedTuple):
    code: str
    detail: str
    """This names fields, and quotes no value."""


def kind_to_check(key: str, data: Json) -> str | None:
    """Return None for what is not ours to judge: bookkeeping, a newer format, or a kind of a newer release."""
    if key.startswith(tables.LOCAL) or has_newer_format(data):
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
    """Return the record with each bad field made from what is sound, or left out. Return None if one is essential."""
    bad = _bad_fields(data, kind)
    sound = {name: value for name, value in data.items() if name not in bad}
    time = next((sound[name] for name in _TIMES if name in sound), to_json(_clock.current.now()))
    is_scoped = key.startswith(tables.SCOPES)
    if is_scoped and tables.within(str(sound.get("scope")), tables.plain(key)) != key:
        return None  # It no longer says whose it is, and must not become another's.
    defaults = {
        "record": codec.SCOPED + kind if is_scoped else kind,
        "id": key.rpartition("/")[2],
        **dict.fromkeys(_TIMES, time),
        **_BLANKS,
    }
    if kind == "pattern" and isinstance(sound.get("signature"), str):
        defaults["id"] = pattern_id(sound.get("tool"), sound["signature"])
    result = sound | {name: defaults[name] for name in bad if name in defaults}
    return None if _bad_fields(result, kind) else result


def schema_faults(data: Json, kind: str) -> set[str]:
    """Return the fields that are missing or do not fit the schema."""
    bad: set[str] = set()
    try:
        _quick_validator(kind)(data)
    except fastjsonschema.JsonSchemaException:
        for error in validator_of(kind).iter_errors(data):
            required: Any = error.validator_value if error.validator == "required" else ["record"]
            bad |= {str(error.path[0])} if error.path else set(required) - data.keys() or {"record"}
    return bad


@cache
def _quick_validator(kind: str) -> Any:
    """Compile a schema, since jsonschema takes most of a millisecond for each record. That still names the faults."""
    schema: Any = validator_of(kind).schema
    return fastjsonschema.compile(schema, use_default=False, use_formats=False)


def _bad_fields(data: Json, kind: str) -> set[str]:
    bad = schema_faults(data, kind)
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
    """Return whether the field cannot be loaded. Alone, a sound field fails only for want of the others."""
    try:
        load(transfer.KINDS[kind], {name: data[name]})
    except RecordError as error:
        return "missing" not in str(error)
    return False
