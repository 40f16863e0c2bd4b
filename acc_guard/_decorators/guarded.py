"""A decorated function: how each call finds its task, and what its caller gets back."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from acc_guard._decorators.binding import RECEIVERS, Binding, Packed
from acc_guard._decorators.options import Options, kind_of, tool_for
from acc_guard._decorators.target import FunctionTarget
from acc_guard._failures.classify import classify
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.returned import is_failure
from acc_guard._faults import fail_open, log
from acc_guard._guard import healer_for
from acc_guard._healing import scope as scopes
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.outcome import Ending, Outcome
from acc_guard._healing.scope import Scope
from acc_guard._healing.task import TaskState
from acc_guard._healing.tool import Tool
from acc_guard._langchain import runs, tools
from acc_guard._langchain.messages import error_message, with_notes
from acc_guard._records.effect import Effect

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

_around = scopes.current.get
_current_config = runs.current_config


class Guarded:
    def __init__(self, function: Any, options: Options) -> None:
        self.options = options
        self.function = function.__func__ if isinstance(function, classmethod | staticmethod) else function
        self.kind = kind_of(function)
        self.tool = tool_for(self.function, options, _declared_effect)
        self._bindings: dict[bool, tuple[Binding, Tool]] = {}

    def quick_scope(self) -> Scope | None:
        """The scope for a call that has nothing to check first, and nothing to note if it succeeds."""
        around = _around()
        if around is not None and (around.tool is not None or around.parent is not None or around.task.troubled):
            return None
        if _current_config() is not None:
            return None
        healer, tool = healer_for(self.options.guard, around), self.tool
        if (tool.effect or healer.settings.effects.get(tool.name)) is Effect.DESTRUCTIVE:
            return None
        scope = Scope(healer, None if around is None else around.task, around)
        scope.tool = tool.name
        scope.implicit = around is None
        return scope

    def has_failed(self, result: object) -> bool:
        failed = self.options.failed
        try:
            return is_failure(result) if failed is None else bool(failed(result))
        except Exception as error:
            if failed is None or is_control_flow(error):
                with fail_open("judging a result"):
                    raise
            else:
                message = classify(error).message
                log.warning("The `failed` function of `%s` raised, so the result stands: %s", self.tool.name, message)
            return False

    def open(
        self,
        function: Any,
        instance: object,
        packed: Packed,
        *,
        ran_in: Scope | None = None,
        failed: Outcome | None = None,
        start: Callable[[Any], Any] | None = None,
    ) -> GuardedCall:
        """``ran_in`` is the scope of a first run that has been made already, and ``failed`` its outcome if so."""
        bound = instance is not None
        if bound not in self._bindings:
            binding = Binding(function)
            self._bindings[bound] = (binding, replace(self.tool, parameters=binding.parameters))
        binding, tool = self._bindings[bound]
        is_async = self.kind in ("coroutine", "async generator")
        target = FunctionTarget(tool, binding, self.has_failed, function, instance, packed, is_async=is_async)
        target.judged_failed, target.start = failed, start
        if self.options.name is None:
            receiver = (
                instance if bound else packed[0][0] if packed[0] and binding.hidden.intersection(RECEIVERS) else None
            )
            target.origin = (
                getattr(self.function, "__module__", ""),
                getattr(self.function, "__qualname__", ""),
                id(receiver),
            )
        if ran_in is not None:
            return GuardedCall(target, ran_in.healer, ran_in.task, ran_in.parent, implicit=ran_in.implicit)
        around = _around()
        if (config := _current_config()) is not None:
            with fail_open("reading the LangChain run"):
                return self._open_in_langchain(target, instance, around, config)
        return self._open_in(target, around, None)

    def conclude(self, call: GuardedCall, ending: Ending) -> Any:
        """Return or raise what the caller should get."""
        target, outcome, escalation = call.target, ending.outcome, ending.escalation
        assert isinstance(target, FunctionTarget)
        if escalation is None:
            assert outcome is not None
            if outcome.error is not None:
                raise outcome.error
            return _noted(target, outcome.value, ending) if ending.notes and target.for_model else outcome.value
        how = self.options.on_failure
        if target.for_model and how != "raise" and not ending.aborts_run:
            return _as_tool_message(call, target, ending)
        if how == "return" and not target.for_model:
            return (ending.text, None) if target.has_artifact else ending.text
        if outcome is not None and outcome.error is None and how is None:
            return outcome.value
        raise ending.as_exception()

    def named_for(self, host: "BaseTool") -> Tool:
        """This tool as a model knows it."""
        name = self.options.name or host.name
        return replace(self.tool, name=name, parameters=tools.parameters_of(host), hints=host.metadata)

    def _open_in(self, target: FunctionTarget, around: Scope | None, turn: TaskState | None) -> GuardedCall:
        task = turn or (around.task if around else TaskState())
        implicit = turn is None and (around is None or around.implicit)
        return GuardedCall(target, healer_for(self.options.guard, around), task, around, implicit=implicit)

    def _open_in_langchain(
        self, target: FunctionTarget, instance: object, around: Scope | None, config: runs.Config
    ) -> GuardedCall:
        around = runs.innermost_scope(config, around)
        messages = runs.messages_of(config)
        turn = runs.task_for(healer_for(self.options.guard, around), around, config, messages)
        target.config, target.listeners = config, runs.watchers_of(config)
        host = tools.calling_tool(self.function, instance) if "generator" not in self.kind else None
        call_id = (config.get("metadata") or {}).get("lc_tool_call_id")
        inside = around is not None and any(s.call_id == call_id and not s.opened for s in around.lineage() if call_id)
        if host is not None:
            named = self.named_for(host)
            target.host, target.host_name, target.origin = host, host.name, None
            target.tool = replace(named, parameters=named.parameters or target.tool.parameters)
            # A tool that another tool invokes inherits that one's call id, but answers to its code.
            asked = tools.requested_name(messages, call_id) if call_id else None
            opened_for = around.opened.target.host_name if around and around.opened and around.call_id else None
            target.for_model = bool(call_id) and not inside and host.name in (asked or host.name, opened_for)
        if target.for_model:
            target.call_id, target.batch = call_id, runs.batch_of(config)
        call = self._open_in(target, around, turn)
        outer = around.opened if around else None
        if outer and host is not None and outer.heir is None and outer.target.host_name == host.name:
            call.take_over(outer)
        return call


def guarded_of(function: Any) -> Guarded | None:
    """The guard on a function or a LangChain tool, under any other decorators."""
    bodies = tools.bodies_of(function).values() if tools.is_tool(function) else (function,)
    for layer in (layer for body in bodies for layer in tools.layers_of(body)):
        owner = getattr(getattr(layer, "_self_wrapper", None), "__self__", None)
        if isinstance(owner, Guarded):
            return owner
    return None


def _declared_effect(function: Any) -> Effect | None:
    guarded = guarded_of(function)
    return guarded.tool.effect if guarded else None


def _as_tool_message(call: GuardedCall, target: FunctionTarget, ending: Ending) -> Any:
    assert target.host is not None
    assert target.call_id is not None
    value = ending.outcome.value if ending.outcome else None
    artifact = value[1] if target.has_artifact and isinstance(value, tuple) and len(value) == 2 else None
    message = error_message(
        ending, name=target.host.name, call_id=target.call_id, task_id=call.task.id, artifact=artifact
    )
    return (message, None) if target.has_artifact else message


def _noted(target: FunctionTarget, value: Any, ending: Ending) -> Any:
    with fail_open("adding a note"):
        if target.has_artifact and isinstance(value, tuple) and len(value) == 2:
            return with_notes(value[0], ending.notes), value[1]
        return with_notes(value, ending.notes)
    return value
