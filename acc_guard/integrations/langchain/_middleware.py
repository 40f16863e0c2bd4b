"""Defines the middleware for ``create_agent``, which translates LangChain's hooks onto a ``Run``.

A graph may resume at any node, so all that a run must remember is kept in its state and messages. Tool calls go through
``_tool_calls``, which hand-built graphs use too.

A run that ends on a ``return_direct`` tool or with structured output is held to the expectations. The briefing is made
at a run's first model call and stays the same to the end, so that prompt caches hold. It never enters the saved
messages.
"""

import inspect
import threading
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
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
from acc_guard._guard import langchain_messages, langchain_runs
from acc_guard._guard.check_done import Transcript
from acc_guard._guard.default import core_for
from acc_guard._guard.guard import Guard
from acc_guard._guard.langchain_messages import blocked_reply, finish_reasons, is_from_user, marker_of, pending_answer
from acc_guard._guard.langchain_runs import SCOPE_KEY, TASK_KEY
from acc_guard._guard.langchain_tools import is_tool, parameters_of
from acc_guard._guard.model_requests import Shortened, missing_results
from acc_guard._guard.run import Options, Run
from acc_guard._guard.scopes import Scope, named_by
from acc_guard._healing import advice, task
from acc_guard._healing.advice import OUT_OF_TOKENS
from acc_guard._healing.drivers import Flow, Sleep, adrive, drive, off_loop, use_store
from acc_guard._healing.finish import record_failure
from acc_guard._healing.observing import note_would
from acc_guard._healing.parameters import Parameters, quote
from acc_guard._healing.task import MAX_REMEMBERED_TASKS, TaskState
from acc_guard._healing.writes.conversation import Past
from acc_guard._memory.briefing import HEAD
from acc_guard._records.call import Escalation
from acc_guard._records.codec import digest
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.entries import Entry
from acc_guard.integrations.langchain import _answers, _deep_agents, _requests
from acc_guard.integrations.langchain._answers import VERDICT_KEY
from acc_guard.integrations.langchain._requests import Sending
from acc_guard.integrations.langchain._tool_calls import aguard_call, guard_call, with_repaired_calls

_ToolResult = ToolMessage | Command[Any]
_MALFORMED = frozenset({"malformed_function_call", "malformed_tool_use"})


@dataclass(slots=True)
class _Turn:
    """Holds what the model calls of one run share. Another process can make it anew."""

    briefing: str = ""
    missing: dict[str, str] | None = None
    """These are the results for the calls that earlier runs have left without one."""
    shortened: Shortened = field(default_factory=Shortened)
    keeps_answer_back: bool = False
    times_sent_back: int = 0
    checked: tuple[str | None, Verdict | None] | None = None
    """This is the id and the verdict of an answer that was checked before it was streamed."""


