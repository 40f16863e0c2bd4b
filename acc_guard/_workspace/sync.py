"""Writing all of a workspace's files from the store."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from acc_guard._config.places import Places
from acc_guard._errors import InputError, RecordError, StoreError
from acc_guard._memory import search
from acc_guard._memory.bank import Bank
from acc_guard._patterns.repository import Repository
from acc_guard._records.scope import OWNER
from acc_guard._workspace import (
    daily_notes,
    event_log,
    evidence,
    forgotten_entries,
    notebook_file,
    rule_files,
    self_heal_log,
    state_file,
    state_page,
)
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.writing import Written, locked, sweep

STATE, NOTEBOOK, EVENTS = state_file.PATH, notebook_file.PATH, event_log.PATH


@dataclass
class Outcome:
    path: Path
    changed: bool = False
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    backup: Path | None = None

    @property
    def status(self) -> str:
        if self.error:
            return "failed"
        return "written" if self.changed else "unchanged" if self.path.exists() else "absent"


def sync(places: Places, repository: Repository, *, cycles_of: str | None) -> list[Outcome]:
    """A file that cannot be handled stays as it is, and stops no other. ``cycles_of`` None means all agents."""
    # The owner's agent reads these files.
    repository = repository.within(OWNER)
    workspace, outcomes = places.workspace, dict[Path, Outcome]()

    def step(name: str | Path, write: Callable[[], Written]) -> None:
        outcome = outcomes.setdefault(workspace / name, Outcome(workspace / name))
        if outcome.error:
            return
        try:
            written = write()
        except (InputError, RecordError) as error:
            outcome.error = str(error)
        except OSError as error:
            outcome.error = f"{error.filename or outcome.path}: {error.strerror or error}"
        else:
            outcome.changed |= written.changed
            outcome.backup = outcome.backup or written.backup
            outcome.notes += [note for note in written.notes if note not in outcome.notes]

    backups = Backups(places.store)
    notebook = partial(notebook_file.write, workspace, repository, places.agent, backups)
    bank = Bank.at(repository, places)
    with locked(workspace):
        sweep(workspace)
        sweep(workspace / "memory")
        # These two take in what their files hold. A person's entries must have their numbers before drafts get any.
        step(NOTEBOOK, notebook)
        step(STATE, partial(state_file.write, workspace, repository, places.agent, backups))
        patterns = repository.refresh_views()
        step(NOTEBOOK, notebook)
        for path, write in forgotten_entries.changes(workspace, repository, backups):
            step(path, write)
        step(EVENTS, partial(event_log.append_new, workspace, repository, cycles_of))
        step(self_heal_log.NAME, partial(self_heal_log.write, workspace, repository, cycles_of, backups))
        step(state_page.NAME, partial(state_page.write, workspace, repository, patterns, backups))
        for name in rule_files.NAMES:
            step(name, partial(rule_files.write, workspace, repository, name, backups))
        for path, write in daily_notes.changes(workspace, bank, adding=repository.settings.memory.write_notes):
            step(path, write)
        try:
            evidence.refresh(workspace, places.store, repository.settings)
            search.catch_up(bank)
        except StoreError as error:
            outcomes[places.store] = Outcome(places.store, error=f"the search index was not refreshed: {error}")
    return list(outcomes.values())
