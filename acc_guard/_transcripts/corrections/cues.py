"""Finding the built-in cues in a user's own words.

The tables use the notation of ``_failures.phrases``, but a phrase also ends at the end of a word. They are matched
against ``words.own``, so ``^`` is the start of a sentence, after any "hmm" or "sorry".
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from acc_guard._failures import phrases
from acc_guard._transcripts.corrections import chinese, english, harmless, pushback

SURE, STRONG, LIKELY, FAINT = 4, 3, 2, 1

_OPENING = 30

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
    mark: bool = False
    """It is a turn of grammar, and not a set phrase."""
    opening: bool = False
    """It stands in the first words of the reply, where people put their objection."""


_Tables = list[tuple[Sign, str]]


def _strongest_first(*languages: dict[str, dict[int, str]], mark: bool = False) -> _Tables:
    tables = [
        (Sign(points, name, mark), table)
        for language in languages
        for name, by_points in language.items()
        for points, table in by_points.items()
    ]
    return sorted(tables, key=lambda entry: -entry[0].points)


_ENGLISH = _strongest_first(english.CUES)
_BOTH = _strongest_first(english.CUES, chinese.CUES)
_MARKS = _strongest_first(pushback.MARKS, mark=True)


def asserted(said: str) -> str:
    """What the user claims, without the fillers that open a sentence."""
    return _FILLER.sub("", without_harmless(said)).strip()


def without_harmless(said: str) -> str:
    """The text with ``¤`` in place of thanks, conditions, reported speech and the user's own mistakes."""
    for table in (harmless.ENGLISH, harmless.CHINESE):
        for pattern in _candidates(table, said):
            said = pattern.sub("¤", said)
    return said


def signs(claims: str, *, about_work: bool) -> list[Sign]:
    """The cues in the text. The strongest are looked for first, and words that serve one serve no other."""
    text = _WAIT.sub("", claims)
    tables = _ENGLISH if text.isascii() else _BOTH
    if not about_work:
        return list(_search(tables, text, []))
    # A faint cue must not take the words of a mark.
    tables = sorted(tables + _MARKS, key=lambda entry: entry[0].points == FAINT)
    return list(_search(tables, text, pushback.neutral_spans(text)))


def _search(tables: _Tables, text: str, neutral: list[tuple[int, int]]) -> Iterator[Sign]:
    taken: list[tuple[int, int]] = []
    for sign, table in tables:
        for pattern in _candidates(table, text):
            for match in pattern.finditer(text):
                closed = taken + neutral if sign.mark else taken
                if not any(match.start() < end and start < match.end() for start, end in closed):
                    taken.append(match.span())
                    yield sign._replace(opening=match.start() < _OPENING)
                    break


def _candidates(table: str, text: str) -> Iterator[re.Pattern[str]]:
    return (phrases.compiled(phrase + "(?:(?<![a-z])|(?![a-z]))") for phrase in phrases.candidates(table, text))
