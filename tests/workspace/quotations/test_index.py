import multiprocessing
import os
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from acc_guard import StoreError, _clock
from acc_guard._memory.search_index import item_words, query_words
from acc_guard._store import index
from acc_guard._store.index import Collection, Entry, Part, Source
from acc_guard._store.index_search import Matcher


def source(name, text):
    return Source(name, "1", [Entry(" ".join(item_words(text, (), _clock.current.now())), {"text": text})])


def found(collection, query):
    with collection.file.reading(0.05) as connection:
        matcher = Matcher(connection, [(collection, Part())])
        return [row.source for row in matcher.rows(matcher.candidates(matcher.weights(query_words(query)), (), ()))]


@pytest.fixture
def notes(tmp_path):
    notes = Collection(tmp_path / "store", "notes")
    notes.update([source("en", "The rate-limit can't be raised for a.b"), source("zh", "调用API失败，连接超时")])
    return notes


@pytest.mark.parametrize(
    "query", ["rate-limit", "can't", "a.b", '"limit', "limits* NEAR(", "x:limit AND", "\0^limit\ud800", "ＬＩＭＩＴ"]
)
def test_no_query_is_syntax(notes, query):
    assert found(notes, query) == ["en"]


@pytest.mark.parametrize("query", ["", '"', "* -", "NOT", "\u0345", "word " * 100_000], ids=range(6))
def test_a_query_with_no_known_word_finds_nothing(notes, query):
    assert found(notes, query) == []


@pytest.mark.parametrize("query", ["超时", "API", "接口调用失败了"])
def test_chinese_is_found_inside_a_run(notes, query):
    assert found(notes, query) == ["zh"]


def test_collections_share_the_file_and_no_entry(notes, tmp_path):
    other = Collection(tmp_path / "store", "other")
    assert found(other, "limit") == []
    other.update([source("en", "another limit")])
    notes.update([source("zh", "replaced")], remove=["en"])
    assert (found(notes, "limit 超时"), found(other, "limit")) == ([], ["en"])
    assert notes.versions() == {"zh": "1"}
    assert [path.name for path in notes.file.path.parent.iterdir()] == ["search.db"]


def test_the_folder_is_private_and_ignored(notes, tmp_path):
    assert stat.S_IMODE((tmp_path / "store").stat().st_mode) == 0o700
    assert (tmp_path / "store" / ".gitignore").read_text() == "*\n"


def test_a_look_up_reads_past_a_writer(notes):
    with closing(sqlite3.connect(notes.file.path, isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        writer.execute("DELETE FROM entries")
        assert found(notes, "limit") == ["en"]


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.write_bytes(b"not a database" * 500),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\xa5")),
        lambda path: run_sql(path, "PRAGMA user_version = 99"),
        lambda path: run_sql(path, "DROP TABLE entries"),
        lambda path: run_sql(path, "UPDATE words_notes_data SET block = x'ffffffffff' WHERE id > 10"),
    ],
)
def test_damage_is_repaired(notes, harm):
    harm(notes.file.path)
    notes.repair()
    assert notes.versions() == {}
    notes.update([source("new", "limit")])
    assert found(notes, "limit") == ["new"]


def test_without_fts5_a_command_is_told(notes, monkeypatch):
    monkeypatch.setattr(index, "has_fts5", lambda: False)
    with pytest.raises(StoreError, match="FTS5"):
        notes.repair()
    assert notes.file.exists()


def fill(store, prefix):
    notes = Collection(store, "notes")
    for number in range(15):
        notes.repair()
        notes.update([source(f"{prefix}{number}", f"word {prefix}x{number}")])
        assert found(notes, f"{prefix}x{number}") == [f"{prefix}{number}"]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_and_forked_processes_lose_nothing(tmp_path):
    fork = multiprocessing.get_context("fork")
    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(fill, tmp_path, f"t{number}n") for number in range(3)]
        children = [fork.Process(target=fill, args=(tmp_path, f"p{number}n")) for number in range(3)]
        for child in children:
            child.start()
        for child in children:
            child.join()
    assert [thread.exception() for thread in threads] == [None] * 3
    assert [child.exitcode for child in children] == [0] * 3
    assert len(found(Collection(tmp_path, "notes"), "word")) == 90


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_an_open_connection(notes):
    opened, order = threading.Event(), []

    def hold():
        with notes.file.writing(1):
            opened.set()
            threading.Event().wait(0.1)
            order.append("written")

    thread = threading.Thread(target=hold)
    thread.start()
    opened.wait()
    child = multiprocessing.get_context("fork").Process(target=notes.repair)
    child.start()
    order.append("forked")
    child.join()
    thread.join()
    assert (order, child.exitcode) == (["written", "forked"], 0)
