"""A store that never fails a tool call: while the real one is unusable, it carries on in memory."""

import atexit
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator

from acc_guard import _clock
from acc_guard._errors import RecordError, StoreError
from acc_guard._records.codec import Json
from acc_guard._store.base import Store, Update

MAX_POSTPONED = 10_000
_RETRY_SECONDS = 30.0


class TolerantStore:
    """Postpones the updates that fail, and replays them in order once the store works again."""

    def __init__(self, store: Store, on_trouble: Callable[[StoreError], None]) -> None:
        self._store = store
        self._on_trouble = on_trouble
        self._start_afresh()
        _stores.add(self)

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._memory: dict[str, Json | None] = {}
        self._postponed: deque[tuple[str, Update]] = deque()
        self._retry_at = 0.0
        self._unreadable_until = 0.0

    def get(self, key: str) -> Json | None:
        with self._lock:
            if key in self._memory:
                return self._memory[key]
        try:
            return self._store.get(key) if self._readable() else None
        except StoreError as error:
            self._cannot_read(error)
            return None

    def update(self, key: str, change: Update) -> Json | None:
        with self._lock:
            try:
                if not self._postponed or (_clock.current.monotonic() >= self._retry_at and self._replay()):
                    return self._store.update(key, change)
            except RecordError as error:
                self._on_trouble(error)
                return change(None)
            except StoreError as error:
                self._cannot_write(error)
            return self._postpone(key, change)

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        with self._lock:
            memory = {key: value for key, value in self._memory.items() if key.startswith(prefix)}
        if not memory:
            return self._scan_stored(prefix)
        merged = {**dict(self._scan_stored(prefix)), **memory}
        return ((key, value) for key in sorted(merged) if (value := merged[key]) is not None)

    def close(self) -> None:
        with self._lock:
            self._replay()
            self._store.close()

    def _scan_stored(self, prefix: str) -> Iterator[tuple[str, Json]]:
        try:
            if self._readable():
                yield from self._store.scan(prefix)
        except StoreError as error:
            self._cannot_read(error)

    def _postpone(self, key: str, change: Update) -> Json | None:
        try:
            value = change(self.get(key))
        except RecordError as error:
            self._on_trouble(error)
            return change(None)
        if len(self._postponed) < MAX_POSTPONED:
            self._postponed.append((key, change))
            self._memory[key] = value
        elif key in self._memory:
            self._memory[key] = value
        return value

    def _replay(self) -> bool:
        while self._postponed:
            try:
                self._store.update(*self._postponed[0])
            except RecordError as error:
                self._on_trouble(error)
            except StoreError as error:
                self._cannot_write(error)
                return False
            self._postponed.popleft()
        self._memory.clear()
        return True

    def _readable(self) -> bool:
        return _clock.current.monotonic() >= self._unreadable_until

    def _cannot_read(self, error: StoreError) -> None:
        if not isinstance(error, RecordError):
            self._unreadable_until = _clock.current.monotonic() + _RETRY_SECONDS
        self._on_trouble(error)

    def _cannot_write(self, error: StoreError) -> None:
        self._retry_at = _clock.current.monotonic() + _RETRY_SECONDS
        self._on_trouble(error)


_stores: "weakref.WeakSet[TolerantStore]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for store in list(_stores):
        store.close()


def _leave_postponed_to_parent() -> None:
    for store in list(_stores):
        store._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_postponed_to_parent)
