"""Brings one file of this machine's copy and the server in step. Any step may be cut off and taken again.

When the server has lost data, copies stay as they are until a person has restored it from one of them.
"""

import random
import time
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from functools import cached_property, partial

from acc_guard._records.codec import Json, parsed, text_of
from acc_guard._records.errors import StoreError
from acc_guard._store.disk import DiskStore
from acc_guard._store.merging import change_time, restored
from acc_guard._store.shared import outbox
from acc_guard._store.shared.outbox import Place
from acc_guard._store.shared.remote import END, START, LostDataError, Remote, order

_MAX_TRIES = 30


class Exchange:
    """The caller holds the copy's lock. Nothing is taken from, or sent to, a server that has lost data."""

    def __init__(self, name: str, local: DiskStore, remote: Remote) -> None:
        self.name, self.local, self.remote = name, local, remote
        self.changed: set[str] = set()
        """The keys that have a new value here, for the views that follow them."""

    @property
    def place(self) -> Place:
        return outbox.place_of(self.local)

    def run(self, *, fetch: bool = True, afresh: bool = False, on_rules: Callable[[], None] | None = None) -> None:
        """Send, then fetch. ``on_rules`` is called once the rules are here, in a new copy long before the rest."""
        place = self.place
        if not place.cursor and on_rules:
            self.take_rules()
            on_rules()
        self.send()
        if not fetch:
            return
        # After sending, since a short process may not live to see the whole download.
        changed_keys = self.remote.changes(self.name, place.cursor) if place.cursor and not afresh else None
        if changed_keys is None or place.stale or not changed_keys.is_complete:
            self._read_all()
        elif changed_keys.cursor != place.cursor:
            self.take({})
            self._fetch(changed_keys.keys, changed_keys.cursor)

    def take_rules(self) -> None:
        for page in self.remote.pages(self.name, "rule/*"):
            self.take(page)

    def take_tombstones(self) -> None:
        if cursor := self.place.cursor:
            keys = filter(outbox.is_tombstone, self.remote.changes(self.name, cursor).keys)
            # The workspace's files are written from the records, so their tombstones must come with those.
            found = sorted(key for key in keys if not key.startswith(outbox.FILE_TOMBSTONES))
            for batch in _in_batches(found):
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
                self.local.transact(partial(outbox.note_arrived, token=token, sent=sent))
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
        place: Place,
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

    def take(self, records: Mapping[str, str | None], read_at: str = START) -> None:
        """Put records that were just read into the copy, unless their gaps are those of a server that has lost data."""
        if any(self.remote.has_lost(self.name, place) for place in {read_at, self.place.latest}):
            raise LostDataError(self.remote.server)
        if records:
            self.changed.update(self.local.transact(partial(outbox.apply_fetched, records=records)))

    def note(self, **values: str) -> None:
        self.local.transact(partial(outbox.note, **values))

    def _drop_what_was_sent(self) -> None:
        """Drop waiting changes that the server has had, as in a copy that was cloned or has gone back in time.

        The copy's receipt has then been replaced, and whatever was sent is among the server's changes since its cursor.
        """
        place = self.place
        if place.previous and not any(self.remote.has_had(self.name, each) for each in (place.previous, place.token)):
            self.take({})  # A server that has lost data lacks the receipt too.
            changed_keys = self.remote.changes(self.name, place.cursor or START)
            self.local.transact(partial(outbox.drop, keys=changed_keys.keys, previous=place.previous))

    def _fetch(self, keys: set[str], cursor: str) -> None:
        for batch in _in_batches(sorted(keys)):
            self.take(self.remote.fetch(self.name, batch), cursor)
        since = self.place.since or ("" if cursor == START else self.remote.earliest(self.name))
        self.local.transact(partial(outbox.note_fetched, cursor=cursor, since=since))

    def _read_all(self) -> None:
        latest, missing = self.remote.latest(self.name), {key for (key,) in self.local.select(outbox.SHARED_KEYS)}
        for page in self.remote.pages(self.name):
            self.take(page, latest)
            missing -= page.keys()
        self._fetch(missing, latest)


def _in_batches(keys: list[str]) -> Iterator[list[str]]:
    return (keys[start : start + outbox.BATCH] for start in range(0, len(keys), outbox.BATCH))


# Restoring a server that has lost data.

DropForgotten = Callable[[MutableMapping[str, Json], str, Json, Json | None], Json | None]
"""Given tombstones, a key, a record and the version that they have left, it returns what may stay of the record.

It adds a tombstone for a record that goes only because of another.
"""


