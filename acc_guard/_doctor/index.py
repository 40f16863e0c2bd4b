"""The search index. One that is missing, of another release or merely behind is no fault: the next search sees to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from acc_guard._doctor.ailment import Ailment, curable
from acc_guard._doctor.survey import Survey
from acc_guard._errors import StoreError
from acc_guard._index.collection import WRITE_SECONDS, Collection, checked
from acc_guard._index.file import Outdated, has_fts5
from acc_guard._memory import search
from acc_guard._memory.bank import Bank
from acc_guard._memory.search import following
from acc_guard._records.codec import digest
from acc_guard._records.verdict import warning


def ailments(bank: Bank, _: Survey) -> Iterator[Ailment]:
    collection = Collection(bank.store, f"memory_{digest(bank.agent)}", stemmed=True)
    if not has_fts5():
        remedy = "Use a Python from python.org, uv or conda-forge."
        yield Ailment(warning("fts5_missing", "This Python's SQLite has no FTS5, which searching needs.", remedy))
    elif collection.file.exists():
        try:
            if stale := _overlooked(bank, collection, _marks_if_sound(collection)):
                message = f"The search index is wrong about {stale:,} of the items, and would stay so."
                yield curable("warning", "index_stale", message, "rebuilds it", partial(search.rebuild, bank))
        except Outdated as error:
            if "another format" not in str(error):
                message = f"{collection.file.path} is damaged."
                yield curable("warning", "index_damaged", message, "rebuilds it", partial(_renew, bank, collection))
        except StoreError as error:
            yield Ailment(warning("index_unusable", f"The search index cannot be read: {error}.", "Delete its folder."))


def _renew(bank: Bank, collection: Collection) -> None:
    collection.file.discard()
    search.rebuild(bank)


def _marks_if_sound(collection: Collection) -> dict[str, str]:
    """On a copy, since FTS5's own check is a write."""
    with collection.file.reading(WRITE_SECONDS) as original, closing(sqlite3.connect(":memory:")) as copy:
        original.backup(copy)
        copy.text_factory = bytes.decode
        if copy.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise sqlite3.DatabaseError("the file is damaged")
        for data, crc in copy.execute("SELECT data, crc FROM entries"):
            checked(data, crc)
        for (table,) in copy.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %'").fetchall():
            copy.execute(f'INSERT INTO "{table}" ("{table}") VALUES (?)', ("integrity-check",))
        return dict(collection.marks(copy))


def _overlooked(bank: Bank, collection: Collection, marks: dict[str, str]) -> int:
    """The items that the index has wrong, without those that the store's feed has yet to tell it of."""
    cursors = {name.partition(" ")[0]: cursor for name, cursor in marks.items()}
    stores = {"episodes": bank.ledger.history, "records": bank.ledger.records}
    if any(store.changes(cursors.get(name, "")).keys is None for name, store in stores.items()):
        return 0
    known = collection.versions()
    wrong = {one[0].id for one in following.wanted(bank) if known.pop(one[0].id, None) != following.version_of(*one)}
    pending = [store.changes(cursors.get(name, "")).keys for name, store in stores.items()]
    if None in pending:
        return 0
    return len((wrong | known.keys()) - {key.rpartition("/")[2] for keys in pending for key in keys or ()})
