"""Turns items and queries into index words, and keeps one agent's collection in step with the store."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TypeVar

from acc_guard import _words
from acc_guard._memory import tables
from acc_guard._memory.agent_records import AgentRecords, AllScopes, Item, item_of
from acc_guard._memory.sentences import sentences
from acc_guard._memory.values import VALUE, plain_value, tells_of_change
from acc_guard._records.codec import OWNER, Json, digest, is_of_conversation
from acc_guard._records.episode import UNDATED, Episode, Fact, stated_at
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._store.index import SHARED, Collection, Entry, Outdated, Part, Source, split_source
from acc_guard._store.index_search import Shelf
from acc_guard._words import UNSPACED, stem, terms

# No text gives a word that mixes Chinese with ASCII, so these match only what they are meant to.
FIX, AGAINST = "解0", "反0"
"""The marks of a file's passage that holds a fix, and of one that speaks against an action."""
HIDDEN = "回0"
"""The mark of a passage that is no hit: the guard's copy of what its store holds, or an entry that was withdrawn."""
_DATE = "日{}"
LABEL = "签{}"

MAX_QUERY = 4000
MAX_TERMS = 32
_MORE_STOP_WORDS = """
    about after again all also am any because before being both can could d doing done during each ever he her here
    hers herself him himself his how just kind kinds ll m many might more most much must no nor not other out own re
    same shall she should some such those through too type types ve very where who whom whose why would yours
"""
STOP_WORDS = _words.STOP_WORDS | frozenset(_MORE_STOP_WORDS.split())
_CHINESE_STOP_WORDS = re.compile("为什么|什么|怎么样?|如何|哪[里个些]?|我们|是否|[的了吗呢吧啊是在和我你]")
_CHARACTER = re.compile(f"[{UNSPACED}]")
_LABEL = re.compile(r"\W{0,3}((?:\w{1,30} ){0,2}\w{1,30})\W{0,2}(?:: |\uff1a)")
_LANGUAGE = re.compile(r"(?ai)\b([cf])(#|\+\+)")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAY = r"(?<!\d)(\d\d?)(?:st|nd|rd|th)?\b"
# "May" is a month beside a number or after a preposition.
_MONTH = (
    "|".join(name for name in _MONTHS if name != "may") + r"|may(?=,? \d)|(?:(?<=\d )|(?<=\b(?:in|of) )|(?<=th ))may"
)
_MODAL = re.compile(r"\bmay(?= [a-z])")
_NAMED_DATE = re.compile(rf"(?:{_DAY} (?:of )?)?\b({_MONTH})\b(?: {_DAY})?")
_NUMBERED_DATE = re.compile(r"(?<!\d)(?:\d{4}[-/](\d\d?)(?:[-/](\d\d?))?(?!\d)|(\d\d?)月(?:(\d\d?)[日号])?)")
_MARK = re.compile("[解反回日签](?:[a-z0-9]|..)")
_STAMP = re.compile(r"\A[^\n]{1,300} > (?=.*\n)|(?:\b\w{3,9},? )?\d{4}-\d\d-\d\d|^\W{0,6}\d\d?:\d\d", re.MULTILINE)
"""The headings above a note's own, a date, and a time that opens a line say when it was written, and give no value."""
_HEADING = re.compile(r"\A[^\n.]{1,80}(?=\n)|(?<=\*\*)\w[^*\n]{0,60}(?=\*\*)")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


def item_words(text: str, tags: tuple[str, ...], at: datetime) -> list[str]:
    """Return the words by which an item is found. Its tags and an opening label, as in "Ann: ...", count extra."""
    whole = _spelt("\n".join([text, *tags]))
    label = match[1] if (match := _LABEL.match(text)) else ""
    day = at.astimezone(UTC)
    return [
        *map(stem, terms(whole)),
        *([] if whole.isascii() else _CHARACTER.findall(whole)),
        *(LABEL.format(stem(word)) for word in terms(" ".join([label, *tags]))),
        *map(_DATE.format, (day.year, f"m{day.month}", f"m{day.month}d{day.day}")),
    ]


