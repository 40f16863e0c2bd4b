"""Makes one record of two that have the same id. It works on the stored JSON, so unknown fields survive.

Two versions meet in two ways, and ``_FIELD_RULES`` says what becomes of each field in either:

- An import (:func:`merged`) cannot know whether both versions have counted the same failures, so it takes the larger
  count, and importing twice changes nothing. The doctor merges duplicates in the same way.
- A sync (:func:`synced`) knows the version that both sides started from, so it adds what each has counted since.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from enum import Enum
from typing import Any, NamedTuple

from acc_guard._records.codec import FORMAT, Json, kind_of, load, parsed, text_of
from acc_guard._records.errors import RecordError
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import RECENT, WITHHELD, Severity, severity_rank
from acc_guard._records.turn import FORGOTTEN, Turn


class _Versions(NamedTuple):
    """Holds the two versions in an import, by origin and by age.

    Each method is a rule that gives one field its value.
    """

    stored: Json
    new: Json
    earlier: Json
    later: Json

    def larger(self, name: str) -> Any:
        return _larger(self.new.get(name), self.stored.get(name))

    def first_time(self, name: str) -> Any:
        return min(self.stored[name], self.new[name], key=_time)

    def last_time(self, name: str) -> Any:
        return max(filter(None, (self.stored.get(name), self.new.get(name))), key=_time, default=None)

    def stored_value(self, name: str) -> Any:
        return self.stored.get(name)

    def stored_if_set(self, name: str) -> Any:
        return self.stored.get(name) or self.new.get(name)

    def later_if_set(self, name: str) -> Any:
        return self.later.get(name) or self.earlier.get(name, self.later.get(name))

    def later_if_known(self, name: str) -> Any:
        # A file knows less of a pattern than the guard does, and what it leaves out must erase nothing.
        is_unknown = name in self.earlier and self.later.get(name) in (None, "", "unknown", {})
        return (self.earlier if is_unknown else self.later)[name]

    def either(self, name: str) -> bool:
        return bool(self.stored_if_set(name))

    def most_severe(self, name: str) -> str:
        return max((Severity(each.get(name, "normal")) for each in (self.stored, self.new)), key=severity_rank).value

    def union(self, name: str) -> list[Any]:
        return list(dict.fromkeys([*self.stored.get(name, ()), *self.new.get(name, ())]))

    def sorted_union(self, name: str) -> list[Any]:
        return sorted(self.union(name))

    def recent_ids(self, name: str) -> list[Any]:
        return self.sorted_union(name)[-RECENT:]

    def recent_texts(self, name: str) -> list[Any]:
        later = self.later.get(name, ())
        return [*(text for text in self.earlier.get(name, ()) if text not in later), *later][-RECENT:]

    def later_by_key(self, name: str) -> Json:
        return {**self.earlier.get(name, {}), **self.later.get(name, {})}

    def either_by_key(self, name: str) -> Json:
        ours, theirs = self.stored.get(name, {}), self.new.get(name, {})
        return {key: bool(ours.get(key) or theirs.get(key)) for key in ours | theirs}

    def union_by_key(self, name: str) -> Json:
        ours, theirs = self.stored.get(name, {}), self.new.get(name, {})
        return {key: sorted({*ours.get(key, ()), *theirs.get(key, ())}) for key in ours | theirs}


_Sync = Enum("_Sync", "ADD MIN MAX UNION RECENT BY_KEY")

# Each row has a kind of record, some of its fields, their rule in an import, and their rule in a sync.
# Without a rule, the later version's value stands. So a field that counts something must have a row.
# Apart from ADD, a sync applies a rule to the fields of that name in every record, and only if both sides changed it.
_FIELD_RULES: tuple[tuple[str, str, Callable[[_Versions, str], Any] | None, _Sync | None], ...] = (
    ("pattern", "count healed escalated refused", _Versions.larger, _Sync.ADD),
    ("pattern", "regressions", _Versions.larger, _Sync.MAX),
    ("pattern", "first_seen", _Versions.first_time, _Sync.MIN),
    ("pattern", "last_seen", None, _Sync.MAX),
    ("pattern", "contexts", _Versions.recent_texts, _Sync.RECENT),
    ("pattern", "episodes", _Versions.recent_ids, _Sync.RECENT),
    ("pattern", "public private", _Versions.sorted_union, _Sync.UNION),
    ("pattern", "carried", _Versions.later_if_known, _Sync.BY_KEY),
    ("pattern", "mitigation proposal category next_action transient", _Versions.later_if_known, None),
    ("pattern", "named_by resolved_before failed_lesson thresholds", _Versions.later_if_known, None),
    ("pattern", "example", _Versions.stored_if_set, None),
    ("pattern", "signature_version", _Versions.stored_value, None),
    ("pattern", "min_severity", _Versions.most_severe, None),
    ("fix", "wins losses", _Versions.larger, _Sync.ADD),
    ("fix", "mended_in", None, _Sync.RECENT),
    ("fix", "revoked", _Versions.either, None),
    ("fix", "updated", None, _Sync.MAX),
    ("rule", "passes blocked", _Versions.larger, _Sync.ADD),
    ("rule", "flagged_at matched_at", _Versions.last_time, _Sync.MAX),
    ("rule", "verified_at", _Versions.last_time, None),
    ("problem", "pattern", _Versions.stored_if_set, None),
    ("problem", "date", None, _Sync.MIN),
    ("problem", "notes", None, _Sync.BY_KEY),
    ("totals", "errors resolved", _Versions.larger, None),
    ("totals", "regressions", _Versions.larger, _Sync.MAX),
    ("totals", "carried", _Versions.later_by_key, _Sync.BY_KEY),
    ("turn", "at", _Versions.stored_value, _Sync.MIN),  # Its episode's id is made of this time.
    ("turn", "sampled", _Versions.either, None),
    ("turn", "counted", _Versions.either_by_key, _Sync.UNION),  # The merged pattern has what either side counted.
    ("instruction", "sources", _Versions.union, _Sync.UNION),
    ("episode", "repeats", _Versions.larger, _Sync.ADD),
    ("episode", "tags", _Versions.union, _Sync.UNION),
    ("episode", "data", None, _Sync.BY_KEY),
    ("fact", "at", _Versions.last_time, _Sync.MIN),
    ("fact", "sources conflicts merged tags", _Versions.union, _Sync.UNION),
    ("fact", "superseded_by topic", _Versions.later_if_set, None),
    ("trace", "accesses", _Versions.larger, _Sync.ADD),
    ("trace", "accessed_at", _Versions.last_time, _Sync.MAX),
    ("trace", "distilled", _Versions.either, None),
    ("trace", "links", None, _Sync.UNION),
    ("growth", "activity", _Versions.larger, _Sync.ADD),
    ("growth", "carried", _Versions.larger, _Sync.BY_KEY),
    ("growth", "counted", _Versions.union_by_key, _Sync.UNION),
)
_SYNC_RULES = {name: rule for _, names, _, rule in _FIELD_RULES for name in names.split() if rule}
COUNTERS = {kind: names.split() for kind, names, _, rule in _FIELD_RULES if rule is _Sync.ADD}


def merged(stored: Json, new: Json, *, edited: bool = False) -> Json:
    """Return the record that an import leaves. On a tie the stored one wins, unless a person ``edited`` the new one."""
    by_edit = _Versions(stored, new, *((stored, new) if edited else (new, stored)))
    match kind_of(new):
        case "pattern":
            return _merged_pattern(stored, new, edited)
        case "fix":
            return _merged_fix(stored, new)
        case "rule":
            return _merged_rule(stored, new)
        case "problem":
            return _merged_problem(stored, new)
        case "turn":
            higher = new if load(Turn, new).rank > load(Turn, stored).rank else stored
            return higher if higher.get("status") == FORGOTTEN else _by_rules(_Versions(stored, new, stored, higher))
        case "episode" if stored.get("kind") == "healing" and not stored.get("source"):
            return stored  # It happened here, and a log's entry knows less of it.
        case "episode" if stored.get("kind") == "note" and stored.get("text") == new.get("text"):
            return _by_rules(by_edit)
        case "totals":
            return _by_rules(by_edit)
        case "growth":
            return _by_rules(_Versions(stored, new, new, stored))
        case "fact" | "trace":
            return _by_rules(_by_time(stored, new, "updated"))
        case "instruction":
            by_time = _by_time(stored, new, "at")
            return _by_rules(by_time) if by_time.later.get("text") else by_time.later
        case "cue":
            return _by_time(stored, new, "updated").later
        case "delivery":
            return min(stored, new, key=lambda delivery: _time(delivery["at"]))
    return by_edit.later


def _by_rules(versions: _Versions, **decided: Any) -> Json:
    """Apply the import's rules, and then the values that the caller has decided. No new field is added."""
    record, own_kind = versions.earlier | versions.later, kind_of(versions.new)
    for kind, names, rule, _ in _FIELD_RULES:
        if rule and kind == own_kind:
            record |= {name: rule(versions, name) for name in names.split() if name in record}
    return record | {name: value for name, value in decided.items() if name in record}


