"""Defines ``@self_heal``, and the wrappers that it puts on functions, coroutines, generators and LangChain tools.

Each kind has its own wrapper, since a sync one never sees a coroutine's or a generator's errors.
"""

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterable, Mapping, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass, replace
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, Unpack, overload

from acc_guard import _clock
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.returned import is_failure
from acc_guard._guard import langchain_runs
from acc_guard._guard.decorator_options import Options, checked, kind_of
from acc_guard._guard.default import core_for
from acc_guard._guard.function_calls import Guarded
from acc_guard._guard.guard import Guard
from acc_guard._guard.proxies import Proxy, decorate
from acc_guard._healing import effects, task
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive, drive
from acc_guard._healing.effects import names
from acc_guard._healing.target import CallResult, Outcome
from acc_guard._healing.task import Frame, Healer
from acc_guard._healing.tool import Tool
from acc_guard._records.call import Call
from acc_guard._records.effect import Effect
from acc_guard._records.fix import Fix

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


Guardable = TypeVar("Guardable", bound="Callable[..., Any] | BaseTool")


class _Keywords(TypedDict, total=False):
    effect: Literal["read", "idempotent", "atomic", "write", "destructive"] | None
    key: Callable[..., object] | str | Sequence[str] | None
    verify: Callable[..., Any] | None
    repeatable: bool | None
    fixes: Fix | Iterable[Fix]
    fallback: "Callable[..., Any] | BaseTool | Iterable[Callable[..., Any] | BaseTool] | None"
    narrow: Callable[[dict[str, Any]], Mapping[str, Any] | None] | None
    failed: Callable[[Any], object] | None
    confirm: Callable[[Call], Any] | None
    on_failure: Literal["raise", "return"] | None
    name: str | None
    guard: Guard | None


@overload
def self_heal(function: Guardable, /, **options: Unpack[_Keywords]) -> Guardable: ...
@overload
def self_heal(**options: Unpack[_Keywords]) -> Callable[[Guardable], Guardable]: ...
def self_heal(
    function: Any = None,
    /,
    *,
    effect: Any = None,
    key: Any = None,
    verify: Any = None,
    repeatable: Any = None,
    fixes: Any = (),
    fallback: Any = None,
    narrow: Any = None,
    failed: Any = None,
    confirm: Any = None,
    on_failure: Any = None,
    name: Any = None,
    guard: Any = None,
) -> Any:
    """Heal a tool's failures where that is safe, and otherwise stop with one next action.

    It works on functions, methods, coroutines and generators, above or below LangChain's ``@tool``.

    Args:
        effect: ``"read"``, ``"idempotent"``, ``"atomic"`` (one request or transaction), ``"write"`` or
            ``"destructive"``. It decides whether the guard may run the tool again. Default: inferred.
        key: What makes two calls one write, in any conversation: a parameter's name, several, or a function that is
            called with the tool's arguments by name.
        verify: Called like ``key`` when a write's outcome is unknown. It returns the write's result if it happened,
            ``NOT_FOUND`` if it did not, and None if it cannot tell.
        repeatable: True if the same write may be made again and again, even within one model reply.
        fixes: Changes to try after a failure, made by ``Fix.rename``, ``Fix.set`` or ``Fix.drop``.
        fallback: A callable, or several in order, that takes the tool's arguments.
        narrow: From the arguments, as a dict, to smaller ones, or to None when there are none.
        failed: From a result to whether it is a failure, in place of the built-in test.
        confirm: From a ``Call`` to True, to approve a destructive call or the repeat of an unknown write.
        on_failure: ``"raise"``, or ``"return"`` for the escalation's text. By default plain code gets the
            original exception or result, and a LangChain agent gets an error tool message.
        name: The tool's name in patterns and settings. Default: the function's.
        guard: Default: the current task's, else the default one.

    Raises:
        ConfigError: An option is wrong, or does not suit the function.
    """
    given = Options(effect, key, verify, repeatable, fixes, fallback, narrow, failed, confirm, on_failure, name, guard)
    options = checked(given)
    if function is None:
        return lambda function: _decorate(function, options)
    return _decorate(function, options)


def _decorate(function: Any, options: Options) -> Any:
    return decorate(function, "self_heal", lambda body, name: _wrap(body, replace(options, name=options.name or name)))


# Functions and coroutines.

_around, _enter, _leave = task.current.get, task.current.set, task.current.reset
_current_config, _new, _modules = langchain_runs.current_config, object.__new__, sys.modules


