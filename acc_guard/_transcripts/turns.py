"""Stores the users' messages that were judged, and acts on each verdict."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from heapq import nlargest
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._memory import asks, instructions, tables
from acc_guard._memory.patterns import one_line, redacted_text
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER, Json, digest
from acc_guard._records.errors import RecordError
from acc_guard._records.instruction import Instruction
from acc_guard._records.pattern import signature_of_name
from acc_guard._records.turn import CORRECTION, FORGOTTEN, NO_CORRECTION, QUEUE, WAITING, Turn
from acc_guard._transcripts import corrections, tally
from acc_guard._transcripts.entries import Exchange
from acc_guard._transcripts.own_sentences import own_sentences

_UNNAMED = "user_correction"
STATUS_OF = {"correction": CORRECTION, "doubtful": WAITING, "none": NO_CORRECTION}
"""A turn's status for each verdict of the rules."""


class Kept(NamedTuple):
    turn: Turn
    """The turn as it is stored."""
    is_new_verdict: bool
    """Whether its verdict was taken."""
    dropped: int
    """How many waiting turns were dropped to make room for it."""


def turn_of(exchange: Exchange, agent: str) -> Turn:
    """Return a turn that is not judged yet. A message with no time, or with one in the future, was said now."""
    now = _clock.current.now()
    return Turn(
        id=exchange.id,
        at=min(exchange.at or now, now),
        agent=agent,
        assistant_text=redacted_text(exchange.assistant_text),
        user_text=redacted_text(exchange.user_text),
        file=one_line(exchange.file),
        line=exchange.line,
    )


def settle(repository: Repository, turn: Turn) -> Turn:
    """Store a verdict and act on it, however often it is given. Return the turn with the verdict that stands."""
    repository = _in_scope_of(repository, turn)
    kept = keep(repository, turn).turn
    for name in dict.fromkeys((*kept.counted, *kept.unsettled)):
        tally.reconcile_count(repository, kept.id, name)
    return get(repository, kept.id) or kept


def keep(repository: Repository, turn: Turn) -> Kept:
    """Store a verdict, and leave the counting to :func:`catch_up`."""
    turn = replace(turn, name=signature_of_name(one_line(turn.name)), mitigation=one_line(turn.mitigation))
    repository = _in_scope_of(repository, turn)
    turn = identified(repository, turn)
    if _is_of_another_scope(repository, turn):
        # It has been judged there, and a transcript must not make its words the owner's.
        return Kept(replace(turn, status=NO_CORRECTION), False, 0)
    before = get(repository, turn.id)
    if before and _judged(before, turn) == before:
        return Kept(before, before.judge == turn.judge == "person", 0)
    if before and before.status == CORRECTION and not _judged(before, turn).belongs_to(before.name):
        tally.withdraw_advice(repository, before)
    # This comes first, since a turn that is stored is not judged again after a crash.
    _follow_verdict(repository, before, _judged(before, turn))
    is_new_verdict = False

    def change(stored: Turn | None) -> Turn:
        nonlocal is_new_verdict
        is_new_verdict = stored is None or _overrules(turn, stored)
        return _judged(stored, turn)

    kept = repository.turns.update(tables.TURNS + turn.id, change) or turn
    if before and before.status == WAITING and kept.status != WAITING:
        _dequeue(repository, kept)
    if is_new_verdict and kept.status == CORRECTION and kept.counted.get(kept.name):
        # Any other gives its advice as it is counted.
        tally.advise(repository, kept)
    if kept.status != WAITING:
        return Kept(kept, is_new_verdict, 0)
    return Kept(kept, is_new_verdict, _change_queue(repository, lambda times: {**times, kept.id: kept.at.timestamp()}))


def catch_up(repository: Repository) -> None:
    """Count what was kept, and finish what a crash or an import left half done.

    It goes by the time when each was said, so that the order of the files makes no regression.
    """
    work, queues, scopes = [], {repository.scope or OWNER: dict[str, float]()}, {}
    for turn in repository.turns.scan(tables.TURNS):
        scopes[turn.id] = turn.scope
        work += [(turn.at, turn.id, name, turn.scope) for name in turn.unsettled]
        if turn.status == WAITING:
            queues.setdefault(turn.scope, {})[turn.id] = turn.at.timestamp()
    for scope, queue in queues.items():
        _rebuild_queue(repository.within(scope), queue)
    patterns = [pattern for pattern in repository.patterns() if pattern.tool is None]
    last_seen = {pattern.signature: pattern.last_seen for pattern in patterns}
    left = [(id_, each.signature, scopes[id_]) for each in patterns for id_ in tally.receipts(each) if id_ in scopes]
    for turn_id, name, scope in (*left, *(each[1:] for each in sorted(work))):
        with suppress(RecordError):  # It was reported when it was read, and the turn stays to be counted later.
            tally.reconcile_count(repository.within(scope), turn_id, name)
    for name in {name for at, _, name, _ in work if at < last_seen.get(name, at)}:
        tally.withdraw_false_regression(repository, name)


