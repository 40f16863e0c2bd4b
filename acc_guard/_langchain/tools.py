"""Reading LangChain's tool objects."""

import functools
import sys
import weakref
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeGuard

from acc_guard._healing.parameters import Parameters

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

_MAX_LAYERS = 30
_parameters: "weakref.WeakKeyDictionary[type, Parameters | None]" = weakref.WeakKeyDictionary()


def is_tool(value: object) -> "TypeGuard[BaseTool]":
    base = getattr(sys.modules.get("langchain_core.tools.base"), "BaseTool", None)
    return base is not None and isinstance(value, base)


def bodies_of(tool: "BaseTool") -> dict[str, Any]:
    """The functions that do a tool's work, by attribute."""
    from langchain_core.tools import BaseTool

    functions = {name: body for name in ("func", "coroutine") if callable(body := getattr(tool, name, None))}
    # BaseTool's own _arun only runs _run in a thread.
    methods = ("_run",) if type(tool)._arun is BaseTool._arun else ("_run", "_arun")
    return functions or {name: getattr(tool, name) for name in methods}


def body_that_runs(tool: "BaseTool", *, is_async: bool) -> Any:
    bodies = bodies_of(tool)
    names = ("coroutine", "_arun", "func", "_run") if is_async else ("func", "_run")
    return next((bodies[name] for name in names if name in bodies), None)


def layers_of(function: Any) -> Iterator[Any]:
    """A function and all that it wraps, outermost first."""
    for _ in range(_MAX_LAYERS):
        if function is None:
            return
        yield function
        if type(function) is functools.partial:
            function = function.func
        else:
            function = (
                getattr(function, "__func__", None) if _is_method(function) else getattr(function, "__wrapped__", None)
            )


def core_of(function: Any) -> Any:
    *_, core = layers_of(function)
    return core


def runs(tool: "BaseTool", function: Any) -> bool:
    """Whether the function is the tool's own body, under any decorators."""
    core = core_of(function)
    return any(core_of(body) is core for body in bodies_of(tool).values())


def calling_tool(function: Any, instance: object) -> "BaseTool | None":
    """The tool that is running this function as its body. None for a helper, whose caller wants its exceptions."""
    if is_tool(instance):
        return instance if runs(instance, function) else None
    frame: FrameType | None = sys._getframe()
    for _ in range(_MAX_LAYERS):
        if frame is None:
            break
        if frame.f_code.co_name in ("_run", "_arun") and is_tool(tool := frame.f_locals.get("self")):
            return tool if runs(tool, function) else None
        frame = frame.f_back
    return None


def requested_name(messages: Sequence[Any], call_id: str) -> str | None:
    """The tool that the model asked for under this id."""
    for message in reversed(messages):
        if calls := getattr(message, "tool_calls", None):
            return next((call["name"] for call in calls if call["id"] == call_id), None)
    return None


def parameters_of(tool: "BaseTool") -> Parameters | None:
    """What the model was told that the tool takes. None when that cannot be known."""
    if tool.args_schema is None and hasattr(tool, "func"):
        return None  # A single-input tool accepts its one argument under any name.
    schema: Any = tool.tool_call_schema
    if isinstance(schema, dict):
        return Parameters(schema)
    if schema not in _parameters:
        _parameters[schema] = _from_model(schema, tool.args_schema)
    return _parameters[schema]


def _from_model(shown: Any, validating: Any) -> Parameters | None:
    try:
        schema = shown.model_json_schema() if hasattr(shown, "model_json_schema") else shown.schema()
    except Exception:  # noqa: BLE001  # Not every Python type has a JSON Schema.
        return None
    decorators = getattr(validating, "__pydantic_decorators__", None)
    fields = getattr(validating, "model_fields", {}).values()
    # Aliases and validators may give a meaning to names that the schema does not list.
    lenient = (
        getattr(validating, "model_config", {}).get("extra") == "allow"
        or any(field.validation_alias for field in fields)
        or any(check.info.mode != "after" for check in (decorators.model_validators.values() if decorators else ()))
    )
    return Parameters({**schema, "additionalProperties": True} if lenient else schema)


def _is_method(function: object) -> bool:
    return type(function).__name__ == "method"
