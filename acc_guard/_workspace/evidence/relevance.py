"""Whether a passage is about an error. A shared word is not enough: the 429 of one service has not another's fix."""

import re
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from acc_guard._failures.classify import classify
from acc_guard._workspace.evidence import cues
from acc_guard._workspace.evidence.pieces import Fix, Passage, Piece
from acc_guard._workspace.evidence.question import Question, codes_in, hosts_in, ports_in
from acc_guard._workspace.evidence.words import weight, words

_NEARLY = 0.85
_ALONE = 0.7
"""The share of an error's wording that identifies it."""
_WITH_SUBJECT = 0.45
"""The share that does so when the passage also names what the error names."""
_RELATED = 0.55
_ADVICE_REACH = 3
_ECHO_WORDS = 8
_ASTRAY = 0.6
_TELLING_RUN = 3.0
_TELLING_CLAUSE = 2.0
_VAGUE_CAUSES = re.compile(r"unknown|bug|tool_error|\w+_related")


class Match(NamedTuple):
    score: float
    """From 0 to 1."""
    is_same: bool
    """Whether it is this error, and not just one like it."""
    anchor: Piece
    """Where the passage states it."""


def match(question: Question, passage: Passage, file: str) -> Match | None:
    """None for a passage that only shares some words."""
    told = [words(_error_in(piece)) for piece in passage.pieces]
    own = [_said(question, some) + 0.1 * len(question.all_words.intersection(some)) for some in told]
    place = own.index(max(own))
    anchor = passage.pieces[place]
    near = " ".join([passage.context, *(piece.text for piece in passage.pieces[max(place - 1, 0) : place + 2])])
    # An error may be told in two sentences, but not in words from all over a page.
    said = max(_said(question, [*some, "", *more]) for some, more in zip(told, [*told[1:], []], strict=True))
    text = f"{passage.context}\n{passage.text}"
    subject = _subject(question, text, near, set(words(f"{file} {text}")))
    if question.failure.signature in text:
        # One of our own entries. Its fix is one tool's.
        said, subject = 1.0, subject is not False and (question.failure.tool or "") in text
    elif any(keyword in text for keyword in question.keywords):
        said = max(said, _NEARLY)
    codes = [ours & theirs for ours, theirs in zip(question.codes, codes_in(text), strict=True) if ours and theirs]
    is_same = subject is not False and all(codes)
    if is_same and subject and codes and any(question.codes[:2]):
        said = max(said, _ALONE)
    elif is_same and said < _NEARLY:
        agrees = _same_cause(question, anchor) if subject or said >= _ALONE else None
        said = max(said, _ALONE) if subject and agrees else said
        is_same = agrees is not False and said >= (_WITH_SUBJECT if subject else _ALONE)
    if is_same:
        return Match(0.5 + said / 2, is_same, anchor)
    return Match(0.3 * said + 0.19 * bool(subject), is_same, anchor) if subject or said >= _RELATED else None


def _error_in(piece: Piece) -> str:
    """A fix has words of its own, and "--add safe.directory" does not make its error one about a directory."""
    if not piece.fix:
        return piece.text
    if re.match(r"(?i)\W*(?:reusable rule\W*)?(?:if|when|for|on)\b", piece.text):
        return piece.text
    trouble = cues.TROUBLE.search(piece.text)
    cue = cues.STATED_FIX.search(piece.text) or cues.ADVICE.search(piece.text)
    if trouble and (not cue or cue.start() < trouble.start()):
        return piece.text
    return piece.text[: cue.start()] if cue else ""


def fixes(question: Question, passage: Passage, anchor: Piece) -> list[Piece]:
    """Its fixes, but for what the error itself advises. Mere advice has to follow a statement of the error closely."""
    found, last = [], passage.pieces.index(anchor)
    start = last
    shared = set(question.words).intersection(words(anchor.text))
    is_stated = cues.TROUBLE.search(anchor.text) or sum(map(weight, shared)) > _TELLING_CLAUSE
    for place, piece in enumerate(passage.pieces):
        follows = is_stated and start <= place <= last + _ADVICE_REACH
        if (piece.fix == Fix.STATED or (piece.fix and follows)) and not _is_echo(question, piece):
            found.append(piece)
            last = max(last, place)
    return found


def _is_echo(question: Question, piece: Piece) -> bool:
    if (label := cues.LABEL.match(piece.text)) and label["fix"]:
        return False
    cue = cues.STATED_FIX.search(piece.text) or cues.ADVICE.search(piece.text)
    advice = words(piece.text[cue.start() if cue else 0 :])[:_ECHO_WORDS]
    return bool(advice) and " ".join(advice) in question.wording


def _said(question: Question, told: list[str]) -> float:
    """The share of the error's wording that is there: of all of it, or nearly as good, of a part that tells much."""
    found, pairs = set(told), set(pairwise(told))
    if found.isdisjoint(question.words):
        return 0
    shares = [_share(question.words, found, pairs)]
    for clause in question.clauses:
        if sum(map(weight, set(clause))) >= _TELLING_CLAUSE:
            shares.append(_NEARLY * _share(clause, found, pairs))
        for is_shared, run in groupby(pairwise(clause), pairs.__contains__):
            if is_shared and sum(map(weight, set(chain(*run)))) >= _TELLING_RUN:
                shares.append(_ALONE)
    return max(shares)


def _share(wanted: list[str], found: set[str], pairs: set[tuple[str, str]]) -> float:
    """A word counts in full beside its neighbour, and for less when it is merely there."""
    in_place = {word for pair in pairwise(wanted) if pair in pairs for word in pair} if wanted[1:] else found
    there = sum(weight(word) * (1 if word in in_place else _ASTRAY) for word in found.intersection(wanted))
    return there / sum(map(weight, set(wanted)))


def _subject(question: Question, text: str, near: str, found: set[str]) -> bool | None:
    """Whether the passage is about the same thing. None when the error is about nothing in particular."""
    has_tool = bool(question.tool) and question.tool <= found
    if question.hosts:
        if hosts := hosts_in(text):
            return any(f".{a}".endswith(f".{b}") or f".{b}".endswith(f".{a}") for a in hosts for b in question.hosts)
        return has_tool or not question.service.isdisjoint(found)
    if question.names:
        return any(re.search(rf"(?i)(?<![a-z\d_]){re.escape(name)}(?![a-z\d_])", near) for name in question.names[:2])
    if question.ports & set(re.findall(r"\d+", text)):
        return True
    if question.ports and (ports_in(text) or hosts_in(text)):
        return False
    if has_tool:
        return True
    return False if question.is_commonplace and (question.failure.tool or question.ports) else None


def _same_cause(question: Question, anchor: Piece) -> bool | None:
    """By the classifier, which knows that "throttled" is "too many requests". None when it cannot tell."""
    if _VAGUE_CAUSES.fullmatch(question.failure.cause):
        return None
    cause = classify(anchor.text).cause
    return None if _VAGUE_CAUSES.fullmatch(cause) else cause == question.failure.cause