class Tombstones:
    """Holds the tombstones of this copy and of the server. Each side's apply to the other's records, in both files."""

    def __init__(self, records: Exchange, drop_forgotten: DropForgotten) -> None:
        self.records, self._drop_forgotten = records, drop_forgotten
        self.made: dict[str, Json] = {}
        """The tombstones of records that were made from forgotten ones while those were back."""

    @cached_property
    def _known(self) -> dict[str, Json | None]:
        keys = [key for (key,) in self.records.local.select(outbox.KNOWN_KEYS) if outbox.is_tombstone(key)]
        known = self.records.local.transact(partial(outbox.as_on_server, keys=keys))
        return {key: parsed(text) for key, (text, _) in known.items()}

    @cached_property
    def here(self) -> dict[str, Json]:
        return {key: tombstone for key, tombstone in self._known.items() if tombstone}

    @cached_property
    def elsewhere(self) -> dict[str, Json]:
        """The server's tombstones that this copy does not know."""
        pages = self.records.remote.pages(self.records.name, "*/forgotten/*")
        found = {key: tombstone for page in pages for key, text in page.items() if (tombstone := parsed(text))}
        return {
            key: tombstone
            for key, tombstone in found.items()
            if key not in self._known or (key in self.here and change_time(tombstone) > change_time(self.here[key]))
        }

    def left(self, tombstones: dict[str, Json], key: str, other: str | None, text: str | None) -> str | None:
        """Return what may stay of a record. ``other`` is the version on the side that has these tombstones."""
        if not tombstones or text == other or outbox.is_tombstone(key) or (record := parsed(text)) is None:
            return text
        left = self._drop_forgotten(ChainMap(self.made, tombstones), key, record, parsed(other))
        return other if left is None else text if left == record else text_of(left)


def is_cut_off(file: Exchange, tombstones: Tombstones) -> bool:
    """Return whether the server has lost data, and nobody has restored it. If somebody has, the copy carries on."""
    if not file.local.select(outbox.IS_SET_UP):
        file.note()
    place = file.place
    if not (place.lost or file.remote.has_lost(file.name, place.latest)):
        return False
    if not place.lost:
        file.note(lost="yes")  # Once it is full again, the server would pass for one that is merely far ahead.
    # A copy that knew only a later stream, as after a second loss, says nothing of what this one holds.
    restores = [each for each in file.remote.restores(file.name, place.latest) if order(each[0]) <= order(place.latest)]
    if not restores:
        return True
    end, at = max(order(end) for _, end, _ in restores), restores[-1][2]
    # What this copy has seen later than the restoring one completes the restore. Nothing older is given.
    keys = []
    if order(place.latest) > end:
        if not file.remote.changes(file.name, place.cursor or START).is_complete:
            return True
        is_ahead = order(place.cursor) > end
        rows = file.local.select(*((outbox.KNOWN_KEYS,) if is_ahead else (outbox.SENT_AFTER, end[0])))
        keys = [key for (key,) in rows]
    if end != order(END):
        at = _send_lost(file, keys, at, tombstones)
    _resume(file, at)
    return False


def restore(file: Exchange, tombstones: Tombstones, *, keeps_server: bool) -> None:
    """Give the server what it has lost, and tell the other machines what part of the past it now has."""
    place = file.place
    at = file.remote.latest(file.name)
    if not keeps_server:
        keys = [key for (key,) in file.local.select(outbox.KNOWN_KEYS)] if place.lost else []
        at = _send_lost(file, keys, at, tombstones)
    at = file.commit({}, Place(sent=at), as_of=START)[1]
    span = (START, END) if keeps_server else (place.since or START, place.cursor or START)
    file.remote.note_restore(file.name, *span, at)
    if place.lost:
        _resume(file, at)


def _send_lost(file: Exchange, keys: list[str], at: str, tombstones: Tombstones) -> str:
    """Write each record as the copy last saw it on the server, which is now ``at`` a place. Return its new place."""
    read_to = cursor = file.place.cursor or START
    changed, unknown, made_before = set[str](), tombstones.elsewhere, set(tombstones.made)
    if tombstones.here:
        at = _forget_again(file, at, tombstones)

    def given(key: str, known: str | None, created: str | None, theirs: str | None) -> str | None:
        if known is not None and (known := tombstones.left(unknown, key, theirs, known)) is None:
            return None
        return restored(known, created, theirs, is_changed=key in changed)

    for batch in _in_batches(keys):
        since = file.remote.changes(file.name, read_to, known_until=cursor)
        changed, read_to = changed | since.keys, since.cursor
        known = file.local.transact(partial(outbox.as_on_server, keys=batch))
        at = file.commit({key: partial(given, key, *known[key]) for key in known}, Place(sent=at), as_of=cursor)[1]
    if not (made := sorted(tombstones.made.keys() - made_before)):
        return at
    # These tell each machine to clear its files. Further records may rest on theirs, so all are looked at again.
    tombstones.records.note(rewrite="yes")
    for batch in _in_batches(made):
        changes = {key: partial(_with_fields, tombstones.made[key]) for key in batch}
        at = file.commit(changes, Place(sent=at), as_of=cursor)[1]
    return _send_lost(file, keys, at, tombstones)


def _with_fields(fields: Json, text: str | None) -> str | None:
    return text_of((parsed(text) or {}) | fields)


def _forget_again(file: Exchange, at: str, tombstones: Tombstones) -> str:
    """Remove from the server what this copy knows to be forgotten, even if it never had the record itself."""
    tombstones.records.note(rewrite="yes")
    for page in file.remote.pages(file.name):
        known = file.local.transact(partial(outbox.as_on_server, keys=page))
        filters = {key: partial(tombstones.left, tombstones.here, key, known.get(key, (None,))[0]) for key in page}
        if changes := {key: change for key, change in filters.items() if change(page[key]) != page[key]}:
            at = file.commit(changes, Place(sent=at), as_of=file.place.cursor or START)[1]
    return at


def _resume(file: Exchange, at: str) -> None:
    """Resume syncing from a place. The outbox stays, and everything is read again."""
    file.note(cursor=at, since="", sent="", previous="", lost="", stale="yes")
