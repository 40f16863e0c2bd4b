"""GuardMiddleware."""

import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, ToolCallRequest
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr, hook_config
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.channels import UntrackedValue
from langgraph.types import Command
from langsmith.utils import tracing_is_enabled

from acc_guard._failures.redact import printable, redact
from acc_guard._faults import fail_open, log
from acc_guard._guard import check_done, langchain_runs, langchain_tools
from acc_guard._guard.core import Core
from acc_guard._guard.guard import Guard, healer_for
from acc_guard._guard.langchain_runs import blocked_reply, is_from_user, marker_of, pending_answer
from acc_guard._guard.langchain_tools import finish_reasons, is_tool, parameters_of
from acc_guard._guard.run import Options
from acc_guard._guard.scopes import Scope, named_by
from acc_guard._healing import advice, drivers
from acc_guard._healing import task as frames
from acc_guard._healing.advice import OUT_OF_TOKENS
from acc_guard._healing.drivers import Flow, adrive, drive, off_loop
from acc_guard._healing.finish import notice
from acc_guard._healing.parameters import Parameters, quote
from acc_guard._healing.task import MAX_REMEMBERED_TASKS, Frame, TaskState
from acc_guard._memory.briefing import HEAD, compose
from acc_guard._records.call import Escalation
from acc_guard._records.codec import digest
from acc_guard._records.verdict import Verdict
from acc_guard.integrations.langchain import _answers
from acc_guard.integrations.langchain._answers import VERDICT_KEY
from acc_guard.integrations.langchain._tool_calls import aguard_call, guard_call

# Adding the briefing to the system message of each model call.

# Not on the middleware, since a program may build its agent anew to resume a run.
_of_runs: OrderedDict[object, str] = OrderedDict()
_lock = threading.Lock()


def known(request: ModelRequest[Any]) -> str | None:
    """The briefing of this run, if it has one. It never changes within a run, or the prompt cache would be lost."""
    return _of_runs.get(request.state.get(langchain_runs.TASK_KEY))


def made(guard: Guard | None, request: ModelRequest[Any]) -> str:
    """This reads the store."""
    text = ""
    with fail_open("writing the briefing"):
        drivers.catch_up()
        core = healer_for(guard, frames.around())
        text = str(
            compose(
                core.repository.within(langchain_runs.turn_in(core, request.state)[1]),
                tools=set(map(_name_of, request.tools)),
            )
        )
    if run := request.state.get(langchain_runs.TASK_KEY):
        with _lock:
            text = _of_runs.setdefault(run, text)
            if len(_of_runs) > MAX_REMEMBERED_TASKS:
                _of_runs.popitem(last=False)
    return text


def added(request: ModelRequest[Any], text: str) -> ModelRequest[Any]:
    """It goes to the model only, never into the state, so no transcript takes it for the user's words."""
    if not text:
        return request
    # Some providers refuse a second system message.
    if request.system_message is None and request.messages and isinstance(first := request.messages[0], SystemMessage):
        return request.override(messages=[_extended(first, text), *request.messages[1:]])
    return request.override(system_message=_extended(request.system_message or SystemMessage(""), text))


def _extended(message: SystemMessage, text: str) -> SystemMessage:
    """At the end, so that a cached prefix stays as it is."""
    if HEAD in message.text:  # The author has put `guard.briefing()` there.
        return message
    content: Any = message.content
    if isinstance(content, str):
        return message.model_copy(update={"content": f"{content}\n\n{text}" if content else text})
    return message.model_copy(update={"content": [*content, {"type": "text", "text": f"\n\n{text}"}]})


def _name_of(tool: Any) -> str:
    """A provider's own tool is a dict."""
    if isinstance(tool, dict):
        return str(tool.get("name") or (tool.get("function") or {}).get("name") or tool.get("type"))
    return str(tool.name)


# Noticing, as a run starts, that the user is correcting the agent.


def is_reply(messages: Sequence[Any]) -> bool:
    """Cheap enough for an event loop. A first message has nothing to correct."""
    return len(messages) > 1 and getattr(messages[-1], "type", None) != "ai"


