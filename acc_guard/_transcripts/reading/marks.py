"""Where reading stopped last time.

A mark is filed under the file's opening words, not its name, so it follows the file when that is renamed or
compressed. It is believed only if the bytes before it are still the same.
"""

import copy
import re
from collections.abc import Callable
from dataclasses import asdict, fields

from acc_guard._failures.redact import redact
from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import Checkpoint
from acc_guard._transcripts.reading.lines import Position
from acc_guard._transcripts.reading.pairing import digest, is_state
from acc_guard._transcripts.reading.source import Source

Marks = Callable[[str], Json | None]

VERSION = 1

_HEAD = 4096
_SMALL = 1 << 16
# The first line that tells one conversation from another: a system prompt does not.
_TELLING = re.compile(rb'"(?:session|traceId|user|human|HumanMessage)"[^\r\n]*')


def usable(mark: Json | None, *numbers: str) -> Json | None:
    """A mark of another version, or a damaged one, is as good as none: the file is read again."""
    if not isinstance(mark, dict) or mark.get("reader") != VERSION or not is_state(mark.get("threads")):
        return None
    whole = isinstance(mark.get("formats"), dict) and all(type(mark.get(name)) is int for name in numbers)
    return copy.deepcopy(mark) if whole else None


class FileMark:
    """Leaves the source at the place from which to go on."""

    def __init__(self, source: Source, marks: Marks | None) -> None:
        self._source = source
        self.position = Position()
        self.formats: Json = {}
        self.threads: Json = {}
        self.document = self.unchanged = False
        if not source.stamp:
            return
        head = source.peek(_HEAD)
        telling = _TELLING.search(head)
        self._key = digest("file", redact(head[: telling.end() if telling else None].decode(errors="replace")))
        self._name = digest(redact(str(source.path.absolute())))
        if marks:
            self._resume(marks)

    def checkpoint(self, formats: Json, threads: Json, *, document: bool, whole: bool) -> Checkpoint:
        mark = {"reader": VERSION, "name": self._name, "stamp": self._source.stamp if whole else []}
        mark |= {**asdict(self.position), "document": document}
        return Checkpoint(self._key, mark | {"formats": copy.deepcopy(formats), "threads": threads})

    def _resume(self, marks: Marks) -> None:
        names = [field.name for field in fields(Position)]
        # Files that open alike may part ways, so a second name starts from the first one's mark and keeps its own.
        own_key = digest(self._key, self._name)
        if mark := usable(marks(own_key), *names):
            self._key = own_key
        elif not (mark := usable(marks(self._key), *names)):
            return
        position = Position(*(mark[name] for name in names))
        renamed = mark.get("name") != self._name
        if renamed:
            self._key = own_key
        if mark.get("stamp") == self._source.stamp and not renamed:
            self.unchanged = True
        elif self._follows(
            position, document=bool(mark.get("document")), thorough=renamed or position.offset <= _SMALL
        ):
            self.position, self.formats, self.threads = position, mark["formats"], mark["threads"]
            self.document = bool(mark.get("document"))
        else:
            self._source.rewind()

    def _follows(self, position: Position, *, document: bool, thorough: bool) -> bool:
        source = self._source
        if not 0 <= position.tail <= position.offset:
            return False
        if source.plain and source.stamp[0] > position.offset and not (document or thorough):
            return source.checksum(position.offset - position.tail, position.offset) == position.tail_crc
        # A document grows in its middle, so one that has changed is read from the start.
        return source.checksum(0, position.offset) == position.crc and not (document and source.peek(1))
