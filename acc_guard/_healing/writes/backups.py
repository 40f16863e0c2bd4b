"""Keeps what the ledger knows when its store fails: copies of held writes, and outcomes that wait to be stored."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from acc_guard import _clock
from acc_guard._faults import fail_open
from acc_guard._healing.writes.entries import Entries
from acc_guard._records.call import WriteRecord
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._store import last_good
from acc_guard._store.writes import MemoryWrites, Transaction, WriteStore

_PREFIX = "held-"
_PAUSE_SECONDS = 0.5


class HoldCopies:
    """Keeps a small file for each held write, so that damage to the ledger on disk ends no hold."""

    def __init__(self, root: Path | None, disk: WriteStore, memory: MemoryWrites) -> None:
        """Keep the copies under ``root``. Without one there are none."""
        self._root, self._disk, self._memory = root, disk, memory
        self.in_memory: set[str] = set()
        """The held writes that the memory has from their copies, while the disk cannot show them."""

    def update(self, record: WriteRecord) -> None:
        """Write or remove a write's copy. One that has never been held costs nothing."""
        if not (self._root and record.was_held):
            return
        if record.is_open and record.holds:
            last_good.write(self._root, _PREFIX + record.id, record.to_json())
        else:
            last_good.remove(self._root, _PREFIX + record.id)

    def restore(self) -> bool:
        """Put back the held writes that the disk has lost, and return whether any of them is only in memory."""
        copies = {each.id: each for each in _read_copies(self._root)} if self._root else {}
        for id_ in {*copies, *self.in_memory}:
            kept = Entries(self._memory.view()).get(id_)
            try:
                if Entries(self._disk.view()).get(id_) is None and id_ in copies:
                    self._disk.transact(partial(_put_back, copies[id_]))
            except StoreError:
                if kept is None and id_ in copies:
                    self._memory.transact(partial(_put_back, copies[id_]))
                    self.in_memory.add(id_)
            else:
                if id_ in self.in_memory and kept and kept.state == "unknown":
                    self._memory.transact(lambda file: Entries(file).remove(kept))  # noqa: B023
                self.in_memory.discard(id_)
        return bool(self.in_memory)


def _read_copies(root: Path) -> Iterator[WriteRecord]:
    for name in last_good.names(root, _PREFIX):
        with suppress(RecordError):
            record = WriteRecord.from_json(last_good.read(root, name))
            if record.until > _clock.current.now().timestamp():
                yield record
            else:
                last_good.remove(root, name)


def _put_back(record: WriteRecord, file: Transaction) -> None:
    if (entries := Entries(file)).get(record.id) is None:
        entries.add(record)


class Backlog:
    """Holds the outcomes that a store could not take, which a thread stores as soon as it can.

    Until then other workers see such a write as running and wait for it, so this cannot be left to the next call.
    """

    def __init__(self) -> None:
        self.clear()
        _backlogs.add(self)

    def clear(self) -> None:
        self._waiting: set[Callable[[], None]] = set()
        self._lock, self._has_thread = threading.Lock(), False

    def add(self, save: Callable[[], None]) -> None:
        """Queue ``save``, which raises StoreError while it cannot be done. Two threads may run it, without harm."""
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


def save_late(store: WriteStore, memory: MemoryWrites | None, ended: WriteRecord) -> None:
    """Store an outcome, with what has been learned of it while the ``memory`` kept it."""
    if memory and (kept := Entries(memory.view()).get(ended.id)) and kept.attempt == ended.attempt:
        ended = kept
    store.transact(lambda file: Entries(file).end(ended))
    if memory:
        memory.transact(lambda file: Entries(file).remove(ended))


def _retry(reference: "weakref.ref[Backlog]") -> None:
    """Flush a backlog until it is empty or its guard is gone. What has not been stored by then counts as unknown."""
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
    """Empty the backlogs in a child process, since the parent stores its own outcomes."""
    for backlog in list(_backlogs):
        backlog.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
