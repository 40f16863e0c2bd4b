"""An error taken apart: what it says, and what it says it of."""

import re

from acc_guard._failures.signature import mask
from acc_guard._records.failure import Failure
from acc_guard._workspace.evidence.words import telling_words, weight, words

_HOST = re.compile(
    r"(?:(?<=://)|(?<=host=')|(?<=ENOTFOUND )|(?<=EAI_AGAIN )|(?<=host: ))[a-z][\w-]{0,62}(?:\.[\w-]{1,63}){1,5}"
    r"|(?<![\w./-])(?:[a-z][\w-]{0,62}\.){1,5}(?:com|org|net|io|dev|ai|co|cn|app|internal|local)(?![\w-]|\.\w)",
    re.ASCII,
)
_PORT = re.compile(r"(?:(?:localhost|\d\.\d{1,3}|::1?\]?):|\bport[ =]|\d', )(\d{2,5})\b", re.ASCII)
_STATUS = re.compile(r"(?<![\w.:/=-])(?:4[0-3]\d|451|5[0-2]\d)(?=s?(?![\w/-]|[.:,]\d| (?:ms|MB|rows|bytes)))", re.ASCII)
_ERRNO = re.compile(r"\bE(?!RROR|XCEPT|XPORT|XAMPLE|MPTY|VENT)[A-Z]{3,14}\b", re.ASCII)
_ADVERT = re.compile(r"(?i)\b(?:at|see|visit|check|to|docs|open):? https?://(?!localhost|\d)\S+")
_FRAME = re.compile(r'File "[^"]*", line \d+|\(request_id: [^)]*\)|\[type=[^\]]*\]')
_NAME = r"[A-Za-z_@-][\w.@/-]{0,59}"
_NAMES = re.compile(
    r"(?<![\w\[-])([A-Z][A-Z0-9]{0,20}(?:_[A-Z0-9]{1,20}){1,5})(?![\w\]])"
    rf"""|(?<!['"]: )(?<!=)(?<!\w)['"`‘]({_NAME})['"`’](?!: ?['"{{\[\d])"""
    rf"|(?<![\w.-])({_NAME}): (?:command not found|not found|unbound variable)"
    rf"|(?:not found|table|column|constraint failed|section|script|tool): ({_NAME})"
    r"""|['" ](?:[A-Za-z]:)?[\w.~-]{0,60}(?:[/\\]{1,2}[\w.~-]{1,60}){0,20}[/\\]([\w.-]{1,60}\.\w{1,6})(?=['":]|$)""",
    re.ASCII,
)
_CLAUSE_END = re.compile(r"[.:;,!] | - |[()\[\]{}，。：；]|<\w+>")
_OF_ANY_HOST = frozenset(words("www api app com org net io dev ai co cn internal local example invalid test"))
# The cure of these is the same whichever file, host or value met them.
_OF_THE_MACHINE = frozenset({"disk_full", "out_of_memory", "os_limit", "context_overflow"})


def hosts_in(text: str) -> set[str]:
    return {host.lower().removeprefix("www.") for host in _HOST.findall(text)}


def ports_in(text: str) -> set[str]:
    return set(_PORT.findall(text)) - {"80", "443"}


def codes_in(text: str) -> tuple[set[str], set[str]]:
    """HTTP statuses, and names such as ENOENT."""
    return set(_STATUS.findall(text)), set(_ERRNO.findall(text))


class Question:
    def __init__(self, failure: Failure) -> None:
        self.failure = failure
        text = _FRAME.sub(" ", _ADVERT.sub(" ", failure.message))
        is_general = failure.cause in _OF_THE_MACHINE
        self.codes = codes_in(text)
        self.hosts = set() if is_general else hosts_in(text)
        self.ports = set() if is_general or self.hosts else ports_in(text)
        self.service = {word for host in self.hosts for word in words(host)} - _OF_ANY_HOST
        self.tool = telling_words(failure.tool or "")
        named = (match[match.lastindex or 0] for match in _NAMES.finditer("" if is_general else text))
        self.names = [name for name in dict.fromkeys(named) if words(name) and name.lower() not in self.hosts]
        """The module, command, variable, key or file that the error is about."""
        for value in (*self.names, *self.hosts):
            text = re.sub(rf"(?<![\w/.-]){re.escape(value)}(?![\w-])", " ", text)
        clauses = (set(words(clause)) for clause in _CLAUSE_END.split(mask(text)))
        self.clauses = [clause for clause in clauses if clause]
        self.words = set().union(*self.clauses)
        self.all_words = set(words(failure.message))

    @property
    def is_commonplace(self) -> bool:
        """Whether any tool could fail in these words, as with "Request timed out"."""
        return all(weight(word) <= 0.5 for word in self.words)

    @property
    def query(self) -> str:
        failure = self.failure
        return " ".join(
            [*self.names, *self.hosts, *self.ports, failure.signature, failure.tool or "", mask(failure.message)]
        )
