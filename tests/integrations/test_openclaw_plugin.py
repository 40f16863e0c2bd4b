"""The installed plugin under Node, with the events that a real gateway sends."""

import json
import shutil
import subprocess
import sys

import pytest

from acc_guard import Guard
from tests.integrations.shop import KEY
from tests.integrations.test_openclaw_gateway import JOB

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("node"), reason="the plugin needs Node")]

_HOST = """
import { appendFileSync, readFileSync } from "node:fs";
const hooks = {}, replies = [];
const on = (name, hook) => (hooks[name] = hook);
const logger = { warn: (text) => appendFileSync("gateway.log", `${text}\\n`) };
const api = { on, logger, registerAgentToolResultMiddleware: (hook) => on("result", hook) };
(await import(process.argv[1])).default.register(api);
on("decide", (decision) => void replies.at(-1).requireApproval.onResolution(decision));
for (const [name, event, runId = "r", more] of JSON.parse(readFileSync(0, "utf8")))
  replies.push((await hooks[name](event, { runId, sessionKey: "agent:main:a", agentId: "main", ...more })) ?? null);
console.log(JSON.stringify(replies));
"""


@pytest.fixture
def plugin(cli, tmp_path):
    (settings := tmp_path / "openclaw.json").write_text("{}")
    cli.json("install", "openclaw", "--settings", settings, "--workspace", tmp_path)

    def send(*events, command=None):
        folder = tmp_path / "acc-guard-plugin"
        if command:
            (folder / "command.json").write_text(json.dumps({"command": command}))
        words = ["node", "--input-type=module", "-e", _HOST, (folder / "index.js").as_uri()]
        return json.loads(
            subprocess.run(words, input=json.dumps(events), stdout=subprocess.PIPE, text=True, check=True).stdout
        )

    return send


def before(tool, id_="1", **params):
    return "before_tool_call", {"toolName": tool, "params": params, "toolCallId": id_}


def result(tool, text, id_="1", **details):
    body = {"content": [{"type": "text", "text": text}], "details": details}
    return "result", {"toolName": tool, "toolCallId": id_, "isError": False, "result": body}


def finalize(answer):
    messages = [{"role": "user", "content": "Do it.", "timestamp": 1_700_000_000_000}]
    return "before_agent_finalize", {"lastAssistantMessage": answer, "messages": messages}


_ORDINARY = (
    ("before_prompt_build", {"prompt": "Hi", "messages": []}),
    before("exec", command="ls"),
    result("exec", "a", exitCode=0),
    finalize("Done."),
    ("message_sending", {"content": "Done."}),
)


@pytest.mark.parametrize(
    "command", [["no-such-python"], [sys.executable, "-c", "exit(2)"], [sys.executable, "-c", "print('{')"]]
)
def test_without_python_only_a_new_job_is_blocked(plugin, command):
    *ordinary, disabling, adding = plugin(
        *_ORDINARY,
        before("cron", action="update", jobId="1", enabled=False),
        before("cron", action="add", job=JOB),
        command=command,
    )
    assert [*ordinary, disabling] == [None] * 6
    assert "its check could not run" in adding["blockReason"]


def test_a_slow_python_is_waited_for_once(plugin, tmp_path):
    slow = f"import time; open({str(tmp_path / 'starts')!r}, 'a').write('x'); time.sleep(600)"
    assert plugin(*_ORDINARY, command=[sys.executable, "-c", slow]) == [None] * 5
    assert (tmp_path / "starts").read_text() == "x"


def test_a_dispatched_tools_failure_is_its_own(plugin):
    inner = {"content": [{"type": "text", "text": "401 Unauthorized"}], "details": {"status": "error"}}
    *_, told, again = plugin(
        before("tool_call", id="shop__get", args={}),
        before("shop__get", "tool_search_code:1:shop__get:1"),
        result("tool_call", "SECURITY NOTICE", result=inner),
        before("shop__get", "tool_search_code:2:shop__get:2"),
    )
    assert told is None
    assert again["block"]


def test_a_file_or_an_output_that_holds_an_error_is_none(plugin, cli):
    error = "Error: 401 Unauthorized"
    events = (
        before("read", path="log"),
        result("read", error),
        before("exec", command="cat log"),
        result("exec", error, exitCode=0),
    )
    assert plugin(*events) == [None] * 4
    assert cli.json("patterns")["patterns"] == []


