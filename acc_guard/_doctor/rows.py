"""Rows that cannot be used as they are. The store refuses to change such a one, so this goes to SQLite."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from acc_guard._doctor import files, records
from acc_guard._doctor.ailment import Ailment, curable
from acc_guard._doctor.survey import BadRow, Survey
from acc_guard._errors import StoreError
from acc_guard._failures.redact import printable, redact
from acc_guard._memory.bank import Bank
from acc_guard._patterns import keys, transfer
from acc_guard._records.codec import Json, kind_of

_SAME_ROW = "rowid = ? AND shown(CAST(value AS BLOB)) = ?"
_SHOWN = 120


def ailments(bank: Bank, survey: Survey) -> Iterator[Ailment]:
    for bad in survey.bad_rows:
        data = records.parsed(bad.row.value)
        mended = data and records.mended(bad.row.key, data, records.kind_of(bad.row.key, data) or "")
        message = f"The record {printable(redact(bad.row.key))[:_SHOWN]} {bad.fault.detail}."
        does = "mends it" if mended else "removes it; the backup keeps it"
        yield curable("error", bad.fault.code, message, does, partial(_cure, bank, bad, mended or None))


def _cure(bank: Bank, bad: BadRow, mended: Json | None) -> None:
    row = bad.row
    if row.key.startswith(keys.RULES) and (good := bank.repository.rulebook.in_force()):
        # Mending would drop a damaged condition, and the rule would block nothing.
        mended = good.rules.get(row.key.removeprefix(keys.RULES), mended)
    if mended is None:
        # A writer may have deleted it since, and another record have taken its number.
        _execute(bank, bad, "DELETE FROM Cache WHERE rowid = ? AND shown(CAST(key AS BLOB)) = ?", row.rowid, row.key)
    elif records.fault_of(row.key, mended, kind_of(mended), bad.file_name) is None:
        text = json.dumps(mended, separators=(",", ":"))
        _execute(bank, bad, f"UPDATE Cache SET value = ? WHERE {_SAME_ROW}", text, row.rowid, row.value)
    else:
        transfer.receive(bank.repository.operator, mended, dry_run=False)
        _execute(bank, bad, f"DELETE FROM Cache WHERE {_SAME_ROW}", row.rowid, row.value)


def _execute(bank: Bank, bad: BadRow, statement: str, *values: object) -> None:
    file = files.file_of(bank.store, bad.file_name)
    try:
        with closing(
            sqlite3.connect(file, timeout=bank.settings.storage.timeout_seconds, isolation_level=None)
        ) as connection:
            connection.create_function("shown", 1, lambda data: (data or b"").decode("ascii", "replace"))
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute(statement, values)
    except sqlite3.Error as error:
        raise StoreError(f"{file}: {error}") from None
