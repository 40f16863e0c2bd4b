"""Gives an agent guarded copies of its function tools, those of its MCP servers included."""

import copy
import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

import agents
from agents import (
    Agent,
    FunctionTool,
    ModelBehaviorError,
    RunContextWrapper,
    ToolsToFinalOutputResult,
    ToolTimeoutError,
)
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import (
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    default_tool_error_function,
    default_tool_timeout_error_message,
    invoke_function_tool,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
    with_function_tool_failure_error_handler,
)
from agents.tool_context import ToolContext
from pydantic import BaseModel

from acc_guard._faults import fail_open
from acc_guard._guard.hosted_calls import HostedCall
from acc_guard._guard.run import Run
from acc_guard._healing.advice import cut_call
from acc_guard._healing.parameters import Arguments, Parameters, parameters_in
from acc_guard._healing.target import CallResult, HostSignal, Outcome, RawFailure
from acc_guard._healing.task import new_id
from acc_guard._healing.tool import Tool, stated_hints

if TYPE_CHECKING:
    from acc_guard.integrations.openai_agents._runner import Hooks


@dataclass(slots=True)
class _ErrorFlag:
    """Holds the ``isError`` of one MCP result, which the SDK shows only to a server's ``custom_data_extractor``."""

    context: object
    is_error: bool = False


_awaited: ContextVar[_ErrorFlag | None] = ContextVar("acc_guard_mcp_flag", default=None)


@dataclass(frozen=True, slots=True)
class _Extractor:
    """Notes the flag, and returns what the author's own extractor does."""

    theirs: Any

    def __call__(self, result: Any) -> Any:
        # A tool's body may start a run of its own, whose results are not this call's.
        if (flag := _awaited.get()) and flag.context is result.run_context:
            flag.is_error = bool(result.is_error)
        return self.theirs(result) if self.theirs else None


def _watch_error_flags(server: Any) -> None:
    """Watch a server's results. Outside a guarded call this changes nothing, so a plain ``Runner`` can share it."""
    if not isinstance(theirs := getattr(server, "custom_data_extractor", None), _Extractor):
        server.custom_data_extractor = _Extractor(theirs)


@contextmanager
def _flag_of(context: object) -> Iterator[_ErrorFlag]:
    token = _awaited.set(flag := _ErrorFlag(context))
    try:
        yield flag
    finally:
        _awaited.reset(token)


_BLOCKS = (ToolOutputText, ToolOutputImage, ToolOutputFileContent)
_BLOCK_TYPES = ("text", "image", "file")


class _ToolCall(HostedCall):
    def __init__(self, tool: FunctionTool, context: ToolContext[Any], written: str) -> None:
        hints, function = stated_hints(tool.mcp_annotations), getattr(tool, "__wrapped__", None)
        super().__init__(tool.name, written, _schema_of(tool), hints=hints, function=function)
        self.call_id, self.context = context.tool_call_id, context.context
        is_judged = callable(tool.needs_approval) or tool.tool_input_guardrails
        self.reviewed = "sometimes" if is_judged else "always" if tool.needs_approval else "never"
        self._context, self._written = context, written
        self._is_flagged = False
        # The SDK would turn each error, a timeout too, into one sentence that says nothing.
        self._bare = set_function_tool_failure_error_function(copy.copy(tool), None)
        self._bare.timeout_behavior = "raise_exception"
        if getattr(context.tool_call, "status", None) == "incomplete":
            self.mistake = cut_call(self.tool.name, set())

    async def run(self, arguments: Arguments) -> Any:
        written = self._written if arguments is self.arguments else json.dumps(arguments)
        with _flag_of(self._context) as flag:
            value = await invoke_function_tool(function_tool=self._bare, context=self._context, arguments=written)
        self._is_flagged = flag.is_error
        if _waits_for_approval(self._context):
            raise HostSignal(value)
        return value

    def stored(self, value: object) -> tuple[str, object]:
        """Store an object as the text that the model reads, unless the tool has a schema or the program gets it."""
        if isinstance(value, BaseModel) and not (_is_block(value) or _must_keep_its_form(self._bare, self._context)):
            return "value", str(value)
        return super().stored(value)

    def is_turned_away(self, error: Exception, arguments: Arguments) -> bool:
        opening = f"Invalid JSON input for tool {self.host_name}"
        return isinstance(error, ModelBehaviorError) and str(error).startswith(opening)

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        """Return the call's failure, if any. The SDK hands on an MCP server's error as plain text."""
        if self._is_flagged and outcome.error is None:
            return self.reported(outcome.value or "The MCP server reported an error.", arguments)
        failure = super().diagnose(outcome, arguments)
        if failure and failure.is_inferred:
            return replace(self.reported(failure.evidence, arguments), is_inferred=True)
        return failure


