"""Any mix of faults, kills, cancellations, resumes, workers and layers pays an order once, as the bank counts it."""

import asyncio
import json
import random
from contextlib import suppress

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from acc_guard import Blocked, self_heal
from tests.healing.writes.fleet import ON_A_SERVER, Fleet, Worker, die, fleet  # noqa: F401
from tests.support.agents import Model, Run, Setup, both_ways

pytestmark = pytest.mark.slow

LAYERS = both_ways("plain", "plain+nested", "decorator", "middleware", "decorator+callback+middleware")
REJECTIONS = {"refused": ConnectionRefusedError("Connection refused"), "busy": RuntimeError("429 Too Many Requests")}
SILENCES = {
    "timeout": TimeoutError("Read timed out"),
    "reset": ConnectionResetError("Connection reset by peer"),
    "gateway": RuntimeError("502 Bad Gateway"),
}
UNREADABLE = {"cut": '{"id', "odd": "{}"}
ERRORS = REJECTIONS | SILENCES
FAULTS = [
    *((name, False) for name in [*REJECTIONS] * 2),
    *((name, True) for name in UNREADABLE),
    *((name, lands) for name in [*SILENCES, "kill", "cancel"] for lands in (True, False)),
]
"""Each has a name, and says whether the payment is made before it."""


class Job:
    """One conversation that has to pay two orders, and whose caller tries again until it hears that they are paid."""

    def __init__(self, machines, layer, seed):
        self.random = random.Random(f"{layer} {seed}")
        self.name, self.layer, self.parts, self.bank = f"job-{layer}-{seed}", layer, layer.split("+"), machines.bank
        self.orders = [f"{self.name}-{letter}" for letter in "AB"]
        self.is_keyed, self.effect = seed % 2 == 1, self.random.choice([None, "write", "atomic"])
        self.verifies = seed % 4 >= 2 and "middleware" not in self.parts[:1]
        declared = {"key": ["order"] if self.is_keyed else None, "effect": self.effect}
        tools = {"pay": {name: value for name, value in declared.items() if value}}
        # A killed worker is on the same machine as the others, so that no test has to wait for its lease.
        self.workers = [machines.guard(tools=tools) for _ in range(2)]
        self.faults, self.is_blind, self.calls, self.told, self.story = [], False, {}, set(), []

    def __str__(self):
        setting = f"effect={self.effect} key={self.is_keyed} verify={self.verifies} paid={self.bank.paid}"
        return "\n".join([setting, *map(str, self.story)])

    def try_at_random(self):
        choose, order = self.random.choice, self.random.choice(self.orders)
        faults = self.random.choices(FAULTS, k=choose([0, 1, 1, 1, 2, 3]))
        self.send(order, faults, is_resumed=choose([True, False]), is_blind=choose([True, False, False]))

    def send(self, order, faults=(), *, is_resumed=False, is_blind=False):
        # A new turn that asks again for what it knows to be paid wants a second payment.
        is_resumed |= order in self.told and not self.is_keyed
        if not is_resumed or order not in self.calls:
            self.calls[order] = f"call-{len(self.story)}"
        guard = self.workers[worker := self.random.randrange(2)]
        self.story.append((order, list(faults), self.calls[order], worker, is_blind))
        self.faults, self.is_blind = list(faults), is_blind
        was_cut = self._run_apart(guard, order) if "kill" in dict(faults) else self._run(guard, order)
        if not was_cut and self.state(order) == "done":
            self.told.add(order)

    def write(self, order):
        writes = self.workers[0].writes()
        return next((each for each in writes if each.tool == "pay" and order in each.summary), None)

    def state(self, order):
        return (write := self.write(order)) and write.state

    def _run_apart(self, guard, order):
        return Worker(lambda: self._run(guard, order) and die()).wait()

    def _run(self, guard, order):
        """Return whether the run was cut off."""
        try:
            with suppress(Blocked, KeyError, ValueError, *{type(error) for error in ERRORS.values()}):
                answer = (self._in_plain_code if "plain" in self.parts else self._in_an_agent)(guard, order)
                assert "receipt" not in answer or self.bank.paid[order], str(self)
        except (asyncio.CancelledError, KeyboardInterrupt):
            return True
        except Exception as error:
            # LangGraph reports a cancelled node with an error of its own.
            if "Cancel" not in type(error).__name__:
                raise
            return True
        return False

    def _pay(self, order):
        name, lands = self.faults.pop(0) if self.faults else (None, True)
        receipt = self.bank.charge(order) if lands else None
        if name == "kill":
            die()
        if name in ERRORS:
            raise type(ERRORS[name])(*ERRORS[name].args)
        if name in UNREADABLE:
            return json.loads(UNREADABLE[name])["id"]
        return None if name == "cancel" else receipt

    def _body(self, guard):
        def pay(order: str, cents: int):
            """Pay an order."""
            if (receipt := self._pay(order)) is None:
                raise KeyboardInterrupt
            return receipt

        async def pay_later(order: str, cents: int):
            """Pay an order."""
            if (receipt := self._pay(order)) is None:
                asyncio.current_task().cancel()
            await asyncio.sleep(0)
            return receipt

        def find(order, **_):
            return None if self.is_blind else self.bank.find(order)

        pay_later.__name__ = "pay"
        body = pay_later if "async" in self.parts else pay
        is_decorated = "plain" in self.parts or "decorator" in self.parts
        return self_heal(body, guard=guard, verify=find if self.verifies else None) if is_decorated else body

    def _in_plain_code(self, guard, order):
        pay = self._body(guard)

        def check_out(order, cents):
            return pay(order, cents)

        async def check_out_later(order, cents):
            return await pay(order, cents)

        check_out_later.__name__, is_async = "check_out", "async" in self.parts
        outer = pay
        if "nested" in self.parts:
            # The caller does nothing but pay, so it may run any number of times.
            outer = self_heal(check_out_later if is_async else check_out, guard=guard, effect="idempotent")
        with guard.task(id=self.name):
            return asyncio.run(outer(order, 500)) if is_async else outer(order, 500)

    def _in_an_agent(self, guard, order):
        setup, id_ = Setup(self.layer, guard), self.calls[order]
        call = {"name": "pay", "args": {"order": order, "cents": 500}, "id": id_}
        model = Model([AIMessage("", id=f"reply-{id_}", tool_calls=[call])])
        agent = setup.agent(model, [tool(self._body(guard))])
        if self.parts[0] == "middleware" or "callback" in self.parts:
            return Run(setup.invoke(agent, thread_id=self.name), model).shown
        with guard.task(id=self.name):
            return Run(setup.invoke(agent), model).shown


