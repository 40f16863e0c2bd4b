"""Each host with the guard on, running one turn of a scripted model."""

import asyncio
import itertools
import json
import os
import sys
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from acc_guard import Guard
from acc_guard._cli import main
from tests.integrations import shop
from tests.support.agents import LAST_WORDS
from tests.support.optional import claude_sdk

_ids = itertools.count()


@dataclass
class Seen:
    results: list = field(default_factory=list)
    """What the model read after each call."""
    told: str = ""
    """All that it was sent for its last reply."""
    answer: str = ""
    asked: int = 0
    """How often a person was asked to approve."""


class Host:
    approves_held_writes = True
    """What the person answers, in a host that asks before a held write is repeated."""

    def __init__(self, workspace, service, request):
        self.workspace, self.url, self.request = workspace, service.url, request
        self.guard = Guard(workspace=workspace)
        self.tools = shop.tools_at(service.url)
        self.thread, self.history, self._read = None, [], 0

    def name_of(self, tool):
        return tool

    def run(self, steps, prompt="Do it.", *, thread=None, **options):
        """Run the first turn of a new conversation."""
        self.thread, self.history, self._read = thread or uuid.uuid4().hex, [], 0
        return self._new_part(self.turn(steps, prompt, **options))

    def go_on(self, steps, prompt="Continue."):
        """Run the conversation's next turn with a new guard, which has only the store, as a new process has."""
        self.guard = Guard(workspace=self.workspace)
        return self._new_part(self.turn(steps, prompt))

    def _new_part(self, seen):
        seen.results, self._read = seen.results[self._read :], len(seen.results)
        return seen


class LangChain(Host):
    def turn(self, steps, prompt):
        from langchain.agents import create_agent
        from langchain.agents.middleware import HumanInTheLoopMiddleware
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.types import Command

        from acc_guard.integrations.langchain import GuardMiddleware
        from tests.support.agents import Model

        model, config, asked = Model(steps), {"configurable": {"thread_id": self.thread}}, 0
        layers = [HumanInTheLoopMiddleware({"refund_order": True}), GuardMiddleware(self.guard)]
        agent = create_agent(model, self.tools, middleware=layers, checkpointer=InMemorySaver())
        state = agent.invoke({"messages": [*self.history, prompt]}, config)
        while "__interrupt__" in state:
            asked += 1
            state = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
        self.history = state["messages"]
        results = [message.text for message in state["messages"] if message.type == "tool"]
        return Seen(results, "\n".join(each.text for each in model.prompts[-1]), state["messages"][-1].text, asked)


def pydantic_model(steps, prompts=None):
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import DeltaToolCall, FunctionModel

    steps, prompts = iter(steps), [] if prompts is None else prompts

    def next_step(messages, info):
        said = (str(getattr(part, "content", "")) for message in messages for part in message.parts)
        prompts.append("\n".join([info.instructions or "", *said]))
        return next(steps, LAST_WORDS)

    def part_for(call):
        return ToolCallPart(call["name"], call["args"], call.get("id") or uuid.uuid4().hex)

    def reply(messages, info):
        if isinstance(step := next_step(messages, info), str):
            return ModelResponse(parts=[TextPart(step)])
        calls = step if isinstance(step, list) else [step]
        return ModelResponse(parts=[part_for(each) for each in calls])

    async def stream(messages, info):
        step = next_step(messages, info)
        yield step if isinstance(step, str) else {0: DeltaToolCall(step["name"], json.dumps(step["args"]))}

    return FunctionModel(reply, stream_function=stream)


def pydantic_results(result):
    parts = (part for message in result.all_messages() for part in message.parts)
    return [str(part.content) for part in parts if part.part_kind == "tool-return"]


class PydanticAI(Host):
    def options(self):
        """How a run is told of its conversation."""
        return {"message_history": self.history, "conversation_id": self.thread}

    def turn(self, steps, prompt):
        from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool

        from acc_guard.integrations.pydantic_ai import GuardCapability

        prompts, asked = [], 0
        tools = [Tool(tool, requires_approval=tool.__name__ == "refund_order") for tool in self.tools]
        agent = Agent(
            pydantic_model(steps, prompts),
            tools=tools,
            output_type=[str, DeferredToolRequests],
            capabilities=[GuardCapability(self.guard)],
        )
        result = asyncio.run(agent.run(prompt, **self.options()))
        while isinstance(result.output, DeferredToolRequests):
            asked += 1
            yes = DeferredToolResults(approvals={call.tool_call_id: True for call in result.output.approvals})
            result = asyncio.run(agent.run(message_history=result.all_messages(), deferred_tool_results=yes))
        self.history = result.all_messages()
        return Seen(pydantic_results(result), prompts[-1], result.output, asked)


def openai_model(steps):
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    def items(step):
        if isinstance(step, str):
            return [assistant_message(step, item_id=f"msg{next(_ids)}")]
        calls = step if isinstance(step, list) else [step]
        return [function_call(each["name"], each["args"], call_id=each.get("id") or uuid.uuid4().hex) for each in calls]

    return ScriptedModel(ModelStep(items(step), response_id=uuid.uuid4().hex) for step in [*steps, *[LAST_WORDS] * 3])


