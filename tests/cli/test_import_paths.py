"""import: which files it finds, how it tells their kind, and what it refuses."""

import json
import os
from pathlib import Path

import pytest

from acc_guard import Guard
from acc_guard._cli import wording
from acc_guard._workspace.importing import MAX_BYTES
from tests.cli.imported import entry, outcomes, write

FILES = {
    "learnings": (".learnings/ERRORS.md", entry(priority="critical", Suggested_Fix="Clear the cache.")),
    "state": ("memory/acc-state.json", json.dumps({"version": "2.0", "activePatterns": {"late": {"count": 1}}})),
    "events": ("memory/brain-events.jsonl", '{"ts":"2026-06-01T10:00:00Z","type":"acc","event":"analysis"}\n'),
    "notebook": ("memory/error-notebook.md", "# Error notebook\n### Problem 001: Late\n**Status**: ✅ Fixed\n"),
    "write-backs": ("memory/self-heal.md", "## Self-heal: 2026-06-01 07:45 post\n- Final: blocked\n"),
}


@pytest.fixture
def old(cli):
    for name, text in FILES.values():
        write(f"old/{name}", text)
    return Path("old")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_workspace_is_searched_in_the_known_places_only(cli, old):
    write("old/skills/mail/.learnings/archive/may.md", entry("ERR-20260501-001"))
    for name in ("project/.learnings/ERRORS.md", "ERRORS.md"):
        write(old / name, entry("ERR-20260502-001"))
    for name in (
        "MEMORY.md",
        "memory/2026-06-01.md",
        "memory/2026-06-02.md",
        ".learnings/README.md",
        ".learnings/a.png",
    ):
        write(old / name, "Words.\n")
    before, result = contents(old), cli.json("import", old)
    read = {Path(file["path"]).relative_to(old).as_posix(): file["kind"] for file in result["files"]}
    assert read == {name: kind for kind, (name, _) in FILES.items()} | {
        "skills/mail/.learnings/archive/may.md": "learnings",
        "MEMORY.md": "long-term-memory",
        "memory/2026-06-01.md": "notes",
        "memory/2026-06-02.md": "notes",
    }
    assert sorted(Path(skip["path"]).name for skip in result["passed_over"]) == [
        "README.md",
        "a.png",
    ]
    assert "Clear the cache." in Guard().briefing()
    assert {outcome.split()[0] for outcome in outcomes(cli.json("import", old))} == {"unchanged"}
    assert contents(old) == before


def test_a_dry_run_counts_the_same_and_creates_nothing(cli, old):
    before, dry = set(Path().rglob("*")), cli.json("import", old, "--dry-run")
    assert set(Path().rglob("*")) == before
    assert dry == cli.json("import", old) | {"dry_run": True}


def test_one_broken_file_stops_them_all(cli, old):
    write("old/memory/self-heal.md", "## Self-heal: 2026-06-01 07:45 post\n- Signa")
    cli("import", old).refused("self-heal.md: line 1", "nothing was imported")
    assert not Path(".acc-guard").exists()


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("name", ["x.txt", "ERRORS.md", "acc-state.json", "self-heal.md"])
def test_content_outranks_the_name(cli, kind, name):
    assert cli.json("import", write(name, FILES[kind][1]))["files"] == [{"path": name, "kind": kind}]


def test_the_name_tells_where_the_content_cannot(cli):
    assert "holds no records" in cli("import", write("ERRORS.md", "Nothing yet.\n")).out
    cli("import", write("other.md", "Nothing yet.\n")).refused("other.md: line 1", "nor is it a .learnings file")


def test_a_copy_of_the_folder_needs_no_name_and_its_notes_import_one_by_one(cli):
    write("backup/ERRORS.md", entry())
    note = write("backup/outage.md", "# Outage\nIt fell.\n")
    assert outcomes(cli.json("import", "backup")) == {"added patterns": 1, "added episodes": 1}
    assert outcomes(cli.json("import", note)) == {"unchanged episodes": 1}


def test_a_file_past_the_limit_or_with_nul_bytes_is_refused(cli):
    cli("import", "-", stdin=b"x" * (MAX_BYTES + 1)).refused(f"larger than {MAX_BYTES:,} bytes")
    cli("import", write("ERRORS.md", entry().encode() + entry().encode("utf-16"))).refused(
        "line 12", "mixes UTF-8 and UTF-16"
    )


@pytest.mark.skipif(os.name != "posix", reason="pipes and links")
def test_a_pipe_or_a_loop_in_the_folder_is_passed_over(cli):
    write(".learnings/ERRORS.md", entry())
    os.mkfifo(".learnings/pipe.md")
    Path(".learnings/loop").symlink_to(".")
    Path(".learnings/same.md").symlink_to("ERRORS.md")
    result = cli.json("import", ".")
    assert (outcomes(result), [skip["reason"] for skip in result["passed_over"]]) == (
        {"added patterns": 1},
        ["not a regular file"] * 2,
    )


def test_the_screen_names_files_and_skips_and_stays_short(cli):
    out = cli("import", write("ERRORS.md", entry() * 33)).out
    for line in (
        "ERRORS.md (learnings)",
        "ERRORS.md: line 12: a copy of the entry at line 1",
        "22 more; see --json",
    ):
        assert line in out


def test_a_workspace_that_sync_has_written_adds_nothing_to_its_own_store(cli, tools):
    cli.json("import", write(*FILES["learnings"]))
    cli.json("event", "deployed")
    cli.json("sync")
    before, result = cli.records(), cli.json("import", ".")
    assert {file["kind"] for file in result["files"]} == set(FILES)
    assert ({outcome.split()[0] for outcome in outcomes(result)}, cli.records()) == ({"unchanged"}, before)


def test_a_dry_run_of_many_files_is_told_in_short(cli, tmp_path):
    (memory := tmp_path / "memory").mkdir()
    for day in range(1, 6):
        (memory / f"2026-03-0{day}.md").write_text(f"- Invoice {day} went to the wrong address.\n")
    (memory / "2026-03-06.md").write_text("<!-- later -->\n")
    skipped, *lines = [" ".join(line.split()) for line in cli("import", "--dry-run").out.splitlines()]
    assert skipped == "Passed over memory/2026-03-06.md: line 1: a comment"
    assert lines[0] == "Read 6 files (6 notes), which --json lists"
    assert lines[1].startswith("Would add 5 episodes")


def test_totals_are_counted_in_sets():
    counts = {"patterns": 1, "fixes": 0, "episodes": 2, "totals": 1}
    assert wording.record_counts(counts) == "1 pattern, 2 episodes and 1 set of totals"
