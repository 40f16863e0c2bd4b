"""Names the store's keys, and reads and writes one kind of record within one scope.

The keys are part of the stored format, and are ASCII whatever a tool is called. The owner's records, and all that
crosses scopes, lie under plain keys such as ``episode/ID`` and ``local/NAME``. Any other scope has the same keys behind
its digest, as in ``scope/DIGEST/episode/ID`` and ``local/scope/DIGEST/NAME``, so that a reader of one scope scans no
other. Such a record has a ``scope`` field, and ``codec.kind_of`` tells its kind.

A ``ScopedTable`` takes plain keys and adds the prefix itself. ``Repository.records`` and ``Repository.history`` are the
bare stores even in a view, so a scope's bookkeeping gets its key from ``Repository.key``.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from acc_guard._records.codec import OWNER, Json, digest, dump, load, load_to_change
from acc_guard._records.episode import KEPT_BY_A_MODEL, Episode, Trace
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._store.base import Store

if TYPE_CHECKING:
    from acc_guard._memory.repository import Repository
    from acc_guard._records.episode import Fact


R = TypeVar("R")

PATTERNS = "pattern/"
FIXES = "fix/"
RULES = "rule/"
PROBLEMS = "problem/"
TOTALS = "totals/"
EPISODES = "episode/"
KEPT_EPISODES = "kept/"
"""Episodes that are never pruned lie apart, so that pruning need not read past them."""
DELIVERIES = "delivery/"
TURNS = "turn/"
INSTRUCTIONS = "instruction/"
CUES = "cue/"
FACTS = "fact/"
TRACES = "trace/"
GROWTH = "growth/"
LOCAL = "local/"
"""The prefix of bookkeeping that means nothing in another store, and is not exported."""
NOTES_FILES = LOCAL + "notes/"
NOTE_MARKERS = LOCAL + "note/"
MERGED = LOCAL + "merged/"
"""This prefix is followed by the key of a fact that was merged into another."""
MINED_UNTIL = LOCAL + "mining/since"
SCOPES = "scope/"
_DIGEST = 24


def within(scope: str | None, key: str) -> str:
    """Return where a plain key, or the beginning of one, lies in a scope. What the operator writes is the owner's."""
    if scope in (None, OWNER):
        return key
    prefix = f"{SCOPES}{digest(scope, length=_DIGEST)}/"
    return LOCAL + prefix + key.removeprefix(LOCAL) if key.startswith(LOCAL) else prefix + key


def plain(key: str) -> str:
    """Return a stored key without its scope's prefix."""
    local = LOCAL if key.startswith(LOCAL) else ""
    return local + key[len(local + SCOPES) + _DIGEST + 1 :] if key.startswith(local + SCOPES) else key


def prefixes_of(scope: str) -> tuple[str, str]:
    """Return where the records and the bookkeeping of a scope lie. The owner has no prefix, and must not be given."""
    if scope == OWNER:
        raise ValueError("the owner's records lie under no prefix")
    return within(scope, ""), within(scope, LOCAL)


def fixes_of(tool: str) -> str:
    """Return the prefix of a tool's fixes."""
    return f"{FIXES}{digest(tool)}/"


def of_agent(kind: str, agent: str) -> str:
    """Return the prefix of one agent's ``FACTS``, ``TRACES`` or ``GROWTH``."""
    return f"{kind}{digest(agent)}/"


# An unscoped conversation also finds those of the owner's records that the program itself put there.

_MAX_DEPTH = 8
"""This exceeds the number of levels of facts, and ends the search when sources cite each other."""


def is_standing(episode: Episode) -> bool:
    """Return whether an episode is a note or a standing instruction that no model took from a conversation."""
    return episode.kind in ("note", "request") and episode.source != KEPT_BY_A_MODEL


def is_shared_fact(owner: "Repository", fact: "Fact", depth: int = 0) -> bool:
    """Return whether a fact is made of such episodes alone. One that was imported with no sources counts as a note."""
    if fact.pattern or depth > _MAX_DEPTH or not (fact.sources or fact.source):
        return False
    return all(_is_shared_item(owner, fact.agent, id_, depth + 1) for id_ in fact.sources)


def is_shared_trace(owner: "Repository", trace: Trace) -> bool:
    return _is_shared_item(owner, trace.agent, trace.id, 0)


def _is_shared_item(owner: "Repository", agent: str, id_: str, depth: int) -> bool:
    if episode := owner.episodes.get(id_):
        return is_standing(episode)
    fact = owner.facts.get(of_agent(FACTS, agent) + id_)
    return fact is not None and is_shared_fact(owner, fact, depth)


