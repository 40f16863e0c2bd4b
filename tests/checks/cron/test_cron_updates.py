"""An update is judged as the job that results."""

import json

import pytest

from acc_guard import CheckFailed, ConfigError, guard_cron
from tests.checks.cron.jobs import GOOD, announce, cron, job, reminder, rows, stored

NEVER = cron("0 9 30 2 *")
IN_MAIN = job(sessionTarget="main")
HOOK = job(delivery={"mode": "webhook", "to": "https://example.com/hook"})


def errors(before, patch, **options):
    @guard_cron(job="patch", stored=lambda arguments: before and stored(before), **{"strict": False, **options})
    def update(job_id, patch):
        return []

    try:
        return update("job-1", patch)
    except CheckFailed as failed:
        return [finding.code for finding in failed.verdict.findings if finding.level == "error"]


@pytest.mark.parametrize(
    ("before", "patch", "code"),
    [
        (GOOD, {"sessionTarget": "main"}, "main_agent_turn"),
        (GOOD, {"payload": {"text": "Stretch."}}, "isolated_system_event"),
        (GOOD, {"delivery": {"channel": "webchat"}}, "webchat_channel"),
        (GOOD, {"delivery": {"to": "slack:C1"}}, "channel_mismatch"),
        (GOOD, {"delivery": {"mode": "webhook"}}, "invalid_webhook"),
        (GOOD, {"schedule": NEVER["schedule"]}, "never_fires"),
        (GOOD, {"cron": "0 9 30 2 *", "tz": "UTC"}, "never_fires"),
        (GOOD, {"schedule": {"kind": "at", "at": "2020-01-01T00:00:00Z"}}, "at_in_past"),
        (reminder(), {"delivery": GOOD["delivery"]}, "main_announce"),
        (IN_MAIN, {"sessionTarget": "isolated", "schedule": NEVER["schedule"]}, "never_fires"),
        (IN_MAIN, {"sessionTarget": "isolated", "delivery": {"mode": "webhook"}}, "invalid_webhook"),
        (NEVER, {"sessionTarget": "main", "schedule": GOOD["schedule"]}, "main_agent_turn"),
        ({**NEVER, "enabled": False}, {"enabled": True}, "never_fires"),
        (None, {"schedule": NEVER["schedule"]}, "never_fires"),
        (None, {"sessionTarget": "main", "payload": GOOD["payload"]}, "main_agent_turn"),
    ],
)
def test_an_update_that_breaks_a_job_is_refused(before, patch, code):
    assert errors(before, patch) == [code]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("before", "patch"),
    [
        (GOOD, {"payload": {"model": None, "message": "Be brief."}}),
        (GOOD, {"message": "Be brief.", "every": 3_600_000}),
        (GOOD, {"delivery": {"to": "100000002"}, "description": None}),
        (HOOK, {"delivery": {"mode": "webhook"}}),
        (IN_MAIN, {"sessionTarget": "isolated"}),
        ({**NEVER, "sessionTarget": "main"}, {"schedule": GOOD["schedule"]}),
        ({**NEVER, "sessionTarget": "main"}, {**NEVER, "name": "Renamed"}),
        (announce(mode="loud", channel="webchat"), {"delivery": {"mode": "announce"}}),
        (reminder(enabled=False), {"enabled": True}),
        (None, {"sessionTarget": "main"}),
        (None, {"delivery": {"mode": "webhook"}}),
        (None, {**NEVER, "enabled": False}),
    ],
)
def test_an_update_that_does_no_harm_passes(before, patch, strict):
    assert errors(before, patch, strict=strict) == []


def test_a_job_that_becomes_a_reminder_loses_its_delivery():
    patch = {"sessionTarget": "main", "payload": reminder()["payload"]}
    assert errors(GOOD, patch) == []
    assert "strict_delivery" in errors(GOOD, patch, strict=True)


def test_any_job_can_be_disabled_renamed_or_rescheduled():
    for case in rows("cases.jsonl"):
        for patch in ({"enabled": False}, {"name": "Renamed"}, {"schedule": GOOD["schedule"]}):
            assert errors(case["job"], patch, strict=True, generation=case["generation"]) == [], case["id"]


def test_a_lookup_that_fails_leaves_the_patch_to_be_judged():
    update = guard_cron(stored=lambda arguments: {}["gone"])(lambda patch: "saved")
    assert update({"enabled": False}) == "saved"
    with pytest.raises(CheckFailed):
        update({"schedule": NEVER["schedule"]})
    with pytest.raises(ConfigError, match="stored"):
        guard_cron(stored=GOOD)


def test_a_call_of_openclaws_tool_is_judged_by_openclaws_store(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENCLAW_STATE_DIR", str(tmp_path))
    (tmp_path / "cron").mkdir()
    (tmp_path / "cron/jobs.json").write_text(json.dumps({"version": 1, "jobs": [stored(GOOD)]}))
    whole = guard_cron(lambda call: "saved")
    spread = guard_cron(job="patch")(lambda action, id, patch: "saved")
    for update in (
        lambda patch: whole({"action": "update", "jobId": "job-1", "patch": patch}),
        lambda patch: spread("update", "job-1", patch),
    ):
        assert update({"name": "Renamed"}) == "saved"
        with pytest.raises(CheckFailed, match="main_agent_turn"):
            update({"sessionTarget": "main"})
