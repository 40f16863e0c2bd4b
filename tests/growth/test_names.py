from pathlib import Path

from acc_guard import Guard
from acc_guard._transcripts.mining import default_paths
from tests.growth.doing import heal


def name(text):
    Path("IDENTITY.md").write_text(f"- **Name:** {text}\n")


def test_a_name_that_comes_later_says_where_the_records_are(cli, guard):
    heal(guard)
    name("Clawd")
    for words in (["status"], ["memory", "profile"]):
        assert "`--agent default`" in " ".join(cli(*words).out.split())
    heal(Guard())
    heal(Guard(agent="night"))
    name("Molty")
    assert cli.json("status")["earlier_names"] == ["default", "Clawd"]
    assert cli.json("status", "--agent", "Molty")["earlier_names"] == []


def test_nothing_is_said_of_a_name_without_records(cli):
    name("Clawd")
    heal(Guard())
    assert cli.json("memory", "profile")["earlier_names"] == []


def test_a_schedule_names_the_same_job(cli, monkeypatch):
    before = cli.json("schedule", "openclaw")["job"]
    name("Clawd")
    assert cli.json("schedule", "openclaw")["job"] == before
    monkeypatch.setenv("ANIMA_AGENT_NAME", "Molty")
    monkeypatch.setenv("ACC_GUARD_TEAM_MODE", "1")
    assert cli.json("schedule", "openclaw")["job"]["name"] == before["name"]
    assert "ACC_GUARD_TEAM_MODE=1 ANIMA_AGENT_NAME=Molty" in cli("schedule").out


def test_a_detected_name_is_no_openclaw_agent_id(cli, monkeypatch, tmp_path):
    (sessions := tmp_path / "agents/main/sessions").mkdir(parents=True)
    (sessions / "a.jsonl").touch()
    monkeypatch.setenv("OPENCLAW_STATE_DIR", str(tmp_path))
    name("Clawd")
    guard = Guard()
    assert default_paths(guard._repository.settings, guard._places) == [str(sessions)]
