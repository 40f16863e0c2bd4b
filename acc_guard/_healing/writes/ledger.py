"""Keeps the ledger of writes: which store takes each change of state, and what happens when it cannot."""

import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from acc_guard import _clock
from acc_guard._faults import log
from acc_guard._healing.writes.backups import Backlog, HoldCopies, save_late
from acc_guard._healing.writes.entries import OPEN, Change, Entries, call_identities, every_write
from acc_guard._records.call import State, WriteRecord, digest_of_scope
from acc_guard._records.errors import InputError, StoreError
from acc_guard._records.pattern import NO_TOOL
from acc_guard._store.locks import Owner
from acc_guard._store.writes import DiskWrites, MemoryWrites, Transaction, WriteStore, parse_record

if TYPE_CHECKING:
    from acc_guard._config.places import Places
    from acc_guard._config.settings import Settings
    from acc_guard._store.shared.writes import SharedWrites

T = TypeVar("T")
_Stops = Callable[[WriteRecord], bool]

PARENT_VARIABLE = "ACC_PROXY_OWNER"
"""Names the MCP proxy that started this process. Its claims are on the very calls that it passes on to us."""
_PRUNE_SECONDS = 60.0
_HOST_SECONDS = 900.0
"""How long a call that a host runs is believed to be running."""


