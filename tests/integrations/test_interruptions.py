"""Writes that a framework pauses, cancels or stops waiting for, in an agent or in one that serves as its tool."""

import asyncio
import threading
from contextlib import suppress

import agents
import httpx
import pydantic_ai
import pytest
from pydantic import BaseModel
from pydantic_ai.messages import ModelMessagesTypeAdapter

from acc_guard import Guard, self_heal
from acc_guard.integrations.openai_agents import GuardedRunner
from acc_guard.integrations.pydantic_ai import GuardCapability
from tests.integrations.drivers import openai_model, openai_results, pydantic_model, pydantic_results
from tests.support.agents import call

PAY, ASK = call("pay_invoice", invoice="A-1"), call("ask", input="Pay A-1.")
HELD = "could do it twice"


def openai_agent(steps, *tools, **options):
    tools = [each if hasattr(each, "on_invoke_tool") else agents.function_tool(each, **options) for each in tools]
    return agents.Agent("clerk", model=openai_model(steps), tools=tools)


def pydantic_agent(steps, *tools, guard=None, **options):
    return pydantic_ai.Agent(
        pydantic_model(steps),
        tools=[pydantic_ai.Tool(each, **options) for each in tools],
        output_type=[str, pydantic_ai.DeferredToolRequests],
        capabilities=[GuardCapability(guard)],
    )


async def in_openai(steps, tool, **options):
    agent = openai_agent(steps, tool, **options)
    return openai_results(await GuardedRunner().run(agent, "Pay.", conversation_id="1"))


async def in_pydantic(steps, tool, **options):
    return pydantic_results(await pydantic_agent(steps, tool, **options).run("Pay.", conversation_id="1"))


def openai_colleague(steps, tool):
    return openai_agent(steps, tool).as_tool("ask", "Ask a colleague.")


def pydantic_colleague(steps, tool):
    agent = pydantic_agent(steps, tool)

    async def ask(input: str) -> str:
        return (await agent.run(input)).output

    return ask


in_both = pytest.mark.parametrize("turn", [in_openai, in_pydantic])
with_colleagues = pytest.mark.parametrize(
    ("turn", "colleague"), [(in_openai, openai_colleague), (in_pydantic, pydantic_colleague)]
)
decorated_or_not = pytest.mark.parametrize("decorate", [lambda tool: tool, self_heal], ids=["bare", "decorated"])


class SlowBank:
    """Its payments end only when the test says so."""

    def __init__(self, is_async):
        self.paid, self.may_end = [], threading.Event()

        def blocking(invoice: str) -> str:
            self.paid.append(invoice)
            self.may_end.wait(20)
            return "Paid."

        async def waiting(invoice: str) -> str:
            self.paid.append(invoice)
            await asyncio.sleep(20)
            return "Paid."

        self.tool = waiting if is_async else blocking
        self.tool.__name__ = "pay_invoice"


# The OpenAI Agents SDK refuses a timeout on a tool that is not async.
@pytest.mark.parametrize(("turn", "is_async"), [(in_openai, True), (in_pydantic, True), (in_pydantic, False)])
@decorated_or_not
def test_a_write_that_passes_the_hosts_timeout_is_one_held_write(turn, is_async, decorate, box):
    bank = SlowBank(is_async)

    async def both_turns():
        tool = decorate(bank.tool)
        try:
            return [*await turn([PAY], tool, timeout=0.3), *await turn([PAY], tool, timeout=0.3)], box.guard.writes()
        finally:
            bank.may_end.set()

    results, [write] = asyncio.run(both_turns())
    assert bank.paid == ["A-1"]
    assert all("Do not repeat this call" in result and write.id in result for result in results)


@in_both
@pytest.mark.parametrize("is_async", [True, False])
@decorated_or_not
def test_a_write_whose_run_is_cancelled_is_not_made_again(turn, is_async, decorate):
    bank = SlowBank(is_async)

    async def both_turns():
        tool = decorate(bank.tool)
        first = asyncio.ensure_future(turn([PAY], tool))
        while not bank.paid:
            await asyncio.sleep(0.01)
        first.cancel()
        await asyncio.wait([first], timeout=0.2)  # A framework may wait for the tool's thread.
        bank.may_end.set()
        with suppress(asyncio.CancelledError):
            await first
        return await turn([PAY], tool)

    [result] = asyncio.run(both_turns())
    assert bank.paid == ["A-1"]
    assert HELD in result or result.startswith("Paid.")


@decorated_or_not
@pytest.mark.parametrize("signal", [pydantic_ai.ApprovalRequired(), pydantic_ai.ModelRetry("Ask me again.")])
def test_a_tool_that_asks_for_something_leaves_no_hold(signal, decorate, box):
    runs = []

    @decorate
    def pay_invoice(invoice: str) -> str:
        runs.append(invoice)
        if len(runs) == 1:
            raise signal
        return "Paid."

    async def run():
        result = await pydantic_agent([PAY, PAY], pay_invoice).run("Pay.")
        if isinstance(result.output, str):
            return result
        assert box.guard.writes(state="unknown") == []
        history = ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
        yes = pydantic_ai.DeferredToolResults(approvals={result.output.approvals[0].tool_call_id: True})
        elsewhere = pydantic_agent([], pay_invoice, guard=Guard(store=box.store))
        return await elsewhere.run(message_history=history, deferred_tool_results=yes)

    assert pydantic_results(asyncio.run(run()))[-1] == "Paid."
    assert [write.state for write in box.guard.writes()] == ["done"]


