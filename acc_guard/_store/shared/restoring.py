"""A server that has lost data. Copies stay as they are until a person has restored it from one of them."""

import json
from collections.abc import Callable, Mapping
from functools import cached_property, partial

from acc_guard._records.codec import Json
from acc_guard._store.shared import outbox
from acc_guard._store.shared.exchange import Exchange, in_batches
from acc_guard._store.shared.merging import parsed, restored, stamp_of
from acc_guard._store.shared.outbox import START, Place, order

Sift = Callable[[Mapping[str, Json], str, Json, Json | None], Json | None]
"""Given tombstones, a key, a record and the version that they have left, it returns what may stay of the record."""


class Forgotten:
    """The tombstones of this copy and of the server. Each side's apply to the other's records, in both files."""

    def __init__(self, records: Exchange, sift: Sift) -> None:
        self.records, self._sift = records, sift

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
        """The server's tombstones that this copy has not heard of."""
        pages = self.records.remote.pages(self.records.name, "*/forgotten/*")
        found = {key: tombstone for page in pages for key, text in page.items() if (tombstone := parsed(text))}
        return {
            key: tombstone
            for key, tombstone in found.items()
            if key not in self._known or (key in self.here and stamp_of(tombstone) > stamp_of(self.here[key]))
        }

    def left(self, tombstones: Mapping[str, Json], key: str, other: str | None, text: str | None) -> str | None:
        """Return what may stay of a record. ``other`` is the version on the side that has these tombstones."""
        if not tombstones or text == other or outbox.is_tombstone(key) or (record := parsed(text)) is None:
            return text
        left = self._sift(tombstones, key, record, parsed(other))
        return other if left is None else text if left == record else json.dumps(left, separators=(",", ":"))


def is_cut_off(file: Exchange, forgotten: Forgotten) -> bool:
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
    if end != order(outbox.END):
        at = _give(file, keys, at, forgotten)
    _carry_on(file, at)
    return False


def restore(file: Exchange, forgotten: Forgotten, *, keeps_server: bool) -> None:
    """Give the server what it has lost, and tell the other machines what part of the past it now has."""
    place = file.place
    at = file.remote.latest(file.name)
    if not keeps_server:
        at = _give(file, [key for (key,) in file.local.select(outbox.KNOWN_KEYS)] if place.lost else [], at, forgotten)
    at = file.commit({}, Place(sent=at), as_of=START)[1]
    span = (START, outbox.END) if keeps_server else (place.since or START, place.cursor or START)
    file.remote.note_restore(file.name, *span, at)
    if place.lost:
        _carry_on(file, at)


def _give(file: Exchange, keys: list[str], at: str, forgotten: Forgotten) -> str:
    """Write each record as the copy last saw it on the server, which is now ``at`` a place. Return its new place."""
    read_to = cursor = file.place.cursor or START
    changed, unheard = set[str](), forgotten.elsewhere
    if forgotten.here:
        at = _forget_again(file, at, forgotten)

    def given(key: str, known: str | None, born: str | None, theirs: str | None) -> str | None:
        if known is not None and (known := forgotten.left(unheard, key, theirs, known)) is None:
            return None
        return restored(known, born, theirs, is_changed=key in changed)

    for batch in in_batches(keys):
        news = file.remote.changes(file.name, read_to, known_until=cursor)
        changed, read_to = changed | news.keys, news.cursor
        known = file.local.transact(partial(outbox.as_on_server, keys=batch))
        at = file.commit({key: partial(given, key, *known[key]) for key in known}, Place(sent=at), as_of=cursor)[1]
    return at


def _forget_again(file: Exchange, at: str, forgotten: Forgotten) -> str:
    """Remove from the server what this copy knows to be forgotten, even if it never had the record itself."""
    forgotten.records.note(rewrite="yes")
    for page in file.remote.pages(file.name):
        known = file.local.transact(partial(outbox.as_on_server, keys=page))
        sifts = {key: partial(forgotten.left, forgotten.here, key, known.get(key, (None,))[0]) for key in page}
        if changes := {key: sift for key, sift in sifts.items() if sift(page[key]) != page[key]}:
            at = file.commit(changes, Place(sent=at), as_of=file.place.cursor or START)[1]
    return at


def _carry_on(file: Exchange, at: str) -> None:
    """The outbox stays, and everything is read again."""
    file.note(cursor=at, since="", sent="", previous="", lost="", stale="yes")
