import json
import os
from pathlib import Path

import pytest

from acc_guard import Guard
from acc_guard._schemas import first_problem
from tests.checks.cron.jobs import DATA, GOOD, NOW, announce, cron, job, reminder, rows, stored
from tests.cli.conftest import cli  # noqa: F401

OUTPUTS = json.loads((DATA / "outputs.json").read_text(encoding="utf-8"))
NOW_MS = int(NOW.timestamp() * 1000)
BAD = job(sessionTarget="main")


@pytest.fixture
def command(cli):  # noqa: F811
    def run(document, *options):
        if document is not None:
            data = document if isinstance(document, bytes) else json.dumps(document).encode()
            Path("jobs.json").write_bytes(data)
        return cli("check", "cron", "jobs.json", "--now", NOW.isoformat(), *options)

    run.cli = cli
    return run


def report(run):
    result = json.loads(run.out)
    assert run.code == (0 if result["ok"] else 1)
    assert first_problem("cron-report", result) is None
    assert not any(first_problem("verdict", verdict) for verdict in (result, *result["jobs"]))
    return result


def codes(run):
    return {each["name"]: [finding["code"] for finding in each["findings"]] for each in report(run)["jobs"]}


def test_a_good_job_shows_its_next_times(command):
    run = command.cli("check", "cron", "-", "--now", "2026-10-24", stdin=json.dumps(GOOD).encode())
    assert run.code == 0
    assert all(time in run.out for time in ("10-24T09:00:00+02:00", "10-25T09:00:00+01:00", "10-26T09:00:00+01:00"))


def test_a_list_is_judged_job_by_job_and_counted_once(command):
    result = report(command([GOOD, BAD, BAD, 7], "--json"))
    assert [(each["job"], each["code"]) for each in result["findings"]] == [
        (1, "main_agent_turn"),
        (2, "main_agent_turn"),
        (3, "invalid_job"),
    ]
    assert [each["corrected"] for each in result["jobs"]] == [None, GOOD, GOOD, None]
    assert [pattern.count for pattern in Guard().patterns()] == [1, 1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_files_as_people_save_them(command, encoding):
    clean = command({"version": 1, "jobs": [BAD]}, "--json")
    text = f"// Mine\n{{version: 1, jobs: [{json.dumps(BAD, indent=2)},]}}".replace("\n", "\r\n")
    assert command(text.encode(encoding), "--json") == clean


def test_a_real_listing(command):
    assert codes(command(OUTPUTS["2026.9.6 cron list --all --json"], "--json")) == {
        "heartbeat-main": [],
        "stretch": [],
        "queue none": [],
        "queue best": ["implicit_route", "best_effort", "ok_not_delivered", "no_route"],
        "queue check": ["implicit_route", "no_route"],
    }
    assert codes(command(None, "--json", "--strict"))["heartbeat-main"] == []


@pytest.mark.parametrize(
    ("jobs", "log"),
    [
        ("2026.9.6 cron list --all --json", json.dumps(OUTPUTS["2026.9.6 cron.runs"], indent=2)),
        ("2026.3.13 cron/jobs.json", "\n".join(map(json.dumps, OUTPUTS["2026.3.13 cron/runs lines"]))),
    ],
    ids=["listing", "store"],
)
def test_real_runs_that_delivered_nothing(command, jobs, log):
    def lost(run):
        return [name for name, found in codes(run).items() if "ok_not_delivered" in found]

    Path("runs").write_text(log, encoding="utf-8")
    stateless = [{**each, "state": {}} for each in OUTPUTS[jobs]["jobs"]]
    assert lost(command(stateless, "--json")) == []
    assert lost(command(stateless, "--json", "--runs", "runs")) == ["queue best"]
    assert lost(command(OUTPUTS[jobs], "--json")) == ["queue best"]
    assert "no run belongs" in command(stored(GOOD), "--runs", "runs").err


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (stored(GOOD, nextRunAtMs=NOW_MS - 3_600_000), ["overdue"]),
        (stored(GOOD, nextRunAtMs=NOW_MS - 240_000), []),
        (stored(GOOD, nextRunAtMs=NOW_MS - 3_600_000, runningAtMs=NOW_MS - 3_500_000), []),
        (stored(job(enabled=False), nextRunAtMs=NOW_MS - 3_600_000), []),
        (stored(GOOD, lastStatus="ok", lastDeliveryStatus="not-delivered"), ["ok_not_delivered"]),
        (stored(GOOD, lastStatus="ok", lastDeliveryStatus="not-delivered", deliverySuppressionReason="silent"), []),
        (stored(GOOD, lastStatus="error", consecutiveErrors=1), []),
        (stored(GOOD, lastStatus="error", consecutiveErrors=3), ["runs_failing"]),
        (stored(job(enabled=False), autoDisabled={"reason": "consecutive-failures"}), ["auto_disabled"]),
    ],
)
def test_state(command, given, expected):
    assert codes(command(given, "--json")) == {"Digest": expected}


