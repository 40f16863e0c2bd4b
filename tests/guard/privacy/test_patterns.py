"""Counts cross scopes, and words stay in theirs."""

import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from acc_guard import Guard, classify
from acc_guard._memory import tables
from acc_guard._records.codec import OWNER
from acc_guard._records.episode import Episode, Fact, episode_id
from acc_guard._records.fix import Change
from acc_guard._records.pattern import named_failure
from acc_guard._records.turn import CORRECTION, Turn
from acc_guard._transcripts import turns
from tests.cli.conftest import cli  # noqa: F401
from tests.support.scopes import AGENT, CONVERSATION, MARKS, fail, fill, say

STRANGERS = ("carol", "~new")


@pytest.fixture
def command(cli, monkeypatch):  # noqa: F811
    monkeypatch.setenv("ACC_GUARD_AGENT", AGENT)
    return cli


@pytest.fixture
def repository(command):
    return Guard()._repository.operator


@pytest.fixture
def filled(repository):
    fill(repository)
    return repository


def marks_in(text):
    return {mark for mark in MARKS.values() if mark in text}


def shown_to(command, scope):
    lists = (["brief"], ["patterns", "--all"], ["fixes"], ["mine", "review", "--all"], ["export"])
    shown = [command(*words, "--scope", scope, "--json").out for words in (*lists, ["status"], ["rules", "list"])]
    return "".join([*shown, command("report", "-", "--scope", scope).out])


def count_of(command, name):
    patterns = command.json("patterns", "--all")["patterns"]
    return next(each["count"] for each in patterns if name in (each["tool"], each["signature"]))


def assert_apart(command):
    for scope in (*MARKS, *STRANGERS):
        assert marks_in(shown_to(command, scope)) == {MARKS.get(scope)} - {None}, scope


def test_each_scope_reads_its_own_words_and_the_operator_reads_all(filled, command):
    assert_apart(command)
    for words in (["patterns"], ["fixes"], ["mine", "review"], ["patterns", "show", "wrong_target"]):
        assert marks_in(command(*words, "--json").out) == set(MARKS.values())
    assert count_of(command, "find_customer") == count_of(command, "wrong_target") == len(MARKS)
    assert command.json("doctor")["findings"] == []


def test_the_status_and_the_report_show_one_scope(filled, command):
    for words in (["status", "--json"], ["report", "-"], ["report", "--json"]):
        assert marks_in(command(*words, "--scope", "alice").out) == {MARKS["alice"]}
    assert command.json("status", "--scope", "alice")["corrections"]["waiting"] == 1


@pytest.mark.parametrize("scope", MARKS)
def test_a_scope_is_briefed_on_its_own_corrections_and_lessons(filled, command, scope):
    say(filled.within(scope), "again", f"I wanted the {MARKS[scope]} clinic.", status=CORRECTION, name="other")
    text = command("brief", "--scope", scope).out
    assert f"the {MARKS[scope]} clinic" in text
    assert f"Find {MARKS[scope]}." in text


def test_a_scopes_words_lie_under_its_prefixes_alone(filled, command, box):
    box.clock.advance(timedelta(days=31))
    command.json("patterns", "resolve")
    fill(filled)  # Each lesson has now failed.
    command.json("rules", "harden", "lost_quokka", "--text", "Look twice.")
    command.json("sync")
    for store in (filled.records, filled.history):
        for key, data in store.scan(""):
            for scope in MARKS.keys() - {OWNER}:
                assert MARKS[scope] not in json.dumps(data) or key.startswith(tables.prefixes_of(scope)), key
    assert_apart(command)


def test_the_workspace_holds_only_the_owners_words(filled, command):
    for words in (["init"], ["sync"], ["event", "deployed"], ["sync"]):
        command.json(*words)
    files = (path for path in Path().rglob("*") if path.is_file() and ".acc-guard" not in path.parts)
    assert marks_in("".join(path.read_text("utf-8") for path in files)) == {MARKS[OWNER]}
    assert count_of(command, "lost_quokka") == 3


def test_an_errors_text_is_briefed_only_beside_a_lesson_and_in_its_scope(filled, command):
    assert not any("@example.org" in command("brief", "--scope", scope).out for scope in MARKS)
    fail(filled.within("bob"), "wombat", Change("rename", "who", "name"))
    command("rules", "harden", filled.patterns()[0].id, "--text", "Give the name.")
    assert "quokka@example.org" in command("brief", "--scope", "alice").out
    assert "Give the name." in command("brief", "--scope", "carol").out
    assert_apart(command)


def test_recall_gives_no_lesson_from_another_scope(repository, command):
    error = "ValueError: no such ledger"
    repository.within("alice").log(classify(error), agent=AGENT, context=None, mitigation="Ask quokka.")
    assert not marks_in(command("recall", error, "--json").out)


