"""Deciding each cue's fate from a set of labelled turns. It stores nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from acc_guard._records.cue import ACTIVE, CANDIDATE, DROPPED, REFUSED, Cue
from acc_guard._transcripts.calibration import phrases
from acc_guard._transcripts.calibration.cues import new_cue
from acc_guard._transcripts.calibration.labels import Labels

MAX_ACTIVE = 50
MIN_HELPS = 2
"""Among the hundreds of phrases that are tried, several recur once by chance."""
_HELPS_PER_MISFIRE = 3


class Fate(NamedTuple):
    cue: Cue
    helps: frozenset[int]
    """The corrections that the rules miss and it finds, without those that it was drawn from."""
    misfires: frozenset[int]


def choose(labels: Labels, among: frozenset[int], stored: Iterable[Cue], now: datetime) -> list[Fate]:
    """The fates of the stored cues that are in use or on trial, and of the new phrases that recur."""
    stored = list(stored)
    in_play = [cue for cue in stored if cue.status in (ACTIVE, CANDIDATE)]
    new = _proposals(labels, among, stored, now)
    fates: list[Fate] = []
    covered: set[int] = set()
    for fate in sorted((_tried(cue, labels, among) for cue in (*in_play, *new)), key=_rank):
        fresh = sorted(fate.helps - covered)
        status, reason = _decision(fate, len(fresh))
        cue = replace(fate.cue, status=status, reason=reason)
        if status == ACTIVE:
            covered |= labels.gained(cue.phrase)
            if fate.cue.status != ACTIVE:
                cue = replace(cue, confirmed_by=tuple(labels.turns[n].id for n in fresh[:MIN_HELPS]))
        fates.append(fate._replace(cue=cue))
    return _capped(fates)


def _proposals(labels: Labels, among: frozenset[int], stored: list[Cue], now: datetime) -> Iterator[Cue]:
    known = {cue.phrase for cue in stored}
    # Or a dropped cue would come back with a word more or less.
    spent = {n for cue in stored if cue.status == DROPPED for n in labels.gained(cue.phrase)}
    for phrase, proposers in labels.proposers.items():
        origins = [n for n in proposers if n in among and n not in spent]
        if len(origins) > MIN_HELPS and phrase not in known:
            yield new_cue(phrase, now, drawn_from=(labels.turns[origins[0]].id,))


def _tried(cue: Cue, labels: Labels, among: frozenset[int]) -> Fate:
    helps = labels.apart_from(cue) & among & labels.corrections
    return Fate(cue, helps, (labels.gained(cue.phrase) & among) - labels.corrections)


def _rank(fate: Fate) -> tuple[object, ...]:
    """Between equals, about two words: one alone has too many uses, and four are seldom typed again."""
    phrase = fate.cue.phrase
    words = len(phrase.split()) if phrase.isascii() else len(phrase) / 2
    worth = len(fate.helps) - _HELPS_PER_MISFIRE * len(fate.misfires)
    return fate.cue.status != ACTIVE, -worth, abs(words - 2), -len(phrase), phrase


def _decision(fate: Fate, fresh: int) -> tuple[str, str]:
    is_active, helps, misfires = fate.cue.status == ACTIVE, len(fate.helps), len(fate.misfires)
    record = f"it finds {helps} more correction{'s' * (helps != 1)} and misfires on {misfires}"
    if fault := phrases.fault_of(fate.cue.phrase):
        return DROPPED if is_active else REFUSED, fault
    if helps < _HELPS_PER_MISFIRE * misfires:
        return DROPPED if is_active else REFUSED, record
    if is_active or fresh >= MIN_HELPS:
        return ACTIVE, record
    if helps >= MIN_HELPS:
        return CANDIDATE, "another cue finds the same corrections"
    return CANDIDATE, f"{record}; it needs {MIN_HELPS} that it was not drawn from"


def _capped(fates: list[Fate]) -> list[Fate]:
    active = sorted((fate for fate in fates if fate.cue.status == ACTIVE), key=lambda fate: -len(fate.helps))
    surplus = {fate.cue.id for fate in active[MAX_ACTIVE:]}
    reason = f"{MAX_ACTIVE} cues that help as much or more are active, which is the limit"
    return [
        fate._replace(cue=replace(fate.cue, status=CANDIDATE, reason=reason)) if fate.cue.id in surplus else fate
        for fate in fates
    ]
