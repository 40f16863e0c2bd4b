"""A ToolNode's call, as the healing cycle sees it."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from acc_guard._cached import cached_property
from acc_guard._decorators.guarded import Guarded
from acc_guard._decorators.in_langchain import as_known_to_model
from acc_guard._failures.classify import classify
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.returned import is_failure
from acc_guard._healing import advice
from acc_guard._healing.outcome import Outcome, Trouble
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.target import Listener, Target, secret_named
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._langchain import cut_calls, results, runs
from acc_guard._langchain.approvals import bypasses_approval
from acc_guard._langchain.results import message_in, messages_in
from acc_guard._langchain.tools import as_offered
from acc_guard._records.failure import Category, Reach

Handler = Callable[[ToolCallRequest], Any]

# ToolNode's wording for any pydantic ValidationError, whether the arguments or the tool's body raised it.
_VALIDATION = "Error invoking tool '"


class ToolTarget(Target):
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
        return runs.batch_of(self._request.runtime.config)

    @cached_property
    def listeners(self) -> Sequence[Listener]:
        return runs.watchers_of(self._request.runtime.config)

    @property
    def thread(self) -> str | None:  # type: ignore[override]
        return runs.thread_of(self._request.runtime.config)

    @cached_property
    def reply(self) -> str | None:
        return runs.reply_of(messages_in(self._request.state), self.call_id)

    def past(self) -> Past:
        return runs.past_of(messages_in(self._request.state))

    def offered(self) -> Iterable[Tool]:
        return map(as_offered, self._request.runtime.tools)

    def stored(self, value: object) -> tuple[str, object]:
        return results.stored(value, self.call_id)

    def restored(self, form: str, data: Any) -> Outcome | None:
        result = results.restored(form, data, self.host_name or "", self.call_id or "")
        return None if result is None else Outcome(result)

    def describe(self, host: BaseTool, guarded: Guarded | None) -> None:
        self.expects_heir = guarded is not None
        if guarded is None:
            self.tool = as_offered(host)
        else:
            # Tier 2 is the decorator's: only it can call a fallback, and it sees the real result.
            known = as_known_to_model(guarded.tool, guarded.options, host)
            self.tool = dataclasses.replace(known, fallbacks=(), narrow=None)

    def run(self, arguments: Arguments) -> Any:
        request = self._request
        if arguments is not self.arguments:
            request = request.override(tool_call={**request.tool_call, "args": dict(arguments)})
        return self._handler(request)

    def foresee(self) -> Trouble | None:
        return cut_calls.trouble_with(messages_in(self._request.state), self.call_id, self.tool)

    def secrets(self) -> Arguments:
        """Injected arguments come from these."""
        runtime = self._request.runtime
        injected = secret_named(self._request.state, runtime.context, runtime.config.get("configurable"))
        return {**super().secrets(), **injected}

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> Trouble | None:
        if outcome.error is not None:
            return Trouble(outcome.error, invalid=self._fails_to_bind(outcome.error, arguments))
        message = message_in(outcome.value, self.call_id)
        # A person's refusal comes as an error message too.
        if message is None or str(message.additional_kwargs.get("lc_source")).startswith("hitl"):
            return None
        if message.status != "error":
            failed = not self.expects_heir and is_failure(message.content)
            return Trouble(message.content, by_looks=True) if failed else None
        if self._request.tool is None and "is not a valid tool" in message.text:
            choices = [tool.name for tool in self._request.runtime.tools]
            return Trouble(None, failure=advice.unknown_tool(self.tool.name, choices))
        if message.text.startswith(_VALIDATION) or getattr(self._request.tool, "handle_validation_error", False):
            return self._validation_trouble(message, arguments)
        return Trouble(message.content)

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
