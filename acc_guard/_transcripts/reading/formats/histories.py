"""Knowing a record that repeats an earlier one and goes on from it, as each line of a request log does."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from acc_guard._records.codec import Json
from acc_guard._transcripts.reading.formats import messages

MAX_OPEN = 10_000
_MAX_PASSED = 1000


class Start(NamedTuple):
    """How a conversation began."""

    number: int
    salt: str
    """What sets its messages apart from equal ones in other conversations."""


def checksums(thread: str, chat: Iterable[tuple[str, Json, str]]) -> Iterator[str]:
    """Of the chat up to each message, which is given as its role, its fields and what else identifies it.

    Only what is read of a message counts, since a reply loses fields when it is sent back.
    """
    crc, adler, calls = zlib.crc32(thread.encode(errors="replace")), 1, messages.Calls()
    for count, (role, message, identity) in enumerate(chat, 1):
        with suppress(RecursionError):
            data = ascii([identity, *messages.entries(role, message, dict, calls, brief=False)]).encode()  # type: ignore[arg-type]
            crc, adler = zlib.crc32(data, crc), zlib.adler32(data, adler)
        yield f"{count}-{crc:08x}{adler:08x}"


class Histories:
    def __init__(self, state: Json) -> None:
        self._state = state

    def place(self, sums: list[str], new: Start, *, is_named: bool) -> tuple[Start, int]:
        """The record's conversation, and how many of its messages that has had already.

        Without a thread's name, a record that is equal to another may be another user's.
        """
        ends, passed = self._table("ends"), self._table("passed")
        start, known = new, 0
        for count in range(len(sums) - (not is_named), 0, -1):
            if starts := ends.get(checksum := sums[count - 1]):
                start, known = Start(*starts.pop(0)), count
                if not starts:
                    del ends[checksum]
                _put(passed, checksum, start.salt, _MAX_PASSED)
                break
            if checksum in passed:
                # A retry or an edit: a conversation of its own, in which the repeated messages keep their identity.
                start = Start(new.number, passed[checksum])
                break
        if sums:
            _put(ends, sums[-1], [*ends.get(sums[-1], ())[-99:], list(start)], MAX_OPEN)
        return start, known

    def _table(self, key: str) -> Json:
        if not isinstance(self._state.get(key), dict):
            self._state[key] = {}
        table: Json = self._state[key]
        return table


def _put(table: Json, key: str, value: object, bound: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > bound:
        del table[next(iter(table))]
