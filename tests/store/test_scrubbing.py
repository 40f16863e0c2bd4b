"""A scrubbed file holds no byte of what was deleted from it."""

import sqlite3
from contextlib import closing

import pytest

from acc_guard import StoreError
from acc_guard._store.disk import DiskStore
from tests.store.parts import database, disk


def holders(store, word):
    return [path.name for path in store.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


def test_nothing_is_left_in_the_log_or_in_free_pages_while_another_has_the_file_open(store):
    with closing(disk(store)) as records, closing(sqlite3.connect(":memory:", isolation_level=None)) as other:
        records.update_all({f"key/{n}": lambda _, n=n: {"text": f"Zorblatt {n} " * n} for n in range(200)})
        records.update("stays", lambda _: {"text": "Quixley"})
        other.execute("ATTACH ? AS theirs", (str(database(store)),))
        other.execute("PRAGMA theirs.secure_delete = OFF")
        other.execute("DELETE FROM Cache WHERE key LIKE 'key/%'")
        cursor = records.changes("").cursor
        assert holders(store, "Zorblatt")

        records.scrub()

        assert not holders(store, "Zorblatt")
        assert records.get("stays") == {"text": "Quixley"}
        assert records.changes(cursor).keys == ()


def test_a_reader_that_keeps_the_old_pages_is_reported_and_the_next_scrub_finishes(store):
    with closing(DiskStore(store, "records", timeout=0.05, on_damage=print)) as records:
        records.update("key", lambda _: {"text": "Zorblatt"})
        with closing(sqlite3.connect(database(store), isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM Cache").fetchall()
            records.update("key", lambda _: None)
            with pytest.raises(StoreError):
                records.scrub()
            reader.execute("COMMIT")
            records.scrub()
            assert not holders(store, "Zorblatt")


def test_a_missing_file_is_not_made(store):
    disk(store).scrub()
    assert not store.exists()
