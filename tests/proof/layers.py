"""Every way to attach the guard, behind one function that runs one task."""

import asyncio
from contextlib import suppress
from functools import wraps

from acc_guard import Blocked, self_heal
from tests.integrations.drivers import openai_model, pydantic_model
from tests.support.agents import EVERY_SETUP, Setup, as_coroutine, both_ways

LAYERS = [
    *both_ways("plain", "plain+nested"),
    *EVERY_SETUP,
    *(f"{host}{more}" for host in ("openai", "pydantic") for more in ("", "+decorator+async")),
]


class ToolError(Exception):
    """Tells a scripted failure from a fault of the test or the guard."""


def run_task(layer, guard, replies, tools, **options):
    """Each reply is a list of calls that are made at once. ``options`` are for the first tool's decorator, if any."""
    parts = set(layer.split("+"))
    bodies = [as_coroutine(tool) for tool in tools] if "async" in parts else list(tools)
    if parts & {"plain", "decorator"}:
        bodies = [self_heal(body, guard=guard, **({} if at else options)) for at, body in enumerate(bodies)]
    if "nested" in parts:
        bodies = [self_heal(_caller_of(body), guard=guard) for body in bodies]
    if "plain" in parts:
        _in_plain_code(guard, replies, {body.__name__: body for body in bodies}, is_async="async" in parts)
    elif "openai" in parts:
        _in_openai_agents(guard, replies, bodies)
    elif "pydantic" in parts:
        _in_pydantic_ai(guard, replies, bodies)
    else:
        from langchain_core.tools import tool

        Setup(layer, guard).run(replies, *map(tool, bodies))


def _caller_of(inner):
    def caller(**arguments):
        return inner(**arguments)

    async def awaiter(**arguments):
        return await inner(**arguments)

    return wraps(inner.__wrapped__)(awaiter if asyncio.iscoroutinefunction(inner) else caller)


def _in_plain_code(guard, replies, tools, *, is_async):
    async def attempt(call):
        with suppress(ToolError, Blocked):
            await tools[call["name"]](**call["args"])

    async def work():
        async with guard.task():
            for reply in replies:
                await asyncio.gather(*map(attempt, reply))

    if is_async:
        asyncio.run(work())
        return
    with guard.task():
        for call in (call for reply in replies for call in reply):
            with suppress(ToolError, Blocked):
                tools[call["name"]](**call["args"])


def _in_openai_agents(guard, replies, tools):
    from agents import Agent, function_tool

    from acc_guard.integrations.openai_agents import GuardedRunner

    agent = Agent("clerk", model=openai_model(replies), tools=[function_tool(tool) for tool in tools])
    asyncio.run(GuardedRunner(guard).run(agent, "Do it.", max_turns=len(replies) + 3))


def _in_pydantic_ai(guard, replies, tools):
    from pydantic_ai import Agent

    from acc_guard.integrations.pydantic_ai import GuardCapability

    asyncio.run(Agent(pydantic_model(replies), tools=tools, capabilities=[GuardCapability(guard)]).run("Do it."))
