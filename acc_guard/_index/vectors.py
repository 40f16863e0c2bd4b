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

_OURS = "collection = ? AND model = ?"


class Bare(NamedTuple):
    """An entry that has no vector yet."""

    id: int
    source: str


class Vectors:
    """Holds them in memory as well, and reads only the new ones."""

    def __init__(self, model: str) -> None:
        self._model, self._mark = model, f"vectors {model}"
        self._lock = threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self._sources: list[str] = []
        self._numbers = array("f")
        self._last: tuple[Any, ...] = (0,)

    def bare(self, collection: Collection, limit: int) -> list[Bare]:
        with collection.file.reading(WRITE_SECONDS) as connection:
            done = collection.marks(connection).get(self._mark, "0")
            # The plus sign keeps SQLite from reading the whole collection by its index.
            query = (
                "SELECT id, source FROM entries AS e WHERE id > ? AND +collection = ? AND NOT EXISTS"
                f" (SELECT 1 FROM vectors WHERE {_OURS} AND source = e.source) ORDER BY id LIMIT ?"
            )
            values = (int(done), collection.name, collection.name, self._model, limit)
            return list(map(Bare._make, connection.execute(query, values)))

    def keep(self, collection: Collection, vectors: Mapping[Bare, Sequence[float]], last: Bare) -> None:
        """Those of length 1, for the entries up to ``last``. One that has gone meanwhile gets none."""
        with collection.file.writing(WRITE_SECONDS) as connection:
            connection.executemany(
                "INSERT OR IGNORE INTO vectors SELECT NULL, collection, source, ?, crc, ? FROM entries"
                " WHERE id = ? AND source = ?",
                [(self._model, array("f", vector).tobytes(), *bare) for bare, vector in vectors.items()],
            )
            if connection.execute("SELECT 1 FROM entries WHERE id = ? AND source = ?", last).fetchall():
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
        query = f"{columns} WHERE id > ? AND +collection = ? AND +model = ? ORDER BY id"
        for id_, source, vector in connection.execute(query, (self._last[0], collection.name, self._model)):
            if not isinstance(vector, bytes) or len(vector) != size * self._numbers.itemsize:
                raise sqlite3.DatabaseError("a vector is damaged")
            self._sources.append(source)
            self._numbers.frombytes(vector)
            self._last = (id_, source, vector, removals)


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
