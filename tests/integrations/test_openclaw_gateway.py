"""The installed plugin in a real gateway. These run only with TEST_OPENCLAW."""

import json
import re
import sys
import time
import uuid

import pytest

from acc_guard import Guard
from acc_guard._cli import main
from tests.integrations.drivers import seen_in
from tests.support.agents import call
from tests.support.service import HANG

pytestmark = pytest.mark.slow

JOB = {
    "name": "chore",
    "schedule": {"kind": "every", "everyMs": 86_400_000},
    "sessionTarget": "isolated",
    "payload": {"kind": "agentTurn", "message": "Tidy up."},
    "delivery": {"mode": "none"},
}


def seen(messages):
    return seen_in(messages, lambda message: bool(message.get("tool_calls")))


def add(job):
    return call("tool_call", id="automations", args={"action": "add", "job": job})


def jobs(gateway):
    return [job["name"] for job in gateway.call("cron.list", includeDisabled=True)["jobs"]]


def add_rule(gateway, *words):
    assert main(["rules", "add", *words, "--workspace", str(gateway.workspace)]) == 0


def patterns(gateway):
    return Guard(workspace=gateway.workspace).patterns()


def states(gateway):
    return [write.state for write in Guard(workspace=gateway.workspace).writes()]


def test_a_bad_job_is_blocked_and_a_good_one_saved(gateway):
    never = {**JOB, "name": "never", "schedule": {"kind": "cron", "expr": "0 9 30 2 *", "tz": "UTC"}}
    results = seen(gateway.as_owner([add(never), add(JOB)])).results
    assert "`automations` was refused and did not run. The cron check failed." in results[0]
    assert "[acc-guard]" not in results[1]
    assert {"chore", "never"} & set(jobs(gateway)) == {"chore"}
    assert [pattern.tool for pattern in patterns(gateway)] == ["check:cron"]


def test_an_update_is_checked_as_the_job_that_results(gateway):
    def saved():
        return next(job for job in gateway.call("cron.list", includeDisabled=True)["jobs"] if job["name"] == "updated")

    def steps():
        yield add({**JOB, "name": "updated"})
        id_ = saved()["id"]
        for patch in ({"sessionTarget": "main"}, {"enabled": False}):
            yield call("tool_call", id="automations", args={"action": "update", "jobId": id_, "job": patch})

    _, breaking, disabling = seen(gateway.as_owner(steps())).results
    assert ("main_agent_turn" in breaking, "[acc-guard]" in disabling) == (True, False)
    job = saved()
    assert (job["sessionTarget"], job["enabled"]) == ("isolated", False), disabling


def test_upkeep_records_a_run_that_reads_ok_and_failed(gateway, monkeypatch):
    monkeypatch.setenv("OPENCLAW_STATE_DIR", str(gateway.settings.parent))
    delivery = {"mode": "announce", "bestEffort": True}
    id_ = gateway.call("cron.add", **{**JOB, "name": "denied", "delivery": delivery})["id"]
    gateway.model.script(["SYSTEM_RUN_DENIED: approval required"])
    gateway.call("cron.run", id=id_, mode="force")
    deadline = time.monotonic() + 120
    while not gateway.call("cron.runs", id=id_)["entries"] and time.monotonic() < deadline:
        time.sleep(1)
    for _ in range(2):
        assert main(["upkeep", "--workspace", str(gateway.workspace)]) == 0
    found = {each.signature.partition(":")[0]: each.count for each in patterns(gateway) if "denied" in each.example}
    assert found == {"ok_but_failed": 1, "ok_not_delivered": 1}


def test_strict_mode_is_a_setting(gateway):
    (gateway.workspace / "acc-guard.toml").write_text("[openclaw]\nstrict_cron = true\n")
    assert "strict_" in seen(gateway.as_owner([add({**JOB, "name": "silent"})])).results[0]
    assert "silent" not in jobs(gateway)


def test_a_command_that_exits_with_an_error_is_a_failure_whatever_its_title(gateway):
    command = "echo ran >> runs.txt; echo 'curl: (22) The requested URL returned error: 401' >&2; exit 22"
    steps = [call("exec", command=command, title=title) for title in ("Fetch", "Fetch again")]
    results = seen(gateway.chat([*steps, "I could not fetch it."])).results
    assert "[acc-guard]" not in results[0]  # The guard knows no more than the error says.
    assert "was refused and did not run" in results[1]
    assert (gateway.workspace / "runs.txt").read_text() == "ran\n"


def test_a_cron_run_is_briefed_and_the_skill_is_offered(gateway):
    add_rule(gateway, "Write dates as YYYY-MM-DD.")
    job = gateway.call("cron.add", **{**JOB, "name": "briefed"})
    gateway.model.script(["Nothing to tidy."])
    gateway.call("cron.run", id=job["id"], mode="force")
    deadline = time.monotonic() + 120
    while not gateway.model.requests and time.monotonic() < deadline:
        time.sleep(0.2)
    system, *others = gateway.model.requests[0]["messages"]
    assert "[cron:" in json.dumps(others)
    assert "Write dates as YYYY-MM-DD." in json.dumps(system)
    assert "Recalls earlier fixes" in json.dumps(system)
    assert "YYYY-MM-DD." not in json.dumps(others)


def test_a_false_done_that_cannot_go_back_is_marked(gateway):
    sent = gateway.deliver([call("exec", command="touch other.txt"), "Done. I saved the report to out/report.csv."])
    assert len(gateway.model.requests) == 2
    assert "[acc-guard] Unverified:" in sent


