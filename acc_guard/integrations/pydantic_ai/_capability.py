"""GuardCapability."""

import copy
import weakref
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
from pydantic_ai.exceptions import SkipModelRequest
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextPart, ToolCallPart, UserPromptPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.result import StreamedRunResult
from pydantic_graph import End

from acc_guard._guard import Guard
from acc_guard._healing.outcome import Passing
from acc_guard._healing.task import new_id
from acc_guard._hosting.options import Options
from acc_guard._hosting.run import Run
from acc_guard._records.verdict import Verdict
from acc_guard._scoping import Scope
from acc_guard.integrations.pydantic_ai._messages import conversation_of, paused_turn
from acc_guard.integrations.pydantic_ai._tool_call import Step, ToolCall, result_of, tools_of

_verdicts: dict[int, Verdict] = {}
"""By the id of a run's first message, for as long as that lives."""


def verdict_of(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> Verdict | None:
    """The completion check's verdict on a run. None for one that has paused or is still streaming."""
    return _verdicts.get(id(_anchor(result)))


def _anchor(result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> ModelMessage | None:
    """A streamed result and the hooks share only this object."""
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
    """

    # Each run has a copy of the capability, with these.
    _run: Run
    _calls: dict[str, ToolCall]
    _is_heard = _is_reviewed = _ran_a_function = False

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
    ) -> None:
        self._options = Options.checked(guard, scope, expects, require_checklist, check_done, briefing, corrections)

    @classmethod
    def get_serialization_name(cls) -> None:
        """A guard cannot be written in an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        """So that every other capability sees each run of a tool, with the arguments that it really gets."""
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own, resumed = copy.copy(self), None if ctx.prompt is not None else paused_turn(ctx.messages)
        own._run = Run(
            self._options, (resumed and resumed.run_id) or ctx.run_id or new_id(), ctx, is_resumed=resumed is not None
        )
        own._calls, own._is_heard, own._run.may_rename_thread = {}, resumed is not None, True
        own._run.thread = ctx.conversation_id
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
        return await self._run.briefing(tools_of(ctx)) or None

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        run = self._following(ctx)
        if not self._is_heard and len(ctx.messages) > 1:
            await run.hear()
        self._is_heard = True
        if run.blocker:
            asked = request_context.model_request_parameters
            in_words = asked.allow_text_output and asked.output_object is None and run.verdict is None
            raise SkipModelRequest(ModelResponse(parts=[TextPart(run.give_up(in_words=in_words))]))
        return request_context

    async def wrap_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Step
    ) -> Any:
        if tool_def.kind == "external":
            return await handler(args)
        target = self._calls[call.tool_call_id] = ToolCall(ctx, call, tool_def, handler)
        try:
            target.valid = await handler(args)
        except ValidationError:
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
        """An output validator could send the answer back too, but would use up the agent's one retry."""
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
            result.output = self._run.marked(result.output)
        if self._run.verdict is not None and (message := _anchor(result)):
            _verdicts[id(message)] = self._run.verdict
            weakref.finalize(message, _verdicts.pop, id(message), None)
        return result

    async def _review(self, ctx: RunContext[Any], output: object, *, may_send_back: bool) -> str | None:
        if self._is_reviewed:
            return None
        # An output function's result is no claim of the model's, and to send it back would run the function again.
        if self._ran_a_function:
            output, may_send_back = "", False
        feedback = await self._following(ctx).review(output, may_send_back=may_send_back)
        self._is_reviewed = feedback is None
        return feedback

    async def _answer(self, ctx: RunContext[Any], target: ToolCall) -> Any:
        try:
            return result_of(await self._following(ctx).call(target))
        except Passing as passing:
            signal: Exception = passing.signal
        raise signal

    def _following(self, ctx: RunContext[Any]) -> Run:
        outputs = {name for name, tool in tools_of(ctx).items() if tool.tool_def.kind == "output"}
        self._run.conversation = lambda: conversation_of(ctx.messages, without=outputs)
        self._run.thread = ctx.conversation_id
        return self._run


def _has_requests_left(ctx: RunContext[Any]) -> bool:
    """One to do the work and one to answer. Past the limit the run would raise, and its answer be lost."""
    limit = ctx.usage_limits.request_limit if ctx.usage_limits else None
    return limit is None or ctx.usage.requests + 2 <= limit
