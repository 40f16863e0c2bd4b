"""Holds the workspace and the store that a command works on.

A command that only reads creates no store. On a shared store, a command fetches first and sends last.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

from acc_guard._cli.streams import tell
from acc_guard._cli.wording import FIRST_FAILURE
from acc_guard._config.places import locate
from acc_guard._config.settings import load_settings
from acc_guard._memory.opening import open_for_commands, open_for_intake, replica_at
from acc_guard._records.call import WriteRecord
from acc_guard._records.episode import Episode, Fact
from acc_guard._records.errors import AccessError, ConfigError, InputError, StoreError
from acc_guard._records.fix import Fix
from acc_guard._records.instruction import Instruction
from acc_guard._records.pattern import Pattern, Problem, Rule, signature_of_name
from acc_guard._records.turn import Cue, Turn

if TYPE_CHECKING:
    from argparse import Namespace

    from acc_guard._cli.commands import Command
    from acc_guard._guard.core import Core
    from acc_guard._healing.writes.ledger import Ledger
    from acc_guard._memory.agent_records import AgentRecords, Item
    from acc_guard._store.shared.replica import Replica

R = TypeVar("R", bound=Pattern | Fix | Rule | Problem | Episode | Turn | Instruction | Cue | Fact | WriteRecord)
_MATCHES_LISTED = 5


class Context:
    def __init__(self, store: str | None, workspace: str | None, agent: str | None, scope: str | None = None) -> None:
        self.places = places = locate(store, workspace, agent)
        if workspace is not None and not places.workspace.is_dir():
            raise ConfigError(f"--workspace: {places.workspace}: no such folder")
        if os.path.isfile(places.store):  # noqa: PTH113  # Path.is_file raises for a folder that we may not search.
            raise StoreError(f"{places.store}: a store is a folder, and this is a file")
        settings = load_settings(places.workspace, places.name, None)
        self.agent = None if settings.team_mode and not places.named else places.agent
        """The agent whose episodes are shown. It is None, for all, with ``team_mode`` and no agent named."""
        self._warned: set[str] = set()
        self.replica = replica_at(places, settings)
        repository = open_for_commands(places, settings, self.damaged, follows=False)
        self.repository = repository if scope is None else repository.within(scope)

    @contextmanager
    def synced_for(self, command: Command, arguments: Namespace) -> Iterator[None]:
        """Fetch from a shared store's server before the command runs, and send its changes afterwards."""
        if self.replica is None or command.is_offline:
            yield
            return
        takes_in_files = command.takes_in_files(arguments)
        is_there = _fetch(self.replica, reads=command.needs_server, writes=takes_in_files)
        if takes_in_files:
            scope = self.repository.scope
            repository = open_for_intake(self.places, self.repository.settings, self.damaged)
            self.repository.close()
            self.repository = repository if scope is None else repository.within(scope)
        waiting = self.replica.waiting
        try:
            yield
        finally:
            _send(self.replica, is_there=is_there, waiting_before=waiting)

    @cached_property
    def agent_records(self) -> AgentRecords:
        """The agent's episodes and facts in a single scope, which is the owner's unless another is named."""
        from acc_guard._memory.agent_records import AgentRecords

        return AgentRecords.at(self.repository, self.places)

    @cached_property
    def memory(self) -> AgentRecords:
        """The records that the memory's commands work on. They span every scope unless one is named."""
        from acc_guard._memory.agent_records import AllScopes

        return AllScopes.of(self.agent_records) if self.repository.scope is None else self.agent_records

    @cached_property
    def ledger(self) -> Ledger:
        from acc_guard._healing.writes.ledger import Ledger

        return Ledger(self.places, self.repository.settings)

    def core(self) -> Core:
        """Return a guard's core on the store as tools open it, so that a fault of the store changes no verdict."""
        from acc_guard._guard.default import core_for
        from acc_guard._guard.guard import guard_at

        return core_for(guard_at(self.places), None)

    @property
    def store_exists(self) -> bool:
        return any((self.places.store / name).is_dir() for name in ("records", "episodes", "writes"))

    def mention_missing_store(self) -> None:
        if not self.store_exists:
            tell(f"There is no store at {self.places.store_name} yet; {FIRST_FAILURE}.")

    def shows(self, record: Episode | Fact) -> bool:
        """Return whether the record belongs to an agent that this command covers."""
        return self.agent in (None, record.agent)

    def find(self, wanted: str, records: Iterable[R], what: str) -> R:
        """Return the one record that a person means: by id, by a pattern's name or signature, or by an id's start."""
        text = wanted.strip().lower()
        if not text:
            raise InputError(f"the id of the {what} is empty")
        names = (text, signature_of_name(text))
        found = [record for record in records if record.id.lower().startswith(text) or _has_signature(record, names)]
        found = [r for r in found if r.id.lower() == text] or [r for r in found if _has_signature(r, names)] or found
        store = self.places.store_name
        if not found:
            why = "" if self.store_exists else "; there is no store there yet"
            raise InputError(f"{store}: no {what} matches {wanted!r}{why}")
        # Several scopes may have learned one hint, and a decision about it holds for them all.
        if len(found) > 1 and not all(isinstance(each, Fix) and each.id == found[0].id for each in found):
            choices = ", ".join(map(_label, found[:_MATCHES_LISTED]))
            more = f" and {len(found) - _MATCHES_LISTED} more" if len(found) > _MATCHES_LISTED else ""
            raise InputError(f"{store}: {wanted!r} is ambiguous: it matches {choices}{more}")
        return found[0]

    def pattern(self, wanted: str) -> Pattern:
        return self.find(wanted, self.repository.patterns(), "pattern")

    def find_item(self, wanted: str) -> Item:
        """Return one of this agent's episodes or facts, by its id or the start of that."""
        from acc_guard._memory.agent_records import item_of

        records, text = self.memory, wanted.strip()
        if text.isascii() and (item := records.item(text)):
            return item
        stored: Iterable[Episode | Fact] = chain(records.episodes(), records.facts())
        return item_of(self.find(wanted, stored, "episode or fact"))

    def damaged(self, error: StoreError) -> None:
        """Warn of a damaged record once, however often the command reads it."""
        if str(error) not in self._warned:
            self._warned.add(str(error))
            tell(f"warning: {self.places.store}: {error}; passed over (see `acc-guard doctor`)")

    def close(self) -> None:
        self.repository.close()
        if "ledger" in vars(self):
            self.ledger.close()
        if self.replica:
            self.replica.close()


