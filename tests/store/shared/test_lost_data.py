"""A server that comes back empty, or from an old snapshot."""

import gc
import itertools
import json
import shutil
from contextlib import suppress
from datetime import timedelta

import pytest

from acc_guard import Guard, StoreError, self_heal
from acc_guard._config.places import locate
from acc_guard._config.settings import Settings
from acc_guard._memory.opening import open_for_commands, replica_at
from acc_guard._memory.patterns import failure_named
from acc_guard._store.shared import outbox
from acc_guard._store.shared.remote import Remote
from tests.store.shared.conftest import counts, eventually, state, sync
from tests.store.shared.test_sharing import read_notes
from tests.support.redis_server import RedisServer

pytestmark = pytest.mark.slow


def back_up(server):
    """Return a function that sets the server back to now. Forgetting rewrites the server's own snapshot."""
    server.client.save()
    dump = (file := server.folder / "dump.rdb").read_bytes()

    def set_back():
        server.kill()
        file.write_bytes(dump)
        server.start()

    return set_back


def test_machines_keep_their_copies_and_say_so_until_a_person_restores(fleet, cli, tmp_path):
    server, on = fleet
    for name in ("one", "two", "one"):
        on(name, "log", "--pattern", "old")
    on("two", "memory", "add", "Pay on Fridays.")
    assert not on("one", "restore")["restored"]
    server.client.flushall()
    on("two", "log", "--pattern", "old")
    two = ("--store", server.url, "--workspace", tmp_path / "two")
    assert state(on, "two") == ({"old": 4}, [], ["Pay on Fridays."])
    assert on("two", "status")["server_lost_data"]
    assert "acc-guard restore" in cli("status", *two).out
    assert json.loads(cli("doctor", "--json", *two).out)["counts"] == {"server_lost_data": 1}
    assert "Fridays" in cli("export", *two).out
    cli("import", *two).refused("acc-guard restore")
    assert server.client.keys() == []
    assert on("one", "restore")["restored"]
    assert not on("two", "status")["server_lost_data"]
    for name in ("one", "two", "newcomer"):
        assert state(on, name) == ({"old": 4}, [], ["Pay on Fridays."])


def test_a_running_machine_warns_once_and_carries_on_after_the_restore(machine, server, cli, caplog):
    guard = machine("one")
    guard.record("old")
    sync(guard)
    cli.json("status", "--store", server.url)
    server.client.flushall()
    guard.record("old")
    eventually(lambda: "acc-guard restore" in caplog.text)
    assert counts(guard) == {"old": 2}
    assert caplog.text.count("acc-guard restore") == 1
    cli.json("restore", "--store", server.url)
    eventually(lambda: counts(machine("two")) == {"old": 2})


@pytest.mark.parametrize("has_snapshot", [False, True])
@pytest.mark.parametrize("order", list(itertools.permutations(["fresh", "stale"])))
def test_the_newest_state_returns_whichever_machine_restores(fleet, box, has_snapshot, order):
    server, on = fleet
    for name in ("late", "rude"):
        on("fresh", "log", "--pattern", name)
    rule, note = on("fresh", "rules", "add", "Old rule.")["rule"], on("fresh", "memory", "add", "Old note.")
    on("stale", "status")
    set_back = back_up(server) if has_snapshot else server.client.flushall
    box.clock.advance(60)
    for _ in range(4):
        on("fresh", "log", "--pattern", "late")
    on("fresh", "forget", rule["id"], note["item"]["id"], "rude")
    on("fresh", "rules", "add", "New rule.")
    set_back()
    on("newcomer", "rules", "add", "Later rule.")
    for name in order:
        on(name, "restore")
    for name in ("fresh", "stale", "newcomer"):
        patterns, rules, notes = state(on, name)
        assert (patterns, sorted(rules), notes) == ({"late": 5}, ["Later rule.", "New rule."], [])
    assert [finding["code"] for finding in on("newcomer", "doctor")["findings"]] == ["server_forgets"]


