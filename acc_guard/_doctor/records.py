"""Judging one stored row, and mending it."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from acc_guard import _clock
from acc_guard._doctor.shapes import surely_fits
from acc_guard._errors import RecordError
from acc_guard._patterns import keys, transfer
from acc_guard._records import codec
from acc_guard._records.codec import FORMAT, Json, load, to_json
from acc_guard._records.pattern import pattern_id
from acc_guard._schemas import validator_of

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
    if key.startswith(keys.LOCAL) or is_newer(data):
        return None
    plain = keys.plain(key)
    by_key = "episode" if plain.startswith(keys.KEPT_EPISODES) else plain.partition("/")[0]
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
    is_scoped = key.startswith(keys.SCOPES)
    if is_scoped and keys.within(str(sound.get("scope")), keys.plain(key)) != key:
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
