"""Reading a notes file again."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from acc_guard._memory import facts, notes, removal
from acc_guard._workspace.notes_intake import Intake
from tests.cli.imported import outcomes, write

DAY = "memory/2026-05-04.md"
both = pytest.mark.parametrize("name", ["MEMORY.md", DAY])


@pytest.fixture
def save(cli):
    def save(name, text):
        write(name, text)
        return cli.json("memory", "watch", "--once")

    return save


@both
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("## Zone\nUTC\n## Cat\nMo\n", "## Zone\nCET\n## Cat\nMo\n", ["Cat\nMo", "Zone\nCET"]),
        ("- Eggs.\n", "- Eggs.\n- Milk.\n", ["- Eggs.\n- Milk."]),
        ("- Buy six eggs.\n", "- Buy ten eggs.\n", ["- Buy ten eggs."]),
        ("## Pet\nMo is grey.\n", "## Cat\nMo is grey.\n", ["Cat\nMo is grey."]),
        ("## Shop\n- Eggs.\n- Milk.\n", "## Shop\n- Milk.\n", ["Shop\n- Milk."]),
        ("## A\nx\n## B\ny\n", "## B\ny\n## A\nx\n", ["A\nx", "B\ny"]),
        ("## Wait\n300\n", "## Wait\n30\n", ["Wait\n30"]),
        ("## Shop\n- Eggs.\n- Milk.\n", "## Shop\n- Eggs.\n", ["Shop\n- Eggs."]),
        ("## Shop\n- Eggs.\n- Six ripe red plums, or pears.\n", "## Shop\n- Eggs.\n", ["Shop\n- Eggs."]),
        ("## Bin\nGoes out Monday night.\n", "## Bin\nGoes out on Friday.\n", ["Bin\nGoes out on Friday."]),
        # Deleted, overwritten, emptied or cut off: nothing is lost.
        (
            "## Lesson\nRun the tests in a copy of the tree.\n",
            "## Lesson\nAsk the owner of a key in the vault.\n",
            ["Lesson\nAsk the owner of a key in the vault.", "Lesson\nRun the tests in a copy of the tree."],
        ),
        ("## Log\nSowed beans.\n", "## Log\nPaid rent.\n", ["Log\nPaid rent.", "Log\nSowed beans."]),
        (
            "## 教训\n推送前先跑测试。\n",
            "## 教训\n删除文件要问用户。\n",
            ["教训\n删除文件要问用户。", "教训\n推送前先跑测试。"],
        ),
        ("## A\nx\n## B\ny\n", "## B\ny\n## C\nz\n", ["A\nx", "B\ny", "C\nz"]),
        ("- Sowed beans.\n", "- Paid the rent.\n", ["- Paid the rent.", "- Sowed beans."]),
        ("## A\nx\n", "", ["A\nx"]),
        ("## A\nOne two three.\n## B\ny\n", "## A\nOne tw", ["A\nOne two three.", "B\ny"]),
        ("## A\nOne.\nTwo.\n## B\ny\n", "## A\nOne.\n", ["A\nOne.\nTwo.", "B\ny"]),
        ("## Run\na b\n## Run\nc d\n", "## Run\nc e\n", ["Run\na b", "Run\nc e"]),
    ],
)
def test_an_edit_replaces_and_a_deletion_does_not(save, texts, name, before, after, expected):
    save(name, before)
    save(name, after)
    assert texts() == expected
    assert (save(name, after)["added"], texts()) == (0, expected)


@both
def test_an_edit_counts_as_merged_keeps_its_room_and_can_be_undone(cli, bank, texts, name):
    cli.json("import", write(name, "## Zone\nUTC\n"))
    bank.change_trace(next(bank.items()).id, lambda trace: replace(trace, room="people", accesses=3))
    dry = cli.json("import", write(name, "## Zone\nCET\n"), "--dry-run")
    assert (texts(), [outcome.split()[0] for outcome in outcomes(dry)]) == (["Zone\nUTC"], ["merged"])
    assert outcomes(cli.json("import", name)) == outcomes(dry)
    assert [(id_, t.room, t.accesses) for id_, t in bank.traces().items()] == [(next(bank.items()).id, "people", 3)]
    cli.json("import", write(name, "## Zone\nUTC\n"))
    assert texts() == ["Zone\nUTC"]


def test_an_edit_is_known_after_the_file_was_empty_for_a_moment(save, texts):
    for text in ("## Shop\nSix eggs.\n", "", "## Shop\nSix eggs, and milk.\n"):
        save(DAY, text)
    assert texts() == ["Shop\nSix eggs, and milk."]


def test_a_growing_section_is_held_once(save, texts):
    lines = [f"- Step {n}: {'word ' * 60}end" for n in range(14)]
    for count in range(1, len(lines) + 1):
        save(DAY, "\n".join(lines[:count]))
    assert sorted("\n".join(texts()).split("\n")) == sorted(lines)


@pytest.mark.parametrize("holder", ["file", "person"])
def test_the_old_version_stays_while_another_needs_it(save, bank, texts, holder):
    save(DAY, "## Zone\nUTC\n")
    old = next(bank.items())
    if holder == "file":
        save("memory/2026-05-05.md", "## Zone\nUTC\n")
    else:
        notes.add(bank, old.text)
    save(DAY, "## Zone\nCET\n")
    assert texts()[-2:] == ["Zone\nCET", "Zone\nUTC"]


def test_a_renamed_or_deleted_file_loses_and_doubles_nothing(save, texts):
    save(DAY, "## Zone\nUTC\n")
    Path(DAY).unlink()
    save("memory/old/zone.md", "## Zone\nUTC\n")
    assert texts() == ["Zone\nUTC"]
    save("memory/old/zone.md", "## Zone\nCET\n")
    shutil.rmtree("memory")
    save("MEMORY.md", "")
    assert texts() == ["Zone\nCET"]


@both
def test_a_moved_workspace_goes_on_and_another_is_no_edit(cli, texts, name):
    write(f"a/{name}", "## Zone\nUTC\n## Cat\nMo\n")
    cli.json("import", "a")
    Path("a").rename("b")
    write(f"b/{name}", "## Zone\nCET\n## Cat\nMo\n")
    write(f"c/{name}", "## Zone\nJST\n## Cat\nMo\n")
    cli.json("import", "b")
    cli.json("import", "c")
    assert texts() == ["Cat\nMo", "Zone\nCET", "Zone\nJST"]


def test_a_run_that_was_killed_is_finished_by_the_next(save, texts, monkeypatch):
    save(DAY, "## Zone\nUTC\n")
    with monkeypatch.context() as patch:
        patch.setattr(Intake, "finish", lambda _: None)
        save(DAY, "## Zone\nCET\n")
    save(DAY, "## Zone\nCET\n")
    assert texts() == ["Zone\nCET"]


@both
def test_neither_an_edit_nor_an_import_brings_back_what_was_forgotten(cli, save, bank, texts, name):
    save(name, "## Log\n- Private.\n")
    removal.forget(bank, [next(bank.items()).id])
    save(name, "## Log\n- Private.\n")
    save("memory/copy.md", "## Log\n- Private.\n")
    assert texts() == []
    for more in ("- Eggs.", "- Eggs.", "- Eggs.\n- Milk."):
        save(name, f"## Log\n- Private.\n{more}\n")
        assert texts() == [f"Log\n{more}"]
    cli.json("import", name)
    assert texts() == ["Log\n- Eggs.\n- Milk."]


def test_merged_and_flagged_facts_are_not_reset(cli, bank):
    rules = ("Always use sudo for pip install", "Never use sudo for pip install")
    twins = ("The nightly backup goes to the grey disk", "The nightly backup simply goes to the grey disk")
    cli.json("import", write("MEMORY.md", "".join(f"# Notes\n{text}\n" for text in (*rules, *twins))))
    for id_ in [fact.id for fact in bank.facts()]:
        if fact := bank.fact(id_):
            facts.Facts(bank, bank.facts()).settle(fact)
    settled = list(bank.facts())
    assert sorted(len(fact.conflicts) for fact in settled) == [0, 1, 1]
    assert outcomes(cli.json("import", "MEMORY.md")) == {"unchanged facts": 4}
    assert list(bank.facts()) == settled
    cli.json("import", write("MEMORY.md", f"{rules[0].replace('Always', 'Do not')} here\n# Notes\n{rules[1]}\n"))
    assert rules[0] not in [fact.text for fact in bank.facts()]
    assert not any(fact.conflicts or fact.superseded_by for fact in bank.facts())


def test_what_sync_wrote_is_never_read_back(cli, save, bank, texts):
    write("MEMORY.md", "# MEMORY.md\n## Cat\nMo\n")
    write("AGENTS.md", "# Agents\n")
    cli.json("log", "--pattern", "late", "--mitigation", "Start early.")
    cli.json("rules", "harden", next(r["id"] for r in cli.records() if r["record"] == "pattern"))
    notes.add(bank, "The gate code changes in May.")
    before = texts()
    cli.json("sync")
    assert "Start early" in Path("MEMORY.md").read_text()
    assert any("gate code" in path.read_text() for path in Path("memory").glob("2*.md"))
    cli.json("memory", "watch", "--once")
    cli.json("import", ".")
    assert texts() == sorted([*before, "Cat\nMo"])
