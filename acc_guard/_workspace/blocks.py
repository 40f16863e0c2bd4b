"""Finding our marked block in somebody else's Markdown file."""

import re

from markdown_it import MarkdownIt

from acc_guard._workspace.editing import Lines

BEGIN, END = "<!-- acc-guard:begin -->", "<!-- acc-guard:end -->"


def find(lines: Lines) -> tuple[int, int]:
    """The block's lines, as the bounds of a slice. With no block, the empty slice where one belongs.

    Raises ValueError, naming the line, when the markers do not make exactly one block.
    """
    marks = [(index, line.strip()) for index, line in enumerate(lines.text) if line.strip() in (BEGIN, END)]
    code = _code(lines.text[: marks[-1][0] + 1]) if marks else set()
    marks = [(index, mark) for index, mark in marks if index not in code]
    if not marks:
        return (place := _top(lines)), place
    (start, first), *rest = marks
    if first == END:
        raise ValueError(f"line {start + 1}: {END} has no {BEGIN} line before it")
    if not rest or rest[0][1] == BEGIN:
        raise ValueError(f"line {start + 1}: {BEGIN} has no {END} line of its own")
    if len(rest) > 1:
        index, mark = rest[1]
        raise ValueError(f"line {index + 1}: a second {mark}, after the block that starts on line {start + 1}")
    return start, rest[0][0] + 1


def _code(text: list[str]) -> set[int]:
    # With HTML on, a fence right under <details> would not count as one.
    # With it off, only a heading ends a list as a marker does.
    parser, start = MarkdownIt().disable(["html_block", "inline"]), _after_front_matter(text)
    tokens = parser.parse("\n" * start + "\n".join(text[start:]).replace(BEGIN, "#").replace(END, "#"))
    return {i for token in tokens if token.type in ("fence", "code_block") and token.map for i in range(*token.map)}


def _top(lines: Lines) -> int:
    """Under the title. A file that outgrows OpenClaw's limit keeps its head, and an agent appends at the end."""
    start = _after_front_matter(lines.text)
    first = next((index for index in range(start, len(lines.text)) if lines.text[index].strip()), None)
    if first is not None and lines.text[first].startswith("# ") and lines.has_end(first):
        return first + 1
    return start


def _after_front_matter(text: list[str]) -> int:
    if len(text) < 3 or text[0].rstrip() != "---" or not re.match(r"[\w\"'][^:]*:(?:\s|$)", text[1]):
        return 0
    return next((index + 1 for index in range(2, len(text)) if text[index].rstrip() in ("---", "...")), 0)
