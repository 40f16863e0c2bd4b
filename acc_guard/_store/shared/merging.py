"""Joining two changes of one record, each made from the same base. Counts add up, so none is lost or doubled."""

import json
from collections.abc import Mapping
from typing import Any

from acc_guard._records.codec import FORMAT, Json, kind_of
from acc_guard._records.pattern import RECENT

# A field that counts something must be listed here, or the later of two changes replaces the other.
COUNTERS = {
    "pattern": ("count", "healed", "escalated", "refused"),
    "fix": ("wins", "losses"),
    "rule": ("passes", "blocked"),
    "episode": ("repeats",),
    "trace": ("accesses",),
    "growth": ("activity",),
}
_LATEST_FEW = frozenset({"contexts", "episodes"})
_SETS = _LATEST_FEW | {"tags", "sources", "merged", "conflicts", "links", "counted", "public", "private"}
_TABLES = frozenset({"counted", "carried", "data", "notes"})
_EARLIEST = frozenset({"first_seen", "at", "date"})
_GREATEST = frozenset({"last_seen", "updated", "regressions", "accessed_at", "matched_at", "flagged_at"})
_NO_WORDS: Json = {"example": "", "next_action": "", "mitigation": None, "proposal": None, "failed_lesson": None}
_STAMPS = ("last_seen", "updated", "created_at")


def merged(base: str | None, mine: str | None, theirs: str | None) -> str | None:
    """Each is a record's text, or None for no record."""
    old, own, other = map(parsed, (base, mine, theirs))
    # Damage on this machine must not spread, and nor must its repair.
    if mine == base or (mine is not None and own is None) or (base is not None and old is None and other):
        return theirs
    if other is not None and _is_newer(other):
        return theirs if mine is not None else None
    if theirs == base or (theirs is not None and other is None):
        return mine
    record = _joined(old or {}, own, other) if own and other else _since_forgotten(old or {}, own or other or {})
    return None if record is None else _text(record)


def restored(known: str | None, born: str | None, theirs: str | None, *, is_changed: bool) -> str | None:
    """Return what a server that has lost data should have. Doing it twice changes nothing.

    ``known`` is what it was known to have, or None if the record that was ``born`` then had been deleted.
    ``is_changed`` says that the server's has been written or deleted since.
    """
    own, other = parsed(known), parsed(theirs)
    if known is None:
        return theirs if is_changed and (not born or birth_of(theirs) != born) else None
    if own is None or not is_changed:
        return theirs if own is None else known
    if other is None or own == other or _is_newer(other) or _is_newer(own):
        return theirs
    record = _fields({}, own, other, mine_is_later=stamp_of(own) > stamp_of(other))
    for name in _counters(own):
        record[name] = _greater(own.get(name), other.get(name))
    if record.get("revoked"):
        record["approved"] = False
    return _text(record)


def birth_of(text: str | None) -> str:
    record = parsed(text) or {}
    return next((str(record[name]) for name in ("first_seen", "created_at", "at") if name in record), "")


def stamp_of(record: Json) -> str:
    """When it was last changed, as far as it says."""
    return next((str(record[name] or "") for name in _STAMPS if name in record), "")


def _counters(record: Json) -> tuple[str, ...]:
    """A scope's part of a pattern holds only words, and its numbers are never read."""
    return () if record.get("record") == "scoped_pattern" else COUNTERS.get(kind_of(record), ())


def _is_newer(record: Json) -> bool:
    return not isinstance(version := record.get("format", FORMAT), int) or version > FORMAT


def _text(record: Json) -> str:
    return json.dumps(record, separators=(",", ":"))


def parsed(text: str | None) -> Json | None:
    try:
        value = None if text is None else json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _since_forgotten(base: Json, mine: Json) -> Json | None:
    """What one side has removed stays so, but a failure that came again counts, without the old words."""
    if mine.get("record") != "pattern":
        return None
    counts = {name: _added(base.get(name), mine.get(name), 0) for name in COUNTERS["pattern"]}
    news = {name: _united(base.get(name), mine.get(name), []) for name in _LATEST_FEW}
    fresh = {**_NO_WORDS, "carried": {}, "first_seen": mine.get("last_seen")}
    return {**mine, **counts, **news, **fresh} if counts["count"] else None


def _joined(base: Json, mine: Json, theirs: Json) -> Json:
    if all(str(side.get("first_seen", "")) > str(base.get("last_seen", "")) for side in (mine, theirs)):
        base = {}  # Both have forgotten it, and met it again.
    record = _fields(base, mine, theirs, mine_is_later=stamp_of(mine) >= stamp_of(theirs))
    for name in _counters(mine):
        record[name] = _added(base.get(name), mine.get(name), theirs.get(name))
    return record


def _fields(base: Json, mine: Json, theirs: Json, *, mine_is_later: bool, within: str = "") -> Json:
    record = {}
    for name in {**theirs, **mine}:
        old, own, other = base.get(name), mine.get(name), theirs.get(name)
        # Where both made the record anew, an empty field is one that was never set: no approval is lost to it.
        if own == old or (name not in base and not own and name in theirs):
            value, is_present = other, name in theirs
        elif other in (old, own) or (name not in base and not other):
            value, is_present = own, name in mine
        elif not within and "record" not in mine and type(own) is type(other) and isinstance(own, list | str):
            # This is bookkeeping. Two tombstones for one thing must cover all that either does.
            value, is_present = _united(old, own, other) if isinstance(other, list) else max(str(own), str(other)), True
        else:
            value, is_present = _contested(within or name, old, own, other, mine_is_later), True
        if is_present or name not in base:
            record[name] = value
    return record


def _contested(name: str, old: Any, own: Any, other: Any, mine_is_later: bool) -> Any:
    if type(own) is type(other):
        if isinstance(own, dict) and name in _TABLES:
            base = old if isinstance(old, dict) else {}
            return _fields(base, own, other, mine_is_later=mine_is_later, within=name)
        if isinstance(own, list) and name in _SETS:
            return _united(old, own, other)[-RECENT if name in _LATEST_FEW else 0 :]
        if isinstance(own, str | int) and name in _EARLIEST | _GREATEST:
            return min(own, other) if name in _EARLIEST else max(own, other)
    return own if mine_is_later else other


def _united(base: Any, mine: Any, theirs: list[Any]) -> list[Any]:
    old, own = (items if isinstance(items, list) else [] for items in (base, mine))
    kept = [item for item in theirs if item in own or item not in old]
    return [*kept, *(item for item in own if item not in old and item not in kept)]


def _greater(mine: Any, theirs: Any) -> Any:
    if isinstance(mine, Mapping) and isinstance(theirs, Mapping):
        return {name: _greater(mine.get(name), theirs.get(name)) for name in {**theirs, **mine}}
    return max((value for value in (mine, theirs) if type(value) in (int, float)), default=mine or theirs or 0)


def _added(base: Any, mine: Any, theirs: Any) -> Any:
    if isinstance(mine, Mapping):
        old, other = (table if isinstance(table, Mapping) else {} for table in (base, theirs))
        return {name: _added(old.get(name), mine.get(name), other.get(name)) for name in {**other, **mine}}
    before, own, their = (value if type(value) in (int, float) else 0 for value in (base, mine, theirs))
    return max(their + own - before, 0)
