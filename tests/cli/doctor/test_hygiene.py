"""What `doctor` finds among the records, and what it must not."""

import json
import os
from datetime import timedelta
from pathlib import Path

import pytest

from acc_guard import Guard
from acc_guard._cli.doctor import checkup
from acc_guard._memory import search, tables
from acc_guard._store.raw_files import KEPT_BACKUPS
from tests.cli.doctor.stores import STORE, at_rest, doctor, put, repaired, sql, stored
from tests.store.parts import heal

TIME = "2026-01-01T00:00:00.000000Z"


def own(kind, id_, agent="default", **fields):
    record = {"record": kind, "format": 1, "id": id_, "agent": agent, "updated": TIME, **fields}
    key = tables.of_agent(f"{kind}/", agent) + id_
    put(key, {"at": TIME, "text": f"Fact {id_}."} | record if kind == "fact" else record)
    return key


def read(key, name="records"):
    return json.loads(stored(name)[key])


@pytest.fixture
def note(cli):
    guard = Guard()
    heal(guard)
    return guard.memory.add("Deploy the billing service on Tuesdays.", tags=["deploy"])


def test_no_store_is_no_fault_and_none_is_made(cli):
    run = cli("doctor", "--fix")
    assert (run.code, "no store" in run.out, STORE.exists()) == (0, True, False)


def test_ordinary_use_gives_no_finding(cli, box, note):
    memory = Guard().memory
    others = [memory.add(f"Lesson {n}: the design of port {n} needs a retry.") for n in range(6)]
    put("pattern/later", {"record": "pattern", "format": 2, "id": 7})
    put("dream/1", {"record": "dream", "format": 1})
    for step in (
        lambda: memory.search("billing"),
        lambda: memory.add("Not yet in the index."),
        lambda: cli("upkeep"),
        lambda: memory.forget(others[0].id),
        lambda: heal(Guard()),
        lambda: box.clock.advance(timedelta(days=200)),
        lambda: cli("upkeep"),
        lambda: cli.send([record for record in cli.records() if record.get("id") and record["format"] == 1]),
    ):
        step()
        assert doctor(cli)["findings"] == []


def test_examining_changes_no_byte(cli, note):
    own("trace", "gone")
    at_rest()
    before = {path: path.read_bytes() for path in STORE.rglob("*.db")}
    assert doctor(cli)["counts"] == {"orphan_trace": 1}
    assert {path: path.read_bytes() for path in STORE.rglob("*.db")} == before


def test_bad_rows_are_mended_moved_or_removed_and_a_newer_one_is_left(cli, note):
    record = read(f"kept/{note.id}", "episodes")
    put(f"kept/{note.id}", record | {"tags": 5, "at": "2026-13-01T00:00:00Z"}, "episodes")
    put("kept/elsewhere", record | {"id": "moved", "text": "Another note."}, "episodes")
    put("rule/broken", '{"record":')
    put("pattern/later", newer := '{"record": "pattern", "format": 2}')
    assert cli("doctor").code == 1
    repaired(cli, "record_malformed", "record_misplaced", "record_unreadable")
    assert read(f"kept/{note.id}", "episodes")["text"] == note.text
    assert read("kept/moved", "episodes")["text"] == "Another note."
    assert ("rule/broken" in stored(), stored()["pattern/later"]) == (False, newer)


def test_duplicates_merge_and_what_cited_one_cites_the_other(cli, note):
    put("kept/z", read(f"kept/{note.id}", "episodes") | {"id": "z", "tags": ["ops"]}, "episodes")
    first, _ = own("fact", "a", text="Same.", sources=["z"]), own("fact", "b", text="Same.", sources=[note.id])
    rule, _ = own("fact", "c", sources=["b"]), own("trace", "z", accesses=4)
    repaired(cli, "duplicate_note", "duplicate_fact")
    merged = read(f"kept/{note.id}", "episodes")
    assert (merged["tags"], merged["repeats"], "kept/z" in stored("episodes")) == (["deploy", "ops"], 1, False)
    assert (read(first)["sources"], read(rule)["sources"]) == ([note.id], ["a"])
    assert read(tables.of_agent(tables.TRACES, "default") + note.id)["accesses"] == 4


