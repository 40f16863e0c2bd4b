"""Writes all of a workspace's files from the store, and prepares a workspace for its first sync."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from acc_guard import _clock
from acc_guard._config.files import declares_settings
from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._memory import search, tables
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER
from acc_guard._records.errors import InputError, RecordError, StoreError
from acc_guard._store.locks import locked
from acc_guard._transcripts import mining
from acc_guard._workspace import (
    logs,
    notebook_sync,
    pages,
    passages,
    rule_files,
    state_reader,
    state_writer,
)
from acc_guard._workspace.importing import ImportReader, files_in, store_source
from acc_guard._workspace.notes_watch import NotesUpdater
from acc_guard._workspace.writing import Backups, Written, remove_scratch_files, replace_file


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
    """Write each file.

    One that cannot be handled stays as it is and stops no other. ``cycles_of`` None means all agents.
    """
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
    notebook = partial(notebook_sync.write, workspace, repository, places.agent, backups)
    memory = AgentRecords.at(repository, places)
    with locked(places.store, workspace):
        remove_scratch_files(workspace)
        remove_scratch_files(workspace / "memory")
        # These two take in what their files hold. A person's entries must have their numbers before drafts get any.
        step(notebook_sync.PATH, notebook)
        step(state_reader.PATH, partial(state_writer.write, workspace, repository, places.agent, backups))
        patterns = repository.refresh_views()
        step(notebook_sync.PATH, notebook)
        for path, write in logs.removals(workspace, repository, backups):
            step(path, write)
        step(logs.EVENT_LOG, partial(logs.append_events, workspace, repository, cycles_of))
        step(logs.SELF_HEAL_LOG, partial(logs.write_cycles, workspace, repository, cycles_of, backups))
        step(pages.STATE_PAGE, partial(pages.write_state_page, workspace, repository, patterns, backups))
        for name in rule_files.NAMES:
            step(name, partial(rule_files.write, workspace, repository, name, backups))
        for path, write in pages.daily_file_changes(workspace, memory, adding=repository.settings.memory.write_notes):
            step(path, write)
        try:
            NotesUpdater(workspace, memory).follow_instructions()
        except (StoreError, RecordError) as error:
            outcomes[places.store] = Outcome(places.store, error=f"the instructions were not read again: {error}")
        try:
            passages.refresh(workspace, places.store, repository.settings)
            search.catch_up(memory)
        except StoreError as error:
            outcomes[places.store] = Outcome(places.store, error=f"the search index was not refreshed: {error}")
    return list(outcomes.values())


# What ``acc-guard init`` makes and suggests.

_DEFAULTS = Settings()
_SETTINGS = f"""\
# Settings of acc-guard. Each has a default; to change one, uncomment it and its table.

# [recovery]
# max_retries = {_DEFAULTS.recovery.max_retries}  # of one failure in one task

# [patterns]
# critical_at = {_DEFAULTS.patterns.critical_at}  # occurrences
# resolve_days = {_DEFAULTS.patterns.resolve_days:g}  # quiet days

# [briefing]
# max_chars = {_DEFAULTS.briefing.max_chars}

# [tools.lookup_order]  # a tool that you cannot decorate
# effect = "read"  # so that it may be retried
"""


def prepare(places: Places, repository: Repository, *, has_store: bool) -> list[Path]:
    """Make what is missing, and return it."""
    workspace, made = places.workspace, []
    if not has_store:
        # A store makes its folder, with the right mode, at its first write.
        repository.records.update(tables.LOCAL + "init", lambda _: None)
        made.append(places.store)
    workspace.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(memory := workspace / "memory"):
        memory.mkdir(exist_ok=True)
        made.append(memory)
    # Even an empty acc-guard.toml would hide the settings in pyproject.toml.
    if not (os.path.lexists(file := workspace / "acc-guard.toml") or declares_settings(workspace / "pyproject.toml")):
        replace_file(file, _SETTINGS.encode())
        made.append(file)
    return made


def worth_importing(places: Places, repository: Repository) -> list[Path]:
    """Return other systems' files that a sync does not take in, and that no import has taken in yet."""
    found: dict[Path, list[tuple[Path, bool]]] = {}
    with suppress(InputError):  # It is only advice, and `import` names the fault.
        for path, is_learning in files_in(places.workspace):
            if path.relative_to(places.workspace) not in (state_reader.PATH, notebook_sync.PATH):
                folders = (up for up in path.parents if is_learning and up.name == ".learnings")
                found.setdefault(next(folders, path), []).append((path, is_learning))
    return [path for path, files in found.items() if _has_new_records(files, places, repository)]


def is_openclaws(workspace: Path) -> bool:
    signs = ("SOUL.md", "HEARTBEAT.md", ".openclaw", "../openclaw.json")
    return any(os.path.lexists(workspace / sign) for sign in signs)


def _has_new_records(files: list[tuple[Path, bool]], places: Places, repository: Repository) -> bool:
    reader = ImportReader(agent=places.agent, now=_clock.current.now(), revives=False)
    try:
        reader.add_files(files)
    except InputError:
        return True
    mined = mining.imported_until(repository.records)
    return any(
        receipt.mined_until not in (None, mined)
        or any(result in ("added", "merged") for result, _ in +receipt.outcomes)
        for receipt in (store_source(source, repository, dry_run=True) for source in reader.sources)
    )
