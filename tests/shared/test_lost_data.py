"""A server that comes back empty, or from an old snapshot."""

import itertools

import pytest

from acc_guard import Guard, StoreError, self_heal
from acc_guard._config.places import locate
from acc_guard._config.settings import Settings
from acc_guard._patterns.opening import open_for_commands, replica_at
from acc_guard._patterns.reported import failure_named
from acc_guard._store.shared import outbox
from acc_guard._store.shared.remote import Remote
from tests.shared.conftest import counts, state, sync
from tests.shared.test_sharing import read_notes

pytestmark = pytest.mark.slow


def test_a_server_that_has_lost_its_data_gets_it_back_once(machine, server):
    one, two = machine("one"), machine("two")
    for guard in (one, two, one):
        guard.record("old")
    one.memory.add("Pay on Fridays.")
    sync(one, two)
    server.client.flushall()
    two.record("old")
    sync(one, two)
    three = machine("three")
    assert counts(three) == counts(one) == {"old": 4}
    assert [hit.text for hit in three.memory.search("Fridays")] == ["Pay on Fridays."]


@pytest.mark.parametrize("has_snapshot", [False, True])
@pytest.mark.parametrize("order", list(itertools.permutations(["fresh", "stale"])))
def test_the_newest_state_returns_whichever_machine_is_back_first(fleet, box, has_snapshot, order):
    server, on = fleet
    for name in ("late", "rude"):
        on("fresh", "log", "--pattern", name)
    rule, note = on("fresh", "rules", "add", "Old rule.")["rule"], on("fresh", "memory", "add", "Old note.")
    on("stale", "status")
    if has_snapshot:
        server.client.save()
    box.clock.advance(60)
    for _ in range(4):
        on("fresh", "log", "--pattern", "late")
    on("fresh", "forget", rule["id"], note["item"]["id"], "rude")
    on("fresh", "rules", "add", "New rule.")
    server.kill()
    server.start()
    for name in order:
        on(name, "status")
    for name in ("fresh", "stale", "newcomer"):
        assert state(on, name) == ({"late": 5}, ["New rule."], [])
    assert [finding["code"] for finding in on("newcomer", "doctor")["findings"]] == ["server_forgets"]


def test_what_was_forgotten_and_then_brought_back_returns(fleet, box, tmp_path):
    server, on = fleet
    on("one", "log", "--pattern", "late")
    on("one", "export", tmp_path / "backup.jsonl")
    box.clock.advance(60)
    on("one", "forget", "late")
    on("behind", "status")
    box.clock.advance(60)
    on("one", "import", tmp_path / "backup.jsonl")
    server.client.flushall()
    for name in ("behind", "one", "behind"):
        on(name, "status")
    assert state(on, "behind")[0] == state(on, "one")[0] == {"late": 1}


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
    assert [[fix["status"] for fix in on(name, "fixes")["fixes"]] for name in ("one", "two")] == [["revoked"]] * 2


def test_a_machine_that_has_only_sent_notices_the_loss(machine, server):
    guard = machine("one")
    guard.memory.add("Pay on Fridays.")
    guard._repository.replica.sync(history=False)
    server.client.flushall()
    sync(guard)
    assert [hit.text for hit in machine("two").memory.search("Fridays")] == ["Pay on Fridays."]


def test_a_forgotten_episode_stays_so(fleet):
    server, on = fleet
    on("one", "log", "--pattern", "late")
    server.client.save()
    on("one", "forget", "late")
    server.kill()
    server.start()
    on("one", "status")
    assert [key for key in server.client.hkeys("{acc-guard}:episodes") if key.startswith("episode/")] == []


@pytest.mark.parametrize("is_wiped_at_once", [False, True])
def test_what_came_after_a_forget_on_another_machine_counts_alone(fleet, box, is_wiped_at_once):
    server, on = fleet
    for name in ("two", "one", "one", "one"):
        on(name, "log", "--pattern", "late")
    server.client.save()
    server.kill()
    for name, *words in (("one", "forget", "late"), *[("two", "log", "--pattern", "late")] * 2):
        box.clock.advance(60)
        on(name, *words)
    server.start()
    for is_wiped in (is_wiped_at_once, True):
        if is_wiped:
            server.client.flushall()
        for name in ("one", "two", "one"):
            box.clock.advance(60)
            on(name, "status")
        assert state(on, "one")[0] == state(on, "two")[0] == {"late": 2}


def test_a_restore_that_is_cut_off_carries_on(fleet, cli, tmp_path, monkeypatch, caplog):
    (server, on), commit, sent = fleet, Remote.commit, []
    for number in range(6):
        on("one", "log", "--pattern", f"slip_{number}")
    server.client.flushall()

    def one_batch_for_each_process(self, file, *batch):
        sent.append(file)
        if len(sent) % 2 == 0:
            raise StoreError("the process has ended")
        return commit(self, file, *batch)

    with monkeypatch.context() as patch:
        patch.setattr(outbox, "BATCH", 2)
        patch.setattr(Remote, "commit", one_batch_for_each_process)
        for _ in range(3):
            on("one", "status")
    assert state(on, "two")[0] == {f"slip_{number}": 1 for number in range(6)}
    assert caplog.text.count("may have lost records") == 1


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
        replica.sync()
        was_wiped, left[0] = left[0] < 0, -1
        replica.sync()
        assert state(on, f"two{request}")[0] == dict.fromkeys("abcde", 1), request
        assert len(server.client.hscan("{acc-guard}:episodes", match="episode/*", count=1000)[1]) == 5, request
        if not was_wiped:
            break
    assert request > 10


def test_a_server_that_keeps_losing_its_data_is_an_error(machine, server, monkeypatch):
    guard, commit = machine("one"), Remote.commit

    def forgetful(self, *batch):
        done = commit(self, *batch)
        server.client.flushall()
        return done

    monkeypatch.setattr(Remote, "commit", forgetful)
    monkeypatch.setattr(outbox, "BATCH", 1)
    for name in ("late", "rude"):
        guard.record(name)
    with pytest.raises(StoreError, match="keeps losing its data"):
        sync(guard)
