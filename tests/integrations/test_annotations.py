"""What a host's annotations say of a tool outweighs what its name suggests."""

import asyncio

import pydantic_ai
import pytest
from fastmcp import Client, FastMCP
from langchain.mcp import as_langchain_tool
from langchain_core.tools import tool
from pydantic_ai.mcp import MCPToolset

from acc_guard import self_heal
from acc_guard.integrations.pydantic_ai import GuardCapability
from tests.support.agents import Model, Setup, call


def served(body, hints):
    server = FastMCP("queue")
    server.tool(body, annotations=hints)
    return server


def langchain_mcp(body, hints):
    async def run():
        async with Client(served(body, hints)) as client:
            tools = [await as_langchain_tool(each, client) for each in await client.list_tools()]
            await Setup("middleware").agent(Model([call(body.__name__)]), tools).ainvoke({"messages": ["Go."]})

    asyncio.run(run())


def flat_metadata(body, hints):
    made = tool(body)
    made.metadata = {"title": None, "destructiveHint": None, **hints}
    Setup("middleware").run([call(body.__name__)], made)


def decorator(body, hints):
    made = tool(self_heal(body))
    made.metadata = {"mcp": {"tool": {"annotations": hints}}}
    Setup("decorator").run([call(body.__name__)], made)


def pydantic_tool(body, hints):
    annotations = pydantic_ai.ToolAnnotations(
        read_only=hints.get("readOnlyHint"), idempotent=hints.get("idempotentHint")
    )
    tools = [pydantic_ai.Tool(body, annotations=annotations)]
    pydantic_ai.Agent("test", tools=tools, capabilities=[GuardCapability(check_done=False)]).run_sync("Go.")


def pydantic_mcp(body, hints):
    toolsets = [MCPToolset(served(body, hints))]
    pydantic_ai.Agent("test", toolsets=toolsets, capabilities=[GuardCapability(check_done=False)]).run_sync("Go.")


@pytest.mark.parametrize("host", [langchain_mcp, flat_metadata, decorator, pydantic_tool, pydantic_mcp])
@pytest.mark.parametrize(
    ("name", "hints", "expected"),
    [
        ("get_job", {"readOnlyHint": False}, 1),
        ("weather", {"readOnlyHint": True}, 2),
        ("set_colour", {"readOnlyHint": False, "idempotentHint": True}, 2),
    ],
)
def test_annotations_decide_whether_a_tool_runs_again_after_a_timeout(host, name, hints, expected):
    runs = []

    def body() -> str:
        """Work."""
        runs.append(name)
        if len(runs) == 1:
            raise TimeoutError("read timed out")
        return "Done."

    body.__name__ = name
    host(body, hints)
    assert len(runs) == expected
