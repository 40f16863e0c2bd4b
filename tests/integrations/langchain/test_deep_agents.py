"""The middleware in the real deepagents, whose sub-agents inherit none by themselves."""

import asyncio

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from acc_guard.integrations.langchain import GuardMiddleware
from tests.support.agents import Model, call
from tests.support.optional import need

pytestmark = pytest.mark.slow
PAY = call("pay_invoice", invoice="A-1")
THREAD = {"configurable": {"thread_id": "1"}}


def ask(name):
    return call("task", description=f"Pay A-1, {name}.", subagent_type=name)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def build(paid):
    def pay_invoice(invoice: str) -> str:
        """Pay an invoice."""
        paid.append(invoice)
        raise TimeoutError("the bank did not answer")

    def build(model, **options):
        create = need("deepagents").create_deep_agent
        return create(model, [pay_invoice], middleware=[GuardMiddleware()], **options)

    return build


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("name", ["general-purpose", "clerk", "guarded"])
def test_a_sub_agents_unknown_write_is_held_for_it_and_for_the_main_agent(build, paid, box, name, is_async):
    clerk = {"name": "clerk", "description": "Pays.", "system_prompt": "Pay."}
    model = Model([ask(name), PAY, PAY, "I could not pay.", PAY, "I could not confirm the payment."])
    agent = build(model, subagents=[clerk, {**clerk, "name": "guarded", "middleware": [GuardMiddleware()]}])
    given = {"messages": ["Pay A-1."]}
    state = asyncio.run(agent.ainvoke(given, THREAD)) if is_async else agent.invoke(given, THREAD)
    assert paid == ["A-1"]
    assert any(write.id in state["messages"][-2].text for write in box.guard.writes(state="unknown"))
    assert state["guard_verdict"].outcome == "blocked"


def test_sub_agents_run_side_by_side(build):
    clerks = [{"name": name, "description": "Pays.", "system_prompt": "Pay.", "model": Model([])} for name in "ab"]
    state = build(Model([[ask("a"), ask("b")], "Hello."]), subagents=clerks).invoke({"messages": ["Go."]})
    assert [message.status for message in state["messages"] if message.type == "tool"] == ["success"] * 2


def test_a_sub_agent_still_waits_for_approval_and_resumes_in_a_new_agent(build, paid):
    model = Model([ask("general-purpose"), PAY, "I could not pay.", "I could not pay."])
    options = {"checkpointer": InMemorySaver(), "interrupt_on": {"pay_invoice": True}}
    assert build(model, **options).invoke({"messages": ["Pay A-1."]}, THREAD)["__interrupt__"]
    assert paid == []
    state = build(model, **options).invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert (paid, state["messages"][-1].text) == (["A-1"], "I could not pay.")


def test_what_the_ledger_knows_replaces_the_made_up_result(build, box):
    asked = AIMessage("", id="reply", tool_calls=[{**PAY, "id": "call_Zq81mbXwPd"}])
    model = Model([asked, "I could not pay."])
    build(model).invoke({"messages": ["Pay A-1."]}, THREAD)
    build(model).invoke({"messages": ["Pay A-1.", asked, "Well?"]}, THREAD)
    [result] = [message.text for message in model.prompts[-1] if message.type == "tool"]
    assert box.guard.writes()[0].id in result
