"""A Markdown file as its sections. A line in a code fence or a comment is no heading."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token


@dataclass(frozen=True)
class Section:
    level: int
    """0 for what stands before the first heading."""
    title: str
    line: int
    """The heading's, from 1."""
    body: str
    """Up to the next heading of any level."""


def sections(text: str) -> list[Section]:
    """Only ``#`` makes a heading: these files put ``---`` right under an entry's last line."""
    tokens, lines = tokens_of(text), text.split("\n")
    starts = [(0, "", -1)] + [
        (len(token.markup), tokens[index + 1].content, token.map[0])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    ends = [start for _, _, start in starts[1:]] + [len(lines)]
    return [
        Section(level, title, start + 1, "\n".join(lines[start + 1 : end]))
        for (level, title, start), end in zip(starts, ends, strict=True)
    ]


def fenced_lines(text: str) -> set[int]:
    """The lines of its code fences, from 0."""
    tokens = tokens_of(text) if "```" in text or "~~~" in text else []
    return {number for token in tokens if token.type == "fence" and token.map for number in range(*token.map)}


def left_open(text: str, *, comments: bool = True) -> int | None:
    """The line, from 0, of a fence or comment that would swallow whatever came after the text."""
    if not ("```" in text or "~~~" in text or (comments and "<!--" in text)):
        return None
    last = tokens_of(text + "\n\n# end")[-1]
    return last.map[0] if last.map and (last.type == "fence" or (comments and last.type == "html_block")) else None


def open_fence(text: str) -> int | None:
    return left_open(text, comments=False)


def table_rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line, from 0, and its cells by the titles of their columns."""
    header: list[str] = []
    cells: list[str] = []
    line, in_head = 0, False
    for token in tokens_of(text) if "|" in text else []:
        if token.type in ("thead_open", "thead_close"):
            in_head = token.type == "thead_open"
        elif token.type == "tr_open" and token.map:
            line, cells = token.map[0], []
        elif token.type == "inline":
            cells.append(token.content)
        elif token.type == "tr_close" and in_head:
            header = cells.copy()
        elif token.type == "tr_close":
            yield line, dict(zip(header, cells, strict=True))


def tokens_of(text: str) -> list[Token]:
    """Of its blocks, tables among them. Inline markup is not parsed."""
    return _parser().parse(text)


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt().enable("table").disable(["lheading", "inline"])
