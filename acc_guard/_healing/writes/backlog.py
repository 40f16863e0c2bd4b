"""The outcomes of writes that their store could not take, which are stored as soon as it can.

Until then other workers see such a write as running and wait for it, so this does not wait for the next call.
"""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress

from acc_guard._errors import StoreError
from acc_guard._faults import fail_open

_PAUSE_SECONDS = 0.5


class Backlog:
    def __init__(self) -> None:
        self.clear()
        _backlogs.add(self)

    def clear(self) -> None:
        self._waiting: set[Callable[[], None]] = set()
        self._lock, self._has_thread = threading.Lock(), False

    def add(self, save: Callable[[], None]) -> None:
        """``save`` raises StoreError while it cannot be done. Two threads may run it, so that must do no harm."""
        with self._lock:
            self._waiting.add(save)
            if not self._has_thread:
                with suppress(RuntimeError):  # No thread can start at shutdown.
                    threading.Thread(target=_retry, args=(weakref.ref(self),), name="acc-guard", daemon=True).start()
                    self._has_thread = True

    def flush(self) -> None:
        for save in self._waiting.copy():
            with fail_open("recording a write"), suppress(StoreError):
                save()
                self._waiting.discard(save)

    def _is_finished(self) -> bool:
        with self._lock:
            self._has_thread = bool(self._waiting)
            return not self._has_thread


def _retry(reference: "weakref.ref[Backlog]") -> None:
    """The thread ends with its guard. What it has not stored by then counts as unknown."""
    while True:
        time.sleep(_PAUSE_SECONDS)
        if (backlog := reference()) is None:
            return
        backlog.flush()
        if backlog._is_finished():
            return
        del backlog


_backlogs: "weakref.WeakSet[Backlog]" = weakref.WeakSet()


@atexit.register
def _at_exit() -> None:
    for backlog in list(_backlogs):
        backlog.flush()


def _after_fork() -> None:
    """The parent stores its own outcomes."""
    for backlog in list(_backlogs):
        backlog.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
