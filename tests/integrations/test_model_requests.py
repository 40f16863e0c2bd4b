"""The model's side of a run, with the real OpenAI and Anthropic clients against a provider on loopback."""

import asyncio
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import agents
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from acc_guard import ConfigError, Guard
from acc_guard.integrations.langchain import GuardMiddleware
from acc_guard.integrations.openai_agents import GuardedRunner
from acc_guard.integrations.pydantic_ai import GuardCapability
from tests.integrations.drivers import openai_model, pydantic_model
from tests.support.agents import Model, call
from tests.support.model_server import anthropic_events, openai_events
from tests.support.optional import need

BUSY = (529, {"type": "overloaded_error", "message": "Overloaded"})
QUOTA = (429, {"code": "insufficient_quota", "message": "You exceeded your current quota, please check your plan."})
BREAKS = "Half an answ"
WINDOW = 20_000


class Provider:
    """Plays its steps: a text, a call or an error. It refuses a request of more than ``WINDOW`` tokens."""

    def __init__(self):
        self.steps, self.requests = [], []
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status, kind, text = provider.reply(json.loads(body), len(body) // 4, "/chat/" in self.path)
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Retry-After-Ms", "1")  # The clients' own waits are real.
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *args):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def reply(self, request, tokens, is_openai):
        self.requests.append(request)
        too_long = (400, {"message": f"prompt is too long: {tokens} tokens > {WINDOW} maximum"})
        step, id_ = too_long if tokens > WINDOW else self.steps.pop(0), f"call{len(self.requests)}abcdefgh"
        if isinstance(step, tuple):
            return step[0], "application/json", json.dumps({"type": "error", "error": step[1]})
        if request.get("stream"):
            events = list((openai_events if is_openai else anthropic_events)(step, id_))
            if step == BREAKS:
                error = json.dumps({"type": "error", "error": BUSY[1]})
                events = [*events[: 1 if is_openai else 3], f"event: error\ndata: {error}"]
            return 200, "text/event-stream", "".join(f"{event}\n\n" for event in events)
        if is_openai:
            message = json.loads(next(openai_events(step, id_)).removeprefix("data: "))["choices"][0]["delta"]
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            whole = {"object": "chat.completion", "created": 1, "choices": choices}
        else:
            block = {"type": "text", "text": step}
            if not isinstance(step, str):
                block = {"type": "tool_use", "id": id_, "name": step["name"], "input": step["args"]}
            usage = {"input_tokens": 1, "output_tokens": 1}
            whole = {"type": "message", "role": "assistant", "content": [block], "usage": usage}
        return 200, "application/json", json.dumps({"id": id_, "model": "m", **whole})


@pytest.fixture
def provider():
    provider = Provider()
    threading.Thread(target=provider.server.serve_forever, args=(0.01,), daemon=True).start()
    yield provider
    provider.server.shutdown()
    provider.server.server_close()


# Each host runs one turn, and returns its answer and its saved messages as text. A list as `seen` makes it stream.


async def langchain_openai(url, tools=(), prompt="Go.", seen=None, model=None, before=(), **options):
    model = model or ChatOpenAI(
        model="m", base_url=url, api_key="none", http_async_client=openai.DefaultAsyncHttpxClient()
    )
    agent = create_agent(model, tools, middleware=[*before, GuardMiddleware(**options)])
    if seen is None:
        state = await agent.ainvoke({"messages": [prompt]})
    else:
        async for mode, part in agent.astream({"messages": [prompt]}, stream_mode=["messages", "values"]):
            if mode == "values":
                state = part
            elif part[0].type != "tool":
                seen.append(part[0].text)
    return state["messages"][-1].text, str([message.content for message in state["messages"]])


async def langchain_anthropic(url, *given, **options):
    model = need("langchain_anthropic").ChatAnthropic(model="m", base_url=url, api_key="none", max_tokens=100)
    return await langchain_openai(url, *given, model=model, **options)


async def openai_agents(url, tools=(), prompt="Go.", seen=None, retry=None, **options):
    model = agents.OpenAIChatCompletionsModel("m", openai.AsyncOpenAI(base_url=url, api_key="none"))
    settings = agents.ModelSettings(retry=retry)
    agent = agents.Agent("clerk", model=model, model_settings=settings, tools=list(map(agents.function_tool, tools)))
    if seen is None:
        result = await GuardedRunner(**options).run(agent, prompt)
    else:
        result = GuardedRunner(**options).run_streamed(agent, prompt)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                seen.append(event.data.delta)
    return result.final_output, str(result.to_input_list())


