"""Group commit: what threads hand in while one of them writes is written at once by the next."""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from acc_guard._errors import StoreError

T = TypeVar("T")
R = TypeVar("R")

_GATHER_SECONDS = 0.002


class Batches(Generic[T, R]):
    """No caller returns before its own item is written, so what is acknowledged is as safe as when written alone."""

    def __init__(self) -> None:
        self._start_afresh()
        _all.add(self)

    def _start_afresh(self) -> None:
        self._turn = threading.Condition()
        self._writer: int | None = None
        self._waiting: deque[tuple[T, list[R | Exception]]] = deque()
        self._is_busy = False

    def submit(self, item: T, write: Callable[[Sequence[T]], Sequence[R]]) -> R:
        """``write`` gives a result for each item, and must be the same for every caller."""
        answer: list[R | Exception] = []
        # A handler may have come in the middle of a write, and would wait for itself. Signals go to the main thread.
        if (me := threading.get_ident()) in (self._writer, threading.main_thread().ident):
            return write([item])[0]
        try:
            with self._turn:
                self._waiting.append((item, answer))
                self._turn.wait_for(lambda: answer or self._writer is None)
                self._writer = self._writer if answer else me
            if not answer:
                self._write_all(write)
        finally:
            if self._writer == me:
                with self._turn:
                    self._writer = None
                    self._turn.notify_all()
        if isinstance(result := answer[0], Exception):
            raise result
        return result

    def _write_all(self, write: Callable[[Sequence[T]], Sequence[R]]) -> None:
        if self._is_busy:
            time.sleep(_GATHER_SECONDS)  # The threads of the last batch may be about to hand in their next.
        batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
        # For the others, should this thread be made to exit.
        results: list[R | Exception] = [StoreError("the write was interrupted")] * len(batch)
        try:
            results[:] = write([item for item, _ in batch])
        except Exception as error:  # noqa: BLE001  # Each caller raises it.
            results[:] = [error] * len(batch)
        finally:
            self._is_busy = len(batch) > 1 or bool(self._waiting)
            for index, (_, answer) in enumerate(batch):
                answer.append(results[index])


_all: "weakref.WeakSet[Batches[Any, Any]]" = weakref.WeakSet()


def _leave_waiting_to_parent() -> None:
    for batches in list(_all):
        batches._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_waiting_to_parent)
