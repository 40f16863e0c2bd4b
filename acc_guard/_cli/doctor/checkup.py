"""Finding what is wrong with a store, and repairing it."""

import os
import sqlite3
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from acc_guard._cli.doctor import files, links, records
from acc_guard._cli.doctor import survey as rows
from acc_guard._cli.doctor.files import Found, back_up
from acc_guard._cli.doctor.records import Repair, curable
from acc_guard._cli.doctor.survey import Survey, files_are_whole, salvage, survey
from acc_guard._memory import search
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._records.errors import StoreError
from acc_guard._records.verdict import Finding, error, warning
from acc_guard._store.base import FILES
from acc_guard._store.database import Database
from acc_guard._store.index import WRITE_SECONDS, IndexFile, Outdated, has_fts5, require_sound
from acc_guard._store.shared import outbox
from acc_guard._store.shared.replica import Replica
from acc_guard._store.writes import DiskWrites, WriteStore
from acc_guard._workspace.writing import locked

# The search index. One that is missing, of another release or merely behind is no fault.


def ailments(bank: AgentRecords, _: Survey) -> Iterator[Repair]:
    file = IndexFile(bank.store)
    if not has_fts5():
        remedy = "Use a Python from python.org, uv or conda-forge."
        yield Repair(warning("fts5_missing", "This Python's SQLite has no FTS5, which searching needs.", remedy))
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
            yield Repair(warning("index_unusable", f"The search index cannot be read: {error}.", "Delete its folder."))


def _renew(bank: AgentRecords, file: IndexFile) -> None:
    file.discard()
    search.rebuild(bank)


def _check_a_copy(file: IndexFile) -> None:
    """Examining must not write to the file."""
    with file.reading(WRITE_SECONDS) as original, closing(sqlite3.connect(":memory:")) as copy:
        original.backup(copy)
        copy.text_factory = bytes.decode
        require_sound(copy)


# Examining a store, and repairing it stage by stage.

_FOLDERS = (*files.NAMES, "index", "backups", "owners", "sessions")


@dataclass
class Checkup:
    records: int = 0
    writes: int = 0
    findings: list[Finding] = field(default_factory=list)
    """After a repair, those that remain."""
    repaired: list[Finding] = field(default_factory=list)
    backup: Path | None = None
    salvaged: dict[Path, Found] = field(default_factory=dict)

    @property
    def may_have_lost_a_hold(self) -> bool:
        return any(map(files.is_ledger, self.salvaged)) or any(each.code == "write_damaged" for each in self.repaired)


