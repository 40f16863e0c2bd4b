"""diskcache, set up as a system of record.

Its defaults suit a cache: it evicts, pickles, and keeps large values in side files that a crash can lose.
"""

import os
import sqlite3
from typing import Any

from diskcache import Cache, Disk
from diskcache.core import MODE_RAW


class StrictDisk(Disk):  # type: ignore[misc]  # diskcache has no types
    """Text keys and inline text values only. It never unpickles (CVE-2025-69872) or touches a side file."""

    def put(self, key: str) -> tuple[str, bool]:
        return key, True

    def get(self, key: Any, raw: bool) -> str:
        return _text(key, raw)

    def store(self, value: str, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> str:
        return _text(value, mode == MODE_RAW)

    def remove(self, file_path: str) -> None:
        pass


def _text(value: Any, raw: bool) -> str:
    if not raw or not isinstance(value, str):
        raise sqlite3.DataError("a row does not hold text")
    return value


class RecordCache(Cache):  # type: ignore[misc]  # diskcache has no types
    """A Cache on a connection that its owner opens, locks and closes.

    diskcache opens one for each thread, and a fork while any of them is open loses the child's writes.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        # It only has to exist: nothing is written there. The real one stays out, since diskcache expands "$" in it.
        super().__init__(
            os.sep,
            disk=StrictDisk,
            eviction_policy="none",
            cull_limit=0,
            sqlite_synchronous=1,
            sqlite_mmap_size=0,
            sqlite_cache_size=512,  # Pages, so 2 MB. Up to diskcache's 32 MB, a process grows with each episode.
        )

    def is_on(self, connection: sqlite3.Connection) -> bool:
        return connection is self._connection

    @property
    def _con(self) -> sqlite3.Connection:
        return self._connection

    def _sql_retry(self, statement: str, values: tuple[object, ...] = ()) -> sqlite3.Cursor:
        """Run a statement while opening. The owner does the waiting: diskcache would wait 60 s for each.

        Settings in the file are not read, since they become pragmas and attributes. Nor are they written again,
        which would alter a file before its damage has shown.
        """
        if statement == "SELECT key, value FROM Settings":
            statement += " LIMIT 0"
        return self._connection.execute(statement.replace("INSERT OR REPLACE", "INSERT OR IGNORE"), values)

    def reset(self, key: str, value: Any = None, update: bool = True) -> Any:
        """Apply a setting while opening, again without the wait or a needless write."""
        pragma = f"PRAGMA {key.removeprefix('sqlite_')}"
        if key.startswith("sqlite_") and self._sql(pragma).fetchall() != [(value,)]:
            self._sql(f"{pragma} = {value}").fetchall()
        setattr(self, key, value)
        return value

    def close(self) -> None:
        pass
