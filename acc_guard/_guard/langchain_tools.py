"""Reads LangChain's tool objects, with their bodies and parameters, and what a graph knows of one call."""

import functools
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import FrameType, MethodType
from typing import TYPE_CHECKING, Any, TypeGuard, get_args

from acc_guard._cached import cached_property
from acc_guard._guard import langchain_messages, langchain_runs
from acc_guard._guard.langchain_runs import Config
from acc_guard._healing.parameters import Parameters
from acc_guard._healing.policy import Step
from acc_guard._healing.target import Listener, RawFailure, Target
from acc_guard._healing.tool import Tool, stated_hints
from acc_guard._healing.writes.conversation import Past

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


_MAX_LAYERS = 30
_MAX_WRAPPERS = 500
_INNER: dict[type, str] = {functools.partial: "func", MethodType: "__func__"}
_parameters: "weakref.WeakKeyDictionary[type, Parameters | None]" = weakref.WeakKeyDictionary()


def is_tool(value: object) -> "TypeGuard[BaseTool]":
    base = getattr(sys.modules.get("langchain_core.tools.base"), "BaseTool", None)
    return base in type(value).__mro__  # isinstance is slow on a pydantic model.


def bodies_of(tool: "BaseTool") -> dict[str, Any]:
    """Return the functions that do a tool's work, by the name of their attribute."""
    fields = vars(tool)
    if functions := {name: fields[name] for name in ("func", "coroutine") if callable(fields.get(name))}:
        return functions
    from langchain_core.tools import BaseTool

    # BaseTool's own _arun only runs _run in a thread.
    methods = ("_run",) if type(tool)._arun is BaseTool._arun else ("_run", "_arun")
    return {name: getattr(tool, name) for name in methods}


def body_that_runs(tool: "BaseTool", *, is_async: bool) -> Any:
    bodies = bodies_of(tool)
    names = ("coroutine", "_arun", "func", "_run") if is_async else ("func", "_run")
    return next((bodies[name] for name in names if name in bodies), None)


def layers_of(function: Any) -> Iterator[Any]:
    """Yield a function and all that it wraps, outermost first."""
    for _ in range(_MAX_LAYERS):
        if function is None:
            return
        yield function
        function = getattr(function, _INNER.get(type(function), "__wrapped__"), None)


def unwrapped(function: Any) -> Any:
    *_, core = layers_of(function)
    return core


def is_body_of(tool: "BaseTool", function: Any) -> bool:
    """Return whether the function is the tool's own body, under any decorators."""
    bodies = bodies_of(tool).values()
    if any(getattr(body, "__wrapped__", None) is function for body in bodies):
        return True
    return any(unwrapped(body) is unwrapped(function) for body in bodies)


def calling_tool(function: Any, instance: object) -> "BaseTool | None":
    """Return the tool that runs this function as its body. A helper has none, and its caller wants its exceptions."""
    if is_tool(instance):
        return instance if is_body_of(instance, function) else None
    frame: FrameType | None = sys._getframe()
    for _ in range(_MAX_LAYERS):
        if frame is None:
            break
        if frame.f_code.co_name in ("_run", "_arun") and is_tool(tool := frame.f_locals.get("self")):
            return tool if is_body_of(tool, function) else None
        frame = frame.f_back
    return None


def requested_call(messages: Sequence[Any], call_id: str) -> Mapping[str, Any] | None:
    """Return the call with this id from the model's latest reply."""
    for message in reversed(messages):
        if calls := getattr(message, "tool_calls", None):
            return next((call for call in calls if call["id"] == call_id), None)
    return None


def as_offered(tool: "BaseTool") -> Tool:
    return Tool(name=tool.name, parameters=parameters_of(tool), hints=hints_of(tool))


def hints_of(tool: "BaseTool") -> Mapping[str, bool] | None:
    """Return a tool's MCP annotations, which ``langchain.mcp`` nests in the metadata and its predecessor does not."""
    if not (metadata := tool.metadata):
        return None
    nested: object = metadata
    for key in ("mcp", "tool", "annotations"):
        nested = nested.get(key) if isinstance(nested, Mapping) else None
    # The other keys are the author's, and may mean anything.
    return stated_hints(nested, {key: value for key, value in metadata.items() if str(key).endswith(("Hint", "_hint"))})


def parameters_of(tool: "BaseTool") -> Parameters | None:
    """Return what the model was told that the tool takes, or None when that cannot be known."""
    if tool.args_schema is None and hasattr(tool, "func"):
        return None  # A single-input tool accepts its one argument under any name.
    # Building the model's view of the schema is slow, so look the tool's own up first.
    if isinstance(own := tool.args_schema, type) and (known := _parameters.get(own)) is not None:
        return known
    schema: Any = tool.tool_call_schema
    if isinstance(schema, dict):
        return Parameters(schema)
    key = own if isinstance(own, type) else schema
    if key not in _parameters:
        _parameters[key] = _from_model(schema, own)
    return _parameters[key]


