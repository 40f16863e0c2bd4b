"""Bringing one file of this machine's copy and the server in step. Any step may be cut off and taken again."""

import random
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from acc_guard._errors import StoreError
from acc_guard._store.disk import DiskStore
from acc_guard._store.shared import outbox
from acc_guard._store.shared.remote import LostDataError, Remote

_MAX_TRIES = 30


class Exchange:
    """The caller holds the copy's lock. Nothing is taken from, or sent to, a server that has lost data."""

    def __init__(self, name: str, local: DiskStore, remote: Remote) -> None:
        self.name, self.local, self.remote = name, local, remote
        self.changed: set[str] = set()
        """The keys that have a new value here, for the views that follow them."""

    @property
    def place(self) -> outbox.Place:
        return outbox.place_of(self.local)

    def run(self, *, fetch: bool = True, afresh: bool = False, on_rules: Callable[[], None] | None = None) -> None:
        """``on_rules`` is called once the rules are here, which in a new copy is long before the rest."""
        place = self.place
        if not place.cursor and on_rules:
            for page in self.remote.pages(self.name, "rule/*"):
                self.take(page)
            on_rules()
        self.send()
        if not fetch:
            return
        # After sending, since a short process may not live to see the whole download.
        news = self.remote.changes(self.name, place.cursor) if place.cursor and not afresh else None
        if news is None or place.stale or not news.is_complete:
            self._read_all()
        elif news.cursor != place.cursor:
            self.take({})
            self._fetch(news.keys, news.cursor)

    def take_tombstones(self) -> None:
        if cursor := self.place.cursor:
            keys = filter(outbox.is_tombstone, self.remote.changes(self.name, cursor).keys)
            # The workspace's files are written from the records, so their tombstones must come with those.
            found = sorted(key for key in keys if not key.startswith(outbox.FILE_TOMBSTONES))
            for batch in in_batches(found):
                self.take(self.remote.fetch(self.name, batch), cursor)

    def send(self) -> None:
        """Send what is waiting now, and not what arrives meanwhile, or a busy machine would never fetch."""
        if not self.local.select(outbox.ANY_WAITING):
            return
        self._drop_what_was_sent()
        [(waiting,)] = self.local.select(outbox.WAITING)
        while waiting > 0:
            token, changes = self.local.transact(outbox.next_batch)
            if changes and (sent := self.commit({each.key: each.onto for each in changes}, self.place, token=token)[1]):
                self.local.transact(partial(outbox.arrived, token=token, sent=sent))
            waiting -= len(changes) or waiting

    def write_through(self, changes: Mapping[str, Callable[[str | None], str | None]]) -> dict[str, str | None]:
        """Change records on the server itself, in one atomic step, and return what they are now."""
        self.send()
        values, sent = self.commit(changes, self.place)
        if sent:
            self.local.transact(partial(outbox.note_sent, keys=values, sent=sent))
        self.take(values)
        return values

    def commit(
        self,
        changes: Mapping[str, Callable[[str | None], str | None]],
        place: outbox.Place,
        *,
        token: str = "",
        as_of: str = "",
    ) -> tuple[dict[str, str | None], str]:
        """Return the new records, and the server's place after them, which is empty if nothing had to be written."""
        for tries in range(_MAX_TRIES):
            read = self.remote.fetch(self.name, list(changes))
            values = {key: change(read[key]) for key, change in changes.items()}
            # Where files have no locks, another process may have delivered the batch, and its receipt may be gone.
            if self.place.token != token if token else values == read and not as_of:
                return values, ""
            receipts = (token, place.previous if token else "")
            if sent := self.remote.commit(self.name, read, values, place.latest, receipts, as_of):
                return values, sent
            time.sleep(random.uniform(0, 0.005 * 2 ** min(tries, 6)))
        raise StoreError("other machines keep changing the same records")

    def take(self, records: Mapping[str, str | None], read_at: str = outbox.START) -> None:
        """Put records that were just read into the copy, unless their gaps are those of a server that has lost data."""
        if any(self.remote.has_lost(self.name, place) for place in {read_at, self.place.latest}):
            raise LostDataError(self.remote.server)
        if records:
            self.changed.update(self.local.transact(partial(outbox.absorb, records=records)))

    def note(self, **values: str) -> None:
        self.local.transact(partial(outbox.note, **values))

    def _drop_what_was_sent(self) -> None:
        """In a copy that was cloned or has gone back in time, changes wait that the server has had long since.

        Its receipt has then been replaced, and whatever was sent is among the server's changes since its cursor.
        """
        place = self.place
        if place.previous and not any(self.remote.has_had(self.name, each) for each in (place.previous, place.token)):
            self.take({})  # A server that has lost data lacks the receipt too.
            news = self.remote.changes(self.name, place.cursor or outbox.START)
            self.local.transact(partial(outbox.drop, keys=news.keys, previous=place.previous))

    def _fetch(self, keys: set[str], cursor: str) -> None:
        for batch in in_batches(sorted(keys)):
            self.take(self.remote.fetch(self.name, batch), cursor)
        since = self.place.since or ("" if cursor == outbox.START else self.remote.earliest(self.name))
        self.local.transact(partial(outbox.fetched, cursor=cursor, since=since))

    def _read_all(self) -> None:
        latest, missing = self.remote.latest(self.name), {key for (key,) in self.local.select(outbox.SHARED_KEYS)}
        for page in self.remote.pages(self.name):
            self.take(page, latest)
            missing -= page.keys()
        self._fetch(missing, latest)


def in_batches(keys: list[str]) -> Iterator[list[str]]:
    return (keys[start : start + outbox.BATCH] for start in range(0, len(keys), outbox.BATCH))
