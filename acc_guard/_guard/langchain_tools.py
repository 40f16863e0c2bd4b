"""Reading LangChain's tool objects."""

import dataclasses
import functools
import json
import sys
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeGuard, get_args

from acc_guard._faults import fail_open
from acc_guard._guard.langchain_runs import Config
from acc_guard._healing.advice import STOPPED_EARLY, cut_call
from acc_guard._healing.parameters import Parameters
from acc_guard._healing.policy import Step
from acc_guard._healing.target import RawFailure
from acc_guard._healing.tool import Tool, stated_hints
from acc_guard._records.codec import digest

if TYPE_CHECKING:
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool


# The message in what a tool or a ToolNode's handler returns: finding it, replacing it, and keeping it for a repeat.


def messages_in(state: object) -> Sequence[Any]:
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return messages if isinstance(messages, list) else ()


def is_output(value: object) -> bool:
    """Return whether a tool has written its own message, or a Command, in place of a plain value."""
    base = getattr(sys.modules.get("langchain_core.messages.tool"), "ToolOutputMixin", ())
    return isinstance(value[0] if type(value) is list and value else value, base)


def message_in(result: object, call_id: str | None) -> "ToolMessage | None":
    """A tool may answer with a message, a Command that holds one, or a list of those."""
    if getattr(result, "type", None) == "tool":
        return result  # type: ignore[return-value]
    if _is_written_out(result):
        from langchain_core.messages import convert_to_messages

        return convert_to_messages([result])[0]  # type: ignore[list-item, return-value]
    parts = result if isinstance(result, list) else messages_in(getattr(result, "update", None))
    found = (message_in(part, call_id) for part in parts)
    return next((message for message in found if message and message.tool_call_id == call_id), None)


def replacing(result: Any, old: "ToolMessage", new: "ToolMessage") -> Any:
    if result is old or (_is_written_out(result) and result["tool_call_id"] == old.tool_call_id):
        return new
    if isinstance(result, list):
        return [replacing(part, old, new) for part in result]
    update = getattr(result, "update", None)
    if isinstance(update, dict) and "messages" in update:
        return dataclasses.replace(result, update={**update, "messages": replacing(update["messages"], old, new)})
    return dataclasses.replace(result, update=replacing(update, old, new)) if isinstance(update, list) else result


def stored(result: Any, call_id: str | None) -> tuple[str, object]:
    """Return the form and the data of a message, or of a Command that holds one message."""
    if (message := message_in(result, call_id)) is None:
        return "", None
    fields = {"content": message.content, "artifact": message.artifact}
    if message is result:
        return ("value", message.content) if message.artifact is None else ("message", fields)
    update = getattr(result, "update", None)
    if not isinstance(update, dict) or len(update["messages"]) != 1:
        return "", None
    others = {name: value for name, value in update.items() if name != "messages"}
    return "command", {"message": fields, "update": others, "goto": result.goto or [], "graph": result.graph}


def restored(form: str, data: Any, name: str, call_id: str) -> Any:
    """Return what ``stored`` was given, as the answer to another call. None for another host's form."""
    from langchain_core.messages import ToolMessage

    if form == "value":
        content = data if isinstance(data, str) or _is_blocks(data) else json.dumps(data, ensure_ascii=False)
        return ToolMessage(content, name=name, tool_call_id=call_id)
    if form == "message":
        return ToolMessage(**data, name=name, tool_call_id=call_id)
    if form != "command":
        return None
    from langgraph.types import Command

    update = {**data["update"], "messages": [restored("message", data["message"], name, call_id)]}
    return Command(update=update, goto=data["goto"], graph=data["graph"])


def _is_written_out(message: object) -> bool:
    """LangGraph also takes a message as a dict."""
    if not isinstance(message, dict):
        return False
    return "tool" in (message.get("role"), message.get("type")) and {"tool_call_id", "content"} <= message.keys()


def _is_blocks(content: object) -> bool:
    return isinstance(content, list) and all(isinstance(block, dict) and "type" in block for block in content)


# Reading LangChain's tool objects.

_MAX_LAYERS = 30
_parameters: "weakref.WeakKeyDictionary[type, Parameters | None]" = weakref.WeakKeyDictionary()


def is_tool(value: object) -> "TypeGuard[BaseTool]":
    base = getattr(sys.modules.get("langchain_core.tools.base"), "BaseTool", None)
    return base in type(value).__mro__  # isinstance is slow on a pydantic model.


