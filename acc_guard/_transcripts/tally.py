"""Counts a correction in its pattern exactly once, on a store that changes one record at a time.

1. The pattern takes the count, and in the same update a receipt with the turn's id.
2. The turn is marked as counted.
3. The receipt is removed, so that a pattern stays small.

A receipt outranks the mark, so any process can go on from any step. Steps 1 and 3 each raise the pattern's revision,
and do nothing if it has risen since the turn was read. Taking a count back goes the same way.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import TypeVar

from acc_guard import _clock
from acc_guard._memory import patterns, tables
from acc_guard._memory.patterns import published
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.episode import Episode, Sighting, episode_id
from acc_guard._records.pattern import RECENT, Pattern, Severity, named_failure, pattern_id, problem_id
from acc_guard._records.turn import CORRECTION, Turn

_TALLY = "tally"
_HISTORY = timedelta(days=1)

T = TypeVar("T")
_Change = Callable[[Pattern | None], Pattern | None]


def episode_of(turn: Turn) -> str:
    return episode_id(turn.at, digest(turn.id))


def reconcile_count(repository: Repository, turn_id: str, name: str) -> None:
    """Make the pattern of that name count the turn if it is such a correction, and not otherwise."""
    id_, was_overtaken = pattern_id(None, name), False
    while True:
        # In this order: a receipt that is gone by now has left its mark on the turn.
        pattern = repository.pattern(id_)
        if (turn := repository.turns.get(tables.TURNS + turn_id)) is None:
            return
        wanted, marked = turn.belongs_to(name), bool(turn.counted.get(name))
        receipt = receipts(pattern).get(turn_id)
        if wanted != (marked if receipt is None else receipt) and (wanted or pattern):
            change = _counting(repository, pattern, turn) if wanted else undo_correction(repository, name, turn)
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
    return {id_: bool(value) for id_, value in _tally_field(pattern, "receipts", dict).items()}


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
        repository.update_views(advised)


def _revision(pattern: Pattern | None) -> int:
    return _tally_field(pattern, "revision", int)


def _tally_field(pattern: Pattern | None, name: str, kind: type[T]) -> T:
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
    first = replace(patterns.new_pattern(sighting, at), watched_since=now if at < now - _HISTORY else None)

    def change(stored: Pattern | None) -> Pattern:
        before = patterns.with_computed_fields(stored or first, repository.settings.patterns, at, rule=rule)
        seen = patterns.seen_at(before, sighting, at, episode_of(turn), turn.user_text)
        # The rules choose among fixed names, while a model makes one of the user's words.
        return replace(seen, named_by=seen.named_by or "rules") if turn.judge == "rules" else seen

    return change


def _follow_up(repository: Repository, pattern: Pattern | None, turn: Turn, is_counted: bool) -> None:
    """Do all that goes with a count. It is done again after a crash, so none of it may add up."""
    _file_episode(repository, turn)
    if pattern is None:
        return
    if is_counted:
        for rule in pattern.rules:
            if turn.at > (rule.flagged_at or rule.created_at):
                repository.rule_table.flag(rule, turn.at)
        repository.update_views(pattern)
        advise(repository, turn)
        return
    _clear_flags(repository, pattern, turn)
    entry = repository.operator.notebook.of_pattern(pattern.id)
    if entry and entry.draft and pattern.severity is not Severity.CRITICAL:
        repository.records.update(
            tables.PROBLEMS + problem_id(pattern.id), lambda old: None if old and old["draft"] else old
        )
    repository.update_views(pattern)


def _file_episode(repository: Repository, turn: Turn) -> None:
    id_ = episode_of(turn)
    if turn.status != CORRECTION:
        repository.take_back(id_)
        return
    episode = Episode(id=id_, kind="correction", at=turn.at, agent=turn.agent, signature=turn.name, text=turn.user_text)
    repository.episodes.add(replace(episode, data={"turn": turn.id}))


def _mark(repository: Repository, read: Turn, name: str, is_counted: bool) -> bool:
    """Mark the turn as counted or not. Return False if it has changed since it was read."""
    marked = replace(read, counted={**read.counted, name: is_counted})
    return (
        repository.turns.update(tables.TURNS + read.id, lambda stored: marked if stored == read else stored) == marked
    )


# Putting a pattern right when its history changes: a correction is taken back, or an older one turns up.


def undo_correction(repository: Repository, name: str, turn: Turn) -> Callable[[Pattern | None], Pattern | None]:
    """Return the change that takes a turn out of a pattern."""
    read, episode = repository.pattern(pattern_id(None, name)), episode_of(turn)
    # Reading every turn is slow, and one from the middle of a long history has left no trace but the count.
    has_trace = read is not None and (turn.user_text in read.contexts or turn.at in (read.first_seen, read.last_seen))
    others = _counted_turns(repository, name, turn) if has_trace else []
    times = [other.at for other in others]
    # Dates cross scopes, and words do not.
    own = [other for other in others if other.scope == turn.scope]
    if read and read.last_seen == turn.at and read.count - 1 > len(others):
        times += _logged_times(repository, name)

    def change(stored: Pattern | None) -> Pattern | None:
        if stored is None:
            return None
        rest = replace(
            stored, count=max(stored.count - 1, 0), episodes=tuple(e for e in stored.episodes if e != episode)
        )
        return _without_turn(rest, turn, own, times) if has_trace else rest

    return change


def withdraw_advice(repository: Repository, turn: Turn) -> None:
    """Withdraw the mitigation that a model proposed with its verdict on this turn."""

    def change(stored: Pattern | None) -> Pattern | None:
        is_its_own = stored is not None and stored.mitigation == turn.mitigation
        return replace(stored, mitigation=None, proposal=None) if stored and is_its_own else stored

    if turn.judge == "model" and turn.mitigation:
        repository.amend(pattern_id(None, turn.name), change)


def _clear_flags(repository: Repository, pattern: Pattern, turn: Turn) -> None:
    """Clear each rule's flag if only this turn set it."""
    for rule in pattern.rules:
        if rule.flagged_at == turn.at:
            is_still_broken = pattern.count and pattern.last_seen >= rule.created_at
            repository.rule_table.put(replace(rule, flagged_at=pattern.last_seen if is_still_broken else None))


