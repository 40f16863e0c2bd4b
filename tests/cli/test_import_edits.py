"""Importing a file again, after it, the store or both have been edited."""

from pathlib import Path

import pytest

from tests.cli.imported import entry, outcomes, stored, write

BOOK, ERRORS = Path("memory/error-notebook.md"), ".learnings/ERRORS.md"


def notebook(cli, *argv):
    return cli.json("patterns", "notebook", *argv)["problem"]


def change(old, new):
    assert old in BOOK.read_text("utf-8")
    write(BOOK, BOOK.read_text("utf-8").replace(old, new))


@pytest.fixture(params=["ours", "theirs"])
def book(cli, request):
    if request.param == "ours":
        notebook(cli, "add", "First", "--symptom", "s-1", "--fixed-by", "f-1")
        cli.json("sync")
    else:
        write(BOOK, "# Error notebook\n\n### Problem 1: First\n**Symptoms**:\n- s-1\n\n**Fix**:\n- f-1\n")
        cli.json("import", ".")


def test_edits_of_different_fields_are_both_kept(cli, book):
    notebook(cli, "edit", "1", "--fixed-by", "CLI fix")
    change("s-1", "s-2")
    assert outcomes(cli.json("import", ".", "--dry-run"))["merged problems"] == 1
    assert notebook(cli, "show", "1")["symptoms"] == ["s-1"]
    for command in (("import", "."), ("import", "."), ("sync",)):
        cli.json(*command)
        problem = notebook(cli, "show", "1")
        assert (problem["fix"], problem["symptoms"], problem["notes"]) == ("CLI fix", ["s-2"], {})


def test_edits_of_one_field_are_both_kept_and_reported(cli, book):
    notebook(cli, "edit", "1", "--fixed-by", "CLI fix")
    change("f-1", "f-2")
    assert "edited in the store too (fix)" in cli.json("import", ".")["passed_over"][0]["reason"]
    problem = notebook(cli, "show", "1")
    assert (problem["fix"], problem["notes"]) == ("CLI fix", {"Other version of fix": "f-2"})


def test_a_notebook_can_edit_again_and_take_an_edit_back(cli, book):
    for old, new in [("f-1", "f-2"), ("f-2", "f-3"), ("f-3", "f-1"), ("f-1", "f-2")]:
        change(old, new)
        cli.json("import", ".")
        problem = notebook(cli, "show", "1")
        assert (problem["fix"], problem["notes"]) == (new, {})


@pytest.mark.parametrize("command", [("sync",), ("import", str(BOOK))])
def test_a_later_edit_by_another_store_is_taken(cli, box, command):
    notebook(cli, "add", "First", "--fixed-by", "f-1")
    cli.json("sync")
    cli.json("import", str(BOOK), "--store", "other")
    box.clock.advance(60)
    notebook(cli, "edit", "1", "--fixed-by", "f-2")
    cli.json("sync")
    cli.json(*command, "--store", "other")
    assert notebook(cli, "show", "1", "--store", "other")["fix"] == "f-2"


def imported(cli, **fields):
    result = cli.json("import", str(write(ERRORS, entry(**fields))))
    [pattern] = stored(cli, "pattern")
    return pattern | {"outcomes": outcomes(result)}


@pytest.mark.parametrize("statuses", ["pending resolved", "resolved", "wont_fix", "pending resolved wont_fix"])
def test_a_file_reopens_what_it_closed(cli, statuses):
    for _ in range(2):
        assert [imported(cli, status=status) for status in statuses.split()][-1]["closed_at"]
        pattern = imported(cli)
        assert (pattern.get("closed_at"), pattern.get("regressions", 0)) == (None, 0)
        assert pattern["outcomes"] == {"merged patterns": 1}
    assert imported(cli)["outcomes"] == {"unchanged patterns": 1}


@pytest.mark.parametrize("first", ["pending", "resolved"])
def test_a_file_never_reopens_what_a_person_closed(cli, first):
    cli.json("patterns", "resolve", imported(cli, status=first)["id"], "--lesson", "Pin the version.")
    imported(cli, status="done")
    assert imported(cli, Summary="It stops again.")["closed_at"]


def test_a_file_does_not_reopen_what_another_closed(cli):
    imported(cli)
    cli.json("import", str(write("other/ERRORS.md", entry(status="resolved"))))
    assert imported(cli, Summary="It stops again.")["closed_at"]


def test_a_file_lowers_the_priority_that_it_raised(cli):
    found = [imported(cli, priority=priority)["min_severity"] for priority in ("low", "critical", "high", "low")]
    assert found == ["normal", "critical", "warning", "normal"]
