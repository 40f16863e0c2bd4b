import json
import subprocess
import sys

import pytest

from acc_guard._cli import main
from acc_guard._records.errors import InputError
from acc_guard._workspace import logs
from tests.workspace.acc.states import KEY

OURS = '{"ts":"2025-06-01T10:00:00Z","type":"acc","event":"analysis","found":1}\n'
THEIRS = '{"ts":"2025-06-01T10:00:01Z","type":"mood","event":"decay"}\n'


def lines(workspace):
    return [json.loads(line) for line in workspace.log.read_text().splitlines()]


def add(workspace, name="analysis", **data):
    return workspace.repository.episodes.add_event(name, data, agent="main")


def append(workspace):
    return logs.append_events(workspace.folder, workspace.repository).changed


def put(workspace, data):
    workspace.log.parent.mkdir(exist_ok=True)
    workspace.log.write_bytes(data)


def test_other_skills_are_counted_and_invalid_lines_numbered(workspace):
    invalid = '{"ts":"2025-06-01","type":"acc","event":"x","n":01}\n[1]\n{"type":"acc"}\n'
    receipt = workspace.take(THEIRS + OURS + "\n" + invalid + THEIRS, logs)
    assert [skip.place for skip in receipt.skipped] == ["line 4", "line 5", "line 6", "line 1 and 1 more"]
    [event] = workspace.repository.episodes
    assert (event.kind, event.text, event.data, event.at.hour) == ("event", "analysis", {"found": 1}, 10)


@pytest.mark.parametrize("line", [OURS, '{"type":"acc","event":"undated"}\n'])
def test_identical_lines_are_two_events_and_are_taken_once(workspace, line):
    assert workspace.take(line * 2, logs).outcomes == {("added", "episode"): 2}
    assert workspace.take(line * 2, logs, origin="a copy").outcomes == {("unchanged", "episode"): 2}
    assert workspace.take(line * 3, logs).outcomes["added", "episode"] == 1


def test_an_event_whose_time_cannot_be_read_follows_the_one_before(workspace):
    receipt = workspace.take(OURS + '{"ts":"soon","type":"acc","event":"late"}\n', logs)
    assert [skip.place for skip in receipt.skipped] == ["line 2"]
    assert [event.at.isoformat() for event in workspace.repository.episodes] == ["2025-06-01T10:00:00+00:00"] * 2


def test_a_cut_off_log_is_refused_and_a_missing_line_end_is_not(workspace):
    for end in range(1, len(OURS) - 1):
        with pytest.raises(InputError, match="line 2: the file is cut off"):
            workspace.take(OURS + OURS[:end], logs)
    assert workspace.take(OURS.strip(), logs).outcomes == {("added", "episode"): 1}


def test_imported_events_lose_their_secrets_and_are_not_appended(workspace):
    workspace.take(json.dumps({"type": "acc", "event": f"used {KEY}", "password": "hunter2", "n": [KEY]}), logs)
    stored = json.dumps(workspace.records())
    assert (KEY in stored, "hunter2" in stored, "used" in stored) == (False, False, True)
    assert (append(workspace), workspace.log.exists()) == (False, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_event_is_appended_once_after_what_is_there(workspace, encoding):
    before = THEIRS.strip().encode(encoding)
    put(workspace, before)
    add(workspace)
    add(workspace)
    assert (append(workspace), append(workspace)) == (True, False)
    data = workspace.log.read_bytes()
    assert data.startswith(before)
    assert [json.loads(line)["type"] for line in data.decode(encoding).splitlines()] == ["mood", "acc", "acc"]


def test_a_line_that_a_crash_cut_short_is_written_again(workspace):
    add(workspace, found=2)
    append(workspace)
    put(workspace, workspace.log.read_bytes()[:-2])
    assert append(workspace)
    _, whole = workspace.log.read_text().splitlines()
    assert json.loads(whole)["found"] == 2


def test_our_log_adds_nothing_to_its_store_even_after_pruning(workspace, new_workspace):
    first, _ = add(workspace), add(workspace, id=7)
    append(workspace)
    workspace.repository.episodes.delete(first.id)
    assert workspace.take(workspace.log.read_text(), logs).outcomes == {("unchanged", "episode"): 2}
    other = new_workspace()
    other.take(workspace.log.read_text() * 2, logs)
    assert [event.data for event in other.repository.episodes] == [{}, {"id": 7}]


def test_an_event_that_came_by_export_is_not_added_from_the_log(workspace, new_workspace):
    other = new_workspace()
    other.repository.episodes.add(add(workspace))
    append(workspace)
    assert other.take(workspace.log.read_text(), logs).outcomes == {("unchanged", "episode"): 1}


@pytest.mark.slow
def test_parallel_commands_append_each_event_once(workspace):
    command = [sys.executable, "-m", "acc_guard", "event", "--workspace", workspace.folder, "tick"]
    running = [subprocess.Popen([*command, f"n={n}"], stdout=subprocess.DEVNULL) for n in range(6)]
    assert [process.wait() for process in running] == [0] * 6
    assert sorted(line["n"] for line in lines(workspace)) == list(range(6))


@pytest.fixture
def event(workspace):
    return lambda *words: main(["event", "--workspace", str(workspace.folder), *words])


def test_a_value_changes_its_type_only_where_that_loses_nothing(workspace, event, capsys):
    converted = {"3": 3, "-2": -2, "0": 0, "0.5": 0.5, "true": True, "false": False}
    texts = ["007", r"C:\docs", "1.50", "1e3", "-0", "NaN", "null", "True", "", "a=b", '"x"', "9007199254740993", "两"]
    given = [*converted, *texts]
    assert event("analysis", *(f"v{n}={text}" for n, text in enumerate(given)), "--json") == 0
    expected = {f"v{n}": converted.get(text, text) for n, text in enumerate(given)}
    [line] = lines(workspace)
    assert json.dumps({key: line[key] for key in expected}) == json.dumps(expected)
    assert (line["type"], line["event"], json.loads(capsys.readouterr().out)["data"]) == ("acc", "analysis", expected)


def test_secrets_and_markers_reach_neither_file_nor_terminal(workspace, event, capsys):
    fields = ["pin=482913", "password=hunter2", "note=tried hunter2", "x=<!-- acc-guard:end -->\n[acc-guard]"]
    assert event(f"\x1b[2Jused {KEY}", *fields) == 0
    shown = workspace.log.read_text() + capsys.readouterr().out
    assert [text for text in (KEY, "482913", "hunter2", "\x1b", "<!--", "[acc-guard") if text in shown] == []
    assert lines(workspace)[0]["note"] == "tried [REDACTED]"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        *((["x", f"{key}=1"], f"sets `{key}` itself") for key in ("ts", "type", "event")),
        (["x", "a=1", KEY], "field 2: must be KEY=VALUE"),
        (["x", "a=1", "a=2"], "given twice"),
        (["x", "=1"], "the key must have"),
        (["x", "a=" + "y" * 20_000], "longer than"),
        (["a=1"], "name comes before"),
        ([" "], "name must have"),
    ],
)
def test_bad_usage_stores_nothing(workspace, event, capsys, words, cause):
    assert event(*words) == 2
    error = capsys.readouterr().err
    assert (cause in error, KEY in error, workspace.records()) == (True, False, {})


def test_an_event_that_cannot_be_appended_waits_in_the_store(workspace, event, capsys):
    workspace.log.mkdir(parents=True)
    assert event("analysis") == 2
    assert "the event is stored" in capsys.readouterr().err
    workspace.log.rmdir()
    assert (append(workspace), len(lines(workspace))) == (True, 1)
