"""Finds an image's width, and notices a cut file, by walking its structure to the end.

No pixel is decoded, and trailing bytes are allowed.
"""

import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from acc_guard._checks.delivery.artifact import Artifact, Unfit

_MAX_PARTS = 1_000_000
_CHUNK = 1 << 20
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_ORIENTATION = 0x0112


def _bounded_parts() -> Iterator[int]:
    yield from range(_MAX_PARTS)
    raise Unfit("too_large", f"the image has more than {_MAX_PARTS:,} parts")


def _png_width(image: Artifact) -> int:
    position, seen = 8, set[bytes]()
    for _ in _bounded_parts():
        length, kind, _ = struct.unpack(">I4sI", image.exactly(position, 12))
        if not kind.isalpha():
            raise Unfit("cut_short", "the PNG's data breaks off")
        if kind == b"IEND":
            break
        seen |= {kind} & {b"IHDR", b"IDAT"}
        position += 12 + length
    if len(seen) < 2:
        raise Unfit("malformed", "the PNG holds no picture")
    return int.from_bytes(image.exactly(16, 4))


def _jpeg_width(image: Artifact) -> int:
    """Return the width. Segments are skipped, since a thumbnail inside one has a size and an end mark of its own."""
    position, size, turned = 2, None, False
    for _ in _bounded_parts():
        lead, marker, length = struct.unpack(">BBH", image.exactly(position, 4))
        if lead != 0xFF or marker in (0xFF, 0):  # Padding, which decoders skip.
            position += 1
            continue
        if marker == 0xDA:
            break
        if marker in _JPEG_FRAMES:
            size = struct.unpack(">HH", image.exactly(position + 5, 4))
        elif marker == 0xE1:
            turned = turned or _is_turned(image.read(position + 4, length))
        position += 2 + length
    if size is None:
        raise Unfit("malformed", "the JPEG holds no picture")
    if not any(b"\xff\xd9" in image.read(start, _CHUNK + 1) for start in range(position, image.size, _CHUNK)):
        raise Unfit("cut_short", "the JPEG has no end mark")
    return int(size[0 if turned else 1])


def _is_turned(segment: bytes) -> bool:
    """Return whether EXIF has viewers show the picture on its side."""
    if not segment.startswith(b"Exif\0\0"):
        return False
    tiff = segment[6:]
    order: Literal["little", "big"] = "little" if tiff.startswith(b"II") else "big"

    def number(start: int, length: int = 2) -> int:
        return int.from_bytes(tiff[start : start + length], order)

    table = number(4, 4)
    entries = range(table + 2, min(table + 2 + 12 * number(table), len(tiff)), 12)
    return any(number(entry) == _ORIENTATION and 5 <= number(entry + 8) <= 8 for entry in entries)


def _gif_width(image: Artifact) -> int:
    width, _, flags = struct.unpack("<HHB", image.exactly(6, 5))
    position, in_data = 13 + _palette_size(flags), False
    for _ in _bounded_parts():
        byte = image.exactly(position, 1)[0]
        if in_data:
            position, in_data = position + 1 + byte, byte != 0
        elif byte == 0x3B:
            break
        elif byte == 0x21:
            position, in_data = position + 2, True
        elif byte == 0x2C:
            position, in_data = position + 11 + _palette_size(image.exactly(position + 9, 1)[0]), True
        else:  # Padding, which decoders skip.
            position += 1
    return int(width)


def _palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0


def _webp_width(image: Artifact) -> int:
    head = image.exactly(0, 25) + image.read(25, 5)
    if image.size < 8 + int.from_bytes(head[4:8], "little"):
        raise Unfit("cut_short", "the WebP is shorter than its header says")
    match head[12:16]:
        case b"VP8 ":
            return int.from_bytes(head[26:28], "little") & 0x3FFF
        case b"VP8L":
            return (int.from_bytes(head[21:23], "little") & 0x3FFF) + 1
        case b"VP8X":
            return int.from_bytes(head[24:27], "little") + 1
    raise Unfit("malformed", "the WebP holds no picture")


WIDTH_READERS: Mapping[str, Callable[[Artifact], int]] = {
    "PNG": _png_width,
    "JPEG": _jpeg_width,
    "GIF": _gif_width,
    "WebP": _webp_width,
}
"""Each reader raises Unfit for an image that is not whole."""