def delete_keys(store: Store, keys: Iterable[str]) -> None:
    """Delete those of these stored keys that exist, in one write."""
    if changes := dict.fromkeys(filter(store.get, keys), lambda _: None):
        store.update_all(changes)


class RecordTable(Generic[R]):
    """Reads and writes one kind of record. A damaged record is reported and skipped, so that it hides no other."""

    def __init__(self, kind: type[R], store: Store, on_damage: Callable[[StoreError], None]) -> None:
        self.store = store
        self._kind = kind
        self._on_damage = on_damage
        self.is_wanted: Callable[[Json], object] = lambda _: True
        """A scan decodes only the records that this accepts."""

    def get(self, key: str) -> R | None:
        try:
            return self._read(key, self.store.get(key))
        except RecordError as error:
            self._on_damage(error)
            return None

    def scan(self, prefix: str) -> Iterator[R]:
        for key, data in self.store.scan(prefix):
            if self.is_wanted(data) and (record := self._read(key, data)) is not None:
                yield record

    def scan_scopes(self, prefix: str) -> Iterator[R]:
        """Yield what lies under this plain prefix in every scope but the owner's."""
        for key, data in self.store.scan(SCOPES):
            if plain(key).startswith(prefix) and self.is_wanted(data) and (record := self._read(key, data)) is not None:
                yield record

    def update(self, key: str, change: Callable[[R | None], R | None]) -> R | None:
        def on_json(data: Json | None) -> Json | None:
            record = change(None if data is None else load_to_change(self._kind, data))
            return None if record is None else dump(record)

        return self._read(key, self.store.update(key, on_json))

    def put(self, records: Mapping[str, R]) -> None:
        self.store.update_all({key: partial(self._replacement, record) for key, record in records.items()})

    def delete(self, key: str) -> None:
        self.store.update(key, lambda _: None)

    def _replacement(self, record: R, stored: Json | None) -> Json:
        """Return the record's JSON. Raise RecordError if it would overwrite a damaged or newer one."""
        if stored is not None:
            load_to_change(self._kind, stored)
        return dump(record)

    def _read(self, key: str, data: Json | None) -> R | None:
        try:
            return None if data is None else load(self._kind, data)
        except RecordError as error:
            self._on_damage(RecordError(f"{key}: {error}"))
            return None


class ScopedTable(Generic[R]):
    """Reads and writes the records of one scope, by plain keys.

    It also reads those of the owner's records that ``is_shared`` accepts, and never changes them. The operator, whose
    scope is None, scans every scope. An id may occur in several scopes, so a single key gives the operator the owner's
    record, and ``within(record.scope)`` reaches any other.
    """

    def __init__(self, table: RecordTable[R], scope: str | None, is_shared: Callable[[R], bool] | None = None) -> None:
        self.store = table.store
        self.scope = scope
        self._table = table
        self._is_shared = None if scope in (None, OWNER) else is_shared

    def within(self, scope: str) -> Self:
        """Return the table of that scope's own records."""
        view = copy(self)
        view.scope, view._is_shared = scope, None
        return view

    def where(self, is_wanted: Callable[[Json], object]) -> Self:
        view = copy(self)
        view._table = copy(self._table)
        view._table.is_wanted = is_wanted
        return view

    def key(self, key: str) -> str:
        return within(self.scope, key)

    def get(self, key: str) -> R | None:
        own = self._table.get(self.key(key))
        if own is None and self._is_shared and (owners := self._table.get(key)) and self._is_shared(owners):
            return owners
        return own

    def scan(self, prefix: str) -> Iterator[R]:
        """Yield each scope's records in key order, one scope after another."""
        own = set()
        for record in self._table.scan(self.key(prefix)):
            if self._is_shared:
                own.add(_id(record))
            yield record
        yield from (record for record in self.of_others(prefix) if _id(record) not in own)

    def of_others(self, prefix: str) -> Iterator[R]:
        """Yield the records of other scopes that this one may read."""
        if self.scope is None:
            yield from self._table.scan_scopes(prefix)
        elif self._is_shared:
            yield from filter(self._is_shared, self._table.scan(prefix))

    def update(self, key: str, change: Callable[[R | None], R | None]) -> R | None:
        return self._table.update(self.key(key), lambda old: (new := change(old)) and self._owned(new))

    def put(self, records: Mapping[str, R]) -> None:
        self._table.put({self.key(key): self._owned(record) for key, record in records.items()})

    def delete(self, key: str) -> None:
        self._table.delete(self.key(key))

    def _owned(self, record: Any) -> Any:
        scope = self.scope or OWNER
        if record.scope not in (scope, OWNER):
            raise RecordError(f"{type(record).__name__.lower()} {record.id} belongs to another scope")
        return record if record.scope == scope else replace(record, scope=scope)


def _id(record: Any) -> str:
    return str(record.id)
