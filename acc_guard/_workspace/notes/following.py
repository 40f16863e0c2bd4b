"""Bringing the memory up to date with whichever notes have changed."""

import stat
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from acc_guard import _clock
from acc_guard._errors import InputError
from acc_guard._memory.bank import Bank
from acc_guard._memory.evolution import evolve
from acc_guard._workspace.importing.reading import Batch
from acc_guard._workspace.notes import files
from acc_guard._workspace.notes.intake import Intake


@dataclass
class Round:
    files: int = 0
    """How many were read."""
    changes: dict[str, Counter[str]] = field(default_factory=dict)
    """By a file's name, how many of its sections were ``added`` and ``edited``."""
    faults: list[str] = field(default_factory=list)
    """Those that the round before did not have."""


class Follower:
    def __init__(self, workspace: Path, bank: Bank) -> None:
        self._workspace, self._bank = workspace, bank
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._faults: dict[Path, str] = {}

    def catch_up(self, is_stopped: Callable[[], bool] = bool) -> Round:
        """Events only say when to look, so a lost one, or a folder that was moved in whole, needs no care."""
        result, intake = Round(), Intake(self._bank)
        stamps: dict[Path, tuple[int, ...]] = {}
        faults: dict[Path, str] = {}

        def refused(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                faults[Path(error.filename)] = f"{error.filename}: {error.strerror}"

        for path in files.under(self._workspace, refused):
            if is_stopped():
                break
            try:
                status = path.stat()
                stamps[path] = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                if stamps[path] == self._stamps.get(path):
                    faults |= {path: self._faults[path]} if path in self._faults else {}
                elif stat.S_ISREG(status.st_mode):
                    self._read(path, intake, result)
            except OSError as error:
                refused(error)
            except InputError as error:
                faults[path] = str(error)
        intake.finish()
        if intake.stored and self._bank.settings.memory.auto_distill:
            evolve(self._bank, only=intake.stored)
        result.faults = [fault for path, fault in faults.items() if self._faults.get(path) != fault]
        # Only now, so that after a fault of the store the same files are read again.
        self._stamps, self._faults = stamps, faults
        return result

    def _read(self, path: Path, intake: Intake, result: Round) -> None:
        batch = Batch(agent=self._bank.agent, now=_clock.current.now(), revives=False)
        if not (source := batch.add_notes(path)):
            return
        name, counts = files.name_of(path) if path.parent != self._workspace else path.name, Counter[str]()
        for (fate, _), count in intake.take(source.haul, source.short_name, source.text).fates.items():
            if fate != "unchanged":
                counts["edited" if fate == "merged" else fate] += count
        result.files += 1
        if counts:
            result.changes[name] = counts
