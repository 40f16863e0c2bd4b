"""A decorated function: how each call is opened, and what its caller gets back."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from time import monotonic
from typing import Any

from acc_guard import _clock
from acc_guard._cached import cached_property
from acc_guard._decorators import in_langchain
from acc_guard._decorators.binding import RECEIVERS, Binding, Packed
from acc_guard._decorators.options import Options, kind_of, tool_for
from acc_guard._decorators.target import FunctionTarget
from acc_guard._failures.classify import classify
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.returned import is_failure
from acc_guard._faults import fail_open, log
from acc_guard._guard import healer_for
from acc_guard._healing import effects, frames
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.frames import Frame
from acc_guard._healing.healer import Healer
from acc_guard._healing.outcome import Ending, Outcome
from acc_guard._healing.target import Origin, secret_named
from acc_guard._healing.tool import Tool
from acc_guard._langchain import cut_calls, runs, tools
from acc_guard._records.effect import Effect

_around = frames.current.get
_current_config = runs.current_config
_new = object.__new__
_modules = sys.modules


class Guarded:
    def __init__(self, function: Any, options: Options) -> None:
        self.options = options
        self.function = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        self.kind = kind_of(function)
        self.tool = tool_for(self.function, options, _tool_of)
        self._own_healer = healer_for(options.guard, None) if options.guard else None
        named = None if effects.is_general(self.tool.name) else effects.of_name(self.tool.name)
        declared = options.effect or (Effect.WRITE if options.key or options.verify else None)
        self._reads = (declared or named) is Effect.READ
        self._needs_cycle = bool(options.key) or (declared is not None and not declared.repeatable)
        self._bindings: dict[bool, tuple[Binding, Tool]] = {}
        cut_calls.watch_streams()

    def quick_frame(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Frame | None:
        """The frame for a call that has nothing to check first, and nothing to note if it succeeds."""
        # This runs on every call, so it avoids function calls where it can.
        around, healer, task = _around(), self._own_healer, None
        if around is not None:
            task = around.known_task
            if task is None or task.troubled or around.tool is not None or around.parent is not None:
                return None
            # Within a task, whatever may write is claimed.
            if not self._reads:
                return None
        if "langchain_core.runnables.config" in _modules and _current_config() is not None:
            return None
        if healer is None:
            healer = healer_for(None, around)
        tool = self.tool
        if self._needs_cycle or ((stated := healer.settings.tools) and tool.name in stated and _writes(tool, healer)):
            return None
        watch = healer.watch
        if tool.name in watch.tools or _clock.current.monotonic() >= watch.stale_at:
            return None
        frame = _new(Frame)
        frame.healer, frame.parent, frame.tool = healer, around, tool.name
        frame.known_task, frame.implicit, frame.started, frame.ended = task, task is None, monotonic(), False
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
            message = classify(error, arguments={**secret_named(hidden), **own}).message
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
        """``ran_in`` is the frame of a first run that has been made already, and ``failed`` its outcome if so."""
        bound = instance is not None
        if bound not in self._bindings:
            binding = Binding(function)
            self._bindings[bound] = (binding, replace(self.tool, parameters=binding.parameters))
        binding, tool = self._bindings[bound]
        is_async = self.kind in ("coroutine", "async generator")
        target = FunctionTarget(tool, binding, self.has_failed, function, instance, packed, is_async=is_async)
        target.judged_failed, target.start, target.has_own_test = failed, start, self.options.failed is not None
        if self.options.name is None:
            target.origin = Origin(self.function, target.receiver)
        if ran_in is not None:
            return GuardedCall(target, ran_in.healer, ran_in.task, ran_in.parent, implicit=ran_in.implicit)
        around = frames.around()
        outer = around.opened if around and not start else None
        if outer and outer.heir is None and outer.target.heir_function is self.function:
            target.stand_in_for(outer.target)
            call = GuardedCall(target, outer.healer, outer.task, around)
            call.take_over(outer)
            return call
        if (config := _current_config()) is not None:
            with fail_open("reading the LangChain run"):
                host = None if start else tools.calling_tool(self.function, instance)
                return in_langchain.open_call(target, self.options, host, around, config)
        return GuardedCall.inside(around, target, healer_for(self.options.guard, around), None)

    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Tool, Mapping[str, Any]]:
        """As the source of a journal's entry. A method's entry may or may not include its receiver."""
        binding = self._unbound
        first = next(iter(binding.signature.parameters), None)
        has_receiver = bool(args) and hasattr(args[0], getattr(self.function, "__name__", ""))
        return self.tool, binding.unpack((None, *args) if first in RECEIVERS and not has_receiver else args, kwargs)[0]

    def conclude(self, call: GuardedCall, ending: Ending) -> Any:
        """Return or raise what the caller should get."""
        target, outcome, escalation = call.target, ending.outcome, ending.escalation
        assert isinstance(target, FunctionTarget)
        if target.hosted:
            # The adapter around us words the result for its model.
            if outcome is not None and outcome.error is None:
                return outcome.value
            raise ending.as_exception() if escalation else outcome.error  # type: ignore[union-attr, misc]
        if escalation is None:
            assert outcome is not None
            if outcome.error is not None:
                raise outcome.error
            return (
                in_langchain.noted(outcome.value, ending.notes, has_artifact=target.has_artifact)
                if ending.notes and target.for_model
                else outcome.value
            )
        how = self.options.on_failure
        if target.for_model and how != "raise" and not ending.aborts_run:
            return in_langchain.as_tool_message(call, target, ending)
        if how == "return" and not target.for_model:
            return (ending.text, None) if target.has_artifact else ending.text
        if outcome is not None and outcome.error is None and how is None:
            return outcome.value
        raise ending.as_exception()


def guarded_of(function: Any) -> Guarded | None:
    """The guard on a function, under any other decorators."""
    for layer in tools.layers_of(function):
        owner = getattr(getattr(layer, "_self_wrapper", None), "__self__", None)
        if isinstance(owner, Guarded):
            return owner
    return None


def _writes(tool: Tool, healer: Healer) -> bool:
    declared = tool.declarations(healer.settings)
    return bool(declared.key) or (declared.effect is not None and not declared.effect.repeatable)


def _tool_of(function: Any) -> Tool | None:
    bodies = tools.bodies_of(function).values() if tools.is_tool(function) else (function,)
    return next((guarded.tool for body in bodies if (guarded := guarded_of(body))), None)
