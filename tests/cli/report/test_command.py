"""Where the page goes, and what is left alone."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from acc_guard import Guard
from tests.cli.audit.logs import Log
from tests.cli.audit.test_command import ROOT, SAMPLE
from tests.cli.tools import Tools

BOTH = pytest.mark.parametrize("words", [("report",), ("audit", SAMPLE, "--learn", "--html")], ids=["report", "audit"])


def rows():
    found = []
    for file in sorted(Path(".acc-guard").glob("*/cache.db")):
        table = "Ledger" if file.parent.name == "writes" else "Cache"
        with closing(sqlite3.connect(file)) as database:
            found += database.execute(f"SELECT key, value FROM {table} ORDER BY key")
    return found


def test_the_default_file_is_private_and_no_store_is_made(cli, tmp_path):
    page = tmp_path / "acc-guard-report.html"
    page.write_text("an older page")
    assert cli.json("report")["file"] == str(page)
    assert page.read_text().startswith("<!doctype html>")
    assert os.name != "posix" or page.stat().st_mode & 0o777 == 0o600
    assert sorted(path.name for path in tmp_path.iterdir()) == [page.name, "acc-guard.toml"]


def test_the_store_does_not_change(cli):
    # `status` notes a detected name, and `memory profile` counts the look.
    Path("IDENTITY.md").write_text("- **Name:** Billing\n")
    Tools(Guard()).work()
    before, figures = rows(), cli.json("report")
    assert (figures["agent"] != "default", figures["profile"]["exp"] > 0, len(before) > 10) == (True, True, True)
    assert rows() == before


@BOTH
def test_standard_output_gets_the_page_alone(cli, tools, words):
    tools.fail("查", "它坏了")
    out = cli(*words, "-").out
    assert (out[:15], out[-8:], out.isascii()) == ("<!doctype html>", "</html>\n", True)
    assert list(Path().glob("*.html")) == []


@BOTH
def test_a_bad_file_is_refused_before_any_work(cli, words):
    shutil.copy(SAMPLE, "run.jsonl")
    cli(*words, "run.jsonl").refused("run.jsonl", "not replaced")
    cli(*words, "missing/page.html").refused("missing", "no such folder")
    for folder in (".", "", "new/"):
        cli(*words, folder).refused("a folder")
    cli(*words, "x" * 300).refused("x" * 300)
    cli(*words, "-", "--json").refused("--json")
    assert (Path("run.jsonl").read_bytes(), Path(".acc-guard").exists()) == (SAMPLE.read_bytes(), False)


def test_an_empty_file_or_an_earlier_page_is_replaced_whatever_its_name(cli):
    Path("latest").touch()
    assert [cli("report", "latest").code for _ in range(2)] == [0, 0]


def test_a_failed_write_keeps_the_old_page(cli, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    Guard().record("mistake")
    Path("page.html").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    cli("report", "page.html").refused("page.html", "No space")
    assert (Path("page.html").read_text(), list(Path().glob("*.tmp"))) == ("old", [])


def test_an_audit_prints_as_before_and_names_its_page(cli, tmp_path):
    printed = cli("audit", SAMPLE, "--html", "a.html").out.splitlines()
    assert [line for line in printed if not line.startswith("Page")] == cli("audit", SAMPLE).out.splitlines()
    assert cli.json("audit", SAMPLE, "--html", "a.html")["html"] == str(tmp_path / "a.html")
    page = Path("a.html").read_text()
    expected = ("12, of which 8 failed", "spared 3 failing calls", "BILLING_API_KEY", "transcript.jsonl:25")
    assert [part for part in expected if part not in page] == []


def test_a_bar_is_the_share_that_its_label_states(cli, tools):
    bars = re.findall(r'\((\d+)%\)</b><svg[^>]*><rect width="([\d.]+)%"', cli("report", "-").out)
    assert len({share for share, _ in bars}) > 2
    assert [round(float(width)) for _, width in bars] == [int(share) for share, _ in bars]


def test_an_audit_without_calls(cli):
    assert "could be read" in cli("audit", Log().user().say("Hello.").save(), "--html", "-").out


@pytest.mark.slow
def test_the_example(tmp_path):
    example = [sys.executable, ROOT / "examples" / "report.py"]
    assert "Getting better" in subprocess.run(example, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert "Push to a feature branch" in (tmp_path / "acc-guard-report.html").read_text()