def test_the_delivery_policy_holds_a_message_back(gateway):
    (gateway.workspace / "policy.json").write_text("{}")
    (gateway.workspace / "acc-guard.toml").write_text('[openclaw]\ndelivery_policy = "policy.json"\n')
    sent = gateway.deliver(["The key is sk-live-4eC39HqLyjWDarjtT1zdp7dcXk and the total is {{total}}."])
    assert "A message was held back" in sent
    assert "4eC39Hq" not in sent
    assert gateway.deliver(["The total is 12."]) == "The total is 12."
    send = call("tool_call", id="message", args={"action": "send", "channel": "outbox", "target": "reader"})
    send["args"]["args"]["message"] = "Dear {{name}}"
    assert "The delivery check failed" in seen(gateway.as_owner([send])).results[0]


def test_a_correction_is_counted(gateway):
    gateway.chat(["Here is the report as JSON."], "Send the report.", session="corrected")
    gateway.chat(["Sorry."], "No, that's wrong. I asked for CSV, not JSON.", session="corrected")
    assert [(pattern.tool, pattern.count) for pattern in patterns(gateway)] == [(None, 1)]


def test_a_destructive_tool_waits_for_a_person(gateway):
    (gateway.workspace / "acc-guard.toml").write_text('[tools.write]\neffect = "destructive"\n')
    [result] = seen(gateway.chat([call("write", path="wiped.txt", content="x"), "I could not."])).results
    assert "approval" in result.lower()
    assert not (gateway.workspace / "wiped.txt").exists()
    assert patterns(gateway) == []
    assert states(gateway) == ["rejected"]


def test_broken_settings_stop_neither_ordinary_tools_nor_the_check_of_a_job(gateway):
    (gateway.workspace / "acc-guard.toml").write_text("[broken")
    never = {**JOB, "name": "unchecked", "schedule": {"kind": "cron", "expr": "0 9 30 2 *", "tz": "UTC"}}
    results = seen(gateway.as_owner([call("exec", command="echo ordinary"), add(never)])).results
    assert results[0].strip() == "ordinary"
    assert "The cron check failed" in results[1]
    assert "unchecked" not in jobs(gateway)


def test_an_aborted_write_is_held_until_the_user_quotes_its_id(gateway, service):
    service.answer("/refunds", HANG, 200)
    refund = call("exec", command=f"curl -sS -m 60 {service.url}/refunds -d order=A17", yieldMs=60_000)
    gateway.abort([refund], session="aborted", when=lambda: service.hits["/refunds"])
    gateway.chat([refund], "continue", session="aborted")
    [write] = Guard(workspace=gateway.workspace).writes(state="unknown")
    assert service.hits["/refunds"] == 1
    gateway.chat([refund], f"{write.id} never arrived.", session="aborted")
    assert (service.hits["/refunds"], states(gateway)) == (2, ["done"])


@pytest.mark.parametrize(("action", "state"), [("poll", "done"), ("kill", "unknown")])
def test_a_slow_command_is_held_until_process_tells_its_end(gateway, service, action, state):
    script = f"until [ -e {action}.go ]; do sleep 0.1; done; curl -sS {service.url}/pay -d order=A17\n"
    (gateway.workspace / "pay.sh").write_text(script)

    def steps():
        yield call("exec", command="sh pay.sh", yieldMs=100)
        job = re.search(r"session ([\w-]+), pid", json.dumps(gateway.model.requests[-1]))[1]
        yield call("exec", command="sh pay.sh")
        told.extend(seen(gateway.model.requests[-1]["messages"]).results)
        (gateway.workspace / "poll.go").touch()
        yield call("process", action=action, sessionId=job, timeout=30_000)

    told = []
    gateway.chat(steps())
    assert "may still be running" in told[1]
    assert (service.hits["/pay"], states(gateway)) == (int(state == "done"), [state])


def test_each_sender_is_briefed_with_their_own_corrections(gateway):
    group = {"session": "outbox:group:team", "chat": "group"}
    for sender, clinic in (("olga", "Northside"), ("sam", "Harbour")):
        gateway.receive(["Booked."], "Book my visit.", sender=sender, **group)
        gateway.receive(["Noted."], f"No, that's wrong. Always book at the {clinic} clinic.", sender=sender, **group)

    def clinics(messages):
        return [name for name in ("Northside", "Harbour") if name in str(messages[0]["content"])]

    for sender, own in (("olga", ["Northside"]), ("sam", ["Harbour"]), ("kim", [])):
        assert clinics(gateway.receive(["Hello."], "Hi", sender=sender, session=f"outbox:direct:{sender}")) == own
    assert clinics(gateway.as_owner(["Hello."])) == ["Northside"]


def test_the_skills_commands_work_in_the_senders_scope(gateway):
    def run(sender, *commands):
        steps = [call("exec", command=f"{sys.executable} -m acc_guard {each}", yieldMs=60_000) for each in commands]
        messages = gateway.receive(steps, "Go.", sender=sender, session=f"outbox:direct:{uuid.uuid4().hex}")
        return "".join(seen(messages).results)

    run("sam", "memory add 'Sam likes quinces.'", "log --pattern pears --mitigation 'Offer quinces.'")
    found = {sender: run(sender, "memory search likes", "brief") for sender in ("sam", "olga", "kim")}
    assert [sender for sender in found if "quinces" in found[sender]] == ["sam"]