def query_words(query: str) -> list[str]:
    """Return the words that a query asks for. Stop words count only in a query that has nothing else."""
    found = terms(_spelt(query))
    if not query.isascii():
        # What stands alone between Chinese stop words is a word of one character.
        found += terms(_CHINESE_STOP_WORDS.sub(" ", query))
    significant = [word for word in found if word not in STOP_WORDS and not _CHINESE_STOP_WORDS.fullmatch(word)]
    return list(dict.fromkeys([*_dates(query)[:6], *map(stem, significant or found)]))[: 4 * MAX_TERMS]


def plain_words(words: str) -> list[str]:
    """Return an entry's first words, without its marks and stop words."""
    return [word for word in dict.fromkeys(words.split()) if word not in STOP_WORDS and not _MARK.match(word)][
        :MAX_TERMS
    ]


def _statement(text: str, stated: float) -> Json:
    """Return what tells whether one entry updates another.

    Its ``news`` are the words of its heading and of the sentences that tell of a change, which give the ``new_values``.
    """
    text = _STAMP.sub(" ", text)
    news = [each for each in sentences(text[:MAX_QUERY]) if tells_of_change(each)] if tells_of_change(text) else []
    headings = _HEADING.findall(text[:MAX_QUERY])[:2] if news else []
    return {
        "stated": stated,
        "values": _values(text),
        "news": plain_words(" ".join(map(stem, terms(" ".join([*headings, *news]))))),
        "new_values": _values(" ".join(news)),
    }


def _values(text: str) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for match in islice(VALUE.finditer(text), MAX_TERMS):
        if kind := match.lastgroup:
            value = plain_value(kind, match[kind])
            # A bare number is taken to be of one kind with those of its length.
            values.setdefault(f"number{len(value)}" if kind in ("number", "port") else kind, []).append(value)
    return values


def is_date(word: str) -> bool:
    return word[0] == _DATE[0] and len(word) > 1 and word[1:].isascii()


def _spelt(text: str) -> str:
    """Spell out C# and C++, so that they are not taken for C."""
    if "#" not in text and "++" not in text:
        return text
    return _LANGUAGE.sub(lambda match: match[1] + ("sharp" if match[2] == "#" else "pp"), text)


def _dates(query: str) -> list[str]:
    query = _MODAL.sub("", query).lower()
    days = [(_MONTHS.index(month) + 1, before or after) for before, month, after in _NAMED_DATE.findall(query)]
    days += [(int(a or c), b or d) for a, b, c, d in _NUMBERED_DATE.findall(query)]
    found = _YEAR.findall(query)
    for month, day in days:
        found += [f"m{month}", f"m{month}d{int(day)}"] if day else [f"m{month}"]
    return list(map(_DATE.format, found))


def entry(text: str, at: datetime, *, is_dated: bool, tags: tuple[str, ...] = (), headings: str = "") -> Entry:
    """Return the entry of an item or a passage. Without ``is_dated``, nobody said when it was written."""
    asks = "? " in text or "?\n" in text or text.endswith("?") or "\uff1f" in text
    data = {"asks": asks} | _statement(text, at.timestamp() if is_dated else 0.0)
    whole = f"{headings}\n{text}" if headings else text
    return Entry(" ".join(item_words(whole, tags, at)), data, wording=digest(whole, length=24))


# The collections, and who may read which part.


def collection_of(memory: AgentRecords) -> Collection:
    return Collection(memory.store, f"memory_{digest(memory.agent)}")


def files_of(workspace: Path, store: Path) -> Collection:
    """Return the collection of a workspace's passages, which ``_workspace.passages`` fills."""
    folder, real_store = Path(os.path.realpath(workspace)), Path(os.path.realpath(store))
    # A workspace that holds its store keeps its index when it is moved, or mounted elsewhere.
    place = real_store.relative_to(folder) if real_store.is_relative_to(folder) else folder
    return Collection(store, f"files_{digest(os.fsencode(os.path.normcase(place)).hex())}")


def item_shelves(memory: AgentRecords) -> list[Shelf]:
    """Return the items that this scope may read: its own, and for an unscoped conversation the owner's notes."""
    parts = [Part(tables.within(memory.scope, "")), *[Part(only_shared=True)] * is_of_conversation(memory.scope)]
    return [(collection_of(memory), part) for part in parts]


