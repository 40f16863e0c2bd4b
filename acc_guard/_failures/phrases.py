"""The notation of the rule tables.

A table is text: phrases, separated by semicolons or line breaks. Each is a lower-case regular expression that starts
at the start of a word. ``a ~ b`` allows a few words between the two, and ``甲~乙`` a few characters. Phrases are
matched against ``prose.prose``, where ``§`` stands for a value and ``envvar`` for an environment variable's name.

There are over a thousand phrases, so each is compiled only once a text holds its longest literal part.
"""

import re
from functools import cache

from acc_guard._failures.memo import remembering

_GROUP = re.compile(r"\([^()]*\)")
_ESCAPE_OR_SET = re.compile(r"\\.|\[[^\]]*\]")
_NOT_LITERAL = re.compile(r".(?:[?*]|\{[\d,]*\})| ~ |[.+^$~\0]")


@remembering(2048)  # One failure takes some fifty searches.
def search(table: str, text: str) -> re.Match[str] | None:
    """The first phrase of the table that the text holds."""
    for literal, phrase in rows(table):
        if literal in text and (match := compiled(phrase).search(text)):
            return match
    return None


def count(table: str, text: str) -> int:
    """How many phrases of the table the text holds."""
    return sum(1 for literal, phrase in rows(table) if literal in text and compiled(phrase).search(text))


def without(table: str, text: str, mark: str) -> str:
    """The text with the mark in place of each phrase of the table."""
    for literal, phrase in rows(table):
        if literal in text:
            text = compiled(phrase).sub(mark, text)
    return text


@cache
def rows(table: str) -> tuple[tuple[str, str], ...]:
    """Each phrase, after a literal that every match of it contains."""
    phrases = filter(None, (phrase.strip() for phrase in table.replace("\n", ";").split(";")))
    return tuple((_literal(phrase), phrase) for phrase in phrases)


@cache
def compiled(phrase: str) -> re.Pattern[str]:
    """The regular expression that a phrase stands for."""
    pattern = phrase.replace(" ~ ", r"[^\n]{0,70}?(?<![a-z])").replace("~", r"[^\n]{0,12}?")
    start = r"(?:(?<![a-z])|(?![a-z]))"
    return re.compile(start + pattern, re.ASCII | re.MULTILINE)


def _literal(phrase: str) -> str:
    phrase = _ESCAPE_OR_SET.sub("\0", phrase)
    while "(" in phrase:
        phrase = _GROUP.sub("\0", phrase)
    return max(_NOT_LITERAL.split(phrase), key=len)
