"""Reads and writes JSON in files that people and other programs write too."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

from acc_guard import _dates
from acc_guard._failures import escape
from acc_guard._failures.redact import redact
from acc_guard._memory.imports import Skip
from acc_guard._records.codec import Json
from acc_guard._records.errors import InputError

MAX_DEPTH = 64

MARKER = re.compile(r"<!--|\[\s*+/?\s*+acc-guard", re.IGNORECASE)
"""Matches what opens one of our block markers."""


def parse(text: str) -> Any:
    """Parse JSON, or raise ValueError with a cause that quotes no value. A JSONDecodeError also has the place."""
    try:
        # Not strict, since a person may type a tab or a line break into a text.
        value = json.loads(
            text, strict=False, parse_float=_finite, parse_constant=_finite, object_pairs_hook=_unique_keys
        )
        check_depth(value, MAX_DEPTH)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
    return value


def parse_file(text: str, name: str) -> Any:
    """Parse a whole file, or raise InputError with its name, the line and the cause."""
    try:
        return parse(text)
    except json.JSONDecodeError as error:
        is_cut = error.msg.startswith("Unterminated") or "}" not in text[error.pos :]
        cause = "the file is cut off" if is_cut and error.msg != "Extra data" else cause_of(error)
        raise InputError(f"{name}: line {error.lineno}: {cause}") from None
    except ValueError as error:
        raise InputError(f"{name}: {cause_of(error)}") from None


def parse_object(text: str) -> Json:
    if not isinstance(value := parse(text), dict):
        raise ValueError("not a JSON object")
    return value


def object_in(fields: Mapping[str, Any], key: str) -> Json:
    value = fields.get(key)
    return value if isinstance(value, dict) else {}


def is_object(text: str, fits: Callable[[Json], bool], signs: str) -> bool:
    """Return whether the text opens with an object that fits.

    Broken JSON counts if it matches the pattern ``signs``, so that the error can name its fault.
    """
    try:
        return text.lstrip().startswith("{") and fits(json.JSONDecoder(strict=False).raw_decode(text.lstrip())[0])
    except (ValueError, RecursionError):
        return bool(re.search(signs, text))


def check_depth(value: Any, depth: int) -> None:
    """Raise RecursionError, as the parser does, for more than ``depth`` levels of objects and lists."""
    if isinstance(value, dict | list):
        if not depth:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            check_depth(item, depth - 1)


def cause_of(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON ({error.msg.removesuffix(' at').removesuffix(' starting')} at column {error.colno})"
    return str(error).partition("; use sys")[0]


def to_text(value: Any, *, indent: int | None = None) -> str:
    """Return the value as JSON in ASCII, which a script reads in any locale, with every block marker escaped."""
    text = json.dumps(value, indent=indent, separators=(",", ": " if indent else ":"), allow_nan=False)
    return MARKER.sub(lambda match: f"\\u{ord(match[0][0]):04x}{match[0][1:]}", text)


def _finite(text: str) -> float | str:
    """Return a number, or its text for NaN and infinity, which Python writes and no record may hold."""
    return number if math.isfinite(number := float(text)) else text


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"{escape.quoted(redact(name), 60)} is given twice in one object; keep one")
    return fields


# Values as scripts write them, and as people and agents type them.

T = TypeVar("T")

_NUMBER = re.compile(r"\s*\d{1,15}(?:\.\d{1,15})?\s*")
_MAX_NUMBER = 10**15


class Fields:
    """Represents one object of the file. Each value is taken out of it, so that the unknown ones are left."""

    def __init__(self, given: Json, place: str, skipped: list[Skip]) -> None:
        self.rest = dict(given)
        self._place = place
        self._skipped = skipped

    def take(self, convert: Callable[[Any], T | None], *keys: str) -> T | None:
        """Remove these spellings of one field, and return the first usable value among them."""
        found = None
        for key in keys:
            value = self.rest.pop(key, None)
            if value is None or value == "":
                continue
            try:
                converted = convert(value)
            except ValueError as error:
                self._skipped.append(Skip(f"{self._place}.{key}", f"{error}; the value is passed over"))
            else:
                found = converted if found is None else found
        return found

    def time(self, *keys: str) -> datetime | None:
        """Take a time, and report one that had to be guessed."""
        for key in keys:
            if (found := _dates.find(str(self.rest.get(key)))) and _dates.is_guess(found.doubt):
                self._skipped.append(Skip(f"{self._place}.{key}", found.doubt))
        return self.take(_as_time, *keys)

    def inner(self, key: str, plain: str) -> "Fields":
        """Remove an object and return its fields. Any other value there counts as its field ``plain``."""
        value = self.rest.pop(key, None)
        return Fields(value if isinstance(value, dict) else {plain: value}, f"{self._place}.{key}", self._skipped)


def as_number(value: Any) -> float:
    value = float(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < _MAX_NUMBER:
        raise ValueError("not a number of 0 or more")
    return int(value) if value == int(value) else float(value)


def as_integer(value: Any) -> int:
    if not isinstance(result := as_number(value), int):
        raise ValueError("not a whole number")
    return result


def as_flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError("not true or false")
    return word in ("true", "yes", "1")


def _as_time(value: Any) -> datetime:
    # Seconds or milliseconds since 1970. A smaller number is more likely a year or a mistake.
    if isinstance(value, int | float) and (10**9 <= value < 10**10 or 10**12 <= value < 10**13):
        return datetime.fromtimestamp(value if value < 10**10 else value / 1000, UTC)
    if found := _dates.time_in(value):
        return found
    raise ValueError("not a time such as 2026-01-31T09:00:00Z")


def as_text(value: Any) -> str | None:
    if isinstance(value, list):
        return "\n".join(as_texts(value)) or None
    if isinstance(value, bool) or value in (None, {}):
        return None
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).strip() or None


def as_texts(value: Any) -> list[str]:
    return [said for item in (value if isinstance(value, list) else [value]) if (said := as_text(item))]
