"""A call whose arguments arrived cut off never runs, and a whole one does. The clients are real."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import agents
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from acc_guard import Fix, self_heal
from acc_guard.integrations.langchain import GuardMiddleware, guarded_tool_node
from acc_guard.integrations.openai_agents import GuardedRunner
from acc_guard.integrations.pydantic_ai import GuardCapability
from tests.support.agents import Setup, call

pytestmark = pytest.mark.slow

WHOLE = '{"order": "A-17", "amount": 40}'
ASKED = {"messages": [("user", "Refund 40.")]}


class Provider(BaseHTTPRequestHandler):
    """Sends each of the server's replies, as the text of a call's arguments and a finish reason. Then it stops."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text, reason = self.server.replies.pop(0) if self.server.replies else (None, "stop")
        name = f"reply{len(self.server.replies)}{text is None}"
        head = {"id": name, "created": 1, "model": "m"}
        asked = {"index": 0, "id": name, "type": "function", "function": {"name": "refund", "arguments": text}}
        message = {"role": "assistant", **({"content": "That is all."} if text is None else {"tool_calls": [asked]})}
        if request.get("stream"):
            deltas = [message]
            if text:
                asked["function"]["arguments"] = ""
                deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": letter}}]} for letter in text]
            choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": reason}] * bool(reason)
            chunks = [{**head, "object": "chat.completion.chunk", "choices": [{"index": 0, **c}]} for c in choices]
            kind, body = "text/event-stream", "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        else:
            choice = {"index": 0, "message": message, "finish_reason": reason}
            kind, body = "application/json", json.dumps({**head, "object": "chat.completion", "choices": [choice]})
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


def middleware(client, refund, streamed):
    create_agent(ChatOpenAI(model="m", streaming=streamed, **client), [refund], middleware=[GuardMiddleware()]).invoke(
        ASKED
    )


def async_middleware(client, refund, streamed):
    agent = create_agent(ChatOpenAI(model="m", streaming=streamed, **client), [refund], middleware=[GuardMiddleware()])
    asyncio.run(agent.ainvoke(ASKED))


def decorator(client, refund, streamed):
    guarded = tool(self_heal(refund))
    create_agent(ChatOpenAI(model="m", streaming=streamed, **client), [guarded]).invoke(ASKED)


def graph(client, refund, streamed):
    model = ChatOpenAI(model="m", **client)

    def ask(state):
        if not streamed:
            return {"messages": [model.invoke(state["messages"])]}
        first, *rest = model.stream(state["messages"])
        return {"messages": [first + rest]}

    builder = StateGraph(MessagesState).add_node(ask).add_node(guarded_tool_node([refund]))
    builder.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")
    builder.compile().invoke(ASKED)


def openai_agents(client, refund, streamed):
    async def run():
        async with openai.AsyncOpenAI(**client) as connection:
            model = agents.OpenAIChatCompletionsModel("m", connection)
            agent = agents.Agent("shop", model=model, tools=[agents.function_tool(refund)])
            config = agents.RunConfig(tracing_disabled=True)
            if not streamed:
                return await GuardedRunner().run(agent, "Refund 40.", run_config=config)
            return [
                e async for e in GuardedRunner().run_streamed(agent, "Refund 40.", run_config=config).stream_events()
            ]

    asyncio.run(run())


def pydantic(client, refund, streamed):
    async def listen(context, events):
        async for _ in events:
            pass

    async def run():
        async with openai.AsyncOpenAI(**client) as connection:
            model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=connection))
            agent = pydantic_ai.Agent(model, tools=[refund], capabilities=[GuardCapability()])
            await agent.run("Refund 40.", event_stream_handler=listen if streamed else None)

    asyncio.run(run())


LANGCHAIN = [middleware, async_middleware, decorator, graph]


@pytest.fixture(params=[*LANGCHAIN, openai_agents, pydantic])
def refunds(request):
    """The refunds that are made when a model sends these replies."""
    server, made = HTTPServer(("127.0.0.1", 0), Provider), []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def refund(order: str = "all", amount: int = 0) -> str:
        """Refund an order."""
        made.append((order, amount))
        return "Refunded."

    def run(*replies, streamed=True):
        server.replies = list(replies)
        request.param({"base_url": f"http://127.0.0.1:{server.server_port}/v1", "api_key": "none"}, refund, streamed)
        return made

    yield run
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("text", "reason"),
    [(WHOLE[:-2], None), (WHOLE[:14], "length"), (WHOLE[:-2], "content_filter"), (WHOLE[:14], "tool_calls")],
)
def test_a_stream_that_ends_inside_the_arguments_runs_nothing_and_the_next_call_runs(refunds, text, reason):
    assert refunds((text, reason), (WHOLE, "tool_calls")) == [("A-17", 40)]


# The OpenAI Agents SDK passes on no finish reason.
@pytest.mark.parametrize(
    ("refunds", "reason"),
    [(host, reason) for host in (*LANGCHAIN, pydantic) for reason in (None, "length")],
    indirect=["refunds"],
)
def test_a_stream_that_ends_before_the_arguments_does_not_run_the_tool_with_its_defaults(refunds, reason):
    assert refunds(("", reason)) == []


def test_a_cut_call_that_was_not_streamed_runs_nothing(refunds):
    assert refunds((WHOLE[:-2], "length"), streamed=False) == []


@pytest.mark.parametrize("streamed", [True, False])
def test_a_whole_call_runs_without_a_finish_reason(refunds, streamed):
    assert refunds((WHOLE, None), streamed=streamed) == [("A-17", 40)]


def test_a_finished_call_without_arguments_runs(refunds):
    assert refunds(("", "tool_calls")) == [("all", 0)]


@pytest.mark.parametrize("remedy", ["fallback", "fix", "repair"])
def test_no_remedy_runs_a_call_that_was_cut_off(remedy):
    made = []

    def refund(order: str, amount: int = 0) -> str:
        """Refund an order."""
        made.append(amount)
        return "Refunded."

    options = {
        "fallback": {"fallback": lambda order, amount: refund(order, amount)},
        "fix": {"fixes": [Fix.set("order", "B")]},
    }.get(remedy, {})
    cut = {**call("refund", order="A", amount="4" if remedy == "repair" else 4), "id": "cut"}
    reply = AIMessage("", tool_calls=[cut], response_metadata={"finish_reason": "length"})
    Setup("decorator" if options else "middleware").run([reply], refund, effect="idempotent", **options)
    assert made == []
