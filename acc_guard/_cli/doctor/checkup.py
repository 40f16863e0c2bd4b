"""Examines a store and repairs it stage by stage, after a backup. It also checks the index and a shared server."""

import os
import sqlite3
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from acc_guard._cli.doctor import links
from acc_guard._cli.doctor.ledger import PREFIXES, ledger_repairs
from acc_guard._cli.doctor.records import WRITE, Repair, fixable
from acc_guard._cli.doctor.survey import Survey, row_repairs, salvage, survey_of
from acc_guard._memory import search
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.search_index import staleness
from acc_guard._records.errors import StoreError
from acc_guard._records.verdict import Finding, error, warning
from acc_guard._store import last_good
from acc_guard._store.base import FILES
from acc_guard._store.database import TASKS, Database
from acc_guard._store.index import WRITE_SECONDS, IndexFile, Outdated, has_fts5, require_sound
from acc_guard._store.locks import locked
from acc_guard._store.raw_files import NAMES, back_up, is_ledger
from acc_guard._store.salvage import Found
from acc_guard._store.shared import outbox
from acc_guard._store.shared.remote import LostDataError
from acc_guard._store.shared.replica import Replica
from acc_guard._store.shared.writes import SharedWrites
from acc_guard._store.writes import DiskWrites
from acc_guard.integrations._hooks import SESSIONS

_FOLDERS = (*NAMES, "index", "backups", "owners", TASKS, SESSIONS, last_good.FOLDER)


@dataclass
class Checkup:
    records: int = 0
    writes: int = 0
    findings: list[Finding] = field(default_factory=list)
    """What is wrong, or after a repair, what remains wrong."""
    repaired: list[Finding] = field(default_factory=list)
    backup: Path | None = None
    salvaged: dict[Path, Found] = field(default_factory=dict)

    @property
    def may_have_lost_a_hold(self) -> bool:
        return any(map(is_ledger, self.salvaged)) or any(each.code == "write_damaged" for each in self.repaired)


