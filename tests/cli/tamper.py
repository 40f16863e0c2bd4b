"""Changing stored rows behind the store's back, as a bad disk or a newer release would."""

import json
import sqlite3
from contextlib import closing


def overwrite(record, text=None):
    name = "episodes" if record["record"] == "episode" else "records"
    text = text or json.dumps(record, separators=(",", ":"))
    with closing(sqlite3.connect(f".acc-guard/{name}/cache.db")) as connection, connection:
        changed = connection.execute("UPDATE Cache SET value = ? WHERE key LIKE ?", (text, f"%/{record['id']}"))
        assert changed.rowcount == 1
