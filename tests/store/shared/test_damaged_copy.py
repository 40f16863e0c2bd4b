"""A machine's copy that is damaged, and the doctor."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from acc_guard import Guard, self_heal
from tests.cli.doctor import stores
from tests.store.shared.conftest import eventually, state, sync
from tests.store.shared.test_sharing import is_blocked, read_notes

pytestmark = pytest.mark.slow


@pytest.fixture
def doctor(fleet, cli, tmp_path):
    return partial(stores.doctor, cli, "--store", fleet[0].url, "--workspace", tmp_path / "one")


def copy_of(tmp_path, name="records"):
    [file] = tmp_path.glob(f"one/.acc-guard/shared-*/{name}/cache.db")
    return file


@pytest.mark.parametrize("is_away", [False, True])
def test_a_salvaged_copy_keeps_what_it_had_not_sent(fleet, doctor, box, tmp_path, is_away):
    server, on = fleet
    on("one", "log", "--pattern", "late")
    on("one", "forget", on("one", "rules", "add", "Old rule.")["rule"]["id"])
    server.client.save()
    server.kill()
    box.clock.advance(60)
    for words in (["log", "--pattern", "late"], ["rules", "add", "New rule."]):
        on("one", *words)
    file = copy_of(tmp_path)
    file.write_bytes(b"\0" * 16 + file.read_bytes()[16:])
    if not is_away:
        server.start()
    result = doctor("--fix")
    assert result["repaired"]["file_damaged"] == 1
    if is_away:
        [away] = [finding for finding in result["findings"] if finding["code"] == "server_away"]
        assert int(away["message"].split(" records wait")[0].split()[-1]) >= 2
        assert state(on, "one") == ({"late": 2}, ["New rule."], [])
        server.start()
    assert state(on, "one") == state(on, "two") == ({"late": 2}, ["New rule."], [])


@pytest.mark.parametrize("is_away", [False, True])
def test_examining_keeps_the_commits_behind_damage_in_the_log(fleet, doctor, tmp_path, is_away):
    server, on = fleet
    on("one", "log", "--pattern", "late")
    server.client.save()
    server.kill()
    guard = f"from acc_guard import Guard; g = Guard({server.url!r}, workspace={str(tmp_path / 'one')!r})"
    script = f"{guard}; [g.record('late') for _ in range(6)]; import os; os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    log = Path(f"{copy_of(tmp_path)}-wal")
    log.write_bytes(damaged := b"\xff" * 16 + log.read_bytes()[16:])
    if not is_away:
        server.start()
    assert (doctor()["counts"], log.read_bytes()) == ({"file_damaged": 1}, damaged)
    doctor("--fix")
    if is_away:
        server.start()
    assert state(on, "one")[0] == state(on, "two")[0] == {"late": 7}


@pytest.mark.parametrize("name", ["records", "episodes"])
@pytest.mark.parametrize("damage", [lambda data: b"\0" * 16 + data[16:], lambda data: data + b"cut"])
def test_commands_that_find_the_copy_damaged_fetch_it_again(fleet, tmp_path, name, damage):
    server, on = fleet
    on("one", "log", "--pattern", "late")
    server.client.save()
    server.kill()
    on("one", "log", "--pattern", "late")
    on("one", "memory", "add", "Pay on Fridays.")
    file = copy_of(tmp_path, name)
    file.write_bytes(damage(file.read_bytes()))
    server.start()
    words = ("log", "--pattern", "late", "--store", server.url, "--workspace", tmp_path / "one")
    commands = [subprocess.Popen([sys.executable, "-m", "acc_guard", *words]) for _ in range(3)]
    assert [command.wait() for command in commands] == [0] * 3
    assert state(on, "one") == state(on, "two") == ({"late": 5}, [], ["Pay on Fridays."])
    assert len(list(file.parents[1].glob("backups/store-*"))) == 1


def test_a_program_fetches_its_damaged_copy_again_and_its_rules_hold(fleet, box, tmp_path):
    server, on = fleet
    rule = on("one", "rules", "add", "Leave them.", "--block", "--tool", "read_notes", "--every-call")["rule"]
    on("two", "log", "--pattern", "late")
    copy_of(tmp_path).write_bytes(b"\xff" * 8192)
    guard = Guard(server.url, workspace=tmp_path / "one")
    tool = self_heal(read_notes, guard=guard)

    def has_fetched():
        box.clock.advance(31)
        assert is_blocked(tool)
        return "late" in {pattern.signature for pattern in guard.patterns()}

    eventually(has_fetched)
    on("two", "forget", rule["id"])
    eventually(lambda: box.clock.advance(31) or not is_blocked(tool))


def test_a_rule_holds_between_the_salvage_and_the_fetch(fleet, doctor, tmp_path):
    server, on = fleet
    on("one", "rules", "add", "Leave them.", "--block", "--tool", "read_notes", "--every-call")
    server.kill()
    copy_of(tmp_path).write_bytes(b"\xff" * 8192)
    doctor("--fix")
    guard = Guard(server.url, workspace=tmp_path / "one")
    guard.record("late")
    assert is_blocked(self_heal(read_notes, guard=guard))


def test_an_emptied_copy_is_reported_before_it_is_filled_again(fleet, doctor, tmp_path):
    _, on = fleet
    on("one", "log", "--pattern", "late")
    copy_of(tmp_path).write_bytes(b"")
    assert (doctor()["counts"], copy_of(tmp_path).read_bytes()) == ({"file_damaged": 1}, b"")
    assert doctor("--fix")["repaired"]["file_damaged"] == 1
    assert state(on, "one")[0] == {"late": 1}


@pytest.mark.parametrize("is_away", [False, True])
def test_what_only_the_copy_has_lost_makes_no_orphans(fleet, doctor, tmp_path, is_away):
    server, on = fleet
    on("one", "memory", "add", "Pay on Fridays.")
    on("one", "upkeep")
    traces = server.client.hscan("{acc-guard}:records", match="trace/*")[1]
    server.client.save()
    copy_of(tmp_path, "episodes").write_bytes(b"\xff" * 8192)
    if is_away:
        server.kill()
    repaired = doctor("--fix")["repaired"]
    assert [code for code in repaired if code.startswith("orphan")] == []
    if is_away:
        server.start()
    assert state(on, "one")[2] == ["Pay on Fridays."]
    assert server.client.hscan("{acc-guard}:records", match="trace/*")[1].keys() == traces.keys() != set()


def test_a_damaged_copy_revokes_and_revives_nothing(fleet, doctor, tmp_path):
    server, on = fleet
    guard = Guard(server.url, workspace=tmp_path / "two")
    with guard.task():
        with pytest.raises(TypeError):
            self_heal(read_notes, guard=guard)(file="a")
        self_heal(read_notes, guard=guard)(path="a")
    sync(guard)
    [fix], rule = on("one", "fixes")["fixes"], on("one", "rules", "add", "Old rule.")["rule"]
    on("one", "fixes", "revoke", fix["id"])
    on("two", "fixes", "approve", fix["id"])
    on("two", "forget", rule["id"])
    file = copy_of(tmp_path)
    file.write_bytes(b"\0" * 100 + file.read_bytes()[100:])
    doctor("--fix")
    for name in ("one", "two"):
        assert ([fix["status"] for fix in on(name, "fixes")["fixes"]], state(on, name)[1]) == (["applied"], [])


def test_a_record_that_is_lost_from_the_copy_is_not_deleted_on_the_server(fleet, doctor, tmp_path):
    server, on = fleet
    on("one", "log", "--pattern", "late")
    server.client.save()
    server.kill()
    on("one", "log", "--pattern", "late", "--context", "while away")
    file = copy_of(tmp_path)
    file.write_bytes(b"\0" * 16 + file.read_bytes()[16:].replace(b'["while away"]', b"\xff" * 14))
    server.start()
    doctor("--fix")
    assert state(on, "one")[0] == state(on, "two")[0] == {"late": 1}


def test_a_record_that_is_wrong_only_in_the_copy_is_fetched_again(fleet, doctor, tmp_path):
    _, on = fleet
    on("one", "rules", "add", "Be brief.")
    with closing(sqlite3.connect(copy_of(tmp_path))) as copy, copy:
        copy.execute("UPDATE Cache SET value = replace(value, '\"text\"', '\"tExt\"')")
        copy.execute("DELETE FROM Unsent")
    doctor("--fix")
    assert state(on, "one")[1] == state(on, "two")[1] == ["Be brief."]
