"""How each series is painted. A texture goes with every colour, so that none is told by colour alone."""

from typing import NamedTuple

from acc_guard._records.failure import Category
from acc_guard._report.markup import Html, tag


class Series(NamedTuple):
    label: str
    paint: str


CLASSES = {
    Category.SYNTAX_OR_ARGS.value: Series("Syntax or arguments", "blue"),
    Category.AUTH_OR_CONFIG.value: Series("Auth or config", "amber"),
    Category.NETWORK_OR_REACHABILITY.value: Series("Network", "teal"),
    Category.UI_LOGIN_WALL.value: Series("Login wall", "pink"),
    Category.RESOURCE_LIMIT.value: Series("Resource limit", "violet"),
    Category.FALSE_DONE.value: Series('False "done"', "red"),
    Category.UNKNOWN.value: Series("Unknown", "grey"),
}
OUTCOMES = {
    "healed": Series("Healed", "green"),
    "escalated": Series("Escalated", "amber"),
    "reported": Series("Corrected or logged", "violet"),
}
CALLS = {"healed": OUTCOMES["healed"], "escalated": OUTCOMES["escalated"], "refused": Series("Refused", "red")}

# Strokes on a tile of 6 by 6. Blue and green are plain, and never share a chart.
_TEXTURES = {
    "blue": "",
    "green": "",
    "amber": "M-1 1l2-2M0 6l6-6M5 7l2-2",
    "teal": "M0 3h6",
    "pink": "M3 0v6",
    "violet": "M2.2 3h1.6M3 2.2v1.6",
    "red": "M-1 5l2 2M0 0l6 6M5-1l2 2",
    "grey": "M0 0l6 6M0 6l6-6",
}


def textures() -> Html:
    tiles = (
        tag(
            "pattern",
            tag("rect", width=6, height=6, class_=paint),
            tag("path", d=strokes) if strokes else None,
            id=paint,
            width=6,
            height=6,
            patternUnits="userSpaceOnUse",
        )
        for paint, strokes in _TEXTURES.items()
    )
    return tag("svg", tag("defs", tiles), class_="textures", aria_hidden="true")


def fill(series: Series) -> str:
    return f"url(#{series.paint})"


def swatch(series: Series) -> Html:
    return tag("svg", tag("rect", width=12, height=12, rx=3, fill=fill(series)), class_="swatch", aria_hidden="true")
