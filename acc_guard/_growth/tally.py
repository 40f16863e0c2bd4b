"""From an agent's records to its raw points and EXP."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from acc_guard._config.settings import Caps
from acc_guard._growth import quests
from acc_guard._growth.activities import ACTIVITIES, DIMENSIONS, IMPORTED, MULTIPLIERS, parts
from acc_guard._records.growth import Growth, is_amount, receipts_in


@dataclass(frozen=True, kw_only=True)
class Day:
    id: str
    done: dict[str, float]
    """How often, by activity, without what was imported from Anima."""
    points: dict[str, float]
    earned: dict[str, float]
    """EXP by dimension, within the caps."""
    carried: float
    quest_exp: int
    is_active: bool

    @property
    def exp(self) -> float:
        return sum(self.earned.values()) + self.carried + self.quest_exp


def days_of(records: Iterable[Growth], caps: Caps) -> list[Day]:
    seen = set[tuple[str, str]]()
    return [_day(growth, _counts(growth, seen), caps) for growth in records]


def total_exp(days: Iterable[Day]) -> float:
    return round(sum(day.exp for day in days), 6)


def raw_points(days: list[Day]) -> dict[str, float]:
    return {name: sum(day.points[name] for day in days) for name in DIMENSIONS}


def _counts(growth: Growth, seen: set[tuple[str, str]]) -> dict[str, float]:
    """Processes in two zones, or two stores that were merged, may have put one receipt on two days."""
    counts = {label: times for label, times in growth.activity.items() if is_amount(times)}
    for label, receipts in receipts_in(growth):
        activity, before = parts(label)[0], len(seen)
        seen.update((activity, receipt) for receipt in receipts)
        counts[label] = counts.get(label, 0) + len(seen) - before
    return counts


def _day(growth: Growth, counts: dict[str, float], caps: Caps) -> Day:
    done = defaultdict[str, float](float)
    points, exp = dict.fromkeys(DIMENSIONS, 0.0), dict.fromkeys(DIMENSIONS, 0.0)
    for label, stated in counts.items():
        name, grade = parts(label)
        if activity := ACTIVITIES.get(name):  # A newer release may know more.
            times = min(stated, 1) if activity.once_a_day else stated
            points[activity.dimension] += activity.points * times
            exp[activity.dimension] += activity.exp * MULTIPLIERS.get(grade, 1) * times
            done[name] += 0 if grade == IMPORTED else times
    completed = quests.completed(growth.agent, growth.id, done)
    points[ACTIVITIES["quest"].dimension] += ACTIVITIES["quest"].points * len(completed)
    carried = sum(filter(is_amount, growth.carried.values()))
    return Day(
        id=growth.id,
        done=dict(done),
        points=points,
        earned={name: min(exp[name], getattr(caps, name)) for name in DIMENSIONS},
        carried=carried,
        quest_exp=quests.pay(completed),
        is_active=bool(carried) or any(times for label, times in counts.items() if label != "profile_view"),
    )