def hear(guard: Guard | None, state: Mapping[str, Any]) -> None:
    """This may use the store."""
    with fail_open("looking for a correction"):
        from acc_guard._guard import corrections
        from acc_guard._transcripts.message_lists import entries_in

        config, messages = langchain_runs.current_config() or {}, state["messages"]
        around = langchain_runs.innermost_frame(config, frames.around())
        if _is_sub_agent(config, around) or not _ends_with_the_user(messages):
            return
        core = healer_for(guard, around)
        corrections.record_correction(
            core, langchain_runs.turn_in(core, state)[1], entries_in(messages, brief=True), _place(config, messages)
        )


def _is_sub_agent(config: langchain_runs.Config, around: Frame | None) -> bool:
    """An agent that a tool runs takes its orders from a model."""
    nodes = str((config.get("metadata") or {}).get("langgraph_checkpoint_ns", "")).split("|")
    is_in_a_call = around is not None and any(each.call_id for each in around.lineage())
    return is_in_a_call or any(node.startswith("tools:") for node in nodes)


def _ends_with_the_user(messages: Sequence[Any]) -> bool:
    """Otherwise the run goes on from earlier work, and its user turn has been heard."""
    last = next((each for each in reversed(messages) if getattr(each, "type", None) != "system"), None)
    return is_from_user(last)


def _place(config: langchain_runs.Config, messages: Sequence[Any]) -> str:
    """Empty outside a thread. Only replies are counted, since a retry may add the user's message once more."""
    thread = langchain_runs.thread_of(config)
    replies = sum(getattr(each, "type", None) == "ai" for each in messages)
    return "" if thread is None else digest(redact(thread), replies, length=24)


# Model replies whose tool calls cannot be run: unparsable or malformed.

_MALFORMED = frozenset({"malformed_function_call", "malformed_tool_use"})


def has_faults(reply: AIMessage) -> bool:
    return bool(reply.invalid_tool_calls or (not reply.tool_calls and finish_reasons(reply) & _MALFORMED))


def faults_of(reply: AIMessage, tools: Sequence[Any]) -> list[tuple[str | None, Escalation]]:
    """The id of each call that could not be read, with what the model should be told."""
    calls: list[Mapping[str, Any]] = [*reply.invalid_tool_calls] or [{}]
    choices = {tool.name: parameters_of(tool) for tool in tools if is_tool(tool)}
    ran_out = bool(finish_reasons(reply) & OUT_OF_TOKENS)
    return [(call.get("id"), _escalation(call.get("name"), choices, ran_out=ran_out)) for call in calls]


def feedback(call_id: str | None, escalation: Escalation) -> BaseMessage:
    if call_id:
        return ToolMessage(str(escalation), name=escalation.tool, tool_call_id=call_id, status="error")
    return HumanMessage(str(escalation), additional_kwargs={"lc_source": "acc_guard"})


def _escalation(name: str | None, choices: Mapping[str, Parameters | None], *, ran_out: bool) -> Escalation:
    tool = printable(redact((name or "tool_call")[:80]))
    action = advice.SHORTER if ran_out else None
    if not (ran_out or name in choices):
        action = f"Call one of these tools, with its arguments as valid JSON: {', '.join(map(quote, choices))}."
    failure = advice.unparsable(tool, choices.get(name or ""), action)
    return Escalation(tool=tool, reason="Nothing ran.", next_action=failure.next_action, failure=failure)


# Getting one usable reply from the model.


