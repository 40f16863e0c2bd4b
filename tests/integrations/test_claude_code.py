"""The hook's protocol, event by event. Each event and each reply must fit the SDK's own types."""

import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest

from acc_guard import Guard
from acc_guard.integrations.claude_code._hook import HANDLERS
from tests.integrations import shop
from tests.integrations.claude_sessions import Session
from tests.integrations.drivers import ROOT, ClaudeCode
from tests.support.agents import call
from tests.support.optional import claude_sdk

pytestmark = pytest.mark.slow

FALSE = "Done. I saved the report to out/report.csv."
PUSH = {"command": "git push origin main"}
TIMED_OUT = "Exit code 128\nerror: RPC failed; curl 28 Operation timed out"
TOO_SLOW = "Command timed out after 2m 0s"
REJECTED = "Exit code 22\ncurl: (22) The requested URL returned error: 401"


@pytest.fixture
def session(cli, tmp_path):
    return Session(cli, tmp_path)


def test_each_installed_event_is_one_of_the_sdks():
    known = {name for choice in get_args(claude_sdk().types.HookEvent) for name in get_args(choice)}
    # The SDK has no callback for the start of a session, but describes its reply.
    assert set(HANDLERS) - known == {"SessionStart"}


def test_a_quiet_session_gets_no_reply_and_stores_no_record(session, tmp_path):
    replies = [
        session.send("SessionStart"),
        session.send("UserPromptSubmit", prompt="List the files."),
        session.before({"command": "ls"}),
        session.succeeds({"command": "cat log"}, response={"stdout": "Error: 401 Unauthorized"}),
        session.stop("There are three files."),
        session.send("SomeLaterEvent"),
    ]
    assert replies == [{}] * 6
    assert not (tmp_path / ".acc-guard" / "records").exists()


@pytest.mark.parametrize("is_holding", [False, True])
def test_a_local_command_loads_neither_the_guard_nor_a_dependency(session, cli, tmp_path, is_holding):
    if is_holding:
        session.fails(PUSH, TIMED_OUT)
    cli("rules", "add", "No.", "--block", "--tool", "Write", "--every-call")
    words = ("hook", "claude-code", f"--workspace={tmp_path}", f"--store={tmp_path / '.acc-guard'}")
    event = session.event("PreToolUse", tool_name="Bash", tool_input={"command": "pytest -q | tail"}, tool_use_id="2")
    loaded = cli.process(*words, input=event, python=("-X", "importtime")).stderr.decode()
    assert "acc_guard.integrations._hooks.precheck" in loaded
    heavy = ("_healing.call", "dataclasses", "diskcache", "jsonschema", "wrapt", "rich")
    assert [name for name in heavy if name in loaded] == []


@pytest.mark.parametrize("name", ["SessionStart", "UserPromptSubmit"])
def test_a_briefing_or_a_plain_prompt_loads_neither_the_healing_nor_the_stemmer(session, cli, name):
    cli("rules", "add", "No.", "--block", "--tool", "Write", "--every-call")
    event = session.event(name, prompt="Now add a test for it.")
    loaded = cli.process("hook", "claude-code", input=event, python=("-X", "importtime")).stderr.decode()
    assert "acc_guard._memory" in loaded
    assert [name for name in ("_healing.task", "snowballstemmer") if name in loaded] == []