# These are by task id and not on the middleware, since a program may build its agent anew to resume a run.
_turns: OrderedDict[object, _Turn] = OrderedDict()
_lock = threading.Lock()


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
        check_before_streaming: Whether a stream gets the final answer only when it has been checked.

    Raises:
        ConfigError: An option or a setting is wrong.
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
        check_before_streaming: bool = False,
    ) -> None:
        self._options = Options.checked(
            guard, scope, expects, require_checklist, check_done, briefing, corrections, check_before_streaming
        )
        langchain_messages.watch_streams()
        if not tracing_is_enabled():
            for hook in ("wrap_tool_call", "wrap_model_call", "awrap_tool_call", "awrap_model_call"):
                setattr(self, hook, _as_plain_function(getattr(self, hook)))

    # This hook runs once for each user turn and not on resume, which is what a task is.
    def before_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any]:
        turn = self._new_turn(state, runtime)
        if self._may_correct(state):
            with fail_open("reading the LangChain run"):
                _GraphRun(self._options, {**state, **turn}).record_correction()
        return turn

    async def abefore_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any]:
        turn = self._new_turn(state, runtime)
        if self._may_correct(state):
            with fail_open("reading the LangChain run"):
                await _GraphRun(self._options, {**state, **turn}).arecord_correction()
        return turn

    def _new_turn(self, state: _GuardState, runtime: Any) -> dict[str, Any]:
        turn = {TASK_KEY: langchain_runs.new_task_id(), SCOPE_KEY: named_by(self._options.scope, runtime)}
        with fail_open("counting the LangChain run"):
            _GraphRun(self._options, {**state, **turn}).count()
        return turn

    def _may_correct(self, state: _GuardState) -> bool:
        """Return whether the run starts with a user's message."""
        messages = state.get("messages", ())
        last = next((each for each in reversed(messages) if getattr(each, "type", None) != "system"), None)
        return self._options.corrections and is_from_user(last)

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: _GuardState, runtime: Any) -> dict[str, Any] | None:
        update = self._review(state)
        # deepagents copies a sub-agent's state into its caller's, where parallel verdicts would clash.
        return (
            {key: update[key] for key in update if key != VERDICT_KEY}
            if update and _deep_agents.is_sub_agent()
            else update
        )

    def _review(self, state: _GuardState) -> dict[str, Any] | None:
        messages, turn = state["messages"], _turns.get(state.get(TASK_KEY))
        if turn and turn.checked and turn.checked[0] == messages[-1].id:
            return None if turn.checked[1] is None else {VERDICT_KEY: turn.checked[1]}
        run = _GraphRun(self._options, state)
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
        if (turn := _turns.get(request.state.get(TASK_KEY))) is None:
            turn = _begin_turn(self._options, request)
        exchange = _Exchange(self._options, turn, request)
        while exchange.response is None:
            try:
                with exchange.sending() as sent:
                    response = handler(sent)
            except Exception as error:
                if (flow := exchange.after_error(error)) is None:
                    raise
            else:
                flow = exchange.take(response)
            if flow:
                drive(flow)
        return exchange.response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if (turn := _turns.get(request.state.get(TASK_KEY))) is None:
            turn = await off_loop(_begin_turn, self._options, request)
        exchange = _Exchange(self._options, turn, request)
        while exchange.response is None:
            try:
                with exchange.sending() as sent:
                    response = await handler(sent)
            except Exception as error:
                if (flow := exchange.after_error(error)) is None:
                    raise
            else:
                flow = exchange.take(response)
            if flow:
                await adrive(flow)
        return exchange.response