class Doctor:
    def __init__(self, memory: AgentRecords, replica: Replica | None) -> None:
        self._memory, self._replica = memory, replica
        self._server_findings: list[Finding] = []
        self._seconds = memory.settings.storage.timeout_seconds
        self._result = Checkup()
        self._failures: dict[Finding, str] = {}
        # In the order of repair, after the files: each may leave work for those after it.
        self._stages: tuple[Callable[[Survey], Iterable[Repair]], ...] = (
            self._ledger,
            partial(row_repairs, memory),
            partial(self._if_whole, links.duplicate_repairs),
            partial(self._if_whole, links.orphan_repairs),
            partial(self._if_whole, _index_repairs),
            self._privacy,
        )

    def examine(self) -> Checkup:
        """Return what is wrong, and change nothing."""
        self._sync()
        self._diagnose(self._survey())
        return self._result

    def repair(self) -> Checkup:
        """Repair what can be repaired. Raises StoreError, having changed nothing, if the backup cannot be made."""
        store, result = self._memory.store, self._result
        with ExitStack() as stack:
            if store.is_dir():
                stack.enter_context(locked(store, store))  # One repair at a time.
            self._sync()
            survey = self._survey()
            if not any(repair.action for repair in self._diagnose(survey)) or self._is_behind:
                return result
            self._memory.repository.close()
            try:
                result.backup = back_up(store, self._seconds)
            except OSError as fault:
                cause = f"{fault.filename or store}: {fault.strerror or fault}"
                raise StoreError(f"nothing was repaired, since the backup failed: {cause}") from None
            if sum(map(self._apply, list(self._files(survey)))):
                self._sync()
                survey = self._survey()
            for stage in () if self._is_behind else self._stages:
                if sum(map(self._apply, list(stage(survey)))):
                    survey = self._survey()
            if survey.is_whole:
                self._memory.repository.operator.refresh_views()
                search.catch_up(self._memory)
                self._sync()
            self._diagnose(survey)
        return result

    @property
    def _is_behind(self) -> bool:
        """Whether the copy may lack records, so that one whose owner has not arrived would pass for an orphan."""
        return any(finding.code in ("server_away", "server_lost_data") for finding in self._server_findings)

    def _sync(self) -> None:
        """Sync the copy unless it is damaged: syncing would discard its log, or fill an emptied file unnoticed."""
        if self._replica and self._survey(files_only=True).is_whole:
            with closing(self._replica):  # Its files are then read as bytes.
                self._server_findings = [*_stranded(self._replica.folder), *_server_findings(self._replica)]

    def _survey(self, *, files_only: bool = False) -> Survey:
        self._memory.repository.close()
        agent = None if self._memory.settings.team_mode else self._memory.agent
        return survey_of(self._memory.store, agent, self._seconds, files_only=files_only)

    def _diagnose(self, survey: Survey) -> list[Repair]:
        repairs = [repair for stage in (self._files, *self._stages) for repair in stage(survey)]
        self._result.records = survey.count
        self._result.findings = [
            Finding(each.level, each.code, each.message, self._failures.get(each, each.remedy)) for each, _ in repairs
        ] + self._server_findings
        return repairs

    def _apply(self, repair: Repair) -> bool:
        if repair.action is None:
            return False
        try:
            repair.action()
        except (StoreError, OSError) as fault:
            self._failures[repair.finding] = f"The repair failed ({fault}). Remove the cause, and run it again."
            return False
        self._result.repaired.append(repair.finding)
        return True

    def _if_whole(self, check: Callable[[AgentRecords, Survey], Iterable[Repair]], survey: Survey) -> Iterable[Repair]:
        """Run a check only if every file was read. Otherwise all that points into one would pass for an orphan."""
        return check(self._memory, survey) if survey.is_whole else ()

    def _files(self, survey: Survey) -> Iterator[Repair]:
        for file, reason in survey.unusable.items():
            remedy = "Give this user access to it, or end the process that holds its lock."
            yield Repair(error("file_unusable", f"{file} cannot be read: {reason}.", remedy))
        for file, reason in survey.damaged.items():
            does = "saves every record that can still be read"
            yield fixable("error", "file_damaged", f"{file} is damaged: {reason}.", does, partial(self._salvage, file))

    def _ledger(self, survey: Survey) -> Iterator[Repair]:
        yield from ledger_repairs(DiskWrites(self._memory.store, timeout=self._seconds), survey.ledger)
        remote: dict[str, str] = {}
        if self._replica and not self._is_behind:
            shared = SharedWrites(self._memory.store, self._replica.server, timeout=self._seconds)
            with suppress(StoreError):  # The check of the server reports one that is away.
                remote = {key: text for prefix in PREFIXES for key, text in shared.scan(prefix)}
            yield from ledger_repairs(shared, remote)
        self._result.writes = sum(key.startswith(WRITE) for key in {*survey.ledger, *remote})

    def _salvage(self, file: Path) -> None:
        self._memory.repository.close()
        self._result.salvaged[file] = salvage(file, self._seconds, is_copy=self._replica is not None)

    def _privacy(self, _: Survey) -> Iterator[Repair]:
        """Find our folders that every user may enter. The store's own mode, and a group's access, are the user's."""
        store = self._memory.store
        for folder in (store / name for name in _FOLDERS):
            if os.name == "posix" and all(map(_admits_everyone, (store, folder))):
                close = partial(folder.chmod, stat.S_IMODE(folder.stat().st_mode) & ~stat.S_IRWXO)
                message = f"Every user of this machine may enter {folder}."
                yield fixable("warning", "store_exposed", message, "shuts the others out", close)


def _admits_everyone(folder: Path) -> bool:
    try:
        return bool(folder.stat().st_mode & stat.S_IXOTH)
    except OSError:
        return False


# A search index that is missing, of another release or merely behind is no fault.


