import copy
import json
from datetime import datetime
from types import MappingProxyType

import pytest
from pydantic import BaseModel, Field

from acc_guard import ConfigError
from acc_guard._schemas import first_problem
from tests.checks.cron.jobs import GOOD, announce, at, check, cron, found, job, reminder, rows, stored, turn

CASES = rows("cases.jsonl")
COMMAND = {"kind": "command", "argv": ["./check.sh"]}
RETIRED = job(payload=turn(deliver=True, channel="telegram", to="100000001"), delivery=...)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_labelled_jobs(case):
    verdict = check(case["job"], generation=case["generation"], now=datetime.fromisoformat(case["now"]))
    assert ("error" if not verdict.ok else "warning" if verdict.findings else "ok") == case["verdict"]
    # One label names a second fault, the missing recipient, only in its reason.
    unlisted = {"implicit_route"} if "legacy_delivery" in case["findings"] else set()
    assert {finding.code for finding in verdict.findings} == {*case["findings"], *unlisted}
    assert case["verdict"] != "ok" or first_problem("cron-job", case["job"]) is None


@pytest.mark.parametrize(("release", "generation"), [("2026.3.13", "g2"), ("2026.9.6", "g3")])
def test_what_a_real_gateway_rejected_fails(release, generation):
    stored_only = ("id", "jobId", "state", "createdAtMs", "updatedAtMs")
    rejected = [case for case in CASES if case["cron_add"][release] == "reject"]
    assert len(rejected) > 10
    for case in rejected:
        new = {key: value for key, value in case["job"].items() if key not in stored_only}
        assert not check(new, generation=generation, now=datetime.fromisoformat(case["now"])), case["id"]


@pytest.mark.parametrize(
    "given",
    [
        job(name=..., enabled=..., sessionTarget=..., wakeMode=...),
        job(enabled="true", sessionTarget=" Isolated", payload=turn(kind="agentturn"), agentId=None),
        job(payload=turn(text="left over", timeoutSeconds=0), failureAlert=False),
        job(delivery={"mode": "deliver", "channel": "Slack", "to": "<#C0123>", "threadId": 7}),
        announce(channel="discord", to="channel:123"),
        announce(channel="imessage", to="sms:+15550100"),
        announce(channel="matrix", to="!yourroom:example.org"),
        job(sessionTarget="current", delivery=...),
        job(payload={"kind": "script", "script": "1"}, sessionTarget="main", delivery=...),
        job(schedule={"kind": "stream", "command": ["tail", "-F", "log"], "mode": "match", "match": "E"}),
        job(schedule={"kind": "every", "everyMs": "60000", "tz": "UTC"}),
        *(cron("0 9 * * *", tz=zone) for zone in ("+08:00", "EST", "europe/berlin", "Asia/Calcutta", "PST")),
        *(cron(expr, tz=None) for expr in ("0 */6 * * *", "@hourly", "*/5 * * * 1-5")),
        *(cron(expr) for expr in ("0 9 * * ?", "0 9 1-7 * +1", "0 0 29 2 *")),
        *(at(time) for time in ("2026-09-30T23:59:30Z", "2026-10-02T24:00+0200", "1790931600000")),
        stored(at("2026-01-01T00:00:00Z"), lastRunAtMs=1767225600000),
        stored(job(notify=True, status="ok", description=None, delivery={"to": "telegram:1"})),
        {"action": "add", "job": GOOD},
    ],
)
def test_no_false_alarm(given):
    assert found(given) == ""


