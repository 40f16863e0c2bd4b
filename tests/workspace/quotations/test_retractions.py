"""Advice that a later note takes back."""

import itertools
import os

import pytest

from acc_guard import Guard, _clock

ERROR = "BuildError: manifest checksum mismatch"
ADVICE = f"{ERROR}\nFix: delete the cache folder\n"
RETRACTION = f"{ERROR} again. Deleting the cache folder did not help. Don't do it.\n"


@pytest.mark.parametrize(
    "later",
    [
        RETRACTION,
        f"## {ERROR}\n\nClearing the cache directory no longer works.",
        f"- {ERROR}\n- I deleted the cache folder, but it still fails",
        f"{ERROR}. Tried removing the cache. That didn't help.",
        f"{ERROR}\n\nDo not delete the cache folder.",
        f"Deleting the cache folder does not fix {ERROR}",
        f"{ERROR}: it did not help to delete the cache folder",
    ],
)
@pytest.mark.parametrize("advice", [ADVICE, f"{ERROR}, so I deleted the cache folder and built it again."])
def test_a_later_note_vetoes_the_same_action(space, advice, later):
    space.write("memory/2026-03-09.md", later)
    space.write("memory/2026-03-02.md", advice)
    assert space.quote(ERROR) is None
    (space.path / "memory/2026-03-09.md").unlink()
    assert space.quote(ERROR).file == "memory/2026-03-02.md"


@pytest.mark.parametrize(
    "later",
    [
        f"{ERROR}. Don't forget to delete the cache folder.",
        f"{ERROR}. Restarting did not help.",
        f"{ERROR}. Still fails.",
        "Error: disk quota exceeded. Deleting the cache folder did not help.",
    ],
)
def test_another_action_or_error_is_no_veto(space, later):
    space.write("memory/2026-03-02.md", ADVICE)
    space.write("memory/2026-03-09.md", later)
    assert space.quote(ERROR).file == "memory/2026-03-02.md"


def test_chinese(space):
    space.write("memory/2026-03-02.md", f"{ERROR}\n解决办法：删除缓存目录")
    assert space.quote(ERROR)
    space.write("memory/2026-03-09.md", f"{ERROR}\n删除缓存目录没有用。")
    assert space.quote(ERROR) is None


def test_the_fix_that_replaces_it_is_quoted(space):
    space.write("memory/2026-03-02.md", ADVICE)
    space.write("TOOLS.md", f"{RETRACTION}Fix: pin the bundler")
    assert space.quote(ERROR).text.endswith("pin the bundler")


@pytest.mark.parametrize(
    ("advice", "retraction", "stands"),
    [
        (("2026-03-09.md", 1), ("2026-03-02.md", 2), True),
        (("9 March 2026.md", 1), ("02.03.2026.md", 2), True),
        (("2 March 2026.md", 2), ("09.03.2026.md", 1), False),
        (("a.md", 2), ("b.md", 1), True),
        (("a.md", 1), ("b.md", 2), False),
        (("a.md", 1), ("b.md", 1), False),
        (("a.md", 2), ("2026-03-02.md", 1), False),
    ],
)
def test_only_advice_that_is_surely_newer_stands(space, advice, retraction, stands):
    for (name, time), text in ((advice, ADVICE), (retraction, RETRACTION)):
        os.utime(space.write(f"memory/{name}", text), (time, time))
    assert bool(space.quote(ERROR)) == stands


@pytest.mark.parametrize(("first", "second"), [("Monday", "Friday"), ("2026-03-02", "2026-03-09")])
def test_in_one_file_the_headings_days_decide_and_else_the_order(space, first, second):
    space.write("MEMORY.md", f"## {first}\n{ADVICE}\n## {second}\n{RETRACTION}")
    assert space.quote(ERROR) is None
    space.write("MEMORY.md", f"## {second}\n{RETRACTION}\n## {first}\n{ADVICE}")
    assert bool(space.quote(ERROR)) == (first == "Monday")


def test_nothing_is_quoted_when_time_runs_out_before_the_retractions_are_read(space, monkeypatch):
    space.write("memory/a.md", ADVICE)
    assert space.quote(ERROR)
    monkeypatch.setattr(_clock.current, "monotonic", itertools.count().__next__)
    assert space.look_up(ERROR) is None


def test_a_note_that_was_added_is_quoted_until_a_later_one_takes_it_back(space):
    memory = Guard(workspace=space.path).memory
    note = memory.add(ADVICE)
    memory.search("manifest")
    assert space.look_up(ERROR).file == f"note {note.id}"
    memory.add(RETRACTION)
    memory.search("manifest")
    assert space.look_up(ERROR) is None
