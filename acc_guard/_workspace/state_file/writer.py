"""Replacing the file, after taking in what others have put there."""

from pathlib import Path

from acc_guard import _clock
from acc_guard._errors import InputError
from acc_guard._patterns.authorship import latest_stamp, next_stamp
from acc_guard._patterns.haul import Haul, Receipt, take
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json, to_json
from acc_guard._textfile import decode_prose
from acc_guard._workspace import json_text
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.editing import Edit, edit_file
from acc_guard._workspace.state_file import layout, reader
from acc_guard._workspace.state_file.layout import OURS
from acc_guard._workspace.state_file.rendering import document_of
from acc_guard._workspace.writing import Written, locked

MAX_BYTES = 100_000_000
"""More than for other files, since it holds every pattern."""
_MAX_NOTES = 10


def write(workspace: Path, repository: Repository, agent: str, backups: Backups) -> Written:
    """Raises InputError for a file that cannot be read, and leaves it as it is."""
    path = workspace / layout.PATH
    path.parent.mkdir(parents=True, exist_ok=True)
    notes: list[str] = []

    def change(data: bytes) -> Edit:
        old = _document_in(data, path)
        is_ours = old is not None and _is_ours(old, repository)
        if old is not None and not is_ours:
            receipt = _adopt(path, old, repository, agent)
            notes.extend(_notes_on(receipt, path))
        new = document_of(repository)
        if old is not None and is_ours and old[OURS]["seal"] == new[OURS]["seal"]:
            return Edit(data, notes)
        new["lastUpdated"], new[OURS]["stamp"] = to_json(_clock.current.now()), str(next_stamp(repository.records))
        text = json_text.spelled(new, indent=2) + "\n"
        is_foreign = old is not None and layout.stamp_of(old) is None
        return Edit(text.encode(), notes, backs_up=old is not None and not is_ours, beside=is_foreign)

    with locked(path.parent):
        return edit_file(path, change, backups, limit=MAX_BYTES)


def _document_in(data: bytes, path: Path) -> Json | None:
    text = decode_prose(data)
    try:
        return reader.parse(text, str(path)) if text.strip() else None
    except InputError as error:
        raise InputError(f"{error}; it is left as it is, so mend it or move it away") from None


def _is_ours(document: Json, repository: Repository) -> bool:
    stamp = layout.stamp_of(document)
    return stamp is not None and stamp.is_from(latest_stamp(repository.records)) and layout.is_sealed(document)


def _adopt(path: Path, document: Json, repository: Repository, agent: str) -> Receipt:
    haul = Haul(origin=str(path.resolve()), agent=agent, now=_clock.current.now(), revives=False)
    reader.fill(document, haul)
    receipt = take(haul, repository)
    repository.refresh_views()
    return receipt


def _notes_on(receipt: Receipt, path: Path) -> list[str]:
    added, merged = receipt.fates["added", "pattern"], receipt.fates["merged", "pattern"]
    notes = [f"Imported {path.name} first (patterns: {added:,} added, {merged:,} merged)."]
    notes += (f"Skipped {skip.place}: {skip.reason}." for skip in receipt.skipped[:_MAX_NOTES])
    if (more := len(receipt.skipped) - _MAX_NOTES) > 0:
        notes.append(f"Skipped {more:,} more; `acc-guard import --dry-run` on the backup lists them.")
    return notes
