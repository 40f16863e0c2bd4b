"""What this machine has changed and the server does not have yet, kept in the same file as the records."""

import os
import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from acc_guard._store.disk import Transaction
from acc_guard._store.shared import graves
from acc_guard._store.shared.merging import merged, recovered

BATCH = 500
MAX_UNSENT_HISTORY = 100_000
"""Healing episodes and events, of which the oldest then stay on this machine. No count is ever dropped."""

# Of a store's own bookkeeping, these keep what was forgotten from coming back, and a file from being taken in twice.
_SHARED_BOOKKEEPING = (
    *("local/forgotten/", "local/merged/", "local/notebook/gone/", "local/author", graves.PREFIX),
    *("local/note/", "local/audited/", "local/notebook/taken/", "local/mining/since"),
)
_IS_SHARED = "({0} NOT GLOB 'local/*' OR " + " OR ".join(f"{{0}} GLOB '{each}*'" for each in _SHARED_BOOKKEEPING) + ")"
# Triggers, so that a change and its note are one transaction. A record that changes again keeps its first base.
_TRIGGER = (
    "CREATE TRIGGER Unsent_{0} AFTER {0} ON Cache WHEN {1} BEGIN INSERT OR IGNORE INTO Unsent VALUES ({2}, {3}, 0); END"
)
_TABLES = (
    "CREATE TABLE IF NOT EXISTS Unsent (key TEXT PRIMARY KEY, base TEXT, restores INTEGER)",
    "CREATE TABLE IF NOT EXISTS Sending (key TEXT PRIMARY KEY, base TEXT, mine TEXT, restores INTEGER)",
    "CREATE TABLE IF NOT EXISTS Sharing (name TEXT PRIMARY KEY, value TEXT)",
)
_TRIGGERS = (
    _TRIGGER.format("INSERT", _IS_SHARED.format("NEW.key"), "NEW.key", "NULL"),
    _TRIGGER.format("DELETE", _IS_SHARED.format("OLD.key"), "OLD.key", "OLD.value"),
    _TRIGGER.format("UPDATE", f"OLD.value != NEW.value AND {_IS_SHARED.format('NEW.key')}", "NEW.key", "OLD.value"),
)
_TAKE = (
    "INSERT INTO Sending SELECT key, base, (SELECT value FROM Cache WHERE Cache.key = Unsent.key AND raw = 1), restores"
    " FROM Unsent ORDER BY rowid LIMIT ?"
)
_OFFER_ALL = (
    f"INSERT OR IGNORE INTO Unsent SELECT key, value, 1 FROM Cache WHERE {_IS_SHARED.format('key')}"
    f" ORDER BY key NOT GLOB '{graves.PREFIX}*'"
)
WAITING = "SELECT (SELECT count(*) FROM Unsent) + (SELECT count(*) FROM Sending)"
ANY_WAITING = "SELECT 1 FROM Unsent UNION ALL SELECT 1 FROM Sending LIMIT 1"
NOT_SET_UP = "SELECT 1 FROM Cache WHERE NOT EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'Unsent') LIMIT 1"
"""A salvaged file, before its first write."""
TOKEN = "SELECT value FROM Sharing WHERE name = 'token' AND EXISTS (SELECT 1 FROM Sending)"
CURSOR = "SELECT value FROM Sharing WHERE name = 'cursor'"


class Change(NamedTuple):
    key: str
    base: str | None
    mine: str | None
    restores: bool
    """The server has lost data, so its record may be older than our base, or missing though nobody forgot it."""

    def ground(self, theirs: str | None) -> str | None:
        return recovered(self.base, theirs) if self.restores else theirs

    def onto(self, theirs: str | None) -> str | None:
        return merged(self.base, self.mine, self.ground(theirs))


class Batch(NamedTuple):
    token: str
    """By which the server knows a batch that it has had. It stays the same until the server has said so."""
    previous: str
    changes: list[Change]


