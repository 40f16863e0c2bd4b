"""A server and a copy as release 0.1.0 leaves them. Every later release must carry on from these: never edit them."""

import json
import sqlite3
from contextlib import closing

import pytest

from acc_guard import Guard
from tests.store.shared.conftest import counts, sync

pytestmark = pytest.mark.slow


def test_changes_that_waited_through_an_upgrade_arrive_once(machine, server, tmp_path):
    guard = machine("one")
    pattern = Guard(guard._places.store).record("late")  # A copy starts as a plain store.
    key, stream = f"pattern/{pattern.id}", "{acc-guard}:records:changes"
    with closing(sqlite3.connect(guard._places.store / "records" / "cache.db")) as copy, copy:
        [(text,)] = copy.execute("SELECT value FROM Cache WHERE key = ?", [key])
        at = {count: json.dumps({**json.loads(text), "count": count}) for count in (1, 3, 7, 13)}
        copy.execute("CREATE TABLE Unsent (key TEXT PRIMARY KEY, base TEXT, restores INTEGER)")
        copy.execute("CREATE TABLE Sending (key TEXT PRIMARY KEY, base TEXT, mine TEXT, restores INTEGER)")
        copy.execute("CREATE TABLE Sharing (name TEXT PRIMARY KEY, value TEXT)")
        copy.execute("UPDATE Cache SET value = ? WHERE key = ?", [at[7], key])
        copy.execute("INSERT INTO Sending VALUES (?, ?, ?, 0)", [key, at[1], at[3]])
        copy.execute("INSERT INTO Unsent VALUES (?, ?, 0)", [key, at[3]])
        copy.execute("INSERT INTO Sharing VALUES ('cursor', '1-0'), ('previous', 'first'), ('token', 'second')")
    # The batch on its way has arrived, and another machine has added ten.
    server.client.hset("{acc-guard}:records", key, at[13])
    server.client.zadd("{acc-guard}:records:receipts", {"second": 2})
    for id_ in ("1-0", "2-0", "3-0"):
        server.client.xadd(stream, {"keys": json.dumps([key])}, id=id_)
    sync(guard)
    assert counts(guard) == counts(machine("two")) == {"late": 17}