def _by_time(stored: Json, new: Json, field: str) -> _Versions:
    is_later = not stored.get(field) or _time(new[field]) > _time(stored[field])
    return _Versions(stored, new, *((stored, new) if is_later else (new, stored)))


def _merged_pattern(stored: Json, new: Json, edited: bool) -> Json:
    is_tie = _time(stored["last_seen"]) == _time(new["last_seen"])
    versions = _Versions(stored, new, stored, new) if edited and is_tie else _by_time(stored, new, "last_seen")
    last = stored if is_tie else versions.later
    record = _by_rules(
        versions,
        signature=(new if stored["signature"].startswith(WITHHELD) else stored)["signature"],
        watched_since=last.get("watched_since"),
        last_ending=last.get("last_ending", ""),
    )
    return record | _resolution(versions.earlier, versions.later)


def _resolution(earlier: Json, later: Json) -> Json:
    """Return the fields that keep a pattern resolved if nothing was seen since, and else make it a regression."""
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


def _merged_fix(stored: Json, new: Json) -> Json:
    if load(Fix, stored).changes != load(Fix, new).changes:
        raise RecordError("the stored fix with this id makes other changes")
    versions = _by_time(stored, new, "updated")
    # An approval holds only for the parameters that the tool had when it was given.
    parameters = versions.later.get("parameters")
    approved = any(fix.get("approved") and fix.get("parameters") == parameters for fix in (stored, new))
    return _by_rules(versions, approved=approved and not versions.either("revoked"))