def erase(repository: Repository, turn: Turn) -> None:
    """Remove a turn's words for good. Its pattern goes on counting it."""
    repository = _in_scope_of(repository, turn)
    blank = Turn(id=turn.id, at=turn.at, agent=turn.agent, user_text="", status=FORGOTTEN, judge="person")
    repository.turns.update(tables.TURNS + turn.id, lambda _: blank)
    if turn.status == WAITING:
        _dequeue(repository, turn)


def get(repository: Repository, id_: str) -> Turn | None:
    return repository.turns.get(tables.TURNS + id_)


def scan(repository: Repository) -> Iterator[Turn]:
    """Yield every turn but the forgotten ones."""
    return (turn for turn in repository.turns.scan(tables.TURNS) if turn.status != FORGOTTEN)


def stored(repository: Repository, status: str | None = None) -> list[Turn]:
    """Return the turns, or those with this status, oldest first."""
    return sorted((turn for turn in scan(repository) if status in (None, turn.status)), key=age)


def age(turn: Turn) -> tuple[datetime, str]:
    return turn.at, turn.id


def active_cues(repository: Repository) -> list[str]:
    return sorted(cue.phrase for cue in repository.cues.scan(tables.CUES) if cue.status == "active")


def _in_scope_of(repository: Repository, turn: Turn) -> Repository:
    """Return the repository of the turn's scope. The operator judges every scope's turns, and each stays in its own."""
    return repository.within(repository.scope or turn.scope)


def _overrules(new: Turn, old: Turn) -> bool:
    """Return whether the new verdict wins. Only a person may revise their own, or a model would move counts about."""
    return new.rank > old.rank or (new.rank == old.rank and new.judge == "person")


def _judged(old: Turn | None, new: Turn) -> Turn:
    if old is None:
        turn = replace(new, counted={})
    elif old.status == FORGOTTEN:
        return old
    elif _overrules(new, old):
        verdict = replace(old, status=new.status, judge=new.judge, name=new.name or old.name, mitigation=new.mitigation)
        turn = replace(verdict, sampled=old.sampled or new.sampled)
    else:
        turn = replace(old, sampled=old.sampled or new.sampled)
    if turn.status != CORRECTION:
        return turn
    name = turn.name or _UNNAMED
    return replace(turn, name=name, counted={name: False, **turn.counted})


# One message may arrive live, in a transcript and in a copy of that, in any order and each time under another id. A
# register, found by its words, holds the id that it had first, with its ids in each of those ways.

_SEEN = tables.LOCAL + "mining/heard/"
_LIVE, _READ, _COPIED = "heard_as", "read_as", "copied_as"
BY_WORDS = "words/"
"""This begins a place that is known only by its conversation's words, which another may repeat on a later day."""
_TAIL = 100
_CLOCKS_DIFFER = 3600
_RETRIES = 20
_MAX_SEEN = 200


def note_live(repository: Repository, turn: Turn, place: str = "") -> Turn | None:
    """Record a live turn, and return it under the id that it had first, or None if another scope has it."""
    turn = replace(turn, scope=repository.scope or OWNER)
    first, entry = _registered(repository, turn, _LIVE, place)
    is_known_here = first == turn.id or repository.turns.get(tables.TURNS + first) is not None
    return replace(turn, id=first) if is_known_here or not (entry.get("is_scoped") or turn.scope != OWNER) else None


def identified(repository: Repository, turn: Turn) -> Turn:
    """Return a transcript's turn under the id that it had first."""
    if not turn.file or repository.turns.get(tables.TURNS + turn.id):
        return turn
    is_copy = turn.file.endswith((".md", "pending-errors.json"))
    return replace(turn, id=_registered(repository, turn, _COPIED if is_copy else _READ)[0])


def _registered(repository: Repository, turn: Turn, way: str, place: str = "") -> tuple[str, Json]:
    at = turn.at.timestamp()

    def is_retry(each: Json) -> bool:
        is_stale = place.startswith(BY_WORDS) and abs(at - each["at"]) > _CLOCKS_DIFFER
        return bool(place) and each.get("place") == place and not is_stale

    def is_free(id_: str, each: Json) -> bool:
        # An entry that names no way is a live one. A file without times dates its turns to when it is read.
        if each.get(way, id_ if way == _LIVE else None):
            return False
        return abs(at - each["at"]) < _CLOCKS_DIFFER if way == _LIVE else _may_be_late(at, each, way)

    def change(stored: Json | None) -> Json:
        seen = stored or {}
        if _first_id(seen, turn.id):
            return seen
        if first := next((id_ for id_, each in seen.items() if is_retry(each)), None):
            return seen | {first: seen[first] | {"retries": [*seen[first].get("retries", ()), turn.id][-_RETRIES:]}}
        came = {way: turn.id} | ({"place": place} if place else {})
        if free := [id_ for id_, each in seen.items() if is_free(id_, each)]:
            first = min(free, key=lambda id_: seen[id_]["at"])
            return seen | {first: seen[first] | came}
        entry = {"at": at, _LIVE: None, _READ: None, "is_scoped": turn.scope != OWNER, **came}
        return dict(list(seen.items())[-_MAX_SEEN:]) | {turn.id: entry}

    seen = repository.records.update(_key_of(turn), change) or {}
    first = _first_id(seen, turn.id) or turn.id
    return first, seen.get(first, {})


