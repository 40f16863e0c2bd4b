"""Bringing the index up to date with the workspace."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from acc_guard._config.settings import Settings
from acc_guard._index.collection import Entry, Source
from acc_guard._index.file import Outdated
from acc_guard._patterns.haul import Skip
from acc_guard._workspace.evidence.files import File, Roots, read
from acc_guard._workspace.evidence.retractions import day_of, rejected
from acc_guard._workspace.evidence.shelves import Shelves, shelves_of
from acc_guard._workspace.forgotten_lines import InStore, blanked

_READING = 2
"""Raise it when a file would give other passages, or would be redacted otherwise."""
_BATCH = 2000


@dataclass(frozen=True)
class Refreshed:
    files: int
    """How many the index now covers."""
    read: int
    """How many of those were new or changed."""
    skipped: tuple[Skip, ...]


def refresh(workspace: Path, store: Path, settings: Settings) -> Refreshed:
    """Read what has changed, and drop what is gone. With nothing to index it creates nothing. Raises StoreError."""
    shelves = shelves_of(workspace, store)
    forgotten = InStore(store, settings.storage.timeout_seconds)
    shelves.fixes.repair()
    try:
        return _refresh(Roots(workspace, store), shelves, forgotten, settings)
    except Outdated:
        shelves.fixes.file.discard()
        return _refresh(Roots(workspace, store), shelves, forgotten, settings)


def is_indexed(workspace: Path, store: Path) -> bool:
    with suppress(Outdated):
        return any(shelf.versions() for shelf in shelves_of(workspace, store))
    return False


def _refresh(roots: Roots, shelves: Shelves, forgotten: InStore, settings: Settings) -> Refreshed:
    limit = settings.evidence.max_file_bytes
    known = [shelf.versions() for shelf in shelves]
    files, skipped = roots.files(settings.evidence.roots), roots.skipped
    covered: set[str] = set()
    batch: list[list[Source]] = []
    changed = waiting = 0
    for file in files:
        status = file.status
        # The change time too: a copy that keeps its source's date still moves that.
        version = f"{_READING} {file.rank} {limit} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if unread := forgotten.of_file(file.name):
            version += f" {len(unread)}"
        if any(versions.get(file.name) != version for versions in known):
            try:
                batch.append(_sources(file, version, limit, set(unread)))
            except (OSError, ValueError) as error:
                skipped.append(Skip(file.name, getattr(error, "strerror", None) or str(error)))
                continue
            changed += 1
            waiting += 1 + sum(len(source.entries) for source in batch[-1])
        if status.st_size > limit:
            skipped.append(Skip(file.name, f"all but its last {limit:,} bytes"))
        covered.add(file.name)
        # Short transactions, so that another writer or a fork waits little.
        if waiting >= _BATCH:
            for side, shelf in enumerate(shelves):
                shelf.update(sources[side] for sources in batch)
            batch, waiting = [], 0
    for side, shelf in enumerate(shelves):
        if (gone := known[side].keys() - covered) or batch:
            shelf.update((sources[side] for sources in batch), remove=gone)
    return Refreshed(len(covered), changed, tuple(skipped))


def _sources(file: File, version: str, limit: int, unread: set[str]) -> list[Source]:
    """One for each shelf."""
    from acc_guard._workspace.evidence.passages import passages  # A look-up need not load the Markdown parser.

    fixes: list[Entry] = []
    mentions: list[Entry] = []
    retractions: list[Entry] = []
    text, first = read(file.path, limit)
    for passage in passages(file.name, blanked(text, unread), first):
        data = {
            **passage._asdict(),
            "rank": file.rank,
            "day": day_of(file.name, passage),
            "modified": file.status.st_mtime_ns,
            "rejected": rejected(passage),
        }
        entry = Entry(f"{passage.context}\n{passage.text}", data)
        (fixes if any(piece.fix for piece in passage.pieces) else mentions).append(entry)
        if data["rejected"]:
            retractions.append(entry)
    return [Source(file.name, version, entries) for entries in (fixes, mentions, retractions)]
