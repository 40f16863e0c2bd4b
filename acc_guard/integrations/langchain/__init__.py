"""Connects the guard to LangChain and LangGraph.

``GuardCallbackHandler``, ``MemoryRetriever`` and ``memory_tools`` need only langchain-core. The other names need the
``langchain`` extra. All but the first load on first use.
"""

import importlib
from typing import TYPE_CHECKING

from acc_guard.integrations import needing
from acc_guard.integrations.langchain._callbacks import GuardCallbackHandler

if TYPE_CHECKING:
    from acc_guard.integrations.langchain._memory import MemoryRetriever, memory_tools
    from acc_guard.integrations.langchain._middleware import GuardMiddleware
    from acc_guard.integrations.langchain._tool_calls import blocked_answer, guarded_tool_node

__all__ = [
    "GuardCallbackHandler",
    "GuardMiddleware",
    "MemoryRetriever",
    "blocked_answer",
    "guarded_tool_node",
    "memory_tools",
]

_HOMES = {
    "MemoryRetriever": "_memory",
    "memory_tools": "_memory",
    "GuardMiddleware": "_middleware",
    "blocked_answer": "_tool_calls",
    "guarded_tool_node": "_tool_calls",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with needing("langchain", "langchain", "langgraph", what=name):
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
