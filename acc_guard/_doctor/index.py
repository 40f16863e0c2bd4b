"""The search index. One that is missing, of another release or merely behind is no fault."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from acc_guard._doctor.ailment import Ailment, curable
from acc_guard._doctor.survey import Survey
from acc_guard._errors import StoreError
from acc_guard._index.collection import WRITE_SECONDS, require_sound
from acc_guard._index.file import IndexFile, Outdated, has_fts5
from acc_guard._memory import search
from acc_guard._memory.bank import Bank
from acc_guard._records.verdict import warning


def ailments(bank: Bank, _: Survey) -> Iterator[Ailment]:
    file = IndexFile(bank.store)
    if not has_fts5():
        remedy = "Use a Python from python.org, uv or conda-forge."
        yield Ailment(warning("fts5_missing", "This Python's SQLite has no FTS5, which searching needs.", remedy))
    elif file.exists():
        try:
            _check_a_copy(file)
            if stale := search.staleness(bank, pending=False):
                message = f"The search index is wrong about {stale:,} of the items, and would stay so."
                yield curable("warning", "index_stale", message, "rebuilds it", partial(search.rebuild, bank))
        except Outdated as error:
            if "another format" not in str(error):
                message = f"{file.path} is damaged."
                yield curable("warning", "index_damaged", message, "rebuilds it", partial(_renew, bank, file))
        except StoreError as error:
            yield Ailment(warning("index_unusable", f"The search index cannot be read: {error}.", "Delete its folder."))


def _renew(bank: Bank, file: IndexFile) -> None:
    file.discard()
    search.rebuild(bank)


def _check_a_copy(file: IndexFile) -> None:
    """Examining must not write to the file."""
    with file.reading(WRITE_SECONDS) as original, closing(sqlite3.connect(":memory:")) as copy:
        original.backup(copy)
        copy.text_factory = bytes.decode
        require_sound(copy)
