"""The ledger of writes in Claude Code. The events and records have the shapes that the real program gives them."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from acc_guard import Guard
from tests.integrations.claude_sessions import Program, Session
from tests.integrations.drivers import ClaudeCode
from tests.support.agents import call
from tests.support.service import HANG

pytestmark = pytest.mark.slow

REFUND = {"command": "curl -X POST https://bank.example/refunds -d order=A17"}
RESPELT = {"command": "curl -sS --data order=A17 https://bank.example/refunds 2>&1 | tail", "timeout": 9000}
LOOK_UP = {"command": "curl https://bank.example/refunds?order=A17"}
TIMED_OUT = "Exit code 28\ncurl: (28) Operation timed out after 1000 milliseconds with 0 bytes received"
REJECTED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
PAY = "mcp__bank__pay_invoice"


@pytest.fixture
def session(cli, tmp_path):
    return Session(cli, tmp_path)


@pytest.fixture
def held(session):
    """The id of a refund whose outcome is unknown."""
    assert session.before(REFUND) == {}
    session.fails(REFUND, TIMED_OUT)
    return Guard().writes(state="unknown")[0].id


@pytest.fixture
def program(tmp_path, model_server):
    return Program(tmp_path, model_server)


def states(workspace=None):
    return [write.state for write in Guard(workspace=workspace).writes()]


def notification(job, status):
    return f"<task-notification>\n<task-id>{job}</task-id>\n<status>{status}</status>\n</task-notification>"


def prints(text):
    return {"stdout": text, "stderr": "", "interrupted": False}


def bash(command, **more):
    return call("Bash", command=command, **more)


def test_a_write_is_claimed_before_it_runs(session):
    assert session.before(REFUND) == {}
    assert states() == ["running"]
    assert session.succeeds(REFUND) == {}
    assert states() == ["done"]


def test_local_work_is_never_recorded(session, held):
    session.runs({"command": "npm run build && git commit -am x"})
    session.runs({"file_path": "a.py", "content": "x"}, "Write")
    session.runs({"description": "Look", "prompt": "Look around."}, "Agent")
    assert [write.id for write in Guard().writes()] == [held]


def test_a_hold_outlives_the_turn_and_the_process(session, held):
    session.stop("I cannot tell whether it went through.")
    session.send("SessionStart", source="resume")
    session.send("UserPromptSubmit", prompt="continue")
    assert [session.asks(again) for again in (REFUND, RESPELT, REFUND, REFUND)] == [True] * 4


def test_an_approved_repeat_ends_the_hold_and_is_not_told_that_it_was_refused(session, held):
    assert "additionalContext" not in session.before(RESPELT)
    assert session.succeeds(RESPELT) == {}
    assert [(write.id, write.state) for write in Guard().writes()] == [(held, "done")]


@pytest.mark.parametrize(("found", "is_held"), [("[]", False), ('[{"id": "re_1", "order": "A17"}]', True)])
def test_a_look_up_decides_whether_the_repeat_runs(session, held, found, is_held):
    session.runs({"command": "ls"}, response=prints(""))
    assert session.asks(REFUND)
    session.runs(LOOK_UP, response=prints(found))
    assert session.asks(REFUND) == is_held


def test_only_a_person_releases_a_write_by_its_id_and_only_once(session, held):
    later = f"Try {held} again."
    session.runs({"cron": "* * * * *", "prompt": later}, "CronCreate", {"id": "7b"})
    for prompt in (later, notification(held, "completed")):
        session.send("UserPromptSubmit", prompt=prompt)
        assert session.asks(REFUND)
    session.send("UserPromptSubmit", prompt=f"{held} never arrived.")
    assert session.before(REFUND) == {}
    session.fails(REFUND, TIMED_OUT)
    assert session.asks(REFUND)


@pytest.mark.parametrize(
    ("text", "fields", "state"),
    [
        ("No, it has timed out.", {"permissionDecision": {"decision": "reject", "source": "user_reject"}}, "rejected"),
        (REJECTED, {"toolDenialKind": "user-rejected", "toolDenialBeforeRun": True}, "rejected"),
        (f"{REJECTED} Correction: it was stopped while running.", {"toolDenialKind": "user-rejected"}, "unknown"),
        ("[Tool call interrupted]", {"toolDenialKind": "interrupted"}, "unknown"),
    ],
)
@pytest.mark.parametrize("file", ["s1.jsonl", "s1/subagents/agent-a1.jsonl"])
def test_a_claim_with_no_second_event_is_ended_from_the_transcript(session, tmp_path, text, fields, state, file):
    session.write("user", "Refund it.")
    session.before(REFUND)
    main, session.transcript = session.transcript, tmp_path / file
    session.transcript.parent.mkdir(parents=True, exist_ok=True)
    result = {"type": "tool_result", "tool_use_id": session.call, "content": text, "is_error": True}
    session.write("user", [result], **fields)
    session.transcript = main
    session.send("UserPromptSubmit", prompt="Go on.")
    assert states() == [state]
    assert session.asks(REFUND) == (state == "unknown")


def test_parallel_writes_all_end(session, cli):
    def run(number):
        fields = {"tool_name": "Bash", "tool_input": {"command": f"git push o b{number}"}, "tool_use_id": str(number)}
        for event in (session.event("PreToolUse", **fields), session.event("PostToolUse", **fields, tool_response="")):
            assert cli.process("hook", "claude-code", input=event).stdout == b""

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))
    assert states() == ["done"] * 4


def test_a_payment_is_made_once_in_a_turn(session):
    session.runs({"invoice": "A17"}, PAY)
    assert session.denies({"invoice": "A17"}, PAY)
    session.runs({"invoice": "A18"}, PAY)
    session.send("UserPromptSubmit", prompt="Pay it once more.")
    assert session.before({"invoice": "A17"}, PAY) == {}


def test_the_settings_declare_a_key_an_effect_or_a_free_repeat(session, cli, tmp_path):
    (tmp_path / "acc-guard.toml").write_text(
        f'[tools.{PAY}]\nkey = ["invoice"]\n[tools.mcp__ci__run_script]\nkey = ["script"]\n'
        "[tools.mcp__chat__send_message]\nrepeatable = true\n"
        '[tools.mcp__a__get_ticket]\neffect = "write"\n[tools.mcp__a__create_order]\neffect = "idempotent"\n'
    )
    for arguments, tool in (({"invoice": "A17"}, PAY), ({"script": "nightly"}, "mcp__ci__run_script")):
        session.runs(arguments, tool)
        assert Session(cli, tmp_path, "other").denies(arguments, tool)
    for tool in ("mcp__chat__send_message", "mcp__a__create_order") * 2:
        session.runs({"text": "Hi"}, tool)
    session.before({"desk": "a"}, "mcp__a__get_ticket")
    session.fails({"desk": "a"}, "Request timed out", "mcp__a__get_ticket")
    assert session.asks({"desk": "a"}, "mcp__a__get_ticket")


@pytest.mark.parametrize("damage", ["a file", "no database"])
def test_without_a_store_only_a_declared_write_is_refused(session, tmp_path, damage):
    (tmp_path / "acc-guard.toml").write_text(f'[tools.{PAY}]\neffect = "write"\n')
    if damage == "a file":
        (tmp_path / ".acc-guard").touch()
    else:
        session.runs(REFUND)
        for path in (tmp_path / ".acc-guard").rglob("*.db*"):
            path.unlink()
            path.mkdir()
    assert session.denies({"invoice": "A17"}, PAY)
    for arguments in (REFUND, LOOK_UP):
        assert session.runs(arguments) == ""


@pytest.mark.parametrize(
    ("event", "fields", "state"),
    [
        ("UserPromptSubmit", {"prompt": notification("b0", "failed") + notification("b1", "completed")}, "done"),
        ("UserPromptSubmit", {"prompt": notification("b1", "failed")}, "unknown"),
        ("SessionStart", {"source": "resume"}, "unknown"),
        (
            "PostToolUse",
            {"tool_name": "TaskStop", "tool_input": {}, "tool_use_id": "2", "tool_response": {"task_id": "b1"}},
            "unknown",
        ),
    ],
)
@pytest.mark.parametrize("given", [{}, {"run_in_background": True}])
def test_a_command_that_is_left_running_is_held_until_it_ends(session, event, fields, state, given):
    session.runs({**REFUND, **given}, response={**prints(""), "backgroundTaskId": "b1"})
    session.runs(LOOK_UP, response=prints("[]"))
    assert session.asks(REFUND)
    session.send(event, **fields)
    assert states() == [state]
    session.runs(LOOK_UP, response=prints("[]"))
    assert session.before(REFUND) == {}


def test_a_server_in_the_background_may_be_started_again(session, tmp_path):
    (tmp_path / "app.py").write_text("import requests\ndef on_order(order):\n    requests.post(URL, json=order)\n")
    for job in ("b1", "b2"):
        session.runs({"command": "python app.py", "run_in_background": True}, response={"backgroundTaskId": job})
        session.runs({"task_id": job}, "TaskStop", {"task_id": job})
    assert set(states()) == {"done"}


def test_the_real_program_holds_a_killed_write_until_the_model_has_looked(program, service):
    service.answer("/refunds", HANG, 200)
    refund = f"curl -sS -m 20 {service.url}/refunds -d order=A17"
    with program.started([bash(refund)]) as process:
        while not service.hits["/refunds"] and process.poll() is None:
            time.sleep(0.05)
    service.answer("/refunds/A17", 404)
    steps = [bash(f"{refund} 2>&1"), bash(f"curl -sS {service.url}/refunds/A17"), bash(refund)]
    _, told, _, last = program.run(steps, "continue")
    assert told.count("[acc-guard]") == 1
    assert "Check whether it took effect" in told
    assert (last.split()[0], service.hits["/refunds"], states(program.workspace)) == ("fine", 2, ["done"])


def test_the_real_programs_denial_is_no_hold_even_in_a_sub_agent(program, service):
    refund = bash(f"curl -sS {service.url}/refunds -d order=A17")
    delegate = call("Agent", description="Refund", prompt="Refund it.", run_in_background=False)
    program.run([delegate, refund, "It was denied."], words=["--disallowedTools=Bash(curl:*)"])
    assert (service.hits["/refunds"], states(program.workspace)) == (0, ["rejected"])
    program.run([refund], "You may now.")
    assert (service.hits["/refunds"], states(program.workspace)) == (1, ["done"])


def test_the_real_program_tells_when_a_slow_command_has_ended(program, service):
    script = f"until [ -e go ]; do sleep 0.1; done; curl -sS {service.url}/pay -d order=A17\n"
    (program.workspace / "pay.sh").write_text(script)
    results = program.run([bash("sh pay.sh", timeout=1000), bash("sh pay.sh"), bash("touch go")])
    assert "may still be running" in results[1]
    assert (service.hits["/pay"], states(program.workspace)) == (1, ["done"])


def test_the_real_program_lets_a_person_approve_a_held_write(tmp_path, service, request):
    service.answer("/refunds", HANG, 200)
    (workspace := tmp_path / "work").mkdir()
    refund = bash(f"curl -sS -m 1 {service.url}/refunds -d order=A17")
    seen = ClaudeCode(workspace, service, request).run([refund, refund])
    assert (seen.asked, "[acc-guard]" in seen.results[1], states(workspace)) == (1, False, ["done"])
