"""GuardMiddleware."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, ToolCallRequest
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr, hook_config
from langchain_core.messages import ToolMessage
from langgraph.channels import UntrackedValue
from langgraph.types import Command
from langsmith.utils import tracing_is_enabled

from acc_guard._core import Core
from acc_guard._guard import Guard, healer_for
from acc_guard._healing import frames
from acc_guard._healing.drivers import adrive, drive, off_loop
from acc_guard._healing.task import TaskState
from acc_guard._hosting import answers
from acc_guard._hosting.options import Options
from acc_guard._langchain import cut_calls, runs
from acc_guard._langchain.messages import marker_of
from acc_guard._records.verdict import Verdict
from acc_guard._scoping import Scope, named_by
from acc_guard.integrations.langchain import _answers, _briefing, _corrections
from acc_guard.integrations.langchain._answers import VERDICT_KEY
from acc_guard.integrations.langchain._exchange import Exchange
from acc_guard.integrations.langchain._tool_calls import aguard_call, guard_call

_ToolResult = ToolMessage | Command[Any]


class _GuardState(AgentState[Any]):
    acc_guard_task: NotRequired[Annotated[str, PrivateStateAttr]]
    acc_guard_scope: NotRequired[Annotated[str | None, PrivateStateAttr]]
    # Untracked: it belongs to one run, and a checkpoint should hold none of our classes.
    guard_verdict: NotRequired[Annotated[Verdict, UntrackedValue, OmitFromInput]]


class GuardMiddleware(AgentMiddleware[_GuardState, Any, Any]):
    """Guards every tool call of a ``create_agent`` agent, sync or async, decorated or not.

    List it last, so that it sees each call after any approval or edit.

    Args:
        guard: Default: the current task's, else the default one.
        scope: Whose data a run reads and writes: a name, or a function of LangGraph's ``Runtime``.
            Default: the current task's, else the setting ``scope``, else the conversation itself.
        expects: What must be true when a run ends, unless it ends with an honest "I could not".
        require_checklist: Whether the answer must hold a DONE_CHECKLIST block.
        check_done: Whether to check final answers at all.
        briefing: Whether to add the briefing for the agent's tools to its system message.
        corrections: Whether to count a user's message that corrects the agent. Rules decide that, never a model.
    """

    state_schema = _GuardState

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
        self._guard, self._briefs, self._listens = guard, briefing, corrections
        cut_calls.watch_streams()
        if not tracing_is_enabled():
            for hook in ("awrap_tool_call", "awrap_model_call"):
                setattr(self, hook, _as_plain_function(getattr(self, hook)))

    # This hook runs once for each user turn and not on resume, which is what a task is.
    def before_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any]:
        turn = self._new_turn(runtime)
        if self._listens and _corrections.is_reply(state.get("messages", ())):
            _corrections.hear(self._guard, {**state, **turn})
        return turn

    async def abefore_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any]:
        turn = self._new_turn(runtime)
        if self._listens and _corrections.is_reply(state.get("messages", ())):
            await off_loop(_corrections.hear, self._guard, {**state, **turn})
        return turn

    def _new_turn(self, runtime: Any) -> dict[str, Any]:
        return {runs.TASK_KEY: runs.new_task_id(), runs.SCOPE_KEY: named_by(self._options.scope, runtime)}

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any] | None:
        config, around = runs.current_config() or {}, frames.around()
        core = healer_for(self._guard, runs.innermost_frame(config, around))
        task, _ = runs.turn_in(core, state)
        update = (
            self._judge(state, core, task, in_outer_run=bool(around and around.call_id))
            if self._options.check_done
            else None
        )
        if not (update and "jump_to" in update):
            answers.conclude(core, task, (update or {}).get(VERDICT_KEY), around)
        return update

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any] | None:
        return await off_loop(self.after_agent, state, runtime)

    def _judge(self, state: _GuardState, core: Core, task: TaskState, *, in_outer_run: bool) -> dict[str, Any]:
        messages = state["messages"]
        if messages and marker_of(messages[-1]).get("outcome") == "blocked":
            return {VERDICT_KEY: Verdict("done", outcome="blocked")}
        thread = runs.thread_of(runs.current_config() or {})
        answer, transcript = _answers.answer_in(state), partial(_answers.transcript_of, state, thread)
        contract, before = self._options.contract, _answers.times_sent_back(messages)
        verdict, feedback = answers.review(core, task, answer, contract, transcript, of_part=in_outer_run, sent=before)
        if verdict.ok:
            return {VERDICT_KEY: verdict}
        if feedback:
            return {"messages": [_answers.sent_back(feedback)], "jump_to": "model"}
        return {VERDICT_KEY: verdict, "messages": [_answers.marked_unverified(messages[-1], verdict)]}

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        result: _ToolResult = guard_call(self._guard, None, request, handler)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        result: _ToolResult = await aguard_call(self._guard, None, request, handler)
        return result

    # Wrapping the model call, unlike a node hook, adds no graph step to each turn.
    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if (text := _briefing.known(request) if self._briefs else "") is None:
            text = _briefing.made(self._guard, request)
        exchange = Exchange(self._guard, _briefing.added(request, text))
        while exchange.response is None:
            if flow := exchange.take(handler(exchange.request)):
                drive(flow)
        return exchange.response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if (text := _briefing.known(request) if self._briefs else "") is None:
            text = await off_loop(_briefing.made, self._guard, request)
        exchange = Exchange(self._guard, _briefing.added(request, text))
        while exchange.response is None:
            if flow := exchange.take(await handler(exchange.request)):
                await adrive(flow)
        return exchange.response


def _as_plain_function(hook: Callable[[Any, Any], Awaitable[Any]]) -> Callable[[Any, Any], Awaitable[Any]]:
    """LangChain wraps each hook for LangSmith. For a coroutine function that costs two thread hops a call, a quarter
    of an agent's step, even with tracing off. A plain function that returns the coroutine is spared them."""
    return lambda request, handler: hook(request, handler)
