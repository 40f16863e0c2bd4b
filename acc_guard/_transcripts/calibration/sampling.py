"""Drawing exchanges at random, and having them labelled."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from secrets import token_hex

from acc_guard._errors import InputError
from acc_guard._llm import Models
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.turn import CORRECTION, FORGOTTEN, WAITING, Turn
from acc_guard._transcripts import asking, corrections, marks, reading, turns
from acc_guard._transcripts.calibration.labels import is_labelled
from acc_guard._transcripts.entries import Exchange
from acc_guard._transcripts.reading.refusals import Unreadable
from acc_guard._transcripts.waiting import MAX_WAITING


@dataclass
class Sample:
    exchanges: int = 0
    """All that were read."""
    already_imported: int = 0
    """Those from before an imported watermark. The other system has counted them, so they are not drawn."""
    drawn: int = 0
    labelled: int = 0
    """By a model, in this run."""
    unanswered: int = 0
    is_cut_short: bool = False
    turns: list[Turn] = field(default_factory=list)


def read(files: Iterable[Path], named: Iterable[str], listener: reading.Listener) -> Iterator[Exchange]:
    """From their start, with no watermark. Only a file that was ``named`` has to be readable."""
    unreadable = Unreadable(named, listener)
    for file in files:
        try:
            yield from (item for item in reading.exchanges(file, listener) if isinstance(item, Exchange))
        except InputError as error:
            if not unreadable.pass_over(file, error):
                raise


def take(
    repository: Repository,
    agent: str,
    exchanges: Iterable[Exchange],
    size: int,
    *,
    models: Models | None,
    dry_run: bool,
) -> Sample:
    """What an earlier sample has left unlabelled counts towards ``size``. Afterwards, call ``turns.catch_up``."""
    sample, cues = Sample(), turns.active_cues(repository)
    earlier = {turn.id: turn for turn in turns.stored(repository) if turn.sampled}
    left = [turn for turn in earlier.values() if not is_labelled(turn)][:size]
    eligible = (
        each for each in _not_imported(exchanges, marks.since(repository.records), sample) if each.id not in earlier
    )
    drawn = _draw(eligible, size - len(left), lambda exchange: _by_the_rules(exchange, agent, cues))
    room = MAX_WAITING - len(turns.stored(repository, WAITING))
    for turn in (*left, *drawn):
        stored = turns.get(repository, turn.id)
        if stored and stored.status == FORGOTTEN:
            continue
        judged = replace(stored or turn, sampled=True)
        if models and not is_labelled(judged):
            opinion = asking.opinion(models, judged.assistant_text, judged.user_text)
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


def _draw(exchanges: Iterator[Exchange], size: int, shorten: Callable[[Exchange], Turn]) -> list[Turn]:
    """In random order. Each id has one ticket, so a message that lies in several copies of a file has one chance."""
    salt = token_hex()
    tickets: list[str] = []
    winners: dict[str, Turn] = {}
    for exchange in exchanges:
        ticket = digest(salt, exchange.id, length=24)
        if ticket in winners or (len(tickets) == size and (not size or ticket < tickets[0])):
            continue
        winners[ticket] = shorten(exchange)
        heapq.heappush(tickets, ticket)
        if len(tickets) > size:
            del winners[heapq.heappop(tickets)]
    return [winners[ticket] for ticket in sorted(tickets)]


def _by_the_rules(exchange: Exchange, agent: str, cues: Collection[str]) -> Turn:
    """What ``mine`` would count is counted now, since it passes over a turn that is stored. All else waits."""
    judgement = corrections.judge(exchange.assistant_text, exchange.user_text, cues)
    status = CORRECTION if judgement.verdict == "correction" else WAITING
    return replace(turns.turn_of(exchange, agent), status=status, name=judgement.name)
