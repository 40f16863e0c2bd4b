"""Putting a wrapper on a function or a tool, so that it stays what it was."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import wrapt

from acc_guard._errors import ConfigError
from acc_guard._langchain.tools import bodies_of, is_tool


def decorate(function: Any, decorator: str, wrap: Callable[[Any, str | None], Any]) -> Any:
    """``wrap`` takes each function to wrap, with its tool's name if it is the body of one."""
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


class Proxy(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """wrapt's own wrapper refuses pickle and copy."""

    __bound_function_wrapper__ = _BoundProxy

    def __init__(self, function: Any, wrapper: Any, recipe: tuple[Callable[[Any, Any], Any], object]) -> None:
        """``recipe`` is a function and its options, with which another process can wrap ``function`` again."""
        super().__init__(function, wrapper)
        self._self_recipe = recipe

    def __reduce_ex__(self, protocol: object) -> Any:
        module, name = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        if _named(module, name) is self:
            return name
        # Not used as a decorator, so the name still stands for the bare function.
        wrap, options = self._self_recipe
        return wrap, (self.__wrapped__, options)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self


def _named(module: str, qualified_name: str) -> Any:
    found: Any = sys.modules.get(module) or (module and __import__(module, fromlist=["_"]))
    for part in qualified_name.split("."):
        found = getattr(found, part, None)
    return found