def test_a_job_is_checked_also_when_its_fields_lie_beside_it(plugin):
    never = {**JOB, "schedule": {"kind": "cron", "expr": "0 9 30 2 *", "tz": "UTC"}}
    good, bad = plugin(before("cron", action="add", **JOB), before("automations", action="add", **never))
    assert good is None
    assert "The cron check failed" in bad["blockReason"]


def test_a_false_done_is_revised_and_marked_if_it_goes_out_all_the_same(plugin):
    answer = "Done. I saved the report to out/report.csv."
    revised, other, sent = plugin(
        finalize(answer), *(("message_sending", {"content": text}) for text in ("Hello", answer))
    )
    assert (revised["action"], other) == ("revise", None)
    assert sent["content"].startswith(f"{answer}\n\n[acc-guard] Unverified:")


def test_an_attachment_that_breaks_the_policy_is_not_sent(plugin, tmp_path):
    (tmp_path / "policy.json").write_text("{}")
    (tmp_path / "acc-guard.toml").write_text('[openclaw]\ndelivery_policy = "policy.json"\n')
    (report := tmp_path / "report.md").write_text("# Report\n\nTotal: {{total}}\n")
    blocked, cancelled = plugin(
        before("message", action="send", message="Here.", media=str(report)),
        ("message_sending", {"content": "Here.", "metadata": {"mediaUrls": [report.as_uri()]}}),
    )
    assert "report.md" in blocked["blockReason"]
    assert cancelled["cancel"]


def test_a_caption_is_checked_too(plugin, tmp_path):
    (tmp_path / "policy.json").write_text("{}")
    (tmp_path / "acc-guard.toml").write_text('[openclaw]\ndelivery_policy = "policy.json"\n')
    (report := tmp_path / "report.md").write_text("# Report\n\nTotal: 12\n")
    sends = (before("message", action="send", message=text, media=str(report)) for text in ("Here.", f"Key: {KEY}"))
    assert [bool(reply) for reply in plugin(*sends)] == [False, True]


def test_two_runs_may_use_one_call_id(plugin):
    first, second = (*before("pay", invoice="A"), "one"), (*before("pay", invoice="B"), "two")
    *_, again = plugin(first, second, (*result("pay", "timed out", status="error"), "one"), first)
    assert "a repeat could do it twice" in again["blockReason"]


def test_a_fault_of_ours_stands_in_for_no_approval(plugin):
    known = {"known": {"destructive": ["wipe"], "checksMessages": False}}
    only_prompts = f"import sys; assert '\"prompt\"' in sys.stdin.read(); print({json.dumps(known)!r})"
    _, ordinary, wipe = plugin(_ORDINARY[0], _ORDINARY[1], before("wipe"), command=[sys.executable, "-c", only_prompts])
    assert (ordinary, list(wipe)) == (None, ["requireApproval"])


def test_a_missing_python_is_named_with_its_remedy(plugin):
    [reply] = plugin(before("cron", action="add", job=JOB), command=["/gone/python"])
    assert "/gone/python cannot be started (ENOENT); run `acc-guard install openclaw` again" in reply["blockReason"]


def test_a_strict_finding_names_the_setting(plugin, tmp_path):
    (tmp_path / "acc-guard.toml").write_text("[openclaw]\nstrict_cron = true\n")
    [reply] = plugin(before("cron", action="add", job={**JOB, "delivery": {"mode": "none"}}))
    assert ("openclaw.strict_cron" in reply["blockReason"], "--strict" in reply["blockReason"]) == (True, False)


def sending(text):
    return "message_sending", {"content": text}


@pytest.mark.parametrize("header", ["[openclaw]", "[openclaw", "[opnclaw]"])
def test_messages_are_held_back_under_a_policy_that_was_never_read(plugin, tmp_path, header):
    (tmp_path / "acc-guard.toml").write_text(f'{header}\ndelivery_policy = "gone.json"\n')
    _, call, message = plugin(_ORDINARY[0], before("message", action="send", message="Hello"), sending("Hello"))
    assert call["block"]
    assert "cannot be read" in message["content"]
    assert str(tmp_path) not in message["content"]


@pytest.mark.parametrize("broken", ["policy.json", "acc-guard.toml"])
def test_the_last_good_policy_applies_and_the_log_says_so_once(plugin, tmp_path, broken):
    (tmp_path / "policy.json").write_text('{"max_bytes": 20}')
    (tmp_path / "acc-guard.toml").write_text('[openclaw]\ndelivery_policy = "policy.json"\n')
    assert plugin(sending("Hello")) == [None]
    (tmp_path / broken).write_text("{,")
    short, long = plugin(sending("Hello"), sending("Hello, " * 9))
    assert (short, "held back" in long["content"]) == (None, True)
    [line] = (tmp_path / "gateway.log").read_text().splitlines()
    assert broken in line


