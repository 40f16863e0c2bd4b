import json
import os
import stat
import subprocess
import sys

import pytest

from acc_guard._records.errors import InputError
from acc_guard._workspace import writing
from acc_guard._workspace.writing import KEPT_BACKUPS, Backups, Edit, append_lines, replace_file


@pytest.fixture
def path(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes" / "file.md"


def test_a_replaced_file_keeps_its_mode_and_its_symlink(path, tmp_path):
    path.write_bytes(b"old")
    path.chmod(0o640)
    (link := tmp_path / "link.md").symlink_to(path)
    assert replace_file(link, b"new")
    assert (link.is_symlink(), path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (True, b"new", 0o640)
    inode = path.stat().st_ino
    assert not replace_file(link, b"new")
    assert path.stat().st_ino == inode


def test_a_failed_write_names_the_file_and_leaves_it_whole(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*file\.md"):
        replace_file(path, b"new")
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]


def test_a_read_only_file_is_not_replaced(path, monkeypatch):
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write any file.
    with pytest.raises(PermissionError, match="read-only"):
        replace_file(path, b"new")


@pytest.mark.parametrize(
    "write", [lambda path: replace_file(path, b"x"), lambda path: append_lines(path, lambda _: "x")]
)
def test_a_pipe_is_refused_and_not_waited_for(path, write):
    os.mkfifo(path)
    with pytest.raises(OSError, match="not a plain file"):
        write(path)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("is_ended", [True, False])
def test_appended_lines_are_spelt_as_the_file_is(path, codec, end, is_ended):
    path.write_bytes(f"\ufeffa{end}b{end * is_ended}".encode(codec))
    append_lines(path, lambda _: "账\nd")
    assert path.read_bytes() == f"\ufeffa{end}b{end}账{end}d{end}".encode(codec)


def test_a_chinese_windows_file_keeps_its_code_page(path):
    path.write_bytes("部署之前先运行测试\r\n".encode("gbk"))
    append_lines(path, lambda _: "不要跳过")
    assert path.read_bytes() == "部署之前先运行测试\r\n不要跳过\r\n".encode("gbk")


def test_processes_that_append_at_once_lose_no_line(path):
    code = (
        "import sys, pathlib; from acc_guard._workspace.writing import append_lines\n"
        "for n in range(40): append_lines(pathlib.Path(sys.argv[1]), lambda _: f'{sys.argv[2]} {n}')"
    )
    path.write_text("unended")
    writers = [subprocess.Popen([sys.executable, "-c", code, path, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    expected = ["unended", *(f"{name} {n}" for name in "abc" for n in range(40))]
    assert sorted(path.read_text().splitlines()) == sorted(expected)


def test_backups_are_private_bounded_and_keep_the_first(path, tmp_path):
    backups, count = Backups(tmp_path / "store"), KEPT_BACKUPS + 5
    other = backups.keep(tmp_path / "elsewhere" / path.name, b"other")
    made = [backups.keep(path, b"%d" % number) for number in range(count)]
    assert backups.keep(path, b"%d" % (count - 1)) == made[-1]
    assert [int(each.read_bytes()) for each in made if each.exists()] == [0, *range(6, count)]
    assert (stat.S_IMODE(made[0].stat().st_mode), other.read_bytes()) == (0o600, b"other")
    assert (other.parent / ".gitignore").read_text() == "*\n"


def edit_file(path, change, appendable=True, **options):
    backups = Backups(path.parent / "store")
    return writing.edit_file(path, lambda data: Edit(change(data)), backups, appendable=appendable, **options)


def test_no_file_is_written_that_could_not_be_read_again(path):
    path.write_bytes(b"old\n")
    with pytest.raises(InputError, match="would grow past 8 bytes"):
        edit_file(path, headed, limit=8)
    assert path.read_bytes() == b"old\n"


def test_a_lock_that_is_never_freed_is_an_error(path, monkeypatch):
    monkeypatch.setattr("acc_guard._store.locks.LOCK_SECONDS", 0.05)
    with pytest.raises(TimeoutError, match="another process"):
        append_lines(path, lambda _: append_lines(path, lambda _: "inner"))


def headed(data):
    return data if data.startswith(b"ours\n") else b"ours\n" + data


def test_an_edit_made_after_we_have_read_is_kept(path):
    edits = [b"theirs\n"]

    def change(data):
        if edits:
            path.write_bytes(edits.pop())
        return headed(data)

    path.write_bytes(b"old\n")
    assert edit_file(path, change).changed
    assert path.read_bytes() == b"ours\ntheirs\n"


@pytest.mark.parametrize(("rewrites", "expected"), [(False, b"ours\nold\nlate\n"), (True, b"ours\nlate\n")])
def test_a_write_to_the_file_that_we_have_just_replaced_is_kept(path, monkeypatch, rewrites, expected):
    path.write_bytes(b"old\n")
    with path.open("ab") as theirs:

        def meanwhile(_):
            if not theirs.closed:
                theirs.truncate(0 if rewrites else None)
                theirs.write(b"late\n")
                theirs.close()

        monkeypatch.setattr(writing.time, "sleep", meanwhile)
        edit_file(path, headed)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [expected]


def test_when_both_the_old_and_the_new_file_are_rewritten_both_are_kept(path, monkeypatch):
    path.write_bytes(b"old\n")
    with path.open("r+b", buffering=0) as theirs:
        monkeypatch.setattr(writing.time, "sleep", lambda _: (theirs.write(b"one\n"), path.write_bytes(b"two\n")))
        written = edit_file(path, headed)
    assert (path.read_bytes(), written.backup.read_bytes()) == (b"two\n", b"one\n")
    assert str(written.backup) in written.notes[0]


def test_a_file_that_never_rests_is_left_to_its_writer(path):
    def change(data):
        path.write_bytes(data + b".")
        return headed(data)

    with pytest.raises(InputError, match="keeps changing"):
        edit_file(path, change)
    assert set(path.read_text()) == {"."}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_another_programs_state_is_kept_without_its_secrets_and_in_the_store(path, tmp_path, encoding):
    backups = Backups(tmp_path / "store")
    path.write_bytes(data := '{"context": "ran with password=swordfish"}'.encode(encoding))
    kept = backups.keep(path, data, beside=True)
    assert kept.parent == backups.folder()
    assert json.loads(kept.read_bytes())["context"].startswith("ran with password=")
    assert b"swordfish" not in kept.read_bytes().replace(b"\0", b"")
    assert list(path.parent.iterdir()) == [path]
    assert backups.keep(path, "Plain.\r\n".encode(encoding), beside=True).parent == path.parent
