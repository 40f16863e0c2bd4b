"""Nearness in meaning, by the user's LangChain ``Embeddings``. The next search embeds an item, and adding does not."""

import heapq
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._index.collection import Collection
from acc_guard._index.parts import Part, split
from acc_guard._index.vectors import Vectors
from acc_guard._memory.bank import Bank
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.scope import OWNER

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
class _Known:
    embeddings: Any
    name: str = ""
    vectors: Callable[[str, str, Part], Vectors] = field(default_factory=lambda: lru_cache(_HELD_PARTS)(_vectors))
    warned: bool = False


def _vectors(_collection: str, model: str, part: Part) -> Vectors:
    return Vectors(model, part)


_known: WeakKeyDictionary[Repository, _Known] = WeakKeyDictionary()


def nearest(bank: Bank, collection: Collection, parts: list[Part], query: str, limit: int) -> dict[str, float]:
    """The sources of the nearest items in these parts, each with a figure up to 1. None when the embedder fails."""
    known = _known.get(bank.repository.operator)
    if known is None or known.embeddings is not bank.embeddings:
        known = _known[bank.repository.operator] = _Known(bank.embeddings)
    try:
        (asked,) = _units(lambda: [bank.embeddings.embed_query(query)], 1)
        known.name = known.name or _name_of(bank.embeddings)
        size = len(asked)
        held = [known.vectors(collection.name, digest(known.name, size), part) for part in parts]
        for part, vectors in zip(parts, held, strict=True):
            while _embed_some(bank if part.prefix else bank.within(OWNER), collection, vectors, size):
                pass
    except _Failed as error:
        if not known.warned:
            known.warned = True
            log.warning("The embeddings failed (%s). Searching by words alone until they work.", error)
        return {}
    wanted = max(_NEAREST, 2 * limit)
    near = (pair for vectors in held for pair in vectors.nearest(collection, asked, wanted).items() if pair[1] > 0)
    cosines = dict(heapq.nlargest(wanted, near, key=lambda pair: pair[1]))
    # Models differ in how alike they find unrelated texts, so the scale starts at the farthest of the nearest.
    top, floor = max(cosines.values(), default=0.0), min(cosines.values()) if len(cosines) == wanted else 0.0
    return {id_: (cosine - floor) / (top - floor) if top > floor else 1.0 for id_, cosine in cosines.items()}


def _embed_some(bank: Bank, collection: Collection, vectors: Vectors, size: int) -> bool:
    """Whether there may be more. Each batch is kept, so a failure loses only its own."""
    if not (batch := vectors.bare(collection, _BATCH)):
        return False
    texts = {bare: item.text[:_MAX_CHARS] for bare in batch if (item := bank.item(split(bare.source)[1]))}
    made = _units(lambda: bank.embeddings.embed_documents(list(texts.values())), len(texts)) if texts else []
    if any(len(vector) != size for vector in made):
        raise _Failed("documents and queries get vectors of different sizes")
    vectors.keep(collection, dict(zip(texts, made, strict=True)), batch[-1])
    return len(batch) == _BATCH and bool(texts)


def _name_of(embeddings: Any) -> str:
    """One that names no model is known by what it makes of a sentence."""
    kind = f"{type(embeddings).__module__}.{type(embeddings).__qualname__}"
    if names := [name for attribute in _NAMES if isinstance(name := getattr(embeddings, attribute, None), str)]:
        return digest(kind, names)
    (probe,) = _units(lambda: [embeddings.embed_query(_PROBE)], 1)
    return digest(kind, probe.index(max(probe)), probe.index(min(probe)))


def _units(embed: Callable[[], Iterable[Iterable[float]]], count: int) -> list[list[float]]:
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