@pytest.mark.parametrize(
    ("given", "codes"),
    [
        ({}, "missing_schedule! missing_payload!"),
        (job(schedule="0 9 * * *"), "missing_schedule!"),
        (job(payload=..., message="Write."), "missing_payload!"),
        (job(schedule={"expr": "0 9 * * *", "tz": "UTC"}), "unknown_schedule_kind!"),
        (stored(job(schedule={"expr": "0 9 * * *", "tz": "UTC"})), "unknown_schedule_kind"),
        (stored(job(schedule={"kind": "interval", "everyMs": 60_000})), "unknown_schedule_kind!"),
        (job(payload={"type": "agentTurn", "message": "Write."}), "unknown_payload_kind!"),
        (job(payload={"kind": "heartbeat"}), "unknown_payload_kind!"),
        (job(payload=turn(message=" ")), "empty_payload!"),
        (job(payload={"kind": "command", "argv": "ls -l"}), "empty_payload!"),
        (job(retries=3), "unknown_key!"),
        (stored(job(model="small")), "unknown_key"),
        (job(timezone="UTC"), "misplaced_timezone!"),
        (announce(channel="telegram", to=123), "invalid_value!"),
        (job(delivery=None), "invalid_value! implicit_route"),
        (job(payload=turn(timeoutSeconds="60")), "invalid_value"),
        (job(failureAlert={"afer": 2}), "invalid_value!"),
        (cron("0/15 * * * *"), "invalid_expr!"),
        (cron("0 9 ? * MON"), "question_mark"),
        (cron("0 0 9 * * * 2025"), "never_fires!"),
        (cron("0 9 * * *", tz="UTC+8"), "invalid_timezone!"),
        (cron("0 9 * * *", tz="BST"), "invalid_timezone!"),
        (at("2026-09-30T23:58:00Z"), "at_in_past!"),
        (stored(at("2026-09-30T00:00:00Z")), "at_in_past"),
        (at("2037-01-01T00:00:00Z"), "at_too_far!"),
        (at("2026-10-02 09:00Z"), "invalid_at!"),
        (at(1790931600000), "invalid_at!"),
        (job(schedule={"kind": "every", "everyMs": "1h"}), "invalid_interval!"),
        (job(schedule={"kind": "every", "everyMs": 3600}), "short_interval"),
        (job(schedule={"kind": "stream", "command": "tail log"}), "invalid_event_source!"),
        (job(sessionTarget="main", payload=COMMAND), "target_payload_mismatch!"),
        ({**at("2026-10-02T09:00Z"), "trigger": {"script": "1"}}, "conflicting_settings!"),
        ({**at("2026-10-02T09:00Z"), "pacing": {"min": "1m"}}, "conflicting_settings!"),
        (job(payload={"kind": "script", "script": "1"}, trigger={"script": "1"}), "conflicting_settings!"),
        (job(schedule={"kind": "stream", "command": ["tail"]}, payload=COMMAND), "conflicting_settings!"),
        (reminder(delivery={"mode": "none", "failureDestination": {"to": "1"}}), "conflicting_settings!"),
        (job(delivery={"mode": "none", "completionDestination": {"to": "1"}}), "conflicting_settings!"),
        (job(schedule={"kind": "on-exit"}), "invalid_event_source!"),
        (job(schedule={"kind": "stream", "command": ["tail"], "match": "E"}), "invalid_event_source!"),
        (job(wakeMode="immediate"), "unknown_wake_mode"),
        (reminder(agentId="research"), "main_other_agent"),
        (reminder(delivery=GOOD["delivery"]), "main_announce!"),
        (job(delivery={"channel": "slack", "to": "C1"}), "missing_delivery_mode!"),
        (job(delivery={"mode": "webhook", "to": "example.com/hook"}), "invalid_webhook!"),
        (announce(channel="slack", to="telegram:1"), "channel_mismatch!"),
        (announce(to="user:1"), "implicit_route"),
        (announce(channel="slack", to="YOUR_CHANNEL_ID"), "placeholder_target"),
        (job(isolation={}, delivery=...), "legacy_isolation"),
    ],
)
def test_faults(given, codes):
    assert found(given) == codes


@pytest.mark.parametrize(
    ("given", "codes"),
    [
        (RETIRED, ("", "legacy_delivery", "legacy_delivery!")),
        (stored(RETIRED), ("", "legacy_delivery", "legacy_delivery")),
        (reminder(enabled=...), ("missing_enabled!", "", "")),
        (reminder(wakeMode=...), ("main_next_heartbeat", "", "")),
        (reminder(schedule={"kind": "at", "atMs": 1790931600000}), ("", "legacy_at", "legacy_at!")),
        (reminder(schedule=cron("0/15 * * * *")["schedule"]), ("", "invalid_expr!", "invalid_expr!")),
        (reminder(schedule=cron("0 9 15W * *")["schedule"]), ("invalid_expr!", "", "")),
        (GOOD, ("unsupported_in_generation!", "", "")),
        (
            reminder(schedule={"kind": "on-exit", "command": "make"}),
            ("unsupported_in_generation!", "unsupported_in_generation!", ""),
        ),
    ],
)
def test_generations_differ(given, codes):
    assert tuple(found(given, generation=name) for name in ("g1", "g2", "g3")) == codes


def test_the_generation_follows_from_the_keys():
    assert "missing_enabled!" in found(reminder(enabled=..., schedule={"kind": "at", "atMs": 1790931600000}))
    assert found(RETIRED) == "legacy_delivery"
    assert found({**RETIRED, "displayName": "Digest"}) == "legacy_delivery!"


