"""Remembers where the reading of a transcript stopped last time.

A mark is filed under the file's opening words, not its name, so it follows the file when that is renamed or compressed.
It is believed only if the bytes before it are still the same.
"""

import copy
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, fields, replace
from pathlib import Path

from acc_guard._failures.redact import redact
from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import Checkpoint, Entry, Exchange, Thread
from acc_guard._transcripts.json_records import Position
from acc_guard._transcripts.pairing import MAX_THREADS, Pairing, identity_digest, is_state
from acc_guard._transcripts.source import Source

Marks = Callable[[str], Json | None]

VERSION = 1

_HEAD = 4096
# The first line that tells one conversation from another: a system prompt does not.
_FIRST_DISTINCT_LINE = re.compile(rb'"(?:session|traceId|user|human|HumanMessage)"[^\r\n]*')


def usable(mark: Json | None, *numbers: str) -> Json | None:
    """Return a copy of the mark, or None if it is damaged or of another version, so that the file is read again."""
    if not isinstance(mark, dict) or mark.get("reader") != VERSION or not is_state(mark.get("threads")):
        return None
    whole = isinstance(mark.get("formats"), dict) and all(type(mark.get(name)) is int for name in numbers)
    return copy.deepcopy(mark) if whole else None


class FileMark:
    """Holds one file's mark. Making it moves the source to the place from which to go on."""

    def __init__(self, source: Source, marks: Marks | None) -> None:
        self._source = source
        self.position = Position()
        self.formats: Json = {}
        self.threads: Json = {}
        self.document = self.unchanged = False
        if not source.stamp:
            return
        head = source.peek(_HEAD)
        distinct = _FIRST_DISTINCT_LINE.search(head)
        self._key = identity_digest(
            "file", redact(head[: distinct.end() if distinct else None].decode(errors="replace"))
        )
        self._name = identity_digest(redact(str(source.path.absolute())))
        if marks:
            self._resume(marks)

    def checkpoint(self, formats: Json, threads: Json, *, document: bool, whole: bool) -> Checkpoint:
        mark = {"reader": VERSION, "name": self._name, "stamp": self._source.stamp if whole else []}
        mark |= {**asdict(self.position), "document": document}
        return Checkpoint(self._key, mark | {"formats": copy.deepcopy(formats), "threads": threads})

    def _resume(self, marks: Marks) -> None:
        names = [field.name for field in fields(Position)]
        # Files that open alike may part ways, so a second name starts from the first one's mark and keeps its own.
        own_key = identity_digest(self._key, self._name)
        if mark := usable(marks(own_key), *names):
            self._key = own_key
        elif not (mark := usable(marks(self._key), *names)):
            return
        position, document = Position(*(mark[name] for name in names)), bool(mark.get("document"))
        if mark.get("name") != self._name:
            self._key = own_key
        elif mark.get("stamp") == self._source.stamp:
            self.unchanged = True
            return
        # A document grows in its middle, so one that has changed is read from the start.
        if self._source.skip(max(position.offset, 0)) == position.crc and not (document and self._source.peek(1)):
            self.position, self.formats, self.threads = position, mark["formats"], mark["threads"]
            self.document = document
        else:
            self._source.rewind()


_CLOCKS_DIFFER = 60


class Threads:
    """Keeps the last words of the conversations that messages name, for the next run and the next file.

    Each has a mark of its own, since a log may hold any number of them, and be rotated in the middle of any.
    """

    def __init__(self, path: Path, marks: Marks | None) -> None:
        self._pairing, self._marks = Pairing(str(path)), marks
        self._folder = redact(str(path.absolute().parent))
        self._open: dict[str, Json] = {}
        """Under each mark's key, where and when the assistant last acted. The most recent comes last."""
        self._changed = set[str]()

    def add(self, entry: Entry, thread: Thread) -> Iterator[Exchange | Checkpoint]:
        key = identity_digest("thread", thread.name, "" if thread.is_unique else self._folder)
        if key not in self._open and len(self._open) >= MAX_THREADS:
            yield from self._checkpoint(oldest := next(iter(self._open)))
            self._pairing.forget(oldest)
            del self._open[oldest]
        at = int(entry.at.timestamp()) if entry.at else 0
        acted = self._open.pop(key) if key in self._open else self._recall(key, thread, at)
        if entry.kind in ("assistant", "call"):
            acted = {"opening": thread.opening, "step": thread.step, "at": at}
        self._open[key] = acted
        self._changed.add(key)
        if exchange := self._pairing.add(replace(entry, conversation=key)):
            yield exchange

    def checkpoints(self) -> Iterator[Checkpoint]:
        for key in sorted(self._changed):
            yield from self._checkpoint(key)

    def _checkpoint(self, key: str) -> Iterator[Checkpoint]:
        if key in self._changed and self._open[key]:
            mark = {"reader": VERSION, "formats": {}, "threads": self._pairing.state(key), **self._open[key]}
            yield Checkpoint(key, mark, is_position=False)
        self._changed.discard(key)

    def _recall(self, key: str, thread: Thread, at: int) -> Json:
        if not (mark := usable(self._marks(key) if self._marks else None, "step", "at")):
            return {}
        # When a file is read again, or an older one late, the stored words come after this message.
        is_further_on = mark.get("opening") == thread.opening and mark["step"] >= thread.step
        if is_further_on or 0 < at < mark["at"] - _CLOCKS_DIFFER:
            return {}
        self._pairing.restore(mark["threads"])
        return {name: mark.get(name) for name in ("opening", "step", "at")}
