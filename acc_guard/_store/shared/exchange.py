"""Bringing one file of this machine's copy and the server in step. Any step may be cut off and taken again."""

import random
import time
from collections.abc import Callable, Mapping
from functools import partial

from acc_guard._errors import StoreError
from acc_guard._store.disk import DiskStore
from acc_guard._store.shared import outbox
from acc_guard._store.shared.outbox import BATCH, Batch
from acc_guard._store.shared.remote import Remote

_MAX_TRIES = 30
_BATCHES_AT_ONCE = 200


class Exchange:
    def __init__(self, name: str, local: DiskStore, remote: Remote) -> None:
        self._name, self._local, self._remote = name, local, remote
        self.changed: set[str] = set()
        """The keys that have a new value here, for the views that follow them."""

    def run(self, *, fetch: bool = True, on_rules: Callable[[], None] = lambda: None) -> None:
        """``on_rules`` is called once the rules are here, which in a new copy is long before the rest."""
        rows = self._local.select(outbox.CURSOR)
        cursor, is_waiting = rows[0][0] if rows else "", bool(self._local.select(outbox.ANY_WAITING))
        if not (fetch or is_waiting):
            return
        # Before anything is sent, or a record that the server has lost would pass for one that was forgotten.
        if not cursor or (is_waiting and self._remote.changes(self._name, cursor, 0) is None):
            cursor = self._read_all(cursor, on_rules)
        self._send()
        while fetch:
            if (news := self._remote.changes(self._name, cursor, _BATCHES_AT_ONCE)) is None:
                cursor = self._read_all(cursor, on_rules)
                self._send()
                continue
            if news.cursor != cursor:
                self._fetch(news.keys)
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
            values = {change.key: (theirs[change.key], change.onto(theirs[change.key])) for change in batch.changes}
            if self._remote.commit(self._name, batch.token, batch.previous, values):
                return self._local.transact(partial(outbox.arrived, batch=batch))
            time.sleep(random.uniform(0, 0.005 * 2 ** min(tries, 6)))
        raise StoreError("other machines keep changing the same records")

    def _fetch(self, keys: list[str]) -> None:
        for start in range(0, len(keys), BATCH):
            self._absorb(self._remote.fetch(self._name, keys[start : start + BATCH]))

    def _read_all(self, cursor: str, on_rules: Callable[[], None]) -> str:
        remote, name = self._remote, self._name
        latest, is_behind = remote.latest(name), bool(cursor) and remote.is_trimmed(name, cursor)
        if self._local.select("SELECT 1 FROM Sending LIMIT 1") and (batch := self._local.transact(outbox.next_batch)):
            if is_behind or remote.has_had(name, batch.token):
                self._deliver(batch)
            else:
                self._local.transact(outbox.take_back)
        missing = set(self._local.transact(outbox.shared_keys))
        for match in ("rule/*", None):
            for page in remote.pages(name, match):
                self._absorb(page)
                missing -= page.keys()
            on_rules()
        if is_behind:
            self._fetch(sorted(missing))
        else:
            self._local.transact(partial(outbox.restore, keys=sorted(missing)))
        self._local.transact(partial(outbox.note, name="cursor", value=latest))
        return latest

    def _absorb(self, records: Mapping[str, str | None]) -> None:
        if records:
            self.changed.update(self._local.transact(partial(outbox.absorb, records=records)))
