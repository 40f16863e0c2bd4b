"""Finds users' corrections in what is new in transcripts, by the rules and, where there is one, by a model."""

import heapq
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._failures import escape
from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._llm import Models
from acc_guard._memory import tables
from acc_guard._memory.opening import open_for_intake, replica_at
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json, digest
from acc_guard._records.errors import ConfigError, InputError, RecordError, StoreError
from acc_guard._records.turn import CORRECTION, NO_CORRECTION, QUEUE, WAITING, MiningResult, Turn
from acc_guard._store.base import Store
from acc_guard._transcripts import corrections, reading, turns
from acc_guard._transcripts.entries import Checkpoint, Exchange, Listener
from acc_guard._transcripts.openclaw_files import own_transcripts

# How far each transcript has been mined. All of it may be lost, at no cost but reading again.

_MARKS = tables.LOCAL + "mining/mark/"
_STOPS = tables.LOCAL + "mining/stop/"


def imported_until(store: Store) -> datetime | None:
    """Return the time up to which an imported system had mined, if there is one."""
    with suppress(KeyError, TypeError, ValueError):
        at = datetime.fromisoformat(_read(store, tables.MINED_UNTIL)["at"])
        return at if at.tzinfo else at.replace(tzinfo=UTC)
    return None


def _start_over(store: Store, files: Iterable[Path]) -> None:
    """Have these files read from their start, by this run or by those that go on from it."""
    sweep = {"sweep": os.urandom(6).hex()}
    for file in files:
        store.update(_stop_of(file), lambda _: sweep)


class _Progress:
    """Holds the miner's place in one file: the reader's marks, and the exchanges that were handled beyond them."""

    def __init__(self, store: Store, file: Path) -> None:
        self._store, self._key = store, _stop_of(file)
        self._stop = _read(store, self._key)
        self.sweep: str | None = self._stop.get("sweep")
        """Set while a reading from the start is under way. Only the marks that it has made hold then."""
        self._handled = set(self._stop.get("handled", ()))
        self._since_mark: list[str] = []

    def mark(self, key: str) -> Json | None:
        stored = _read(self._store, _mark_of(key))
        return stored.get("mark") if self.sweep in (None, stored.get("sweep")) else None

    def reached(self, point: Checkpoint) -> None:
        with suppress(RecordError):
            self._store.update(_mark_of(point.key), lambda _: {"mark": point.mark, "sweep": self.sweep})
        if point.is_position:
            self._since_mark.clear()

    def was_handled(self, id_: str) -> bool:
        return id_ in self._handled

    def passed(self, id_: str) -> None:
        self._since_mark.append(id_)

    def stop(self) -> None:
        """Record that the run ends within the file, maybe far from a mark: a JSON document has one only at its end."""
        self._store.update(self._key, lambda _: {"sweep": self.sweep, "handled": self._since_mark})

    def finish(self) -> None:
        if self._stop:
            self._store.update(self._key, lambda stored: None if stored == self._stop else stored)


def _mark_of(key: str) -> str:
    return _MARKS + digest(key, length=24)


def _stop_of(file: Path) -> str:
    return _STOPS + digest(os.path.realpath(file), length=24)


def _read(store: Store, key: str) -> Json:
    with suppress(RecordError):
        return store.get(key) or {}
    return {}


# A model's opinion of one exchange.

SCHEMA = "correction-reply"

_MAX_TEXT = 2000
_MAX_MITIGATION = 200
_QUESTION = """\
Does the user correct the assistant: say that it was wrong, misunderstood, left something out or confused them, or \
that its work still fails? A new request, an answer to its question, a change of mind and praise are no corrections.
The kinds of mistake:
{names}

Write a JSON object with the keys "is_correction" (true or false), "name" (the kind) and "mitigation" (what the \
assistant should do next time). Output only JSON."""


