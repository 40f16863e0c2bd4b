"""A claim outlives `kill -9` at any point, and has reached the disk before its tool runs."""

import itertools
import os
import random
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from acc_guard import Blocked
from tests.healing.writes.fleet import BOTH_STORES, Worker, eventually, fleet, shorten_leases, states  # noqa: F401

pytestmark = pytest.mark.slow

ROUNDS, AT_ONCE = 200, 4


def pay_in_a_task(machines, guard, order, **options):
    """Every other order has a key, and the rest are known only by their arguments."""
    job, _, number = order.partition("/")
    key = {"key": "order"} if int(number) % 2 else {}
    with guard.task(id=job):
        return machines.tool(guard, effect="write", **key, **options)(order)


@BOTH_STORES
def test_a_kill_at_any_point_loses_no_claim_and_doubles_no_payment(fleet, monkeypatch):  # noqa: F811
    shorten_leases(monkeypatch, 1.5)
    chance, bank = random.Random(12), fleet.bank

    def work(job, pipe, start):
        guard = fleet.guard(f"machine-{job % AT_ONCE}")
        for number in itertools.count():
            if number == start:
                os.write(pipe, b"!")
            pay_in_a_task(fleet, guard, f"job-{job}/{number}")

    def kill_at_random(worker, pipe, pause):
        os.read(pipe, 1)
        os.close(pipe)
        time.sleep(pause)
        return worker.kill()

    with ThreadPoolExecutor(AT_ONCE) as killers:
        for first in range(0, ROUNDS, AT_ONCE):
            kills = []
            for job in range(first, first + AT_ONCE):
                ours, theirs = os.pipe()
                # Some are killed while they open the store, and the first ones while they create it.
                worker = Worker(work, job, theirs, 0 if first % 20 == 0 else 1)
                os.close(theirs)
                kills.append(killers.submit(kill_at_random, worker, ours, chance.uniform(0, 0.01)))
            assert all(kill.result() for kill in kills)

    survivor = fleet.guard("survivor")
    eventually(lambda: "running" not in states(survivor))
    recorded = {re.search(r"job-\d+/\d+", each.summary)[0]: each.state for each in survivor.writes()}
    paid = bank.paid
    assert {order for order, state in recorded.items() if state == "done"} <= set(paid) <= set(recorded)
    assert set(recorded.values()) == {"done", "unknown"}

    def repeat(order):
        with suppress(Blocked):
            pay_in_a_task(fleet, survivor, order)
        assert bank.paid[order] == paid[order]
        assert pay_in_a_task(fleet, survivor, order, verify=bank.find) == f"receipt for {order}"

    latest = {order.partition("/")[0]: order for order in sorted(recorded, key=lambda order: (len(order), order))}
    with ThreadPoolExecutor(16 if fleet.server else 1) as pool:
        list(pool.map(repeat, latest.values()))
    assert bank.paid == dict.fromkeys(recorded, 1)
    assert set(states(survivor)) == {"done"}


PAYMENTS = """
import os, sys
from acc_guard import Guard, self_heal

@self_heal(guard=Guard(sys.argv[1]), effect="write")
def pay(order):
    os.write(1, b"the tool runs")

for order in range(3):
    pay(order)
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not on PATH")
def test_a_claim_is_flushed_once_before_its_tool_runs(tmp_path):
    store, trace = tmp_path.resolve() / "new" / "store", tmp_path / "trace"
    watch = ["strace", "-f", "-y", "--seccomp-bpf", "-o", trace, "-e", "trace=fsync,fdatasync,pwrite64,write,openat"]
    subprocess.run([*watch, sys.executable, "-c", PAYMENTS, store], check=True, capture_output=True, cwd=tmp_path)
    first, *later, _ = trace.read_text().split("the tool runs")
    log, flush = store / "writes" / "cache.db-wal", r"sync\(\d+<(.*?)>"

    assert len(later) == 2
    for before in (first, *later):
        assert re.findall(rf"(\w+)\(\d+<{re.escape(str(log))}>", before)[-1] in ("fsync", "fdatasync")
    assert {str(log.with_suffix(".db")), *map(str, log.parents[:4])} <= set(re.findall(flush, first))
    assert str(log.parent) in re.findall(flush, first.partition(f'"{log}", O_RDWR|O_CREAT')[2])
    assert [re.findall(flush, before) for before in later] == [[str(log)]] * 2
