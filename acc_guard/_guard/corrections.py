"""Records, as a run starts, that the user is correcting the agent."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from weakref import WeakKeyDictionary

from acc_guard import _clock
from acc_guard._faults import log
from acc_guard._guard.core import Core
from acc_guard._memory.opening import open_for_commands
from acc_guard._memory.repository import Repository
from acc_guard._records.errors import StoreError
from acc_guard._records.turn import Turn
from acc_guard._transcripts import corrections, turns
from acc_guard._transcripts.entries import Entry
from acc_guard._transcripts.pairing import latest_exchange

_cues: WeakKeyDictionary[Repository, tuple[float, tuple[str, ...]]] = WeakKeyDictionary()
"""This holds each store's cues, with the time until which they are fresh."""


def record_correction(core: Core, scope: str, conversation: Iterable[Entry], place: str = "") -> None:
    """Store the last thing that a person typed, if it is a correction. ``place`` is equal when a host retries it."""
    if (exchange := latest_exchange(conversation)) is None:
        return
    judgement = corrections.judge(exchange.assistant_text, exchange.user_text, _cues_of(core.repository))
    if judgement.verdict != "none":
        turn = turns.note_live(core.repository.within(scope), turns.turn_of(exchange, core.agent), place)
        _settle(core, scope, replace(turn, status=turns.STATUS_OF[judgement.verdict], name=judgement.name or ""))


def _cues_of(repository: Repository) -> tuple[str, ...]:
    now, known = _clock.current.monotonic(), _cues.get(repository)
    if known is None or now >= known[0]:
        known = _cues[repository] = (
            now + repository.settings.rules.refresh_seconds,
            tuple(turns.active_cues(repository)),
        )
    return known[1]


def _settle(core: Core, scope: str, turn: Turn) -> None:
    """Count a turn. That reads before it writes, so it cannot use the guard's repository, which may put a write off."""
    try:
        with closing(open_for_commands(core.places, core.settings, _passed_over, follows=False)) as repository:
            turns.settle(repository.within(scope), turn)
    except StoreError:
        # Stored once the store works again, and counted by the next `acc-guard mine`.
        turns.keep(core.repository.within(scope), turn)


def _passed_over(error: StoreError) -> None:
    log.debug("A record was passed over: %s", error)
