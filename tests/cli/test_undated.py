"""What has no readable date never passes for today's."""

from pathlib import Path

import pytest


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text + "\n")


def superseded(cli):
    cli.json("import", ".")
    cli.json("memory", "evolve")
    return [pair["preferred"] and pair["older"]["text"] for pair in cli.json("memory", "conflicts")["conflicts"]]


@pytest.mark.parametrize("name", ["MEMORY.md", "memory/servers.md"])
@pytest.mark.parametrize(
    ("note", "loser"),
    [
        ("The backup job runs at 04:00.", None),
        ("The backup job now runs at 04:00.", "The backup job runs at 02:00."),
    ],
)
def test_an_undated_entry_wins_no_conflict_and_loses_to_an_announced_change(cli, name, note, loser):
    write(name, "The backup job runs at 02:00.")
    write("memory/2020-01-05.md", note)
    assert superseded(cli) == [loser]


def test_an_undated_copy_does_not_renew_an_old_note(cli):
    write("MEMORY.md", "The backup job runs at 02:00.")
    write("memory/2020-01-05.md", "The backup job runs at 02:00")
    write("memory/2020-01-09.md", "The backup job runs at 04:00.")
    [loser] = superseded(cli)
    assert "02:00" in loser


def test_an_entry_added_since_the_last_import_is_new(cli):
    write("MEMORY.md", "The office is in Leeds.")
    write("memory/2020-01-05.md", "The backup job runs at 04:00.")
    assert superseded(cli) == []
    write("MEMORY.md", "The office is in Leeds.\n\nThe backup job runs at 02:00.")
    assert superseded(cli) == ["The backup job runs at 04:00."]


def test_a_notebook_date_in_words_alone_is_reported(cli):
    write("memory/error-notebook.md", "## Problem 1: Mail went twice\n\n- **Date**: last spring\n- **Symptoms**: Two")
    result = cli.json("import", ".")
    assert (result["added"]["problems"], len(result["passed_over"])) == (0, 1)


def test_watching_reports_a_date_that_cannot_be_read(cli):
    write("memory/2020-02-31.md", "The office is in Leeds.")
    assert "2020-02-31" in cli("memory", "watch", "--once").err
