"""Printing and installing the job. The schedulers' programs are fakes that keep their table in a scratch file."""

import json
import os
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="cron and executable scripts")

CRONTAB = """
if (folder / "fault").exists():
    sys.exit("crontab: you are not allowed to use this program")
if sys.argv[1] == "-":
    table.write_bytes(sys.stdin.buffer.read())
elif table.exists():
    sys.stdout.buffer.write(table.read_bytes())
else:
    sys.exit("no crontab for user")
"""
OPENCLAW = """
if (folder / "fault").exists():
    sys.exit("gateway closed (1006), token=abcdef123456abcdef")
jobs = json.loads(table.read_text()) if table.exists() else []
method, given, answer = sys.argv[3], json.loads(sys.argv[-1]), {}
if method == "cron.list":
    listed, at = [job for job in jobs if job["enabled"] or given.get("includeDisabled")], given.get("offset", 0)
    answer = {"jobs": listed[at : at + 2], "hasMore": at + 2 < len(listed), "nextOffset": at + 2}
elif method == "cron.add":
    jobs.append({"id": str(len(jobs)), **given})
else:
    jobs = [job | given.get("patch", {}) if job["id"] == given["id"] else job for job in jobs]
    jobs = [job for job in jobs if job["id"] != given["id"] or method != "cron.remove"]
table.write_text(json.dumps(jobs))
print("Config warnings: none that matter")
print(json.dumps(answer, indent=2))
"""


