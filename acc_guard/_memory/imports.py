"""What was found in another system's file, and taking it into the store."""

import os
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from acc_guard._memory import tables, tombstones, transfer
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json, digest, dump, to_json
from acc_guard._records.episode import Episode, Trace, episode_id
from acc_guard._records.errors import RecordError
from acc_guard._records.fact import Fact, Growth
from acc_guard._records.pattern import Pattern, Problem, Severity, Totals, level
from acc_guard._records.turn import Cue
from acc_guard._store.base import Store

# Letting a file take back what it once said of a pattern. Merging alone only ever closes one, or raises it.


def retracted(claims: Json, said: Json, stored: Json) -> Json:
    """The fields to set in ``stored``, where a file's ``claims`` still stand and it has ``said`` otherwise."""
    changes: Json = {}
    if _closure(stored) == claims.get("closed") and not said.get("closed_at"):
        changes |= {"closed_at": None, "watched_since": said.get("watched_since")}
    if (raised := claims.get("raised")) and raised["to"] == _severity(stored):
        changes["min_severity"] = max(raised["from"], _severity(said), key=lambda name: level(Severity(name)))
    return {name: value for name, value in changes.items() if stored.get(name) != value}


def claims_after(claims: Json, before: Json, after: Json) -> Json:
    """What is this file's doing in a pattern that it has changed from ``before`` to ``after``."""
    result: Json = {}
    if after.get("closed_at") and (not before.get("closed_at") or _closure(before) == claims.get("closed")):
        result["closed"] = _closure(after)
    raised = claims.get("raised")
    start = raised["from"] if raised and raised["to"] == _severity(before) else _severity(before)
    if start != _severity(after):
        result["raised"] = {"from": start, "to": _severity(after)}
    return result


def _closure(pattern: Json) -> list[str | None]:
    """With the lesson, since a person who resolves a closed pattern changes only that."""
    return [pattern.get("closed_at"), pattern.get("mitigation")]


def _severity(pattern: Json) -> str:
    return str(pattern.get("min_severity", Severity.NORMAL.value))


# Telling the files that this store wrote from all others, so that a stale one brings nothing back.

_KEY = tables.LOCAL + "author"


class Stamp(NamedTuple):
    store: str
    serial: int
    """Rises with each write: a store that was restored from a backup has not written the later files."""

    def __str__(self) -> str:
        return f"{self.store}.{self.serial}"

    @classmethod
    def parse(cls, text: object) -> "Stamp | None":
        store, _, serial = text.partition(".") if isinstance(text, str) else ("", "", "")
        return cls(store, int(serial)) if store and serial.isdecimal() and len(serial) < 16 else None

    def is_from(self, latest: "Stamp | None") -> bool:
        """Whether the store that is now at ``latest`` gave it out."""
        return latest is not None and self.store == latest.store and self.serial <= latest.serial


def latest_stamp(records: Store) -> Stamp | None:
    return _stamp_in(records.get(_KEY))


def next_stamp(records: Store) -> Stamp:
    first = Stamp(os.urandom(6).hex(), 0)

    def advance(stored: Json | None) -> Json:
        store, serial = _stamp_in(stored) or first
        return {"stamp": str(Stamp(store, serial + 1))}

    return _stamp_in(records.update(_KEY, advance)) or first


def _stamp_in(stored: Json | None) -> Stamp | None:
    return Stamp.parse((stored or {}).get("stamp"))


# What was found in another system's file, and taking it into the store.

_NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)


class Skip(NamedTuple):
    place: str
    reason: str


class Copy(NamedTuple):
    """A record in a file that acc-guard wrote. To the store that wrote it, only what others have changed is news."""

    stamp: Stamp
    changed: Pattern | Totals | None = None
    """The record without the texts that are still as they were written. None if all of it is."""
    counted: int = 0
    """A pattern's count when it was written."""


@dataclass(kw_only=True)
class ImportBatch:
    """A reader fills it, and stores nothing itself: a file that turns out to be broken must import nothing."""

    origin: str
    """The file's full path, or another name that is the same at each import."""
    agent: str
    now: datetime
    """A record gives exactly this for a time that its file does not state."""
    patterns: list[Pattern] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    growth: list[Growth] = field(default_factory=list)
    totals: Totals | None = None
    cues: list[Cue] = field(default_factory=list)
    mined_until: datetime | None = None
    """Up to when the other system has read the transcripts. Neither this nor a cue is for :func:`take`."""
    skipped: list[Skip] = field(default_factory=list)
    redacted: int = 0
    """The records from which the reader has itself removed a secret."""
    copies: dict[str, Copy] = field(default_factory=dict)
    """By the record's id."""
    revives: bool = True
    """Whether a record that was taken from this file and then lost is taken again. A forgotten one never is."""

    def episode_id(self, at: datetime, *content: object) -> str:
        """The same at each import."""
        return episode_id(_NO_TIME if at == self.now else at, digest(*content))


@dataclass
class Receipt:
    fates: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By ``added``, ``merged``, ``unchanged`` or ``skipped``, and by the record's kind."""
    redacted: int = 0
    mined_until: datetime | None = None
    """After a watermark: the one that stands."""
    skipped: list[Skip] = field(default_factory=list)


