"""Opens each call of a decorated function, and decides what its caller gets back.

Plain code gets the result or the original exception. Inside a LangChain run, a model gets a tool message.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeGuard

from acc_guard._cached import cached_property
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.returned import is_failure
from acc_guard._faults import fail_open, log
from acc_guard._guard import langchain_messages, langchain_runs, langchain_tools
from acc_guard._guard.decorator_options import RECEIVERS, Binding, Options, Packed, binds, kind_of, tool_for
from acc_guard._guard.default import core_for
from acc_guard._guard.langchain_messages import error_message, with_notes
from acc_guard._guard.langchain_runs import Config, messages_of
from acc_guard._guard.langchain_tools import GraphCall, is_tool, requested_call
from acc_guard._healing import task
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.target import CallResult, Origin, Outcome, RawFailure, Target, secret_named
from acc_guard._healing.task import Frame
from acc_guard._healing.tool import Fallback, Tool
from acc_guard._healing.writes.conversation import Past

if TYPE_CHECKING:
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool


class _FunctionTarget(Target):
    """Represents one call of a decorated function by plain code, as the healing cycle sees it."""

    is_decorated = keeps_replies = True
    judged_failed: Outcome | None = None
    """This first run is already known to have failed, so ``failed`` is not asked twice."""

    def __init__(self, guarded: "Guarded", function: Any, instance: object, packed: Packed, start: Any = None) -> None:
        """``start`` turns what a generator's run returns into its first item."""
        self._guarded, self._function, self._packed, self.start = guarded, function, packed, start
        self._binding, self.tool = guarded.bound_as(function, instance)
        self.arguments, self._hidden = self._binding.unpack(*packed)
        self.receiver = next((self._hidden[name] for name in RECEIVERS if name in self._hidden), instance)
        options = self._options = guarded.options
        self.has_own_test, self.must_escalate = options.failed is not None, options.on_failure is not None
        self.origin = None if options.name else Origin(guarded.function, self.receiver)

    def run(self, arguments: Arguments) -> Any:
        args, kwargs = self._pack(arguments)
        return self._started(self._function(*args, **kwargs))

    def run_fallback(self, fallback: Fallback, arguments: Arguments) -> Any:
        function = fallback.function
        if is_tool(function):
            return self._started((function.ainvoke if self._guarded.is_async else function.invoke)(dict(arguments)))
        packed = self._binding.pack_for(function, arguments, self._hidden, self.receiver, len(self._packed[0]))
        if packed is None:
            raise TypeError(f"the fallback `{fallback.name}` cannot take these arguments")
        return self._started(function(*packed[0], **packed[1]))

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        if outcome.error is not None:
            invalid = isinstance(outcome.error, TypeError) and not self.binds(arguments)
            return RawFailure(outcome.error, invalid=invalid)
        content, message = self.content(outcome.value), self._message_in(outcome.value)
        if message and message.status == "error":
            return RawFailure(content)
        judged = outcome.value if message and self.has_own_test else content
        if outcome is self.judged_failed or self._guarded.has_failed(judged, *self._packed):
            return RawFailure(content, is_inferred=not self.has_own_test)
        return None

    def secrets(self) -> Arguments:
        return secret_named(self._binding.parameters.defaults, self.receiver, self._hidden)

    def binds(self, arguments: Arguments) -> bool:
        return binds(self._binding.signature, self._pack(arguments))

    def injected(self) -> Arguments:
        return {**dict.fromkeys(RECEIVERS, self.receiver), **self._hidden}

    def stored(self, value: object) -> tuple[str, object]:
        if not langchain_messages.is_output(value):
            return "value", value
        form, data = langchain_messages.stored(value, self.call_id)
        return ("message", {"content": data}) if form == "value" else (form, data)

    def restored(self, form: str, data: Any) -> Outcome | None:
        return Outcome(self.as_result(data)) if form == "value" and not self.start else None

    def content(self, value: object) -> object:
        message = self._message_in(value)
        return message.content if message else value

    def conclude(self, call: GuardedCall, call_result: CallResult) -> Any:
        """Return or raise what the caller should get."""
        how = self._options.on_failure if call_result.escalation else None
        if how == "raise":
            raise call_result.as_exception()
        return self.as_result(call_result.text) if how == "return" else _value_of(call_result)

    def _message_in(self, value: object) -> "ToolMessage | None":
        is_message = self.call_id and langchain_messages.is_output(value)
        return langchain_messages.message_in(value, self.call_id) if is_message else None

    def _started(self, result: Any) -> Any:
        return self.start(result) if self.start else result

    def _pack(self, arguments: Arguments) -> Packed:
        if arguments is self.arguments:
            return self._packed
        return self._binding.pack({**arguments, **self._hidden}, len(self._packed[0]))


