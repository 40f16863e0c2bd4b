"""Each command's help, and the page of the manual that is made from the same table."""

import re
import runpy
import shlex
from collections import defaultdict
from pathlib import Path

import pytest

from acc_guard._cli import Parser, parse
from acc_guard._cli.commands import COMMANDS, Command
from acc_guard._cli.options import positive_int


@pytest.mark.parametrize("entry", COMMANDS, ids=lambda entry: entry.words)
def test_help_has_an_example_that_parses_and_opens_no_store(cli, entry):
    assert entry.words in cli("--help").out.partition(f"{entry.group}:")[2]
    run = cli(*entry.words.split(), "--help", "--store", "acc-guard.toml")
    assert (run.code, run.out.startswith(f"usage: acc-guard {entry.words}")) == (0, True)
    command, _ = parse(shlex.split(re.search(r"\nexample:\n  acc-guard ([^<\n]*)", run.out)[1]))
    assert type(command) is type(entry.load())
    assert ("fields of --json:" in run.out) == isinstance(command, Command)
    assert [path.name for path in Path().iterdir()] == ["acc-guard.toml"]


def test_a_flag_takes_the_same_kind_of_value_everywhere():
    kinds = defaultdict(set)
    for entry in COMMANDS:
        entry.load().add_arguments(parser := Parser())
        for action in parser._actions:
            for flag in action.option_strings:
                kinds[flag].add((action.nargs, action.type is positive_int))
    assert {flag: found for flag, found in kinds.items() if len(found) > 1} == {}


@pytest.mark.parametrize(
    "words",
    [
        *("status", "report", "brief", "recall error", "writes", "patterns", "fixes", "rules", "rules library"),
        *("memory", "memory list", "memory review", "memory profile", "memory quests", "memory evolve"),
        *("init", "upkeep", "doctor", "export backup.jsonl", "import -", "forget --tool get_orders"),
    ],
)
def test_help_names_each_field_of_the_json(cli, tools, words):
    documented = re.findall(r"\w+", cli(*words.split(), "--help").out.partition("fields of --json:")[2])
    result = cli.json(*words.split())
    rows = [row for value in result.values() if isinstance(value, list) for row in value if isinstance(row, dict)]
    listed = [] if words == "report" else rows  # The report's help refers to that of other commands.
    assert {name for each in (result, *listed) for name in each} <= set(documented)


def test_the_manuals_page_is_up_to_date():
    script = runpy.run_path(str(Path(__file__).parents[2] / ".ci" / "cli_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run `python .ci/cli_page.py`"
