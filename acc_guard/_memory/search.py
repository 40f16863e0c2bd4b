"""Searches one agent's memory and its workspace's passages by words, and by meaning if there are embeddings.

The index only proposes candidates, and each hit is read from the store. The index follows the store and can be made
again. One collection holds all of an agent's items, with each scope in a part of its own.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cache, lru_cache, partial
from weakref import WeakKeyDictionary

from acc_guard import _clock
from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._memory import embeddings, search_index, tables
from acc_guard._memory.agent_records import AgentRecords, Item
from acc_guard._memory.ranking import Ranked, Ranking, is_passage
from acc_guard._memory.repository import Repository
from acc_guard._memory.search_index import collection_of, file_shelves, item_shelves, with_current_index
from acc_guard._records.codec import OWNER, digest
from acc_guard._records.episode import Fact, Hit, is_archived, stated_at
from acc_guard._records.errors import StoreError
from acc_guard._store.index import Collection, IndexInMemory, has_fts5, split_source
from acc_guard._store.index_search import Matcher, Row
from acc_guard._words import terms

# From ranked entries to hits.

PASSAGE = "passage"
_MARGIN = 8
_OUTDATED = 0.9
"""What remains of the score of a superseded fact, and of the episodes that it copies."""


def item_at(memory: AgentRecords, id_: str, *, archived: bool = False) -> Item | None:
    """Return an item that this scope may be shown. One that is archived is not, unless asked for."""
    if not (item := memory.readable(id_)) or archived:
        return item
    holder = memory if item.record.scope == memory.scope else memory.within(item.record.scope)
    return None if is_archived(holder.trace(id_)) else item


class _Items:
    """Gathers the hits among the items, as the store has them now."""

    def __init__(self, read: Callable[[str], Item | None], ranked: list[Ranked], wanted: int) -> None:
        self._read, self._possible = read, {split_source(row.source)[1]: score for score, row in ranked}
        self.hits: dict[str, Hit] = {}
        self._replaced: set[str] = set()
        seen: set[str] = set()
        for score, row in ranked:
            id_ = split_source(row.source)[1]
            is_new = not (row.data["alike"] in seen or id_ in self.hits or id_ in self._replaced)
            if len(self.hits) < wanted and is_new and (item := read(id_)):
                seen.add(row.data["alike"])
                self._add(item, score)

    def _add(self, item: Item, score: float, followed: tuple[str, ...] = ()) -> None:
        """Add a hit. A fact gives its score to the episodes that it only copies, and ranks below what supersedes it."""
        if not isinstance(fact := item.record, Fact):
            self._put(item, score)
            return
        cited = (self._read(id_) for id_ in fact.sources if id_ in self._possible and fact.level == "fact")
        said = _plain(fact.text)
        copied = [each for each in cited if each and not isinstance(each.record, Fact) and said in _plain(each.text)]
        last = max(copied, key=lambda each: each.at, default=None)
        standing = [each for each in copied if each.id in self.hits or each is last] or [item]
        self._replaced.add(fact.id)
        top = max(self._put(each, max(score, self._possible.get(each.id, 0.0))) for each in standing)
        if not fact.superseded_by:
            return
        # The newer fact comes first, even if it has none of the query's words.
        if fact.superseded_by not in followed and (newer := self._read(fact.superseded_by)):
            self._add(newer, max(top, self._possible.get(newer.id, 0.0)), (*followed, fact.id))
        self._replaced.update(each.id for each in copied)
        for each in standing:
            self.hits[each.id] = replace(
                self.hits[each.id], score=_OUTDATED * self.hits[each.id].score, superseded=True
            )

    def _put(self, item: Item, score: float) -> float:
        old = self.hits.get(item.id)
        if old is None or (score > old.score and not old.superseded):
            self.hits[item.id] = hit_of(item, score)
        return self.hits[item.id].score


def _archived_from(memory: AgentRecords, file: str) -> list[Hit]:
    """Return the archived items that were imported from a file."""
    owner = memory.within(OWNER)
    registers = owner.repository.records.scan(f"{tables.of_agent(tables.NOTES_FILES, memory.agent)}{digest(file)}/")
    ids = {id_ for _, register in registers for id_ in register.get("held", {}).values()}
    items = (owner.item(id_) for id_ in ids if is_archived(owner.trace(id_)))
    return [replace(hit_of(item, 0.0), source=file) for item in items if item]


def _hits_from(
    read: Callable[[str], Item | None], hidden_in: Callable[[str], list[Hit]], ranked: list[Ranked], limit: int
) -> list[Hit]:
    # We read on past the limit: a fact further down may supersede an episode above it.
    hits = list(_Items(read, [each for each in ranked if not is_passage(each.row)], limit + _MARGIN).hits.values())
    for score, row in [each for each in ranked if is_passage(each.row)][: 2 * (limit + _MARGIN)]:
        passage = passage_at(row, score)
        rivals = (at for at, hit in enumerate(hits) if not (row.data["stated"] and _is_of_another_day(passage, hit)))
        same = next((at for at in rivals if _is_same_entry(passage, hits[at])), None)
        if same is None:
            if not any(_is_same_entry(passage, each) for each in hidden_in(passage.source)):
                hits.append(passage)
        elif not hits[same].superseded:
            hits[same] = replace(hits[same], score=max(score, hits[same].score))
    return sorted(hits, key=lambda hit: hit.score, reverse=True)


def _is_of_another_day(passage: Hit, other: Hit) -> bool:
    """Return whether a dated passage tells of another occasion than a hit does, even if in the same words."""
    if other.kind == PASSAGE:
        return passage.at.date() != other.at.date()
    return other.kind == "note" and other.source != passage.source and passage.at.date() > other.at.date()


def _is_same_entry(passage: Hit, other: Hit) -> bool:
    """Return whether a passage only repeats another hit, as it does a note that was imported from its file."""
    # The first line is a heading, which the two may not have in common.
    ours, theirs = (_words(hit.text.partition("\n")[2] or hit.text) for hit in (passage, other))
    if other.kind == PASSAGE or other.source != passage.source:
        return ours == theirs
    return ours <= _words(other.text) or theirs <= _words(passage.text)


@lru_cache(256)
def _words(text: str) -> set[str]:
    return set(terms(text))


def hit_of(item: Item, score: float) -> Hit:
    at = stated_at(item.record)
    return Hit(id=item.id, kind=item.kind, text=item.text, source=item.source, at=at, tags=item.tags, score=score)


def passage_at(row: Row, score: float) -> Hit:
    file, line, at = row.data["file"], row.data["pieces"][0][0], datetime.fromisoformat(row.data["at"])
    title, text = row.data["context"].rpartition(" / ")[2], " ".join(piece[1] for piece in row.data["pieces"])
    text = f"{title}\n{text.removeprefix(title).strip()}".strip()
    return Hit(id=f"{file}:{line}", kind=PASSAGE, text=text, source=file, at=at, score=score)


def _plain(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


# Searching, and keeping the index usable.

_CLOSING_SECONDS = 0.05
_STEPS_BETWEEN_CHECKS = 2000

_unsaved: WeakKeyDictionary[Repository, IndexInMemory] = WeakKeyDictionary()


def search(memory: AgentRecords, query: str, limit: int, *, archived: bool = False, files: bool = False) -> list[Hit]:
    """Return the best hits first. Any text is a valid query, and no access is recorded."""
    query = redact(query, limit=search_index.MAX_QUERY)
    if not limit or not any(map(str.isalnum, query)):
        return []
    work = partial(_search, memory, query, limit, archived, files)
    try:
        return with_current_index(collection_of(memory), work)
    except StoreError as error:
        collection = collection_of(memory)
        if memory.repository.operator not in _unsaved:
            _unsaved[memory.repository.operator] = IndexInMemory(memory.store)
            log.info("The search index cannot be used (%s). Searching in memory.", error)
        collection.file = _unsaved[memory.repository.operator]
        return work(collection)


def _search(
    memory: AgentRecords, query: str, limit: int, archived: bool, files: bool, collection: Collection
) -> list[Hit]:
    search_index.follow(memory, collection)
    if collection.file.is_saved and not memory.is_readable:
        raise StoreError("the store cannot be read")
    if not collection.file.exists():
        return []
    shelves = [(collection, part) for _, part in item_shelves(memory)]
    shelves += file_shelves(memory) if files and collection.file.is_saved else []
    meaning = embeddings.Meaning(memory, shelves, query, partial(_text_of, memory))
    asked, depth, read = search_index.query_words(query), 0, cache(partial(item_at, memory, archived=archived))
    hidden_in = cache(lambda file: [] if archived else _archived_from(memory, file))
    closeness: dict[int, list[float]] = {}
    while True:
        # The store is read only once the index is closed: a fork waits for both, and would wait for ever.
        with collection.file.reading() as connection:
            ranking = Ranking(Matcher(connection, shelves), asked, meaning.nearest(connection, limit), closeness)
            ranked, is_all = ranking.best(limit, depth)
        if not closeness and (closeness := meaning.closeness(ranking.leaders(ranked))):
            continue
        hits = _hits_from(read, hidden_in, ranked, limit)
        if is_all or len(hits) >= limit:
            return hits[:limit]
        depth += 1


def _text_of(memory: AgentRecords, row: Row) -> str:
    if is_passage(row):
        return passage_at(row, 0.0).text
    return item.text if (item := memory.readable(split_source(row.source)[1])) else "?"


def look_up(memory: AgentRecords, query: str, limit: int, seconds: float) -> list[Row]:
    """Return the likeliest items, and passages with a fix or against one, within ``seconds``.

    The index is read as it is. One that is unusable or too slow finds nothing.
    """
    asked, clock, files = search_index.query_words(query), _clock.current, file_shelves(memory)
    deadline = clock.monotonic() + seconds
    try:
        with collection_of(memory).file.reading(_CLOSING_SECONDS) as connection:
            connection.set_progress_handler(lambda: clock.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
            passages, items = (Ranking(Matcher(connection, each), asked) for each in (files, item_shelves(memory)))
            found = passages.marked(search_index.FIX), items.marked(), passages.marked(search_index.AGAINST)
            return list({row.id: row for ranked in found for _, row in ranked[:limit]}.values())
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
            with_current_index(collection_of(memory), work)
    except StoreError as error:
        log.warning("The search index is not up to date (%s).", error)


def rebuild(memory: AgentRecords) -> None:
    """Index every item again, in a new file if this one is damaged. Raise StoreError if that fails."""
    (collection := collection_of(memory)).repair()
    if with_current_index(collection, partial(search_index.follow, memory, afresh=True)):
        collection.purge()
