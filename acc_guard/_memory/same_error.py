"""Decides whether a passage is about an error.

A shared word is not enough: the fix for one service's 429 is no fix for another's.
"""

import re
from functools import cache
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from acc_guard._failures.classify import classify_failure
from acc_guard._failures.signature import mask_values
from acc_guard._memory.written_fixes import ADVICE, ERROR, LABEL, STATED_FIX, Fix, Passage, Sentence
from acc_guard._records.failure import Failure
from acc_guard._words import STOP_WORDS, stem, terms

# The words of an error, and how much each says about which error it is.

_FILLER = """
    error errors exception err fatal failed fail failure please try again later line column char url http https
    traceback most recent call last errno winerror code message type caused object client server info warning
    bash sh zsh max retries httpconnectionpool httpsconnectionpool host port redacted can see more information
    错误 失败 报错
"""
_COMMON = """
    access address after all api argument available bad before command connect connection could data default denied
    directory down exceeded exist exit file forbidden found gateway get got input internal invalid key limit many
    missing must name new no non not now one only open operation out path permission process rate read refused
    request required reset response result returned run service set status such time timeout too tool unable
    unauthorized unavailable unexpected unknown up use user valid value work write zero exec shell fetch send
    econnrefused etimedout econnreset enotfound enoent eacces eperm 连接 超时 请求 服务
"""
_SPELLINGS = re.compile(
    r"(?i)\b(?:(?P<timeout>tim(?:ed?|es|ing)[ -]out)|(?P<cannot>can['’]t|can not|could ?n['’o]t))\b"
)
_PLURAL_STATUS = re.compile(r"(?<=^[45]\d\d)s$")


def words(text: str) -> list[str]:
    """Return the stems of the text's words, in their order and without stop words."""
    plain = _SPELLINGS.sub(lambda match: match.lastgroup or "", text)
    return [stem(_PLURAL_STATUS.sub("", term)) for term in terms(plain) if term not in STOP_WORDS]


@cache
def _weights() -> dict[str, float]:
    """Return the weights of the common words. They are stemmed at first use, so that importing loads no stemmer."""
    return dict.fromkeys(words(_COMMON), 0.5) | dict.fromkeys(words(_FILLER), 0.1)


def weight(word: str) -> float:
    """Return how much a word says about which error it is, up to 1 for a word that few errors have."""
    if word in _weights():
        return _weights()[word]
    if word.isdecimal():
        return 0.5 if len(word) == 3 else 0.1
    # Notes often leave out the class of an exception, whose stem is "except". A Chinese word is in two pairs.
    return 0.3 if word.endswith(("error", "except")) else 1.0 if word.isascii() else 0.6


def distinctive_words(text: str) -> set[str]:
    return {word for word in words(text) if weight(word) > 0.5 and len(word) > 1}


