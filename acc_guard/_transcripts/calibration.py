"""Learns the phrases by which one store's users correct an agent, from turns that a model or a person has judged.

The score after learning is cross-validated: each turn meets the cues that would have been chosen without its tenth of
the labels. A cue gets no credit for the turn that it was drawn from, nor for the two turns that it needed in order to
be kept. A cue with only just enough evidence is therefore kept, but shows no gain yet.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from secrets import token_hex
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._llm import Models
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json, digest
from acc_guard._records.turn import ACTIVE, CORRECTION, FORGOTTEN, REFUSED, WAITING, Cue, Turn
from acc_guard._transcripts import corrections, cue_choice, mining, reading, turns
from acc_guard._transcripts.cue_choice import Labels, choose, is_labelled
from acc_guard._transcripts.entries import Exchange, Listener
from acc_guard._transcripts.turns import MAX_WAITING

# Drawing exchanges at random, and having them labelled.


@dataclass
class Sample:
    exchanges: int = 0
    """All the exchanges that were read."""
    already_imported: int = 0
    """The exchanges from before an imported watermark. The other system has counted them, so none is drawn."""
    drawn: int = 0
    labelled: int = 0
    """The turns that a model labelled in this run."""
    unanswered: int = 0
    is_cut_short: bool = False
    turns: list[Turn] = field(default_factory=list)


def read_exchanges(named: Sequence[str], listener: Listener) -> Iterator[Exchange]:
    """Yield the transcripts' exchanges from their start."""
    for file in reading.find(named, listener):
        with reading.unless_named(file, named, listener):
            items = reading.messages(file, listener)
            yield from (item for item in items if isinstance(item, Exchange) and item.assistant_text)


def draw_sample(
    repository: Repository,
    agent: str,
    exchanges: Iterable[Exchange],
    size: int,
    *,
    models: Models | None,
    dry_run: bool,
) -> Sample:
    """Draw a sample. What an earlier one has left unlabelled counts towards ``size``. Then call ``turns.catch_up``."""
    sample, cues = Sample(), turns.active_cues(repository)
    earlier = {turn.id: turn for turn in turns.stored(repository) if turn.sampled}
    left = [turn for turn in earlier.values() if not is_labelled(turn)][:size]
    eligible = _not_imported(exchanges, mining.imported_until(repository.records), sample)
    chosen = _draw((each for each in eligible if each.id not in earlier), size - len(left))
    drawn = [_by_the_rules(exchange, agent, cues) for exchange in chosen]
    room = MAX_WAITING - len(turns.stored(repository, WAITING))
    for turn in (*left, *drawn):
        stored = turns.get(repository, turn.id)
        if stored and stored.status == FORGOTTEN:
            continue
        judged = replace(stored or turn, sampled=True)
        if models and not is_labelled(judged):
            opinion = mining.ask_opinion(models, judged.assistant_text, judged.user_text)
            sample.labelled += opinion is not None
            sample.unanswered += opinion is None
            judged = opinion.applied_to(judged) if opinion else judged
        if judged.status == WAITING and not stored and (room := room - 1) < 0:
            # One more would push out the oldest that waits, which may be a correction.
            sample.is_cut_short = True
            break
        if not dry_run:
            turns.keep(repository, judged)
        sample.drawn += turn.id not in earlier
        sample.turns.append(judged)
    return sample


def _not_imported(exchanges: Iterable[Exchange], since: datetime | None, sample: Sample) -> Iterator[Exchange]:
    for exchange in exchanges:
        sample.exchanges += 1
        if since and exchange.at and exchange.at <= since:
            sample.already_imported += 1
        else:
            yield exchange


def _draw(exchanges: Iterator[Exchange], size: int) -> list[Exchange]:
    """Draw in random order. Each id has one ticket, so a message in several copies of a file has one chance."""
    salt, winners = token_hex(), dict[str, Exchange]()
    for exchange in exchanges:
        winners.setdefault(digest(salt, exchange.id, length=24), exchange)
        if len(winners) > 2 * size:
            winners = dict(sorted(winners.items())[:size])
    return [winners[ticket] for ticket in sorted(winners)[:size]]


def _by_the_rules(exchange: Exchange, agent: str, cues: Collection[str]) -> Turn:
    """Judge a drawn turn. What ``mine`` would count is counted now, since it skips stored turns. All else waits."""
    judgement = corrections.judge(exchange.assistant_text, exchange.user_text, cues)
    status = CORRECTION if judgement.verdict == "correction" else WAITING
    return replace(turns.turn_of(exchange, agent), status=status, name=judgement.name)


# Precision and recall against the labels, with no credit to a cue for a turn that had a part in choosing it.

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

    def as_json(self) -> Json:
        return {"precision": self.precision, "recall": self.recall, **self._asdict()}


def current_score(labels: Labels, stored: Iterable[Cue], among: frozenset[int]) -> Score:
    """Score the rules with the cues that are stored now."""
    return _score(labels, _gained(labels, stored), among)


