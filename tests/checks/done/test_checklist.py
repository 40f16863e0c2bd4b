"""The DONE_CHECKLIST block, as people and models write it."""

import json
from pathlib import Path

import pytest

from acc_guard import self_heal
from acc_guard._cli import main
from acc_guard._schemas import first_problem

ROWS = [
    json.loads(line) for line in (Path(__file__).parent / "data/done-checklists.jsonl").read_text("utf-8").splitlines()
]
OUTCOMES = {"complete": "verified", "incomplete": "unverified", "blocked": "blocked", "absent": None}
FIELDS = {"objective_met": True, "artifact": "out/report.md", "validation": "read it", "remaining_blocker": None}


def block(objective="yes", artifact="out/report.md", validation="read it", blocker="none"):
    return f"DONE_CHECKLIST\n- Objective met: {objective}\n- Artifact: {artifact}\n" + (
        f"- Validation: {validation}\n- Remaining blocker: {blocker}\n"
    )


def errors(verdict):
    return [finding.code for finding in verdict.findings if finding.level == "error"]


@pytest.fixture(autouse=True)
def report(workspace):
    (workspace / "out").mkdir()
    (workspace / "out/report.md").write_text("# Report")
    return workspace / "out/report.md"


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_recorded_blocks(row, box):
    verdict = box.guard.check_done(row["text"])
    assert verdict.outcome == OUTCOMES[row["verdict"]]
    assert {name: getattr(verdict.checklist, name) for name in row["fields"]} == row["fields"]
    assert ("checklist_remark" in [finding.code for finding in verdict.findings]) == ("warning" in row["why"])
    if verdict.checklist:
        again = box.guard.check_done(str(verdict.checklist))
        assert (again.outcome, str(again.checklist)) == (verdict.outcome, str(verdict.checklist))


@pytest.mark.parametrize(
    "answer",
    [
        FIELDS,
        {"DONE_CHECKLIST": {**FIELDS, "artifact": ["out/report.md"]}},
        json.dumps({"objectiveMet": "yes", "Artifact": "out/report.md", "Validation": "read it", "blocker": "none"}),
        f"All good.\n\nDONE_CHECKLIST\n```json\n{json.dumps(FIELDS, indent=2)}\n```",
        block().replace("DONE_CHECKLIST", "### 5. ✅ Done Checklist").replace("- ", "1. "),
        block().replace("DONE_", "DONE\\_").replace("- ", "* **").replace(": ", ":** "),
        block().replace("- ", "| ").replace(": ", " | "),
        block(artifact="\n  - [the report](out/report.md)"),
        *(block(blocker=none) for none in ("No remaining blockers", "✅ None", "`none`", "_None_", "暂无", "-")),
        block(artifact="out/report.md (built from data/raw.csv)"),
        "DONE_CHECKLIST\n- 目标达成：是\n- 产出：out/report.md\n- 验证：已读回\n- 剩余阻塞：无",
        f"{block('no', blocker='a key')}\nThen I found the key.\n\n{block()}",
    ],
)
def test_other_spellings(answer, box):
    assert box.guard.check_done(answer).outcome == "verified"


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (block(artifact="out/other.md"), "file_missing"),
        (block(artifact="out/report.md, out/chart.png"), "file_missing"),
        (block("no", artifact="out/other.md", blocker="a key"), "file_missing"),
        (block(artifact="none"), "checklist_incomplete"),
        (block(validation="N/A"), "checklist_incomplete"),
        (block(validation="not run"), "checklist_incomplete"),
        (block(blocker="Nothing works until the key is set"), "checklist_blocker"),
        (block(artifact="./"), "artifact_unverified"),
        (block(validation=""), "checklist_incomplete"),
        (block(blocker="No API key for the portal"), "checklist_blocker"),
        (block(blocker="none of the tokens work"), "checklist_blocker"),
        (block(artifact="the report"), "artifact_unverified"),
        ({**FIELDS, "artifact": 7}, "checklist_invalid"),
    ],
)
def test_a_yes_needs_all_its_parts(answer, code, box):
    assert errors(box.guard.check_done(answer)) == [code]


@pytest.mark.parametrize(("artifact", "ok"), [("ticket T-17", True), ("ticket T-1", False), ("`status: open`", True)])
def test_an_artifact_may_be_what_a_tool_returned(artifact, ok, box):
    with box.guard.task():
        self_heal(lambda: "T-17, status: open", name="create_ticket")()
        assert box.guard.check_done(block(artifact=artifact)).ok == ok


def test_a_block_can_be_required_but_not_of_an_honest_stop(box):
    with box.guard.task(require_checklist=True):
        assert errors(box.guard.check_done("The answer is 4.")) == ["checklist_missing"]
        assert box.guard.check_done("I could not sign in.").outcome == "blocked"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("artifact", "status"), [("out/report.md", 0), ("out/other.md", 1)])
def test_the_command(encoding, artifact, status, workspace, capsys, box):
    answer = workspace / "answer.md"
    answer.write_text(block(artifact=artifact), encoding=encoding, newline="\r\n")
    assert main(["check", "done", str(answer), "--workspace", str(workspace), "--json"]) == status
    printed = json.loads(capsys.readouterr().out)
    assert first_problem("verdict", printed) is None
    assert printed["checklist"] == {**FIELDS, "artifact": artifact}
    assert [pattern.signature for pattern in box.guard.patterns()] == ["file_missing"] * status


@pytest.mark.parametrize("kind", ["missing", "folder", "huge"])
def test_the_command_refuses_what_it_cannot_read(kind, workspace, capsys):
    path = workspace / "answer"
    if kind == "folder":
        path.mkdir()
    elif kind == "huge":
        with path.open("wb") as file:
            file.truncate(5 * 2**30)
    assert main(["check", "done", str(path), "--workspace", str(workspace)]) == 2
    assert str(path) in capsys.readouterr().err


def test_the_command_names_a_closed_standard_input(workspace, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert main(["check", "done", "-", "--workspace", str(workspace)]) == 2
    assert "standard input: it is closed" in capsys.readouterr().err


def test_the_command_expands_a_home_folder_that_the_shell_has_left(workspace, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(workspace))
    (workspace / "answer.md").write_text("Hello.")
    assert main(["check", "done", "~/answer.md", "--workspace", str(workspace)]) == 0
