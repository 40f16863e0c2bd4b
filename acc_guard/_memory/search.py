"""Searches one agent's memory by words, and by meaning if the user has given embeddings.

The index only proposes candidates, and each hit is read from the store. The index follows the store and can be made
again. One collection holds all of an agent's items, with each scope in a part of its own.
"""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._memory import embeddings, search_index
from acc_guard._memory.agent_records import AgentRecords, Item
from acc_guard._memory.repository import Repository
from acc_guard._memory.search_index import collection_of, place_of, with_current_index
from acc_guard._records.episode import Fact, Hit
from acc_guard._records.errors import StoreError
from acc_guard._store.index import WRITE_SECONDS, Collection, IndexInMemory, Outdated, has_fts5, split_source
from acc_guard._store.index_search import Matcher, Row

_K1, _B = 1.2, 0.4
_WINDOW_SECONDS = 1800
"""A longer silence than this ends a conversation."""
_CONTEXT = {-2: 0.3, -1: 0.4, 1: 0.3, 2: 0.2}
"""What a word is worth if only the entry so many places away holds it."""
_ANSWER = 0.8
"""What a word is worth if the entry before holds it and asks a question."""
_LABELLED = 1.4
_MEANING = 0.25
"""The share of the vectors in a score. At a half, a small model finds less than words alone do."""
_POOL = 16


class Ranked(NamedTuple):
    score: float
    row: Row


class Ranking:
    """Ranks candidates by BM25, with some credit for what their neighbours say.

    Neighbours are read at search time. No entry holds another's words, so forgetting one leaves nothing behind.
    """

    def __init__(self, matcher: Matcher, query: list[str], nearness: Mapping[str, float], *, archived: bool) -> None:
        """Prepare a query. ``nearness`` holds the items that are nearest in meaning, each with a figure up to 1."""
        self._matcher, self._archived, self._nearness = matcher, archived, nearness
        self._weights = search_index.rarest(matcher.weights(query))
        self._labels = [f" {search_index.LABEL.format(word)} " for word in self._weights]
        self._terms = [(f" {word} ", weight, search_index.is_date(word)) for word, weight in self._weights.items()]
        self._own: dict[int, list[float]] = {}
        self._around: dict[int, dict[int, int]] = {}
        self._usual_length = 0.0

    def best(self, limit: int, depth: int) -> tuple[list[Ranked], bool]:
        """Return the likeliest candidates, best first, and whether that is all. A greater ``depth`` takes in more."""
        candidates = self._matcher.candidates(self._weights, None if self._archived else search_index.ARCHIVED)
        size = max(_POOL, 3 * limit) * 8**depth
        near = self._matcher.ids(islice(self._nearness, size)).values()
        return self._ranked([*candidates[:size], *near]), size >= max(len(candidates), len(self._nearness))

    def _ranked(self, seeds: list[int]) -> list[Ranked]:
        rows = {id_: self._matcher.row(id_) for id_ in seeds}
        if rows and not self._usual_length:
            self._usual_length = sum(row.words.count(" ") for row in rows.values()) / len(rows)
        for row in list(rows.values()):
            for offset, id_ in self._neighbours(row).items():
                neighbour = self._matcher.row(id_)
                # Lying next to a match makes no hit. Answering one does.
                if any(self._matches(neighbour)) or (offset == 1 and row.data["asks"]):
                    rows[id_] = neighbour
        shown = [row for row in rows.values() if self._is_shown(row)]
        scores = [self._score(row) for row in shown]
        if self._nearness:
            best = max(scores, default=0.0) or 1.0
            scores = [
                (1 - _MEANING) * score / best + _MEANING * self._meaning(row)
                for score, row in zip(scores, shown, strict=True)
            ]
        ranked = [Ranked(score, row) for score, row in zip(scores, shown, strict=True) if score > 0]
        return sorted(ranked, key=lambda one: (one.score, one.row.source), reverse=True)

    def _is_shown(self, row: Row) -> bool:
        return self._archived or not row.words.endswith(f" {search_index.ARCHIVED} ")

    def _score(self, row: Row) -> float:
        parts = self._matches(row)
        for share, neighbour in self._context(row):
            if any(theirs := self._matches(neighbour)):
                parts = [max(part, share * other) for part, other in zip(parts, theirs, strict=True)]
        return sum(parts) * self._boost(row)

    def _meaning(self, row: Row) -> float:
        own = self._nearness.get(row.source, 0.0)
        from_neighbours = [share * self._nearness.get(neighbour.source, 0.0) for share, neighbour in self._context(row)]
        return max([own, *from_neighbours]) * self._boost(row)

    def _boost(self, row: Row) -> float:
        return _LABELLED if any(label in row.words for label in self._labels) else 1.0

    def _context(self, row: Row) -> Iterator[tuple[float, Row]]:
        for offset, id_ in self._around.get(row.id, {}).items():
            if self._is_shown(neighbour := self._matcher.row(id_)):
                yield _ANSWER if offset == -1 and neighbour.data["asks"] else _CONTEXT[offset], neighbour

    def _matches(self, row: Row) -> list[float]:
        """Return what each word of the query earns an entry."""
        if row.id not in self._own:
            text = row.words
            damping = _K1 * (1 - _B + _B * text.count(" ") / self._usual_length)
            self._own[row.id] = [
                (weight if is_date else weight * (_K1 + 1) * count / (count + damping))
                if (count := text.count(word))
                else 0.0
                for word, weight, is_date in self._terms
            ]
        return self._own[row.id]

    def _neighbours(self, row: Row) -> dict[int, int]:
        """Return an entry's neighbours by offset. Each of them learns of the others, which spares a look-up."""
        if row.place is None:
            return {}
        thread, moment, _ = row.place.split(" ", 2)
        first, last = (place_of(thread, float(moment) - 1e11 + side * _WINDOW_SECONDS) for side in (-1, 1))
        before, after = (self._matcher.beside(row, side, first, last, 2) for side in (-1, 1))
        line = [*reversed(before), row.id, *after]
        for at, id_ in enumerate(line):
            around = self._around.setdefault(id_, {})
            around.update({offset: line[at + offset] for offset in _CONTEXT if 0 <= at + offset < len(line)})
        return self._around[row.id]


