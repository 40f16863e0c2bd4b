"""``acc-guard mine review``, and turns as records."""

import pytest

from acc_guard._records.turn import WAITING, Cue
from acc_guard._transcripts import turns
from tests.transcripts.mining.talk import ANSWER, DOUBTFUL, SURE, Session, ago, counts, pattern, said, total

COPY = ("--store", "copy")


@pytest.fixture
def two(repository):
    return [turns.settle(repository, said(id_, status=WAITING)) for id_ in ("aa1", "ab2")]


def test_it_lists_what_waits(cli):
    path = Session("a.jsonl", SURE, DOUBTFUL).path
    cli("mine", path)
    (turn,) = cli.json("mine", "review")["turns"]
    assert (turn["assistant_text"], turn["user_text"], turn["status"], turn["line"]) == (ANSWER, DOUBTFUL, WAITING, 6)
    assert all(text in cli("mine", "review").out for text in (turn["id"], DOUBTFUL, "a.jsonl:6"))
    assert cli.json("mine", "review", "--all")["total"] == 2


def test_accepting_and_rejecting(cli, repository, two):
    run = cli(
        "mine", "review", "--accept", "aa", "--reject", "ab", "--pattern", "Too terse", "--mitigation", "Say why."
    )
    assert run.out.splitlines() == ["Accepted aa1 as too_terse.", "Rejected ab2.", "Nothing waits for review."]
    cli("mine", "review", "--accept", "aa1")
    assert (counts(repository), pattern(repository, "too_terse").mitigation) == ({"too_terse": 1}, "Say why.")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--accept", "aa1", "zz"], "'zz'"),
        (["--accept", "a"], "ambiguous"),
        (["--accept", "aa", "--reject", "aa1"], "both"),
        (["--reject", "aa1", "--pattern", "x"], "--accept"),
        (["--accept", "aa1", "--pattern", "?!"], "letter"),
    ],
)
def test_a_mistake_changes_nothing(cli, repository, two, words, cause):
    cli("mine", "review", *words).refused(cause)
    assert turns.stored(repository) == two


def test_a_users_words_do_nothing_in_the_terminal(cli, repository):
    turns.settle(repository, said("a", status=WAITING, user_text="\x1b[2J[red]why\nAccepted b"))
    assert "  User         [red]why Accepted b" in cli("mine", "review").out.splitlines()


def test_forgetting_a_pattern_removes_its_words_for_good(cli, repository):
    Session("a.jsonl", SURE, SURE)
    cli("mine", "a.jsonl")
    assert len(cli.json("forget", repository.patterns()[0].id)["turns"]) == 2
    assert cli.json("mine", "a.jsonl", "--full")["corrections"] == 0
    assert (total(repository), "CSV" in cli("export").out, cli.json("mine", "review", "--all")["total"]) == (
        0,
        False,
        0,
    )


def test_forgetting_one_turn_leaves_its_count(cli, repository):
    for id_ in ("x1", "x2"):
        turns.settle(repository, said(id_))
    assert "1 turn" in cli("forget", "x2").out
    assert (total(repository), "words of x2" in cli("export").out) == (2, False)


def test_an_export_carries_turns_and_cues_so_that_nothing_is_mined_twice(cli, repository):
    repository.cues.update("cue/c", lambda _: Cue(id="c", phrase="way off", status="active", updated=ago(0)))
    Session("a.jsonl", SURE, DOUBTFUL)
    cli("mine", "a.jsonl")
    exported = cli.json("export", "backup")
    assert (exported["turns"], exported["cues"]) == (2, 1)
    cli.json("import", "backup", *COPY)
    again = cli.json("mine", "a.jsonl", *COPY)
    assert (again["exchanges"], again["corrections"], again["waiting"]) == (2, 0, 1)
    assert cli.records(*COPY) == cli.records()


def test_an_import_keeps_the_higher_verdict_and_brings_no_forgotten_words_back(cli, repository, two):
    turns.settle(repository, said("gone", status=WAITING))
    before = cli.records()
    cli.send(before, *COPY)
    cli("mine", "review", "--accept", "aa1", "--reject", "ab2")
    cli("forget", "gone")
    after = cli.records()
    cli.send(before)
    cli.send(after, *COPY)
    assert cli.records() == cli.records(*COPY) == after


def test_an_import_keeps_the_later_status_of_a_cue(cli):
    cue = {"record": "cue", "format": 1, "id": "c", "phrase": "way off"}
    for status, month in (("candidate", 1), ("dropped", 3), ("active", 2)):
        cli.send([cue | {"status": status, "updated": f"2026-0{month}-01T00:00:00Z"}])
    assert [record["status"] for record in cli.records()] == ["dropped"]


def test_a_rejection_that_arrives_by_import_takes_the_count_back_at_the_next_mine(cli, repository):
    for id_ in ("x1", "x2"):
        turns.settle(repository, said(id_))
    cli.send(cli.records(), *COPY)
    cli("mine", "review", "--reject", "x2", *COPY)
    cli.send(cli.records(*COPY))
    turns.catch_up(repository)
    assert (total(repository), pattern(repository).contexts) == (1, ("words of x1",))
