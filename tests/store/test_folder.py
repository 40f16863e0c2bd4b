"""The store's folder: when and how it is made, and what may happen to it."""

import shutil
import stat
import subprocess

import pytest

from acc_guard import self_heal
from tests.store.parts import counts, disk, fail, guard_on


def test_reading_and_successful_calls_create_nothing(store):
    guard = guard_on(store)
    assert self_heal(guard=guard)(lambda: "fine")() == "fine"
    assert guard.patterns() == []
    assert not store.exists()


def test_store_is_private(store):
    fail(guard_on(store))
    modes = {stat.S_IMODE(folder.stat().st_mode) for folder in (store, store / "records", store / "episodes")}
    assert modes == {0o700}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_ignores_the_store(store, tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    (tmp_path / "agent.py").touch()
    fail(guard_on(store))
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path, text=True) == "?? agent.py\n"


def test_a_folder_of_the_users_files_is_not_hidden_from_git(store):
    store.mkdir()
    (store / "agent.py").touch()
    fail(guard_on(store))
    assert not (store / ".gitignore").exists()


@pytest.mark.parametrize("name", ["$HOME", "${HOME}", "my store", "记忆 é", "what?mode=ro#1", "100%41"])
def test_path_is_taken_literally(tmp_path, monkeypatch, warnings, name):
    monkeypatch.setenv("HOME", "expanded")
    guard_on(tmp_path / name).record("slip")
    assert counts(guard_on(tmp_path / name)) == {"slip": 1}
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert warnings() == []


def test_deleted_store_is_made_again(store, warnings):
    guard = guard_on(store)
    guard.record("before")
    shutil.rmtree(store)
    guard.record("after")
    assert counts(guard_on(store)) == {"after": 1}
    assert (store / ".gitignore").exists()
    assert warnings() == []


def test_leaving_a_deleted_store_does_not_harm_its_successor(store, run):
    guard = guard_on(store)
    guard.record("before")
    shutil.rmtree(store)
    run("guard = guard_on(store); guard.record('theirs'); os._exit(0)")
    guard.record("ours")
    assert counts(guard_on(store)) == {"theirs": 1, "ours": 1}


def test_scan_gives_one_prefix_in_order_across_pages(store):
    records, keys = disk(store), [f"b/{number:04}" for number in range(1100)]
    for key in ("a/1", *reversed(keys), "b0", "c/1"):
        records.update(key, lambda _: {})
    assert [key for key, _ in records.scan("b/")] == keys
