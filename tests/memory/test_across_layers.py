"""What one layer does to an item must hold in the others, and beside other agents and processes."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from acc_guard import Guard, StoreError, self_heal
from acc_guard._memory import evolution, notes, pyramid, search
from acc_guard._memory.removal import Removal
from acc_guard.integrations.langchain import MemoryRetriever, memory_tools
from tests.memory.growth.doing import earned
from tests.memory.test_forgetting import files_with

LESSON = "Lesson: always drain the zanzibar queue"


def texts(memory, query):
    return [hit.text for hit in memory.search(query)]


def write_day(text):
    Path("memory").mkdir(exist_ok=True)
    Path("memory/2026-01-05.md").write_text(text, encoding="utf-8")


def test_an_agent_cannot_name_anothers_item_to_forget(cli):
    memory = Guard(agent="a").memory
    note = memory.add(LESSON)
    memory.evolve()
    for id_ in (note.id, note.id[:4], next(memory._records().facts()).id):
        cli("forget", id_, "--agent", "b").refused("no record matches")
    assert len(list(memory._records().items())) == 2


@pytest.mark.parametrize("step", [(evolution, "distil"), (pyramid, "draft_rules")])
def test_what_is_forgotten_during_an_evolution_stays_forgotten(cli, monkeypatch, step):
    memory = Guard().memory
    note = memory.add(LESSON + ". " + "It came up in the long call about the move. " * 8, tags=["queue"])
    memory.add("Never purge a queue by hand", tags=["queue"])
    memory.add("Always name the owner of a queue", tags=["queue"])
    work = getattr(*step)

    def interrupted(*arguments):
        assert Guard().memory.forget(note.id)
        work(*arguments)

    monkeypatch.setattr(*step, interrupted)
    memory.evolve()
    assert (texts(memory, "zanzibar"), len(list(memory._records().facts()))) == ([], 2)
    assert cli.json("doctor")["counts"] == {}


def test_words_leave_the_index_though_another_search_came_first(box, records, monkeypatch):
    memory = box.guard.memory
    note = memory.add(LESSON)
    memory.search("queue")
    carry_out = Removal.carry_out
    monkeypatch.setattr(Removal, "carry_out", lambda self: (carry_out(self), search.search(records, "queue", 5)))
    memory.forget(note.id)
    assert files_with("anzibar", box.store) == []


def test_an_unusable_store_is_not_said_to_have_forgotten_or_remembered(tmp_path):
    (tmp_path / "file").touch()
    guard = Guard(tmp_path / "file")
    assert "may not have it" in memory_tools(guard)[1].invoke({"text": LESSON})
    with pytest.raises(StoreError, match="may still be there"):
        guard.memory.forget(guard.memory.search("queue")[0].id)


def test_a_damaged_store_names_its_cure(cli):
    cli("memory", "add", LESSON)
    Path(".acc-guard/episodes/cache.db").write_bytes(b"x" * 4096)
    cli("memory", "add", "More").refused("acc-guard doctor --fix")


def test_doctor_leaves_the_lessons_of_two_patterns_that_read_alike(cli):
    guard = Guard()

    def heal(message):
        def fetch():
            raise ValueError(message)

        self_heal(effect="read", name="fetch", fallback=lambda: "cached", guard=guard)(fetch)()

    for message in ["invalid argument: currency", "invalid argument: colour"] * 3:
        heal(message)
    assert guard.memory.evolve()["facts"] == 2
    assert cli.json("doctor")["counts"] == {}


def test_an_edit_replaces_what_was_distilled_from_the_section(cli):
    memory = Guard().memory
    for seconds in (30, 45, 60, 90):
        write_day(f"## API\nThe timeout is {seconds} seconds\n")
        cli("memory", "watch", "--once")
        memory.evolve()
    said = "API\nThe timeout is 90 seconds"
    assert [(item.kind, item.text) for item in memory._records().items()] == [("note", said), ("fact", said)]
    assert cli.json("doctor")["counts"] == {}


def test_an_edit_leaves_a_fact_that_another_file_states(cli):
    memory = Guard().memory
    Path("MEMORY.md").write_text("## API\nThe timeout is 30 seconds\n")
    for seconds in (30, 60):
        write_day(f"## API\nThe timeout is {seconds} seconds\n")
        cli("memory", "watch", "--once")
        memory.evolve()
    assert [hit.source for hit in memory.search("30")] == ["MEMORY.md"]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs tzset")
@pytest.mark.parametrize(("zone", "hour"), [("", 1), (" CST", 1), (" UTC", 9), (" GMT+2", 7), (" UTC-05:00", 14)])
def test_a_headings_time_is_by_the_machines_clock(cli, zone, hour):
    write_day(f"## 09:15{zone} Backup\nIt ran well\n")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "XXX-8")
            time.tzset()
            cli("import", ".")
    finally:
        time.tzset()
    assert Guard().memory.search("backup")[0].at == datetime(2026, 1, 5, hour, 15, tzinfo=UTC)


def test_a_hit_on_a_note_keeps_its_fact_from_fading_and_the_two_are_listed_once(box, records):
    memory = box.guard.memory
    memory.add("Decision: the architecture uses Kafka", at=box.clock.now() - timedelta(days=10))
    memory.evolve()
    assert [each.item.kind for each in notes.alerts(notes.strengths(records))] == ["fact"]
    assert [hit.kind for hit in memory.search("kafka")] == ["note"]
    assert [each.band for each in notes.strengths(records)] == ["healthy", "healthy"]


def test_a_note_is_archived_and_restored_with_its_copy(cli):
    memory = Guard().memory
    note = memory.add(LESSON)
    memory.evolve()
    assert len(cli.json("memory", "archive", note.id)["archived"]) == 2
    assert texts(memory, "queue") == []
    assert len(cli.json("memory", "restore", note.id)["restored"]) == 2


def test_merging_into_an_archived_fact_hides_nothing(cli):
    memory = Guard().memory
    note = memory.add("Always pin the base image in a Dockerfile by its digest")
    memory.evolve()
    cli("memory", "archive", note.id)
    Path("MEMORY.md").write_text("# Memory\n- Pin the image in a Dockerfile by digest.\n")
    cli("import", "MEMORY.md")
    assert memory.evolve()["merged"] == 1
    assert memory.search("digest")


def test_a_superseded_hit_says_so_and_forgetting_its_fact_names_its_note(cli):
    guard = Guard()
    old = guard.memory.add("The timeout is 30 seconds")
    guard.memory.add("The timeout is 60 seconds")
    guard.memory.evolve()
    assert [(hit.text[-10:], hit.superseded) for hit in guard.memory.search("timeout")] == [
        ("60 seconds", False),
        ("30 seconds", True),
    ]
    assert memory_tools(guard)[0].invoke({"query": "timeout"}).count("superseded note") == 1
    assert cli("memory", "search", "timeout").out.count("superseded") == 1
    [pair] = cli.json("memory", "conflicts")["conflicts"]
    assert f"acc-guard forget {old.id}" in cli("forget", pair["older"]["id"]).err


def test_a_forgotten_fact_returns_when_it_is_added_again(box, records):
    memory = box.guard.memory
    memory.add(LESSON)
    memory.evolve()
    memory.forget(next(records.facts()).id)
    assert memory.evolve()["facts"] == 0
    memory.add(LESSON)
    assert memory.evolve()["facts"] == 1


def test_a_reopened_learning_is_remembered_again_and_its_id_is_no_topic(cli):
    Path(".learnings").mkdir()
    found = []
    for status in ("pending", "superseded", "pending"):
        Path(".learnings/LEARNINGS.md").write_text(
            f"## [LRN-20260105-001] best_practice\n\n**Priority**: high\n**Status**: {status}\n\n"
            "### Summary\nInvoices need a currency.\n\n### Suggested Action\nAlways ask the walrus.\n"
        )
        cli("upkeep")
        found.append(texts(Guard().memory, "walrus"))
    assert ["Invoices need a currency.\nAlways ask the walrus." in each for each in found] == [True, False, True]
    assert "lrn 2026" not in " ".join(found[0])


def test_forgetting_and_distilling_again_earns_nothing(box):
    guard, totals = box.guard, []
    for _ in range(2):
        note = guard.memory.add(LESSON)
        guard.memory.evolve()
        totals.append(earned(guard))
        guard.memory.forget(note.id)
    assert totals == [{"internalization": 3}] * 2


def test_another_agents_lesson_earns_nothing(box):
    worker, idle = Guard(box.store, agent="a"), Guard(box.store, agent="b")
    for _ in range(3):
        worker.record("wrong_currency", mitigation="Ask for the currency first.")
    for guard in (worker, idle):
        assert guard.memory.evolve()["draft_rules"] == 1
    assert (earned(worker), earned(idle)) == ({"internalization": 2, "creation": 4}, {})


def test_the_retriever_has_the_embeddings_of_the_current_task(box):
    class Alike(DeterministicFakeEmbedding):
        def _get_embedding(self, seed):
            return [1.0, 0.0]

    guard = Guard(box.store, embeddings=Alike(size=2))
    guard.memory.add("The puppy sleeps")
    with guard.task():
        assert len(MemoryRetriever().invoke("dog")) == 1


def test_c_sharp_is_not_c_plus_plus(box):
    for language in ("C#", "C++", "C"):
        box.guard.memory.add(f"Written in {language}")
    assert texts(box.guard.memory, "c#") == ["Written in C#"]
