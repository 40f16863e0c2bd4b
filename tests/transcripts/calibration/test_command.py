from pathlib import Path

import pytest

from acc_guard._schemas import first_problem
from acc_guard._transcripts import turns
from tests.transcripts.calibration.labelled import CUE, OBJECTIONS, REQUESTS, harmless, model, right, store
from tests.transcripts.mining.talk import SURE, Session


def codes(result):
    return [caveat["code"] for caveat in result["caveats"]]


@pytest.fixture
def taught(cli, repository):
    store(repository, right(OBJECTIONS))
    return cli.json("mine", "calibrate")["cues"][0]


def test_a_model_teaches_a_cue_that_mining_then_uses(cli, tmp_path, monkeypatch):
    Session("talk.jsonl", *OBJECTIONS, *[SURE] * 4, *REQUESTS[:20])
    with monkeypatch.context() as patch:
        patch.setenv("ACC_MODELS", model(tmp_path, "codswallop", "asked for CSV"))
        result = cli.json("mine", "calibrate", "talk.jsonl")
    assert (result["labels"], codes(result)) == ({"total": 30, "corrections": 10, "scored": 30}, [])
    assert [(result[when]["precision"], result[when]["recall"]) for when in ("before", "after")] == [(1, 0.4), (1, 1)]
    assert [(cue["phrase"], cue["was"], cue["status"]) for cue in result["cues"]] == [(CUE, None, "active")]
    Session("later.jsonl", f"Sigh, {CUE}.", REQUESTS[0])
    assert cli.json("mine", "later.jsonl")["corrections"] == 1


def test_reviews_teach_a_cue(cli, repository):
    Session("talk.jsonl", *OBJECTIONS, *REQUESTS[:4])
    assert "unfinished" in codes(cli.json("mine", "calibrate", "talk.jsonl"))
    for turn in cli.json("mine", "review")["turns"]:
        cli.json("mine", "review", "--accept" if turn["user_text"] in OBJECTIONS else "--reject", turn["id"])
    shown = cli("mine", "calibrate", "--sample", 0).out
    assert f'"{CUE}": active (new)' in shown
    assert "Before       precision unknown, recall 0.00 (0 of 6)" in shown
    assert "After        precision 1.00 (6 of 6), recall 1.00 (6 of 6)" in shown
    assert "too few labels" in shown
    assert turns.active_cues(repository) == [CUE]


def test_reviews_alone_are_called_biased_and_a_sample_is_scored_without_them(cli, repository):
    store(repository, right([SURE] * 10) + harmless(REQUESTS[:20]))
    assert codes(cli.json("mine", "calibrate")) == ["biased"]
    store(repository, right([SURE] * 10, sampled=True) + harmless(REQUESTS[20:], sampled=True))
    result = cli.json("mine", "calibrate")
    assert (codes(result), result["labels"]["total"], result["labels"]["scored"]) == ([], 60, 30)


def test_with_nothing_at_hand_it_says_so_and_makes_no_store(cli):
    result = cli.json("mine", "calibrate")
    assert (codes(result), result["after"]["recall"], result["cues"]) == (["few_labels"], None, [])
    assert not Path(".acc-guard").exists()


def test_a_dry_run_shows_the_result_and_stores_nothing(cli, tmp_path, monkeypatch):
    Session("talk.jsonl", *OBJECTIONS, SURE)
    monkeypatch.setenv("ACC_MODELS", model(tmp_path, "codswallop"))
    assert cli.json("mine", "calibrate", "talk.jsonl", "--dry-run")["cues"][0]["status"] == "active"
    assert not Path(".acc-guard").exists()


def test_a_second_run_changes_nothing(cli, taught):
    records = cli.records()
    result = cli.json("mine", "calibrate")
    assert (cli.records(), result["cues"]) == (records, [taught | {"was": "active"}])
    assert result["before"] == result["after"]
    assert [first_problem("cue", record) for record in records if record["record"] == "cue"] == [None]


def test_rejecting_what_a_cue_found_drops_it(cli, repository, taught):
    Session("talk.jsonl", *(f"Spell {CUE} in {language}." for language in ("Dutch", "Thai")))
    cli.json("mine", "talk.jsonl")
    cli.json("mine", "review", "--reject", *(turn.id for turn in turns.stored(repository) if turn.judge == "rules"))
    assert f'"{CUE}": dropped (was active)' in cli("mine", "calibrate").out
    assert turns.active_cues(repository) == []


@pytest.mark.parametrize("by", ["id", "phrase"])
def test_a_cue_that_a_person_drops_is_not_learned_again(cli, repository, taught, by):
    cli.json("mine", "calibrate", "--drop", taught[by], "--dry-run")
    assert turns.active_cues(repository) == [CUE]
    cli.json("mine", "calibrate", "--drop", taught[by])
    cli.json("mine", "calibrate")
    listed = cli.json("mine", "calibrate", "--list")["cues"]
    assert [(cue["phrase"], cue["status"]) for cue in listed] == [(CUE, "dropped")]


def test_one_unknown_name_drops_nothing(cli, repository, taught):
    cli("mine", "calibrate", "--drop", CUE, "tosh").refused('"tosh" is no cue')
    assert turns.active_cues(repository) == [CUE]


def test_no_secret_or_escape_is_stored_or_shown(cli, tmp_path, monkeypatch):
    Session("talk.jsonl", *(f"\x1b[31m{text} password=swordfishes" for text in OBJECTIONS))
    monkeypatch.setenv("ACC_MODELS", model(tmp_path, "codswallop"))
    text = cli("mine", "calibrate", "talk.jsonl").out + cli("export").out
    assert [part for part in (CUE, "swordfishes", "\x1b", "\\u001b") if part in text] == [CUE]


def test_an_unknown_file_is_refused_when_named_and_passed_over_in_a_folder(cli):
    Session("talks/a.jsonl", SURE)
    Path("talks/b.jsonl").write_text('{"weather": "fine"}\n')
    cli("mine", "calibrate", "talks/a.jsonl", "talks/b.jsonl").refused("b.jsonl")
    assert not Path(".acc-guard").exists()
    assert [Path(skip["path"]).name for skip in cli.json("mine", "calibrate", "talks")["passed_over"]] == ["b.jsonl"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--sample", "many"], "whole number"),
        (["--sample", "2001"], "0 to 2000"),
        (["--list", "talk.jsonl"], "no PATH"),
        (["missing.jsonl"], "missing.jsonl"),
    ],
)
def test_bad_usage(cli, words, cause):
    cli("mine", "calibrate", *words).refused(cause)


def test_an_unknown_file_that_is_named_from_the_home_folder_is_refused_too(cli, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "b.jsonl").write_text('{"weather": "fine"}\n')
    cli("mine", "calibrate", "~/b.jsonl").refused("b.jsonl")
