"""Both kinds of lock admit one holder at a time, and never stand in the way of work that cannot be locked."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from acc_guard._store.locks import locked, locked_file


def of_the_store(store, seconds):
    return locked(store, "a job", seconds=seconds)


each_kind = pytest.mark.parametrize("lock", [of_the_store, locked_file])


@each_kind
def test_threads_lose_no_update(lock, tmp_path):
    (count := tmp_path / "count").write_text("0")

    def add(_):
        with lock(tmp_path / "lock", seconds=60):
            count.write_text(str(int(count.read_text()) + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(60)))
    assert count.read_text() == "60"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["count", "lock"]


@pytest.mark.slow
@each_kind
def test_a_lock_holds_against_other_processes_until_its_holder_is_killed(lock, tmp_path):
    file = tmp_path / "lock"
    program = (
        f"import pathlib, sys; from tests.store.test_locks import {lock.__name__} as lock\n"
        "with lock(pathlib.Path(sys.argv[1]), seconds=0): print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, file],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as child:
        child.stdout.readline()
        with pytest.raises(TimeoutError, match="kept it locked"), lock(file, seconds=0.02):
            pass
        child.kill()
    with lock(file, seconds=0):
        assert file.exists()


@pytest.mark.slow
@each_kind
def test_a_forked_child_waits_for_its_parent_and_then_gets_the_lock(lock, tmp_path):
    context = multiprocessing.get_context("fork")
    was_refused = context.Event()

    def take():
        with pytest.raises(TimeoutError), lock(tmp_path / "lock", seconds=0):
            pass
        was_refused.set()
        with lock(tmp_path / "lock", seconds=20):
            pass

    with lock(tmp_path / "lock", seconds=0):
        (child := context.Process(target=take)).start()
        assert was_refused.wait(20)
    child.join()
    assert child.exitcode == 0


@pytest.mark.slow
@each_kind
def test_a_child_does_not_keep_the_lock_of_a_parent_that_was_killed(lock, tmp_path):
    program = (
        f"import os, pathlib, sys; from tests.store.test_locks import {lock.__name__} as lock\n"
        "with lock(pathlib.Path(sys.argv[1]), seconds=0): os.fork() and os._exit(0); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-c", program, tmp_path / "lock"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as parent:
        assert parent.stdout.readline()
        assert parent.wait() == 0
        with lock(tmp_path / "lock", seconds=0):
            pass


@each_kind
def test_work_goes_ahead_where_no_lock_can_be_made(lock, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ZeroDivisionError), lock(tmp_path / "file" / "lock", seconds=0):
        raise ZeroDivisionError


def test_the_lock_of_a_workspace_lies_in_the_store(tmp_path):
    store, workspace = tmp_path / "store", tmp_path / "workspace"
    workspace.mkdir()
    (link := tmp_path / "link").symlink_to(workspace)
    with (
        locked(store, workspace),
        locked(store, "another job", seconds=0),
        pytest.raises(TimeoutError) as caught,
        locked(store, link, seconds=0),
    ):
        pass
    assert caught.value.filename == str(link)
    assert not list(workspace.iterdir())