def _value_of(call_result: CallResult) -> Any:
    """Return the tool's own result even if it has failed, or else raise its error or the refusal."""
    outcome = call_result.outcome
    if outcome is not None and outcome.error is None:
        return outcome.value
    raise call_result.as_exception() if call_result.escalation else outcome.error  # type: ignore[union-attr, misc]


class _HostedTarget(_FunctionTarget):
    """Represents the same call that a host's adapter has opened, which knows all but the function."""

    for_model, keeps_replies = True, False

    def adopting(self, hosted: Target) -> Self:
        self._hosted, self.origin = hosted, None
        self.tool = replace(hosted.tool, fallbacks=self.tool.fallbacks, narrow=self.tool.narrow)
        self.host_name, self.call_id, self.batch = hosted.host_name, hosted.call_id, hosted.batch
        self.thread, self.may_rename_thread, self.label = hosted.thread, hosted.may_rename_thread, hosted.label
        self.reply, self.can_end_run, self.hold_seconds = hosted.reply, hosted.can_end_run, hosted.hold_seconds
        return self

    def secrets(self) -> Arguments:
        return {**self._hosted.secrets(), **super().secrets()}

    def past(self) -> Past:
        return self._hosted.past()

    def offered(self) -> Iterable[Tool]:
        return self._hosted.offered()

    def bypasses_approval(self, step: Step) -> bool:
        return self._hosted.bypasses_approval(step)

    def conclude(self, call: GuardedCall, call_result: CallResult) -> Any:
        """Leave it to the adapter to word the result for its model."""
        return _value_of(call_result)


class _GraphTarget(_FunctionTarget, GraphCall):
    """Represents a call inside a LangChain run."""

    host: "BaseTool | None" = None
    """The function is the body of this LangChain tool."""

    def open(self, config: Config, host: "BaseTool | None", around: Frame | None) -> GuardedCall:
        self.config = config
        around = langchain_runs.innermost_frame(config, around)
        core = core_for(self._options.guard, around)
        messages = () if around and around.opened and around.call_id else self.messages
        if host is not None:
            self.host, self.host_name, self.origin = host, host.name, None
            self.tool = as_known_to_model(self.tool, self._options, host)
            if (call_id := _call_id_in(config)) and _answers_the_model(host.name, call_id, around, messages):
                self.for_model, self.call_id, self.batch = True, call_id, langchain_runs.batch_of(config)
        call = GuardedCall.inside(around, self, core, langchain_runs.task_for(core, around, config, messages))
        outer = around.opened if around else None
        if outer and host is not None and outer.inner_call is None and outer.target.host_name == host.name:
            call.take_over(outer)
        return call

    def known_mistake(self) -> RawFailure | None:
        return super().known_mistake() if self.call_id else None

    def secrets(self) -> Arguments:
        return {**super().secrets(), **secret_named(self.config.get("configurable"), self._hidden)}

    def as_written(self, arguments: Arguments) -> Arguments:
        """Return only the arguments that the model wrote. A time or an id from validation makes each repeat new."""
        asked = requested_call(self.messages, self.call_id) if self.call_id and arguments is self.arguments else None
        if asked and asked["args"].keys() <= arguments.keys():
            return {name: value for name, value in arguments.items() if name in asked["args"]}
        return arguments

    def stored(self, value: object) -> tuple[str, object]:
        return ("pair", list(value)) if _is_pair(value, self.host) else super().stored(value)

    def restored(self, form: str, data: Any) -> Outcome | None:
        if form in ("message", "command") and self.host and self.call_id:
            return Outcome(langchain_messages.restored(form, data, self.host.name, self.call_id))
        return Outcome(tuple(data)) if form == "pair" and _has_artifact(self.host) else super().restored(form, data)

    def as_result(self, found: object) -> object:
        return _as_result(found, self.host)

    def content(self, value: object) -> object:
        return super().content(value[0] if _is_pair(value, self.host) else value)

    def conclude(self, call: GuardedCall, call_result: CallResult) -> Any:
        if not (self.host and self.call_id):
            return super().conclude(call, call_result)
        if call_result.escalation is None:
            return _with_notes(_value_of(call_result), call_result.notes, self.host)
        if self._options.on_failure is None and call_result.aborts_run:
            return _value_of(call_result)
        if self._options.on_failure == "raise" or call_result.aborts_run:
            raise call_result.as_exception()
        # Another layer of ours would end the run by itself.
        if call_result.ends_run and not (call.outer or self.listeners):
            with fail_open("ending a looping run"):
                langchain_messages.end_at_next_call(self.config, self.host.name, call_result.escalation)
        value = call_result.outcome.value if call_result.outcome else None
        own, artifact = self._message_in(value), value[1] if _is_pair(value, self.host) else None
        failed = replace(call_result, outcome=Outcome(own)) if own else call_result
        message = error_message(
            failed, name=self.host.name, call_id=self.call_id, task_id=call.task.id, artifact=artifact
        )
        return langchain_messages.with_message_replaced(value, own, message) if own else self.as_result(message)


