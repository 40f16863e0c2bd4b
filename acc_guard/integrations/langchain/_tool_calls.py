"""Guards one call in a ToolNode, for the middleware and for hand-built graphs."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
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
from acc_guard._guard.default import check_guard, core_for
from acc_guard._guard.function_calls import Guarded, as_known_to_model, guarded_of
from acc_guard._guard.guard import Guard
from acc_guard._guard.hosted_calls import open_call, reminded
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
from acc_guard._guard.langchain_tools import GraphCall, as_offered, body_that_runs
from acc_guard._guard.scopes import Scope, checked_option, named_by
from acc_guard._healing import advice, task
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive, drive
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.target import CallResult, Outcome, RawFailure, secret_named
from acc_guard._healing.task import TaskState
from acc_guard._healing.tool import Tool
from acc_guard._records.errors import ConfigError
from acc_guard._records.failure import Category, Reach

Handler = Callable[[ToolCallRequest], Any]

# ToolNode's wording for any pydantic ValidationError, whether the arguments or the tool's body raised it.
_VALIDATION = "Error invoking tool '"


class _ToolTarget(GraphCall):
    """Represents a ToolNode's call, as the healing cycle sees it."""

    for_model = drops_unknown = True
    decorator: Guarded | None = None

    def __init__(self, request: ToolCallRequest, handler: Handler, *, is_async: bool) -> None:
        self._request, self._handler, self.config = request, handler, request.runtime.config
        call, host = request.tool_call, request.tool
        self.host_name, self.call_id, self.arguments = call["name"], call["id"], call["args"]
        if host is not None:
            with fail_open("reading a tool"):
                self._describe(host, guarded_of(body_that_runs(host, is_async=is_async)))
                return
        self.tool = Tool(name=call["name"] if host else printable(redact(call["name"][:80])))

    def _describe(self, host: BaseTool, decorator: Guarded | None) -> None:
        self.decorator, self.expects_inner_call = decorator, decorator is not None
        if decorator is None:
            self.tool = as_offered(host)
        else:
            # Fallbacks and narrowing are the decorator's: only it can call a fallback, and it sees the real result.
            known = as_known_to_model(decorator.tool, decorator.options, host)
            self.tool = dataclasses.replace(known, fallbacks=(), narrow=None)

    @cached_property
    def messages(self) -> Sequence[Any]:
        return messages_in(self._request.state)

    @property
    def agent_tools(self) -> Sequence[Any]:
        return self._request.runtime.tools

    @cached_property
    def batch(self) -> object:
        return langchain_runs.batch_of(self.config)

    def stored(self, value: object) -> tuple[str, object]:
        return langchain_messages.stored(value, self.call_id)

    def restored(self, form: str, data: Any) -> Outcome | None:
        result = langchain_messages.restored(form, data, self.host_name or "", self.call_id or "")
        return None if result is None else Outcome(result)

    def run(self, arguments: Arguments) -> Any:
        request = self._request
        if arguments is not self.arguments:
            request = request.override(tool_call={**request.tool_call, "args": dict(arguments)})
        return self._handler(request)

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
    target, task_id = _ToolTarget(request, handler, is_async=is_async), state.get(langchain_runs.TASK_KEY)
    with fail_open("finding the task"):
        task_state = langchain_runs.task_for(core, around, config, target.messages, task_id, named)
    if task_state is None:
        task_state = TaskState()
        task_state.scope = named
    return open_call(target, target.decorator, core, task_state, around)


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
