"""Finds the lessons that have been told several times, in whatever words, and the sentence that says each best."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from acc_guard._memory.likeness import Relation, relation
from acc_guard._memory.sentences import is_guidance, sentences
from acc_guard._memory.statements import statement
from acc_guard._memory.topics import Entry, Meanings, words_of

LONGEST = 300
_LEAD = re.compile(
    r"(?i)^(?:lessons?(?: learn\w+)?|takeaway|worth \w+|rule|tip|reminder|note (?:to|for) [\w ]{4,9}|教训)[:：] ?"
)
_OTHER_SCRIPT = re.compile(r"[^\W\x00-\u024f]{2}")
_LATEST = 20
_EMBEDDED = 600
_SHARE = 0.4
_NEAR, _VERY_NEAR = 2.5, 4.0
"""These are standard deviations."""


class Telling(NamedTuple):
    entry: int
    text: str
    words: tuple[str, ...]
    is_guidance: bool


class Tellings:
    """Holds the sentences of some entries, which must be in order of time."""

    def __init__(self, entries: Sequence[Entry], meanings: Meanings | None) -> None:
        self._entries = entries
        self.lessons = [
            Telling(index, text, tuple(words_of(text)), True)
            for index, entry in enumerate(entries)
            if is_guidance(entry.body)
            for sentence in sentences(entry.body)
            if is_guidance(sentence) and len(text := _LEAD.sub("", sentence)) <= LONGEST
        ]
        wanted = {word for lesson in self.lessons for word in lesson.words}
        self._holders: defaultdict[str, list[Telling]] = defaultdict(list)
        advising = {lesson.entry for lesson in self.lessons}
        others = (
            Telling(index, text, tuple(words_of(text)), False)
            for index, entry in enumerate(entries if wanted else ())
            if index not in advising
            for text in sentences(entry.body)
        )
        for telling in (*others, *self.lessons):
            for word in wanted.intersection(telling.words):
                self._holders[word].append(telling)
        self._by_entry = {lesson.entry: lesson for lesson in self.lessons}
        self._first = max(len(entries) - _EMBEDDED, 0)
        bodies = [" ".join(sentences(entry.body)) for entry in entries[self._first :]]
        self._graph = (meanings.graph(bodies) if meanings and self.lessons else None) or []

    def groups(self) -> Iterator[tuple[Telling, set[int]]]:
        """Yield each lesson with the entries that tell it, first the one that most tell and of those the shortest."""
        found = [(lesson, {lesson.entry, *self._alike(lesson)}) for lesson in self.lessons]
        return iter(sorted(found, key=lambda group: (-len(group[1]), len(group[0].text))))

    def _alike(self, lesson: Telling) -> set[int]:
        counts = Counter(other for word in lesson.words for other in self._holders[word][-_LATEST:])
        worded = (other for other, count in counts.items() if count > 1 and _has_same_words(lesson, other))
        meant = (self._by_entry.get(index) or Telling(index, "", (), False) for index in self._near(lesson.entry))
        others = (other for other in (*worded, *meant) if other.entry != lesson.entry)
        return {other.entry for other in others if not (other.text and _differ(lesson, other))}

    def _may_be_near(self, lesson: int, other: int) -> bool:
        """Return whether nearness in meaning is enough. A model finds all texts alike in a script that it lacks."""
        one, two = self._entries[lesson].body, self._entries[other].body
        is_advice = other in self._by_entry and not _OTHER_SCRIPT.search(two)
        return is_advice or not words_of(one).keys().isdisjoint(words_of(two))

    def _near(self, entry: int) -> set[int]:
        """Return the other lessons that are very near in meaning, and the best two entries that are near each other."""
        graph, first = self._graph, self._first
        row = graph[entry - first] if graph and entry >= first else {}
        row = {index: by for index, by in row.items() if self._may_be_near(entry, index + first)}
        advising = {index for index in row if index + first in self._by_entry}
        triangles = (
            (min(row[one], row[other], graph[one].get(other, 0)), one, other) for one in advising for other in row
        )
        weakest, *pair = max(triangles, default=(0, 0, 0))
        near = {index for index in advising if row[index] >= _VERY_NEAR}
        return {int(index) + first for index in (*near, *(pair if weakest >= _NEAR else ()))}


def _has_same_words(lesson: Telling, other: Telling) -> bool:
    shared = set(lesson.words).intersection(other.words)
    if len(shared) < max(2 if other.is_guidance else 3, _SHARE * min(len(lesson.words), len(other.words))):
        return False
    # Two words side by side, such as "pull request", name only the subject.
    return len(shared) > 2 or not all(_are_adjacent(shared, each.words) for each in (lesson, other))


def _are_adjacent(two: Collection[str], words: tuple[str, ...]) -> bool:
    first, second = map(words.index, two)
    return abs(first - second) == 1


def _differ(one: Telling, other: Telling) -> bool:
    """Return whether two sentences are opposites, or say one thing of two objects."""
    ours, theirs = statement(one.text), statement(other.text)
    swapped = [place for place, (a, b) in enumerate(zip_longest(ours.order, theirs.order)) if a != b]
    has_other_object = len(ours.order) == len(theirs.order) and len(swapped) == 1 and swapped != [0]
    has_other_value = bool(ours.values and theirs.values) and ours.values != theirs.values
    is_opposite = relation(ours, theirs, 0.7) is Relation.CONFLICT
    return has_other_object or has_other_value or is_opposite or ours.labels != theirs.labels
