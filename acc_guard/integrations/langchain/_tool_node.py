"""The guard in a hand-built LangGraph graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from acc_guard._errors import ConfigError
from acc_guard._guard import Guard, check_guard, healer_for
from acc_guard._langchain import cut_calls
from acc_guard._langchain.messages import blocked_reply, pending_answer
from acc_guard._langchain.results import messages_in
from acc_guard._scoping import Scope, checked_option
from acc_guard.integrations.langchain._tool_calls import aguard_call, guard_call


def guarded_tool_node(
    tools: Sequence[BaseTool | Callable[..., Any]],
    *,
    guard: Guard | None = None,
    name: str = "tools",
    scope: Scope = None,
) -> ToolNode:
    """A ``ToolNode`` whose calls are guarded as ``GuardMiddleware`` guards them. The state's key is ``messages``.

    ``scope`` says whose data its calls are: a name, or a function of the ``ToolRuntime``.
    """
    if not isinstance(tools, Sequence):
        raise ConfigError("tools must be a list of tools")
    healer_for(check_guard(guard), None)
    scope = checked_option(scope)
    cut_calls.watch_streams()
    return ToolNode(
        tools,
        name=name,
        wrap_tool_call=partial(guard_call, guard, scope),
        awrap_tool_call=partial(aguard_call, guard, scope),
    )


def blocked_answer(state: object) -> AIMessage | None:
    """The reply with which the model's node should end a looping run, or None to call the model as usual."""
    answer = pending_answer(messages_in(state))
    return blocked_reply(answer) if answer else None
