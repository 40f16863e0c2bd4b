"""One JSON value of a transcript, and the limits that keep its parsing small."""

import json
import re
from dataclasses import dataclass
from typing import Any

from acc_guard._records.codec import Json
from acc_guard._textfile import decode_prose

MAX_RECORD = 10_000_000
MAX_VALUES = 400_000
TOO_LARGE = f"larger than {MAX_RECORD // 1_000_000} MB or {MAX_VALUES:,} values"
CUT_OFF = "not JSON (it is cut off)"

# Not strict, since some loggers leave a tab in a string.
DECODER = json.JSONDecoder(strict=False)

_UNFINISHED = re.compile(r"(?:t(?:ru?)?|f(?:a(?:ls?)?)?|n(?:ul?)?|[-+.eE]{1,2}|\\?u[\da-fA-F]{0,4}\\?)?\s*")


@dataclass(frozen=True, slots=True)
class Broken:
    """The reason never quotes the record, which may hold a secret."""

    reason: str


@dataclass(frozen=True, slots=True)
class Opening:
    """A conversation too large to parse at once begins; its messages follow as records."""

    fields: Json


def too_large(text: str) -> bool:
    """Parsed, a small value takes twenty times its bytes, so values are counted too."""
    if len(text) <= MAX_VALUES:
        return False
    # Many commas are prose, and a number costs a fraction of an object.
    return len(text) > MAX_RECORD or text.count("{") + text.count("[") + text.count(",") // 4 > MAX_VALUES


def parse(data: bytes) -> Any:
    """The value, or Broken."""
    if len(data) > MAX_RECORD:
        return Broken(TOO_LARGE)
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = decode_prose(data)
    if too_large(text):
        return Broken(TOO_LARGE)
    try:
        # Files that were joined have a byte-order mark at each seam, and a crash can leave zeros.
        return DECODER.decode(text.lstrip("\ufeff\0"))
    except (ValueError, RecursionError) as error:
        return broken(error)


def broken(error: Exception) -> Broken:
    if isinstance(error, json.JSONDecodeError):
        if error.msg.startswith("Unterminated") or _UNFINISHED.fullmatch(error.doc, error.pos):
            return Broken(CUT_OFF)
        return Broken(f"not JSON ({error.msg.removesuffix(' at')})")
    return Broken("nested too deeply" if isinstance(error, RecursionError) else "holds a number that is too long")
