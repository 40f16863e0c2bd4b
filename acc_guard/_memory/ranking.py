"""Ranks the index's entries for a query: by their words, their neighbours, their meaning, and which is the later."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from acc_guard._memory import search_index
from acc_guard._memory.search_index import place_of
from acc_guard._memory.topics import is_telling
from acc_guard._memory.values import VERBS
from acc_guard._store.index_search import Matcher, Row
from acc_guard._words import stem

_K1, _B = 1.2, 0.4
_WINDOW_SECONDS = 1800
"""A longer silence than this ends a conversation."""
_CONTEXT = {-2: 0.3, -1: 0.4, 1: 0.3, 2: 0.2}
"""What a word is worth if only the entry so many places away holds it."""
_ANSWER = 0.8
"""What a word is worth if the entry before holds it and asks a question."""
_LABELLED = 1.6
_CONVERSATION = 0.4
_AROUND = 0.6
_MEANING = 0.25
"""The share of the vectors in a score. At a half, a small model finds less than words alone do."""
_CLOSE_ALONE, _CLOSE_TOGETHER, _CLOSE_LABEL = 1.25, 3.75, 0.5
"""What coming close to all the query's words is worth, alone and with the neighbours' words, and a label besides."""
_POOL, _LEADERS = 48, 60
_RELATED = 0.15
"""The share of the best score that an entry needs before it is taken for a later word on the same thing."""
_UPDATES = 0.6
_TRIED = 6
_HABIT = 0.3
"""A word with less than this share of the weight of an entry's rarest is the writer's habit, and links nothing."""
_OPENING = 3
"""So many words at the start of an entry, which are its heading if it has one, name its subject."""


class Ranked(NamedTuple):
    score: float
    row: Row


def is_passage(row: Row) -> bool:
    return "file" in row.data


class Ranking:
    """Ranks candidates by BM25, with some credit for what their neighbours say.

    Neighbours are read at search time. No entry holds another's words, so forgetting one leaves nothing behind.
    """

    def __init__(
        self,
        matcher: Matcher,
        query: list[str],
        nearness: Mapping[int, float] = {},
        closeness: Mapping[int, list[float]] = {},
    ) -> None:
        """Prepare a query. ``embeddings.Meaning`` gives the nearest entries, and the closeness of the ``leaders``."""
        self._matcher, self._nearness, self._closeness, self._asked = matcher, nearness, closeness, len(query)
        self._weights = dict(islice(matcher.weights(query).items(), search_index.MAX_TERMS))
        self._labels = [f" {search_index.LABEL.format(word)} " for word in self._weights]
        self._terms = [(f" {word} ", weight, search_index.is_date(word)) for word, weight in self._weights.items()]
        self._rows: dict[int, Row] = {}
        self._earned: dict[int, list[float]] = {}
        """What each word of the query earns an entry."""
        self._around: dict[int, dict[int, int]] = {}

    def best(self, limit: int, depth: int) -> tuple[list[Ranked], bool]:
        """Return the likeliest candidates, best first, and whether that is all. A greater ``depth`` takes in more."""
        candidates = self._matcher.candidates(self._weights, [search_index.HIDDEN], ())
        size = max(_POOL, 3 * limit) * 8**depth
        ranked = self._ranked([*candidates[:size], *islice(self._nearness, size)])
        return self._with_update_first(ranked), size >= max(len(candidates), len(self._nearness))

    def marked(self, *marks: str) -> list[Ranked]:
        """Return the likeliest of the entries that have these marks, hidden or not."""
        return self._ranked(self._matcher.candidates(self._weights, (), marks)[:_POOL])

    def leaders(self, ranked: list[Ranked]) -> Iterator[Row]:
        """Yield the best entries and their neighbours, which are worth comparing with the query word by word."""
        for _, row in ranked[:_LEADERS]:
            yield from (row, *(self._rows[id_] for id_ in self._beside(row.id)))

    def _ranked(self, seeds: list[int]) -> list[Ranked]:
        rows = {row.id: row for row in self._matcher.rows(seeds)}
        usual_length = sum(row.words.count(" ") for row in rows.values()) / (len(rows) or 1)
        for row in rows.values():
            self._find_neighbours(row)
        self._rows = rows | {row.id: row for row in self._matcher.rows(list(self._around))}
        self._earned = {id_: self._matches(row, usual_length) for id_, row in self._rows.items()}
        for row in list(rows.values()):
            for offset, id_ in self._around.get(row.id, {}).items():
                # Lying next to a match makes no hit. Answering one does.
                if any(self._earned[id_]) or (offset == 1 and row.data["asks"]):
                    rows[id_] = self._rows[id_]
        scores = self._by_words(list(rows.values()))
        if self._nearness:
            best = max(scores.values(), default=0.0) or 1.0
            scores = {id_: (1 - _MEANING) * own / best + _MEANING * self._meaning(id_) for id_, own in scores.items()}
        close = {id_: self._close(rows[id_]) for id_ in scores if id_ in self._closeness}
        least = min(close.values(), default=0.0)
        ranked = [
            Ranked(
                score * (_LABELLED if self._is_labelled(rows[id_]) else 1) + close.get(id_, least) - least, rows[id_]
            )
            for id_, score in scores.items()
            if score > 0
        ]
        return sorted(ranked, key=lambda one: (one.score, one.row.source), reverse=True)

    def _with_update_first(self, ranked: list[Ranked], steps: int = _TRIED) -> list[Ranked]:
        """Put a later entry that changes what the best one says above it.

        A question is mostly put in the words of the first telling, so words alone favour what is out of date. An entry
        that only gives another value may be about another thing, and comes second.
        """
        if not ranked:
            return ranked
        top, old = ranked[0].score, ranked[0].row
        # If the best entry is no answer, what updates it is none either.
        if 2 * sum(map(bool, self._earned[old.id])) < self._asked:
            return ranked
        own = self._telling(old)
        weights, scores = self._matcher.weights(own), {one.row.id: one.score / top for one in ranked}
        # An update may have none of the question's words, so the entry's own words look for it too.
        rows = {row.id: row for row in (*(one.row for one in ranked), *self._holding(weights))}
        kinds, subject = self._kinds_asked(old), {*own[:_OPENING], *self._weights}
        rare = {word for word, weight in weights.items() if weight >= _HABIT * max(weights.values())} - VERBS

        def likeness(row: Row) -> float:
            share = sum(weights[word] for word in sorted(_among(weights, row))) / (sum(weights.values()) or 1.0)
            return (scores.get(row.id, 0.0) + share) * (2 if row.data["news"] else 1)

        later = sorted((row for row in rows.values() if _may_update(row, old, kinds)), key=likeness, reverse=True)
        for new in later[:_TRIED]:
            shared = rare & {*new.data["news"]}
            is_valued = not kinds or _differ(new.data["new_values"], old.data["values"], kinds)
            is_linked = len(shared) > 1 or bool(kinds and shared & subject)
            is_update = is_valued and is_linked and self._is_nearest(old, new, kinds)
            if is_update or (kinds and scores.get(new.id, 0.0) >= _RELATED and likeness(new) >= _UPDATES):
                moved = Ranked(top * (1.01 if is_update else 0.99), new)
                ranked = sorted([moved, *(one for one in ranked if one.row.id != new.id)], key=lambda one: -one.score)
                # The update may have been updated in its turn.
                goes_on = is_update and steps and new.id in self._earned
                return self._with_update_first(ranked, steps - 1) if goes_on else ranked
        return ranked

    def _kinds_asked(self, row: Row) -> list[str]:
        """Return the kinds of an entry's values. One that the question names, as in "on Sundays", is no answer."""
        values: dict[str, list[str]] = row.data["values"]
        return [kind for kind in values if any(stem(value) not in self._weights for value in values[kind])]

    def _is_nearest(self, old: Row, new: Row, kinds: list[str]) -> bool:
        """Return whether no other entry that a later one may update has all that this one shares with it, and more."""
        weights = self._matcher.weights(new.data["news"])
        ours = _among(weights, old)
        return not any(_among(weights, row) > ours and _may_update(new, row, kinds) for row in self._holding(weights))

    def _telling(self, row: Row) -> list[str]:
        """Return the words that say what an entry is about. A day that the question names is one of them."""
        named = {*map(stem, row.data["values"].get("weekday", ()))} & self._weights.keys()
        return [word for word in search_index.plain_words(row.words) if is_telling(word) or word in named]

    def _holding(self, weights: dict[str, float]) -> list[Row]:
        return self._matcher.rows(self._matcher.candidates(weights, [search_index.HIDDEN], ())[:_POOL])

    def _by_words(self, rows: list[Row]) -> dict[int, float]:
        """Return what its words earn each entry, with a share of what they earn its whole conversation."""
        scores = {}
        for talk in _conversations(rows):
            whole = sum(map(max, zip(*(self._earned[row.id] for row in talk), strict=True)))
            for row in talk:
                parts = self._earned[row.id]
                for share, id_ in self._context(row.id):
                    if any(theirs := self._earned[id_]):
                        parts = list(map(max, parts, [share * other for other in theirs]))
                scores[row.id] = sum(parts) + _CONVERSATION * whole if any(parts) else 0.0
        return scores

    def _meaning(self, id_: int) -> float:
        around = sum(share * self._nearness.get(neighbour, 0.0) for share, neighbour in self._context(id_))
        return self._nearness.get(id_, 0.0) + _AROUND * around

    def _close(self, row: Row) -> float:
        """Return what an entry earns for coming close to the query's words, itself or through its neighbours."""
        own, around = self._closeness[row.id], filter(None, map(self._closeness.get, self._beside(row.id)))
        together = map(max, zip(own, *around, strict=True))
        return _CLOSE_ALONE * sum(own) + _CLOSE_TOGETHER * sum(together) + _CLOSE_LABEL * self._is_labelled(row)

    def _beside(self, id_: int) -> list[int]:
        return [other for offset, other in self._around.get(id_, {}).items() if offset <= 1]

    def _is_labelled(self, row: Row) -> bool:
        return any(label in row.words for label in self._labels)

    def _context(self, id_: int) -> Iterator[tuple[float, int]]:
        for offset, other in self._around.get(id_, {}).items():
            yield _ANSWER if offset == -1 and self._rows[other].data["asks"] else _CONTEXT[offset], other

    def _matches(self, row: Row, usual_length: float) -> list[float]:
        damping = _K1 * (1 - _B + _B * row.words.count(" ") / usual_length)
        return [
            (weight if is_date else weight * (_K1 + 1) * count / (count + damping))
            if (count := row.words.count(word))
            else 0.0
            for word, weight, is_date in self._terms
        ]

    def _find_neighbours(self, row: Row) -> None:
        """Note an entry's neighbours by offset. Each of them learns of the others, which spares a look-up."""
        if row.place is None or len(self._around.get(row.id, ())) == len(_CONTEXT):
            return
        thread, moment, _ = row.place.split(" ", 2)
        first, last = (place_of(thread, float(moment) - 1e11 + side * _WINDOW_SECONDS) for side in (-1, 1))
        before, after = (self._matcher.beside(row, side, first, last, 2) for side in (-1, 1))
        line = [*reversed(before), row.id, *after]
        for at, id_ in enumerate(line):
            around = self._around.setdefault(id_, {})
            around.update({offset: line[at + offset] for offset in _CONTEXT if 0 <= at + offset < len(line)})


def _among(words: Iterable[str], row: Row) -> set[str]:
    return {word for word in words if f" {word} " in row.words}


def _may_update(new: Row, old: Row, kinds: list[str]) -> bool:
    """Return whether an entry is the later, and gives another value of one of the kinds, or else tells of a change."""
    if new.data["stated"] <= old.data["stated"]:
        return False
    return _differ(new.data["values"], old.data["values"], kinds) if kinds else bool(new.data["news"])


def _differ(new: Mapping[str, list[str]], old: Mapping[str, list[str]], kinds: list[str]) -> bool:
    return any(set(new.get(kind, ())) - set(old[kind]) for kind in kinds if kind in old)


def _conversations(rows: list[Row]) -> list[list[Row]]:
    """Group the entries of one thread that no long silence parts. Any other entry stands alone."""
    talks, last = [[row] for row in rows if row.place is None], ("", 0.0)
    for place, row in sorted((row.place, row) for row in rows if row.place):
        thread, moment, _ = place.split(" ", 2)
        if thread != last[0] or float(moment) - last[1] > _WINDOW_SECONDS:
            talks.append([])
        talks[-1].append(row)
        last = thread, float(moment)
    return talks
