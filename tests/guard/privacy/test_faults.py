"""What protects a call holds while the settings are broken or the store is damaged."""

import gc
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from acc_guard import Blocked, Guard, self_heal
from tests.cli.conftest import cli  # noqa: F401
from tests.integrations.claude_sessions import Session

STORE, SETTINGS = Path(".acc-guard"), Path("acc-guard.toml")
RECORDS = STORE / "records" / "cache.db"
DROP, LIST = {"command": "dropdb prod"}, {"command": "ls"}


@pytest.fixture(name="run")
def command_line(request):
    return request.getfixturevalue("cli")


@pytest.fixture
def session(run, tmp_path):
    return Session(run, tmp_path)


def add_rule(run, text="dropdb"):
    return run.json("rules", "add", f"No {text}.", "--block", "--tool", "Bash", "--contains", text)["rule"]["id"]


def runs(command):
    """In a new guard, which knows only what is on the disk."""
    try:
        return self_heal(lambda command: True, name="Bash", guard=Guard())(command)
    except Blocked:
        return False
    finally:
        gc.collect()  # A guard closes its files when it is dropped.


def sql(statement):
    with closing(sqlite3.connect(RECORDS, isolation_level=None)) as connection:
        connection.execute(statement)


def overwrite(file=RECORDS):
    with file.open("r+b") as opened:
        opened.write(b"\0" * 100)


