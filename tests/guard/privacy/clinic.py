"""A clinic's tools, and one conversation with them in each host. `python clinic.py` serves them over MCP."""

import asyncio
import functools
import json
import os
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from acc_guard import Blocked, self_heal


def find_patient(ward: str, name: str) -> str:
    """Find a patient."""
    if ward.startswith("east"):
        raise ValueError(f"unknown ward '{ward}' for the patient {name}")
    return f"{name} is in {ward}."


def send_invoice(to: str, text: str) -> str:
    """Send an invoice."""
    if text.startswith("late"):
        raise TimeoutError(f"no answer while sending to {to}")
    return f"Sent to {to}: {text}"


def tools_of(guard):
    def remember(text: str) -> str:
        """Keep a note."""
        guard.memory.add(text)
        return "Kept."

    def read_records(query: str) -> str:
        """Read all that the guard will tell a tool."""
        found = (guard.briefing(), guard.memory.search(query, limit=50), guard.patterns(), guard.writes())
        return "\n".join(map(str, found))

    return [find_patient, send_invoice, remember, read_records]


@dataclass
class Caller:
    scope: str | None


class Conversation:
    """`turn` takes the user's words and the model's calls, and returns all that the model was sent."""

    hears_users = takes_notes = True

    def __init__(self, guard, scope, cli=None):
        self.guard, self.scope, self.cli = guard, scope, cli
        self.tools, self.thread, self.history = tools_of(guard), uuid.uuid4().hex, []

    def option(self, function):
        """An unscoped conversation has no option at all, as in a program that has never heard of scopes."""
        return {"scope": function} if self.scope else {}


class Decorators(Conversation):
    hears_users = False

    def turn(self, prompt, calls):
        tools, told = {tool.__name__: self_heal(tool, guard=self.guard) for tool in self.tools}, []
        with self.guard.task(self.thread, scope=self.scope):
            told.append(self.guard.briefing())
            for call in calls:
                try:
                    told.append(tools[call["name"]](**call["args"]))
                except (ValueError, TimeoutError, Blocked) as error:
                    told += [str(error), *getattr(error, "__notes__", ())]
        return "\n".join(told)


class Middleware(Conversation):
    def agent(self, model):
        from langchain.agents import create_agent

        from acc_guard.integrations.langchain import GuardMiddleware

        middleware = GuardMiddleware(self.guard, **self.option(lambda runtime: runtime.context.scope))
        return create_agent(model, self.tools, middleware=[middleware], context_schema=Caller)

    def callbacks(self):
        return []

    def turn(self, prompt, calls):
        from tests.support.agents import Model

        model = Model(calls)
        config = {"configurable": {"thread_id": self.thread, "user": self.scope}, "callbacks": self.callbacks()}
        state = self.agent(model).invoke({"messages": [*self.history, prompt]}, config, context=Caller(self.scope))
        self.history = state["messages"]
        return "\n".join(message.text for prompt in model.prompts for message in prompt)


class Callback(Middleware):
    hears_users = False

    def agent(self, model):
        from langchain.agents import create_agent

        tools = [self_heal(tool, guard=self.guard, on_failure="return") for tool in self.tools]
        return create_agent(model, tools, context_schema=Caller)

    def callbacks(self):
        from acc_guard.integrations.langchain import GuardCallbackHandler

        return [GuardCallbackHandler(self.guard, **self.option(lambda config: config["configurable"]["user"]))]


class ToolNode(Middleware):
    hears_users = False

    def agent(self, model):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import tools_condition

        from acc_guard.integrations.langchain import guarded_tool_node

        graph = StateGraph(MessagesState, context_schema=Caller)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        option = self.option(lambda runtime: runtime.context.scope)
        graph.add_node("tools", guarded_tool_node(self.tools, guard=self.guard, **option))
        graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
        return graph.compile()


class PydanticAI(Conversation):
    def turn(self, prompt, calls):
        from pydantic_ai import Agent

        from acc_guard.integrations.pydantic_ai import GuardCapability
        from tests.integrations.drivers import pydantic_model

        prompts, capability = [], GuardCapability(self.guard, **self.option(lambda context: context.deps.scope))
        agent = Agent(pydantic_model(calls, prompts), tools=self.tools, capabilities=[capability], deps_type=Caller)
        run = agent.run(prompt, deps=Caller(self.scope), message_history=self.history, conversation_id=self.thread)
        self.history = asyncio.run(run).all_messages()
        return "\n".join(prompts)


class OpenAIAgents(Conversation):
    def turn(self, prompt, calls):
        from agents import Agent, RunConfig, function_tool

        from acc_guard.integrations.openai_agents import GuardedRunner
        from tests.integrations.drivers import openai_model, user

        model = openai_model(calls)
        agent = Agent("clerk", model=model, tools=[function_tool(tool) for tool in self.tools])
        runner = GuardedRunner(self.guard, **self.option(lambda wrapper: wrapper.context.scope))
        options = {"context": Caller(self.scope), "run_config": RunConfig(group_id=self.thread, tracing_disabled=True)}
        self.history = runner.run_sync(agent, [*self.history, user(prompt)], max_turns=50, **options).to_input_list()
        return "\n".join(f"{call.system_instructions} {call.input}" for call in model.calls)


