"""Defines ``@self_heal``, and the wrappers that it puts on functions, coroutines, generators and LangChain tools.

Each kind has its own wrapper, since a sync one never sees a coroutine's or a generator's errors. A wrapped function
stays what it was: it keeps its signature, and it can be copied and pickled with its guard.
"""

import copy
import inspect
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterable, Mapping, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass, replace
from types import CellType, CodeType
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, Unpack, overload

import wrapt

from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.returned import is_failure
from acc_guard._guard.decorator_options import Options, checked, kind_of
from acc_guard._guard.default import SendersDefault
from acc_guard._guard.function_calls import Guarded
from acc_guard._guard.guard import Guard
from acc_guard._guard.langchain_tools import bodies_of, is_tool
from acc_guard._healing import task
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive, drive
from acc_guard._healing.target import CallResult, Outcome
from acc_guard._records.call import Call
from acc_guard._records.errors import ConfigError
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

_enter, _leave = task.current.set, task.current.reset


class _GuardedFunction(Guarded):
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


# Wrapping, copying and pickling.


def decorate(function: Any, decorator: str, wrap: Callable[[Any, str | None], Any]) -> Any:
    """Apply ``wrap`` to a function, or to each body of a LangChain tool. It also gets the tool's name, or None."""
    if is_tool(function):
        # A wrapper around the tool object would never run: agents call its methods.
        return function.model_copy(update={key: wrap(body, function.name) for key, body in bodies_of(function).items()})
    if isinstance(function, type) or not (callable(function) or isinstance(function, classmethod)):
        raise ConfigError(
            f"{decorator} decorates a function or a LangChain tool, not a {type(function).__name__}. "
            "Pass options by keyword, and put it below any other framework's tool decorator."
        )
    return wrap(function, None)


class _BoundProxy(wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    """Represents a guarded method. It is copied and pickled as a method is: its owner, then its name."""

    __code__ = property(lambda self: self._self_parent.__code__)
    __closure__ = property(lambda self: self._self_parent.__closure__)

    def __reduce_ex__(self, protocol: object) -> Any:
        owner = getattr(self.__wrapped__, "__self__", None)
        return (
            (getattr, (owner, self.__name__)) if owner is not None else (_named, (self.__module__, self.__qualname__))
        )

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        owner = getattr(self.__wrapped__, "__self__", None)
        return self if owner is None else getattr(copy.deepcopy(owner, memo), self.__name__)


class Proxy(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """Represents a wrapped function that can be copied and pickled, which wrapt's own wrapper refuses."""

    __bound_function_wrapper__ = _BoundProxy

    def __init__(self, function: Any, wrapper: Any, recipe: tuple[Callable[[Any, Any], Any], object]) -> None:
        """``recipe`` is a function and its options, with which another process can wrap ``function`` again."""
        super().__init__(function, wrapper)
        self._self_recipe = recipe
        self._self_forwarder = _forwarder(function, _Packed(function, recipe))

    # cloudpickle takes a proxy for its function, and copies these two. The bare function's would run without a guard.
    @property
    def __code__(self) -> CodeType:
        if not inspect.isfunction(self.__wrapped__):
            raise AttributeError("__code__")
        return self._self_forwarder.__code__

    @property
    def __closure__(self) -> tuple[CellType, ...] | None:
        return self._self_forwarder.__closure__

    def __reduce_ex__(self, protocol: object) -> Any:
        module, name = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        if _named(module, name) is self:
            return name
        # Not used as a decorator, so the name still stands for the bare function.
        wrap, options = self._self_recipe
        return wrap, (self.__wrapped__, _for_a_worker(options))

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self


class _Packed:
    """Stands in a pickle for the guarded function, and turns into it when it is unpickled."""

    def __init__(self, function: Any, recipe: tuple[Callable[[Any, Any], Any], object]) -> None:
        self._function, self._recipe = function, recipe

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe[0], (self._function, _for_a_worker(self._recipe[1]))


def _for_a_worker(options: Any) -> Any:
    """Give the options the sender's default guard. The worker's own would have none of its rules and holds."""
    return options if options.guard else replace(options, guard=SendersDefault())


def _forwarder(function: Any, guarded: Any) -> Callable[..., Any]:
    """Return a function of the same kind that only calls ``guarded``."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return guarded(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await guarded(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Any:
        return (yield from guarded(*args, **kwargs))

    async def agenerate(*args: Any, **kwargs: Any) -> Any:
        async for item in guarded(*args, **kwargs):
            yield item

    kinds = {"function": call, "coroutine": acall, "generator": generate, "async generator": agenerate}
    return kinds[kind_of(function)]


def _named(module: str, qualified_name: str) -> Any:
    found: Any = sys.modules.get(module) or (module and __import__(module, fromlist=["_"]))
    for part in qualified_name.split("."):
        found = getattr(found, part, None)
    return found
