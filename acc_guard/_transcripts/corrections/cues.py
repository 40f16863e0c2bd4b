"""Finding the built-in cues in a user's own words.

The tables use the notation of ``_failures.phrases``, but a phrase also ends at the end of a word. They are matched
against ``words.own``, so ``^`` is the start of a sentence, after any "hmm" or "sorry".
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from acc_guard._failures import phrases
from acc_guard._transcripts.corrections import chinese, english

SURE, STRONG, LIKELY, FAINT = 4, 3, 2, 1

_FILLER = re.compile(
    r"^(?:(?:h+m+|u+m+|uh(?! oh)|erm?|oh|ah|ok|okay|well|so|and|sorry|hey|dude|bro|lol|yeah|\d\d?\)?|-)(?:[ ,:\n]+|$)"
    r"|[嗯呃哎唉额啊哦]+,?)+",
    re.MULTILINE,
)
_WAIT = re.compile(
    r"^(?:(?:wait|but|no(?! (?:need|change|difference|luck|effect|more|one|idea))|nope|actually|hmm)[ ,-]+)+",
    re.MULTILINE,
)


class Sign(NamedTuple):
    """One piece of evidence. Without a name it says that something is wrong, and not what."""

    points: int
    name: str = ""


def asserted(said: str) -> str:
    """What the user claims, without the fillers that open a sentence."""
    return _FILLER.sub("", without_harmless(said)).strip()


def without_harmless(said: str) -> str:
    """The text with ``¤`` in place of thanks, conditions, reported speech and the user's own mistakes."""
    for table in (english.HARMLESS, chinese.HARMLESS):
        for pattern in _candidates(table, said):
            said = pattern.sub("¤", said)
    return said


def signs(claims: str) -> Iterator[Sign]:
    """The cues in the text, strongest first. Words that serve one cue serve no other."""
    text = _WAIT.sub("", claims)
    taken: list[tuple[int, int]] = []
    for sign, table in _tables(text.isascii()):
        for pattern in _candidates(table, text):
            match = pattern.search(text)
            if match and not any(match.start() < end and start < match.end() for start, end in taken):
                taken.append(match.span())
                yield sign


@cache
def _tables(only_english: bool) -> list[tuple[Sign, str]]:
    languages = (english.CUES,) if only_english else (english.CUES, chinese.CUES)
    tables = [
        (Sign(points, name), table)
        for language in languages
        for name, by_points in language.items()
        for points, table in by_points.items()
    ]
    return sorted(tables, key=lambda entry: -entry[0].points)


def _candidates(table: str, text: str) -> Iterator[re.Pattern[str]]:
    for literal, phrase in phrases.rows(table):
        if literal in text:
            yield phrases.compiled(phrase + "(?:(?<![a-z])|(?![a-z]))")
