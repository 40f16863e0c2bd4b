"""Reads objects that a tool made. Any of them may be huge or cyclic, or raise when it is looked at."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from acc_guard._failures.text import clip

T = TypeVar("T")

MAX_TEXT = 200_000
_MAX_NODES = 2000
_MAX_ITEMS = 200
_MAX_DEPTH = 12


def attempt(read: Callable[[], T], default: T) -> T:
    """What ``read`` returns, or the default when the foreign code behind it raises."""
    try:
        return read()
    except Exception:  # noqa: BLE001 - the fault is the object's, and the failure that we are reading matters more
        return default


def attribute(value: object, *names: str) -> Any:
    """The first of these attributes that can be read and is not None."""
    for name in names:
        try:
            found = getattr(value, name, None)
        except Exception:  # noqa: BLE001 - as in attempt
            continue
        if found is not None:
            return found
    return None


def text_of(value: object) -> str:
    """``str(value)``, bounded, with bytes decoded; empty when it cannot be had."""
    return attempt(lambda: clip(_text_of(value), MAX_TEXT), "")


def _text_of(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bytes | bytearray | memoryview):
        return _decode(value)
    # str.__str__ gives a plain copy, which sheds whatever a subclass overrides.
    return str.__str__(value if isinstance(value, str) else str(value))


def _decode(data: bytes | bytearray | memoryview) -> str:
    if len(data) > 8 * MAX_TEXT:
        data = bytes(data[: 4 * MAX_TEXT]) + bytes(data[-4 * MAX_TEXT :])
    return bytes(data).decode("utf-8", "replace")


def fields_of(value: object) -> Mapping[Any, object] | None:
    """The fields of a mapping, a named tuple, a dataclass or a pydantic model; None for anything else."""
    if isinstance(value, Mapping):
        return value
    kind = type(value)
    for declared in ("__dataclass_fields__", "__pydantic_fields__", "_fields"):
        if names := getattr(kind, declared, None):
            return {name: attribute(value, name) for name in names}
    return None


def plain(value: object) -> Any:
    """A bounded copy of the value that holds JSON types only."""
    return _plain(value, [_MAX_NODES], ())


def _plain(value: object, budget: list[int], parents: tuple[int, ...]) -> Any:
    budget[0] -= 1
    if value is None or value is True or value is False:
        return value
    if budget[0] < 0 or len(parents) > _MAX_DEPTH or id(value) in parents:
        return "..."
    return attempt(lambda: _copy(value, budget, (*parents, id(value))), "...")


def _copy(value: object, budget: list[int], parents: tuple[int, ...]) -> Any:
    if isinstance(value, int):
        return int(value) if value.bit_length() < 256 else "..."
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if (fields := fields_of(value)) is not None:
        items = islice(fields.items(), _MAX_ITEMS)
        return {text_of(name)[:200]: _plain(item, budget, parents) for name, item in items}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, budget, parents) for item in islice(value, _MAX_ITEMS)]
    text = text_of(value)
    budget[0] -= len(text) // 500
    return text


def leaves(arguments: object) -> Iterator[tuple[tuple[str, ...], object]]:
    """Each scalar in the arguments with the names that lead to it, shallowest first and bounded in number."""
    queue: list[tuple[tuple[str, ...], object]] = [((), arguments)]
    seen = set()
    for names, value in queue:
        if type(value) in (str, bytes, int, float):
            yield names, value
        elif id(value) not in seen and len(queue) < _MAX_NODES:
            seen.add(id(value))
            children = attempt(partial(_children, value), None)
            if children is None:
                yield names, value
            else:
                queue.extend(((*names, name) if name else names, child) for name, child in children)


def _children(value: object) -> list[tuple[str, object]] | None:
    if (fields := fields_of(value)) is not None:
        return [(text_of(name)[:200], child) for name, child in islice(fields.items(), _MAX_NODES)]
    if not isinstance(value, list | tuple | set | frozenset):
        return None
    items = list(islice(value, _MAX_NODES))
    # Headers and queries also come as pairs, and a command line as a flag followed by its value.
    pair = len(items) == 2
    names = (item[:200] if type(item) is str and (pair or item.startswith("--")) else "" for item in items)
    return list(zip(["", *names], items, strict=False))
