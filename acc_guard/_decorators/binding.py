"""Between a Python call (positions and keywords) and a tool call (arguments by name)."""

import inspect
from collections.abc import Iterator, Mapping
from inspect import Parameter, Signature
from typing import Any

from acc_guard._decorators.annotations import is_injected, resolve, schema_of
from acc_guard._healing.parameters import Arguments, Parameters

Packed = tuple[tuple[Any, ...], dict[str, Any]]

RECEIVERS = ("self", "cls")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_ANYTHING = Signature([Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)])


def signature_of(function: Any) -> Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # Some built-in functions have none.
        return _ANYTHING


def binds(signature: Signature, packed: Packed) -> bool:
    try:
        signature.bind(*packed[0], **packed[1])
    except TypeError:
        return False
    return True


class Binding:
    def __init__(self, function: Any) -> None:
        self.signature = signature_of(function)
        listed = list(self.signature.parameters.values())
        named = [p for p in listed if p.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
        annotations = {p.name: resolve(p, function) for p in named}
        self._positions = [p for p in listed if p.kind in _POSITIONAL]
        self._rest = next((f"*{p.name}" for p in listed if p.kind is Parameter.VAR_POSITIONAL), None)
        self.hidden = {name for name, annotation in annotations.items() if is_injected(name, annotation)}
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
        )

    def unpack(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The tool's own arguments, and the hidden ones. It works on an invalid call too."""
        named = {p.name: value for p, value in zip(self._positions, args, strict=False)}
        if surplus := args[len(self._positions) :]:
            named[self._rest or "*surplus"] = list(surplus)
        for name, value in kwargs.items():
            named[f"{name} (twice)" if name in named else name] = value
        own = {name: value for name, value in named.items() if name not in self.hidden}
        return own, {name: value for name, value in named.items() if name in self.hidden}

    def pack(self, arguments: Arguments, by_position: int = 0) -> Packed:
        """A Python call, with at least the first ``by_position`` arguments passed as the caller passed them."""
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
        """The call for a fallback, which may name its parameters differently or leave out some. None if none fits."""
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
                leading = list(_leading(positions[: len(positions) if rest else count], kwargs))
                yield (
                    (*(kwargs[name] for name in leading), *rest),
                    {k: v for k, v in kwargs.items() if k not in leading},
                )


def _leading(names: list[str], arguments: Arguments) -> Iterator[str]:
    for name in names:
        if name not in arguments:
            return
        yield name


def _schema_for(parameter: Parameter, annotation: Any) -> dict[str, Any]:
    schema = schema_of(annotation)
    return {"anyOf": [schema, {"type": "null"}]} if schema and parameter.default is None else schema