def _from_model(shown: Any, validating: Any) -> Parameters | None:
    try:
        schema = shown.model_json_schema() if hasattr(shown, "model_json_schema") else shown.schema()
    except Exception:  # noqa: BLE001  # Not every Python type has a JSON Schema.
        return None
    lenient = {"additionalProperties": True}
    annotations = [field.annotation for field in getattr(validating, "model_fields", {}).values()]
    nested = {kind.__name__ for hint in annotations for kind in (hint, *get_args(hint)) if _is_lenient(kind)}
    defined = {name: {**spec, **lenient} if name in nested else spec for name, spec in schema.get("$defs", {}).items()}
    return Parameters({**schema, "$defs": defined, **(lenient if _is_lenient(validating) else {})})


def _is_lenient(model: Any) -> bool:
    """Return whether aliases or validators may give a meaning to names that the model's schema does not list."""
    decorators = getattr(model, "__pydantic_decorators__", None)
    return decorators is not None and (
        model.model_config.get("extra") == "allow"
        or any(field.validation_alias for field in model.model_fields.values())
        or any(check.info.mode != "after" for check in decorators.model_validators.values())
    )


class GraphCall(Target):
    """Represents a call in a LangChain run, whether the middleware or the tool's decorator has opened it."""

    keeps_replies = True
    config: Config

    @property
    def messages(self) -> Sequence[Any]:
        return langchain_runs.messages_of(self.config)

    @property
    def agent_tools(self) -> Sequence[Any] | None:
        """Return the tools of the running ToolNode, or None outside one."""
        node = _tool_node(self.config)
        return None if node is None else list(node.tools_by_name.values())

    @property
    def thread(self) -> str | None:  # type: ignore[override]
        return langchain_runs.thread_of(self.config)

    @cached_property
    def listeners(self) -> Sequence[Listener]:
        return langchain_runs.watchers_of(self.config)

    @cached_property
    def reply(self) -> str | None:
        return langchain_messages.reply_of(self.messages, self.call_id) if self.call_id else None

    def past(self) -> Past:
        return langchain_messages.past_of(self.messages)

    def offered(self) -> Iterable[Tool]:
        return map(as_offered, self.agent_tools or ())

    def known_mistake(self) -> RawFailure | None:
        return langchain_messages.cut_off_failure(self.messages, self.call_id, self.tool)

    def bypasses_approval(self, step: Step) -> bool:
        """LangChain asks before the tool node, so nothing that the guard runs inside it is ever reviewed."""
        if step.fallback:
            in_graph = "__pregel_read" in _configurable(self.config)
            return _is_agent_tool(step.fallback.function, self.agent_tools, in_graph=in_graph)
        name = self.host_name or self.tool.name
        rule = next((rules[name] for rules in _approval_rules(_tool_node(self.config)) if name in rules), None)
        if rule is None or step.action == "retry":
            return False
        # A person approved these values. A rule with a condition has not seen the repaired call at all.
        return not step.lossless or rule.get("when") is not None


def _is_agent_tool(function: Any, agent_tools: Sequence[Any] | None, *, in_graph: bool) -> bool:
    """Return whether a fallback is one of the agent's tools, which a graph may review in ways that we cannot see."""
    # `other.invoke` and a partial of it stand for the tool itself.
    owners = [getattr(layer, "__self__", layer) for layer in layers_of(function)]
    named = next((owner for owner in owners if is_tool(owner)), None)
    if agent_tools is None:
        return in_graph and named is not None
    if named is not None:
        return any(tool.name == named.name for tool in agent_tools)
    return any(is_body_of(tool, unwrapped(function)) for tool in agent_tools)


def _configurable(config: Config) -> Mapping[str, Any]:
    return config.get("configurable") or {}


def _tool_node(config: Config) -> Any:
    """Return the running ToolNode. No public API leads to it, so a test pins this path."""
    arguments = getattr(_configurable(config).get("__pregel_read_state"), "args", None)
    node = getattr(arguments[0], "bound", None) if arguments else None
    return node if hasattr(node, "tools_by_name") else None


def _approval_rules(node: Any) -> Iterator[Mapping[str, Any]]:
    """Yield the ``interrupt_on`` table of each HumanInTheLoopMiddleware among the node's composed wrappers."""
    pending: list[Any] = [getattr(node, "_wrap_tool_call", None), getattr(node, "_awrap_tool_call", None)]
    for _ in range(_MAX_WRAPPERS):
        if not pending:
            return
        wrapper = pending.pop()
        if isinstance(rules := getattr(getattr(wrapper, "__self__", None), "interrupt_on", None), Mapping):
            yield rules
        elif hasattr(wrapper, "__wrapped__"):
            pending.append(wrapper.__wrapped__)
        elif getattr(wrapper, "__name__", None) == "composed":
            pending += [cell.cell_contents for cell in wrapper.__closure__ or ()]
