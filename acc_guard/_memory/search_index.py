"""Turns items and queries into index words, and keeps one agent's collection in step with the store."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from acc_guard._memory import tables
from acc_guard._memory.agent_records import AgentRecords, AllScopes, Item
from acc_guard._memory.repository import Repository
from acc_guard._memory.sentences import sentences
from acc_guard._memory.values import VALUE, plain_value, tells_of_change
from acc_guard._records.codec import OWNER, Json, digest, is_of_conversation
from acc_guard._records.episode import UNDATED, Episode, Fact, Trace, is_archived
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._store.index import SHARED, WRITE_SECONDS, Collection, Entry, Outdated, Part, Source, split_source
from acc_guard._store.index_search import Shelf
from acc_guard._words import STOP_WORDS, UNSPACED, stem, terms

# No text gives a word that mixes Chinese with ASCII, so these match only what they are meant to.
ARCHIVED = "藏0"
FIX, AGAINST = "解0", "反0"
"""The marks of a file's passage that holds a fix, and of one that speaks against an action."""
HIDDEN = "回0"
"""The mark of a passage that is no hit: the guard's copy of what its store holds, or an entry that was withdrawn."""
_DATE = "日{}"
LABEL = "签{}"

MAX_QUERY = 4000
_MAX_TERMS = 32
_MORE_STOP_WORDS = """
    about after again all also am any because before being both can could d doing done during each ever he her here
    hers herself him himself his how just kind kinds ll m many might more most much must no nor not other out own re
    same shall she should some such those through too type types ve very where who whom whose why would yours
"""
_STOP_WORDS = STOP_WORDS | frozenset(_MORE_STOP_WORDS.split())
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
_MARK = re.compile("[藏解反回日签](?:[a-z0-9]|..)")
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
    significant = [word for word in found if word not in _STOP_WORDS and not _CHINESE_STOP_WORDS.fullmatch(word)]
    return list(dict.fromkeys([*_dates(query)[:6], *map(stem, significant or found)]))[: 4 * _MAX_TERMS]


def plain_words(words: str) -> list[str]:
    """Return an entry's first words, without its marks and stop words."""
    return [word for word in dict.fromkeys(words.split()) if word not in _STOP_WORDS and not _MARK.match(word)][
        :_MAX_TERMS
    ]


def statement(text: str, at: datetime | None) -> Json:
    """Return what tells whether one entry updates another. ``at`` is None if nobody said when it was written.

    Its ``news`` are the words of its heading and of the sentences that tell of a change, which give the ``new_values``.
    """
    text = _STAMP.sub(" ", text)
    news = [each for each in sentences(text[:MAX_QUERY]) if tells_of_change(each)] if tells_of_change(text) else []
    headings = _HEADING.findall(text[:MAX_QUERY])[:2] if news else []
    return {
        "stated": at.timestamp() if at else 0.0,
        "values": _values(text),
        "news": plain_words(" ".join(map(stem, terms(" ".join([*headings, *news]))))),
        "new_values": _values(" ".join(news)),
    }


def _values(text: str) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for match in islice(VALUE.finditer(text), _MAX_TERMS):
        if kind := match.lastgroup:
            value = plain_value(kind, match[kind])
            # A bare number is taken to be of one kind with those of its length.
            values.setdefault(f"number{len(value)}" if kind in ("number", "port") else kind, []).append(value)
    return values


def rarest(weights: dict[str, float]) -> dict[str, float]:
    return dict(list(weights.items())[:_MAX_TERMS])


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


# Following the store.

T = TypeVar("T")

_READING = 4
"""Raise this number whenever an item would give other words."""
_BATCH = 2000
_TRIES = 5
_IDLE_CHANGES = 200
"""Each search changes its hits' traces. The index's cursor is stored only after this many such changes."""
_STORES = (f"episodes {_READING}", f"records {_READING}")
_BEGUN = "begun"
_HAS_ARCHIVED = "has archived"
"""Until this mark is set, a change to a trace can restore nothing, and the index need not be asked."""
_FACT, _ARCHIVED = " fact", " archived"


class _Passed(NamedTuple):
    """Changes that this process has found to mean nothing to an index with these marks."""

    agent: str
    marks: dict[str, str]
    cursors: dict[str, str]
    changes: int


_passed: WeakKeyDictionary[Repository, _Passed] = WeakKeyDictionary()


class _Wanted(NamedTuple):
    """Holds an item as the index should hold it."""

    item: Item
    is_archived: bool
    name: str
    version: str

    @classmethod
    def of(cls, memory: AgentRecords, item: Item, archived: bool) -> "_Wanted":
        record, content = item.record, digest(_READING, item.text, item.tags, item.at.timestamp(), _place(item))
        is_shared = record.scope == OWNER and (
            tables.is_shared_fact(memory.repository.operator, record)
            if isinstance(record, Fact)
            else tables.is_standing(record)
        )
        version = content + SHARED * is_shared + _FACT * isinstance(record, Fact) + _ARCHIVED * archived
        return cls(item, archived, _name_of(record), version)


