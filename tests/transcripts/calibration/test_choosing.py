from dataclasses import replace

import pytest

from acc_guard._transcripts import calibration, cue_choice
from acc_guard._transcripts.calibration import Score
from acc_guard._transcripts.cue_choice import Labels, new_cue
from tests.transcripts.calibration.labelled import CUE, NOW, OBJECTIONS, REQUESTS, harmless, right

ACTIVE = replace(new_cue(CUE, NOW), status="active")


def chosen(turns, *stored):
    labels = Labels(turns)
    return {cue.phrase: cue for cue in cue_choice.choose(labels, labels.all, stored, NOW)}


def active(turns, *stored):
    return [phrase for phrase, cue in chosen(turns, *stored).items() if cue.status == "active"]


@pytest.mark.parametrize(("seen", "kept"), [(1, []), (2, []), (3, [CUE])])
def test_a_cue_needs_two_turns_besides_the_one_it_was_drawn_from(seen, kept):
    assert active(right(OBJECTIONS[:seen]) + harmless(REQUESTS)) == kept


def test_a_chinese_cue_is_learned():
    assert active(right(["乱弹琴，兄弟", "唉，乱弹琴", "纯属乱弹琴"])) == ["乱弹琴"]


def test_only_a_model_or_a_person_gives_a_label():
    assert active(right(OBJECTIONS, judge="rules")) == []
    assert active(right(OBJECTIONS, judge="model")) == [CUE]


def test_a_pasted_message_speaks_once():
    assert active(right(["Pure codswallop from top to bottom, and you know it, friend."] * 5)) == []


def test_nothing_is_learned_from_what_the_rules_find():
    assert chosen(right(f"No, that's wrong. {text}" for text in OBJECTIONS)) == {}


def test_a_phrase_of_ordinary_talk_is_refused_whatever_the_labels_say():
    cues = chosen(right(f"Show me, {name}." for name in ("friend", "chief", "pal")))
    assert {cue.status for cue in cues.values()} == {"refused"}
    assert "Show me the result" in cues["show me"].reason


def test_a_phrase_that_misfires_is_refused_and_an_active_one_dropped():
    turns = right(OBJECTIONS[:4]) + harmless([f"Spell pure codswallop in {x}." for x in ("Dutch", "Thai")])
    assert chosen(turns)[CUE].status == "refused"
    assert chosen(turns, ACTIVE)[CUE].status == "dropped"
    assert "misfires on 2" in chosen(turns, ACTIVE)[CUE].reason


def test_one_misfire_is_outweighed_by_three_finds():
    assert active(right(OBJECTIONS[:4]) + harmless(["Spell pure codswallop in Dutch."])) == [CUE]


def test_an_active_cue_stays_while_nothing_speaks_against_it():
    assert active(harmless(REQUESTS), ACTIVE) == [CUE]


def test_an_imported_cue_gets_no_credit_for_the_message_that_it_came_from():
    cue = replace(new_cue(CUE, NOW), example=OBJECTIONS[0].lower())
    assert active(right(OBJECTIONS[:2]), cue) == []
    assert active(right(OBJECTIONS[1:3]), cue) == [CUE]


def test_a_dropped_cue_does_not_come_back_in_part_or_with_more_words():
    assert active(right(f"Pure codswallop indeed, {x}." for x in "abc"), replace(ACTIVE, status="dropped")) == []


def test_at_the_limit_the_cues_that_help_most_are_kept():
    idle = [replace(new_cue(f"blarg {n}", NOW), status="active") for n in range(cue_choice.MAX_ACTIVE)]
    kept = active(right(OBJECTIONS), *idle)
    assert (len(kept), CUE in kept) == (cue_choice.MAX_ACTIVE, True)


@pytest.mark.parametrize(("seen", "found"), [(3, 0), (6, 6)])
def test_a_turn_is_scored_by_the_cues_chosen_without_it(seen, found):
    labels = Labels(right(OBJECTIONS[:seen]) + harmless(REQUESTS))
    assert calibration.current_score(labels, [], labels.all) == Score(0, 0, seen)
    assert calibration.cross_validated_score(labels, [], labels.all, NOW) == Score(found, 0, seen - found)


def test_a_misfire_that_got_a_cue_refused_is_not_hidden_from_the_score():
    labels = Labels(right(OBJECTIONS[:3]) + harmless(["Spell pure codswallop in Dutch.", *REQUESTS]))
    assert calibration.cross_validated_score(labels, [], labels.all, NOW).false_alarms == 1


def test_a_stored_cue_is_not_scored_on_the_turns_that_it_needed():
    turns = right(OBJECTIONS)
    labels = Labels(turns)
    assert calibration.current_score(labels, chosen(turns).values(), labels.all) == Score(3, 0, 3)