def test_a_stale_copy_revives_nothing_that_the_restoring_one_never_had(fleet):
    server, on = fleet
    note = on("stale", "memory", "add", "Old note.")["item"]
    rule = on("stale", "rules", "add", "Old rule.")["rule"]
    on("gone", "forget", note["id"], rule["id"])
    on("young", "log", "--pattern", "late")
    server.client.flushall()
    on("young", "restore")
    assert state(on, "stale") == state(on, "young") == ({"late": 1}, [], [])


def test_a_copy_outlives_a_restore_from_one_that_came_after_an_earlier_loss(fleet):
    server, on = fleet
    on("old", "rules", "add", "Old rule.")
    server.client.flushall()
    on("young", "log", "--pattern", "late")
    server.client.flushall()
    on("young", "restore")
    assert on("old", "status")["server_lost_data"]
    on("old", "restore")
    assert state(on, "old") == state(on, "young") == ({"late": 1}, ["Old rule."], [])


def test_a_server_that_was_set_back_on_purpose_can_be_kept(fleet):
    server, on = fleet
    on("one", "rules", "add", "Good rule.")
    server.client.save()
    on("two", "rules", "add", "Bad rule.")
    server.kill()
    server.start()
    on("newcomer", "restore", "--keep-server")
    assert state(on, "two") == state(on, "one") == ({}, ["Good rule."], [])


def test_a_copy_that_is_put_back_sends_nothing_twice(fleet, tmp_path):
    server, on = fleet
    on("one", "log", "--pattern", "late")
    server.client.save()
    server.kill()
    on("one", "log", "--pattern", "late")
    rule = on("one", "rules", "add", "Old rule.")["rule"]
    shutil.copytree(tmp_path / "one", tmp_path / "clone")
    server.start()
    on("one", "forget", rule["id"])
    on("clone", "log", "--pattern", "rude")
    assert state(on, "clone") == state(on, "one") == ({"late": 2, "rude": 1}, [], [])


def test_a_snapshot_undoes_no_revocation(fleet, box, tmp_path):
    server, on = fleet
    guard = Guard(server.url, workspace=tmp_path / "one")
    with guard.task():
        with pytest.raises(TypeError):
            self_heal(read_notes, guard=guard)(file="a")
        self_heal(read_notes, guard=guard)(path="a")
    sync(guard)
    [fix] = on("one", "fixes")["fixes"]
    on("one", "fixes", "approve", fix["id"])
    server.client.save()
    box.clock.advance(60)
    on("one", "fixes", "revoke", fix["id"])
    server.kill()
    server.start()
    on("one", "restore")
    assert [[fix["status"] for fix in on(name, "fixes")["fixes"]] for name in ("one", "two")] == [["revoked"]] * 2


def test_a_note_that_no_other_machine_had_fetched_returns(fleet, tmp_path):
    server, on = fleet
    on("one", "memory", "add", "Old note.")
    guard = Guard(server.url, workspace=tmp_path / "two", config={"storage": {"sync_seconds": 600}})
    guard.memory.add("Pay on Fridays.")
    guard._repository.replica.sync(history=False)
    server.client.flushall()
    on("one", "restore")
    sync(guard)
    assert sorted(state(on, "newcomer")[2]) == ["Old note.", "Pay on Fridays."]


def test_a_forgotten_episode_stays_so(fleet):
    server, on = fleet
    on("one", "log", "--pattern", "late")
    set_back = back_up(server)
    on("one", "forget", "late")
    set_back()
    on("one", "restore")
    assert [key for key in server.client.hkeys("{acc-guard}:episodes") if key.startswith("episode/")] == []


def open_door(name):
    raise PermissionError(f"Permission denied: '{name}'")


