"""Storing what was read, with the few decisions that need to see the store."""

from dataclasses import replace

from acc_guard._patterns import keys, tombstones
from acc_guard._patterns.haul import Haul, Receipt, take
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json, dump
from acc_guard._records.pattern import Pattern, pattern_id
from acc_guard._workspace import learnings, mining_files, notebook_file, self_heal_log, write_backs
from acc_guard._workspace.importing.kinds import NOTE_KINDS
from acc_guard._workspace.importing.reading import Source
from acc_guard._workspace.notes.intake import Intake


def store(source: Source, repository: Repository, *, dry_run: bool, intake: Intake | None = None) -> Receipt:
    """Afterwards, call ``repository.refresh_views()``. Notes files need the ``intake``."""
    haul = source.haul
    if intake and source.kind in NOTE_KINDS:
        return intake.take(haul, source.short_name, source.text)
    if source.kind == "notebook":
        return notebook_file.take_in(source.text, haul, repository, dry_run=dry_run)
    if haul.cues or haul.mined_until:
        return mining_files.take_in(haul, repository, dry_run=dry_run)
    echoes = _echoes(haul, repository) | _forgotten(haul, repository)
    episodes = [episode for episode in haul.episodes if episode.id not in echoes]
    patterns = write_backs.patterns_of(episodes) if echoes else [_as_filed(each, repository) for each in haul.patterns]
    receipt = take(replace(haul, patterns=patterns, episodes=episodes), repository, dry_run=dry_run)
    receipt.fates["unchanged", "episode"] += len(echoes)
    if not dry_run:
        for pattern in patterns:
            _withdraw_advice(pattern, repository)
    return receipt


def _echoes(haul: Haul, repository: Repository) -> set[str]:
    """The entries that ``sync`` wrote from this store, which knows more of each cycle, or has let it go since."""
    ours = {e.id for e in haul.episodes if e.source == write_backs.SOURCE and write_backs.MARKED in e.data}
    if not ours:
        return ours
    held = {id_ for id_ in ours if (stored := repository.episodes.get(id_)) and write_backs.MARKED not in stored.data}
    notes = repository.records.scan(self_heal_log.NOTED)
    return held | ours.intersection(id_ for _, note in notes for id_ in note.get("ids", ()))


def _forgotten(haul: Haul, repository: Repository) -> set[str]:
    """The forgotten entries of a self-heal log, whose words must not come back in its patterns either."""
    cycles = (episode for episode in haul.episodes if episode.source == write_backs.SOURCE)
    return {cycle.id for cycle in cycles if tombstones.bars(repository.records, dump(cycle))}


def _entries(pattern: Pattern) -> list[Json]:
    return pattern.carried["entries"] if pattern.source == learnings.SOURCE else []


def _as_filed(pattern: Pattern, repository: Repository) -> Pattern:
    """An entry that was imported before it got its Pattern-Key stays the pattern that it became then."""
    if not _entries(pattern) or repository.records.get(keys.PATTERNS + pattern.id):
        return pattern
    for entry in _entries(pattern):
        if repository.records.get(keys.PATTERNS + (id_ := pattern_id(None, entry["name"]))):
            return replace(pattern, id=id_, signature=entry["name"])
    return pattern


def _withdraw_advice(pattern: Pattern, repository: Repository) -> None:
    """Merging erases nothing, so the fix of an entry that has been superseded since its last import would stay."""
    if pattern.mitigation:
        return
    withheld = [entry["withheld"] for entry in _entries(pattern) if "withheld" in entry]

    def change(stored: Json | None) -> Json | None:
        return stored | {"mitigation": None} if stored and stored.get("mitigation") in withheld else stored

    if withheld:
        repository.records.update(keys.PATTERNS + pattern.id, change)
