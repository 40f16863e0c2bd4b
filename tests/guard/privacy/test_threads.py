"""A thread that a tool starts has no context, and must not turn a user's words into the owner's."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextvars import copy_context

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from acc_guard import Blocked, ConfigError, Guard, self_heal
from acc_guard._cli import main
from acc_guard.integrations.langchain import GuardCallbackHandler, GuardMiddleware
from tests.support.agents import Model, call


@pytest.fixture
def guard(tmp_path):
    return Guard(workspace=tmp_path)


@pytest.fixture
def in_thread():
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *args, **kwargs: pool.submit(function, *args, **kwargs).result()


def files_with(word, folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and word in path.read_bytes().lower()]


@pytest.mark.parametrize("scope", ["alice", None])
def test_a_note_of_unknown_origin_is_refused(guard, in_thread, scope):
    with guard.task(scope=scope), pytest.raises(ConfigError, match="whose data"):
        in_thread(guard.memory.add, "Goes to the Zebra clinic.")
    assert guard.memory.search("clinic") == []


def test_a_thread_with_a_context_or_a_task_knows_its_scope(guard, in_thread):
    def add_as_owner():
        with guard.task(scope="owner"):
            guard.memory.add("The clinic closes at six.")

    with guard.task(scope="alice"):
        in_thread(copy_context().run, guard.memory.add, "Goes to the Zebra clinic.")
        in_thread(add_as_owner)
        assert [hit.text for hit in guard.memory.search("clinic")] == ["Goes to the Zebra clinic."]
    assert [hit.text for hit in guard.memory.search("clinic")] == ["The clinic closes at six."]


def test_a_thread_that_outlives_its_task_is_refused_too(guard, in_thread):
    with guard.task(scope="alice"):
        pass
    with pytest.raises(ConfigError, match="whose data"):
        in_thread(guard.memory.add, "Goes to the Zebra clinic.")
    with pytest.raises(ConfigError, match="whose data"):
        in_thread(guard.record, "wrong_clinic", mitigation="Send Alice to the Zebra clinic.")
    assert guard.patterns() == in_thread(guard.writes) == []


def test_the_programs_own_threads_stay_the_owners(tmp_path, guard, in_thread):
    single = Guard(tmp_path / "other", workspace=tmp_path, config={"scope": "owner"})
    with single.task(), guard.task(scope="alice"):
        in_thread(single.memory.add, "The clinic opens at nine.")
    asyncio.run(asyncio.to_thread(guard.memory.add, "The clinic closes at six."))
    assert len(guard.memory.search("clinic")) == len(single.memory.search("clinic")) == 1


@pytest.mark.parametrize("scope", ["alice", None])
def test_a_key_of_unknown_origin_is_shared_only_where_all_keys_are(tmp_path, guard, in_thread, scope):
    pay = self_heal(lambda invoice, to: f"paid {to}", guard=guard, name="pay", key="invoice", on_failure="return")
    with guard.task(scope=scope, id="chat"):
        assert (in_thread(pay, "I-1", "Zebra") == "paid Zebra") == (scope is None)
    guard.forget(scope=scope or "chat")
    assert files_with(b"zebra", tmp_path) == []


def add_note(workspace, text):
    Guard(workspace=workspace).memory.add(text)


@pytest.mark.slow
def test_a_forked_worker_does_not_stay_in_its_first_users_task(tmp_path, guard):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        for scope in ("alice", "bob"):
            with guard.task(scope=scope), pytest.raises(ConfigError, match="whose data"):
                pool.submit(add_note, tmp_path, f"{scope} goes to the clinic.").result()


@pytest.mark.parametrize("host", ["middleware", "handler"])
def test_a_hosts_tool_is_a_users_task(guard, in_thread, host):
    refused = []

    @tool
    def keep(note: str) -> str:
        """Keep a note."""
        try:
            in_thread(guard.memory.add, note)
        except ConfigError:
            refused.append(note)
        return "ok"

    middleware = [GuardMiddleware(guard)] if host == "middleware" else []
    callbacks = [GuardCallbackHandler(guard)] if host == "handler" else []
    agent = create_agent(Model([call("keep", note="Zebra"), "Fine."]), [keep], middleware=middleware)
    agent.invoke({"messages": ["Keep it."]}, {"callbacks": callbacks})
    assert refused == ["Zebra"]


def test_failures_count_but_their_words_reach_nobody_and_are_forgotten(tmp_path, guard, in_thread):
    @self_heal(guard=guard, effect="read")
    def get_visit():
        raise ValueError("no visit at the Zebra clinic")

    with guard.task(scope="alice"):
        for _ in range(4):
            in_thread(guard.record, RuntimeError("Alice goes to the Quokka clinic"))
            with pytest.raises((ValueError, Blocked)):
                in_thread(get_visit)
    assert [pattern.count for pattern in guard.patterns()] == [4, 4]

    for scope in ("bob", "owner", None):
        with guard.task(scope=scope):
            shown = [guard.briefing(), guard.patterns(), guard.memory.search("clinic")]
            shown.append(in_thread(guard.memory.search, "clinic"))
        assert "Zebra" not in repr(shown)
        assert "Quokka" not in repr(shown)
    assert main(["--workspace", str(tmp_path), "sync"]) == 0
    assert files_with(b"quokka", tmp_path / "memory") == []

    assert files_with(b"quokka", tmp_path)
    guard.forget(scope="alice")
    assert files_with(b"quokka", tmp_path) == files_with(b"zebra", tmp_path) == []


def test_a_users_transcript_is_not_mined_as_the_owners(guard, tmp_path):
    with guard.task(scope="alice"), pytest.raises(ConfigError, match="owner"):
        guard.mine(tmp_path)
