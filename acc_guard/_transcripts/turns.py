"""The users' messages that were judged, and what follows from each verdict."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._errors import RecordError
from acc_guard._patterns import keys
from acc_guard._patterns.reported import one_line, tidy
from acc_guard._patterns.repository import Repository
from acc_guard._records.pattern import signature_of_name
from acc_guard._records.scope import OWNER
from acc_guard._records.turn import CORRECTION, FORGOTTEN, NO_CORRECTION, WAITING, Turn
from acc_guard._transcripts import heard, hindsight, tally, waiting
from acc_guard._transcripts.entries import Exchange

UNNAMED = "user_correction"
STATUS_OF = {"correction": CORRECTION, "doubtful": WAITING, "none": NO_CORRECTION}
"""For each verdict of the rules."""


class Kept(NamedTuple):
    turn: Turn
    """As it is stored."""
    is_news: bool
    """Whether its verdict was taken."""
    dropped: int
    """The waiting turns that made room for it."""


def turn_of(exchange: Exchange, agent: str) -> Turn:
    """Not judged yet. A message with no time, or with one in the future, was said now."""
    now = _clock.current.now()
    return Turn(
        id=exchange.id,
        at=min(exchange.at or now, now),
        agent=agent,
        assistant_text=tidy(exchange.assistant_text),
        user_text=tidy(exchange.user_text),
        file=one_line(exchange.file),
        line=exchange.line,
    )


def settle(repository: Repository, turn: Turn) -> Turn:
    """Store a verdict and act on it, however often it is given. Returns the turn with the verdict that stands."""
    repository = _home(repository, turn)
    kept, is_news, _ = keep(repository, turn)
    for name in dict.fromkeys((*kept.counted, *kept.unsettled)):
        tally.balance(repository, kept.id, name)
    if is_news and kept.status == CORRECTION:
        tally.advise(repository, kept)
    return get(repository, kept.id) or kept


def keep(repository: Repository, turn: Turn) -> Kept:
    """Store a verdict, and leave the counting to :func:`catch_up`."""
    turn = replace(turn, name=signature_of_name(one_line(turn.name)), mitigation=one_line(turn.mitigation))
    repository = _home(repository, turn)
    turn = heard.identified(repository, turn)
    if heard.is_of_another_scope(repository, turn):
        # It has been judged there, and a transcript must not make its words the owner's.
        return Kept(replace(turn, status=NO_CORRECTION), False, 0)
    before = get(repository, turn.id)
    if before and _judged(before, turn) == before:
        return Kept(before, before.judge == turn.judge == "person", 0)
    if before and before.status == CORRECTION and not _judged(before, turn).belongs_to(before.name):
        hindsight.unadvise(repository, before)
    is_news = False

    def change(stored: Turn | None) -> Turn:
        nonlocal is_news
        is_news = stored is None or _overrules(turn, stored)
        return _judged(stored, turn)

    kept = repository.turns.update(keys.TURNS + turn.id, change) or turn
    if before and before.status == WAITING and kept.status != WAITING:
        waiting.leave(repository, kept)
    if is_news and kept.status == CORRECTION and not kept.unsettled:
        tally.advise(repository, kept)
    return Kept(kept, is_news, waiting.join(repository, kept) if kept.status == WAITING else 0)


def catch_up(repository: Repository) -> None:
    """Count what was kept, and finish what a crash or an import left half done.

    It goes by the time when each was said, so that the order of the files makes no regression.
    """
    work, queues, scopes = [], {repository.scope or OWNER: list[Turn]()}, {}
    for turn in repository.turns.scan(keys.TURNS):
        scopes[turn.id] = turn.scope
        work += [(turn.at, turn.id, name, turn.scope) for name in turn.unsettled]
        if turn.status == WAITING:
            queues.setdefault(turn.scope, []).append(turn)
    for scope, queue in queues.items():
        waiting.rebuild(repository.within(scope), queue)
    patterns = [pattern for pattern in repository.patterns() if pattern.tool is None]
    last_seen = {pattern.signature: pattern.last_seen for pattern in patterns}
    left = [(id_, each.signature, scopes[id_]) for each in patterns for id_ in tally.receipts(each) if id_ in scopes]
    for turn_id, name, scope in (*left, *(each[1:] for each in sorted(work))):
        with suppress(RecordError):  # It was reported when it was read, and the turn stays to be counted later.
            tally.balance(repository.within(scope), turn_id, name)
    for name in {name for at, _, name, _ in work if at < last_seen.get(name, at)}:
        hindsight.close_gap(repository, name)


def erase(repository: Repository, turn: Turn) -> None:
    """Remove its words for good. Its pattern goes on counting it."""
    repository = _home(repository, turn)
    blank = Turn(id=turn.id, at=turn.at, agent=turn.agent, user_text="", status=FORGOTTEN, judge="person")
    repository.turns.update(keys.TURNS + turn.id, lambda _: blank)
    if turn.status == WAITING:
        waiting.leave(repository, turn)


def get(repository: Repository, id_: str) -> Turn | None:
    return repository.turns.get(keys.TURNS + id_)


def scan(repository: Repository) -> Iterator[Turn]:
    """All but the forgotten ones."""
    return (turn for turn in repository.turns.scan(keys.TURNS) if turn.status != FORGOTTEN)


def stored(repository: Repository, status: str | None = None) -> list[Turn]:
    """Oldest first."""
    return sorted((turn for turn in scan(repository) if status in (None, turn.status)), key=lambda t: (t.at, t.id))


def active_cues(repository: Repository) -> list[str]:
    return sorted(cue.phrase for cue in repository.cues.scan(keys.CUES) if cue.status == "active")


def _home(repository: Repository, turn: Turn) -> Repository:
    """The operator judges the turns of every scope, and each stays in its own."""
    return repository.within(repository.scope or turn.scope)


def _overrules(new: Turn, old: Turn) -> bool:
    """Only a person has second thoughts: a model that is asked again must not move a count to and fro."""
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
    name = turn.name or UNNAMED
    return replace(turn, name=name, counted={name: False, **turn.counted})
