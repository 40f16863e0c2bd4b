"""Reads a decorated function's signature, and checks the options of ``@self_heal`` against it at decoration."""

import inspect
import re
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import Parameter, Signature
from itertools import takewhile
from typing import Annotated, Any, ForwardRef, Literal, Union, get_args, get_origin, get_type_hints

from acc_guard._functions import signature_of
from acc_guard._guard.default import check_guard
from acc_guard._guard.guard import Guard
from acc_guard._guard.langchain_tools import hints_of, is_tool, layers_of, unwrapped
from acc_guard._healing.parameters import JSON_TYPES, Arguments, Parameters
from acc_guard._healing.tool import Fallback, Tool
from acc_guard._records.effect import Effect
from acc_guard._records.errors import ConfigError
from acc_guard._records.fix import Fix

# A function's annotations, read as a coarse JSON Schema.

# By name, so that no framework is imported, and so that annotations which are only text still count.
_INJECTED = re.compile(
    r"\b(Injected\w+|ToolRuntime|RunnableConfig|RunContext(Wrapper)?|ToolContext|\w*CallbackManager\w*)\b"
)
_INJECTED_NAMES = frozenset({"run_manager", "callbacks"})


def _resolve_annotation(parameter: inspect.Parameter, function: Any) -> Any:
    """Evaluate one annotation alone, so that a name which exists only for type checkers does not hide the others."""
    holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        return get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)["it"]
    except Exception:  # noqa: BLE001  # An annotation is arbitrary code.
        return parameter.annotation


