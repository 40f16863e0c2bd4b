import pytest

from acc_guard import ConfigError, Guard
from acc_guard._failures.phrases import compiled, rows
from acc_guard._transcripts.corrections import detect_correction, holds_cue, judge, phrases

DONE = "I have updated the report."
KEY = "sk-ant-api03-" + "aB3dE5fG7h" * 5


def test_repeats_add_up_in_one_pattern(tmp_path):
    guard = Guard(tmp_path / "store", workspace=tmp_path)
    for reply in ("That's wrong.", "你算错了"):
        pattern = guard.record(detect_correction(DONE, reply))
    assert (pattern.signature, pattern.count) == ("factual_error", 2)


def test_the_message_is_the_users_words_on_one_line_without_secrets():
    message = detect_correction(DONE, f"That's \x1b[31mwrong.\r\nUse {KEY}").message
    assert message.startswith("That's wrong. Use ")
    assert "aB3d" not in message


@pytest.mark.parametrize("padding", range(240, 300, 10))
def test_shortening_leaves_no_part_of_a_secret(padding):
    message = detect_correction(DONE, f"That's wrong. {'x' * padding} {KEY} {'more ' * 50}").message
    assert len(message) <= 300
    assert "aB3" not in message


@pytest.mark.parametrize("bad", [None, b"no", 1, ["no"]])
def test_what_is_not_text_is_refused_by_name(bad):
    with pytest.raises(ConfigError, match="assistant_text must be text"):
        detect_correction(bad, "no")
    with pytest.raises(ConfigError, match="user_text must be text"):
        detect_correction(DONE, bad)


def test_a_doubtful_turn_is_no_failure_and_ranks_between_the_others():
    replies = ("Thanks.", "Are you sure?", "That's wrong.")
    none, doubtful, correction = (judge(DONE, reply) for reply in replies)
    assert doubtful.verdict == "doubtful"
    assert detect_correction(DONE, replies[1]) is None
    assert 0 == none.score < doubtful.score < 0.5 <= correction.score < 1


def test_an_assistant_that_only_called_tools_can_be_corrected():
    assert detect_correction("", "No, I meant the other folder.")


def test_the_assistants_own_words_pasted_back_are_not_the_users():
    line = "You forgot to set the variable, and that is why the job still fails"
    assert judge(f"Cause:\n- **{line}**", f"{line}\nPut this in the ticket.").verdict == "none"
    assert judge(DONE, f"{line}\nPut this in the ticket.").verdict == "correction"


def test_another_day_than_the_one_booked_waits_for_review():
    booked = "Your table is booked for Tuesday."
    assert judge(booked, "I need it on Thursday.").verdict == "doubtful"
    assert judge(booked, "I need one on Thursday too.").verdict == "none"


@pytest.mark.parametrize("reply", ["That's wrong.\n{}", "{}\nThat's wrong."])
def test_a_complaint_is_found_at_either_end_of_a_huge_paste(reply):
    failure = detect_correction(DONE * 100_000, reply.format("item,pending\n" * 500_000))
    assert failure.signature == "factual_error"


@pytest.mark.parametrize("unit", ["", " ", "\n", "a", "'", '" ', "`", "_", ".", "hmm ", "\ud800", "\0", "ﷺ", "是"])
def test_a_run_of_one_thing_is_no_correction(unit):
    assert detect_correction(unit * 1_000_000, unit * 1_000_000) is None


@pytest.mark.parametrize(
    ("text", "phrase", "held"),
    [
        ("Off  the MARK, I fear", "off the mark", True),
        ("That’s a miss", "that's a miss", True),
        ("takeoff the marker", "off the mark", False),
        ("又跑偏了啊", "跑偏", True),
        ("🙄", "🙄", True),
        ("anything", ".*", False),
        ("anything", "", False),
        ("Print `off the mark`", "off the mark", False),
    ],
)
def test_a_cue_is_literal_whole_words(text, phrase, held):
    assert holds_cue(text, phrase) is held


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("Off the mark, redo the totals.", "correction"),
        ("Please fix the totals, they are off the mark.", "correction"),
        ("Quick off the mark, thanks!", "none"),
        ("If it is off the mark, tell me.", "none"),
        ('Call it "off the mark".', "none"),
    ],
)
def test_a_learned_cue_decides_unless_vetoed(reply, verdict):
    assert judge(DONE, reply).verdict == "none"
    assert judge(DONE, reply, ["off the mark"]).verdict == verdict


def test_every_phrase_compiles_and_matches_no_empty_text():
    named = (phrases.CUES, phrases.CHINESE_CUES, phrases.MARKS)
    tables = [table for cues in named for by_points in cues.values() for table in by_points.values()]
    for table in (*tables, phrases.HARMLESS_ENGLISH, phrases.HARMLESS_CHINESE):
        for _, phrase in rows(table):
            assert "{_" not in phrase
            assert not compiled(phrase).search(""), phrase
