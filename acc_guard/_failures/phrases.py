"""The notation of the rule tables.

A table is text: phrases, separated by semicolons or line breaks. Each is a lower-case regular expression that starts
at the start of a word. ``a ~ b`` allows a few words between the two, and ``甲~乙`` a few characters. Phrases are
matched against ``prose.prose``, where ``§`` stands for a value and ``envvar`` for an environment variable's name.

There are over a thousand phrases, so each is compiled only once a text holds the words that it needs.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from acc_guard._failures.untrusted import remembering
from acc_guard._records.failure import Category, Failure, Reach

# One row of the classification tables.

# An action is read as an instruction, so a name from a tool's text enters it only in one of these shapes.
VARIABLE = r"(?<![\w\[])([A-Z][A-Z0-9]{0,20}(?:_[A-Z0-9]{1,20}){1,5})(?!\w)"
WORD = r"([A-Za-z_@][\w.@+/-]{0,39})(?![\w.@+/-])"
HOST = (
    r"(?:host[= ]'?|://|resolve (?:host:? )?'?|ENOTFOUND |EAI_AGAIN |lookup )(\w[\w-]{0,30}"
    r"(?:\.[\w-]{1,30}){1,5})(?![\w.@-])"
)


@dataclass(frozen=True, slots=True)
class Rule:
    """A cause, how to recognise it and what to do about it."""

    cause: str
    category: Category
    transient: bool | None
    action: str
    phrases: str = ""
    """In the notation of ``acc_guard._failures.phrases``."""
    name: str = ""
    """A pattern whose group is the thing that is missing or wrong."""
    named_action: str = ""

    def next_action(self, text: str) -> str:
        """The action, naming its subject when the redacted text gives one."""
        found = re.search(self.name, text, re.ASCII) if self.name else None
        return self.named_action.format(found[found.lastindex or 0]) if found else self.action


# Classification rules from the user's configuration.


@dataclass(frozen=True, kw_only=True)
class UserRule:
    """Applies when all of its given conditions hold. An output left unset keeps the built-in answer."""

    category: Category
    match: str | None = None
    """A literal that the text contains, in any case."""
    regex: str | None = None
    """A pattern searched for in the text."""
    exception: str | None = None
    """A class name, bare or dotted, along the MRO of the exception or of one of its causes."""
    tool: str | None = None
    transient: bool | None = None
    reach: Reach | None = None
    next_action: str | None = None

    def applies(self, texts: Sequence[str], classes: Collection[str], tool: str | None) -> bool:
        """Whether this rule covers a failure with these texts and those exception class names."""
        return (
            (self.tool is None or self.tool == tool)
            and (self.exception is None or self.exception.rpartition(".")[2] in classes)
            and (self.match is None or any(self.match.casefold() in text.casefold() for text in texts))
            and (self.regex is None or any(re.search(self.regex, text) for text in texts if text))
        )

    def applied_to(self, failure: Failure) -> Failure:
        """The failure with this rule's answers in place of the built-in ones."""
        return replace(
            failure,
            category=self.category,
            cause="user_rule",
            transient=failure.transient if self.transient is None else self.transient,
            reach=self.reach or failure.reach,
            next_action=self.next_action or failure.next_action,
        )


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
