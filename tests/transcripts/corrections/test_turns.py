import re
from pathlib import Path

import pytest

from acc_guard._transcripts.corrections import NAMES, detect_correction, judge


def _turns():
    for line in Path(__file__).with_name("turns.txt").read_text(encoding="utf-8").splitlines():
        if heading := re.match(r"\[(\w+)\] (.*)", line):
            label, assistant_text = heading.groups()
        elif line and not line.startswith("#"):
            yield pytest.param(label, assistant_text, line.replace("\\n", "\n"), id=f"{label}: {line[:50]}")


TURNS = list(_turns())


@pytest.mark.parametrize(("label", "assistant_text", "user_text"), TURNS)
def test_a_turn_gets_its_label(label, assistant_text, user_text):
    judgement = judge(assistant_text, user_text)
    failure = detect_correction(assistant_text, user_text)
    if label == "none":
        assert (judgement.verdict, judgement.name, failure) == ("none", "", None)
    elif label == "review":
        assert judgement.verdict != "none"
        assert judgement.name in NAMES
    else:
        assert judgement.verdict == "correction"
        assert failure.signature in (NAMES if label == "correction" else [label])


def test_the_names_never_change_and_each_has_examples():
    assert set(NAMES) == {turn.values[0] for turn in TURNS} - {"none", "review", "correction"}
