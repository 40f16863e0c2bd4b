"""Processes, machines, threads, forks and cancellations that meet at one write."""

import asyncio
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from acc_guard import Blocked, _clock, self_heal
from tests.healing.writes.fleet import (  # noqa: F401
    BOTH_STORES,
    ON_A_SERVER,
    Worker,
    die,
    eventually,
    fleet,
    shorten_leases,
    states,
    time_out,
)

# ruff: noqa: F811
pytestmark = pytest.mark.slow

IMPATIENT = {"recovery": {"deadline_seconds": 0.1}}


@BOTH_STORES
@pytest.mark.parametrize("key", [None, "order"])
def test_eight_processes_pay_each_order_once(fleet, key):
    orders, (gate, opener) = [f"A-{number}" for number in range(25)], os.pipe()

    def work(number):
        chance, guard = random.Random(number), fleet.guard(f"machine-{number}", storage={"timeout_seconds": 30})

        def fail_at_times():
            if chance.random() < 0.2:
                time_out()

        def find_at_times(order):
            return fleet.bank.find(order) if chance.random() < 0.5 else None

        pay = fleet.tool(guard, fail_at_times, fail_at_times, effect="write", key=key, verify=find_at_times)
        os.read(gate, 1)
        with guard.task(id="job"):
            for order in orders:
                with suppress(Blocked, TimeoutError):
                    assert pay(order) == f"receipt for {order}"

    workers = [Worker(work, number) for number in range(8)]
    os.write(opener, b"!" * 8)
    assert not any([worker.wait() for worker in workers])  # noqa: C419
    os.close(gate)
    os.close(opener)
    assert set(fleet.bank.paid.values()) == {1}

    guard = fleet.guard()
    with guard.task(id="job"):
        for order in orders:
            fleet.tool(guard, effect="write", key=key, verify=fleet.bank.find)(order)
    assert fleet.bank.paid == dict.fromkeys(orders, 1)
    assert states(guard) == ["done"] * len(orders)


@BOTH_STORES
def test_threads_of_two_guards_get_the_one_result(fleet):
    tools = [fleet.tool(fleet.guard(name, storage={"timeout_seconds": 30}), key="order") for name in "ab"]
    orders = [f"A-{number // 12}" for number in range(240)]
    with ThreadPoolExecutor(12) as pool:
        receipts = list(pool.map(lambda pay, order: pay(order), itertools.cycle(tools), orders))
    assert receipts == [f"receipt for {order}" for order in orders]
    assert fleet.bank.paid == dict.fromkeys(orders, 1)


@ON_A_SERVER
def test_a_slow_server_refuses_none_of_many_threads(fleet):
    pay = fleet.tool(fleet.guard(storage={"timeout_seconds": 30}), key="order")
    pay("first")
    fleet.server.freeze()
    with ThreadPoolExecutor(120) as pool:
        payments = [pool.submit(pay, f"A-{number}") for number in range(120)]
        time.sleep(0.5)
        fleet.server.thaw()
    assert [payment.exception() for payment in payments] == [None] * 120


@ON_A_SERVER
def test_a_dead_owner_on_another_machine_is_noticed_by_its_lease(fleet, monkeypatch):
    shorten_leases(monkeypatch, 0.6)
    assert Worker(lambda: fleet.tool(fleet.guard("a"), die, key="order")("A-1")).wait()
    guard = fleet.guard("b")
    assert fleet.tool(guard, key="order", verify=fleet.bank.find)("A-1") == "receipt for A-1"
    assert (fleet.bank.paid, states(guard)) == ({"A-1": 1}, ["done"])


@ON_A_SERVER
def test_a_live_owner_is_not_taken_for_dead_after_a_long_call_or_an_outage(fleet, monkeypatch):
    shorten_leases(monkeypatch, 3)
    other = fleet.guard("b", **IMPATIENT)
    repeat = fleet.tool(other, key="order", verify=fleet.bank.find)
    repeat("first")

    def take_long():
        time.sleep(3.2)
        for _ in range(2):
            assert states(other)[0] == "running"
            # An outage ends every lease, and the other machine may get through before the owner does.
            fleet.server.client.delete(*fleet.server.client.keys("*owner:*") or ["none"])
            with ThreadPoolExecutor(1) as pool:
                assert isinstance(pool.submit(repeat, "A-1").exception(), Blocked)
            # The grace is given once, so the next outage must wait for the owner's own sign of life.
            eventually(lambda: not fleet.server.client.keys("*lapsed:*"))

    fleet.tool(fleet.guard("a"), take_long, key="order")("A-1")
    assert repeat("A-1") == "receipt for A-1"
    assert fleet.bank.paid["A-1"] == 1