class Ledger:
    """Claims go to the first store that works: a shared server, this machine's disk, or this process's memory."""

    def __init__(self, places: "Places | None", settings: "Settings") -> None:
        """Open the stores at ``places``. Without them, the ledger lives in memory alone."""
        self.on_change: Callable[[WriteRecord], None] | None = None
        self._memory = MemoryWrites(keep_longest=OPEN)
        self._stores: list[WriteStore] = [self._memory]
        self._server: SharedWrites | None = None
        self._owner = Owner(places.store) if places else None
        if places:
            self._stores.insert(0, DiskWrites(places.store, timeout=settings.storage.timeout_seconds))
        if places and places.server:
            from acc_guard._store.shared import writes

            self._server = writes.SharedWrites(places.store, places.server, timeout=settings.storage.timeout_seconds)
            self._stores.insert(0, self._server)
        # A shared server is the truth, and needs no copies.
        self._copies = HoldCopies(places.store if places and not places.server else None, self._stores[0], self._memory)
        self._claimed_in: dict[str, WriteStore] = {}
        """For each try that this process is running, the store that has its claim."""
        self._backlog = Backlog()
        self._prune_at = float("-inf")
        self._warned: set[str] = set()

    @property
    def owner(self) -> str:
        return self._owner.name if self._owner else "memory"

    @property
    def is_shared(self) -> bool:
        return self._server is not None

    def is_degraded(self, claimed: WriteRecord) -> bool:
        """Return whether the best store was away, so that the claim has gone to a lesser one."""
        return self._claimed_in.get(claimed.attempt, self._stores[0]) is not self._stores[0]

    def claim(
        self, new: WriteRecord, *, stops: _Stops, mark: str = "", is_declared: bool = False, only_ask: bool = False
    ) -> WriteRecord | None:
        """Claim a write and return None, or return the earlier write that stops it.

        ``stops`` says whether an earlier write with this identity, or a held near copy, keeps this one from running.
        A claim that takes up an earlier try changes the id and the token of ``new``.

        Raises:
            StoreError: The tool ``is_declared`` to write, and its claim cannot be stored where all workers see it.
        """
        self._catch_up(needs_server=is_declared)
        if self._copies.in_memory:
            self._copies.restore()
        # What was claimed during an outage is still in a lesser store.
        lesser = [store for store in self._stores[1:] if _has_before(store, new)]
        for store in lesser:
            if earlier := self._find_stopper(store, new, stops):
                return earlier
        for store in self._stores:
            try:
                if only_ask:
                    return self._transact(store, partial(self._stopper_in, store, new, stops))
                if earlier := self._claim_in(store, new, stops, mark):
                    return earlier
            except StoreError as error:
                if is_declared:
                    raise
                self._warn(error)
                if self._copies.restore() and (earlier := self._find_stopper(self._memory, new, stops)):
                    return earlier
                if earlier := self._read_stopper(store, new, stops):
                    return earlier
            else:
                for other in (each for each in lesser if each is not store):
                    with suppress(StoreError):
                        self._transact(other, partial(_close_hold, new))
                return None
        raise AssertionError("the memory always takes a claim")

    def add(self, record: WriteRecord, mark: str = "") -> None:
        """Record a write that has run without a claim. It takes the place of the held write that it repeats."""

        def work(entries: Entries) -> None:
            held = next((each for each in entries.before(record) if each.state == "unknown"), None)
            if held and held.has_happened:
                entries.close_as_done(held)
            elif held:
                record.id, record.was_held, record.token = held.id, True, held.token
            entries.add(record, mark)

        for store in self._stores:
            try:
                self._transact(store, work, durable=True)
                return
            except StoreError as error:
                self._warn(error)

    def finish(self, record: WriteRecord, change: Change) -> None:
        """Record how a claimed try has ended. If the store is away, that is stored as soon as it is back.

        It needs no flush: a claim whose end a power cut has undone is unknown, and so is held.
        """
        store = self._claimed_in.get(record.attempt)

        def of_this_try(stored: WriteRecord) -> None:
            if stored.attempt == record.attempt:
                change(stored)

        change(record)
        try:
            if store is None:
                self.update(record.id, of_this_try, durable=False)
            else:
                self._transact(store, lambda entries: entries.end(record))
        except StoreError as error:
            self._warn(error)
            self._transact(self._memory, lambda entries: entries.add(record))
            self._backlog.add(partial(save_late, store or self._stores[0], self._memory, replace(record)))
        finally:
            self._claimed_in.pop(record.attempt, None)

    def update(self, id_: str, change: Change, *, durable: bool = True) -> WriteRecord | None:
        """Change a write wherever it is stored, and return it, or None if there is no such write."""
        found, last_error = None, None
        for store in self._stores:
            try:
                if Entries(store.view()).get(id_):
                    found = self._transact(store, lambda entries: entries.update(id_, change), durable=durable)
            except StoreError as error:
                last_error = error
        if found is None and last_error:
            raise last_error
        if found:
            self._copies.update(found)
        return found

    def settle(self, id_: str, *, happened: bool) -> WriteRecord:
        """Take a person's word for a write's outcome."""

        def change(record: WriteRecord) -> None:
            if record.state == "running" and record.owner and self._is_running(record, self._stores[0]):
                raise InputError(f"{id_} is still running, so nobody can know its outcome yet")
            state: State = "done" if happened else "rejected"
            if record.state == "done" and not happened:
                record.token = str(uuid.uuid4())  # It has been undone, but its service still knows the old key.
            if record.state != state:
                record.state, record.result, record.result_form = state, None, ""
                record.was_held, record.untold = True, state == "done"

        self._catch_up(needs_server=True)
        if (record := self.update(id_, change)) is None:
            raise InputError(f"there is no write {id_!r}; `acc-guard writes` lists them")
        return record

    def of_conversation(self, conversations: Sequence[str]) -> list[WriteRecord]:
        """Return the writes that are running or have been held there, from each store that can be read."""
        found: dict[str, WriteRecord] = {}
        self._copies.restore()
        for store in self._stores:
            with suppress(StoreError):
                found |= {each.id: each for each in Entries(store.view()).related(conversations)}
        return list(found.values())

    def made_by(self, conversations: Sequence[str], call: str) -> WriteRecord | None:
        """Return the write that a host's call has claimed. The lesser stores have the outcomes of an outage."""
        for store in reversed(self._stores):
            with suppress(StoreError):
                if found := Entries(store.view()).related((), call_identities(conversations, call)):
                    return found[0]
        return None

    def conversation_of(self, marks: Sequence[str]) -> str | None:
        """Return the name of the conversation in which the latest of these calls was claimed."""
        for store in self._stores if marks else ():
            with suppress(StoreError):
                if (name := Entries(store.view()).conversation_of(marks)) is not None:
                    return name
        return None

    def link(self, mark: str, conversation: str, seconds: float) -> None:
        """Note that a host's mark leads to a conversation."""
        until = _clock.current.now().timestamp() + seconds
        for store in self._stores:
            with suppress(StoreError):
                self._transact(store, lambda entries: entries.link(mark, conversation, until))
                return

    def all(self, on_damage: Callable[[StoreError], None] | None = None) -> list[WriteRecord]:
        """Return every write, the latest first. One whose process has died is unknown."""
        self._catch_up(needs_server=True)
        found: dict[str, WriteRecord] = {}
        now = _clock.current.now().timestamp()
        for store in self._stores:
            for record in every_write(store, on_damage or self._warn):
                if record.state == "running" and not self._is_running(record, store):
                    # It may simply have ended since it was read.
                    latest = Entries(store.view()).get(record.id) or record
                    if (latest.state, latest.attempt) == ("running", record.attempt):
                        _abandon(latest)
                    record = latest
                if record.is_open or record.was_held or record.until > now:
                    found[record.id] = record
        return sorted(found.values(), key=lambda record: record.at, reverse=True)

    def forget(self, scope: str) -> None:
        """Erase the words of a scope's writes. Their digests stay until they expire, so that none is made twice."""
        self._catch_up(needs_server=True)
        # A write that has expired is no longer listed, but may not have been pruned yet.
        stored = (record for store in self._stores for record in every_write(store, self._warn))
        own = [record for record in stored if record.scope == digest_of_scope(scope)]
        names = {record.conversation for record in own}
        for record in own:
            self.update(record.id, _erase_words)
        for store in self._stores:
            for key, text in store.scan("call/") if own else ():
                if (parse_record(key, text) or {}).get("conversation") in names:
                    store.transact(lambda file: file.put(key, None))  # noqa: B023
            if isinstance(store, DiskWrites):
                store.scrub()

    def prune(self) -> None:
        """Remove the writes that are closed and whose identity has ended. If there are many, the next call goes on."""
        self._prune_at = _clock.current.monotonic() + _PRUNE_SECONDS
        for store in self._stores:
            with suppress(StoreError):
                if store.prune(_clock.current.now().timestamp()):
                    self._prune_at = float("-inf")
        self._copies.restore()
        if self._owner:
            self._owner.tidy()

    def close(self) -> None:
        self._backlog.flush()
        self._backlog.clear()
        for store in self._stores:
            store.close()
        if self._owner:
            self._owner.close()

    def _claim_in(self, store: WriteStore, new: WriteRecord, stops: _Stops, mark: str) -> WriteRecord | None:
        claimed: WriteRecord | None = None

        def work(entries: Entries) -> WriteRecord | None:
            nonlocal claimed
            if any(each.attempt == new.attempt for each in entries.before(new)):
                return None  # The server took this very claim, and the client sent it twice.
            if earlier := self._stopper_in(store, new, stops, entries):
                return earlier
            entries.add(claimed := entries.next_try(new), mark)
            return None

        try:
            if new.owner:
                self._mark_alive(store)
                # Noted before the commit, or another thread could take the claim for an abandoned one.
                self._claimed_in[new.attempt] = store
            earlier = self._transact(store, work, durable=new.holds)
        except BaseException:
            self._claimed_in.pop(new.attempt, None)
            if claimed:
                # The store may have taken the claim all the same, and its call will not run.
                self._backlog.add(partial(save_late, store, None, replace(claimed, state="rejected")))
            raise
        if earlier:
            self._claimed_in.pop(new.attempt, None)
        elif claimed:
            vars(new).update(vars(claimed))
        return earlier

    def _stopper_in(self, store: WriteStore, new: WriteRecord, stops: _Stops, entries: Entries) -> WriteRecord | None:
        """Return the earlier write that stops a new one. A claim whose process has died becomes unknown first."""
        earlier = entries.before(new)
        for each in earlier:
            if each.state == "running" and not self._is_running(each, store, with_grace=True):
                _abandon(each)
                entries.save(each, was="running")
        return next(filter(stops, sorted(earlier, key=lambda each: not each.is_open)), None)

    def _find_stopper(self, store: WriteStore, new: WriteRecord, stops: _Stops) -> WriteRecord | None:
        try:
            return self._transact(store, partial(self._stopper_in, store, new, stops))
        except StoreError:
            return self._read_stopper(store, new, stops)

    def _read_stopper(self, store: WriteStore, new: WriteRecord, stops: _Stops) -> WriteRecord | None:
        """Return the write that stops a new one, by reading alone. A locked, read-only or full store allows that."""
        with suppress(StoreError):
            entries, is_kept = Entries(store.view()), Entries(self._memory.view()).get
            # The memory has the outcomes that this store could not take, and has been asked already.
            # A server may also show this very claim, which its replicas have not confirmed.
            return self._stopper_in(
                store, new, lambda each: each.attempt != new.attempt and not is_kept(each.id) and stops(each), entries
            )
        return None

    def _is_running(self, record: WriteRecord, store: WriteStore, *, with_grace: bool = False) -> bool:
        if not record.owner:
            return (_clock.current.now() - datetime.fromisoformat(record.at)).total_seconds() < _HOST_SECONDS
        if record.owner == self.owner:
            return record.attempt in self._claimed_in
        alive = self._owner.is_alive(record.owner) if self._owner else None
        if alive is None and self._server and store is self._server:
            return self._server.is_alive(record.owner, with_grace=with_grace)
        return bool(alive)

    def _mark_alive(self, store: WriteStore) -> None:
        if self._server and store is self._server:
            self._server.keep_alive(self.owner)
            with suppress(StoreError):  # The lease serves this machine too, only more slowly.
                self._mark_alive(self._stores[1])
        elif self._owner and store is not self._memory:
            self._owner.show_life()

    def _transact(self, store: WriteStore, work: Callable[[Entries], T], *, durable: bool = False) -> T:
        def run(file: Transaction) -> tuple[T, Entries]:
            entries = Entries(file)
            return work(entries), entries

        value, entries = store.transact(run, durable=durable)
        for record in entries.changed:
            self._copies.update(record)
            if self.on_change:
                self.on_change(replace(record))
        return value

    def _catch_up(self, *, needs_server: bool) -> None:
        if needs_server and self._server:
            self._server.check_if_back()
        self._backlog.flush()
        if _clock.current.monotonic() >= self._prune_at:
            self.prune()

    def _warn(self, error: StoreError) -> None:
        if (text := str(error)) not in self._warned and len(self._warned) < 20:
            self._warned.add(text)
            log.warning("The ledger of writes cannot be used (%s). Other workers may not see new writes.", text)


def is_from_parent(record: WriteRecord) -> bool:
    return record.owner == os.environ.get(PARENT_VARIABLE)


def _has_before(store: WriteStore, new: WriteRecord) -> bool:
    with suppress(StoreError):
        return bool(store) and bool(Entries(store.view()).before(new))
    return False


def _erase_words(record: WriteRecord) -> None:
    # It may have been rejected because the model made the tool up, and it holds nothing back.
    if record.state == "rejected":
        record.tool = NO_TOOL
    record.erase_words()


def _abandon(record: WriteRecord) -> None:
    record.state, record.was_held = "unknown" if record.holds else "rejected", record.holds


def _close_hold(new: WriteRecord, entries: Entries) -> None:
    """Close the write that was held in this store, since its next try has been claimed in another."""
    for each in entries.before(new):
        if each.state == "unknown":
            each.state = "rejected"
            entries.save(each, was="unknown")
