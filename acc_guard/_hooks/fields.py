"""Reading an event's fields, with an error that names the one at fault."""

from collections.abc import Mapping
from typing import Any, TypeVar

from acc_guard._errors import InputError

T = TypeVar("T")

_KINDS: dict[type, str] = {str: "text", dict: "an object"}


def field(event: Mapping[str, Any], name: str, kind: type[T]) -> T:
    if not isinstance(value := event.get(name), kind):
        raise InputError(f"standard input: the event's `{name}` must be {_KINDS[kind]}")
    return value
