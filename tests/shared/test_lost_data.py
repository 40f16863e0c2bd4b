"""A server that comes back empty, or from an old snapshot."""

import itertools

import pytest

from acc_guard import Guard, self_heal
from tests.shared.conftest import counts, sync
from tests.shared.test_sharing import read_notes
from tests.support.redis_server import RedisServer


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


@pytest.fixture
def fleet(cli, tmp_path):
    """A server that keeps only snapshots, and a way to run a command on a named machine."""
    with RedisServer(tmp_path / "server", "--appendonly", "no", "--save", "") as server:

        def on(name, *words):
            (tmp_path / name).mkdir(exist_ok=True)
            return cli.json(*words, "--store", server.url, "--workspace", tmp_path / name)

        yield server, on


def state(on, name):
    return (
        {pattern["signature"]: pattern["count"] for pattern in on(name, "patterns")["patterns"]},
        [rule["text"] for rule in on(name, "rules")["rules"]],
        [item["text"] for item in on(name, "memory", "list")["items"]],
    )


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
    guard._ledger.replica.sync(history=False)
    server.client.flushall()
    sync(guard)
    assert [hit.text for hit in machine("two").memory.search("Fridays")] == ["Pay on Fridays."]