def withdraw_false_regression(repository: Repository, name: str) -> None:
    """Withdraw a regression if the quiet days before it have turned out to hold corrections."""
    read = repository.pattern(pattern_id(None, name))
    if read is None or not read.regressions or read.resolved_before is None:
        return

    def due(since: datetime) -> datetime:
        return patterns.resolves_at(replace(read, last_seen=since), repository.settings.patterns)

    times = [turn.at for turn in _counted_turns(repository, name, None)]
    # With no such start, a person resolved it.
    start = next((at for at in (*times, read.first_seen) if due(at) == read.resolved_before), None)
    chain = [start, *(at for at in times if at > start), read.last_seen] if start else []
    if not chain or any(due(earlier) <= later for earlier, later in pairwise(chain)):
        return

    def change(stored: Pattern | None) -> Pattern | None:
        return _without_regression(stored) if stored and stored.resolved_before == read.resolved_before else stored

    repository.amend(read.id, change)
    repository.refresh_views()


def _without_turn(pattern: Pattern, turn: Turn, others: Sequence[Turn], times: Sequence[datetime]) -> Pattern:
    is_repeated = any(other.user_text == turn.user_text for other in others)
    contexts = [text for text in pattern.contexts if is_repeated or text != turn.user_text]
    earlier = dict.fromkeys(other.user_text for other in others if other.user_text not in contexts)
    pattern = replace(
        pattern,
        contexts=(*earlier, *contexts)[-RECENT:],
        episodes=tuple(sorted({*pattern.episodes, *map(episode_of, others[-RECENT:])})[-RECENT:]),
    )
    if pattern.first_seen == turn.at and times:
        pattern = replace(pattern, first_seen=min(times))
    if pattern.last_seen != turn.at:
        return pattern
    pattern = replace(pattern, last_seen=max([pattern.first_seen, *times]))
    if pattern.regressions and pattern.resolved_before and pattern.last_seen < pattern.resolved_before:
        return replace(_without_regression(pattern), closed_at=pattern.resolved_before)
    return pattern


def _without_regression(pattern: Pattern) -> Pattern:
    return replace(pattern, regressions=max(pattern.regressions - 1, 0), resolved_before=None, failed_lesson=None)


def _counted_turns(repository: Repository, name: str, but: Turn | None) -> list[Turn]:
    """Return the turns that the pattern counts in any scope, oldest first."""
    turns = repository.operator.turns.scan(tables.TURNS)
    counted = (turn for turn in turns if turn.counted.get(name) and turn.belongs_to(name))
    others = (replace(turn, assistant_text="") for turn in counted if not but or turn.id != but.id)
    return sorted(others, key=lambda turn: turn.at)


def _logged_times(repository: Repository, name: str) -> list[datetime]:
    events = (each for each in repository.operator.episodes if each.kind == "event" and each.text == "error_logged")
    return [event.at for event in events if (event.tool, event.signature) == (None, name)]
