import os
import sqlite3
from contextlib import closing

import pytest

ERROR = "OperationalError: database is locked"
NOTE = "The export failed: database is locked.\nFix: switch to WAL.\n"
LOG = "12:00:01 ERROR database is locked\n12:00:09 NOTE fixed by switching to WAL\n"


def place(quotation):
    return quotation and (quotation.file, quotation.line)


def test_nothing_is_created_when_there_is_nothing_to_search(space):
    assert space.look_up(ERROR) is None
    assert space.refresh().files == 0
    assert list(space.path.iterdir()) == []


def test_the_order_of_the_roots_decides_among_equals(space):
    order = ["memory/a/b.md", "tasks/t.md", "logs/a.log", "run.log", "skills/db/SKILL.md"]
    order += ["TOOLS.md", "CAPABILITIES.md", "AGENTS.md", ".learnings/ERRORS.md", "MEMORY.md"]
    for name in [*order, "README.md", "skills/db/notes.md"]:
        space.write(name, LOG if name.endswith(".log") else NOTE)
    for name in order:
        assert space.quote(ERROR).file == name
        (space.path / name).unlink()
    assert space.quote(ERROR) is None


def test_roots_can_be_reordered_and_lie_outside(space, tmp_path):
    space.write("memory/a.md", NOTE)
    space.write("wiki [old]/a.md", NOTE)
    outside = space.write("../shared/a.md", NOTE).resolve()
    assert space.quote(ERROR, roots=("gone", "\0", "~nobody-at-all/x", "memory/", "wiki [old]")).file == "memory/a.md"
    assert space.quote(ERROR, roots=("wiki [old]", "memory")).file == "wiki [old]/a.md"
    assert space.quote(ERROR, roots=(str(outside.parent),)).file == outside.as_posix()
    assert space.refresh(roots=(".", "**/*.md")).files == 2


def test_only_what_changed_is_read_and_a_look_up_reads_no_file(space):
    note = space.write("memory/a.md", "Nothing yet.\n")
    space.write("memory/b.md", "Lunch.\n")
    assert [space.refresh().read, space.refresh().read] == [2, 0]
    note.write_text(NOTE)
    assert space.look_up(ERROR) is None
    assert space.refresh().read == 1
    assert place(space.look_up(ERROR)) == ("memory/a.md", 1)


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_spelling_gives_the_same_line_also_in_the_tail_of_a_huge_log(space, encoding, end):
    space.write("logs/a.log", ("INFO café is up\n" * 500 + LOG.strip()).replace("\n", end).encode(encoding))
    for limit in (1_000_000, *range(1000, 1020)):
        assert place(space.quote(ERROR, max_file_bytes=limit)) == ("logs/a.log", 501)


def test_what_is_not_searched_is_reported(space, tmp_path):
    space.write("logs/huge.log", LOG + "INFO up\n" * 500)
    space.write("memory/photo.md", bytes(range(256)) * 4 + NOTE.encode())
    outside = space.write("../private/a.md", NOTE)
    (space.path / "memory/link.md").symlink_to(outside)
    (space.path / "tasks").symlink_to(outside.parent)
    (space.path / "memory/loop").symlink_to(space.path / "memory")
    (space.path / "memory/nowhere.md").symlink_to("gone")
    os.mkfifo(space.path / "logs/pipe.log")
    refreshed = space.refresh(max_file_bytes=2000)
    assert dict(refreshed.skipped) == {
        "logs/huge.log": "all but its last 2,000 bytes",
        "memory/photo.md": "not text",
        "memory/link.md": "a link that leaves the workspace",
        "tasks": "a link that leaves the workspace",
    }
    assert (refreshed.files, space.look_up(ERROR)) == (1, None)


@pytest.mark.parametrize(
    "name", ["acc-state.json", "acc-state.json.2.bak", "brain-events.jsonl", "ACC_STATE.md", ".dreams/a.md"]
)
def test_generated_files_are_left_out(space, name):
    space.write(f"memory/{name}", LOG)
    assert space.refresh().files == 0


def test_no_secret_reaches_the_index_and_lines_keep_their_numbers(space):
    token, body = "ghp_" + "a1B2" * 9, "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
    key = "-----BEGIN " + f"PRIVATE KEY-----\n{body}\n\n{body} error\n-----END PRIVATE KEY-----\n"
    space.write(f"memory/{token}.md", f"{key}\n# Export\n\n{NOTE.strip()} Then export {token}.\n")
    quotation = space.quote(ERROR)
    assert place(quotation) == ("memory/[REDACTED].md", 9)
    stored = b"".join(path.read_bytes() for path in space.store.rglob("*") if path.is_file()).lower()
    assert [secret for secret in (token[4:], body) if secret.lower().encode() in stored] == []


@pytest.mark.parametrize("data", ["{}", '{"pieces": []}', "[1", "7"])
def test_a_damaged_entry_is_passed_over_and_rebuilt(space, data):
    space.write("memory/a.md", NOTE)
    space.refresh()
    with closing(sqlite3.connect(space.store / "index" / "search.db", isolation_level=None)) as connection:
        connection.execute("UPDATE entries SET data = ?", (data,))
    assert space.look_up(ERROR) is None
    assert place(space.quote(ERROR)) == ("memory/a.md", 1)


def test_repeats_in_logs_do_not_crowd_the_fix_out(space):
    for day in range(60):
        space.write(f"logs/{day}.log", f"ERROR {ERROR}\n")
    space.write("AGENTS.md", NOTE)
    assert space.quote(ERROR).file == "AGENTS.md"