def _is_injected(name: str, annotation: Any) -> bool:
    """Return whether a framework supplies this argument. It then says nothing about the call, and may hold anything."""
    if name in _INJECTED_NAMES:
        return True
    if isinstance(annotation, ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return bool(_INJECTED.search(annotation))
    origin = get_origin(annotation)
    if origin in (Union, types.UnionType):
        return any(_is_injected(name, option) for option in get_args(annotation))
    marks = get_args(annotation) if origin is Annotated else (annotation,)
    kinds = [get_origin(mark) or (mark if isinstance(mark, type) else type(mark)) for mark in marks]
    bases = [base for kind in kinds for base in getattr(kind, "__mro__", ())]
    return any(
        _INJECTED.fullmatch(base.__name__) or (base.__name__ == "Context" and "mcp" in base.__module__)
        for base in bases
    )


def _schema_of(annotation: Any) -> dict[str, Any]:
    """Return an annotation's schema. For a type that JSON does not have it is empty, and so accepts anything."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _schema_of(arguments[0])
    if origin in (Union, types.UnionType):
        options = [_schema_of(option) for option in arguments]
        return {"anyOf": options} if all(options) else {}
    if origin is Literal and all(type(choice) in (str, int) for choice in arguments):
        return {"enum": list(arguments), "type": sorted({JSON_TYPES[type(choice)] for choice in arguments})}
    if origin is list or (origin is Sequence and arguments != (str,)):
        return {"type": "array", "items": _schema_of(arguments[0]) if arguments else {}}
    if origin is dict:
        return {"type": "object"}
    if annotation is None or annotation is type(None):
        return {"type": "null"}
    return {"type": JSON_TYPES[annotation]} if isinstance(annotation, type) and annotation in JSON_TYPES else {}


Packed = tuple[tuple[Any, ...], dict[str, Any]]

RECEIVERS = ("self", "cls")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def binds(signature: Signature, packed: Packed) -> bool:
    try:
        signature.bind(*packed[0], **packed[1])
    except TypeError:
        return False
    return True


class Binding:
    """Converts between a Python call, with positions and keywords, and a tool call, with arguments by name."""

    def __init__(self, function: Any) -> None:
        self.signature = signature_of(function)
        listed = list(self.signature.parameters.values())
        named = [p for p in listed if p.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
        annotations = {p.name: _resolve_annotation(p, function) for p in named}
        self._positions = [p for p in listed if p.kind in _POSITIONAL]
        self._rest = next((f"*{p.name}" for p in listed if p.kind is Parameter.VAR_POSITIONAL), None)
        self.hidden = {name for name, annotation in annotations.items() if _is_injected(name, annotation)}
        self.hidden.update(p.name for p in self._positions[:1] if p.name in RECEIVERS)
        visible = [p for p in named if p.name not in self.hidden]
        properties = {p.name: _schema_for(p, annotations[p.name]) for p in visible}
        self.parameters = Parameters(
            {
                "properties": {**properties, self._rest: {}} if self._rest else properties,
                "required": [p.name for p in visible if p.default is Parameter.empty],
                "additionalProperties": any(p.kind is Parameter.VAR_KEYWORD for p in listed),
            },
            defaults={p.name: p.default for p in visible if p.default is not Parameter.empty},
            bound={k: v for layer in layers_of(function) if type(layer) is partial for k, v in layer.keywords.items()},
        )

    def unpack(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the tool's own arguments, and the hidden ones. It works on an invalid call too."""
        named = {p.name: value for p, value in zip(self._positions, args, strict=False)}
        if surplus := args[len(self._positions) :]:
            named[self._rest or "*surplus"] = list(surplus)
        for name, value in kwargs.items():
            named[f"{name} (twice)" if name in named else name] = value
        own = {name: value for name, value in named.items() if name not in self.hidden}
        return own, {name: value for name, value in named.items() if name in self.hidden}

    def pack(self, arguments: Arguments, by_position: int = 0) -> Packed:
        """Return a Python call in which at least the first ``by_position`` arguments are passed as they came."""
        kwargs = dict(arguments)
        rest = kwargs.pop(self._rest, ()) if self._rest else ()
        args = []
        for index, parameter in enumerate(self._positions):
            must = bool(rest) or parameter.kind is Parameter.POSITIONAL_ONLY
            if parameter.name in kwargs and (must or index < by_position):
                args.append(kwargs.pop(parameter.name))
            elif must and parameter.default is not Parameter.empty:
                args.append(parameter.default)
            else:
                break
        return (*args, *rest), kwargs

    def pack_for(
        self, other: Any, own: Arguments, hidden: Arguments, receiver: object, by_position: int
    ) -> Packed | None:
        """Return a call that fits a fallback, which may name its parameters differently or lack some, or else None."""
        signature = signature_of(other)
        first = next(iter(signature.parameters), None)
        head = (receiver,) if receiver is not None and first in RECEIVERS else ()
        wanted = {
            name: value for name, value in hidden.items() if name in signature.parameters and name not in RECEIVERS
        }
        options = ((head + args, {**kwargs, **wanted}) for args, kwargs in self._ways(own, signature, by_position))
        return next((packed for packed in options if binds(signature, packed)), None)

    def _ways(self, own: Arguments, signature: Signature, by_position: int) -> Iterator[Packed]:
        defaults = self.parameters.defaults
        fullest = {**{name: value for name, value in defaults.items() if name in signature.parameters}, **own}
        positions = [p.name for p in self._positions if p.name not in self.hidden]
        for arguments in (fullest, self.parameters.without_defaults(own), {**defaults, **own}):
            kwargs = dict(arguments)
            rest = kwargs.pop(self._rest, ()) if self._rest else ()
            # By name where the names agree, so that another order cannot swap two values.
            named = not rest and all(name in signature.parameters for name in kwargs)
            for count in (0 if named else by_position, 0, len(positions)):
                leading = list(takewhile(kwargs.__contains__, positions[: len(positions) if rest else count]))
                by_name = {name: value for name, value in kwargs.items() if name not in leading}
                yield (*(kwargs[name] for name in leading), *rest), by_name


def _schema_for(parameter: Parameter, annotation: Any) -> dict[str, Any]:
    schema = _schema_of(annotation)
    return {"anyOf": [schema, {"type": "null"}]} if schema and parameter.default is None else schema


# The options.

Kind = Literal["function", "coroutine", "generator", "async generator"]


@dataclass(frozen=True)
class Options:
    """Holds the options of ``@self_heal``, in its order. They have these types once they are ``checked``."""

    effect: Effect | None
    key: Callable[..., Any] | tuple[str, ...]
    verify: Callable[..., Any] | None
    repeatable: bool | None
    fixes: tuple[Fix, ...]
    fallbacks: tuple[Any, ...]
    narrow: Callable[..., Any] | None
    failed: Callable[..., Any] | None
    confirm: Callable[..., Any] | None
    on_failure: str | None
    name: str | None
    guard: Guard | None


def checked(given: Options) -> Options:
    effect, key, verify, name = given.effect, given.key, given.verify, given.name
    if effect is not None and effect not in list(Effect):
        raise ConfigError(f"self_heal: effect must be one of {', '.join(Effect)}, not {effect!r}")
    if given.on_failure not in (None, "raise", "return"):
        raise ConfigError(f'self_heal: on_failure must be "raise" or "return", not {given.on_failure!r}')
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise ConfigError("self_heal: name must be text")
    for option, function in (("narrow", given.narrow), ("failed", given.failed), ("confirm", given.confirm)):
        if function is not None and not (callable(function) and binds(signature_of(function), ((None,), {}))):
            raise ConfigError(f"self_heal: {option} must be a function of one argument")
        if option != "confirm" and function is not None and kind_of(function) != "function":
            raise ConfigError(f"self_heal: {option} must be a plain function, not a {kind_of(function)}")
    if verify is not None and not (callable(verify) and "generator" not in kind_of(verify)):
        raise ConfigError("self_heal: verify must be a function of the tool's arguments")
    if callable(key) and kind_of(key) != "function":
        raise ConfigError(f"self_heal: key must be a plain function, not a {kind_of(key)}")
    if not isinstance(given.repeatable, bool | None):
        raise ConfigError("self_heal: repeatable must be True or False")
    if effect == "read" and (key or verify):
        raise ConfigError('self_heal: key and verify are for a tool that writes, not for effect="read"')
    if given.repeatable and key:
        raise ConfigError("self_heal: a write with a key happens once, so it cannot be repeatable")
    return replace(
        given,
        effect=effect and Effect(effect),
        key=key if callable(key) else _several("key", key, lambda item: isinstance(item, str), "a parameter's name"),
        fixes=_several("fixes", given.fixes, _is_declared, "made by Fix.rename, Fix.set or Fix.drop"),
        fallbacks=_several("fallback", given.fallbacks, lambda item: callable(item) or is_tool(item), "callable"),
        guard=check_guard(given.guard),
    )


def kind_of(function: Any) -> Kind:
    function = function.__func__ if isinstance(function, classmethod | staticmethod) else function
    for candidate in (function, type(function).__call__):
        if inspect.iscoroutinefunction(candidate):
            return "coroutine"
        if inspect.isasyncgenfunction(candidate):
            return "async generator"
        if inspect.isgeneratorfunction(candidate):
            return "generator"
    return "function"


def name_of(function: Any) -> str:
    if is_tool(function):
        return function.name
    return getattr(function, "__name__", None) or getattr(core := unwrapped(function), "__name__", type(core).__name__)


def tool_for(function: Any, options: Options, tool_of: Callable[[Any], Tool | None]) -> Tool:
    """Check the options against the function. ``tool_of`` gives what a guarded fallback declares."""
    name = options.name or name_of(function)
    if kind_of(function) in ("function", "generator"):
        called = [("fallback", item) for item in options.fallbacks]
        for option, given in (("confirm", options.confirm), ("verify", options.verify), *called):
            if kind_of(given) in ("coroutine", "async generator"):
                raise ConfigError(f"self_heal: {option} is async, but `{name}` is not")
    if options.fixes or options.fallbacks or options.key or options.verify:
        binding = Binding(function)
        _check_fixes(options.fixes, binding, name)
        _check_fallbacks(options.fallbacks, binding, name)
        _check_by_name(options, binding, name)
    fallbacks: list[Fallback] = []
    for item in options.fallbacks:
        own = tool_of(item) or Tool(name=name_of(item))
        if is_tool(item):
            own = replace(own, name=item.name, hints=hints_of(item))
        fallback = Fallback(name_of(item), item, own)
        if fallback.name == "<lambda>" or any(other.name == fallback.name for other in fallbacks):
            fallback = replace(fallback, name=f"{fallback.name.strip('<>')} {len(fallbacks) + 1}")
        fallbacks.append(fallback)
    return Tool(
        name=name,
        effect=options.effect,
        key=options.key,
        verify=options.verify,
        repeatable=options.repeatable,
        fixes=options.fixes,
        fallbacks=tuple(fallbacks),
        narrow=options.narrow,
        confirm=options.confirm,
    )


def _is_declared(item: object) -> bool:
    return isinstance(item, Fix) and item.declared and not item.id


def _several(option: str, given: Any, fits: Callable[[Any], bool], what: str) -> tuple[Any, ...]:
    items = () if given is None else tuple(given) if isinstance(given, Iterable) and not fits(given) else (given,)
    if not all(map(fits, items)):
        raise ConfigError(f"self_heal: each item of {option} must be {what}")
    return items


def _check_by_name(options: Options, binding: Binding, tool: str) -> None:
    for option, given in (("key", options.key), ("verify", options.verify)):
        if callable(given):
            takes = signature_of(given).parameters.values()
            needs = [p.name for p in takes if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
            given = tuple(name for name in needs if name not in binding.hidden)
        if unknown := binding.parameters.unknown(dict.fromkeys(given or ())):
            raise ConfigError(f"self_heal: {option} needs {unknown[0]!r}, but `{tool}` has no such parameter")


def _check_fixes(fixes: Iterable[Fix], binding: Binding, tool: str) -> None:
    for change in (change for fix in fixes for change in fix.changes):
        target = change.value if change.op == "rename" else change.name
        if change.op != "drop" and binding.parameters.unknown({target: None}):
            raise ConfigError(f"self_heal: fixes: `{tool}` has no parameter {target!r}")
        if change.op == "drop" and target in binding.parameters.required:
            raise ConfigError(f"self_heal: fixes: {target!r} cannot be dropped, since `{tool}` requires it")


def _check_fallbacks(fallbacks: Iterable[Any], binding: Binding, tool: str) -> None:
    parameters = binding.parameters
    if not parameters.unknown({"": None}) or any(name.startswith("*") for name in parameters.properties):
        return  # With *args or **kwargs, only a call shows what the arguments are.
    own, hidden = {**dict.fromkeys(parameters.properties), **parameters.defaults}, dict.fromkeys(binding.hidden, ...)
    for fallback in fallbacks:
        if not is_tool(fallback) and binding.pack_for(fallback, own, hidden, ..., 0) is None:
            raise ConfigError(f"self_heal: fallback `{name_of(fallback)}` cannot take the arguments of `{tool}`")