def _as_plain_function(hook: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Hide that a hook is async, which spares it two thread hops a call, a quarter of an agent's step.

    LangChain makes them for LangSmith around every coroutine function, even with tracing off. LangSmith also works out
    the signature at every call, unless the function states it.
    """

    def plain(request: Any, handler: Any) -> Any:
        return hook(request, handler)

    vars(plain)["__signature__"] = inspect.signature(plain)
    return plain


class _GraphRun(Run):
    """Represents the run, as read from the graph's state.

    Each hook makes its own, since any may run in a new process.
    """

    def __init__(self, options: Options, state: Mapping[str, Any]) -> None:
        self._state, self._config, around = state, langchain_runs.current_config() or {}, task.around()
        self._innermost = langchain_runs.innermost_frame(self._config, around)
        core, ids = core_for(options.guard, self._innermost), map(state.get, (TASK_KEY, SCOPE_KEY))
        found = langchain_runs.task_for(core, around, self._config, state["messages"], *ids)
        super().__init__(options, core, found or TaskState(), around)
        self.thread, self.conversation = langchain_runs.thread_of(self._config), partial(_entries_in, state)

    @property
    def is_sub_agent(self) -> bool:
        """Return whether a tool runs this agent. If the outer agent has no guard, only the nodes' path shows that."""
        nodes = str((self._config.get("metadata") or {}).get("langgraph_checkpoint_ns", "")).split("|")
        is_in_a_call = self._innermost is not None and any(each.call_id for each in self._innermost.lineage())
        return is_in_a_call or any(node.startswith("tools:") for node in nodes)

    def _answers_for_a_part(self) -> bool:
        return bool(self._around and self._around.call_id)

    def _turn_key(self) -> str | None:
        """Return the thread and its count of replies, since a retry may add the user's message once more."""
        replies = sum(getattr(each, "type", None) == "ai" for each in self._state["messages"])
        return None if self.thread is None else digest(redact(self.thread), replies, length=24)

    def past(self) -> Past:
        return langchain_messages.past_of(
            [each for each in self._state["messages"] if not _deep_agents.is_placeholder(each)]
        )

    def _transcript(self) -> Transcript:
        return _answers.transcript_of(self._state, self.thread)


def _entries_in(state: Mapping[str, Any]) -> Iterable[Entry]:
    from acc_guard._transcripts.message_lists import entries_in

    return entries_in(state["messages"], brief=True)


def _begin_turn(options: Options, request: ModelRequest[Any]) -> _Turn:
    """Read what the run's model calls need from the store, and keep it for the later ones."""
    turn = _Turn()
    with fail_open("preparing a request to the model"):
        run = _GraphRun(options, request.state)
        turn.briefing, turn.keeps_answer_back = run.briefing(set(map(_name_of, request.tools))), run.keeps_answer_back
        turn.missing = missing_results(run) if _requests.unanswered(request.messages) else None
    if task_id := request.state.get(TASK_KEY):
        with _lock:
            turn = _turns.setdefault(task_id, turn)
            if len(_turns) > MAX_REMEMBERED_TASKS:
                _turns.popitem(last=False)
    return turn


def _with_briefing(request: ModelRequest[Any], text: str) -> ModelRequest[Any]:
    """Add the briefing to the request, and never to the state, so that no transcript takes it for the user's words."""
    if not text:
        return request
    # Some providers refuse a second system message.
    if request.system_message is None and request.messages and isinstance(first := request.messages[0], SystemMessage):
        return request.override(messages=[_extended(first, text), *request.messages[1:]])
    return request.override(system_message=_extended(request.system_message or SystemMessage(""), text))


def _extended(message: SystemMessage, text: str) -> SystemMessage:
    """Add the text at the end of a system message, so that a cached prefix stays as it is."""
    if HEAD in message.text:  # The author has put `guard.briefing()` there.
        return message
    content: Any = message.content
    if isinstance(content, str):
        return message.model_copy(update={"content": f"{content}\n\n{text}" if content else text})
    return message.model_copy(update={"content": [*content, {"type": "text", "text": f"\n\n{text}"}]})


def _name_of(tool: Any) -> str:
    """Return a tool's name. A provider's own tool is a dict."""
    if isinstance(tool, dict):
        return str(tool.get("name") or (tool.get("function") or {}).get("name") or tool.get("type"))
    return str(tool.name)


# Model replies whose tool calls cannot be run, since they are unparsable or malformed.


def _has_faults(reply: AIMessage) -> bool:
    return bool(reply.invalid_tool_calls or (not reply.tool_calls and finish_reasons(reply) & _MALFORMED))


def _faults_of(reply: AIMessage, tools: Sequence[Any]) -> list[tuple[str | None, Escalation]]:
    """Return the id of each call that could not be read, with what the model should be told."""
    calls: list[Mapping[str, Any]] = [*reply.invalid_tool_calls] or [{}]
    choices = {tool.name: parameters_of(tool) for tool in tools if is_tool(tool)}
    ran_out = bool(finish_reasons(reply) & OUT_OF_TOKENS)
    return [(call.get("id"), _escalation(call.get("name"), choices, ran_out=ran_out)) for call in calls]


def _fault_message(call_id: str | None, escalation: Escalation) -> BaseMessage:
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


class _Exchange:
    """Asks the model until its reply is usable. One that is not stays in the history, with our answer to it."""

    def __init__(self, options: Options, turn: _Turn, request: ModelRequest[Any]) -> None:
        self._options, self._turn = options, turn
        self._earlier: list[BaseMessage] = []
        self._asked_again = 0
        if turn.missing is not None:
            with fail_open("answering an interrupted call"):
                request = _requests.with_every_result(request, turn.missing)
        self._ask(_with_briefing(request, turn.briefing))
        if answer := pending_answer(request.state["messages"]):
            self._give_up(answer)

    def _ask(self, request: ModelRequest[Any]) -> None:
        self.request = request
        self.response: ModelResponse[Any] | None = None
        self._sending = Sending(request, self._turn.shortened, partial(_GraphRun, self._options, request.state))

    def sending(self) -> AbstractContextManager[ModelRequest[Any]]:
        return (_requests.unstreamed if self._turn.keeps_answer_back else nullcontext)(self._sending.request)

    def after_error(self, error: Exception) -> Flow[None] | None:
        """Return the flow that precedes the next try, or None if the error stands."""
        wait = self._sending.wait_after(error)
        return None if wait is None else (Sleep(seconds) for seconds in [wait] if seconds)

    def take(self, response: ModelResponse[Any]) -> Flow[None] | None:
        """Accept a reply. If it has faults or must be checked now, the flow that is returned decides what follows."""
        self._sending.worked()
        with fail_open("repairing a reply"):
            core, tools = (
                core_for(self._options.guard, task.around()),
                {_name_of(each): each for each in self.request.tools},
            )
            response.result = with_repaired_calls(
                response.result, tools, core, lambda: _GraphRun(self._options, self.request.state).scope
            )
        whole = [*self._earlier, *response.result]
        self.response = ModelResponse(whole, response.structured_response) if self._earlier else response
        reply = next((message for message in reversed(response.result) if isinstance(message, AIMessage)), None)
        if reply is not None and _has_faults(reply):
            return self._handle_faults(reply, response)
        is_final = reply is not None and (not reply.tool_calls or response.structured_response is not None)
        return (
            use_store("checking the answer", partial(self._check, response))
            if is_final and self._turn.keeps_answer_back
            else None
        )

    def _check(self, response: ModelResponse[Any]) -> None:
        """Check an answer before the graph streams it. One that goes back must stay out of the state for that."""
        messages, structured = [*self._earlier, *response.result], response.structured_response
        state = {**self.request.state, "structured_response": structured}
        state["messages"] = [*self.request.state["messages"], *messages]
        run = _GraphRun(self._options, state)
        run.times_sent_back = self._turn.times_sent_back
        if feedback := run.review(_answers.answer_in(state)):
            self._turn.times_sent_back += 1
            added: list[Any] = [*response.result, _answers.sent_back(feedback)]
            self._ask(self.request.override(messages=[*self.request.messages, *added]))
            return
        if warning := run.warning:
            marked = _answers.marked_unverified(messages[-1], warning)
            messages = [*(messages[:-1] if isinstance(messages[-1], AIMessage) else messages), marked]
        messages[-1].id = messages[-1].id or task.new_id()
        self._turn.checked = messages[-1].id, run.verdict
        self.response = ModelResponse(messages, structured)

    def _handle_faults(self, reply: AIMessage, response: ModelResponse[Any]) -> Flow[None]:
        with fail_open("answering an unparsable call"):
            yield from self._answer(reply, response, _faults_of(reply, self.request.tools))

    def _answer(self, reply: AIMessage, response: ModelResponse[Any], faults: list[Any]) -> Flow[None]:
        config = langchain_runs.current_config() or {}
        run = _GraphRun(self._options, self.request.state)
        for _, escalation in faults:
            yield from record_failure(escalation.failure, run.core, run.task, run.scope)
            for watcher in langchain_runs.watchers_of(config):
                watcher.note_failures([escalation.failure], None)
        if note_would(run.core, run.scope, "remark", "tell the model that its call could not be read"):
            return
        # Only tool messages may stand between a reply and the results of its valid calls.
        answers = [_fault_message(*fault) for fault in faults if fault[0] or not reply.tool_calls]
        # Providers refuse a history that holds an empty reply.
        added: list[Any] = [
            *(response.result if reply.content or reply.tool_calls or reply.invalid_tool_calls else ()),
            *answers,
        ]
        self._earlier += added
        if reply.tool_calls:
            self.response = ModelResponse(self._earlier, response.structured_response)
        elif self._asked_again >= run.core.settings.loops.max_reasks:
            self._give_up(advice.final_answer(faults[0][1]))
        else:
            self._asked_again += 1
            self._ask(self.request.override(messages=[*self.request.messages, *added]))

    def _give_up(self, answer: str) -> None:
        log.warning("Ending the run. %s", answer)
        self.response = ModelResponse([*self._earlier, blocked_reply(answer)])
