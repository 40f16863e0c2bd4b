"""Advice that another note takes back."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from acc_guard._workspace.evidence import cues
from acc_guard._workspace.evidence.pieces import Passage, Piece
from acc_guard._workspace.evidence.words import words

_ALIKE = 0.75
_DATE = re.compile(r"(?<!\d)(20\d\d)[-_/]?(0[1-9]|1[0-2])[-_/]?([0-3]\d)(?!\d)")
_CLAUSE_END = re.compile(r"(?i)[,;:] |[，；：。—–→()]|->|=>| - |\b(?:but|so|because|though)\b|但是?")
_AND = re.compile(r"(?i)\b(?:and|then|or)\b|然后|并且")
# "Still fails" follows what was tried, where "did not help" has it as its subject.
_OUTCOME = re.compile(r"(?i)still|same|came back|gave up|仍然|还是")
_CONDITION = re.compile(r"(?i)\b(?:without|before|unless|until|while)\b")
_FILLER = """
    try tried trying again today yesterday also just even all either really actually simply time now here anymore
    earlier old advice tip note update correction fix fixed solution workaround suggested notes use using used run ran
    running turn turned turning switch please ever doing done bother up out alone itself help helps suggest
"""
_NO_ACTION = frozenset(words(_FILLER))
_SYNONYMS = {
    word: words(group)[0]
    for group in (
        "delete remove clear wipe purge rm erase clean",
        "folder directory dir",
        "restart reboot bounce",
        "raise increase bump",
        "lower reduce decrease",
        "upgrade updating",
    )
    for word in words(group)
}


class Written(NamedTuple):
    """When and where a passage was written."""

    day: str
    """As its headings or its file's name state it, or ""."""
    modified: int
    file: str
    line: int

    def outlasts(self, retraction: "Written") -> bool:
        """Whether it is surely no older. Any edit moves a file's time, so that does not count against a stated day."""
        if bool(self.day) != bool(retraction.day):
            return False
        if self.day != retraction.day:
            return self.day > retraction.day
        return self.line >= retraction.line if self.file == retraction.file else self.modified > retraction.modified


def day_of(file: str, passage: Passage) -> str:
    days = _DATE.findall(f"{file} {passage.context}")
    return "".join(days[-1]) if days else ""


def rejected(passage: Passage) -> list[list[str]]:
    """The words of each action that it speaks against."""
    found: list[set[str]] = []
    before: list[str] = []
    for clause in (clause for piece in passage.pieces for clause in _CLAUSE_END.split(piece.text)):
        if cue := cues.NO_FIX.search(clause):
            last = next(filter(_action, reversed(before)), "")
            own = clause[: cue.start()]
            tried = [own] if _action(own) and not _OUTCOME.match(cue[0]) else [own, last]
            tried += re.findall(r"(?i)^\w* (?:to|from) (.+)", clause[cue.end() :])
        elif cue := cues.PROHIBITION.search(clause):
            own, last = clause[cue.end() :], next(filter(_action, reversed(before)), "")
            tried = [] if _CONDITION.search(own) else [own if _action(own) else last]
        else:
            before.append(clause)
            continue
        found += (action for text in tried for action in _steps(text))
        before = []
    return [list(action) for action in sorted({tuple(sorted(action)) for action in found})]


def steps_of(fixes: list[Piece], error: set[str]) -> list[set[str]]:
    """The words of each action that they advise. ``error`` has the error's words, which name none."""
    clauses = (clause for piece in fixes for clause in _CLAUSE_END.split(piece.text))
    advised = (clause for clause in clauses if not cues.PROHIBITION.search(clause))
    return [step for clause in advised for step in _steps(clause) if _is_more_than(error, step)]


def takes_back(actions: Iterable[Iterable[str]], steps: list[set[str]], error: set[str]) -> bool:
    """Whether one of the rejected actions is one of the steps."""
    return any(
        _is_same(action, step) and _is_more_than(error, action) for action in map(set, actions) for step in steps
    )


def _is_more_than(error: set[str], action: set[str]) -> bool:
    return not action <= {_SYNONYMS.get(word, word) for word in error}


def _is_same(action: set[str], step: set[str]) -> bool:
    """Either may say more. But "install yaml" is not "install pyyaml", nor "restart" every restart of something."""
    shared = len(action & step)
    return action <= step or (step <= action and shared > 1) or 2 * shared >= _ALIKE * (len(action) + len(step))


def _steps(text: str) -> Iterator[set[str]]:
    return filter(None, map(_action, {text, *_AND.split(text)}))


def _action(text: str) -> set[str]:
    # "Stopping" and "pinned" have doubled a letter.
    plain = re.sub(r"\b(\w{2,20}([gmnpt]))\2(?:ing|ed)\b", r"\1", text)
    return {_SYNONYMS.get(word, word) for word in words(plain) if word not in _NO_ACTION}
