"""A file's sections, when a stray code fence hides some of its entries.

Agents append to these files blindly. A template with a fence inside its fence, or an entry added to a last line that
had no line end, would by the rules of Markdown turn every later entry into code.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from acc_guard._workspace.outline import Section, left_open, sections

_ENTRY = re.compile(
    r"^(?P<glued>```+|---+)?(?P<heading>#{2,3} \[[A-Z]{2,4}-\d{8}-[^\n]*\n)"
    r"(?=\s{0,20}(?:- )?\*\*[^\n]{0,20}\d{4}-\d\d)",
    re.MULTILINE,
)
_FENCE = re.compile(r"^ {0,3}(?P<mark>`{3,}+|~{3,}+)(?P<info>[^`\n]*)$", re.MULTILINE)


def mended(text: str) -> tuple[list[Section], int | None]:
    """The sections, and the line of a fence or comment that is still open at the end."""
    found: list[Section] = []
    before, open_at = 0, None
    for start, end in pairwise([0, *_seams(text), len(text)]):
        run = text[start:end]
        found += [replace(each, line=each.line + before) for each in sections(run) if each.level or not start]
        if end == len(text) and (line := left_open(run)) is not None:
            open_at = before + line + 1
        before += run.count("\n")
    return found, open_at


def _seams(text: str) -> Iterator[int]:
    """Where an entry starts that Markdown would not see."""
    fences = list(_FENCE.finditer(text))
    opener, start = "", 0
    for entry in _ENTRY.finditer(text):
        piece, start = opener + text[start : entry.start()], entry.start("heading")
        line = left_open(piece)
        opener = "" if line is None else piece.split("\n")[line] + "\n"
        index = bisect(fences, start, key=re.Match.start)
        closer = fences[index] if index < len(fences) else None
        if entry["glued"] or _is_stray(opener, piece, closer):
            opener = ""
            yield start


def _is_stray(opener: str, before: str, closer: re.Match[str] | None) -> bool:
    """Whether the fence was never meant to hold the entry, as it would an example or a quotation."""
    if not (fence := _FENCE.match(opener)):
        return False
    if fence["info"].strip() in ("markdown", "md") and before.rstrip().endswith(opener.strip()):
        return False
    if closer is None:
        return True
    if closer["mark"] != fence["mark"]:
        return False
    above = closer.string[max(closer.start() - 200, 0) : closer.start()].rstrip().rpartition("\n")[2]
    return bool(closer["info"].strip()) or above.startswith("#") or above.endswith((":", "："))
