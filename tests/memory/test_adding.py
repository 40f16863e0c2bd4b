import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from acc_guard import ConfigError, Guard
from acc_guard._llm import Jobs
from acc_guard._memory import notes, tables
from acc_guard._records.episode import Episode, episode_id
from tests.support.agents import Model

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
TOKEN = "ghp_" + "a1B2c3D4" * 4


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (" \n\u200b", {}, "empty"),
        ("x" * 20_001, {}, "memory.max_chars"),
        (b"bytes", {}, "must be text"),
        ("fine", {"at": "2024-03-01"}, "at must be a datetime"),
        ("fine", {"at": datetime.min.replace(tzinfo=UTC)}, "out of range"),
        ("fine", {"source": 7}, "source must be text"),
        ("fine", {"tags": "deploy"}, "tags must be a list"),
        ("fine", {"tags": [1]}, "a tag must be text"),
        ("fine", {"tags": map(str, range(51))}, "at most 50 tags"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_input_is_refused_and_stores_nothing(records, text, options, cause):
    with pytest.raises(ConfigError, match=cause):
        notes.add(records, text, **options)
    assert not records.store.exists()


def test_a_naive_time_is_utc_and_secrets_reach_no_file(records):
    note = notes.add(records, f"Use {TOKEN} here", at=NOON.replace(tzinfo=None), source=f"chat {TOKEN}", tags=[TOKEN])
    assert (note.at, note.text, note.source) == (NOON, "Use [REDACTED] here", "chat [REDACTED]")
    assert [path for path in records.store.rglob("*.db*") if TOKEN.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("text", "grade"),
    [
        ("A design decision", "S"),
        ("The lesson: we fixed it", "A"),
        ("Lessons, lessons, lessons", "B"),
        ("Implemented the fix", "B"),
        ("The prefix and the suffix of a designated fixture", "C"),
        ("架构决策", "S"),
        ("教训是先fix再说", "A"),
        ("fix " + "x" * 96, "C"),
        ("fix " + "x" * 97, "B"),
        ("x" * 200, "C"),
        ("x" * 201, "B"),
    ],
    ids=lambda value: value[:20],
)
def test_grades_follow_animas_rules_by_whole_words(records, text, grade):
    assert notes.add(records, text).grade == grade


def test_a_model_regrades_each_note_once_and_a_bad_reply_changes_nothing(records):
    model = Model(['{"note_grade": "s"}', '{"note_grade": "Z"}'])
    records = replace(records, models=Jobs({"grading": model}, timeout=5))
    imported = Episode(id=episode_id(NOON), kind="note", at=NOON, agent="default", text="Old", grade="A")
    notes.keep(records, imported)
    notes.add(records, "Nice weather")
    notes.add(records, "Ana is allergic to nuts")
    assert (len(model.prompts), notes.regrade(records)) == (0, 1)
    assert [each.grade for each in records.episodes()] == ["A", "C", "S"]
    notes.regrade(records)
    assert len(model.prompts) == 3


def test_repeats_merge_within_one_agent(records):
    first = notes.add(records, "Ship on Fridays", tags=["a"], at=NOON)
    records.change_trace(first.id, lambda trace: replace(trace, archived_at=NOON))
    again = notes.add(records, " Ship on Fridays\n", tags=["b", "a"], at=NOON + timedelta(days=1))
    assert (again.id, again.repeats, again.tags, again.at) == (first.id, 1, ("a", "b"), NOON)
    assert (notes.stated_at(again).day, records.trace(first.id).archived_at) == (2, None)
    assert notes.keep(records, replace(first, id=episode_id(NOON))) == (again, False)
    assert notes.add(replace(records, agent="other"), "Ship on Fridays").id != first.id


@pytest.mark.slow
def test_processes_that_add_the_same_notes_at_once_lose_no_repeat(records):
    code = (
        "import sys; from acc_guard._cli.context import Context; from acc_guard._memory import notes\n"
        "bank = Context(sys.argv[1], None, 'default').agent_records\n"
        "for n in range(30): notes.add(bank, f'note {n}', tags=[sys.argv[2]])"
    )
    workers = [subprocess.Popen([sys.executable, "-c", code, records.store, tag]) for tag in "abc"]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert [(each.repeats, sorted(each.tags)) for each in records.episodes()] == [(2, ["a", "b", "c"])] * 30


def test_notes_of_one_time_keep_their_order_when_the_clock_stands_still(records, box, monkeypatch):
    monkeypatch.setattr(box.clock, "now", lambda: NOON)
    texts = [notes.add(records, f"turn {number}").text for number in range(40)]
    assert [each.text for each in records.episodes()] == texts


def test_a_marker_that_names_another_text_is_replaced(records):
    first = notes.add(records, "one")
    records.repository.episodes.amend(first.id, lambda old: replace(old, text="edited"))
    assert (notes.same_note(records, "one"), notes.add(records, "one").repeats, notes.add(records, "one").repeats) == (
        None,
        0,
        1,
    )
    assert [each.text for each in records.episodes()] == ["edited", "one"]


def test_an_imported_note_merges_with_later_repeats(cli):
    id_ = cli.json("memory", "add", "Ship on Fridays")["item"]["id"]
    assert cli.send(cli.records(), "--store", "copy").code == 0
    again = cli.json("memory", "add", "Ship on Fridays", "--store", "copy", "--tag", "x")
    assert (again["item"]["id"], again["repeats"]) == (id_, 1)
    cli.send(cli.records("--store", "copy"))
    assert cli.json("memory", "show", id_)["item"]["tags"] == ["x"]


def test_a_kept_cycle_outlives_retention_in_every_store_and_is_there_once(cli, box):
    repository, now = Guard()._repository, box.clock.now()
    kept, lost = (Episode(id=episode_id(now, name), at=now, agent="default", tool=name) for name in "ab")
    for episode in (kept, lost):
        repository.episodes.add(episode)
        assert cli("memory", "move", episode.id, "project").code == 0
    before = cli.records()
    cli.send(before, "--store", "copy")
    repository.episodes.keep(kept.id)
    cli.send(before)
    cli.send(cli.records(), "--store", "copy")
    cli("sync")
    log = (Guard()._places.workspace / "memory" / "self-heal.md").read_text()
    cli("import", "memory/self-heal.md")
    assert (log.count(kept.id), repository.episodes.get(kept.id).source) == (1, "")
    for store in (".acc-guard", "copy"):
        assert [r["id"] for r in cli.records("--store", store) if r["record"] == "episode"] == [lost.id, kept.id]
    box.clock.advance(timedelta(days=4000))
    for each in (repository, Guard("copy")._repository):
        assert each.episodes.prune() == 1
        assert [e.id for e in each.episodes] == [t.id for t in each.traces.scan(tables.TRACES)] == [kept.id]