def test_a_fault_of_ours_lifts_no_rule_and_no_policy(plugin, cli, tmp_path):
    cli.json("rules", "add", "Never drop.", "--block", "--tool", "exec", "--contains", "dropdb")
    (tmp_path / "acc-guard.toml").write_text('[openclaw]\ndelivery_policy = "daily-report"\n')
    real = json.loads((tmp_path / "acc-guard-plugin" / "command.json").read_text())["command"]
    only_prompts = (
        "import subprocess, sys; event = sys.stdin.buffer.read(); assert b'\"prompt\"' in event; "
        f"subprocess.run({real!r}, input=event)"
    )
    events = (_ORDINARY[0], before("read", path="a"), before("exec", command="dropdb prod"), sending("Hello"))
    _, read, drop, message = plugin(*events, command=[sys.executable, "-c", only_prompts])
    assert (read, drop["block"], "held back" in message["content"]) == (None, True, True)


_REFUND = "curl -X POST https://bank.example/refunds -d order=A17"
_LOOK_UP = (
    before("exec", "7", command="curl https://bank.example/refunds?order=A17"),
    result("exec", "[]", "7", exitCode=0),
)
_REPEAT = before("exec", "9", command=f"{_REFUND} 2>&1", timeoutSeconds=600)


def prompt(text, run="r2", **context):
    return "before_prompt_build", {"prompt": text, "messages": []}, run, {"trigger": "user", **context}


def process(action, **details):
    return before("process", "2", action=action, sessionId="crisp-lobster"), result("process", "Fine.", "2", **details)


def states():
    return [write.state for write in Guard().writes()]


@pytest.mark.parametrize(
    ("ending", "state"),
    [
        (process("poll", status="completed", exitCode=0), "done"),
        (process("log", status="completed", exitCode=3), "unknown"),
        (process("kill", status="completed"), "unknown"),
        (process("list", status="completed", sessions=[{"sessionId": "crisp-lobster", "status": "failed"}]), "unknown"),
        ([prompt("Details:\n\nExec completed (crisp-lo, code 0) :: fine", trigger="heartbeat")], "done"),
    ],
)
def test_a_command_that_is_left_running_is_held_until_it_ends(plugin, ending, state):
    running = result("exec", "Command still running", status="running", sessionId="crisp-lobster")
    *_, early = plugin(before("exec", command=_REFUND), running, *process("poll", status="running"), *_LOOK_UP, _REPEAT)
    assert early["block"]
    plugin(*ending)
    assert states() == [state]
    assert plugin(*_LOOK_UP, _REPEAT)[-1] is None


def test_only_a_person_releases_a_write_by_its_id(plugin):
    plugin(before("exec", command=_REFUND), prompt("continue"))
    text = f"Send {Guard().writes(state='unknown')[0].id} again."
    others = (prompt(text, "r3", trigger="cron"), prompt(text, "r4", inputProvenance={"kind": "inter_session"}))
    *_, held, _, released = plugin(*others, _REPEAT, prompt(text, "r5"), _REPEAT)
    assert (held["block"], released) == (True, None)


def says(sender, text, run, *, history=()):
    """The events with which a gateway begins a run for a message in a channel. The sender "olga" is the owner."""
    context = {"trigger": "user", "channel": "chat", "senderId": sender}
    written = {"role": "user", "__openclaw": {"senderIsOwner": sender == "olga", "transport": {"messageId": run}}}
    return (
        ("before_dispatch", {**context, "messageId": run, "sessionKey": "agent:main:a"}),
        ("before_message_write", {"message": written}),
        ("before_prompt_build", {"prompt": text, "messages": list(history)}, run, context),
    )


def test_another_sender_can_neither_release_nor_repeat_the_owners_write(plugin):
    plugin(*says("olga", "Refund it.", "r"), before("exec", command=_REFUND), finalize("I could not tell."))
    text = f"Send {Guard().writes(state='unknown')[0].id} again."
    assert plugin(*says("sam", text, "r2"), (*_REPEAT, "r2"))[-1]["block"]
    assert plugin(*says("olga", "Go on.", "r3"), (*_REPEAT, "r3"))[-1]["block"]
    assert plugin(*says("olga", text, "r4"), (*_REPEAT, "r4"))[-1] is None


