"""Tells which entries of a notes file were edited or taken out between two readings.

An entry counts as edited when over a third of its words remain under the same heading. One that is taken out of a
section goes too, but a section or a file that is deleted stays in the memory.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from acc_guard._failures.untrusted import without_joiners
from acc_guard._records.episode import Episode, Fact
from acc_guard._words import STOP_WORDS
from acc_guard._workspace.notes_reader import HEADING

_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+")
_ENOUGH = 0.5
_CANDIDATES = 20


class Wording(NamedTuple):
    id: str
    heading: str
    lines: list[str]
    words: set[str]

    @classmethod
    def of(cls, record: Episode | Fact, id_: str) -> "Wording":
        return cls.under(*heading_and_body(record), id_)

    @classmethod
    def under(cls, heading: str, body: str, id_: str = "") -> "Wording":
        body = without_joiners(body)
        lines = [words for line in body.split("\n") if (words := line.strip()) not in ("", "§")]
        return cls(id_, without_joiners(heading), lines, set(_WORD.findall(body.lower())) - STOP_WORDS)

    @property
    def places(self) -> list[tuple[str, str]]:
        return [(self.heading, line) for line in self.lines]


def successors(vanished: Sequence[Wording], fresh: Sequence[Wording], recent: Container[str]) -> dict[str, str]:
    """Map each vanished section that was edited, not deleted, to its new version.

    The ``recent`` were there last time.
    """
    found: dict[str, str] = {}
    holders = {line: section.id for section in reversed(fresh) for line in section.lines}
    waiting: dict[str, list[Wording]] = defaultdict(list)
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
        is_rewritten = new.heading and old.id in recent and new.id not in taken and _is_similar(old, new)
        if is_rewritten or _share(old, new) >= _ENOUGH:
            found[old.id] = new.id
            candidates.remove(old)
    return found


def _is_similar(old: Wording, new: Wording) -> bool:
    """Return whether a text under the same heading only drops lines, or keeps over a third of the old one's words.

    The heading counts as one word, so a single value that changes under it, as from UTC to CET, is an edit.
    """
    return set(new.lines) <= set(old.lines) or 3 * (1 + len(old.words & new.words)) > 1 + len(old.words)


def _share(old: Wording, new: Wording) -> float:
    return len(old.words & new.words) / (len(old.words) or 1)


def taken_out(lost: Sequence[Wording], present: Sequence[Wording], recent: Container[str]) -> dict[str, str]:
    """Map each entry that was taken out of a section to one that stays there."""
    staying = [each for each in present if each.id in recent]
    siblings, counts = {each.heading: each.id for each in staying}, Counter(each.heading for each in staying)
    if counts[""] < sum(not old.heading for old in lost):
        siblings.pop("", None)
    if present and {old.heading for old in lost} - {each.heading for each in present}:
        siblings.pop(present[-1].heading, None)  # The file may be half written.
    return {old.id: siblings[old.heading] for old in lost if old.heading in siblings}


def heading_and_body(record: Episode | Fact) -> tuple[str, str]:
    """Return a record's heading, and the text under it."""
    heading = str(record.data.get(HEADING, ""))
    return heading, record.text.removeprefix(heading).strip()
