"""The vectors of a collection's entries, by model. They go when their entries do."""

import heapq
import importlib
import sqlite3
import threading
from array import array
from collections.abc import Mapping, Sequence
from operator import mul
from typing import Any, NamedTuple

from acc_guard._index.collection import WRITE_SECONDS, Collection
from acc_guard._index.parts import Part

_PASSED = 200
"""So many entries of other parts are read past before the main part's mark is moved beyond them."""
_OURS = "collection = ? AND model = ?"


class Bare(NamedTuple):
    """An entry that has no vector yet."""

    id: int
    source: str


class Vectors:
    """Those of one part. It holds them in memory as well, and reads only the new ones."""

    def __init__(self, model: str, part: Part) -> None:
        self._part = part
        self._model, self._mark = model, f"vectors {model}"
        self._lock = threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self._sources: list[str] = []
        self._numbers = array("f")
        self._last: tuple[Any, ...] = (0,)

    def bare(self, collection: Collection, limit: int) -> list[Bare]:
        part, within = Part(self._part.prefix).condition("e")
        with collection.file.reading(WRITE_SECONDS) as connection:
            # A small part is read by its index. The main one goes on from its mark, and a plus sign bars the index.
            done = 0 if self._part.prefix else int(collection.marks(connection).get(self._mark, "0"))
            order, name = ("+id", "collection") if self._part.prefix else ("id", "+collection")
            query = (
                f"SELECT id, source FROM entries AS e WHERE {order} > ? AND {name} = ? AND {part} AND NOT EXISTS"
                f" (SELECT 1 FROM vectors WHERE {_OURS} AND source = e.source) ORDER BY {order} LIMIT ?"
            )
            values = (done, collection.name, *within, collection.name, self._model, limit)
            found = list(map(Bare._make, connection.execute(query, values)))
            latest = connection.execute("SELECT id, source FROM entries ORDER BY id DESC LIMIT 1").fetchone()
        if not (found or self._part.prefix) and latest and latest[0] > done + _PASSED:
            self.keep(collection, {}, Bare._make(latest))
        return found

    def keep(self, collection: Collection, vectors: Mapping[Bare, Sequence[float]], last: Bare) -> None:
        """Those of length 1, for the entries up to ``last``. One that has gone meanwhile gets none."""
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
        """Sources with their cosines, nearest first. Some may have gone since they were read."""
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
