"""Nothing that was acknowledged is lost: crashes, many processes, threads and fork."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.store.parts import at_rest, counts, disk, guard_on, sql

pytestmark = pytest.mark.slow

WRITER = """
    records, size = disk(store), int(sys.argv[2])

    def bump(old):
        count = old["count"] + 1 if old else 1
        return {"count": count, "fill": str(count % 10) * size}

    while True:
        os.write(1, b"%d\\n" % records.update("key", bump)["count"])
"""


@pytest.mark.parametrize("size", [100, 100_000])
def test_kill_in_mid_write_loses_and_tears_nothing(store, start, size):
    for _ in range(6):
        writer = start(WRITER, size)
        first = writer.stdout.readline()
        time.sleep(random.uniform(0, 0.05))
        writer.kill()
        acknowledged = int((first + writer.stdout.read()).split()[-1])
        writer.wait()
        records = disk(store)
        stored = records.get("key")
        records.close()
        assert stored["count"] in (acknowledged, acknowledged + 1)
        assert stored["fill"] == str(stored["count"] % 10) * size
    assert sql(store, "PRAGMA integrity_check") == [("ok",)]


def test_200_kills_lose_nothing_that_was_acknowledged(either, store, run):
    """Each child counts under a name of its own, so that one's extra count cannot hide another's loss."""
    run("""
        import random, time
        # With settings, so that no child has to import what checks them.
        guard_on(store / "warm" / "up", timeout_seconds=60).record("imports")
        acknowledged = {}
        for round_ in range(200):
            read, write = os.pipe()
            if not (child := os.fork()):
                guard = guard_on(store, timeout_seconds=60, sync_seconds=0.01)
                while True:
                    guard.record(f"round {round_}")
                    os.write(write, b".")
            os.close(write)
            with open(read, "rb", buffering=0) as pipe:
                first = pipe.read(1)
                time.sleep(random.uniform(0, 0.03))
                os.kill(child, 9)
                acknowledged[f"round_{round_}"] = len(first + pipe.readall())
            os.waitpid(child, 0)
        stored = counts(guard := at_rest(store))
        assert min(acknowledged.values()) > 0
        assert [name for name, count in acknowledged.items() if stored[name] not in (count, count + 1)] == []
        assert len(list(guard._repository.episodes)) >= sum(acknowledged.values())
    """)


def test_kill_at_each_statement_of_creation_leaves_a_usable_store(run):
    run("""
        import itertools, signal
        connect = sqlite3.connect

        def die_at(limit):
            statements = itertools.count()

            def traced(*args, **kwargs):
                connection = connect(*args, **kwargs)
                connection.set_trace_callback(lambda _: next(statements) == limit and os.kill(os.getpid(), 9))
                return connection

            sqlite3.connect = traced

        for limit in itertools.count():
            folder = store / str(limit)
            if not (child := os.fork()):
                die_at(limit)
                disk(folder).update("first", lambda _: {})
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status in (0, -signal.SIGKILL)
            records = disk(folder)
            assert records.get("first") == (None if status else {})
            records.update("second", lambda _: {"n": 1})
            records.close()
            assert disk(folder).get("second") == {"n": 1}
            if not status:
                break
        assert limit > 10
    """)


def test_kill_while_writing_the_gitignore_is_mended(store):
    store.mkdir()
    (store / ".gitignore").touch()
    guard_on(store).record("slip")
    assert (store / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize(("action", "name"), [("guard.record('slip')", "slip"), ("fail(guard)", "get_invoices")])
def test_eight_processes_create_one_store_and_count_one_pattern(either, store, start, action, name):
    script = f"""
        guard = guard_on(store, timeout_seconds=60)
        print(flush=True)
        sys.stdin.read()
        for _ in range(25):
            {action}
        os._exit(0)  # Nothing may be left for the exit to write.
    """
    workers = [start(script) for _ in range(8)]
    for worker in workers:
        worker.stdout.readline()
    assert not store.exists()
    for worker in workers:
        worker.stdin.close()
    for worker in workers:
        log = worker.stderr.read()
        assert worker.wait() == 0, log
    guard = at_rest(store)
    assert counts(guard) == {name: 200}
    assert len(list(guard._repository.episodes)) == 200


def test_threads_on_two_guards_count_one_pattern(either, store):
    guards = [guard_on(store, timeout_seconds=60) for _ in range(2)]
    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(lambda number: guards[number % 2].record("slip").count, range(200)))
    assert sorted(seen) == list(range(1, 201))


def test_fork_while_threads_write(either, store, run):
    """The children write after the parent has closed the store, which is when an inherited connection loses."""
    run("""
        import threading
        guard, stop, written = guard_on(store, timeout_seconds=60), threading.Event(), []

        def write():
            while not stop.wait(0.0005):
                written.append(guard.record("parent"))

        guard.record("parent")
        threads = [threading.Thread(target=write) for _ in range(3)]
        for thread in threads:
            thread.start()
        wait, go = os.pipe()
        children = []
        for _ in range(5):
            if not (child := os.fork()):
                os.close(go)
                guard.record("child")
                os.read(wait, 1)
                for _ in range(9):
                    guard.record("child")
                os._exit(0)
            children.append(child)
        stop.set()
        for thread in threads:
            thread.join()
        guard._repository.close()
        os.close(go)
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * 5
        assert counts(at_rest(store)) == {"parent": len(written) + 1, "child": 50}
    """)


def test_a_change_that_raises_writes_nothing_and_frees_the_lock(store):
    def interrupted(_):
        raise KeyboardInterrupt

    records = disk(store)
    records.update("key", lambda _: {"n": 1})
    with pytest.raises(KeyboardInterrupt):
        records.update("key", interrupted)
    sql(store, "BEGIN IMMEDIATE")
    assert records.get("key") == {"n": 1}