def test_orphans(cli, note):
    cycle = next(key for key in stored("episodes") if "healing" in stored("episodes")[key]).removeprefix("episode/")
    fact = own("fact", "a", sources=["gone", cycle], conflicts=["went"], superseded_by="went")
    own("trace", "gone")
    trace = own("trace", "a", links=["gone", note.id])
    put("local/note/1", {"id": "gone"}, "episodes")
    sql("DELETE FROM Cache WHERE key LIKE 'pattern/%'")
    repaired(cli, "source_unkept", *(f"orphan_{x}" for x in ("trace", "link", "citation", "conflict", "marker", "fix")))
    assert [read(fact)[name] for name in ("sources", "conflicts", "superseded_by")] == [[cycle], [], None]
    assert (read(trace)["links"], f"kept/{cycle}" in stored("episodes")) == ([note.id], True)
    assert len(Guard().patterns()[0].fixes) == 1


def test_other_agents_are_examined_only_in_team_mode(cli, note):
    own("fact", "a", agent="other", text="Their secret plan.", sources=["gone"])
    own("fact", "b", agent="other", text="Their secret plan.", tags=5)
    assert (doctor(cli)["counts"], "secret" in cli("doctor").out) == ({"record_malformed": 1}, False)
    Path("acc-guard.toml").write_text("team_mode = true")
    repaired(cli, "record_malformed", "orphan_citation")


def test_an_index_that_missed_a_change(cli, note):
    Guard().memory.search("billing")
    search.rebuild(Guard().memory._records())
    sql("DROP TRIGGER Feed_update", name="episodes")
    sql("UPDATE Cache SET value = replace(value, 'billing', 'zebra')", name="episodes")
    repaired(cli, "index_stale")
    assert [hit.id for hit in Guard().memory.search("zebra")] == [note.id]


def test_a_damaged_index(cli, note):
    Guard().memory.search("billing")
    (STORE / "index/search.db").write_bytes(b"rubbish" * 1000)
    repaired(cli, "index_damaged")


def test_without_fts5(cli, note, monkeypatch):
    monkeypatch.setattr(checkup, "has_fts5", lambda: False)
    assert doctor(cli)["counts"] == {"fts5_missing": 1}


@pytest.mark.skipif(os.name != "posix", reason="modes")
def test_a_store_that_anyone_can_enter(cli, note):
    STORE.chmod(0o755)
    assert doctor(cli)["findings"] == []
    (STORE / "records").chmod(0o755)
    result = repaired(cli, "store_exposed")
    assert {path.stat().st_mode & 0o077 for path in Path(result["backup"]).rglob("*")} == {0}


@pytest.mark.parametrize("folder", ["tasks", "last-good"])
def test_the_hooks_tasks_and_the_copies_of_holds_are_kept_private_too(cli, note, folder):
    STORE.chmod(0o755)
    (STORE / folder).mkdir(exist_ok=True)
    (STORE / folder).chmod(0o755)
    repaired(cli, "store_exposed")


def test_a_row_that_was_put_right_meanwhile_is_not_removed(cli, note, monkeypatch):
    rule = cli.json("rules", "add", "Be brief.")["rule"]
    key, back_up = f"rule/{rule['id']}", checkup.back_up
    good = stored()[key]
    sql("UPDATE Cache SET value = '{' WHERE key = ?", key)

    def then_a_writer_comes(*arguments):
        backup = back_up(*arguments)
        sql("UPDATE Cache SET value = ? WHERE key = ?", good, key)
        return backup

    monkeypatch.setattr(checkup, "back_up", then_a_writer_comes)
    doctor(cli, "--fix")
    assert stored()[key] == good


def test_no_repair_without_a_backup(cli, note):
    put("rule/broken", "{")
    (STORE / "backups").write_text("in the way")
    cli("doctor", "--fix").refused("backup failed")
    assert stored()["rule/broken"] == "{"


def test_output_and_backups_are_bounded(cli, note):
    for n in range(30):
        own("trace", f"gone{n}")
    result = doctor(cli)
    assert (len(result["findings"]), result["counts"]) == (10, {"orphan_trace": 30})
    for _ in range(KEPT_BACKUPS + 2):
        put("rule/broken", "{")
        assert cli("doctor", "--fix").code == 0
    assert len(list(STORE.glob("backups/store-*"))) == KEPT_BACKUPS
