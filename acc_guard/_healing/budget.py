"""A task's retries, shared by all layers and parallel calls."""

import threading
from collections import Counter
from concurrent.futures import Future

Key = tuple[str, str]
"""A tool and a signature."""


class Budget:
    """A retry in flight holds its place. Callers that find no place free wait for those to end, not give up,
    since one success restores the whole budget."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spent = Counter[Key]()
        self._in_flight = Counter[Key]()
        self._waiters: list[Future[None]] = []

    def spent(self, key: Key) -> int:
        return self._spent[key]

    def take(self, key: Key, limit: int) -> Future[None] | None:
        """Take a place and return None, or return what to wait for before deciding again."""
        with self._lock:
            if self._spent[key] + self._in_flight[key] < limit:
                self._in_flight[key] += 1
                return None
            change = Future[None]()
            # A running future cannot be cancelled, so a waiter that gives up cannot break `release`.
            change.set_running_or_notify_cancel()
            if self._in_flight[key]:
                self._waiters.append(change)
            else:
                change.set_result(None)
            return change

    def release(self, key: Key, *, worked: bool | None) -> None:
        """``worked`` is None for a retry that was interrupted, which costs nothing."""
        with self._lock:
            self._in_flight[key] -= 1
            if worked:
                del self._spent[key]
            elif worked is not None:
                self._spent[key] += 1
            waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            waiter.set_result(None)

    def restore(self, key: Key) -> None:
        with self._lock:
            del self._spent[key]
