"""Keeping one agent's collection in step with the store."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

from acc_guard._errors import StoreError
from acc_guard._index.collection import WRITE_SECONDS, Collection, Entry, Source
from acc_guard._memory.bank import Bank
from acc_guard._memory.items import Item
from acc_guard._memory.search import words
from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.episode import Episode
from acc_guard._records.trace import is_archived

_READING = 2
"""Raise it when an item would give other words."""
_BATCH = 2000
_TRIES = 5
_IDLE_CHANGES = 200
"""Each search refreshes its hits. So many such changes are passed before the index is told that they were seen."""
_STORES = (f"episodes {_READING}", f"records {_READING}")
_BEGUN = "begun"
_HAS_ARCHIVED = "has archived"
"""A mark. Until it is set, a change to a trace can restore nothing, and the index need not be asked."""
_FACT, _ARCHIVED = " fact", " archived"


class _Passed(NamedTuple):
    """Changes that this process has found to mean nothing to an index with these marks."""

    agent: str
    marks: dict[str, str]
    cursors: dict[str, str]
    changes: int


_passed: WeakKeyDictionary[Repository, _Passed] = WeakKeyDictionary()


class _Overtaken(Exception):
    """Another writer has moved the index on, or has deleted it."""


def follow(bank: Bank, collection: Collection, *, afresh: bool = False) -> bool:
    """Returns whether the words of some item went out. Raises StoreError."""
    follower = _Follower(bank, collection)
    for _ in range(_TRIES):
        try:
            follower.run(afresh)
            break
        except _Overtaken:
            continue
    return follower.removed


def wrong(bank: Bank, collection: Collection, *, pending: bool) -> int:
    (marks, _), known = _marks_of(collection), collection.versions()
    ids = {item.id for item, archived in _wanted(bank) if known.pop(item.id, None) != _version_of(item, archived)}
    ids.update(known)
    if not pending:
        for store, cursor in zip((bank.repository.history, bank.repository.records), marks.values(), strict=True):
            changed = store.changes(cursor).keys
            ids = set() if changed is None else ids - {key.rpartition("/")[2] for key in changed}
    return len(ids)


def _marks_of(collection: Collection) -> tuple[dict[str, str], bool]:
    """How far each store has been followed, and whether any item was ever archived."""
    marks = {}
    if collection.file.exists():
        with collection.file.reading(WRITE_SECONDS) as connection:
            marks = collection.marks(connection)
    return {name: marks.get(name, "") for name in _STORES}, _HAS_ARCHIVED in marks


def _wanted(bank: Bank) -> Iterator[tuple[Item, bool]]:
    """Every item, and whether it is archived."""
    archived = {id_ for id_, trace in bank.traces().items() if trace.archived_at}
    return ((item, item.id in archived) for item in bank.items())


def _version_of(item: Item, archived: bool) -> str:
    content = digest(_READING, item.text, item.tags, item.at.timestamp(), _place(item))
    return content + _FACT * (not isinstance(item.record, Episode)) + _ARCHIVED * archived


class _Follower:
    def __init__(self, bank: Bank, collection: Collection) -> None:
        self._bank, self._collection = bank, collection
        self._marks: dict[str, str] = {}
        self.removed = False

    def run(self, afresh: bool) -> None:
        bank, collection = self._bank, self._collection
        self._marks, has_archived = _marks_of(collection)
        passed = _passed.get(bank.repository)
        if not (passed and passed[:2] == (bank.agent, self._marks) and all(self._marks.values())):
            passed = _Passed(bank.agent, self._marks, self._marks, 0)
        # The cursors are taken first, so that what changes while we read is read again next time.
        episodes = bank.repository.history.changes(passed.cursors[_STORES[0]])
        records = bank.repository.records.changes(passed.cursors[_STORES[1]])
        reached = dict(zip(_STORES, (episodes.cursor, records.cursor), strict=True))
        if afresh or episodes.keys is None:
            known = collection.versions()
            self._apply(_wanted(bank), dict.fromkeys(known, "") if afresh else known, reached, always=True)
            return
        ids = _ids(episodes.keys, keys.EPISODES) | _ids(episodes.keys, keys.KEPT_EPISODES)
        if records.keys is None:
            # Facts and archiving are in doubt, but not the episodes, which are the bulk.
            known = collection.versions()
            ids |= {id_ for id_, version in known.items() if version.endswith((_FACT, _ARCHIVED))}
            ids |= {fact.id for fact in bank.facts()}
            ids |= {id_ for id_, trace in bank.traces().items() if trace.archived_at}
        else:
            ids |= _ids(records.keys, keys.of_agent(keys.FACTS, bank.agent))
            traced = _ids(records.keys, keys.of_agent(keys.TRACES, bank.agent)) - ids
            traced = traced if has_archived else set(filter(self._is_archived, traced))
            known = collection.versions(ids | traced) if ids or traced else {}
            ids |= {id_ for id_ in traced if id_ in known and (_ARCHIVED in known[id_]) != self._is_archived(id_)}
        items = ((item, self._is_archived(item.id)) for item in filter(None, map(bank.item, sorted(ids))))
        changes = passed.changes + len(episodes.keys) + len(records.keys or ())
        busy = records.keys is None or changes > _IDLE_CHANGES
        self._apply(items, {id_: known[id_] for id_ in ids if id_ in known}, reached, always=busy)
        if bank.is_readable:
            _passed[bank.repository] = _Passed(bank.agent, passed.marks, reached, changes)

    def _is_archived(self, id_: str) -> bool:
        return is_archived(self._bank.trace(id_))

    def _apply(
        self, items: Iterable[tuple[Item, bool]], known: dict[str, str], reached: dict[str, str], *, always: bool
    ) -> None:
        """Index those of ``items`` that are not as ``known``, and remove the rest of ``known``."""
        changed = self._changed(items, known)
        # Short transactions, so that another writer or a fork waits little, and a kill loses little.
        while len(batch := list(islice(changed, _BATCH))) == _BATCH:
            self._write({name: mark or _BEGUN for name, mark in self._marks.items()}, batch, ())
            always = True
        if batch or known or (always and self._collection.file.exists()):
            self.removed |= bool(known)
            self._write(reached, batch, known)

    def _changed(self, items: Iterable[tuple[Item, bool]], known: dict[str, str]) -> Iterator[Source]:
        for item, archived in items:
            version, old = _version_of(item, archived), known.pop(item.id, None)
            if version != old:
                self.removed |= old is not None and old.partition(" ")[0] != version.partition(" ")[0]
                yield Source(item.id, version, [_entry(item, archived)])

    def _write(self, marks: dict[str, str], sources: list[Source], remove: Iterable[str]) -> None:
        if self._collection.file.is_saved and not self._bank.is_readable:
            raise StoreError("the store cannot be read, and the index must not forget it")
        noted = {_HAS_ARCHIVED: "yes"} if any(source.version.endswith(_ARCHIVED) for source in sources) else {}
        if not self._collection.advance(self._marks, marks | noted, sources, remove):
            raise _Overtaken
        self._marks = marks


def _ids(changed: Iterable[str], prefix: str) -> set[str]:
    return {key.removeprefix(prefix) for key in changed if key.startswith(prefix)}


def _entry(item: Item, archived: bool) -> Entry:
    found = words.of_item(item.text, item.tags, item.at) + [words.ARCHIVED] * archived
    # Cycles that read alike are one hit. Notes that do are kept apart, for their sources.
    alike = digest(item.kind, item.text, item.id if item.kind == "note" else "")
    return Entry(" ".join(found), {"alike": alike, "asks": _asks(item.text)}, _place(item))


def _asks(text: str) -> bool:
    return "? " in text or "?\n" in text or text.endswith("?") or "\uff1f" in text


def _place(item: Item) -> str | None:
    """Its thread, time and id, which keeps the order of adding. Notes are one thread, and each task another."""
    record = item.record
    if not isinstance(record, Episode) or not (record.task or record.data.get("added")):
        return None
    return place_of(digest(record.task, length=8), item.at.timestamp()) + item.id


def place_of(thread: str, seconds: float) -> str:
    return f"{thread} {seconds + 1e11:019.6f} "
