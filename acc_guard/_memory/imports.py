"""Takes what a reader found in another system's file into the store.

Importing a file again changes nothing. From a file that this store wrote, only the edits of others are taken.
"""

import os
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from acc_guard._memory import tables, tombstones, transfer
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json, digest, dump, to_json
from acc_guard._records.episode import Episode, Fact, Growth, Trace, episode_id
from acc_guard._records.errors import RecordError
from acc_guard._records.pattern import Pattern, Severity, Totals, severity_rank
from acc_guard._records.turn import Cue
from acc_guard._store.base import Store

# Merging only ever closes a pattern or raises its severity. A file's claims record that, so it can take either back.


def retracted(claims: Json, said: Json, stored: Json) -> Json:
    """Return the fields to set in ``stored`` where a file's ``claims`` still stand and it has ``said`` otherwise."""
    changes: Json = {}
    if _closure(stored) == claims.get("closed") and not said.get("closed_at"):
        changes |= {"closed_at": None, "watched_since": said.get("watched_since")}
    if (raised := claims.get("raised")) and raised["to"] == _severity(stored):
        changes["min_severity"] = max(raised["from"], _severity(said), key=lambda name: severity_rank(Severity(name)))
    return {name: value for name, value in changes.items() if stored.get(name) != value}


def _claims_after(claims: Json, before: Json, after: Json) -> Json:
    """Return which of a pattern's closure and severity are due to a file that changed ``before`` to ``after``."""
    result: Json = {}
    if after.get("closed_at") and (not before.get("closed_at") or _closure(before) == claims.get("closed")):
        result["closed"] = _closure(after)
    raised = claims.get("raised")
    start = raised["from"] if raised and raised["to"] == _severity(before) else _severity(before)
    if start != _severity(after):
        result["raised"] = {"from": start, "to": _severity(after)}
    return result


def _closure(pattern: Json) -> list[str | None]:
    """Return a pattern's closing time with its lesson, since resolving a closed pattern changes only the lesson."""
    return [pattern.get("closed_at"), pattern.get("mitigation")]


def _severity(pattern: Json) -> str:
    return str(pattern.get("min_severity", Severity.NORMAL.value))


_KEY = tables.LOCAL + "author"


class Stamp(NamedTuple):
    """Marks a file that this store wrote, so that a stale copy of it brings nothing back."""

    store: str
    serial: int
    """This rises with each write, since a store that was restored from a backup has not written the later files."""

    def __str__(self) -> str:
        return f"{self.store}.{self.serial}"

    @classmethod
    def parse(cls, text: object) -> "Stamp | None":
        store, _, serial = text.partition(".") if isinstance(text, str) else ("", "", "")
        return cls(store, int(serial)) if store and serial.isdecimal() and len(serial) < 16 else None

    def is_from(self, latest: "Stamp | None") -> bool:
        """Return whether the store whose newest stamp is ``latest`` gave this one out."""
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


NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)


class Skip(NamedTuple):
    """Holds a part of a file that was not imported, and why."""

    place: str
    reason: str


class NoteSection(NamedTuple):
    """Holds a section of a notes file as it was before it was cut into entries."""

    heading: str
    written: str
    """The heading with a date that is spelt in words."""
    body: str


class OwnRecord(NamedTuple):
    """Describes a record in a file that acc-guard wrote. The store that wrote it imports only others' edits."""

    stamp: Stamp
    changed: Pattern | Totals | None = None
    """The record without the texts that are unchanged, or None if all of it is unchanged."""
    counted: int = 0
    """A pattern's count when it was written."""


@dataclass(kw_only=True)
class ImportBatch:
    """Holds what a reader found in one file. A reader stores nothing itself, so that a broken file imports nothing."""

    origin: str
    """The file's full path, or another name that is the same at each import."""
    agent: str
    now: datetime
    """The time of the import. A record holds exactly this value for a time that its file does not state."""
    patterns: list[Pattern] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    growth: list[Growth] = field(default_factory=list)
    totals: Totals | None = None
    cues: list[Cue] = field(default_factory=list)
    mined_until: datetime | None = None
    """How far the other system has read the transcripts. The caller stores this and the cues itself."""
    skipped: list[Skip] = field(default_factory=list)
    sections: list[NoteSection] = field(default_factory=list)
    """The sections of a notes file."""
    repeats: Counter[str] = field(default_factory=Counter)
    """How often a notes file says each text again, and for no other day."""
    redacted: int = 0
    """The number of records from which the reader has itself removed a secret."""
    copies: dict[str, OwnRecord] = field(default_factory=dict)
    """The records that acc-guard wrote, by their ids."""
    revives: bool = True
    """Whether a record that was taken from this file and then lost is taken again. A forgotten one never is."""

    def episode_id(self, at: datetime, *content: object) -> str:
        """Return an id that is the same at each import, and in every zone."""
        return episode_id(NO_TIME if at == self.now else at.replace(tzinfo=UTC), digest(*content))


