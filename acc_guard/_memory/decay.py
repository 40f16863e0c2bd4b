"""Ebbinghaus decay, by Anima's formula. Strength is computed on reading; only accesses are stored."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._errors import RecordError, StoreError
from acc_guard._memory import grading, notes
from acc_guard._memory.bank import Bank
from acc_guard._memory.items import Item
from acc_guard._records.fact import Fact
from acc_guard._records.trace import Trace

BANDS = {"healthy": 0.7, "weakening": 0.5, "needs_review": 0.3, "forgetting": 0.1, "archivable": 0.0}
"""Each with its lowest strength."""
_AT_FIRST = {"S": 1.0, "A": 0.8, "B": 0.6, "C": 0.4}
_UNGRADED = 0.5
_DAY = 86_400


class Reading(NamedTuple):
    item: Item
    grade: str
    strength: float

    @property
    def band(self) -> str:
        return band_of(self.strength)


def strength(grade: str, days: float, accesses: int, decay_days: float = 7.0) -> float:
    """``days`` are since the last access. Each access slows the decay, up to threefold."""
    stability = min(3.0, 1 + 0.3 * min(max(accesses, 0), 10))
    return _AT_FIRST.get(grade, _UNGRADED) * math.exp(-max(days, 0.0) / (decay_days * stability))


def band_of(value: float) -> str:
    return next(band for band, lowest in BANDS.items() if value >= lowest)


def reading_of(item: Item, trace: Trace | None, settings: Settings, now: datetime | None = None) -> Reading:
    # What has been stated again since its last hit is as fresh as that statement.
    stated = item.at if isinstance(item.record, Fact) else notes.stated_at(item.record)
    since = max(stated, trace.accessed_at) if trace and trace.accessed_at else stated
    days, grade = ((now or _clock.current.now()) - since).total_seconds() / _DAY, grading.grade_of(item, settings)
    return Reading(item, grade, strength(grade, days, trace.accesses if trace else 0, settings.memory.decay_days))


def readings(bank: Bank) -> Iterator[Reading]:
    """Of every item that is not archived."""
    traces, now = bank.traces(), _clock.current.now()
    for item in bank.items():
        if not is_archived(trace := traces.get(item.id)):
            yield reading_of(item, trace, bank.settings, now)


def to_review(among: Iterable[Reading], size: int) -> list[Reading]:
    """The weakest of the valuable items that can still be saved."""
    low, high = BANDS["forgetting"], BANDS["weakening"]
    due = (each for each in among if each.grade in ("S", "A", "B") and low <= each.strength <= high and _holds(each))
    return heapq.nsmallest(size, due, key=lambda each: each.strength)


def alerts(among: Iterable[Reading]) -> list[Reading]:
    """What is about to be forgotten: the best grade first, then the weakest."""
    due = (each for each in among if each.band == "forgetting" and _holds(each))
    return sorted(due, key=lambda each: (-_AT_FIRST.get(each.grade, _UNGRADED), each.strength))


def fading(bank: Bank) -> list[Reading]:
    return alerts(readings(bank))


def touch(bank: Bank, id_: str) -> Trace | None:
    """Count one access."""
    now = _clock.current.now()
    return bank.change_trace(id_, lambda old: replace(old, accesses=old.accesses + 1, accessed_at=now))


def refresh(bank: Bank, ids: Iterable[str]) -> None:
    """The same for a search's hits. A store that cannot be written must still answer, so this never raises."""
    for id_ in dict.fromkeys(ids):
        try:
            touch(bank, id_)
        except RecordError:
            continue
        except StoreError:
            return


def is_archived(trace: Trace | None) -> bool:
    return bool(trace and trace.archived_at)


def set_archived(bank: Bank, id_: str, archived: bool) -> None:
    """Nothing else changes, so that the one undoes the other."""
    now = _clock.current.now()
    bank.change_trace(id_, lambda old: replace(old, archived_at=(old.archived_at or now) if archived else None))


def _holds(reading: Reading) -> bool:
    """What a newer fact contradicts is better forgotten."""
    return not (isinstance(reading.item.record, Fact) and reading.item.record.superseded_by)