def user(text):
    return {"role": "user", "content": text}


def openai_results(result):
    return [str(item["output"]) for item in result.to_input_list() if item.get("type") == "function_call_output"]


class OpenAIAgents(Host):
    def options(self):
        """How a run is told of its conversation."""
        from agents import SQLiteSession

        return {"session": SQLiteSession(self.thread, self.workspace.parent / "sessions.db")}

    def turn(self, steps, prompt):
        from agents import Agent, RunState, function_tool

        from acc_guard.integrations.openai_agents import GuardedRunner

        model, runner, asked = openai_model(steps), GuardedRunner(self.guard), 0
        tools = [function_tool(tool, needs_approval=tool.__name__ == "refund_order") for tool in self.tools]
        agent = Agent("clerk", model=model, tools=tools)
        options = self.options()
        result = runner.run_sync(agent, prompt if options else [*self.history, user(prompt)], **options)
        while result.interruptions:
            asked, state = asked + 1, asyncio.run(RunState.from_string(agent, result.to_state().to_string()))
            state.approve(state.get_interruptions()[0])
            result = runner.run_sync(agent, state, session=options.get("session"))
        self.history, self.last_response = result.to_input_list(), result.last_response_id
        last = model.calls[-1]
        said = [str(item.get("content", item.get("output", ""))) for item in last.input]
        results, self._read = [str(item.output) for item in result.new_items if hasattr(item, "output")], 0
        return Seen(results, "\n".join([last.system_instructions or "", *said]), result.final_output, asked)


class OwnLoop(Host):
    """A loop around `task.wrap`, with messages in OpenAI's format. It asks for approval by itself."""

    def turn(self, steps, prompt):
        steps, seen, messages = iter(steps), Seen(), [*self.history, user(prompt)]
        functions, self.history = {tool.__name__: tool for tool in self.tools}, messages
        with self.guard.task(conversation=self.thread) as task:
            call, briefing = self.wrap(task, functions, messages), self.guard.briefing(tools=list(functions))
            while not call.blocked:
                seen.told = "\n".join([briefing, *(each["content"] or "" for each in messages)])
                if isinstance(step := next(steps, LAST_WORDS), str):
                    messages.append({"role": "assistant", "content": step})
                    if not (feedback := self.result_of(call.review(step))):
                        break
                    messages.append(user(feedback))
                    continue
                asked = [
                    {"id": uuid.uuid4().hex, "function": {"name": each["name"], "arguments": json.dumps(each["args"])}}
                    for each in (step if isinstance(step, list) else [step])
                ]
                messages.append({"role": "assistant", "content": None, "tool_calls": asked})
                for each in asked:
                    seen.asked += each["function"]["name"] == "refund_order"
                    reply = self.result_of(call(**each["function"], id=each["id"]))
                    messages.append({"role": "tool", "tool_call_id": each["id"], "content": reply.text})
        seen.results = [each["content"] for each in messages if each["role"] == "tool"]
        seen.answer = call.blocked or step
        return seen

    def wrap(self, task, functions, messages):
        return task.wrap(functions, messages=messages)

    def result_of(self, returned):
        return returned


class OwnAsyncLoop(OwnLoop):
    def wrap(self, task, functions, messages):
        return task.awrap(functions, messages=messages)

    def result_of(self, returned):
        return asyncio.run(returned)


class Mcp(Host):
    """The script is the client: a server sees neither a prompt nor an answer."""

    mode = "auto"

    def turn(self, steps, prompt):
        from mcp import Client
        from mcp.types import ElicitResult

        seen, self._read = Seen(), 0

        async def approve(context, params):
            seen.asked += 1
            return ElicitResult(action="accept", content={"approved": True})

        async def talk():
            async with Client(self.server(), elicitation_callback=approve, mode=self.mode) as client:
                for step in steps:
                    if isinstance(step, str):
                        seen.answer = step
                        break
                    result = await client.call_tool(step["name"], step["args"])
                    seen.results.append("\n".join(block.text for block in result.content))

        asyncio.run(talk())
        seen.told = "\n".join(seen.results)
        return seen


class McpMiddleware(Mcp):
    def server(self):
        from acc_guard.integrations.mcp import guard_server

        return guard_server(shop.mcp_server(self.url, tools=self.tools), guard=self.guard)


class FastMcp(Mcp):
    mode = "legacy"

    def server(self):
        from fastmcp import Context, FastMCP

        from acc_guard.integrations.mcp import guard_server

        *plain, refund = self.tools

        async def refund_order(order: str, ctx: Context) -> str:
            await ctx.elicit("Refund it?", shop.Approval)
            return refund(order)

        return guard_server(FastMCP("shop", tools=[*plain, refund_order]), guard=self.guard)._mcp_server


def proxied(workspace, *command):
    from mcp import StdioServerParameters

    words = ["-m", "acc_guard", "mcp", "proxy", "--workspace", str(workspace), "--", *map(str, command)]
    settings = {name: value for name, value in os.environ.items() if name.startswith("ACC_GUARD_")}
    return StdioServerParameters(command=sys.executable, args=words, env=settings)


