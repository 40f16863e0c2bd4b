"""Telling a section that was edited from one that was deleted while another was added."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from acc_guard._index.terms import STOP_WORDS
from acc_guard._records.episode import Episode
from acc_guard._records.fact import Fact
from acc_guard._workspace.notes.reading import HEADING

_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+")
_ENOUGH = 0.5
_CANDIDATES = 20


class Section(NamedTuple):
    id: str
    heading: str
    lines: list[str]
    words: set[str]

    @classmethod
    def of(cls, record: Episode | Fact, id_: str) -> "Section":
        heading = str(record.data.get(HEADING, ""))
        body = record.text.removeprefix(heading)
        lines = [words for line in body.split("\n") if (words := line.strip())]
        return cls(id_, heading, lines, set(_WORD.findall(body.lower())) - STOP_WORDS)


def successors(vanished: Sequence[Section], fresh: Sequence[Section], recent: Container[str]) -> dict[str, str]:
    """For each vanished section that lives on in a fresh one, that one's id. The ``recent`` were there last time."""
    found: dict[str, str] = {}
    holders = {line: section.id for section in reversed(fresh) for line in section.lines}
    waiting: dict[str, list[Section]] = defaultdict(list)
    for old in vanished:
        if old.lines and all(line in holders for line in old.lines):
            found[old.id] = holders[old.lines[0]]
        else:
            waiting[old.heading].append(old)
    taken = set(found.values())
    for new in fresh:
        candidates = waiting[new.heading]
        if not candidates:
            continue
        old = max(candidates[-_CANDIDATES:], key=lambda each: _share(each, new))
        # An agent that overwrites the day's file by accident must not wipe the morning, so no heading is no evidence.
        is_rewritten = new.heading and old.id in recent and new.id not in taken and _is_akin(old, new)
        if is_rewritten or _share(old, new) >= _ENOUGH:
            found[old.id] = new.id
            candidates.remove(old)
    return found


def _is_akin(old: Section, new: Section) -> bool:
    """Return whether a text under the same heading only drops lines, or keeps over a third of the old one's words.

    The heading counts as one word, so a single value that changes under it, as from UTC to CET, is an edit.
    """
    return set(new.lines) <= set(old.lines) or 3 * (1 + len(old.words & new.words)) > 1 + len(old.words)


def _share(old: Section, new: Section) -> float:
    return len(old.words & new.words) / (len(old.words) or 1)