def _guarded_copy(tool: FunctionTool, run: Run, reply: str, offered: Mapping[str, FunctionTool]) -> FunctionTool:
    async def invoke(context: ToolContext[Any], written: str) -> Any:
        call = _ToolCall(tool, context, written)
        call.batch, call.reply, call.other_tools = reply, reply, offered
        call.tools = lambda: map(as_offered, offered.values())
        try:
            return await _result_of(await run.call(call), tool, context)
        except HostSignal as passing:
            return passing.signal

    # With this the SDK asks for approval of arguments that validation would change, as it does without us.
    if prepare := getattr(tool.on_invoke_tool, "prepare_arguments", None):
        invoke.__agents_prepare_arguments__ = prepare  # type: ignore[attr-defined]
    outer = set_function_tool_failure_error_function(copy.copy(tool), None)
    outer.on_invoke_tool = with_function_tool_failure_error_handler(invoke, lambda *_: None)
    outer.timeout_seconds = None
    return copy.copy(outer)  # A copy binds the handler to its tool.


def as_offered(tool: FunctionTool) -> Tool:
    return Tool(name=tool.name, parameters=parameters_in(_schema_of(tool)), hints=stated_hints(tool.mcp_annotations))


def _schema_of(tool: FunctionTool) -> Mapping[str, Any]:
    """Return a tool's schema with only what is really required. A strict schema calls every parameter so."""
    schema = tool.params_json_schema
    properties = schema.get("properties") or {}
    if not tool.strict_json_schema:
        return schema
    required = [name for name in schema.get("required", ()) if not _is_optional(properties.get(name))]
    return {**schema, "required": required}


def _waits_for_approval(context: ToolContext[Any]) -> bool:
    """Return whether an agent that serves as this tool has paused. It goes on when the same call is made again."""
    scope = get_agent_tool_state_scope(context)
    inner = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    return bool(getattr(inner, "interruptions", None))


def _is_optional(spec: object) -> bool:
    return isinstance(spec, dict) and ("default" in spec or {"type": "null"} in spec.get("anyOf", ()))


async def _result_of(call_result: CallResult, tool: FunctionTool, context: ToolContext[Any]) -> Any:
    """Return what the model reads. An author who has said what an error becomes still decides that."""
    error = call_result.outcome.error if call_result.outcome else None
    wording = resolve_function_tool_failure_error_function(tool, context)
    if call_result.escalation and call_result.outcome is None and wording is not default_tool_error_function:
        return call_result.escalation.text(with_error=False)
    if error is None:
        return call_result.text if call_result.escalation else _noted(call_result, tool, context)
    if isinstance(error, ToolTimeoutError):
        if tool.timeout_behavior != "raise_exception" and not (call_result.escalation or tool.timeout_error_function):
            return default_tool_timeout_error_message(tool_name=tool.name, timeout_seconds=error.timeout_seconds)
        wording = (
            None
            if tool.timeout_behavior == "raise_exception"
            else tool.timeout_error_function or default_tool_error_function
        )
    if wording is None:
        raise call_result.as_exception() if call_result.escalation else error
    if wording is default_tool_error_function and call_result.escalation:
        return call_result.text
    text = wording(context, error)
    text = await text if inspect.isawaitable(text) else text
    return replace(call_result, output=str(text)).text if call_result.escalation else text


def _noted(call_result: CallResult, tool: FunctionTool, context: ToolContext[Any]) -> Any:
    assert call_result.outcome is not None
    value, notes = call_result.outcome.value, "\n".join(call_result.notes)
    if not notes or _must_keep_its_form(tool, context):
        return value
    blocks = value if isinstance(value, list) else [value]
    if blocks and all(map(_is_block, blocks)):
        return [*blocks, ToolOutputText(text=notes)]
    return f"{value}\n\n{notes}"


def _must_keep_its_form(tool: FunctionTool, context: ToolContext[Any]) -> bool:
    may_be_final = getattr(context.agent, "tool_use_behavior", "run_llm_again") != "run_llm_again"
    return may_be_final or tool.output_json_schema is not None


def _is_block(value: object) -> bool:
    return isinstance(value, _BLOCKS) or (isinstance(value, dict) and value.get("type") in _BLOCK_TYPES)


# Getting between an agent and its tools, for which the SDK has no hook.

current: ContextVar["Hooks | None"] = ContextVar("acc_guard_openai_run", default=None)
_MARK = "_acc_guard_guardable"


