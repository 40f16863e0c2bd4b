"""Asks the model for the middleware: again after an error, and until its reply is usable.

A reply that is not usable stays in the history, with our answer to it. It is one flow for sync and async runs.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputError
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from acc_guard import _clock
from acc_guard._failures.redact import printable, redact
from acc_guard._faults import fail_open, log
from acc_guard._guard import langchain_messages, langchain_runs
from acc_guard._guard.langchain_messages import blocked_reply, finish_reasons, pending_answer
from acc_guard._guard.langchain_tools import is_tool, parameters_of
from acc_guard._guard.model_requests import Tries, missing_results, without_own_retries
from acc_guard._guard.run import Options, Run
from acc_guard._healing import advice, task
from acc_guard._healing.advice import OUT_OF_TOKENS
from acc_guard._healing.drivers import Flow, Invoke, Io, Sleep, use_store
from acc_guard._healing.finish import record_failure
from acc_guard._healing.observing import note_would
from acc_guard._healing.parameters import Parameters, quote
from acc_guard._healing.spelling import arguments_meant
from acc_guard._records.call import Escalation
from acc_guard.integrations.langchain import _answers, _deep_agents, _requests
from acc_guard.integrations.langchain._run import GraphRun, Turn, keep_turn, turn_in

Request = ModelRequest[Any]
Response = ModelResponse[Any]
_MALFORMED = frozenset({"malformed_function_call", "malformed_tool_use"})


def asking(options: Options, request: Request, handler: Callable[[Request], Any]) -> Flow[Response]:
    if answer := pending_answer(request.state["messages"]):
        return _giving_up([], answer)
    turn: Turn = turn_in(request.state) or (yield Io(partial(_begin_turn, options, request)))
    if turn.missing is not None:
        with fail_open("answering an interrupted call"):
            request = _requests.with_every_result(request, turn.missing)
    request = _requests.with_briefing(request, turn.briefing)
    # Most steps never need the run, so it is read from the state only on demand.
    run, tools = partial(GraphRun, options, request.state), {_name_of(tool): tool for tool in request.tools}
    earlier: list[BaseMessage] = []
    asked_again = 0
    while True:
        response = yield from _sending(request, handler, turn, run)
        with fail_open("repairing a reply"):
            response.result = _with_repaired_calls(response.result, tools, run)
        reply = next((message for message in reversed(response.result) if isinstance(message, AIMessage)), None)
        whole = ModelResponse([*earlier, *response.result], response.structured_response) if earlier else response
        if reply is None:
            return whole
        if _has_faults(reply):
            if not (faults := (yield from _recorded_faults(reply, tools, run))):
                return whole
            # Providers refuse a history that holds an empty reply.
            added: list[Any] = (
                [*response.result] if reply.content or reply.tool_calls or reply.invalid_tool_calls else []
            )
            # Only tool messages may stand between a reply and the results of its valid calls.
            added += [_fault_message(*fault) for fault in faults if fault[0] or not reply.tool_calls]
            earlier += added
            if reply.tool_calls:
                return ModelResponse(earlier, response.structured_response)
            if (asked_again := asked_again + 1) > run().core.settings.loops.max_reasks:
                return _giving_up(earlier, advice.final_answer(faults[0][1]))
        else:
            is_final = not reply.tool_calls or response.structured_response is not None
            if not (is_final and turn.keeps_answer_back):
                return whole
            checking = partial(_check, options, request.state, whole, turn)
            if not (feedback := (yield from use_store("checking the answer", checking))):
                return whole
            added = [*response.result, _answers.sent_back(feedback)]
        request = request.override(messages=[*request.messages, *added])


def _begin_turn(options: Options, request: Request) -> Turn:
    """Read what the run's model calls need from the store."""
    turn = Turn()
    with fail_open("preparing a request to the model"):
        run = GraphRun(options, request.state)
        turn.briefing, turn.keeps_answer_back = run.briefing(set(map(_name_of, request.tools))), run.keeps_answer_back
        turn.missing = missing_results(run) if _requests.unanswered(request.messages) else None
    return keep_turn(request.state, turn)


def _name_of(tool: Any) -> str:
    """Return a tool's name. A provider's own tool is a dict."""
    if isinstance(tool, dict):
        return str(tool.get("name") or (tool.get("function") or {}).get("name") or tool.get("type"))
    return str(tool.name)


