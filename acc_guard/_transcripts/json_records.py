"""Turns JSON Lines, or a JSON document of any size, into a series of records with their line numbers."""

import codecs
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import (
    CUT_OFF,
    DECODER,
    MAX_RECORD,
    TOO_LARGE,
    Broken,
    Opening,
    broken,
    parse,
    too_large,
)
from acc_guard._transcripts.message_lists import LIST_KEYS, WRAPPER_KEYS
from acc_guard._transcripts.messages import as_object, content_blocks
from acc_guard._transcripts.source import CHUNK, Source

PAUSE = object()
"""Comes in place of a record where the position is exact: all before it has been handed over, and nothing after."""

_RECORD_START = re.compile(rb'\{"(?:type": ?"(?:message|user|assistant)"|parentUuid"|traceSchema")')


@dataclass(slots=True)
class Position:
    """Represents a place in the decompressed text, with a checksum of all before it."""

    offset: int = 0
    line: int = 1
    crc: int = 0

    def advance(self, data: bytes) -> None:
        self.offset += len(data)
        self.crc = zlib.crc32(data, self.crc)


def line_records(
    source: Source, position: Position, *, needless: Callable[[bytes], bool] | None = None, growing: bool = False
) -> Iterator[tuple[int, Any]]:
    """Yield each line's number and value. In a ``growing`` file, a half-written last line is left for next time."""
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


# Documents, which are values that run over several lines.

_NEXT = re.compile(r"[^\s,:\ufeff]")
_STRUCTURE = re.compile(r'["\[\]{}]')
_STRING_BODY = re.compile(r'(?:[^"\\\n]++|\\.)*+', re.DOTALL)
_SCALAR_END = re.compile(r"[\s,\]}]")
_LINE_END = re.compile(rb"[\r\n]")
_OPEN_LIST = re.compile(rb'\[\s*[\[{]|\{.{0,1000}?"messages": ?\[.*,$')
_DEPTH = 3
_ABOUT = ("sessionId", "projectHash", "kind", "info")


def is_document(source: Source) -> bool:
    """Return whether the file opens with a value that runs over several lines, or is too long for one."""
    size = 4096
    while True:
        data = source.peek(size)
        head = data.removeprefix(codecs.BOM_UTF8).lstrip()
        if head[:1] not in (b"[", b"{"):
            return False
        if (end := _LINE_END.search(head)) or len(data) < size:
            break
        if size > MAX_RECORD:
            return True
        size = min(size * 4, MAX_RECORD + 1)
    first = head[: end.start() if end else None].rstrip()
    if not isinstance(value := parse(first), Broken):
        return False
    if not end and value.reason == CUT_OFF and head.startswith(b"{"):
        return False
    if value.reason == TOO_LARGE or first.endswith((b"[", b"{")) or _OPEN_LIST.match(first):
        return True
    # Otherwise it is a broken first line, unless the next one carries it on.
    return end is not None and re.match(rb'[\r\n]+(?:[ \t]|")', head[end.start() :]) is not None


def document_records(source: Source, position: Position, *, growing: bool = False) -> Iterator[tuple[int, Any]]:
    """Yield a document's records. In a ``growing`` file, a half-written document of one line is not a fault."""
    walker = _Walker(source, position)
    while walker.next():
        for line, record in walker.walk(0):
            if not (growing and isinstance(record, Broken) and record.reason == CUT_OFF and walker.line_here() == 1):
                yield line, record


def _is_session(value: object) -> bool:
    """Return whether this is a whole session of Gemini CLI or opencode."""
    messages = content_blocks(as_object(value).get("messages"))
    return bool(messages) and ("projectHash" in as_object(value) or messages[0].keys() >= {"info", "parts"})