async def pydantic_openai(url, tools=(), prompt="Go.", seen=None, model=None, **options):
    model = model or OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = pydantic_ai.Agent(model, tools=tools, capabilities=[GuardCapability(**options)])
    if seen is None:
        result = await agent.run(prompt)
        return result.output, str(result.all_messages())
    async with agent.run_stream(prompt) as result:
        async for text in result.stream_text(delta=True, debounce_by=None):
            seen.append(text)
        return await result.get_output(), str(result.all_messages())


async def pydantic_anthropic(url, *given, **options):
    need("anthropic")
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    model = AnthropicModel("m", provider=AnthropicProvider(base_url=url, api_key="none"))
    return await pydantic_openai(url, *given, model=model, **options)


@pytest.fixture(
    params=[
        langchain_openai,
        openai_agents,
        pydantic_openai,
        pytest.param(langchain_anthropic, marks=pytest.mark.slow),
        pytest.param(pydantic_anthropic, marks=pytest.mark.slow),
    ]
)
def turn(request, provider):
    def run(steps, *given, **options):
        provider.steps = list(steps)
        return asyncio.run(request.param(provider.url, *given, **options))

    return run


def fails(turn, saying, *given, **options):
    with pytest.raises(Exception, match=saying):
        turn(*given, **options)


def get_log(name: str) -> str:
    """Read a log."""
    return "first line\n" + "a line of the log\n" * (20_000 if name == "all" else 100) + "last line"


@pytest.mark.parametrize("streams", [False, True])
def test_an_error_that_outlasts_the_clients_retries_is_retried(turn, provider, streams):
    assert turn([BUSY] * 3 + ["Hello."], seen=[] if streams else None)[0] == "Hello."
    assert len(provider.requests) == 4


@pytest.mark.parametrize(("retries", "requests"), [(0, 3), (2, 3), (3, 4), (5, 6)])
def test_the_clients_own_retries_count_against_the_budget(turn, provider, tmp_path, retries, requests):
    fails(turn, "Overloaded", [BUSY] * 20, guard=Guard(tmp_path, config={"recovery": {"max_retries": retries}}))
    assert len(provider.requests) == requests


def test_each_request_has_the_budget_and_the_client_keeps_its_retries(turn, provider):
    steps = [*[BUSY] * 3, call("get_log", name="one"), *[BUSY] * 3, "Hello."]
    assert turn(steps, [get_log])[0] == "Hello."


@pytest.mark.parametrize(("error", "requests"), [(QUOTA, 3), ((401, {"message": "Your key is wrong."}), 1)])
def test_a_spent_quota_or_a_wrong_key_is_not_retried(turn, provider, error, requests):
    fails(turn, "quota|key", [error] * 9)
    assert len(provider.requests) == requests


def test_nothing_is_retried_once_the_user_has_seen_a_part_of_the_reply(turn, provider):
    seen = []
    fails(turn, "Overloaded", [BREAKS, "Hello."], seen=seen)
    assert ("".join(seen), len(provider.requests)) == (BREAKS, 1)


def test_a_retrying_middleware_does_not_multiply_the_budget(provider):
    provider.steps = [BUSY] * 20
    theirs = ModelRetryMiddleware(max_retries=2, initial_delay=0, on_failure="error")
    with pytest.raises(openai.APIStatusError):
        asyncio.run(langchain_openai(provider.url, before=[theirs]))
    assert len(provider.requests) == 3 * 3 + 1


def test_an_agents_own_retry_settings_stand(provider):
    provider.steps = [BUSY] * 20
    with pytest.raises(openai.APIStatusError):
        asyncio.run(openai_agents(provider.url, retry=agents.ModelRetrySettings(max_retries=0)))
    assert len(provider.requests) == 1


def test_a_request_that_may_have_run_the_providers_tool_is_not_sent_again():
    tools = [{"type": "mcp", "server_label": "bank"}]
    with pytest.raises(TimeoutError):
        create_agent(Model([TimeoutError("timed out")]), tools, middleware=[GuardMiddleware()]).invoke(
            {"messages": ["Go."]}
        )
    agent = create_agent(Model([TimeoutError("timed out"), "Hello."]), [], middleware=[GuardMiddleware()])
    assert agent.invoke({"messages": ["Go."]})["messages"][-1].text == "Hello."


