"""BM25 over the candidates, with what their neighbours say.

Neighbours are read when searching. No entry holds another's words, so forgetting one leaves nothing behind.
"""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from acc_guard._index.matching import Matcher, Row
from acc_guard._memory.search import words
from acc_guard._memory.search.following import place_of

_K1, _B = 1.2, 0.4
_WINDOW_SECONDS = 1800
"""A longer silence ends a conversation."""
_CONTEXT = {-2: 0.3, -1: 0.4, 1: 0.3, 2: 0.2}
"""What a word is worth that only the entry so many places away holds."""
_ANSWER = 0.8
"""The same, for the entry before, if that asks a question."""
_LABELLED = 1.4
_MEANING = 0.25
"""The share of the vectors in a score. At a half, a small model finds less than words alone do."""
_POOL = 16


class Ranked(NamedTuple):
    score: float
    row: Row


class Ranking:
    def __init__(self, matcher: Matcher, query: list[str], nearness: Mapping[str, float], *, archived: bool) -> None:
        """``nearness`` holds the items that are nearest in meaning, each with a share of the nearest's."""
        self._matcher, self._archived, self._nearness = matcher, archived, nearness
        self._weights = words.rarest(matcher.weights(query))
        self._labels = [f" {words.LABEL.format(word)} " for word in self._weights]
        self._terms = [(f" {word} ", weight, words.is_date(word)) for word, weight in self._weights.items()]
        self._own: dict[int, list[float]] = {}
        self._around: dict[int, dict[int, int]] = {}
        self._usual_length = 0.0

    def best(self, limit: int, depth: int) -> tuple[list[Ranked], bool]:
        """The likeliest candidates, best first, and whether that is all of them. Each ``depth`` takes in more."""
        candidates = self._matcher.candidates(self._weights, None if self._archived else words.ARCHIVED)
        size = max(_POOL, 3 * limit) * 8**depth
        near = self._matcher.ids(islice(self._nearness, size)).values()
        return self._ranked([*candidates[:size], *near]), size >= max(len(candidates), len(self._nearness))

    def _ranked(self, seeds: list[int]) -> list[Ranked]:
        rows = {id_: self._matcher.row(id_) for id_ in seeds}
        if rows and not self._usual_length:
            self._usual_length = sum(row.words.count(" ") for row in rows.values()) / len(rows)
        for row in list(rows.values()):
            for offset, id_ in self._neighbours(row).items():
                neighbour = self._matcher.row(id_)
                # Lying next to a match makes no hit. Answering one does.
                if any(self._matches(neighbour)) or (offset == 1 and row.data["asks"]):
                    rows[id_] = neighbour
        shown = [row for row in rows.values() if self._is_shown(row)]
        scores = [self._score(row) for row in shown]
        if self._nearness:
            best = max(scores, default=0.0) or 1.0
            scores = [
                (1 - _MEANING) * score / best + _MEANING * self._meaning(row)
                for score, row in zip(scores, shown, strict=True)
            ]
        ranked = [Ranked(score, row) for score, row in zip(scores, shown, strict=True) if score > 0]
        return sorted(ranked, key=lambda one: (one.score, one.row.source), reverse=True)

    def _is_shown(self, row: Row) -> bool:
        return self._archived or not row.words.endswith(f" {words.ARCHIVED} ")

    def _score(self, row: Row) -> float:
        parts = self._matches(row)
        for share, neighbour in self._context(row):
            if any(theirs := self._matches(neighbour)):
                parts = [max(part, share * other) for part, other in zip(parts, theirs, strict=True)]
        return sum(parts) * self._boost(row)

    def _meaning(self, row: Row) -> float:
        own = self._nearness.get(row.source, 0.0)
        lent = [share * self._nearness.get(neighbour.source, 0.0) for share, neighbour in self._context(row)]
        return max([own, *lent]) * self._boost(row)

    def _boost(self, row: Row) -> float:
        return _LABELLED if any(label in row.words for label in self._labels) else 1.0

    def _context(self, row: Row) -> Iterator[tuple[float, Row]]:
        for offset, id_ in self._around.get(row.id, {}).items():
            if self._is_shown(neighbour := self._matcher.row(id_)):
                yield _ANSWER if offset == -1 and neighbour.data["asks"] else _CONTEXT[offset], neighbour

    def _matches(self, row: Row) -> list[float]:
        """What each word of the query earns it."""
        if row.id not in self._own:
            text = row.words
            damping = _K1 * (1 - _B + _B * text.count(" ") / self._usual_length)
            self._own[row.id] = [
                (weight if is_date else weight * (_K1 + 1) * count / (count + damping))
                if (count := text.count(word))
                else 0.0
                for word, weight, is_date in self._terms
            ]
        return self._own[row.id]

    def _neighbours(self, row: Row) -> dict[int, int]:
        """By their offsets. Each of them learns of the others, which spares looking up its own."""
        if row.place is None:
            return {}
        thread, moment, _ = row.place.split(" ", 2)
        first, last = (place_of(thread, float(moment) - 1e11 + side * _WINDOW_SECONDS) for side in (-1, 1))
        before, after = (self._matcher.beside(row, side, first, last, 2) for side in (-1, 1))
        line = [*reversed(before), row.id, *after]
        for at, id_ in enumerate(line):
            around = self._around.setdefault(id_, {})
            around.update({offset: line[at + offset] for offset in _CONTEXT if 0 <= at + offset < len(line)})
        return self._around[row.id]