class _Overtaken(Exception):
    """Another writer has moved the index on, or has deleted it."""


def follow(memory: AgentRecords, collection: Collection, *, afresh: bool = False) -> bool:
    """Index what has changed, and return whether the words of any item were removed. It may raise StoreError."""
    follower = _Follower(memory, collection)
    for _ in range(_TRIES):
        try:
            follower.run(afresh)
            break
        except _Overtaken:
            continue
    return follower.removed


def collection_of(memory: AgentRecords) -> Collection:
    return Collection(memory.store, f"memory_{digest(memory.agent)}")


def files_of(workspace: Path, store: Path) -> Collection:
    """Return the collection of a workspace's passages, which ``_workspace.evidence`` fills."""
    folder, real_store = Path(os.path.realpath(workspace)), Path(os.path.realpath(store))
    # A workspace that holds its store keeps its index when it is moved, or mounted elsewhere.
    place = real_store.relative_to(folder) if real_store.is_relative_to(folder) else folder
    return Collection(store, f"files_{digest(os.fsencode(os.path.normcase(place)).hex())}")


def file_shelves(memory: AgentRecords) -> list[Shelf]:
    """Return the passages that this scope may read: all for the owner, the notes for an unscoped conversation."""
    if memory.scope != OWNER and not is_of_conversation(memory.scope):
        return []
    return [(files_of(memory.places.workspace, memory.store), Part(only_shared=memory.scope != OWNER))]


def with_current_index(memory: AgentRecords, work: Callable[[Collection], T]) -> T:
    """Do the work, and do it again in a new index if the file has an outdated format."""
    collection = collection_of(memory)
    try:
        return work(collection)
    except Outdated:
        collection.file.discard()
        return work(collection)


def parts_of(memory: AgentRecords) -> list[Part]:
    """Return the parts of the collection that this scope may search."""
    return [Part(tables.within(memory.scope, "")), *[Part(only_shared=True)] * is_of_conversation(memory.scope)]


def count_stale(memory: AgentRecords, collection: Collection, *, pending: bool) -> int:
    (marks, _), known = _marks_of(collection), collection.versions()
    names = {each.name for each in wanted_items(memory) if known.pop(each.name, None) != each.version}
    names.update(known)
    if not pending:
        for store, cursor in zip((memory.repository.history, memory.repository.records), marks.values(), strict=True):
            changed = store.changes(cursor).keys
            names = set() if changed is None else names - set(map(_name_at, changed))
    return len(names)


def wanted_items(memory: AgentRecords) -> Iterator[_Wanted]:
    """Yield every item of the agent, in every scope, as the index should hold it."""
    archived = _archived(memory)
    return (_Wanted.of(memory, item, _name_of(item.record) in archived) for item in AllScopes.of(memory).items())


def _marks_of(collection: Collection) -> tuple[dict[str, str], bool]:
    """Return how far each store has been followed, and whether any item was ever archived."""
    marks = {}
    if collection.file.exists():
        with collection.file.reading(WRITE_SECONDS) as connection:
            marks = collection.marks(connection)
    return {name: marks.get(name, "") for name in _STORES}, _HAS_ARCHIVED in marks


def _archived(memory: AgentRecords) -> set[str]:
    traces = memory.repository.operator.traces.scan(tables.of_agent(tables.TRACES, memory.agent))
    return {_name_of(trace) for trace in traces if trace.archived_at}


def _name_of(record: Episode | Fact | Trace) -> str:
    """Return a record's name in the collection, which is its id behind its scope's prefix."""
    return tables.within(record.scope, "") + record.id


def _name_at(key: str) -> str:
    return key.removesuffix(tables.plain(key)) + key.rpartition("/")[2]


