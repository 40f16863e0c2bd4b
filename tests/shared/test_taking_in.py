"""One file, taken in on several machines, counts once."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from acc_guard import Guard
from tests.shared.conftest import counts, sync
from tests.shared.test_sharing import on

pytestmark = pytest.mark.slow

TRANSCRIPT = Path(__file__).parents[2] / "examples" / "transcript.jsonl"


def test_imports_at_once_take_turns(machine, server, cli, tmp_path):
    local = Guard(tmp_path / "local")
    for number in range(300):
        local.record(f"slip_{number % 100}")
    cli.json("export", tmp_path / "seed.jsonl", "--store", tmp_path / "local")
    command = [sys.executable, "-m", "acc_guard", "import", tmp_path / "seed.jsonl", "--store", server.url]
    runs = [subprocess.Popen([*command, "--workspace", machine(name)._places.workspace]) for name in "abc"]
    assert [run.wait() for run in runs] == [0] * 3
    assert list(counts(machine("reader")).values()) == [3] * 100


def test_nothing_is_taken_in_while_the_server_is_away(server, cli):
    cli.json("status", "--store", server.url)
    server.kill()
    for words in (["import"], ["audit", "--learn", TRANSCRIPT], ["mine", "run", TRANSCRIPT], ["upkeep"], ["sync"]):
        cli(*words, "--store", server.url).refused("Connection refused")
    assert cli("audit", TRANSCRIPT, "--store", server.url).code == 0


def test_a_transcript_teaches_once(machine, server, cli):
    one, two = machine("one"), machine("two")
    on(cli, one, server, "audit", "--learn", TRANSCRIPT)
    learned = counts(one)
    on(cli, two, server, "audit", "--learn", TRANSCRIPT)
    two.mine(TRANSCRIPT)
    sync(one, two)
    assert counts(one) == counts(two) == learned != {}


def test_a_stale_state_file_of_another_machine_brings_nothing_back(machine, server, cli):
    one, two = machine("one"), machine("two")
    one.record("oops")
    on(cli, one, server, "sync")
    shutil.copytree(one._places.workspace / "memory", memory := two._places.workspace / "memory")
    on(cli, one, server, "forget", "oops")
    on(cli, two, server, "sync")
    assert counts(one) == json.loads((memory / "acc-state.json").read_text())["activePatterns"] == {}


def test_an_import_that_is_terminated_sends_its_part_first(machine, server, cli, tmp_path):
    code = """import os, signal, sys
from acc_guard._cli import main
from acc_guard._cli.commands import import_
run = import_.run
import_.run = lambda *given: (run(*given), os.kill(os.getpid(), signal.SIGTERM))
sys.exit(main(sys.argv[1:]))"""
    Guard(tmp_path / "local").record("late")
    cli.json("export", seed := tmp_path / "seed.jsonl", "--store", tmp_path / "local")
    one, two = machine("one"), machine("two")
    words = ["import", seed, "--store", server.url, "--workspace", one._places.workspace]
    assert subprocess.run([sys.executable, "-c", code, *words], check=False).returncode == 130
    on(cli, two, server, "import", seed)
    sync(one, two)
    assert counts(two) == {"late": 1}
