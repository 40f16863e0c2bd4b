"""The feed of changed keys."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from acc_guard._store import disk
from acc_guard._store.base import TolerantStore
from acc_guard._store.disk import DiskStore


def opened(folder):
    return DiskStore(folder, "records", timeout=0.05, on_damage=pytest.fail)


def put(store, *keys, value=1):
    for key in keys:
        store.update(key, lambda _: None if value is None else {"value": value})


def test_writes_and_deletions_of_any_writer_are_told_once(tmp_path):
    store, other = opened(tmp_path), opened(tmp_path)
    put(store, "a", "b", "same")
    start = store.changes("")
    put(other, "c", "a", "c", value=2)
    put(other, "b", value=None)
    put(other, "same")
    since = store.changes(start.cursor)
    assert (start.keys, since.keys, store.changes(since.cursor).keys) == (None, ("c", "a", "b"), ())


def test_reading_the_feed_creates_nothing(tmp_path):
    store = opened(tmp_path)
    cursor = store.changes("").cursor
    assert (store.changes(cursor).keys, list(tmp_path.iterdir())) == ((), [])
    put(store, "a")
    assert store.changes(cursor).keys is None


def test_the_feed_is_bounded_and_an_old_cursor_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "FEED_LENGTH", 10)
    store = opened(tmp_path)
    put(store, "a")
    cursor = store.changes("").cursor
    put(store, *map(str, range(100)))
    assert store.changes(cursor).keys is None


@pytest.mark.parametrize("cursor", ["2:5", "9" * 40, "\u00b2:1", "x\0"])
def test_a_foreign_cursor_is_unknown(tmp_path, cursor):
    store = opened(tmp_path)
    put(store, "a", "b")
    assert store.changes(cursor).keys is None


def test_a_restored_backup_does_not_know_a_later_cursor(tmp_path):
    store = opened(tmp_path / "live")
    put(store, "a")
    store.close()
    shutil.copytree(tmp_path / "live", tmp_path / "backup")
    put(store, "b")
    restored = opened(tmp_path / "backup")
    put(restored, "c", "d")
    assert restored.changes(store.changes("").cursor).keys is None


def test_a_store_from_before_the_feed_gains_one_even_after_a_failed_update(tmp_path):
    store = opened(tmp_path)
    put(store, "a")
    store.close()
    with closing(sqlite3.connect(tmp_path / "records" / "cache.db")) as old:
        old.executescript(
            "DROP TABLE Feed; DROP TRIGGER Feed_insert; DROP TRIGGER Feed_update; DROP TRIGGER Feed_delete"
        )
    assert (store.get("a"), store.changes("").keys) == ({"value": 1}, None)
    with pytest.raises(ZeroDivisionError):
        store.update("b", lambda _: 1 / 0)
    put(store, "b")
    cursor = store.changes("").cursor
    put(store, "c")
    assert store.changes(cursor).keys == ("c",)


def test_a_postponed_update_is_told_again_to_a_process_that_never_saw_it(tmp_path):
    store = TolerantStore(opened(tmp_path), lambda error: None)
    put(store, "a")
    start = store.changes("").cursor
    with closing(sqlite3.connect(tmp_path / "records" / "cache.db")) as lock:
        lock.execute("BEGIN IMMEDIATE")
        put(store, "b")
        during = store.changes(start)
    assert during.keys == TolerantStore(opened(tmp_path), pytest.fail).changes(during.cursor).keys == ("b",)
    store.close()
