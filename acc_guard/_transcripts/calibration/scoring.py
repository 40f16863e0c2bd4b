"""Precision and recall against the labels, with no credit to a cue for a turn that had a part in choosing it."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from acc_guard._records.cue import ACTIVE, Cue
from acc_guard._transcripts.calibration.choosing import choose
from acc_guard._transcripts.calibration.labels import Labels

_FOLDS = 10


class Score(NamedTuple):
    found: int
    false_alarms: int
    missed: int

    @property
    def precision(self) -> float | None:
        return self.found / (self.found + self.false_alarms) if self.found + self.false_alarms else None

    @property
    def recall(self) -> float | None:
        return self.found / (self.found + self.missed) if self.found + self.missed else None


def as_it_is(labels: Labels, stored: Iterable[Cue], among: frozenset[int]) -> Score:
    return _score(labels, _gained(labels, stored), among)


def after_choosing(labels: Labels, stored: Sequence[Cue], among: frozenset[int], now: datetime) -> Score:
    """By cross-validation: each turn meets the cues that would have been chosen without its tenth of the labels."""
    gained: set[int] = set()
    # Corrections are dealt out evenly, so that no fold takes away most of the evidence.
    dealt = sorted(labels.all, key=lambda n: (n in labels.corrections - labels.found, n))
    for fold in (frozenset(dealt[start::_FOLDS]) for start in range(_FOLDS)):
        gained |= fold & _gained(labels, (fate.cue for fate in choose(labels, labels.all - fold, stored, now)))
    return _score(labels, gained, among)


def _gained(labels: Labels, cues: Iterable[Cue]) -> set[int]:
    active = (cue for cue in cues if cue.status == ACTIVE)
    return {n for cue in active for n in labels.apart_from(cue) if labels.turns[n].id not in cue.confirmed_by}


def _score(labels: Labels, gained: set[int], among: frozenset[int]) -> Score:
    flagged, true = (labels.found | gained) & among, labels.corrections & among
    return Score(len(flagged & true), len(flagged - true), len(true - flagged))
