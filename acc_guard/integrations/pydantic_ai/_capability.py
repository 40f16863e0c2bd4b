"""Defines the capability that translates pydantic-ai's messages and hooks onto a ``Run``."""

import copy
import weakref
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from pydantic import ValidationError
from pydantic_ai import (
    AgentRunResult,
    CallToolsNode,
    DeferredToolRequests,
    ModelRequestNode,
    RunContext,
    ToolDefinition,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import (
    SkipModelRequest,
)
from pydantic_ai.messages import (
    BaseToolCallPart,
    BaseToolReturnPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.result import StreamedRunResult
from pydantic_graph import End

from acc_guard._guard.run import Adapter, Run
from acc_guard._healing.spelling import tool_meant
from acc_guard._healing.target import HostSignal
from acc_guard._healing.task import new_id
from acc_guard._records.call import MARK
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.entries import Entry
from acc_guard.integrations.pydantic_ai._model import CheckedModel, Requests
from acc_guard.integrations.pydantic_ai._tools import Step, ToolCall, as_offered, result_of, tools_of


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


_verdicts: dict[int, Verdict] = {}
"""This holds each verdict by the id of its run's first message, for as long as that lives."""


def verdict_of(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> Verdict | None:
    """Return the completion check's verdict on a run, or None for one that has paused or is still streaming."""
    return _verdicts.get(id(_first_message(result)))


def _first_message(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> ModelMessage | None:
    """Return the run's first message, which is the only object that a streamed result and the hooks share."""
    return next((message for message in result.all_messages() if message.run_id == result.run_id), None)


class GuardCapability(Adapter, AbstractCapability[Any]):
    """Guards every tool call of an agent, and its final answer. A ``scope`` function gets the ``RunContext``."""

    # Each run has a copy of the capability, with these.
    _run: Run
    _requests: Requests
    _calls: dict[str, ToolCall]
    _saw_the_prompt = _is_reviewed = _ran_a_function = False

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
        return await self._run.abriefing(tools_of(ctx)) or None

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
        run, tools = self._run, tools_of(ctx)
        for call in response.tool_calls:
            meant = tools.get(tool_meant(call.tool_name, tools))
            if meant and meant.tool_def.kind != "output":
                call.tool_name, call.args = run.repaired(
                    call.tool_name, call.args, tools, lambda name: as_offered(tools[name]).parameters
                )
        return response

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Step
    ) -> Any:
        if tool_def.kind == "external":
            return await handler(args)
        target = self._calls[call.tool_call_id] = ToolCall(ctx, call, tool_def, handler)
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

    async def _answer(self, ctx: RunContext[Any], target: ToolCall) -> Any:
        try:
            call_result = await self._following(ctx).call(target)
            return result_of(call_result, only_observes=self._run.core.settings.only_observes)
        except HostSignal as passing:
            signal: Exception = passing.signal
        raise signal

    def _following(self, ctx: RunContext[Any]) -> Run:
        outputs = {name for name, tool in tools_of(ctx).items() if tool.tool_def.kind == "output"}
        self._run.conversation = lambda: _conversation_of(ctx.messages, without=outputs)
        self._run.thread = ctx.conversation_id
        return self._run


def _has_requests_left(ctx: RunContext[Any]) -> bool:
    """Return whether two requests are left, to work and to answer. Past the limit the run's answer would be lost."""
    limit = ctx.usage_limits.request_limit if ctx.usage_limits else None
    return limit is None or ctx.usage.requests + 2 <= limit