@pytest.mark.parametrize(
    ("text", "is_shell"),
    [
        *((text, True) for text in ("./backup.sh", "/usr/bin/backup --all", "git pull", "TZ=UTC python3 -m report")),
        *((text, True) for text in ("touch ran.txt", "curl https://example.com", "exec: bash ~/x.sh")),
        *((text, True) for text in ("Run bash ~/backup.sh", "执行 python3 report.py", "请运行python3 report.py。")),
        *((text, False) for text in ("Run 5.5 km", "Run the dishwasher.", "Run git training", "执行晨间计划")),
        *((text, False) for text in ("make dinner", "cat food is low", "python class at 5", "git training today")),
        *((text, False) for text in ("/new", "Check that backup.sh ran.", "find the keys", "node 3 is down")),
    ],
)
def test_shell_commands_are_told_from_reminders(text, is_shell):
    assert found(reminder(text)) == ("shell_in_system_event" if is_shell else "")


@pytest.mark.parametrize(
    ("given", "codes"),
    [
        (reminder(), "strict_payload! strict_target! strict_delivery!"),
        (job(payload=COMMAND), "strict_payload!"),
        (job(sessionTarget="current"), "strict_target!"),
        (job(delivery={"mode": "none"}), "strict_delivery!"),
        (job(wakeMode="next-heartbeat"), "strict_wake_mode!"),
    ],
)
def test_strict_mode_says_how_to_turn_it_off(given, codes):
    assert (found(given), found(given, strict=True)) == ("", codes)
    assert all("strict=False" in finding.remedy for finding in check(given, strict=True).findings)


@pytest.mark.parametrize("given", [RETIRED, job(delivery=..., deliver=True, channel="telegram", to="100000001")])
def test_retired_delivery_counts_as_on_and_is_rewritten(given):
    [finding] = check(given, strict=True).findings
    assert (finding.level, finding.code, finding.fixed) == ("warning", "legacy_delivery", GOOD)


@pytest.mark.parametrize(
    ("given", "mended"),
    [
        (job(sessionTarget="main"), GOOD),
        (job(payload={"kind": "systemEvent", "text": "Write the digest."}), GOOD),
        (job(payload={"kind": "agentTurn", "text": "Write the digest."}), GOOD),
        (job(timezone="Europe/Berlin", schedule={"kind": "cron", "cron": "0 9 * * *"}), GOOD),
        (announce(channel="telegram", chatId=100000001), GOOD),
        (job(delivery={"mode": "silent"}), job(delivery={"mode": "none"})),
        (cron("5/15 22-2 * * FRIDAY-MONDAY"), cron("5-59/15 22-23,0-2 * * 5-6,0-1")),
        (cron("0 9 * * *", tz="UTC+8"), cron("0 9 * * *", tz="+08:00")),
        (at("1790931600"), at("2026-10-02T09:00:00Z")),
        (at("2026-10-02T09:00", tz="Asia/Tokyo"), at("2026-10-02T09:00:00+09:00")),
    ],
)
def test_mends(given, mended):
    before = copy.deepcopy(given)
    assert check(given).findings[0].fixed == mended
    assert (found(mended), given) == ("", before)


@pytest.mark.parametrize("generation", [None, "g1", "g2", "g3"])
def test_no_value_anywhere_breaks_the_check(generation):
    odd = [None, True, -1, 1e300, "", "\ud800", [[]], {"kind": {}}]
    for base in (stored(GOOD), at("2026-10-02T09:00Z"), RETIRED):
        for value in odd:
            variants = [{**base, key: value} for key in base]
            parts = (part for part in ("schedule", "payload", "delivery") if part in base)
            variants += [{**base, part: {**base[part], key: value}} for part in parts for key in base[part]]
            for variant in variants:
                assert "check_error" not in found(variant, generation=generation, strict=True), variant


def test_a_job_may_be_a_mapping_a_model_or_text():
    class Model(BaseModel):
        id: str | None = None
        schedule: dict
        payload: dict
        delivery: dict | None = None
        target: str = Field(alias="sessionTarget")

    bad = job(sessionTarget="main", delivery=...)
    for given in (MappingProxyType(bad), Model(**bad), json.dumps(bad), f"\ufeff// Mine\n{json.dumps(bad)}"):
        assert found(given) == "main_agent_turn!"


def test_anything_else_is_a_finding():
    loop = {}
    loop["self"] = loop
    for given in (None, 3, [GOOD], "at nine", "[" * 100_000, object(), loop, job(name=float("nan"))):
        assert found(given) == "invalid_job!"


