import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import zstandard

from acc_guard._records.errors import InputError
from acc_guard._transcripts.entries import MAX_RECORD, TOO_LARGE
from tests.transcripts.readers.logs import Miner, assistant, claw, entries, pairs, sample_store, session, user


@pytest.fixture
def store(tmp_path):
    return sample_store(tmp_path)


@pytest.fixture
def writer(store):
    with closing(sqlite3.connect(store, isolation_level=None, timeout=0)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        yield connection


def add(writer, seq, text=None, packed=None):
    text = json.dumps(text) if isinstance(text, dict) else text
    writer.execute("INSERT OR REPLACE INTO transcript_events VALUES ('s1', ?, ?, 0, ?, 0)", (seq, text, packed))


def test_it_reads_beside_a_writer_and_only_what_is_new(store, writer):
    miner = Miner()
    add(writer, 0, claw("a", assistant("Here.")))
    writer.execute("BEGIN IMMEDIATE")
    add(writer, 1, claw("b", user("No.")))
    assert len(miner.run(store)) == 8
    assert (miner.run(store), miner.recorder.size) == ([], 0)
    writer.execute("COMMIT")
    assert miner.pairs(store) == [("Here.", "No.")]


def test_a_writer_in_this_process_keeps_its_lock(store):
    intrude = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    with closing(sqlite3.connect(store)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert pairs(store)
        other = subprocess.run([sys.executable, "-c", intrude, store], capture_output=True, text=True, check=False)
    assert "database is locked" in other.stderr


def test_a_rewritten_session_is_read_again(store, writer):
    miner = Miner()
    for text in ("No.", "Na."):
        for seq, record in enumerate(session("A", "B", text)):
            add(writer, seq, record)
        assert miner.pairs(store)[-1] == ("B", text)


def test_an_unattended_session_has_no_human(store, writer):
    writer.execute("INSERT INTO session_windows VALUES ('s1', 'agent:main:subagent:1', 0)")
    for seq, record in enumerate(session("A", "B", "No.")):
        add(writer, seq, record)
    assert [entry.kind for entry in entries(store)][-3:] == ["prompt", "assistant", "prompt"]


def test_it_changes_nothing_and_reads_only_the_transcript_tables(store, monkeypatch):
    tables, connect = set(), sqlite3.connect

    def watched(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_authorizer(lambda act, table, *_: (act == sqlite3.SQLITE_READ and tables.add(table)) or 0)
        return connection

    before = store.read_bytes()
    monkeypatch.setattr(sqlite3, "connect", watched)
    assert pairs(store)
    assert tables == {"transcript_events", "session_windows"}
    assert store.read_bytes() == before


def test_bad_events_are_reported_and_skipped(store, writer):
    add(writer, 0, claw("a", assistant("Here.")))
    add(writer, 1, "{oops}")
    add(writer, 2, packed=b"junk")
    add(writer, 3, packed=zstandard.compress(b" " * 3 * MAX_RECORD))
    add(writer, 4, " " * (MAX_RECORD + 1))
    add(writer, 5, claw("b", user("No.")))
    miner = Miner()
    assert miner.pairs(store)[-1] == ("Here.", "No.")
    assert [place for _, place, _ in miner.recorder.passed] == [f"session s1, event {seq}" for seq in (1, 2, 3, 4)]
    assert [reason for *_, reason in miner.recorder.passed][2:] == [TOO_LARGE] * 2


def test_a_schema_from_before_compression_and_an_odd_file_name(store, writer):
    writer.execute("DELETE FROM transcript_events WHERE event_json IS NULL")
    writer.execute("ALTER TABLE transcript_events DROP COLUMN event_zstd")
    writer.close()
    assert len(pairs(store.rename(store.with_name("a #1 %20.db")))) == 7


def test_another_database_is_refused(store, writer):
    writer.execute("DROP TABLE transcript_events")
    with pytest.raises(InputError, match="without OpenClaw's table"):
        pairs(store)


def test_a_missing_extra_names_its_install_command(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "zstandard", None)
    with pytest.raises(InputError, match=r"pip install 'acc-guard\[zstd\]'"):
        pairs(store)
