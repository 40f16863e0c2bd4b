"""Opens each call of a decorated function, and decides what its caller gets back.

Plain code gets the result or the original exception. Inside a LangChain run, a model gets a tool message.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, Any

from acc_guard import _clock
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
from acc_guard._guard.langchain_tools import agent_tools, as_offered, bypasses_approval, is_tool, requested_call
from acc_guard._healing import effects, task
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.effects import names
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.target import CallResult, Origin, Outcome, RawFailure, Target, secret_named
from acc_guard._healing.task import Frame, Healer
from acc_guard._healing.tool import Fallback, Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._records.effect import Effect

if TYPE_CHECKING:
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool


class _FunctionTarget(Target):
    """Represents one call of a decorated function, as the healing cycle sees it."""

    is_decorated = True
    config: Config | None = None
    host: "BaseTool | None" = None
    """The function is the body of this LangChain tool."""
    hosted: Target | None = None
    """This is the same call as another host's adapter has opened it."""
    judged_failed: Outcome | None = None
    """This first run is already known to have failed, so ``failed`` is not asked twice."""
    start: Callable[[Any], Any] | None = None
    """It turns what a generator's run returns into its first item."""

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
        return self.hosted.thread if self.hosted else langchain_runs.thread_of(self.config or {})

    @cached_property
    def reply(self) -> str | None:
        if self.hosted:
            return self.hosted.reply
        return (
            langchain_messages.reply_of(messages_of(self.config), self.call_id)
            if self.config and self.call_id
            else None
        )

    @property
    def keeps_replies(self) -> bool:  # type: ignore[override]
        return self.hosted is None

    def adopt_hosted(self, hosted: Target) -> None:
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

    def known_mistake(self) -> RawFailure | None:
        if self.config is None or self.call_id is None:
            return None
        return langchain_messages.cut_off_failure(messages_of(self.config), self.call_id, self.tool)

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        if outcome.error is not None:
            invalid = isinstance(outcome.error, TypeError) and not self.binds(arguments)
            return RawFailure(outcome.error, invalid=invalid)
        content, message = self.content(outcome.value), self._message_in(outcome.value)
        if message and message.status == "error":
            return RawFailure(content)
        if outcome is self.judged_failed or self._has_failed(
            outcome.value if message and self.has_own_test else content, *self._packed
        ):
            return RawFailure(content, is_inferred=not self.has_own_test)
        return None

    def secrets(self) -> Arguments:
        defaults, config = self._binding.parameters.defaults, self.config or {}
        own = secret_named(defaults, self.receiver, config.get("configurable"), self._hidden)
        return {**self.hosted.secrets(), **own} if self.hosted else own

    def as_written(self, arguments: Arguments) -> Arguments:
        """Return only the arguments that the model wrote.

        A time or an id from validation would make each repeat new.
        """
        asked = self._requested if arguments is self.arguments else None
        return (
            {name: value for name, value in arguments.items() if name in asked["args"]}
            if asked and asked["args"].keys() <= arguments.keys()
            else arguments
        )

    def past(self) -> Past:
        if self.hosted:
            return self.hosted.past()
        return langchain_messages.past_of(messages_of(self.config)) if self.config else Past()

    def offered(self) -> Iterable[Tool]:
        if self.hosted:
            return self.hosted.offered()
        return map(as_offered, agent_tools(self.config) or ()) if self.config else ()

    def binds(self, arguments: Arguments) -> bool:
        return binds(self._binding.signature, self._pack(arguments))

    def injected(self) -> Arguments:
        return {**dict.fromkeys(RECEIVERS, self.receiver), **self._hidden}

    def stored(self, value: object) -> tuple[str, object]:
        if langchain_messages.is_output(value):
            form, data = langchain_messages.stored(value, self.call_id)
            return ("message", {"content": data}) if form == "value" else (form, data)
        return ("pair", list(value)) if self.has_artifact and isinstance(value, tuple) else ("value", value)

    def restored(self, form: str, data: Any) -> Outcome | None:
        if form in ("message", "command") and self.host and self.call_id:
            return Outcome(langchain_messages.restored(form, data, self.host.name, self.call_id))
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
        return (
            langchain_messages.message_in(value, self.call_id)
            if self.call_id and langchain_messages.is_output(value)
            else None
        )

    def _started(self, result: Any) -> Any:
        return self.start(result) if self.start else result

    def _pack(self, arguments: Arguments) -> Packed:
        if arguments is self.arguments:
            return self._packed
        return self._binding.pack({**arguments, **self._hidden}, len(self._packed[0]))


# A decorated function inside a LangChain run.


def as_known_to_model(tool: Tool, options: Options, host: "BaseTool") -> Tool:
    parameters = langchain_tools.parameters_of(host) or tool.parameters
    return replace(tool, name=options.name or host.name, parameters=parameters, hints=langchain_tools.hints_of(host))


