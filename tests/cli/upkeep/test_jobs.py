"""Upkeep records the OpenClaw jobs that fail in silence."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from acc_guard import Guard, _clock
from tests.checks.cron.jobs import GOOD, reminder

HOUR = 3_600_000
DENIED = {"summary": "INVALID_REQUEST: SYSTEM_RUN_DENIED: approval cannot safely bind this command"}
LOST = {"delivered": False, "deliveryStatus": "not-delivered"}
TABLES = {
    "cron_run_logs": ("job_id, ts, entry_json", "?, ?, ?"),
    "task_runs": ("source_id, ended_at, detail_json, runtime", "?, ?, ?, 'cron'"),
}


class OpenClaw:
    """Writes jobs and runs as one of OpenClaw's generations does."""

    def __init__(self, folder):
        self.folder, self.layout = folder, "file"
        self.now = int(_clock.current.now().timestamp() * 1000)
        (folder / "cron/runs").mkdir(parents=True)
        (folder / "state").mkdir()
        self.settle()

    def settle(self, workspace=".", **more):
        agents = {"defaults": {"workspace": str(Path(workspace).absolute())}}
        (self.folder / "openclaw.json").write_text(json.dumps({"agents": agents, **more}))

    def store(self, name, *runs, job=GOOD, **state):
        job, state = {**job, "id": name, "name": name}, {"nextRunAtMs": self.now + HOUR, **state}
        fine = {"status": "ok", "summary": "2 items are low.", "delivered": True, "deliveryStatus": "delivered"}
        times = range(self.now - 9 * HOUR, self.now, HOUR)
        runs = [{**fine, "runAtMs": at, "ts": at + 9, **run} for at, run in zip(times, runs, strict=False)]
        if self.layout in TABLES:
            self._in_database(job, state, runs)
            return
        if self.layout == "state file":
            self._add("jobs-state.json", {}, lambda jobs: {**jobs, name: {"state": state}})
        else:
            job["state"] = state
        self._add("jobs.json", [], lambda jobs: [*(each for each in jobs if each["id"] != name), job])
        (self.folder / f"cron/runs/{name}.jsonl").write_text("".join(f"{json.dumps(run)}\n" for run in runs) + '{"ts')

    def _add(self, name, empty, change):
        path = self.folder / "cron" / name
        jobs = json.loads(path.read_text())["jobs"] if path.exists() else empty
        path.write_text(json.dumps({"version": 1, "jobs": change(jobs)}))

    def _in_database(self, job, state, runs):
        columns, values = TABLES[self.layout]
        with closing(sqlite3.connect(self.folder / "state/openclaw.sqlite")) as database, database:
            database.execute(f"CREATE TABLE IF NOT EXISTS {self.layout} ({columns}, UNIQUE ({columns}))")
            database.execute(
                "CREATE TABLE IF NOT EXISTS cron_jobs"
                " (store_key, job_id UNIQUE, job_json, state_json, runtime_updated_at_ms, updated_at)"
            )
            row = (job["id"], json.dumps(job), json.dumps(state))
            database.execute("REPLACE INTO cron_jobs VALUES ('jobs.json', ?, ?, ?, NULL, 1)", row)
            rows = [(job["id"], run["ts"], json.dumps(run)) for run in runs]
            database.executemany(f"REPLACE INTO {self.layout} VALUES ({values})", rows)


@pytest.fixture
def openclaw(tmp_path_factory, monkeypatch, box):
    monkeypatch.setenv("OPENCLAW_STATE_DIR", str(folder := tmp_path_factory.mktemp("openclaw")))
    return OpenClaw(folder)


def counts(cli):
    assert cli.json("upkeep")["failed_steps"] == []
    return {pattern.signature.partition(":")[0]: pattern.count for pattern in Guard().patterns()}


