"""Bars and the radar, as inline SVG. Widths are in percent, so a chart fits a phone while its text keeps its size."""

import math
from collections.abc import Mapping, Sequence

from acc_guard._report.markup import Content, Html, tag
from acc_guard._report.page import percent
from acc_guard._report.swatches import Series, fill, swatch

_CENTRE, _RADIUS = (170, 128), 88
_RINGS = (25, 50, 75, 100)


def shares(parts: Sequence[tuple[Series, int]]) -> Content:
    """One bar that is split among the parts, and their figures."""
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
    """Each row has a label, a value, and that value in words. ``full`` fills a bar; by default the largest does."""
    most = full or max((value for _, value, _ in rows), default=0) or 1

    def bar(value: float) -> Html:
        return tag("svg", tag("rect", width=f"{100 * value / most:.2f}%", height="100%"), aria_hidden="true")

    each = (tag("li", tag("div", label), tag("b", words), bar(value)) for label, value, words in rows)
    return tag("ul", each, class_="bars")


def radar(scores: Mapping[str, float]) -> Html:
    """Scores from 0 to 100, clockwise from the top."""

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
