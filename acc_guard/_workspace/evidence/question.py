"""An error taken apart: what it says, and what it says it of."""

import re

from acc_guard._failures.signature import mask
from acc_guard._records.failure import Failure
from acc_guard._workspace.evidence.words import telling_words, weight, words

_HOST = re.compile(
    r"(?:(?<=://)|(?<=host=')|(?<=ENOTFOUND )|(?<=EAI_AGAIN )|(?<=host: ))[a-z][\w-]{0,62}(?:\.[\w-]{1,63}){1,5}"
    r"|(?<![\w./@-])(?:[a-z][\w-]{0,62}\.){1,5}(?:com|org|net|io|dev|ai|co|cn|app|internal|local)(?![\w-]|\.\w)",
    re.ASCII,
)
_PORT = re.compile(r"(?:(?:localhost|\d\.\d{1,3}|::1?\]?):|\bport[ =]|\d', )(\d{2,5})\b", re.ASCII)
_STATUS = re.compile(r"(?<![\w.:/=-])(?:4[0-3]\d|451|5[0-2]\d)(?=s?(?![\w/-]|[.:,]\d| (?:ms|MB|rows|bytes)))", re.ASCII)
_EXIT = re.compile(r"(?i)\bexit(?:ed)?(?: with)?(?: code| status)?:? (\d{1,3})\b")
_ERRNO = re.compile(r"\bE(?!RROR|XCEPT|XPORT|XAMPLE|MPTY|VENT)[A-Z]{3,14}\b", re.ASCII)
# Where an error sends its reader, and the addresses in its examples, are not what it is about.
_ADVERT = re.compile(
    r"(?i)\b(?:(?:key|information|details|more|docs|documentation|found) at|see|visit|check|go to|refer to|docs|open)"
    r":? https?://(?!localhost|\d)\S+|\b[\w.+-]{1,64}@[\w-]{1,63}\.[\w.:/-]+"
)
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
# A name that a service has given to one error, such as RequestTimeTooSkewed or not_in_channel.
_KEYWORD = re.compile(r"\b(?:(?:[A-Z][a-z]{1,20}){3,8}|[A-Za-z]{2,20}(?:_[A-Za-z]{2,20}){1,6})\b", re.ASCII)
_NEGATIVE = re.compile(
    r"(?:^|_|(?<=[a-z])(?=[A-Z]))(?i:too|not?|invalid|denied|exceeded|failed|expired|missing)(?![a-z])"
)
_CLAUSE_END = re.compile(r"[.:;,!] | - |[()\[\]{}，。：；]|<\w+>")
_ONE_WORD_ASIDE = re.compile(r"\((\w+)\)")
_OF_ANY_HOST = frozenset(words("www api app com org net io dev ai co cn internal local example invalid test"))
# The cure of these is the same whichever file, host or value met them.
_OF_THE_MACHINE = frozenset({"disk_full", "out_of_memory", "os_limit", "context_overflow"})


def hosts_in(text: str) -> set[str]:
    return {re.sub(r"^www\.(?=.+\.)", "", host.lower()) for host in _HOST.findall(text)}


def ports_in(text: str) -> set[str]:
    return set(_PORT.findall(text)) - {"80", "443"}


def codes_in(text: str) -> tuple[set[str], ...]:
    """HTTP statuses, names such as ENOENT, and exit statuses."""
    return set(_STATUS.findall(text)), set(_ERRNO.findall(text)), set(_EXIT.findall(text))


def _is_name(text: str) -> bool:
    """Errors also quote their own vocabulary, as in "'object' object" and "validating 'required'"."""
    return telling_words(text) != set() if text.isalpha() and len(text) > 1 else bool(text.strip("-_@"))


class Question:
    def __init__(self, failure: Failure) -> None:
        self.failure = failure
        text = _FRAME.sub(" ", _ADVERT.sub(" ", failure.message))
        is_general = failure.cause in _OF_THE_MACHINE
        self.codes = codes_in(text)
        self.keywords = {
            word
            for word in _KEYWORD.findall(text)
            if _NEGATIVE.search(word) and not word.lower().endswith(("error", "exception"))
        } | {code for code in self.codes[1] if weight(words(code)[0]) == 1}
        self.hosts = set() if is_general else hosts_in(text)
        self.ports = set() if is_general or self.hosts else ports_in(text)
        # "sheets" and "acme" of sheets.eu-west-1.acme.com.
        labels = (label for host in self.hosts for label in (host.split(".")[0], host.split(".")[-2]))
        self.service = {word for label in labels for word in telling_words(label)} - _OF_ANY_HOST
        self.tool = telling_words(failure.tool or "")
        named = (match[match.lastindex or 0] for match in _NAMES.finditer("" if is_general else text))
        self.names = [name for name in dict.fromkeys(named) if _is_name(name) and name.lower() not in self.hosts]
        """The module, command, variable, key or file that the error is about."""
        for value in (*self.names, *self.hosts):
            text = re.sub(rf"(?<![\w/.-]){re.escape(value)}(?![\w-])", " ", text)
        text = _ONE_WORD_ASIDE.sub(r" \1", text)
        self.clauses = [clause for clause in map(words, _CLAUSE_END.split(mask(text))) if clause]
        self.words = [word for clause in self.clauses for word in clause]
        self.wording = " ".join(words(failure.message))
        self.all_words = set(self.wording.split())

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
