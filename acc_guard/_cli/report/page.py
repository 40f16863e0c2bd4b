"""Defines the frame of an HTML page, and the parts that the report and the audit's page are made of.

A string is always text, and is escaped. Only :func:`tag` makes markup.
"""

import base64
import hashlib
import html
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import starmap
from typing import TypeAlias

from acc_guard._cli.wording import days
from acc_guard._failures.redact import printable
from acc_guard._failures.untrusted import clean, shortened
from acc_guard._records.codec import Json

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


# The frame and its parts.

_SIGNS = {"good": "✓ ", "warn": "! ", "bad": "✕ "}
_TONES = {
    **dict.fromkeys(("applied", "verified", "worked", "better"), "good"),
    **dict.fromkeys(("warning", "suspended", "unknown"), "warn"),
    **dict.fromkeys(("critical", "regression", "flagged", "revoked", "failed", "worse"), "bad"),
}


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
    body = tag("body", header, tag("main", content), tag("footer", footer))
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


def section(title: str, period: Content, *cards: Content) -> Html:
    heading = tag("div", tag("h2", title), tag("p", period, class_="muted"), class_="heading")
    return tag("section", heading, tag("div", cards, class_="cards"))


def card(title: str | None, *content: Content) -> Html:
    return tag("div", title and tag("h3", title), content, class_="card")


def note(text: str) -> Html:
    return tag("p", prose(text), class_="note")


def muted(text: Content) -> Html:
    return tag("span", text, class_="muted")


def more(count: int, advice: str) -> Content:
    return note(f"And {count:,} more. {advice}") if count > 0 else None


def badge(word: str) -> Html:
    return tag("span", word, class_=f"badge {_TONES.get(word, '')}".strip())


def example(text: str, limit: int = 240) -> Html:
    return tag("p", quoted(text, limit), class_="example")


def fields(*rows: tuple[str, Content]) -> Content:
    """Return a list of labelled values, without the empty ones."""
    shown = [(tag("dt", label), tag("dd", value)) for label, value in rows if value]
    return tag("dl", shown, class_="fields") if shown else None


def entry(figure: str, unit: str, title: Content, *content: Content) -> Html:
    """Return one row of a ranking."""
    count = tag("p", tag("b", figure), " ", muted(unit), class_="figure")
    return tag("div", count, tag("div", tag("h3", title), content), class_="card entry")


def percent(part: float, whole: float) -> str:
    """Return a share in percent, which never rounds some to none, or most to all."""
    if not whole:
        return "–"
    share = round(100 * part / whole)
    return "<1%" if share == 0 < part else ">99%" if share == 100 and part < whole else f"{share}%"


# Charts have one colour, and their widths are in percent, so they fit a phone while their text keeps its size.


def bars(rows: Iterable[tuple[Content, float, str]], full: float) -> Html:
    """Return a bar for each row, which has a label, a value, and that value in words. ``full`` fills a bar."""
    return _chart(
        (label, words, tag("rect", width=f"{100 * value / (full or 1):.2f}%", height="100%"))
        for label, value, words in rows
    )


def shares(counts: Mapping[str, int]) -> Html:
    """Return a bar for each count, as a share of them all."""
    total = sum(counts.values())
    return bars(((label_of(name), n, f"{n:,} ({percent(n, total)})") for name, n in counts.items()), total)


def columns(periods: Sequence[Json], by: str) -> Content:
    """Return a row of columns over time for each count in the field ``by``, and the same figures as a table."""
    series = {name: counts for name in periods[0][by] if any(counts := [period[by][name] for period in periods])}
    highest, width = max(map(max, series.values())), 100 / len(periods)

    def column(index: int, count: int) -> Html:
        height = 100 * count / highest
        place = {"x": index * width, "y": 100 - height, "width": min(0.8 * width, 8), "height": height}
        return tag("rect", **{name: f"{value:.1f}%" for name, value in place.items()})

    rows = ((label_of(name), f"{sum(row):,}", starmap(column, enumerate(row))) for name, row in series.items())
    lines = [["Period", *map(label_of, series)]]
    lines += ([days(each["from"], each["to"]), *(f"{each[by][name]:,}" for name in series)] for each in periods)
    table = tag("table", (tag("tr", (tag("td" if n else "th", cell) for cell in line)) for n, line in enumerate(lines)))
    return (
        _chart(rows, "chart columns"),
        tag(
            "p",
            muted(periods[0]["from"]),
            muted(f"a full column is {highest:,}"),
            muted(periods[-1]["to"]),
            class_="ends",
        ),
        tag("details", tag("summary", "As a table"), tag("div", table, class_="scroll", tabindex=0)),
    )


def _chart(rows: Iterable[tuple[Content, str, Content]], kind: str = "chart") -> Html:
    each = (
        tag("li", tag("div", label), tag("b", words), tag("svg", marks, aria_hidden="true"))
        for label, words, marks in rows
    )
    return tag("ul", each, class_=kind)


def label_of(name: str) -> str:
    return "Corrected or logged" if name == "reported" else name.replace("_", " ").capitalize()