def _merged_rule(stored: Json, new: Json) -> Json:
    versions = _by_time(stored, new, "created_at")
    if _time(stored["created_at"]) == _time(new["created_at"]):
        return _by_rules(versions)
    # What spoke for or against an older wording says nothing of this one.
    return versions.later | {"blocked": versions.larger("blocked")}


def _merged_problem(stored: Json, new: Json) -> Json:
    """Merge two notebook entries. A person's outranks a draft, and the stored number stays, since people cite it."""
    if bool(stored.get("draft")) == bool(new.get("draft")):
        versions = _by_time(stored, new, "updated")
    else:
        versions = _Versions(stored, new, *((stored, new) if stored.get("draft") else (new, stored)))
    record = _by_rules(versions, number=stored.get("number", 0))
    return stored if record | {"updated": stored["updated"]} == stored else record


def synced(base: str | None, mine: str | None, theirs: str | None) -> str | None:
    """Join two changes that were both made to ``base``. Each argument is a record's text, or None for no record."""
    old, own, other = map(parsed, (base, mine, theirs))
    # Damage on this machine must not spread, and nor must its repair.
    if mine == base or (mine is not None and own is None) or (base is not None and old is None and other):
        return theirs
    if other is not None and _has_unknown_format(other):
        return theirs if mine is not None else None
    if theirs == base or (theirs is not None and other is None):
        return mine
    record = _both_changed(old or {}, own, other) if own and other else _one_deleted(old or {}, own or other or {})
    return None if record is None else text_of(record)


def restored(known: str | None, created: str | None, theirs: str | None, *, is_changed: bool) -> str | None:
    """Return what a server that has lost data should have. Doing it twice changes nothing.

    ``known`` is what it was known to have, or None if the record that was ``created`` then had been deleted.
    ``is_changed`` says that the server's version has been written or deleted since.
    """
    own, other = parsed(known), parsed(theirs)
    if known is None:
        return theirs if is_changed and (not created or creation_time(theirs) != created) else None
    if own is None or not is_changed:
        return theirs if own is None else known
    if other is None or own == other or _has_unknown_format(other) or _has_unknown_format(own):
        return theirs
    record = _synced_fields({}, own, other, mine_is_later=change_time(own) > change_time(other))
    record |= {name: _larger(own.get(name), other.get(name)) for name in _counters(own)}
    return text_of(record | {"approved": False} if record.get("revoked") else record)


