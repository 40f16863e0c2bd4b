import json
from datetime import timedelta
from pathlib import Path

import pytest

from acc_guard import ConfigError, Guard
from acc_guard._memory import growth
from acc_guard._memory.earning import from_anima, today
from acc_guard._memory.imports import ImportBatch
from tests.memory.growth.doing import heal


def test_an_empty_profile_creates_nothing(cli):
    assert "Nothing is recorded yet" in cli("memory", "profile").out
    assert "0 EXP so far" in cli("memory", "quests").out
    assert not Path(".acc-guard").exists()


def test_looking_in_a_loop_farms_nothing(cli, guard):
    heal(guard)
    first, *later = (cli.json("memory", "profile") for _ in range(4))
    assert later == [first] * 3
    assert first["dimensions"]["metacognition"]["exp_today"] == 0


def test_configured_weights_and_caps_are_used(cli, guard):
    heal(guard)
    others = "".join(f"{name} = 0\n" for name in ("internalization", "metacognition", "collaboration"))
    Path("acc-guard.toml").write_text(f"[weights]\napplication = 3\ncreation = 1\n{others}[caps]\napplication = 2\n")
    profile = cli.json("memory", "profile")
    application = {"raw": 3, "score": 4, "stage": "Novice", "weight": 0.75, "exp_today": 2, "cap": 2}
    assert (profile["score"], profile["dimensions"]["application"]) == (3, application)


def test_all_weights_zero_is_an_error(cli):
    names = cli.json("memory", "profile")["dimensions"]
    with pytest.raises(ConfigError, match="weights: all five are 0"):
        Guard(config={"weights": dict.fromkeys(names, 0)})


def test_the_draw_is_fixed_for_an_agent_and_day():
    assert [quest.activity for quest in growth.drawn("default", "2026-04-01")] == ["healed", "fact", "review"]
    assert len({tuple(growth.drawn("default", f"2026-04-{day:02}")) for day in range(1, 30)}) > 15


def do(activity, cli, guard):
    note = guard.memory.add("Decision: always pin the versions of packages before a release.")
    match activity:
        case "tagged":
            guard.memory.add("Tagged.", tags=["x"])
        case "long":
            guard.memory.add("word " * 50)
        case "search":
            assert all(guard.memory.search("packages") for _ in range(3))
        case "review":
            cli.json("memory", "review", "--done", note.id)
        case "fact":
            cli.json("memory", "evolve")
        case "healed":
            heal(guard)


@pytest.mark.parametrize("quest", growth.QUESTS, ids=lambda quest: quest.activity)
def test_real_activity_completes_each_quest_which_pays_by_itself(box, cli, guard, quest):
    while quest not in (drawn := growth.drawn("default", today(guard._repository.settings))):
        box.clock.advance(timedelta(days=1))
    assert cli.json("memory", "quests")["earned"] == 0
    for each in drawn:
        do(each.activity, cli, guard)
    profile, pay = cli.json("memory", "profile"), sum(each.exp for each in drawn) + 15
    assert profile["exp"] == pytest.approx(pay + sum(each["exp_today"] for each in profile["dimensions"].values()))
    board = cli.json("memory", "quests")
    assert ([each["done"] for each in board["quests"]], board["earned"]) == ([True] * 3, pay)
    box.clock.advance(timedelta(days=1))
    assert (cli.json("memory", "quests")["earned"], cli.json("memory", "profile")["exp"]) == (0, profile["exp"])


ROWS = [
    {"date": "2026-02-01", "dimension": "application", "action": "memory_search", "exp": 2.0},
    {"timestamp": "2026-02-01T01:15:00", "dimension": "understanding", "action": "search_notes", "exp": 1},
    {"date": "2026-02-02", "action": "weekly_review", "exp": 5},
    {"dimension": "creation", "action": "import_from_sessions", "exp": 120.5},
]


def test_animas_rows_are_carried_and_bad_ones_reported(box):
    batch = ImportBatch(origin="x", agent="default", now=box.clock.now())
    from_anima([*ROWS, {"exp": "9"}, {"exp": -1}, {"exp": float("nan")}, {"exp": True}, {}, []], batch)
    assert {growth.id: growth.carried for growth in batch.growth} == {
        "1970-01-01": {"creation": 120.5},
        "2026-02-01": {"application": 2, "internalization": 1},
        "2026-02-02": {"metacognition": 5},
    }
    assert [skip.place for skip in batch.skipped] == [f"EXP row {number}" for number in range(5, 11)]


def test_an_imported_agent_keeps_its_numbers(box, cli):
    for kind in ("episodic", "semantic"):
        Path("old/facts", kind).mkdir(parents=True)
        head = f"type: {kind}\nquality: S\ncreated_at: 2026-02-01T09:00:00\ntags: [x]"
        Path("old/facts", kind, f"{kind}_1.md").write_text(f"---\n{head}\n---\n\nThe {kind} one is kept.\n")
    Path("old/exp_history.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    for _ in range(2):
        cli.json("import", "old")
        profile = cli.json("memory", "profile")
        assert (profile["exp"], profile["level"], profile["dimensions"]["internalization"]["raw"]) == (128.5, 3, 4)
        box.clock.advance(timedelta(days=1))
    assert "[#################---] 85%" in cli("memory", "profile").out
