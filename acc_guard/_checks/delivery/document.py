"""An artifact as the checks see it, whatever its format."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

BOLD = 20
"""The level of a bold line that stands for a heading: below every real one."""
LABEL = 21
"""The level of a label such as "Risks:", the weakest sign of a section."""
ASIDE = -1
"""The level of a heading that has a name but is no section, such as the date in JSON."""
CODE = "\ufffc"
"""Stands in for code or a picture: content, but no prose."""

_MAX_HEADING = 80
_LABEL = re.compile(r"[^:：]{1,40}[:：]|[一二三四五六七八九十]{1,3}、[^，。]{1,30}|\W{0,4}【[^】]{1,30}】")
_SENTENCE = re.compile(r"(?:[.!。！]$|[:：]\s?\S)")


class Block(NamedTuple):
    role: Literal["heading", "line", "item", "cell"]
    text: str
    level: int = 0
    mark: Literal["", "header", "number", "italic"] = ""
    """What markup said of it: a table's header, the first line of a numbered item, or a line all in italics."""
    runs_on: bool = False
    """It follows a line break, within a paragraph."""


@dataclass
class Document:
    format: str
    width: int | None = None
    source: str = ""
    """All the text that a recipient could find in it, code and comments included."""
    blocks: list[Block] = field(default_factory=list)
    fields: list[tuple[str, str]] = field(default_factory=list)
    """Front matter, or what stands for it."""
    links: list[str] = field(default_factory=list)
    """The addresses of the images that it shows."""
    value: Any = None
    """Of JSON."""

    def add_line(self, role: Literal["line", "item", "cell"], text: str, bold: str = "") -> None:
        """Add a line that starts with the ``bold`` text, as a heading if a reader would take it for one."""
        text, bold = " ".join(text.split()), " ".join(bold.split())
        rest = text.partition(bold)[2] if bold else text
        if not text:
            return
        if role == "cell":
            self.blocks.append(Block(role, text))
        elif 0 < len(bold) <= _MAX_HEADING and not rest.strip(" :：") and not _SENTENCE.search(bold):
            self.blocks.append(Block("heading", text, BOLD if role == "line" else LABEL))
        elif role == "line" and _LABEL.fullmatch(text):
            self.blocks.append(Block("heading", text, LABEL))
        elif bold and (_LABEL.fullmatch(bold) or rest.startswith((":", "："))) and rest.strip(" :："):
            self.blocks += (Block("heading", f"{bold.rstrip(':：')}:", LABEL), Block("cell", rest.lstrip(" :：")))
        else:
            self.blocks.append(Block(role, text))
