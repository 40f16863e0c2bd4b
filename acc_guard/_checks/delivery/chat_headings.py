"""Headings as chat messages and plain text have them: short lines that stand out, with no heading markup."""

import re
import unicodedata

from acc_guard._checks.delivery.document import BOLD, Block

_MAX_LENGTH = 50
_MAX_WORDS = 5
_NUMBERED = re.compile(r"\d\d?(?:[.)] |[、）]|\.(?!\d)|\ufe0f?\u20e3)")
_RULED = re.compile(r"([=~━─═—-])\1+[^=]+?\1{2,}")
_STATEMENT = re.compile(r"[.!。！,，;；]$|[:：] ?\S|\d%")
_TITLE = re.compile(r"(?i)\b(?:report|daily|weekly|digest|briefing)\b|[日周月早晚简]报|报告|\d{4}")


def with_chat_headings(blocks: list[Block]) -> list[Block]:
    """The blocks, with the lines of the first style that recurs made headings."""
    if sum(block.role == "heading" and block.level < BOLD for block in blocks) > 1:
        return blocks
    styled: dict[str, list[int]] = {}
    for index, block in enumerate(blocks):
        if (style := _style(block)) and not (index == 0 and _TITLE.search(block.text)):
            styled.setdefault(style, []).append(index)
    found = [_headings(blocks, style, lines) for style, lines in styled.items()]
    chosen = set(max(found, key=lambda lines: min(len(lines), 2), default=[]))
    return [Block("heading", block.text, BOLD) if index in chosen else block for index, block in enumerate(blocks)]


def _style(block: Block) -> str | None:
    if block.mark == "number" or (block.role == "line" and _NUMBERED.match(block.text)):
        return "number"
    if block.role != "line" or not _is_short(block.text):
        return None
    if _RULED.fullmatch(block.text):
        return "ruled"
    if unicodedata.category(block.text[0]) == "So":
        return "emoji"
    return "italic" if block.mark == "italic" else "capitals" if block.text.isupper() else None


def _is_short(text: str) -> bool:
    if len(text) > _MAX_LENGTH or _STATEMENT.search(text):
        return False
    return 0 < len(re.findall(r"[^\W\d_]+", text)) <= _MAX_WORDS


def _headings(blocks: list[Block], style: str, lines: list[int]) -> list[int]:
    among = set(lines)
    if style == "number":
        # The items of a list follow one another; most sections have something between them.
        short = [index for index in lines if _is_short(blocks[index].text)]
        filled = sum(index + 1 not in among and index + 1 < len(blocks) for index in short)
        return short if filled > max(len(lines) / 2, 1) else []
    # Where blank lines set headings apart, a line within a paragraph is content, unless it follows the title.
    first = 1 if 0 not in among else 0
    if len(opening := [index for index in lines if index == first or not blocks[index].runs_on]) > 1:
        return opening
    return [index for index in lines if not {index - 1, index + 1} & among]
