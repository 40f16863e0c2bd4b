"""The middleware's ear for corrections."""

import json
import threading
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, before_model
from langchain_core.messages import AIMessage, HumanMessage, convert_to_openai_messages, messages_to_dict
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from acc_guard import ConfigError, Guard
from acc_guard._records.turn import Cue
from acc_guard._store.disk import DiskStore
from acc_guard._transcripts import turns
from acc_guard.integrations.langchain import GuardMiddleware
from tests.support.agents import Model, Setup, both_ways, call
from tests.transcripts.mining.talk import ANSWER, DOUBTFUL, PLAIN, SURE, Session, ago, total


@pytest.fixture
def guard(cli):
    return Guard()


@pytest.fixture(params=both_ways("middleware"))
def setup(request, guard):
    return Setup(request.param, guard)


def talk(text, **marks):
    return {"messages": [HumanMessage("Write the report."), AIMessage(ANSWER), HumanMessage(text, **marks)]}


@tool
def look() -> str:
    """Look."""
    return "seen"


def test_each_turn_is_judged_once_and_a_second_correction_is_briefed_at_once(setup, repository):
    model = Model([ANSWER, call("look"), ANSWER, ANSWER, ANSWER])
    agent = setup.agent(model, [look], checkpointer=InMemorySaver())
    for text in ("Write the report.", SURE, DOUBTFUL, PLAIN, SURE):
        setup.invoke(agent, text, thread_id="t")
    assert [turn.status for turn in turns.stored(repository)] == ["correction", "waiting", "correction"]
    assert total(repository) == 2
    assert "- I asked for CSV." in model.prompts[-1][0].text


@pytest.mark.parametrize("order", [1, -1])
def test_mining_the_same_conversation_later_counts_nothing_twice(cli, setup, repository, order):
    result = setup.invoke(setup.agent(Model([]), []), talk(SURE))
    for saved in [messages_to_dict, convert_to_openai_messages][::order]:
        Path(saved.__name__).write_text(json.dumps(saved(result["messages"])))
        mined = cli.json("mine", saved.__name__)
        assert (mined["exchanges"], mined["corrections"], total(repository)) == (1, 0, 1)
    Session("another.jsonl", SURE, days=0)
    assert (cli.json("mine", ".", "--full")["corrections"], total(repository)) == (1, 2)


@pytest.mark.parametrize(
    ("id_", "threads", "count"),
    [
        ("3f0c9d1e-7d55-4c8e-9a57-1b2c3d4e5f60", "aaa", 1),
        # Each unscoped conversation is a scope of its own, and counts its own turns.
        ("3f0c9d1e-7d55-4c8e-9a57-1b2c3d4e5f60", "abc", 3),
        ("7", "aaa", 1),
        (None, "aaa", 1),
        (None, "aba", 2),
        (None, [None] * 3, 1),
    ],
)
def test_a_run_that_is_retried_counts_once(cli, setup, repository, id_, threads, count):
    agent = setup.agent(Model([]), [])
    for number, thread in enumerate(threads):
        result = setup.invoke(agent, talk(SURE, id=id_), **{"thread_id": thread} if thread else {})
        Path(f"run{number}.json").write_text(json.dumps(messages_to_dict(result["messages"])))
    assert total(repository) == count
    assert (cli.json("mine", "run*.json")["exchanges"], total(repository)) == (3, count)


def test_a_message_that_is_sent_again_after_a_failed_run_counts_once(guard, repository):
    faults = [TimeoutError()]

    @before_model
    def flaky(state, runtime):
        if len(state["messages"]) > 1 and faults:
            raise faults.pop()

    agent = create_agent(Model([ANSWER]), [], middleware=[GuardMiddleware(guard), flaky], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    agent.invoke({"messages": ["Write the report."]}, config)
    with pytest.raises(TimeoutError):
        agent.invoke({"messages": [SURE]}, config)
    result = agent.invoke({"messages": [SURE]}, config)
    assert ([each.text for each in result["messages"]].count(SURE), total(repository)) == (2, 1)


def test_a_resume_is_no_new_turn(setup, repository):
    approval = HumanInTheLoopMiddleware({"look": True})
    agent = setup.agent(Model([call("look")]), [look], before=[approval], checkpointer=InMemorySaver())
    setup.invoke(agent, talk(SURE), thread_id="t")
    result = setup.invoke(agent, Command(resume={"decisions": [{"type": "approve"}]}), thread_id="t")
    assert (result["messages"][-2].text, total(repository)) == ("seen", 1)


@pytest.mark.parametrize("outer_is_guarded", [True, False])
def test_a_sub_agents_orders_are_no_users_words(guard, repository, outer_is_guarded):
    inner = create_agent(Model(["Here it is."]), [], middleware=[GuardMiddleware(guard)])

    @tool
    def delegate() -> str:
        """Delegate."""
        return inner.invoke(talk(SURE))["messages"][-1].text

    run = Setup("middleware" if outer_is_guarded else "", guard).run([call("delegate")], delegate)
    assert (run.shown, turns.stored(repository)) == ("Here it is.", [])


def test_a_middlewares_own_message_is_no_users_words(setup, repository):
    setup.invoke(setup.agent(Model([]), []), talk(SURE, additional_kwargs={"lc_source": "feedback"}))
    assert turns.stored(repository) == []


def test_it_can_be_turned_off(guard, repository):
    create_agent(Model([]), [], middleware=[GuardMiddleware(guard, corrections=False)]).invoke(talk(SURE))
    assert turns.stored(repository) == []
    with pytest.raises(ConfigError, match="corrections"):
        GuardMiddleware(guard, corrections="no")


def test_an_ordinary_turn_uses_the_store_only_to_refresh_the_cues(box, guard, repository, monkeypatch):
    unusual, middleware = talk("Wide of the mark, my friend."), GuardMiddleware(guard)
    middleware.before_agent(unusual, None)
    repository.cues.update("cue/c", lambda _: Cue(id="c", phrase="wide of the mark", status="active", updated=ago(0)))
    with monkeypatch.context() as patch:
        patch.setattr(DiskStore, "_with_retries", lambda *_: pytest.fail("the store was used"))
        middleware.before_agent(unusual, None)
    box.clock.advance(6)
    middleware.before_agent(unusual, None)
    assert len(turns.stored(repository)) == 1


def test_it_stays_off_the_event_loop(guard, monkeypatch):
    threads, settle = [], turns.settle
    monkeypatch.setattr(turns, "settle", lambda *given: (threads.append(threading.current_thread()), settle(*given)))
    setup = Setup("middleware+async", guard)
    setup.invoke(setup.agent(Model([]), []), talk(SURE))
    assert [thread is threading.main_thread() for thread in threads] == [False]


def test_with_an_unusable_store_the_run_goes_on_and_the_correction_is_counted_later(box, guard, repository):
    Path(".acc-guard").write_text("in the way")
    setup = Setup("middleware", guard)
    assert setup.invoke(setup.agent(Model(["Here it is."]), []), talk(SURE))["messages"][-1].text == "Here it is."
    Path(".acc-guard").unlink()
    box.clock.advance(60)
    guard.patterns()
    turns.catch_up(repository)
    assert total(repository) == 1