def make_guardable(agent: Agent[Any]) -> None:
    """Prepare an agent and those that it hands over to, since a paused run may resume in any of them."""
    _watch_replies()
    waiting, seen = [agent], set()
    while waiting:
        if id(agent := waiting.pop()) not in seen:
            seen.add(id(agent))
            if not hasattr(agent, _MARK):
                kind: Any = type(agent)
                agent.__class__ = _guardable(kind)
            waiting += [each for each in map(_agent_of, agent.handoffs) if each is not None]


@cache
def _watch_replies() -> None:
    """Repair a reply's calls before the SDK looks up their tools and approvals. Each of its hooks comes too late.

    Outside a guarded run this changes nothing.
    """
    with fail_open("watching the model's replies"):
        from agents.run_internal import turn_resolution

        theirs = turn_resolution.process_model_response

        @wraps(theirs)
        def process(*args: Any, **given: Any) -> Any:
            if hooks := current.get():
                with fail_open("repairing a reply"):
                    _repair(hooks.run, given["response"].output, given["all_tools"], given["handoffs"])
            return theirs(*args, **given)

        turn_resolution.process_model_response = process


def _repair(run: Run, output: list[Any], tools: list[agents.Tool], handoffs: list[Any]) -> None:
    # A tool in one of the SDK's namespaces is called by two fields, and is left to the SDK.
    plain = {tool.name: tool for tool in tools if isinstance(tool, FunctionTool) and tool.qualified_name == tool.name}
    names = {*(getattr(tool, "qualified_name", tool.name) for tool in tools), *(each.tool_name for each in handoffs)}

    def parameters_of(name: str) -> Parameters | None:
        return parameters_in(_schema_of(plain[name])) if name in plain else None

    for call in output:
        if call.type == "function_call" and not getattr(call, "namespace", None):
            name, arguments = run.repaired(call.name, call.arguments, names, parameters_of)
            if name in plain or any(name == each.tool_name for each in handoffs):
                call.name, call.arguments = name, arguments


def _agent_of(handoff: Any) -> Agent[Any] | None:
    found = handoff if isinstance(handoff, Agent) else (getattr(handoff, "_agent_ref", None) or (lambda: None))()
    return found if isinstance(found, Agent) else None


@cache
def _guardable(kind: Any) -> Any:
    """Return a subclass that guards its tools. It has the old name, by which a saved run knows its agents.

    Outside a guarded run it changes nothing, so an agent can be shared with a plain ``Runner``.
    """

    async def get_all_tools(self: Agent[Any], run_context: RunContextWrapper[Any]) -> list[agents.Tool]:
        if hooks := current.get():
            await hooks.find_thread()  # This is the one step before an approved call runs.
            for server in self.mcp_servers:
                _watch_error_flags(server)
        return _guarded(await kind.get_all_tools(self, run_context))

    def equals(self: Agent[Any], other: object) -> bool:
        return isinstance(other, kind) and all(getattr(self, f.name) == getattr(other, f.name) for f in fields(kind))

    def as_before(self: Agent[Any], protocol: int) -> tuple[Any, ...]:
        return object.__new__, (kind,), vars(self)

    names = {
        "__eq__": equals,
        "__reduce_ex__": as_before,
        "__hash__": kind.__hash__,
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
    }
    behaviour = property(_tool_use_behavior, lambda agent, value: vars(agent).update(tool_use_behavior=value))
    members = {"get_all_tools": get_all_tools, "tool_use_behavior": behaviour, _MARK: True}
    return type(kind.__name__, (kind,), {**names, **members})


def _tool_use_behavior(agent: Agent[Any]) -> Any:
    """End a looping run. The SDK reads this after each round of calls, so no further model call is made."""
    if (hooks := current.get()) is None or hooks.run.blocker is None:
        return vars(agent)["tool_use_behavior"]
    in_words = agent.output_type in (None, str)
    return lambda *_: ToolsToFinalOutputResult(True, hooks.run.give_up(in_words=in_words))


def _guarded(tools: list[agents.Tool]) -> list[agents.Tool]:
    if (hooks := current.get()) is None:
        return tools
    offered = {tool.name: tool for tool in tools if isinstance(tool, FunctionTool)}
    if not hooks.run.is_inside_a_call:
        hooks.tools = offered
    for tool in tools:
        # An agent that serves as a tool is a part of this run.
        if isinstance(inner := getattr(tool, "_agent_instance", None), Agent):
            make_guardable(inner)
        # A tool that was fetched beforehand has a server that the agent does not list.
        if (source := getattr(tool, "_mcp_server_ref", None)) and (server := source()):
            _watch_error_flags(server)
    # The SDK lists the tools once for each reply of the model.
    reply = new_id()
    return [_guarded_copy(t, hooks.run, reply, offered) if isinstance(t, FunctionTool) else t for t in tools]
