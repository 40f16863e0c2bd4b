"""Keeps the ledger of writes on a Redis or Valkey server. Unlike other records, it is used there directly."""

import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from acc_guard._config.server import Server
from acc_guard._records.errors import StoreError
from acc_guard._store.shared.down_flag import ServerDownFlag
from acc_guard._store.shared.remote import Remote, fingerprint
from acc_guard._store.writes import FILE, PRUNED_AT_ONCE, Transaction

T = TypeVar("T")

LEASE_SECONDS = 15.0
"""How long a sign of life from a process on another machine lasts."""
_RENEWALS = 10
"""How often within that time a process gives one."""
_PING_SECONDS = 0.5
_KEYS = (FILE, f"{FILE}:expiry")

# If no record that was read has changed, write all.
# A sorted set says when each expires, since a server that is short of memory may evict any key that has a TTL.
_SWAP = """
local records, expiry, read = KEYS[1], KEYS[2], 1 + 2 * ARGV[1]
for i = 2, read, 2 do
  if redis.sha1hex(redis.call('HGET', records, ARGV[i]) or '') ~= ARGV[i + 1] then return 0 end
end
for i = read + 1, #ARGV, 3 do
  local key, value, expires = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  if value == '' then redis.call('HDEL', records, key) else redis.call('HSET', records, key, value) end
  if expires == '' then redis.call('ZREM', expiry, key) else redis.call('ZADD', expiry, expires, key) end
end
return 1
"""
_PRUNE = """
local keys = redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', ARGV[1], 'LIMIT', 0, ARGV[2])
for _, key in ipairs(keys) do
  redis.call('HDEL', KEYS[1], key)
  redis.call('ZREM', KEYS[2], key)
end
return #keys
"""
_RENEW = """
redis.call('SET', KEYS[1], '', 'PX', ARGV[1])
redis.call('DEL', KEYS[2])
"""
# The first to find a lease lapsed extends it, and notes for a day that this has been done.
_EXTEND_ONCE = """
if redis.call('EXISTS', KEYS[1]) == 1 then return 1 end
if redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
redis.call('SET', KEYS[1], '', 'PX', ARGV[1])
redis.call('SET', KEYS[2], '', 'EX', 86400)
return 1
"""
_HAS_LEASE = "return redis.call('EXISTS', KEYS[1])"


class SharedWrites:
    def __init__(self, folder: Path, server: Server, *, timeout: float) -> None:
        self._server, self._timeout, self._down_flag = server, timeout, ServerDownFlag(folder)
        self._remote = Remote(server, timeout)
        self._renewing: tuple[int, str] | None = None
        self._renewed_at = float("-inf")
        self._stop_renewing: Callable[[], object] = lambda: None

    def transact(self, work: Callable[[Transaction], T], *, durable: bool = False) -> T:
        deadline = time.monotonic() + self._timeout
        while True:
            value = work(step := self.view())
            if not step.written or self._ask(partial(self._swap, step)):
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
        return bool(self._ask(lambda: self._remote.run(_PRUNE, _KEYS, now, PRUNED_AT_ONCE)) == PRUNED_AT_ONCE)

    def close(self) -> None:
        self._renewing = None
        self._stop_renewing()

    def check_if_back(self) -> None:
        """Give a server that was silent a moment to answer, before a call is refused because of it."""
        if self._down_flag.was_silent_lately:
            with suppress(StoreError):
                Remote(self._server, min(self._timeout, _PING_SECONDS), retries=0).ping()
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
        return bool(self._ask(partial(self._on_lease, _EXTEND_ONCE if with_grace else _HAS_LEASE, owner, 1 / 3)))

    def _on_lease(self, script: str, owner: str, part: float = 1) -> Any:
        """Run a script that may give the owner this part of a lease."""
        return self._remote.run(script, (f"owner:{owner}", f"lapsed:{owner}"), int(LEASE_SECONDS * part * 1000))

    def _swap(self, step: Transaction) -> bool:
        """Write the step's records. Return False if one that it has read has changed meanwhile."""
        words = [word for key, text in step.read.items() for word in (key, fingerprint(text))]
        words += [word for key, (text, end) in step.written.items() for word in (key, text or "", str(end or ""))]
        return bool(self._remote.run(_SWAP, _KEYS, len(step.read), *words, is_replicated=True))

    def _renew(self, owner: str) -> None:
        self._on_lease(_RENEW, owner)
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
