"""A file or standard input as UTF-8 bytes, however it is compressed or encoded."""

import codecs
import gzip
import os
import re
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import IO, Any, Self

from acc_guard._records.errors import InputError
from acc_guard._text import encoding_of
from acc_guard._transcripts.entries import CUT_OFF, MAX_RECORD, TOO_LARGE, Broken, Listener, parse

# A file or standard input as UTF-8 bytes, however it is compressed or encoded.

STDIN = Path("-")
CHUNK = 1 << 18

_GZIP = b"\x1f\x8b"
# The second opens a skippable frame, which parallel compressors put first.
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
_DAMAGED = "the compressed data is cut off or damaged"
_ZSTD_STEP = 128  # Four bytes can stand for 128 KB, so a step gives at most 4 MB.


class Unreadable(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{'standard input' if path == STDIN else path}: {reason}")
        self.reason = reason


def zstandard(path: Path) -> ModuleType:
    try:
        import zstandard
    except ImportError:
        raise Unreadable(path, "compressed with Zstandard; to read it, run: pip install 'acc-guard[zstd]'") from None
    return zstandard


class _Buffered:
    """A stream that can be looked into, though it may be a pipe."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._ahead = bytearray()

    def peek(self, size: int) -> bytes:
        while len(self._ahead) < size and (more := self._read(min(size - len(self._ahead), CHUNK))):
            self._ahead += more
        return bytes(self._ahead[:size])

    def read(self, size: int = CHUNK) -> bytes:
        if not self._ahead:
            return self._read(size)
        data = bytes(self._ahead[:size])
        del self._ahead[:size]
        return data


class Source:
    """``stamp`` is a file's size and time of change, and empty for a pipe. Only a ``plain`` file can seek."""

    def __init__(self, path: Path, listener: Listener) -> None:
        self.path = path
        self.listener = listener
        self._counted = 0
        self.plain = self.compressed = False
        self._taken = 0

    def __enter__(self) -> Self:
        try:
            self._file: IO[bytes] = sys.stdin.buffer if self.path == STDIN else self.path.open("rb")
            status = None if self.path == STDIN else os.fstat(self._file.fileno())
        except OSError as error:
            raise Unreadable(self.path, error.strerror or "cannot be read") from None
        except AttributeError:
            raise Unreadable(self.path, "is closed") from None
        self.stamp = [status.st_size, status.st_mtime_ns] if status and stat.S_ISREG(status.st_mode) else []
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self.path != STDIN:
            self._file.close()

    def peek(self, size: int) -> bytes:
        return self._text.peek(size)

    def read(self, size: int = CHUNK) -> bytes:
        """Some bytes, or none at the end."""
        data = self._text.read(size)
        step = len(data) if self.plain else self._taken - self._counted
        self._counted = self._taken
        if step:
            self.listener.advanced(step)
        return data

    def checksum(self, start: int, end: int) -> int | None:
        """Of these bytes, after which reading goes on; None if the file is shorter. They do not count as read."""
        at, crc = 0, 0
        if self.plain:
            self._file.seek(at := start)
            self._text = _Buffered(self._take)
        while at < end:
            if not (data := self._text.read(min(CHUNK, end - at))):
                return None
            crc = zlib.crc32(data[max(start - at, 0) :], crc)
            at += len(data)
        self._counted = self._taken
        return crc

    def rewind(self) -> None:
        self._file.seek(0)
        self._counted = self._taken = 0
        self._start()

    def pass_over(self, line: int, reason: str) -> None:
        self.listener.passed_over(self.path, f"line {line}" if line else "", reason)

    def _start(self) -> None:
        self._text = raw = _Buffered(self._take)
        stream: Any = raw
        if raw.peek(2) == _GZIP:
            file = gzip.GzipFile(fileobj=stream, mode="rb")
            self._text = self._inflated(iter(lambda: file.read1(CHUNK), b""), EOFError, gzip.BadGzipFile, zlib.error)
        elif raw.peek(4) in _ZSTD:
            module = zstandard(self.path)
            self._text = self._inflated(_zstd_pieces(module, raw), EOFError, module.ZstdError)
        self.compressed = self._text is not raw
        if (encoding := encoding_of(self._text.peek(4))) != "utf-8-sig":
            self._text = _transcoded(self._text, encoding)
        self.plain = bool(self.stamp) and self._text is raw

    def _take(self, size: int) -> bytes:
        try:
            data = self._file.read(size)
        except OSError as error:
            raise Unreadable(self.path, error.strerror or "cannot be read") from None
        self._taken += len(data)
        return data

    def _inflated(self, pieces: Iterator[bytes], *faults: type[Exception]) -> _Buffered:
        """Piece by piece, so that a fault loses nothing that came before it."""
        ready, has_begun, has_ended = bytearray(), False, False

        def read(size: int) -> bytes:
            nonlocal has_begun, has_ended
            try:
                if not (ready or has_ended):
                    ready.extend(next(pieces, b""))
            except faults:
                if not has_begun:
                    raise Unreadable(self.path, _DAMAGED) from None
                has_ended = True
                self.pass_over(0, f"{_DAMAGED}; the rest is skipped")
            has_begun = True
            data = bytes(ready[:size])
            del ready[:size]
            return data

        return _Buffered(read)


def _zstd_pieces(module: ModuleType, raw: _Buffered) -> Iterator[bytes]:
    """The library's own stream takes a frame that is cut off for a whole one."""
    decompressor, frame, data = module.ZstdDecompressor(), None, b""
    while data := data or raw.read(_ZSTD_STEP):
        frame = frame or decompressor.decompressobj()
        if piece := frame.decompress(data):
            yield piece
        frame, data = (None, frame.unused_data) if frame.eof else (frame, b"")
    if frame:
        raise EOFError


def _transcoded(stream: _Buffered, encoding: str) -> _Buffered:
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    ready = bytearray()

    def read(size: int) -> bytes:
        while not ready and (data := stream.read(size)):
            ready.extend(decoder.decode(data).encode())
        data = bytes(ready[:size])
        del ready[:size]
        return data

    return _Buffered(read)


# JSON Lines, from a place in a file onward.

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
