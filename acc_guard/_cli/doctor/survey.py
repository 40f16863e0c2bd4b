"""What a store's files hold, read from copies in memory."""

import json
import os
import shutil
import sqlite3
import stat
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from acc_guard._cli.doctor import files, records
from acc_guard._cli.doctor.files import Image, Row, Unsound, back_up, image_of, rows_of
from acc_guard._cli.doctor.records import Repair, curable
from acc_guard._failures.redact import printable, redact
from acc_guard._memory import tables, transfer
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._records.codec import Json, kind_of
from acc_guard._records.errors import StoreError
from acc_guard._store.database import DAMAGE_MARK
from acc_guard._store.disk import DiskStore
from acc_guard._store.merging import parsed, change_time
from acc_guard._store.shared import outbox
from acc_guard._store.writes import FILE, DiskWrites

# What a store's files hold, read from copies in memory.

_OF_ONE_AGENT = ("episode", "fact", "trace", "growth")


class BadRow(NamedTuple):
    file_name: str
    row: Row
    fault: records.Fault


@dataclass
class Survey:
    count: int = 0
    """Of the records, without the bookkeeping."""
    keys: set[str] = field(default_factory=set)
    """Also of those that cannot be read, since what points to one of them is no orphan."""
    sound: defaultdict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    """By kind, in this release's format."""
    markers: dict[str, Json] = field(default_factory=dict)
    bad_rows: list[BadRow] = field(default_factory=list)
    ledger: dict[str, object] = field(default_factory=dict)
    """The rows of the ledger of writes, by key."""
    damaged: dict[Path, str] = field(default_factory=dict)
    unusable: dict[Path, str] = field(default_factory=dict)
    """Files that could not be read at all. Each has its reason."""

    @property
    def is_whole(self) -> bool:
        return not (self.damaged or self.unusable)


def survey(store: Path, agent: str | None, seconds: float) -> Survey:
    """Every row's form is checked. Of the agents' own records only ``agent``'s are kept, or all for None."""
    result = Survey()
    for name, row in _rows(result, store, seconds):
        _take(result, name, row, agent)
    return result


def files_are_whole(store: Path, seconds: float) -> bool:
    """What a survey would say, without the cost of checking each record."""
    result = Survey()
    for _ in _rows(result, store, seconds):
        pass
    return result.is_whole


def _rows(result: Survey, store: Path, seconds: float) -> Iterator[tuple[str, Row]]:
    """The ledger's rows are noted in ``result``, and so is the reason why a file gives none."""
    for name in files.NAMES:
        file = files.file_of(store, name)
        try:
            rows = rows_of(image_of(files.snapshot(file, seconds)), is_ledger=files.is_ledger(file))
        except FileNotFoundError:
            continue
        except OSError as error:
            result.unusable[file] = error.strerror or str(error)
        except Unsound as error:
            result.damaged[file] = str(error)
        else:
            if files.is_ledger(file):
                result.ledger = {row.key: row.value for row in rows}
            else:
                yield from ((name, row) for row in rows)


def _take(result: Survey, name: str, row: Row, agent: str | None) -> None:
    result.keys.add(row.key)
    result.count += not row.key.startswith(tables.LOCAL)
    if (data := records.parsed(row.value)) is None:
        result.bad_rows.append(BadRow(name, row, records.Fault("record_unreadable", "is not a JSON object")))
    elif (kind := records.kind_of(row.key, data)) is None:
        if row.key.startswith(tables.NOTE_MARKERS):
            result.markers[row.key] = data
    elif fault := records.fault_of(row.key, data, kind, name):
        result.bad_rows.append(BadRow(name, row, fault))
    elif kind not in _OF_ONE_AGENT or agent in (None, data.get("agent")):
        result.sound[kind].append(data)


# Putting a new file, with all that can still be read, in the place of a damaged one.

_INSERT = "INSERT INTO Cache (key, raw, store_time, access_time, mode, value) VALUES (?, 1, ?3, ?3, 1, ?2)"
_LINGER_SECONDS = 0.25


def salvage(file: Path, seconds: float, *, is_copy: bool = False) -> files.Found:
    """Writers wait meanwhile, and then go on in the new file. Killed at any point, it leaves one file or the other."""
    scratch = file.with_name("salvage.tmp")
    with files.frozen(file, seconds) as (snapshot, old):
        image = image_of(snapshot)
        find, fill = (files.find_writes, _with_writes) if files.is_ledger(file) else (files.find, _with_records)
        found = find(image)
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            new = fill(scratch, found)
            if is_copy and not files.is_ledger(file):
                _add_outbox(new, found)
            _copy_access(os.fstat(old.fileno()), new)
            _fold_log(image, old)
            if sys.platform == "win32":
                old.close()
            # SQLite finds these by name, and would apply the old file's log to the new one.
            for suffix in ("-wal", "-shm", "-journal"):
                files.beside(file, suffix).unlink(missing_ok=True)
            new.replace(file)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        # A writer that has just seen the old file in place must still find it locked, and so look again.
        time.sleep(_LINGER_SECONDS)
    return found


def salvage_copy(folder: Path, seconds: float) -> None:
    """Back up and replace the damaged files of a shared store's copy. Its replica runs this as a process of its own.

    The ledger is left to a person, since it may hold writes that no server knows.
    """
    if damaged := [file for file in survey(folder, None, seconds).damaged if not files.is_ledger(file)]:
        back_up(folder, seconds)
    for file in damaged:
        salvage(file, seconds, is_copy=True)
    (folder / DAMAGE_MARK).unlink(missing_ok=True)