@dataclass(frozen=True, slots=True)
class Opinion:
    is_correction: bool
    name: str = ""
    """For a correction, this is one of ``corrections.NAMES``."""
    mitigation: str = ""
    """One short line, redacted and escaped, since it may reach a briefing."""

    def applied_to(self, turn: Turn) -> Turn:
        if not self.is_correction:
            return replace(turn, status=NO_CORRECTION, judge="model")
        return replace(turn, status=CORRECTION, judge="model", name=self.name or turn.name, mitigation=self.mitigation)


def ask_opinion(models: Models, assistant_text: str, user_text: str) -> Opinion | None:
    """Ask a model whether the user corrects the assistant. Return None if no model gave a usable reply."""
    names = "\n".join(f"- {name}: {meaning}" for name, meaning in corrections.NAMES.items())
    texts = {
        "The assistant said": redact(assistant_text, limit=_MAX_TEXT),
        "The user replied": redact(user_text, limit=_MAX_TEXT),
    }
    reply = models.ask(_QUESTION.format(names=names), SCHEMA, texts)
    if reply is None:
        return None
    if not reply["is_correction"]:
        return Opinion(False)
    return Opinion(True, reply["name"], escape.line(redact(reply.get("mitigation") or ""), _MAX_MITIGATION))


# One run over the transcripts.

MAX_UNCONFIRMED = 500
_MAX_NAMED = 5


@dataclass
class Mined:
    files: int = 0
    exchanges: int = 0
    """The exchanges that were judged."""
    corrections: int = 0
    """The new corrections. ``doubtful`` and ``dismissed`` also count only what is new."""
    doubtful: int = 0
    dismissed: int = 0
    """Candidates in which a model saw no correction."""
    unanswered: int = 0
    """Candidates that the rules decided because every model failed."""
    already_imported: int = 0
    """Exchanges from before an imported watermark."""
    waiting: int = 0
    """The turns in the review queue, from earlier runs too."""
    dropped: int = 0
    complete: bool = True
    """False when the limit stopped the run."""
    by_name: dict[str, int] = field(default_factory=dict)


def default_paths(settings: Settings, places: Places) -> list[str]:
    """Return ``mining.paths``, or else the transcripts of the OpenClaw agent whose workspace this is, if any."""
    if settings.mining.paths:
        return [str(places.workspace / os.path.expanduser(path)) for path in settings.mining.paths]  # noqa: PTH111
    return own_transcripts(places)


def mine(
    repository: Repository,
    places: Places,
    paths: Sequence[str],
    *,
    models: Models | None,
    listener: Listener,
    full: bool = False,
    limit: int | None = None,
    pending: Callable[[Iterable[Turn]], None] | None = None,
) -> Mined:
    """Mine the paths. ``pending`` gets all that waits, and the latest corrections that only the rules have judged.

    A path that was named and is missing or cannot be read raises InputError, once the others have been mined.
    """
    refusals: list[InputError] = []
    files = reading.find(paths, listener, refusals.append)
    run = _Run(repository, places.agent, models, listener, limit)
    if full:
        _start_over(repository.records, files)
    for file in files:
        try:
            with reading.unless_named(file, paths, listener):
                run.read(file)
        except InputError as error:
            refusals.append(error)
        if not run.mined.complete:
            break
    turns.catch_up(repository)
    waiting = turns.stored(repository, WAITING)
    if pending:
        sure = (turn for turn in turns.scan(repository) if turn.status == CORRECTION and turn.judge == "rules")
        pending(sorted([*waiting, *heapq.nlargest(MAX_UNCONFIRMED, sure, key=turns.age)], key=turns.age))
    if refusals:
        more = len(refusals) - _MAX_NAMED
        raise InputError("; ".join(map(str, refusals[:_MAX_NAMED])) + (f"; and {more:,} more" if more > 0 else ""))
    return replace(run.mined, waiting=min(len(waiting), QUEUE))


