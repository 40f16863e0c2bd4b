"""Draws the charts of a page as inline SVG, and computes their figures over time.

Widths are in percent, so a chart fits a phone while its text keeps its size.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from acc_guard._cli.report.page import Content, Html, Series, day, days, fill, percent, swatch, tag
from acc_guard._records.codec import Json
from acc_guard._records.episode import Episode
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Pattern

_TOP, _FLOOR, _HEIGHT = 10, 170, 194
_MOST_LINES, _MOST_DATES = 4, 4
_WIDEST = 8
"""The greatest width of a column, in percent, so that a single day does not fill the chart."""


def columns(history: Json, by: str, known: Mapping[str, Series]) -> Content:
    """Return stacked columns over time, with the same figures as a table.

    ``by`` is the field that splits each period. The first series of ``known`` lies on the axis.
    """
    periods, totals = history["periods"], history[by]
    used = {name: series for name, series in known.items() if totals[name]}
    highest = max(period["total"] for period in periods)
    step = next(size for size in _round_numbers() if size * _MOST_LINES >= highest)
    ticks = range(0, highest + step, step)
    scale = (_FLOOR - _TOP) / ticks[-1]
    levels = {tick: round(_FLOOR - tick * scale, 1) for tick in ticks}
    drawing = (
        [tag("line", x2="100%", y1=y, y2=y, class_="grid") for y in levels.values()],
        [tag("text", _tick_label(tick), x=-8, y=f"{y + 4:.1f}", text_anchor="end") for tick, y in levels.items()],
        [_column(period, index, len(periods), by, used, scale) for index, period in enumerate(periods)],
        _dates(periods),
    )
    label = f"Failures from {days(periods[0]['from'], periods[-1]['to'])}. The table below has the figures."
    key = (tag("li", swatch(series), series.label, " ", tag("b", f"{totals[name]:,}")) for name, series in used.items())
    return (
        tag("div", tag("svg", drawing, height=_HEIGHT, role="img", aria_label=label), class_="columns"),
        tag("ul", key, class_="legend"),
        tag("details", tag("summary", "As a table"), _table(periods, by, used)),
    )


def _column(period: Json, index: int, among: int, by: str, used: Mapping[str, Series], scale: float) -> Iterator[Html]:
    width, top = min(76 / among, _WIDEST), float(_FLOOR)
    place = {"x": f"{100 * (index + 0.5) / among - width / 2:.2f}%", "width": f"{width:.2f}%"}
    for name, series in used.items():
        if value := period[by][name]:
            top -= value * scale
            title = tag("title", f"{days(period['from'], period['to'])}: {series.label}, {value:,}")
            yield tag("rect", title, y=f"{top:.1f}", height=f"{value * scale:.1f}", fill=fill(series), **place)


def _dates(periods: Sequence[Json]) -> Iterator[Html]:
    among, has_year = len(periods), int(periods[-1]["to"][:4]) - int(periods[0]["from"][:4]) > 1
    for index in range(among - 1, -1, -((among - 1) // _MOST_DATES + 1)):
        x, label = 100 * (index + 0.5) / among, day(periods[index]["to"], year=has_year)
        yield tag("text", label, x=f"{x:.2f}%", y=_FLOOR + 18, text_anchor="end" if x > 96 else "middle")


def _table(periods: Sequence[Json], by: str, used: Mapping[str, Series]) -> Html:
    head = tag("tr", (tag("th", text, scope="col") for text in ("Period", *(each.label for each in used.values()))))
    rows = (
        tag("tr", tag("th", days(p["from"], p["to"]), scope="row"), (tag("td", f"{p[by][name]:,}") for name in used))
        for p in periods
    )
    return tag("div", tag("table", tag("thead", head), tag("tbody", rows)), class_="scroll", tabindex=0)


def _round_numbers() -> Iterator[int]:
    return (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))


def _tick_label(tick: int) -> str:
    return f"{tick / 1e6:g}M" if tick >= 1e6 else f"{tick / 1e3:g}k" if tick >= 1e3 else str(tick)


# A pattern holds only totals, so the failures over time are counted from the episodes.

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


_CENTRE, _RADIUS = (170, 128), 88
_RINGS = (25, 50, 75, 100)


def shares(parts: Sequence[tuple[Series, int]]) -> Content:
    """Return one bar that is split among the parts, and a table of their figures."""
    total, left, pieces = sum(count for _, count in parts), 0.0, []
    for series, count in parts:
        if count:
            width = 100 * count / total
            pieces.append(tag("rect", x=f"{left:.2f}%", width=f"{width:.2f}%", height="100%", fill=fill(series)))
            left += width
    rows = (
        tag("tr", tag("th", swatch(s), s.label, scope="row"), tag("td", f"{n:,}"), tag("td", percent(n, total)))
        for s, n in parts
    )
    return tag("svg", pieces, class_="shares", aria_hidden="true"), tag("table", rows, class_="key")


def bars(rows: Sequence[tuple[Content, float, str]], *, full: float | None = None) -> Html:
    """Return a bar for each row, which has a label, a value, and that value in words.

    The value ``full`` fills a bar. By default the largest value does.
    """
    most = full or max((value for _, value, _ in rows), default=0) or 1

    def bar(value: float) -> Html:
        return tag("svg", tag("rect", width=f"{100 * value / most:.2f}%", height="100%"), aria_hidden="true")

    each = (tag("li", tag("div", label), tag("b", words), bar(value)) for label, value, words in rows)
    return tag("ul", each, class_="bars")


def radar(scores: Mapping[str, float]) -> Html:
    """Return a radar chart of scores from 0 to 100, which run clockwise from the top."""

    def point(index: int, score: float) -> tuple[float, float]:
        angle, reach = 2 * math.pi * index / len(scores), _RADIUS * score / 100
        return round(_CENTRE[0] + reach * math.sin(angle), 1), round(_CENTRE[1] - reach * math.cos(angle), 1)

    def polygon(values: Sequence[float], kind: str) -> Html:
        corners = (point(index, value) for index, value in enumerate(values))
        return tag("polygon", points=" ".join(f"{x},{y}" for x, y in corners), class_=kind)

    web, marks = [polygon([ring] * len(scores), "grid") for ring in _RINGS], []
    for index, (name, score) in enumerate(scores.items()):
        (x, y), (dot_x, dot_y) = point(index, 100), point(index, score)
        web.append(tag("line", x1=_CENTRE[0], y1=_CENTRE[1], x2=x, y2=y, class_="grid"))
        x, y = x + round((x - _CENTRE[0]) * 0.42), y + (18 if y > _CENTRE[1] else -24)
        marks += [
            tag("circle", cx=dot_x, cy=dot_y, r=3),
            tag("text", name, x=f"{x:.1f}", y=f"{y:.1f}"),
            tag("text", f"{score:.0f}", x=f"{x:.1f}", y=f"{y + 15:.1f}", class_="score"),
        ]
    label = "Scores out of 100: " + ", ".join(f"{name} {score:.0f}" for name, score in scores.items())
    area = polygon([*scores.values()], "area")
    return tag("svg", web, area, marks, viewBox="0 0 340 240", class_="radar", role="img", aria_label=label)
