"""Surveys what a store's files hold, from copies in memory, and repairs the rows and files that cannot be used."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from acc_guard._cli.doctor import records
from acc_guard._cli.doctor.ledger import rebuilt
from acc_guard._cli.doctor.records import Repair, fixable
from acc_guard._failures.redact import printable, redact
from acc_guard._memory import tables, transfer
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._records.codec import Json, kind_of, parsed, text_of
from acc_guard._store import raw_files
from acc_guard._store.disk import DiskStore, Transaction
from acc_guard._store.raw_files import ROWS, Row, Unsound, is_ledger, rows_in
from acc_guard._store.salvage import Found, salvage_ledger, salvage_records

_SHOWN = 120
_OF_ONE_AGENT = ("episode", "fact", "trace", "growth")


class BadRow(NamedTuple):
    file_name: str
    row: Row
    fault: records.Fault


@dataclass
class Survey:
    count: int = 0
    """The number of records, without the bookkeeping."""
    keys: set[str] = field(default_factory=set)
    """Every key, even of a record that cannot be read, since what points to such a record is no orphan."""
    sound: defaultdict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    """The sound records in this release's format, by kind."""
    markers: dict[str, Json] = field(default_factory=dict)
    bad_rows: list[BadRow] = field(default_factory=list)
    ledger: dict[str, object] = field(default_factory=dict)
    """The rows of the ledger of writes, by key."""
    damaged: dict[Path, str] = field(default_factory=dict)
    unusable: dict[Path, str] = field(default_factory=dict)
    """The files that could not be read at all, each with its reason."""

    @property
    def is_whole(self) -> bool:
        return not (self.damaged or self.unusable)


def survey_of(store: Path, agent: str | None, seconds: float, *, files_only: bool = False) -> Survey:
    """Check the form of every row. Of the agents' own records, keep only those of ``agent``, or all for None."""
    result = Survey()
    for name in raw_files.NAMES:
        try:
            rows = rows_in(file := raw_files.file_of(store, name), seconds)
        except FileNotFoundError:
            continue
        except OSError as error:
            result.unusable[file] = error.strerror or str(error)
        except Unsound as error:
            result.damaged[file] = str(error)
        else:
            if is_ledger(file):
                result.ledger = {row.key: row.value for row in rows}
            elif not files_only:
                for row in rows:
                    _check_row(result, name, row, agent)
    return result


def _check_row(result: Survey, name: str, row: Row, agent: str | None) -> None:
    result.keys.add(row.key)
    result.count += not row.key.startswith(tables.LOCAL)
    if (data := parsed(row.value)) is None:
        result.bad_rows.append(BadRow(name, row, records.Fault("record_unreadable", "is not a JSON object")))
    elif (kind := records.kind_to_check(row.key, data)) is None:
        if row.key.startswith(tables.NOTE_MARKERS):
            result.markers[row.key] = data
    elif fault := records.fault_of(row.key, data, kind, name):
        result.bad_rows.append(BadRow(name, row, fault))
    elif kind not in _OF_ONE_AGENT or agent in (None, data.get("agent")):
        result.sound[kind].append(data)


def salvage(file: Path, seconds: float, *, is_copy: bool = False) -> Found:
    """Replace a damaged file by one with all that can still be read."""
    if is_ledger(file):
        return salvage_ledger(file, seconds, rebuilt)
    return salvage_records(file, seconds, key_of=transfer.key_of, is_copy=is_copy)


def row_repairs(memory: AgentRecords, survey: Survey) -> Iterator[Repair]:
    for bad in survey.bad_rows:
        data = parsed(bad.row.value)
        mended = data and records.mended(bad.row.key, data, records.kind_to_check(bad.row.key, data) or "")
        message = f"The record {printable(redact(bad.row.key))[:_SHOWN]} {bad.fault.detail}."
        does = "mends it" if mended else "removes it; the backup keeps it"
        yield fixable("error", bad.fault.code, message, does, partial(_repair_row, memory, bad, mended or None))


def _repair_row(memory: AgentRecords, bad: BadRow, mended: Json | None) -> None:
    row = bad.row
    if row.key.startswith(tables.RULES) and (good := memory.repository.rule_table.in_force()):
        # Mending would drop a damaged condition, and the rule would block nothing.
        mended = good.rules.get(row.key.removeprefix(tables.RULES), mended)
    if mended and records.fault_of(row.key, mended, kind_of(mended), bad.file_name):
        transfer.receive(memory.repository.operator, mended, dry_run=False)  # It belongs under another key.
        mended = None

    def replace(file: Transaction) -> None:
        """Change the row by its number, since its key may be damaged too, unless a writer has changed it since."""
        if file.sql(f"{ROWS} WHERE rowid = ?", row.rowid) != [row]:
            return
        if mended:
            file.sql("UPDATE Cache SET value = ? WHERE rowid = ?", text_of(mended), row.rowid)
        else:
            file.sql("DELETE FROM Cache WHERE rowid = ?", row.rowid)

    with closing(DiskStore(memory.store, bad.file_name, timeout=memory.settings.storage.timeout_seconds)) as store:
        store.transact(replace)
