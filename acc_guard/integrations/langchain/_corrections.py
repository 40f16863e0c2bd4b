"""Noticing, as a run starts, that the user is correcting the agent."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from acc_guard import _clock
from acc_guard._core import Core
from acc_guard._errors import StoreError
from acc_guard._failures.redact import redact
from acc_guard._faults import fail_open, log
from acc_guard._guard import Guard, healer_for
from acc_guard._healing import scope
from acc_guard._langchain import runs
from acc_guard._langchain.messages import is_from_user
from acc_guard._patterns.ledger import Ledger
from acc_guard._patterns.opening import open_for_commands
from acc_guard._records.codec import digest
from acc_guard._records.turn import Turn
from acc_guard._transcripts import heard, turns

_cues: WeakKeyDictionary[Ledger, tuple[float, tuple[str, ...]]] = WeakKeyDictionary()
"""For each store, until when its cues are fresh."""


def is_reply(messages: Sequence[Any]) -> bool:
    """Cheap enough for an event loop. A first message has nothing to correct."""
    return len(messages) > 1 and getattr(messages[-1], "type", None) != "ai"


def hear(guard: Guard | None, messages: Sequence[Any]) -> None:
    """This may use the store."""
    with fail_open("looking for a correction"):
        from acc_guard._transcripts import corrections, reading

        config = runs.current_config() or {}
        around = runs.innermost_scope(config, scope.around())
        if _is_sub_agent(config, around) or not _ends_with_the_user(messages):
            return
        if (exchange := reading.latest_exchange(messages)) is None:
            return
        core = healer_for(guard, around)
        judgement = corrections.judge(exchange.assistant_text, exchange.user_text, _cues_of(core.ledger))
        if judgement.verdict != "none":
            turn = heard.note(core.ledger, turns.turn_of(exchange, core.agent), _place(config, messages))
            _settle(core, replace(turn, status=turns.STATUS_OF[judgement.verdict], name=judgement.name or ""))


def _is_sub_agent(config: runs.Config, around: scope.Scope | None) -> bool:
    """An agent that a tool runs takes its orders from a model."""
    nodes = str((config.get("metadata") or {}).get("langgraph_checkpoint_ns", "")).split("|")
    is_in_a_call = around is not None and any(each.call_id for each in around.lineage())
    return is_in_a_call or any(node.startswith("tools:") for node in nodes)


def _ends_with_the_user(messages: Sequence[Any]) -> bool:
    """Otherwise the run goes on from earlier work, and its user turn has been heard."""
    last = next((each for each in reversed(messages) if getattr(each, "type", None) != "system"), None)
    return is_from_user(last)


def _place(config: runs.Config, messages: Sequence[Any]) -> str:
    """Empty outside a thread. Only replies are counted, since a retry may add the user's message once more."""
    thread = (config.get("configurable") or {}).get("thread_id")
    replies = sum(getattr(each, "type", None) == "ai" for each in messages)
    return "" if thread is None else digest(redact(str(thread)), replies, length=24)


def _cues_of(ledger: Ledger) -> tuple[str, ...]:
    now, known = _clock.current.monotonic(), _cues.get(ledger)
    if known is None or now >= known[0]:
        known = _cues[ledger] = now + ledger.settings.rules.refresh_seconds, tuple(turns.active_cues(ledger))
    return known[1]


def _settle(core: Core, turn: Turn) -> None:
    """Counting reads before it writes, so it cannot use the guard's own ledger, which may put a write off."""
    try:
        with closing(open_for_commands(Path(core.store), core.settings, _passed_over)) as ledger:
            turns.settle(ledger, turn)
    except StoreError:
        # Stored once the store works again, and counted by the next `acc-guard mine`.
        turns.keep(core.ledger, turn)


def _passed_over(error: StoreError) -> None:
    log.debug("A record was passed over: %s", error)
