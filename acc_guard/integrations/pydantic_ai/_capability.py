"""Defines the capability that translates pydantic-ai's messages, tool calls and hooks onto a ``Run``."""

import copy
import weakref
from collections.abc import Awaitable, Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from pydantic import BaseModel, ValidationError
from pydantic_ai import (
    AgentRunResult,
    CallToolsNode,
    DeferredToolRequests,
    ModelRequestNode,
    RunContext,
    ToolDefinition,
    ToolsetTool,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import (
    ModelRetry,
    SkipModelRequest,
    ToolFailed,
    ToolFailedError,
    ToolRetriesExceeded,
    ToolRetryError,
)
from pydantic_ai.messages import (
    BaseToolCallPart,
    BaseToolReturnPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturn,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.result import StreamedRunResult
from pydantic_graph import End

from acc_guard._failures.classify import classify_failure
from acc_guard._guard.guard import Guard
from acc_guard._guard.hosted_calls import HostedCall, repaired
from acc_guard._guard.run import Options, Run
from acc_guard._guard.scopes import Scope
from acc_guard._healing.advice import STOPPED_EARLY, cut_call
from acc_guard._healing.parameters import Arguments, parameters_in
from acc_guard._healing.target import CallResult, HostSignal, Outcome, RawFailure
from acc_guard._healing.task import new_id
from acc_guard._healing.tool import WRITING_METHODS, Tool, stated_hints
from acc_guard._records.call import MARK
from acc_guard._records.failure import Reach
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.entries import Entry
from acc_guard.integrations.pydantic_ai._model import CheckedModel, Requests


def _paused_turn(messages: Sequence[ModelMessage]) -> ModelMessage | None:
    """Return the user's latest message, if the model has replied since. Its run's id, if any, names the task."""
    opening = None
    for message, opens in _with_openings(messages):
        opening = message if opens else opening
    return opening if opening is not None and opening is not messages[-1] else None


def _conversation_of(messages: Sequence[ModelMessage], *, without: Container[str]) -> Iterator[Entry]:
    """Yield the entries, ``without`` the tools that carry structured output, which must not be its own evidence."""
    for number, (message, opens) in enumerate(_with_openings(messages)):
        entry = partial(Entry, conversation="", id=f"{message.run_id}/{number}", part_of=str(number))
        for part in message.parts:
            if isinstance(part, UserPromptPart) and opens:
                texts = [part.content] if isinstance(part.content, str) else part.content
                text = "\n".join(each for each in texts if isinstance(each, str))
                yield entry(kind="human", text=text, at=part.timestamp, key=f"{part.timestamp}/{number}")
            elif isinstance(part, TextPart):
                yield entry(kind="assistant", text=part.content)
            elif isinstance(part, BaseToolCallPart) and part.tool_name not in without:
                yield entry(kind="call", tool=part.tool_name, call_id=part.tool_call_id, arguments=part.args_as_dict())
            # For a call that was interrupted, pydantic-ai makes up a result which says nothing of its outcome.
            elif isinstance(part, BaseToolReturnPart) and part.outcome != "interrupted":
                text, signs = part.model_response_str(wrap_if_error=False), {"isError": part.outcome != "success"}
                yield entry(kind="result", tool=part.tool_name, call_id=part.tool_call_id, text=text, signs=signs)


def _with_openings(messages: Sequence[ModelMessage]) -> Iterator[tuple[ModelMessage, bool]]:
    """Yield each message with whether it opens a turn. A user's part in the middle of a run is ours or a tool's."""
    answered: str | None = None
    for message in messages:
        is_first = message.run_id is None or message.run_id != answered
        yield message, is_first and any(map(_is_the_users, message.parts))
        answered = message.run_id if message.kind == "response" else answered


def _is_the_users(part: object) -> bool:
    return isinstance(part, UserPromptPart) and not str(part.content).startswith(MARK)


Step = Callable[[Any], Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class _Reported:
    """Represents a failure that the tool has put into words for the model."""

    text: str
    raised: Exception
    cause: Exception | None = None


class _ToolCall(HostedCall):
    """Represents a tool call in pydantic-ai, which validates it in one step and runs it in another."""

    valid: Arguments | None = None
    """These are the arguments as validation has left them."""
    execute: Step
    rejection: Exception | None = None
    """The latest error of validation."""

    def __init__(self, ctx: RunContext[Any], call: ToolCallPart, definition: ToolDefinition, validate: Step) -> None:
        tools = _tools_of(ctx)
        super().__init__(
            call.tool_name,
            call.args,
            definition.parameters_json_schema,
            hints=_hints_of(definition),
            function=_function_of(tools.get(call.tool_name)),
        )
        self.call_id, self.batch = call.tool_call_id, (ctx.run_id, ctx.run_step)
        self.reply = f"{ctx.run_id}/{ctx.run_step}"
        self.context, self.other_tools, self.tools = ctx.deps, tools, lambda: map(_as_offered, tools.values())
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


def _tools_of(ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
    return (ctx.tool_manager.tools if ctx.tool_manager else None) or {}


def _as_offered(tool: ToolsetTool[Any]) -> Tool:
    definition = tool.tool_def
    parameters = parameters_in(definition.parameters_json_schema)
    return Tool(name=definition.name, parameters=parameters, hints=_hints_of(definition))


def _hints_of(definition: ToolDefinition) -> Mapping[str, bool] | None:
    return stated_hints((definition.metadata or {}).get("annotations"), definition.annotations)


def _result_of(call_result: CallResult, *, only_observes: bool) -> Any:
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


_verdicts: dict[int, Verdict] = {}
"""This holds each verdict by the id of its run's first message, for as long as that lives."""


def verdict_of(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> Verdict | None:
    """Return the completion check's verdict on a run, or None for one that has paused or is still streaming."""
    return _verdicts.get(id(_first_message(result)))


def _first_message(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> ModelMessage | None:
    """Return the run's first message, which is the only object that a streamed result and the hooks share."""
    return next((message for message in result.all_messages() if message.run_id == result.run_id), None)


class GuardCapability(AbstractCapability[Any]):
    """Guards every tool call of an agent, and its final answer.

    Args:
        guard: Default: the current task's, else the default one.
        scope: Whose data a run reads and writes: a name, or a function of the ``RunContext``.
            Default: the current task's, else the setting ``scope``, else the conversation itself.
        expects: What must be true when a run ends, unless it ends with an honest "I could not".
        require_checklist: Whether the answer must hold a DONE_CHECKLIST block.
        check_done: Whether to check final answers at all.
        briefing: Whether to add the briefing for the agent's tools to its instructions.
        corrections: Whether to count a user's message that corrects the agent.
        check_before_streaming: Whether a stream gets the final answer only when it has been checked.

    Raises:
        ConfigError: An option or a setting is wrong.
    """

    # Each run has a copy of the capability, with these.
    _run: Run
    _requests: Requests
    _calls: dict[str, _ToolCall]
    _saw_the_prompt = _is_reviewed = _ran_a_function = False

    def __init__(
        self,
        guard: Guard | None = None,
        *,
        scope: Scope = None,
        expects: Any = (),
        require_checklist: bool = False,
        check_done: bool = True,
        briefing: bool = True,
        corrections: bool = True,
        check_before_streaming: bool = False,
    ) -> None:
        self._options = Options.checked(
            guard, scope, expects, require_checklist, check_done, briefing, corrections, check_before_streaming
        )

    @classmethod
    def get_serialization_name(cls) -> None:
        """Return no name, since a guard cannot be written in an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        """Go outermost, so that every other capability sees each run of a tool with its real arguments."""
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own, resumed = copy.copy(self), None if ctx.prompt is not None else _paused_turn(ctx.messages)
        own._run = Run.start(
            self._options, (resumed and resumed.run_id) or ctx.run_id or new_id(), ctx, is_resumed=resumed is not None
        )
        own._calls, own._saw_the_prompt, own._run.may_rename_thread = {}, resumed is not None, True
        own._run.thread, own._requests = ctx.conversation_id, Requests(own._run)
        task, is_whole = own._run.task, all(each.conversation_id == ctx.conversation_id for each in ctx.messages)
        if is_whole and task.conversation is None and not own._run.is_sub_agent:
            # The history has kept its name, so calls that look like another conversation's must not lead there.
            task.conversation = ctx.conversation_id
        return own

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> AgentRunResult[Any]:
        with self._run.entered():
            result: AgentRunResult[Any] = await handler()
        return result

    def get_instructions(self) -> Any:
        return self._briefing if self._options.briefing else None

    async def _briefing(self, ctx: RunContext[Any]) -> str | None:
        return await self._run.abriefing(_tools_of(ctx)) or None

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        run = self._following(ctx)
        self._requests.begin()
        if not self._saw_the_prompt:
            await run.arecord_correction()
        self._saw_the_prompt = True
        if run.blocker:
            asked = request_context.model_request_parameters
            in_words = asked.allow_text_output and asked.output_object is None and run.verdict is None
            raise SkipModelRequest(ModelResponse(parts=[TextPart(run.give_up(in_words=in_words))]))
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        request = await self._requests.prepared(request_context)
        if not (request.streaming and self._run.keeps_answer_back):
            return request

        async def review(answer: str) -> str | None:
            # An output validator may have turned down an answer that had passed.
            self._is_reviewed, self._run.verdict = False, None
            return await self._review(ctx, answer, may_send_back=_has_requests_left(ctx))

        return replace(request, model=CheckedModel(request.model, ctx, self._run, review))

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        await self._requests.retry(request_context, error)
        raise error

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """Repair the reply's calls, before pydantic-ai looks up their tools and approvals."""
        run, tools = self._run, _tools_of(ctx)
        for call in response.tool_calls:
            name, arguments = repaired(
                run.core,
                lambda: run.scope,
                call.tool_name,
                call.args,
                tools,
                lambda n: _as_offered(tools[n]).parameters,
            )
            if name in tools and tools[name].tool_def.kind != "output":
                call.tool_name, call.args = name, arguments
        return response

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Step
    ) -> Any:
        if tool_def.kind == "external":
            return await handler(args)
        target = self._calls[call.tool_call_id] = _ToolCall(ctx, call, tool_def, handler)
        try:
            target.valid = await handler(args)
        except ValidationError as error:
            if self._run.core.settings.only_observes:
                target.rejection = error
                return await self._answer(ctx, self._calls.pop(call.tool_call_id))
            # One cycle sees the mistake, its repair and the run. But nobody is asked to approve an invalid call.
            return await self._answer(ctx, target) if target.awaits_approval else dict(target.arguments)
        return target.valid

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Step
    ) -> Any:
        if (target := self._calls.pop(call.tool_call_id, None)) is None:
            return await handler(args)
        target.call, target.execute = call, handler
        return await self._answer(ctx, target)

    async def after_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        self._ran_a_function = output_context.has_function
        return output

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """Send an unverified answer back. An output validator could too, but would use up the agent's one retry."""
        if not isinstance(result, End) or isinstance(result.data.output, DeferredToolRequests):
            return result
        # `run_stream` ends from another node, once the caller has had the answer.
        may_send_back = isinstance(node, CallToolsNode) and _has_requests_left(ctx)
        if feedback := await self._review(ctx, result.data.output, may_send_back=may_send_back):
            return ModelRequestNode[Any, Any](ModelRequest(parts=[UserPromptPart(feedback)]))
        return result

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        if not isinstance(result.output, DeferredToolRequests):
            await self._review(ctx, result.output, may_send_back=False)
            result.output = self._run.with_warning(result.output)
        if self._run.verdict is not None and (message := _first_message(result)):
            _verdicts[id(message)] = self._run.verdict
            weakref.finalize(message, _verdicts.pop, id(message), None)
        return result

    async def _review(self, ctx: RunContext[Any], output: object, *, may_send_back: bool) -> str | None:
        if self._is_reviewed:
            return None
        # An output function's result is no claim of the model's, and to send it back would run the function again.
        if self._ran_a_function:
            output, may_send_back = "", False
        feedback = await self._following(ctx).areview(output, may_send_back=may_send_back)
        self._is_reviewed = feedback is None
        return feedback

    async def _answer(self, ctx: RunContext[Any], target: _ToolCall) -> Any:
        try:
            call_result = await self._following(ctx).call(target)
            return _result_of(call_result, only_observes=self._run.core.settings.only_observes)
        except HostSignal as passing:
            signal: Exception = passing.signal
        raise signal

    def _following(self, ctx: RunContext[Any]) -> Run:
        outputs = {name for name, tool in _tools_of(ctx).items() if tool.tool_def.kind == "output"}
        self._run.conversation = lambda: _conversation_of(ctx.messages, without=outputs)
        self._run.thread = ctx.conversation_id
        return self._run


def _has_requests_left(ctx: RunContext[Any]) -> bool:
    """Return whether two requests are left, to work and to answer. Past the limit the run's answer would be lost."""
    limit = ctx.usage_limits.request_limit if ctx.usage_limits else None
    return limit is None or ctx.usage.requests + 2 <= limit
