"""A function's annotations, read as a coarse JSON Schema."""

import inspect
import re
import types
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from acc_guard._healing.repair import JSON_TYPES

# By name, so that no framework is imported, and so that annotations which are only text still count.
_INJECTED = re.compile(
    r"\b(Injected\w+|ToolRuntime|RunnableConfig|RunContext(Wrapper)?|ToolContext|\w*CallbackManager\w*)\b"
)
_INJECTED_NAMES = frozenset({"run_manager", "callbacks"})


def resolve(parameter: inspect.Parameter, function: Any) -> Any:
    """One annotation at a time: a name that exists only for type checkers must not hide the others."""
    holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        return get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)["it"]
    except Exception:  # noqa: BLE001  # An annotation is arbitrary code.
        return parameter.annotation


def is_injected(name: str, annotation: Any) -> bool:
    """Whether a framework supplies this argument. It then says nothing about the call, and may hold anything."""
    if name in _INJECTED_NAMES:
        return True
    if isinstance(annotation, str):
        return bool(_INJECTED.search(annotation))
    origin = get_origin(annotation)
    if origin in (Union, types.UnionType):
        return any(is_injected(name, option) for option in get_args(annotation))
    marks = get_args(annotation) if origin is Annotated else (annotation,)
    kinds = [get_origin(mark) or (mark if isinstance(mark, type) else type(mark)) for mark in marks]
    bases = [base for kind in kinds for base in getattr(kind, "__mro__", ())]
    return any(
        _INJECTED.fullmatch(base.__name__) or (base.__name__ == "Context" and "mcp" in base.__module__)
        for base in bases
    )


def schema_of(annotation: Any) -> dict[str, Any]:
    """An empty schema, which accepts anything, for every type that JSON does not have."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return schema_of(arguments[0])
    if origin in (Union, types.UnionType):
        options = [schema_of(option) for option in arguments]
        return {"anyOf": options} if all(options) else {}
    if origin is Literal and all(type(choice) in (str, int) for choice in arguments):
        return {"enum": list(arguments), "type": sorted({JSON_TYPES[type(choice)] for choice in arguments})}
    if origin is list or (origin is Sequence and arguments != (str,)):
        return {"type": "array", "items": schema_of(arguments[0]) if arguments else {}}
    if origin is dict:
        return {"type": "object"}
    if annotation is None or annotation is type(None):
        return {"type": "null"}
    return {"type": JSON_TYPES[annotation]} if isinstance(annotation, type) and annotation in JSON_TYPES else {}
