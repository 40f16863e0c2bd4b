"""Defines the frame of an HTML page, and the parts that the report and the audit's page are made of.

A string is always text, and is escaped. Only :func:`tag` makes markup.
"""

import base64
import hashlib
import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from importlib.resources import files
from typing import NamedTuple, TypeAlias

from acc_guard._failures.redact import printable
from acc_guard._failures.untrusted import clean, shortened
from acc_guard._records.failure import Category

_VOID = ("meta",)
_CODE = re.compile("`([^`]+)`")


@dataclass(frozen=True, slots=True)
class Html:
    source: str


Content: TypeAlias = "Html | str | Iterable[Content] | None"


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Html:
    """Return an element. Among the attributes, ``class_`` gives ``class``, and ``aria_label`` gives ``aria-label``."""
    given = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(clean(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{given}>" + ("" if name in _VOID else f"{_source(content)}</{name}>"))


def quoted(text: str, limit: int = 240) -> Html:
    """Return text that we did not write as one bounded line, whose direction cannot reorder its neighbours."""
    return tag("bdi", shortened(printable(text), limit))


def prose(text: str, limit: int = 400) -> Html:
    """Return text as :func:`quoted` does, with what stands in backticks set as code."""
    parts = _CODE.split(shortened(printable(text), limit))
    return tag("bdi", (tag("code", part) if index % 2 else part for index, part in enumerate(parts)))


def _source(content: Content) -> str:
    if isinstance(content, Html):
        return content.source
    if isinstance(content, str):
        return html.escape(clean(content), quote=False)
    return "".join(map(_source, content or ()))


# A texture goes with every colour, so that no series is told by colour alone.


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


def _textures() -> Html:
    tiles = []
    for paint, strokes in _TEXTURES.items():
        drawing = tag("rect", width=6, height=6, class_=paint), tag("path", d=strokes) if strokes else None
        tiles.append(tag("pattern", drawing, id=paint, width=6, height=6, patternUnits="userSpaceOnUse"))
    return tag("svg", tag("defs", tiles), class_="textures", aria_hidden="true")


def fill(series: Series) -> str:
    return f"url(#{series.paint})"


def swatch(series: Series) -> Html:
    return tag("svg", tag("rect", width=12, height=12, rx=3, fill=fill(series)), class_="swatch", aria_hidden="true")


# The frame and its parts.

_SIGNS = {"good": "✓ ", "warn": "! ", "bad": "✕ "}
_TONES = {
    **dict.fromkeys(("applied", "verified", "healed", "better"), "good"),
    **dict.fromkeys(("warning", "suspended", "escalated", "unknown"), "warn"),
    **dict.fromkeys(("critical", "regression", "flagged", "revoked", "worse"), "bad"),
}
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def document(kind: str, scope: Content, *content: Content, footer: Content) -> str:
    """Return a whole page. It is in ASCII, so that no pipe or terminal can spoil it."""
    style = files(__package__).joinpath("style.css").read_text(encoding="ascii")
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    # Should escaping ever fail, the browser still loads and runs nothing but this one stylesheet.
    policy = f"default-src 'none'; style-src 'sha256-{style_hash}'; base-uri 'none'; form-action 'none'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"acc-guard {kind}"),
        tag("style", Html(style)),
    )
    header = tag("header", tag("p", tag("b", "acc-guard"), f" {kind}"), tag("p", scope, class_="muted"))
    body = tag("body", _textures(), header, tag("main", content), tag("footer", footer))
    page = f"<!doctype html>\n{tag('html', head, body, lang='en').source}\n"
    return page.encode("ascii", "xmlcharrefreplace").decode("ascii")


def lead_section(question: str, headline: str, sentence: str, *rest: Content, state: str | None = None) -> Html:
    """Return the section that opens a page with a question and its answer."""
    tone = _TONES.get(state or "", "")
    sign = tag("span", _SIGNS[tone], aria_hidden="true") if tone else None
    answer = (
        tag("p", question, class_="eyebrow"),
        tag("h1", sign, headline, class_=tone),
        tag("p", prose(sentence), class_="lead"),
    )
    return tag("section", answer, rest, class_="hero")


def tiles(figures: Iterable[tuple[str, str, str]]) -> Html:
    """Return a row of figures, each of which has a label, a value and a remark."""
    each = (
        tag("div", tag("dt", label), tag("dd", value, class_="value"), remark and tag("dd", remark, class_="muted"))
        for label, value, remark in figures
    )
    return tag("dl", each, class_="tiles")


def section(title: str, period: Content, *cards: Content) -> Html:
    heading = tag("div", tag("h2", title), tag("p", period, class_="muted"), class_="heading")
    return tag("section", heading, tag("div", cards, class_="cards"))


def card(title: str | None, *content: Content) -> Html:
    return tag("div", title and tag("h3", title), content, class_="card")


def note(text: str) -> Html:
    return tag("p", prose(text), class_="note")


def more(count: int, advice: str) -> Content:
    return note(f"And {count:,} more. {advice}") if count > 0 else None


def badge(word: str) -> Html:
    return tag("span", word, class_=f"badge {_TONES.get(word, '')}".strip())


def class_of(category: str) -> Html:
    return tag("span", swatch(CLASSES[category]), CLASSES[category].label, class_="class")


def example(text: str, limit: int = 240) -> Html:
    return tag("p", quoted(text, limit), class_="example")


def fields(*rows: tuple[str, Content]) -> Content:
    """Return a list of labelled values, without the empty ones."""
    shown = [(tag("dt", label), tag("dd", value)) for label, value in rows if value]
    return tag("dl", shown, class_="fields") if shown else None


def entry(count: str, unit: str, title: Content, *content: Content) -> Html:
    """Return one row of a ranking."""
    figure = tag("p", tag("b", count), " ", tag("span", unit, class_="muted"), class_="figure")
    return tag("li", figure, tag("div", tag("h3", title), content), class_="card")


def entries(rows: Iterable[Html]) -> Html:
    return tag("ol", rows, class_="entries")


def percent(part: float, whole: float) -> str:
    """Return a share in percent, which never rounds some to none, or most to all."""
    if not whole:
        return "–"
    share = round(100 * part / whole)
    return "<1%" if share == 0 < part else ">99%" if share == 100 and part < whole else f"{share}%"


def day(stamp: str, *, year: bool = True) -> str:
    when = date.fromisoformat(stamp[:10])
    return f"{when.day} {_MONTHS[when.month - 1]}" + f" {when.year}" * year


def days(first: str, last: str) -> str:
    return day(last) if first[:10] == last[:10] else f"{day(first, year=first[:4] != last[:4])} to {day(last)}"
