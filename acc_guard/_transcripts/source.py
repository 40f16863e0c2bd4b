"""Reads a file or standard input as UTF-8 bytes, in flat memory, however it is compressed or encoded."""

import codecs
import gzip
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import IO, Any, Self

from acc_guard._records.errors import InputError
from acc_guard._text import encoding_of
from acc_guard._transcripts.entries import Listener

STDIN = Path("-")
CHUNK = 1 << 18

_GZIP = b"\x1f\x8b"
# The second opens a skippable frame, which parallel compressors put first.
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
_DAMAGED = "the compressed data is cut off or damaged"
_ZSTD_STEP = 128  # Four bytes can stand for 128 KB, so a step gives at most 4 MB.


class UnreadableFile(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{'standard input' if path == STDIN else path}: {reason}")
        self.reason = reason


def zstandard(path: Path) -> ModuleType:
    try:
        import zstandard
    except ImportError:
        raise UnreadableFile(
            path, "compressed with Zstandard; to read it, run: pip install 'acc-guard[zstd]'"
        ) from None
    return zstandard


class _Buffered:
    """Represents a stream that can be looked into, though it may be a pipe. ``read`` may give more than is asked."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._ahead = bytearray()

    @classmethod
    def of(cls, pieces: Iterator[bytes]) -> Self:
        return cls(lambda _: next(filter(None, pieces), b""))

    def peek(self, size: int) -> bytes:
        while len(self._ahead) < size and (more := self._read(min(size - len(self._ahead), CHUNK))):
            self._ahead += more
        return bytes(self._ahead[:size])

    def read(self, size: int = CHUNK) -> bytes:
        if not self._ahead:
            self._ahead += self._read(size)
        data = bytes(self._ahead[:size])
        del self._ahead[:size]
        return data


class Source:
    """Represents an open transcript. ``stamp`` is its size and time of change, or empty for a pipe."""

    def __init__(self, path: Path, listener: Listener) -> None:
        self.path = path
        self.listener = listener

    def __enter__(self) -> Self:
        try:
            self._file: IO[bytes] = sys.stdin.buffer if self.path == STDIN else self.path.open("rb")
            status = None if self.path == STDIN else os.fstat(self._file.fileno())
        except OSError as error:
            raise UnreadableFile(self.path, error.strerror or "cannot be read") from None
        except AttributeError:
            raise UnreadableFile(self.path, "is closed") from None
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
        """Return some bytes, or none at the end."""
        return self._text.read(size)

    def skip(self, size: int) -> int | None:
        """Move past so many bytes, and return their checksum, or None if the file is shorter."""
        crc = 0
        while size and (data := self.read(min(CHUNK, size))):
            crc, size = zlib.crc32(data, crc), size - len(data)
        return None if size else crc

    def rewind(self) -> None:
        self.listener.advanced(-self._file.tell())
        self._file.seek(0)
        self._start()

    def pass_over(self, line: int, reason: str) -> None:
        self.listener.passed_over(self.path, f"line {line}" if line else "", reason)

    def _start(self) -> None:
        self._text = raw = _Buffered(self._take)
        stream: Any = raw
        if raw.peek(2) == _GZIP:
            file = gzip.GzipFile(fileobj=stream, mode="rb")
            pieces = self._inflated(iter(lambda: file.read1(CHUNK), b""), EOFError, gzip.BadGzipFile, zlib.error)
            self._text = _Buffered.of(pieces)
        elif raw.peek(4) in _ZSTD:
            module = zstandard(self.path)
            self._text = _Buffered.of(self._inflated(_zstd_pieces(module, raw), EOFError, module.ZstdError))
        self.compressed = self._text is not raw
        if (encoding := encoding_of(self._text.peek(4))) != "utf-8-sig":
            decoder = codecs.getincrementaldecoder(encoding)("replace")
            self._text = _Buffered.of(decoder.decode(data).encode() for data in iter(self._text.read, b""))

    def _take(self, size: int) -> bytes:
        try:
            data = self._file.read(size)
        except OSError as error:
            raise UnreadableFile(self.path, error.strerror or "cannot be read") from None
        self.listener.advanced(len(data))
        return data

    def _inflated(self, pieces: Iterator[bytes], *faults: type[Exception]) -> Iterator[bytes]:
        """Decompress piece by piece, so that a fault loses nothing that came before it."""
        piece = None
        try:
            for piece in pieces:
                yield piece
        except faults:
            if piece is None:
                raise UnreadableFile(self.path, _DAMAGED) from None
            self.pass_over(0, f"{_DAMAGED}; the rest is skipped")


def _zstd_pieces(module: ModuleType, raw: _Buffered) -> Iterator[bytes]:
    """Decompress frame by frame, since the library's own stream takes a frame that is cut off for a whole one."""
    decompressor, frame, data = module.ZstdDecompressor(), None, b""
    while data := data or raw.read(_ZSTD_STEP):
        frame = frame or decompressor.decompressobj()
        if piece := frame.decompress(data):
            yield piece
        frame, data = (None, frame.unused_data) if frame.eof else (frame, b"")
    if frame:
        raise EOFError
