"""Counts the failures over time, and judges their trend.

A pattern holds only totals, so they are counted from the episodes. The trend compares the shares of tasks that had an
unhealed failure, so more work alone changes nothing.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from acc_guard._records.codec import Json
from acc_guard._records.episode import Episode
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Pattern

_OUTCOMES = ("healed", "escalated", "reported")
WEEK = 7
_MOST_BARS = 45
_TAIL = 0.025


class _Occurrence(NamedTuple):
    at: datetime
    category: str
    outcome: str
    is_repeat: bool
    task: str


def history_and_trend(
    episodes: Iterable[Episode], patterns: Iterable[Pattern], tasks: Mapping[date, int], now: datetime, kept_days: float
) -> Json:
    """Return the failures by period and their trend. The episodes must come oldest first."""
    # Older ones survive only where a fact cites them or nothing has pruned yet, and would draw a false past.
    horizon = now - timedelta(days=kept_days)
    # Another machine's clock may be ahead.
    every = [each._replace(at=min(each.at, now)) for each in _occurrences(episodes, patterns)]
    kept = [each for each in every if each.at >= horizon]
    start = max(horizon, min((each.at for each in every), default=now))
    # Failures from before the first counted task, such as mined corrections, belong to no known amount of work.
    counted_since = max(_day(horizon), min(tasks, default=_day(now)))
    return {
        "history": {"kept_days": kept_days, **_sums(kept), **_periods(kept, _day(start), _day(now))},
        "trend": _trend(kept, tasks, _day(now), (_day(now) - counted_since).days),
    }


def holds_a_failure(episodes: Iterable[Episode], now: datetime, kept_days: float) -> bool:
    """Return whether :func:`history_and_trend` would find any failure in these episodes."""
    horizon = now - timedelta(days=kept_days)
    return any(episode.at >= horizon and _outcome(episode) for episode in episodes)


def _occurrences(episodes: Iterable[Episode], patterns: Iterable[Pattern]) -> Iterator[_Occurrence]:
    known = {(pattern.tool, pattern.signature): pattern for pattern in patterns}
    seen: set[tuple[str | None, str]] = set()
    for episode in episodes:
        if (outcome := _outcome(episode)) is None:
            continue
        pattern = known.get(key := (episode.tool, episode.signature))
        if episode.kind == "event":
            # It is written just after its pattern, so the times cannot tell. Nor does it hold a class.
            is_repeat, category = episode.data.get("count") != 1, (pattern or episode).category
        else:
            is_repeat, category = key in seen or bool(pattern and pattern.first_seen < episode.at), episode.category
        seen.add(key)
        yield _Occurrence(episode.at.astimezone(UTC), category, outcome, is_repeat, episode.task or episode.id)


def _outcome(episode: Episode) -> str | None:
    if episode.source:  # It was imported, and nobody knows what the other system left out.
        return None
    if episode.kind == "healing":
        return "healed" if episode.outcome == "success" else "escalated"
    is_logged = episode.kind == "event" and episode.text == "error_logged" and episode.signature
    return "reported" if is_logged or episode.kind == "correction" else None


def _sums(found: Sequence[_Occurrence]) -> Json:
    outcomes, classes = Counter(each.outcome for each in found), Counter(each.category for each in found)
    return {
        "total": len(found),
        "repeats": sum(each.is_repeat for each in found),
        "by_outcome": {name: outcomes[name] for name in _OUTCOMES},
        "by_category": {str(name): classes[name] for name in Category},
    }


def _periods(found: Sequence[_Occurrence], first: date, last: date) -> Json:
    length = (last - first).days + 1
    step = 1 if length <= _MOST_BARS else WEEK * math.ceil(length / WEEK / _MOST_BARS)
    # Periods are counted back from today, so that the latest period is a whole one.
    held: list[list[_Occurrence]] = [[] for _ in range(math.ceil(length / step))]
    for each in found:
        held[(last - each.at.date()).days // step].append(each)
    ends = (last - timedelta(days=back * step) for back in range(len(held)))
    periods = [
        {"from": max(first, end - timedelta(days=step - 1)).isoformat(), "to": end.isoformat(), **_sums(within)}
        for end, within in zip(ends, held, strict=True)
    ]
    return {"period_days": step, "periods": periods[::-1] if found else []}


def _trend(found: Sequence[_Occurrence], tasks: Mapping[date, int], today: date, covered_days: int) -> Json:
    """Compare two spans by the share of their tasks that had an unhealed failure."""
    # The spans are whole weeks, so that a weekend falls in both spans alike.
    length = 2 * WEEK if covered_days >= 4 * WEEK else WEEK

    def span(back: int) -> Json:
        within = [each for each in found if (today - each.at.date()).days // length == back]
        return {
            **_sums(within),
            "tasks": sum(count for on, count in tasks.items() if (today - on).days // length == back),
            "failed_tasks": len({each.task for each in within if each.outcome != "healed"}),
        }

    recent, before = span(0), span(1) if covered_days >= 2 * length else None
    direction = _direction(recent, before) if before and has_rate(recent) and has_rate(before) else None
    return {"direction": direction, "days": length, "recent": recent, "before": before}


def has_rate(span: Json) -> bool:
    """Return whether a span's tasks were counted. More failed ones than counted ones show that many were not."""
    return bool(span["tasks"] and span["failed_tasks"] <= span["tasks"])


def _direction(recent: Json, before: Json) -> str:
    """Judge two shares by Fisher's exact test, two-sided at 5%, which holds for small counts too."""
    seen, failed = recent["failed_tasks"], recent["failed_tasks"] + before["failed_tasks"]
    new, old = recent["tasks"], before["tasks"]

    def chance(count: int) -> float:
        """Return the chance that this many of the failed tasks are recent ones, if nothing has changed."""
        return math.exp(_log_ways(new, count) + _log_ways(old, failed - count) - _log_ways(new + old, failed))

    if sum(map(chance, range(max(failed - old, 0), seen + 1))) < _TAIL:
        return "better"
    return "worse" if sum(map(chance, range(seen, min(failed, new) + 1))) < _TAIL else "steady"


def _log_ways(among: int, chosen: int) -> float:
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)


def _day(at: datetime) -> date:
    return at.astimezone(UTC).date()
