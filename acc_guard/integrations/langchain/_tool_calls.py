"""Guards one call in a ToolNode, for the middleware and for hand-built graphs."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from acc_guard._cached import cached_property
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.returned import is_failure
from acc_guard._faults import fail_open
from acc_guard._guard import langchain_messages, langchain_runs
from acc_guard._guard.core import Core
from acc_guard._guard.default import check_guard, core_for
from acc_guard._guard.function_calls import Guarded, as_known_to_model, guarded_of
from acc_guard._guard.guard import Guard
from acc_guard._guard.hosted_calls import reminded, repaired
from acc_guard._guard.langchain_messages import (
    blocked_reply,
    error_message,
    marker_of,
    message_in,
    messages_in,
    pending_answer,
    with_message_replaced,
    with_notes,
)
from acc_guard._guard.langchain_tools import as_offered, body_that_runs, bypasses_approval, is_tool, parameters_of
from acc_guard._guard.scopes import Scope, checked_option, named_by
from acc_guard._healing import advice, task
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive, drive
from acc_guard._healing.parameters import Arguments, Parameters
from acc_guard._healing.policy import Step
from acc_guard._healing.target import CallResult, Listener, Outcome, RawFailure, Target, secret_named
from acc_guard._healing.task import TaskState
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._records.errors import ConfigError
from acc_guard._records.failure import Category, Reach

Handler = Callable[[ToolCallRequest], Any]

# ToolNode's wording for any pydantic ValidationError, whether the arguments or the tool's body raised it.
_VALIDATION = "Error invoking tool '"


class _ToolTarget(Target):
    """Represents a ToolNode's call, as the healing cycle sees it."""

    for_model = drops_unknown = keeps_replies = True

    def __init__(self, request: ToolCallRequest, handler: Handler) -> None:
        self._request = request
        self._handler = handler
        name = request.tool_call["name"]
        self.tool = Tool(name=name if request.tool else printable(redact(name[:80])))
        self.arguments = request.tool_call["args"]
        self.host_name, self.call_id = name, request.tool_call["id"]

    @cached_property
    def batch(self) -> object:
        return langchain_runs.batch_of(self._request.runtime.config)

    @cached_property
    def listeners(self) -> Sequence[Listener]:
        return langchain_runs.watchers_of(self._request.runtime.config)

    @property
    def thread(self) -> str | None:  # type: ignore[override]
        return langchain_runs.thread_of(self._request.runtime.config)

    @cached_property
    def reply(self) -> str | None:
        return langchain_messages.reply_of(messages_in(self._request.state), self.call_id)

    def past(self) -> Past:
        return langchain_messages.past_of(messages_in(self._request.state))

    def offered(self) -> Iterable[Tool]:
        return map(as_offered, self._request.runtime.tools)

    def stored(self, value: object) -> tuple[str, object]:
        return langchain_messages.stored(value, self.call_id)

    def restored(self, form: str, data: Any) -> Outcome | None:
        result = langchain_messages.restored(form, data, self.host_name or "", self.call_id or "")
        return None if result is None else Outcome(result)

    def describe(self, host: BaseTool, guarded: Guarded | None) -> None:
        self.expects_inner_call = guarded is not None
        if guarded is None:
            self.tool = as_offered(host)
        else:
            # Fallbacks and narrowing are the decorator's: only it can call a fallback, and it sees the real result.
            known = as_known_to_model(guarded.tool, guarded.options, host)
            self.tool = dataclasses.replace(known, fallbacks=(), narrow=None)

    def run(self, arguments: Arguments) -> Any:
        request = self._request
        if arguments is not self.arguments:
            request = request.override(tool_call={**request.tool_call, "args": dict(arguments)})
        return self._handler(request)

    def known_mistake(self) -> RawFailure | None:
        return langchain_messages.cut_off_failure(messages_in(self._request.state), self.call_id, self.tool)

    def secrets(self) -> Arguments:
        """Return the call's secrets, with those of the state and the context, from which arguments are injected."""
        runtime = self._request.runtime
        injected = secret_named(self._request.state, runtime.context, runtime.config.get("configurable"))
        return {**super().secrets(), **injected}

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        if outcome.error is not None:
            return RawFailure(outcome.error, invalid=self._fails_to_bind(outcome.error, arguments))
        message = message_in(outcome.value, self.call_id)
        # A person's refusal comes as an error message too.
        if message is None or str(message.additional_kwargs.get("lc_source")).startswith("hitl"):
            return None
        if message.status != "error":
            failed = not self.expects_inner_call and is_failure(message.content)
            return RawFailure(message.content, is_inferred=True) if failed else None
        if self._request.tool is None and "is not a valid tool" in message.text:
            choices = [tool.name for tool in self._request.runtime.tools]
            return RawFailure(None, failure=advice.unknown_tool(self.tool.name, choices))
        if message.text.startswith(_VALIDATION) or getattr(self._request.tool, "handle_validation_error", False):
            return self._validation_failure(message, arguments)
        return RawFailure(message.content)

    def content(self, value: object) -> object:
        message = message_in(value, self.call_id)
        return message.content if message else object()

    def bypasses_approval(self, step: Step) -> bool:
        runtime = self._request.runtime
        return bypasses_approval(step, self._request.tool_call["name"], runtime.config, runtime.tools)

    def as_received(self, arguments: Arguments) -> Arguments | None:
        host = self._request.tool
        # The second has no injected arguments, which are missing here.
        for name in ("args_schema", "tool_call_schema"):
            with suppress(Exception):  # Invalid arguments, or no pydantic model; a validator may raise anything.
                return {**arguments, **dict(getattr(host, name).model_validate(dict(arguments)))}
        return None

    def _fails_to_bind(self, error: Exception, arguments: Arguments) -> bool:
        """Return whether Python refused the arguments, which a tool class without a schema passes straight on."""
        host, parameters = self._request.tool, self.tool.parameters
        if not (isinstance(error, TypeError) and host and host.args_schema is None and parameters):
            return False
        return bool(parameters.required - arguments.keys() or parameters.unknown(arguments))

    def _validation_failure(self, message: ToolMessage, arguments: Arguments) -> RawFailure:
        detail = message.text.rpartition("with error:")[2].removesuffix("Please fix the error and try again.").strip()
        if self._rejects(arguments):
            return RawFailure(f"Invalid arguments: {detail}", invalid=True)
        if not message.text.startswith(_VALIDATION):
            return RawFailure(message.content)
        failure = classify_failure(f"ValidationError inside the tool: {redact(detail, arguments=arguments)}")
        action = "The arguments were valid, and the tool's own data was not. Tell the user that the tool needs mending."
        failure = dataclasses.replace(
            failure, category=Category.UNKNOWN, transient=False, reach=Reach.OTHER, next_action=action
        )
        return RawFailure(None, failure=failure)

    def _rejects(self, arguments: Arguments) -> bool:
        """Return whether the tool's own model rejects the arguments. It converts some values, and has validators."""
        host, parameters = self._request.tool, self.tool.parameters
        validate = getattr(host.get_input_schema(), "model_validate", None) if host else None
        if validate is None or parameters is None or isinstance(host and host.args_schema, dict):
            return parameters is not None and bool(parameters.required - arguments.keys())
        try:
            validate(dict(arguments))
        except ValueError as error:
            places = [item["loc"] for item in getattr(error, "errors", list)()]
            # Injected arguments are missing here, and no fault of the model's.
            return any(not place or place[0] in parameters.properties or place[0] in arguments for place in places)
        return False


