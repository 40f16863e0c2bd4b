"""Gives texts vectors of their meaning, by the program's LangChain ``Embeddings`` or the local model of the settings.

An entry is embedded when its vector is first needed. Vectors are kept in the search index, and go with their entries.
Nothing here may be called while a tool call waits.
"""

import heapq
import math
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.local_model import LocalModel, local_model
from acc_guard._memory.repository import Repository
from acc_guard._memory.search_index import STOP_WORDS
from acc_guard._records.codec import digest
from acc_guard._store.index_search import Matcher, Row, Shelf, Vectors

_BATCH = 64
_MAX_CHARS = 4000
_NEAREST = 200
_HELD_PARTS = 64
"""The vectors of so many scopes stay in memory."""
_NAMES = ("model", "model_name", "model_id", "deployment")
_PROBE = "The quick search found a note about the deploy of the database."


class _Failed(Exception):
    pass


class _Embedder:
    def __init__(self, embeddings: Any) -> None:
        self.embeddings, self._name, self._has_warned = embeddings, "", False
        self._held = lru_cache(_HELD_PARTS)(lambda _collection, *key: Vectors(*key))

    def documents(self, texts: Sequence[str]) -> list[list[float]]:
        cut = [text[:_MAX_CHARS] for text in texts]
        return _units(lambda: self.embeddings.embed_documents(cut), len(cut)) if cut else []

    def query(self, text: str) -> list[float]:
        return _units(lambda: [self.embeddings.embed_query(text)], 1)[0]

    def filled(self, shelf: Shelf, size: int, text_of: Callable[[Row], str]) -> Vectors:
        """Return a shelf's vectors, after making the missing ones. Each batch is stored, so a failure loses little."""
        (collection, part), self._name = shelf, self._name or self._identity()
        vectors: Vectors = self._held(collection.name, digest(self._name, size), size, part)
        with collection.file.reading() as connection:
            missing = vectors.read(collection, connection)
        for start in range(0, len(missing), _BATCH):
            with collection.file.reading() as connection:
                rows = Matcher(connection, [shelf]).rows(missing[start : start + _BATCH])
            made = self.documents(list(map(text_of, rows)))
            if any(len(vector) != size for vector in made):
                raise _Failed("documents and queries get vectors of different sizes")
            vectors.keep(collection, zip(rows, made, strict=True))
        return vectors

    def warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("The embeddings failed (%s). Going by words alone until they work.", error)

    def _identity(self) -> str:
        """Return the model's name. One that has none is known by what it makes of a fixed sentence."""
        kind = f"{type(self.embeddings).__module__}.{type(self.embeddings).__qualname__}"
        if names := [name for each in _NAMES if isinstance(name := getattr(self.embeddings, each, None), str)]:
            return digest(kind, names)
        probe = self.query(_PROBE)
        return digest(kind, probe.index(max(probe)), probe.index(min(probe)))


_embedders: WeakKeyDictionary[Repository, _Embedder] = WeakKeyDictionary()


def _embedder(memory: AgentRecords) -> _Embedder | None:
    embeddings = memory.embeddings
    if embeddings is None and (name := memory.settings.memory.embeddings):
        embeddings = local_model(name, memory.places.workspace)
    if embeddings is None:
        return None
    known = _embedders.get(memory.repository.operator)
    if known is None or known.embeddings is not embeddings:
        known = _embedders[memory.repository.operator] = _Embedder(embeddings)
    return known


def embed(memory: AgentRecords, texts: Sequence[str]) -> list[list[float]] | None:
    """Return a vector of length 1 for each of these redacted texts, or None without working embeddings."""
    if (embedder := _embedder(memory)) is None:
        return None
    try:
        return embedder.documents(texts)
    except _Failed as error:
        embedder.warn(error)
        return None


class Meaning:
    """Compares one query with the entries of some shelves. Without working embeddings it finds nothing."""

    def __init__(self, memory: AgentRecords, shelves: list[Shelf], query: str, text_of: Callable[[Row], str]) -> None:
        """Embed the query, and the entries that are new."""
        self._query, self._text_of, self._held = query, text_of, []
        self._local: LocalModel | None = None
        if embedder := _embedder(memory):
            try:
                self._asked = embedder.query(query)
                self._held = [(shelf[0], embedder.filled(shelf, len(self._asked), text_of)) for shelf in shelves]
                self._local = embedder.embeddings if isinstance(embedder.embeddings, LocalModel) else None
            except _Failed as error:
                embedder.warn(error)

    def nearest(self, connection: sqlite3.Connection, limit: int) -> dict[int, float]:
        """Return the nearest entries in a snapshot, nearest first, each with a figure up to 1."""
        wanted = max(_NEAREST, 2 * limit)
        found = (vectors.nearest(collection, connection, self._asked, wanted) for collection, vectors in self._held)
        near = heapq.nlargest(wanted, (pair for pairs in found for pair in pairs if pair[0] > 0))
        # Models differ in how alike they find unrelated texts, so the scale starts at the farthest of the nearest.
        floor = near[-1][0] if len(near) == wanted and near[-1][0] < near[0][0] else 0.0
        return {id_: (cosine - floor) / (near[0][0] - floor) for cosine, id_ in near}

    def closeness(self, rows: Iterable[Row]) -> dict[int, list[float]]:
        """Return how close each entry comes to each word of the query. Only the local model can tell."""
        if not (self._local and (texts := {row.id: self._text_of(row)[:_MAX_CHARS] for row in rows})):
            return {}
        return dict(zip(texts, self._local.closeness(self._query, list(texts.values()), STOP_WORDS), strict=False))


def _units(embed: Callable[[], Iterable[Iterable[float]]], count: int) -> list[list[float]]:
    """Call the embedder, check what it returns, and scale each vector to length 1."""
    try:
        vectors = [list(map(float, vector)) for vector in embed()]
    except Exception as error:  # The embedder is the user's, and may raise anything.
        if is_control_flow(error):
            raise
        raise _Failed(redact(f"{type(error).__name__}: {error}", limit=300)) from None
    lengths = [math.hypot(*vector) for vector in vectors]
    if len(vectors) != count or not all(vectors) or not all(map(math.isfinite, lengths)):
        raise _Failed("they did not give one vector of finite numbers for each text")
    return [[number / (length or 1.0) for number in vector] for vector, length in zip(vectors, lengths, strict=True)]