# From ranked entries to hits.

_MARGIN = 4
_OUTDATED = 0.5
"""What remains of the score of a superseded fact, and of the episodes that it copies."""


def _hits_from(memory: AgentRecords, ranked: list[Ranked], limit: int) -> list[Hit]:
    """Return the hits for the best entries, as the store has them now."""
    items: dict[str, Item] = {}
    scores: dict[str, float] = {}
    seen: set[str] = set()
    superseded: set[str] = set()
    possible = {split_source(row.source)[1]: score for score, row in ranked}
    for score, row in ranked:
        # We read on past the limit: a fact further down may supersede an episode above it.
        if len(scores) >= limit + _MARGIN:
            break
        id_ = split_source(row.source)[1]
        if row.data["alike"] in seen or id_ in items or not (item := memory.readable(id_)):
            continue
        seen.add(row.data["alike"])
        items[item.id], scores[item.id] = item, score
        if isinstance(fact := item.record, Fact):
            superseded |= _weigh_fact(memory, fact, items, scores, possible)
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:limit]
    return [_hit(items[id_], scores[id_], id_ in superseded) for id_ in best]


def _weigh_fact(
    memory: AgentRecords, fact: Fact, items: dict[str, Item], scores: dict[str, float], possible: dict[str, float]
) -> set[str]:
    """Give a fact's score to an episode that it only copies, lower superseded scores, and return those ids."""
    cited = (items.get(id_) or memory.readable(id_) for id_ in fact.sources if id_ in possible and fact.level == "fact")
    said = _plain(fact.text)
    copied = [item for item in cited if item and not isinstance(item.record, Fact) and said in _plain(item.text)]
    standing = [item for item in copied if item.id in scores] or copied[:1]
    if standing:
        score = scores.pop(fact.id)
        for item in standing:
            items[item.id], scores[item.id] = item, max(score, possible[item.id])
    if not fact.superseded_by:
        return set()
    ceiling, outdated = possible.get(fact.superseded_by, float("inf")), copied or [items[fact.id]]
    for item in outdated:
        items[item.id] = item
        if item.id in scores:
            scores[item.id] = _OUTDATED * min(scores[item.id], ceiling)
    return {item.id for item in outdated}


