"""When two calls are the same call. Arguments may be huge, cyclic or not JSON at all."""

import dataclasses
import hashlib
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from itertools import islice

IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})

_MAX_DEPTH = 12
_MAX_NODES = 200_000


def fingerprint(*values: object) -> str:
    """Equal for equal values. What is too large or odd to compare is equal only to itself."""
    return _Hasher().of(values)


def glance(tool: str, arguments: Mapping[str, object], result: object) -> object:
    """Equal for equal calls with equal results, in this process. It is taken on every call, so it must be cheap."""
    if type(result) is str and all_immutable(arguments):
        return hash((tool, result, *arguments.items()))
    return fingerprint(tool, arguments, result)


def all_immutable(arguments: Mapping[str, object]) -> bool:
    return IMMUTABLE.issuperset(map(type, arguments.values()))


def containers_in(arguments: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if type(value) in (dict, list, set)}


def is_used_up(arguments: Mapping[str, object]) -> bool:
    """Whether an argument is or holds a stream, which a second run would find empty."""
    level: list[object] = list(arguments.values())
    for _ in range(5):
        if any(isinstance(value, Iterator | AsyncIterator) or hasattr(type(value), "seek") for value in level):
            return True
        level = [item for value in level for item in islice(_parts(value), 100)][:2000]
    return False


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple):
        return value
    is_record = dataclasses.is_dataclass(value) or hasattr(type(value), "model_fields")
    return getattr(value, "__dict__", {}).values() if is_record else ()


class _Hasher:
    def __init__(self) -> None:
        self._nodes = _MAX_NODES
        self._open: set[int] = set()

    def of(self, value: object) -> str:
        return hashlib.sha256(self._text(value, _MAX_DEPTH).encode("utf-8", "surrogatepass")).hexdigest()[:24]

    def _text(self, value: object, depth: int) -> str:
        self._nodes -= 1
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, str):
            return f"{len(value)}'{value}"
        if value is None or isinstance(value, bool):
            return repr(value)
        if isinstance(value, int) and value.bit_length() > 128:
            return hex(value)
        if isinstance(value, int | float | Decimal):
            return repr(value)
        if isinstance(value, bytes | bytearray):
            return hashlib.sha256(value).hexdigest()
        if not depth or self._nodes < 0 or id(value) in self._open:
            # What is too large to compare errs toward letting a call run.
            return f"@{id(value)}"
        self._open.add(id(value))
        try:
            return self._compound(value, depth - 1)
        except Exception:  # noqa: BLE001  # The user's own iteration or repr may raise anything.
            return f"{type(value).__name__}@{id(value)}"
        finally:
            self._open.discard(id(value))

    def _compound(self, value: object, depth: int) -> str:
        if isinstance(value, Mapping):
            pairs = (f"{self._text(key, depth)}:{self._text(item, depth)}" for key, item in value.items())
            return "{" + ",".join(sorted(pairs)) + "}"
        if isinstance(value, list | tuple | set | frozenset):
            items = [self._text(item, depth) for item in value]
            return f"{len(value)}[{','.join(sorted(items) if isinstance(value, set | frozenset) else items)}]"
        if dataclasses.is_dataclass(value):
            return self._compound(
                {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, depth
            )
        if hasattr(type(value), "model_fields"):
            # A field that nobody set may hold the time or a new id.
            given = getattr(value, "model_fields_set", ())
            fields = type(value).model_fields  # type: ignore[attr-defined]
            entries = ((name, getattr(value, name)) for name in given)
            return self._compound({k: v for k, v in entries if k not in fields or v != fields[k].default}, depth)
        if type(value).__repr__ is object.__repr__ and getattr(value, "__dict__", None):
            return type(value).__name__ + self._compound(vars(value), min(depth, 3))
        return repr(value)
