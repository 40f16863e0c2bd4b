"""A damaged file or record is reported once, worked around in memory, and left as it is."""

import json
import os
import pickle

import pytest
from diskcache.core import MODE_PICKLE

from tests.store.parts import UNUSABLE, counts, database, guard_on, heal, sql, works_and_learns

PAGE = 4096


def filled(store, patterns=3):
    guard = guard_on(store)
    for number in range(patterns):
        guard.record(f"old {number}")
    guard._repository.close()


def overwrite_records(data):
    pages = (data[start : start + PAGE] for start in range(0, len(data), PAGE))
    return b"".join(b"\xff" * PAGE if b"pattern/" in page else page for page in pages)


FILE_DAMAGE = {
    "bad header": lambda data: b"not a database!!" + data[16:],
    "cut in half": lambda data: data[: len(data) // PAGE // 2 * PAGE],
    "cut in the header": lambda data: data[:50],
    "cut to one byte": lambda data: data[:1],
    "last bytes cut": lambda data: data[:-100],
    "pages overwritten": overwrite_records,
}


@pytest.mark.parametrize("damage", FILE_DAMAGE)
def test_damaged_file(store, box, warnings, damage):
    filled(store, 40)
    damaged = FILE_DAMAGE[damage](database(store).read_bytes())
    database(store).write_bytes(damaged)
    guard = guard_on(store)
    works_and_learns(guard)
    box.clock.advance(60)
    guard.record("slip")
    guard._repository.close()
    assert database(store).read_bytes() == damaged
    [warning] = warnings()
    assert UNUSABLE in warning
    assert str(database(store)) in warning

    (store / "records").rename(store / "set-aside")
    box.clock.advance(60)
    guard.record("slip")
    assert counts(guard_on(store)) == {"slip": 4, "get_rate": 2}


def test_no_write_follows_damage_that_a_read_found(store, box):
    filled(store, 40)
    good = database(store).read_bytes()
    start = good.index(b'"old_10"') // PAGE * PAGE
    damaged = good[:start] + b"\xff" * PAGE + good[start + PAGE :]
    database(store).write_bytes(damaged)
    guard = guard_on(store)
    guard.patterns()
    guard.record("slip")
    guard._repository.close()
    assert database(store).read_bytes() == damaged

    database(store).write_bytes(good)
    guard._repository.close()
    assert len(counts(guard_on(store))) == 41


def test_diskcache_settings_in_the_file_are_ignored(store, warnings):
    filled(store)
    sql(store, "UPDATE Settings SET key = 'disk_mon_file_size' WHERE key = 'disk_min_file_size'")
    sql(store, "UPDATE Settings SET value = 'delete' WHERE key = 'sqlite_journal_mode'")
    assert guard_on(store).record("old 0").count == 2
    assert sql(store, "PRAGMA journal_mode") == [("wal",)]
    assert warnings() == []


RECORD_DAMAGE = {
    "cut": lambda text: text[:-20],
    "no object": lambda text: "[1]",
    "null": lambda text: None,
    "wrong type": lambda text: json.dumps({**json.loads(text), "count": "many", "wins": "many"}),
    "missing field": lambda text: json.dumps({"format": 1}),
    "nested too deeply": lambda text: "[" * 100_000,
}


@pytest.mark.parametrize("damage", RECORD_DAMAGE)
def test_damaged_records_hide_no_other(store, warnings, damage):
    filled(store)
    heal(guard_on(store))
    rows = sql(store, "SELECT key, value FROM Cache WHERE value LIKE '%get_rate%' ORDER BY key")
    damaged = [(key, RECORD_DAMAGE[damage](text)) for key, text in rows]
    assert [key.partition("/")[0] for key, _ in damaged] == ["fix", "pattern"]
    for key, value in damaged:
        sql(store, "UPDATE Cache SET value = ? WHERE key = ?", value, key)
    guard = guard_on(store)
    works_and_learns(guard)
    assert len(counts(guard)) == 5
    guard._repository.close()
    assert len(warnings()) == 1
    assert set(damaged) <= set(sql(store, "SELECT key, value FROM Cache"))
    assert counts(guard_on(store)) == {"slip": 2, "old_0": 1, "old_1": 1, "old_2": 1}


def test_a_mended_record_replaces_its_stand_in(store):
    filled(store, 1)
    [(good,)] = sql(store, "SELECT value FROM Cache")
    sql(store, "UPDATE Cache SET value = ''")
    guard = guard_on(store)
    assert [guard.record("old 0").count for _ in range(3)] == [1, 2, 3]
    sql(store, "UPDATE Cache SET value = ?", good)
    guard.record("old 0")
    assert counts(guard) == {"old_0": 2}


def test_a_number_that_json_cannot_hold_fails_no_call(store, warnings):
    filled(store, 1)
    sql(store, """UPDATE Cache SET value = '{"weight":NaN,' || substr(value, 2)""")
    assert guard_on(store).record("old 0").signature == "old_0"
    assert len(warnings()) == 1


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickled_rows_are_never_unpickled(store, tmp_path, warnings):
    filled(store, 1)
    proof = tmp_path / "unpickled"
    payload = pickle.dumps(MakesFolder(proof))
    sql(store, "UPDATE Cache SET value = ?, mode = ?", payload, MODE_PICKLE)
    sql(store, "INSERT INTO Cache (key, raw, mode, value) VALUES (?, 0, ?, ?)", payload, MODE_PICKLE, payload)
    guard = guard_on(store)
    guard.record("old 0")
    works_and_learns(guard)
    assert not proof.exists()
    assert len(warnings()) == 1
    assert sql(store, "SELECT count(*) FROM Cache WHERE value = ?", payload) == [(2,)]
    pickle.loads(payload)
    assert proof.exists()


def test_a_row_cannot_name_a_file_to_delete(store, tmp_path):
    filled(store, 1)
    notes = tmp_path / "notes.txt"
    notes.touch()
    sql(store, "UPDATE Cache SET filename = ?", str(notes))
    assert guard_on(store).record("old 0").count == 2
    assert notes.exists()