@pytest.fixture(autouse=True)
def table(tmp_path_factory, monkeypatch):
    """The PATH holds nothing else, so that no test can reach a real scheduler."""
    folder = tmp_path_factory.mktemp("bin")
    head = "import json, pathlib, sys\nfolder = pathlib.Path(__file__).parent\ntable = folder / 'table'\n"
    for name, body in (("crontab", CRONTAB), ("openclaw", OPENCLAW)):
        (folder / f"{name}.py").write_text(head + body)
        (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" "{folder / name}.py" "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    return folder / "table"


@pytest.mark.slow
def test_the_line_runs_as_cron_would_run_it(cli, tmp_path, monkeypatch):
    workspace = tmp_path / "it's 100% $HOME; `mine` #1"
    workspace.mkdir()
    (tmp_path / "json.py").write_text("raise SystemExit('shadowed')")
    monkeypatch.setenv("ACC_MODELS", "judge --fast, 'other judge'")
    line = cli("schedule", "upkeep", "--dry-run", "--workspace", workspace, "--agent", "night").out
    *times, command = line.rstrip("\n").split(" ", 5)
    assert (times, re.search(r"(?<!\\)%", command)) == (["0", "4,12,20", "*", "*", "*"], None)
    assert "judge --fast" in command
    for text in (command, command.replace("\\%", "%")):
        environment = {"PATH": os.defpath, "HOME": str(tmp_path)}
        ran = subprocess.run(["/bin/sh", "-c", text], env=environment, capture_output=True, text=True, check=False)
        assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")
    assert (workspace / "memory" / "brain-events.jsonl").read_text().count('"analysis"') == 2


@pytest.mark.parametrize("words", ["", "crontab", "openclaw", "--install", "--remove", "openclaw --generation g2"])
def test_a_line_in_the_first_releases_spelling_is_refused_and_installs_nothing(cli, table, words):
    cli("schedule", *words.split()).refused("upkeep")
    assert not table.exists()


def test_a_dry_run_changes_nothing(cli, table, tmp_path):
    assert [cli.json("schedule", "upkeep", each, "--dry-run")["status"] for each in ("crontab", "openclaw")] == [
        "printed"
    ] * 2
    assert (table.exists(), (tmp_path / ".acc-guard").exists()) == (False, False)


@pytest.mark.parametrize("scheduler", ["crontab", "openclaw"])
def test_it_is_installed_once_for_each_workspace_and_can_be_removed(cli, table, tmp_path, scheduler):
    (tmp_path / "other").mkdir()

    def status(*words):
        return cli.json("schedule", "upkeep", scheduler, *words)["status"]

    assert [status(), status()] == ["installed", "unchanged"]
    assert status("--workspace", "other") == "installed"
    assert status("--store", "moved") == "updated"
    assert (table.read_text().count("acc-guard upkeep"), table.read_text().count("moved")) == (2, 1)
    before = table.read_bytes()
    assert (status("--remove", "--dry-run"), table.read_bytes()) == ("removed", before)
    assert [status("--remove"), status("--remove")] == ["removed", "absent"]
    assert (table.read_text().count("acc-guard upkeep"), "other" in table.read_text()) == (1, True)


def test_the_rest_of_a_crontab_and_the_persons_times_stay(cli, table):
    theirs = b"MAILTO=me\n\n# caf\xe9\r\n@daily backup  \n"
    table.write_bytes(theirs)
    cli("schedule", "upkeep")
    table.write_bytes(table.read_bytes().replace(b"0 4,12,20", b"# 30 3") + b"@reboot start\n")
    assert cli.json("schedule", "upkeep")["status"] == "unchanged"
    cli("schedule", "upkeep", "--store", "moved")
    assert re.search(rb"\n# 30 3 \* \* \* \S*python.*moved.*\n@reboot start\n$", table.read_bytes())
    cli("schedule", "upkeep", "--remove")
    assert table.read_bytes() == theirs + b"@reboot start\n"


def test_a_disabled_job_on_a_later_page_is_found(cli, table):
    others = [{"id": f"other-{n}", "name": "other", "enabled": True} for n in range(5)]
    ours = {**cli.json("schedule", "upkeep", "openclaw", "--dry-run")["job"], "id": "ours", "enabled": False}
    table.write_text(json.dumps([*others, ours]))
    assert cli.json("schedule", "upkeep", "openclaw")["status"] == "unchanged"


@pytest.mark.parametrize(("scheduler", "cause"), [("crontab", "not allowed"), ("openclaw", "gateway closed")])
def test_a_table_that_cannot_be_read_is_left_alone(cli, table, scheduler, cause):
    (table.parent / "fault").touch()
    run = cli("schedule", "upkeep", scheduler)
    run.refused(cause)
    assert (table.exists(), "abcdef" in run.err) == (False, False)
    (table.parent / scheduler).unlink()
    cli("schedule", "upkeep", scheduler).refused("no such program")


@pytest.mark.parametrize("generation", ["g2", "g3"])
def test_our_own_job_passes_our_own_check(cli, generation):
    job = cli("schedule", "upkeep", "openclaw", "--generation", generation, "--dry-run").out.encode()
    run = cli("check", "cron", "-", "--generation", generation, "--json", stdin=job)
    assert (run.code, '"level"' in run.out) == (0, False), run.out


def test_what_cannot_be_scheduled_is_refused(cli, monkeypatch):
    cli("schedule", "upkeep", "--store", "a\n* * * * * b").refused("line end")
    cli("schedule", "upkeep", "--generation", "g2").refused("openclaw")
    for option in ("--api-key sk-abc123def456ghi789", "--key 9f8e7d6c5b4a39281706f5e4"):
        monkeypatch.setenv("ACC_MODELS", f"judge {option}")
        cli("schedule", "upkeep").refused("ACC_MODELS", "secret")


@pytest.mark.parametrize("words", [(), ("openclaw",)])
def test_init_installs_it_once(cli, table, words):
    assert [cli.json("init", "--with-cron", *words)["schedule"]["status"] for _ in "ab"] == ["installed", "unchanged"]
    assert ("sessionTarget" in table.read_text()) == bool(words)


def test_openclaws_job_names_this_machines_zone(cli, monkeypatch):
    monkeypatch.setenv("TZ", ":Asia/Shanghai")
    assert cli.json("schedule", "upkeep", "openclaw", "--dry-run")["job"]["schedule"]["tz"] == "Asia/Shanghai"


def test_installing_again_without_a_model_removes_it(cli, table, monkeypatch):
    monkeypatch.setenv("ACC_MODELS", "judge")
    cli("schedule", "upkeep")
    monkeypatch.delenv("ACC_MODELS")
    assert (cli.json("schedule", "upkeep")["status"], "judge" in table.read_text()) == ("updated", False)
