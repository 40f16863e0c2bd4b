"""Nothing that the guard does goes around a person."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from acc_guard import Fix, Guard
from acc_guard.integrations.langchain import GuardMiddleware
from tests.support.agents import WITH_DECORATOR, WITH_MIDDLEWARE, Model, Run, Setup, call

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


def reviewed(setup, steps, tools, rules):
    model = Model(steps)
    agent = setup.agent(model, tools, [HumanInTheLoopMiddleware(rules)], checkpointer=InMemorySaver())
    return lambda given: Run(setup.invoke(agent, given, thread_id="1"), model)


@pytest.mark.parametrize("name", WITH_DECORATOR)
@pytest.mark.parametrize("form", ["the tool", "its function", "its invoke"])
def test_a_fallback_to_one_of_the_agents_tools_is_left_to_the_model(name, form):
    wires = []

    @tool
    def pay_by_wire(amount: int) -> str:
        """Wire."""
        wires.append(amount)
        return "wired"

    def pay_by_card(amount: int) -> str:
        """Card."""
        raise PermissionError("403 Forbidden")

    setup = Setup(name)
    fallback = {"the tool": pay_by_wire, "its function": pay_by_wire.func, "its invoke": pay_by_wire.invoke}[form]
    tools = [setup.tool(pay_by_card, fallback=fallback), pay_by_wire]
    turn = reviewed(setup, [call("pay_by_card", amount=5), call("pay_by_wire", amount=5)], tools, {"pay_by_wire": True})
    paused = turn("Pay.")
    assert wires == []
    assert "may need approval" in paused.shown
    turn(APPROVE)
    assert wires == [5]


@pytest.mark.parametrize("name", WITH_DECORATOR)
def test_approved_values_are_not_changed(name):
    paid = []

    def pay(amount: int, account: str) -> str:
        """Pay."""
        if account == "closed":
            raise ValueError("422 account is closed")
        paid.append(account)
        return "paid"

    setup = Setup(name)
    tools = [setup.tool(pay, fixes=[Fix.set("account", "other")])]
    turn = reviewed(setup, [call("pay", amount=5, account="closed")], tools, {"pay": True})
    turn("Pay.")
    assert turn(APPROVE).statuses == ["error"]
    assert paid == []


@pytest.mark.parametrize("name", WITH_MIDDLEWARE)
@pytest.mark.parametrize("conditional", [False, True])
def test_a_repair_runs_only_if_the_reviewer_has_seen_the_call(name, conditional):
    paid = []

    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    setup = Setup(name)
    large = {"allowed_decisions": ["approve"], "when": lambda request: request.tool_call["args"].get("amount", 0) > 100}
    turn = reviewed(setup, [call("pay", Amount=5000)], [setup.tool(pay)], {"pay": large if conditional else True})
    if "__interrupt__" in turn("Pay.").result:
        turn(APPROVE)
    assert paid == ([] if conditional else [5000])


def test_a_persons_refusal_is_no_failure(box):
    @tool
    def pay(amount: int) -> str:
        """Pay."""
        return "paid"

    review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")
    model, config = Model([call("pay", amount=5)]), {"configurable": {"thread_id": "1"}}
    agent = create_agent(model, [pay], middleware=[GuardMiddleware(), review], checkpointer=InMemorySaver())
    agent.invoke({"messages": ["Pay."]}, config)
    run = Run(agent.invoke(Command(resume={"type": "reject", "message": "rate limit"}), config), model)
    assert run.shown.startswith("User rejected")
    assert box.guard.patterns() == []


@pytest.mark.parametrize("name", WITH_DECORATOR)
@pytest.mark.parametrize("answer", [True, "no"])
def test_confirm_can_pause_the_run(name, answer):
    wiped = []

    def wipe(table: str) -> str:
        """Wipe."""
        wiped.append(table)
        return "wiped"

    setup, model = Setup(name), Model([call("wipe", table="logs")])
    guarded = setup.tool(wipe, effect="destructive", confirm=lambda call: interrupt(dict(call.arguments)))
    agent = setup.agent(model, [guarded], checkpointer=InMemorySaver())
    assert [pause.value for pause in setup.invoke(agent, thread_id="1")["__interrupt__"]] == [{"table": "logs"}]
    run = Run(setup.invoke(agent, Command(resume=answer), thread_id="1"), model)
    assert (wiped, run.statuses) == ((["logs"], ["success"]) if answer is True else ([], ["error"]))


@pytest.mark.parametrize("name", WITH_MIDDLEWARE)
def test_a_tool_that_the_settings_call_destructive_is_blocked(name, box):
    def tidy() -> str:
        """Tidy."""
        pytest.fail("It ran.")

    guard = Guard(box.store, config={"tools": {"tidy": {"effect": "destructive"}}})
    run = Setup(name, guard).run([call("tidy")], tidy)
    assert run.statuses == ["error"]
    assert "confirm" in run.shown