def _open_in_langchain(
    target: _FunctionTarget,
    options: Options,
    host: "BaseTool | None",
    around: Frame | None,
    config: langchain_runs.Config,
) -> GuardedCall:
    """Open a call in its LangChain run's task. ``host`` is the tool whose body the function is, if it is one."""
    around = langchain_runs.innermost_frame(config, around)
    core = core_for(options.guard, around)
    messages = () if around and around.opened and around.call_id else langchain_runs.messages_of(config)
    target.config, target.listeners = config, langchain_runs.watchers_of(config)
    if host is not None:
        target.host, target.host_name, target.origin = host, host.name, None
        target.tool = as_known_to_model(target.tool, options, host)
        call_id = (config.get("metadata") or {}).get("lc_tool_call_id")
        if call_id and _answers_the_model(host.name, call_id, around, messages):
            target.for_model, target.call_id, target.batch = True, call_id, langchain_runs.batch_of(config)
    call = GuardedCall.inside(around, target, core, langchain_runs.task_for(core, around, config, messages))
    outer = around.opened if around else None
    if outer and host is not None and outer.inner_call is None and outer.target.host_name == host.name:
        call.take_over(outer)
    return call


def _as_tool_message(call: GuardedCall, target: _FunctionTarget, call_result: CallResult) -> Any:
    assert target.host is not None
    assert target.call_id is not None
    # Another layer of ours would end the run by itself.
    if call_result.ends_run and call_result.escalation and target.config and not (call.outer or target.listeners):
        with fail_open("ending a looping run"):
            langchain_messages.end_at_next_call(target.config, target.host.name, call_result.escalation)
    value = call_result.outcome.value if call_result.outcome else None
    artifact = value[1] if target.has_artifact and isinstance(value, tuple) and len(value) == 2 else None
    own = langchain_messages.message_in(value, target.call_id) if langchain_messages.is_output(value) else None
    call_result = replace(call_result, outcome=Outcome(own)) if own else call_result
    message = error_message(
        call_result, name=target.host.name, call_id=target.call_id, task_id=call.task.id, artifact=artifact
    )
    if own:
        return langchain_messages.with_message_replaced(value, own, message)
    return (message, None) if target.has_artifact else message


def refusal_message(
    function: Any, instance: object, call_result: CallResult, around: Frame | None, config: langchain_runs.Config
) -> Any:
    """Return the error message for a function that a model has called, or None when its caller is code."""
    host, call_id = (
        langchain_tools.calling_tool(function, instance),
        (config.get("metadata") or {}).get("lc_tool_call_id"),
    )
    if (
        host is None
        or not call_id
        or not _answers_the_model(host.name, call_id, around, langchain_runs.messages_of(config))
    ):
        return None
    message = error_message(call_result, name=host.name, call_id=call_id, task_id=around.task.id if around else "")
    return (message, None) if host.response_format == "content_and_artifact" else message


def with_warnings(
    function: Any, instance: object, value: Any, notes: Sequence[str], config: langchain_runs.Config
) -> Any:
    """Return the value with the notes added, if the function is the body of the tool that the model called."""
    host, call_id = (
        langchain_tools.calling_tool(function, instance),
        (config.get("metadata") or {}).get("lc_tool_call_id"),
    )
    asked = langchain_tools.requested_call(langchain_runs.messages_of(config), call_id) if call_id else None
    # A note would hide a returned error from the layers around this one.
    if host is None or asked is None or asked["name"] != host.name or is_failure(value):
        return value
    return _with_notes(value, notes, has_artifact=host.response_format == "content_and_artifact")


def _with_notes(value: Any, notes: Sequence[str], *, has_artifact: bool) -> Any:
    with fail_open("adding a note"):
        if has_artifact and isinstance(value, tuple) and len(value) == 2:
            return with_notes(value[0], notes), value[1]
        return with_notes(value, notes)
    return value


def _answers_the_model(name: str, call_id: str, around: Frame | None, messages: Any) -> bool:
    """Return whether the result goes to the model. A tool that another invokes has that one's call id, but does not."""
    if around is not None and any(frame.call_id == call_id and not frame.opened for frame in around.lineage()):
        return False
    if around is not None and around.opened and around.call_id:
        return around.opened.target.host_name == name
    asked = langchain_tools.requested_call(messages, call_id)
    return asked is None or asked["name"] == name


_around = task.current.get
_current_config = langchain_runs.current_config
_new = object.__new__
_modules = sys.modules


