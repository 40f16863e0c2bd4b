"""Whether a passage is about an error. A shared word is not enough: the 429 of one service has not another's fix."""

import re
from collections.abc import Set
from typing import NamedTuple

from acc_guard._failures.classify import classify
from acc_guard._workspace.evidence import cues
from acc_guard._workspace.evidence.pieces import Passage, Piece
from acc_guard._workspace.evidence.question import Question, codes_in, hosts_in, ports_in
from acc_guard._workspace.evidence.words import weight, words

_ALONE = 0.7
"""The share of an error's wording that identifies it."""
_WITH_SUBJECT = 0.45
"""The share that does so when the passage also names what the error names."""
_RELATED = 0.4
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
    each = [set(words(piece.text)) for piece in passage.pieces]
    own = [_said(question, found) + 0.1 * len(found & question.all_words) for found in each]
    anchor = passage.pieces[own.index(max(own))]
    # An error may be told in two sentences, but not in words from all over a page.
    said = max(_said(question, found | after) for found, after in zip(each, [*each[1:], set()], strict=True))
    text = f"{passage.context}\n{passage.text}"
    if question.failure.signature in text:
        said = 1.0
    subject = _subject(question, text, set(words(f"{file} {passage.context}")).union(*each))
    codes = [(asked, told) for asked, told in zip(question.codes, codes_in(text), strict=True) if asked and told]
    is_same = subject is not False and all(asked & told for asked, told in codes)
    if is_same and said < 0.9:
        agrees = _same_cause(question, anchor) if subject or said >= _RELATED else None
        if subject and (codes or agrees):
            said = max(said, _ALONE)
        is_same = said >= (_WITH_SUBJECT if subject else _ALONE) and (agrees is not False or bool(subject and codes))
        is_same = is_same or (said >= _RELATED and bool(agrees) and not question.is_commonplace)
    if not is_same and said < _RELATED and not subject:
        return None
    return Match(0.5 + said / 2 if is_same else min(said + 0.3 * bool(subject), 1) * 0.49, is_same, anchor)


def fixes(question: Question, passage: Passage) -> list[Piece]:
    """Its fixes, but for advice that the error itself gives."""
    found = []
    for piece in passage.pieces:
        cue = cues.STATED_FIX.search(piece.text) or cues.ADVICE.search(piece.text)
        news = set(words(piece.text)) - question.all_words - set(words(cue[0] if cue else ""))
        is_echo = cue is not None and _flat(piece.text[cue.start() :])[:40] in _flat(question.failure.message)
        if piece.fix and not is_echo and (news or cue):
            found.append(piece)
    return found


def _flat(text: str) -> str:
    return " ".join(words(text))


def _said(question: Question, found: Set[str]) -> float:
    """The share of the error's wording that is there: of all of it, or nearly as good, of a clause that tells much."""
    shares = [_share(question.words, found)]
    for clause in question.clauses:
        if sum(map(weight, clause)) >= _TELLING_CLAUSE:
            shares.append(0.85 * _share(clause, found))
    return max(shares)


def _share(wanted: Set[str], found: Set[str]) -> float:
    return sum(map(weight, wanted & found)) / (sum(map(weight, wanted)) or 1)


def _subject(question: Question, text: str, found: Set[str]) -> bool | None:
    """Whether the passage is about the same thing. None when the error is about nothing in particular."""
    has_tool = bool(question.tool) and question.tool <= found
    if question.hosts:
        if hosts := hosts_in(text):
            return any(f".{a}".endswith(f".{b}") or f".{b}".endswith(f".{a}") for a in hosts for b in question.hosts)
        return has_tool or not question.service.isdisjoint(found)
    if question.names:
        return any(re.search(rf"(?i)(?<![a-z\d_]){re.escape(name)}(?![a-z\d_])", text) for name in question.names[:2])
    if question.ports & set(re.findall(r"\d+", text)):
        return True
    if question.ports and ports_in(text):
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
