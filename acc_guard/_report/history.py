"""Failures over time. A pattern holds only totals, so these come from the episodes."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from acc_guard._records.codec import Json
from acc_guard._records.episode import Episode
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Pattern

OUTCOMES = ("healed", "escalated", "reported")
WEEK = 7
_MOST_BARS = 45


class _Occurrence(NamedTuple):
    at: datetime
    category: str
    outcome: str
    is_repeat: bool


def figures(episodes: Iterable[Episode], patterns: Iterable[Pattern], now: datetime, kept_days: float) -> Json:
    """``episodes`` come oldest first."""
    # Older ones survive only where a fact cites them or nothing has pruned yet, and would draw a false past.
    horizon = now - timedelta(days=kept_days)
    # Another machine's clock may be ahead.
    every = [each._replace(at=min(each.at, now)) for each in _occurrences(episodes, patterns)]
    kept = [each for each in every if each.at >= horizon]
    start = max(horizon, min((each.at for each in every), default=now))
    # Mining dates corrections from before the guard ran. Against those alone, its first weeks would look worse.
    guarded_since = max(start, min((each.at for each in every if each.outcome != "reported"), default=start))
    return {
        "history": {"kept_days": kept_days, **_sums(kept), **_periods(kept, _day(start), _day(now))},
        "trend": _trend(kept, now, (now - guarded_since).days),
    }


def holds_a_failure(episodes: Iterable[Episode], now: datetime, kept_days: float) -> bool:
    """Whether :func:`figures` would have any to draw."""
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
        yield _Occurrence(episode.at.astimezone(UTC), category, outcome, is_repeat)


def _outcome(episode: Episode) -> str | None:
    if episode.source:  # Imported: another system's word for it, with no telling what that left out.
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
        "by_outcome": {name: outcomes[name] for name in OUTCOMES},
        "by_category": {str(name): classes[name] for name in Category},
    }


def _periods(found: Sequence[_Occurrence], first: date, last: date) -> Json:
    days = (last - first).days + 1
    step = 1 if days <= _MOST_BARS else WEEK * math.ceil(days / WEEK / _MOST_BARS)
    # Counted back from today, so that the latest period is a whole one.
    held: list[list[_Occurrence]] = [[] for _ in range(math.ceil(days / step))]
    for each in found:
        held[(last - each.at.date()).days // step].append(each)
    ends = (last - timedelta(days=back * step) for back in range(len(held)))
    periods = [
        {"from": max(first, end - timedelta(days=step - 1)).isoformat(), "to": end.isoformat(), **_sums(within)}
        for end, within in zip(ends, held, strict=True)
    ]
    return {"period_days": step, "periods": periods[::-1] if found else []}


def _trend(found: Sequence[_Occurrence], now: datetime, covered_days: int) -> Json:
    # Whole weeks, so that a weekend falls in both spans alike.
    days = 2 * WEEK if covered_days >= 4 * WEEK else WEEK
    span = timedelta(days=days)
    recent, before = (_sums([each for each in found if (now - each.at) // span == back]) for back in (0, 1))
    if covered_days < 2 * days:
        return {"direction": None, "days": days, "recent": recent, "before": None}
    new, old = unhealed(recent), unhealed(before)
    # Two standard deviations of the difference between two counts of chance events.
    is_clear = abs(new - old) > 2 * math.sqrt(new + old)
    direction = "steady" if not is_clear else "better" if new < old else "worse"
    return {"direction": direction, "days": days, "recent": recent, "before": before}


def unhealed(sums: Json) -> int:
    return int(sums["total"] - sums["by_outcome"]["healed"])


def _day(at: datetime) -> date:
    return at.astimezone(UTC).date()
