"""Putting a pattern right when its history changes: a correction is taken back, or an older one turns up."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

from acc_guard._patterns import keys, life
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.episode import episode_id
from acc_guard._records.pattern import RECENT, Pattern, pattern_id
from acc_guard._records.turn import Turn


def episode_of(turn: Turn) -> str:
    return episode_id(turn.at, digest(turn.id))


def without(repository: Repository, name: str, turn: Turn) -> Callable[[Pattern | None], Pattern | None]:
    """The change that takes a turn out of a pattern."""
    read, episode = repository.pattern(pattern_id(None, name)), episode_of(turn)
    # Reading every turn is slow, and one from the middle of a long history has left no trace but the count.
    has_trace = read is not None and (turn.user_text in read.contexts or turn.at in (read.first_seen, read.last_seen))
    others = _others(repository, name, turn) if has_trace else []
    times = [other.at for other in others]
    # Dates cross scopes, and words do not.
    own = [other for other in others if other.scope == turn.scope]
    if read and read.last_seen == turn.at and read.count - 1 > len(others):
        times += _logged(repository, name)

    def change(stored: Pattern | None) -> Pattern | None:
        if stored is None:
            return None
        rest = replace(
            stored, count=max(stored.count - 1, 0), episodes=tuple(e for e in stored.episodes if e != episode)
        )
        return _retraced(rest, turn, own, times) if has_trace else rest

    return change


def unadvise(repository: Repository, turn: Turn) -> None:
    """What a model proposed on the strength of a verdict goes with that verdict."""

    def change(stored: Pattern | None) -> Pattern | None:
        is_its_own = stored is not None and stored.mitigation == turn.mitigation
        return replace(stored, mitigation=None, proposal=None) if stored and is_its_own else stored

    if turn.judge == "model" and turn.mitigation:
        repository.amend(pattern_id(None, turn.name), change)


def unflag(repository: Repository, pattern: Pattern, turn: Turn) -> None:
    """A rule that only this turn broke has held."""
    for rule in pattern.rules:
        if rule.flagged_at == turn.at:
            is_still_broken = pattern.count and pattern.last_seen >= rule.created_at
            repository.rulebook.put(replace(rule, flagged_at=pattern.last_seen if is_still_broken else None))


def close_gap(repository: Repository, name: str) -> None:
    """Withdraw a regression if the quiet days before it have turned out to hold corrections."""
    read = repository.pattern(pattern_id(None, name))
    if read is None or not read.regressions or read.resolved_before is None:
        return

    def due(since: datetime) -> datetime:
        return life.resolves_at(replace(read, last_seen=since), repository.settings.patterns)

    times = [turn.at for turn in _others(repository, name, None)]
    # With no such start, a person resolved it.
    start = next((at for at in (*times, read.first_seen) if due(at) == read.resolved_before), None)
    chain = [start, *(at for at in times if at > start), read.last_seen] if start else []
    if not chain or any(due(earlier) <= later for earlier, later in pairwise(chain)):
        return

    def change(stored: Pattern | None) -> Pattern | None:
        return _not_back(stored) if stored and stored.resolved_before == read.resolved_before else stored

    repository.amend(read.id, change)
    repository.refresh_views()


def _retraced(pattern: Pattern, turn: Turn, others: Sequence[Turn], times: Sequence[datetime]) -> Pattern:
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
        return replace(_not_back(pattern), closed_at=pattern.resolved_before)
    return pattern


def _not_back(pattern: Pattern) -> Pattern:
    return replace(pattern, regressions=max(pattern.regressions - 1, 0), resolved_before=None, failed_lesson=None)


def _others(repository: Repository, name: str, but: Turn | None) -> list[Turn]:
    """The turns that the pattern counts in any scope, oldest first."""
    turns = repository.operator.turns.scan(keys.TURNS)
    counted = (turn for turn in turns if turn.counted.get(name) and turn.belongs_to(name))
    others = (replace(turn, assistant_text="") for turn in counted if not but or turn.id != but.id)
    return sorted(others, key=lambda turn: turn.at)


def _logged(repository: Repository, name: str) -> list[datetime]:
    events = (each for each in repository.operator.episodes if each.kind == "event" and each.text == "error_logged")
    return [event.at for event in events if (event.tool, event.signature) == (None, name)]
