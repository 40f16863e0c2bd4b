"""Candidates from a stemmed collection, for a caller that ranks them.

FTS5's own ranking reads the length of every entry that holds any word: 100 ms for a common one in 100,000 entries.
Here the rare words choose the candidates, and the common ones only tell them apart.
"""

import json
import math
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from acc_guard._index.collection import Collection, checked
from acc_guard._records.codec import Json

BUDGET = 3000
"""How many entries are weighed. Of a word that more hold, the latest."""


class Row(NamedTuple):
    id: int
    source: str
    place: str | None
    words: str
    """With a space at each end."""
    data: Json


class Matcher:
    """One snapshot of the collection. Words must be letters and digits."""

    def __init__(self, collection: Collection, connection: sqlite3.Connection) -> None:
        self._name, self._table, self._run = collection.name, collection.table, connection.execute
        self._rows: dict[int, Row] = {}

    def weights(self, words: Iterable[str]) -> dict[str, float]:
        """The inverse document frequency of each word that some entry holds, rarest first."""
        (size,) = self._run(f"SELECT count(*) FROM {self._table}_docsize").fetchone()
        count = f"SELECT count(*) FROM {self._table} WHERE {self._table} MATCH ?"
        self._counts: dict[str, int] = {word: self._run(count, (f'"{word}"',)).fetchone()[0] for word in words}
        held = sorted((held, word) for word, held in self._counts.items() if held)
        return {word: math.log(1 + (max(0, size - count) + 0.5) / (count + 0.5)) for count, word in held}

    def candidates(self, weights: dict[str, float], without: str | None) -> list[int]:
        """By the weight of the words that they hold; the latest first among equals."""
        rare, room = [], BUDGET
        for word in weights:
            if (room := room - self._counts[word]) < 0:
                break
            rare.append(word)
        common = [word for word in weights if word not in rare]
        holders = {word: self._holding(f'"{word}"', without, BUDGET) for word in rare}
        for word in common:
            holders[word] = self._holding(f'"{word}" AND ({_joined(rare, "OR")})', without, BUDGET) if rare else set()
        # An entry may do well on common words alone.
        groups = [common[:1], common[:2], common[:3], common, common[1:3], common[:3:2], common[1:2]]
        for group in dict.fromkeys(map(tuple, filter(None, groups))):
            ids = self._holding(_joined(group, "AND"), without, BUDGET // 10)
            for word in group:
                holders[word] |= ids
        scores: dict[int, float] = {}
        for word, ids in holders.items():
            weight = weights[word]
            for id_ in ids:
                scores[id_] = scores.get(id_, 0.0) + weight
        return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)

    def ids(self, sources: Iterable[str]) -> dict[str, int]:
        query = "SELECT source, id FROM entries WHERE collection = ? AND source = ?"
        return dict(row for source in sources for row in self._run(query, (self._name, source)))

    def row(self, id_: int) -> Row:
        if id_ not in self._rows:
            tables = f"entries AS e JOIN {self._table}_content AS w ON w.id = e.id"
            found = self._run(f"SELECT source, place, c0, data, crc FROM {tables} WHERE e.id = ?", (id_,)).fetchone()
            if found is None or not isinstance(found[0], str):
                raise sqlite3.DatabaseError("an entry is missing")
            source, place, words, data, crc = found
            self._rows[id_] = Row(id_, source, place, f" {words} ", json.loads(checked(data, crc)))
        return self._rows[id_]

    def beside(self, row: Row, side: int, first: str, last: str, limit: int) -> list[int]:
        """The entries before (-1) or after (1) it whose places lie between ``first`` and ``last``, nearest first."""
        order, bounds = ("ASC", (row.place, last)) if side > 0 else ("DESC", (first, row.place))
        query = (
            f"SELECT id FROM entries WHERE collection = ? AND place > ? AND place < ? ORDER BY place {order} LIMIT ?"
        )
        return [id_ for (id_,) in self._run(query, (self._name, *bounds, limit))]

    def _holding(self, expression: str, without: str | None, limit: int) -> set[int]:
        if without:
            expression = f'({expression}) NOT "{without}"'
        query = f"SELECT rowid FROM {self._table} WHERE {self._table} MATCH ? ORDER BY rowid DESC LIMIT ?"
        (ids,) = self._run(f"SELECT group_concat(rowid) FROM ({query})", (expression, limit)).fetchone()
        return set(json.loads(f"[{ids or ''}]"))


def _joined(words: Sequence[str], operator: str) -> str:
    return f" {operator} ".join(f'"{word}"' for word in words)
