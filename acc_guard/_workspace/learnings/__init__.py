"""The files of a ``.learnings`` folder: errors, learnings, feature requests and plain notes."""

import re

from acc_guard._patterns.haul import Haul
from acc_guard._workspace.labelled import plain
from acc_guard._workspace.learnings import entries, records, vocabulary
from acc_guard._workspace.learnings.records import SOURCE
from acc_guard._workspace.outline import sections

__all__ = ["SOURCE", "read", "recognises"]

_HEAD = 200_000
_RULE_OR_ROW = re.compile(r"^(?:---+[ \t]*$|\| ?(?:ERR|LRN|FEAT|FR)-)", re.MULTILINE)


def recognises(text: str) -> bool:
    """By an entry's id, or by a stock title over something more than a title."""
    found = sections(plain(text[:_HEAD]))
    if any(vocabulary.STOCK_ID.match(section.title) for section in found):
        return True
    title = next((section.title for section in found if section.level == 1), "")
    return bool(vocabulary.kind_of_file(title) and (len(found) > 2 or _RULE_OR_ROW.search(text)))


def read(text: str, name: str, haul: Haul) -> None:
    records.fill(haul, entries.entries_of(plain(text), name, haul.skipped))