def file_shelves(memory: AgentRecords) -> list[Shelf]:
    """Return the passages that this scope may read: all for the owner, the notes for an unscoped conversation."""
    if memory.scope != OWNER and not is_of_conversation(memory.scope):
        return []
    return [(files_of(memory.places.workspace, memory.store), Part(only_shared=memory.scope != OWNER))]


T = TypeVar("T")


def with_current_index(collection: Collection, work: Callable[[Collection], T]) -> T:
    """Do the work, and do it again in a new index if the file is damaged or has an outdated format."""
    try:
        return work(collection)
    except Outdated:
        collection.file.discard()
        return work(collection)


# Following the store.

_READING = 5
"""Raise this number whenever an item would give other words."""
_BATCH = 2000
_TRIES = 5
_IDLE_CHANGES = 200
"""Each search changes its hits' traces. The index's cursor is stored only after this many such changes."""
_STORES = (f"episodes {_READING}", f"records {_READING}")
_BEGUN = "begun"
_FACT = " fact"


class _Overtaken(Exception):
    """Another writer has moved the index on, or has deleted it."""


def follow(memory: AgentRecords, collection: Collection, *, afresh: bool = False) -> bool:
    """Index what has changed, and return whether the words of any item were removed. It may raise StoreError."""
    follower = _Follower(memory, collection)
    for _ in range(_TRIES):
        with suppress(_Overtaken):
            follower.run(afresh)
            break
    return follower.removed


def staleness(memory: AgentRecords, *, pending: bool = True) -> int:
    """Return how many items the index has wrong. Without ``pending``, leave out those that catching up would mend."""
    items, collection = AllScopes.of(memory).items(), collection_of(memory)
    try:
        cursors, known = _cursors(collection), collection.versions()
    except Outdated:
        return sum(1 for _ in items)
    names = {_name_of(item) for item in items if known.pop(_name_of(item), None) != _version(memory, item)}
    names.update(known)
    if not pending:
        for store, cursor in zip((memory.repository.history, memory.repository.records), cursors, strict=True):
            changed = store.changes(cursor).keys
            names = set() if changed is None else names - _names(changed, "")
    return len(names)


def _cursors(collection: Collection) -> list[str]:
    """Return how far each store has been followed."""
    marks = {}
    if collection.file.exists():
        with collection.file.reading() as connection:
            marks = collection.marks(connection)
    return [marks.get(name, "") for name in _STORES]


def _name_of(item: Item) -> str:
    """Return an item's name in the collection, which is its id behind its scope's prefix."""
    return tables.within(item.record.scope, "") + item.id


def _names(keys: Iterable[str], *places: str) -> set[str]:
    """Return the names of those records that lie in one of these places, in any scope."""
    return {
        key.removesuffix(plain) + key.rpartition("/")[2]
        for key in keys
        if (plain := tables.plain(key)).startswith(places)
    }


def _version(memory: AgentRecords, item: Item) -> str:
    record = item.record
    content = digest(_READING, item.text, item.tags, stated_at(record).timestamp(), _place(item))
    if isinstance(record, Fact):
        is_shared = record.scope == OWNER and tables.is_shared_fact(memory.repository.operator, record)
        return content + SHARED * is_shared + _FACT
    return content + SHARED * (record.scope == OWNER and tables.is_standing(record))