@dataclass
class Receipt:
    """Holds what an import has done."""

    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The number of records that were ``added``, ``merged``, ``unchanged`` or ``skipped``, by that and their kind."""
    redacted: int = 0
    mined_until: datetime | None = None
    """How far the transcripts count as read, if the file stated that."""
    skipped: list[Skip] = field(default_factory=list)


def import_batch(batch: ImportBatch, repository: Repository, *, dry_run: bool = False) -> Receipt:
    """Redact and merge each record. Afterwards, call ``repository.refresh_views()``."""
    receipt, latest = Receipt(skipped=list(batch.skipped), redacted=batch.redacted), latest_stamp(repository.records)
    records: list[Pattern | Episode | Fact | Trace | Growth | Totals]
    records = [*batch.patterns, *batch.episodes, *batch.facts, *batch.traces, *batch.growth]
    for record in [*records, batch.totals] if batch.totals else records:
        kind, copy = type(record).__name__.lower(), batch.copies.get(record.id)
        own = copy if copy and copy.stamp.is_from(latest) else None
        news = own.changed if own else record
        if news is None or (isinstance(news, Episode) and _happened_here(news, repository)):
            receipt.outcomes["unchanged", kind] += 1
            continue
        # Nobody has counted quiet days while the pattern lay in a file, so one that is active there is active here.
        is_active = isinstance(news, Pattern) and not news.closed_at
        given = dump(news) | ({"watched_since": to_json(batch.now)} if is_active else {})
        try:
            admitted = transfer.admit(given)
            receipt.redacted += admitted != given
            outcome = _take_one(admitted, own, batch, repository, dry_run)
        except RecordError as error:
            outcome = "skipped"
            receipt.skipped.append(Skip(f"{kind} {record.id}", str(error)))
        receipt.outcomes[outcome, kind] += 1
    return receipt


def _happened_here(episode: Episode, repository: Repository) -> bool:
    """Return whether this store has the original of an imported episode, which has another key."""
    return bool(episode.source) and repository.history.get(tables.EPISODES + episode.id) is not None


def _take_one(record: Json, own: OwnRecord | None, batch: ImportBatch, repository: Repository, dry_run: bool) -> str:
    key, now = transfer.key_of(record), to_json(batch.now)
    stated = {name: value for name, value in record.items() if value != now}
    if tombstones.was_forgotten(repository.records, stated):
        return "unchanged"
    # What was taken before is not taken again, or it would undo what a person has changed here since.
    mark = f"{tables.LOCAL}taken/{digest(own.stamp.store if own else batch.origin, key)}"
    taken: Json = {"digest": digest(stated)}
    if own:
        taken |= {"stamp": str(own.stamp), "count": record.get("count", 0)}
    before, stored = repository.records.get(mark) or {}, transfer.store_of(repository, record).get(key)
    claims, said = before.get("claims", {}), record
    if all(before.get(name) == value for name, value in taken.items()) and (stored or own or not batch.revives):
        return "unchanged"
    taken["lesson"] = digest(record.get("mitigation"))
    if stored:
        record = _with_stored_times(record, stored, now)
        # Only a lesson that the file is known to have changed replaces one that may have been given here since.
        if before and not own and stored.get("mitigation") and before.get("lesson") in (None, taken["lesson"]):
            record |= {"mitigation": None}
    if own and record["record"] == "pattern":
        known = before["count"] if before.get("stamp") == taken["stamp"] else own.counted
        record = _on_top_of(stored, record, known)
        if not dry_run:
            record |= {
                "count": _agreed_count(repository, own, said, record["count"], is_forgotten=bool(known and not stored))
            }
        if not record["count"]:
            return "unchanged"
    outcome = transfer.receive(repository, record, dry_run=dry_run, edited=True)
    if record["record"] == "pattern":
        if own:  # Our own file states the severity that the count gives, so it cannot take one back.
            claims = {"closed": claims.get("closed")}
        if stored and retracted(claims, said, stored):
            outcome = "merged"
        if not dry_run:
            taken["claims"] = _undo_retracted(key, claims, said, stored or {}, repository)
    if not dry_run:
        repository.records.update(mark, lambda _: taken)
    return outcome


def _undo_retracted(key: str, claims: Json, said: Json, before: Json, repository: Repository) -> Json:
    """Undo in a merged pattern what its file no longer says, and return the file's new claims."""
    undone = retracted(claims, said, before)

    def undo(current: Json | None) -> Json | None:
        # A pattern that has come back, or been closed anew, has moved on from what the file claimed.
        is_same = current and current.get("closed_at") == before.get("closed_at")
        return current and current | {
            name: value for name, value in undone.items() if is_same or name == "min_severity"
        }

    after = repository.records.update(key, undo) if undone else repository.records.get(key)
    return _claims_after(claims, before, after or {})


def _agreed_count(repository: Repository, own: OwnRecord, said: Json, count: int, *, is_forgotten: bool) -> int:
    """Return the count to which an edit of our own file raises a pattern. The first to take the edit in decides.

    It is stored before the pattern, so that an import that is cut off, or made on another machine too, adds it once.
    """
    mine: Json = {"count": count, "by": os.urandom(6).hex()}
    key = f"{tables.LOCAL}raised/{digest(str(own.stamp), said['id'], said['count'])}"
    first = repository.records.update(key, lambda old: old or mine) or mine
    return 0 if is_forgotten and first != mine else int(first["count"])


def _on_top_of(stored: Json | None, record: Json, known: int) -> Json:
    """Return a pattern that was edited in our own file, with only what exceeds the ``known`` count added."""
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
    """Replace each time that the file did not state with the stored one, so that it does not pass for a change."""
    unstated = {name for name, value in record.items() if value == now} - {"updated", "watched_since"}
    result = record | {name: stored[name] for name in unstated if stored.get(name)}
    if "closed_at" in unstated and not stored.get("closed_at"):
        # A resolution without a date cannot close what has been seen since the file last saw it.
        known = stored.get("watched_since") if "last_seen" in unstated else record["last_seen"]
        if not known or _is_seen_after(stored, known):
            result |= {"closed_at": None, "watched_since": stored.get("watched_since")}
    return result