@pytest.mark.parametrize("options", [{"generation": "g4"}, {"now": "today"}, {"strict": "no"}])
def test_wrong_options(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        check(GOOD, **options)


def test_only_a_failed_check_becomes_a_pattern(box):
    assert box.guard.check_cron(announce())
    assert not box.guard.check_cron(job(sessionTarget="main"))
    assert [(pattern.tool, pattern.signature) for pattern in box.guard.patterns()] == [
        ("check:cron", "main_agent_turn")
    ]


def test_findings_hold_no_secret():
    token = "ghp_" + "a1B2" * 9
    verdict = check(job(payload=turn(deliver=True, to=token), delivery=..., sessionTarget=token))
    assert not verdict.ok
    assert token not in str(verdict)


@pytest.mark.parametrize(
    ("given", "code", "is_error"),
    [
        *((announce(channel="telegram", to=to), "placeholder_target", True) for to in ("<YOUR_CHAT_ID>", "${CHAT}")),
        (announce(channel="telegram"), "channel_without_recipient", True),
        (announce(to="telegram:"), "channel_without_recipient", True),
        (announce(channel="slack", to="#your-team"), "placeholder_target", False),
        (announce(channel="last"), "implicit_route", False),
    ],
)
def test_strict_mode_refuses_a_delivery_that_cannot_work(given, code, is_error):
    assert (found(given), found(given, strict=True)) == (code, code + "!" * is_error)
    assert ("strict=False" in check(given, strict=True).findings[0].remedy) == is_error


@pytest.mark.parametrize(
    "given",
    [
        job(delivery={"mode": "none"}),
        job(delivery={"mode": "none", "to": "100000001"}),
        job(delivery={"mode": "none", "channel": "telegram", "to": "<CHAT>"}),
        job(delivery=..., payload=turn(deliver=False)),
        job(sessionTarget="main", delivery=...),
        job(sessionTarget="current", delivery=...),
        reminder(),
        reminder(delivery={"mode": "announce"}),
    ],
)
def test_no_mend_sends_to_an_unnamed_recipient(given):
    findings = check(given, strict=True).findings
    assert {finding.fixed is None for finding in findings if finding.level == "error"} == {True}
    assert all(finding.fixed["delivery"] == {"mode": "none"} for finding in findings if finding.fixed)


def test_a_named_recipient_allows_the_mend():
    off, hook = {**GOOD["delivery"], "mode": "none"}, {"mode": "webhook", "to": "https://example.com/hook"}
    for given in (job(delivery=off), reminder("Write the digest.", delivery=off)):
        assert check(given, strict=True).findings[0].fixed == GOOD
    assert check(job(delivery={**hook, "mode": "none"}), strict=True).findings[0].fixed == job(delivery=hook)


@pytest.mark.parametrize(
    ("expr", "code", "meant"),
    [
        ("* 9 * * *", "repeats_in_period", "0 9 * * *"),
        ("* */2 * * *", "repeats_in_period", "0 */2 * * *"),
        ("* 30 9 * * *", "repeats_in_period", "0 30 9 * * *"),
        ("0 9 * * * *", "stray_field", "0 9 * * *"),
        ("30 9 * * 1-5 *", "stray_field", "30 9 * * 1-5"),
        ("30 9 * * * 1-5", "stray_field", "30 9 * * 1-5"),
    ],
)
def test_an_expression_that_fires_more_often_than_meant(expr, code, meant):
    [finding] = check(cron(expr)).findings
    assert (finding.level, finding.code, finding.fixed) == ("warning", code, None)
    assert f'"{meant}"' in finding.remedy


def test_frequent_expressions_that_are_meant():
    five = ("* * * * *", "* 9-17 * * 1-5", "0-59 9 * * *", "*/5 9 * * *")
    for expr in (*five, "0 0 * * * *", "0 30 * * * *", "0 */5 * * * *", "0 0 9 * * *", "*/30 * * * * *"):
        assert found(cron(expr)) == "", expr


@pytest.mark.parametrize(
    ("name", "zone", "is_mended"),
    [
        ("Asia/Beijing", "Asia/Shanghai", True),
        ("Los Angeles", "America/Los_Angeles", True),
        ("Europe/Berln", "Europe/Berlin", True),
        ("China Standard Time", "Asia/Shanghai", False),
        ("Mars/Olympus", "Europe/Berlin", False),
    ],
)
def test_a_near_miss_gets_a_real_zone(name, zone, is_mended):
    [finding] = check(cron("0 9 * * *", tz=name)).findings
    assert zone in finding.remedy
    assert finding.fixed == (cron("0 9 * * *", tz=zone) if is_mended else None)
