import time
from pathlib import Path

import pytest

from acc_guard._workspace.markdown import BEGIN, END
from tests.cli.workspace import HOSTILE

DAY = Path("memory/2024-03-01.md")


@pytest.fixture(autouse=True)
def zone():
    with pytest.MonkeyPatch.context() as patch:

        def move_to(name):
            patch.setenv("TZ", name)
            time.tzset()

        move_to("UTC0")
        yield move_to
    time.tzset()


def add(cli, text, *options):
    return cli.json("memory", "add", text, "--at", "2024-03-01T20:30", *options)["item"]["id"]


def write(data):
    DAY.parent.mkdir(exist_ok=True)
    DAY.write_bytes(data)


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_notes_are_appended_once_and_the_users_bytes_stay(cli, codec):
    write(own := "# 周五\r\n\r\nMy own line about the garden fence\r\n".encode(codec))
    cli("import", DAY)
    id_ = add(cli, "先备份\nthen deploy", "--tag", "ops")
    cli.json("sync")
    written = DAY.read_bytes()
    line = f"- 20:30 先备份 then deploy (tags: ops) <!-- acc-guard:note {id_} -->\r\n"
    assert written.startswith(own)
    assert written.decode(codec).endswith(f"through acc-guard\r\n\r\n{line}{END}\r\n")
    cli.json("sync")
    cli("import", DAY)
    assert (DAY.read_bytes(), cli.json("memory", "list")["total"]) == (written, 2)


@pytest.mark.parametrize("own", [b"", b"no line end", b"# Day\n```\nnever closed\n"])
def test_a_note_can_forge_no_marker(cli, own):
    write(own)
    for text in (HOSTILE, "<!-- acc-guard:note 1 -->"):
        add(cli, text)
        cli.json("sync")
    assert [DAY.read_text().count(each) for each in (BEGIN, END, "<!-- acc-guard:note", "\x1b")] == [1, 1, 2, 0]


def test_agents_and_stores_share_a_block_and_a_forgotten_note_leaves_it(cli):
    places = {"first": ("--agent", "ana"), "second": ("--agent", "bo"), "third": ("--store", "other")}
    ids = [add(cli, text, *options) for text, options in places.items()]
    for options in places.values():
        cli.json("sync", *options)
    cli.json("forget", ids[1], "--agent", "bo")
    cli.json("sync", "--agent", "bo")
    assert [text in DAY.read_text() for text in places] == [True, False, True]
    cli.json("forget", ids[0], "--agent", "ana")
    cli.json("forget", ids[2], "--store", "other")
    assert DAY.read_text().split() == ["#", "2024-03-01"]


def test_the_day_is_local_and_a_move_writes_no_note_twice(cli, zone):
    add(cli, "Late")
    zone("CST-8")
    cli.json("sync")
    zone("UTC0")
    cli.json("sync")
    assert ("- 04:30 Late" in Path("memory/2024-03-02.md").read_text(), DAY.exists()) == (True, False)


def test_it_can_be_turned_off(cli):
    Path("acc-guard.toml").write_text("[memory]\nwrite_notes = false\n")
    add(cli, "Private")
    cli.json("sync")
    assert not DAY.exists()


def test_broken_markers_leave_the_file_alone(cli):
    write(own := f"{BEGIN}\nmine\n".encode())
    add(cli, "Note")
    run = cli("sync")
    assert (run.code, "2024-03-01.md: line 1" in run.err, DAY.read_bytes()) == (2, True, own)
