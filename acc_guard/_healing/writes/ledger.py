"""The ledger of writes: each change of a write's state, as one atomic step in a store.

=====================  ====================================================================================
``write/ID``           A write's record. It expires, unless it is running or unknown.
``same/IDENTITY``      The id of the latest write with this identity.
``open/CONVERSATION``  The ids of the conversation's writes that are running or have been held, with their ends.
``call/MARK``          The conversation of a call, for hosts that give it no name.
=====================  ====================================================================================
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from acc_guard import _clock
from acc_guard._errors import InputError, RecordError, StoreError
from acc_guard._faults import log
from acc_guard._healing.writes.subject import is_near_copy
from acc_guard._records.write import State, WriteRecord
from acc_guard._store.owners import Owner
from acc_guard._store.writes import DiskWrites, MemoryWrites, Transaction, WriteStore, parse

if TYPE_CHECKING:
    from acc_guard._config.places import Places
    from acc_guard._config.settings import Settings
    from acc_guard._store.shared.writes import SharedWrites

T = TypeVar("T")
Change = Callable[[WriteRecord], object]

PARENT_VARIABLE = "ACC_PROXY_OWNER"
"""Names the MCP proxy that started this process. Its claims are on the very calls that it passes on to us."""
_PRUNE_SECONDS = 60.0
_HOST_SECONDS = 900.0
"""How long a call that a host runs is believed to be running."""
_LISTED_SECONDS = 86_400.0
"""How long a write stays listed after it was closed, at the least."""


class _Step:
    """The ledger's records within one transaction."""

    def __init__(self, file: Transaction) -> None:
        self.file = file
        self.now = _clock.current.now().timestamp()
        self.changed: list[WriteRecord] = []
        """Those whose state this step has changed."""

    def records(self, ids: Iterable[str]) -> list[WriteRecord]:
        found = self.file.get_all([f"write/{id_}" for id_ in dict.fromkeys(ids)])
        return [WriteRecord.from_json(data) for data in found if data]

    def related(self, conversations: Sequence[str], identities: Sequence[str] = ()) -> list[WriteRecord]:
        """Return the latest writes with these identities, and those that the conversations list."""
        found = self.file.get_all([*(f"same/{key}" for key in identities), *(f"open/{key}" for key in conversations)])
        ids = [id_ for ends in found for id_, until in (ends or {}).items() if until > self.now]
        return self.records(ids) if ids else []

    def save(self, record: WriteRecord, *, was: State | None) -> None:
        expires = None if record.is_open else max(record.until, self.now + _LISTED_SECONDS)
        self.file.put(f"write/{record.id}", record.to_json(), expires)
        for name in record.conversations:
            ends = {id_: until for id_, until in (self.file.get(f"open/{name}") or {}).items() if until > self.now}
            ends.pop(record.id, None)
            if record.is_open or record.was_held:
                ends[record.id] = record.until
            self.file.put(f"open/{name}", ends or None, max(ends.values(), default=None))
        if was != record.state:
            self.changed.append(record)

    def add(self, record: WriteRecord, mark: str) -> None:
        for identity in record.identities:
            self.file.put(f"same/{identity}", {record.id: record.until}, record.until)
        if mark:
            self.file.put(f"call/{mark}", {"conversation": record.conversation}, record.until)
        self.save(record, was=None)


