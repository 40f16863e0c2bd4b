"""The ledger of writes on a Redis or Valkey server. Unlike the other records, it is read and written there directly."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from acc_guard._config.server import Server
from acc_guard._errors import StoreError
from acc_guard._store.shared.absence import Absence
from acc_guard._store.writes import FILE, Transaction

if TYPE_CHECKING:
    from acc_guard._store.shared.remote import Remote

T = TypeVar("T")

LEASE_SECONDS = 20
"""How long after its last sign of life a process on another machine counts as dead."""


class SharedWrites:
    def __init__(self, folder: Path, server: Server, *, timeout: float) -> None:
        self._server, self._timeout, self._absence = server, timeout, Absence(folder)
        self._renewing: tuple[int, str] | None = None
        self._renewed_at = 0.0

    @cached_property
    def _remote(self) -> "Remote":
        from acc_guard._store.shared.remote import Remote

        return Remote(self._server, self._timeout)

    def transact(self, work: Callable[[Transaction], T], *, durable: bool = False) -> T:
        deadline = time.monotonic() + self._timeout
        while True:
            value = work(step := self.view())
            if not step.written or self._ask(lambda: self._remote.swap(FILE, step.read, step.written)):
                return value
            if time.monotonic() > deadline:
                raise StoreError(f"{self._server}: other machines keep changing the same writes")

    def view(self) -> Transaction:
        return Transaction(self._fetch)

    def scan(self, prefix: str) -> list[tuple[str, str]]:
        pages = self._ask(lambda: list(self._remote.pages(FILE, f"{prefix}*")))
        return list({key: text for page in pages for key, text in page.items() if text}.items())

    def prune(self, now: float) -> None:
        self._ask(lambda: self._remote.prune(FILE, now))

    def close(self) -> None:
        self._renewing = None

    def keep_alive(self, owner: str) -> None:
        """Tell other machines that this owner's claims are still running, for as long as its process lives."""
        if self._renewing != (mine := (os.getpid(), owner)) or time.monotonic() - self._renewed_at > LEASE_SECONDS / 2:
            self._renew(owner)
        if self._renewing != mine:
            self._renewing = mine
            threading.Thread(target=_renew, args=(weakref.ref(self), mine), name="acc-guard", daemon=True).start()

    def is_alive(self, owner: str) -> bool:
        return self._ask(lambda: self._remote.has_lease(owner))

    def _renew(self, owner: str) -> None:
        self._ask(lambda: self._remote.lease(owner, LEASE_SECONDS))
        self._renewed_at = time.monotonic()

    def _fetch(self, keys: Sequence[str]) -> list[str | None]:
        found = self._ask(lambda: self._remote.fetch(FILE, keys))
        return [found[key] for key in keys]

    def _ask(self, request: Callable[[], T]) -> T:
        """Only the first call waits for a server that is silent."""
        if self._absence.was_silent_lately:
            raise StoreError(f"{self._server}: the server does not answer")
        asked_at = time.monotonic()
        try:
            return request()
        except StoreError:
            if time.monotonic() - asked_at >= self._timeout:
                self._absence.note(asked_at)
            raise


def _renew(reference: "weakref.ref[SharedWrites]", mine: tuple[int, str]) -> None:
    while True:
        time.sleep(LEASE_SECONDS / 5)
        if (store := reference()) is None or store._renewing != mine:
            return
        # It asks even a server that was silent, since a lapsed lease makes a running write look abandoned.
        with suppress(StoreError):
            store._remote.lease(mine[1], LEASE_SECONDS)
            store._renewed_at = time.monotonic()
        del store
