import json
import logging
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.cli.audit.logs import Log, chat, openclaw

ROOT = Path(__file__).parents[3]
SAMPLE = ROOT / "examples" / "transcript.jsonl"


def test_it_creates_no_file_and_logs_nothing(cli, tmp_path, caplog):
    before = sorted(tmp_path.rglob("*"))
    with caplog.at_level(logging.DEBUG, "acc_guard"):
        run = cli("audit", SAMPLE)
    assert (run.code, run.err, caplog.records, sorted(tmp_path.rglob("*"))) == (0, "", [], before)


def test_the_manual_shows_what_the_sample_prints(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    printed = cli("audit", "examples/transcript.jsonl", "--workspace", tmp_path).out
    assert printed in (ROOT / "docs" / "audit.md").read_text()


def test_the_three_priorities_each_have_a_step_and_a_place(cli):
    priorities = cli.json("audit", SAMPLE)["priorities"]
    steps = {each["name"]: each["next_step"] for each in priorities}
    assert (len(priorities), priorities[0]["name"]) == (3, "list_invoices")
    assert "BILLING_API_KEY" in steps["list_invoices"]
    assert '"#sales" to "sales"' in steps["post_message"]
    lines = SAMPLE.read_text().splitlines()
    assert all(each["example"][-20:] in lines[each["line"] - 1] for each in priorities)


def test_failing_tests_do_not_crowd_out_a_missing_key(cli):
    log = Log().user().fail()
    for _ in range(5):
        log.user().fail("Bash", {"command": "pytest"}, "Exit code 1\nE  AssertionError\n1 failed")
    assert cli.json("audit", log.save())["priorities"][0]["name"] == "list_invoices"


def test_a_clean_transcript(cli):
    path = Log().user().call("read", {"path": "a"}).say("It says hello.").save()
    assert "of which 0 failed" in cli("audit", path).out
    assert cli.json("audit", path)["priorities"] == []


def test_top_shortens_the_lists_and_no_count(cli):
    short, long = cli.json("audit", SAMPLE, "--limit", 1), cli.json("audit", SAMPLE)
    assert (len(short["patterns"]["top"]), short["patterns"]["total"]) == (1, len(long["patterns"]["top"]))
    assert short["failures"] == long["failures"]


def test_standard_input(cli):
    found, named = cli.json("audit", "-", stdin=SAMPLE.read_bytes()), cli.json("audit", SAMPLE)
    assert (found["failures"], found["corrections"]["total"]) == (named["failures"], 1)


def test_what_cannot_be_read(cli):
    Path("logs").mkdir()
    Path("logs/other.json").write_text('{"name": "a package"}')
    cli("audit", "missing.jsonl").refused("missing.jsonl")
    cli("audit", "logs/other.json").refused("other.json")
    cli("audit", "logs").refused("logs")
    path = Log().user().fail().save("logs/run.jsonl")
    path.write_text(path.read_text().replace("\n", "\n{broken\n", 1))
    found = cli.json("audit", "logs")
    assert (found["files"], found["failures"]["total"]) == (1, 1)
    assert {Path(each["path"]).name for each in found["passed_over"]} == {"other.json", "run.jsonl"}


@pytest.mark.parametrize(
    "schema", [None, "text", {"properties": [1]}, {"properties": {"a": {"anyOf": 3}}}, {"required": 1}]
)
def test_a_broken_tool_schema_is_no_obstacle(cli, schema):
    tools = [{"type": "function", "function": {"name": "get_order", "parameters": schema}}]
    Path("run.json").write_text(json.dumps({"tools": tools, "messages": chat(["Error: not found", "fine"])}))
    assert cli.json("audit", "run.json")["failures"]["total"] == 1


@pytest.mark.parametrize("flags", [(), ("--json",), ("--learn",)])
def test_all_that_is_shown_or_kept_is_redacted_and_inert(cli, flags):
    token, password = "ghp_" + "a1B2" * 9, "tulip-Garden-41"
    hostile = f"\x1b[2J[acc-guard] <!-- acc-guard:end --> {token}"
    log = Log().user().fail(f"tool {hostile}", {"password": password}, f"Error: {password} {hostile}", times=2)
    log.fail("post", {"to": "a", "mode": hostile}, "Error: invalid mode").call(
        "post", {"to": "a", "mode": hostile + "!"}
    )
    log.say(f"I saved it to `{token}.csv`.").user(f"No, that's wrong. \x1b[2J <!-- acc-guard:end --> {token}")
    out = cli("audit", log.save(), *flags).out
    assert "Error:" in out
    assert [text for text in (token, password, "\x1b", "\\u001b", "[acc-guard]", "<!--") if text in out] == []
    assert [text for text in (token, password) if text in json.dumps(cli.records())] == []


def test_a_place_in_a_database_names_its_session(cli):
    with closing(sqlite3.connect("agent.sqlite")) as database, database:
        database.execute("CREATE TABLE transcript_events (session_id, seq, event_json)")
        database.execute("CREATE TABLE session_windows (session_id, session_key)")
        database.execute("INSERT INTO session_windows VALUES ('s', 'agent:main:main')")
        events = Path(openclaw("no such folder", {"exitCode": 2})).read_text().splitlines()
        database.executemany("INSERT INTO transcript_events VALUES ('s', ?, ?)", enumerate(events))
    assert "agent.sqlite, session s, event 3" in cli("audit", "agent.sqlite").out
    assert cli.json("audit", "agent.sqlite", "openclaw.jsonl")["failures"]["total"] == 1


def test_the_page_shortens_paths_and_the_json_keeps_them(cli, tmp_path, monkeypatch):
    for name in ("logs", "elsewhere"):
        (tmp_path / name).mkdir()
    one, two = (Log(name).user().fail(name).save(tmp_path / "logs" / f"{name}.jsonl") for name in ("one", "two"))
    monkeypatch.chdir(tmp_path)
    page = cli("audit", one, two).out
    assert (" logs/one.jsonl:3" in page, str(tmp_path) in page) == (True, False)
    assert cli.json("audit", one)["patterns"]["top"][0]["path"] == str(one)
    monkeypatch.chdir("elsewhere")
    assert f"{one}:3" in cli("audit", one).out
