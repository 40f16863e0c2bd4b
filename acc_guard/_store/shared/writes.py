"""Keeps the ledger of writes on a Redis or Valkey server. Unlike other records, it is used there directly."""

import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, TypeVar

from acc_guard._config.server import Server
from acc_guard._records.errors import StoreError
from acc_guard._store.shared.replica import ServerDownFlag, connect
from acc_guard._store.writes import FILE, PRUNED_AT_ONCE, Transaction

if TYPE_CHECKING:
    from acc_guard._store.shared.remote import Remote

T = TypeVar("T")

LEASE_SECONDS = 15.0
"""How long a sign of life from a process on another machine lasts."""
_RENEWALS = 10
"""How often within that time a process gives one."""
_PING_SECONDS = 0.5


class SharedWrites:
    def __init__(self, folder: Path, server: Server, *, timeout: float) -> None:
        self._server, self._timeout, self._down_flag = server, timeout, ServerDownFlag(folder)
        self._connected: Remote | None = None
        self._renewing: tuple[int, str] | None = None
        self._renewed_at = float("-inf")
        self._stop_renewing: Callable[[], object] = lambda: None

    @property
    def _remote(self) -> "Remote":
        """The connection. It is no ``cached_property``, whose lock a fork could leave held before Python 3.12."""
        if self._connected is None:
            self._connected = connect(self._server, self._timeout)
        return self._connected

    def transact(self, work: Callable[[Transaction], T], *, durable: bool = False) -> T:
        deadline = time.monotonic() + self._timeout
        while True:
            value = work(step := self.view())
            if not step.written or self._ask(lambda: self._remote.swap(FILE, step.read, step.written)):
                return value
            if time.monotonic() > deadline:
                raise StoreError(f"{self._server}: other machines keep changing the same writes")
            time.sleep(random.uniform(0, 0.005))

    def view(self) -> Transaction:
        return Transaction(self._fetch)

    def scan(self, prefix: str) -> list[tuple[str, str]]:
        pages = self._ask(lambda: list(self._remote.pages(FILE, f"{prefix}*")))
        return list({key: text for page in pages for key, text in page.items() if text}.items())

    def prune(self, now: float) -> bool:
        return self._ask(lambda: self._remote.prune(FILE, now, PRUNED_AT_ONCE)) == PRUNED_AT_ONCE

    def close(self) -> None:
        self._renewing = None
        self._stop_renewing()

    def check_if_back(self) -> None:
        """Give a server that was silent a moment to answer, before a call is refused because of it."""
        if self._down_flag.was_silent_lately:
            with suppress(StoreError):
                connect(self._server, min(self._timeout, _PING_SECONDS), retries=0).ping()
                self._down_flag.end()

    def keep_alive(self, owner: str) -> None:
        """Tell other machines that this owner's claims are still running, for as long as its process lives."""
        if self._renewing != (mine := (os.getpid(), owner)) or time.monotonic() - self._renewed_at > LEASE_SECONDS / 2:
            self._ask(lambda: self._renew(owner))
        if self._renewing != mine:
            self._renewing, stops = mine, SimpleQueue[None]()
            # Unlike an event, this queue may be used by a finalizer and after a fork.
            self._stop_renewing = finalizer = weakref.finalize(self, stops.put, None)
            finalizer.atexit = False  # A write may still be running in another exit handler.
            arguments = weakref.ref(self), mine, stops
            with suppress(RuntimeError):  # No thread can start at shutdown.
                threading.Thread(target=_keep_renewing, args=arguments, name="acc-guard", daemon=True).start()

    def is_alive(self, owner: str, *, with_grace: bool) -> bool:
        """Return whether the owner has a lease.

        One may lapse in an outage, so ``with_grace`` gives time to renew it.
        """
        if with_grace:
            return self._ask(lambda: self._remote.extend_once(owner, LEASE_SECONDS / 3))
        return self._ask(lambda: self._remote.has_lease(owner))

    def _renew(self, owner: str) -> None:
        self._remote.lease(owner, LEASE_SECONDS)
        self._renewed_at = time.monotonic()

    def _fetch(self, keys: Sequence[str]) -> list[str | None]:
        found = self._ask(lambda: self._remote.fetch(FILE, keys))
        return [found[key] for key in keys]

    def _ask(self, request: Callable[[], T]) -> T:
        """Make a request. Only the first call waits for a server that is silent."""
        if self._down_flag.was_silent_lately:
            raise StoreError(f"{self._server}: the server does not answer")
        asked_at = time.monotonic()
        try:
            return request()
        except StoreError:
            if time.monotonic() - asked_at >= self._timeout:
                self._down_flag.note(asked_at)
            raise


def _keep_renewing(reference: "weakref.ref[SharedWrites]", mine: tuple[int, str], stops: SimpleQueue[None]) -> None:
    while True:
        with suppress(Empty):
            stops.get(timeout=LEASE_SECONDS / _RENEWALS)
            return
        if (store := reference()) is None or store._renewing != mine:
            return
        # It asks even a server that was silent, since a lapsed lease makes a running write look abandoned.
        with suppress(StoreError):
            store._renew(mine[1])
        del store
