"""Presents one tool call of pydantic-ai to the healing cycle, and words its result."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_ai import (
    RunContext,
    ToolDefinition,
    ToolsetTool,
)
from pydantic_ai.exceptions import (
    ModelRetry,
    ToolFailed,
    ToolFailedError,
    ToolRetriesExceeded,
    ToolRetryError,
)
from pydantic_ai.messages import (
    ModelResponse,
    ToolCallPart,
    ToolReturn,
)

from acc_guard._failures.classify import classify_failure
from acc_guard._guard.hosted_calls import HostedCall
from acc_guard._healing.advice import STOPPED_EARLY, cut_call
from acc_guard._healing.parameters import Arguments, parameters_in
from acc_guard._healing.target import CallResult, HostSignal, Outcome, RawFailure
from acc_guard._healing.tool import WRITING_METHODS, Tool, stated_hints
from acc_guard._records.failure import Reach

Step = Callable[[Any], Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class _Reported:
    """Represents a failure that the tool has put into words for the model."""

    text: str
    raised: Exception
    cause: Exception | None = None


class ToolCall(HostedCall):
    """Represents a tool call in pydantic-ai, which validates it in one step and runs it in another."""

    valid: Arguments | None = None
    """These are the arguments as validation has left them."""
    execute: Step
    rejection: Exception | None = None
    """The latest error of validation."""

    def __init__(self, ctx: RunContext[Any], call: ToolCallPart, definition: ToolDefinition, validate: Step) -> None:
        tools = tools_of(ctx)
        super().__init__(
            call.tool_name,
            call.args,
            definition.parameters_json_schema,
            hints=_hints_of(definition),
            function=_function_of(tools.get(call.tool_name)),
        )
        self.call_id, self.batch = call.tool_call_id, (ctx.run_id, ctx.run_step)
        self.reply = f"{ctx.run_id}/{ctx.run_step}"
        self.context, self.other_tools, self.tools = ctx.deps, tools, lambda: map(as_offered, tools.values())
        self.awaits_approval = definition.defer and not ctx.tool_call_approved
        self.reviewed = "sometimes" if self.awaits_approval else "always" if ctx.tool_call_approved else "never"
        self.call, self._validate = call, validate
        if (reason := _stopped_in(ctx, call)) and definition.parameters_json_schema.get("properties"):
            self.mistake = cut_call(self.tool.name, {reason})

    @property
    def drops_unknown(self) -> bool:  # type: ignore[override]
        """Return whether unknown arguments pass unnoticed. A function's validator refuses them, but not an MCP tool."""
        return self.valid is not None

    async def run(self, arguments: Arguments) -> Any:
        if arguments is self.arguments and self.valid is None and self.rejection:
            raise self.rejection
        if arguments is self.arguments:
            return await self._run(await self._validated(arguments) if self.valid is None else self.valid)
        # Another capability may judge the call by this. The history keeps what the model wrote.
        written, self.call.args = self.call.args, dict(arguments)
        try:
            return await self._run(await self._validated(arguments))
        finally:
            self.call.args = written

    async def _run(self, valid: Arguments) -> Any:
        try:
            return await self.execute(valid)
        except ToolFailedError as error:
            return _Reported(str(error), error)
        except (ToolRetryError, ToolRetriesExceeded) as error:
            if isinstance(retry := error.__cause__, ModelRetry) and _hides_a_failure(retry):
                return _Reported(retry.message, error)
            if isinstance(retry, ModelRetry) and (cause := self._lost_answer(retry)):
                return _Reported(retry.message, error, cause)
            raise HostSignal(error) from None

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        if isinstance(outcome.value, _Reported):
            return self.reported(outcome.value.cause or outcome.value.text, arguments)
        return super().diagnose(outcome, arguments)

    def is_turned_away(self, error: Exception, arguments: Arguments) -> bool:
        return error is self.rejection

    def content(self, value: object) -> object:
        return value.return_value if isinstance(value, ToolReturn) else value

    def as_received(self, arguments: Arguments) -> Arguments | None:
        return self.valid if arguments is self.arguments else None

    def stored(self, value: object) -> tuple[str, object]:
        """Store a pydantic model as the JSON that the model reads.

        Files and a ``ToolReturn`` would lose their parts.
        """
        if isinstance(value, BaseModel):
            return "value", value.model_dump(mode="json", by_alias=True)
        return super().stored(value)

    def _lost_answer(self, retry: ModelRetry) -> Exception | None:
        """Return the timeout or the like that a write has turned into a request to try again."""
        if not isinstance(cause := retry.__cause__, Exception):
            return None
        failure = classify_failure(cause)
        is_lost = failure.transient and failure.reach is Reach.UNKNOWN and failure.method in WRITING_METHODS
        return cause if is_lost else None

    async def _validated(self, arguments: Arguments) -> Any:
        try:
            return await self._validate(dict(arguments))
        except ValidationError as error:
            self.rejection = error
            raise
        except Exception as error:
            # A validator's request for approval comes wrapped, for the step that we have left.
            if isinstance(deferral := getattr(error, "deferral", None), Exception):
                raise HostSignal(deferral) from None
            raise


