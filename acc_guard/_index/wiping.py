"""Taking forgotten items out of the index's file, down to its last byte."""

import os
from collections.abc import Iterable
from pathlib import Path

from acc_guard._index.collection import WRITE_SECONDS, Collection
from acc_guard._index.file import IndexFile, Outdated, has_fts5

_ITS = "WHERE collection = ? AND {0} >= ? AND {0} <= ?"


def wipe(store: Path, names: Iterable[str]) -> None:
    """Remove these sources from every collection. A name that ends in a slash stands for all that begin with it.

    The words of sources that were removed earlier go too. Raises StoreError.
    """
    file = IndexFile(store)
    ranges = [(name, name + "\U0010ffff" * name.endswith("/")) for name in names]
    try:
        if file.exists() and has_fts5():
            _remove(store, file, ranges)
            file.scrub(WRITE_SECONDS)
            return
    except Outdated:
        pass
    if file.exists():
        file.discard()


def _remove(store: Path, file: IndexFile, ranges: list[tuple[str, str]]) -> None:
    with file.writing(WRITE_SECONDS) as connection:
        run, of_source = connection.executemany, _ITS.format("source")
        tables = connection.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %'").fetchall()
        for (table,) in tables:
            collection = table.removeprefix("words_")
            rows = [(collection, *each) for each in ranges]
            if run(f"DELETE FROM sources {_ITS.format('name')}", rows).rowcount > 0:
                run(f'DELETE FROM "{table}" WHERE rowid IN (SELECT id FROM entries {of_source})', rows)
                run(f"DELETE FROM entries {of_source}", rows)
                run(f"DELETE FROM vectors {of_source}", rows)
                # The next search then compares the collection with the store, and adds a fact that was only reworded.
                connection.execute("DELETE FROM marks WHERE collection = ?", (collection,))
                Collection(store, collection).set_marks(connection, {Collection.REMOVALS: os.urandom(8).hex()})
            # Until this, FTS5 has only noted that an entry is gone.
            connection.execute(f'INSERT INTO "{table}" ("{table}") VALUES (?)', ("optimize",))
