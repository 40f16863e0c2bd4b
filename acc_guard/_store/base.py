"""Defines what every store offers: string keys, JSON values, and one atomic update at a time.

``TolerantStore`` wraps any store so that it never fails a tool call: while that is unusable, it carries on in memory.
"""

import atexit
import heapq
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple, Protocol

from acc_guard import _clock
from acc_guard._processes import in_each_child, when_worker_ends
from acc_guard._records.codec import FORMAT, Json
from acc_guard._records.errors import RecordError, StoreError

FILES = ("records", "episodes")

Update = Callable[[Json | None], Json | None]
"""Turns the stored value into the new one, where None stands for no record. It must be pure, as it may run again."""


class Changes(NamedTuple):
    cursor: str
    """Where to go on from."""
    keys: tuple[str, ...] | None
    """The keys written or deleted, and perhaps others. None means that all must be read again."""


class Store(Protocol):
    """Each method raises StoreError when the store cannot be used."""

    @property
    def unreadable(self) -> bool:
        """Whether reads have just come back incomplete, in a store that hides its faults."""

    @property
    def unsaved(self) -> bool:
        """Whether some updates are only in this process's memory, in a store that hides its faults."""

    def get(self, key: str) -> Json | None: ...

    def update(self, key: str, change: Update) -> Json | None: ...

    def update_all(self, changes: Mapping[str, Update]) -> None:
        """Make several updates in one transaction."""

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        """Yield the records whose key starts with ``prefix``, in key order."""

    def changes(self, cursor: str) -> Changes:
        """Return what has changed since ``cursor``. For one that is empty, too old or another store's, keys is None."""

    def close(self) -> None: ...


MAX_POSTPONED = 10_000
MAX_KEPT_STORES = 200
_RETRY_SECONDS = 30.0

_Memory = dict[str, Json | None]


class TolerantStore:
    """Postpones the updates that fail, and replays them in order once the store works again."""

    def __init__(self, store: Store, on_fault: Callable[[StoreError], None]) -> None:
        self._store = store
        self._on_fault = on_fault
        self._start_afresh()
        _stores.add(self)
        in_each_child(self, TolerantStore._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._postponed: deque[tuple[str, Update]] = deque()
        self._memory: _Memory = {}
        """What the postponed updates make of their records."""
        self._substitutes: _Memory = {}
        """What is used in place of damaged records, which are never overwritten."""
        self._retry_at = 0.0
        self._unreadable_until = 0.0
        _kept.pop(self, None)

    @property
    def unreadable(self) -> bool:
        return not self._readable()

    @property
    def unsaved(self) -> bool:
        return bool(self._postponed)

    def get(self, key: str) -> Json | None:
        with self._lock:
            self._caught_up()
            return self._current(key)

    def update(self, key: str, change: Update) -> Json | None:
        with self._lock:
            try:
                if self._caught_up():
                    value = self._store.update(key, change)
                    self._substitutes.pop(key, None)
                    return value
            except RecordError as error:
                return self._substitute(key, change, error)
            except StoreError as error:
                self._cannot_write(error)
            return self._postpone(key, change)

    def update_all(self, changes: Mapping[str, Update]) -> None:
        with self._lock:
            try:
                if self._caught_up() and self._substitutes.keys().isdisjoint(changes):
                    self._store.update_all(changes)
                    return
            except RecordError:
                pass  # Singly, so that the others are stored.
            except StoreError as error:
                self._cannot_write(error)
            for key, change in changes.items():
                self.update(key, change)

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        with self._lock:
            self._caught_up()
            memory = {key: value for key, value in (self._substitutes | self._memory).items() if key.startswith(prefix)}
        ours = [(key, value) for key in sorted(memory) if (value := memory[key]) is not None]
        stored = (item for item in self._scan_stored(prefix) if item[0] not in memory)
        return heapq.merge(ours, stored, key=itemgetter(0))

    def changes(self, cursor: str) -> Changes:
        """Return the changes. The cursor names the unsaved records, which may be lost and so count as changed again."""
        stored, *unsaved_before = cursor.split("\n")
        with self._lock:
            self._caught_up()
            unsaved = sorted(self._substitutes | self._memory)
            try:
                stored, keys = self._store.changes(stored) if self._readable() else ("", None)
            except StoreError as error:
                self._cannot_read(error)
                stored, keys = "", None
        return Changes("\n".join([stored, *unsaved]), None if keys is None else (*keys, *unsaved_before, *unsaved))

    def close(self) -> None:
        with self._lock:
            if self._postponed:
                self._store.close()  # This is the last chance, so a lock gets the full wait again.
                self._replay()
            self._store.close()

    def _current(self, key: str) -> Json | None:
        for memory in (self._memory, self._substitutes):
            if key in memory:
                return memory[key]
        try:
            return self._store.get(key) if self._readable() else None
        except StoreError as error:
            self._cannot_read(error)
            return None

    def _scan_stored(self, prefix: str) -> Iterator[tuple[str, Json]]:
        try:
            if self._readable():
                yield from self._store.scan(prefix)
        except StoreError as error:
            self._cannot_read(error)

    def _substitute(self, key: str, change: Update, error: RecordError) -> Json | None:
        self._on_fault(error)
        current = self._current(key)
        if current and isinstance(version := current.get("format"), int) and version > FORMAT:
            return current
        return _remember(self._substitutes, key, change(self._substitutes.get(key)))

    def _postpone(self, key: str, change: Update) -> Json | None:
        try:
            value = change(self._current(key))
        except RecordError as error:
            return self._substitute(key, change, error)
        if not self._postponed:
            _keep_until_exit(self)
        if len(self._postponed) < MAX_POSTPONED:
            self._postponed.append((key, change))
        return _remember(self._memory, key, value)

    def _caught_up(self) -> bool:
        return not self._postponed or (_clock.current.monotonic() >= self._retry_at and self._replay())

    def _replay(self) -> bool:
        while self._postponed:
            try:
                self._store.update(*self._postponed[0])
            except RecordError as error:
                self._on_fault(error)
            except StoreError as error:
                self._cannot_write(error)
                return False
            self._postponed.popleft()
        self._memory.clear()
        self._unreadable_until = 0.0
        _kept.pop(self, None)
        return True

    def _readable(self) -> bool:
        return _clock.current.monotonic() >= self._unreadable_until

    def _cannot_read(self, error: StoreError) -> None:
        if not isinstance(error, RecordError):
            self._unreadable_until = _clock.current.monotonic() + _RETRY_SECONDS
        self._on_fault(error)

    def _cannot_write(self, error: StoreError) -> None:
        self._retry_at = _clock.current.monotonic() + _RETRY_SECONDS
        self._on_fault(error)


def _remember(memory: _Memory, key: str, value: Json | None) -> Json | None:
    if key in memory or len(memory) < MAX_POSTPONED:
        memory[key] = value
    return value


_stores: "weakref.WeakSet[TolerantStore]" = weakref.WeakSet()
_kept: dict[TolerantStore, None] = {}
"""The latest stores that have postponed updates, which must outlive a guard that was dropped."""


def _keep_until_exit(store: TolerantStore) -> None:
    _kept[store] = None
    for oldest in list(_kept)[:-MAX_KEPT_STORES]:
        _kept.pop(oldest, None)
    when_worker_ends(close_all, priority=0)


@atexit.register
def close_all() -> None:
    for store in list(_stores):
        store.close()
