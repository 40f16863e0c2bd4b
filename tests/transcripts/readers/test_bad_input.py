import gzip
import io
import json
import os
import sys
import tracemalloc
from pathlib import Path

import pytest
import zstandard

from acc_guard._cli.progress import MAX_LISTED, Progress
from acc_guard._records.errors import InputError
from acc_guard._transcripts import reading
from acc_guard._transcripts.entries import CUT_OFF, MAX_RECORD, TOO_LARGE
from tests.transcripts.readers.logs import Miner, Recorder, assistant, claw, entries, jsonl, pairs, session, user, write

BEFORE, AFTER = jsonl(*session("A", "Here.")), jsonl(claw("x", user("No.")))
PAIRED = [("Here.", "No.")]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


def read(log, data):
    log.write_bytes(data)
    miner = Miner()
    return miner.pairs(log), [(place, reason) for _, place, reason in miner.recorder.passed]


@pytest.mark.parametrize(
    "line",
    [b'{"password": hunter2}', b"\xff\xfe\x01", b"[" * 100_000, b"7", b'{"a": 1}', b"9" * 9000, b'{"type": "mess'],
    ids=range(7),
)
def test_a_broken_line_is_reported_unquoted_and_skipped(line, log):
    found, [(place, reason)] = read(log, BEFORE + line + b"\n" + AFTER)
    assert (found, place) == (PAIRED, "line 4")
    assert "hunter2" not in reason


def test_a_broken_first_line_does_not_hide_the_format(log):
    assert read(log, b'{"type": "sess\n' + BEFORE + AFTER) == (PAIRED, [("line 1", CUT_OFF)])


def test_a_record_written_right_behind_a_crash_is_not_lost(log):
    half = jsonl(claw("r", {"role": "toolResult", "content": "x" * 3000}))[:2000]
    found, [(place, _)] = read(log, BEFORE + half + AFTER)
    assert (found, place) == (PAIRED, "line 4")


def test_a_broken_or_cut_off_document_gives_all_that_is_whole(log):
    here, no = json.dumps(assistant("Here.")), json.dumps(user("No."))
    found, passed = read(log, f'[\n{here},\n{{"role": oops, "a": ["]"]}},\n{no},\n{{"role": "us'.encode())
    assert found == PAIRED
    assert passed == [("line 3", "not JSON (Expecting value)"), ("line 5", CUT_OFF)]
    assert read(log, f'{{"messages": [\n{here},\n{no}'.encode()) == (PAIRED, [("line 3", CUT_OFF)])


def test_a_message_of_an_unknown_role_is_reported(log):
    chat = [assistant("Here."), {"role": "customer", "content": "Hm."}, user("No.")]
    assert read(log, jsonl(chat)) == (PAIRED, [("line 1", "a message has an unknown role")])


def test_a_text_file_of_a_databases_size_is_read_as_text(log):
    assert read(log, (BEFORE + AFTER).ljust(4096)) == (PAIRED, [])
    assert list(log.parent.iterdir()) == [log]


def test_a_cut_off_archive_gives_what_came_before(log):
    found, [(_, reason)] = read(log, gzip.compress(BEFORE + AFTER)[:-6])
    assert found == PAIRED
    assert "cut off" in reason


@pytest.mark.parametrize(
    "data",
    [b"Dear diary,\n", b"a,b\n1,2\n", b'{"name": "x"}', b'[\n{"a": 1}\n]', b"[1, 2]", b"{not json}", bytes(range(256))],
)
def test_an_unknown_format_is_refused_by_name_but_passed_over_in_a_folder(data, log):
    log.write_bytes(data)
    for reader in (pairs, entries):
        with pytest.raises(InputError, match=r"log\.jsonl: not a transcript"):
            reader(log)
    write(log.with_name("good"), *session("A"))
    named, recorder, found = [str(log.parent)], Recorder(), []
    for file in reading.find(named, recorder):
        with reading.unless_named(file, named, recorder):
            found += reading.entries(file, recorder)
    assert [entry.text for entry in found] == ["A"]
    assert [name for name, *_ in recorder.passed] == ["log.jsonl"]


@pytest.mark.parametrize("data", [b"", b"\n \n", b"[]", b'{"messages": []}'])
def test_an_empty_transcript_is_no_error(data, log):
    assert read(log, data) == ([], [])


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_a_huge_line_or_a_bomb_is_skipped_in_flat_memory(pack, log):
    log.write_bytes(pack(BEFORE + b"x" * 5 * MAX_RECORD + b"\n" + AFTER))
    miner = Miner()
    tracemalloc.start()
    try:
        assert miner.pairs(log) == PAIRED
        assert tracemalloc.get_traced_memory()[1] < 3 * MAX_RECORD
    finally:
        tracemalloc.stop()
    assert miner.recorder.passed == [("log.jsonl", "line 4", TOO_LARGE)]


def test_a_huge_message_in_a_list_and_a_line_of_too_many_values_are_skipped(log):
    chat = [assistant("Here."), assistant('x"]' * (MAX_RECORD // 3)), user("No.")]
    assert read(log, jsonl(chat)) == (PAIRED, [("line 1", TOO_LARGE)])
    assert read(log, BEFORE + jsonl([{}] * 500_000) + AFTER) == (PAIRED, [("line 4", TOO_LARGE)])


def test_files_are_found_once_and_oldest_first(tmp_path):
    (tmp_path / "deep").mkdir()
    new, old = write(tmp_path / "a.jsonl", *session("A")), write(tmp_path / "deep/b.jsonl.reset.1", *session("B"))
    (tmp_path / "sessions.json").write_text("{}")
    os.utime(old, (1, 1))
    recorder = Recorder()
    assert reading.find(["-", str(new), str(tmp_path), f"{tmp_path}/**/*.jsonl*"], recorder) == [old, new, Path("-")]
    assert recorder.passed == []
    assert reading.find([f"{tmp_path}/*.gz"], recorder) == []
    assert recorder.passed == [("*.gz", "", "nothing matches")]
    with pytest.raises(InputError, match="gone: no such file"):
        reading.find([str(tmp_path / "gone")], recorder)


def test_standard_input_may_be_compressed_and_has_no_mark(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(BEFORE + AFTER))))
    miner = Miner()
    assert miner.pairs(Path("-")) == PAIRED
    assert miner.marks == {}


def test_the_list_of_what_was_passed_over_is_bounded_and_no_bar_is_drawn_into_a_pipe(log, capsys):
    log.write_bytes(BEFORE + b"oops\n" * 500)
    with Progress() as progress:
        list(reading.entries(log, progress))
    assert (len(progress.listed), progress.total, progress.listed[0]["place"]) == (MAX_LISTED, 500, "line 4")
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_bar(log, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    log.write_bytes(BEFORE + b"\n" * 1_000_000)
    with Progress("Mining") as progress:
        [path] = reading.find([str(log)], progress)
        list(reading.entries(path, progress))
    assert "Mining" in terminal.getvalue()
    assert "/1.0 MB" in terminal.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress])
def test_compressed_data_that_is_cut_off_is_never_taken_for_whole(pack, log):
    cut = pack(AFTER)[:10]
    with pytest.raises(InputError, match="cut off or damaged"):
        read(log, cut)
    reason = "the compressed data is cut off or damaged; the rest is skipped"
    assert read(log, pack(BEFORE + AFTER) + cut) == (PAIRED, [("", reason)])