def _index_repairs(memory: AgentRecords, _: Survey) -> Iterator[Repair]:
    file = IndexFile(memory.store)
    if not has_fts5():
        remedy = "Use a Python from python.org, uv or conda-forge."
        yield Repair(warning("fts5_missing", "This Python's SQLite has no FTS5, which searching needs.", remedy))
    elif file.exists():
        try:
            _check_a_copy(file)
            if stale := staleness(memory, pending=False):
                message = f"The search index is wrong about {stale:,} of the items, and would stay so."
                yield fixable("warning", "index_stale", message, "rebuilds it", partial(search.rebuild, memory))
        except Outdated as error:
            if "another format" not in str(error):
                message = f"{file.path} is damaged."
                yield fixable("warning", "index_damaged", message, "rebuilds it", partial(_rebuild_index, memory, file))
        except StoreError as error:
            yield Repair(warning("index_unusable", f"The search index cannot be read: {error}.", "Delete its folder."))


def _rebuild_index(memory: AgentRecords, file: IndexFile) -> None:
    file.discard()
    search.rebuild(memory)


def _check_a_copy(file: IndexFile) -> None:
    """Check a copy of the index in memory, since the check writes, and examining must change nothing."""
    with file.reading(WRITE_SECONDS) as original, closing(sqlite3.connect(":memory:")) as copy:
        original.backup(copy)
        copy.text_factory = bytes.decode
        require_sound(copy)


# Whether a shared store's server keeps what it is given.


def _server_findings(replica: Replica) -> Iterator[Finding]:
    """Sync the copy, and yield what is wrong with its server."""
    try:
        replica.probe()
        replica.sync(afresh=True)  # A record that is damaged only here is then whole again, and needs no repair.
    except LostDataError:
        message = f"{replica.server} has lost data. {_waiting_in(replica.folder):,} records wait on this machine."
        yield error("server_lost_data", message, "Run `acc-guard restore` on a machine that was in use until then.")
        return
    except StoreError as fault:
        if str(fault).startswith(str(replica.folder)):
            return  # The copy's own fault, which the check of its files reports.
        message = f"{fault}. {_waiting_in(replica.folder):,} records wait on this machine."
        remedy = "Raise its `maxmemory`" if "maxmemory" in str(fault) else "Start the server, or mend the password"
        if "`replicas=" in str(fault):
            remedy = "Start its replicas, or give the URL a lower `?replicas=N`"
        yield error("server_away", message, f"{remedy}. They are then sent by themselves.")
        return
    try:
        info = replica.remote.info()
    except StoreError as fault:
        yield warning("server_unchecked", f"Its settings cannot be read: {fault}.", "Let this user run INFO.")
        return
    # Our keys have no expiry, so the volatile policies leave them alone.
    if (policy := str(info.get("maxmemory_policy"))).startswith("allkeys"):
        when = "it is full" if info.get("maxmemory") else "it is given a `maxmemory` and is full"
        message = f"{replica.server} evicts keys when {when} ({policy}), and one key holds all the records."
        yield warning("server_evicts", message, "Set `maxmemory-policy noeviction`.")
    if not info.get("aof_enabled"):
        message = (
            f"{replica.server} keeps no append-only file, so a crash loses all since its last snapshot, if any. "
            "A write whose claim is lost may run twice."
        )
        yield warning("server_forgets", message, "Set `appendonly yes` and `appendfsync always`.")
    elif (flushing := replica.remote.setting("appendfsync")) not in (None, "always"):
        message = (
            f"{replica.server} answers before its file is on the disk (`appendfsync {flushing}`), "
            "so a crash can lose the claim of a write, which may then run twice."
        )
        yield warning("server_loses_claims", message, "Set `appendfsync always`.")


def _stranded(copy: Path) -> Iterator[Finding]:
    """Find copies with unsent records. A copy belongs to one address, so a server that moves leaves one behind."""
    for other in sorted(set(copy.parent.glob("shared-*")) - {copy}):
        if waiting := _waiting_in(other):
            remedy = f"If that was this server, stop the agents and move it in place of {copy.name}. Else delete it."
            yield warning("copy_stranded", f"{waiting:,} records in {other} wait for another address.", remedy)


def _waiting_in(copy: Path) -> int:
    waiting = 0
    for name in FILES:
        with suppress(OSError, sqlite3.Error), closing(Database(copy, name)) as file:
            waiting += sum(count for (count,) in file.select(outbox.WAITING))
    return waiting
