"""Finds candidates in the index, by words or by vectors, for a caller that ranks them.

FTS5's own ranking reads the length of every entry that holds any word: 100 ms for a common one in 100,000 entries. Here
the rare words choose the candidates, and the common ones only tell them apart.
"""

import heapq
import importlib
import json
import math
import sqlite3
import threading
from array import array
from collections.abc import Iterable, Sequence
from operator import mul
from pathlib import Path
from typing import NamedTuple

from acc_guard._records.codec import Json
from acc_guard._store.disk import varint
from acc_guard._store.index import REMOVALS, Collection, Part, checked, untagged

Shelf = tuple[Collection, Part]
"""One part of one collection."""


class Vectors:
    """Holds in memory one model's vectors for the entries of one part of a collection, and reads only the new ones."""

    def __init__(self, model: str, size: int, part: Part) -> None:
        self._model, self._size, self._part = model, size, part
        self._lock = threading.RLock()
        self._start(None)

    def _start(self, removals: str | None) -> None:
        self._ids, self._numbers = list[int](), array("f")
        self._removals, self._last = removals, 0

    def read(self, collection: Collection, connection: sqlite3.Connection) -> list[int]:
        """Take in the new vectors up to the first entry that has none, and return the entries that have none."""
        condition, values = self._part.condition
        # A small part is read by its index, and the main one by its ids. A plus sign avoids an index.
        id_, name = ("+id", "collection") if self._part.prefix else ("id", "+collection")
        query = (
            "SELECT id, (SELECT vector FROM vectors WHERE wording = entries.wording AND model = ?) FROM entries"
            f" WHERE {id_} > ? AND {name} = ? AND wording IS NOT NULL AND {condition} ORDER BY {id_}"
        )
        with self._lock:
            if (removals := collection.marks(connection).get(REMOVALS)) != self._removals:
                self._start(removals)
            missing: list[int] = []
            for entry, vector in connection.execute(query, (self._model, self._last, collection.name, *values)):
                if vector is None:
                    missing.append(entry)
                elif not isinstance(vector, bytes) or len(vector) != self._size * self._numbers.itemsize:
                    raise sqlite3.DatabaseError("a vector is damaged")
                elif not missing:
                    self._ids.append(entry)
                    self._numbers.frombytes(vector)
                    self._last = entry
            if not missing:  # This spares reading past the entries of other parts again.
                self._last = max(self._last, connection.execute("SELECT max(id) FROM entries").fetchone()[0] or 0)
            return missing

    def keep(self, collection: Collection, vectors: Iterable[tuple["Row", Sequence[float]]]) -> None:
        """Store a vector of length 1 for each row, unless its entry has gone meanwhile."""
        with collection.file.writing() as connection:
            connection.executemany(
                "INSERT OR IGNORE INTO vectors SELECT wording, ?, ? FROM entries WHERE id = ? AND wording = ?",
                [(self._model, array("f", vector).tobytes(), row.id, row.wording) for row, vector in vectors],
            )

    def nearest(
        self, collection: Collection, connection: sqlite3.Connection, query: Sequence[float], limit: int
    ) -> list[tuple[float, int]]:
        """Return the cosines and ids of the nearest entries."""
        with self._lock:
            self.read(collection, connection)
            return [(cosine, self._ids[at]) for cosine, at in _best(self._numbers, query, limit)] if self._ids else []


