import tracemalloc
from collections import Counter

import pytest

from acc_guard._transcripts import calibration, turns
from acc_guard._transcripts.entries import Exchange
from tests.transcripts.calibration.labelled import CUE, OBJECTIONS, REQUESTS, model, right, store
from tests.transcripts.mining.talk import DOUBTFUL, SURE, Session, ago, total


def drawn(repository, exchanges, size):
    return [
        turn.id
        for turn in calibration.draw_sample(repository, "default", exchanges, size, models=None, dry_run=True).turns
    ]


def plain(number, text="Go on."):
    return Exchange(id=str(number), assistant_text="Done.", user_text=text)


def test_each_message_has_the_same_chance_however_often_it_is_copied(repository):
    exchanges = [plain(0)] * 20 + [plain(number) for number in range(4)]
    wins = Counter(id_ for _ in range(400) for id_ in drawn(repository, exchanges, 2))
    # Each expects 200, with a standard deviation of 10.
    assert (len(wins), wins.total()) == (4, 800)
    assert all(130 < count < 270 for count in wins.values()), wins


def test_memory_does_not_grow_with_the_transcripts(repository):
    drawn(repository, [plain(0, "x " * 1000)], 1)
    tracemalloc.start()
    try:
        assert len(drawn(repository, (plain(number, f"{number:>2000}") for number in range(5000)), 2)) == 2
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2_000_000


@pytest.mark.parametrize("order", [("calibrate", "run"), ("run", "calibrate"), ("calibrate", "calibrate", "run")])
@pytest.mark.parametrize("size", [2, 50])
@pytest.mark.parametrize("models", ["none", "working", "failing"])
def test_every_correction_is_counted_once_whatever_is_drawn(
    cli, repository, tmp_path, monkeypatch, order, size, models
):
    if models != "none":
        monkeypatch.setenv("ACC_MODELS", model(tmp_path, "asked for CSV") if models == "working" else "false")
    Session("talk.jsonl", SURE, REQUESTS[0], SURE, SURE, DOUBTFUL)
    for command in order:
        cli.json("mine", command, "talk.jsonl", *("--sample", size) * (command == "calibrate"))
    assert total(repository) == 3


def test_it_moves_no_watermark(cli):
    Session("talk.jsonl", *REQUESTS[:5])
    assert cli.json("mine", "calibrate", "talk.jsonl")["sample"]["drawn"] == 5
    assert cli.json("mine", "talk.jsonl")["exchanges"] == 5


def test_a_sample_that_waits_is_not_drawn_again(cli):
    Session("talk.jsonl", *REQUESTS)
    sizes = [cli.json("mine", "calibrate", "talk.jsonl", "--sample", size)["sample"] for size in (5, 5, 8)]
    assert [(sample["drawn"], sample["unlabelled"]) for sample in sizes] == [(5, 5), (0, 5), (3, 8)]
    assert cli.json("mine", "review")["total"] == 8


def test_a_model_labels_what_an_earlier_sample_left(cli, tmp_path, monkeypatch):
    Session("talk.jsonl", *REQUESTS[:3])
    cli.json("mine", "calibrate", "talk.jsonl")
    monkeypatch.setenv("ACC_MODELS", model(tmp_path))
    sample = cli.json("mine", "calibrate")["sample"]
    assert (sample["labelled"], sample["unlabelled"]) == (3, 0)


def test_a_persons_label_stands(cli, repository, tmp_path, monkeypatch):
    Session("talk.jsonl", SURE)
    cli.json("mine", "talk.jsonl")
    cli.json("mine", "review", "--reject", turns.stored(repository)[0].id)
    monkeypatch.setenv("ACC_MODELS", model(tmp_path, "asked for CSV"))
    assert cli.json("mine", "calibrate", "talk.jsonl")["sample"]["labelled"] == 0
    assert (total(repository), turns.stored(repository)[0].sampled) == (0, True)


def test_a_waiting_turn_of_the_sample_is_counted_once_a_cue_finds_it(cli, repository):
    Session("talk.jsonl", f"Sigh, {CUE}.")
    cli.json("mine", "calibrate", "talk.jsonl")
    store(repository, right(OBJECTIONS))
    cli.json("mine", "calibrate", "--sample", 0)
    cli.json("mine", "talk.jsonl")
    assert total(repository) == len(OBJECTIONS) + 1


def test_what_the_other_system_has_counted_is_not_drawn(cli, repository):
    Session("talk.jsonl", SURE, days=5).add(SURE, days=1)
    repository.records.update("local/mining/since", lambda _: {"at": ago(3).isoformat()})
    sample = cli.json("mine", "calibrate", "talk.jsonl")["sample"]
    assert (sample["already_imported"], sample["drawn"], total(repository)) == (1, 1, 1)


def test_a_sample_pushes_no_doubtful_hit_out_of_the_queue(cli, repository, monkeypatch):
    for module in ("turns", "calibration"):
        monkeypatch.setattr(f"acc_guard._transcripts.{module}.MAX_WAITING", 3)
    Session("old.jsonl", DOUBTFUL, days=5)
    Session("new.jsonl", *REQUESTS)
    cli.json("mine", "old.jsonl")
    result = cli.json("mine", "calibrate", "new.jsonl")
    assert "queue_full" in [caveat["code"] for caveat in result["caveats"]]
    assert [turn.sampled for turn in turns.stored(repository)] == [False, True, True]