def cross_validated_score(labels: Labels, stored: Sequence[Cue], among: frozenset[int], now: datetime) -> Score:
    """Score by cross-validation: each turn meets the cues that are chosen without its tenth of the labels."""
    gained: set[int] = set()
    # Corrections are dealt out evenly, so that no fold takes away most of the evidence.
    dealt = sorted(labels.all, key=lambda n: (n in labels.corrections - labels.found, n))
    for fold in (frozenset(dealt[start::_FOLDS]) for start in range(_FOLDS)):
        gained |= fold & _gained(labels, choose(labels, labels.all - fold, stored, now))
    return _score(labels, gained, among)


def _gained(labels: Labels, cues: Iterable[Cue]) -> set[int]:
    active = (cue for cue in cues if cue.status == ACTIVE)
    return {n for cue in active for n in labels.apart_from(cue) if labels.turns[n].id not in cue.confirmed_by}


def _score(labels: Labels, gained: set[int], among: frozenset[int]) -> Score:
    flagged, true = (labels.found | gained) & among, labels.corrections & among
    return Score(len(flagged & true), len(flagged - true), len(true - flagged))


# One calibration: draw a sample, choose the cues, and say what they are worth.

ENOUGH_LABELS = 30
ENOUGH_CORRECTIONS = 10
_REFUSALS_SHOWN = 10


def calibrate(
    repository: Repository,
    agent: str,
    exchanges: Iterable[Exchange],
    size: int,
    *,
    models: Models | None,
    dry_run: bool,
) -> Json:
    """Return the figures, the caveats and the cues, as ``mine calibrate --json`` prints them."""
    sample = draw_sample(repository, agent, exchanges, size, models=models, dry_run=dry_run)
    every = {turn.id: turn for turn in (*turns.stored(repository), *sample.turns)}.values()
    labels, now, was = Labels(every), _clock.current.now(), {cue.id: cue for cue in cue_choice.stored(repository)}
    stored, unlabelled = list(was.values()), sum(turn.sampled and not is_labelled(turn) for turn in every)
    cues = choose(labels, labels.all, stored, now)
    at_random = frozenset(n for n in labels.all if labels.turns[n].sampled)
    scored = at_random if len(at_random) >= ENOUGH_LABELS else labels.all
    before = current_score(labels, stored, scored)
    changes = {cue.id for cue in cues if cue.status == ACTIVE} != {cue.id for cue in stored if cue.status == ACTIVE}
    # A new phrase that failed is not stored: more labels may speak for it.
    kept = sorted((cue for cue in cues if cue.id in was or cue.status == ACTIVE), key=lambda cue: cue.status != ACTIVE)
    refused = [cue for cue in cues if cue.id not in was and cue.status == REFUSED][:_REFUSALS_SHOWN]
    if not dry_run:
        for cue in kept:
            cue_choice.save(repository, cue, was.get(cue.id))
        _count_what_cues_find(repository)
        if sample.turns or changes:
            turns.catch_up(repository)
    counts = ("exchanges", "already_imported", "drawn", "labelled", "unanswered")
    caveats = _caveats(labels, scored, at_random, sample, unlabelled)
    return {
        "sample": {name: getattr(sample, name) for name in counts} | {"unlabelled": unlabelled},
        "labels": {"total": len(labels.all), "corrections": len(labels.corrections), "scored": len(scored)},
        "before": before.as_json(),
        "after": (cross_validated_score(labels, stored, scored, now) if changes else before).as_json(),
        "caveats": [{"code": code, "message": message} for code, message in caveats],
        "total": len(kept + refused),
        "cues": [cue_json(cue) | {"was": was[cue.id].status if cue.id in was else None} for cue in kept + refused],
    }


def cue_json(cue: Cue) -> Json:
    return {"id": cue.id, "phrase": cue.phrase, "status": cue.status, "reason": cue.reason}


def _count_what_cues_find(repository: Repository) -> None:
    """Count the waiting turns that a cue now finds. ``mine`` may have read past them, and would never do so."""
    phrases = turns.active_cues(repository)
    for turn in turns.stored(repository, WAITING) if phrases else ():
        judgement = corrections.judge(turn.assistant_text, turn.user_text, phrases)
        if turn.sampled and judgement.verdict == "correction":
            turns.settle(repository, replace(turn, status=CORRECTION, name=judgement.name))


def _caveats(
    labels: Labels, scored: frozenset[int], at_random: frozenset[int], sample: Sample, unlabelled: int
) -> Iterator[tuple[str, str]]:
    if len(scored) < ENOUGH_LABELS or len(scored & labels.corrections) < ENOUGH_CORRECTIONS:
        yield (
            "few_labels",
            f"There are too few labels for figures that mean much: it takes {ENOUGH_LABELS} turns, "
            f"with {ENOUGH_CORRECTIONS} corrections among them.",
        )
    if others := len(scored - at_random):
        yield (
            "biased",
            f"The figures are biased: the rules picked out {others} of the scored turns, and what they never notice "
            "is not among those. A random sample of your transcripts gives fair figures.",
        )
    if sample.is_cut_short:
        yield ("queue_full", "The sample is smaller than you asked for, since the queue for review is full.")
    if unlabelled:
        yield (
            "unfinished",
            f"The sample lacks {unlabelled} of its labels. Give them with `acc-guard mine review`, "
            "then run `acc-guard mine calibrate --sample 0`.",
        )
