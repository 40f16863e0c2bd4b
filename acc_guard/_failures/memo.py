"""Remembering what pure functions have made of short texts. An outage repeats a few of them without end."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_SHORT = 500


def remembering(size: int = 128) -> Callable[[F], F]:
    """For a function whose last argument is the text, and whose result nobody changes."""

    def decorate(function: F) -> F:
        cached = lru_cache(size)(function)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            text = arguments[-1]
            return (cached if type(text) is str and len(text) <= _SHORT else function)(*arguments)

        return cast(F, call)

    return decorate