def see_through(job, box):
    for _ in range(job.random.randint(3, 7)):
        job.try_at_random()
        assert all(job.bank.paid[order] <= 1 for order in job.orders), str(job)
        box.clock.advance(600)  # Long enough for a pause after repeated failures to end.
    for order in job.orders:
        assert not job.bank.paid[order] or job.state(order) in ("done", "unknown"), str(job)
        if not job.verifies and job.state(order) == "unknown":
            job.workers[1].settle(job.write(order).id, happened=bool(job.bank.paid[order]))
        job.send(order)
        assert (job.bank.paid[order], job.state(order)) == (1, "done"), str(job)


@pytest.mark.parametrize("layer", LAYERS)
def test_each_order_is_paid_once(tmp_path, box, layer):
    for seed in range(12 if "plain" in layer else 4):
        see_through(Job(Fleet(tmp_path / str(seed)), layer, seed), box)


@ON_A_SERVER
def test_each_order_is_paid_once_on_a_server(fleet, box):  # noqa: F811
    for seed, layer in enumerate(LAYERS):
        see_through(Job(fleet, layer, 20 + seed + seed // 2), box)


@pytest.mark.parametrize("options", [{"key": "order"}, {"verify": lambda order: None}], ids=["key", "verify"])
def test_an_unreadable_reply_is_held_whatever_the_tool_is_named(fleet, options):  # noqa: F811
    def bank_step(order):
        fleet.bank.charge(order)
        return json.loads("{}")["id"]

    for guard in (fleet.guard(), fleet.guard()):
        with guard.task(id="job"), suppress(KeyError, Blocked):
            self_heal(bank_step, guard=guard, **options)("A-1")
    assert fleet.bank.paid == {"A-1": 1}


def test_a_call_that_verify_has_answered_can_be_resumed(fleet):  # noqa: F811
    job = Job(fleet, "decorator+callback+middleware", 2)
    order = job.orders[0]
    job.send(order, [("kill", True)])
    job.send(order)
    job.send(order, is_resumed=True)
    assert job.bank.paid == {order: 1}
