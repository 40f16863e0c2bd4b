"""Ebbinghaus decay, by Anima's formula. Strength is computed on reading; only accesses are stored."""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._errors import RecordError, StoreError
from acc_guard._memory import grading, notes
from acc_guard._memory.bank import Bank
from acc_guard._memory.items import Item
from acc_guard._records.fact import Fact, fact_id
from acc_guard._records.trace import Trace, is_archived

BANDS = {"healthy": 0.7, "weakening": 0.5, "needs_review": 0.3, "forgetting": 0.1, "archivable": 0.0}
"""Each with its lowest strength."""
_AT_FIRST = {"S": 1.0, "A": 0.8, "B": 0.6, "C": 0.4}
_UNGRADED = 0.5
_DAY = 86_400


class Reading(NamedTuple):
    item: Item
    grade: str
    strength: float
    is_cited: bool = False
    """It is an episode for which a fact stands."""

    @property
    def band(self) -> str:
        return band_of(self.strength)


def strength(grade: str, days: float, accesses: int, decay_days: float = 7.0) -> float:
    """``days`` are since the last access. Each access slows the decay, up to threefold."""
    stability = min(3.0, 1 + 0.3 * min(max(accesses, 0), 10))
    return _AT_FIRST.get(grade, _UNGRADED) * math.exp(-max(days, 0.0) / (decay_days * stability))


def band_of(value: float) -> str:
    return next(band for band, lowest in BANDS.items() if value >= lowest)


def reading_of(
    item: Item, trace_of: Callable[[str], Trace | None], settings: Settings, now: datetime | None = None
) -> Reading:
    """A hit on an episode also counts for the fact that cites it, since search shows the one in place of the other."""
    traces = list(filter(None, map(trace_of, (item.id, *_episodes_behind(item)))))
    # What has been stated again since its last hit is as fresh as that statement.
    stated = item.at if isinstance(item.record, Fact) else notes.stated_at(item.record)
    since = max([stated, *(trace.accessed_at for trace in traces if trace.accessed_at)])
    days, grade = ((now or _clock.current.now()) - since).total_seconds() / _DAY, grading.grade_of(item, settings)
    accesses = max((trace.accesses for trace in traces), default=0)
    return Reading(item, grade, strength(grade, days, accesses, settings.memory.decay_days))


def readings(bank: Bank) -> list[Reading]:
    """Of every item that is not archived."""
    return readings_of(bank.items(), bank.traces(), bank.settings)


def readings_of(items: Iterable[Item], traces: Mapping[str, Trace], settings: Settings) -> list[Reading]:
    now = _clock.current.now()
    found = [reading_of(item, traces.get, settings, now) for item in items if not is_archived(traces.get(item.id))]
    cited = {id_ for each in found for id_ in _episodes_behind(each.item)}
    return [each._replace(is_cited=True) if each.item.id in cited else each for each in found]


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


def set_archived(bank: Bank, id_: str, archived: bool) -> None:
    """Nothing else changes, so that the one undoes the other."""
    now = _clock.current.now()
    bank.change_trace(id_, lambda old: replace(old, archived_at=(old.archived_at or now) if archived else None))


def with_copies(bank: Bank, ids: Iterable[str]) -> list[str]:
    """Also the facts that were distilled from one of these and from nothing else."""
    found = dict.fromkeys(ids)
    copies = (fact for id_ in found if (fact := bank.fact(fact_id(bank.agent, id_))) and fact.sources == (id_,))
    return list(found | dict.fromkeys(fact.id for fact in copies))


def _episodes_behind(item: Item) -> tuple[str, ...]:
    return item.record.sources if isinstance(item.record, Fact) and item.kind == "fact" else ()


def _holds(reading: Reading) -> bool:
    """What a newer fact contradicts is better forgotten, and what a fact stands for is listed as that fact."""
    return not (reading.is_cited or (isinstance(reading.item.record, Fact) and reading.item.record.superseded_by))
