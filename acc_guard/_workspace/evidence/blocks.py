"""A file as its paragraphs, list items, table rows, code and log lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from acc_guard._records.escalation import MARK
from acc_guard._workspace.outline import tokens_of

Kind = Literal["heading", "prose", "code", "header", "row", "log", "cycle_end"]

_KINDS: dict[str, Kind] = {"heading_open": "heading", "paragraph_open": "prose", "fence": "code", "code_block": "code"}
# A block whose end was lost runs to the end of the file: all of it may be ours.
_GENERATED = re.compile(
    r"(?ms)^[ \t]*<!-- ?acc-guard:begin\b.*?(?:<!-- ?acc-guard:end ?-->|\Z)"
    r"|^[ \t]*<!-- ?openclaw:dreaming:\w{1,20}:start.*?(?:openclaw:dreaming:\w{1,20}:end ?-->|\Z)"
)
# An escalation that reached a log holds advice of ours, and perhaps an earlier quotation.
ESCALATION = re.compile(rf"(?m)^[^\n]*?{re.escape(MARK)}[^\n]*+(?:(?:\n[^\n]*+){{0,6}}?\n\W{{0,9}}Next action:[^\n]*)?")


@dataclass(frozen=True, slots=True)
class Block:
    kind: Kind
    line: int
    lines: list[str]
    depth: int = 0
    """A heading's level; else the number of lists around it."""
    is_item: bool = False
    """Whether it opens a list item."""

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def of_markdown(text: str, first_line: int) -> Iterator[Block]:
    text = _without_ours(text)
    tokens, lines = tokens_of(text), text.split("\n")
    depth = 0
    for index, token in enumerate(tokens):
        depth += {"list_item_open": 1, "list_item_close": -1}.get(token.type, 0)
        if token.map is None:
            continue
        start, end = token.map
        line, before, kind = first_line + start, tokens[index - 1].type, _KINDS.get(token.type)
        if kind == "heading":
            yield Block(kind, line, [tokens[index + 1].content], len(token.markup))
        elif kind == "prose":
            yield Block(kind, line, tokens[index + 1].content.split("\n"), depth, before == "list_item_open")
        elif kind == "code":
            yield Block(kind, line + (token.type == "fence"), token.content.split("\n"), depth)
        elif token.type == "tr_open":
            yield Block("header" if before == "thead_open" else "row", line, lines[start:end])
        elif token.type == "html_block" and token.content.lstrip().startswith("<!-- acc-guard:episode "):
            yield Block("cycle_end", line, [])
        elif token.type == "html_block" and not token.content.lstrip().startswith("<!--"):
            yield Block("prose", line, lines[start:end], depth)


def of_log(text: str, first_line: int) -> Iterator[Block]:
    for number, line in enumerate(_without_ours(text).split("\n"), first_line):
        if line.strip():
            yield Block("log", number, [line])


def _without_ours(text: str) -> str:
    for pattern in (_GENERATED, ESCALATION) if MARK in text else (_GENERATED,):
        text = pattern.sub(lambda match: "\n" * match[0].count("\n"), text)
    return text
