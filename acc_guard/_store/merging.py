"""Making one record of two that have the same id. Like the rest of a transfer, it works on the stored JSON."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from acc_guard._records.codec import FORMAT, Json, kind_of, load
from acc_guard._records.errors import RecordError
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import RECENT, WITHHELD, Severity, level
from acc_guard._records.turn import FORGOTTEN, Turn

# Joining two changes of one record, each made from the same base. Counts add up, so none is lost or doubled.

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


def merging_merged(base: str | None, mine: str | None, theirs: str | None) -> str | None:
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


# Making one record of two that have the same id. Like the rest of a transfer, it works on the stored JSON.

_ONLY_IF_SAID = (
    *("mitigation", "proposal", "category", "next_action", "transient", "named_by"),
    *("resolved_before", "failed_lesson", "thresholds", "carried"),
)
_UNSAID: tuple[object, ...] = (None, "", "unknown", {})


def merged(stored: Json, new: Json, *, edited: bool = False) -> Json:
    """On a tie the stored record wins, so that a second import changes nothing, unless the new one was ``edited``."""
    match kind_of(new):
        case "pattern":
            return _pattern(stored, new, edited)
        case "fix":
            return _fix(stored, new)
        case "rule":
            return _rule(stored, new)
        case "problem":
            return _problem(stored, new)
        case "totals":
            return _totals(*((stored, new) if edited else (new, stored)))
        case "turn":
            return _turn(stored, new)
        case "cue":
            return _in_order(stored, new, "updated")[1]
        case "episode":
            return _episode(stored, new, edited)
        case "fact":
            return _fact(stored, new)
        case "trace":
            return _trace(stored, new)
        case "growth":
            return _growth(stored, new)
        case "delivery":
            return min(stored, new, key=lambda delivery: _time(delivery["at"]))
    return new if edited else stored


def _pattern(stored: Json, new: Json, edited: bool) -> Json:
    is_tie = _time(stored["last_seen"]) == _time(new["last_seen"])
    earlier, later = (stored, new) if edited and is_tie else _in_order(stored, new, "last_seen")
    contexts = [text for text in earlier.get("contexts", ()) if text not in later.get("contexts", ())]
    # A file knows less of a pattern than the guard does, and what it leaves out must erase nothing.
    unsaid = {name: earlier[name] for name in _ONLY_IF_SAID if name in earlier and later.get(name) in _UNSAID}
    result = _combined(
        earlier,
        later | unsaid,
        ("count", "healed", "escalated", "refused", "regressions"),
        example=stored["example"] or new["example"],
        signature=(new if stored["signature"].startswith(WITHHELD) else stored)["signature"],
        **{marks: sorted({*stored.get(marks, ()), *new.get(marks, ())}) for marks in ("public", "private")},
        first_seen=min(stored["first_seen"], new["first_seen"], key=_time),
        contexts=[*contexts, *later.get("contexts", ())][-RECENT:],
        episodes=sorted({*stored.get("episodes", ()), *new.get("episodes", ())})[-RECENT:],
        signature_version=stored["signature_version"],
        watched_since=(stored if is_tie else later).get("watched_since"),
        last_ending=(stored if is_tie else later).get("last_ending", ""),
        min_severity=max((Severity(each.get("min_severity", "normal")) for each in (stored, new)), key=level).value,
    )
    return result | _life(earlier, later)


def _life(earlier: Json, later: Json) -> Json:
    """A resolution stands if nothing was seen after it. Otherwise the pattern has come back."""
    closed = earlier.get("closed_at")
    if not closed or later.get("closed_at"):
        return {}
    if _time(later["last_seen"]) <= max(_time(closed), _time(earlier["last_seen"])):
        return {"closed_at": closed}
    if later.get("regressions", 0) > earlier.get("regressions", 0):
        return {"closed_at": None}
    # A model's proposal was never a lesson, and its words must not cross scopes as one.
    lesson = None if earlier.get("mitigation") == earlier.get("proposal") else earlier.get("mitigation")
    regressions = earlier.get("regressions", 0) + 1
    return {"closed_at": None, "regressions": regressions, "resolved_before": closed, "failed_lesson": lesson}


def _totals(earlier: Json, later: Json) -> Json:
    carried = earlier.get("carried", {}) | later.get("carried", {})
    return _combined(earlier, later, ("errors", "resolved", "regressions"), carried=carried)


def _fix(stored: Json, new: Json) -> Json:
    if load(Fix, stored).changes != load(Fix, new).changes:
        raise RecordError("the stored fix with this id makes other changes")
    earlier, later = _in_order(stored, new, "updated")
    revoked = any(fix.get("revoked") for fix in (stored, new))
    # An approval holds only for the parameters that the tool had when it was given.
    approved = any(fix.get("approved") and fix.get("parameters") == later.get("parameters") for fix in (stored, new))
    return _combined(earlier, later, ("wins", "losses"), revoked=revoked, approved=approved and not revoked)


def _rule(stored: Json, new: Json) -> Json:
    earlier, later = _in_order(stored, new, "created_at")
    if _time(earlier["created_at"]) != _time(later["created_at"]):
        # What spoke for or against an older wording says nothing of this one.
        return _combined({"blocked": earlier.get("blocked", 0)}, later, ("blocked",))
    times = {name: _latest(stored, new, name) for name in ("verified_at", "flagged_at", "matched_at")}
    return _combined(earlier, later, ("passes", "blocked"), **times)


def _problem(stored: Json, new: Json) -> Json:
    """A person's entry outranks a draft. The stored number stays, since people refer to it."""
    if bool(stored.get("draft")) != bool(new.get("draft")):
        earlier, later = (stored, new) if stored.get("draft") else (new, stored)
    else:
        earlier, later = _in_order(stored, new, "updated")
    result = _combined(
        earlier, later, (), number=stored.get("number", 0), pattern=stored.get("pattern") or new.get("pattern")
    )
    return stored if result | {"updated": stored["updated"]} == stored else result


