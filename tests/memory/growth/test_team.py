import json
from datetime import timedelta
from pathlib import Path

import pytest

from acc_guard import Guard
from acc_guard._memory import tables
from acc_guard._memory.earning import count_activity
from acc_guard._store.disk import DiskStore
from acc_guard._workspace import pages
from tests.memory.growth.doing import heal


@pytest.fixture
def team(cli):
    Path("acc-guard.toml").write_text("team_mode = true\n")


def search(agent, times):
    count_activity(Guard()._repository, agent, "search", times)


def test_without_team_mode_nobody_else_is_read_or_ranked(cli, guard, monkeypatch):
    heal(guard)
    search("night", 50)
    scanned, scan = [], DiskStore.scan
    monkeypatch.setattr(DiskStore, "scan", lambda store, prefix: scanned.append(prefix) or scan(store, prefix))
    profile = cli.json("memory", "profile")
    assert (profile["team_size"], profile["scoring"], profile["dimensions"]["application"]["score"]) == (
        1,
        "absolute",
        4,
    )
    cli("memory", "rank").refused("team_mode is off")
    assert pages.write_rankings(guard._places, guard._repository) == []
    theirs = [tables.of_agent(kind, "night") for kind in (tables.GROWTH, tables.FACTS)]
    assert [prefix for prefix in scanned if any(key.startswith(prefix) for key in theirs)] == []


def test_top_tens_compare_like_with_like(cli, team):
    for number in range(1, 13):
        search(f"agent{number}", number)
    boards = cli.json("memory", "rank")["rankings"]
    assert [len(rows) for rows in boards.values()] == [10] * 8
    assert [row["agent"] for row in boards["application"]] == [f"agent{number}" for number in range(12, 2, -1)]
    assert boards["application"][0] == {"rank": 1, "agent": "agent12", "value": 87.5, "change": None, "gap": None}
    assert {row["rank"] for row in boards["creation"]} == {1}
    profile = cli.json("memory", "profile", "--agent", "agent7")
    assert (profile["scoring"], profile["dimensions"]["application"]["score"]) == ("percentile", 50)
    assert boards["application"][5] == {"rank": 6, "agent": "agent7", "value": 50, "change": None, "gap": 7.5}


def test_each_agent_has_its_change_since_yesterday_and_its_gap_to_the_next(box, cli, team):
    for agent, times in (("ant", 2), ("bee", 1)):
        search(agent, times)
    box.clock.advance(timedelta(days=1))
    for agent, times in (("bee", 2), ("cat", 1)):
        search(agent, times)
    rows = cli.json("memory", "rank")["rankings"]["exp"]
    assert [(row["agent"], row["value"], row["change"], row["gap"]) for row in rows] == [
        ("bee", 6, 1, None),
        ("ant", 4, -1, 2),
        ("cat", 2, None, 2),
    ]
    assert "| 2 | ant | 4 | -1 | 2 |" in cli("memory", "rank").out


def test_the_team_is_who_was_active_even_if_never_settled(box, cli, team):
    search("retired", 9)
    box.clock.advance(timedelta(days=32))
    cli.json("memory", "profile", "--agent", "retired")
    assert "No agent has been active" in cli("memory", "rank").out
    heal(Guard(agent="night"))
    before = cli.records()
    assert cli.json("memory", "rank")["rankings"]["application"] == [
        {"rank": 1, "agent": "night", "value": 4, "change": None, "gap": None}
    ]
    assert cli.records() == before


def test_the_files_are_written_once_and_a_name_stays_text(cli, team):
    search("a|b\n# <b>", 1)
    Path("TEAM_RANKING.md").write_text("Mine.")
    guard = Guard()
    assert [path.name for path in pages.write_rankings(guard._places, guard._repository)] == [
        "TEAM_RANKING.md",
        "TEAM_RANKING.json",
    ]
    assert pages.write_rankings(guard._places, guard._repository) == []
    assert "| 1 | a\\|b # &lt;b> | 2 |" in Path("TEAM_RANKING.md").read_text()
    assert Path("TEAM_RANKING.md").read_text().endswith(cli("memory", "rank").out)
    assert json.loads(Path("TEAM_RANKING.json").read_text())["rankings"] == cli.json("memory", "rank")["rankings"]
    assert Path("TEAM_RANKING.md.bak").read_text() == "Mine."
