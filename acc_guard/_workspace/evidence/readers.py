"""Which passages of the workspace a scope may read. The workspace is the owner's."""

import re

from acc_guard._index.collection import Found
from acc_guard._records.scope import OWNER, is_of_conversation
from acc_guard._workspace.evidence import cues

_PROSE = re.compile(r"(?i)\.(?:md|mdx|markdown|txt|rst)$")
_RECORDS = re.compile(r"(?i)(?:^|/)(?:logs?|tasks|\.learnings)/|\.log\b|self-heal[^/]*$|error-notebook[^/]*$")
"""The files that record what happened in earlier runs, with their errors and their users' words."""


def reads_any(scope: str | None) -> bool:
    return scope is None or scope == OWNER or is_of_conversation(scope)


def readable(scope: str | None, found: list[Found]) -> list[Found]:
    """The owner and the operator read all, an unscoped conversation notes and instructions, and others nothing."""
    if scope in (None, OWNER):
        return found
    return list(filter(_is_note, found)) if reads_any(scope) else []


def _is_note(found: Found) -> bool:
    headings = str(found.data.get("context")).split(" / ")
    is_record = _RECORDS.search(found.source) or any(map(cues.RECORD.match, headings))
    return bool(_PROSE.search(found.source)) and not is_record