DAMAGES = {
    "header": overwrite,
    "cut": lambda: RECORDS.write_bytes(RECORDS.read_bytes()[:5000]),
    "emptied": lambda: RECORDS.write_bytes(b""),
    "gone": lambda: shutil.rmtree(RECORDS.parent),
    "no JSON": lambda: sql("UPDATE Cache SET value = '{' WHERE key LIKE 'rule/%'"),
    "no rule": lambda: sql("UPDATE Cache SET value = json_set(value, '$.condition', 5) WHERE key LIKE 'rule/%'"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_store_lifts_no_block_and_revives_no_rule(run, session, damage):
    add_rule(run)
    run.json("forget", add_rule(run, "vacuumdb"))
    DAMAGES[damage]()
    for _ in range(2):
        assert (session.denies(DROP), session.denies({"command": "vacuumdb"})) == (True, False)
        assert (runs("dropdb prod"), runs("vacuumdb")) == (False, True)
        session.send("UserPromptSubmit", prompt="Go on.")


def test_a_locked_store_lifts_no_block(run, session):
    add_rule(run)
    SETTINGS.write_text("[storage]\ntimeout_seconds = 0.1\n")
    with closing(sqlite3.connect(RECORDS, isolation_level=None)) as connection:
        connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        assert (session.denies(DROP), runs("dropdb prod"), runs("ls")) == (True, False, True)


@pytest.mark.parametrize("is_read_first", [True, False])
@pytest.mark.parametrize("damage", ["header", "emptied", "no JSON", "no rule"])
def test_a_rule_outlives_the_repair_and_can_then_be_removed(run, damage, is_read_first):
    id_ = add_rule(run)
    DAMAGES[damage]()
    if is_read_first:
        assert not runs("dropdb prod")
    run("doctor", "--fix")
    assert not runs("dropdb prod")
    assert [rule["id"] for rule in run.json("rules")["rules"]] == [id_]
    run.json("forget", id_)
    overwrite()
    assert runs("dropdb prod")


def test_an_imported_rule_has_a_copy_too(run):
    add_rule(run)
    exported = run("export").out
    shutil.rmtree(STORE)
    assert run("import", "-", stdin=exported.encode()).code == 0
    overwrite()
    assert (runs("dropdb prod"), runs("createdb new")) == (False, True)


@pytest.mark.parametrize("damage", ["header", "no JSON"])
def test_a_call_is_refused_with_the_cause_where_no_good_rule_is_known(run, session, damage):
    add_rule(run)
    shutil.rmtree(STORE / "last-good")
    DAMAGES[damage]()
    assert "acc-guard doctor" in session.before(DROP)["permissionDecisionReason"]
    assert (runs("dropdb prod"), runs("ls"), session.denies(LIST)) == (False, True, False)
    assert "No good copy" in run("status").err


def test_a_damaged_copy_of_the_rules_of_a_destroyed_store_lifts_no_block(run):
    add_rule(run)
    for file in (RECORDS, STORE / "last-good" / "rules.json"):
        file.write_bytes(b"nonsense" * 512)
    assert (runs("dropdb prod"), runs("ls")) == (False, True)


LEDGER = STORE / "writes" / "cache.db"
LEDGER_DAMAGES = {"header": lambda: overwrite(LEDGER), "emptied": lambda: LEDGER.write_bytes(b"")}


@pytest.mark.parametrize("damage", LEDGER_DAMAGES)
@pytest.mark.parametrize("is_settled", [False, True])
def test_a_damaged_ledger_ends_no_hold_and_revives_none(run, damage, is_settled):
    sent = []

    def send_refund(order_id):
        sent.append(order_id)
        raise TimeoutError("no answer")

    def try_it(order_id):
        with (guard := Guard()).task(id="ticket"), suppress(TimeoutError, Blocked):
            self_heal(send_refund, guard=guard)(order_id)

    try_it("A-17")
    if is_settled:
        run.json("writes", "settle", run.json("writes")["writes"][0]["id"], "--not-happened")
    gc.collect()
    LEDGER_DAMAGES[damage]()
    for order_id in ("A-17", "B-18", "B-18"):
        try_it(order_id)
    assert sent == ["A-17"] * (1 + is_settled) + ["B-18"]


@pytest.mark.parametrize("damage", LEDGER_DAMAGES)
def test_a_hold_in_a_hook_outlives_the_ledger_and_still_ends(session, damage):
    refund = {"command": "curl -X POST https://bank.example/refunds -d order=A17"}
    session.before(refund)
    session.fails(refund, "curl: (28) Operation timed out after 1001 milliseconds with 0 bytes received")
    gc.collect()
    LEDGER_DAMAGES[damage]()
    session.send("UserPromptSubmit", prompt="Go on.")
    assert session.asks(refund)
    session.runs({"command": "curl https://bank.example/refunds?order=A17"}, response="[]")
    assert "permissionDecision" not in session.before(refund)


def test_status_names_a_broken_policy(run):
    SETTINGS.write_text('[openclaw]\ndelivery_policy = "out.json"\n')
    Path("out.json").write_text("{,")
    assert "out.json" in run("status").err


def test_a_damaged_store_that_never_had_a_rule_refuses_nothing(run, session):
    run.json("log", "--pattern", "slow start")
    overwrite()
    assert (session.denies(DROP), runs("dropdb prod")) == (False, True)


@pytest.mark.parametrize("text", ["[recovery]\nmax_retrys = 2\n", "[tools.wipe\n", "\0\0\0", '[tool.wipe]\na = "b"\n'])
def test_broken_settings_keep_rules_approval_and_keys(run, session, text):
    add_rule(run)
    SETTINGS.write_text('[tools.wipe]\neffect = "destructive"\n[tools.mcp__bank__pay]\nkey = "invoice"\n')
    session.runs({"invoice": "A"}, "mcp__bank__pay")
    SETTINGS.write_text(text)
    session.id = "s2"
    assert (session.denies(DROP), session.denies(LIST), session.asks({}, "wipe")) == (True, False, True)
    assert session.denies({"invoice": "A"}, "mcp__bank__pay")


def test_a_declaration_that_was_removed_does_not_come_back(session):
    for text in ('[tools.wipe]\neffect = "destructive"\n', "[recovery]\nmax_retries = 2\n", "[recovery\n"):
        SETTINGS.write_text(text)
        session.before(LIST)
    assert session.before({}, "wipe") == {}


def test_a_sound_declaration_in_a_broken_file_applies(session):
    SETTINGS.write_text('[recovery]\nmax_retrys = 2\n[tools.wipe]\neffect = "destructive"\n')
    assert session.asks({}, "wipe")


@pytest.mark.parametrize("line", ['effect = "destrucive"', "effect = destructive"])
def test_a_tool_whose_declaration_was_never_read_is_refused(session, line):
    SETTINGS.write_text(f"[tools.wipe]\n{line}\n[tools.get_page]\n{line}\n")
    assert "acc-guard.toml" in session.before({}, "wipe")["permissionDecisionReason"]
    assert (session.denies({}, "get_page"), session.denies({"file_path": str(SETTINGS)}, "Edit")) == (False, False)


def test_a_wrong_variable_lifts_no_block(run, session, monkeypatch):
    add_rule(run)
    monkeypatch.setenv("ACC_GUARD_RECOVERY_MAX_RETRIES", "many")
    reply = session.before(DROP)
    assert (reply["permissionDecision"], "ACC_GUARD_RECOVERY_MAX_RETRIES" in reply["systemMessage"]) == ("deny", True)


@pytest.mark.parametrize(
    "store",
    [
        "redis://:hunter2x@:no/port",
        "ftp://app:hunter2x@files",
        "notes",
        "notes/store",
        "$URL",
        "old-notes",
        "old-notes/a",
    ],
)
def test_only_reads_run_while_the_named_store_is_unusable(run, session, monkeypatch, store):
    add_rule(run, "secrets.txt")
    Path("notes").write_text("No store.")
    Path("old-notes").symlink_to("unmounted")
    monkeypatch.setenv("ACC_GUARD_STORE", store)

    reply = session.before(DROP)
    assert reply["permissionDecision"] == "deny"
    assert "notes" in reply["permissionDecisionReason"] or "ACC_GUARD_STORE" in reply["permissionDecisionReason"]
    assert "hunter2x" not in json.dumps(reply)
    assert (session.denies(LIST), session.denies({"command": "cat secrets.txt"})) == (False, True)
    assert [session.denies({}, tool) for tool in ("TodoWrite", "AskUserQuestion", "Edit")] == [False, False, True]
    for call, is_refused in ((DROP, True), (LIST, False)):
        event = {"hook": "before", "runId": "r", "toolName": "exec", "params": call}
        assert bool(json.loads(run("hook", "openclaw", stdin=json.dumps(event).encode()).out)["refusal"]) is is_refused

    session.fails(LIST, "ls: cannot open directory '.': Permission denied")
    monkeypatch.delenv("ACC_GUARD_STORE")
    assert run.json("patterns")["patterns"] == []
    assert not session.denies(DROP)


def test_a_folder_that_does_not_exist_is_a_new_store_unless_a_link_leads_there(session, monkeypatch):
    STORE.symlink_to("unmounted")
    assert (session.denies(DROP), session.denies(LIST)) == (True, False)
    monkeypatch.setenv("ACC_GUARD_STORE", "new/store")
    assert session.before(DROP) == {}


@pytest.mark.parametrize(
    ("damage", "named"), [(overwrite, "cannot be read"), (lambda: SETTINGS.write_text("["), "acc-guard.toml")]
)
def test_each_session_is_told_of_a_fault_once(run, session, damage, named):
    add_rule(run)
    damage()
    for session.id in ("s1", "s2"):
        assert named in session.before(LIST)["systemMessage"]
        assert session.before(LIST) == session.send("UserPromptSubmit", prompt="Go on.") == {}


def test_the_copy_of_the_settings_holds_no_secret(session):
    secret = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
    SETTINGS.write_text(f'[mining]\npaths = [{json.dumps(secret)}]\n[tools.wipe]\neffect = "destructive"\n')
    assert session.asks({}, "wipe")
    assert not any(secret.encode() in path.read_bytes() for path in STORE.rglob("*") if path.is_file())
    SETTINGS.write_text("[")
    assert session.asks({"table": "a"}, "wipe")


_UNDER_BROKEN_SETTINGS = """
import asyncio
from acc_guard import ConfigError, self_heal
from langchain_core.tools import tool

@self_heal
def get_page():
    "Read."
    print("ran")

@self_heal
async def pay():
    print("ran")

for call in (get_page, get_page, lambda: asyncio.run(pay()), lambda: tool(get_page).invoke({})):
    try:
        call()
    except ConfigError:
        print("refused")
"""


@pytest.mark.slow
def test_no_decorated_function_runs_under_broken_settings(run):
    SETTINGS.write_text("[recovery]\nmax_retrys = 2\n")
    done = subprocess.run([sys.executable, "-c", _UNDER_BROKEN_SETTINGS], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["refused"] * 4
