import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from acc_guard import Fix, Guard, self_heal
from acc_guard._memory import earning, tables
from acc_guard._records.episode import Episode, Fact, episode_id
from acc_guard._store.disk import DiskStore
from tests.memory.growth.doing import days, earned, heal, succeed


def add_episode(guard, at, **fields):
    guard._repository.episodes.add(Episode(id=episode_id(at), at=at, agent="default", **fields))


def test_grades_multiply_and_length_and_tags_give_raw_points(cli, guard):
    notes = ["Lesson and decision: pin it.", "Lesson: fix it.", "Hello.", "word " * 50]
    assert [guard.memory.add(text, tags=["x"] * (text == "Hello.")).grade for text in notes] == list("SACB")
    assert earned(guard) == {"internalization": 1.5 + 1.2 + 1 + 1}
    assert cli.json("memory", "profile")["dimensions"]["internalization"]["raw"] == 5


def test_the_cap_applies_after_the_multiplier_and_starts_afresh(box, guard):
    for number in range(40):
        guard.memory.add(f"Lesson and decision {number}", at=box.clock.now() - timedelta(days=number))
    assert earned(guard) == {"internalization": 50}, "backdating dodges no cap"
    box.clock.advance(timedelta(hours=16, minutes=30))
    guard.memory.add("Before five.")
    assert earned(guard) == {"internalization": 50}
    box.clock.advance(timedelta(hours=2))
    guard.memory.add("After five.")
    assert earned(guard) == {"internalization": 51}


def test_only_a_search_that_finds_something_earns(guard):
    guard.memory.add("The invoices are in the blue folder.")
    assert [len(guard.memory.search(query)) for query in ("invoices", "zebra")] == [1, 0]
    assert earned(guard)["application"] == 2


def test_pruning_and_forgetting_take_nothing_away_and_adding_again_earns_nothing(box, guard):
    note = guard.memory.add("Hello.")
    heal(guard)
    assert earned(guard) == {"internalization": 1, "application": 3}
    assert guard.memory.forget(note.id)
    box.clock.advance(timedelta(days=100))
    assert guard._repository.episodes.prune() == 1
    guard.memory.add("Hello.")
    assert earned(guard) == {"internalization": 1, "application": 3}


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be changed here")
def test_another_zone_or_start_of_the_day_counts_nothing_twice(cli, guard, monkeypatch):
    guard.memory.add("Hello.")
    heal(guard)
    days(guard)
    before = cli.records()
    try:
        with monkeypatch.context() as patch:
            for zone, hour in (("AAA-14", 0), ("BBB+12", 23), ("CCC-5:30", 13)):
                patch.setenv("TZ", zone)
                time.tzset()
                moved = Guard(config={"growth": {"day_starts_at": hour}})
                assert earned(moved) == {"internalization": 1, "application": 3}
    finally:
        time.tzset()
    assert cli.records() == before


def test_a_receipt_on_two_days_counts_once(cli, guard):
    heal(guard)
    days(guard)
    cli.send([record | {"id": "2020-01-01"} for record in cli.records() if record["record"] == "growth"])
    assert [day.earned["application"] for day in days(guard)] == [3, 0]


def test_threads_lose_no_count_and_double_none(guard):
    heal(guard)

    def work(_):
        repository = Guard()._repository
        earning.count_activity(repository, "default", "search")
        earning.record_days(repository, "default")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(12)))
    assert earned(guard) == {"application": 3 + 12 * 2}


def test_a_new_grade_or_time_does_not_make_a_fact_new(box, guard):
    now, place = box.clock.now(), tables.of_agent(tables.FACTS, "default")
    for level in ("fact", "draft_rule", "theme", "ontology"):
        fact = Fact(id=level, agent="default", level=level, text=level, at=now, updated=now)
        guard._repository.facts.update(place + level, lambda _, fact=fact: fact)
    assert earned(guard) == {"internalization": 2, "creation": 24}
    box.clock.advance(timedelta(days=2))
    later = box.clock.now()
    guard._repository.facts.update(place + "fact", lambda old: replace(old, grade="S", at=later, updated=later))
    assert earned(guard) == {"internalization": 2, "creation": 24}


