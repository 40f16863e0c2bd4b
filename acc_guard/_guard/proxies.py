"""Wraps a function or a LangChain tool for any of our decorators.

A wrapped function stays what it was: it keeps its signature, and it can be copied and pickled with its guard.
"""

import copy
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from types import CellType, CodeType
from typing import Any

import wrapt

from acc_guard._guard.decorator_options import kind_of
from acc_guard._guard.default import SendersDefault
from acc_guard._guard.langchain_tools import bodies_of, is_tool
from acc_guard._records.errors import ConfigError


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