@decorated_or_not
def test_a_lost_answer_behind_a_request_to_try_again_is_held(decorate, service):
    service.answer("/pay", 504, 200)

    @decorate
    def pay_invoice(invoice: str) -> str:
        try:
            return service.call("POST", "/pay")
        except httpx.HTTPError as error:
            raise pydantic_ai.ModelRetry("That did not work.") from error

    assert HELD in asyncio.run(in_pydantic([PAY, PAY], pay_invoice))[1]
    assert service.hits["/pay"] == 1


def test_a_task_goes_on_after_a_pause_in_another_process_and_a_second_resume_runs_nothing(box):
    made = []

    def pay_invoice(invoice: str) -> str:
        made.append("payment")
        return "Paid."

    @agents.function_tool(needs_approval=True)
    def refund_order(order: str) -> str:
        made.append("refund")
        return "Refunded."

    async def run():
        paused = await GuardedRunner().run(
            openai_agent([PAY, call("refund_order", order="7")], pay_invoice, refund_order), "Pay."
        )
        for _ in range(2):
            agent = openai_agent([PAY], pay_invoice, refund_order)
            state = await agents.RunState.from_string(agent, paused.to_state().to_string())
            state.approve(state.get_interruptions()[0])
            yield openai_results(await GuardedRunner(Guard(store=box.store)).run(agent, state))[1]

    async def collect():
        return [each async for each in run()]

    assert asyncio.run(collect()) == ["Refunded."] * 2
    assert made == ["payment", "refund"]


def test_runs_that_pause_at_calls_with_one_id_go_on_in_their_own_tasks():
    paid = []

    @agents.function_tool(needs_approval=True)
    def pay_invoice(invoice: str) -> str:
        paid.append(invoice)
        return "Paid."

    async def run():
        clerks = {name: openai_agent([{**PAY, "id": "call_0"}], pay_invoice) for name in ("Ann", "Bob")}
        paused = [(agent, await GuardedRunner().run(agent, f"Pay for {name}.")) for name, agent in clerks.items()]
        for agent, result in paused:
            state = result.to_state()
            state.approve(result.interruptions[0])
            await GuardedRunner().run(agent, state)

    asyncio.run(run())
    assert paid == ["A-1", "A-1"]


@pytest.mark.parametrize("is_saved", [False, True])
def test_an_agent_that_pauses_inside_a_tool_goes_on_once_approved(is_saved, box):
    paid = []

    @agents.function_tool(needs_approval=True)
    def pay_invoice(invoice: str) -> str:
        paid.append(invoice)
        return "Paid."

    async def run():
        agent = openai_agent([ASK], openai_colleague([PAY, "It is paid."], pay_invoice))
        state = (await GuardedRunner().run(agent, "Pay.")).to_state()
        state = await agents.RunState.from_string(agent, state.to_string()) if is_saved else state
        state.approve(state.get_interruptions()[0])
        return await GuardedRunner().run(agent, state)

    assert (openai_results(asyncio.run(run())), paid) == (["It is paid."], ["A-1"])
    assert {write.state for write in box.guard.writes()} == {"done"}


@with_colleagues
def test_a_colleagues_hold_is_the_conversations(turn, colleague):
    paid = []

    def pay_invoice(invoice: str) -> str:
        paid.append(invoice)
        raise TimeoutError("no answer")

    asyncio.run(turn([ASK], colleague([PAY, "I could not confirm it."], pay_invoice)))
    asyncio.run(turn([call("ask", input="Try again.")], colleague([PAY, "I could not."], pay_invoice)))
    assert HELD in asyncio.run(turn([PAY], pay_invoice))[0]
    assert paid == ["A-1"]


@with_colleagues
@decorated_or_not
def test_a_colleague_with_numbered_call_ids_may_repeat_a_write_in_a_later_turn(turn, colleague, decorate):
    paid = []

    @decorate
    def pay_invoice(invoice: str) -> str:
        paid.append(invoice)
        return "Paid."

    for _ in range(2):
        asyncio.run(turn([ASK], colleague([{**PAY, "id": "call_0"}, "It is paid."], pay_invoice)))
    assert paid == ["A-1", "A-1"]


class Receipt(BaseModel):
    number: str


@in_both
def test_a_repeat_reads_the_first_result_though_that_was_an_object(turn):
    numbers = iter(["pay_71", "pay_72"])

    def pay_invoice(invoice: str) -> Receipt:
        return Receipt(number=next(numbers))

    assert all("pay_71" in result for result in asyncio.run(turn([PAY, PAY], pay_invoice)))
