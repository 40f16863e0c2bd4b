"""Reading JSON Lines in flat memory, however an editor or a shell saved them."""

import codecs
import io
import json
import math
from collections.abc import Iterator
from typing import IO, Any

from acc_guard._text import encoding_of
from acc_guard._workspace.values import check_depth

MAX_LINE = 1_000_000
MAX_DEPTH = 128

_CHUNK = 65_536
# An undecodable byte becomes a NUL, which no JSON holds, so that the error can name its line.
_AS_NUL = "acc_guard.nul"
codecs.register_error(_AS_NUL, lambda error: ("\0", getattr(error, "end", 0)))


def lines(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number. Reading stops within a line that is too long to parse."""
    for number, line in enumerate(_split(stream), 1):
        # Files that were joined together have a byte-order mark at each seam.
        line = line if len(line) > MAX_LINE else line.lstrip("\ufeff")
        if line.strip() or len(line) > MAX_LINE:
            yield number, line


def parse(line: str) -> Any:
    """Raises ValueError with the cause, which never quotes the line: it may hold a secret."""
    if "\0" in line:
        raise ValueError("not UTF-8 or UTF-16 text; save the file as UTF-8")
    if len(line) > MAX_LINE:
        raise ValueError(f"longer than {MAX_LINE:,} characters")
    try:
        value = json.loads(line, parse_float=_finite, parse_constant=_finite, parse_int=_whole, object_pairs_hook=_once)
        check_depth(value, MAX_DEPTH)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg.removesuffix(' at')} at column {error.colno})") from None
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
    return value


def _split(stream: IO[bytes]) -> Iterator[str]:
    chunk = stream.read(_CHUNK)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding_of(chunk))(_AS_NUL), translate=True)
    rest = ""
    while True:
        *whole, rest = (rest + decoder.decode(chunk, final=not chunk)).split("\n")
        yield from whole
        if not chunk or len(rest) > MAX_LINE:
            yield rest
            return
        chunk = stream.read(_CHUNK)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("holds NaN or an infinite number")
    return number


def _whole(text: str) -> int:
    _finite(text)
    return int(text)


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object has the same field twice")
    return fields
