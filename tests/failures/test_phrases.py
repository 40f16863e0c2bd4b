"""The shortcut past a phrase never skips one that matches."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acc_guard._failures import phrases

PHRASES = [
    "(rate|usage) (limit|cap)s?",
    "(very )?(bad|wrong(ly)?) (key|)",
    r"(no|not \w+){0,2} (tokens?|[ck]ey)+",
    r"(?<!un)(paid|sen[dt]) ~ (twice|\(again\))",
    "(内存|显存)~(不足|溢出)",
    "((api|app) (key|id)|secret)* gone",
]


@pytest.mark.slow
@pytest.mark.parametrize("phrase", PHRASES)
@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(data=st.data())
def test_every_match_is_a_candidate(phrase, data):
    text = data.draw(st.from_regex(phrases.compiled(phrase)))
    assert list(phrases.candidates(phrase, text)) == [phrase]


def test_a_phrase_that_lacks_a_word_is_passed_over():
    assert list(phrases.candidates(";".join(PHRASES), "the usage is wrong")) == [PHRASES[1]]
