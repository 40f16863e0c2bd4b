"""A Markdown file as its sections. A line in a code fence or a comment is no heading."""

from dataclasses import dataclass

from markdown_it import MarkdownIt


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
    tokens, lines = MarkdownIt().disable(["lheading", "inline"]).parse(text), text.split("\n")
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
