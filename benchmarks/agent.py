"""What each layer adds to an agent run in which nothing fails."""

import asyncio
from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool

from acc_guard import Guard, self_heal
from acc_guard.integrations.langchain import GuardCallbackHandler, GuardMiddleware
from benchmarks.model import ScriptedModel, tool_call
from benchmarks.options import Options
from benchmarks.scratch import scratch_guard
from benchmarks.table import Table, against
from benchmarks.timing import take_turns

STEPS = 20
_TARGET = 1.10
_MODES = ("sync", "async")
_BASE = "unguarded"
_SETUPS = {
    _BASE: (),
    "unguarded again (noise)": (),
    "`ToolRetryMiddleware`": ("retry",),
    "the middleware's hooks, empty": ("empty",),
    "`@self_heal`": ("decorator",),
    "`GuardCallbackHandler`": ("handler",),
    "`GuardMiddleware`": ("middleware",),
    "all three": ("decorator", "handler", "middleware"),
}
_QUESTION = {"messages": [{"role": "user", "content": "Check the orders."}]}


def get_order(number: int) -> str:
    """Get an order's state."""
    return f"Order {number} has shipped."


async def aget_order(number: int) -> str:
    return f"Order {number} has shipped."


def _script(messages: list[BaseMessage]) -> AIMessage:
    done = len(messages) // 2
    return tool_call("get_order", {"number": done}, done) if done < STEPS else AIMessage("All have shipped.")


class EmptyHooks(GuardMiddleware):
    """What LangChain itself charges for GuardMiddleware's state and hooks, when these do nothing."""

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        return {}

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any]:
        return {}

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        return handler(request)

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        return await handler(request)

    after_agent, aafter_agent = before_agent, abefore_agent
    wrap_model_call, awrap_model_call = wrap_tool_call, awrap_tool_call


class Agent:
    def __init__(self, layers: tuple[str, ...], guard: Guard) -> None:
        bodies: list[Any] = [get_order, aget_order]
        if "decorator" in layers:
            bodies = [self_heal(body, guard=guard) for body in bodies]
        middleware: dict[str, Any] = {
            "retry": ToolRetryMiddleware(),
            "empty": EmptyHooks(guard),
            "middleware": GuardMiddleware(guard),
        }
        self._graph: Any = create_agent(
            ScriptedModel(script=_script),
            [StructuredTool.from_function(*bodies)],
            middleware=[middleware[layer] for layer in layers if layer in middleware],
        )
        self._config: RunnableConfig = {"callbacks": [GuardCallbackHandler(guard)] if "handler" in layers else []}

    def run(self, runner: asyncio.Runner | None) -> None:
        if runner:
            result = runner.run(self._graph.ainvoke(_QUESTION, self._config))
        else:
            result = self._graph.invoke(_QUESTION, self._config)
        if result["messages"][-2].content != get_order(STEPS - 1):
            raise RuntimeError("the run did not take all of its steps")

    def graph_steps(self) -> int:
        return sum(1 for _ in self._graph.stream(_QUESTION, self._config, stream_mode="updates"))


def run(options: Options) -> Iterator[Table]:
    rounds = 1 if options.quick else 30
    with scratch_guard() as guard, asyncio.Runner() as runner:
        agents = {name: Agent(layers, guard) for name, layers in _SETUPS.items()}
        runs = {
            (name, mode): partial(agent.run, runner if mode == "async" else None)
            for name, agent in agents.items()
            for mode in _MODES
        }
        seconds = take_turns(runs, rounds)
        steps = {name: agent.graph_steps() for name, agent in agents.items()}

    rows = []
    for name, layers in _SETUPS.items():
        row: list[object] = [name]
        for mode in _MODES:
            own = seconds[name, mode]
            ratio = median(mine / base for mine, base in zip(own, seconds[_BASE, mode], strict=True))
            row += [
                f"{median(own) * 1e3:.1f}",
                against(ratio, _TARGET) if set(layers) - {"retry", "empty"} else f"{ratio:.2f}x",
            ]
        rows.append([*row, steps[name]])
    header = [cell for mode in _MODES for cell in (f"{mode}, ms", f"ratio (target {_TARGET:.2f}x)")]
    note = f"CPU time; medians of {rounds} rounds, each ratio taken within its round. The model is scripted."
    yield Table(f"An agent run of {STEPS} tool calls", ["", *header, "graph steps"], rows, note)
