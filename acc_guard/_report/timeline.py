"""Stacked columns over time, with the same figures as a table."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from acc_guard._records.codec import Json
from acc_guard._report.markup import Content, Html, tag
from acc_guard._report.page import day, days
from acc_guard._report.swatches import Series, fill, swatch

_TOP, _FLOOR, _HEIGHT = 10, 170, 194
_MOST_LINES, _MOST_DATES = 4, 4
_WIDEST = 8
"""Of a column, in percent, so that a single day is no wall."""


def columns(history: Json, by: str, known: Mapping[str, Series]) -> Content:
    """``by`` is the field that splits each period. The first of ``known`` lies on the axis."""
    periods, totals = history["periods"], history[by]
    used = {name: series for name, series in known.items() if totals[name]}
    highest = max(period["total"] for period in periods)
    step = next(size for size in _round_numbers() if size * _MOST_LINES >= highest)
    ticks = range(0, highest + step, step)
    scale = (_FLOOR - _TOP) / ticks[-1]
    levels = {tick: round(_FLOOR - tick * scale, 1) for tick in ticks}
    drawing = (
        [tag("line", x2="100%", y1=y, y2=y, class_="grid") for y in levels.values()],
        [tag("text", _brief(tick), x=-8, y=f"{y + 4:.1f}", text_anchor="end") for tick, y in levels.items()],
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
        x, date = 100 * (index + 0.5) / among, day(periods[index]["to"], year=has_year)
        yield tag("text", date, x=f"{x:.2f}%", y=_FLOOR + 18, text_anchor="end" if x > 96 else "middle")


def _table(periods: Sequence[Json], by: str, used: Mapping[str, Series]) -> Html:
    head = tag("tr", (tag("th", text, scope="col") for text in ("Period", *(each.label for each in used.values()))))
    rows = (
        tag("tr", tag("th", days(p["from"], p["to"]), scope="row"), (tag("td", f"{p[by][name]:,}") for name in used))
        for p in periods
    )
    return tag("div", tag("table", tag("thead", head), tag("tbody", rows)), class_="scroll", tabindex=0)


def _round_numbers() -> Iterator[int]:
    return (digit * 10**power for power in count() for digit in (1, 2, 5))


def _brief(tick: int) -> str:
    return f"{tick / 1e6:g}M" if tick >= 1e6 else f"{tick / 1e3:g}k" if tick >= 1e3 else str(tick)
