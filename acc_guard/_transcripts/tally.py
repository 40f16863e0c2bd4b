"""Counting a correction in its pattern exactly once, on a store that changes one record at a time.

1. The pattern takes the count, and in the same update a receipt with the turn's id.
2. The turn is marked as counted.
3. The receipt is removed, so that a pattern stays small.

A receipt outranks the mark, so any process can go on from any step. Steps 1 and 3 each raise the pattern's revision,
and do nothing if it has risen since the turn was read. Taking a count back goes the same way.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from acc_guard import _clock
from acc_guard._patterns import keys, life
from acc_guard._patterns.patternbook import published
from acc_guard._patterns.repository import Repository
from acc_guard._records.episode import Episode
from acc_guard._records.pattern import Pattern, named_failure, pattern_id
from acc_guard._records.problem import problem_id
from acc_guard._records.report import Sighting
from acc_guard._records.severity import Severity
from acc_guard._records.turn import CORRECTION, Turn
from acc_guard._transcripts import hindsight

_TALLY = "tally"
_HISTORY = timedelta(days=1)

T = TypeVar("T")
_Change = Callable[[Pattern | None], Pattern | None]


def balance(repository: Repository, turn_id: str, name: str) -> None:
    """Make the pattern of that name count the turn if it is such a correction, and not otherwise."""
    id_, was_overtaken = pattern_id(None, name), False
    while True:
        # In this order: a receipt that is gone by now has left its mark on the turn.
        pattern = repository.pattern(id_)
        if (turn := repository.turns.get(keys.TURNS + turn_id)) is None:
            return
        wanted, marked = turn.belongs_to(name), bool(turn.counted.get(name))
        receipt = receipts(pattern).get(turn_id)
        if wanted != (marked if receipt is None else receipt) and (wanted or pattern):
            change = _counting(repository, pattern, turn) if wanted else hindsight.without(repository, name, turn)
            _amend(repository, id_, pattern, change, {**receipts(pattern), turn_id: wanted})
        elif marked == wanted and receipt is None and not was_overtaken:
            return
        elif _revision(repository.pattern(id_)) == _revision(pattern):
            _follow_up(repository, pattern, turn, wanted)
            # If another verdict came meanwhile, what we have just written may have undone some of its work.
            was_overtaken = not _mark(repository, turn, name, wanted)
            if not was_overtaken and receipt is not None:
                others = {other: value for other, value in receipts(pattern).items() if other != turn_id}
                _amend(repository, id_, pattern, lambda stored: stored, others)


def receipts(pattern: Pattern | None) -> dict[str, bool]:
    return {id_: bool(value) for id_, value in _part(pattern, "receipts", dict).items()}


def advise(repository: Repository, turn: Turn) -> None:
    """Give the turn's mitigation to its pattern. A model's only fills a gap."""
    id_, is_persons = pattern_id(None, turn.name), turn.judge == "person"
    # The person who reviews turns is the operator.
    repository = repository.operator if is_persons else repository
    if not turn.mitigation or (pattern := repository.pattern(id_)) is None:
        return
    if not is_persons and repository.written_lesson(pattern):
        return

    def change(stored: Pattern | None) -> Pattern | None:
        if stored is None or (stored.mitigation and not is_persons):
            return stored
        advised = replace(stored, mitigation=turn.mitigation, proposal=None if is_persons else turn.mitigation)
        return published(advised, mitigation=turn.mitigation)

    repository.amend(id_, change)
    if advised := repository.pattern(id_):
        repository.show(advised)


def _revision(pattern: Pattern | None) -> int:
    return _part(pattern, "revision", int)


def _part(pattern: Pattern | None, name: str, kind: type[T]) -> T:
    tally = pattern.extra.get(_TALLY) if pattern else None
    value = tally.get(name) if isinstance(tally, dict) else None
    return value if isinstance(value, kind) else kind()


def _amend(repository: Repository, id_: str, read: Pattern | None, change: _Change, kept: dict[str, bool]) -> None:
    def if_unchanged(stored: Pattern | None) -> Pattern | None:
        if _revision(stored) != _revision(read):
            return stored
        if (new := change(stored)) is None or not (new.count or kept):
            return None
        return replace(new, extra={**new.extra, _TALLY: {"revision": _revision(read) + 1, "receipts": kept}})

    repository.amend(id_, if_unchanged)


def _counting(repository: Repository, read: Pattern | None, turn: Turn) -> _Change:
    sighting, now = Sighting(named_failure(turn.name), counts=True), _clock.current.now()
    at, rule = min(turn.at, now), read.rules[0] if read and read.rules else None
    # As after an import, quiet days count from now: until now nobody could have been told.
    first = replace(life.born(sighting, at), watched_since=now if at < now - _HISTORY else None)

    def change(stored: Pattern | None) -> Pattern:
        before = life.viewed(stored or first, repository.settings.patterns, at, rule=rule)
        seen = life.seen_at(before, sighting, at, hindsight.episode_of(turn), turn.user_text)
        # The rules choose among fixed names, while a model makes one of the user's words.
        return replace(seen, named_by=seen.named_by or "rules") if turn.judge == "rules" else seen

    return change


def _follow_up(repository: Repository, pattern: Pattern | None, turn: Turn, is_counted: bool) -> None:
    """All that goes with a count. It is done again after a crash, so none of it may add up."""
    _file_episode(repository, turn)
    if pattern is None:
        return
    if is_counted:
        for rule in pattern.rules:
            if turn.at > (rule.flagged_at or rule.created_at):
                repository.rulebook.flag(rule, turn.at)
        repository.show(pattern)
        advise(repository, turn)
        return
    hindsight.unflag(repository, pattern, turn)
    entry = repository.operator.notebook.of_pattern(pattern.id)
    if entry and entry.draft and pattern.severity is not Severity.CRITICAL:
        repository.records.update(
            keys.PROBLEMS + problem_id(pattern.id), lambda old: None if old and old["draft"] else old
        )
    repository.show(pattern)


def _file_episode(repository: Repository, turn: Turn) -> None:
    id_ = hindsight.episode_of(turn)
    if turn.status != CORRECTION:
        repository.take_back(id_)
        return
    episode = Episode(id=id_, kind="correction", at=turn.at, agent=turn.agent, signature=turn.name, text=turn.user_text)
    repository.episodes.add(replace(episode, data={"turn": turn.id}))


def _mark(repository: Repository, read: Turn, name: str, is_counted: bool) -> bool:
    """False if the turn has changed since it was read."""
    marked = replace(read, counted={**read.counted, name: is_counted})
    return repository.turns.update(keys.TURNS + read.id, lambda stored: marked if stored == read else stored) == marked
