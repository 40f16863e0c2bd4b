"""Guarding one call in a ToolNode, for the middleware and for hand-built graphs."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest

from acc_guard._decorators.guarded import Guarded, as_exception, guarded_of
from acc_guard._failures.classify import classify
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.returned import is_failure
from acc_guard._faults import fail_open
from acc_guard._guard import Guard, healer_for
from acc_guard._healing import advice, scope
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive, drive
from acc_guard._healing.outcome import Ending, Outcome, Trouble
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.repair import fold, repair
from acc_guard._healing.target import Target
from acc_guard._healing.task import TaskState
from acc_guard._healing.tool import Tool
from acc_guard._langchain import runs
from acc_guard._langchain.approvals import bypasses_approval
from acc_guard._langchain.messages import error_message, with_notes
from acc_guard._langchain.tools import parameters_of
from acc_guard._records.failure import Category, Reach
from acc_guard.integrations.langchain import _replies

Handler = Callable[[ToolCallRequest], Any]

TASK_KEY = "guard_task"
# ToolNode's wording for any pydantic ValidationError, whether the arguments or the tool's body raised it.
_VALIDATION = "Error invoking tool '"


def guard_call(guard: Guard | None, request: ToolCallRequest, handler: Handler) -> Any:
    call = _open(guard, request, handler)
    return handler(request) if call is None else _answer(call, request, drive(heal(call)))


async def aguard_call(guard: Guard | None, request: ToolCallRequest, handler: Handler) -> Any:
    call = _open(guard, request, handler)
    return await handler(request) if call is None else _answer(call, request, await adrive(heal(call)))


def messages_in(state: object) -> Sequence[Any]:
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return messages if isinstance(messages, list) else ()


def _open(guard: Guard | None, request: ToolCallRequest, handler: Handler) -> GuardedCall | None:
    config = request.runtime.config
    around = scope.current.get()
    healer = healer_for(guard, runs.innermost_scope(config, around))
    with fail_open("opening a tool call"):
        guarded = guarded_of(request.tool) if request.tool else None
        task_id = request.state.get(TASK_KEY) if isinstance(request.state, Mapping) else None
        task = runs.task_for(healer, around, config, messages_in(request.state), task_id) or TaskState()
        if guarded and guarded.options.guard:
            healer = healer_for(guarded.options.guard, around)
        return GuardedCall(_ToolTarget(request, handler, guarded), healer, task, around)
    return None


class _ToolTarget(Target):
    for_model = True

    def __init__(self, request: ToolCallRequest, handler: Handler, guarded: Guarded | None) -> None:
        self._request = request
        self._handler = handler
        host, config = request.tool, request.runtime.config
        if host is None:
            self.tool = Tool(name=printable(redact(request.tool_call["name"][:80])))
        elif guarded:
            # Tier 2 is the decorator's: only it can call a fallback, and it sees the real result.
            self.tool = dataclasses.replace(guarded.named_for(host), fallbacks=(), narrow=None)
        else:
            self.tool = Tool(name=host.name, parameters=parameters_of(host), hints=host.metadata)
        self.arguments = request.tool_call["args"]
        self.host_name, self.call_id = request.tool_call["name"], request.tool_call["id"]
        self.batch, self.listeners = runs.batch_of(config), runs.watchers_of(config)
        self.expects_heir = guarded is not None
        self.dropped: list[str] = []
        """Unknown arguments that can stand for no parameter, so the call goes ahead."""

    def run(self, arguments: Arguments) -> Any:
        request = self._request
        if arguments is not self.arguments:
            request = request.override(tool_call={**request.tool_call, "args": dict(arguments)})
        return self._handler(request)

    def foresee(self) -> Trouble | None:
        if _replies.was_cut_off(messages_in(self._request.state), self.call_id):
            return Trouble(None, failure=_replies.cut_off(self.tool.name))
        parameters = self.tool.parameters
        unknown = parameters.unknown(self.arguments) if parameters else []
        if not parameters or not unknown or parameters.required - self.arguments.keys():
            return None
        unset = parameters.properties.keys() - self.arguments.keys()
        known = {name: value for name, value in self.arguments.items() if name not in unknown}
        if any(
            fold(wrong) == fold(name) or repair({**known, name: self.arguments[wrong]}, parameters) is not None
            for wrong in unknown[:10]
            for name in unset
        ):
            return Trouble(None, invalid=True)
        self.dropped = unknown
        return None

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> Trouble | None:
        if outcome.error is not None:
            return Trouble(outcome.error, invalid=self._fails_to_bind(outcome.error, arguments))
        message = _message_in(outcome.value, self.call_id)
        # A person's refusal comes as an error message too.
        if message is None or str(message.additional_kwargs.get("lc_source")).startswith("hitl"):
            return None
        if message.status != "error":
            return Trouble(message.content) if not self.expects_heir and is_failure(message.content) else None
        if self._request.tool is None and "is not a valid tool" in message.text:
            choices = [tool.name for tool in self._request.runtime.tools]
            return Trouble(None, failure=advice.unknown_tool(self.tool.name, choices))
        if message.text.startswith(_VALIDATION) or getattr(self._request.tool, "handle_validation_error", False):
            return self._validation_trouble(message, arguments)
        return Trouble(message.content)

    def content(self, value: object) -> object:
        message = _message_in(value, self.call_id)
        return message.content if message else object()

    def bypasses_approval(self, step: Step) -> bool:
        runtime = self._request.runtime
        return bypasses_approval(step, self._request.tool_call["name"], runtime.config, runtime.tools)

    def _fails_to_bind(self, error: Exception, arguments: Arguments) -> bool:
        """A tool class without a schema passes its arguments straight to Python."""
        host, parameters = self._request.tool, self.tool.parameters
        if not (isinstance(error, TypeError) and host and host.args_schema is None and parameters):
            return False
        return bool(parameters.required - arguments.keys() or parameters.unknown(arguments))

    def _validation_trouble(self, message: ToolMessage, arguments: Arguments) -> Trouble:
        detail = message.text.rpartition("with error:")[2].removesuffix("Please fix the error and try again.").strip()
        if self._rejects(arguments):
            return Trouble(f"Invalid arguments: {detail}", invalid=True)
        if not message.text.startswith(_VALIDATION):
            return Trouble(message.content)
        failure = classify(f"ValidationError inside the tool: {redact(detail, arguments=arguments)}")
        action = "The arguments were valid, and the tool's own data was not. Tell the user that the tool needs mending."
        failure = dataclasses.replace(
            failure, category=Category.UNKNOWN, transient=False, reach=Reach.OTHER, next_action=action
        )
        return Trouble(None, failure=failure)

    def _rejects(self, arguments: Arguments) -> bool:
        """Only the tool's own model knows: it converts some values, and has validators."""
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


