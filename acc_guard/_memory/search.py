"""Searches one agent's memory and its workspace's passages by words, and by meaning if there are embeddings.

The index only proposes candidates, and each hit is read from the store. The index follows the store and can be made
again. One collection holds all of an agent's items, with each scope in a part of its own.
"""

from dataclasses import replace
from datetime import datetime
from weakref import WeakKeyDictionary

from acc_guard import _clock
from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._memory import embeddings, search_index
from acc_guard._memory.agent_records import AgentRecords, Item
from acc_guard._memory.ranking import Ranked, Ranking, is_passage
from acc_guard._memory.repository import Repository
from acc_guard._memory.search_index import collection_of, with_current_index
from acc_guard._records.episode import Fact, Hit
from acc_guard._records.errors import StoreError
from acc_guard._store.index import WRITE_SECONDS, Collection, IndexInMemory, Outdated, has_fts5, split_source
from acc_guard._store.index_search import Matcher, Row
from acc_guard._words import terms

# From ranked entries to hits.

PASSAGE = "passage"
_MARGIN = 8
_OUTDATED = 0.9
"""What remains of the score of a superseded fact, and of the episodes that it copies."""


def _hits_from(memory: AgentRecords, ranked: list[Ranked], limit: int) -> list[Hit]:
    """Return the hits for the best entries, as the store has them now."""
    items: dict[str, Item] = {}
    scores: dict[str, float] = {}
    passages: list[Hit] = []
    seen: set[str] = set()
    superseded: set[str] = set()
    possible = {split_source(row.source)[1]: score for score, row in ranked}
    for score, row in ranked:
        if is_passage(row):
            passages.append(_passage(row, score))
            continue
        # We read on past the limit: a fact further down may supersede an episode above it.
        id_ = split_source(row.source)[1]
        is_late = len(scores) >= limit + _MARGIN
        if is_late or row.data["alike"] in seen or id_ in items or not (item := memory.readable(id_)):
            continue
        seen.add(row.data["alike"])
        items[item.id], scores[item.id] = item, score
        if isinstance(fact := item.record, Fact):
            superseded |= _weigh_fact(memory, fact, items, scores, possible)
    hits = [_hit(items[id_], score, id_ in superseded) for id_, score in scores.items()]
    for passage in passages[: 2 * (limit + _MARGIN)]:
        same = next((at for at, hit in enumerate(hits) if _is_same_entry(passage, hit)), None)
        if same is None:
            hits.append(passage)
        elif not hits[same].superseded:
            hits[same] = replace(hits[same], score=max(passage.score, hits[same].score))
    return sorted(hits, key=lambda hit: hit.score, reverse=True)


def _is_same_entry(passage: Hit, other: Hit) -> bool:
    """Return whether a passage only repeats another hit, as it does a note that was imported from its file."""
    # The first line is a heading, which the two may not have in common.
    ours, theirs = (set(terms(hit.text.partition("\n")[2] or hit.text)) for hit in (passage, other))
    if other.kind == PASSAGE or other.source != passage.source:
        return ours == theirs
    return ours <= set(terms(other.text)) or theirs <= set(terms(passage.text))


def _passage(row: Row, score: float) -> Hit:
    file, line, at = row.data["file"], row.data["pieces"][0][0], datetime.fromisoformat(row.data["at"])
    title, text = row.data["context"].rpartition(" / ")[2], " ".join(piece[1] for piece in row.data["pieces"])
    text = f"{title}\n{text.removeprefix(title).strip()}".strip()
    return Hit(id=f"{file}:{line}", kind=PASSAGE, text=text, source=file, at=at, score=score)