def take(haul: ImportBatch, repository: Repository, *, dry_run: bool = False) -> Receipt:
    """Redact and merge each record. Afterwards, call ``repository.refresh_views()``."""
    receipt, latest = Receipt(skipped=list(haul.skipped), redacted=haul.redacted), latest_stamp(repository.records)
    records: list[Pattern | Problem | Episode | Fact | Trace | Growth | Totals]
    records = [*haul.patterns, *haul.problems, *haul.episodes, *haul.facts, *haul.traces, *haul.growth]
    for record in [*records, haul.totals] if haul.totals else records:
        kind, copy = type(record).__name__.lower(), haul.copies.get(record.id)
        own = copy if copy and copy.stamp.is_from(latest) else None
        news = own.changed if own else record
        if news is None or (isinstance(news, Episode) and _happened_here(news, repository)):
            receipt.fates["unchanged", kind] += 1
            continue
        # Nobody has counted quiet days while the pattern lay in a file, so one that is active there is active here.
        is_active = isinstance(news, Pattern) and not news.closed_at
        given = dump(news) | ({"watched_since": to_json(haul.now)} if is_active else {})
        try:
            admitted = transfer.admit(given)
            receipt.redacted += admitted != given
            fate = _take_one(admitted, own, haul, repository, dry_run)
        except RecordError as error:
            fate = "skipped"
            receipt.skipped.append(Skip(f"{kind} {record.id}", str(error)))
        receipt.fates[fate, kind] += 1
    return receipt


def _happened_here(episode: Episode, repository: Repository) -> bool:
    """An imported episode has another key than the original, and would be stored beside it."""
    return bool(episode.source) and repository.history.get(tables.EPISODES + episode.id) is not None


def _take_one(record: Json, own: Copy | None, haul: ImportBatch, repository: Repository, dry_run: bool) -> str:
    key, now = transfer.key_of(record), to_json(haul.now)
    stated = {name: value for name, value in record.items() if value != now}
    if tombstones.bars(repository.records, stated):
        return "unchanged"
    # What was taken before is not taken again, or it would undo what a person has changed here since.
    mark = f"{tables.LOCAL}taken/{digest(own.stamp.store if own else haul.origin, key)}"
    taken: Json = {"digest": digest(stated)}
    if own:
        taken |= {"stamp": str(own.stamp), "count": record.get("count", 0)}
    before, stored = repository.records.get(mark) or {}, transfer.store_of(repository, record).get(key)
    claims, said = before.get("claims", {}), record
    if all(before.get(name) == value for name, value in taken.items()) and (stored or own or not haul.revives):
        return "unchanged"
    if stored:
        record = _with_stored_times(record, stored, now)
    if own and record["record"] == "pattern":
        known = before["count"] if before.get("stamp") == taken["stamp"] else own.counted
        record = _on_top_of(stored, record, known)
        if not dry_run:
            record |= {
                "count": _agreed(repository, own, said, record["count"], is_forgotten=bool(known and not stored))
            }
        if not record["count"]:
            return "unchanged"
    fate = transfer.receive(repository, record, dry_run=dry_run, edited=True)
    if record["record"] == "pattern":
        if own:  # Our own file states the severity that the count gives, so it cannot take one back.
            claims = {"closed": claims.get("closed")}
        if stored and retracted(claims, said, stored):
            fate = "merged"
        if not dry_run:
            taken["claims"] = _settle(key, claims, said, stored or {}, repository)
    if not dry_run:
        repository.records.update(mark, lambda _: taken)
    return fate


def _settle(key: str, claims: Json, said: Json, before: Json, repository: Repository) -> Json:
    """Undo in a merged pattern what its file no longer says. Returns what is the file's doing now."""
    undone = retracted(claims, said, before)

    def undo(current: Json | None) -> Json | None:
        # A pattern that has come back, or been closed anew, has moved on from what the file claimed.
        is_same = current and current.get("closed_at") == before.get("closed_at")
        return current and current | {
            name: value for name, value in undone.items() if is_same or name == "min_severity"
        }

    after = repository.records.update(key, undo) if undone else repository.records.get(key)
    return claims_after(claims, before, after or {})


def _agreed(repository: Repository, own: Copy, said: Json, count: int, *, is_forgotten: bool) -> int:
    """Return the count to which an edit of our own file raises a pattern. The first to take the edit in decides.

    It is stored before the pattern, so that an import that is cut off, or made on another machine too, adds it once.
    """
    mine: Json = {"count": count, "by": os.urandom(6).hex()}
    key = f"{tables.LOCAL}raised/{digest(str(own.stamp), said['id'], said['count'])}"
    first = repository.records.update(key, lambda old: old or mine) or mine
    return 0 if is_forgotten and first != mine else int(first["count"])


def _on_top_of(stored: Json | None, record: Json, known: int) -> Json:
    """A pattern that somebody changed in our own file, where what is beyond the ``known`` count is new."""
    more = max(record["count"] - known, 0)
    if stored is None:
        # It was forgotten, and has no past.
        fresh = {"first_seen": record["last_seen"], "min_severity": "normal", "regressions": 0}
        return record | {"count": more} | fresh | {"resolved_before": None, "failed_lesson": None} if known else record
    result = record | {"count": stored.get("count", 0) + more, "source": stored.get("source", "")}
    # A script that resolved it took it for quiet because the file was stale.
    return result | {"closed_at": None} if _is_seen_after(stored, record["last_seen"]) else result


def _is_seen_after(pattern: Json, time: str) -> bool:
    return datetime.fromisoformat(pattern["last_seen"]) > datetime.fromisoformat(time)


def _with_stored_times(record: Json, stored: Json, now: str) -> Json:
    """The time of the import stands in for one that the file does not state, and must not pass for news."""
    unstated = {name for name, value in record.items() if value == now} - {"updated", "watched_since"}
    result = record | {name: stored[name] for name in unstated if stored.get(name)}
    if "closed_at" in unstated and not stored.get("closed_at"):
        # A resolution without a date cannot close what has been seen since the file last saw it.
        known = stored.get("watched_since") if "last_seen" in unstated else record["last_seen"]
        if not known or _is_seen_after(stored, known):
            result |= {"closed_at": None, "watched_since": stored.get("watched_since")}
    return result