def as_known_to_model(tool: Tool, options: Options, host: "BaseTool") -> Tool:
    parameters = langchain_tools.parameters_of(host) or tool.parameters
    return replace(tool, name=options.name or host.name, parameters=parameters, hints=langchain_tools.hints_of(host))


def refusal_message(
    function: Any, instance: object, call_result: CallResult, around: Frame | None, config: Config
) -> Any:
    """Return the error message for a function that a model has called, or None when its caller is code."""
    host, call_id = langchain_tools.calling_tool(function, instance), _call_id_in(config)
    if host is None or not call_id or not _answers_the_model(host.name, call_id, around, messages_of(config)):
        return None
    task_id = around.task.id if around else ""
    return _as_result(error_message(call_result, name=host.name, call_id=call_id, task_id=task_id), host)


def with_warnings(function: Any, instance: object, value: Any, notes: Sequence[str], config: Config) -> Any:
    """Return the value with the notes added, if the function is the body of the tool that the model called."""
    host, call_id = langchain_tools.calling_tool(function, instance), _call_id_in(config)
    asked = requested_call(messages_of(config), call_id) if call_id else None
    # A note would hide a returned error from the layers around this one.
    if host is None or asked is None or asked["name"] != host.name or is_failure(value):
        return value
    return _with_notes(value, notes, host)


def _call_id_in(config: Config) -> str | None:
    return (config.get("metadata") or {}).get("lc_tool_call_id")


def _has_artifact(host: "BaseTool | None") -> bool:
    return host is not None and host.response_format == "content_and_artifact"


def _is_pair(value: object, host: "BaseTool | None") -> TypeGuard[tuple[Any, Any]]:
    return _has_artifact(host) and isinstance(value, tuple) and len(value) == 2


def _as_result(content: object, host: "BaseTool | None") -> object:
    return (content, None) if _has_artifact(host) and not isinstance(content, tuple) else content


def _with_notes(value: Any, notes: Sequence[str], host: "BaseTool") -> Any:
    if notes:
        with fail_open("adding a note"):
            return (with_notes(value[0], notes), value[1]) if _is_pair(value, host) else with_notes(value, notes)
    return value


def _answers_the_model(name: str, call_id: str, around: Frame | None, messages: Any) -> bool:
    """Return whether the result goes to the model. A tool that another invokes has that one's call id, but does not."""
    if around is not None and any(frame.call_id == call_id and not frame.opened for frame in around.lineage()):
        return False
    if around is not None and around.opened and around.call_id:
        return around.opened.target.host_name == name
    asked = requested_call(messages, call_id)
    return asked is None or asked["name"] == name


