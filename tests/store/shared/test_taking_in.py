"""One file, taken in on several machines, counts once."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from acc_guard import Guard, StoreError
from acc_guard._store.shared.remote import Remote
from tests.store.shared.conftest import counts, state, sync
from tests.store.shared.test_sharing import on

pytestmark = pytest.mark.slow

TRANSCRIPT = Path(__file__).parents[3] / "examples" / "transcript.jsonl"


def test_imports_at_once_count_once(machine, server, cli, tmp_path):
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


@pytest.mark.parametrize("requests", [3, 8, 13])
def test_an_import_that_is_cut_off_counts_once(fleet, cli, tmp_path, monkeypatch, requests):
    (server, on), commit, sent = fleet, Remote.commit, []
    local = Guard(tmp_path / "local")
    for number in range(45):
        local.record(f"slip_{number % 15}")
    cli.json("export", seed := tmp_path / "seed.jsonl", "--store", tmp_path / "local")

    def losing(self, *batch):
        sent.append(commit(self, *batch))
        if len(sent) >= requests:
            raise StoreError("the answer was lost")
        return sent[-1]

    on("one", "status")
    with monkeypatch.context() as patch:
        patch.setattr(Remote, "commit", losing)
        cli("import", seed, "--store", server.url, "--workspace", tmp_path / "one").refused("the answer was lost")
    on("two", "import", seed)
    on("one", "log", "--pattern", "slip_0")
    on("one", "import", seed)
    assert sorted(state(on, "two")[0].values()) == [3] * 14 + [4]


def test_an_edit_of_the_state_file_counts_once_on_two_machines(fleet, tmp_path):
    _, on = fleet
    on("one", "log", "--pattern", "oops")
    on("one", "sync")
    data = json.loads((tmp_path / "one" / "memory" / "acc-state.json").read_text())
    data["activePatterns"]["oops"]["count"] = 3
    (edited := tmp_path / "acc-state.json").write_text(json.dumps(data))
    for name in ("one", "two", "one"):
        on(name, "import", edited)
    assert state(on, "two")[0] == {"oops": 3}


@pytest.mark.parametrize("words", [["mine", "run"], ["upkeep"], ["audit", "--learn"]])
def test_machines_that_read_transcripts_at_once_count_each_correction_once(fleet, cli, tmp_path, words):
    def transcript(name):
        said = ["I have changed the file {}.", "No, that's wrong. I told you not to touch the file {}."]
        lines = (
            {"type": "message", "id": f"{name}{number}{role}", "timestamp": f"2026-01-01T10:{number:02}:0{index}Z"}
            | {"message": {"role": role, "content": said[index].format(f"{name}{number}")}}
            for number in range(25)
            for index, role in enumerate(("assistant", "user"))
        )
        (path := tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return path

    (server, on), common, runs = fleet, transcript("common"), []
    for name in "abc":
        on(name, "status")
    for name in "abc":
        where = ["--store", server.url, "--workspace", tmp_path / name]
        runs.append(subprocess.Popen([sys.executable, "-m", "acc_guard", *words, common, transcript(name), *where]))
    assert [run.wait() for run in runs] == [0] * 3
    assert sum(state(on, "reader")[0].values()) == 100
