"""The ledger in LangChain's agents and graphs."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt

from acc_guard import Guard, self_heal
from acc_guard.integrations.langchain import guarded_tool_node
from tests.support.agents import EVERY_SETUP, Model, Run, Setup, call
from tests.support.tools import BUSY, TIMEOUT, Script

REFUND, LOOK = call("issue_refund", order_id="A-17"), call("list_refunds", order_id="A-17")


@pytest.fixture(params=EVERY_SETUP)
def name(request):
    return request.param


class Shop:
    """Each turn has a guard of its own, as it would in another process."""

    def __init__(self, name, box, *errors):
        self.name, self.store, self.script, self.saver = name, box.store, Script(*errors), InMemorySaver()

    def turn(self, steps, given="Go on.", thread="t"):
        def issue_refund(order_id: str) -> str:
            """Refund."""
            return self.script()

        def list_refunds(order_id: str) -> list:
            """List."""
            return []

        def get_weather(city: str) -> str:
            """Get."""

        setup, model = Setup(self.name, Guard(self.store)), Model(steps)
        tools = [setup.tool(each) for each in (issue_refund, list_refunds, get_weather)]
        agent = setup.agent(model, tools, checkpointer=self.saver if thread else None)
        return Run(setup.invoke(agent, given, **({"thread_id": thread} if thread else {})), model)


def test_a_key_stops_another_conversations_write_without_showing_its_result(name, box):
    runs, setup = [], Setup(name, Guard(box.store, config={"tools": {"issue_refund": {"key": "order_id"}}}))

    def issue_refund(order_id: str) -> str:
        """Refund."""
        runs.append(order_id)
        return "Refunded to Ann's card."

    def shown_in(thread):
        agent = setup.agent(model := Model([REFUND]), [setup.tool(issue_refund)])
        return Run(setup.invoke(agent, thread_id=thread), model).shown

    assert ["Ann" in shown_in(thread) for thread in ("ann", "bob", "bob", "ann")] == [True, False, False, True]
    assert runs == ["A-17"]


def test_a_hold_outlives_the_turn_until_a_look_up_in_any_later_one(name, box):
    shop = Shop(name, box, TIMEOUT)
    told = shop.turn([REFUND]).shown
    assert ("list_refunds" in told, "get_weather" in told) == (True, False)
    shop.turn([REFUND], "continue")
    shop.turn([LOOK], thread="other")
    shop.turn([REFUND], "continue")
    assert len(shop.script) == 1
    shop.turn([LOOK])
    shop.turn([REFUND])
    assert len(shop.script) == 2


def test_a_look_up_in_the_same_reply_comes_too_early(name, box):
    shop = Shop(name, box, TIMEOUT)
    shop.turn([[REFUND, LOOK], REFUND])
    shop.turn([REFUND])
    assert len(shop.script) == 1


def test_a_user_who_quotes_the_id_allows_one_repeat(name, box):
    shop = Shop(name, box, TIMEOUT, ...)
    id_ = re.search(r"w-\w+", shop.turn([REFUND]).shown)[0]
    for said in (
        "{} did go through, so do not pay it again.",
        "It is {}, was it paid?",
        "I already got {}.",
        "Stop {}",
        "{} arrived, thanks.",
        "No worries, the refund {} was paid.",
        "Leave {} alone.",
        "I don't want {} resent.",
        "不要重发 {}",
    ):
        shop.turn([REFUND], said.format(id_))
    assert len(shop.script) == 1
    shop.turn([REFUND, REFUND], f"The bank has no record of {id_}. Send it again.")
    assert len(shop.script) == 2


def test_without_a_thread_the_calls_in_the_history_name_the_conversation(name, box):
    shop = Shop(name, box, TIMEOUT)
    history = shop.turn([LOOK, REFUND], thread=None).messages
    for kept in (history, history[3:]):
        shop.turn([REFUND], {"messages": [*kept, ("user", "continue")]}, thread=None)
    assert len(shop.script) == 1


def test_a_provider_that_reuses_its_ids_joins_no_conversations_and_repeats_no_call(name, box):
    def reply():
        return AIMessage("", tool_calls=[{**REFUND, "id": "call_0"}])

    shop = Shop(name, box, TIMEOUT)
    for thread in (None, None, "t", "t"):
        shop.turn([reply()], thread=thread)
    assert len(shop.script) == 4


def test_a_done_write_is_answered_in_its_turn_and_runs_in_the_next(name, box):
    shop = Shop(name, box)
    run = shop.turn([[REFUND, REFUND], REFUND])
    assert (len(shop.script), run.statuses) == (1, ["success"] * 3)
    assert all(result.text.startswith("ok") for result in run.results)
    shop.turn([REFUND], "Once more, please.")
    assert len(shop.script) == 2


def test_a_rejected_write_is_left_to_the_model(name, box):
    shop = Shop(name, box, BUSY)
    assert shop.turn([REFUND, REFUND]).statuses == ["error", "success"]


def test_a_settled_write_backs_the_next_answer(box):
    shop = Shop("middleware", box, TIMEOUT)
    shop.turn([REFUND])
    box.guard.settle(box.guard.writes()[0].id, happened=True)
    assert shop.turn(["I refunded order A-17."]).result["guard_verdict"].outcome == "verified"
    assert shop.turn([REFUND, "I refunded order A-17."]).result["guard_verdict"].outcome == "verified"
    assert len(shop.script) == 1


@pytest.mark.parametrize(("tool_name", "runs"), [("update_order", 2), ("click", 4)])
def test_edits_repeat_from_reply_to_reply_and_clicks_always(name, tool_name, runs):
    script = Script()

    def body(item: str) -> str:
        """Act."""
        return script()

    body.__name__ = tool_name
    Setup(name).run([[call(tool_name, item="a")] * 2] * 2, body)
    assert len(script) == runs


def test_a_move_that_comes_again_after_another_is_no_copy(name):
    script = Script()

    def move(direction: str) -> str:
        """Move."""
        return script()

    Setup(name).run([[call("move", direction=each) for each in ("up", "left", "up")]], move)
    assert len(script) == 3


class Booked(MessagesState):
    room: str


@pytest.mark.parametrize("decorated", [False, True])
@pytest.mark.parametrize("as_command", [False, True])
def test_a_resumed_batch_gets_the_first_result_and_the_paused_call_runs(box, decorated, as_command):
    booked, paid = Script(), Script()

    def book_room(runtime: ToolRuntime):
        """Book."""
        message = ToolMessage(booked(), tool_call_id=runtime.tool_call_id)
        return Command(update={"room": "R-1", "messages": [message]}) if as_command else message.content

    def pay() -> str:
        """Pay."""
        interrupt("Sure?")
        return paid()

    model, saver = Model([[call("book_room"), call("pay")]]), InMemorySaver()
    for given in ({"messages": ["Book."]}, Command(resume="yes")):
        guard = Guard(box.store)
        tools = [tool(self_heal(each, guard=guard) if decorated else each) for each in (book_room, pay)]
        graph = StateGraph(Booked).add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", guarded_tool_node(tools, guard=guard)).add_edge(START, "model")
        graph.add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        state = graph.compile(checkpointer=saver).invoke(given, {"configurable": {"thread_id": "t"}})
    assert (len(booked), len(paid), state.get("room")) == (1, 1, "R-1" if as_command else None)
    assert Run(state, model).shown == "ok\nok"


@pytest.mark.parametrize("written_out", [False, True])
def test_an_error_inside_a_command_is_held_and_keeps_its_update(name, written_out):
    runs = []

    def pay(runtime: ToolRuntime):
        """Pay."""
        runs.append(1)
        fields = {"content": TIMEOUT, "tool_call_id": runtime.tool_call_id, "status": "error"}
        return Command(update={"messages": [{"role": "tool", **fields} if written_out else ToolMessage(**fields)]})

    assert Setup(name).run([call("pay")] * 2, pay).statuses == ["error", "error"]
    assert runs == [1]


@pytest.mark.parametrize("layers", ["middleware", "decorator", "decorator+middleware"])
def test_a_cancelled_write_is_not_sent_again_on_resume(box, layers):
    started, go_on, runs, events = threading.Event(), threading.Event(), [], []

    def issue_refund(order_id: str) -> str:
        """Refund."""
        runs.append(order_id)
        started.set()
        go_on.wait(30)
        return "refunded"

    setup = Setup(layers, Guard(box.store, on_event=events.append))
    agent = setup.agent(Model([REFUND]), [setup.tool(issue_refund)], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "t"}}

    async def main():
        job = asyncio.create_task(agent.ainvoke({"messages": ["Refund."]}, thread, durability="sync"))
        await asyncio.to_thread(started.wait, 30)
        job.cancel()
        await asyncio.gather(job, return_exceptions=True)
        go_on.set()
        await agent.ainvoke(None, thread)

    asyncio.run(main())
    # A decorator stays with its function in the thread, and so learns how the write has ended.
    ended = "unknown" if layers == "middleware" else "done"
    assert (runs, [event.outcome for event in events if event.step == "write"]) == (["A-17"], ["running", ended])


def test_a_sub_agent_is_never_run_again_and_cannot_quote_an_id(box):
    script, setup = Script(TIMEOUT), Setup("middleware")

    def issue_refund(order_id: str) -> str:
        """Refund."""
        return script()

    def delegate(request: str) -> str:
        """Delegate."""
        [held] = box.guard.writes(state="unknown")
        inner = setup.agent(Model([REFUND, RuntimeError(BUSY)]), [setup.tool(issue_refund)])
        started.append(request)
        return inner.invoke({"messages": [f"Repeat {held.id}."]})["messages"][-1].text

    started = []
    setup.run([REFUND, call("delegate", request="refund")], issue_refund, delegate)
    assert (len(script), started) == (1, ["refund"])


def test_two_workers_on_one_thread_make_one_write(box):
    script, both_began = Script(), threading.Barrier(2, timeout=30)

    def issue_refund(order_id: str) -> str:
        """Refund."""
        return script()

    def steps():
        both_began.wait()
        yield REFUND

    def work(_):
        setup = Setup("middleware", Guard(box.store))
        model = Model(steps())
        return Run(setup.invoke(setup.agent(model, [setup.tool(issue_refund)]), thread_id="t"), model).statuses

    with ThreadPoolExecutor(2) as pool:
        assert (list(pool.map(work, range(2))), len(script)) == ([["success"]] * 2, 1)


def test_arguments_that_the_schema_does_not_list_still_tell_writes_apart():
    script = Script()
    loose = StructuredTool(
        name="send", description="Send.", args_schema={"properties": {}}, func=lambda **given: script(**given)
    )
    Setup("middleware").run([[call("send", to="ann"), call("send", to="bob")]], loose)
    assert len(script) == 2
