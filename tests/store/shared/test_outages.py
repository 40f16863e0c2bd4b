"""A server that is killed, hangs or loses an answer."""

import os
import subprocess
import sys
import threading

import pytest

from acc_guard import StoreError, self_heal
from acc_guard._store.shared import outbox, replica
from acc_guard._store.shared.remote import Remote
from tests.store.shared.conftest import counts, eventually, sync
from tests.store.shared.test_sharing import is_blocked, on, read_notes

pytestmark = pytest.mark.slow


def get_orders() -> str:
    raise PermissionError("401 Unauthorized")


def test_killed_and_restarted_in_mid_run_the_counts_end_exact(machine, server, caplog):
    guards, stop, made, others = [machine(name) for name in "abc"], threading.Event(), [], []

    def work(guard):
        tool = self_heal(get_orders, guard=guard)
        while not stop.wait(0.002):
            try:
                tool()
            except PermissionError:
                made.append(1)
            except Exception as error:  # noqa: BLE001
                others.append(error)

    threads = [threading.Thread(target=work, args=(guard,)) for guard in guards * 2]
    for thread in threads:
        thread.start()
    try:
        for step in (server.kill, server.start) * 3:
            so_far = len(made)
            eventually(lambda so_far=so_far: len(made) > so_far + 60)
            step()
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    sync(*guards)
    newcomer = machine("newcomer")
    sync(newcomer)
    assert others == []
    assert [(p.count, p.escalated) for guard in (*guards, newcomer) for p in guard.patterns()] == [(len(made),) * 2] * 4
    assert len(list(newcomer._repository.episodes)) == len(made)
    assert "hunter2" not in caplog.text


def test_no_tool_call_talks_to_the_server(machine, server, monkeypatch):
    talking, threads = Remote._talking, set()
    monkeypatch.setattr(Remote, "_talking", lambda self: threads.add(threading.current_thread()) or talking(self))
    guard = machine("one")
    assert counts(guard) == {}
    server.freeze()
    for _ in range(20):
        with pytest.raises(PermissionError):
            self_heal(get_orders, guard=guard)()
    server.thaw()
    assert eventually(lambda: list(counts(machine("two")).values()) == [20])
    assert threads
    assert threading.current_thread() not in threads


def test_a_new_process_keeps_the_rules_and_does_not_wait_for_a_server_that_is_away(machine, server, cli, monkeypatch):
    on(cli, guard := machine("one"), server, "rules", "add", "No.", "--block", "--tool", "read_notes", "--every-call")
    server.freeze()
    with pytest.raises(StoreError):
        guard._repository.replica.sync()
    del guard
    waits, wait = [], threading.Event.wait
    monkeypatch.setattr(
        threading.Event, "wait", lambda self, seconds=None: waits.append(seconds) or wait(self, seconds)
    )
    assert is_blocked(self_heal(read_notes, guard=machine("one")))
    assert replica.WAIT_SECONDS not in waits


def test_records_outlive_a_process_that_is_killed_while_the_server_is_away(machine, server, tmp_path):
    server.kill()
    code = "import os, sys, acc_guard; acc_guard.Guard(sys.argv[1], workspace=sys.argv[2]).record('kept')"
    code += "; os.kill(os.getpid(), 9)"
    for _ in range(2):
        subprocess.run([sys.executable, "-c", code, server.url, tmp_path / "one"], check=False)
    server.start()
    sync(machine("one"))
    assert counts(machine("two")) == {"kept": 2}


def test_a_batch_whose_answer_is_lost_counts_once(machine, monkeypatch):
    guard, commit, lost = machine("one"), Remote.commit, []

    def losing(self, *batch):
        done = commit(self, *batch)
        if len(lost) < 3:
            lost.append(done)
            raise StoreError("the connection was reset")
        return done

    guard.record("once")
    sync(guard)
    monkeypatch.setattr(Remote, "commit", losing)
    for _ in range(4):
        guard.record("once")
    eventually(lambda: len(lost) == 3 and not guard._repository.replica.waiting)
    assert counts(machine("two")) == {"once": 5}