@pytest.mark.parametrize("strict", [[], ["--strict"]])
def test_every_printed_fix_passes_and_names_no_new_recipient(command, strict):
    printed = 0
    for case in rows("cases.jsonl"):
        options = ["--generation", case["generation"], "--now", case["now"], *strict]
        run = command(case["job"], "--fix", *options)
        if not run.out:
            assert (run.code, "needs your decision" in run.err) == (1, True)
            continue
        printed += run.code
        assert json.loads(run.out).get("delivery", {}).get("to") == case["job"].get("delivery", {}).get("to")
        assert command(run.out.encode(), *options).code == 0, case["id"]
    assert printed >= 9


def test_a_fixed_store_keeps_its_form_and_its_other_jobs(command):
    other = stored(reminder("喝水"), lastStatus="ok")
    run = command({"version": 1, "jobs": [other, BAD]}, "--fix")
    assert json.loads(run.out) == {"version": 1, "jobs": [other, GOOD]}
    assert "喝水" in run.out
    assert "mended: main_agent_turn" in run.err


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b'{\n  "name": "a"\n  "b": 1}', "line 3, column 3"),
        (b'{"name": "a",\n "schedule": {', "line 2"),
        (b'{"name": "caf\xe9"}', "not UTF-8"),
        (b'{"jobs": 3}', "list of jobs"),
        (b"SQLite format 3\0", "cron list"),
        pytest.param(b"[" * 1_000_000, "nested", id="deep"),
        pytest.param(b"[" * 100 + b"]" * 100, "nested", id="deep and valid"),
        pytest.param(b"[" + b"{}," * 3000 + b"]", "more than 2000 jobs", id="many"),
    ],
)
def test_unreadable_text(command, data, cause):
    command(data).refused("jobs.json", cause)


@pytest.mark.skipif(os.name == "nt", reason="needs a FIFO and a sparse file")
def test_unreadable_files(command):
    os.mkfifo("pipe")
    Path("folder").mkdir()
    with Path("huge").open("wb") as huge:
        huge.truncate(5 * 2**30)
    for name, cause in {"pipe": "regular", "folder": "directory", "huge": "16 MiB", "gone": "No such"}.items():
        command.cli("check", "cron", name).refused(name, cause)
        command(GOOD, "--runs", name).refused(name, cause)


def test_wrong_options(command):
    Path("runs").write_text('{"status": "ok"}\n{"status": }\n', encoding="utf-8")
    command(GOOD, "--runs", "runs").refused("runs: line 2")
    command(GOOD, "--runs", "jobs.json").refused("no run")
    command(GOOD, "--now", "soon").refused("--now")
    command(GOOD, "--generation", "4").refused("g3")


def test_fix_tells_the_warnings_that_remain(command):
    run = command(job(schedule="0 9 * * *"), "--fix")
    assert json.loads(run.out)["schedule"] == {"kind": "cron", "expr": "0 9 * * *"}
    assert "warning after mending: no_timezone" in run.err
    assert command({**cron("0 9 * * *", tz=""), "sessionTarget": "main"}, "--fix").err.count("no_timezone") == 1


@pytest.mark.parametrize(
    ("given", "hours_ago", "is_overdue"),
    [
        (GOOD, 41, True),
        (GOOD, 17, False),
        (cron("0 9 * * *", tz=None), 47, True),
        (cron("0 9 * * *", tz=None), 23, False),  # 9:00 in Shanghai.
        (job(schedule={"kind": "every", "everyMs": 7_200_000}), 3, True),
        (job(schedule={"kind": "every", "everyMs": 7_200_000}), 2, False),
        (job(updatedAtMs=NOW_MS - 3_600_000), 41, False),
        (job(trigger={"script": "1"}), 41, False),
        (job(enabled=False), 41, False),
    ],
)
def test_overdue_by_the_schedule_when_the_log_names_no_next_run(command, given, hours_ago, is_overdue):
    Path("runs").write_text(json.dumps({"status": "ok", "runAtMs": NOW_MS - hours_ago * 3_600_000}), encoding="utf-8")
    assert ("overdue" in codes(command(stored(given), "--json", "--runs", "runs"))["Digest"]) == is_overdue


@pytest.mark.parametrize(
    ("given", "keys"),
    [
        (GOOD, []),
        (announce(channel="slack"), ["to"]),
        (announce(to="slack:C1", bestEffort=True), ["bestEffort"]),
        (announce(), ["channel", "to"]),
    ],
)
def test_the_remedy_for_a_lost_run_fits_the_job(command, given, keys):
    result = report(command(stored(given, lastStatus="ok", lastDeliveryStatus="not-delivered"), "--json"))
    remedy = result["findings"][-1]["remedy"]
    assert [key for key in ("channel", "to", "bestEffort") if f"`delivery.{key}`" in remedy] == keys