def test_our_retry_policy_does_not_make_the_agents_sdk_run_a_hosted_mcp_tool_again(provider):
    provider.steps = [(500, {"message": "Try again."}), QUOTA]
    model = agents.OpenAIResponsesModel("m", openai.AsyncOpenAI(base_url=provider.url, api_key="none"))
    bank = agents.HostedMCPTool({"type": "mcp", "server_label": "bank", "require_approval": "never"})
    with pytest.raises(openai.APIStatusError):
        asyncio.run(GuardedRunner().run(agents.Agent("clerk", model=model, tools=[bank]), "Pay."))
    assert len(provider.requests) == 1


@pytest.mark.parametrize("streams", [False, True])
def test_only_the_largest_result_is_shortened_and_only_in_the_request(turn, provider, streams):
    steps = [call("get_log", name="one"), call("get_log", name="all"), call("get_log", name="two"), "Hello."]
    answer, saved = turn(steps, [get_log], seen=[] if streams else None)
    sent = str(provider.requests[-1]["messages"])
    assert (answer, len(provider.requests)) == ("Hello.", 5)
    assert (sent.count("left out"), sent.count("first line"), sent.count("last line")) == (1, 3, 3)
    assert sent.count(repr(get_log("one"))[1:-1]) == 2
    assert repr(get_log("all"))[1:-1] in saved
    assert "left out" not in saved


def test_a_users_long_message_is_never_shortened(turn, provider):
    fails(turn, "too long", ["Hello."], prompt="word " * 30_000)
    assert len(provider.requests) == 1


@pytest.mark.parametrize("said", ["Invalid value for 'temperature'.", "The length limit was reached."])
def test_another_refusal_shortens_nothing(turn, provider, said):
    fails(turn, said, [call("get_log", name="one"), (400, {"message": said}), "Hello."], [get_log])
    assert len(provider.requests) == 2


def test_an_observing_guard_sends_nothing_again(turn, provider, tmp_path):
    guard = Guard(tmp_path, config={"mode": "observe"})
    fails(turn, "Overloaded", [BUSY] * 9, guard=guard)
    fails(turn, "too long", [call("get_log", name="all")], [get_log], guard=guard)
    assert len(provider.requests) == 3 + 2


# Keeping the answer back.

CLAIM = "I have sent the email to Ann."


def send_email(to: str) -> str:
    """Send an email."""
    return "Sent."


def test_a_stream_gets_only_the_answer_that_has_passed(turn):
    seen, steps = [], ["I have sent the email to Bob.", call("send_email", to="Ann"), CLAIM]
    answer, _ = turn(steps, [send_email], seen=seen, check_before_streaming=True)
    assert "".join(seen) == answer == CLAIM


def test_an_answer_that_never_passes_is_streamed_once_with_its_warning(turn, provider):
    seen = []
    answer, _ = turn([CLAIM] * 9, [send_email], seen=seen, check_before_streaming=True)
    assert "".join(seen) == answer
    claim, warning = answer.split("\n\n")
    assert (claim, len(provider.requests)) == (CLAIM, 3)
    assert "Unverified" in warning


def test_a_request_is_retried_while_the_answer_is_kept_back(turn):
    assert turn([BUSY] * 3 + ["Hello."], seen=[], check_before_streaming=True)[0] == "Hello."


def test_an_observing_guard_keeps_nothing_back(turn, tmp_path):
    seen, guard = [], Guard(tmp_path, config={"mode": "observe"})
    fails(turn, "Overloaded", [BREAKS], seen=seen, guard=guard, check_before_streaming=True)
    assert "".join(seen) == BREAKS


@pytest.mark.parametrize("expects", [(), [lambda *_: False]], ids=["passes", "fails"])
def test_a_sync_stream_gets_a_structured_answer_once_and_its_verdict(expects):
    class Report(BaseModel):
        summary: str

    model = Model([call("Report", summary="Here it is.")] * 9)
    middleware = GuardMiddleware(expects=expects, check_before_streaming=True)
    agent = create_agent(model, [], middleware=[middleware], response_format=ToolStrategy(Report))
    *_, state = agent.stream({"messages": ["Go."]}, stream_mode="values")
    assert state["structured_response"].summary == "Here it is."
    assert sum(message.type == "tool" for message in state["messages"]) == 1
    assert (state["guard_verdict"].ok, len(model.prompts)) == ((False, 3) if expects else (True, 1))


def test_an_answer_cannot_wait_for_a_check_that_is_off():
    with pytest.raises(ConfigError):
        GuardMiddleware(check_done=False, check_before_streaming=True)


# Calls that were left without a result. Each host returns the results that the model gets in the next turn.