def holding(folder, word):
    return [path for path in folder.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


@pytest.mark.parametrize("witness", ["forgetter", "young"])
@pytest.mark.parametrize("order", list(itertools.permutations(["witness", "behind"])))
def test_a_restore_from_a_copy_that_missed_a_forgetting_is_undone(cli, tmp_path, box, witness, order):
    options = ("--aof-use-rdb-preamble", "no", "--rdbcompression", "no")
    with RedisServer(tmp_path / "server", *options) as server:

        def on(name, *words):
            box.clock.advance(1)
            (tmp_path / name).mkdir(exist_ok=True)
            return cli.json(*words, "--store", server.url, "--workspace", tmp_path / name)

        note = on("stale", "memory", "add", "Call quokka on Monday.")["item"]
        on("stale", "memory", "add", "Pay on Fridays.")
        on("stale", "log", "--pattern", "rude", "--context", "shouted at quokka")
        on("stale", "log", "--pattern", "late")
        rule = on("stale", "rules", "add", "Never mail quokka.")["rule"]
        guard = Guard(server.url, workspace=tmp_path / "stale", config={"storage": {"sync_seconds": 600}})
        with guard.task(scope="owner"), pytest.raises(PermissionError):
            self_heal(open_door, guard=guard)("kept quokka")
        with guard.task(scope="alice"):
            guard.memory.add("Alice lives with quokka.")
            sync(guard)
        del guard
        gc.collect()
        later = on("behind", "memory", "add", "Feed quokka at noon.")["item"]
        episodes = map(json.loads, server.client.hvals("{acc-guard}:episodes"))
        [cycle] = [each for each in episodes if each.get("kind") == "healing" and "kept quokka" in str(each)]
        on("forgetter", "forget", note["id"], later["id"], rule["id"], cycle["id"], "rude")
        on("forgetter", "forget", "--scope", "alice")
        on("forgetter", "memory", "add", "Ship on Mondays.")
        on(witness, "status")
        server.client.flushall()
        on("stale", "restore")
        on("stale", "log", "--pattern", "late")
        assert holding(server.folder, "quokka")
        for name in order:
            on(witness if name == "witness" else name, "status")
        assert holding(server.folder, "quokka") == holding(tmp_path / witness, "quokka") == []
        for name in (witness, "stale", "behind", "newcomer"):
            patterns, rules, notes = state(on, name)
            assert (sorted(patterns.values()), patterns["late"], rules) == ([1, 2], 2, [])
            assert {"Pay on Fridays.", "Ship on Mondays."} <= set(notes)
        assert holding(tmp_path, "quokka") == []


def test_what_was_made_of_a_forgotten_note_while_it_was_back_goes_too(fleet, cli, box, tmp_path, monkeypatch):
    server, on = fleet
    # A clock that was once wrong must not date the later notes.
    with monkeypatch.context() as patch:
        patch.setattr(box.clock, "now", lambda now=box.clock.now: now() + timedelta(days=1))
        box.guard.memory.add("This note is from tomorrow.")
    note = on("forgetter", "memory", "add", "The supplier is quokka in Oslo.")["item"]
    on("forgetter", "memory", "add", "Bob likes the Walrus cafe.")
    on("forgetter", "memory", "add", "Alice visits quokka on Mondays.", "--scope", "alice")
    on("stale", "status")
    box.clock.advance(1)
    on("forgetter", "forget", note["id"])
    on("forgetter", "forget", "--scope", "alice")
    server.client.flushall()
    box.clock.advance(1)
    on("stale", "restore")
    on("thinker", "memory", "evolve")
    assert on("thinker", "memory", "search", "quokka")["hits"]
    assert list(map(state(on, "thinker")[2].count, (note["text"], "Bob likes the Walrus cafe."))) == [2, 2]
    box.clock.advance(1)
    for name in ("forgetter", "thinker", "stale"):
        on(name, "status")
    assert [path for path in holding(tmp_path, "quokka") if server.folder not in path.parents] == []
    assert state(on, "thinker")[2] == ["Bob likes the Walrus cafe."] * 2
    assert "orphan" not in cli("doctor", "--store", server.url, "--workspace", tmp_path / "thinker").out


@pytest.mark.parametrize("schedule", ["3600 1", "", "hidden"])
def test_forgetting_reaches_the_snapshot_that_a_restarted_server_did_not_load(cli, tmp_path, schedule):
    options = ("--rename-command", "CONFIG", "") if schedule == "hidden" else ("--save", schedule)
    with RedisServer(tmp_path / "server", "--rdbcompression", "no", "--appendfsync", "always", *options) as server:
        note = cli.json("memory", "add", "Call quokka on Monday.", "--store", server.url)["item"]
        if schedule:
            server.client.save()
        server.kill()
        server.start()
        run = cli("forget", note["id"], "--store", server.url)
        assert ("BGSAVE" in run.out + run.err) == bool(holding(server.folder, "quokka")) == (schedule == "hidden")
        assert (server.folder / "dump.rdb").exists() == bool(schedule)


def test_a_restore_from_a_copy_that_missed_a_revocation_is_undone(fleet, box, tmp_path):
    server, on = fleet
    guard = Guard(server.url, workspace=tmp_path / "learner")
    with guard.task():
        with pytest.raises(TypeError):
            self_heal(read_notes, guard=guard)(file="a")
        self_heal(read_notes, guard=guard)(path="a")
    sync(guard)
    del guard
    gc.collect()
    [fix] = on("stale", "fixes")["fixes"]
    on("fresh", "fixes", "revoke", fix["id"])
    server.client.flushall()
    on("stale", "restore")
    box.clock.advance(60)
    on("stale", "fixes", "approve", fix["id"])
    assert [[fix["status"] for fix in on(name, "fixes")["fixes"]] for name in ("fresh", "stale")] == [["revoked"]] * 2


def test_a_restore_that_is_cut_off_can_be_run_again(fleet, cli, tmp_path, monkeypatch):
    (server, on), commit, sent = fleet, Remote.commit, []
    for number in range(6):
        on("one", "log", "--pattern", f"slip_{number}")
    on("two", "status")
    server.client.flushall()

    def only_one_batch(self, *batch):
        if sent:
            raise StoreError("the process has ended")
        sent.append(batch)
        return commit(self, *batch)

    with monkeypatch.context() as patch:
        patch.setattr(outbox, "BATCH", 2)
        patch.setattr(Remote, "commit", only_one_batch)
        cli("restore", "--store", server.url, "--workspace", tmp_path / "one").refused("has ended")
    assert len(state(on, "two")[0]) == 6
    on("one", "restore")
    assert state(on, "newcomer")[0] == {f"slip_{number}": 1 for number in range(6)}


@pytest.mark.parametrize("during", ["first sync", "later sync", "restore"])
def test_a_loss_between_any_two_requests_loses_nothing(fleet, tmp_path, monkeypatch, during):
    (server, on), talking, left = fleet, Remote._talking, [-1]

    def wiping(self):
        if left[0] == 0:
            server.client.flushall()
        left[0] -= 1
        return talking(self)

    monkeypatch.setattr(Remote, "_talking", wiping)
    monkeypatch.setattr(outbox, "BATCH", 2)
    for request in itertools.count():
        server.client.flushall()
        name = f"one{request}"
        places = locate(server.url, tmp_path / name, None)
        repository, replica = (
            open_for_commands(places, Settings(), print, follows=False),
            replica_at(places, Settings()),
        )
        for slip in "abcde":
            repository.log(failure_named(slip), agent="main", context=None, mitigation=None)
            if slip == "c" and during != "first sync":
                replica.sync()
        if during == "restore":
            replica.sync()
            server.client.flushall()
        left[0] = request
        with suppress(StoreError):
            replica.restore(keeps_server=False) if during == "restore" else replica.sync()
        was_wiped, left[0] = left[0] < 0, -1
        replica.restore(keeps_server=False)
        replica.sync()
        assert state(on, f"two{request}")[0] == dict.fromkeys("abcde", 1), request
        assert len(server.client.hscan("{acc-guard}:episodes", match="episode/*", count=1000)[1]) == 5, request
        if not was_wiped:
            break
    assert request > 10
