"""Keeps what this machine has changed and the server does not have yet, in the same file as the records."""

import os
import sqlite3
import time
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from acc_guard._store.disk import DiskStore, Transaction
from acc_guard._store.merging import creation_time, synced
from acc_guard._store.shared.remote import START, order

BATCH = 500
MAX_UNSENT_HISTORY = 100_000
"""The most healing episodes and events that wait. Older ones stay on this machine. No count is ever dropped."""
FILE_TOMBSTONES = "local/forgotten/files/"
"""The prefix of the tombstones that say what each machine's own files must lose."""

# Of a store's own bookkeeping, these keep what was forgotten from coming back, and a file from being taken in twice.
_BOOKKEEPING = (
    *("forgotten/", "merged/", "notebook/gone/", "author"),
    *("note/", "audited/", "raised/", "notebook/taken/", "mining/since", "task-counts/"),
)
_GLOBS = tuple(f"local/{scope}{name}*" for scope in ("", f"scope/{'?' * 24}/") for name in _BOOKKEEPING)
_IS_SHARED = "({0} NOT GLOB 'local/*' OR " + " OR ".join(f"{{0}} GLOB '{each}'" for each in _GLOBS) + ")"
_IS_HISTORY = f"(key GLOB 'episode/*' OR key GLOB 'scope/{'?' * 24}/episode/*')"
# Triggers, so that a change and its note are one transaction. A record that changes again keeps its first base.
_TRIGGER = (
    "CREATE TRIGGER Unsent_{0} AFTER {0} ON Cache WHEN {1} BEGIN INSERT OR IGNORE INTO Unsent VALUES ({2}, {3}, 0); END"
)
_SET_UP = (
    "CREATE TABLE IF NOT EXISTS Unsent (key TEXT PRIMARY KEY, base TEXT, restores INTEGER)",
    "CREATE TABLE IF NOT EXISTS Sending (key TEXT PRIMARY KEY, base TEXT, mine TEXT, restores INTEGER)",
    "CREATE TABLE IF NOT EXISTS Sharing (name TEXT PRIMARY KEY, value TEXT)",
    # What this copy has seen deleted, so that a restore deletes it again. It holds no word of the record.
    "CREATE TABLE IF NOT EXISTS Deleted (key TEXT PRIMARY KEY, born TEXT)",
    # What it has sent since it last fetched, and when by the server's clock. No other copy may have these yet.
    "CREATE TABLE IF NOT EXISTS Sent (key TEXT PRIMARY KEY, at INTEGER)",
)
_TRIGGERS = (
    _TRIGGER.format("INSERT", _IS_SHARED.format("NEW.key"), "NEW.key", "NULL"),
    _TRIGGER.format("DELETE", _IS_SHARED.format("OLD.key"), "OLD.key", "OLD.value"),
    _TRIGGER.format("UPDATE", f"OLD.value != NEW.value AND {_IS_SHARED.format('NEW.key')}", "NEW.key", "OLD.value"),
)
_TAKE = (
    "INSERT INTO Sending SELECT key, base, (SELECT value FROM Cache WHERE Cache.key = Unsent.key AND raw = 1), 0"
    " FROM Unsent ORDER BY rowid LIMIT ?"
)
WAITING = "SELECT (SELECT count(*) FROM Unsent) + (SELECT count(*) FROM Sending)"
ANY_WAITING = "SELECT 1 FROM Unsent UNION ALL SELECT 1 FROM Sending LIMIT 1"
SHARED_KEYS = f"SELECT key FROM Cache WHERE {_IS_SHARED.format('key')}"
KNOWN_KEYS = f"{SHARED_KEYS} UNION " + " UNION ".join(f"SELECT key FROM {t}" for t in ("Unsent", "Sending", "Deleted"))
IS_SET_UP = "SELECT 1 FROM sqlite_master WHERE name = 'Sent'"
SENT_AFTER = "SELECT key FROM Sent WHERE at >= ?"


class Place(NamedTuple):
    """Says where a copy stands with its server.

    Each field is a row of the table Sharing, and is empty until it is set.
    """

    cursor: str = ""
    """The place in the server's stream up to which the copy has fetched."""
    since: str = ""
    """The earliest place that it has seen in that stream."""
    sent: str = ""
    """The place of its latest batch."""
    token: str = ""
    """The name by which the server knows the batch on its way, if that is sent twice."""
    previous: str = ""
    """The token of the latest batch that has arrived."""
    lost: str = ""
    """Set while the server lacks what this copy has seen there."""
    stale: str = ""
    """Set while everything must be read again."""
    forgot_at: str = ""
    """When the latest tombstone came or went, until all that goes with it must have followed."""
    shrunk: str = ""
    """Set while the file may hold bytes that have left its records."""
    rewrite: str = ""
    """Set while the server's own files may hold forgotten words that a restore has brought back."""

    @property
    def latest(self) -> str:
        """The latest place that the server is known to have reached."""
        return max(self.cursor or START, self.sent or START, key=order)


class Change(NamedTuple):
    key: str
    base: str | None
    mine: str | None

    def onto(self, theirs: str | None) -> str | None:
        return synced(self.base, self.mine, theirs)


def is_tombstone(key: str) -> bool:
    return "/forgotten/" in key


def place_of(file: DiskStore) -> Place:
    return Place(**dict(file.select(f"SELECT name, value FROM Sharing WHERE name IN {Place._fields}")))


def is_shared(key: str) -> bool:
    return not key.startswith("local/") or any(fnmatchcase(key, glob) for glob in _GLOBS)


