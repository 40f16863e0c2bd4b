"""A section's lines as its items: bullets with what hangs under them, paragraphs and code fences."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from acc_guard._workspace.notebook_file.escaping import unescape
from acc_guard._workspace.outline import fenced_lines, open_fence

_BULLET = re.compile(r"(?:[-+*•]|(?P<number>\d{1,3})[.)])(?:[ \t]+|\Z)|(?P<chinese>\d{1,3})、 ?")
_RULE = re.compile(r"([-*_])(?: ?\1){2,}")


class Line(NamedTuple):
    text: str
    is_code: bool = False


@dataclass
class Item:
    number: int | None
    lines: list[Line]
    indent: int = field(default=0, repr=False)

    @property
    def text(self) -> str:
        return "\n".join(line.text if line.is_code else unescape(line.text) for line in self.lines)


def lines_of(text: str) -> list[Line]:
    code = fenced_lines(text + "\n")
    return [
        Line(line if index in code else line.rstrip(), index in code) for index, line in enumerate(text.split("\n"))
    ]


def with_fence_closed(text: str) -> str:
    if (start := open_fence(text)) is None:
        return text
    opening = text.split("\n")[start].lstrip()
    return f"{text}\n{opening.removesuffix(opening.lstrip(opening[0]))}"


def items_in(lines: Sequence[Line], *, numbered: bool = True) -> list[Item]:
    """Unless the list is ``numbered``, a number is part of its item's text, as in the steps of a fix."""
    items: list[Item] = []
    blanks: list[Line] = []
    is_joinable = False
    for line in _dedented(lines):
        if not line.is_code and (not line.text or _RULE.fullmatch(line.text)):
            blanks.append(Line(""))
            continue
        opens_fence = not (items and items[-1].lines[-1].is_code) and line.text.lstrip("-+* ")[:3] in ("```", "~~~")
        bullet = _BULLET.match(line.text) if not line.is_code or opens_fence else None
        if bullet:
            number = bullet["number"] or bullet["chinese"]
            start = 0 if number and not numbered else bullet.end()
            items.append(Item(int(number) if number else None, [line._replace(text=line.text[start:])], start))
            is_joinable = True
        elif items and (line.text[:1] in " \t" or line.is_code or (is_joinable and not blanks)):
            last = items[-1]
            if line.is_code and line.text[:1] not in " \t":
                last.indent = 0
            cut = min(last.indent, len(line.text) - len(line.text.lstrip(" ")))
            last.lines += [*blanks, line._replace(text=line.text[cut:])]
        else:
            items.append(Item(None, [line]))
            is_joinable = False
        blanks = []
    return items


def prose_in(lines: Sequence[Line]) -> str:
    texts = [item.text for item in items_in(lines, numbered=False)]
    filled = [index for index, text in enumerate(texts) if text]
    return "\n".join(texts[filled[0] : filled[-1] + 1]) if filled else ""


def _dedented(lines: Sequence[Line]) -> Sequence[Line]:
    """A label's own line comes first, and what follows may be indented under it."""
    if not next((line.text for line in lines[1:] if line.text), "").startswith((" ", "\t")):
        return lines
    texts = textwrap.dedent("\n".join(line.text for line in lines[1:])).split("\n")
    return [lines[0], *(line._replace(text=text) for line, text in zip(lines[1:], texts, strict=True))]