def test_what_the_operator_records_crosses_but_an_exceptions_text_does_not(command):
    for _ in range(2):
        command.json(
            "log", "--pattern", "Wrong zone", "--context", "Booked in UTC", "--mitigation", "Confirm the zone."
        )
        Guard().record(ValueError("no okapi here"), context="Nightly job", mitigation="Look first.")
    text = command("brief", "--scope", "carol").out
    assert all(
        each in text for each in ("Wrong zone", "Booked in UTC", "Confirm the zone.", "Nightly job", "Look first.")
    )
    assert not marks_in(text)


def test_a_name_that_a_model_made_stays_in_its_scope(repository, command):
    for id_ in "ab":
        verdict = {"status": CORRECTION, "judge": "model", "name": "quokka_clinic", "mitigation": "Ask quokka."}
        say(repository.within("alice"), id_, "No, that is the other clinic.", **verdict)
    assert not marks_in(shown_to(command, "bob") + shown_to(command, OWNER))
    assert count_of(command, "quokka_clinic") == 2


def test_a_hint_with_a_value_crosses_and_becomes_a_rule_only_once_it_is_approved(repository, command):
    fix, _ = (fail(repository.within(scope), "quokka") for scope in ("alice", "bob"))
    [pattern] = command.json("patterns")["patterns"]
    command("rules", "harden", pattern["id"]).refused("fixes approve")
    command.json("fixes", "approve", fix.id)
    for scope in ("alice", "carol"):
        assert [each["status"] for each in command.json("fixes", "--scope", scope)["fixes"]] == ["applied"]
    assert "quokka" in command.json("rules", "harden", pattern["id"])["rule"]["text"]


def test_a_hint_is_revoked_in_every_scope_that_has_it(repository, command):
    fix, _ = (fail(repository.within(scope), "quokka") for scope in ("alice", "bob"))
    command.json("fixes", "revoke", fix.id)
    assert [each["status"] for each in command.json("fixes")["fixes"]] == ["revoked", "revoked"]
    assert command.json("fixes", "--scope", "carol")["fixes"] == []


def test_a_review_leaves_a_turn_in_its_scope_and_shares_the_reviewers_mitigation(filled, command):
    command.json("mine", "review", "--accept", "q2", "--pattern", "wrong_target", "--mitigation", "Read it back.")
    command.json("mine", "review", "--reject", "w1", "o1")
    assert count_of(command, "wrong_target") == len(MARKS) - 1
    assert "Read it back." in command("brief", "--scope", "carol").out
    assert "wombat clinic" not in command("brief", "--scope", "bob").out
    assert_apart(command)


def test_a_transcript_does_not_give_the_owner_what_another_scope_was_heard_to_say(repository, command, box):
    turn = Turn(id="live", at=box.clock.now(), agent=AGENT, user_text="No, the quokka.", status=CORRECTION, name="x")
    turns.settle(repository, turns.note_live(repository.within("alice"), turn))
    turns.settle(repository, replace(turn, id="read", file="session.jsonl"))
    assert not marks_in(shown_to(command, OWNER))
    assert count_of(command, "x") == 1


def test_only_an_unscoped_conversation_finds_the_owners_notes(filled, box):
    now = box.clock.now()
    note = Episode(id=episode_id(now), kind="note", at=now, agent=AGENT, text="We close at five.")
    correction = next(each for each in filled.within(OWNER).episodes if each.kind == "correction")
    filled.episodes.add(note)
    for id_, sources in {"notes": (note.id,), "mixed": (note.id, correction.id)}.items():
        fact = Fact(id=id_, agent=AGENT, text=id_, at=now, updated=now, sources=sources)
        filled.facts.put({tables.of_agent(tables.FACTS, AGENT) + id_: fact})
    for scope, expected in {"~new": [note.id, "notes"], "carol": []}.items():
        view = filled.within(scope)
        assert [each.id for each in (*view.episodes, *view.facts.scan(tables.FACTS))] == expected
        assert view.episodes.get(correction.id) is None


def test_an_export_keeps_each_records_scope(filled, command):
    records = command.records()
    assert command.send(records, "--store", "new").code == 0
    assert [each for each in command.records("--store", "new") if not each.get("draft")] == [
        each for each in records if not each.get("draft")
    ]
    stray = next(each for each in records if each["record"] == "scoped_turn")
    assert command.send([stray | {"record": "turn"}], "--store", "other").code == 2


def test_a_quiet_conversation_is_pruned_and_its_counts_stay(filled, command, box):
    box.clock.advance(timedelta(days=91))
    filled.within("~later").log(named_failure("Late"), agent=AGENT, context=None, mitigation=None)
    filled.episodes.prune()
    assert filled.scopes() == [OWNER, "alice", "bob", "~later"]
    assert not [key for place in tables.prefixes_of(CONVERSATION) for key, _ in filled.records.scan(place)]
    assert {each.kind for each in filled.within("alice").episodes} == {"correction"}
    assert count_of(command, "find_customer") == count_of(command, "wrong_target") == len(MARKS)


def test_forgetting_a_pattern_removes_its_words_from_every_scope(filled, command):
    command.json("forget", "wrong_target")
    assert "clinic" not in command("export").out
