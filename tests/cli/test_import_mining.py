import json
import re
from pathlib import Path

import pytest

from acc_guard._workspace.mining_files import LEARNED, MAX_PATTERNS, WATERMARK
from tests.transcripts.calibration.labelled import CUE, OBJECTIONS, right, store
from tests.transcripts.mining.conftest import repository
from tests.transcripts.mining.talk import SURE, Session, ago

__all__ = ["repository"]


def write(name, document, encoding="utf-8"):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(json.dumps(document, indent=2).encode(encoding))
    return path


def watermark(time, name=WATERMARK, **options):
    return write(name, {"session": None, "line": 0, "timestamp": time}, **options)


def learned(*patterns, name=LEARNED, source="what a mess", **options):
    entries = [{"pattern": pattern, "source_text": source, "calibration_run": 1} for pattern in patterns]
    return write(name, {"patterns": entries, "maxPatterns": 50, "version": 1}, **options)


def escaped(phrase):
    return rf"\b{re.escape(phrase)}\b"


def cues(cli):
    return {cue["phrase"]: cue["status"] for cue in cli.json("mine", "calibrate", "--list")["cues"]}


def test_pending_errors_are_mined_once_although_the_file_is_written_anew(cli):
    times = [ago(days).isoformat() for days in range(4)]

    def pair(line, said):
        exchange = {"assistant_text": "The report is in the shared folder.", "user_text": said}
        return exchange | {"timestamp": times[line], "session": "a.jsonl", "line": line}

    first = write("memory/pending-errors.json", [pair(3, SURE), pair(2, "Thanks, that is all.")])
    result = cli.json("mine", first)
    assert (result["exchanges"], result["corrections"]) == (2, 1)
    write(first, [pair(1, "No, that's wrong, I asked for the other report."), pair(3, SURE)])
    assert cli.json("mine", "memory")["corrections"] == 1


def test_mining_resumes_after_the_watermark(cli):
    Session("talk.jsonl", SURE, SURE, days=5).add(SURE, days=1)
    assert "Mining       resumes after" in cli("import", watermark(ago(3).isoformat())).out
    assert cli.json("mine", "talk.jsonl")["corrections"] == 1


@pytest.mark.parametrize("time", ["2020-04-20T11:58:00Z", "2020-04-20T11:58:00", "2020-04-20T13:58:00+02:00"])
def test_a_watermark_is_stored_in_utc(cli, repository, time):
    assert cli.json("import", watermark(time))["mining_resumes_after"] == "2020-04-20T11:58:00.000000Z"
    assert repository.records.get("local/mining/since") == {"at": "2020-04-20T11:58:00.000000Z"}


def test_a_watermark_moves_only_forward(cli):
    days = [cli.json("import", watermark(f"2020-04-{day}"))["mining_resumes_after"][8:10] for day in (20, 10, 30)]
    assert days == ["20", "20", "30"]


@pytest.mark.parametrize(("time", "cause"), [(None, "empty"), ("2999-01-01T00:00:00Z", "future")])
def test_a_watermark_that_says_nothing_usable_is_passed_over(cli, time, cause):
    result = cli.json("import", watermark(time))
    assert result["mining_resumes_after"] is None
    assert cause in result["passed_over"][0]["reason"]


def test_patterns_become_candidates_and_one_that_matches_praise_is_refused(cli):
    result = cli.json("import", learned(escaped(CUE), escaped("this is a"), escaped("太离谱"), escaped(CUE.upper())))
    assert cues(cli) == {CUE: "candidate", "太离谱": "candidate", "this is a": "refused"}
    assert result["added"]["cues"] == 3
    assert [skip["place"] for skip in result["passed_over"]] == ["pattern 2"]
    assert "This is a great result" in result["passed_over"][0]["reason"]


def test_a_candidate_is_used_only_once_labels_speak_for_it(cli, repository):
    cli.json("import", learned(escaped(CUE)))
    cli.json("mine", "calibrate")
    Session("talk.jsonl", f"Sigh, {CUE}.")
    assert cli.json("mine", "talk.jsonl")["corrections"] == 0
    store(repository, right(OBJECTIONS[:2]))
    cli.json("mine", "calibrate")
    assert cli.json("mine", "talk.jsonl", "--full")["corrections"] == 1


def test_a_second_import_undoes_no_decision(cli):
    cli.json("import", learned(escaped(CUE)))
    cli.json("mine", "calibrate", "--drop", CUE)
    result = cli.json("import", learned(escaped(CUE), source="edited"))
    assert (result["added"]["cues"], result["unchanged"]["cues"], cues(cli)) == (0, 1, {CUE: "dropped"})


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (r"(a+)+$", "regular expression"),
        (r"\bwrong\s+again\b", "regular expression"),
        ("oops|whoops", "regular expression"),
        ("half\\", "regular expression"),
        (r"\b\b", "1 to 60"),
        ("x" * 61, "1 to 60"),
        (escaped("AKIA" + "Q7" * 8), "secret"),
        (7, "no text"),
    ],
)
def test_what_is_no_literal_phrase_is_passed_over(cli, pattern, cause):
    result = cli.json("import", learned(pattern, escaped("rubbish. truly?")))
    assert [cause in skip["reason"] for skip in result["passed_over"]] == [True]
    assert list(cues(cli)) == ["rubbish. truly?"]


def test_the_source_text_is_redacted(cli):
    cli.json("import", learned(escaped(CUE), source="\x1b[31mbah password=swordfishes"))
    assert [record["example"] for record in cli.records()] == ["bah password=[REDACTED]"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_both_are_known_by_their_content(cli, encoding):
    files = watermark("2020-04-20", "a.txt", encoding=encoding), learned("rubbish", name="b.txt", encoding=encoding)
    kinds = [cli.json("import", "-", stdin=file.read_bytes())["files"][0]["kind"] for file in files]
    assert kinds == ["watermark", "learned-patterns"]


def test_a_workspace_has_both_and_a_dry_run_stores_neither(cli):
    watermark("2020-04-20", f"memory/{WATERMARK}")
    learned("rubbish", name=f"memory/{LEARNED}")
    dry = cli.json("import", ".", "--dry-run")
    assert not Path(".acc-guard").exists()
    assert cli.json("import", ".") == dry | {"dry_run": False}
    assert (dry["added"]["cues"], dry["mining_resumes_after"][:10], dry["passed_over"]) == (1, "2020-04-20", [])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (WATERMARK, '{"session": null,\n "timest', "line 2"),
        (WATERMARK, '{"timestamp": "last week"}', "must be a time"),
        ("a.txt", '{"session": null, "line": 0,\n,}', "line 2: not JSON"),
        ("b.txt", '{"patterns": [{"pattern": "x", "source_text": "y"', "line 1: the file is cut off"),
        (WATERMARK, "[]", "not a watermark"),
        (LEARNED, '{"patterns": {}}', "list of"),
        (LEARNED, json.dumps({"patterns": ["x"] * (MAX_PATTERNS + 1)}), "the limit is"),
    ],
)
def test_a_broken_file_is_refused(cli, name, text, cause):
    Path(name).write_text(text)
    cli("import", name).refused(name, cause, "nothing was imported")