# An error taken apart: what it says, and what it is about.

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
_REFERRAL = re.compile(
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
_OF_ANY_HOST = "www api app com org net io dev ai co cn internal local example invalid test"
# The cure of these is the same whichever file, host or value met them.
_OF_THE_MACHINE = frozenset({"disk_full", "out_of_memory", "os_limit", "context_overflow"})


def _hosts_in(text: str) -> set[str]:
    return {re.sub(r"^www\.(?=.+\.)", "", host.lower()) for host in _HOST.findall(text)}


def _ports_in(text: str) -> set[str]:
    return set(_PORT.findall(text)) - {"80", "443"}


def _codes_in(text: str) -> tuple[set[str], ...]:
    """Return the text's HTTP statuses, its names such as ENOENT, and its exit statuses."""
    return set(_STATUS.findall(text)), set(_ERRNO.findall(text)), set(_EXIT.findall(text))


def _is_name(text: str) -> bool:
    """Return whether a quoted word names something. Errors also quote their own terms: "validating 'required'"."""
    return bool(distinctive_words(text) if text.isalpha() and len(text) > 1 else text.strip("-_@"))


class Question:
    """Represents an error as the words, names, hosts and codes that a passage about it would have."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure
        text = _FRAME.sub(" ", _REFERRAL.sub(" ", failure.message))
        is_general = failure.cause in _OF_THE_MACHINE
        self.codes = _codes_in(text)
        self.keywords = {
            word
            for word in _KEYWORD.findall(text)
            if _NEGATIVE.search(word) and not word.lower().endswith(("error", "exception"))
        } | {code for code in self.codes[1] if weight(words(code)[0]) == 1}
        self.hosts = set() if is_general else _hosts_in(text)
        self.ports = set() if is_general or self.hosts else _ports_in(text)
        # "sheets" and "acme" of sheets.eu-west-1.acme.com.
        labels = (label for host in self.hosts for label in (host.split(".")[0], host.split(".")[-2]))
        self.service = {word for label in labels for word in distinctive_words(label)} - set(words(_OF_ANY_HOST))
        self.tool = distinctive_words(failure.tool or "")
        named = (match[match.lastindex or 0] for match in _NAMES.finditer("" if is_general else text))
        self.names = [name for name in dict.fromkeys(named) if _is_name(name)]
        """The module, command, variable, key or file that the error is about."""
        for value in (*self.names, *self.hosts):
            text = re.sub(rf"(?<![\w/.-]){re.escape(value)}(?![\w-])", " ", text)
        text = _ONE_WORD_ASIDE.sub(r" \1", text)
        self.clauses = [clause for clause in map(words, _CLAUSE_END.split(mask_values(text))) if clause]
        self.words = [word for clause in self.clauses for word in clause]
        self.wording = " ".join(words(failure.message))
        self.all_words = set(self.wording.split())
        self.query = " ".join(
            [*self.names, *self.hosts, *self.ports, failure.signature, failure.tool or "", mask_values(failure.message)]
        )


# Whether a passage is about an error.

_NEARLY = 0.85
_ALONE = 0.7
"""The share of an error's wording that identifies it."""
_WITH_SUBJECT = 0.45
"""The share that does so when the passage also names what the error names."""
_ADVICE_REACH = 3
_COMPARED_WORDS = 8
_OUT_OF_PLACE = 0.6
_DISTINCTIVE_RUN = 3.0
_DISTINCTIVE_CLAUSE = 2.0
_URL = re.compile(r"://\S+")
_VAGUE_CAUSES = re.compile(r"unknown|bug|tool_error|\w+_related")


class Match(NamedTuple):
    score: float
    """How well it matches, from 0 to 1."""
    anchor: Sentence
    """The sentence in which the passage states the error."""


def match_of(question: Question, passage: Passage, file: str) -> Match | None:
    """Return how the passage matches the error, or None if it is about another, however like it."""
    # The question's wording has no URLs, so the "run" of unix:///var/run must not pass for its "running".
    stated = [words(_URL.sub(" ", _error_in(sentence))) for sentence in passage.sentences]
    own = [_wording_share(question, some) + 0.1 * len(question.all_words.intersection(some)) for some in stated]
    place = own.index(max(own))
    anchor = passage.sentences[place]
    near = " ".join(
        [passage.context, *(sentence.text for sentence in passage.sentences[max(place - 1, 0) : place + 2])]
    )
    # An error may be told in two sentences, but not in words from all over a page.
    share = max(
        _wording_share(question, [*some, "", *more]) for some, more in zip(stated, [*stated[1:], []], strict=True)
    )
    text = f"{passage.context}\n{passage.text}"
    subject = _subject(question, text, near, set(words(f"{file} {text}")))
    if question.failure.signature in text:
        # One of our own entries. Its fix is one tool's.
        share, subject = 1.0, subject is not False and (question.failure.tool or "") in text
    elif any(keyword in text for keyword in question.keywords):
        share = max(share, _NEARLY)
    codes = [ours & theirs for ours, theirs in zip(question.codes, _codes_in(text), strict=True) if ours and theirs]
    is_same = subject is not False and all(codes)
    if is_same and subject and codes and any(question.codes[:2]):
        share = max(share, _ALONE)
    elif is_same and share < _NEARLY:
        agrees = _same_cause(question, anchor) if subject or share >= _ALONE else None
        share = max(share, _ALONE) if subject and agrees else share
        is_same = agrees is not False and share >= (_WITH_SUBJECT if subject else _ALONE)
    return Match(share, anchor) if is_same else None


def _error_in(sentence: Sentence) -> str:
    """Return the part of a sentence that states the error: the fix "--add safe.directory" says nothing of that."""
    if not sentence.fix:
        return sentence.text
    error = ERROR.search(sentence.text)
    cue = STATED_FIX.search(sentence.text) or ADVICE.search(sentence.text)
    if error and (not cue or cue.start() < error.start()):
        return sentence.text
    return sentence.text[: cue.start()] if cue else ""


def fixes_in(question: Question, passage: Passage, anchor: Sentence) -> list[Sentence]:
    """Return the passage's fixes, but for what the error itself advises. Mere advice must follow the error closely."""
    found, last = [], passage.sentences.index(anchor)
    start = last
    shared = set(question.words).intersection(words(anchor.text))
    is_stated = ERROR.search(anchor.text) or sum(map(weight, shared)) > _DISTINCTIVE_CLAUSE
    for place, sentence in enumerate(passage.sentences):
        follows = is_stated and start <= place <= last + _ADVICE_REACH
        if (sentence.fix == Fix.STATED or (sentence.fix and follows)) and not _repeats_the_error(question, sentence):
            found.append(sentence)
            last = max(last, place)
    return found


def _repeats_the_error(question: Question, sentence: Sentence) -> bool:
    if (label := LABEL.match(sentence.text)) and label["fix"]:
        return False
    cue = STATED_FIX.search(sentence.text) or ADVICE.search(sentence.text)
    advice = words(sentence.text[cue.start() if cue else 0 :])[:_COMPARED_WORDS]
    return bool(advice) and " ".join(advice) in question.wording


def _wording_share(question: Question, stated: list[str]) -> float:
    """Return the share of the error's wording that is there: of all of it, or of a part that tells much."""
    found, pairs = set(stated), set(pairwise(stated))
    if found.isdisjoint(question.words):
        return 0
    shares = [_share(question.words, found, pairs)]
    for clause in question.clauses:
        if sum(map(weight, set(clause))) >= _DISTINCTIVE_CLAUSE:
            shares.append(_NEARLY * _share(clause, found, pairs))
        for is_shared, run in groupby(pairwise(clause), pairs.__contains__):
            if is_shared and sum(map(weight, set(chain(*run)))) >= _DISTINCTIVE_RUN:
                shares.append(_ALONE)
    return max(shares)


def _share(wanted: list[str], found: set[str], pairs: set[tuple[str, str]]) -> float:
    """Return the weighted share of the words that are found. A word counts in full only beside its neighbour."""
    in_place = {word for pair in pairwise(wanted) if pair in pairs for word in pair} if wanted[1:] else found
    there = sum(weight(word) * (1 if word in in_place else _OUT_OF_PLACE) for word in found.intersection(wanted))
    return there / sum(map(weight, set(wanted)))


def _subject(question: Question, text: str, near: str, found: set[str]) -> bool | None:
    """Return whether the passage is about the same thing, or None if the error is about nothing in particular."""
    has_tool = bool(question.tool) and question.tool <= found
    if question.hosts:
        if hosts := _hosts_in(text):
            return any(f".{a}".endswith(f".{b}") or f".{b}".endswith(f".{a}") for a in hosts for b in question.hosts)
        return has_tool or not question.service.isdisjoint(found)
    if question.names:
        return any(re.search(rf"(?i)(?<![a-z\d_]){re.escape(name)}(?![a-z\d_])", near) for name in question.names[:2])
    if question.ports & set(re.findall(r"\d+", text)):
        return True
    if question.ports and (_ports_in(text) or _hosts_in(text)):
        return False
    if has_tool:
        return True
    # Any tool could fail in words such as "Request timed out".
    is_commonplace = all(weight(word) <= 0.5 for word in question.words)
    return False if is_commonplace and (question.failure.tool or question.ports) else None


def _same_cause(question: Question, anchor: Sentence) -> bool | None:
    """Return whether the classifier gives both the same cause, or None when it cannot tell."""
    causes = {question.failure.cause, classify_failure(anchor.text).cause}
    return None if any(map(_VAGUE_CAUSES.fullmatch, causes)) else len(causes) == 1
