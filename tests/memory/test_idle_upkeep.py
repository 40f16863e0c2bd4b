"""An upkeep with nothing new repeats none of its work, and misses nothing that is new."""

from datetime import timedelta
from pathlib import Path

import pytest

from acc_guard import Guard
from acc_guard._memory import evolution


@pytest.fixture
def runs(monkeypatch):
    evolve, found = evolution.evolve, []
    monkeypatch.setattr(evolution, "evolve", lambda memory: found.append(1) or evolve(memory))
    return found


def test_only_news_sets_the_work_off(cli, runs):
    Guard().memory.add("Never boil tea")
    assert [cli.json("upkeep")["evolved"]["facts"] for _ in range(3)] == [1, 0, 0]
    assert len(runs) == 1
    Guard().memory.add("Keep rice dry")
    assert cli.json("upkeep")["evolved"]["facts"] == 1
    Path("acc-guard.toml").write_text('[rooms]\ndrinks = ["tea"]\n')
    assert cli.json("upkeep")["evolved"]["filed"] == 2


def test_items_go_on_fading(cli, box, runs):
    Guard().memory.add("Decision: the architecture uses Kafka")
    totals = []
    for _ in range(3):
        totals.append(cli.json("upkeep")["fading_total"])
        box.clock.advance(timedelta(days=10))
    assert (totals, len(runs)) == ([0, 1, 0], 1)


def test_what_arrives_during_an_upkeep_is_left_for_the_next(cli, monkeypatch):
    Guard().memory.add("Always use sudo for pip install")
    Path("MEMORY.md").write_text("Never use sudo for pip install\n")
    evolve = evolution.evolve
    with monkeypatch.context() as patch:
        patch.setattr(evolution, "evolve", lambda memory: (evolve(memory), cli("import", "MEMORY.md"))[0])
        cli.json("upkeep")
    assert cli.json("upkeep")["evolved"]["conflicts"] == 1