def tools_of(ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
    return (ctx.tool_manager.tools if ctx.tool_manager else None) or {}


def as_offered(tool: ToolsetTool[Any]) -> Tool:
    definition = tool.tool_def
    parameters = parameters_in(definition.parameters_json_schema)
    return Tool(name=definition.name, parameters=parameters, hints=_hints_of(definition))


def _hints_of(definition: ToolDefinition) -> Mapping[str, bool] | None:
    return stated_hints((definition.metadata or {}).get("annotations"), definition.annotations)


def result_of(call_result: CallResult, *, only_observes: bool) -> Any:
    """Return the tool's result, or raise ``ToolFailed``, which reaches the model and uses no retry of the tool."""
    if call_result.escalation:
        raise ToolFailed(call_result.text)
    assert call_result.outcome is not None
    value, notes = call_result.outcome.value, "\n".join(call_result.notes)
    if call_result.outcome.error is not None:
        raise call_result.outcome.error
    if isinstance(value, _Reported):
        raise value.raised if only_observes else ToolFailed(value.text)
    if not notes:
        return value
    if type(value) is str:
        return f"{value}\n\n{notes}"
    if not isinstance(value, ToolReturn):
        return ToolReturn(value, content=notes)
    more = [value.content] if isinstance(value.content, str) else value.content or []
    return replace(value, content=[*more, notes])


def _stopped_in(ctx: RunContext[Any], call: ToolCallPart) -> str | None:
    """Return why the reply stopped early in this call. Arguments that came as text show that by themselves."""
    reply = next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)
    last = reply.parts[-1] if reply and reply.parts else None
    if reply is None or not isinstance(last, ToolCallPart) or last.tool_call_id != call.tool_call_id:
        return None
    if call.args and isinstance(call.args, str):
        return None
    if reply.finish_reason in STOPPED_EARLY:
        return reply.finish_reason
    # This model makes up a reason where none came, and keeps the provider's own among the details.
    is_chat = any(kind.__name__ == "OpenAIChatModel" for kind in type(ctx.model).__mro__)
    return "none" if is_chat and not call.args and "finish_reason" not in (reply.provider_details or {}) else None


def _hides_a_failure(retry: ModelRetry) -> bool:
    """Return whether a request to try again stands for a timeout or an MCP server's error, and so could pay twice."""
    from_server = type(retry.__cause__).__module__.partition(".")[0] in ("mcp", "fastmcp")
    return from_server or classify_failure(retry.message).reach is Reach.UNKNOWN


def _function_of(tool: Any) -> object:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return getattr(getattr(getattr(tool, "call_func", None), "__self__", None), "function", None)