class _Follower:
    def __init__(self, memory: AgentRecords, collection: Collection) -> None:
        self._memory, self._collection = memory, collection
        self._marks: dict[str, str] = {}
        self._by_scope = {"": memory.within(OWNER), tables.within(memory.scope, ""): memory.within(memory.scope)}
        """The agent's records in each scope, by the scope's prefix."""
        self.removed = False

    def run(self, afresh: bool) -> None:
        memory, collection = self._memory, self._collection
        self._marks, has_archived = _marks_of(collection)
        passed = _passed.get(memory.repository.operator)
        if not (passed and passed[:2] == (memory.agent, self._marks) and all(self._marks.values())):
            passed = _Passed(memory.agent, self._marks, self._marks, 0)
        # The cursors are taken first, so that what changes while we read is read again next time.
        episodes = memory.repository.history.changes(passed.cursors[_STORES[0]])
        records = memory.repository.records.changes(passed.cursors[_STORES[1]])
        reached = dict(zip(_STORES, (episodes.cursor, records.cursor), strict=True))
        if afresh or episodes.keys is None:
            known = collection.versions()
            self._apply(wanted_items(memory), dict.fromkeys(known, "") if afresh else known, reached, always=True)
            return
        names = _names(episodes.keys, tables.EPISODES, tables.KEPT_EPISODES)
        if records.keys is None:
            # Facts and archiving are in doubt, but not the episodes, which are the bulk.
            known = collection.versions()
            names |= {name for name, version in known.items() if version.endswith((_FACT, _ARCHIVED))}
            names |= set(map(_name_of, AllScopes.of(memory).facts()))
            names |= _archived(memory)
        else:
            names |= _names(records.keys, tables.of_agent(tables.FACTS, memory.agent))
            traced = _names(records.keys, tables.of_agent(tables.TRACES, memory.agent)) - names
            traced = traced if has_archived else set(filter(self._is_archived, traced))
            known = collection.versions(names | traced) if names or traced else {}
            names |= {
                name for name in traced if name in known and (_ARCHIVED in known[name]) != self._is_archived(name)
            }
        items = filter(None, map(self._wanted, sorted(names)))
        changes = passed.changes + len(episodes.keys) + len(records.keys or ())
        busy = records.keys is None or changes > _IDLE_CHANGES
        self._apply(items, {name: known[name] for name in names if name in known}, reached, always=busy)
        if memory.is_readable:
            _passed[memory.repository.operator] = _Passed(memory.agent, passed.marks, reached, changes)

    def _wanted(self, name: str) -> _Wanted | None:
        item = memory.item(split_source(name)[1]) if (memory := self._holder(name)) else None
        return _Wanted.of(self._memory, item, self._is_archived(name)) if item else None

    def _is_archived(self, name: str) -> bool:
        return bool((memory := self._holder(name)) and is_archived(memory.trace(split_source(name)[1])))

    def _holder(self, name: str) -> AgentRecords | None:
        """Return the records of a name's scope. A key holds only the scope's digest, so the stored item is read."""
        prefix, id_ = split_source(name)
        if prefix not in self._by_scope:
            repository, facts = self._memory.repository, tables.of_agent(tables.FACTS, self._memory.agent)
            history, records = repository.history, repository.records
            for store, place in ((history, tables.KEPT_EPISODES), (history, tables.EPISODES), (records, facts)):
                with suppress(RecordError):
                    scope = (store.get(prefix + place + id_) or {}).get("scope")
                    if isinstance(scope, str) and tables.within(scope, "") == prefix:
                        self._by_scope[prefix] = self._memory.within(scope)
                        break
        return self._by_scope.get(prefix)

    def _apply(self, items: Iterable[_Wanted], known: dict[str, str], reached: dict[str, str], *, always: bool) -> None:
        """Index those of ``items`` that are not as ``known``, and remove the rest of ``known``."""
        changed = self._changed(items, known)
        # Short transactions, so that another writer or a fork waits little, and a kill loses little.
        while len(batch := list(islice(changed, _BATCH))) == _BATCH:
            self._write({name: mark or _BEGUN for name, mark in self._marks.items()}, batch, ())
            always = True
        if batch or known or (always and self._collection.file.exists()):
            self.removed |= bool(known)
            self._write(reached, batch, known)

    def _changed(self, items: Iterable[_Wanted], known: dict[str, str]) -> Iterator[Source]:
        for each in items:
            version, old = each.version, known.pop(each.name, None)
            if version != old:
                self.removed |= old is not None and old.partition(" ")[0] != version.partition(" ")[0]
                yield Source(each.name, version, [_entry(each)])

    def _write(self, marks: dict[str, str], sources: list[Source], remove: Iterable[str]) -> None:
        if self._collection.file.is_saved and not self._memory.is_readable:
            raise StoreError("the store cannot be read, and the index must not forget it")
        noted = {_HAS_ARCHIVED: "yes"} if any(source.version.endswith(_ARCHIVED) for source in sources) else {}
        if not self._collection.advance(self._marks, marks | noted, sources, remove):
            raise _Overtaken
        self._marks = marks


def _names(changed: Iterable[str], *places: str) -> set[str]:
    return {_name_at(key) for key in changed if tables.plain(key).startswith(places)}


def _entry(each: _Wanted) -> Entry:
    item = each.item
    found = item_words(item.text, item.tags, item.at) + [ARCHIVED] * each.is_archived
    # Cycles that read alike are one hit. Notes that do are kept apart, for their sources.
    alike = digest(item.kind, item.text, item.id if item.kind == "note" else "")
    # A fact from a file such as MEMORY.md bears the time of its import.
    is_undated = UNDATED in item.record.data or (isinstance(item.record, Fact) and not item.record.sources)
    at = None if is_undated else item.at
    return Entry(" ".join(found), {"alike": alike, "asks": _asks(item.text)} | statement(item.text, at), _place(item))


def _asks(text: str) -> bool:
    return "? " in text or "?\n" in text or text.endswith("?") or "\uff1f" in text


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
