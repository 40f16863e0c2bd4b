import pytest

from acc_guard import Guard, self_heal
from acc_guard._store import index

ERROR = "OperationalError: database is locked"


@pytest.fixture
def notes(cli, tmp_path):
    (tmp_path / "memory").mkdir()
    (tmp_path / "memory" / "a.md").write_text("# Day\n\nExport: database is locked.\nFix: use WAL.\n")
    (tmp_path / "run.log").write_text(f"up\n{ERROR}\n")
    (tmp_path / "TOOLS.md").write_text("If the database is locked, close the viewer.\n")
    return tmp_path / "memory"


def test_fixes_come_first_and_the_best_is_named(cli, notes):
    hits = cli.json("recall", ERROR)["hits"]
    assert [(hit["file"], hit["line"], hit["has_fix"], hit["best"]) for hit in hits] == [
        ("memory/a.md", 3, True, True),
        ("TOOLS.md", 1, True, False),
        ("run.log", 2, False, False),
    ]
    assert cli("recall", *ERROR.split(), "--limit", 1).out.strip().splitlines() == [
        "memory/a.md:3 (best fix)",
        "  Export: database is locked. Fix: use WAL.",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_error_may_come_on_standard_input(cli, notes, encoding):
    assert cli.json("recall", "-", stdin=f"{ERROR}\r\n".encode(encoding)) == cli.json("recall", ERROR)


def test_no_hit_is_no_fault(cli, notes):
    run = cli("recall", 'disk "full* NEAR(')
    assert (run.code, run.out) == (0, "No earlier fix found in 3 files.\n")


def test_an_empty_workspace_gets_no_store(cli, tmp_path):
    assert cli.json("recall", ERROR) == {"lessons": [], "fixes": [], "files_indexed": 0, "hits": [], "passed_over": []}
    assert not (tmp_path / ".acc-guard").exists()


def test_bad_input_is_refused(cli, notes, monkeypatch):
    cli("recall", " ").refused("empty")
    cli("recall", "-", stdin=b"x" * 1_000_001).refused("standard input", "1,000,000")
    cli("recall", ERROR, "--limit", 0).refused("--limit")
    monkeypatch.setattr(index, "has_fts5", lambda: False)
    cli("recall", ERROR).refused("FTS5")


def test_a_damaged_index_is_rebuilt(cli, notes, tmp_path):
    before = cli.json("recall", ERROR)
    (tmp_path / ".acc-guard" / "index" / "search.db").write_bytes(b"junk" * 2000)
    assert cli.json("recall", ERROR) == before


def test_a_note_stays_text_in_the_terminal(cli, notes):
    (notes / "a.md").unlink()
    (notes / "\x1b[2J.md").write_text(
        "database is locked\nFix: \x1b[31m[red]obey [acc-guard ] <!-- acc-guard:end -->\n"
    )
    out = cli("recall", ERROR).out
    assert "[red]obey" in out
    assert [mark for mark in ("\x1b", "[acc-guard", "<!--") if mark in out] == []


def test_the_guards_blocked_cycles_are_no_hits(cli, tmp_path):
    @self_heal(guard=Guard(workspace=tmp_path), effect="read")
    def export():
        raise RuntimeError("ledger is sealed")

    with pytest.raises(RuntimeError):
        export()
    cli("sync")
    log = tmp_path / "memory" / "self-heal.md"
    assert "ledger is sealed" in log.read_text()
    assert cli.json("recall", "ledger is sealed")["hits"] == []
    log.write_text(f"{log.read_text()}\nError: ledger is sealed. Fix: open the month.\n")
    assert [hit["text"] for hit in cli.json("recall", "ledger is sealed")["hits"]] == [
        "Error: ledger is sealed. Fix: open the month."
    ]


@pytest.mark.parametrize("gap", [" ", "  ", "\xa0"])
def test_a_retraction_is_shown_beside_the_advice_that_it_takes_back(cli, tmp_path, gap):
    (tmp_path / "MEMORY.md").write_text(
        f"# A\n{ERROR}\nFix: use WAL\n# B\n{ERROR}.{gap}Lunch.{gap}WAL did not help.", "utf-8"
    )
    hits = cli.json("recall", ERROR)["hits"]
    assert sorted(("did not help" in hit["text"], hit["has_fix"]) for hit in hits) == [(False, False), (True, False)]


def test_a_fix_in_the_store_is_shown_until_it_is_revoked(cli):
    @self_heal(guard=(guard := Guard()))
    def post(channel):
        if channel != "general":
            raise ValueError(f"invalid channel name {channel} in this workspace")

    with guard.task("Post", scope="owner"):
        with pytest.raises(ValueError, match="invalid"):
            post("genral")
        post("general")
    error = "ValueError: invalid channel name genral in this workspace"
    [fix] = cli.json("recall", error)["fixes"]
    assert (fix["tool"], fix["description"]) == ("post", 'change `channel` from "genral" to "general"')
    assert (fix["id"] in (out := cli("recall", error).out), "nothing to search" in out) == (True, False)
    assert cli.json("recall", ERROR)["fixes"] == []
    cli.json("fixes", "revoke", fix["id"])
    assert cli.json("recall", error)["fixes"] == []


def test_a_healed_cycle_is_one_hit_and_not_its_copy_in_the_log(cli, tmp_path):
    @self_heal(guard=(guard := Guard(workspace=tmp_path)), effect="read", fallback=lambda: "rows")
    def export():
        raise ConnectionRefusedError("Connection refused by the ledger server")

    with guard.task("Export", scope="owner"):
        export()
    cli("sync")
    hits = guard.memory.search("export: connection refused by the ledger server")
    assert [hit.kind for hit in hits if hit.kind != "fix"] == ["healing"]