def test_claims_earn_nothing(box, cli, guard):
    cli.json("log", "--pattern", "stale_price")
    cli.json("event", "rule_hardened", "rule=abc", "pattern=stale_price")
    add_episode(guard, box.clock.now(), outcome="success", source="self-heal")
    add_episode(guard, box.clock.now(), outcome="blocked")
    add_episode(guard, box.clock.now(), kind="note", text="Low priority.", source="learnings")
    assert earned(guard) == {}


def test_corrections_and_promoted_learnings_earn(box, guard):
    add_episode(guard, box.clock.now(), kind="correction", text="No, the other file.")
    add_episode(guard, box.clock.now(), kind="note", text="Urgent.", source="learnings", data={"promoted": True})
    assert earned(guard) == {"collaboration": 3, "metacognition": 2}


def test_a_working_fix_is_shared_once_per_pattern(guard):
    @self_heal(guard=guard, fixes=[Fix.rename("file", "path")])
    def read_notes(path):
        return path

    assert [read_notes(file=name) for name in "ab"] == ["a", "b"]
    assert earned(guard)["collaboration"] == 3


def test_a_verified_rule_pays_the_last_agent_to_meet_its_failure(cli, guard):
    early, late = Guard(agent="early"), Guard(agent="late")
    heal(early)
    heal(late)
    cli.json("rules", "harden", cli.id("pattern", "get_orders"), "--text", "Wait, then ask again.")
    for _ in range(3):
        succeed(Guard(agent="late"))
    assert cli.json("rules")["rules"][0]["status"] == "verified"
    assert [earned(each) for each in (early, late, guard)] == [
        {"application": 3},
        {"application": 13},
        {"collaboration": 5},
    ]


def test_a_verified_rule_of_a_reported_failure_pays_who_hardened_it_last(cli, guard):
    cli.json("log", "--pattern", "stale_price")
    for agent in ("early", "late"):
        cli.json("rules", "harden", "stale_price", "--text", f"Check the price {agent}.", "--agent", agent)
    (rule,) = guard._repository.rule_table.all()
    guard._repository.rule_table.passed(rule, needed=1)
    assert [earned(Guard(agent=agent)).get("application") for agent in ("early", "late", "default")] == [None, 10, None]


def test_a_day_stays_small(guard, monkeypatch):
    monkeypatch.setattr(earning, "MOST_A_DAY", 3)
    for number in range(5):
        guard.memory.add(f"Note {number}")
    assert [earned(guard), earned(guard)] == [{"internalization": 3}] * 2


def test_growth_survives_export_and_two_stores_merge(cli, guard):
    Path("other").mkdir()
    other = Guard("other")
    for each, text in ((guard, "Hello."), (other, "Goodbye.")):
        each.memory.add(text)
        days(each)
    growth = [record for record in cli.records() if record["record"] == "growth"]
    for _ in range(2):
        assert cli.send(growth, "--store", "other").code == 0
        assert earned(other) == {"internalization": 2}


def test_a_store_that_takes_no_write_still_shows_the_figures(cli, guard, monkeypatch):
    guard.memory.add("Hello.")
    heal(guard)

    def refuse(*_):
        raise sqlite3.OperationalError("attempt to write a readonly database")

    with monkeypatch.context() as patch:  # File modes do not bind root.
        patch.setattr(DiskStore, "_transact", refuse)
        shown = cli.json("memory", "profile")
    assert not [record for record in cli.records() if record["record"] == "growth"]
    assert shown["dimensions"]["application"]["raw"] == 3
    assert shown == cli.json("memory", "profile")


def test_damaged_tables_are_passed_over(guard):
    earning.count_activity(guard._repository, "default", "search")
    ((key, _),) = guard._repository.records.scan(tables.GROWTH)
    damage = {"activity": {"search": "x", "flying": 4}, "counted": {"note": 3}, "carried": {"creation": None}}
    guard._repository.records.update(key, lambda old: old | damage)
    earning.count_activity(guard._repository, "default", "search")
    guard.memory.add("Hello.")
    assert earned(guard) == {"internalization": 1, "application": 2}
