import pytest

from acc_guard._transcripts.cue_choice import fault_of, proposed


def test_phrases_are_short_and_stay_within_a_clause():
    assert proposed("", "Pure codswallop, friend.") == {"pure", "codswallop", "pure codswallop", "friend"}


def test_chinese_is_cut_into_runs_of_characters():
    assert proposed("", "太离谱了，你是") == {"太离", "离谱", "谱了", "太离谱", "离谱了", "太离谱了"}


@pytest.mark.parametrize(
    ("assistant", "user"),
    [
        ("", "Bah, it is in Postgres"),
        ("", "Bah, the invoices"),
        ("", "Bah `drop table`"),
        ("", "Bah\n```\nraise hell\n```"),
        ("", 'Bah "some quoted words"'),
        ("", "Bah\n> some quoted words"),
        ("", "Bah, src/main.py user_id 42 parseDate https://example.com/a bob@example.com"),
        ("", "Bah [REDACTED]"),
        ("", "Bah, this is not what you did"),
        ("I have sorted invoices.", "Bah, invoices"),
        ("这是发票。", "Bah，发票"),
    ],
)
def test_names_code_quotations_topics_and_function_words_are_not_proposed(assistant, user):
    assert proposed(assistant, user) == {"bah"}


def test_only_the_opening_of_a_long_message_is_used():
    assert proposed("", "Bah. " + "1 " * 200 + "codswallop") == {"bah"}


@pytest.mark.parametrize(
    ("phrase", "cause"),
    [
        ("this is a", "This is a great result"),
        ("thanks again", "ordinary"),
        ("fix the", "ordinary"),
        ("no thanks", "ordinary"),
        ("不错", "ordinary"),
        ("were they", "function words"),
        ("他们的", "function words"),
        ("!!", "function words"),
        ("password=hunter2hunter2", "secret"),
        ("long " * 13, "longer"),
    ],
)
def test_what_can_be_no_cue(phrase, cause):
    assert cause in fault_of(phrase)


@pytest.mark.parametrize("phrase", ["you skipped", "pure codswallop", "太离谱", "так нельзя"])
def test_what_can_be_one(phrase):
    assert fault_of(phrase) is None
