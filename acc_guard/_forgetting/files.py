"""Workspace files and hooks' tasks: ours lose the forgotten words, and a user's own are only searched for them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._errors import InputError, StoreError
from acc_guard._forgetting.phrases import DigestedPhrases, Phrases
from acc_guard._hooks.site import TASKS
from acc_guard._memory.bank import Bank
from acc_guard._patterns import tombstones
from acc_guard._patterns.opening import open_for_commands
from acc_guard._records.codec import digest
from acc_guard._store.shared.outbox import FILE_TOMBSTONES
from acc_guard._workspace import (
    daily_notes,
    evidence,
    forgotten_entries,
    forgotten_lines,
    notebook_file,
    ownership,
    rule_files,
    state_file,
    state_page,
)
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.editing import Lines, content
from acc_guard._workspace.evidence.files import Roots, read
from acc_guard._workspace.writing import locked, replace_file

_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_ALSO_SEARCHED = ("MEMORY.md", "memory", ".learnings", state_page.NAME)
_MAX_BYTES = 100_000_000


def announce(bank: Bank, phrases: Phrases, scopes: list[str]) -> None:
    """Leave a tombstone for the other machines of a shared store. ``scopes`` are the digests of those that go whole."""
    if bank.places.server and (phrases or scopes):
        going, bury = {"phrases": phrases.digests(), "scopes": scopes}, tombstones.burial()
        bank.repository.records.update(
            FILE_TOMBSTONES + digest(going, length=32), lambda old: going | (bury(old) or {})
        )


def follow(places: Places, settings: Settings, keys: Iterable[str]) -> None:
    """Act on such tombstones. A machine that has fetched them runs this as a process of its own."""
    with closing(open_for_commands(places, settings, lambda _: None, follows=False)) as repository:
        bank, found = Bank.at(repository, places), list(filter(None, map(repository.records.get, keys)))
        for scope in {scope for each in found for scope in each.get("scopes", ())}:
            clear_tasks(places.store, scope)
        if phrases := DigestedPhrases(lines for each in found for lines in each.get("phrases", ())):
            # The views go first, or the next sync could make a new backup of the words.
            try:
                rewrite_views(bank)
            finally:
                clear_backups(bank, phrases)
            refresh_evidence(bank)


def clear_tasks(store: Path, scope: str) -> None:
    """Remove the stored tasks of the scope with this digest, which hold its arguments and errors. Raises OSError."""
    for path in (store / TASKS).glob("*.json"):
        # An event that is under way would store its task again.
        with suppress(FileNotFoundError), ExitStack() as stack:
            with suppress(FileNotFoundError):
                stack.enter_context(locked(path.with_suffix(".lock")))
            try:
                is_theirs = json.loads(path.read_bytes()).get("scope", "") == scope
            except (ValueError, AttributeError):
                is_theirs = True  # Nobody can use a damaged one, and it may be anybody's.
            if is_theirs:
                path.unlink()


def rewrite_views(bank: Bank) -> None:
    """Bring the files that a sync has written in step with the store. It makes no new one. Raises StoreError."""
    workspace = bank.places.workspace
    if not workspace.is_dir():
        return
    faults = []
    with locked(workspace):
        for write in _writers(bank):
            try:
                write()
            except (InputError, OSError) as error:
                faults.append(str(error))
    if faults:
        raise StoreError(faults[0])


def _writers(bank: Bank) -> Iterator[Callable[[], object]]:
    workspace, repository, backups = bank.places.workspace, bank.repository, Backups(bank.store)
    yield from (write for _, write in daily_notes.changes(workspace, bank, adding=False))
    yield from (write for _, write in forgotten_entries.changes(workspace, repository, backups))
    # Until this store's first sync, files of these names are a person's or another store's.
    if ownership.has_written(repository, state_page.NAME):
        for path, write in ((notebook_file.PATH, notebook_file.write), (state_file.PATH, state_file.write)):
            if (workspace / path).exists():
                yield partial(write, workspace, repository, bank.agent, backups)
        if (workspace / state_page.NAME).exists():
            yield partial(state_page.write, workspace, repository, repository.patterns(), backups)
    for name in rule_files.NAMES:
        if ownership.has_written(repository, name) and (workspace / name).exists():
            yield partial(rule_files.write, workspace, repository, name, backups)


def clear_backups(bank: Bank, phrases: Phrases) -> None:
    """Take the words out of our copies of workspace files. The rest stays, since it may be a person's only copy."""
    beside = bank.places.workspace / f"{state_file.PATH}.bak"
    try:
        for path in (*(bank.store / "backups").glob("*.bak"), beside) if phrases else ():
            lines = Lines.of(content(path, _MAX_BYTES))
            if not (places := phrases.places(lines.text)):
                continue
            raw = list(lines.raw)
            for index in places:
                is_json = ".json" in path.name
                raw[index] = lines.spelling.encode(_blanked(lines.text[index], phrases) + "\n") if is_json else b""
            replace_file(path, b"".join([lines.bom, *raw]))
    except (InputError, OSError) as error:
        raise StoreError(str(error)) from None


def _blanked(line: str, phrases: Phrases) -> str:
    """Return a line of JSON that is still valid, if its strings are what holds the words."""
    strings = _STRING.findall(line)
    held = {strings[index] for index in phrases.places(strings)}
    return _STRING.sub(lambda match: '""' if match[0] in held else match[0], line) if held else ""


def search(bank: Bank, phrases: Phrases, spoken: Phrases, sources: Iterable[str]) -> list[str]:
    """Return each ``FILE:LINE`` that still holds the words. The lines with ``spoken`` ones are no longer read."""
    workspace, settings, found = bank.places.workspace, bank.settings.evidence, list[str]()
    roots = [*settings.roots, *_ALSO_SEARCHED, *sources] if phrases else []
    for file in Roots(workspace, bank.store).files(roots):
        try:
            text, first = read(file.path, settings.max_file_bytes)
        except (OSError, ValueError):
            continue
        lines = text.split("\n")
        if places := phrases.places(lines):
            found.append(f"{file.name}:{first + places[0]}")
            forgotten_lines.bury(bank.repository.records, file.name, (lines[at] for at in spoken.places(lines)))
    return found


def refresh_evidence(bank: Bank) -> None:
    """Where the workspace has been indexed, read its changed files again. Raises StoreError."""
    if evidence.is_indexed(bank.places.workspace, bank.store):
        evidence.refresh(bank.places.workspace, bank.store, bank.settings)
