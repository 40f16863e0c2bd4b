"""Input that fuzzing showed to be mishandled.

No clock is read. Each flood is so long that a reader whose time grows faster than its input would not end.
"""

from pathlib import Path

import pytest

from acc_guard import Guard, classify
from acc_guard._checks.done.checklist import find_checklist
from acc_guard._failures import escape, loose_rules, phrases
from acc_guard._failures.phrases import without_echoes
from acc_guard._failures.redact import redact
from acc_guard._transcripts.messages import typed_in_chat
from acc_guard._workspace.markdown import Field, fields
from acc_guard._workspace.state_reader import escaped

LONG = 1_000_000


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("密码是password=Cookie: ", "密码是[REDACTED] "),
        ("password: &password=]password: ", "password: [REDACTED] "),
        ('password: ["&', "password: [REDACTED]"),
    ],
)
def test_redaction_settles_at_once(text, safe):
    assert redact(text) == redact(safe) == safe


@pytest.mark.parametrize("flood", [" " * LONG, "redirect" * 4000], ids=["blanks", "redirects"])
def test_a_flood_in_an_error(flood):
    assert without_echoes(f"{flood}!\n  > 12 | source line") == f"{flood}!\n"
    assert classify(f"401 Unauthorized\n{flood}!").category == "auth_or_config"


def test_a_flood_of_a_rules_first_word():
    assert (
        phrases.search(loose_rules.OTHER_LIMIT.phrases, "exceed_" * 30_000 + "\nexceeds the limit")[0]
        == "exceeds the limit"
    )


@pytest.mark.parametrize("blank", [" ", "\t"])
def test_blank_lines_in_a_checklist(blank):
    lines = ["DONE_CHECKLIST", *[blank * 2000] * 50, "- Objective met: yes"]
    assert find_checklist("\n".join(lines)).objective_met is True


def test_blank_lines_after_a_label():
    found = fields("**Status**:" + "\n" * 400_000 + "pending\nMore", str.lower, one_line=["status"])
    assert found == [Field("status", "Status", "pending"), Field("", "", "More")]


def test_blanks_after_a_bracket():
    flood = "[" + " " * LONG + "x"
    assert escaped(flood) == flood
    assert escaped("[ / acc-guard]") == escape.line("[ / acc-guard]") == "( / acc-guard]"


def test_digits_in_a_chats_queue_mark():
    text = "---\nQueued #" + "1" * LONG
    assert typed_in_chat(text) == text


def test_underscores_in_a_tag(cli):
    Path("a.html").write_text("<p>Sales " + ("<" + "a_" * 45_000 + "-b>are up. ") * 50)
    assert Guard().check_delivery("a.html", {"fresh": False}).ok
