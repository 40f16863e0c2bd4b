"""A guarded function keeps its guard in another process."""

import asyncio
import inspect
import pickle
import subprocess
import sys

import cloudpickle
import pytest

from acc_guard import Blocked, CheckFailed, guard_delivery, self_heal
from acc_guard._cli import main


def shipped(function):
    return pickle.loads(cloudpickle.dumps(function))


def test_every_kind_of_function_still_needs_its_approval():
    destructive = self_heal(effect="destructive")

    async def later(): ...

    def rows():
        yield 1

    async def later_rows():
        yield 1

    class Admin:
        @destructive
        def drop(self): ...

    async def first(items):
        await anext(items)

    calls = [
        shipped(destructive(lambda: None)),
        shipped(shipped(self_heal(destructive(lambda: None)))),
        lambda: asyncio.run(shipped(destructive(later))()),
        lambda: next(shipped(destructive(rows))()),
        lambda: asyncio.run(first(shipped(destructive(later_rows))())),
        shipped(Admin().drop),
        lambda: shipped(Admin.drop)(Admin()),
    ]
    for call in calls:
        with pytest.raises(Blocked):
            call()
    assert inspect.iscoroutinefunction(shipped(destructive(later)))


def test_a_delivery_is_still_checked():
    with pytest.raises(CheckFailed):
        shipped(guard_delivery(lambda path: "sent"))("missing.md")


@pytest.mark.slow
def test_a_worker_process_heals_and_keeps_defaults_closures_and_recursion(box, tmp_path):
    faults = [TimeoutError()]

    @self_heal(effect="read", guard=box.guard)
    def count(number=3):
        if faults:
            raise faults.pop()
        return number and number + count(number - 1)

    class Admin:
        @self_heal(effect="destructive", on_failure="return", guard=box.guard)
        def drop(self):
            return "dropped"

    worker = "import pickle, sys; count, Admin = pickle.load(sys.stdin.buffer); print(count(), Admin().drop())"
    ran = subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps((count, Admin)), capture_output=True)
    assert ran.stdout.startswith(b"6 [acc-guard] `drop` was refused"), ran.stderr
    assert box.guard.patterns()[0].healed == 1


@pytest.mark.slow
def test_a_worker_that_starts_elsewhere_keeps_the_default_stores_rules(box, tmp_path):
    rule = ("rules", "add", "No wiping.", "--block", "--tool", "wipe", "--every-call", "--store", str(box.store))
    assert main(rule) == 0
    wipe = self_heal(lambda: "wiped", name="wipe", on_failure="return")

    worker = [sys.executable, "-c", "import pickle, sys; print(pickle.load(sys.stdin.buffer)())"]
    ran = subprocess.run(worker, input=cloudpickle.dumps(wipe), capture_output=True, cwd=tmp_path, env={})
    assert b"No wiping." in ran.stdout, ran.stderr
