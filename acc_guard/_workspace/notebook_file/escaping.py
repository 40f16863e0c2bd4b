"""Inert text that reads back exactly.

``_failures/inert.py`` cannot be undone. Character references can, and they leave people's backslashes alone.
"""

import re
import sys

from acc_guard._failures.text import clean

_REFERENCE = re.compile(r"&(?:#(\d{1,7})|(lt|gt|amp));")
_NAMED = {"lt": "<", "gt": ">", "amp": "&"}
_NAMES = {char: name for name, char in _NAMED.items()}
_LIVE = re.compile(
    r"&(?=(?:#\d+|lt|gt|amp);)|<(?=[!/?|A-Za-z])|(?<=--)>|\[(?=\s*(?:/\s*)?acc-guard)|\](?=[(:])|\A | \Z", re.IGNORECASE
)
# A list may start, since people write steps; a heading, quotation, fence, rule or table may not, even inside it.
_BLOCK_START = re.compile(r"\A(?:(?=[-=_*|: ]+\Z)|(?:(?:[-+*]|\d{1,9}[.)]) +)*+(?=[#>]|```|~~~|[-=_*|: ]+\Z))")


def escape(text: str) -> str:
    """One line that opens no tag, link or block, and cannot pass for the guard's own words."""
    safe = _LIVE.sub(lambda match: reference(match[0]), text)
    if not safe.isprintable():
        safe = "".join(char if char.isprintable() else reference(char) for char in safe)
    start = _BLOCK_START.match(safe)
    return safe[: start.end()] + disguised(safe[start.end() :]) if start else safe


def disguised(line: str) -> str:
    """An escaped line that looks the same, and that the reader takes for no word of its own."""
    return line if not line or _REFERENCE.match(line) else reference(line[0]) + line[1:]


def reference(char: str) -> str:
    return f"&{_NAMES.get(char) or f'#{ord(char)}'};"


def tidied(text: str) -> str:
    """Without what pasting from a terminal or a web page leaves behind. Escaped text has none of it."""
    return clean(text).replace("\xa0", " ")


def unescape(text: str) -> str:
    return _REFERENCE.sub(_character, text)


def _character(match: re.Match[str]) -> str:
    if match[2]:
        return _NAMED[match[2]]
    return chr(int(match[1])) if int(match[1]) <= sys.maxunicode else match[0]
