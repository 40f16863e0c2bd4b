"""Makes tables of words and compiles patterns. A hook's process needs few patterns, so each waits for its first use."""

import re
from collections.abc import Callable
from functools import cache


def table(words: str) -> frozenset[str]:
    return frozenset(words.split())


def compiler(flags: int) -> Callable[..., re.Pattern[str]]:
    """Return a function that compiles its arguments, once, as the alternatives of one pattern with these flags."""
    return cache(lambda *patterns: re.compile("|".join(patterns), flags))