def _may_be_late(at: float, entry: Json, way: str) -> bool:
    """Return whether the times allow it. A copy is dated by its day or its session's end, so its time says nothing."""
    return way == _COPIED or bool(entry.get(_COPIED)) or at > entry["at"] - _CLOCKS_DIFFER


def _is_of_another_scope(repository: Repository, turn: Turn) -> bool:
    """Return whether a transcript's :func:`identified` turn was seen live from someone other than the owner."""
    seen = repository.records.get(_key_of(turn)) if turn.file else None
    return bool(seen and seen.get(turn.id, {}).get("is_scoped"))


def _first_id(seen: Json, id_: str) -> str | None:
    ways = (_LIVE, _READ, _COPIED)
    return next(
        (key for key, each in seen.items() if id_ in (key, *map(each.get, ways), *each.get("retries", ()))), None
    )


def _key_of(turn: Turn) -> str:
    return _SEEN + digest(turn.user_text, turn.assistant_text[-_TAIL:], length=24)


# What a message asks for.


def note_standing(repository: Repository, exchange: Exchange, agent: str) -> None:
    """Store the standing instructions in a transcript's message, unless it was seen live from another scope."""
    sentences = own_sentences(exchange.user_text, exchange.assistant_text)
    if any(map(asks.is_standing, sentences)):
        turn = identified(repository, turn_of(exchange, agent))
        if not _is_of_another_scope(repository, turn):
            instructions.note_said(_in_scope_of(repository, turn), exchange.user_text, sentences, exchange.at)


def _follow_verdict(repository: Repository, before: Turn | None, kept: Turn) -> None:
    if kept.status == CORRECTION:
        sentences = own_sentences(kept.user_text, kept.assistant_text)
        instructions.note_said(repository, kept.user_text, sentences, kept.at, kept.id)
    elif before and before.status == CORRECTION:
        instructions.take_back(repository, kept.id)


def review_queue(repository: Repository, waiting: Sequence[Turn]) -> list[Turn]:
    """Return the turns that most deserve a person's time, in the order in which they were said.

    First come those that would give the agent an instruction, the more often asked the sooner, and then the likeliest.
    Last come those that ask for what is in force already, or will be without them.
    """
    known, by_id, worth = instructions.stored(repository), {turn.id: turn for turn in waiting}, dict[str, int]()
    requests = [
        Instruction(id=turn.id, text=sentence, at=turn.at, sources=(turn.id,), scope=turn.scope)
        for turn in waiting
        for sentence in own_sentences(turn.user_text, turn.assistant_text)
        if asks.is_request(sentence)
    ]
    for group in instructions.asked_for([*known, *requests]):
        ids = list(dict.fromkeys(each.id for each in reversed(group.tellings) if each.id in by_id))
        needed = 0 if group.said.standing else instructions.ENOUGH - (group.corrections - len(ids))
        for place, id_ in enumerate(ids):
            worth[id_] = max(worth.get(id_, -1), group.corrections if place < needed else -1)

    def weight(turn: Turn) -> tuple[int, float, datetime]:
        return worth.get(turn.id, 0), corrections.judge(turn.assistant_text, turn.user_text).score, turn.at

    return sorted(nlargest(QUEUE, waiting, key=weight), key=age)


# An index bounds the turns that wait in one scope. It can be made anew from the turns.

MAX_WAITING = 500
_QUEUE_KEY = tables.LOCAL + "mining/waiting"


def _dequeue(repository: Repository, turn: Turn) -> None:
    _change_queue(repository, lambda times: {id_: at for id_, at in times.items() if id_ != turn.id})


def _rebuild_queue(repository: Repository, times: Json) -> None:
    if times != (repository.records.get(repository.key(_QUEUE_KEY)) or {}):
        _change_queue(repository, lambda _: times)


def _change_queue(repository: Repository, change: Callable[[Json], Json]) -> int:
    """Change the queue, and return how many of the oldest turns were dropped to make room."""
    dropped: list[str] = []

    def bounded(stored: Json | None) -> Json | None:
        times = change(stored or {})
        ids = sorted(times, key=lambda id_: (times[id_], id_))
        dropped[:] = ids[:-MAX_WAITING]
        return {id_: times[id_] for id_ in ids[-MAX_WAITING:]} or None

    repository.records.update(repository.key(_QUEUE_KEY), bounded)
    for id_ in dropped:
        repository.turns.update(tables.TURNS + id_, lambda turn: None if turn and turn.status == WAITING else turn)
    return len(dropped)
