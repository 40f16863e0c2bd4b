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
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from operator import mul
from pathlib import Path
from typing import Any, NamedTuple

from acc_guard._records.codec import Json
from acc_guard._store.disk import varint
from acc_guard._store.index import WRITE_SECONDS, Collection, Part, checked, untagged

_PASSED = 200
"""So many entries of other parts are read past before the main part's mark is moved beyond them."""
_OURS = "collection = ? AND model = ?"


class _Unembedded(NamedTuple):
    """Represents an entry that has no vector yet."""

    id: int
    source: str


class Vectors:
    """Holds one model's vectors for one part's entries.

    It holds them in memory as well, and reads only the new ones.
    """

    def __init__(self, model: str, part: Part) -> None:
        self._part = part
        self._model, self._mark = model, f"vectors {model}"
        self._lock = threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self._sources: list[str] = []
        self._numbers = array("f")
        self._last: tuple[Any, ...] = (0,)

    def unembedded(self, collection: Collection, limit: int) -> list[_Unembedded]:
        part, within = Part(self._part.prefix).condition("e")
        with collection.file.reading(WRITE_SECONDS) as connection:
            # A small part is read by its index. The main one goes on from its mark, and a plus sign avoids the index.
            done = 0 if self._part.prefix else int(collection.marks(connection).get(self._mark, "0"))
            order, name = ("+id", "collection") if self._part.prefix else ("id", "+collection")
            query = (
                f"SELECT id, source FROM entries AS e WHERE {order} > ? AND {name} = ? AND {part} AND NOT EXISTS"
                f" (SELECT 1 FROM vectors WHERE {_OURS} AND source = e.source) ORDER BY {order} LIMIT ?"
            )
            values = (done, collection.name, *within, collection.name, self._model, limit)
            found = list(map(_Unembedded._make, connection.execute(query, values)))
            latest = connection.execute("SELECT id, source FROM entries ORDER BY id DESC LIMIT 1").fetchone()
        if not (found or self._part.prefix) and latest and latest[0] > done + _PASSED:
            self.keep(collection, {}, _Unembedded._make(latest))
        return found

    def keep(self, collection: Collection, vectors: Mapping[_Unembedded, Sequence[float]], last: _Unembedded) -> None:
        """Store vectors of length 1 for the entries up to ``last``. An entry that has gone meanwhile gets none."""
        with collection.file.writing(WRITE_SECONDS) as connection:
            connection.executemany(
                "INSERT OR IGNORE INTO vectors SELECT NULL, collection, source, ?, crc, ? FROM entries"
                " WHERE id = ? AND source = ?",
                [(self._model, array("f", vector).tobytes(), *bare) for bare, vector in vectors.items()],
            )
            is_there = connection.execute("SELECT 1 FROM entries WHERE id = ? AND source = ?", last).fetchall()
            if is_there and not self._part.prefix:
                collection.set_marks(connection, {self._mark: str(last.id)})

    def nearest(self, collection: Collection, query: Sequence[float], limit: int) -> dict[str, float]:
        """Return sources with their cosines, nearest first. Some may have gone since they were read."""
        with collection.file.reading(WRITE_SECONDS) as connection, self._lock:
            self._read(collection, connection, len(query))
            best = _best(self._numbers, query, limit) if self._sources else []
            found: dict[str, float] = {}
            for cosine, at in best:
                found.setdefault(self._sources[at], cosine)
            return found

    def _read(self, collection: Collection, connection: sqlite3.Connection, size: int) -> None:
        columns = "SELECT id, source, vector FROM vectors"
        # Any that were replaced are in the mark of removals; another file has another last row.
        removals = collection.marks(connection).get(collection.REMOVALS)
        last = connection.execute(f"{columns} WHERE id = ?", self._last[:1]).fetchone()
        if (*(last or ()), removals) != self._last:
            self._forget()
        part, within = self._part.condition("vectors")
        order, name = ("+id", "collection") if self._part.prefix else ("id", "+collection")
        query = f"{columns} WHERE {order} > ? AND {name} = ? AND +model = ? AND {part} ORDER BY {order}"
        for id_, source, vector in connection.execute(query, (self._last[0], collection.name, self._model, *within)):
            if not isinstance(vector, bytes) or len(vector) != size * self._numbers.itemsize:
                raise sqlite3.DatabaseError("a vector is damaged")
            self._sources.append(source)
            self._numbers.frombytes(vector)
            self._last = (id_, source, vector, removals)
        # Another part's row serves as well, and spares reading past all of theirs again.
        if latest := connection.execute(f"{columns} ORDER BY id DESC LIMIT 1").fetchone():
            self._last = (*latest, removals)


def _best(numbers: "array[float]", query: Sequence[float], limit: int) -> list[tuple[float, int]]:
    size = len(query)
    try:
        numpy = importlib.import_module("numpy")
    except ImportError:
        starts = range(0, len(numbers), size)
        return heapq.nlargest(limit, ((sum(map(mul, numbers[at : at + size], query)), at // size) for at in starts))
    cosines = numpy.frombuffer(numbers, dtype="f").reshape(-1, size) @ numpy.array(query, dtype="f")
    places = numpy.argpartition(-cosines, min(limit, len(cosines)) - 1)[:limit]
    return sorted(zip(cosines[places].tolist(), places.tolist(), strict=True), reverse=True)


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


Shelf = tuple[Collection, Part]
"""One part of one collection."""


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

    def ids(self, sources: Iterable[str]) -> dict[str, int]:
        """Return the entry's id for each of these sources that lies in the matcher's parts."""
        found: dict[str, int] = {}
        for source, (collection, part) in product(sources, self._shelves):
            condition, values = part.condition("entries")
            query = f"SELECT source, id FROM entries WHERE collection = ? AND source = ? AND {condition}"
            found.update(self._run(query, (collection.name, source, *values)))
        return found

    def row(self, id_: int) -> Row:
        if id_ not in self._rows:
            queries = (
                f"SELECT source, place, c0, data, crc FROM entries JOIN {each.table}_content USING (id) WHERE id = ?"
                for each, _ in self._shelves
            )
            found = next((row for query in queries for row in self._run(query, (id_,))), None)
            if found is None or not isinstance(found[0], str) or not isinstance(found[2], str):
                raise sqlite3.DatabaseError("an entry is missing")
            source, place, words, data, crc = found
            self._rows[id_] = Row(id_, source, place, f" {untagged(words)} ", json.loads(checked(data, crc)))
        return self._rows[id_]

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
