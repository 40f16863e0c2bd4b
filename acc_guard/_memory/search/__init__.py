"""Search over every layer of one agent's memory. The index is a view: it follows the store, and can be made again.

One collection holds the agent's items of every scope, each scope in a part of its own.
"""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from acc_guard._errors import StoreError
from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._index.collection import WRITE_SECONDS, Collection
from acc_guard._index.file import Outdated, Unsaved, has_fts5
from acc_guard._index.matching import Matcher
from acc_guard._memory.bank import Bank
from acc_guard._memory.search import following, words
from acc_guard._memory.search.hits import verified
from acc_guard._memory.search.ranking import Ranking
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.hit import Hit

__all__ = ["catch_up", "rebuild", "search", "staleness"]

T = TypeVar("T")

_unsaved: WeakKeyDictionary[Repository, Unsaved] = WeakKeyDictionary()


def search(bank: Bank, query: str, limit: int, *, archived: bool = False) -> list[Hit]:
    """Best first. Any text is a query, and no access is recorded."""
    query = redact(query, limit=words.MAX_QUERY)
    if not limit or not any(map(str.isalnum, query)):
        return []
    try:
        return _mending(bank, lambda collection: _search(bank, collection, query, limit, archived))
    except StoreError as error:
        collection = _collection(bank)
        if bank.repository.operator not in _unsaved:
            _unsaved[bank.repository.operator] = Unsaved(bank.store)
            log.info("The search index cannot be used (%s). Searching in memory.", error)
        collection.file = _unsaved[bank.repository.operator]
        return _search(bank, collection, query, limit, archived)


def catch_up(bank: Bank, *, purge: bool = False) -> None:
    """Index what any writer has changed, and wipe the words of what is gone. If it cannot, the next search will.

    With ``purge`` it wipes even if another process's search has removed the entries first.
    """

    def work(collection: Collection) -> None:
        if following.follow(bank, collection) or (purge and collection.file.exists()):
            collection.purge()

    try:
        if has_fts5():
            _mending(bank, work)
    except StoreError as error:
        log.warning("The search index is not up to date (%s).", error)


def rebuild(bank: Bank) -> None:
    """Index every item again, in a new file if this one is damaged. Raises StoreError."""
    _collection(bank).repair()
    if _mending(bank, lambda collection: following.follow(bank, collection, afresh=True)):
        _collection(bank).purge()


def staleness(bank: Bank, *, pending: bool = True) -> int:
    """How many items are missing from the index, out of date in it, or left over. It changes nothing.

    With ``pending`` false, only those that catching up would not put right.
    """
    try:
        return following.wrong(bank, _collection(bank), pending=pending)
    except Outdated:
        return sum(1 for _ in following.wanted(bank))


def _collection(bank: Bank) -> Collection:
    return Collection(bank.store, f"memory_{digest(bank.agent)}", stemmed=True)


def _mending(bank: Bank, work: Callable[[Collection], T]) -> T:
    collection = _collection(bank)
    try:
        return work(collection)
    except Outdated:
        collection.file.discard()
        return work(collection)


def _search(bank: Bank, collection: Collection, query: str, limit: int, archived: bool) -> list[Hit]:
    following.follow(bank, collection)
    if collection.file.is_saved and not bank.is_readable:
        raise StoreError("the store cannot be read")
    if not collection.file.exists():
        return []
    parts = following.parts_of(bank)
    nearness: dict[str, float] = {}
    if bank.embeddings is not None:
        from acc_guard._memory.search.meaning import nearest

        nearness = nearest(bank, collection, parts, query, limit)
    asked, depth = words.of_query(query), 0
    while True:
        # The store is read only once the index is closed: a fork waits for both, and would wait for ever.
        with collection.file.reading(WRITE_SECONDS) as connection:
            if not collection.has_table(connection):
                return []
            ranking = Ranking(Matcher(collection, connection, parts), asked, nearness, archived=archived)
            ranked, is_all = ranking.best(limit, depth)
        hits = verified(bank, ranked, limit)
        if is_all or len(hits) == limit:
            return hits
        depth += 1