def _message_in(result: object, call_id: str | None) -> ToolMessage | None:
    """A tool may answer with a message, a Command that holds one, or a list of those."""
    if isinstance(result, ToolMessage):
        return result
    parts = result if isinstance(result, list) else messages_in(getattr(result, "update", None))
    found = (_message_in(part, call_id) for part in parts)
    return next((message for message in found if message and message.tool_call_id == call_id), None)


def _replacing(result: Any, old: ToolMessage, new: ToolMessage) -> Any:
    if result is old:
        return new
    if isinstance(result, list):
        return [_replacing(part, old, new) for part in result]
    update = getattr(result, "update", None)
    if isinstance(update, dict) and "messages" in update:
        return dataclasses.replace(result, update={**update, "messages": _replacing(update["messages"], old, new)})
    return dataclasses.replace(result, update=_replacing(update, old, new)) if isinstance(update, list) else result


def _answer(call: GuardedCall, request: ToolCallRequest, ending: Ending) -> Any:
    target, outcome = call.target, ending.outcome
    assert isinstance(target, _ToolTarget)
    name, call_id = request.tool_call["name"], request.tool_call["id"] or ""
    if ending.aborts_run:
        raise as_exception(dataclasses.replace(ending, outcome=None))
    result = outcome.value if outcome else None
    message = _message_in(result, call_id)
    if call.handed_over and message is not None:
        new = message  # The decorator has written it.
    elif ending.escalation:
        failed = dataclasses.replace(ending, outcome=Outcome(message))
        new = error_message(failed, name=name, call_id=call_id, task_id=call.task.id)
    elif outcome and outcome.error is not None:
        # The guard has had a fault. Even so, the call gets an answer, and one that can hold no secret.
        return ToolMessage(f"Error: {type(outcome.error).__name__}", name=name, tool_call_id=call_id, status="error")
    elif message is None:
        return result
    else:
        new = with_notes(message, ending.notes) if ending.notes else message
    if target.dropped and target.tool.parameters:
        new = with_notes(new, [advice.ignored(target.dropped, name, target.tool.parameters)])
    return new if message is None else _replacing(result, message, new)
