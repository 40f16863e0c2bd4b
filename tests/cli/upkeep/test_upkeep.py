"""The one scheduled job."""

import json
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from acc_guard import Guard
from acc_guard._store.locks import locked
from tests.cli.bank import Bank
from tests.store.parts import sql


def transcript(path, conversations):
    """Each holds one correction."""
    said = (("user", "Send report {}."), ("assistant", "Sent."), ("user", "No, that's wrong. I asked for CSV."))
    lines = (
        {"messages": [{"role": who, "content": text.format(n)} for who, text in said]} for n in range(conversations)
    )
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in lines))


def analyses():
    events = map(json.loads, Path("memory/brain-events.jsonl").read_text().splitlines())
    return [event for event in events if event["event"] == "analysis"]


def test_it_mines_resolves_prunes_syncs_and_logs(cli, box):
    Guard().record("old slip", mitigation="Look first.")
    box.clock.advance(timedelta(days=100))
    transcript("chat.jsonl", 2)
    Path("acc-guard.toml").write_text('mining.paths = ["*.jsonl"]')
    result = cli.json("upkeep")
    assert (result["mined"]["corrections"], len(result["cleared"]), result["failed_steps"]) == (2, 1, [])
    assert not any(record.get("text") == "error_logged" and "old" in str(record) for record in cli.records())
    assert "Look first." in Path("ACC_STATE.md").read_text()
    assert cli("upkeep", "--quiet").out == ""
    counts = [
        [event[name] for name in ("errors_found", "patterns_active", "patterns_resolved")] for event in analyses()
    ]
    assert counts == [[2, 1, 1], [0, 1, 0]]


def test_it_prunes_what_no_new_episode_has(cli, box):
    for _ in range(3):
        Guard().record("slip")
    cli("patterns", "resolve", "slip")
    box.clock.advance(timedelta(days=100))
    assert cli.json("upkeep")["pruned"] == 4
    assert Guard().patterns(resolved=True)[0].count == 3


def test_no_transcripts_is_no_error(cli):
    run = cli("upkeep")
    assert (run.code, "mining.paths" in run.out, len(analyses())) == (0, True, 1)


def test_a_step_that_fails_stops_no_other(cli):
    run = cli("upkeep", "absent.jsonl", "--quiet")
    assert (run.code, "absent.jsonl" in run.err, analyses()[0]["failed"]) == (2, True, "mine")


def test_a_mistyped_store_replaces_no_file(cli):
    cli("upkeep")
    cli("upkeep", "--store", "mistyped").refused("no store")


def test_a_second_one_leaves_the_work_to_the_first(cli):
    cli("upkeep")
    with locked(Path(".acc-guard"), "upkeep of default"):
        assert cli.json("upkeep")["ran"] is False
        assert len(analyses()) == 1
        assert cli.json("upkeep", "--agent", "other")["ran"] is True


@pytest.mark.slow
@pytest.mark.parametrize("without_locks", [False, True])
def test_several_at_once_count_everything_once(cli, without_locks):
    transcript("chat.jsonl", 40)
    unlock = "from acc_guard._store import locks; locks._lock = lambda *_, **__: True; " * without_locks
    script = f"{unlock}from acc_guard._cli import main; main(['upkeep', 'chat.jsonl', '--quiet'])"
    workers = [subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) for _ in range(3)]
    assert [b"Traceback" in worker.communicate()[1] for worker in workers] == [False] * 3
    assert sum(pattern.count for pattern in Guard().patterns()) == 40
    assert json.loads(Path("memory/acc-state.json").read_text())["version"] == "2.0"


def test_a_quiet_run_logs_what_it_passed_over(cli):
    transcript("chat.jsonl", 2)
    with Path("chat.jsonl").open("a") as file:
        file.write("{broken\n")
    assert cli("upkeep", "chat.jsonl", "--quiet").out == ""
    assert (analyses()[0]["passed_over"], "unanswered" in analyses()[0]) == (1, False)


def test_it_prunes_closed_writes_and_keeps_unknown_ones(cli, box):
    bank = Bank(Guard())
    bank.send("A-1")
    id_ = bank.lose("A-2")
    box.clock.advance(400 * 86_400)
    cli.json("upkeep")
    assert sql(Path(".acc-guard"), "SELECT key FROM Ledger", name="writes") == [(f"write/{id_}",)]