class Guarded:
    """Represents a function with its ``@self_heal`` options.

    The subclasses in ``decorator`` run each kind of function.
    """

    def __init__(self, function: Any, options: Options) -> None:
        self.options = options
        self.function = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        self.kind = kind_of(function)
        self.tool = tool_for(self.function, options, _tool_of)
        self._own_core = core_for(options.guard, None) if options.guard else None
        named = None if effects.is_general(self.tool.name) else names.of_name(self.tool.name)
        declared = options.effect or (Effect.WRITE if options.key or options.verify else None)
        self._reads = (declared or named) is Effect.READ
        self._needs_cycle = bool(options.key) or (declared is not None and not declared.repeatable)
        self._bindings: dict[bool, tuple[Binding, Tool]] = {}
        langchain_messages.watch_streams()

    def quick_frame(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Frame | None:
        """Return a frame if the call has nothing to check first and nothing to note on success, and else None."""
        # This runs on every call, so it avoids function calls where it can.
        around, core, task_state = _around(), self._own_core, None
        if around is not None:
            task_state = around.known_task
            if task_state is None or task_state.has_failed or around.tool is not None or around.parent is not None:
                return None
            # Within a task, whatever may write is claimed.
            if not self._reads:
                return None
        if "langchain_core.runnables.config" in _modules and _current_config() is not None:
            return None
        if core is None:
            core = core_for(None, around)
        tool = self.tool
        if self._needs_cycle or ((stated := core.settings.tools) and tool.name in stated and _writes(tool, core)):
            return None
        cache = core.rule_cache
        if tool.name in cache.tools or _clock.current.monotonic() >= cache.stale_at:
            return None
        frame = _new(Frame)
        frame.healer, frame.parent, frame.tool = core, around, tool.name
        frame.known_task, frame.implicit, frame.started, frame.ended = (
            task_state,
            task_state is None,
            monotonic(),
            False,
        )
        return frame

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
        bound = instance is not None
        if bound not in self._bindings:
            binding = Binding(function)
            self._bindings[bound] = (binding, replace(self.tool, parameters=binding.parameters))
        binding, tool = self._bindings[bound]
        is_async = self.kind in ("coroutine", "async generator")
        target = _FunctionTarget(tool, binding, self.has_failed, function, instance, packed, is_async=is_async)
        target.judged_failed, target.start, target.has_own_test = failed, start, self.options.failed is not None
        target.must_escalate = self.options.on_failure is not None
        if self.options.name is None:
            target.origin = Origin(self.function, target.receiver)
        if ran_in is not None:
            return GuardedCall(target, ran_in.healer, ran_in.task, ran_in.parent, implicit=ran_in.implicit)
        around = task.around()
        outer = around.opened if around and not start else None
        if outer and outer.inner_call is None and outer.target.inner_function is self.function:
            target.adopt_hosted(outer.target)
            call = GuardedCall(target, outer.healer, outer.task, around)
            call.take_over(outer)
            return call
        if (config := _current_config()) is not None:
            with fail_open("reading the LangChain run"):
                host = None if start else langchain_tools.calling_tool(self.function, instance)
                return _open_in_langchain(target, self.options, host, around, config)
        return GuardedCall.inside(around, target, core_for(self.options.guard, around), None)

    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Tool, Mapping[str, Any]]:
        """Return the tool and the named arguments of a journal's entry, which may or may not include a receiver."""
        binding = self._unbound
        first = next(iter(binding.signature.parameters), None)
        has_receiver = bool(args) and hasattr(args[0], getattr(self.function, "__name__", ""))
        return self.tool, binding.unpack((None, *args) if first in RECEIVERS and not has_receiver else args, kwargs)[0]

    def conclude(self, call: GuardedCall, call_result: CallResult) -> Any:
        """Return or raise what the caller should get."""
        target, outcome, escalation = call.target, call_result.outcome, call_result.escalation
        assert isinstance(target, _FunctionTarget)
        if target.hosted:
            # The adapter around us words the result for its model.
            if outcome is not None and outcome.error is None:
                return outcome.value
            raise call_result.as_exception() if escalation else outcome.error  # type: ignore[union-attr, misc]
        if escalation is None:
            assert outcome is not None
            if outcome.error is not None:
                raise outcome.error
            return (
                _with_notes(outcome.value, call_result.notes, has_artifact=target.has_artifact)
                if call_result.notes and target.for_model
                else outcome.value
            )
        how = self.options.on_failure
        if target.for_model and how != "raise" and not call_result.aborts_run:
            return _as_tool_message(call, target, call_result)
        if how == "return" and not target.for_model:
            return (call_result.text, None) if target.has_artifact else call_result.text
        if outcome is not None and outcome.error is None and how is None:
            return outcome.value
        raise call_result.as_exception()


def guarded_of(function: Any) -> Guarded | None:
    """Return the ``@self_heal`` of a function, under any other decorators, or None."""
    for layer in langchain_tools.layers_of(function):
        owner = getattr(getattr(layer, "_self_wrapper", None), "__self__", None)
        if isinstance(owner, Guarded):
            return owner
    return None


def _writes(tool: Tool, core: Healer) -> bool:
    declared = tool.declarations(core.settings)
    return bool(declared.key) or (declared.effect is not None and not declared.effect.repeatable)


def _tool_of(function: Any) -> Tool | None:
    bodies = langchain_tools.bodies_of(function).values() if langchain_tools.is_tool(function) else (function,)
    return next((guarded.tool for body in bodies if (guarded := guarded_of(body))), None)
