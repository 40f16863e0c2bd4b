"""The keys that have changed lately, so that a view can follow the store without reading all of it."""

import sqlite3

from acc_guard._store.base import Changes
from acc_guard._store.database import Database

KEPT = 20_000
_TRIM_EVERY = 64
_NOTE = "BEGIN INSERT INTO Feed VALUES (NULL, random(), {}.key); END"
# Triggers, so that a change is noted in its own transaction, even by a release that knows nothing of the feed.
# A row's random token stands for all that came before it: no other store has it, nor a backup that went another way.
_SET_UP = (
    "CREATE TABLE IF NOT EXISTS Feed (number INTEGER PRIMARY KEY, token INTEGER, key TEXT)",
    "INSERT INTO Feed VALUES (NULL, random(), NULL)",
    f"CREATE TRIGGER IF NOT EXISTS Feed_insert AFTER INSERT ON Cache {_NOTE.format('NEW')}",
    f"CREATE TRIGGER IF NOT EXISTS Feed_delete AFTER DELETE ON Cache {_NOTE.format('OLD')}",
    f"CREATE TRIGGER IF NOT EXISTS Feed_update AFTER UPDATE ON Cache WHEN OLD.value != NEW.value {_NOTE.format('NEW')}",
)
_TRIM = (
    "CREATE TRIGGER Feed_trim AFTER INSERT ON Feed WHEN NEW.number % {} = 0 "
    "BEGIN DELETE FROM Feed WHERE number <= NEW.number - {}; END"
)
_PLACE = "number || ':' || token"


def set_up(connection: sqlite3.Connection) -> None:
    """Within a transaction."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'Feed_trim'").fetchall():
        for statement in (*_SET_UP, _TRIM.format(_TRIM_EVERY, KEPT)):
            connection.execute(statement)


def read(database: Database, cursor: str) -> Changes:
    number = cursor.partition(":")[0]
    if number.isascii() and number.isdigit() and len(number) < 19:
        rows = database.select(f"SELECT {_PLACE}, key FROM Feed WHERE number >= ? ORDER BY number", int(number))
        if rows and rows[0][0] == cursor:
            return Changes(rows[-1][0], tuple(dict.fromkeys(key for _, key in rows[1:] if isinstance(key, str))))
    if rows := database.select(f"SELECT {_PLACE} FROM Feed ORDER BY number DESC LIMIT 1"):
        return Changes(str(rows[0][0]), None)
    # There is no file, or none that this release has written to.
    stamp = f"unfed {database.stamp()} {database.stamp('-wal')}"
    return Changes(stamp, () if stamp == cursor else None)
