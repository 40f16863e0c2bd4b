"""The notation of the rule tables.

A table is text: phrases, separated by semicolons or line breaks. Each is a lower-case regular expression that starts
at the start of a word. ``a ~ b`` allows a few words between the two, and ``甲~乙`` a few characters. Phrases are
matched against ``prose.prose``, where ``§`` stands for a value and ``envvar`` for an environment variable's name.

There are over a thousand phrases, so each is compiled only once a text holds the words that it needs.
"""

import re
from collections.abc import Iterator
from functools import cache

from acc_guard._failures.memo import remembering

_GROUP = re.compile(r"\([^()]*\)")
_NEEDED_GROUP = re.compile(r"\((?!\?)([^()]*)\)(?![?*{])")
_ESCAPE_OR_SET = re.compile(r"\\.|\[[^\]]*\]")
_NOT_LITERAL = re.compile(r".(?:[?*]|\{[\d,]*\})| ~ |[.+^$~\0]")


@remembering(2048)  # One failure takes some fifty searches.
def search(table: str, text: str) -> re.Match[str] | None:
    """The first phrase of the table that the text holds."""
    for phrase in candidates(table, text):
        if match := compiled(phrase).search(text):
            return match
    return None


def count(table: str, text: str) -> int:
    """How many phrases of the table the text holds."""
    return sum(1 for phrase in candidates(table, text) if compiled(phrase).search(text))


def without(table: str, text: str, mark: str) -> str:
    """The text with the mark in place of each phrase of the table."""
    for phrase in candidates(table, text):
        text = compiled(phrase).sub(mark, text)
    return text


def candidates(table: str, text: str) -> Iterator[str]:
    """The phrases that the text may hold."""
    holds = text.__contains__
    for literal, phrase in rows(table):
        if literal in text and all(any(map(holds, choice)) for choice in _choices(phrase)):
            yield phrase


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


@cache
def _choices(phrase: str) -> tuple[tuple[str, ...], ...]:
    """For each group that a match must pass through, a literal of each alternative."""
    phrase, depth, outer = _ESCAPE_OR_SET.sub("\0", phrase), 0, ""
    for part in re.split("([()])", phrase):
        depth += part == "("
        outer += part if depth < 2 else "\0"
        depth -= part == ")"
    return tuple(tuple(map(_literal, group.split("|"))) for group in _NEEDED_GROUP.findall(outer))


def _literal(phrase: str) -> str:
    phrase = _ESCAPE_OR_SET.sub("\0", phrase)
    while "(" in phrase:
        phrase = _GROUP.sub("\0", phrase)
    return max(_NOT_LITERAL.split(phrase), key=len)
