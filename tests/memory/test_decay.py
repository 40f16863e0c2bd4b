"""Decay, review and the archive."""

from dataclasses import replace
from datetime import timedelta

import pytest

from acc_guard._memory import notes
from acc_guard._records.episode import Episode, episode_id
from acc_guard._records.errors import StoreError


@pytest.fixture
def aged(records, box):
    def add(grade, days):
        at = box.clock.now() - timedelta(days=days)
        episode = Episode(id=episode_id(at), at=at, agent=records.agent, text=f"{grade} at {days}", grade=grade)
        return notes.keep(records, episode)[0].id

    return add


def strengths(records):
    return [round(each.strength, 4) for each in notes.strengths(records)]


@pytest.mark.parametrize(
    ("grade", "days", "accesses", "value"),
    [("S", 7, 0, 0.3679), ("B", 7, 1, 0.2780), ("A", 30, 7, 0.1917), ("pending", 0, 0, 0.5), ("C", -9, 10**400, 0.4)],
    ids=range(5),
)
def test_check_values(grade, days, accesses, value):
    assert round(notes.strength(grade, days, accesses), 4) == value


def test_each_band_includes_its_floor():
    assert [notes.band_of(value) for value in (0.7, 0.5, 0.3, 0.1, 0.099)] == list(notes.BANDS)
    assert notes.band_of(notes.strength("B", 0, 0)) == "weakening"


def test_a_six_year_old_fact_has_faded_until_it_is_a_hit(records, box, aged):
    id_ = aged("B", 6 * 365)
    assert strengths(records) == [0.0]
    notes.refresh(records, [id_, id_])
    box.clock.advance(timedelta(days=7))
    assert strengths(records) == [0.2780]


def test_the_pace_is_a_setting(records, aged, monkeypatch):
    aged("S", 70)
    slow = replace(records.settings, memory=records.settings.memory._replace(decay_days=70))
    monkeypatch.setattr(records.repository, "settings", slow)
    assert strengths(records) == [0.3679]


def test_refreshing_gives_up_quietly_on_a_store_that_takes_no_writes(records, monkeypatch):
    tried = []

    def refuse(key, change):
        tried.append(key)
        raise StoreError("read-only")

    monkeypatch.setattr(records.repository.records, "update", refuse)
    notes.refresh(records, ["a", "b"])
    assert len(tried) == 1


def test_review_lists_the_most_useful_of_what_has_faded(cli, records, aged, box):
    def add(text, days):
        return box.guard.memory.add(text, at=box.clock.now() - timedelta(days=days)).id

    due = [aged("S", days) for days in (60, 13, 11)]
    found, lesson = add("The kiln key hangs by the door", 5), add("Weigh the parcel first", 30)
    notes.touch(records, found)
    box.clock.advance(timedelta(days=8))
    _, _, chatter = aged("S", 1), add("Never fire wet clay", 0), add("Rain all day", 7)
    minor = aged("B", 6)
    result = cli.json("memory", "review", "--store", records.store)
    assert [item["id"] for item in result["review"]] == [*due, lesson, found]
    assert [item["id"] for item in result["alerts"]["items"]] == [found, minor]
    assert "strength 0.17" in cli("memory", "review", "--store", records.store).out

    result = cli.json("memory", "review", "--done", "--store", records.store)
    assert (result["reviewed"], [item["id"] for item in result["review"]]) == ([*due, lesson, found], [minor])
    assert [growth.activity["review"] for growth in records.repository.growth.scan("growth/")] == [1]
    assert cli.json("memory", "review", chatter, "--done", "--store", records.store)["reviewed"] == [chatter]


def test_archiving_is_asked_for_deletes_nothing_and_is_undone(cli, records, aged):
    def memory(*words):
        return cli.json("memory", *words, "--store", records.store)

    faded, fresh = aged("S", 60), aged("S", 0)
    before = strengths(records)
    assert memory("archive", "--faded", "--dry-run")["archived"] == [faded]
    cli("memory", "archive", fresh, "nothing", "--store", records.store).refused("nothing")
    assert records.traces() == {}
    assert [memory("archive", "--faded")["archived"] for _ in range(2)] == [[faded], []]
    assert memory("archive", fresh, faded)["archived"] == [fresh]
    assert (strengths(records), len(list(records.items())), memory("palace")["archived"]) == ([], 2, 2)
    assert memory("restore", fresh)["restored"] == [fresh]
    assert memory("restore", "--all")["restored"] == [faded]
    assert strengths(records) == before


@pytest.mark.parametrize("words", ["archive", "archive a --faded", "restore", "restore a --all", "review a"])
def test_an_unclear_request_is_refused(cli, words):
    cli("memory", *words.split()).refused("--")


def test_a_search_hit_is_an_access_and_the_archive_is_out_of_search(records, box):
    memory = box.guard.memory
    id_ = memory.add("The kiln needs a day to cool", at=box.clock.now() - timedelta(days=90)).id
    notes.set_archived(records, id_, True)
    assert memory.search("kiln") == []
    notes.set_archived(records, id_, False)
    assert strengths(records) == [0.0]
    assert [hit.id for hit in memory.search("kiln")] == [id_]
    assert (strengths(records), records.trace(id_).accesses) == ([0.4], 1)
