"""Turns records into JSON and back, and names the scope that each belongs to.

A record keeps the fields that it does not know in ``extra``, so that an older release never drops what a newer one
wrote. Reading checks each field's type, because SQLite does not notice a changed byte.
"""

import dataclasses
import hashlib
import json
import re
import types
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from enum import Enum
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from acc_guard._records.errors import ConfigError, RecordError

FORMAT = 1
OWNER = "owner"
"""The scope of whoever runs the program. A record that names no scope has this one."""
SCOPED = "scoped_"
"""This begins the ``record`` field outside the owner's scope, so that a release without scopes ignores the record."""

Json = dict[str, Any]
R = TypeVar("R")
_Reader = Callable[[Any], Any]
_sorted_json = json.JSONEncoder(sort_keys=True).encode


@dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
class Stored:
    """Defines the base of each stored record, and of each part of one."""

    extra: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False, compare=False)


def digest(*parts: object, length: int = 12) -> str:
    """Return a short hash of JSON values that is the same in every process."""
    return hashlib.sha256(_sorted_json(parts).encode()).hexdigest()[:length]


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode
text_of: Callable[[Json], str] = json.JSONEncoder(separators=(",", ":")).encode


def parsed(text: object, *, allow_nan: bool = False) -> Json | None:
    """Return the JSON object in a stored value, or None if it holds anything else."""
    try:
        value = (json.loads if allow_nan else _decode)(text) if isinstance(text, str) else None
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def dump(record: Any) -> Json:
    """Return a record as it is stored, with its kind and format."""
    kind, data = type(record).__name__.lower(), to_json(record)
    return {"record": SCOPED + kind if getattr(record, "scope", OWNER) != OWNER else kind, "format": FORMAT, **data}


def kind_of(data: Json) -> str:
    """Return a stored record's kind, which is the same in every scope."""
    return str(data.get("record")).removeprefix(SCOPED)


def has_newer_format(data: Json) -> bool:
    """Return whether a later release wrote this record, which must then be left as it is."""
    return type(data.get("format")) is int and data["format"] > FORMAT


def load(kind: type[R], data: Json) -> R:
    """Read a record, as far as this release understands it."""
    hint: Any = kind
    try:
        record: R = _reader(hint)({key: value for key, value in data.items() if key not in ("record", "format")})
    except (TypeError, ValueError, OverflowError) as error:
        raise RecordError(f"a stored {kind.__name__.lower()} cannot be read: {error}") from None
    return record


def load_to_change(kind: type[R], data: Json) -> R:
    """Read a record that will be written back. Raise RecordError if this release might lose part of it."""
    if data.get("format") != FORMAT:
        raise RecordError(
            f"a stored {kind.__name__.lower()} has a newer format, or none; upgrade acc-guard to change it"
        )
    return load(kind, data)


def to_json(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if value is None or isinstance(value, str | int | float | Mapping | list):
        return value
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    fields = {name: to_json(getattr(value, name)) for name in _stored_fields(value.__class__)}
    if fields.get("scope") == OWNER:
        del fields["scope"]
    return {**fields, **value.extra}


@cache
def _stored_fields(kind: Any) -> tuple[str, ...]:
    return tuple(f.name for f in dataclasses.fields(kind) if f.name != "extra" and f.metadata.get("stored", True))


@cache
def _reader(hint: Any) -> _Reader:
    """Return the function that checks a JSON value against this type and converts it."""
    origin = get_origin(hint)
    if hint is Any:
        return lambda value: value
    if origin is types.UnionType:
        present = _reader(get_args(hint)[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        item = _reader(get_args(hint)[0])
        return lambda value: tuple(map(item, _expect(value, list)))
    if origin is Mapping:
        return lambda value: _expect(value, dict)
    if hint is datetime:
        return _read_time
    if dataclasses.is_dataclass(hint):
        return _record_reader(hint)
    if issubclass(hint, Enum):
        # A newer release may add members; an enum that has UNKNOWN reads them as that.
        members = {member.value: member for member in hint}
        return lambda value: members.get(value) or members.get("unknown") or hint(value)
    return lambda value: _expect(value, int | float if hint is float else hint)


def _record_reader(kind: Any) -> _Reader:
    hints = get_type_hints(kind)
    readers = {name: _reader(hints[name]) for name in _stored_fields(kind)}

    def read(data: Any) -> Any:
        known = {name: readers[name](value) for name, value in _expect(data, dict).items() if name in readers}
        return kind(**known, extra={name: value for name, value in data.items() if name not in readers})

    return read


def _read_time(value: Any) -> datetime:
    moment = datetime.fromisoformat(value)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _expect(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"a field holds an unexpected {type(value).__name__}")
    return value


# Chinese and Japanese have no spaces, so there each character stands for a word.
_WORD = r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+"  # It is slow to compile, and most hooks never need it.


def words_in(text: str) -> list[str]:
    """Return the words in lower case, by which a forgotten text is recognised. Their digests are stored."""
    return re.findall(_WORD, text.casefold().replace("\u200c", "").replace("\u200d", ""))


# A scope says whose data a record is: a user's, a tenant's, a team's, or one conversation's.

MAX_SCOPE_LENGTH = 200
_OF_A_CONVERSATION = "~"
ANONYMOUS = _OF_A_CONVERSATION
"""This stands for each conversation's own scope, when a ``scope=`` function names nobody and no default may apply."""
UNATTRIBUTED = _OF_A_CONVERSATION + "?"
"""This holds the words of threads that may work for anyone. Only the operator reads it, and it goes with any scope."""


def scope_of_conversation(name: str) -> str:
    """Return the scope of a conversation that was given none."""
    return _OF_A_CONVERSATION + digest(name, length=24)


def is_of_conversation(scope: str) -> bool:
    return scope.startswith(_OF_A_CONVERSATION)


def checked_scope(scope: object) -> str:
    """Return a scope that a program has named. Raise ConfigError for anything else."""
    if not (isinstance(scope, str) and scope.strip() and len(scope) <= MAX_SCOPE_LENGTH):
        raise ConfigError(f"scope must be text of 1 to {MAX_SCOPE_LENGTH} characters")
    if is_of_conversation(scope):
        raise ConfigError(f"scope must not begin with {_OF_A_CONVERSATION!r}, which marks an unscoped conversation")
    return scope
