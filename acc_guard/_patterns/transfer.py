"""Moving records between stores.

All of it works on the stored JSON: loading and dumping a record would lose what only a newer release knows.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import fields
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from acc_guard._errors import RecordError, StoreError
from acc_guard._failures.redact import REDACTED, is_secret_name, redact
from acc_guard._patterns import keys
from acc_guard._patterns.ledger import RECENT, Ledger
from acc_guard._records.codec import FORMAT, Json, load
from acc_guard._records.delivery import Delivery
from acc_guard._records.episode import Episode
from acc_guard._records.fix import VALUE_CHANGES, Fix
from acc_guard._records.pattern import Pattern, pattern_id
from acc_guard._schemas import first_problem

Arrival = Literal["added", "merged", "unchanged"]

KINDS: dict[str, type] = {"pattern": Pattern, "fix": Fix, "episode": Episode, "delivery": Delivery}
_SHORT = 500
_ID = re.compile(r"[0-9A-Za-z-]{1,64}")
# Keys and look-ups are made of these, so a change would turn the record into another.
_NAMES = frozenset({"id", "tool", "signature", "agent", "task", "episodes", "parameters"})


def exported(ledger: Ledger, on_damage: Callable[[StoreError], None]) -> Iterator[tuple[str, str]]:
    """Each record's kind and stored text, in key order. A damaged one is left out, or no import would take the rest."""
    for store in (ledger.records, ledger.history):
        for key, data in store.scan(""):
            kind = key.partition("/")[0]
            try:
                if kind in KINDS:
                    _check_stored(key, data)
                yield kind, json.dumps(data, separators=(",", ":"), allow_nan=False)
            except (RecordError, ValueError) as error:
                on_damage(RecordError(f"{key}: {error}"))


def admit(data: Any) -> Json:
    """A line's record as it may be stored, without secrets. Raises RecordError with the reason why it may not."""
    if not isinstance(data, dict) or not isinstance(data.get("record"), str):
        raise RecordError('not an acc-guard export, in which each line is an object with a "record" field')
    if data["record"] not in KINDS:
        raise RecordError(f"record: must be one of {', '.join(KINDS)}; another kind needs a newer acc-guard")
    if not _is_newer(data):
        if problem := first_problem(data["record"], data):
            raise RecordError(problem)
        # JSON Schema takes 3.0 for an integer, and data tools write it so.
        whole = {"format", *(field.name for field in fields(KINDS[data["record"]]) if field.type is int)}
        data = data | {name: int(data[name]) for name in whole & data.keys()}
    _check_stored(_key(data), data)
    return _without_secrets(data)


def receive(ledger: Ledger, record: Json, *, dry_run: bool) -> Arrival:
    """Store an admitted record. Raises RecordError when it cannot be merged with the one that is there."""
    store = ledger.history if record["record"] in ("episode", "delivery") else ledger.records
    key = _key(record)
    stored = store.get(key)
    if _merged(key, stored, record) == stored:
        return "unchanged"
    if not dry_run:
        # Merged afresh, since an agent may have counted meanwhile.
        store.update(key, lambda current: _merged(key, current, record))
    return "added" if stored is None else "merged"


def _is_newer(data: Json) -> bool:
    return isinstance(data.get("format"), int) and data["format"] > FORMAT


def _key(data: Json) -> str:
    id_ = data.get("id")
    if not isinstance(id_, str) or not _ID.fullmatch(id_):
        raise RecordError("id: must be letters, digits and hyphens")
    match data.get("record"), data.get("tool"):
        case "pattern", _:
            return keys.PATTERNS + id_
        case "episode", _:
            return keys.EPISODES + id_
        case "delivery", _:
            return keys.DELIVERIES + id_
        case "fix", str(tool):
            return keys.fixes_of(tool) + id_
    raise RecordError("it does not say what it is a record of")


