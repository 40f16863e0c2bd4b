"""export and import."""

import json
import os
import stat
import tracemalloc
from pathlib import Path

import pytest

from acc_guard import Fix, Guard, self_heal
from acc_guard._cli.commands.transfer import MAX_DEPTH, MAX_LINE
from tests.cli.tamper import overwrite
from tests.cli.tools import Tools

NONE = dict.fromkeys(
    ("patterns", "fixes", "instructions", "rules", "problems", "episodes", "deliveries", "totals", "turns", "cues"), 0
)
NONE |= dict.fromkeys(("facts", "traces", "growth"), 0)
ALL = {**NONE, "patterns": 4, "fixes": 2, "episodes": 7}
SECRET = "ghp_" + "a1B2" * 9
LATER = "2999-01-01T00:00:00Z"
COPY = ("--store", "copy")


def test_a_round_trip_through_pipes_keeps_every_byte(cli, tools):
    tools.fail("查询", "连接被拒绝\u2028 ☃")
    tools.guard.record("forgot the tests", context="release", mitigation="Run them.")
    overwrite(cli.record("pattern", "get_orders") | {"category": "new_class", "notebook": {"z": [1.5, None], "a": "é"}})
    overwrite(cli.record("fix", "read_notes") | {"format": 2, "changes": "in another shape"})
    first = cli.process("export").stdout
    assert '"notebook":{"z":[1.5,null],"a":"é"}'.encode() in first
    assert b"in another shape" in first
    assert cli.process("import", "-", *COPY, input=first).returncode == 0
    assert cli.process("export", "-", *COPY).stdout == first


def test_real_errors_and_their_advice_survive_redaction_on_the_way_in(cli):
    tools = Tools(Guard())
    rows = (Path(__file__).parents[1] / "failures/data/errors.jsonl").read_text(encoding="utf-8").splitlines()
    for number, row in enumerate(rows):
        tools.fail(f"tool{number}", json.loads(row)["text"])
    records = cli.records()
    assert len(records) >= 2 * len(rows)
    cli.send(records, *COPY)
    assert cli.records(*COPY) == records


def test_declared_fixes_and_fallbacks_survive_a_round_trip(cli):
    guard = Guard()

    @self_heal(guard=guard, effect="read", fixes=[Fix.set("password", "hunter2hunter2", when="login")])
    def search(password: str = ""):
        if not password:
            raise ValueError("Missing required parameter for login")

    @self_heal(guard=guard, fallback=lambda: "mirror")
    def get_token():
        raise RuntimeError("HTTP 503 Service Unavailable")

    assert (search(), get_token()) == (None, "mirror")
    assert cli.json("fixes")["total"] == 2
    cli.send(cli.records(), *COPY)
    assert cli("export", *COPY).out == cli("export").out


def test_json_summaries_and_a_second_import(cli, tools):
    assert cli.json("export", "all.jsonl") == {"file": str(Path.cwd() / "all.jsonl"), **ALL}
    fresh = {"dry_run": False, "redacted": 0, "added": ALL, "merged": NONE, "unchanged": NONE, "skipped": NONE}
    fresh |= {
        "files": [{"path": "all.jsonl", "kind": "export"}],
        "passed_over": [],
        "exp": 0,
        "mining_resumes_after": None,
    }
    assert cli.json("import", "all.jsonl", "--dry-run", *COPY) == fresh | {"dry_run": True}
    assert not Path("copy").exists()
    assert cli.json("import", "all.jsonl", *COPY) == fresh
    assert cli.json("import", "all.jsonl", *COPY) == fresh | {"added": NONE, "unchanged": ALL}
    assert Tools(Guard("copy")).read_notes(file_path="a") == "notes in a"


@pytest.mark.skipif(os.name != "posix", reason="file modes and links")
def test_an_exported_file_is_private_and_a_link_to_it_stays(cli, tools):
    Path("old").write_text("old")
    Path("link").symlink_to("old")
    assert "4 patterns, 2 fixes and 7 episodes" in cli("export", "link").out
    assert Path("old").read_text() == cli("export").out
    assert stat.S_IMODE(Path("old").stat().st_mode) == 0o600


