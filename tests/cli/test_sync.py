import json
import re
import shutil
import stat
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from acc_guard import Guard, _clock
from acc_guard._records.episode import Attempt, Episode, episode_id
from acc_guard._records.pattern import Severity, Totals
from acc_guard._workspace import logs, pages, writing
from acc_guard._workspace.markdown import sections
from tests.cli.workspace import BEGIN, HOSTILE, add_rules, backup, files, notes, repository

PAGE, LOG = Path("ACC_STATE.md"), Path("memory/self-heal.md")
DAY = 86_400


def record(name, times=1, **details):
    for _ in range(times):
        pattern = Guard(".acc-guard").record(name, **details)
    return pattern


def add_cycles(*minutes, **fields):
    with repository() as opened:
        for minute in minutes:
            at = _clock.current.now() + timedelta(minutes=minute)
            cycle = {"agent": "default", "tool": f"tool{minute}", "outcome": "success", **fields}
            opened.episodes.add(Episode(id=episode_id(at), at=at, **cycle))


def logged():
    return [int(number) for number in re.findall(r"(?m)^## Self-heal: .* tool(\d+)$", LOG.read_text())]


def parts():
    return {section.title.partition(":")[0]: section.body for section in sections(PAGE.read_text("utf-8"))}


def test_the_page_has_each_pattern_under_its_severity(cli, box):
    record("Old habit", 2, mitigation="Ask first.")
    record("Came back", mitigation="Try harder.")
    box.clock.advance(31 * DAY)
    record("Came back")
    record("Wrong date", 4, mitigation="Look at the clock.")
    record("Tone", 2, context="a|b")
    record("Typo")
    cli.json("sync")
    page, today = parts(), f"{_clock.current.now():%Y-%m-%d}"
    assert page["Critical"].splitlines()[3:5] == [
        f"| Came back **REGRESSION** | 2 | {today} | This lesson failed: Try harder. |",
        f"| Wrong date | 4 | {today} | Look at the clock. |",
    ]
    assert f"| Tone | 2 | {today} | a\\|b |" in page["Warning"]
    assert f"- Typo ({today})" in page["One-offs"]
    assert "- Lesson: Ask first." in page["Old habit"]
    assert "Totals: errors 11, active 4, resolutions 2, regressions 1." in page["Old habit"]
    record("Typo")
    assert notes(cli.json("sync"), "ACC_STATE.md") == ""


def test_a_page_of_ten_thousand_patterns_fits_and_says_what_is_missing(cli):
    first, severities = record("x"), list(Severity)
    patterns = [
        replace(first, id=str(n), example=f"mistake {n} 🙂", count=n, severity=severities[n % 3], mitigation="🙂" * 900)
        for n in range(9000)
    ]
    patterns += [replace(each, resolved_at=first.last_seen) for each in patterns[:1000]]
    page = pages.state_page(patterns, Totals())
    assert 18_000 < len(page.encode("utf-16-le")) // 2 <= 20_000
    left_out = [int(number.replace(",", "")) for number in re.findall(r"([\d,]+) more left out", page)]
    assert (len(left_out), sum(left_out) + page.count("mistake ")) == (4, 10_000)
    assert all(f"mistake {number} " in page for number in (8999, 8998, 8997, 999))


def test_a_page_that_is_not_ours_is_backed_up_and_ours_never_is(cli):
    PAGE.write_bytes(b"# By a script \x92\n")
    assert backup(cli.json("sync"), "ACC_STATE.md") == b"# By a script \x92\n"
    PAGE.write_bytes(PAGE.read_bytes().replace(b"\n", b"\r\n"))
    record("Typo")
    assert notes(cli.json("sync"), "ACC_STATE.md") == ""
    edited = PAGE.read_bytes() + b"My note.\n"
    PAGE.write_bytes(edited)
    assert backup(cli.json("sync"), "ACC_STATE.md") == edited
    assert (backup(cli.json("sync"), "ACC_STATE.md"), [name for name in files() if ".bak" in name]) == (None, [])


