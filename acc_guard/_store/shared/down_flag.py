"""Keeps the file by which one process tells the others of its machine that the server is away, so only it waits."""

import time
from contextlib import suppress
from pathlib import Path

from acc_guard._store.database import make_folders

_SILENT_SECONDS = 0.9
_SILENCE_EXPIRES_SECONDS = 30.0


class ServerDownFlag:
    def __init__(self, folder: Path) -> None:
        self._mark = folder / "away"

    def __bool__(self) -> bool:
        return self._mark.exists()

    @property
    def was_silent_lately(self) -> bool:
        """Whether the server has just timed out. A refusal comes at once, so trying again after one costs nothing."""
        with suppress(OSError):
            mark = self._mark.stat()
            return mark.st_size > 0 and 0 <= time.time() - mark.st_mtime < _SILENCE_EXPIRES_SECONDS
        return False

    def note(self, asked_at: float) -> None:
        with suppress(OSError):
            make_folders(self._mark.parent, self._mark.parent)
            self._mark.write_bytes(b"silent" if time.monotonic() - asked_at >= _SILENT_SECONDS else b"")

    def end(self) -> None:
        with suppress(OSError):
            self._mark.unlink()