class McpProxy(Mcp):
    def server(self):
        return proxied(self.workspace, sys.executable, shop.__file__, self.url)


class LegacyMcpProxy(McpProxy):
    mode = "legacy"


def texts_in(value):
    if isinstance(value, dict):
        return texts_in(value.get("content", value.get("text", "")))
    return "\n".join(map(texts_in, value)) if isinstance(value, list) else value or ""


def seen_in(messages, is_call):
    """A hook's words may come in a message of their own, so a result is all that follows a call."""
    results, is_open = [], False
    for message in messages:
        if message["role"] == "assistant":
            is_open = is_call(message)
            results += [""] * is_open
        elif is_open:
            results[-1] += texts_in(message) + "\n"
    return Seen(results, texts_in(messages))


class ClaudeCode(Host):
    """The real program, which its SDK carries, with the installed hooks. The shop is one of its MCP servers."""

    def name_of(self, tool):
        return tool if tool[0].isupper() else f"mcp__shop__{tool}"

    def turn(self, steps, prompt, **options):
        claude_sdk()
        from claude_agent_sdk import (
            ClaudeAgentOptions,
            ClaudeSDKClient,
            PermissionResultAllow,
            PermissionResultDeny,
            ResultMessage,
        )

        assert main(["install", "claude-code", "--workspace", str(self.workspace)]) == 0
        model, home, asked = self.request.getfixturevalue("model_server"), self.workspace.parent / "home", []
        model.script(step if isinstance(step, str) else {**step, "name": self.name_of(step["name"])} for step in steps)
        home.mkdir(exist_ok=True)

        async def approve(tool, arguments, context):
            if "[acc-guard]" in (context.decision_reason or "") and not self.approves_held_writes:
                return PermissionResultDeny(message=context.decision_reason)
            asked.append(tool)
            return PermissionResultAllow()

        # It must know nothing of this machine's own set-up.
        monkeypatch = self.request.getfixturevalue("monkeypatch")
        for name in [name for name in os.environ if name.startswith(("CLAUDE", "ANTHROPIC"))]:
            monkeypatch.delenv(name)
        offline = dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"), "1")
        places = dict.fromkeys(("HOME", "TMPDIR", "CLAUDE_CODE_TMPDIR"), str(home))
        if self.history:
            options["resume"] = self.result.session_id
        options = ClaudeAgentOptions(
            cwd=self.workspace,
            env={"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "none", **offline, **places},
            setting_sources=["local"],
            permission_mode="default",
            mcp_servers={"shop": {"command": sys.executable, "args": [shop.__file__, self.url, "--never-ask"]}},
            allowed_tools=["Bash", "Write", *(self.name_of(tool.__name__) for tool in self.tools[:-1])],
            can_use_tool=approve,
            **options,
        )

        async def talk():
            async with ClaudeSDKClient(options) as client, asyncio.timeout(120):
                while (await client.get_mcp_status())["mcpServers"][0]["status"] == "pending":
                    await asyncio.sleep(0.1)
                await client.query(prompt)
                return next(
                    each for each in [m async for m in client.receive_response()] if isinstance(each, ResultMessage)
                )

        self.result = asyncio.run(talk())
        self.history = model.requests[-1]["messages"]
        seen = seen_in(self.history, lambda message: '"tool_use"' in json.dumps(message))
        seen.answer, seen.asked = self.result.result or "", len(asked)
        return seen


class OpenClaw(Host):
    """A real gateway with the installed plugin. The shop is one of its MCP servers."""

    def __init__(self, workspace, service, request):
        self.gateway = request.getfixturevalue("gateway")
        super().__init__(self.gateway.workspace, service, request)

    def name_of(self, tool):
        return f"shop__{tool}"

    def turn(self, steps, prompt):
        def dispatched(step):
            return {"name": "tool_call", "args": {"id": self.name_of(step["name"]), "args": step["args"]}}

        script = [step if isinstance(step, str) else dispatched(step) for step in steps]
        messages = self.gateway.chat(script, prompt, self.thread)
        seen = seen_in(messages, lambda message: bool(message.get("tool_calls")))
        seen.results = [result.replace("\\n", "\n").replace('\\"', '"') for result in seen.results]
        return seen


HOSTS = {
    "LangChain": (LangChain, "LangChain"),
    "OpenAI Agents": (OpenAIAgents, "OpenAI Agents"),
    "pydantic-ai": (PydanticAI, "pydantic-ai"),
    "task.wrap": (OwnLoop, "Your own loop"),
    "task.awrap": (OwnAsyncLoop, "Your own loop"),
    "MCPServer": (McpMiddleware, "MCP"),
    "FastMCP": (FastMcp, "MCP"),
    "MCP proxy": (McpProxy, "MCP"),
    "MCP proxy, 2025 protocol": (LegacyMcpProxy, "MCP"),
    "Claude Code": (ClaudeCode, "Claude Code"),
    "OpenClaw": (OpenClaw, "OpenClaw"),
}
"""Each with its column in the manual's table."""

ROOT = Path(__file__).parents[2]