def _turn(stored: Json, new: Json) -> Json:
    """The higher judge's verdict. If either side has counted it, so has the merged pattern."""
    ours, theirs = load(Turn, stored), load(Turn, new)
    higher = new if theirs.rank > ours.rank else stored
    if higher.get("status") == FORGOTTEN:
        return higher
    names = {**ours.counted, **theirs.counted}
    counted = {name: bool(ours.counted.get(name) or theirs.counted.get(name)) for name in names}
    # The time stays, since its episode's id is made of it.
    return _combined(stored, higher, (), at=stored["at"], sampled=ours.sampled or theirs.sampled, counted=counted)


def _episode(stored: Json, new: Json, edited: bool) -> Json:
    if stored.get("kind") == "healing" and not stored.get("source"):
        return stored  # It happened here, and a log's entry knows less of it.
    earlier, later = (stored, new) if edited else (new, stored)
    if stored.get("kind") != "note" or stored.get("text") != new.get("text"):
        return later
    tags = list(dict.fromkeys([*stored.get("tags", ()), *new.get("tags", ())]))
    return _combined(earlier, later, ("repeats",), tags=tags)


def _fact(stored: Json, new: Json) -> Json:
    earlier, later = _in_order(stored, new, "updated")
    lists = {
        name: list(dict.fromkeys([*stored.get(name, ()), *new.get(name, ())]))
        for name in ("sources", "conflicts", "merged", "tags")
    }
    found = {name: later.get(name) or earlier.get(name, later.get(name)) for name in ("superseded_by", "topic")}
    return _combined(earlier, later, (), at=_latest(stored, new, "at"), **lists, **found)


def _trace(stored: Json, new: Json) -> Json:
    earlier, later = _in_order(stored, new, "updated")
    distilled = any(trace.get("distilled") for trace in (stored, new))
    return _combined(
        earlier, later, ("accesses",), accessed_at=_latest(stored, new, "accessed_at"), distilled=distilled
    )


def _growth(stored: Json, new: Json) -> Json:
    def higher(table: str) -> Json:
        ours, theirs = stored.get(table, {}), new.get(table, {})
        return {name: max(ours.get(name, 0), theirs.get(name, 0)) for name in ours | theirs}

    ours, theirs = stored.get("counted", {}), new.get("counted", {})
    counted = {name: sorted({*ours.get(name, ()), *theirs.get(name, ())}) for name in ours | theirs}
    return _combined(new, stored, (), activity=higher("activity"), carried=higher("carried"), counted=counted)


def _combined(earlier: Json, later: Json, counts: tuple[str, ...], **settled: Any) -> Json:
    """The higher of each count, never the sum: the two may have counted the same failures."""
    both = {**earlier, **later}
    settled |= {name: max(earlier.get(name, 0), later.get(name, 0)) for name in counts}
    return both | {name: value for name, value in settled.items() if name in both}


def _latest(stored: Json, new: Json, field: str) -> str | None:
    return max(filter(None, (stored.get(field), new.get(field))), key=_time, default=None)


def _in_order(stored: Json, new: Json, field: str) -> tuple[Json, Json]:
    is_later = not stored.get(field) or _time(new[field]) > _time(stored[field])
    return (stored, new) if is_later else (new, stored)


def _time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
