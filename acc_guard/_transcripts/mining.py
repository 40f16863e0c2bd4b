"""Finding users' corrections in what is new in transcripts."""

import heapq
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._errors import InputError, RecordError
from acc_guard._llm import Models
from acc_guard._patterns.repository import Repository
from acc_guard._records.turn import CORRECTION, WAITING, Turn
from acc_guard._transcripts import asking, corrections, heard, marks, reading, turns
from acc_guard._transcripts.entries import Exchange
from acc_guard._transcripts.openclaw_agents import own_transcripts
from acc_guard._transcripts.reading.refusals import Unreadable

MAX_UNCONFIRMED = 500
_MAX_NAMED = 5


@dataclass
class Mined:
    files: int = 0
    exchanges: int = 0
    """Those that were judged."""
    corrections: int = 0
    """Those that are new, as are the ``doubtful`` and the ``dismissed``."""
    doubtful: int = 0
    dismissed: int = 0
    """Candidates in which a model saw no correction."""
    unanswered: int = 0
    """Candidates that the rules decided because every model failed."""
    already_imported: int = 0
    """Exchanges from before an imported watermark."""
    waiting: int = 0
    """All that wait for review, from earlier runs too."""
    dropped: int = 0
    complete: bool = True
    """False when the limit stopped the run."""
    by_name: dict[str, int] = field(default_factory=dict)


def default_paths(settings: Settings, places: Places) -> list[str]:
    """``mining.paths``, else the transcripts of the OpenClaw agent whose workspace this is. Empty if there are none."""
    if settings.mining.paths:
        return [str(places.workspace / os.path.expanduser(path)) for path in settings.mining.paths]  # noqa: PTH111
    return own_transcripts(places)


def mine(
    repository: Repository,
    places: Places,
    paths: Sequence[str],
    *,
    models: Models | None,
    listener: reading.Listener,
    full: bool = False,
    limit: int | None = None,
    pending: Callable[[Iterable[Turn]], None] | None = None,
) -> Mined:
    """``pending`` is given all that waits, and the latest corrections that only the rules have judged.

    A path that was named and is missing or cannot be read raises InputError, once the others have been mined.
    """
    refusals: list[InputError] = []
    files = reading.find(paths, listener, refusals.append)
    run = _Run(repository, places.agent, models, listener, limit)
    if full:
        marks.start_over(repository.records, files)
    unreadable = Unreadable(paths, listener)
    for file in files:
        try:
            run.read(file)
        except InputError as error:
            if not unreadable.pass_over(file, error):
                refusals.append(error)
        if not run.mined.complete:
            break
    turns.catch_up(repository)
    waiting = turns.stored(repository, WAITING)
    if pending:
        pending(sorted([*waiting, *_unconfirmed(repository)], key=_age))
    if refusals:
        raise _as_one(refusals)
    return replace(run.mined, waiting=len(waiting))


def _unconfirmed(repository: Repository) -> list[Turn]:
    sure = (turn for turn in turns.scan(repository) if turn.status == CORRECTION and turn.judge == "rules")
    return heapq.nlargest(MAX_UNCONFIRMED, sure, key=_age)


def _age(turn: Turn) -> tuple[datetime, str]:
    return turn.at, turn.id


def _as_one(errors: list[InputError]) -> InputError:
    more = len(errors) - _MAX_NAMED
    return InputError("; ".join(map(str, errors[:_MAX_NAMED])) + (f"; and {more:,} more" if more > 0 else ""))


class _Run:
    def __init__(
        self, repository: Repository, agent: str, models: Models | None, listener: reading.Listener, limit: int | None
    ) -> None:
        self._repository, self._agent, self._models, self._listener, self._limit = (
            repository,
            agent,
            models,
            listener,
            limit,
        )
        self._cues, self._since = tuple(turns.active_cues(repository)), marks.since(repository.records)
        self.mined = Mined()

    def read(self, file: Path) -> None:
        place = marks.Place(self._repository.records, file)
        for item in reading.exchanges(file, self._listener, place.mark):
            if not isinstance(item, Exchange):
                place.reached(item)
                continue
            if self._since and item.at and item.at <= self._since and not place.sweep:
                self.mined.already_imported += 1
            elif not place.was_handled(item.id):
                if self.mined.exchanges == self._limit:
                    self.mined.complete = False
                    break
                self._judge(item)
            if self._limit:
                place.passed(item.id)
        self.mined.files += 1
        (place.finish if self.mined.complete else place.stop)()

    def _judge(self, exchange: Exchange) -> None:
        self.mined.exchanges += 1
        judgement = corrections.judge(exchange.assistant_text, exchange.user_text, self._cues)
        if judgement.verdict == "none":
            return
        turn = heard.identified(self._repository, turns.turn_of(exchange, self._agent))
        known = turns.get(self._repository, turn.id)
        if known and known.judge != "rules":
            return
        turn = self._asked(replace(turn, status=turns.STATUS_OF[judgement.verdict], name=judgement.name or ""))
        try:
            turn, is_news, dropped = turns.keep(self._repository, turn)
        except RecordError as error:
            self._listener.passed_over(Path(exchange.file), f"line {exchange.line}", str(error))
            return
        self.mined.dropped += dropped
        if is_news and not (known and known.status == turn.status):
            self._note(turn)

    def _asked(self, turn: Turn) -> Turn:
        if not self._models:
            return turn
        opinion = asking.opinion(self._models, turn.assistant_text, turn.user_text)
        if opinion is None:
            self.mined.unanswered += 1
            return turn
        return opinion.applied_to(turn)

    def _note(self, turn: Turn) -> None:
        if turn.status == CORRECTION:
            self.mined.corrections += 1
            self.mined.by_name[turn.name] = self.mined.by_name.get(turn.name, 0) + 1
        elif turn.status == WAITING:
            self.mined.doubtful += 1
        else:
            self.mined.dismissed += 1
