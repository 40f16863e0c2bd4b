"""Defines a cached property without a lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class cached_property(Generic[T]):
    """Caches a property's value. Before Python 3.12, functools has one lock for all, which a fork can leave held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: object = None) -> T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
