"""A list of changes to files, which can be shown or made."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from acc_guard._errors import InputError
from acc_guard._failures.redact import redact
from acc_guard._textfile import decode_prose
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.writing import has_file, replace_file

MAX_BYTES = 5_000_000


@dataclass(frozen=True)
class Edit:
    path: Path
    before: bytes | None
    after: bytes | None
    """None stands for no file."""
    is_settings: bool = True

    @classmethod
    def of(cls, path: Path, after: bytes | None) -> "Edit":
        """Of a file that is all ours."""
        return cls(path, read(path), after, is_settings=False)

    @property
    def action(self) -> str:
        if self.before == self.after:
            return "unchanged"
        return "create" if self.before is None else "delete" if self.after is None else "change"

    def diff(self) -> str:
        """Redacted, since a host's settings hold its keys."""
        old, new = (decode_prose(data or b"").splitlines() for data in (self.before, self.after))
        lines = list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]
        return "\n".join(line[:1] + redact(line[1:], limit=len(line) + 1000) for line in lines)


def read(path: Path) -> bytes | None:
    if not has_file(path):
        return None
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES:,} bytes")
    return path.read_bytes()


def carry_out(edits: Sequence[Edit], backups: Backups) -> dict[Path, Path]:
    """Returns where each file's backup is. All are made before anything is changed."""
    edits = [edit for edit in edits if edit.action != "unchanged"]
    kept = {edit.path: backups.keep(edit.path, edit.before) for edit in edits if edit.before is not None}
    for edit in edits:
        if read(edit.path) != edit.before:
            raise InputError(f"{edit.path}: another program has just changed it; run the command again")
        if edit.after is not None:
            replace_file(edit.path, edit.after)
            continue
        edit.path.unlink()
        with suppress(OSError):  # Unless something else is in it.
            edit.path.parent.rmdir()
    return kept
