"""One calibration: draw a sample, choose the cues, and say what they are worth."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._llm import Models
from acc_guard._patterns.repository import Repository
from acc_guard._records.cue import ACTIVE, REFUSED, Cue
from acc_guard._records.turn import CORRECTION, WAITING
from acc_guard._transcripts import corrections, turns
from acc_guard._transcripts.calibration import cues, sampling, scoring
from acc_guard._transcripts.calibration.choosing import Fate, choose
from acc_guard._transcripts.calibration.labels import Labels, is_labelled
from acc_guard._transcripts.entries import Exchange

ENOUGH_LABELS = 30
ENOUGH_CORRECTIONS = 10
_REFUSALS_SHOWN = 10


class Caveat(NamedTuple):
    code: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Calibrated:
    sample: sampling.Sample
    unlabelled: int
    """The turns of this and earlier samples that nobody has judged yet."""
    labels: int
    corrections: int
    scored: int
    before: scoring.Score
    after: scoring.Score
    caveats: list[Caveat]
    fates: list[Fate]
    was: dict[str, Cue]
    """The cues that were stored before, by id."""


def calibrate(
    repository: Repository,
    agent: str,
    exchanges: Iterable[Exchange],
    size: int,
    *,
    models: Models | None,
    dry_run: bool,
) -> Calibrated:
    sample = sampling.take(repository, agent, exchanges, size, models=models, dry_run=dry_run)
    every = {turn.id: turn for turn in (*turns.stored(repository), *sample.turns)}.values()
    labels, now, was = Labels(every), _clock.current.now(), {cue.id: cue for cue in cues.stored(repository)}
    stored, unlabelled = list(was.values()), sum(turn.sampled and not is_labelled(turn) for turn in every)
    fates = choose(labels, labels.all, stored, now)
    at_random = frozenset(n for n in labels.all if labels.turns[n].sampled)
    scored = at_random if len(at_random) >= ENOUGH_LABELS else labels.all
    before = scoring.as_it_is(labels, stored, scored)
    changes = any((fate.cue.status == ACTIVE) != _is_active(was.get(fate.cue.id)) for fate in fates)
    if not dry_run:
        for fate in fates:
            # A new phrase that failed is not stored: more labels may speak for it.
            if fate.cue.id in was or fate.cue.status == ACTIVE:
                cues.save(repository, fate.cue, was.get(fate.cue.id))
        _count_what_cues_find(repository)
        if sample.turns or changes:
            turns.catch_up(repository)
    return Calibrated(
        sample=sample,
        unlabelled=unlabelled,
        labels=len(labels.all),
        corrections=len(labels.corrections),
        scored=len(scored),
        before=before,
        after=scoring.after_choosing(labels, stored, scored, now) if changes else before,
        caveats=[*_on_the_figures(labels, scored, at_random), *_on_the_sample(sample, unlabelled)],
        fates=_worth_showing(fates, was),
        was=was,
    )


def _is_active(cue: Cue | None) -> bool:
    return cue is not None and cue.status == ACTIVE


def _count_what_cues_find(repository: Repository) -> None:
    """``mine`` may have read past a turn that a sample has put in the queue, and would then never count it."""
    phrases = turns.active_cues(repository)
    for turn in turns.stored(repository, WAITING) if phrases else ():
        judgement = corrections.judge(turn.assistant_text, turn.user_text, phrases)
        if turn.sampled and judgement.verdict == "correction":
            turns.settle(repository, replace(turn, status=CORRECTION, name=judgement.name))


def _on_the_figures(labels: Labels, scored: frozenset[int], at_random: frozenset[int]) -> Iterator[Caveat]:
    if len(scored) < ENOUGH_LABELS or len(scored & labels.corrections) < ENOUGH_CORRECTIONS:
        yield Caveat(
            "few_labels",
            f"There are too few labels for figures that mean much: it takes {ENOUGH_LABELS} turns, "
            f"with {ENOUGH_CORRECTIONS} corrections among them.",
        )
    if others := len(scored - at_random):
        yield Caveat(
            "biased",
            f"The figures are biased: the rules picked out {others} of the scored turns, and what they never notice "
            "is not among those. A random sample of your transcripts gives fair figures.",
        )


def _on_the_sample(sample: sampling.Sample, unlabelled: int) -> Iterator[Caveat]:
    if sample.is_cut_short:
        yield Caveat("queue_full", "The sample is smaller than you asked for, since the queue for review is full.")
    if unlabelled:
        yield Caveat(
            "unfinished",
            f"The sample lacks {unlabelled} of its labels. Give them with `acc-guard mine review`, "
            "then run `acc-guard mine calibrate --sample 0`.",
        )


def _worth_showing(fates: list[Fate], was: dict[str, Cue]) -> list[Fate]:
    """Of the new phrases that failed, the refused ones that came nearest. The others only repeat a cue."""
    ours = [fate for fate in fates if fate.cue.id in was or fate.cue.status == ACTIVE]
    refused = [fate for fate in fates if fate.cue.id not in was and fate.cue.status == REFUSED]
    return [*sorted(ours, key=lambda fate: fate.cue.status != ACTIVE), *refused[:_REFUSALS_SHOWN]]
