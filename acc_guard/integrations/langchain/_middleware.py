"""Defines the middleware for ``create_agent``, which translates LangChain's hooks onto a ``Run``.

A graph may resume at any node, so all that a run must remember is kept in its state and messages. Tool calls go through
``_tool_calls``, which hand-built graphs use too, and model calls through ``_model``.

A run that ends on a ``return_direct`` tool or with structured output is held to the expectations. The briefing is made
at a run's first model call and stays the same to the end, so that prompt caches hold. It never enters the saved
messages.
"""

import inspect
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, ToolCallRequest
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr, hook_config
from langchain_core.messages import ToolMessage
from langgraph.channels import UntrackedValue
from langgraph.types import Command
from langsmith.utils import tracing_is_enabled

from acc_guard._faults import fail_open
from acc_guard._guard import langchain_messages, langchain_runs
from acc_guard._guard.langchain_messages import is_from_user, marker_of
from acc_guard._guard.langchain_runs import SCOPE_KEY, TASK_KEY
from acc_guard._guard.run import Adapter
from acc_guard._guard.scopes import named_by
from acc_guard._healing.drivers import Flow, Io, adrive, drive, off_loop
from acc_guard._records.verdict import Verdict
from acc_guard.integrations.langchain import _answers, _deep_agents
from acc_guard.integrations.langchain._answers import VERDICT_KEY
from acc_guard.integrations.langchain._model import asking
from acc_guard.integrations.langchain._run import GraphRun, turn_in
from acc_guard.integrations.langchain._tool_calls import aguard_call, guard_call

_ToolResult = ToolMessage | Command[Any]


class _GuardState(AgentState[Any]):
    acc_guard_task: NotRequired[Annotated[str, PrivateStateAttr]]
    acc_guard_scope: NotRequired[Annotated[str | None, PrivateStateAttr]]
    # Untracked: it belongs to one run, and a checkpoint should hold none of our classes.
    guard_verdict: NotRequired[Annotated[Verdict, UntrackedValue, OmitFromInput]]


class GuardMiddleware(Adapter, AgentMiddleware[_GuardState, Any, Any]):
    """Guards every tool call of a ``create_agent`` agent, sync or async, decorated or not.

    List it last, so that it sees each call after any approval or edit. A ``scope`` function gets the ``Runtime``.
    """

    state_schema = _GuardState

    def _set_up(self) -> None:
        langchain_messages.watch_streams()
        if not tracing_is_enabled():
            for hook in ("wrap_tool_call", "wrap_model_call", "awrap_tool_call", "awrap_model_call"):
                setattr(self, hook, _as_plain_function(getattr(self, hook)))

    # This hook runs once for each user turn and not on resume, which is what a task is.
    def before_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any]:
        return drive(self._beginning(state, runtime))

    async def abefore_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any]:
        return await adrive(self._beginning(state, runtime))

    def _beginning(self, state: _GuardState, runtime: Any) -> Flow[dict[str, Any]]:
        turn = {TASK_KEY: langchain_runs.new_task_id(), SCOPE_KEY: named_by(self._options.scope, runtime)}
        with fail_open("reading the LangChain run"):
            run = GraphRun(self._options, {**state, **turn})
            run.count()
            said = (each for each in reversed(state["messages"]) if getattr(each, "type", None) != "system")
            if self._options.corrections and is_from_user(next(said, None)):
                yield Io(run.record_correction)
        return turn

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any] | None:
        update = self._review(state)
        # deepagents copies a sub-agent's state into its caller's, where parallel verdicts would clash.
        if update and _deep_agents.is_sub_agent():
            update.pop(VERDICT_KEY, None)
        return update

    def _review(self, state: _GuardState) -> dict[str, Any] | None:
        messages, turn = state["messages"], turn_in(state)
        if turn and turn.checked and turn.checked[0] == messages[-1].id:
            return None if turn.checked[1] is None else {VERDICT_KEY: turn.checked[1]}
        run = GraphRun(self._options, state)
        run.times_sent_back = _answers.times_sent_back(messages)
        if self._options.check_done and messages and marker_of(messages[-1]).get("outcome") == "blocked":
            run.verdict = Verdict("done", outcome="blocked")
        if feedback := run.review(_answers.answer_in(state) if self._options.check_done else ""):
            return {"messages": [_answers.sent_back(feedback)], "jump_to": "model"}
        if warning := run.warning:
            return {VERDICT_KEY: run.verdict, "messages": [_answers.marked_unverified(messages[-1], warning)]}
        return None if run.verdict is None else {VERDICT_KEY: run.verdict}

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any] | None:
        return await off_loop(self.after_agent, state, runtime)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        self._reach_sub_agents(request)
        result: _ToolResult = guard_call(self._options.guard, None, request, handler)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        self._reach_sub_agents(request)
        result: _ToolResult = await aguard_call(self._options.guard, None, request, handler)
        return result

    def _reach_sub_agents(self, request: ToolCallRequest) -> None:
        if request.tool_call["name"] == "task":
            _deep_agents.guard_sub_agents(request.tool, self, GuardMiddleware)

    # Wrapping the model call, unlike a node hook, adds no graph step to each turn.
    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return drive(asking(self._options, request, handler))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await adrive(asking(self._options, request, handler))


def _as_plain_function(hook: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Hide that a hook is async, which spares it two thread hops a call, a quarter of an agent's step.

    LangChain makes them for LangSmith around every coroutine function, even with tracing off. LangSmith also works out
    the signature at every call, unless the function states it.
    """

    def plain(request: Any, handler: Any) -> Any:
        return hook(request, handler)

    vars(plain)["__signature__"] = inspect.signature(plain)
    return plain