def _best(numbers: "array[float]", query: Sequence[float], limit: int) -> list[tuple[float, int]]:
    size = len(query)
    try:
        numpy = importlib.import_module("numpy")
    except ImportError:
        starts = range(0, len(numbers), size)
        return heapq.nlargest(limit, ((sum(map(mul, numbers[at : at + size], query)), at // size) for at in starts))
    cosines = numpy.frombuffer(numbers, dtype="f").reshape(-1, size) @ numpy.array(query, dtype="f")
    places = numpy.argpartition(-cosines, min(limit, len(cosines)) - 1)[:limit]
    return list(zip(cosines[places].tolist(), places.tolist(), strict=True))


BUDGET = 3000
"""How many entries are weighed. If more hold a word, the latest are taken."""
_DRIFT = 0.01
_MAX_COMMON = 5000

_common: dict[tuple[Path, str, str], tuple[int, int]] = {}
"""Each expression's count, and the collection's size at the time."""


class Row(NamedTuple):
    id: int
    source: str
    place: str | None
    words: str
    """The entry's words, with a space at each end."""
    data: Json
    wording: str | None


class Matcher:
    """Represents one snapshot of some parts of some collections, as if they were one.

    Words must be letters and digits.
    """

    def __init__(self, connection: sqlite3.Connection, shelves: Iterable[Shelf]) -> None:
        self._shelves = [(collection, part) for collection, part in shelves if collection.has_table(connection)]
        self._run = connection.execute
        self._rows: dict[int, Row] = {}

    def weights(self, words: Iterable[str]) -> dict[str, float]:
        """Return the inverse document frequency of each word that some entry holds, rarest first."""
        sized = [(collection, part, self._size(collection)) for collection, part in self._shelves]
        size = sum(self._count(collection, part.all_entries, total) for collection, part, total in sized)
        self._counts: dict[str, int] = {
            word: sum(self._count(collection, part.expression(word), total) for collection, part, total in sized)
            for word in words
        }
        held = sorted((held, word) for word, held in self._counts.items() if held)
        return {word: math.log(1 + (max(0, size - count) + 0.5) / (count + 0.5)) for count, word in held}

    def candidates(self, weights: dict[str, float], without: Sequence[str], needed: Sequence[str]) -> list[int]:
        """Return entries' ids by the weight of the words that they hold, and the latest first among equals.

        Each holds all the ``needed`` words, and none of ``without``.
        """
        rare, room = [], BUDGET
        for word in weights:
            if (room := room - self._counts[word]) < 0:
                break
            rare.append(word)
        common = [word for word in weights if word not in rare]
        holders = {word: self._holding([word, *needed], (), without, BUDGET) for word in rare}
        for word in common:
            holders[word] = self._holding([word, *needed], rare, without, BUDGET) if rare else set()
        # An entry may do well on common words alone.
        groups = [common[:1], common[:2], common[:3], common, common[1:3], common[:3:2], common[1:2]]
        for group in dict.fromkeys(map(tuple, filter(None, groups))):
            ids = self._holding([*group, *needed], (), without, BUDGET // 10)
            for word in group:
                holders[word] |= ids
        scores: dict[int, float] = {}
        for word, ids in holders.items():
            weight = weights[word]
            for id_ in ids:
                scores[id_] = scores.get(id_, 0.0) + weight
        return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)

    def rows(self, ids: Sequence[int]) -> list[Row]:
        """Return the rows of these entries, without any that is not there."""
        for collection, _ in self._shelves:
            if unread := [id_ for id_ in ids if id_ not in self._rows]:
                query = (
                    f"SELECT id, source, place, c0, data, crc, wording FROM entries JOIN {collection.table}_content"
                    " USING (id) WHERE id IN (SELECT value FROM json_each(?))"
                )
                for id_, source, place, words, data, crc, wording in self._run(query, (json.dumps(unread),)):
                    if not (isinstance(source, str) and isinstance(words, str)):
                        raise sqlite3.DatabaseError("an entry is damaged")
                    data = json.loads(checked(data, crc))
                    self._rows[id_] = Row(id_, source, place, f" {untagged(words)} ", data, wording)
        return [self._rows[id_] for id_ in ids if id_ in self._rows]

    def beside(self, row: Row, side: int, first: str, last: str, limit: int) -> list[int]:
        """Return the entries before (-1) or after (1) a row, between ``first`` and ``last``, nearest first."""
        order, bounds = ("ASC", (row.place, last)) if side > 0 else ("DESC", (first, row.place))
        its = "collection = (SELECT collection FROM entries WHERE id = ?)"
        query = f"SELECT id FROM entries WHERE {its} AND place > ? AND place < ? ORDER BY place {order} LIMIT ?"
        return [id_ for (id_,) in self._run(query, (row.id, *bounds, limit))]

    def _size(self, collection: Collection) -> int:
        """Return the number of rows, with which FTS5's "averages record" opens. Counting would read them all."""
        (block,) = self._run(f"SELECT block FROM {collection.table}_data WHERE id = 1").fetchone() or (None,)
        if not isinstance(block, bytes):
            raise sqlite3.DatabaseError("the averages are missing")
        return varint(block.ljust(9, b"\0"), 0)[0]  # It is empty until the first row.

    def _count(self, collection: Collection, expression: str, size: int) -> int:
        """Count the matches. A common word's count is slow, and is kept until the collection's size has moved."""
        key = (collection.file.path, collection.name, expression)
        count, counted_at = _common.get(key, (0, 0))
        if not count or abs(size - counted_at) > _DRIFT * size:
            query = f"SELECT count(*) FROM {collection.table} WHERE {collection.table} MATCH ?"
            (count,) = self._run(query, (expression,)).fetchone()
            if len(_common) >= _MAX_COMMON:
                _common.clear()
            if count > BUDGET:
                _common[key] = count, size
        return count

    def _holding(self, every: Sequence[str], some: Sequence[str], without: Sequence[str], limit: int) -> set[int]:
        found: set[int] = set()
        for collection, part in self._shelves:
            expression = " AND ".join(map(part.expression, every))
            for operator, words in (("AND", some), ("NOT", without)):
                if words:
                    expression = f"({expression}) {operator} ({' OR '.join(map(part.expression, words))})"
            query = f"SELECT rowid FROM {collection.table} WHERE {collection.table} MATCH ? ORDER BY rowid DESC LIMIT ?"
            (ids,) = self._run(f"SELECT group_concat(rowid) FROM ({query})", (expression, limit)).fetchone()
            found.update(json.loads(f"[{ids or ''}]"))
        return found
