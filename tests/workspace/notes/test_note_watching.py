"""`memory watch`, in a process of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from acc_guard._workspace.notes_watch import NotesUpdater
from tests.cli.imported import write

DAY = "memory/2026-05-04.md"
_PATIENCE = 40


def until(condition):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        assert time.monotonic() < deadline, Path("err.log").read_text()
        time.sleep(0.02)


@pytest.fixture
def start(cli):
    write("acc-guard.toml", "[memory]\nwatch_seconds = 0.1\n")
    started = []

    def start():
        with Path("err.log").open("w") as err:
            command = [sys.executable, "-m", "acc_guard", "memory", "watch", "--json"]
            started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=err))
        until(lambda: "Watching" in Path("err.log").read_text())
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_catches_up_first_and_ends_cleanly(start, texts, ending):
    write(DAY, "Eggs.\n")
    process = start()
    assert texts() == ["Eggs."]
    process.send_signal(ending)
    out, _ = process.communicate(timeout=_PATIENCE)
    assert (process.returncode, json.loads(out)["added"]) == (0, 1)


@pytest.mark.slow
def test_it_follows_every_way_of_saving(cli, start, texts):
    def becomes(*expected):
        until(lambda: texts() == sorted(expected))

    start()
    write(DAY, "## Shop\n- Eggs.\n")
    becomes("Shop\n- Eggs.")
    with Path(DAY).open("a") as file:
        file.write("- Milk.\n")
    becomes("Shop\n- Eggs.\n- Milk.")
    with Path(DAY).open("r+") as file:
        file.write("## Shop\n- Figs.")
    becomes("Shop\n- Figs.\n- Milk.")
    write("memory/bad.md", b"ab\0\0c")
    write("memory/.2026-05-04.md.swp", "Swap.")
    write(f"{DAY}.tmp", "## Shop\nGot figs and milk.\n").replace(DAY)
    becomes("Shop\nGot figs and milk.")
    write("draft", "## Cat\nMo\n").replace("MEMORY.md")
    write("memory/new/deep/a.md", "Deep.\n")
    becomes("Shop\nGot figs and milk.", "Cat\nMo", "Deep.")
    write("outside/b.md", "## B\nOne.\n").parent.rename("memory/moved")
    becomes("Shop\nGot figs and milk.", "Cat\nMo", "Deep.", "B\nOne.")
    cli.json("sync")
    write("memory/moved/b.md", "## B\nTwo.\n")
    becomes("Shop\nGot figs and milk.", "Cat\nMo", "Deep.", "B\nTwo.")
    shutil.rmtree("memory")
    write("memory/c.md", "## C\nOne.\n")
    until(lambda: "C\nOne." in texts())
    write("memory/c.md", "## C\nTwo.\n")
    becomes("Shop\nGot figs and milk.", "Cat\nMo", "Deep.", "B\nTwo.", "C\nTwo.")
    assert Path("err.log").read_text().count("bad.md") == 1


def test_an_unchanged_file_is_not_read_again(bank):
    write(DAY, "Eggs.\n")
    follower = NotesUpdater(Path.cwd(), bank)
    assert [follower.catch_up().files for _ in range(2)] == [1, 0]


def test_a_workspace_without_notes_gets_no_store(cli):
    assert "has no MEMORY.md" in " ".join(cli("memory", "watch", "--once").out.split())
    assert not Path(".acc-guard").exists()


@pytest.mark.parametrize("is_on", [False, True])
def test_it_distils_only_when_asked(cli, bank, is_on):
    write("acc-guard.toml", f"[memory]\nauto_distill = {str(is_on).lower()}\n")
    write(DAY, "Decision: the architecture keeps one queue, a design principle from now on.\n")
    cli.json("memory", "watch", "--once")
    assert len(list(bank.facts())) == is_on