class Bank:
    def __init__(self):
        self.started = asyncio.Event()

        async def pay_invoice(invoice: str) -> str:
            """Pay an invoice."""
            if invoice == "slow":
                self.started.set()
                await asyncio.sleep(20)
            return "Receipt 77."

        self.pay = pay_invoice

    async def cancel(self, run):
        running = asyncio.ensure_future(run)
        await asyncio.wait_for(self.started.wait(), 20)
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


async def after_langchain(invoice, id_, guard, thread="1"):
    bank, asked = Bank(), AIMessage("", id="reply", tool_calls=[{**call("pay_invoice", invoice=invoice), "id": id_}])
    model = Model([asked, "Hello."])
    agent = create_agent(model, [bank.pay], middleware=[GuardMiddleware(guard)])
    first = agent.ainvoke({"messages": ["Pay."]}, {"configurable": {"thread_id": "1"}})
    await (bank.cancel(first) if invoice == "slow" else first)
    await agent.ainvoke({"messages": ["Pay.", asked, "Well?"]}, {"configurable": {"thread_id": thread}})
    return [message.text for message in model.prompts[-1] if message.type == "tool"]


async def after_openai(invoice, id_, guard):
    bank, runner = Bank(), GuardedRunner(guard)
    model = openai_model([{**call("pay_invoice", invoice=invoice), "id": id_}])
    agent = agents.Agent("clerk", model=model, tools=[agents.function_tool(bank.pay)])
    first = runner.run(agent, "Pay.", session=agents.SQLiteSession("1"))
    await (bank.cancel(first) if invoice == "slow" else first)
    asked = {
        "type": "function_call",
        "call_id": id_,
        "name": "pay_invoice",
        "arguments": json.dumps({"invoice": invoice}),
    }
    given = [{"role": "user", "content": "Pay."}, asked, {"role": "user", "content": "Well?"}]
    await runner.run(agent, given, session=agents.SQLiteSession("1"))
    return [item["output"] for item in model.calls[-1].input if "output" in item]


async def after_pydantic(invoice, id_, guard):
    bank, prompts = Bank(), []
    model = pydantic_model([{**call("pay_invoice", invoice=invoice), "id": id_}], prompts)
    agent = pydantic_ai.Agent(model, tools=[bank.pay], capabilities=[GuardCapability(guard)])
    with pydantic_ai.capture_run_messages() as messages:
        first = agent.run("Pay.", conversation_id="1")
        await (bank.cancel(first) if invoice == "slow" else first)
    saved = [*messages[:2], pydantic_ai.ModelRequest(parts=[], state="interrupted", conversation_id="1")]
    await agent.run("Well?", message_history=saved, conversation_id="1")
    return [line for line in prompts[-1].splitlines() if "[acc-guard]" in line]


each_host = pytest.mark.parametrize("after", [after_langchain, after_openai, after_pydantic])


@each_host
@pytest.mark.parametrize("id_", ["call_Zq81mbXwPd", "call_0"])
def test_a_call_without_a_result_gets_what_the_ledger_knows(after, id_, tmp_path):
    guard = Guard(tmp_path / "cancelled")
    [result] = asyncio.run(after("slow", id_, guard))
    assert "may have taken effect" in result
    assert guard.writes()[0].id in result
    [result] = asyncio.run(after("A-1", id_, Guard(tmp_path / "lost")))
    assert "succeeded" in result
    assert "Receipt 77." in result


def test_another_conversations_result_is_not_given_away(box):
    [result] = asyncio.run(after_langchain("A-1", "call_0", box.guard, thread="2"))
    assert "no result" in result
    assert "77" not in result


@each_host
def test_an_observing_guard_adds_no_result(after, tmp_path):
    assert asyncio.run(after("slow", "call_0", Guard(tmp_path, config={"mode": "observe"}))) == []


def test_a_result_is_added_only_where_it_is_missing_and_is_not_saved():
    asked = [AIMessage("", tool_calls=[{**call("get_log", name=name), "id": "call_0"}]) for name in "ab"]
    given = ["Read.", asked[0], "Again.", asked[1], ToolMessage("Log b.", tool_call_id="call_0"), "Well?"]
    model = Model(["Hello."])
    agent = create_agent(model, [get_log], middleware=[GuardMiddleware()], checkpointer=InMemorySaver())
    state = agent.invoke({"messages": given}, {"configurable": {"thread_id": "1"}})
    assert [message.type for message in model.prompts[0]] == ["human", "ai", "tool", "human", "ai", "tool", "human"]
    assert model.prompts[0][5].text == "Log b."
    assert len(state["messages"]) == len(given) + 1