def test_a_child_does_not_keep_its_dead_parent_alive(fleet):
    gate, opener = os.pipe()

    def leave_a_child():
        if os.fork() == 0:
            os.close(opener)
            os.read(gate, 1)
            os._exit(0)

    try:
        assert Worker(lambda: fleet.tool(fleet.guard(), leave_a_child, die, key="order")("A-1")).wait()
        assert eventually(lambda: states(fleet.guard()) == ["unknown"])
    finally:
        os.close(opener)
        os.close(gate)


@BOTH_STORES
def test_a_child_sees_its_parents_write_as_running_and_its_end_leaves_it_so(fleet):
    guard, seen = fleet.guard(**IMPATIENT), []

    def repeat():
        with ThreadPoolExecutor(1) as pool:
            refusal = pool.submit(fleet.tool(guard, key="order", verify=fleet.bank.find), "A-1").exception()
        assert isinstance(refusal, Blocked)

    fleet.tool(guard, lambda: seen.extend([Worker(repeat).wait(), *states(fleet.guard("b"))]), key="order")("A-1")
    assert (seen, fleet.bank.paid) == ([False, "running"], {"A-1": 1})


def test_a_slow_key_function_keeps_no_other_call_waiting(fleet):
    both = threading.Barrier(2, timeout=2)
    pay = fleet.tool(fleet.guard(), key=lambda order: (both.wait(), order)[1])
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(pay, ["A-1", "A-2"])) == ["receipt for A-1", "receipt for A-2"]


@pytest.mark.parametrize("has_store", [True, False])
def test_a_fork_beside_writing_threads_can_write(fleet, monkeypatch, has_store):
    monkeypatch.setattr(_clock, "current", _clock.Clock())  # The fake one has a lock of its own.
    if not has_store:
        fleet.store.write_text("no folder")
    guard, is_over = fleet.guard(storage={"timeout_seconds": 30}), threading.Event()
    pay = fleet.tool(guard)

    def pay_in_a_task(order):
        with guard.task(id=order):
            pay(order)

    def keep_paying():
        for number in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
            pay_in_a_task(f"thread-{number}")

    pay_in_a_task("first")
    with ThreadPoolExecutor(1) as pool:
        paying = pool.submit(keep_paying)
        try:
            assert not any(Worker(pay_in_a_task, f"child-{number}").wait() for number in range(12))
        finally:
            is_over.set()
    paying.result()
    assert [fleet.bank.paid[f"child-{number}"] for number in range(12)] == [1] * 12


class CancelledAt:
    """Awaits a coroutine, and cancels its task when that is suspended for the ``count``-th time."""

    def __init__(self, coroutine, count):
        self._coroutine, self._count = coroutine, count

    def __await__(self):
        step, value, counts = self._coroutine.send, None, itertools.count()
        while True:
            try:
                waiting = step(value)
            except StopIteration as stop:
                return stop.value
            if next(counts) == self._count:
                asyncio.current_task().cancel()
            try:
                step, value = self._coroutine.send, (yield waiting)
            except asyncio.CancelledError as error:
                step, value = self._coroutine.throw, error


def async_tool(machines, guard, fails_once=()):
    @self_heal(guard=guard, key="order", verify=machines.bank.find)
    async def pay(order):
        await asyncio.sleep(0)
        if order in fails_once:
            fails_once.remove(order)
            time_out()
        receipt = machines.bank.charge(order)
        await asyncio.sleep(0)
        return receipt

    return pay


async def is_cancelled(coroutine, count):
    async def run():
        await CancelledAt(coroutine, count)

    await asyncio.wait([task := asyncio.create_task(run())])
    return task.cancelled() or task.result()


@BOTH_STORES
def test_a_cancellation_at_any_await_leaves_a_write_that_can_be_finished(fleet):
    guard, failing = fleet.guard(recovery={"deadline_seconds": 5}), set()
    pay = async_tool(fleet, guard, failing)

    async def cancel_at_each():
        count, was_cancelled = 0, True
        while was_cancelled:
            failing.add(order := f"A-{count}")
            was_cancelled, count = await is_cancelled(pay(order), count), count + 1
            assert await pay(order) == f"receipt for {order}"
        return count

    assert asyncio.run(cancel_at_each()) > 5
    assert set(fleet.bank.paid.values()) == {1}
    assert eventually(lambda: set(states(guard)) == {"done"})


def test_a_call_that_is_cancelled_while_its_claim_waits_for_a_thread_claims_nothing(fleet):
    is_free = threading.Event()

    def keep_the_thread(event):
        if event.step == "write":
            is_free.wait(30)

    guard = fleet.guard(on_event=keep_the_thread, recovery={"deadline_seconds": 1})
    pay = async_tool(fleet, guard)

    async def cancel_in_a_crowd():
        crowd = asyncio.gather(*(pay(f"B-{number}") for number in range(40)))
        await asyncio.sleep(0.3)
        assert await is_cancelled(pay("A-1"), 0)
        is_free.set()
        await crowd
        return await pay("A-1")

    assert asyncio.run(cancel_in_a_crowd()) == "receipt for A-1"
