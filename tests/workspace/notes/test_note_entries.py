"""How a section is cut into entries, and what becomes of a store that holds it whole."""

import pytest

from acc_guard._memory import notes, removal
from acc_guard._workspace import notes_entries, notes_reader
from tests.cli.imported import stored, write

DAY = "memory/2026-05-04.md"
both = pytest.mark.parametrize("name", ["MEMORY.md", DAY])
GATE, WELL, SHED = "- The gate code is 4412.", "- The well runs dry in August.", "- Paint the shed every spring."
YARD = f"## Yard\n{GATE}\n{WELL}\n"


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("\n", ["- The pump is loud\n  at night.\n  - Oil helps a bit.", "- The well runs dry."]),
        ("\n\n", ["The pump is loud\nat night.", "The well runs dry."]),
        ("\n", ["09:15 Fed the hens.", "10:40 - sold the eggs", "[11:00] Went to town."]),
        ("\n", ["• The pump is loud.", "• The well runs dry."]),
        (
            "\n§\n",
            ["The pump is loud.\n\nOil helps a bit.", "- Hens lay at dawn.\n- Ducks lay at noon.", "Mo is grey."],
        ),
        ("\n", ["- Problem: no water\n- **Cause:** a stuck valve\n- Fix: oil", "- Problem: no light\n- Fix: a fuse"]),
        ("\n", ["- The hens got out again.\n- Lesson: shut the gate.", "- Lesson: count them at night."]),
        ("\n", ["- Ann came by today.\n- She wants ten eggs.", "- The well runs dry."]),
        ("\n\n", ["To start the pump:\n1. Open the big valve.\n2. Press the red button.", "The well runs dry."]),
        ("\n", ["1. Never feed the goat.", "2. Always shut the gate."]),
        ("\n\n", ["The prices are low.\n\n| egg | 1 |\n|---|---|\n| hen | 9 |", "The well runs dry."]),
        ("\n", ["- 鸡蛋每周五送到镇上。", "- 水井八月会干。"]),
    ],
)
def test_entries_are_cut_as_they_were_written(cli, texts, between, expected):
    cli.json("import", write(DAY, f"## Yard\n{between.join(expected)}\n"))
    assert texts() == sorted(f"Yard\n{entry}" for entry in expected)


def test_each_item_keeps_the_line_that_introduces_its_list(cli, texts):
    cli.json("import", write(DAY, f"Ann says:\n{GATE}\n{WELL}\n\nRain all day.\n"))
    assert texts() == [f"Ann says:\n{GATE}", f"Ann says:\n{WELL}", "Rain all day."]


def test_an_entry_has_its_own_time_or_that_of_its_heading(cli):
    cli.json("import", write(DAY, f"## 08:00 Yard\n{GATE}\n- **09:15** Fed the hens.\n"))
    cli.json("import", write("MEMORY.md", "- 2026-02-13: Bought the goat.\n"))
    assert [note["at"][11:16] for note in stored(cli, "episode")] == ["08:00", "09:15"]
    assert [fact["at"][:10] for fact in stored(cli, "fact")] == ["2026-02-13"]


@both
def test_an_entry_that_is_taken_out_of_its_section_goes(cli, texts, name):
    cli.json("import", write(name, f"{YARD}{SHED}\n"))
    cli.json("import", write(name, f"## Yard\n{WELL}\n{SHED}\n"))
    assert texts() == [f"Yard\n{SHED}", f"Yard\n{WELL}"]


@pytest.fixture(params=["with its register", "from an export"])
def import_whole(request, cli, bank, monkeypatch):
    def import_whole(name):
        with monkeypatch.context() as patch:
            patch.setattr(notes_reader, "entries", lambda blocks, _: notes_entries.packed(blocks))
            cli.json("import", write(name, YARD))
        records = bank.repository.records
        for key, register in [(key, value) for key, value in records.scan("") if value.pop("split", None)]:
            records.update(key, lambda _, kept=register: kept if request.param == "with its register" else None)
        return next(bank.items())

    return import_whole


@both
def test_a_whole_section_gives_way_to_its_entries(cli, import_whole, texts, name):
    import_whole(name)
    for _ in range(2):
        cli.json("import", name)
        assert texts() == [f"Yard\n{GATE}", f"Yard\n{WELL}"]


@both
@pytest.mark.parametrize("import_whole", ["with its register"], indirect=True)
def test_a_whole_section_gives_way_although_it_was_edited(cli, import_whole, texts, name):
    import_whole(name)
    cli.json("import", write(name, YARD.replace("4412", "9001")))
    assert texts() == ["Yard\n- The gate code is 9001.", f"Yard\n{WELL}"]


@both
def test_the_entries_of_a_forgotten_section_stay_forgotten(cli, bank, import_whole, texts, name):
    removal.forget(bank, [import_whole(name).id])
    cli.json("import", name)
    assert texts() == []
    cli.json("import", write(name, f"## Yard\n{WELL}\n{SHED}\n{GATE}\n"))
    assert texts() == [f"Yard\n{SHED}"]


@pytest.mark.parametrize("act", ["archive", "repeat"])
def test_a_section_that_a_person_has_handled_stays_whole_and_single(cli, bank, import_whole, texts, act):
    old = import_whole(DAY)
    if act == "archive":
        notes.set_archived(bank, old.id, archived=True)
    else:
        notes.add(bank, old.text)
    for _ in range(2):
        cli.json("import", DAY)
        assert texts() == [old.text]
