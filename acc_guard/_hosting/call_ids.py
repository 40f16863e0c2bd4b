"""Ids for the calls of a provider that numbers them alike in every conversation, or in every reply.

The ledger takes an id for one call: by it, it finds a conversation, replays a result and orders the look-ups.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from acc_guard._hosting.history import starts_turn
from acc_guard._records.codec import digest
from acc_guard._transcripts.entries import Entry

_NUMBERED = re.compile(r"(?:.*[\W_])?\d{1,6}|.{0,8}")


def is_numbered(id_: str) -> bool:
    """Return whether an id is like ``call_0`` or ``functions.pay:1``, and so may come again."""
    return _NUMBERED.fullmatch(id_) is not None


def distinct(id_: str, *marks: object) -> str:
    """Return a numbered id with a suffix that tells it from its namesakes, and any other id as it is."""
    return f"{id_}#{digest(*marks)}" if is_numbered(id_) else id_


def with_distinct_ids(conversation: Iterable[Entry], salt: str) -> Iterator[Entry]:
    """Tell each call apart by what a later process sees too: its turn's words, its place there, and its ``key``."""
    said, place, latest = "", 0, dict[str, str]()
    for entry in conversation:
        if starts_turn(entry):
            said, place = entry.text, 0
        elif entry.kind == "call":
            place += 1
            latest[entry.call_id] = distinct(entry.call_id, salt, said, place, entry.tool, entry.key)
        yield replace(entry, call_id=latest[entry.call_id]) if entry.call_id in latest else entry


def latest(id_: str, conversation: Iterable[Entry]) -> str | None:
    """Return the distinct id of the latest call to which the provider gave this one."""
    own = [each.call_id for each in conversation if each.kind == "call" and each.call_id.rpartition("#")[0] == id_]
    return own[-1] if own else None