class _Walker:
    """Hands whole values to ``json``, and steps into those that are too large or broken."""

    def __init__(self, source: Source, position: Position) -> None:
        self._source, self._position = source, position
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._text, self._at = "", 0
        self._line, self._counted = 1, 0
        self._ended = self._cut_off = False

    def next(self) -> str:
        """Return the first character of what comes next, or nothing at the end."""
        return self._find(_NEXT)

    def walk(self, depth: int) -> Iterator[tuple[int, Any]]:
        first, line = self.next(), self.line_here()
        if first == "[" and not depth:
            yield line, Opening({})
            yield from self._items(depth)
            return
        value = self._value()
        if _is_session(value):
            # It is read again, message by message, so that each has its own line.
            self._at = self._counted
            yield from self._members(depth, line, Broken(CUT_OFF), {key: value[key] for key in _ABOUT if key in value})
        elif not isinstance(value, Broken):
            yield line, value
        elif first == "[" and depth < _DEPTH:
            yield line, Opening({})
            yield from self._items(depth)
        elif first == "{" and depth < _DEPTH:
            yield from self._members(depth, line, value, {})
        else:
            self._skip()
            yield line, value

    def _items(self, depth: int) -> Iterator[tuple[int, Any]]:
        self._at += 1
        while self.next() not in ("]", ""):
            yield from self.walk(depth + 1)
        if not self.next() and not self._cut_off:
            self._cut_off = True
            yield self.line_here(), Broken(CUT_OFF)
        self._at += bool(self.next())

    def _members(self, depth: int, line: int, fault: Broken, fields: Json) -> Iterator[tuple[int, Any]]:
        self._at += 1
        opened = False
        while self.next() == '"':
            key = self._small()
            if key in LIST_KEYS and self.next() == "[" and not opened:
                opened = True
                yield line, Opening(fields)
                fields = {}
                yield from self._items(depth)
            elif not isinstance(value := self._small(), Broken) and key in (*WRAPPER_KEYS, *_ABOUT):
                fields[key] = value
        self._skip(inside=1)
        if not opened:
            self._cut_off |= fault.reason == CUT_OFF
            yield line, fault
        elif "tools" in fields:
            yield line, {"type": "tools", "tools": fields["tools"]}

    def _small(self) -> Any:
        self.next()
        if isinstance(value := self._value(), Broken):
            self._skip()
        return value

    def _value(self) -> Any:
        """Return the next value, and move past it unless it is ``Broken``."""
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
                if end < len(self._text) or self._ended:
                    self._at = end
                    return value
            except (ValueError, RecursionError) as error:
                if (fault := broken(error)).reason != CUT_OFF or self._ended:
                    return fault
            held = len(self._text) - self._at
            if held >= MAX_RECORD or too_large(self._text[self._at :]):
                return Broken(TOO_LARGE)
            self._fill(min(held // 2, MAX_RECORD - held))

    def _skip(self, inside: int = 0) -> None:
        """Move past one value of any size, or out of the one that the walker is ``inside``."""
        if not inside and self.next() not in ('"', "[", "{", ""):
            self._at += 1
            self._find(_SCALAR_END)
            return
        while found := self._find(_STRUCTURE):
            self._at += 1
            if found == '"':
                self._skip_string()
            else:
                inside += 1 if found in "[{" else -1
            if inside <= 0:
                return

    def _skip_string(self) -> None:
        while body := _STRING_BODY.match(self._text, self._at):
            self._at = body.end()
            if self._text[self._at : self._at + 1] in ('"', "\n"):
                self._at += 1
                return
            if self._ended:
                return
            self._fill()

    def _find(self, pattern: re.Pattern[str]) -> str:
        while not (found := pattern.search(self._text, self._at)):
            self._at = len(self._text)
            if self._ended:
                return ""
            self._fill()
        self._at = found.start()
        return found[0]

    def line_here(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _fill(self, size: int = 0) -> None:
        self.line_here()
        parts = [self._text[self._at :]]
        self._text, self._at, self._counted = "", 0, 0
        size = max(size, CHUNK)
        while size > 0 and not self._ended:
            data = self._source.read()
            self._position.advance(data)
            self._ended = not data
            size -= len(data)
            parts.append(self._decoder.decode(data, final=self._ended))
        self._text = "".join(parts)
