"""The workspace and the store that a command works on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from acc_guard._cli.streams import tell
from acc_guard._cli.wording import FIRST_FAILURE
from acc_guard._config.places import locate
from acc_guard._config.settings import load_settings
from acc_guard._memory.opening import open_for_commands, open_for_intake, replica_at
from acc_guard._records.episode import Episode
from acc_guard._records.errors import ConfigError, StoreError
from acc_guard._records.fact import Fact

if TYPE_CHECKING:
    from acc_guard._healing.writes.ledger import Ledger
    from acc_guard._memory.agent_records import AgentRecords


class Context:
    def __init__(self, store: str | None, workspace: str | None, agent: str | None, scope: str | None = None) -> None:
        self.places = places = locate(store, workspace, agent)
        if workspace is not None and not places.workspace.is_dir():
            raise ConfigError(f"--workspace: {places.workspace}: no such folder")
        if os.path.isfile(places.store):  # noqa: PTH113  # Path.is_file raises for a folder that we may not search.
            raise StoreError(f"{places.store}: a store is a folder, and this is a file")
        settings = load_settings(places.workspace, places.name, None)
        self.agent = None if settings.team_mode and not places.named else places.agent
        """Whose episodes are shown. None, for those of all, only with ``team_mode`` and no agent named."""
        self._warned: set[str] = set()
        self.replica = replica_at(places, settings)
        repository = open_for_commands(places, settings, self.damaged, follows=False)
        self.repository = repository if scope is None else repository.within(scope)

    @contextmanager
    def in_step(self, command: object, arguments: object) -> Iterator[None]:
        """A command's module may say that it ``needs_server``, ``takes_in_files`` or ``is_offline``."""
        if self.replica is None or getattr(command, "is_offline", False):
            yield
            return
        from acc_guard._cli import sharing

        takes_in_files = getattr(command, "takes_in_files", lambda _: False)(arguments)
        needs_server = getattr(command, "needs_server", False)
        is_there = sharing.fetch(self.replica, reads=needs_server, writes=takes_in_files)
        if takes_in_files:
            repository, scope = (
                open_for_intake(self.places, self.repository.settings, self.damaged),
                self.repository.scope,
            )
            self.repository.close()
            self.repository = repository if scope is None else repository.within(scope)
        waiting = self.replica.waiting
        try:
            yield
        finally:
            sharing.send(self.replica, is_there=is_there, waiting_before=waiting)

    @cached_property
    def bank(self) -> "AgentRecords":
        from acc_guard._memory.agent_records import AgentRecords

        return AgentRecords.at(self.repository, self.places)

    @cached_property
    def memory(self) -> "AgentRecords":
        """What the memory's commands work on: every scope, unless one is named. ``bank`` is always a single scope's."""
        from acc_guard._memory.agent_records import AllScopes

        return AllScopes.of(self.bank) if self.repository.scope is None else self.bank

    @cached_property
    def ledger(self) -> "Ledger":
        from acc_guard._healing.writes.ledger import Ledger

        return Ledger(self.places, self.repository.settings)

    @property
    def store_exists(self) -> bool:
        return any((self.places.store / name).is_dir() for name in ("records", "episodes", "writes"))

    def mention_missing_store(self) -> None:
        if not self.store_exists:
            tell(f"There is no store at {self.places.store_name} yet; {FIRST_FAILURE}.")

    def shows(self, record: Episode | Fact) -> bool:
        return self.agent in (None, record.agent)

    def damaged(self, error: StoreError) -> None:
        """Warn once, however often a command reads the record."""
        if str(error) not in self._warned:
            self._warned.add(str(error))
            tell(f"warning: {self.places.store}: {error}; passed over (see `acc-guard doctor`)")

    def close(self) -> None:
        self.repository.close()
        if "ledger" in vars(self):
            self.ledger.close()
        if self.replica:
            self.replica.close()