def mcp_server(tools, name):
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    def telling_errors(tool):
        @functools.wraps(tool)
        def told(**arguments):
            try:
                return tool(**arguments)
            except (ValueError, TimeoutError) as error:
                raise ToolError(f"{type(error).__name__}: {error}") from error

        return told

    server = MCPServer(name, log_level="CRITICAL")
    for tool in tools:
        server.tool()(telling_errors(tool))
    return server


def talk(server, calls, mode="auto"):
    from mcp import Client

    async def run():
        async with Client(server, mode=mode) as client:
            results = [await client.call_tool(call["name"], call["args"]) for call in calls]
            return "\n".join([client.instructions or "", *(result.model_dump_json() for result in results)])

    return asyncio.run(run())


class McpServer(Conversation):
    """Over stdio a server has one client, so each conversation has a server of its own, with its own name."""

    hears_users = False

    def turn(self, prompt, calls):
        from acc_guard.integrations.mcp import guard_server

        server = mcp_server(self.tools, self.thread)
        return talk(guard_server(server, guard=self.guard, **self.option(lambda context: self.scope)), calls)


class FastMcp(McpServer):
    def turn(self, prompt, calls):
        from fastmcp import FastMCP

        from acc_guard.integrations.mcp import guard_server

        server = FastMCP(self.thread, tools=self.tools)
        server = guard_server(server, guard=self.guard, **self.option(lambda context: self.scope))
        return talk(server._mcp_server, calls, "legacy")


def command(scope, *words):
    from mcp import StdioServerParameters, stdio_client

    environment = {name: value for name, value in os.environ.items() if name.startswith("ACC_")}
    environment |= {"ACC_GUARD_SCOPE": scope} if scope else {}
    server = StdioServerParameters(command=sys.executable, args=["-m", "acc_guard", *words], env=environment)
    return stdio_client(server, errlog=sys.__stderr__)


def plain(calls):
    """A server in another process has only the tools that need no guard."""
    return [call for call in calls if call["name"] in (find_patient.__name__, send_invoice.__name__)]


class McpProxy(McpServer):
    def turn(self, prompt, calls):
        words = ("mcp", "proxy", "--", sys.executable, __file__, self.thread)
        return talk(command(self.scope, *words), plain(calls))


def outcome_of(call):
    """Return whether a call has failed, and its text."""
    tool = {tool.__name__: tool for tool in (find_patient, send_invoice)}[call["name"]]
    try:
        return False, tool(**call["args"])
    except (ValueError, TimeoutError) as error:
        return True, f"{type(error).__name__}: {error}"


class ClaudeCode(Conversation):
    """Its hooks, event by event. Every session is the owner's."""

    takes_notes = False

    def turn(self, prompt, calls):
        from tests.integrations.claude_sessions import Session

        session = Session(self.cli, Path.cwd(), self.thread)
        session.transcript = Path.cwd().parent / f"{self.thread}.jsonl"
        told = [session.send("SessionStart", source="startup"), session.send("UserPromptSubmit", prompt=prompt)]
        session.write("user", prompt)
        for call in plain(calls):
            name, arguments = f"mcp__clinic__{call['name']}", call["args"]
            told.append(reply := session.before(arguments, name))
            if not reply.get("permissionDecision"):
                has_failed, text = outcome_of(call)
                told.append(
                    session.fails(arguments, text, name) if has_failed else session.succeeds(arguments, name, text)
                )
        return json.dumps([*told, session.stop("That is all.")])


class OpenClaw(Conversation):
    """The events that its plugin sends. A scope is a sender, and an unscoped conversation has none."""

    takes_notes = False

    def turn(self, prompt, calls):
        sender = self.scope and self.scope.removeprefix("openclaw:")
        run = {"runId": uuid.uuid4().hex, "sessionKey": f"agent:main:{self.thread}", "sender": sender}

        def send(hook, **fields):
            reply = self.cli("hook", "openclaw", stdin=json.dumps({"hook": hook, **run, **fields}).encode())
            assert reply.code == 0, reply.err
            return json.loads(reply.out)

        told = [send("prompt", trigger="user", prompt=prompt, messages=self.history)]
        for call in plain(calls):
            asked = {"toolName": call["name"], "toolCallId": uuid.uuid4().hex, "params": call["args"]}
            told.append(reply := send("before", **asked))
            if not reply.get("refusal"):
                has_failed, text = outcome_of(call)
                told.append(send("result", **asked, text=text, signs={"isError": has_failed}))
        self.history += [{"role": "user", "content": prompt}, {"role": "assistant", "content": "That is all."}]
        return json.dumps([*told, send("finalize", answer="That is all.", messages=self.history)])


if __name__ == "__main__":
    mcp_server([find_patient, send_invoice], sys.argv[1]).run()
