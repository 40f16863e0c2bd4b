from pathlib import Path

import pytest

from acc_guard._memory.likeness import Neighbours, relation
from acc_guard._memory.sentences import gist, is_lasting
from acc_guard._memory.statements import statement

# Model-written and model-labelled.
PAIRS = [line.split(" | ") for line in (Path(__file__).parent / "data/pairs.txt").read_text("utf-8").splitlines()]


@pytest.mark.parametrize(("wanted", "one", "other"), PAIRS)
def test_pairs_relate_alike_in_either_order(wanted, one, other):
    for first, second in ((one, other), (other, one)):
        found = relation(statement(first), statement(second), 0.7)
        assert (found if found in ("same", "conflict") else "apart") == wanted


@pytest.mark.parametrize(("one", "other"), [("👍", "👎"), ("12", "13"), ("the", "not"), ("...", "?")])
def test_texts_without_telling_words_stay_apart(one, other):
    assert relation(statement(one), statement(other), 0.7) in ("unsure", "different")


@pytest.mark.parametrize(
    ("one", "other"),
    [("production", "product"), ("developer", "development"), ("container", "contained"), ("general", "generator")],
)
def test_two_words_with_one_stem_make_two_facts(one, other):
    first, second = (statement(f"Rotate the {word} key") for word in (one, other))
    assert relation(first, second, 0.7) != "same"


def test_a_look_up_among_many_alike_is_short_and_finds_the_oldest():
    neighbours = Neighbours()
    for number in range(3000):
        neighbours.add(str(number), statement(f"Invoice {number} was paid"))
    found = neighbours.of(statement("The invoice 0 was paid."))
    assert "0" in found
    assert len(found) < 30


def test_a_gist_is_whole_sentences_and_keeps_the_lesson():
    filler = "The job then went on with v1.2 for a while, e.g. with the other tables. "
    assert gist("The import broke. " + filler * 8 + "Never load it twice.") == (
        "The import broke. " + filler * 3 + "Never load it twice."
    )
    assert gist("导入失败了。" * 80) == "导入失败了。" * 50


def test_a_gist_cuts_no_fence_and_no_word():
    assert gist("It is built so.\n```sh\n" + "make all. then\n" * 40 + "```") == "It is built so."
    assert gist("wording " * 200) == "wording " * 36 + "wording..."


@pytest.mark.parametrize("text", ["Never use sudo for pip install", "The port is 8080", "发布前必须备份"])
def test_a_short_rule_or_standing_fact_lasts(text):
    assert is_lasting(text)


@pytest.mark.parametrize("text", ["ok thanks", "Had lunch", "Should we deploy?", "That is great!", "今天天气是不错"])
def test_chatter_does_not(text):
    assert not is_lasting(text)