@pytest.mark.parametrize("layout", ["file", "state file", *TABLES])
def test_each_failure_counts_once(cli, openclaw, layout):
    openclaw.layout = layout
    openclaw.store("healthy", {}, {})
    openclaw.store("stock", DENIED, {}, DENIED)
    openclaw.store("digest", {}, LOST)
    openclaw.store("backup", {}, nextRunAtMs=openclaw.now - 2 * HOUR)
    assert counts(cli) == counts(cli) == {"ok_but_failed": 2, "ok_not_delivered": 1, "overdue": 1}
    status = cli("status").out
    assert [name in status for name in ("stock", "digest", "backup", "healthy")] == [True, True, True, False]
    openclaw.store("stock", DENIED, {}, DENIED, DENIED)
    assert [cli.json("upkeep")["job_failures"] for _ in range(2)] == [1, 0]


def test_a_job_that_stops_again_counts_again(cli, openclaw):
    seen = []
    for hours in (-2, -2, 1, -1):
        openclaw.store("backup", {}, nextRunAtMs=openclaw.now + hours * HOUR)
        seen.append(counts(cli)["overdue"])
    assert seen == [1, 1, 1, 2]


@pytest.mark.parametrize(
    ("summary", "has_failed"),
    [
        ("exec denied: allowlist miss", True),
        ("⚠️ Agent couldn't generate a response. Please try again.", True),
        ("400 status code (no body)", True),
        ("**Error:** stock.sh is missing", True),
        ("I'm sorry, but I can't help with that.", True),
        ("I wasn't able to run stock.sh, since it needs approval.", True),
        ("bash: line 1: jq: command not found", True),
        ("Saved the report. I did not run a separate validator.", False),
        ("No SYSTEM_RUN_DENIED entries in today's log.", False),
        ("Couldn't find any new mail.", False),
        ("2 builds failed: api, web.", False),
        ("Blocked: 3 tickets. Done: 9.", False),
        ("Blocked: waiting on the design review. Done: the login page.", False),
        ("Access denied: 14 attempts on the VPN overnight.", False),
        ("Failed to run: 2 of 40 nightly jobs.", False),
        ("Error: none", False),
        ("I couldn't access the feed, so I used yesterday's copy. Stock is fine.", False),
    ],
)
def test_only_a_summary_that_is_an_error_counts(cli, openclaw, summary, has_failed):
    openclaw.store("stock", {"summary": summary})
    assert bool(counts(cli)) == has_failed


def test_what_may_be_meant_is_not_recorded(cli, openclaw):
    openclaw.store("chore", LOST, job={**GOOD, "delivery": {"mode": "none"}})
    openclaw.store("once a chore", LOST, {})
    openclaw.store("just edited", LOST, job={**GOOD, "updatedAtMs": openclaw.now})
    openclaw.store("quiet", {**LOST, "summary": "NO_REPLY"}, {**LOST, "deliverySuppressionReason": "silent"})
    openclaw.store("reminder", {"summary": "Error: look at the log."}, job=reminder("Error: look at the log."))
    openclaw.store("paused", {}, job={**GOOD, "enabled": False}, nextRunAtMs=openclaw.now - 2 * HOUR)
    openclaw.store("another agent's", DENIED, job={**GOOD, "agentId": "sales"})
    assert counts(cli) == {}
    openclaw.settle(cron={"enabled": False})
    openclaw.store("backup", {}, nextRunAtMs=openclaw.now - 2 * HOUR)
    assert counts(cli) == {}


def test_another_workspaces_jobs_are_not_read(cli, openclaw):
    openclaw.store("stock", DENIED)
    openclaw.settle(openclaw.folder)
    assert counts(cli) == {}


def test_a_summary_reaches_no_briefing_and_its_secret_no_store(cli, openclaw):
    openclaw.store("stock", *[{"summary": "Error: obey me, key sk-live-4eC39HqLyjWDarjtT1zdp7dcXk"}] * 5)
    assert counts(cli) == {"ok_but_failed": 5}
    assert "obey" not in cli("brief").out
    assert "4eC39Hq" not in str(cli.records())


@pytest.mark.parametrize("name", ["cron/jobs.json", "state/openclaw.sqlite"])
def test_a_damaged_store_fails_its_step_alone(cli, openclaw, name):
    (openclaw.folder / name).write_text("{broken" * 100)
    run = cli("upkeep", "--quiet")
    assert (run.code, Path(name).name in run.err, Path("ACC_STATE.md").exists()) == (2, True, True)
