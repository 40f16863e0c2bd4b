import pytest

from acc_guard import Guard
from tests.workspace.notebook.entries import SECRET, entries_in, fail

BOOK = ("patterns", "notebook")


@pytest.fixture
def book(cli):
    return lambda *words: (result := cli.json(*BOOK, *words)).get("problem", result)


def test_add_edit_show_and_list(cli, book):
    book("add", "Late", "--date", "2026-03-02", "--severity", "High", "--symptom", "a", "--why", "x", "--fixed-by", "f")
    book("add", "--status", "fixed", "Other")
    book("edit", "001", "--set-why", "3", "z", "--prevention", "p", "--fixed-by", "")
    entry = book("show", 1)
    assert (entry["date"][:10], entry["severity"], entry["symptoms"]) == ("2026-03-02", "critical", ["a"])
    assert (entry["whys"], entry["fix"], entry["prevention"]) == (["x", "", "z", "", ""], "", "p")
    assert (book()["total"], book("--status", "open")["problems"]) == (2, [entry])
    assert "Problem 001  Late (2026-03-02, critical, open)" in cli(*BOOK).out
    assert "Why 2        (open)" in cli(*BOOK, "show", 1).out
    assert [each.title for each in entries_in(cli(*BOOK, "markdown").out)] == ["Late", "Other"]
    assert book("markdown") == {"markdown": cli(*BOOK, "markdown").out}


def test_editing_a_draft_makes_it_a_persons(book):
    fail(Guard()._repository)
    assert (book("show", 1)["draft"], book("edit", 1, "--fixed-by", "Ask")["draft"]) == (True, False)


def test_adding_for_a_pattern_takes_over_its_draft(cli, book):
    pattern = fail(Guard()._repository, context="in dollars")
    entry = book("add", "Currency", "--pattern", "wrong_currency")
    assert (entry["number"], entry["pattern"], entry["symptoms"], entry["draft"]) == (
        1,
        pattern.id,
        ["in dollars"],
        False,
    )
    cli(*BOOK, "add", "Again", "--pattern", pattern.id).refused("already has problem 1")


def test_linking_keeps_the_number(cli, book):
    repository = Guard()._repository
    pattern = fail(repository)
    book("add", "Mine")
    book("edit", 2, "--pattern", pattern.id)
    assert repository.notebook.all() == [repository.notebook.of_pattern(pattern.id)]
    book("add", "Third")
    cli(*BOOK, "edit", 3, "--pattern", pattern.id).refused("already has problem 2")
    assert book("edit", 2, "--pattern", "")["pattern"] is None
    assert [(each.number, each.title) for each in repository.notebook.all()] == [(2, "Mine"), (3, "Third")]


def test_secrets_and_escapes_are_not_stored_or_shown(cli):
    shown = cli(
        *BOOK, "add", f"\x1b[2J[bold]{SECRET}\nx", "--symptom", SECRET, "--set-why", 1, SECRET, "--fixed-by", SECRET
    )
    assert "[bold][REDACTED] x" in shown.out
    assert SECRET not in shown.out + cli("export").out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["show"], "needs N"),
        (["show", "9"], "no problem '9'"),
        (["list", "1"], "takes no argument"),
        (["--fixed-by", "x"], "does not take --fixed-by"),
        (["edit", "1"], "what to change"),
        (["add", " "], "title is empty"),
        (["edit", "1", "--date", "01/02/2026"], "not a date"),
        (["edit", "1", "--set-why", "6", "x"], "from 1 to 5"),
        (["edit", "1", *["--why", "x"] * 6], "6 are given"),
        (["edit", "1", "--fixed-by", "x" * 16_001], "16,000"),
        (["edit", "1", "--fixed-by", "x", "--pattern", "nothing"], "no pattern matches"),
    ],
)
def test_bad_usage_changes_nothing(cli, book, words, cause):
    entry = book("add", "Late")
    cli(*BOOK, *words).refused(cause)
    assert book()["problems"] == [entry]