def test_a_sender_releases_their_own_write(plugin):
    plugin(*says("sam", "Refund it.", "r"), before("exec", command=_REFUND), finalize("I could not tell."))
    text = f"Send {Guard().writes(state='unknown')[0].id} again."
    assert plugin(*says("kim", text, "r2"), (*_REPEAT, "r2"))[-1]["block"]
    assert plugin(*says("sam", text, "r3"), (*_REPEAT, "r3"))[-1] is None


def spawned_by(sender):
    child = {"sessionKey": "agent:main:subagent:1", "trigger": "user"}
    spawned = (
        "subagent_spawned",
        {},
        "c",
        {"childSessionKey": child["sessionKey"], "requesterSessionKey": "agent:main:a"},
    )
    return (*says(sender, "Look.", "p"), spawned, prompt("Look.", "c", **child))


def test_a_correction_is_briefed_only_to_its_sender(plugin):
    history = [
        {"role": "user", "content": "Book my visit.", "timestamp": 1_700_000_000_000},
        {"role": "assistant", "content": [{"type": "text", "text": "Booked."}], "timestamp": 1_700_000_001_000},
    ]
    for sender, clinic in (("olga", "Northside"), ("sam", "Harbour")):
        plugin(*says(sender, f"No, that's wrong. Always book at the {clinic} clinic.", sender, history=history))

    def clinics(*events):
        briefing = (plugin(*events)[-1] or {}).get("appendSystemContext", "")
        return [name for name in ("Northside", "Harbour") if name in briefing]

    assert clinics(*says("olga", "Hi", "a")) == clinics(*spawned_by("olga")) == ["Northside"]
    assert clinics(prompt("Tidy.", trigger="cron")) == clinics(prompt("Poll.", trigger="heartbeat")) == ["Northside"]
    assert clinics(*says("sam", "Hi", "b")) == clinics(*spawned_by("sam")) == ["Harbour"]
    assert clinics(*says("kim", "Hi", "c")) == clinics(prompt("Hi", channel="chat", senderId="olga")) == []
    assert (
        clinics(prompt("Hi")) == clinics(prompt("Poll.", trigger="heartbeat", sessionKey="agent:main:x:direct:k")) == []
    )


def test_a_scopes_tasks_are_forgotten(plugin, tmp_path):
    for sender in ("olga", "sam"):
        failure = result("get_page", f"401 Unauthorized for {sender}-page", status="error")
        plugin(
            *says(sender, "Get it.", sender), (*before("get_page", name=f"{sender}-page"), sender), (*failure, sender)
        )

    def stored():
        text = "".join(path.read_text() for path in (tmp_path / ".acc-guard" / "tasks").iterdir())
        return [name for name in ("olga", "sam") if f"{name}-page" in text]

    assert stored() == ["olga", "sam"]
    Guard(tmp_path / ".acc-guard", workspace=tmp_path).forget(scope="openclaw:chat:sam")
    assert stored() == ["olga"]
    Guard(tmp_path / ".acc-guard", workspace=tmp_path).forget(scope="owner")
    assert stored() == []


@pytest.mark.parametrize(
    ("decision", "state"), [("deny", "rejected"), ("timeout", "rejected"), ("allow-once", "unknown")]
)
def test_a_call_that_is_not_approved_is_no_hold(plugin, tmp_path, decision, state):
    (tmp_path / "acc-guard.toml").write_text('[tools.wipe]\neffect = "destructive"\n')
    plugin(before("wipe", table="a"), ("decide", decision), finalize("I could not."))
    assert states() == [state]


def test_a_message_is_sent_once_in_a_run(plugin):
    first, second = (before("message", id_, action="send", target="sam", message="Hello") for id_ in "12")
    *_, again, later = plugin(first, result("message", "Sent."), second, (*second, "r2"))
    assert (again["block"], later) == (True, None)


def test_without_a_store_only_a_declared_write_is_blocked(plugin, tmp_path):
    (tmp_path / "acc-guard.toml").write_text('[tools.pay]\neffect = "write"\n')
    shutil.rmtree(tmp_path / ".acc-guard", ignore_errors=True)
    (tmp_path / ".acc-guard").touch()
    declared, other = plugin(before("pay", invoice="A"), _REPEAT)
    assert (declared["block"], other) == (True, None)