class _Run:
    def __init__(
        self, repository: Repository, agent: str, models: Models | None, listener: Listener, limit: int | None
    ) -> None:
        self._repository, self._agent, self._models = repository, agent, models
        self._listener, self._limit = listener, limit
        self._cues, self._since = tuple(turns.active_cues(repository)), imported_until(repository.records)
        self.mined = Mined()

    def read(self, file: Path) -> None:
        progress = _Progress(self._repository.records, file)
        for item in reading.messages(file, self._listener, progress.mark):
            if not isinstance(item, Exchange):
                progress.reached(item)
                continue
            if self._since and item.at and item.at <= self._since and not progress.sweep:
                self.mined.already_imported += bool(item.assistant_text)
            elif not progress.was_handled(item.id):
                if item.assistant_text and self.mined.exchanges == self._limit:
                    self.mined.complete = False
                    break
                self._judge(item)
            if self._limit:
                progress.passed(item.id)
        self.mined.files += 1
        (progress.finish if self.mined.complete else progress.stop)()

    def _judge(self, exchange: Exchange) -> None:
        with suppress(RecordError):  # A damaged instruction is left as it is.
            turns.note_standing(self._repository, exchange, self._agent)
        if not exchange.assistant_text:
            return
        self.mined.exchanges += 1
        judgement = corrections.judge(exchange.assistant_text, exchange.user_text, self._cues)
        if judgement.verdict == "none":
            return
        turn = turns.identified(self._repository, turns.turn_of(exchange, self._agent))
        known = turns.get(self._repository, turn.id)
        if known and known.judge != "rules":
            return
        turn = replace(turn, status=turns.STATUS_OF[judgement.verdict], name=judgement.name)
        if self._models:
            opinion = ask_opinion(self._models, turn.assistant_text, turn.user_text)
            self.mined.unanswered += opinion is None
            turn = opinion.applied_to(turn) if opinion else turn
        try:
            turn, is_new_verdict, dropped = turns.keep(self._repository, turn)
        except RecordError as error:
            self._listener.passed_over(Path(exchange.file), f"line {exchange.line}", str(error))
            return
        self.mined.dropped += dropped
        if not is_new_verdict or (known and known.status == turn.status):
            return
        if turn.status == CORRECTION:
            self.mined.corrections += 1
            self.mined.by_name[turn.name] = self.mined.by_name.get(turn.name, 0) + 1
        elif turn.status == WAITING:
            self.mined.doubtful += 1
        else:
            self.mined.dismissed += 1


# The same run, as ``Guard`` offers it to Python code.

_MAX_WARNINGS = 10


def mine_for_guard(
    places: Places, settings: Settings, models: Models, paths: object, *, full: object, limit: object
) -> MiningResult:
    if not isinstance(full, bool):
        raise ConfigError("full must be True or False")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise ConfigError("limit must be a whole number, 1 or more")
    named = default_paths(settings, places) if paths is None else _listed(paths)
    listener = _Logging()
    # Not the tools' repository, which would carry on in memory: a run must not report what was never stored.
    with closing(open_for_intake(places, settings, listener.damaged)) as repository:
        if replica := replica_at(places, settings):
            replica.probe()
            replica.sync()
        mined = mine(repository, places, named, models=models, listener=listener, full=full, limit=limit)
        if replica:
            replica.sync(history=False)
    counts = {**asdict(mined), "passed_over_total": listener.total}
    return MiningResult(**{each.name: counts[each.name] for each in fields(MiningResult)})


def _listed(paths: Any) -> list[str]:
    given: list[Any] = (
        [paths] if isinstance(paths, str | bytes | Mapping) or not isinstance(paths, Iterable) else list(paths)
    )
    if not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in given):
        raise ConfigError("paths must be a file, a folder or a glob, or a list of those")
    return [os.fsdecode(path) for path in given]


class _Logging(Listener):
    def __init__(self) -> None:
        self.total = 0
        self._damage: set[str] = set()

    def passed_over(self, path: Path | str, progress: str, reason: str) -> None:
        self.total += 1
        if self.total <= _MAX_WARNINGS:
            log.warning("Passed over %s", escape.line(redact(": ".join(filter(None, (str(path), progress, reason))))))

    def damaged(self, error: StoreError) -> None:
        if str(error) not in self._damage:
            self._damage.add(str(error))
            log.warning("In the store, %s. It is left as it is.", error)
