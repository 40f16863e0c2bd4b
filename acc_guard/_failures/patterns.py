"""Makes tables of words and compiles patterns. A hook's process needs few patterns, so each waits for its first use."""

import re
from collections.abc import Callable
from functools import cache
from typing import cast


def table(words: str) -> frozenset[str]:
    return frozenset(words.split())


def compiler(flags: int) -> Callable[..., re.Pattern[str]]:
    """Return a function that compiles its arguments, once, as the alternatives of one pattern with these flags."""
    return cache(lambda *patterns: re.compile("|".join(patterns), flags))


def lazy_regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Return a stand-in that has a compiled pattern's methods. The functions of ``re`` do not take it."""
    return cast("re.Pattern[str]", _LazyRegex(pattern, flags))


class _LazyRegex:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> object:
        found = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return found