def guard_call(guard: Guard | None, scope: Scope, request: ToolCallRequest, handler: Handler) -> Any:
    call = _open(guard, scope, request, handler, is_async=False)
    return _answer(call, request, drive(heal(call)))


async def aguard_call(guard: Guard | None, scope: Scope, request: ToolCallRequest, handler: Handler) -> Any:
    call = _open(guard, scope, request, handler, is_async=True)
    return _answer(call, request, await adrive(heal(call)))


def _open(
    guard: Guard | None, scope: Scope, request: ToolCallRequest, handler: Handler, *, is_async: bool
) -> GuardedCall:
    """Open a call in its run's task. After a fault of ours the call is still guarded, with less known of it."""
    config, around = request.runtime.config, task.around()
    core, task_state = core_for(guard, None if guard else langchain_runs.innermost_frame(config, around)), None
    state = request.state if isinstance(request.state, Mapping) else {}
    named = named_by(scope, request.runtime) or state.get(langchain_runs.SCOPE_KEY)
    with fail_open("finding the task"):
        task_state = langchain_runs.task_for(
            core, around, config, messages_in(request.state), state.get(langchain_runs.TASK_KEY), named
        )
    if task_state is None:
        task_state = TaskState()
        task_state.scope = named
    target, ours = _ToolTarget(request, handler), core
    if request.tool is not None:
        with fail_open("reading a tool"):
            guarded = guarded_of(body_that_runs(request.tool, is_async=is_async))
            if guarded and guarded.options.guard:
                core = core_for(guarded.options.guard, around)
            target.describe(request.tool, guarded)
    call = GuardedCall(target, core, task_state, around)
    if ours is not core:
        call.rule_sources.append(ours)
    return call


