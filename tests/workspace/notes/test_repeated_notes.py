"""The same words on another day are another note, so a value can change back and an event can happen again."""

from datetime import UTC, datetime

import pytest

from acc_guard import Guard
from acc_guard._workspace.notes_intake import Intake
from tests.cli.imported import stored, write

DAYS = ("2020-12-01", "2020-12-08", "2020-12-15")
PLAIN, NOW, MOVED = "The API runs on port {}.", "The API now runs on port {}.", "The API moved to port {}."
STORIES = [
    (PLAIN, PLAIN, PLAIN),
    (NOW, NOW, NOW),
    (NOW, PLAIN, NOW),
    (PLAIN, NOW, PLAIN),
    (PLAIN, MOVED, PLAIN),
    (MOVED, MOVED, MOVED),
    (PLAIN, NOW, NOW),
    (PLAIN, MOVED, "The API moved back to port {}."),
    (PLAIN, MOVED, "The API is back on port {}."),
    (PLAIN, NOW, "The API reverted to port {}."),
    (PLAIN, PLAIN, "The API is back on port {}."),
]
PAID = "- Paid Anna 40 EUR.\n"


def told(story):
    return [(day, text.format(port)) for day, text, port in zip(DAYS, story, (8080, 9090, 8080), strict=True)]


def assert_changed_back(cli):
    cli.json("memory", "evolve")
    with_port = [hit for hit in Guard().memory.search("API port") if "port" in hit.text]
    assert "8080" in with_port[0].text
    assert not with_port[0].superseded
    assert {hit.superseded for hit in with_port if "9090" in hit.text} == {True}


def days(cli):
    return sorted(note["at"][:10] for note in stored(cli, "episode"))


def adds_nothing(cli):
    result = cli.json("import")
    return not any((*result["added"].values(), *result["merged"].values()))


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.parametrize("way", ["import", "watch", "journal", "add", "add and evolve"])
def test_a_value_that_changes_back_holds_again(cli, story, way):
    journal = ""
    for day, text in told(story):
        if way.startswith("add"):
            Guard().memory.add(text, at=datetime.fromisoformat(day))
        elif way == "journal":
            write("memory/journal.md", journal := f"# {day}\n- {text}\n{journal}")
        else:
            write(f"memory/{day}.md", f"- {text}\n")
        if way in ("watch", "journal"):
            cli.json("memory", "watch", "--once")
        if way not in ("import", "add"):
            cli.json("memory", "evolve")
    if way == "import":
        cli.json("import")
    assert_changed_back(cli)
    assert way.startswith("add") or (adds_nothing(cli) and days(cli) == list(DAYS))


@pytest.mark.parametrize("story", STORIES)
def test_a_value_that_changes_back_comes_first_among_files_that_are_only_searched(cli, story):
    for day, text in told(story):
        write(f"memory/{day}.md", f"- {text}\n{PAID}")
    cli.json("sync")
    assert "8080" in Guard().memory.search("API port")[0].text
    assert sorted(f"{hit.at:%Y-%m-%d}" for hit in Guard().memory.search("paid Anna")) == list(DAYS)


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        (f"memory/{DAYS[0]}.md", "## 1{0}:00\n{1}\n"),
        ("MEMORY.md", "# 2020-12-1{0}\n{1}\n"),
        ("MEMORY.md", "- {1}\n"),
        ("memory/api.md", "- {1}\n"),
    ],
)
def test_a_value_changes_back_within_one_file(cli, name, entry):
    text = ""
    for number, port in enumerate((8080, 9090, 8080)):
        write(name, text := text + entry.format(number, PLAIN.format(port)))
        cli.json("memory", "watch", "--once")
        cli.json("memory", "evolve")
    assert_changed_back(cli)
    assert adds_nothing(cli)


def test_a_store_that_kept_only_the_first_day_gets_the_others(cli, monkeypatch):
    for day, text in told(STORIES[0]):
        write(f"memory/{day}.md", f"- {text}\n{PAID}")
    with monkeypatch.context() as patch:
        patch.setattr(Intake, "_keep_for_its_day", lambda *_, **__: None)
        cli.json("import")
        cli.json("memory", "evolve")
    assert len(days(cli)) == 3
    assert cli.json("import")["added"]["episodes"] == 3
    assert_changed_back(cli)
    assert adds_nothing(cli)


@pytest.fixture
def paid(cli):
    for day in DAYS:
        write(f"memory/{day}.md", PAID)
    assert cli.json("import", "--dry-run") == cli.json("import") | {"dry_run": True}
    return sorted(Guard().memory.search("paid Anna"), key=lambda hit: hit.at)


def test_an_event_on_three_days_is_three_notes_in_a_new_store_too(cli, paid):
    assert [hit.source for hit in paid] == [f"memory/{day}.md" for day in DAYS]
    cli("export", "all.jsonl")
    cli.json("import", "all.jsonl", "--store", "other")
    assert not any(cli.json("import", "--store", "other")["added"].values())


@pytest.mark.parametrize("which", [0, 2])
def test_forgetting_one_day_forgets_the_words_for_good(cli, paid, which):
    cli.json("forget", paid[which].id)
    write("memory/2020-12-22.md", PAID)
    assert adds_nothing(cli)
    assert days(cli) == []


def test_words_that_are_added_again_bring_back_no_forgotten_day(cli, paid):
    cli.json("forget", paid[0].id)
    Guard().memory.add(PAID, at=datetime(2021, 1, 1, tzinfo=UTC))
    cli.json("import")
    assert days(cli) == ["2021-01-01"]


@pytest.mark.parametrize("which", [0, 2])
def test_an_edit_changes_only_its_own_day(cli, paid, which):
    write(f"memory/{DAYS[which]}.md", PAID.replace("40", "45"))
    cli.json("import")
    assert days(cli) == list(DAYS)
    assert [note["at"][:10] for note in stored(cli, "episode") if "45" in note["text"]] == [DAYS[which]]
    assert Guard().memory.add(PAID).repeats == 1
