"""Noticing, as a run starts, that the user is correcting the agent."""

from collections.abc import Mapping, Sequence
from typing import Any

from acc_guard._failures.redact import redact
from acc_guard._faults import fail_open
from acc_guard._guard import Guard, healer_for
from acc_guard._healing import frames
from acc_guard._langchain import runs
from acc_guard._langchain.messages import is_from_user
from acc_guard._records.codec import digest


def is_reply(messages: Sequence[Any]) -> bool:
    """Cheap enough for an event loop. A first message has nothing to correct."""
    return len(messages) > 1 and getattr(messages[-1], "type", None) != "ai"


def hear(guard: Guard | None, state: Mapping[str, Any]) -> None:
    """This may use the store."""
    with fail_open("looking for a correction"):
        from acc_guard._hosting import hearing
        from acc_guard._transcripts.reading.formats.lists import entries_in

        config, messages = runs.current_config() or {}, state["messages"]
        around = runs.innermost_frame(config, frames.around())
        if _is_sub_agent(config, around) or not _ends_with_the_user(messages):
            return
        core = healer_for(guard, around)
        hearing.hear(core, runs.turn_in(core, state)[1], entries_in(messages, brief=True), _place(config, messages))


def _is_sub_agent(config: runs.Config, around: frames.Frame | None) -> bool:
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
    thread = runs.thread_of(config)
    replies = sum(getattr(each, "type", None) == "ai" for each in messages)
    return "" if thread is None else digest(redact(thread), replies, length=24)
