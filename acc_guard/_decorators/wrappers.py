"""The wrapper for each kind of function. A sync wrapper never sees a coroutine's or a generator's errors."""

import copy
import sys
from typing import Any

import wrapt

from acc_guard._decorators.guarded import Guarded, guarded_of
from acc_guard._decorators.options import Options, kind_of
from acc_guard._decorators.streams import GuardedAsyncGenerator, GuardedGenerator
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.returned import is_failure
from acc_guard._healing import scope as scopes
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import adrive, drive
from acc_guard._healing.outcome import Outcome

_enter, _leave = scopes.current.set, scopes.current.reset


class _GuardedFunction(Guarded):
    def call(self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        scope = self.quick_scope(args, kwargs)
        if scope is None:
            call = self.open(function, instance, (args, kwargs))
            return self.conclude(call, drive(heal(call)))
        token = _enter(scope)
        try:
            value = function(*args, **kwargs)
        except Exception as error:
            if is_control_flow(error):
                raise
            outcome, failed = Outcome(error=error), True
        else:
            failed = is_failure(value) if self.options.failed is None else self.has_failed(value, args, kwargs)
            if not failed and ((task := scope.known_task) is None or not task.troubled):
                return value
            outcome = Outcome(value)
        finally:
            _leave(token)
            scope.ended = True
        call = self.open(function, instance, (args, kwargs), ran_in=scope, failed=outcome if failed else None)
        return self.conclude(call, drive(heal(call, (outcome, scope))))

    async def acall(self, function: Any, instance: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        scope = self.quick_scope(args, kwargs)
        if scope is None:
            call = self.open(function, instance, (args, kwargs))
            return self.conclude(call, await adrive(heal(call)))
        token = _enter(scope)
        try:
            value = await function(*args, **kwargs)
        except BaseException as error:
            if scope.parent is not None and type(error).__name__ == "CancelledError":
                call = self.open(function, instance, (args, kwargs), ran_in=scope)
                call.cancelled(call.target.arguments)
            if not isinstance(error, Exception) or is_control_flow(error):
                raise
            outcome, failed = Outcome(error=error), True
        else:
            failed = is_failure(value) if self.options.failed is None else self.has_failed(value, args, kwargs)
            if not failed and ((task := scope.known_task) is None or not task.troubled):
                return value
            outcome = Outcome(value)
        finally:
            _leave(token)
            scope.ended = True
        call = self.open(function, instance, (args, kwargs), ran_in=scope, failed=outcome if failed else None)
        return self.conclude(call, await adrive(heal(call, (outcome, scope))))


class _BoundWrapper(wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    """A guarded method. It is copied and pickled as a method is: its owner, then its name."""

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


class _Wrapper(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """wrapt's own wrapper refuses pickle and copy."""

    __bound_function_wrapper__ = _BoundWrapper

    def __reduce_ex__(self, protocol: object) -> Any:
        module, name = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        if _named(module, name) is self:
            return name
        # Not used as a decorator, so the name still stands for the bare function.
        guarded = guarded_of(self)
        assert guarded is not None
        return wrap, (self.__wrapped__, guarded.options)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self


def wrap(function: Any, options: Options) -> Any:
    match kind_of(function):
        case "function":
            return _Wrapper(function, _GuardedFunction(function, options).call)
        case "coroutine":
            return _Wrapper(function, _GuardedFunction(function, options).acall)
        case "generator":
            return _Wrapper(function, GuardedGenerator(function, options).call)
        case "async generator":
            return _Wrapper(function, GuardedAsyncGenerator(function, options).call)


def _named(module: str, qualified_name: str) -> Any:
    found: Any = sys.modules.get(module) or (module and __import__(module, fromlist=["_"]))
    for part in qualified_name.split("."):
        found = getattr(found, part, None)
    return found
