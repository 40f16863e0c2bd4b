import shutil
from pathlib import Path

from acc_guard import Guard
from tests.memory.growth.doing import heal


def name(text):
    Path("IDENTITY.md").write_text(f"- **Name:** {text}\n")


def test_a_name_that_comes_later_keeps_the_growth(cli, guard):
    heal(guard)
    before = cli.json("memory", "profile")["exp"]
    name("Clawd")
    after = cli.json("memory", "profile")
    assert (after["agent"], after["earlier_names"]) == ("Clawd", [])
    assert after["exp"] >= before > 0


def test_records_that_a_name_has_left_behind_are_pointed_out(cli, guard):
    heal(guard)
    shutil.rmtree(".acc-guard/names")  # As in a store that release 0.1.0 wrote.
    name("Clawd")
    for words in (["status"], ["memory", "profile"]):
        assert "--agent default" in " ".join(cli(*words).out.split())
    assert cli.json("status", "--agent", "Molty")["earlier_names"] == []


def test_nothing_is_said_of_a_name_without_records(cli):
    name("Clawd")
    heal(Guard())
    assert cli.json("memory", "profile")["earlier_names"] == []


def test_a_schedule_names_the_same_job(cli, monkeypatch):
    before = cli.json("schedule", "upkeep", "openclaw", "--dry-run")["job"]
    name("Clawd")
    assert cli.json("schedule", "upkeep", "openclaw", "--dry-run")["job"] == before
    monkeypatch.setenv("ANIMA_AGENT_NAME", "Molty")
    monkeypatch.setenv("ACC_GUARD_TEAM_MODE", "1")
    assert cli.json("schedule", "upkeep", "openclaw", "--dry-run")["job"]["name"] == before["name"]
    assert "ACC_GUARD_TEAM_MODE=1 ANIMA_AGENT_NAME=Molty" in cli("schedule", "upkeep", "--dry-run").out
