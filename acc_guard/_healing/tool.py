"""Works out what is known about a tool, which effect a call of it has, and when two calls of it are equal."""

import dataclasses
import hashlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Any

from acc_guard._config.settings import Settings, ToolSettings
from acc_guard._failures.untrusted import leaves
from acc_guard._healing import effects
from acc_guard._healing.parameters import Arguments, Parameters
from acc_guard._records.call import Call
from acc_guard._records.effect import Effect
from acc_guard._records.failure import Failure, Reach
from acc_guard._records.fix import Fix

# MCP's wire format, its Python SDK and pydantic-ai each spell them in their own way.
_SPELLINGS = {
    "readOnlyHint": ("readOnlyHint", "read_only_hint", "read_only"),
    "idempotentHint": ("idempotentHint", "idempotent_hint", "idempotent"),
    "destructiveHint": ("destructiveHint", "destructive_hint", "destructive"),
}


def stated_hints(*annotations: object) -> dict[str, bool] | None:
    """Return a host's annotations of a tool under MCP's names. Of several mappings or objects, the later ones win."""
    stated = {
        hint: value
        for source in annotations
        if source is not None
        for hint, spellings in _SPELLINGS.items()
        for name in spellings
        if isinstance(value := _fields_of(source).get(name), bool)
    }
    return stated or None


def _fields_of(source: object) -> Mapping[str, object]:
    return source if isinstance(source, Mapping) else getattr(source, "__dict__", {})


# Comparing calls. Arguments may be huge, cyclic or not JSON at all.

IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})

_MAX_DEPTH = 12
_MAX_NODES = 200_000


def fingerprint(*values: object) -> str:
    """Return a hash that is equal for equal values. What is too large or odd to compare is equal only to itself."""
    return _Hasher().of(values)


def quick_hash(tool: str, arguments: Mapping[str, object], result: object) -> object:
    """Return a hash of a call and its result, valid in this process only. Every call takes one, so it must be cheap."""
    if type(result) is str and all_immutable(arguments):
        return hash((tool, result, *arguments.items()))
    return fingerprint(tool, arguments, result)


def all_immutable(arguments: Mapping[str, object]) -> bool:
    return IMMUTABLE.issuperset(map(type, arguments.values()))


def containers_in(arguments: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if type(value) in (dict, list, set)}


def is_used_up(arguments: Mapping[str, object]) -> bool:
    """Return whether an argument is or holds a stream, which a second run would find empty."""
    values = (value for _, value in leaves(arguments))
    return any(isinstance(value, Iterator | AsyncIterator) or hasattr(type(value), "seek") for value in values)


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


WRITING_METHODS = ("POST", "PUT", "PATCH", "DELETE")
_UNSET = ToolSettings()


@dataclass(frozen=True, slots=True)
class Fallback:
    name: str
    function: Any
    tool: "Tool"
    """What is known about the fallback as a tool of its own."""

    def effect(self, arguments: Arguments, settings: Settings) -> Effect | None:
        """Return the fallback's effect, or None if it shows no sign of its own and so does what the tool does."""
        own = self.tool
        return own.declared_effect(settings) or effects.infer(own.name, arguments, hints=own.hints)


@dataclass(frozen=True, kw_only=True, slots=True)
class Tool:
    """Holds a tool's name and parameters, with what its author and its host have declared about it."""

    name: str
    effect: Effect | None = None
    parameters: Parameters | None = None
    hints: Mapping[str, object] | None = None
    fixes: tuple[Fix, ...] = ()
    fallbacks: tuple[Fallback, ...] = ()
    narrow: Callable[[dict[str, Any]], Arguments | None] | None = None
    confirm: Callable[[Call], Any] | None = None
    key: Callable[..., Any] | tuple[str, ...] = ()
    """A function of the arguments, or the names of those that identify a write."""
    verify: Callable[..., Any] | None = None
    repeatable: bool | None = None

    def declared_effect(self, settings: Settings) -> Effect | None:
        """Return the declared effect. A key or a ``verify`` function says that the tool writes, whatever its name."""
        stated = settings.tools.get(self.name, _UNSET)
        return self.effect or stated.effect or (Effect.WRITE if self.key or self.verify or stated.key else None)

    def declarations(self, settings: Settings) -> ToolSettings:
        """Return what the decorator says of the tool, completed by what the settings say."""
        stated = settings.tools.get(self.name, _UNSET)
        repeatable = stated.repeatable if self.repeatable is None else self.repeatable
        return ToolSettings(self.declared_effect(settings), self.key or stated.key, repeatable)

    def named(self, args: tuple[Any, ...], kwargs: Arguments) -> "tuple[Tool, Arguments]":
        """Serve as the ``Source`` of a journal entry whose arguments have their names already."""
        return self, kwargs

    def essentials(self, arguments: Arguments) -> Arguments:
        return self.parameters.without_defaults(arguments) if self.parameters else arguments


@dataclass(frozen=True, slots=True)
class CallEffect:
    """Holds a call's effect, and how well that is known."""

    effect: Effect
    declared: bool = False
    assumed: bool = False
    """Nothing in the name, the arguments or the failed request says that it writes."""
    by_name: bool = False
    """Nothing but its name says that it reads."""

    def allow_another_run(self, failure: Failure, *, is_decorated: bool) -> bool:
        """Return whether the guard itself may run a tool again whose body has started.

        A tool may have any number of steps, and the error of its last says nothing about its first.
        """
        is_rejected = failure.reach is Reach.REJECTED
        if self.by_name:
            is_vouched_for = is_decorated and failure.method not in WRITING_METHODS
            return is_rejected or is_vouched_for or failure.method in ("GET", "HEAD")
        if self.effect.repeatable:
            return True
        if self.effect is Effect.DESTRUCTIVE:
            return failure.reach is not Reach.UNKNOWN  # Each run still needs `confirm`.
        return is_rejected and (self.effect is Effect.ATOMIC or (self.assumed and is_decorated))


def effect_of_call(tool: Tool, arguments: Arguments, settings: Settings, method: str | None = None) -> CallEffect:
    """Return the effect of a call. The failed request's ``method`` can show that an undeclared tool writes."""
    if declared := tool.declared_effect(settings):
        return CallEffect(declared, declared=True)
    sign, is_proven = effects.judge(tool.name, arguments, tool.hints or {})
    if sign is not None and sign.repeatable:
        return CallEffect(sign, by_name=not is_proven)
    if method == "DELETE":
        return CallEffect(Effect.DESTRUCTIVE)
    effect = sign or Effect(settings.recovery.default_effect)
    if method in WRITING_METHODS:
        return CallEffect(Effect.WRITE if effect.repeatable else effect)
    return CallEffect(effect, assumed=sign is None and not effect.repeatable)
