"""After an escalation, the identical call needs new input."""

import asyncio

import pytest

from acc_guard import Blocked, self_heal
from tests.support.tools import BUSY, DENIED, DOWN, Script, escalation_of


def test_the_identical_call_is_refused_until_there_is_new_input(heal, box):
    script = Script(DENIED, ...)
    fetch, other = heal(lambda page, size=10: script(), name="fetch"), heal(Script(), name="list_keys")
    with box.guard.task():
        escalation_of(fetch, 1)
        box.clock.advance(3600)
        for repeat in (lambda: fetch(1), lambda: fetch(page=1), lambda: fetch(1, size=10)):
            with pytest.raises(Blocked):
                repeat()
        assert not escalation_of(fetch, 2).refused
        other()
        assert not escalation_of(fetch, 1).refused
    assert not escalation_of(fetch, 1).refused
    assert len(script) == 4


@pytest.mark.parametrize(("error", "pause"), [(DOWN, 30), (f"{BUSY}. Retry after 100 seconds", 100)])
def test_time_is_new_input_for_a_transient_failure(heal, box, error, pause):
    fetch = heal(Script(error, ...), name="fetch")
    with box.guard.task():
        escalation_of(fetch)
        box.clock.advance(pause - 1)
        assert escalation_of(fetch).refused
        box.clock.advance(2)
        assert not escalation_of(fetch).refused


def test_ten_failures_close_the_tool(heal, box):
    script = Script(DENIED, ...)
    fetch = heal(script, name="fetch")
    with box.guard.task():
        assert [escalation_of(fetch, n).refused for n in range(12)] == [False] * 10 + [True] * 2
        heal(Script(), name="write_key")()
        assert "closed" in escalation_of(fetch, 99).reason


@pytest.mark.parametrize("between", ["fetch", "write_key"])
def test_a_success_of_the_tool_or_a_write_keeps_it_open(heal, box, between):
    fetch = heal(Script(DENIED, ...), name="fetch")
    with box.guard.task():
        for n in range(25):
            assert not escalation_of(fetch, n).refused
            if n % 9 == 8:
                heal(Script(), name=between)("same")


def test_the_outermost_decorated_call_is_a_task(heal):
    script = Script(DENIED, ...)
    fetch = self_heal(script, name="fetch", on_failure="return")
    job = heal(lambda: [fetch() for _ in range(3)] and None)
    job()
    job()
    assert len(script) == 2


def test_blocks_with_one_id_continue_one_task(box):
    fetch = self_heal(Script(DENIED, ...))
    refused = []
    for id_ in ("a", "a", "b"):
        with box.guard.task(id=id_):
            refused.append(escalation_of(fetch).refused)
    assert refused == [False, True, False]


def test_another_instance_is_another_call(box):
    class Client:
        def __init__(self, script):
            self.script = script

        @self_heal
        def fetch(self):
            return self.script()

    bad, good = Client(Script(DENIED, ...)), Client(Script())
    with box.guard.task():
        escalation_of(bad.fetch)
        assert escalation_of(bad.fetch).refused
        assert good.fetch() == "ok"


def test_short_lived_instances_closures_and_namesakes_are_other_calls(box):
    def client(script):
        class Client:
            @self_heal
            def fetch(self):
                return script()

        return Client

    class Slack:
        @self_heal
        def send(self):
            raise TimeoutError

    class Mail:
        @self_heal
        def send(self):
            return "sent"

    with box.guard.task():
        shared = client(Script(DENIED, DENIED))
        assert [escalation_of(shared().fetch).refused for _ in range(2)] == [False, False]
        assert client(Script())().fetch() == "ok"
        escalation_of(Slack().send)
        assert Mail().send() == "sent"


def test_a_worker_that_outlives_a_decorated_call_leaves_its_task():
    script = Script(DENIED, ...)
    fetch = self_heal(script, name="fetch", on_failure="return")

    async def work():
        for _ in range(3):
            fetch()

    @self_heal
    async def connect():
        return asyncio.create_task(work())

    async def main():
        await (await connect())

    asyncio.run(main())
    assert len(script) == 3


def test_a_task_with_a_held_write_is_forgotten_last(box):
    pay = self_heal(Script("Read timed out"), name="pay")
    with box.guard.task(id="payment"):
        escalation_of(pay)
    for number in range(1100):
        box.guard.task(id=str(number))
    with box.guard.task(id="payment"):
        assert escalation_of(pay).refused


@pytest.mark.parametrize(
    ("answer", "is_loop"),
    [([], False), ("No results found.", False), ({"status": "ok", "hits": []}, False), ("See the refund page.", True)],
)
def test_many_searches_are_a_loop_only_if_they_keep_finding_the_same(box, answer, is_loop):
    with box.guard.task() as task:
        call = task.wrap({"search": lambda query: answer})
        for number in range(40):
            call("search", {"query": f"invoices of customer {number}"})
    assert (call.blocked is not None) is is_loop


def test_the_same_empty_search_is_a_loop(box):
    with box.guard.task() as task:
        call = task.wrap({"search": lambda query: []})
        for _ in range(40):
            call("search", {"query": "invoices of Acme"})
    assert call.blocked
