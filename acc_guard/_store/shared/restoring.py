"""A server that has lost data. Copies stay as they are until a person has restored it from one of them."""

from functools import partial

from acc_guard._store.shared import outbox
from acc_guard._store.shared.exchange import Exchange, in_batches
from acc_guard._store.shared.merging import restored
from acc_guard._store.shared.outbox import START, Place, order


def is_cut_off(file: Exchange) -> bool:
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
    if order(place.latest) > end:
        if not file.remote.changes(file.name, place.cursor or START).is_complete:
            return True
        is_ahead = order(place.cursor) > end
        rows = file.local.select(*((outbox.KNOWN_KEYS,) if is_ahead else (outbox.SENT_AFTER, end[0])))
        at = _give(file, [key for (key,) in rows], at)
    _carry_on(file, at)
    return False


def restore(file: Exchange, *, keeps_server: bool) -> None:
    """Give the server what it has lost, and tell the other machines what part of the past it now has."""
    place = file.place
    keys = [key for (key,) in file.local.select(outbox.KNOWN_KEYS)] if place.lost and not keeps_server else []
    at = _give(file, keys, file.remote.latest(file.name))
    at = file.commit({}, Place(sent=at), as_of=START)[1]
    span = (START, outbox.END) if keeps_server else (place.since or START, place.cursor or START)
    file.remote.note_restore(file.name, *span, at)
    if place.lost:
        _carry_on(file, at)


def _give(file: Exchange, keys: list[str], at: str) -> str:
    """Write each record as the copy last saw it on the server, which is now ``at`` a place. Return its new place."""
    read_to = cursor = file.place.cursor or START
    changed = set[str]()
    for batch in in_batches(keys):
        news = file.remote.changes(file.name, read_to, known_until=cursor)
        changed, read_to = changed | news.keys, news.cursor
        known = file.local.transact(partial(outbox.as_on_server, keys=batch))
        changes = {key: partial(restored, *known[key], is_changed=key in changed) for key in known}
        at = file.commit(changes, Place(sent=at), as_of=cursor)[1]
    return at


def _carry_on(file: Exchange, at: str) -> None:
    """The outbox stays, and everything is read again."""
    file.note(cursor=at, since="", sent="", previous="", lost="", stale="yes")