def bodies_of(tool: "BaseTool") -> dict[str, Any]:
    """The functions that do a tool's work, by attribute."""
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
    bodies = bodies_of(tool).values()
    if any(getattr(body, "__wrapped__", None) is function for body in bodies):
        return True
    return any(core_of(body) is core_of(function) for body in bodies)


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


def requested_call(messages: Sequence[Any], call_id: str) -> Mapping[str, Any] | None:
    """The model's call with this id."""
    for message in reversed(messages):
        if calls := getattr(message, "tool_calls", None):
            return next((call for call in calls if call["id"] == call_id), None)
    return None


def as_offered(tool: "BaseTool") -> Tool:
    return Tool(name=tool.name, parameters=parameters_of(tool), hints=hints_of(tool))


def hints_of(tool: "BaseTool") -> Mapping[str, bool] | None:
    """``langchain.mcp`` nests a server's annotations in the metadata. langchain-mcp-adapters puts them at its top."""
    if not (metadata := tool.metadata):
        return None
    nested: object = metadata
    for key in ("mcp", "tool", "annotations"):
        nested = nested.get(key) if isinstance(nested, Mapping) else None
    # The other keys are the author's, and may mean anything.
    return stated_hints(nested, {key: value for key, value in metadata.items() if str(key).endswith(("Hint", "_hint"))})


def parameters_of(tool: "BaseTool") -> Parameters | None:
    """What the model was told that the tool takes. None when that cannot be known."""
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
    """Aliases and validators may give a meaning to names that the schema does not list."""
    decorators = getattr(model, "__pydantic_decorators__", None)
    return decorators is not None and (
        model.model_config.get("extra") == "allow"
        or any(field.validation_alias for field in model.model_fields.values())
        or any(check.info.mode != "after" for check in decorators.model_validators.values())
    )


def _is_method(function: object) -> bool:
    return type(function).__name__ == "method"


# Keeping the guard's own steps from going around a human approval.
# LangChain asks for approval before the tool node, so nothing that the guard runs inside it is ever reviewed.

_MAX_WRAPPERS = 500


def bypasses_approval(step: Step, tool_name: str, config: Config, tools: Sequence[Any] | None = None) -> bool:
    node = _tool_node(config)
    if step.fallback:
        tools = agent_tools(config) if tools is None else tools
        return _is_agent_tool(step.fallback.function, tools, in_graph="__pregel_read" in _configurable(config))
    rule = next((rules[tool_name] for rules in _approval_rules(node) if tool_name in rules), None)
    if rule is None or step.action == "retry":
        return False
    # A person approved these values. A rule with a condition has not seen the repaired call at all.
    return not step.lossless or rule.get("when") is not None


def agent_tools(config: Config) -> list[Any] | None:
    """Return the tools of the running ToolNode, or None outside one."""
    node = _tool_node(config)
    return None if node is None else list(node.tools_by_name.values())


def _is_agent_tool(function: Any, agent_tools: Sequence[Any] | None, *, in_graph: bool) -> bool:
    """Any graph may review any of its tools, in ways that cannot be seen from here."""
    # `other.invoke` and a partial of it stand for the tool itself.
    owners = [getattr(layer, "__self__", layer) for layer in layers_of(function)]
    named = next((owner for owner in owners if is_tool(owner)), None)
    if agent_tools is None:
        return in_graph and named is not None
    if named is not None:
        return any(tool.name == named.name for tool in agent_tools)
    return any(runs(tool, core_of(function)) for tool in agent_tools)


def _configurable(config: Config) -> Mapping[str, Any]:
    return config.get("configurable") or {}


def _tool_node(config: Config) -> Any:
    """The running ToolNode. No public API leads to it, so a test pins this path."""
    arguments = getattr(_configurable(config).get("__pregel_read_state"), "args", None)
    node = getattr(arguments[0], "bound", None) if arguments else None
    return node if hasattr(node, "tools_by_name") else None


def _approval_rules(node: Any) -> Iterator[Mapping[str, Any]]:
    """The ``interrupt_on`` table of each HumanInTheLoopMiddleware among the node's composed wrappers."""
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


# Telling a call whose arguments were cut off from a whole one.
# LangChain closes the open brackets of a streamed call and drops the text that arrived, so `{"amount": 4` looks like a
# whole call for 4. A missing finish reason proves nothing, since some providers never send one. The text of the chunks
# does, and only a callback sees it.

