"""JSON Lines, from a place in a file onward."""

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from acc_guard._transcripts.reading.records import CUT_OFF, MAX_RECORD, TOO_LARGE, Broken, parse
from acc_guard._transcripts.reading.source import Source

PAUSE = object()
"""Comes in place of a record where the position is exact: all before it has been handed over, and nothing after."""

_TAIL = 4096
_RECORD_START = re.compile(rb'\{"(?:type": ?"(?:message|user|assistant)"|parentUuid"|traceSchema")')


@dataclass(slots=True)
class Position:
    """A place in the decompressed text, with checksums of all before it and of its last ``tail`` bytes."""

    offset: int = 0
    line: int = 1
    crc: int = 0
    tail: int = 0
    tail_crc: int = 0

    def advance(self, data: bytes) -> None:
        if data:
            self.offset += len(data)
            self.crc = zlib.crc32(data, self.crc)
            # A line end alone would match in any file.
            short = len(data) < _TAIL and self.tail < 4 * _TAIL
            tail = data[-_TAIL:]
            self.tail_crc = zlib.crc32(tail, self.tail_crc if short else 0)
            self.tail = len(tail) + (self.tail if short else 0)


def records(
    source: Source, position: Position, *, needless: Callable[[bytes], bool] | None = None, growing: bool = False
) -> Iterator[tuple[int, Any]]:
    """Each line's number and value. In a ``growing`` file, a last line that is half written is left for next time."""
    rest = bytearray()
    skipping = False
    while chunk := source.read():
        # A carriage return at the very end may be half of a line end.
        cut = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if not cut:
            rest += chunk
            if skipping or len(rest) > MAX_RECORD:
                if not skipping:
                    yield position.line, Broken(TOO_LARGE)
                skipping = True
                position.advance(bytes(rest))
                rest.clear()
            continue
        rest += chunk[:cut]
        block, rest = bytes(rest), bytearray(chunk[cut:])
        lines = block.splitlines()
        if not block.isspace():
            for number, line in enumerate(lines[skipping:], position.line + skipping):
                if line and not (needless and needless(line) and not _RECORD_START.search(line, 1)):
                    yield from _values(number, line)
        skipping = False
        position.line += len(lines)
        position.advance(block)
        yield position.line, PAUSE
    last = bytes(rest)
    values = [] if skipping else list(_values(position.line, last))
    unfinished = values == [(position.line, Broken(CUT_OFF))]
    if not (unfinished and growing):
        yield from values
    if not unfinished:
        position.advance(last)


def _values(number: int, line: bytes) -> Iterator[tuple[int, Any]]:
    value = parse(line)
    if not isinstance(value, Broken):
        yield number, value
    elif line.strip(b" \t\r\0\xef\xbb\xbf"):
        yield number, value
        # A writer that crashed in a line puts its next record right behind the half.
        if (start := _RECORD_START.search(line, 1)) and not isinstance(value := parse(line[start.start() :]), Broken):
            yield number, value