class Ledger:
    """Claims go to the first store that works: a shared server, this machine's disk, or this process's memory."""

    def __init__(self, places: "Places | None", settings: "Settings") -> None:
        """Without ``places`` it only has the memory."""
        self.on_change: Callable[[WriteRecord], None] | None = None
        self._memory = MemoryWrites()
        self._stores: list[WriteStore] = [self._memory]
        self._server: SharedWrites | None = None
        self._owner = Owner(places.store) if places else None
        if places:
            self._stores.insert(0, DiskWrites(places.store, timeout=settings.storage.timeout_seconds))
        if places and places.server:
            from acc_guard._store.shared import writes

            self._server = writes.SharedWrites(places.store, places.server, timeout=settings.storage.timeout_seconds)
            self._stores.insert(0, self._server)
        self._homes: dict[str, WriteStore] = {}
        """For each try that this process is running, the store that has its claim."""
        self._unsaved: list[tuple[WriteStore, str, Change]] = []
        self._pruned_at = -_PRUNE_SECONDS
        self._warned: set[str] = set()

    @property
    def owner(self) -> str:
        return self._owner.name if self._owner else "memory"

    @property
    def is_shared(self) -> bool:
        return self._server is not None

    def is_degraded(self, claimed: WriteRecord) -> bool:
        """Return whether the best store was away, so that the claim has gone to a lesser one."""
        return self._homes.get(claimed.attempt, self._stores[0]) is not self._stores[0]

    def claim(
        self,
        new: WriteRecord,
        *,
        stands: Callable[[WriteRecord], bool],
        mark: str = "",
        is_declared: bool = False,
        only_ask: bool = False,
    ) -> WriteRecord | None:
        """Claim a write and return None, or return the earlier write that is in its way.

        ``stands`` says whether an earlier write with this identity, or a held near copy, keeps this one from running.
        A claim that takes up an earlier try changes the id and the token of ``new``.

        Raises:
            StoreError: The tool ``is_declared`` to write, and its claim cannot be stored where all workers see it.
        """
        self._catch_up()
        fresh = (new.id, new.token)
        # What was claimed during an outage is still in a lesser store.
        for store in self._lesser_stores():
            with suppress(StoreError):
                if any(_concerns(each, new) for each in _Step(store.view()).related(new.conversations, new.identities)):
                    if earlier := self._transact(store, partial(self._claim, new, fresh, stands, mark, True)):
                        return earlier
                    if not only_ask:
                        self._transact(store, partial(self._drop_tries, new))
        for store in self._stores:
            try:
                if new.owner and not only_ask:
                    self._show_life(store)
                    # Noted before the commit, or another thread could take the claim for an abandoned one.
                    self._homes[new.attempt] = store
                work = partial(self._claim, new, fresh, stands, mark, only_ask)
                if earlier := self._transact(store, work, durable=new.holds):
                    self._homes.pop(new.attempt, None)
                return earlier
            except StoreError as error:
                self._homes.pop(new.attempt, None)
                if store is self._server:
                    # The server may have taken the claim and lost its answer.
                    self._put_off(store, new.id, partial(_withdraw, new.attempt))
                if is_declared:
                    raise
                self._warn(error)
        raise AssertionError("the memory always takes a claim")

    def add(self, record: WriteRecord, mark: str = "") -> None:
        """Record a write that has run without a claim. It takes the place of the held write that it repeats."""

        def work(step: _Step) -> None:
            earlier = step.related(record.conversations, record.identities)
            if held := next((each for each in earlier if each.state == "unknown" and _concerns(each, record)), None):
                record.id, record.was_held, record.token = held.id, True, held.token
            step.add(record, mark)

        for store in self._stores:
            try:
                self._transact(store, work, durable=True)
                return
            except StoreError as error:
                self._warn(error)

    def finish(self, record: WriteRecord, change: Change) -> None:
        """Record how a claimed try has ended. If the store is away, that is stored as soon as it is back."""
        store = self._homes.get(record.attempt)

        def of_this_try(stored: WriteRecord) -> None:
            if stored.attempt == record.attempt:
                change(stored)

        change(record)
        try:
            if store is None:
                self.update(record.id, of_this_try)
            else:
                self._transact(store, partial(_update, record.id, of_this_try))
        except StoreError as error:
            self._warn(error)
            self._put_off(store or self._stores[0], record.id, of_this_try)
            if store is not self._memory:
                self._transact(self._memory, lambda step: step.add(record, ""))
        finally:
            self._homes.pop(record.attempt, None)

    def update(self, id_: str, change: Change) -> WriteRecord | None:
        """Change a write wherever it is stored, and return it. None if there is no such write."""
        found, trouble = None, None
        for store in self._stores:
            try:
                if store.view().get(f"write/{id_}"):
                    found = self._transact(store, partial(_update, id_, change), durable=True)
            except StoreError as error:
                trouble = error
        if found is None and trouble:
            raise trouble
        return found

    def settle(self, id_: str, *, happened: bool) -> WriteRecord:
        """Take a person's word for a write's outcome."""

        def change(record: WriteRecord) -> None:
            if record.state == "running" and record.owner and self._is_running(record):
                raise InputError(f"{id_} is still running, so nobody can know its outcome yet")
            if record.state != (state := "done" if happened else "rejected"):
                record.state, record.result, record.result_form = "done" if happened else "rejected", None, ""
                record.was_held, record.untold = True, state == "done"

        self._catch_up()
        if (record := self.update(id_, change)) is None:
            raise InputError(f"there is no write {id_!r}; `acc-guard writes` lists them")
        return record

    def of_conversation(self, conversations: Sequence[str]) -> list[WriteRecord]:
        """Return the writes that are running or have been held there, from each store that can be read."""
        found: dict[str, WriteRecord] = {}
        for store in self._stores:
            with suppress(StoreError):
                found |= {each.id: each for each in _Step(store.view()).related(conversations)}
        return list(found.values())

    def conversation_of(self, marks: Sequence[str]) -> str | None:
        """Return the name of the conversation in which the latest of these calls was claimed."""
        for store in self._stores if marks else ():
            with suppress(StoreError):
                links = store.view().get_all([f"call/{mark}" for mark in reversed(marks)])
                if link := next(filter(None, links), None):
                    return str(link["conversation"])
        return None

    def link(self, mark: str, conversation: str, seconds: float) -> None:
        """Note that a host's mark leads to a conversation."""
        until = _clock.current.now().timestamp() + seconds
        for store in self._stores:
            with suppress(StoreError):
                store.transact(lambda file: file.put(f"call/{mark}", {"conversation": conversation}, until))
                return

    def all(self, on_damage: Callable[[StoreError], None] | None = None) -> list[WriteRecord]:
        """Return every write, the latest first. One whose process has died is unknown. Nothing is written."""
        self._catch_up()
        found: dict[str, WriteRecord] = {}
        now = _clock.current.now().timestamp()
        for record in (each for store in self._stores for each in _scan(store, on_damage or self._warn)):
            if record.state == "running" and not self._is_running(record):
                record.state = "unknown" if record.holds else "rejected"
            if record.is_open or record.was_held or record.until > now:
                found[record.id] = record
        return sorted(found.values(), key=lambda record: record.at, reverse=True)

    def prune(self) -> None:
        """Remove the writes that are closed and whose identity has ended."""
        self._pruned_at = _clock.current.monotonic()
        for store in self._stores:
            with suppress(StoreError):
                store.prune(_clock.current.now().timestamp())
        if self._owner:
            self._owner.tidy()

    def close(self) -> None:
        self._save_unsaved()
        for store in self._stores:
            store.close()
        if self._owner:
            self._owner.close()

    def _claim(
        self,
        new: WriteRecord,
        fresh: tuple[str, str],
        stands: Callable[[WriteRecord], bool],
        mark: str,
        only_ask: bool,
        step: _Step,
    ) -> WriteRecord | None:
        earlier = [each for each in step.related(new.conversations, new.identities) if _concerns(each, new)]
        if any(each.attempt == new.attempt for each in earlier):
            return None  # The server took this very claim, and the client sent it twice.
        new.id, new.token = fresh
        for each in earlier:
            if each.state == "running" and not self._is_running(each):
                each.state, each.was_held = "unknown" if each.holds else "rejected", each.holds
                step.save(each, was="running")
        if found := next(filter(stands, sorted(earlier, key=lambda each: not each.is_open)), None):
            return found
        if only_ask:
            return None
        tried = (each for each in earlier if each.state == "unknown" or (each.state == "rejected" and _same(each, new)))
        if before := next(tried, None):
            new.id, new.was_held, new.quoted_in = before.id, before.was_held, before.quoted_in
            # A service refuses a key that comes again with other arguments.
            new.token = before.token if before.arguments == new.arguments else new.token
        step.add(new, mark)
        return None

    def _drop_tries(self, new: WriteRecord, step: _Step) -> None:
        """The next try is about to be claimed in a better store, so the leave that it had here is used up."""
        for each in step.related(new.conversations, new.identities):
            if each.state == "unknown" and _concerns(each, new):
                each.state = "rejected"
                step.save(each, was="unknown")

    def _is_running(self, record: WriteRecord) -> bool:
        if not record.owner:
            return (_clock.current.now() - datetime.fromisoformat(record.at)).total_seconds() < _HOST_SECONDS
        if record.owner == self.owner:
            return record.attempt in self._homes
        alive = self._owner.is_alive(record.owner) if self._owner else None
        return self._server.is_alive(record.owner) if alive is None and self._server else bool(alive)

    def _show_life(self, store: WriteStore) -> None:
        if self._server and store is self._server:
            self._server.keep_alive(self.owner)
            with suppress(StoreError):  # The lease serves this machine too, only more slowly.
                self._show_life(self._stores[1])
        elif self._owner and store is not self._memory:
            self._owner.show_life()

    def _lesser_stores(self) -> list[WriteStore]:
        return [store for store in self._stores[1:] if store is not self._memory or self._memory]

    def _transact(self, store: WriteStore, work: Callable[[_Step], T], *, durable: bool = False) -> T:
        def run(file: Transaction) -> tuple[T, _Step]:
            step = _Step(file)
            return work(step), step

        value, step = store.transact(run, durable=durable)
        for record in step.changed if self.on_change else ():
            assert self.on_change is not None
            self.on_change(replace(record))
        return value

    def _put_off(self, store: WriteStore, id_: str, change: Change) -> None:
        self._unsaved = [*self._unsaved[-999:], (store, id_, change)]

    def _catch_up(self) -> None:
        self._save_unsaved()
        if _clock.current.monotonic() - self._pruned_at >= _PRUNE_SECONDS:
            self.prune()

    def _save_unsaved(self) -> None:
        with suppress(StoreError, IndexError, ValueError):  # Another thread may be doing the same.
            while self._unsaved:
                store, id_, change = first = self._unsaved[0]
                store.transact(lambda file: _update(id_, change, _Step(file)))  # noqa: B023
                self._unsaved.remove(first)

    def _warn(self, error: StoreError) -> None:
        if (text := str(error)) not in self._warned and len(self._warned) < 20:
            self._warned.add(text)
            log.warning("The ledger of writes cannot be used (%s). Other workers may not see new writes.", text)


def is_from_parent(record: WriteRecord) -> bool:
    return record.owner == os.environ.get(PARENT_VARIABLE)


def _same(one: WriteRecord, other: WriteRecord) -> bool:
    return not set(one.identities).isdisjoint(other.identities)


def _concerns(earlier: WriteRecord, new: WriteRecord) -> bool:
    """Two keys name two writes, however alike their arguments are."""
    if _same(earlier, new):
        return True
    is_held = earlier.was_held or (earlier.state == "running" and earlier.holds)
    return is_held and not (earlier.keyed and new.keyed) and is_near_copy(earlier, new)


def _update(id_: str, change: Change, step: _Step) -> WriteRecord | None:
    for record in step.records([id_]):
        was = record.state
        change(record)
        step.save(record, was=was)
        return record
    return None


def _withdraw(attempt: str, record: WriteRecord) -> None:
    if (record.state, record.attempt) == ("running", attempt):
        record.state = "rejected"


def _scan(store: WriteStore, on_damage: Callable[[StoreError], None]) -> Iterator[WriteRecord]:
    for key, text in store.scan("write/"):
        try:
            yield WriteRecord.from_json(parse(key, text) or {})
        except RecordError as error:
            on_damage(error)