# In response_metadata, so that a run which resumes in another process still knows.
_CUT = "acc_guard_cut_calls"
_MAX_STREAMS = 1000
_cut_lately: deque[str] = deque(maxlen=100)
"""Whoever calls ``model.stream`` joins the chunks into a message of their own, which cannot be marked."""


def trouble_with(messages: Sequence[Any], call_id: str | None, tool: Tool) -> RawFailure | None:
    """The reason not to run this call of the latest reply, if its arguments may be cut off."""
    reply = next((message for message in reversed(messages) if getattr(message, "tool_calls", None)), None)
    call = next((call for call in reply.tool_calls if call["id"] == call_id), None) if reply else None
    if reply is None or call is None or (tool.parameters and not tool.parameters.properties):
        return None
    reasons, marked = finish_reasons(reply), reply.response_metadata.get(_CUT) or tuple(_cut_lately)
    was_stopped = reasons & STOPPED_EARLY and call is reply.tool_calls[-1] and not reply.invalid_tool_calls
    return cut_call(tool.name, reasons) if was_stopped or (marked and _fingerprint(call) in marked) else None


def finish_reasons(reply: Any) -> set[str]:
    metadata = reply.response_metadata
    details = metadata.get("incomplete_details")
    reasons = [metadata.get(key) for key in ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")]
    reasons.append(details.get("reason") if isinstance(details, Mapping) else None)
    return {str(reason).lower() for reason in reasons if reason}


def watch_streams() -> None:
    """From now on, read the calls that models stream in this process. Without LangChain this does nothing."""
    if "langchain_core" in sys.modules:
        with fail_open("watching streamed calls"):
            _register()


@cache
def _register() -> None:
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.tracers.context import register_configure_hook

    class StreamReader(BaseCallbackHandler):
        run_inline = ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

        def __init__(self) -> None:
            self._chunks: dict[object, list[Any]] = {}

        def on_chat_model_start(self, *_: Any, **__: Any) -> None:
            """Without this method LangChain would turn the whole prompt into text for ``on_llm_start``."""

        def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: object, **_: Any) -> None:
            if getattr(message := getattr(chunk, "message", None), "tool_call_chunks", None):
                self._chunks.setdefault(run_id, []).append(message)
                if len(self._chunks) > _MAX_STREAMS:  # A cancelled stream may report no end.
                    self._chunks.pop(next(iter(self._chunks)), None)

        def on_llm_error(self, error: BaseException, *, run_id: object, **_: Any) -> None:
            self._chunks.pop(run_id, None)

        def on_llm_end(self, response: Any, *, run_id: object, **_: Any) -> None:
            if (chunks := self._chunks.pop(run_id, None)) or _cut_lately:
                with fail_open("reading a streamed call"):
                    for generations in response.generations:
                        for generation in generations:
                            _mark(getattr(generation, "message", None), chunks)

    # A hook reaches the model of a hand-built graph too, which no middleware wraps.
    reader = StreamReader()
    register_configure_hook(ContextVar("acc_guard_stream_reader", default=reader), inheritable=False)


def _mark(reply: Any, chunks: list[Any] | None) -> None:
    for call in getattr(reply, "tool_calls", ()):
        with suppress(ValueError):
            _cut_lately.remove(_fingerprint(call))
    if reply is None or not chunks:
        return
    joined, has_ended = chunks[0] + chunks[1:], bool(finish_reasons(reply) - {"in_progress"})
    texts = {chunk["id"]: chunk["args"] or "" for chunk in joined.tool_call_chunks}
    # A call with no text is one without arguments, unless the stream stopped there without a word.
    cut = [
        _fingerprint(call)
        for call in joined.tool_calls
        if not _is_whole(texts[call["id"]] or ("{}" if has_ended or call is not joined.tool_calls[-1] else ""))
    ]
    if cut:
        reply.response_metadata[_CUT] = cut
        if hasattr(reply, "tool_call_chunks"):
            _cut_lately.extend(cut)


def _is_whole(text: str) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(text.lstrip())
    except ValueError:
        return False
    return True


def _fingerprint(call: Mapping[str, Any]) -> str:
    """A call that a person has edited since is another one, and runs."""
    return digest(call["id"], call["name"], json.dumps(call["args"], sort_keys=True, default=str))