def set_up(connection: sqlite3.Connection) -> None:
    for statement in _SET_UP:
        connection.execute(statement)
    stored = dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE name GLOB 'Unsent_*'"))
    if set(stored.values()) != set(_TRIGGERS):  # Another release may share other keys.
        for statement in (*(f"DROP TRIGGER {name}" for name in stored), *_TRIGGERS):
            connection.execute(statement)
        # Release 0.1.0 marked these rows while it restored the server, which still lacks them.
        connection.execute("INSERT OR REPLACE INTO Sharing SELECT 'lost', 'yes' FROM Unsent WHERE restores LIMIT 1")


def next_batch(local: Transaction) -> tuple[str, list[Change]]:
    """Return a batch and its token. It is the one that was on its way, if there is one."""
    if not local.sql("SELECT 1 FROM Sending LIMIT 1"):
        local.sql(_TAKE, BATCH)
        local.sql("DELETE FROM Unsent WHERE key IN (SELECT key FROM Sending)")
        note(local, token=os.urandom(12).hex())
    return _noted(local, "token"), [Change(*row) for row in local.sql("SELECT key, base, mine FROM Sending")]


def note_arrived(local: Transaction, token: str, sent: str) -> None:
    if _noted(local, "token") == token:
        rows = local.sql("SELECT key, base, mine FROM Sending")
        for row in rows:
            _note_change(local, *row)
        local.sql("DELETE FROM Sending")
        note(local, previous=token)
        note_sent(local, [key for key, *_ in rows], sent)


def note_sent(local: Transaction, keys: Iterable[str], sent: str) -> None:
    for key in keys:
        local.sql("INSERT OR REPLACE INTO Sent VALUES (?, ?)", key, order(sent)[0])
    local.sql("DELETE FROM Sent WHERE rowid <= (SELECT max(rowid) FROM Sent) - ?", MAX_UNSENT_HISTORY)
    note(local, sent=sent)


def note_fetched(local: Transaction, cursor: str, since: str) -> None:
    local.sql("DELETE FROM Sent WHERE at < ?", order(cursor)[0])
    note(local, cursor=cursor, since=since, stale="")


def apply_fetched(local: Transaction, records: Mapping[str, str | None]) -> list[str]:
    """Take the server's records, with our unsent changes on top. Return the keys whose value is new here."""
    changed = []
    for key, theirs in records.items():
        mine, unsent = local.text(key), local.sql("SELECT base FROM Unsent WHERE key = ?", key)
        value = synced(unsent[0][0], mine, theirs) if unsent else theirs
        if value != mine:
            local.put(key, value)
            changed.append(key)
        if value != mine or theirs is None:
            _note_change(local, key, mine, theirs)
        if value != theirs:
            local.sql("INSERT OR REPLACE INTO Unsent VALUES (?, ?, 0)", key, theirs)
        elif unsent or value != mine:
            local.sql("DELETE FROM Unsent WHERE key = ?", key)
    return changed


def drop(local: Transaction, keys: Iterable[str], previous: str) -> None:
    """Give up the changes of these records, which the next fetch then replaces."""
    if _noted(local, "previous") != previous:
        return  # Where files have no locks, another process may have sent a batch meanwhile.
    for key in keys:
        for table in ("Unsent", "Sending"):
            local.sql(f"DELETE FROM {table} WHERE key = ?", key)
    note(local, previous="")


def as_on_server(local: Transaction, keys: Iterable[str]) -> dict[str, tuple[str | None, str | None]]:
    """Return each record as the server last had it, and for a deleted one the time at which it was made."""
    known: dict[str, tuple[str | None, str | None]] = {}
    for key in keys:
        bases = local.sql(
            "SELECT base FROM Sending WHERE key = ?1 UNION ALL SELECT base FROM Unsent WHERE key = ?1", key
        )
        if (text := bases[0][0] if bases else local.text(key)) is not None:
            known[key] = text, None
        elif deleted := local.sql("SELECT born FROM Deleted WHERE key = ?", key):
            known[key] = None, deleted[0][0]
    return known


def limit_history(local: Transaction) -> int:
    """Take the oldest episodes out of a full outbox, and return how many will now never be sent."""
    excess = f"SELECT key FROM Unsent WHERE base IS NULL AND {_IS_HISTORY} ORDER BY rowid DESC LIMIT -1 OFFSET ?"
    local.sql(f"DELETE FROM Unsent WHERE key IN ({excess})", MAX_UNSENT_HISTORY)
    return int(local.sql("SELECT changes()")[0][0])


def note(local: Transaction, /, **values: str) -> None:
    for name, value in values.items():
        local.sql("INSERT OR REPLACE INTO Sharing VALUES (?, ?)", name, value)


def _noted(local: Transaction, name: str) -> str:
    return next((str(value) for (value,) in local.sql("SELECT value FROM Sharing WHERE name = ?", name)), "")


def _note_change(local: Transaction, key: str, old: str | None, new: str | None) -> None:
    # Every act of forgetting writes a tombstone, which tells it from pruning.
    if is_tombstone(key) and new != old:
        note(local, forgot_at=str(int(time.time())), shrunk="yes")
    elif len(new or "") < len(old or ""):
        note(local, shrunk="yes")
    if new is None:
        local.sql(f"INSERT OR {'REPLACE' if old else 'IGNORE'} INTO Deleted VALUES (?, ?)", key, creation_time(old))
        # Pruning deletes episodes without end, so only the latest are remembered.
        oldest = "(SELECT max(rowid) FROM Deleted) - ?"
        local.sql(f"DELETE FROM Deleted WHERE rowid = {oldest} AND {_IS_HISTORY}", MAX_UNSENT_HISTORY)
