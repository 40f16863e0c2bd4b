"""Getting between an agent and its tools, for which the SDK has no hook."""

from contextvars import ContextVar
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any

from agents import Agent, FunctionTool, RunContextWrapper, Tool, ToolsToFinalOutputResult

from acc_guard._healing.task import new_id
from acc_guard.integrations.openai_agents import _mcp, _tools

if TYPE_CHECKING:
    from acc_guard.integrations.openai_agents._hooks import Hooks

current: ContextVar["Hooks | None"] = ContextVar("acc_guard_openai_run", default=None)
_MARK = "_acc_guard_guardable"


def make_guardable(agent: Agent[Any]) -> None:
    """With the agents that it hands over to, since a paused run may resume in any of them."""
    waiting, seen = [agent], set()
    while waiting:
        if id(agent := waiting.pop()) not in seen:
            seen.add(id(agent))
            if not hasattr(agent, _MARK):
                kind: Any = type(agent)
                agent.__class__ = _guardable(kind)
            waiting += [each for each in map(_agent_of, agent.handoffs) if each is not None]


def _agent_of(handoff: Any) -> Agent[Any] | None:
    found = handoff if isinstance(handoff, Agent) else (getattr(handoff, "_agent_ref", None) or (lambda: None))()
    return found if isinstance(found, Agent) else None


@cache
def _guardable(kind: Any) -> Any:
    """A subclass under the old name, by which a saved run knows its agents.

    Outside a guarded run it changes nothing, so an agent can be shared with a plain ``Runner``.
    """

    async def get_all_tools(self: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
        if hooks := current.get():
            await hooks.find_thread()  # This is the one step before an approved call runs.
            for server in self.mcp_servers:
                _mcp.listen_to(server)
        return _guarded(await kind.get_all_tools(self, run_context))

    def equals(self: Agent[Any], other: object) -> bool:
        return isinstance(other, kind) and all(getattr(self, f.name) == getattr(other, f.name) for f in fields(kind))

    def as_before(self: Agent[Any], protocol: int) -> tuple[Any, ...]:
        return object.__new__, (kind,), vars(self)

    names = {
        "__eq__": equals,
        "__reduce_ex__": as_before,
        "__hash__": kind.__hash__,
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
    }
    behaviour = property(_tool_use_behavior, lambda agent, value: vars(agent).update(tool_use_behavior=value))
    members = {"get_all_tools": get_all_tools, "tool_use_behavior": behaviour, _MARK: True}
    return type(kind.__name__, (kind,), {**names, **members})


def _tool_use_behavior(agent: Agent[Any]) -> Any:
    """Asked after each round of calls, so a looping run ends here, with no further model call."""
    if (hooks := current.get()) is None or hooks.run.blocker is None:
        return vars(agent)["tool_use_behavior"]
    in_words = agent.output_type in (None, str)
    return lambda *_: ToolsToFinalOutputResult(True, hooks.run.give_up(in_words=in_words))


def _guarded(tools: list[Tool]) -> list[Tool]:
    if (hooks := current.get()) is None:
        return tools
    offered = {tool.name: tool for tool in tools if isinstance(tool, FunctionTool)}
    if not hooks.run.is_inside_a_call:
        hooks.tools = offered
    for tool in tools:
        # An agent that serves as a tool is a part of this run.
        if isinstance(inner := getattr(tool, "_agent_instance", None), Agent):
            make_guardable(inner)
        # A tool that was fetched beforehand has a server that the agent does not list.
        if (source := getattr(tool, "_mcp_server_ref", None)) and (server := source()):
            _mcp.listen_to(server)
    # The SDK lists the tools once for each reply of the model.
    reply = new_id()
    return [_tools.guarded(t, hooks.run, reply, offered) if isinstance(t, FunctionTool) else t for t in tools]
