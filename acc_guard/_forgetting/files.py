"""The workspace's files: ours lose the forgotten words, and a user's own are only searched for them."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from acc_guard._errors import InputError, StoreError
from acc_guard._forgetting.phrases import Phrases
from acc_guard._memory.bank import Bank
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
