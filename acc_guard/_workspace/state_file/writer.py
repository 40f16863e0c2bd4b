"""Replacing the file, after taking in what others have put there."""

import stat
from pathlib import Path

from acc_guard import _clock
from acc_guard._errors import InputError
from acc_guard._patterns.authorship import latest_stamp, next_stamp
from acc_guard._patterns.haul import Haul, take
from acc_guard._patterns.ledger import Ledger
from acc_guard._records.codec import Json, to_json
from acc_guard._textfile import decode_prose
from acc_guard._workspace import json_text
from acc_guard._workspace.state_file import layout, reader
from acc_guard._workspace.state_file.layout import OURS
from acc_guard._workspace.state_file.rendering import document_of
from acc_guard._workspace.writing import Written, back_up, has_file, locked, replace_file, replacing

KEPT_EDITS = 5
_TRIES = 3
_MAX_NOTES = 10


def write(workspace: Path, ledger: Ledger, agent: str) -> Written:
    """Raises InputError for a file that cannot be read, and leaves it as it is."""
    path = workspace / layout.PATH
    path.parent.mkdir(parents=True, exist_ok=True)
    notes: list[str] = []
    with locked(path.parent):
        for _ in range(_TRIES):
            data = _bytes_of(path)
            old = _document_in(data, path)
            is_ours = old is not None and _is_ours(old, ledger)
            if old is not None and not is_ours:
                notes += _adopt(path, data, old, ledger, agent)
            new = document_of(ledger)
            if old is not None and is_ours and old[OURS]["seal"] == new[OURS]["seal"]:
                return Written(path, changed=False, notes=tuple(notes))
            new["lastUpdated"], new[OURS]["stamp"] = to_json(_clock.current.now()), str(next_stamp(ledger.records))
            text = json_text.spelled(new, indent=2) + "\n"
            # The scripts take no lock, and one may have run meanwhile.
            if _bytes_of(path) == data:
                return Written(path, changed=replace_file(path, text.encode()), notes=tuple(notes))
    raise InputError(f"{path}: another program keeps changing it; it is left as it is")


def _bytes_of(path: Path) -> bytes:
    return path.read_bytes() if has_file(path) else b""


def _document_in(data: bytes, path: Path) -> Json | None:
    text = decode_prose(data)
    try:
        return reader.parse(text, str(path)) if text.strip() else None
    except InputError as error:
        raise InputError(f"{error}; it is left as it is, so mend it or move it away") from None


def _is_ours(document: Json, ledger: Ledger) -> bool:
    stamp = layout.stamp_of(document)
    return stamp is not None and stamp.is_from(latest_stamp(ledger.records)) and layout.is_sealed(document)


def _adopt(path: Path, data: bytes, document: Json, ledger: Ledger, agent: str) -> list[str]:
    haul = Haul(origin=str(path.resolve()), agent=agent, now=_clock.current.now(), revives=False)
    reader.fill(document, haul)
    receipt = take(haul, ledger)
    ledger.refresh_views()
    is_edit = layout.stamp_of(document) is not None and not receipt.skipped
    backup = _back_up_edit(path, data) if is_edit else back_up(path, data)
    added, merged = receipt.fates["added", "pattern"], receipt.fates["merged", "pattern"]
    notes = [f"Imported {path.name} first (patterns: {added:,} added, {merged:,} merged); its backup is {backup.name}."]
    notes += (f"Skipped {skip.place}: {skip.reason}." for skip in receipt.skipped[:_MAX_NOTES])
    if (more := len(receipt.skipped) - _MAX_NOTES) > 0:
        notes.append(f"Skipped {more:,} more; `acc-guard import --dry-run` on the backup lists them.")
    return notes


def _back_up_edit(path: Path, data: bytes) -> Path:
    """The scripts may change our file before each sync. The store holds all of such a change, so a few copies do."""
    prefix = f"{path.name}.edit-"
    found = path.parent.glob(f"{prefix}*.bak")
    kept = {int(n): each for each in found if (n := each.stem.removeprefix(prefix)).isdecimal()}
    latest = max(kept, default=0)
    if latest and _bytes_of(kept[latest]) == data:
        return kept[latest]
    backup = path.with_name(f"{prefix}{latest + 1}.bak")
    with replacing(backup, mode=stat.S_IMODE(path.stat().st_mode)) as file:
        file.write(data)
    for number in sorted(kept)[: 1 - KEPT_EDITS]:
        kept[number].unlink(missing_ok=True)
    return backup