def set_up(connection: sqlite3.Connection) -> None:
    is_new = not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'Unsent'").fetchall()
    for statement in _TABLES:
        connection.execute(statement)
    if is_new and connection.execute(_OFFER_ALL).rowcount:
        # A salvaged file no longer knows what it has sent. With a cursor that no server knows, it restores.
        connection.execute("INSERT OR REPLACE INTO Sharing VALUES ('cursor', '0-1')")
    stored = dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE name GLOB 'Unsent_*'"))
    if set(stored.values()) != set(_TRIGGERS):  # Another release may share other keys.
        for statement in (*(f"DROP TRIGGER {name}" for name in stored), *_TRIGGERS):
            connection.execute(statement)


def next_batch(local: Transaction) -> Batch | None:
    """The one that was on its way, if there is one."""
    if not local.sql("SELECT 1 FROM Sending LIMIT 1"):
        for key, base in local.sql("SELECT key, base FROM Unsent ORDER BY rowid LIMIT ?", BATCH):
            if base is None and local.text(key):
                graves.revive(local, key)
        local.sql(_TAKE, BATCH)
        local.sql("DELETE FROM Unsent WHERE key IN (SELECT key FROM Sending)")
        note(local, "token", os.urandom(12).hex())
    changes = [Change(*row) for row in local.sql("SELECT key, base, mine, restores FROM Sending")]
    return Batch(noted(local, "token"), noted(local, "previous"), changes) if changes else None


def arrived(local: Transaction, batch: Batch) -> None:
    if noted(local, "token") == batch.token:
        local.sql("DELETE FROM Sending")
        note(local, "previous", batch.token)


def take_back(local: Transaction) -> None:
    """The batch on its way, once it is sure that the server has not got it and never will."""
    local.sql("INSERT OR REPLACE INTO Unsent SELECT key, base, restores FROM Sending")
    local.sql("DELETE FROM Sending")


def absorb(local: Transaction, records: Mapping[str, str | None], *, is_restoring: bool) -> list[str]:
    """Take the server's records, with our unsent changes on top. Returns the keys whose value is new here."""
    changed = []
    for key, theirs in records.items():
        mine, unsent = local.text(key), local.sql("SELECT base, restores FROM Unsent WHERE key = ?", key)
        change = Change(key, unsent[0][0], mine, unsent[0][1]) if unsent else Change(key, mine, mine, restores=False)
        value = change.onto(theirs) if unsent else theirs
        if value != mine:
            local.put(key, value)
            changed.append(key)
        if value != theirs:
            local.sql("INSERT OR REPLACE INTO Unsent VALUES (?, ?, ?)", key, change.ground(theirs), change.restores)
        elif unsent or value != mine:
            local.sql("DELETE FROM Unsent WHERE key = ?", key)
        if value and mine is None and not is_restoring:
            graves.revive(local, key)
    return changed


def restore_all(local: Transaction) -> bool:
    """Returns whether that is news, and not a second try."""
    is_news = not local.sql("SELECT 1 FROM Unsent WHERE restores LIMIT 1")
    local.sql(_OFFER_ALL)
    local.sql("UPDATE Unsent SET restores = 1")
    return is_news


def shared_keys(local: Transaction) -> list[str]:
    return [key for (key,) in local.sql(f"SELECT key FROM Cache WHERE {_IS_SHARED.format('key')}")]


def bound(local: Transaction) -> int:
    """Returns how many episodes will now never be sent."""
    excess = "SELECT key FROM Unsent WHERE key > 'episode/' AND key < 'episode0' ORDER BY key DESC LIMIT -1 OFFSET ?"
    local.sql(f"DELETE FROM Unsent WHERE key IN ({excess})", MAX_UNSENT_HISTORY)
    return int(local.sql("SELECT changes()")[0][0])


def start_from(local: Transaction, cursor: str) -> None:
    note(local, "cursor", cursor)
    note(local, "previous", "")


def note(local: Transaction, name: str, value: str) -> None:
    local.sql("INSERT OR REPLACE INTO Sharing VALUES (?, ?)", name, value)


def noted(local: Transaction, name: str) -> str:
    return next((str(value) for (value,) in local.sql("SELECT value FROM Sharing WHERE name = ?", name)), "")