@pytest.mark.parametrize("path", [PAGE, LOG])
def test_an_error_text_stays_inert(cli, box, path):
    text = f"{HOSTILE} ![x](http://x.example) api_key=a1b2c3d4e5f6a7b8"
    record(f"# {text} old", context=text, mitigation=text)
    box.clock.advance(31 * DAY)
    for times in (1, 2, 3):
        record(f"# {times} {text}", times, context=text, mitigation=text)
    add_cycles(
        1, objective=text, signature=text, evidence=text, rule=text, attempts=(Attempt("call", text, False, text),)
    )
    cli.json("sync")
    written = path.read_text("utf-8")
    html = MarkdownIt().enable("table").render(written)
    assert [each for each in ("\x1b", BEGIN, "[acc-guard]", "a1b2c3", "<img", "<pre") if each in written + html] == []
    headings, cells = (6, 8) if path == PAGE else (1, 0)
    assert (len(re.findall(r"<h\d", html)), html.count("<td>"), html.count("<!--")) == (headings, cells, 1)


def test_each_cycle_has_one_entry_in_the_shape_of_the_template(cli, tools):
    cli.json("sync")
    entries = sections(LOG.read_text())[1:]
    marks = [entry.body.strip().splitlines()[-1] for entry in entries]
    assert marks == [f"<!-- acc-guard:episode {r['id']} -->" for r in cli.records() if r["record"] == "episode"]
    healed = next(entry for entry in entries if entry.title.endswith("get_orders"))
    fields = dict(re.findall(r"(?m)^- ([^:]+): (.*)", healed.body))
    assert re.fullmatch(r"Self-heal: \d{4}-\d\d-\d\d \d\d:\d\d get_orders", healed.title)
    assert list(fields) == ["Signature", "Class", "Attempt1", "Attempt2", "Final", "Artifact/Evidence", "Reusable rule"]
    assert (fields["Class"], fields["Final"]) == ("resource_limit", "success")
    assert "429" in fields["Attempt1"].rpartition(" -> ")[2]


def test_imported_cycles_and_those_of_other_agents_get_no_entry(cli):
    add_cycles(1, source="self-heal")
    add_cycles(2, kind="note")
    add_cycles(3, agent="night")
    add_cycles(4, agent="day")
    cli.json("sync", "--agent", "day")
    cli.json("sync")
    assert logged() == [4]
    Path("acc-guard.toml").write_text("team_mode = true\n")
    cli.json("sync")
    assert logged() == [4, 3]


def test_a_cycle_is_never_written_twice_and_a_late_one_is_not_missed(cli):
    add_cycles(2, 3)
    cli.json("sync")
    # Like a crash before the store has noted the entries, this leaves only the file's marks.
    cli.json("export", "all.jsonl")
    shutil.rmtree(".acc-guard")
    cli.json("import", "all.jsonl")
    add_cycles(1)
    cli.json("sync")
    assert logged() == [2, 3, 1]
    LOG.unlink()
    add_cycles(4)
    cli.json("sync")
    assert logged() == [4]


def test_the_log_drops_only_its_own_oldest_entries(cli, monkeypatch):
    monkeypatch.setattr(logs, "KEPT", 3)
    own = "## Self-heal: by hand\r\n- Final: success"
    LOG.parent.mkdir()
    LOG.write_bytes(own.encode("utf-16"))
    add_cycles(1, 2, 3, 4)
    assert "latest 3" in notes(cli.json("sync"), "self-heal.md")
    LOG.write_bytes(LOG.read_bytes().decode("utf-16").replace("tool3\r\n", "tool3\r\nMy remark.\r\n").encode("utf-16"))
    for minute in (5, 6, 7):
        add_cycles(minute)
        cli.json("sync")
    text = LOG.read_bytes().decode("utf-16")
    assert text.startswith(own + "\r\n\r\n## ")
    assert re.findall(r"tool(\d)", text) == ["3", "5", "6", "7"]


def test_a_second_sync_changes_nothing(cli, tools, box):
    record("Wrong date", 3)
    add_rules("Look at the clock.")
    cli.json("sync")
    before = files()
    box.clock.advance(2 * DAY)
    assert {file["status"] for file in cli.json("sync")["files"]} <= {"unchanged", "absent"}
    assert files() == before


@pytest.mark.slow
def test_syncs_at_once_write_everything_once(cli):
    add_cycles(1, 2)
    add_rules("Look at the clock.")
    command = [sys.executable, "-m", "acc_guard", "sync", "--json"]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert (logged(), Path("MEMORY.md").read_text().count(BEGIN)) == ([1, 2], 1)
    assert [name for name in files() if name.endswith(".tmp") or ".bak" in name] == []


def test_a_state_file_of_the_scripts_reaches_every_file_in_one_sync(cli):
    state = {"version": "2.0", "activePatterns": {"stale_price": {"count": 3}}, "stats": {"totalErrorsLogged": 9}}
    LOG.parent.mkdir()
    Path("memory/acc-state.json").write_text(json.dumps(state))
    cli.json("sync")
    assert "stale_price" in parts()["Critical"]
    assert "Totals: errors 9," in PAGE.read_text()
    assert "stale_price" in Path("memory/error-notebook.md").read_text("utf-8")