class Guarded:
    """Represents a function with its ``@self_heal`` options.

    The subclasses in ``decorator`` run each kind of function.
    """

    def __init__(self, function: Any, options: Options) -> None:
        self.options = options
        self.function = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        self.kind = kind_of(function)
        self.is_async = self.kind in ("coroutine", "async generator")
        self.tool = tool_for(self.function, options, _tool_of)
        self._bindings: dict[bool, tuple[Binding, Tool]] = {}
        langchain_messages.watch_streams()

    @cached_property
    def _unbound(self) -> Binding:
        return Binding(self.function)

    def has_failed(self, result: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        failed = self.options.failed
        if failed is None:
            return is_failure(result)
        try:
            return bool(failed(result))
        except Exception as error:
            if is_control_flow(error):
                raise
            own, hidden = self._unbound.unpack(args, kwargs)
            message = classify_failure(error, arguments={**secret_named(hidden), **own}).message
            log.warning("The `failed` function of `%s` raised, so the result stands: %s", self.tool.name, message)
            return False

    def open(
        self,
        function: Any,
        instance: object,
        packed: Packed,
        *,
        ran_in: Frame | None = None,
        failed: Outcome | None = None,
        start: Callable[[Any], Any] | None = None,
    ) -> GuardedCall:
        """Open a call. If its first run has been made, ``ran_in`` is that run's frame and ``failed`` its failure."""
        given, around = (self, function, instance, packed), task.around()
        outer = around.opened if around and not (start or ran_in) else None
        if outer and outer.inner_call is None and outer.target.inner_function is self.function:
            call = GuardedCall(_HostedTarget(*given).adopting(outer.target), outer.healer, outer.task, around)
            call.take_over(outer)
            return call
        if ran_in is None and (config := langchain_runs.current_config()) is not None:
            with fail_open("reading the LangChain run"):
                host = None if start else langchain_tools.calling_tool(self.function, instance)
                return _GraphTarget(*given, start).open(config, host, around)
        target = _FunctionTarget(*given, start)
        if ran_in is None:
            return GuardedCall.inside(around, target, core_for(self.options.guard, around), None)
        target.judged_failed = failed
        return GuardedCall(target, ran_in.healer, ran_in.task, ran_in.parent, implicit=ran_in.implicit)

    def bound_as(self, function: Any, instance: object) -> tuple[Binding, Tool]:
        """Return the binding and the tool for the function as it is called: on an instance, without ``self``."""
        if (is_bound := instance is not None) not in self._bindings:
            binding = Binding(function)
            self._bindings[is_bound] = (binding, replace(self.tool, parameters=binding.parameters))
        return self._bindings[is_bound]

    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Tool, Mapping[str, Any]]:
        """Return the tool and the named arguments of a journal's entry, which may or may not include a receiver."""
        binding = self._unbound
        first = next(iter(binding.signature.parameters), None)
        has_receiver = bool(args) and hasattr(args[0], getattr(self.function, "__name__", ""))
        return self.tool, binding.unpack((None, *args) if first in RECEIVERS and not has_receiver else args, kwargs)[0]

    def conclude(self, call: GuardedCall, call_result: CallResult) -> Any:
        """Return or raise what the caller should get."""
        assert isinstance(call.target, _FunctionTarget)
        return call.target.conclude(call, call_result)


def guarded_of(function: Any) -> Guarded | None:
    """Return the ``@self_heal`` of a function, under any other decorators, or None."""
    for layer in langchain_tools.layers_of(function):
        owner = getattr(getattr(layer, "_self_wrapper", None), "__self__", None)
        if isinstance(owner, Guarded):
            return owner
    return None


def _tool_of(function: Any) -> Tool | None:
    bodies = langchain_tools.bodies_of(function).values() if langchain_tools.is_tool(function) else (function,)
    return next((guarded.tool for body in bodies if (guarded := guarded_of(body))), None)