class _GuardedFunction(Guarded):
    def __init__(self, function: Any, options: Options) -> None:
        super().__init__(function, options)
        self._own_core = core_for(options.guard, None) if options.guard else None
        named = None if effects.is_general(self.tool.name) else names.of_name(self.tool.name)
        declared = options.effect or (Effect.WRITE if options.key or options.verify else None)
        self._reads = (declared or named) is Effect.READ
        self._needs_cycle = bool(options.key) or (declared is not None and not declared.repeatable)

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
        frame.known_task, frame.implicit = task_state, task_state is None
        frame.started, frame.ended = monotonic(), False
        return frame

    def call(self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        frame = self.quick_frame(args, kwargs)
        if frame is None:
            call = self.open(function, instance, (args, kwargs))
            return self.conclude(call, drive(heal(call)))
        token = _enter(frame)
        try:
            value = function(*args, **kwargs)
        except Exception as error:
            if is_control_flow(error):
                raise
            outcome, failed = Outcome(error=error), True
        else:
            failed = is_failure(value) if self.options.failed is None else self.has_failed(value, args, kwargs)
            if not failed and ((task_state := frame.known_task) is None or not task_state.has_failed):
                if task_state is not None and task_state.journal is not None:
                    task_state.journal.append((self, args, kwargs, value, "ok", None, frame.started))
                return value
            outcome = Outcome(value)
        finally:
            _leave(token)
            frame.ended = True
        call = self.open(function, instance, (args, kwargs), ran_in=frame, failed=outcome if failed else None)
        return self.conclude(call, drive(heal(call, (outcome, frame))))

    async def acall(self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        frame = self.quick_frame(args, kwargs)
        if frame is None:
            call = self.open(function, instance, (args, kwargs))
            return self.conclude(call, await adrive(heal(call)))
        token = _enter(frame)
        try:
            value = await function(*args, **kwargs)
        except Exception as error:
            if is_control_flow(error):
                raise
            outcome, failed = Outcome(error=error), True
        else:
            failed = is_failure(value) if self.options.failed is None else self.has_failed(value, args, kwargs)
            if not failed and ((task_state := frame.known_task) is None or not task_state.has_failed):
                if task_state is not None and task_state.journal is not None:
                    task_state.journal.append((self, args, kwargs, value, "ok", None, frame.started))
                return value
            outcome = Outcome(value)
        finally:
            _leave(token)
            frame.ended = True
        call = self.open(function, instance, (args, kwargs), ran_in=frame, failed=outcome if failed else None)
        return self.conclude(call, await adrive(heal(call, (outcome, frame))))


def _writes(tool: Tool, core: Healer) -> bool:
    declared = tool.declarations(core.settings)
    return bool(declared.key) or (declared.effect is not None and not declared.effect.repeatable)


def _wrap(function: Any, options: Options) -> Any:
    guarded = (_GuardedStream if "generator" in kind_of(function) else _GuardedFunction)(function, options)
    return Proxy(function, guarded.acall if guarded.is_async else guarded.call, (_wrap, options))


# Generators. Getting the first item is a call like any other, and after that nothing runs again.


@dataclass(frozen=True, slots=True)
class _Started:
    rest: Any
    first: tuple[Any, ...]
    """It holds the first item, or is empty if there is none."""
    result: Any = None

    def __repr__(self) -> str:
        """Return the first item's text, which the classifier reads when ``failed`` rejects it."""
        return "".join(map(str, self.first))


def _start(items: Any) -> _Started:
    rest = _forward(items)
    try:
        return _Started(rest, (next(rest),))
    except StopIteration as stop:
        return _Started(rest, (), stop.value)


def _forward(items: Any) -> Generator[Any, Any, Any]:
    return (yield from items)


async def _astart(items: Any) -> _Started:
    items = await items if hasattr(items, "__await__") else items
    rest = items if isinstance(items, AsyncGenerator) else _aforward(items)
    try:
        return _Started(rest, (await anext(rest),))
    except StopAsyncIteration:
        return _Started(rest, ())


async def _aforward(items: Any) -> AsyncIterator[Any]:
    if hasattr(items, "__aiter__"):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


class _GuardedStream(Guarded):
    def has_failed(self, result: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Return whether ``failed`` rejects the first item. Without that option, a stream's items are all data."""
        assert isinstance(result, _Started)
        return bool(self.options.failed and result.first) and super().has_failed(result.first[0], args, kwargs)

    def _started(self, call: GuardedCall, call_result: CallResult, start_with: Any) -> _Started:
        """Return the stream to pass on. With ``on_failure="return"`` the escalation's text is its one item."""
        result = self.conclude(call, call_result)
        return result if isinstance(result, _Started) else _Started(start_with(()), (result,))

    def _broken_off(self, call: GuardedCall) -> GuardedCall:
        """Return a call for a failure after the first item, which is recorded and escalated but never run again."""
        call.target.observes = True
        return GuardedCall(call.target, call.healer, call.task, call.parent)

    def call(
        self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Generator[Any, Any, Any]:
        call = self.open(function, instance, (args, kwargs), start=_start)
        started = self._started(call, drive(heal(call)), _forward)
        if not started.first:
            return started.result
        item, thrown = started.first[0], None
        with closing(started.rest) as rest:
            while True:
                try:
                    sent, thrown = (yield item), None
                except Exception as error:  # noqa: BLE001  # The consumer's exception goes to the generator.
                    sent, thrown = None, error
                try:
                    item = rest.throw(thrown) if thrown else rest.send(sent)
                except StopIteration as stop:
                    return stop.value
                except Exception as error:
                    if error is thrown or is_control_flow(error):
                        raise
                    broken = self._broken_off(call)
                    item = self._started(broken, drive(heal(broken, (Outcome(error=error), None))), _forward).first[0]

    async def acall(
        self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> AsyncIterator[Any]:
        call = self.open(function, instance, (args, kwargs), start=_astart)
        started = self._started(call, await adrive(heal(call)), _aforward)
        if not started.first:
            return
        item, thrown = started.first[0], None
        async with aclosing(started.rest) as rest:
            while True:
                try:
                    sent, thrown = (yield item), None
                except Exception as error:  # noqa: BLE001  # The consumer's exception goes to the generator.
                    sent, thrown = None, error
                try:
                    item = await (rest.athrow(thrown) if thrown else rest.asend(sent))
                except StopAsyncIteration:
                    return
                except Exception as error:
                    if error is thrown or is_control_flow(error):
                        raise
                    broken = self._broken_off(call)
                    call_result = await adrive(heal(broken, (Outcome(error=error), None)))
                    item = self._started(broken, call_result, _aforward).first[0]
