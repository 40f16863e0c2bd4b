"""The steps of `upkeep` that serve the memory."""

import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from acc_guard import Guard
from acc_guard._memory import evolution
from examples import lesson_to_memory
from tests.store.parts import heal


def entry(number, summary, priority="low", status="pending", more=""):
    return (
        f"## [LRN-20260102-00{number}] best_practice\n\n**Logged**: 2026-01-02T09:0{number}:00Z\n"
        f"**Priority**: {priority}\n**Status**: {status}\n\n### Summary\n{summary}\n\n"
        f"### Suggested Action\nAlways ask the walrus {number}.\n\n"
        f"### Metadata\n- Source: conversation\n{more}\n---\n\n"
    )


def learnings(*entries):
    Path(".learnings").mkdir(exist_ok=True)
    Path(".learnings/LEARNINGS.md").write_text("# Learnings\n\n" + "".join(entries))


def lessons(cli):
    return [record for record in cli.records() if record.get("data", {}).get("promoted")]


def credited(cli, activity):
    days = [record for record in cli.records() if record["record"] == "growth"]
    return sum(len(day["counted"].get(activity, ())) for day in days)


def found(query):
    return [hit.text for hit in Guard().memory.search(query)]


def test_without_learnings_it_says_nothing_of_them(cli):
    assert ("Learnings" in cli("upkeep").out, cli.json("upkeep")["learnings"]) == (False, None)


def test_entries_that_matter_become_episodes_with_their_content_and_earn_once(cli):
    others = (
        entry(2, "Mirrors lag.", more="- Recurrence-Count: 3\n"),
        entry(3, "Tabs are wide."),
        entry(4, "Old advice.", "high", "superseded"),
    )
    learnings(entry(1, "Invoices need a currency.", "high"), *others)
    assert cli.json("upkeep")["learnings"] == {"imported": 4, "promoted": 2}
    assert [each["text"] for each in lessons(cli)] == [
        "Invoices need a currency.\nAlways ask the walrus 1.",
        "Mirrors lag.\nAlways ask the walrus 2.",
    ]
    earned = credited(cli, "learning")
    assert cli.json("upkeep")["learnings"] == {"imported": 0, "promoted": 0}
    learnings(entry(1, "Invoices need a currency code.", "high", more="- Pattern-Key: invoice.currency\n"), *others)
    assert cli.json("upkeep")["learnings"]["promoted"] == 0
    assert (len(lessons(cli)), earned, credited(cli, "learning")) == (2, 2, 2)
    assert any("currency code" in text for text in found("invoice"))


def test_an_entry_that_is_superseded_later_is_no_advice(cli):
    learnings(entry(1, "Lesson: invoices need a currency.", "high"))
    cli("upkeep")
    assert found("walrus")
    learnings(entry(1, "Lesson: invoices need a currency.", "high", "superseded"))
    cli("upkeep")
    assert found("walrus") == []


def test_a_forgotten_lesson_stays_forgotten(cli):
    learnings(entry(1, "Invoices need a currency.", "high"))
    cli("upkeep")
    Guard().memory.forget(lessons(cli)[0]["id"])
    learnings(entry(1, "Invoices need a currency code.", "high"))
    cli("upkeep")
    assert lessons(cli) == []


def test_a_broken_file_fails_its_step_and_stops_no_other(cli):
    learnings(entry(1, "Invoices need a currency.", "high"))
    Path(".learnings/ERRORS.md").write_bytes(b"# Errors\n\nsome text\0")
    run = cli("upkeep")
    assert (run.code, "ERRORS.md" in run.err, len(lessons(cli)), Path("ACC_STATE.md").exists()) == (2, True, 1, True)


def test_exp_is_settled_before_its_episode_is_pruned(cli, box):
    heal(Guard())
    box.clock.advance(timedelta(days=100))
    cli("upkeep")
    assert credited(cli, "healed") == 1


def test_it_evolves_only_its_own_agent(cli):
    for agent in ("ann", "bob"):
        Guard(agent=agent).memory.add("Lesson: the design needs a queue.")
    cli("upkeep", "--agent", "ann")
    assert {record["agent"] for record in cli.records() if record["record"] in ("trace", "fact")} == {"ann"}


def test_rankings_need_team_mode(cli):
    Guard().memory.add("A note.")
    assert cli.json("upkeep")["rankings"] == []
    Path("acc-guard.toml").write_text("team_mode = true")
    assert [Path(path).name for path in cli.json("upkeep")["rankings"]] == ["TEAM_RANKING.md", "TEAM_RANKING.json"]


def test_alerts_are_shown_but_not_when_quiet(cli, box):
    note = Guard().memory.add("Lesson and design decision: keep one queue.")
    box.clock.advance(timedelta(days=11))
    [fact] = cli.json("upkeep")["fading"]
    assert cli.json("memory", "show", fact)["sources"][0]["id"] == note.id
    assert ("memory review" in " ".join(cli("upkeep").out.split()), cli("upkeep", "--quiet").out) == (True, "")


def test_a_hit_renews_an_item_and_sets_off_no_evolution(cli, box, monkeypatch):
    note = Guard().memory.add("Lesson and design decision: keep one queue.")
    box.clock.advance(timedelta(days=11))
    assert cli.json("upkeep")["fading"]
    runs, evolve = [], evolution.evolve
    monkeypatch.setattr(evolution, "evolve", lambda memory: runs.append(1) or evolve(memory))
    assert Guard().memory.search("queue")
    assert ([cli.json("upkeep")["fading"] for _ in range(2)], runs) == ([[], []], [])
    cli.json("memory", "archive", note.id)
    cli.json("upkeep")
    assert runs == [1]


@pytest.mark.slow
def test_the_example_finds_files_and_counts_the_lesson():
    out = subprocess.run([sys.executable, lesson_to_memory.__file__], capture_output=True, text=True, check=True).stdout
    assert out.splitlines()[2:] == [
        "Found: When `get_exchange_rate` fails with connection refused: Use the fallback `from_mirror`.",
        "Filed in: technical",
        "Counted: application went from 0 to 5",
    ]
