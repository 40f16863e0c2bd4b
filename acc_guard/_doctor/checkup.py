"""Examining a store, and repairing it stage by stage."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from acc_guard._doctor import duplicates, files, index, orphans, rows, writes
from acc_guard._doctor.ailment import Ailment, curable
from acc_guard._doctor.backup import back_up
from acc_guard._doctor.pages import Found
from acc_guard._doctor.salvage import salvage
from acc_guard._doctor.survey import Survey, files_are_whole, survey
from acc_guard._errors import StoreError
from acc_guard._memory import search
from acc_guard._memory.bank import Bank
from acc_guard._records.verdict import Finding, error
from acc_guard._store.writes import DiskWrites, WriteStore
from acc_guard._workspace.writing import locked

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
        self, bank: Bank, consult: Callable[[], list[Finding]] | None = None, shared: WriteStore | None = None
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
        self._stages: tuple[Callable[[Survey], Iterable[Ailment]], ...] = (
            self._ledger,
            partial(rows.ailments, bank),
            partial(self._if_whole, duplicates.ailments),
            partial(self._if_whole, orphans.ailments),
            partial(self._if_whole, index.ailments),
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

    def _note(self, seen: Survey) -> list[Ailment]:
        ailments = [ailment for stage in (self._files, *self._stages) for ailment in stage(seen)]
        self._result.records = seen.count
        self._result.findings = [
            Finding(each.level, each.code, each.message, self._failures.get(each, each.remedy)) for each, _ in ailments
        ] + self._of_server
        return ailments

    def _cure(self, ailment: Ailment) -> bool:
        if ailment.cure is None:
            return False
        try:
            ailment.cure()
        except (StoreError, OSError) as fault:
            self._failures[ailment.finding] = f"The repair failed ({fault}). Remove the cause, and run it again."
            return False
        self._result.repaired.append(ailment.finding)
        return True

    def _if_whole(self, check: Callable[[Bank, Survey], Iterable[Ailment]], seen: Survey) -> Iterable[Ailment]:
        """With a file missing from the survey, all that points into it would pass for an orphan."""
        return check(self._bank, seen) if seen.is_whole else ()

    def _files(self, seen: Survey) -> Iterator[Ailment]:
        for file, reason in seen.unusable.items():
            remedy = "Give this user access to it, or end the process that holds its lock."
            yield Ailment(error("file_unusable", f"{file} cannot be read: {reason}.", remedy))
        for file, reason in seen.damaged.items():
            does = "saves every record that can still be read"
            yield curable("error", "file_damaged", f"{file} is damaged: {reason}.", does, partial(self._salvage, file))

    def _ledger(self, seen: Survey) -> Iterator[Ailment]:
        yield from writes.ailments(DiskWrites(self._bank.store, timeout=self._seconds), seen.ledger)
        remote: dict[str, str] = {}
        if self._shared and not self._is_behind:
            with suppress(StoreError):  # The check of the server reports one that is away.
                remote = {key: text for prefix in writes.PREFIXES for key, text in self._shared.scan(prefix)}
            yield from writes.ailments(self._shared, remote)
        self._result.writes = sum(key.startswith(writes.WRITE) for key in {*seen.ledger, *remote})

    def _salvage(self, file: Path) -> None:
        self._bank.repository.close()
        self._result.salvaged[file] = salvage(file, self._seconds, is_copy=self._consult is not None)

    def _privacy(self, _: Survey) -> Iterator[Ailment]:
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
