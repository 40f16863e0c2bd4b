"""Gives items vectors of their meaning, by the program's LangChain ``Embeddings`` or the local model of the settings.

An item is embedded when its vector is first needed. Vectors are kept in the search index, and go when their item goes.
Nothing here may be called while a tool call waits.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.local_model import local_model
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER, digest
from acc_guard._store.index import Collection, Part, split_source
from acc_guard._store.index_search import Vectors

_BATCH = 64
_MAX_CHARS = 4000
_NEAREST = 200
_HELD_PARTS = 64
"""The vectors of so many scopes stay in memory."""
_NAMES = ("model", "model_name", "model_id", "deployment")
_PROBE = "The quick search found a note about the deploy of the database."


class _Failed(Exception):
    pass


@dataclass
class _Embedder:
    embeddings: Any
    name: str = ""
    size: int = 0
    vectors: Callable[[str, str, Part], Vectors] = field(default_factory=lambda: lru_cache(_HELD_PARTS)(_vectors))
    warned: bool = False

    def query(self, text: str) -> list[float]:
        (vector,) = _units(lambda: [self.embeddings.embed_query(text)], 1)
        self.name, self.size = self.name or _name_of(self.embeddings), len(vector)
        return vector

    def filled(self, memory: AgentRecords, collection: Collection, part: Part) -> Vectors:
        """Return a part's vectors, after embedding the items that have none."""
        vectors = self.vectors(collection.name, digest(self.name, self.size), part)
        holder = memory if part.prefix else memory.within(OWNER)
        while _embed_some(self.embeddings, holder, collection, vectors, self.size):
            pass
        return vectors

    def warn(self, error: Exception) -> None:
        if not self.warned:
            self.warned = True
            log.warning("The embeddings failed (%s). Going by words alone until they work.", error)


def _vectors(_collection: str, model: str, part: Part) -> Vectors:
    return Vectors(model, part)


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
        cut = [text[:_MAX_CHARS] for text in texts]
        return _units(lambda: embedder.embeddings.embed_documents(cut), len(cut)) if cut else []
    except _Failed as error:
        embedder.warn(error)
        return None


def nearest(
    memory: AgentRecords, collection: Collection, parts: list[Part], query: str, limit: int
) -> dict[str, float]:
    """Return the nearest items in these parts, each with a figure up to 1. Without embeddings there are none."""
    if (embedder := _embedder(memory)) is None:
        return {}
    try:
        asked = embedder.query(query)
        held = [embedder.filled(memory, collection, part) for part in parts]
    except _Failed as error:
        embedder.warn(error)
        return {}
    wanted = max(_NEAREST, 2 * limit)
    near = (pair for vectors in held for pair in vectors.nearest(collection, asked, wanted).items() if pair[1] > 0)
    cosines = dict(heapq.nlargest(wanted, near, key=lambda pair: pair[1]))
    # Models differ in how alike they find unrelated texts, so the scale starts at the farthest of the nearest.
    top, floor = max(cosines.values(), default=0.0), min(cosines.values()) if len(cosines) == wanted else 0.0
    return {id_: (cosine - floor) / (top - floor) if top > floor else 1.0 for id_, cosine in cosines.items()}


def _embed_some(embeddings: Any, memory: AgentRecords, collection: Collection, vectors: Vectors, size: int) -> bool:
    """Embed one batch, and return whether there may be more. Each batch is stored, so a failure loses only its own."""
    if not (batch := vectors.unembedded(collection, _BATCH)):
        return False
    texts = {bare: item.text[:_MAX_CHARS] for bare in batch if (item := memory.item(split_source(bare.source)[1]))}
    made = _units(lambda: embeddings.embed_documents(list(texts.values())), len(texts)) if texts else []
    if any(len(vector) != size for vector in made):
        raise _Failed("documents and queries get vectors of different sizes")
    vectors.keep(collection, dict(zip(texts, made, strict=True)), batch[-1])
    return len(batch) == _BATCH and bool(texts)


def _name_of(embeddings: Any) -> str:
    """Return an embedder's identity. One that names no model is known by what it makes of a fixed sentence."""
    kind = f"{type(embeddings).__module__}.{type(embeddings).__qualname__}"
    if names := [name for attribute in _NAMES if isinstance(name := getattr(embeddings, attribute, None), str)]:
        return digest(kind, names)
    (probe,) = _units(lambda: [embeddings.embed_query(_PROBE)], 1)
    return digest(kind, probe.index(max(probe)), probe.index(min(probe)))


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