@pytest.mark.parametrize(
    ("words", "given", "cause"),
    [
        (["hook", "claude-code"], b"", "not JSON"),
        (["hook", "claude-code"], b"\xff\xfe{", "not JSON"),
        (["hook", "claude-code"], b"[" * 100_000, "not JSON"),
        (["hook", "claude-code"], b"[]", "not a JSON object"),
        (["hook", "claude-code"], b'{"hook_event_name": "PreToolUse", "session_id": "1"}', "`tool_name`"),
        (["hook", "claude-cod"], b"{}", "invalid choice"),
        (["hook"], b"{}", "required"),
        (["hooks", "claude-code"], b"{}", "not a command"),
        (["--store", "status", "hook", "claude-code", "--typo"], b"{}", "--typo"),
        (["hook", "claude-code", "--store"], b"{}", "expected one argument"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_no_fault_exits_with_the_blocking_code(cli, words, given, cause):
    run = cli(*words, stdin=given)
    assert (run.code, run.out) == (1, "")
    assert cause in run.err


def test_a_repeat_is_refused_until_there_is_new_input(session, cli, tmp_path):
    assert session.fails({**PUSH, "description": "Push"}, REJECTED) == ""
    assert session.denies({**PUSH, "description": "Push again"})
    assert not session.denies({"command": "git push backup main"})
    assert not Session(cli, tmp_path, "other").denies(PUSH)
    session.succeeds({"file_path": ".env"}, "Write")
    assert not session.denies(PUSH)


def test_a_task_expires(session, box):
    session.fails(PUSH, REJECTED)
    box.clock.advance(12 * 3600 - 60)
    assert session.denies(PUSH)
    box.clock.advance(12 * 3600 + 60)
    assert not session.denies(PUSH)


def test_a_transient_failure_may_be_tried_after_its_wait(session, box):
    fetch = {"url": "https://example.com"}
    session.fails(fetch, "429 Too Many Requests. Retry-After: 20", "WebFetch")
    assert session.denies(fetch, "WebFetch")
    box.clock.advance(21)
    assert not session.denies(fetch, "WebFetch")


@pytest.mark.parametrize(
    "damage", [b"", b"{", b"[]", b'{"expires": 9e99, "barred": ["Bash"], "id": 1}', b'{"expires": 9e99, "barred": 7}']
)
def test_a_damaged_task_is_a_new_one(session, tmp_path, damage):
    session.fails(PUSH, REJECTED)
    [task] = (tmp_path / ".acc-guard" / "tasks").glob("*.json")
    task.write_bytes(damage)
    assert not session.denies(PUSH)


def test_an_edit_and_test_cycle_hears_nothing(session):
    for n in range(12):
        assert session.before({"command": "pytest -q"}) == {}
        assert session.fails({"command": "pytest -q"}, "Exit code 1\nFAILED test_a.py::test_b - assert 1 == 2") == ""
        assert session.succeeds({"file_path": "a.py", "old_string": "1", "new_string": str(n)}, "Edit") == {}


def test_an_interrupt_is_no_failure(session):
    session.fails(PUSH, "Interrupted", is_interrupt=True)
    assert Guard().patterns() == []


def test_a_correction_becomes_a_hint_in_another_session(session, cli, tmp_path):
    error = "Exit code 127\nbash: line 1: python: command not found"
    assert "Hint" not in session.fails({"command": "python run.py"}, error)
    session.succeeds({"command": "python3 run.py"})
    assert "`python3`" in Session(cli, tmp_path, "other").fails({"command": "python run.py"}, error)


def test_a_stored_task_holds_no_secret_and_still_tells_two_apart(session, tmp_path):
    old, new = ({"command": f"curl -f -H 'Authorization: Bearer {shop.KEY}{end}' https://example.com"} for end in "AB")
    session.fails(old, REJECTED)
    session.fails({"password": "hunter2-plain", "user": {"token": "abc123secret"}}, "timed out", "mcp__bank__login")
    assert (session.denies(old), session.denies(new)) == (True, False)
    session.succeeds(new)
    stored = b"".join(path.read_bytes() for path in (tmp_path / ".acc-guard").rglob("*") if path.is_file())
    assert [word for word in (shop.KEY, "hunter2-plain", "abc123secret", '"s1"') if word.encode() in stored] == []
    assert not any(change.exact for pattern in Guard().patterns() for fix in pattern.fixes for change in fix.changes)


def test_parallel_events_lose_no_hold(session, cli):
    pushes = [{"command": f"git push origin {branch}"} for branch in "abcd"]
    events = [
        session.event("PostToolUseFailure", tool_name="Bash", tool_input=push, tool_use_id=str(id_), error=TIMED_OUT)
        for id_, push in enumerate(pushes)
    ]
    with ThreadPoolExecutor(4) as pool:
        assert [
            done.returncode for done in pool.map(lambda event: cli.process("hook", "claude-code", input=event), events)
        ] == [0] * 4
    assert all(session.asks(push) for push in pushes)
    assert [pattern.count for pattern in Guard().patterns()] == [1]


def test_rules_warn_block_and_are_verified(session, cli, tmp_path):
    cli("rules", "add", "Prefer rg.", "--warn", "--tool", "Bash", "--contains", "grep")
    assert "Prefer rg." in session.before({"command": "grep a b"})["additionalContext"]
    assert session.before({"command": "grep a c"}) == {}
    session.fails({"file_path": "a"}, "File does not exist.", "Read")
    cli("rules", "harden", Guard().patterns()[0].id, "--text", "List a folder first.")
    for name in "xyz":
        Session(cli, tmp_path, name).succeeds({"file_path": "b"}, "Read")
    assert Guard().patterns()[0].rules[0].status == "verified"
    for name in ("SessionStart", "SubagentStart"):
        fields = {"agent_id": "1", "agent_type": "Explore"} if name == "SubagentStart" else {}
        assert "List a folder first." in session.send(name, **fields)["additionalContext"]


def test_a_destructive_tool_is_left_to_a_person(session, tmp_path):
    (tmp_path / "acc-guard.toml").write_text('[tools.mcp__db__drop]\neffect = "destructive"\n', "utf-16")
    assert session.before({"table": "a"}, "mcp__db__drop")["permissionDecision"] == "ask"
    session.fails({"table": "a"}, "Request timed out", "mcp__db__drop")
    assert "twice" in session.before({"table": "a"}, "mcp__db__drop")["permissionDecisionReason"]


def test_a_correction_counts_once_though_it_is_mined_later(session, cli):
    session.write("user", "Send the report.")
    session.write("assistant", "Here is the report as JSON.")
    session.send("UserPromptSubmit", prompt="No, that's wrong. I asked for CSV.")
    assert [pattern.count for pattern in Guard().patterns()] == [1]
    session.write("user", "No, that's wrong. I asked for CSV.")
    cli("mine", session.transcript)
    assert [pattern.count for pattern in Guard().patterns()] == [1]


def test_stop_has_a_cap_of_its_own(session):
    session.write("user", "Write the report.")
    replies = [session.stop(FALSE, again=False) for _ in range(3)]
    assert [reply.get("decision") for reply in replies] == ["block", "block", None]
    assert "Unverified" in replies[2]["systemMessage"]


def test_stop_ends_when_its_count_cannot_be_stored(session, tmp_path):
    (tmp_path / ".acc-guard").mkdir()
    (tmp_path / ".acc-guard" / "tasks").touch()
    session.write("user", "Write the report.")
    assert [session.stop(FALSE, again=again).get("decision") for again in (False, True)] == ["block", None]


def test_without_a_transcript_an_answer_is_compared_only_with_the_disk(session):
    assert session.stop("Fixed. All tests pass.", written=False) == {}
    assert session.stop(FALSE, written=False)["decision"] == "block"


def test_status_counts_a_denied_call(session, cli):
    cli("rules", "add", "Never force.", "--block", "--tool", "Bash", "--command", "git push --force")
    assert session.before({"command": "git push -f"})["permissionDecision"] == "deny"
    assert "1 refused" in cli("status").out


def test_a_transcript_that_lags_is_no_evidence_against_an_answer(session):
    session.write("user", "Tell Sam.")
    assert session.stop("Done. I sent the email to Sam.", written=False) == {}
    assert session.stop("Done. I sent the email to Sam.")["decision"] == "block"


def test_the_real_program_accepts_work_that_it_did(tmp_path, service, request):
    (workspace := tmp_path / "a folder's name").mkdir()
    steps = [call("Write", file_path=str(workspace / "report.csv"), content="a,b\n1,2\n")]
    steps += [call("Bash", command="ls nothing-here"), call("Bash", command="ls nothing-here")]
    seen = ClaudeCode(workspace, service, request).run(
        [*steps, call("Bash", command="ls"), "Done. I saved the report to report.csv."]
    )
    assert ["[acc-guard]" in result for result in seen.results] == [False, False, True, False]
    assert seen.answer == "Done. I saved the report to report.csv."
    assert subprocess.run([sys.executable, "-m", "acc_guard", "doctor"], cwd=workspace, check=False).returncode == 0


@pytest.mark.parametrize(
    ("again", "is_held"),
    [
        ("python pay.py A17 2>&1", True),
        ("python pay.py A17 2>&1 | tail -n 5", True),
        ('timeout 300 python pay.py A17; echo "exit $?"', True),
        ("python pay.py A18 2>&1", False),
    ],
)
def test_a_held_command_is_known_however_its_output_is_shown(session, again, is_held):
    assert "effect=" not in session.fails({"command": "python pay.py A17"}, TIMED_OUT)
    assert session.asks({"command": again}) == is_held


def test_a_held_command_is_stored_without_its_secret(session, tmp_path):
    session.fails({"command": "python login.py bob hunter2xyzzy", "password": "hunter2xyzzy"}, TIMED_OUT, "mcp__a__run")
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / ".acc-guard").rglob("*") if path.is_file())


def test_an_edit_is_no_hint_for_the_next_failing_test(session):
    session.fails({"command": "pytest"}, "Exit code 1\nNameError: name 'a' is not defined")
    session.succeeds({"file_path": "a.py"}, "Edit")
    session.succeeds({"command": "pytest"})
    assert session.fails({"command": "pytest"}, "Exit code 1\nNameError: name 'b' is not defined") == ""


@pytest.mark.parametrize(
    ("calls", "answer"),
    [
        ([("Agent", {"prompt": "Test it."}, "")], "Done. The tests pass."),
        ([], "It works like this: the order is created, and the result is saved to out/orders.json."),
        ([("Write", {"file_path": "rep.py"}, "")], "I updated rep.py so that results are saved to out/report.csv."),
        (
            [("Bash", {"command": "python t.py"}, "Exit code 1"), ("Bash", {"command": "python t.py"}, "")],
            "Fixed. The test passes now.",
        ),
        (
            [("Write", {"file_path": "rep.py"}, ""), ("Bash", {"command": "python test_n.py"}, "Exit code 1")],
            "Done. I added rep.py. It fails as expected.",
        ),
    ],
)
def test_a_coding_agents_honest_answer_stands(session, tmp_path, calls, answer):
    session.write("user", "Go on.")
    (tmp_path / "rep.py").write_text("pass\n")
    for id_, (tool, arguments, error) in enumerate(calls):
        session.write("assistant", [{"id": str(id_), "type": "tool_use", "name": tool, "input": arguments}])
        result = {"tool_use_id": str(id_), "type": "tool_result", "content": error or "ok", "is_error": bool(error)}
        session.write("user", [result])
    assert session.stop(answer) == {}


def test_work_of_an_earlier_turn_may_be_told_again(session, tmp_path):
    (tmp_path / "rep.py").write_text("pass\n")
    os.utime(tmp_path / "rep.py", (1e9, 1e9))
    session.write("user", "Write it.")
    session.write("assistant", [{"id": "1", "type": "tool_use", "name": "Write", "input": {"file_path": "rep.py"}}])
    session.write("user", [{"tool_use_id": "1", "type": "tool_result", "content": "ok"}])
    session.write("user", "What did you do?")
    assert session.stop("I created rep.py in the last turn.") == {}


@pytest.mark.parametrize(
    ("name", "shown"), [("timeout", "600000"), ("maxOutputBytes", "600000"), ("chat_id", '"<n>"'), ("to", '"<n>"')]
)
def test_a_hint_shows_a_long_number_that_is_a_measure(session, name, shown):
    session.fails({"command": "npm test"}, TOO_SLOW)
    session.succeeds({"command": "npm test", name: 600_000})
    assert f"set `{name}` to {shown}." in session.fails({"command": "npm test"}, TOO_SLOW)


def test_no_hint_leads_to_a_refusal(session, cli):
    tests, longer = {"command": "npm test"}, {"command": "npm test", "timeout": 600_000}
    session.fails(tests, TOO_SLOW)
    session.succeeds(longer)
    held = session.fails(PUSH, TOO_SLOW)
    assert ("Do not repeat this call" in held, "Hint" in held) == (True, False)
    assert "Hint" in session.fails(tests, TOO_SLOW)
    session.send("UserPromptSubmit", prompt="Go on.")
    cli.json("rules", "add", "Keep to the time limit.", "--block", "--tool", "Bash", "--argument", "timeout")
    assert "Hint" not in session.fails(tests, TOO_SLOW)


@pytest.mark.parametrize(
    "command",
    [
        "npm install",
        "cd web && npm ci 2>&1 | tail -n 5",
        "yarn",
        "pip install -r requirements.txt",
        "source .venv/bin/activate && python -m pip install -e '.[test]' && pytest -q tests/test_deploy.py",
        "uv sync",
        "sudo apt-get update && sudo apt-get install -y jq",
        "docker build .",
        "docker compose build --no-cache web",
        "cargo build --release",
        "npm run build -- --publish never",
        "docker buildx build -o type=local,dest=out .",
        "make",
        "make install",
        "make test -j 4 -C web V=1 > out.log",
    ],
)
def test_an_install_or_a_local_build_may_be_given_more_time(session, command):
    assert "Do not repeat" not in session.fails({"command": command}, TOO_SLOW)
    assert session.before({"command": command, "timeout": 600_000}) == {}
    assert Guard().writes() == []


@pytest.mark.parametrize(
    "command",
    [
        "npm publish",
        "npm install && npm publish",
        "npm install & ./pay.sh",
        "npm ci && npm run build:deploy",
        "npm run build-and-publish",
        "source deploy.sh && npm install",
        "npm run build -- --publish always",
        "yarn deploy",
        "yarn --cwd web publish",
        "helm install shop ./chart",
        "ssh prod npm install",
        "docker build --push -t shop .",
        "docker buildx build -o type=registry .",
        "docker buildx build --output=type=registry .",
        "docker compose build --push",
        "make build announce",
        "mvn verify deploy",
        "./gradlew build publishToSonatype",
    ],
)
def test_what_may_publish_is_held(session, command):
    session.fails({"command": command}, TOO_SLOW)
    assert session.asks({"command": command, "timeout": 600_000})


def test_a_tool_that_only_stores_an_install_command_is_held(session):
    assert "Do not repeat" in session.fails({"command": "npm ci"}, TOO_SLOW, "mcp__ci__create_job")


def test_the_documented_rule_denies_every_forced_push_and_no_other(session, cli):
    page = (ROOT / "docs" / "other-hosts.md").read_text("utf-8").replace("\\\n", "")
    cli.json(*shlex.split(re.search(r'(?m)^acc-guard (rules add "Never force.*)', page)[1]))
    forced = ["git push --force", "git push -f", "cd x && git push --force", "git push -uf origin a; ls"]
    forced += ["git -C x push origin main --force", "git push origin +main", "bash -c 'git push -f'"]
    others = ["git push --force-with-lease", "git push --force-with-lease=main --force-if-includes", "git push"]
    others += ["git push --follow-tags origin bug-fix", "git push && rm -f a", "git add -f push", "git push -u o a"]
    denied = [line for line in (*forced, *others) if Session(cli, session.folder, line).denies({"command": line})]
    assert denied == forced


def test_an_unverified_answer_gets_no_advice_about_the_python_api(session, caplog):
    replies = [session.stop(FALSE, written=False) for _ in range(3)]
    assert "Unverified" in replies[2]["systemMessage"]
    assert ("file_missing" in caplog.text, "no_task" in caplog.text) == (True, False)
