"""The turns that a model or a person has judged, and what a phrase would change among them."""

from collections import defaultdict
from collections.abc import Iterable

from acc_guard._records.cue import Cue
from acc_guard._records.turn import CORRECTION, JUDGES, NO_CORRECTION, Turn
from acc_guard._transcripts.calibration import phrases
from acc_guard._transcripts.corrections import judge

MAX_LABELS = 2000
_SHORT = 40
"""A message up to this length may well be typed twice. A longer one that repeats was pasted."""


class Labels:
    """A turn is known by its place in ``turns``, where the oldest comes first."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        distinct = {_wording(turn): turn for turn in sorted(filter(is_labelled, turns), key=_age, reverse=True)}
        self.turns = list(distinct.values())[:MAX_LABELS][::-1]
        self.all = frozenset(range(len(self.turns)))
        self.corrections = frozenset(n for n in self.all if self.turns[n].status == CORRECTION)
        self.found = frozenset(n for n in self.all if self._is_found(n))
        """By the rules, with no cue."""
        self.proposers: defaultdict[str, list[int]] = defaultdict(list)
        """For each phrase, the missed corrections that suggest it."""
        for n in sorted(self.corrections - self.found):
            for phrase in phrases.proposed(self.turns[n].assistant_text, self.turns[n].user_text):
                self.proposers[phrase].append(n)
        self._texts = [phrases.normal(turn.user_text) for turn in self.turns]
        self._letters = [_letters(text) for text in self._texts]
        self._gains: dict[str, frozenset[int]] = {}

    def gained(self, phrase: str) -> frozenset[int]:
        """The turns that count as corrections with this cue and not without, rightly or wrongly."""
        if phrase not in self._gains:
            letters = _letters(phrase)
            likely = (n for n in self.all - self.found if letters in self._letters[n])
            self._gains[phrase] = frozenset(n for n in likely if self._is_found(n, phrase))
        return self._gains[phrase]

    def apart_from(self, cue: Cue) -> frozenset[int]:
        """Those of them that it was not drawn from."""
        example = phrases.normal(cue.example)
        return frozenset(
            n
            for n in self.gained(cue.phrase)
            if self.turns[n].id not in cue.drawn_from and not (example and self._texts[n].startswith(example))
        )

    def _is_found(self, n: int, *cues: str) -> bool:
        return judge(self.turns[n].assistant_text, self.turns[n].user_text, cues).verdict == "correction"


def is_labelled(turn: Turn) -> bool:
    return turn.judge in JUDGES[1:] and turn.status in (CORRECTION, NO_CORRECTION)


def _age(turn: Turn) -> tuple[object, ...]:
    return turn.at, turn.line, turn.id


def _wording(turn: Turn) -> str:
    text = phrases.normal(turn.user_text)
    return text if len(text) > _SHORT else turn.id


def _letters(text: str) -> str:
    """For a quick first look, which must pass all that the detector would."""
    return "".join(filter(str.isalnum, text))