class Doctor:
    def __init__(
        self, bank: AgentRecords, consult: Callable[[], list[Finding]] | None = None, shared: WriteStore | None = None
    ) -> None:
        """``consult`` brings a shared store's copy and its server in step, and returns what is wrong there.

        ``shared`` is the ledger of writes on that server.
        """
        self._bank, self._consult, self._shared = bank, consult, shared
        self._of_server: list[Finding] = []
        self._seconds = bank.settings.storage.timeout_seconds
        self._result = Checkup()
        self._failures: dict[Finding, str] = {}
        # In the order of repair, after the files: each may leave work for those after it.
        self._stages: tuple[Callable[[Survey], Iterable[Repair]], ...] = (
            self._ledger,
            partial(rows.ailments, bank),
            partial(self._if_whole, links.duplicates_ailments),
            partial(self._if_whole, links.ailments),
            partial(self._if_whole, ailments),
            self._privacy,
        )

    def examine(self) -> Checkup:
        """Changes nothing."""
        self._sync()
        self._note(self._survey())
        return self._result

    def repair(self) -> Checkup:
        """Raises StoreError, having changed nothing, if the backup cannot be made."""
        store, result = self._bank.store, self._result
        with ExitStack() as stack:
            if store.is_dir():
                stack.enter_context(locked(store))  # One repair at a time.
            self._sync()
            seen = self._survey()
            if not any(ailment.cure for ailment in self._note(seen)) or self._is_behind:
                return result
            self._bank.repository.close()
            try:
                result.backup = back_up(store, self._seconds)
            except OSError as fault:
                cause = f"{fault.filename or store}: {fault.strerror or fault}"
                raise StoreError(f"nothing was repaired, since the backup failed: {cause}") from None
            if sum(map(self._cure, list(self._files(seen)))):
                self._sync()
                seen = self._survey()
            for stage in () if self._is_behind else self._stages:
                if sum(map(self._cure, list(stage(seen)))):
                    seen = self._survey()
            if seen.is_whole:
                self._bank.repository.operator.refresh_views()
                search.catch_up(self._bank)
                self._sync()
            self._note(seen)
        return result

    @property
    def _is_behind(self) -> bool:
        """In such a copy, a record whose owner has not arrived would pass for an orphan."""
        return any(finding.code in ("server_away", "server_lost_data") for finding in self._of_server)

    def _sync(self) -> None:
        """A damaged copy is not synced, since that would discard its log, or fill an emptied file unnoticed."""
        self._bank.repository.close()
        if self._consult and files_are_whole(self._bank.store, self._seconds):
            self._of_server = self._consult()

    def _survey(self) -> Survey:
        bank = self._bank
        bank.repository.close()
        return survey(bank.store, None if bank.settings.team_mode else bank.agent, self._seconds)

    def _note(self, seen: Survey) -> list[Repair]:
        ailments = [ailment for stage in (self._files, *self._stages) for ailment in stage(seen)]
        self._result.records = seen.count
        self._result.findings = [
            Finding(each.level, each.code, each.message, self._failures.get(each, each.remedy)) for each, _ in ailments
        ] + self._of_server
        return ailments

    def _cure(self, ailment: Repair) -> bool:
        if ailment.cure is None:
            return False
        try:
            ailment.cure()
        except (StoreError, OSError) as fault:
            self._failures[ailment.finding] = f"The repair failed ({fault}). Remove the cause, and run it again."
            return False
        self._result.repaired.append(ailment.finding)
        return True

    def _if_whole(self, check: Callable[[AgentRecords, Survey], Iterable[Repair]], seen: Survey) -> Iterable[Repair]:
        """With a file missing from the survey, all that points into it would pass for an orphan."""
        return check(self._bank, seen) if seen.is_whole else ()

    def _files(self, seen: Survey) -> Iterator[Repair]:
        for file, reason in seen.unusable.items():
            remedy = "Give this user access to it, or end the process that holds its lock."
            yield Repair(error("file_unusable", f"{file} cannot be read: {reason}.", remedy))
        for file, reason in seen.damaged.items():
            does = "saves every record that can still be read"
            yield curable("error", "file_damaged", f"{file} is damaged: {reason}.", does, partial(self._salvage, file))

    def _ledger(self, seen: Survey) -> Iterator[Repair]:
        yield from records.ailments(DiskWrites(self._bank.store, timeout=self._seconds), seen.ledger)
        remote: dict[str, str] = {}
        if self._shared and not self._is_behind:
            with suppress(StoreError):  # The check of the server reports one that is away.
                remote = {key: text for prefix in records.PREFIXES for key, text in self._shared.scan(prefix)}
            yield from records.ailments(self._shared, remote)
        self._result.writes = sum(key.startswith(records.WRITE) for key in {*seen.ledger, *remote})

    def _salvage(self, file: Path) -> None:
        self._bank.repository.close()
        self._result.salvaged[file] = salvage(file, self._seconds, is_copy=self._consult is not None)

    def _privacy(self, _: Survey) -> Iterator[Repair]:
        """The store may be a folder of the user's, whose mode is theirs. A group is let in on purpose."""
        store = self._bank.store
        for folder in (store / name for name in _FOLDERS):
            if os.name == "posix" and all(map(_admits_everyone, (store, folder))):
                close = partial(folder.chmod, stat.S_IMODE(folder.stat().st_mode) & ~stat.S_IRWXO)
                message = f"Every user of this machine may enter {folder}."
                yield curable("warning", "store_exposed", message, "shuts the others out", close)


def _admits_everyone(folder: Path) -> bool:
    try:
        return bool(folder.stat().st_mode & stat.S_IXOTH)
    except OSError:
        return False


# Whether a shared store's server keeps what it is given.


def findings(replica: Replica) -> list[Finding]:
    """Syncs the copy, and closes it, since reading its files as bytes would end SQLite's locks."""
    with closing(replica):
        return [*_stranded(replica.folder), *_of_server(replica)]


def _of_server(replica: Replica) -> Iterator[Finding]:
    from acc_guard._store.shared.remote import LostDataError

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
    elif (flushing := _setting(replica, "appendfsync")) not in (None, "always"):
        message = (
            f"{replica.server} answers before its file is on the disk (`appendfsync {flushing}`), "
            "so a crash can lose the claim of a write, which may then run twice."
        )
        yield warning("server_loses_claims", message, "Set `appendfsync always`.")


def _setting(replica: Replica, name: str) -> str | None:
    """Return None where CONFIG is forbidden, as on hosted servers. INFO does not tell this setting."""
    remote = replica.remote
    with suppress(StoreError), remote._talking():
        return dict[str, str](remote._client.config_get(name)).get(name)
    return None


def _stranded(copy: Path) -> Iterator[Finding]:
    """A copy belongs to one address, so a server that has moved leaves one behind."""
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
