"""Saving what a damaged file still holds."""

import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from acc_guard import Guard
from acc_guard._cli.doctor.survey import salvage
from tests.cli.doctor.stores import EPISODES, STORE, at_rest, doctor, found_in, repaired, sql, stored

pytestmark = pytest.mark.slow

PAGE = 4096
posix = pytest.mark.skipif(os.name != "posix", reason="signals and locks")


@pytest.fixture
def before(cli):
    """Notes of which some span pages, and some have been forgotten."""
    memory = Guard().memory
    notes = [memory.add(f"Note {n} " + "on zebras " * (900 if n % 40 == 7 else n % 30)) for n in range(200)]
    for note in notes[::20]:
        memory.forget(note.id)
    del memory
    at_rest()
    return stored("episodes")


def overwrite(at, data):
    with EPISODES.open("r+b") as file:
        file.seek(at)
        file.write(data)


def page_of(text):
    return EPISODES.read_bytes().rindex(text) // PAGE * PAGE


def python(script, **options):
    return subprocess.Popen([sys.executable, "-c", script], **options)


def test_a_destroyed_header_loses_nothing_and_the_backup_holds_the_damaged_file(cli, before):
    overwrite(0, b"\xff" * PAGE)
    damaged = EPISODES.read_bytes()
    result = repaired(cli, "file_damaged")
    [saved] = result["salvaged"]
    assert (stored("episodes"), saved["saved"], saved["lost"], saved["accounted"]) == (before, 190, [], True)
    assert (Path(result["backup"]) / "episodes/cache.db").read_bytes() == damaged
    assert "Note 33 " in Guard().memory.search("note 33")[0].text


def test_an_overwritten_page_loses_its_records_and_names_them(cli, before):
    overwrite(page_of(b"Note 101 "), bytes(PAGE))
    [saved] = repaired(cli, "file_damaged")["salvaged"]
    after = stored("episodes")
    assert after.items() < before.items()
    assert (saved["lost"], saved["accounted"]) == (sorted(before.keys() - after.keys())[:10], True)
    assert not any("Note 101 " in hit.text for hit in Guard().memory.search("note 101"))


def test_the_records_of_a_page_without_its_header_are_carved(cli, before):
    overwrite(page_of(b"Note 101 "), bytes(60))
    [saved] = repaired(cli, "file_damaged")["salvaged"]
    assert (stored("episodes"), saved["carved"] > 0) == (before, True)


@pytest.mark.parametrize("share", [0.6, 0.0])
def test_a_file_that_is_cut_short(cli, before, share):
    os.truncate(EPISODES, int(EPISODES.stat().st_size * share))
    repaired(cli, "file_damaged")
    assert stored("episodes").items() < before.items()
    assert len(stored("episodes")) >= share * 0.7 * len(before)


def test_what_another_program_deleted_stays_deleted(cli, before):
    script = "PRAGMA secure_delete = OFF; DELETE FROM Cache WHERE rowid > 100"
    python(f"import sqlite3; sqlite3.connect({str(EPISODES)!r}).executescript({script!r})").wait()
    left = stored("episodes")
    overwrite(0, b"rubbish")
    repaired(cli, "file_damaged")
    assert stored("episodes") == left


def test_random_damage_brings_back_nothing_that_was_not_there(cli, before):
    sound = EPISODES.read_bytes()
    for seed in range(60):
        chance, data = random.Random(seed), bytearray(sound)
        for _ in range(3):
            data[(at := chance.randrange(len(data) // 512) * 512) : at + 512] = chance.randbytes(512)
        found = {key: text for key, text in found_in(data).records.items() if key.startswith("kept/")}
        assert found.items() <= before.items()
        assert len(found) > 0.85 * len(before)


@pytest.mark.parametrize("at", [0, 20_000])
def test_commits_behind_damage_in_the_log_are_saved(cli, before, at):
    adds = "from acc_guard import Guard; import os; m = Guard().memory; [m.add(f'Late {n}') for n in range(30)]"
    python(f"{adds}; os._exit(0)").wait()
    with Path(f"{EPISODES}-wal").open("r+b") as log:
        log.seek(at)
        log.write(b"\xff" * 64)
    repaired(cli, "file_damaged")
    assert (len(after := stored("episodes")), before.items() < after.items()) == (len(before) + 30, True)


@posix
@pytest.mark.parametrize("fatal", ["unlink", "replace"])
def test_a_repair_that_is_killed_can_be_repeated(cli, before, fatal):
    python("from acc_guard import Guard; import os; g = Guard(); g.memory.add('In the log.'); os._exit(0)").wait()
    overwrite(page_of(b"Note 101 "), bytes(60))
    script = f"""
import os, pathlib
from acc_guard._cli import main
real = pathlib.Path.{fatal}
def dying(path, *args, **options):
    if path.name in ("cache.db", "cache.db-shm"):
        os.kill(os.getpid(), 9)
    return real(path, *args, **options)
pathlib.Path.{fatal} = dying
main(["doctor", "--fix"])"""
    assert python(script).wait() == -signal.SIGKILL
    repaired(cli, "file_damaged")
    assert (len(after := stored("episodes")), before.items() < after.items()) == (len(before) + 1, True)


@posix
def test_writers_at_work_lose_no_count(cli):
    Guard().record("slip")
    at_rest()
    script = """
import os, time
from acc_guard import Guard
guard, count = Guard(config={"storage": {"timeout_seconds": 60}}), 0
while not os.path.exists("stop"):
    guard.record("slip")
    count += 1
    if count == 1:
        print(flush=True)
    time.sleep(0.002)
print(count)"""
    writers = [python(script, stdout=subprocess.PIPE) for _ in range(2)]
    try:
        for writer in writers:
            writer.stdout.readline()
        for _ in range(4):
            salvage(STORE.absolute() / "records/cache.db", 60)
            assert doctor(cli)["findings"] == []
    finally:
        Path("stop").touch()
    counts = [int(writer.communicate()[0]) for writer in writers]
    assert Guard().patterns()[0].count == sum(counts) + 1


def test_a_backup_can_be_put_back(cli, before):
    sql("UPDATE Cache SET value = '{' WHERE value LIKE '%Note 33 %'", name="episodes")
    damaged = stored("episodes")
    backup = Path(doctor(cli, "--fix")["backup"])
    shutil.rmtree(EPISODES.parent)
    shutil.copytree(backup / "episodes", EPISODES.parent)
    assert stored("episodes") == damaged
