"""What was found in another system's file, and taking it into the store."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from acc_guard._errors import RecordError
from acc_guard._patterns import keys, transfer
from acc_guard._patterns.ledger import Ledger
from acc_guard._records.codec import Json, digest, dump, to_json
from acc_guard._records.episode import Episode, episode_id
from acc_guard._records.pattern import Pattern
from acc_guard._records.problem import Problem
from acc_guard._records.totals import Totals

_NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)


class Skip(NamedTuple):
    place: str
    reason: str


@dataclass(kw_only=True)
class Haul:
    """A reader fills it, and stores nothing itself: a file that turns out to be broken must import nothing."""

    origin: str
    """The file's full path, or another name that is the same at each import."""
    agent: str
    now: datetime
    """A record gives exactly this for a time that its file does not state."""
    patterns: list[Pattern] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    totals: Totals | None = None
    skipped: list[Skip] = field(default_factory=list)

    def episode_id(self, at: datetime, *content: object) -> str:
        """The same at each import."""
        return episode_id(_NO_TIME if at == self.now else at, digest(*content))


@dataclass
class Receipt:
    fates: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By ``added``, ``merged``, ``unchanged`` or ``skipped``, and by the record's kind."""
    redacted: int = 0
    skipped: list[Skip] = field(default_factory=list)


def take(haul: Haul, ledger: Ledger, *, dry_run: bool = False) -> Receipt:
    """Redact and merge each record. Afterwards, call ``ledger.refresh_views()``."""
    receipt = Receipt(skipped=list(haul.skipped))
    # Nobody has counted quiet days while the pattern lay in a file, so one that is active there is active here.
    patterns = [p if p.closed_at else replace(p, watched_since=haul.now) for p in haul.patterns]
    for record in (*patterns, *haul.problems, *haul.episodes, *filter(None, [haul.totals])):
        given = dump(record)
        try:
            admitted = transfer.admit(given)
            receipt.redacted += admitted != given
            fate = _take_one(admitted, haul, ledger, dry_run)
        except RecordError as error:
            fate = "skipped"
            receipt.skipped.append(Skip(f"{given['record']} {given['id']}", str(error)))
        receipt.fates[fate, given["record"]] += 1
    return receipt


def _take_one(record: Json, haul: Haul, ledger: Ledger, dry_run: bool) -> str:
    key, now = transfer.key_of(record), to_json(haul.now)
    stated = {name: value for name, value in record.items() if value != now}
    # What was taken before is not taken again, or it would undo what a person has changed here since.
    mark, taken = f"{keys.LOCAL}taken/{digest(haul.origin, key)}", {"digest": digest(stated)}
    if stored := transfer.store_of(ledger, record).get(key):
        if ledger.records.get(mark) == taken:
            return "unchanged"
        unstated = record.keys() - stated.keys() - {"updated", "watched_since"}
        record = record | {name: stored[name] for name in unstated if stored.get(name)}
    fate = transfer.receive(ledger, record, dry_run=dry_run, edited=True)
    if not dry_run:
        ledger.records.update(mark, lambda _: taken)
    return fate