def test_only_history_is_dropped_past_the_bound(machine, server, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_UNSENT_HISTORY", 5)
    guard = machine("one")
    sync(guard)
    server.kill()
    for _ in range(20):
        guard.record("many")
    guard.memory.add("A note is never dropped.")
    with pytest.raises(StoreError):
        sync(guard)
    server.start()
    sync(guard, other := machine("two"))
    assert counts(other) == {"many": 20}
    assert sorted(episode.kind for episode in other._repository.episodes) == ["event"] * 5 + ["note"]


def test_commands_use_the_copy_and_say_so(server, cli):
    shared = ("--store", server.url)
    cli.json("status", *shared)
    server.kill()
    logged = cli("log", "--pattern", "late", *shared)
    assert (logged.code, "using this machine's copy" in logged.err, "is kept on this machine" in logged.err) == (
        0,
        True,
        True,
    )
    cli("export", *shared).refused("Connection refused")
    assert '"server_away"' in cli("doctor", "--json", *shared).out
    server.start()
    assert cli.json("doctor", *shared)["findings"] == []
    assert server.client.hlen("{acc-guard}:records") == 1


def test_damage_on_one_machine_does_not_spread(machine, server, cli):
    one, two = machine("one"), machine("two")
    pattern = one.record("whole")
    sync(one, two)
    two._repository.replica._files[0].transact(lambda file: file.put(f"pattern/{pattern.id}", '{"broken'))
    sync(two, one)
    assert counts(one) == counts(two) == {"whole": 1}


def short_process(server, workspace, code="guard.record('short')"):
    start = "import os, sys, time, acc_guard; guard = acc_guard.Guard(sys.argv[1], workspace=sys.argv[2])"
    command = [sys.executable, "-c", f"{start}\n{code}", server.url, workspace]
    return subprocess.run(command, check=True, capture_output=True, text=True).stderr


@pytest.mark.parametrize("code", ["guard.record('other')", "acc_guard.self_heal(lambda: 1, guard=guard)()"])
def test_short_processes_find_that_the_server_is_back(machine, server, tmp_path, code):
    server.freeze()
    short_process(server, tmp_path / "one")
    [mark] = tmp_path.rglob("away")
    server.thaw()
    os.utime(mark, (0, 0))
    short_process(server, tmp_path / "one", code)
    assert not mark.exists()
    assert counts(machine("two"))["short"] == 1


def test_a_short_process_sends_as_soon_as_a_server_that_refused_is_back(machine, server, tmp_path):
    server.kill()
    short_process(server, tmp_path / "one")
    server.start()
    short_process(server, tmp_path / "one")
    assert counts(machine("two")) == {"short": 2}


def test_a_fork_just_after_the_first_use_can_sync(machine, server, tmp_path):
    copy = machine("one")._places.store
    copy.mkdir(parents=True)
    (copy / "away").touch()
    code = """guard.record('short'); time.sleep(0.02)
if os.fork(): os._exit(os.wait()[1] != 0)
guard.record('short'); guard._repository.replica.sync()"""
    assert "Error" not in short_process(server, tmp_path / "one", code)
    assert counts(machine("two")) == {"short": 2}


def test_a_command_gives_up_on_a_process_that_is_stuck_in_a_round(server, cli, tmp_path, monkeypatch):
    cli.json("status", "--store", server.url)
    monkeypatch.setattr(replica, "_BUSY_SECONDS", 0.05)
    code = "import fcntl, sys; fcntl.flock(file := open(sys.argv[1], 'w'), fcntl.LOCK_EX); print(flush=True); input()"
    command = [sys.executable, "-c", code, next(tmp_path.rglob("syncing"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        run = cli("status", "--store", server.url)
        holder.communicate(b"\n")
    assert (run.code, "another process has been syncing" in run.err) == (0, True)