def _weigh_fact(
    memory: AgentRecords,
    fact: Fact,
    items: dict[str, Item],
    scores: dict[str, float],
    possible: dict[str, float],
    followed: tuple[str, ...] = (),
) -> set[str]:
    """Give a fact's score to an episode that it only copies, lower superseded scores, and return those ids."""
    cited = (items.get(id_) or memory.readable(id_) for id_ in fact.sources if id_ in possible and fact.level == "fact")
    said = _plain(fact.text)
    copied = [item for item in cited if item and not isinstance(item.record, Fact) and said in _plain(item.text)]
    standing = [item for item in copied if item.id in scores] or copied[:1]
    if standing:
        score = scores.pop(fact.id)
        for item in standing:
            items[item.id], scores[item.id] = item, max(score, scores.get(item.id, possible[item.id]))
    found: set[str] = set()
    if not fact.superseded_by:
        return found
    outdated, ceiling = (
        copied or [items[fact.id]],
        max(scores.get(item.id, 0.0) for item in standing or [items[fact.id]]),
    )
    # The newer fact comes first, even if it has none of the query's words.
    if fact.superseded_by not in followed and (newer := memory.readable(fact.superseded_by)):
        items[newer.id], scores[newer.id] = newer, max(ceiling, possible.get(newer.id, 0.0))
        if isinstance(newer.record, Fact):
            found = _weigh_fact(memory, newer.record, items, scores, possible, (*followed, fact.id))
    for item in outdated:
        items[item.id] = item
        if item.id in scores:
            scores[item.id] = _OUTDATED * min(scores[item.id], ceiling)
    return found | {item.id for item in outdated}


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

_CLOSING_SECONDS = 0.05
_STEPS_BETWEEN_CHECKS = 2000

_unsaved: WeakKeyDictionary[Repository, IndexInMemory] = WeakKeyDictionary()


def search(memory: AgentRecords, query: str, limit: int, *, archived: bool = False, files: bool = False) -> list[Hit]:
    """Return the best hits first. Any text is a valid query, and no access is recorded."""
    query = redact(query, limit=search_index.MAX_QUERY)
    if not limit or not any(map(str.isalnum, query)):
        return []
    try:
        return with_current_index(memory, lambda collection: _search(memory, collection, query, limit, archived, files))
    except StoreError as error:
        collection = collection_of(memory)
        if memory.repository.operator not in _unsaved:
            _unsaved[memory.repository.operator] = IndexInMemory(memory.store)
            log.info("The search index cannot be used (%s). Searching in memory.", error)
        collection.file = _unsaved[memory.repository.operator]
        return _search(memory, collection, query, limit, archived, files)


def look_up(memory: AgentRecords, query: str, limit: int, seconds: float) -> list[Row]:
    """Return the likeliest items, and passages with a fix or against one, within ``seconds``.

    The index is read as it is. One that is unusable or too slow finds nothing.
    """
    collection, asked, clock = collection_of(memory), search_index.query_words(query), _clock.current
    items, files = [(collection, part) for part in search_index.parts_of(memory)], search_index.file_shelves(memory)
    searches = (files, [search_index.FIX]), (items, list[str]()), (files, [search_index.AGAINST])
    deadline = clock.monotonic() + seconds
    try:
        with collection.file.reading(_CLOSING_SECONDS) as connection:
            connection.set_progress_handler(lambda: clock.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
            found: dict[int, Row] = {}
            for shelves, needed in searches:
                ranked, _ = Ranking(Matcher(connection, shelves), asked, {}, archived=False).best(0, needed=needed)
                found |= {row.id: row for _, row in ranked[:limit]}
            return list(found.values())
    except StoreError:
        return []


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


def _search(
    memory: AgentRecords, collection: Collection, query: str, limit: int, archived: bool, files: bool
) -> list[Hit]:
    search_index.follow(memory, collection)
    if collection.file.is_saved and not memory.is_readable:
        raise StoreError("the store cannot be read")
    if not collection.file.exists():
        return []
    parts = search_index.parts_of(memory)
    nearness = embeddings.nearest(memory, collection, parts, query, limit)
    shelves = [(collection, part) for part in parts] + search_index.file_shelves(memory) * files
    asked, depth = search_index.query_words(query), 0
    while True:
        # The store is read only once the index is closed: a fork waits for both, and would wait for ever.
        with collection.file.reading(WRITE_SECONDS) as connection:
            ranking = Ranking(Matcher(connection, shelves), asked, nearness, archived=archived)
            ranked, is_all = ranking.best(limit, depth)
        hits = _hits_from(memory, ranked, limit)
        if is_all or len(hits) >= limit:
            return hits[:limit]
        depth += 1