def _has_signature(record: object, names: tuple[str, ...]) -> bool:
    return isinstance(record, Pattern) and record.signature.lower() in names


def _label(record: R) -> str:
    tool = getattr(record, "tool", None)
    return f"{type(record).__name__.lower().removesuffix('record')} {record.id}" + (f" ({tool})" if tool else "")


def _fetch(replica: Replica, *, reads: bool, writes: bool) -> bool:
    """Bring this machine's copy up to date, and return whether that worked.

    An older copy will do unless the command ``reads`` or ``writes`` the server. When the server has lost data, the copy
    is the best that can be read.
    """
    is_there = False
    try:
        replica.probe()
        is_there = True
        replica.sync()
    except StoreError as error:
        is_lost = is_there and replica.has_lost_data
        if writes or isinstance(error, AccessError) or (not is_lost and (reads or not replica.has_synced)):
            raise
        tell(f"warning: {error}; using this machine's copy")
        return False
    return True


def _send(replica: Replica, *, is_there: bool, waiting_before: int) -> None:
    """Send the command's changes to the server, and warn if they have to wait."""
    try:
        if is_there and replica.waiting and not replica.is_away:
            replica.sync(history=False)
    except StoreError as error:
        tell(f"warning: {error}")
    if (replica.is_away or replica.has_lost_data) and replica.waiting > waiting_before:
        tell("warning: the change is kept on this machine, and is sent once the server is in order")