def _sending(request: Request, handler: Callable[[Request], Any], turn: Turn, run: Callable[[], Run]) -> Flow[Response]:
    """Send one request, through all of its tries."""
    tries, began = None, _clock.current.monotonic()
    while True:
        shown = _requests.with_results(request, turn.shortened.rewrite) if turn.shortened else request
        with (_requests.unstreamed if turn.keeps_answer_back else nullcontext)(shown) as sent:
            outcome = yield Invoke(partial(handler, sent), task.current.get())
        if (error := outcome.error) is None:
            if tries:
                tries.worked()
            response: Response = outcome.value
            return response
        wait = None
        # The text of a faulty structured output is the model's own, and says nothing of the provider.
        if not (langchain_messages.broke_a_stream(error) or isinstance(error, StructuredOutputError)):
            with fail_open("retrying the model"):
                name = getattr(request.model, "model_name", None) or getattr(request.model, "model", "")
                tries = tries or Tries(run(), str(name), turn.shortened, began)
                # deepagents answers an overflow itself, with a summary.
                visit = None if _deep_agents.is_running() else partial(_requests.with_results, request)
                if (
                    wait := tries.after(error, visit, may_write=any(map(_is_the_providers, request.tools)))
                ) is not None:
                    request = request.override(model=without_own_retries(request.model))
        if wait is None:
            raise error
        if wait:
            yield Sleep(wait)


def _is_the_providers(tool: object) -> bool:
    return isinstance(tool, dict) and tool.get("type", "function") != "function"


def _with_repaired_calls(messages: list[Any], tools: Mapping[str, Any], run: Callable[[], Run]) -> list[Any]:
    """Return a model's messages with the calls that it has meant. A ToolNode is too late: approvals come before it."""

    def parameters_named(name: str) -> Parameters | None:
        return parameters_of(tools[name]) if is_tool(tools[name]) else None

    def meant(call: Any) -> Any:
        name, written = call["name"] or "", call["args"]
        if not call["id"] or (name in tools and arguments_meant(written, partial(parameters_named, name)) is None):
            return call
        name, arguments = run().repaired(name, written, tools, parameters_named)
        if arguments is written and (name == call["name"] or not isinstance(arguments, dict)):
            return call
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        return {"name": name, "args": arguments, "id": call["id"], "type": "tool_call"}

    # LangChain has answered any call that carries structured output, whose name is not among the tools.
    if not (messages and isinstance(reply := messages[-1], AIMessage)):
        return messages
    written = [*reply.tool_calls, *reply.invalid_tool_calls]
    if (calls := list(map(meant, written))) == written:
        return messages
    valid = [call for call in calls if isinstance(call["args"], dict)]
    fields = {"tool_calls": valid, "invalid_tool_calls": [call for call in calls if call not in valid]}
    return [*messages[:-1], reply.model_copy(update=fields)]


def _check(options: Options, state: Mapping[str, Any], response: Response, turn: Turn) -> str | None:
    """Check an answer before the graph streams it, and return the feedback if it goes back, or else finish it."""
    messages = response.result
    state = {**state, "structured_response": response.structured_response, "messages": [*state["messages"], *messages]}
    run = GraphRun(options, state)
    run.times_sent_back = turn.times_sent_back
    if feedback := run.review(_answers.answer_in(state)):
        turn.times_sent_back += 1
        return feedback
    if warning := run.warning:
        marked = _answers.marked_unverified(messages[-1], warning)
        messages = response.result = [*(messages[:-1] if isinstance(messages[-1], AIMessage) else messages), marked]
    messages[-1].id = messages[-1].id or task.new_id()
    turn.checked = messages[-1].id, run.verdict
    return None


def _giving_up(earlier: list[BaseMessage], answer: str) -> Response:
    log.warning("Ending the run. %s", answer)
    return ModelResponse([*earlier, blocked_reply(answer)])


# Replies whose tool calls cannot be run, since they are unparsable or malformed.


def _has_faults(reply: AIMessage) -> bool:
    return bool(reply.invalid_tool_calls or (not reply.tool_calls and finish_reasons(reply) & _MALFORMED))


def _recorded_faults(
    reply: AIMessage, tools: Mapping[str, Any], read_run: Callable[[], Run]
) -> Flow[list[tuple[str | None, Escalation]]]:
    """Record each call that could not be read, and return its id with what the model should be told, if anything."""
    with fail_open("answering an unparsable call"):
        calls: list[Mapping[str, Any]] = [*reply.invalid_tool_calls] or [{}]
        choices = {name: parameters_of(tool) for name, tool in tools.items() if is_tool(tool)}
        run, ran_out = read_run(), bool(finish_reasons(reply) & OUT_OF_TOKENS)
        faults = [(call.get("id"), _escalation(call.get("name"), choices, ran_out=ran_out)) for call in calls]
        for failure in filter(None, (escalation.failure for _, escalation in faults)):
            yield from record_failure(failure, run.core, run.task, run.scope)
            for watcher in langchain_runs.watchers_of(langchain_runs.current_config() or {}):
                watcher.note_failures([failure], None)
        if not note_would(run.core, run.scope, "remark", "tell the model that its call could not be read"):
            return faults
    return []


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