def _plain(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _hit(item: Item, score: float, superseded: bool) -> Hit:
    return Hit(
        id=item.id,
        kind=item.kind,
        text=item.text,
        source=item.source,
        at=item.at,
        tags=item.tags,
        score=score,
        superseded=superseded,
    )


# Searching, and keeping the index usable.

_unsaved: WeakKeyDictionary[Repository, IndexInMemory] = WeakKeyDictionary()


def search(memory: AgentRecords, query: str, limit: int, *, archived: bool = False) -> list[Hit]:
    """Return the best hits first. Any text is a valid query, and no access is recorded."""
    query = redact(query, limit=search_index.MAX_QUERY)
    if not limit or not any(map(str.isalnum, query)):
        return []
    try:
        return with_current_index(memory, lambda collection: _search(memory, collection, query, limit, archived))
    except StoreError as error:
        collection = collection_of(memory)
        if memory.repository.operator not in _unsaved:
            _unsaved[memory.repository.operator] = IndexInMemory(memory.store)
            log.info("The search index cannot be used (%s). Searching in memory.", error)
        collection.file = _unsaved[memory.repository.operator]
        return _search(memory, collection, query, limit, archived)


def catch_up(memory: AgentRecords, *, purge: bool = False) -> None:
    """Index what any writer has changed, and wipe the words of what is gone. If it cannot, the next search will.

    With ``purge`` it wipes even if another process's search has removed the entries first.
    """

    def work(collection: Collection) -> None:
        if search_index.follow(memory, collection) or (purge and collection.file.exists()):
            collection.purge()

    try:
        if has_fts5():
            with_current_index(memory, work)
    except StoreError as error:
        log.warning("The search index is not up to date (%s).", error)


def rebuild(memory: AgentRecords) -> None:
    """Index every item again, in a new file if this one is damaged. Raise StoreError if that fails."""
    collection_of(memory).repair()
    if with_current_index(memory, lambda collection: search_index.follow(memory, collection, afresh=True)):
        collection_of(memory).purge()


def staleness(memory: AgentRecords, *, pending: bool = True) -> int:
    """Return how many items the index has wrong. Without ``pending``, leave out those that catching up would mend."""
    try:
        return search_index.count_stale(memory, collection_of(memory), pending=pending)
    except Outdated:
        return sum(1 for _ in search_index.wanted_items(memory))


def _search(memory: AgentRecords, collection: Collection, query: str, limit: int, archived: bool) -> list[Hit]:
    search_index.follow(memory, collection)
    if collection.file.is_saved and not memory.is_readable:
        raise StoreError("the store cannot be read")
    if not collection.file.exists():
        return []
    parts = search_index.parts_of(memory)
    nearness = embeddings.nearest(memory, collection, parts, query, limit)
    asked, depth = search_index.query_words(query), 0
    while True:
        # The store is read only once the index is closed: a fork waits for both, and would wait for ever.
        with collection.file.reading(WRITE_SECONDS) as connection:
            if not collection.has_table(connection):
                return []
            ranking = Ranking(Matcher(collection, connection, parts), asked, nearness, archived=archived)
            ranked, is_all = ranking.best(limit, depth)
        hits = _hits_from(memory, ranked, limit)
        if is_all or len(hits) == limit:
            return hits
        depth += 1