def _answer(call: GuardedCall, request: ToolCallRequest, call_result: CallResult) -> Any:
    outcome, call_result = call_result.outcome, reminded(call, call_result)
    if outcome and outcome.error is None and not (call_result.escalation or call_result.notes):
        return outcome.value
    name, call_id = request.tool_call["name"], request.tool_call["id"] or ""
    if call_result.aborts_run:
        raise dataclasses.replace(call_result, outcome=None).as_exception()
    result = outcome.value if outcome else None
    message = message_in(result, call_id)
    if call_result.escalation and marker_of(message):
        return result  # The decorator has written it.
    if call_result.escalation:
        failed = dataclasses.replace(call_result, outcome=Outcome(message))
        new = error_message(failed, name=name, call_id=call_id, task_id=call.task.id)
    elif outcome and outcome.error is not None:
        if call.settings.only_observes:
            raise outcome.error
        # The guard has had a fault. Even so, the call gets an answer, and one that can hold no secret.
        return ToolMessage(f"Error: {type(outcome.error).__name__}", name=name, tool_call_id=call_id, status="error")
    elif message is None:
        return result
    else:
        new = with_notes(message, call_result.notes)
    return new if message is None else with_message_replaced(result, message, new)


def with_repaired_calls(
    messages: list[Any], tools: Mapping[str, Any], core: Core, scope: Callable[[], str]
) -> list[Any]:
    """Return a model's messages with the calls that it has meant. A ToolNode is too late: approvals come before it."""

    def parameters_named(name: str) -> Parameters | None:
        return parameters_of(tools[name]) if is_tool(tools[name]) else None

    def meant(call: Any) -> Any:
        name, arguments = repaired(core, scope, call["name"] or "", call["args"], tools, parameters_named)
        is_same = arguments is call["args"] and (name == call["name"] or not isinstance(arguments, dict))
        if is_same or not call["id"]:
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


def guarded_tool_node(
    tools: Sequence[BaseTool | Callable[..., Any]],
    *,
    guard: Guard | None = None,
    name: str = "tools",
    scope: Scope = None,
) -> ToolNode:
    """Return a ``ToolNode`` that guards its calls as ``GuardMiddleware`` does. The state's key is ``messages``.

    ``scope`` says whose data its calls are: a name, or a function of the ``ToolRuntime``. ``guard`` defaults to the
    current task's, else the default one. Raises ConfigError if an option or a setting is wrong.
    """
    if not isinstance(tools, Sequence):
        raise ConfigError("tools must be a list of tools")
    core_for(check_guard(guard), None)
    scope = checked_option(scope)
    langchain_messages.watch_streams()
    return ToolNode(
        tools,
        name=name,
        wrap_tool_call=partial(guard_call, guard, scope),
        awrap_tool_call=partial(aguard_call, guard, scope),
    )


def blocked_answer(state: object) -> AIMessage | None:
    """Return the reply with which the model's node should end a looping run, or None to call the model as usual."""
    answer = pending_answer(messages_in(state))
    return blocked_reply(answer) if answer else None