def _one_deleted(base: Json, changed: Json) -> Json | None:
    """Keep a record deleted, except that a failure which came again still counts, without the old words."""
    if changed.get("record") != "pattern":
        return None
    counts = {name: _added(base.get(name), changed.get(name), 0) for name in COUNTERS["pattern"]}
    lists = {name: _united(base.get(name), changed.get(name), []) for name in ("contexts", "episodes")}
    words = {"example": "", "next_action": "", "mitigation": None, "proposal": None, "failed_lesson": None}
    fresh = {**counts, **lists, **words, "carried": {}, "first_seen": changed.get("last_seen")}
    return changed | fresh if counts["count"] else None


def _both_changed(base: Json, mine: Json, theirs: Json) -> Json:
    if all(str(side.get("first_seen", "")) > str(base.get("last_seen", "")) for side in (mine, theirs)):
        base = {}  # Both have forgotten it, and met it again.
    record = _synced_fields(base, mine, theirs, mine_is_later=change_time(mine) >= change_time(theirs))
    return record | {name: _added(base.get(name), mine.get(name), theirs.get(name)) for name in _counters(mine)}


def _synced_fields(base: Json, mine: Json, theirs: Json, *, mine_is_later: bool, within: str = "") -> Json:
    """Join the fields of a record, or the entries of the field ``within``."""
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
            value, is_present = _synced_value(within or name, old, own, other, mine_is_later), True
        if is_present or name not in base:
            record[name] = value
    return record


def _synced_value(name: str, old: Any, own: Any, other: Any, mine_is_later: bool) -> Any:
    match _SYNC_RULES.get(name) if type(own) is type(other) else None, own:
        case _Sync.BY_KEY | _Sync.UNION, dict():
            base = old if isinstance(old, dict) else {}
            return _synced_fields(base, own, other, mine_is_later=mine_is_later, within=name)
        case _Sync.UNION, list():
            return _united(old, own, other)
        case _Sync.RECENT, list():
            return _united(old, own, other)[-RECENT:]
        case _Sync.MIN, str() | int():
            return min(own, other)
        case _Sync.MAX, str() | int():
            return max(own, other)
    return own if mine_is_later else other


def _united(base: Any, mine: Any, theirs: list[Any]) -> list[Any]:
    """Return what either side has added to a list, and what neither has removed from it."""
    old, own = (items if isinstance(items, list) else [] for items in (base, mine))
    kept = [item for item in theirs if item in own or item not in old]
    return [*kept, *(item for item in own if item not in old and item not in kept)]


def _larger(mine: Any, theirs: Any) -> Any:
    if isinstance(mine, Mapping) or isinstance(theirs, Mapping):
        own, other = (table if isinstance(table, Mapping) else {} for table in (mine, theirs))
        return {name: _larger(own.get(name), other.get(name)) for name in {**other, **own}}
    return max((value for value in (mine, theirs) if type(value) in (int, float)), default=mine or theirs or 0)


def _added(base: Any, mine: Any, theirs: Any) -> Any:
    if isinstance(mine, Mapping):
        old, other = (table if isinstance(table, Mapping) else {} for table in (base, theirs))
        return {name: _added(old.get(name), mine.get(name), other.get(name)) for name in {**other, **mine}}
    before, own, their = (value if type(value) in (int, float) else 0 for value in (base, mine, theirs))
    return max(their + own - before, 0)


def _counters(record: Json) -> list[str]:
    """Return the fields that count. A scope's part of a pattern has none, since only its words are read."""
    return [] if record.get("record") == "scoped_pattern" else COUNTERS.get(kind_of(record), [])


def _has_unknown_format(record: Json) -> bool:
    return not isinstance(version := record.get("format", FORMAT), int) or version > FORMAT


def creation_time(text: str | None) -> str:
    record = parsed(text) or {}
    return next((str(record[name]) for name in ("first_seen", "created_at", "at") if name in record), "")


def change_time(record: Json) -> str:
    return next((str(record[name] or "") for name in ("last_seen", "updated", "created_at") if name in record), "")


def _time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