class _Follower:
    def __init__(self, memory: AgentRecords, collection: Collection) -> None:
        self._memory, self._collection = memory, collection
        self._cursors: list[str] = []
        self._by_scope = {"": memory.within(OWNER), tables.within(memory.scope, ""): memory.within(memory.scope)}
        """The agent's records in each scope, by the scope's prefix."""
        self.removed = False

    def run(self, afresh: bool) -> None:
        memory, collection = self._memory, self._collection
        self._cursors = _cursors(collection)
        # The cursors are taken first, so that what changes while we read is read again next time.
        episodes = memory.repository.history.changes(self._cursors[0])
        records = memory.repository.records.changes(self._cursors[1])
        reached = [episodes.cursor, records.cursor]
        if afresh or episodes.keys is None:
            known = collection.versions()
            self._apply(AllScopes.of(memory).items(), dict.fromkeys(known, "") if afresh else known, reached)
            return
        names = _names(episodes.keys, tables.EPISODES, tables.KEPT_EPISODES)
        if records.keys is None:
            # The facts are in doubt, but not the episodes, which are the bulk.
            names |= {name for name, version in collection.versions().items() if version.endswith(_FACT)}
            names |= {_name_of(item_of(fact)) for fact in AllScopes.of(memory).facts()}
        else:
            names |= _names(records.keys, tables.of_agent(tables.FACTS, memory.agent))
        if names or records.keys is None or len(records.keys) > _IDLE_CHANGES:
            self._apply(filter(None, map(self._item, sorted(names))), collection.versions(names), reached)

    def _item(self, name: str) -> Item | None:
        """Return the item of this name. A key holds only its scope's digest, so the stored record tells the scope."""
        prefix, id_ = split_source(name)
        history, records = self._memory.repository.history, self._memory.repository.records
        facts = tables.of_agent(tables.FACTS, self._memory.agent)
        for store, place in ((history, tables.KEPT_EPISODES), (history, tables.EPISODES), (records, facts)):
            with suppress(RecordError):
                scope = None if prefix in self._by_scope else (store.get(prefix + place + id_) or {}).get("scope")
                if isinstance(scope, str) and tables.within(scope, "") == prefix:
                    self._by_scope[prefix] = self._memory.within(scope)
        return self._by_scope[prefix].item(id_) if prefix in self._by_scope else None

    def _apply(self, items: Iterable[Item], known: dict[str, str], reached: list[str]) -> None:
        """Index those of ``items`` that are not as ``known``, and remove the rest of ``known``."""
        batch = []
        for item in items:
            name, version = _name_of(item), _version(self._memory, item)
            if version != (old := known.pop(name, None)):
                self.removed |= old is not None and old.partition(" ")[0] != version.partition(" ")[0]
                batch.append(Source(name, version, [_entry(item)]))
            # Short transactions, so that another writer or a fork waits little, and a kill loses little.
            if len(batch) == _BATCH:
                self._write([cursor or _BEGUN for cursor in self._cursors], batch, ())
                batch = []
        if batch or known or any(self._cursors) or self._collection.file.exists():
            self.removed |= bool(known)
            self._write(reached, batch, known)

    def _write(self, cursors: list[str], sources: list[Source], remove: Iterable[str]) -> None:
        if self._collection.file.is_saved and not self._memory.is_readable:
            raise StoreError("the store cannot be read, and the index must not forget it")
        moves = {name: (old, new) for name, old, new in zip(_STORES, self._cursors, cursors, strict=True)}
        if not self._collection.update(sources, remove, moves):
            raise _Overtaken
        self._cursors = cursors


def _entry(item: Item) -> Entry:
    # A fact from a file such as MEMORY.md bears the time of its import.
    is_undated = UNDATED in item.record.data or (isinstance(item.record, Fact) and not item.record.sources)
    plain = entry(item.text, stated_at(item.record), is_dated=not is_undated, tags=item.tags)
    # Cycles that read alike are one hit. Notes that do are kept apart, for their sources.
    alike = digest(item.kind, item.text, item.id if item.kind == "note" else "")
    return replace(plain, data=plain.data | {"alike": alike}, place=_place(item))


def _place(item: Item) -> str | None:
    """Return an item's thread, time and id, which sort in order of adding. Notes are one thread, each task another."""
    record = item.record
    if not isinstance(record, Episode) or not (record.task or record.data.get("added")):
        return None
    # Neighbours raise each other's scores, so they must have the same readers.
    thread = digest(record.task, record.scope, tables.is_standing(record), length=16)
    return place_of(thread, item.at.timestamp()) + item.id


def place_of(thread: str, seconds: float) -> str:
    """Return the beginning of the places in a thread at this time, in a form that sorts as text."""
    return f"{thread} {seconds + 1e11:019.6f} "