def test_a_failed_export_leaves_the_old_file(cli, tools):
    Path("broken/episodes").mkdir(parents=True)
    Path("broken/episodes/cache.db").write_text("not a database" * 100)
    cli.send([cli.record("fix", "read_notes")], "--store", "broken")
    Path("out").mkdir()
    Path("out/backup").write_text("old")
    cli("export", "out/backup", "--store", "broken").refused("cache.db")
    assert cli.json("export", "out/backup", "--store", "mistyped") == {"file": None, **NONE}
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"backup": "old"}


@pytest.mark.parametrize("path", ["missing/out.jsonl", ".acc-guard", ".acc-guard/records/cache.db"])
def test_export_names_a_file_that_it_cannot_write(cli, tools, path):
    cli("export", path).refused(Path(path))
    assert len(cli.records()) == 13


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \t\n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "counts with a point": lambda text: text.replace('"count": 3,', '"count": 3.0,').encode(),
    "joined files": lambda text: text.encode("utf-8-sig") * 2,
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_reads_the_same_however_it_was_saved(cli, tools, save):
    tools.fail("查询", "连接被拒绝\u2028 ☃")
    records = cli.records()
    Path("saved").write_bytes(save("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)))
    assert cli("import", "saved", *COPY).code == 0
    assert cli.records(*COPY) == records


def _with(text):
    return lambda record: (json.dumps(record)[:-1] + f", {text}}}").encode("latin-1")


def _changed(**fields):
    return lambda record: json.dumps(record | fields).encode()


BAD = {
    "not JSON": lambda record: json.dumps(record)[:-9].encode(),
    "NaN": _with('"x": NaN'),
    "infinite": _with('"x": 1e999'),
    "same field twice": _with('"count": 0'),
    "not UTF-8": _with('"x": "caf\xe9"'),
    f"more than {MAX_DEPTH} levels": _with(f'"x": {"[" * MAX_DEPTH}{"]" * MAX_DEPTH}'),
    "levels deep": _with(f'"x": {"[" * 100_000}'),
    f"longer than {MAX_LINE:,}": _changed(example="x" * 2 * MAX_LINE),
    "count: must be at least 0": _changed(count=-1),
    "count: must be of type integer": _changed(count=SECRET),
    "cannot be read": _changed(last_seen="2026-13-01T00:00:00Z"),
    "does not match the pattern's tool": _changed(tool="another"),
    "id: must be": _changed(format=2, id="../x"),
    "newer acc-guard": _changed(record="novelty"),
    "not an acc-guard export": lambda record: b"[]",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_line_imports_nothing(cli, tools, cause):
    good = cli("export").out.encode()
    Path("bad.jsonl").write_bytes(good + b"\n" + BAD[cause](cli.record("pattern", "get_orders")) + b"\n" + good)
    run = cli("import", "bad.jsonl", *COPY)
    run.refused("bad.jsonl: line 15: ", cause)
    assert SECRET not in run.err
    assert not Path("copy").exists()


@pytest.mark.parametrize("content", [b"# Errors\n", b'{\n  "patterns": {}\n}', b'{"role": "user"}', b"\x89PNG\xff\0"])
def test_another_kind_of_file_is_called_that(cli, content):
    cli("import", "-", stdin=content).refused("standard input: line 1", "not an acc-guard export")


@pytest.mark.parametrize("path", ["missing.jsonl", "."])
def test_an_unreadable_file_is_named(cli, path):
    cli("import", path).refused(f"error: {path}: ")


def test_memory_does_not_grow_with_the_file(cli, tools):
    episode = cli.record("episode", "get_orders") | {"task": "t" * 100_000}
    Path("big").write_text("".join(json.dumps(episode | {"id": f"e{number}"}) + "\n" for number in range(200)))
    cli.send([episode], "--dry-run")  # Loads the modules, which are not what is measured.
    tracemalloc.start()
    try:
        assert cli.json("import", "big", *COPY)["added"]["episodes"] == 200
        assert tracemalloc.get_traced_memory()[1] < Path("big").stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_an_old_export_lowers_no_count_and_undoes_no_decision(cli, tools):
    old = cli.records()
    Tools(Guard()).work()
    cli("fixes", "revoke", cli.id("fix", "read_notes"))
    cli("fixes", "approve", cli.id("fix", "post_message"))
    now = cli.records()
    assert cli.send(old).code == 0
    assert cli.records() == now


def test_a_later_export_merges_field_by_field_and_once(cli, tools):
    cli("fixes", "revoke", cli.id("fix", "read_notes"))
    pattern, fix = cli.record("pattern", "get_orders") | {"ours": 1}, cli.record("fix", "read_notes")
    overwrite(pattern)
    news = {"count": 9, "last_seen": LATER, "contexts": ["night run"], "theirs": 2}
    theirs = [
        {name: value for name, value in pattern.items() if name != "ours"} | news | {"healed": 0, "first_seen": LATER},
        fix | {"revoked": False, "approved": True, "wins": 0, "losses": 4, "updated": LATER},
    ]
    for outcome in ("merged", "unchanged"):
        assert json.loads(cli.send(theirs, "--json").out)[outcome] == {
            **NONE,
            "patterns": 1,
            "fixes": 1,
            "episodes": 0,
        }
        assert cli.record("pattern", "get_orders") == pattern | news
        assert cli.record("fix", "read_notes") == fix | {"losses": 4, "updated": LATER}


def test_a_revocation_travels_and_an_approval_of_other_parameters_does_not(cli, tools):
    old = {"updated": "2000-01-01T00:00:00Z"}
    revoked = cli.record("fix", "read_notes") | old | {"revoked": True}
    approved = cli.record("fix", "post_message") | old | {"approved": True, "parameters": {"channel": "integer"}}
    cli.send([revoked, approved])
    assert [fix["status"] for fix in cli.json("fixes")["fixes"]] == ["hint", "revoked"]


def test_what_cannot_be_merged_is_left_with_a_warning(cli, tools):
    newer, fix = cli.record("pattern", "get_orders"), cli.record("fix", "post_message")
    overwrite(newer | {"format": 2})
    before = cli.records()
    run = cli.send(
        [
            newer | {"count": 99},
            cli.record("pattern", "read_notes") | {"format": 2, "count": 0},
            fix | {"approved": True, "updated": LATER, "changes": [fix["changes"][0] | {"value": "random"}]},
        ],
        "--json",
    )
    assert json.loads(run.out)["skipped"] == {**NONE, "patterns": 2, "fixes": 1}
    assert [f"line {number}" in line for number, line in enumerate(run.err.splitlines(), 1)] == [True] * 3
    assert cli.records() == before


def test_secrets_in_an_edited_file_never_reach_the_store(cli, tools):
    fix = cli.record("fix", "post_message") | {"approved": True, "parameters": {"password": "string"}}
    edited = [
        cli.record("pattern", "get_orders") | {"contexts": [f"with {SECRET}"], "own": {"api_key": "hunter2"}},
        cli.record("episode", "get_orders") | {"attempts": [{"action": "call", "detail": SECRET, "ok": False}]},
        fix | {"changes": [{"op": "set", "name": "password", "value": "hunter2"}]},
    ]
    assert json.loads(cli.send(edited, "--json", *COPY).out)["redacted"] == 3
    stored = b"".join(path.read_bytes() for path in Path("copy").rglob("cache.db*"))
    assert (b"with [REDACTED]" in stored, SECRET.encode() in stored, b"hunter2" in stored) == (True, False, False)
    [shown] = cli.json("fixes", *COPY)["fixes"]
    assert (shown["status"], shown["approvable"]) == ("hint", False)
    assert cli.records(*COPY)[0]["parameters"] == {"password": "string"}
    assert json.loads(cli.send(edited, "--json", *COPY).out)["unchanged"] == {
        **NONE,
        "patterns": 1,
        "fixes": 1,
        "episodes": 1,
    }


def test_an_export_can_be_searched_for_words_of_any_script(cli):
    text = "部署 in Zürich, C:\\u00e9"
    cli.json("memory", "add", text)
    assert "部署 in Zürich" in cli("export").out
    assert text in [record.get("text") for record in cli.records()]
