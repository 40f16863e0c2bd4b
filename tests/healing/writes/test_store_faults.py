"""The ledger on a store that fails, and what it keeps, prunes and leaves behind."""

import gc
import os
import resource
import socket
import sqlite3
import subprocess
import sys
import threading
import tracemalloc
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import pytest

from acc_guard import Blocked, Guard, self_heal
from tests.cli.conftest import cli  # noqa: F401
from tests.healing.writes.fleet import BOTH_STORES, ON_A_SERVER, Worker, eventually, fleet, states, time_out  # noqa: F401
from tests.store.parts import chmod_tree, database, obey_file_modes, sql

# ruff: noqa: F811
pytestmark = pytest.mark.slow

QUICK = {"storage": {"timeout_seconds": 0.2}}


@contextmanager
def locked(machines):
    with closing(sqlite3.connect(database(machines.store, "writes"), isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield "locked"


@contextmanager
def damaged(machines):
    (folder := machines.store / "writes").rename(sound := machines.folder / "sound")
    folder.mkdir()
    (folder / "cache.db").write_bytes(b"nonsense" * 1024)
    yield "doctor --fix"
    folder.rename(machines.folder / "damaged")
    sound.rename(folder)


@contextmanager
def read_only(machines):
    obey_file_modes()
    Worker(lambda: None).wait()  # A fork closes the store's files, which would stay writable while they are open.
    chmod_tree(machines.store, 0o400, 0o500)
    yield "read-only"
    chmod_tree(machines.store, 0o600, 0o700)


@contextmanager
def full(_):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
    try:
        yield "disk"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def away(machines):
    machines.server.kill()
    yield "refused"
    machines.server.start()


@contextmanager
def silent(machines):
    machines.server.freeze()
    yield "Timeout|does not answer"
    machines.server.thaw()


@contextmanager
def out_of_memory(machines):
    machines.server.client.config_set("maxmemory", 1)
    yield "maxmemory"
    machines.server.client.config_set("maxmemory", 0)


def faults(*faults):
    """Run a test once for each fault, and in a fork, since some of them change what a process may do."""
    cases = [("server" if each in (away, silent, out_of_memory) else "disk", each) for each in faults]

    def decorate(test):
        @pytest.mark.parametrize(("fleet", "fault"), cases, indirect=["fleet"])
        def run(fleet, fault, caplog):
            # The server belongs to this process, which alone can start it again.
            assert not (test(fleet, fault, caplog) if fleet.server else Worker(test, fleet, fault, caplog).wait())

        return run

    return decorate


def in_a_task(guard, pay, order):
    with guard.task(id="job"):
        return pay(order)


@faults(locked, damaged, read_only, full, away, silent, out_of_memory)
def test_a_declared_write_is_refused_with_the_cause_until_the_store_is_back(fleet, fault, caplog):
    # A second is the least that counts as silence, which is remembered for a while.
    guard = fleet.guard(storage={"timeout_seconds": 1 if fault is silent else 0.2, "sync_seconds": 60})
    pay = fleet.tool(guard, effect="write")
    in_a_task(guard, pay, "A-1")
    with fault(fleet) as cause:
        for _ in range(2):
            with pytest.raises(Blocked, match=cause):
                in_a_task(guard, pay, "A-2")
    assert fleet.bank.paid == {"A-1": 1}
    assert [in_a_task(guard, pay, order) for order in ("A-2", "A-1")] == ["receipt for A-2", "receipt for A-1"]
    assert fleet.bank.paid == {"A-1": 1, "A-2": 1}


@faults(locked, damaged, read_only, full, away, silent, out_of_memory)
def test_another_write_runs_with_a_warning_and_is_held_until_it_is_settled(fleet, fault, caplog):
    guard = fleet.guard(**QUICK)
    pay = fleet.tool(guard)
    in_a_task(guard, pay, "A-1")
    with fault(fleet):
        with pytest.raises(TimeoutError):
            in_a_task(guard, fleet.tool(guard, time_out), "A-2")
        with pytest.raises(Blocked):
            in_a_task(guard, pay, "A-2")
    assert "ledger of writes" in caplog.text
    with pytest.raises(Blocked):
        in_a_task(guard, pay, "A-2")
    [held] = guard.writes(state="unknown")
    guard.settle(held.id, happened=False)
    for _ in range(2):
        in_a_task(guard, pay, "A-2")
    assert fleet.bank.paid == {"A-1": 1, "A-2": 1}
    assert not guard.writes(state="unknown")


@faults(locked, read_only, full, out_of_memory)
def test_a_store_that_can_only_be_read_still_holds_a_write(fleet, fault, caplog):
    first, second = fleet.guard("a", **QUICK), fleet.guard("b", **QUICK)
    with pytest.raises(TimeoutError):
        in_a_task(first, fleet.tool(first, after=time_out), "A-1")
    with fault(fleet), pytest.raises(Blocked):
        in_a_task(second, fleet.tool(second), "A-1")
    assert fleet.bank.paid == {"A-1": 1}


@faults(locked, full, away, silent)
def test_an_outcome_is_stored_when_the_store_is_back_without_another_call(fleet, fault, caplog):
    guard, other = fleet.guard("a", **QUICK), fleet.guard("b")
    with ExitStack() as outage:
        pay = fleet.tool(guard, after=lambda: outage.enter_context(fault(fleet)), key="order")
        assert pay("A-1") == pay("A-1") == "receipt for A-1"
    assert eventually(lambda: states(other) == ["done"])
    assert fleet.tool(other, key="order")("A-1") == "receipt for A-1"
    assert fleet.bank.paid == {"A-1": 1}


def test_an_emptied_ledger_is_not_taken_for_a_new_one(cli):
    runs = []
    pay = self_heal(lambda order: runs.append(order), name="pay", key="order", guard=Guard())
    Worker(lambda: pay(order="A-1")).wait()
    for file in Path(".acc-guard").glob("writes/cache.db*"):
        file.write_bytes(b"")

    with pytest.raises(Blocked, match="doctor --fix"):
        pay(order="A-1")
    assert cli("doctor").code == 1
    cli("doctor", "--fix")
    pay(order="A-2")
    assert runs == ["A-2"]


def test_a_late_outcome_is_settled_for_every_worker(fleet):
    guard, other = fleet.guard("a", **QUICK), fleet.guard("b")
    with ExitStack() as outage, pytest.raises(TimeoutError):
        fleet.tool(guard, lambda: outage.enter_context(locked(fleet)) and time_out(), key="order")("A-1")
    [held] = eventually(lambda: states(guard) and other.writes(state="unknown"))
    other.settle(held.id, happened=False)
    assert states(guard) == ["rejected"]
    assert fleet.tool(guard, key="order")("A-1") == "receipt for A-1"


def test_a_late_outcome_is_stored_at_exit(fleet):
    program = """if True:
        import sqlite3, sys
        from acc_guard import Guard, self_heal

        @self_heal(guard=Guard(sys.argv[1], config={"storage": {"timeout_seconds": 0.1}}), key="order")
        def pay(order):
            global lock
            lock = sqlite3.connect(sys.argv[1] + "/writes/cache.db")
            lock.execute("BEGIN IMMEDIATE")

        pay("A-1")
        lock.close()
    """
    subprocess.run([sys.executable, "-c", program, fleet.store], check=True, cwd=fleet.folder)
    assert states(fleet.guard()) == ["done"]


@ON_A_SERVER
def test_a_server_that_loses_a_running_claim_still_gets_its_hold(fleet):
    with pytest.raises(TimeoutError):
        fleet.tool(fleet.guard("a"), fleet.server.client.flushall, time_out, key="order")("A-1")
    with pytest.raises(Blocked):
        fleet.tool(fleet.guard("b"), key="order")("A-1")


@contextmanager
def losing_answers_to_claims(server, count):
    """Yield the URL of a relay to the server, which hangs up once the server has taken one of the first claims."""
    losses = iter(range(count))

    def forward(source, sink, is_doomed):
        with suppress(OSError), source:
            while (data := source.recv(1 << 20)) and not (is_doomed and sink.getsockname() == address):
                if b'"state":"running"' in data and b"EVAL" in data and next(losses, None) is not None:
                    is_doomed.append(True)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                near, far, is_doomed = relay.accept()[0], socket.create_connection(("127.0.0.1", server.port)), []
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=forward, args=(*ends, is_doomed), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as relay:
        address = relay.getsockname()
        threading.Thread(target=accept, daemon=True).start()
        yield server.url.replace(f":{server.port}", f":{address[1]}")
        relay.shutdown(socket.SHUT_RDWR)


@ON_A_SERVER
def test_a_claim_whose_answer_is_lost_once_runs_its_tool(fleet):
    with losing_answers_to_claims(fleet.server, 1) as url:
        assert fleet.tool(Guard(url, workspace=fleet.folder), key="order")("A-1") == "receipt for A-1"
    assert (fleet.bank.paid, states(fleet.guard())) == ({"A-1": 1}, ["done"])


@ON_A_SERVER
def test_a_claim_that_is_never_answered_is_withdrawn(fleet):
    other = fleet.guard()
    with losing_answers_to_claims(fleet.server, 2) as url:
        pay = fleet.tool(Guard(url, workspace=fleet.folder), key="order")
        with pytest.raises(Blocked):
            pay("A-1")
        assert eventually(lambda: states(other) == ["rejected"])
    assert fleet.tool(other, key="order")("A-1") == "receipt for A-1"
    assert fleet.bank.paid == {"A-1": 1}


@ON_A_SERVER
def test_a_worker_that_is_gone_has_left_its_hold_on_the_machine_during_an_outage(fleet):
    def pay_and_leave():
        guard = fleet.guard(**QUICK)
        in_a_task(guard, fleet.tool(guard, after=lambda: os._exit(0)), "A-1")

    with away(fleet):
        Worker(pay_and_leave).wait()
        for file in fleet.folder.glob("a/.acc-guard/*/owners/*"):
            file.unlink()
        guard = fleet.guard(**QUICK)
        with pytest.raises(Blocked):
            in_a_task(guard, fleet.tool(guard), "A-1")
    assert (fleet.bank.paid, states(guard)) == ({"A-1": 1}, ["unknown"])


def entries_in(machines):
    if machines.server:
        client = machines.server.client
        return max(client.hlen("{acc-guard}:writes"), client.zcard("{acc-guard}:writes:expiry"))
    return sql(machines.store, "SELECT count(*) FROM Ledger", name="writes")[0][0]


@BOTH_STORES
def test_old_writes_are_pruned_and_an_unknown_one_only_once_it_is_settled(fleet, box):
    guard = fleet.guard()
    with pytest.raises(TimeoutError):
        fleet.tool(guard, time_out, key="order")("A-0")
    for number in range(1, 6):
        in_a_task(guard, fleet.tool(guard, key="order" if number % 2 else None), f"A-{number}")
    box.clock.advance(timedelta(days=400))
    [held] = guard.writes()
    assert (held.state, entries_in(fleet)) == ("unknown", 1)
    guard.settle(held.id, happened=True)
    box.clock.advance(timedelta(days=2))
    assert (guard.writes(), entries_in(fleet)) == ([], 0)


@pytest.mark.parametrize(
    ("settings", "key", "hours"),
    [({}, None, 24), ({}, "order", 30 * 24), ({"hours": 2}, None, 2), ({"key_days": 90}, "order", 90 * 24)],
)
@pytest.mark.parametrize("after", [None, time_out], ids=["done", "unknown"])
def test_a_write_is_the_same_for_as_long_as_the_settings_say(fleet, box, settings, key, hours, after):
    paid = []
    for pause in (0, hours - 0.1, 0.2):
        box.clock.advance(timedelta(hours=pause))
        guard = fleet.guard(writes=settings)
        with suppress(Blocked, TimeoutError):
            in_a_task(guard, fleet.tool(guard, after=after, key=key), "A-1")
        paid.append(fleet.bank.paid["A-1"])
    assert paid == [1, 1, 2]


TOKEN, OTHER_TOKEN = "sk-proj-" + "Zq8xW2vN5mK7pL3jH9gF4dS6aB1cE0rT", "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
PASSWORD = "tr0ub4dor"


@BOTH_STORES
@pytest.mark.parametrize(
    ("key", "note"),
    [(None, "Hello."), ("password", "Hello."), (None, f"Use {TOKEN} or {PASSWORD}.")],
    ids=["in fields", "as the key", "in a text"],
)
def test_no_secret_reaches_the_store(fleet, key, note):
    guard, headers = fleet.guard(), {"Authorization": f"Bearer {TOKEN}"}

    @self_heal(guard=guard, effect="write", key=key, verify=lambda **_: None)
    def create_account(user: int, password, note, headers):
        if user == 7000:
            raise TimeoutError(f"Read timed out for {password}, with {OTHER_TOKEN}")
        return [{"access_token": OTHER_TOKEN}, f"Logged in with {password}", [f"https://me:{password}@bank"]][user]

    for user in [0, 1, 2, 7000] * 2:
        with guard.task(id="job"), suppress(Blocked, TimeoutError):
            create_account(user, f"{PASSWORD}{user}" if key else PASSWORD, note, headers)
    assert sorted(states(guard)) == ["done", "done", "done", "unknown"]
    assert guard.patterns()
    # The server's own log of commands is among these files.
    stored = b"".join(file.read_bytes() for file in fleet.folder.rglob("*") if file.is_file())
    assert b"user=7000" in stored
    assert [secret for secret in (TOKEN, OTHER_TOKEN, PASSWORD) if secret.encode() in stored] == []


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it counts descriptors as Linux lists them")
@BOTH_STORES
def test_guards_that_are_dropped_leave_no_descriptor_or_thread(fleet):
    def in_use():
        gc.collect()
        return len(list(Path("/proc/self/fd").iterdir())), threading.active_count()

    def work():
        fleet.tool(kept := fleet.guard(), key="order")("first")
        descriptors, threads = in_use()
        for number in range(20):
            fleet.tool(fleet.guard(), key="order")(f"A-{number}")
        # SQLite keeps the descriptors of a file for reuse while any connection has it open.
        del kept
        assert eventually(lambda: (now := in_use())[0] <= descriptors and now[1] <= threads)
        assert eventually(lambda: in_use() and not list(fleet.folder.rglob("owners/*")))

    Worker(work).wait()


def test_many_writes_take_no_more_memory_than_a_few(fleet):
    pay = fleet.tool(fleet.guard(), key="order")

    def memory_after(numbers):
        for number in numbers:
            pay(f"A-{number}")
        gc.collect()
        sys._clear_type_cache()
        # Elsewhere, bounded caches and SQLite's list of cursors are still filling.
        traces = tracemalloc.take_snapshot().statistics("filename")
        return sum(each.size for each in traces if "_healing" in each.traceback[0].filename)

    tracemalloc.start()
    try:
        few, many = memory_after(range(50)), memory_after(range(50, 250))
    finally:
        tracemalloc.stop()
    assert many - few < 5000
