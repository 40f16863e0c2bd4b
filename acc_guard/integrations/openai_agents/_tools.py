"""Guarded copies of an agent's function tools, those of its MCP servers included."""

import copy
import inspect
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agents import FunctionTool, ModelBehaviorError, ToolTimeoutError
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import (
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    default_tool_error_function,
    invoke_function_tool,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
    with_function_tool_failure_error_handler,
)
from agents.tool_context import ToolContext
from pydantic import BaseModel

from acc_guard._healing.cut_off import cut_call
from acc_guard._healing.hints import stated_hints
from acc_guard._healing.outcome import Ending, Outcome, Passing, Trouble
from acc_guard._healing.parameters import Arguments, parameters_in
from acc_guard._healing.tool import Tool
from acc_guard._hosting.run import Run
from acc_guard._hosting.target import HostedCall
from acc_guard.integrations.openai_agents import _mcp

_BLOCKS = (ToolOutputText, ToolOutputImage, ToolOutputFileContent)
_BLOCK_TYPES = ("text", "image", "file")


class _ToolCall(HostedCall):
    def __init__(self, tool: FunctionTool, context: ToolContext[Any], written: str) -> None:
        hints, function = stated_hints(tool.mcp_annotations), getattr(tool, "__wrapped__", None)
        super().__init__(tool.name, written, schema_of(tool), hints=hints, function=function)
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
        with _mcp.flag_of(self._context) as flag:
            value = await invoke_function_tool(function_tool=self._bare, context=self._context, arguments=written)
        self._is_flagged = flag.is_error
        if _waits_for_approval(self._context):
            raise Passing(value)
        return value

    def stored(self, value: object) -> tuple[str, object]:
        """The model reads an object as its text, unless the tool has a schema for it or the program gets it."""
        if isinstance(value, BaseModel) and not (_is_block(value) or _must_keep_its_form(self._bare, self._context)):
            return "value", str(value)
        return super().stored(value)

    def is_turned_away(self, error: Exception, arguments: Arguments) -> bool:
        opening = f"Invalid JSON input for tool {self.host_name}"
        return isinstance(error, ModelBehaviorError) and str(error).startswith(opening)

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> Trouble | None:
        """The SDK hands on an MCP server's error as plain text."""
        if self._is_flagged and outcome.error is None:
            return self.reported(outcome.value or "The MCP server reported an error.", arguments)
        trouble = super().diagnose(outcome, arguments)
        if trouble and trouble.by_looks:
            return replace(self.reported(trouble.evidence, arguments), by_looks=True)
        return trouble


def guarded(tool: FunctionTool, run: Run, reply: str, offered: Mapping[str, FunctionTool]) -> FunctionTool:
    async def invoke(context: ToolContext[Any], written: str) -> Any:
        call = _ToolCall(tool, context, written)
        call.batch, call.reply, call.other_tools = reply, reply, offered
        call.tools = lambda: map(as_offered, offered.values())
        try:
            return await _result_of(await run.call(call), tool, context)
        except Passing as passing:
            return passing.signal

    # With this the SDK asks for approval of arguments that validation would change, as it does without us.
    if prepare := getattr(tool.on_invoke_tool, "prepare_arguments", None):
        invoke.__agents_prepare_arguments__ = prepare  # type: ignore[attr-defined]
    outer = set_function_tool_failure_error_function(copy.copy(tool), None)
    outer.on_invoke_tool = with_function_tool_failure_error_handler(invoke, lambda *_: None)
    outer.timeout_seconds = None
    return copy.copy(outer)  # A copy binds the handler to its tool.


def as_offered(tool: FunctionTool) -> Tool:
    return Tool(name=tool.name, parameters=parameters_in(schema_of(tool)), hints=stated_hints(tool.mcp_annotations))


def schema_of(tool: FunctionTool) -> Mapping[str, Any]:
    """A strict schema calls every parameter required, though the function does without some."""
    schema = tool.params_json_schema
    properties = schema.get("properties") or {}
    if not tool.strict_json_schema:
        return schema
    required = [name for name in schema.get("required", ()) if not _is_optional(properties.get(name))]
    return {**schema, "required": required}


def _waits_for_approval(context: ToolContext[Any]) -> bool:
    """An agent that serves as a tool returns when it pauses, and goes on when the same call is made again."""
    scope = get_agent_tool_state_scope(context)
    inner = context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)
    return bool(getattr(inner, "interruptions", None))


def _is_optional(spec: object) -> bool:
    return isinstance(spec, dict) and ("default" in spec or {"type": "null"} in spec.get("anyOf", ()))


async def _result_of(ending: Ending, tool: FunctionTool, context: ToolContext[Any]) -> Any:
    """An author who has said what an error becomes, a text or the end of the run, still decides that."""
    error = ending.outcome.error if ending.outcome else None
    wording = resolve_function_tool_failure_error_function(tool, context)
    if ending.escalation and ending.outcome is None and wording is not default_tool_error_function:
        return ending.escalation.text(with_error=False)
    if error is None:
        return ending.text if ending.escalation else _noted(ending, tool, context)
    if isinstance(error, ToolTimeoutError):
        wording = (
            None
            if tool.timeout_behavior == "raise_exception"
            else tool.timeout_error_function or default_tool_error_function
        )
    if wording is None:
        raise ending.as_exception() if ending.escalation else error
    if wording is default_tool_error_function and ending.escalation:
        return ending.text
    text = wording(context, error)
    text = await text if inspect.isawaitable(text) else text
    return replace(ending, output=str(text)).text if ending.escalation else text


def _noted(ending: Ending, tool: FunctionTool, context: ToolContext[Any]) -> Any:
    assert ending.outcome is not None
    value, notes = ending.outcome.value, "\n".join(ending.notes)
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