def _check_stored(key: str, data: Json) -> None:
    if _key(data) != key:
        raise RecordError("its id or tool does not match its key")
    if _is_newer(data):
        return
    record: object = load(KINDS[data["record"]], data)
    if isinstance(record, Pattern) and record.id != (expected := pattern_id(record.tool, record.signature)):
        raise RecordError(f"id: does not match the pattern's tool and signature, whose id is {expected}")


def _without_secrets(data: Json) -> Json:
    safe = {_text(name): value if name in _NAMES else _redacted(value, name) for name, value in data.items()}
    if data["record"] != "fix" or _is_newer(data):
        return safe
    for given, change in zip(data["changes"], safe["changes"], strict=True):
        if change["op"] in VALUE_CHANGES:
            change |= {side: _redacted(given[side], given.get("name", "")) for side in given.keys() & {"value", "old"}}
        if change != given:
            # Applying it would send the word REDACTED to the tool.
            change["exact"] = safe["approved"] = False
    return safe


def _redacted(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return {_text(key): _redacted(item, name if is_secret_name(name) else key) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, name) for item in value]
    if value is None or isinstance(value, bool) or str(value).upper() in ("", REDACTED):
        return value
    if is_secret_name(name):
        return REDACTED
    return _text(value) if isinstance(value, str) else value


def _text(text: str) -> str:
    return _short_text(text) if len(text) <= _SHORT else redact(text, limit=sys.maxsize)


@lru_cache(maxsize=4096)
def _short_text(text: str) -> str:
    """Redacting is most of an import's work, and field names and errors repeat from line to line."""
    return redact(text)


def _merged(key: str, stored: Json | None, new: Json) -> Json:
    if stored is None or stored == new:
        return stored or new
    if _is_newer(stored) or _is_newer(new):
        raise RecordError("one of the two has a newer format; upgrade acc-guard to merge them")
    _check_stored(key, stored)
    if new["record"] == "episode":
        return stored
    if new["record"] == "delivery":
        return min(stored, new, key=lambda delivery: _time(delivery["at"]))
    return _merged_pattern(stored, new) if new["record"] == "pattern" else _merged_fix(stored, new)


def _merged_pattern(stored: Json, new: Json) -> Json:
    earlier, later = _in_order(stored, new, "last_seen")
    contexts = [text for text in earlier.get("contexts", ()) if text not in later.get("contexts", ())]
    return _combined(
        earlier,
        later,
        ("count", "healed", "escalated", "refused"),
        example=stored["example"],
        first_seen=min(stored["first_seen"], new["first_seen"], key=_time),
        mitigation=later.get("mitigation") or earlier.get("mitigation"),
        contexts=[*contexts, *later.get("contexts", ())][-RECENT:],
        episodes=sorted({*stored.get("episodes", ()), *new.get("episodes", ())})[-RECENT:],
    )


def _merged_fix(stored: Json, new: Json) -> Json:
    if load(Fix, stored).changes != load(Fix, new).changes:
        raise RecordError("the stored fix with this id makes other changes")
    earlier, later = _in_order(stored, new, "updated")
    revoked = any(fix.get("revoked") for fix in (stored, new))
    # An approval holds only for the parameters that the tool had when it was given.
    approved = any(fix.get("approved") and fix.get("parameters") == later.get("parameters") for fix in (stored, new))
    return _combined(earlier, later, ("wins", "losses"), revoked=revoked, approved=approved and not revoked)


def _combined(earlier: Json, later: Json, counts: tuple[str, ...], **settled: Any) -> Json:
    """The higher of each count, never the sum: the two may have counted the same failures."""
    merged = {**earlier, **later}
    settled |= {name: max(earlier.get(name, 0), later.get(name, 0)) for name in counts}
    return merged | {name: value for name, value in settled.items() if name in merged}


def _in_order(stored: Json, new: Json, field: str) -> tuple[Json, Json]:
    """On a tie the stored record counts as the later, which makes a second import change nothing."""
    is_later = not stored.get(field) or _time(new[field]) > _time(stored[field])
    return (stored, new) if is_later else (new, stored)


def _time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