class Exchange:
    """A reply that cannot be used stays in the history, with its answer."""

    def __init__(self, guard: Guard | None, request: ModelRequest[Any]) -> None:
        self._guard = guard
        self._earlier: list[BaseMessage] = []
        self._asked_again = 0
        self.request = request
        self.response: ModelResponse[Any] | None = None
        if answer := pending_answer(request.state["messages"]):
            self._give_up(answer)

    def take(self, response: ModelResponse[Any]) -> Flow[None] | None:
        """Accept a reply. If it has faults, the flow that is returned decides what follows."""
        whole = [*self._earlier, *response.result]
        self.response = ModelResponse(whole, response.structured_response) if self._earlier else response
        reply = next((message for message in reversed(response.result) if isinstance(message, AIMessage)), None)
        return self._mend(reply, response) if reply is not None and has_faults(reply) else None

    def _mend(self, reply: AIMessage, response: ModelResponse[Any]) -> Flow[None]:
        with fail_open("answering an unparsable call"):
            yield from self._answer(reply, response, faults_of(reply, self.request.tools))

    def _answer(self, reply: AIMessage, response: ModelResponse[Any], faults: list[Any]) -> Flow[None]:
        config = langchain_runs.current_config() or {}
        around = frames.around()
        healer = healer_for(self._guard, around)
        task, scope = langchain_runs.turn_in(healer, self.request.state)
        for _, escalation in faults:
            yield from notice(escalation.failure, healer, task, scope)
            for watcher in langchain_runs.watchers_of(config):
                watcher.hear([escalation.failure], None)
        # Only tool messages may stand between a reply and the results of its valid calls.
        answers = [feedback(*fault) for fault in faults if fault[0] or not reply.tool_calls]
        # Providers refuse a history that holds an empty reply.
        added: list[Any] = [
            *(response.result if reply.content or reply.tool_calls or reply.invalid_tool_calls else ()),
            *answers,
        ]
        self._earlier += added
        if reply.tool_calls:
            self.response = ModelResponse(self._earlier, response.structured_response)
        elif self._asked_again >= healer.settings.loops.max_reasks:
            self._give_up(advice.final_answer(faults[0][1]))
        else:
            self._asked_again += 1
            self.request = self.request.override(messages=[*self.request.messages, *added])
            self.response = None

    def _give_up(self, answer: str) -> None:
        log.warning("Ending the run. %s", answer)
        self.response = ModelResponse([*self._earlier, blocked_reply(answer)])


# GuardMiddleware.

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
        langchain_tools.watch_streams()
        if not tracing_is_enabled():
            for hook in ("awrap_tool_call", "awrap_model_call"):
                setattr(self, hook, _as_plain_function(getattr(self, hook)))

    # This hook runs once for each user turn and not on resume, which is what a task is.
    def before_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any]:
        turn = self._new_turn(runtime)
        if self._listens and is_reply(state.get("messages", ())):
            hear(self._guard, {**state, **turn})
        return turn

    async def abefore_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any]:
        turn = self._new_turn(runtime)
        if self._listens and is_reply(state.get("messages", ())):
            await off_loop(hear, self._guard, {**state, **turn})
        return turn

    def _new_turn(self, runtime: Any) -> dict[str, Any]:
        return {
            langchain_runs.TASK_KEY: langchain_runs.new_task_id(),
            langchain_runs.SCOPE_KEY: named_by(self._options.scope, runtime),
        }

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any] | None:
        config, around = langchain_runs.current_config() or {}, frames.around()
        core = healer_for(self._guard, langchain_runs.innermost_frame(config, around))
        task, _ = langchain_runs.turn_in(core, state)
        update = (
            self._judge(state, core, task, in_outer_run=bool(around and around.call_id))
            if self._options.check_done
            else None
        )
        if not (update and "jump_to" in update):
            check_done.conclude(core, task, (update or {}).get(VERDICT_KEY), around)
        return update

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any] | None:
        return await off_loop(self.after_agent, state, runtime)

    def _judge(self, state: _GuardState, core: Core, task: TaskState, *, in_outer_run: bool) -> dict[str, Any]:
        messages = state["messages"]
        if messages and marker_of(messages[-1]).get("outcome") == "blocked":
            return {VERDICT_KEY: Verdict("done", outcome="blocked")}
        thread = langchain_runs.thread_of(langchain_runs.current_config() or {})
        answer, transcript = _answers.answer_in(state), partial(_answers.transcript_of, state, thread)
        contract, before = self._options.contract, _answers.times_sent_back(messages)
        verdict, feedback = check_done.review(
            core, task, answer, contract, transcript, of_part=in_outer_run, sent=before
        )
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
        if (text := known(request) if self._briefs else "") is None:
            text = made(self._guard, request)
        exchange = Exchange(self._guard, added(request, text))
        while exchange.response is None:
            if flow := exchange.take(handler(exchange.request)):
                drive(flow)
        return exchange.response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if (text := known(request) if self._briefs else "") is None:
            text = await off_loop(made, self._guard, request)
        exchange = Exchange(self._guard, added(request, text))
        while exchange.response is None:
            if flow := exchange.take(await handler(exchange.request)):
                await adrive(flow)
        return exchange.response


def _as_plain_function(hook: Callable[[Any, Any], Awaitable[Any]]) -> Callable[[Any, Any], Awaitable[Any]]:
    """LangChain wraps each hook for LangSmith. For a coroutine function that costs two thread hops a call, a quarter
    of an agent's step, even with tracing off. A plain function that returns the coroutine is spared them."""
    return lambda request, handler: hook(request, handler)
