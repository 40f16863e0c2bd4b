"""Building HTML in which a string is always text: only ``tag`` makes markup."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from acc_guard._failures.redact import printable
from acc_guard._failures.text import clean, shortened

_VOID = ("meta",)
_CODE = re.compile("`([^`]+)`")


@dataclass(frozen=True, slots=True)
class Html:
    source: str


Content: TypeAlias = "Html | str | Iterable[Content] | None"


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Html:
    """``class_`` gives ``class``, and ``aria_label`` gives ``aria-label``."""
    given = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(clean(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{given}>" + ("" if name in _VOID else f"{_source(content)}</{name}>"))


def stored(text: str, limit: int = 240) -> Html:
    """Text that we did not write: one bounded line, whose direction cannot reorder its neighbours."""
    return tag("bdi", shortened(printable(text), limit))


def prose(text: str, limit: int = 400) -> Html:
    """The same, with what stands in backticks set as code."""
    parts = _CODE.split(shortened(printable(text), limit))
    return tag("bdi", (tag("code", part) if index % 2 else part for index, part in enumerate(parts)))


def _source(content: Content) -> str:
    if isinstance(content, Html):
        return content.source
    if isinstance(content, str):
        return html.escape(clean(content), quote=False)
    return "".join(map(_source, content or ()))