def test_files_that_fail_are_left_and_reported_with_the_others(cli):
    add_cycles(1)
    LOG.parent.mkdir()
    PAGE.mkdir()
    (state := Path("memory/acc-state.json")).write_text('{"activePatterns": {')
    run = cli("sync", "--json")
    failed = {Path(file["path"]).name: file["error"] for file in json.loads(run.out)["files"] if file["error"]}
    assert (run.code, len(run.err.splitlines()), set(failed)) == (2, 1, {"acc-state.json", "ACC_STATE.md"})
    assert "a folder" in failed["ACC_STATE.md"]
    assert (state.read_text(), logged()) == ('{"activePatterns": {', [1])


def test_the_draft_of_a_killed_sync_goes_once_it_is_old(cli, monkeypatch):
    (draft := writing.scratch_beside(PAGE)).touch()
    (own := Path(".acc-guard-mine.tmp")).touch()
    cli.json("sync")
    assert draft.exists()
    monkeypatch.setattr(writing, "ABANDONED_SECONDS", -1)
    cli.json("sync")
    assert (draft.exists(), own.exists()) == (False, True)


def test_importing_our_own_log_adds_nothing(cli, tools):
    cli.json("sync")
    before = cli.records()
    cli.json("import", LOG)
    assert cli.records() == before


def test_a_mistyped_store_empties_no_file(cli, tools):
    cli.json("sync")
    before = files()
    cli("sync", "--store", "typo").refused("typo", "acc-guard init")
    assert files() == before


def test_init_sets_a_workspace_up_once(cli, tmp_path):
    (settings := tmp_path / "acc-guard.toml").unlink()
    result = cli.json("init", "--workspace", tmp_path)
    assert [Path(path).name for path in result["created"]] == [".acc-guard", "memory", "acc-guard.toml"]
    assert (stat.S_IMODE(Path(".acc-guard").stat().st_mode), PAGE.exists()) == (0o700, True)
    settings.write_text(re.sub(r"(?m)^# (?=\[|\w+ =)", "", settings.read_text()))
    before = files()
    assert (cli.json("init")["created"], files()) == ([], before)


def test_init_does_not_hide_the_settings_in_pyproject(cli):
    Path("acc-guard.toml").unlink()
    Path("pyproject.toml").write_text("[tool.acc-guard.patterns]\ncritical_at = 5\n")
    cli.json("init")
    assert not Path("acc-guard.toml").exists()


def test_init_names_what_is_worth_importing_and_none_of_its_own_files(cli, tools):
    for name in (".learnings/ERRORS.md", ".learnings/LEARNINGS.md", "skills/a b/.learnings/ERRORS.md"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"# Errors\n\n## [ERR-20260301-001] upload\n\n### Summary\nIt failed in {name}.\n")
    cli.json("event", "ours")
    cli.json("init")
    assert cli.json("init")["importable"] == [str(Path(n).absolute()) for n in (".learnings", "skills/a b/.learnings")]
    assert "acc-guard import '" in cli("init").out
    events = Path("memory/brain-events.jsonl").absolute()
    writing.append_lines(events, lambda _: '{"ts": "2026-03-01T00:00:00Z", "type": "acc", "event": "analysis"}')
    writing.append_lines(LOG, lambda _: "## Self-heal: by hand\n- Signal: 429 Too Many Requests\n- Outcome: success")
    assert cli.json("init")["importable"][2:] == [str(events), str(LOG.absolute())]
    cli.json("import")
    assert cli.json("init")["importable"] == []
    writing.append_lines(events, lambda _: '{"ts": "2026-03-02T00:00:00Z", "type": "acc", "event": "analysis"}')
    assert cli.json("init")["importable"] == [str(events)]


def test_init_advises_the_plugin_in_an_openclaw_workspace(cli):
    assert "@self_heal" in cli("init").out
    Path("MEMORY.md").touch()
    assert ("acc-guard install openclaw" in (out := cli("init").out), "@self_heal" in out) == (True, True)
    Path("SOUL.md").touch()
    assert ("acc-guard install openclaw" in (out := cli("init").out), "@self_heal" in out) == (True, False)
    Path("skills/acc-guard").mkdir(parents=True)
    assert "install openclaw" not in cli("init").out
