"""Candidates from a stemmed collection, for a caller that ranks them.

FTS5's own ranking reads the length of every entry that holds any word: 100 ms for a common one in 100,000 entries.
Here the rare words choose the candidates, and the common ones only tell them apart.
"""

import json
import math
import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from acc_guard._index.collection import Collection, checked
from acc_guard._index.parts import Part, untagged
from acc_guard._records.codec import Json
from acc_guard._store.varint import varint

BUDGET = 3000
"""How many entries are weighed. Of a word that more hold, the latest."""
_DRIFT = 0.01
_MAX_COMMON = 5000

_common: dict[tuple[Path, str, str], tuple[int, int]] = {}
"""Each expression's count, and the collection's size at the time."""


class Row(NamedTuple):
    id: int
    source: str
    place: str | None
    words: str
    """With a space at each end."""
    data: Json


class Matcher:
    """One snapshot of some parts of the collection, as if they were all of it. Words must be letters and digits."""

    def __init__(self, collection: Collection, connection: sqlite3.Connection, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._name, self._table, self._run = collection.name, collection.table, connection.execute
        self._path = collection.file.path
        self._rows: dict[int, Row] = {}

    def weights(self, words: Iterable[str]) -> dict[str, float]:
        """The inverse document frequency of each word that some entry holds, rarest first."""
        total = self._size()
        size = sum(self._count(part.census, total) for part in self._parts)
        self._counts: dict[str, int] = {
            word: sum(self._count(part.expression(word), total) for part in self._parts) for word in words
        }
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
        holders = {word: self._holding(self._either(word), without, BUDGET) for word in rare}
        for word in common:
            with_rare = f"{self._either(word)} AND ({self._joined(rare, 'OR')})"
            holders[word] = self._holding(with_rare, without, BUDGET) if rare else set()
        # An entry may do well on common words alone.
        groups = [common[:1], common[:2], common[:3], common, common[1:3], common[:3:2], common[1:2]]
        for group in dict.fromkeys(map(tuple, filter(None, groups))):
            ids = self._holding(self._joined(group, "AND"), without, BUDGET // 10)
            for word in group:
                holders[word] |= ids
        scores: dict[int, float] = {}
        for word, ids in holders.items():
            weight = weights[word]
            for id_ in ids:
                scores[id_] = scores.get(id_, 0.0) + weight
        return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)

    def ids(self, sources: Iterable[str]) -> dict[str, int]:
        """Of those sources that lie in its parts."""
        conditions, values = zip(*(part.condition("entries") for part in self._parts), strict=True)
        query = f"SELECT source, id FROM entries WHERE collection = ? AND source = ? AND ({' OR '.join(conditions)})"
        return dict(row for source in sources for row in self._run(query, (self._name, source, *chain(*values))))

    def row(self, id_: int) -> Row:
        if id_ not in self._rows:
            tables = f"entries AS e JOIN {self._table}_content AS w ON w.id = e.id"
            found = self._run(f"SELECT source, place, c0, data, crc FROM {tables} WHERE e.id = ?", (id_,)).fetchone()
            if found is None or not isinstance(found[0], str) or not isinstance(found[2], str):
                raise sqlite3.DatabaseError("an entry is missing")
            source, place, words, data, crc = found
            self._rows[id_] = Row(id_, source, place, f" {untagged(words)} ", json.loads(checked(data, crc)))
        return self._rows[id_]

    def beside(self, row: Row, side: int, first: str, last: str, limit: int) -> list[int]:
        """The entries before (-1) or after (1) it whose places lie between ``first`` and ``last``, nearest first."""
        order, bounds = ("ASC", (row.place, last)) if side > 0 else ("DESC", (first, row.place))
        query = (
            f"SELECT id FROM entries WHERE collection = ? AND place > ? AND place < ? ORDER BY place {order} LIMIT ?"
        )
        return [id_ for (id_,) in self._run(query, (self._name, *bounds, limit))]

    def _size(self) -> int:
        """From FTS5's "averages record", which opens with the number of rows as a varint. Counting reads them all."""
        (block,) = self._run(f"SELECT block FROM {self._table}_data WHERE id = 1").fetchone() or (None,)
        if not isinstance(block, bytes):
            raise sqlite3.DatabaseError("the averages are missing")
        return varint(block.ljust(9, b"\0"), 0)[0]  # It is empty until the first row.

    def _count(self, expression: str, size: int) -> int:
        """Counting a common word is slow, and its count hardly moves until the collection's size does."""
        key = (self._path, self._name, expression)
        count, counted_at = _common.get(key, (0, 0))
        if not count or abs(size - counted_at) > _DRIFT * size:
            query = f"SELECT count(*) FROM {self._table} WHERE {self._table} MATCH ?"
            (count,) = self._run(query, (expression,)).fetchone()
            if len(_common) >= _MAX_COMMON:
                _common.clear()
            if count > BUDGET:
                _common[key] = count, size
        return count

    def _holding(self, expression: str, without: str | None, limit: int) -> set[int]:
        if without:
            expression = f"({expression}) NOT {self._either(without)}"
        query = f"SELECT rowid FROM {self._table} WHERE {self._table} MATCH ? ORDER BY rowid DESC LIMIT ?"
        (ids,) = self._run(f"SELECT group_concat(rowid) FROM ({query})", (expression, limit)).fetchone()
        return set(json.loads(f"[{ids or ''}]"))

    def _either(self, word: str) -> str:
        return f"({' OR '.join(part.expression(word) for part in self._parts)})"

    def _joined(self, words: Sequence[str], operator: str) -> str:
        return f" {operator} ".join(map(self._either, words))
