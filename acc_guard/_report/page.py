"""The frame of a page, and the parts that both pages are made of."""

import base64
import hashlib
from collections.abc import Iterable
from datetime import date
from importlib.resources import files

from acc_guard._report import swatches
from acc_guard._report.markup import Content, Html, prose, tag

_SIGNS = {"good": "✓ ", "warn": "! ", "bad": "✕ "}
_TONES = {
    **dict.fromkeys(("applied", "verified", "healed", "better"), "good"),
    **dict.fromkeys(("warning", "suspended", "escalated", "unknown"), "warn"),
    **dict.fromkeys(("critical", "regression", "flagged", "revoked", "worse"), "bad"),
}
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def document(kind: str, scope: Content, *content: Content, footer: Content) -> str:
    """In ASCII, so that no pipe or terminal can spoil it."""
    style = files(__package__).joinpath("style.css").read_text(encoding="ascii")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    # Should escaping ever fail, the browser still loads and runs nothing but this one stylesheet.
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"acc-guard {kind}"),
        tag("style", Html(style)),
    )
    header = tag("header", tag("p", tag("b", "acc-guard"), f" {kind}"), tag("p", scope, class_="muted"))
    body = tag("body", swatches.textures(), header, tag("main", content), tag("footer", footer))
    page = f"<!doctype html>\n{tag('html', head, body, lang='en').source}\n"
    return page.encode("ascii", "xmlcharrefreplace").decode("ascii")


def hero(question: str, headline: str, sentence: str, *rest: Content, state: str | None = None) -> Html:
    tone = _TONES.get(state or "", "")
    sign = tag("span", _SIGNS[tone], aria_hidden="true") if tone else None
    answer = (
        tag("p", question, class_="eyebrow"),
        tag("h1", sign, headline, class_=tone),
        tag("p", prose(sentence), class_="lead"),
    )
    return tag("section", answer, rest, class_="hero")


def tiles(figures: Iterable[tuple[str, str, str]]) -> Html:
    """Each has a label, a value and a note."""
    each = (
        tag("div", tag("dt", a), tag("dd", b, class_="value"), c and tag("dd", c, class_="muted"))
        for a, b, c in figures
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


def fields(*rows: tuple[str, Content]) -> Content:
    """Labelled values, without the empty ones."""
    shown = [(tag("dt", label), tag("dd", value)) for label, value in rows if value]
    return tag("dl", shown, class_="fields") if shown else None


def entry(count: str, unit: str, title: Content, *content: Content) -> Html:
    """One row of a ranking."""
    figure = tag("p", tag("b", count), " ", tag("span", unit, class_="muted"), class_="figure")
    return tag("li", figure, tag("div", tag("h3", title), content), class_="card")


def entries(rows: Iterable[Html]) -> Html:
    return tag("ol", rows, class_="entries")


def percent(part: float, whole: float) -> str:
    """It never rounds some to none, or most to all."""
    if not whole:
        return "–"
    share = round(100 * part / whole)
    return "<1%" if share == 0 < part else ">99%" if share == 100 and part < whole else f"{share}%"


def day(stamp: str, *, year: bool = True) -> str:
    when = date.fromisoformat(stamp[:10])
    return f"{when.day} {_MONTHS[when.month - 1]}" + f" {when.year}" * year


def days(first: str, last: str) -> str:
    return day(last) if first[:10] == last[:10] else f"{day(first, year=first[:4] != last[:4])} to {day(last)}"
