"""One call of a decorated function, as the healing cycle sees it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from acc_guard._cached import cached_property
from acc_guard._decorators.binding import RECEIVERS, Binding, Packed, binds
from acc_guard._healing.outcome import Outcome, Trouble
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.target import Target, secret_named
from acc_guard._healing.tool import Fallback, Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._langchain import cut_calls, results, runs
from acc_guard._langchain.approvals import agent_tools, bypasses_approval
from acc_guard._langchain.runs import Config, messages_of
from acc_guard._langchain.tools import as_offered, is_tool, requested_call

if TYPE_CHECKING:
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool


class FunctionTarget(Target):
    is_decorated = True
    config: Config | None = None
    host: "BaseTool | None" = None
    """The LangChain tool whose body this function is."""
    hosted: Target | None = None
    """The same call, as another host's adapter opened it."""
    judged_failed: Outcome | None = None
    """A first run that is already known to have failed, so that ``failed`` is not asked twice."""
    has_own_test = False
    start: Callable[[Any], Any] | None = None
    """For a generator: turns what a run returns into its first item."""

    def __init__(
        self,
        tool: Tool,
        binding: Binding,
        has_failed: Callable[..., bool],
        function: Any,
        instance: object,
        packed: Packed,
        *,
        is_async: bool,
    ) -> None:
        self.tool = tool
        self.arguments, self._hidden = binding.unpack(*packed)
        self._binding = binding
        self._has_failed = has_failed
        self._function = function
        self.receiver = next((self._hidden[name] for name in RECEIVERS if name in self._hidden), instance)
        self._packed = packed
        self._is_async = is_async

    @property
    def has_artifact(self) -> bool:
        return self.host is not None and self.host.response_format == "content_and_artifact"

    @property
    def thread(self) -> str | None:  # type: ignore[override]
        return self.hosted.thread if self.hosted else runs.thread_of(self.config or {})

    @cached_property
    def reply(self) -> str | None:
        if self.hosted:
            return self.hosted.reply
        return runs.reply_of(messages_of(self.config), self.call_id) if self.config and self.call_id else None

    @property
    def keeps_replies(self) -> bool:  # type: ignore[override]
        return self.hosted is None

    def stand_in_for(self, hosted: Target) -> None:
        self.hosted, self.origin, self.for_model = hosted, None, True
        self.tool = replace(hosted.tool, fallbacks=self.tool.fallbacks, narrow=self.tool.narrow)
        self.host_name, self.call_id, self.batch = hosted.host_name, hosted.call_id, hosted.batch
        self.can_end_run, self.hold_seconds = hosted.can_end_run, hosted.hold_seconds
        self.may_rename_thread, self.label = hosted.may_rename_thread, hosted.label

    def run(self, arguments: Arguments) -> Any:
        args, kwargs = self._pack(arguments)
        return self._started(self._function(*args, **kwargs))

    def run_fallback(self, fallback: Fallback, arguments: Arguments) -> Any:
        function = fallback.function
        if is_tool(function):
            return self._started((function.ainvoke if self._is_async else function.invoke)(dict(arguments)))
        packed = self._binding.pack_for(function, arguments, self._hidden, self.receiver, len(self._packed[0]))
        if packed is None:
            raise TypeError(f"the fallback `{fallback.name}` cannot take these arguments")
        return self._started(function(*packed[0], **packed[1]))

    def foresee(self) -> Trouble | None:
        if self.config is None or self.call_id is None:
            return None
        return cut_calls.trouble_with(messages_of(self.config), self.call_id, self.tool)

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> Trouble | None:
        if outcome.error is not None:
            invalid = isinstance(outcome.error, TypeError) and not self.binds(arguments)
            return Trouble(outcome.error, invalid=invalid)
        content, message = self.content(outcome.value), self._message_in(outcome.value)
        if message and message.status == "error":
            return Trouble(content)
        if outcome is self.judged_failed or self._has_failed(
            outcome.value if message and self.has_own_test else content, *self._packed
        ):
            return Trouble(content, by_looks=not self.has_own_test)
        return None

    def secrets(self) -> Arguments:
        defaults, config = self._binding.parameters.defaults, self.config or {}
        own = secret_named(defaults, self.receiver, config.get("configurable"), self._hidden)
        return {**self.hosted.secrets(), **own} if self.hosted else own

    def as_written(self, arguments: Arguments) -> Arguments:
        """Validation may have filled in the time or a new id, which would make each repeat another write."""
        asked = self._requested if arguments is self.arguments else None
        return (
            {name: value for name, value in arguments.items() if name in asked["args"]}
            if asked and asked["args"].keys() <= arguments.keys()
            else arguments
        )

    def past(self) -> Past:
        if self.hosted:
            return self.hosted.past()
        return runs.past_of(messages_of(self.config)) if self.config else Past()

    def offered(self) -> Iterable[Tool]:
        if self.hosted:
            return self.hosted.offered()
        return map(as_offered, agent_tools(self.config) or ()) if self.config else ()

    def binds(self, arguments: Arguments) -> bool:
        return binds(self._binding.signature, self._pack(arguments))

    def injected(self) -> Arguments:
        return {**dict.fromkeys(RECEIVERS, self.receiver), **self._hidden}

    def stored(self, value: object) -> tuple[str, object]:
        if results.is_output(value):
            form, data = results.stored(value, self.call_id)
            return ("message", {"content": data}) if form == "value" else (form, data)
        return ("pair", list(value)) if self.has_artifact and isinstance(value, tuple) else ("value", value)

    def restored(self, form: str, data: Any) -> Outcome | None:
        if form in ("message", "command") and self.host and self.call_id:
            return Outcome(results.restored(form, data, self.host.name, self.call_id))
        if form == "pair" and self.has_artifact:
            return Outcome(tuple(data))
        return Outcome(self.as_result(data)) if form == "value" and not self.start else None

    def as_result(self, found: object) -> object:
        return (found, None) if self.has_artifact and not isinstance(found, tuple) else found

    def content(self, value: object) -> object:
        value = value[0] if self.has_artifact and isinstance(value, tuple) and value else value
        message = self._message_in(value)
        return message.content if message else value

    def bypasses_approval(self, step: Step) -> bool:
        if self.hosted:
            return self.hosted.bypasses_approval(step)
        return self.config is not None and bypasses_approval(step, self.host_name or self.tool.name, self.config)

    @property
    def _requested(self) -> Mapping[str, Any] | None:
        return requested_call(messages_of(self.config), self.call_id) if self.config and self.call_id else None

    def _message_in(self, value: object) -> "ToolMessage | None":
        return results.message_in(value, self.call_id) if self.call_id and results.is_output(value) else None

    def _started(self, result: Any) -> Any:
        return self.start(result) if self.start else result

    def _pack(self, arguments: Arguments) -> Packed:
        if arguments is self.arguments:
            return self._packed
        return self._binding.pack({**arguments, **self._hidden}, len(self._packed[0]))
