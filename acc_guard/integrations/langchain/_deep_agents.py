"""Extends the middleware to the sub-agents of deepagents, which gives them none of the main agent's middleware."""

import inspect
import threading
from typing import Any

from acc_guard._faults import fail_open
from acc_guard._guard.langchain_runs import current_config

_lock = threading.Lock()


def is_running() -> bool:
    return ((current_config() or {}).get("metadata") or {}).get("ls_integration") == "deepagents" or is_sub_agent()


def is_sub_agent() -> bool:
    return ((current_config() or {}).get("configurable") or {}).get("ls_agent_type") == "subagent"


def is_placeholder(message: Any) -> bool:
    """Return whether deepagents has made up this result, for a call that was left without one."""
    if getattr(message, "status", None) != "error":
        return False
    return str(message.content).startswith(f"Tool call {message.name} with id {message.tool_call_id} did not complete")


def guard_sub_agents(tool: Any, middleware: Any, kind: type) -> None:
    """If this is deepagents' ``task`` tool, add the middleware to each sub-agent that has none of this ``kind``.

    deepagents has no public way to that, so each is compiled again by the tool's own function. A sub-agent that its
    author has compiled stays as it is.
    """
    function = getattr(tool, "func", None)
    if not str(getattr(function, "__module__", "")).startswith("deepagents."):
        return
    with fail_open("guarding the sub-agents"), _lock:
        select = _inside(_inside(function)["_validate_and_prepare_state"])["_select_subagent"]
        specs, graphs, compile_ = map(
            _inside(select).__getitem__, ("subagents_by_name", "subagent_graphs", "_compile_spec")
        )
        for name, spec in list(specs.items()):
            theirs = spec.get("middleware", ())
            if "runnable" not in spec and not any(isinstance(each, kind) for each in theirs):
                guarded = {**spec, "middleware": [*theirs, middleware]}
                graphs[name], specs[name] = compile_(guarded)["runnable"], guarded


def _inside(function: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(function).nonlocals)
