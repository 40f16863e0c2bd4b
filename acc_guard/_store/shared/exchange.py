"""Bringing one file of this machine's copy and the server in step. Any step may be cut off and taken again."""

import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from acc_guard._errors import StoreError
from acc_guard._faults import log
from acc_guard._store.disk import DiskStore
from acc_guard._store.shared import graves, outbox
from acc_guard._store.shared.outbox import BATCH, Batch
from acc_guard._store.shared.remote import START, Remote

_MAX_TRIES = 30
_BATCHES_AT_ONCE = 200
_RESTORING_SECONDS = 60
_MAX_LOSSES = 3


class _LostMeanwhileError(Exception):
    """The server has lost data since the round began."""


class Exchange:
    def __init__(self, name: str, local: DiskStore, remote: Remote, episode_days: float) -> None:
        self._name, self._local, self._remote = name, local, remote
        self._on_rules: Callable[[], None] = lambda: None
        self._dig = partial(graves.dig, episode_days=episode_days)
        self.changed: set[str] = set()
        """The keys that have a new value here, for the views that follow them."""

    def run(self, *, fetch: bool = True, on_rules: Callable[[], None] | None = None) -> None:
        """``on_rules`` is called once the rules are here, which in a new copy is long before the rest."""
        for _ in range(_MAX_LOSSES):
            with suppress(_LostMeanwhileError):
                return self._round(fetch, on_rules)
        raise StoreError(f"{self._remote.server} keeps losing its data")

    def _round(self, fetch: bool, on_rules: Callable[[], None] | None) -> None:
        if not (fetch or self._local.select(outbox.ANY_WAITING)):
            return
        rows = self._local.select(outbox.CURSOR) or self._local.transact(lambda file: file.sql(outbox.CURSOR))
        cursor, is_waiting = rows[0][0] if rows else "", bool(self._local.select(outbox.ANY_WAITING))
        self._on_rules = on_rules or self._on_rules
        if is_waiting:
            self._local.transact(self._dig)
        # Before anything is sent, or a record that the server has lost would pass for one that was forgotten.
        if self._has_lost_ours():
            cursor = self._restore()
        elif cursor and is_waiting and self._remote.changes(self._name, cursor, 0) is None:
            cursor = self._start_over(cursor)
        elif not cursor and on_rules:
            for page in self._remote.pages(self._name, "rule/*"):
                self._take(page, START)
            on_rules()
        self._send()
        if fetch and not cursor:  # After sending, since a short process may not live to see the whole download.
            cursor = self._read_all()
        while fetch:
            if (news := self._remote.changes(self._name, cursor, _BATCHES_AT_ONCE)) is None:
                cursor = self._start_over(cursor)
                continue
            if news.cursor != cursor:
                self._fetch(news.keys, news.cursor)
                self._local.transact(partial(outbox.note, name="cursor", value=news.cursor))
            cursor, fetch = news.cursor, news.has_more

    def _send(self) -> None:
        """What is waiting now, and not what arrives meanwhile, or a busy machine would never fetch."""
        rows = self._local.select(outbox.WAITING)
        waiting = rows[0][0] if rows else 0
        while waiting > 0 and (batch := self._local.transact(outbox.next_batch)):
            self._deliver(batch)
            waiting -= len(batch.changes)

    def _deliver(self, batch: Batch) -> None:
        for tries in range(_MAX_TRIES):
            theirs = self._remote.fetch(self._name, [change.key for change in batch.changes])
            if self._local.select(outbox.TOKEN) != [(batch.token,)]:
                return None  # Another process has delivered it, and its receipt may be gone.
            values = {change.key: (theirs[change.key], change.onto(theirs[change.key])) for change in batch.changes}
            if self._remote.commit(self._name, batch.token, batch.previous, values):
                return self._local.transact(partial(outbox.arrived, batch=batch))
            if self._has_lost_ours():
                raise _LostMeanwhileError
            time.sleep(random.uniform(0, 0.005 * 2 ** min(tries, 6)))
        raise StoreError("other machines keep changing the same records")

    def _fetch(self, keys: list[str], cursor: str) -> None:
        for start in range(0, len(keys), BATCH):
            self._take(self._remote.fetch(self._name, keys[start : start + BATCH]), cursor)

    def _start_over(self, cursor: str) -> str:
        """The server does not know where we were: we are far behind, or it has lost data."""
        if not self._remote.is_trimmed(self._name, cursor):
            return self._restore()
        self._send()
        return self._read_all()

    def _has_lost_ours(self) -> bool:
        """The server keeps the receipt of our last batch, or of the one on its way."""
        tokens = dict(self._local.select("SELECT name, value FROM Sharing"))
        if not tokens.get("previous"):
            return False
        return not any(self._remote.has_had(self._name, tokens[name]) for name in ("previous", "token"))

    def _restore(self) -> str:
        self._on_rules()  # Ours are the latest that there are.
        # In turns, so that each machine sees the graves of those before it.
        with self._remote.turn(f"{self._name}:restoring", _RESTORING_SECONDS):
            if self._local.select(outbox.TOKEN) and (batch := self._local.transact(outbox.next_batch)):
                if self._remote.has_had(self._name, batch.token):
                    self._deliver(batch)
                else:
                    self._local.transact(outbox.take_back)
            if self._local.transact(outbox.restore_all):
                log.warning("%s may have lost %s. This machine gives it what it has.", self._remote.server, self._name)
            latest = self._remote.latest(self._name)
            for page in self._remote.pages(self._name):
                self._absorb(page, is_restoring=True)
            self.changed.update(self._local.transact(graves.bury_again))
            # Before sending, so that the next process carries on if this one ends.
            self._local.transact(partial(outbox.start_from, cursor=latest))
            self._send()
        return latest

    def _read_all(self) -> str:
        latest, missing = self._remote.latest(self._name), set(self._local.transact(outbox.shared_keys))
        for page in self._remote.pages(self._name):
            self._take(page, latest)
            missing -= page.keys()
        self._fetch(sorted(missing), latest)
        self._local.transact(partial(outbox.note, name="cursor", value=latest))
        return latest

    def _take(self, records: Mapping[str, str | None], cursor: str) -> None:
        """Only from a server that has lost nothing since it gave ``cursor``, or its gaps would become ours."""
        if not records:
            return
        is_known = self._remote.changes(self._name, cursor, 0) or self._remote.is_trimmed(self._name, cursor)
        if not is_known or self._has_lost_ours():
            raise _LostMeanwhileError
        self._absorb(records)

    def _absorb(self, records: Mapping[str, str | None], *, is_restoring: bool = False) -> None:
        if records:
            self.changed.update(
                self._local.transact(partial(outbox.absorb, records=records, is_restoring=is_restoring))
            )
