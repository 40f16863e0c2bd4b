"""Finds the corrections that ask for one thing in different words, where there are embeddings.

Embeddings put "sort ascending" nearer to "sort descending" than to any rewording, so no sentences are compared. Words
are, and two count as one only if the model finds them nearer than it finds any of a few known opposites.
"""

import re
from functools import cache
from itertools import combinations

from acc_guard._memory import asks, embeddings, instructions
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._words import stem, terms

_OPPOSITES = ("cheap expensive", "fast slow", "buy sell", "short long", "red blue", "two three")
_MAX_SWAPS = 2
_ENDING = 2
"""Opposites tend to be built alike, as "bigger" and "smaller" are, so words that end alike are never one."""


def join_requests(memory: AgentRecords) -> None:
    """Count a request that was made once toward a later one that differs only by synonyms."""

    @cache
    def vector(word: str) -> list[float]:
        return (embeddings.embed(memory, [word]) or [[]])[0]

    @cache
    def nearness(one: str, other: str) -> float:
        return sum(a * b for a, b in zip(vector(one), vector(other), strict=False))

    once = instructions.said_once(memory.repository)
    if len(once) < 2 or not vector("cheap"):
        return
    least = max(nearness(*pair.split()) for pair in _OPPOSITES)
    for old, new in combinations(once, 2):
        ours, theirs, text = _only_in(new.text, old.text), _only_in(old.text, new.text), new.text.lower()
        if min(len(ours), len(theirs)) > _MAX_SWAPS or asks.ask_of(old.text).words.isdisjoint(asks.ask_of(text).words):
            continue
        for word, other in ((word, other) for word in ours for other in theirs):
            if word[-_ENDING:] != other[-_ENDING:] and nearness(word, other) > least:
                text = re.sub(rf"\b{word}\b", other, text)
        if old.sources != new.sources and asks.ask_of(text).repeats(asks.ask_of(old.text)):
            instructions.second(memory.repository, new, old)


def _only_in(text: str, other: str) -> list[str]:
    """Return the plain words of a request that the other lacks. Numbers and code have no synonyms."""
    lacking = asks.ask_of(text).words - asks.ask_of(other).words
    plain = re.sub(r"`[^`]*`|\S*(?:[/_\d]|\.\w)\S*", " ", text)
    return [word for word in dict.fromkeys(terms(plain)) if word.isascii() and stem(word) in lacking]