def _with_records(scratch: Path, found: files.Found) -> Path:
    with closing(DiskStore(scratch, "new", timeout=0, on_damage=lambda _: None)) as store:
        store.update(tables.LOCAL + "doctor", lambda _: None)  # Makes the tables.
    rows = ((key, found.records[key], time.time()) for key in sorted(found.records))
    return _filled(files.file_of(scratch, "new"), _INSERT, rows)


def _add_outbox(new: Path, found: files.Found) -> None:
    """Make a shared store's copy fetch everything again, and send only those changes that were read whole."""
    place = {row[0]: row[1] for row in found.outbox if len(row) == 2 and row[0] in outbox.Place._fields and row[1]}
    # A record that is missing was deleted only if the file tells all that it held.
    unsent = [
        (key, base)
        for key, base, _ in (row for row in found.outbox if len(row) == 3)
        if key not in found.doubtful and (key in found.records or found.is_counted)
        if _is_change(base, found.records.get(key))
    ]
    # Without its token, the server could not tell whether it has had the batch.
    sending = [row[:3] for row in found.outbox if len(row) == 4 and "token" in place and _is_change(*row[1:3])]
    with suppress(sqlite3.Error), closing(sqlite3.connect(new)) as connection, connection:
        outbox.set_up(connection)
    _filled(new, "INSERT OR IGNORE INTO Unsent VALUES (?, ?, 0)", unsent)
    _filled(new, "INSERT OR IGNORE INTO Sending VALUES (?, ?, ?, 0)", map(tuple, sending))
    _filled(new, "INSERT OR REPLACE INTO Sharing VALUES (?, ?)", (place | {"stale": "yes"}).items())
    deleted = (tuple(row) for row in found.outbox if len(row) == 2 and "/" in row[0])
    _filled(new, "INSERT OR IGNORE INTO Deleted VALUES (?, ?)", deleted)


def _is_change(base: str | None, mine: str | None) -> bool:
    """A damaged file can yield a version of a record that is older than its base."""
    old, own = parsed(base), parsed(mine)
    if (base is None) != (old is None) or (mine is None) != (own is None):
        return False
    return not (old and own) or change_time(own) >= change_time(old)


def _with_writes(scratch: Path, found: files.Found) -> Path:
    with closing(DiskWrites(scratch, timeout=0)) as store:
        store.transact(lambda _: None)  # Makes the table.
    entries = records.rebuilt(found.records, found.lost)
    rows = ((key, json.dumps(data, separators=(",", ":")), expires) for key, (data, expires) in entries.items())
    return _filled(files.file_of(scratch, FILE), "INSERT INTO Ledger VALUES (?, ?, ?)", rows)


def _filled(new: Path, insert: str, rows: Iterable[tuple[object, ...]]) -> Path:
    try:
        with closing(sqlite3.connect(new)) as connection:
            connection.execute("PRAGMA synchronous = FULL")
            with connection:
                connection.executemany(insert, rows)
            # Closing would do it too, but says nothing when the disk is full.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise StoreError(f"{new}: {error}") from None
    return new


def _copy_access(like: os.stat_result, new: Path) -> None:
    with suppress(OSError, AttributeError):  # Root may be repairing another user's store.
        os.chown(new, like.st_uid, like.st_gid)
    new.chmod(stat.S_IMODE(like.st_mode))


def _fold_log(image: Image, old: BinaryIO) -> None:
    """So that the old file is whole without its log, if we are killed before it is replaced."""
    size = image.page_size
    for number in sorted(image.logged):
        old.seek((number - 1) * size)
        old.write(image.data[(number - 1) * size : number * size])
    if image.logged:
        old.truncate(len(image.data))
        old.flush()
        os.fsync(old.fileno())


# Rows that cannot be used as they are. The store refuses to change such a one, so this goes to SQLite.

_SAME_ROW = "rowid = ? AND shown(CAST(value AS BLOB)) = ?"
_SHOWN = 120


def ailments(bank: AgentRecords, survey: Survey) -> Iterator[Repair]:
    for bad in survey.bad_rows:
        data = records.parsed(bad.row.value)
        mended = data and records.mended(bad.row.key, data, records.kind_of(bad.row.key, data) or "")
        message = f"The record {printable(redact(bad.row.key))[:_SHOWN]} {bad.fault.detail}."
        does = "mends it" if mended else "removes it; the backup keeps it"
        yield curable("error", bad.fault.code, message, does, partial(_cure, bank, bad, mended or None))


def _cure(bank: AgentRecords, bad: BadRow, mended: Json | None) -> None:
    row = bad.row
    if row.key.startswith(tables.RULES) and (good := bank.repository.rulebook.in_force()):
        # Mending would drop a damaged condition, and the rule would block nothing.
        mended = good.rules.get(row.key.removeprefix(tables.RULES), mended)
    if mended is None:
        # A writer may have deleted it since, and another record have taken its number.
        _execute(bank, bad, "DELETE FROM Cache WHERE rowid = ? AND shown(CAST(key AS BLOB)) = ?", row.rowid, row.key)
    elif records.fault_of(row.key, mended, kind_of(mended), bad.file_name) is None:
        text = json.dumps(mended, separators=(",", ":"))
        _execute(bank, bad, f"UPDATE Cache SET value = ? WHERE {_SAME_ROW}", text, row.rowid, row.value)
    else:
        transfer.receive(bank.repository.operator, mended, dry_run=False)
        _execute(bank, bad, f"DELETE FROM Cache WHERE {_SAME_ROW}", row.rowid, row.value)


def _execute(bank: AgentRecords, bad: BadRow, statement: str, *values: object) -> None:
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
