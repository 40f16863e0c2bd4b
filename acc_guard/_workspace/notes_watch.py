"""Watches a workspace's notes, and brings the memory up to date with those that have changed."""

import stat
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue

from acc_guard import _clock, _dates
from acc_guard._memory import instructions
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.evolution import evolve
from acc_guard._records.errors import InputError
from acc_guard._workspace import notes_reader
from acc_guard._workspace.importing import ImportReader
from acc_guard._workspace.notes_intake import Intake

_MAX_QUIET_TIMES = 10
"""A file that is written without pause is read after this many quiet times all the same."""
_SHORTEST_PAUSE = 0.1

_Stamps = dict[Path, tuple[int, ...]]


@dataclass
class Round:
    files: int = 0
    """How many files were read."""
    changes: dict[str, Counter[str]] = field(default_factory=dict)
    """By a file's name, how many of its sections were ``added`` and ``edited``."""
    faults: list[str] = field(default_factory=list)
    """The faults that the round before did not have."""
    doubts: list[str] = field(default_factory=list)
    """The dates that could not be read or had to be guessed, each with its place."""


class NotesUpdater:
    """Polls the files, since a linked file and a network drive change without an event."""

    def __init__(self, workspace: Path, memory: AgentRecords) -> None:
        self._workspace, self._memory = workspace, memory
        self._stamps: _Stamps = {}
        self._faults: dict[Path, str] = {}
        self._is_stopped = False
        # Of all that can be waited on, only this may be used in a signal handler.
        self._stops = SimpleQueue[None]()

    def stop(self) -> None:
        self._is_stopped = True
        self._stops.put(None)

    def wait(self) -> bool:
        """Wait until the notes have changed and the writing has paused. Return False once stopped."""
        seen, changes = self._stamps, 0
        while not self._is_stopped and changes < _MAX_QUIET_TIMES:
            with suppress(Empty):
                self._stops.get(timeout=max(self._memory.settings.memory.watch_seconds, _SHORTEST_PAUSE))
            before, seen = seen, self._look(lambda _: None)
            if seen == before != self._stamps:
                break
            changes += seen != before
        return not self._is_stopped

    def catch_up(self) -> Round:
        """Read the notes that have changed."""
        result, intake = Round(), Intake(self._memory)
        faults: dict[Path, str] = {}

        def refused(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                faults[Path(error.filename)] = f"{error.filename}: {error.strerror}"

        for path, stamp in (stamps := self._look(refused)).items():
            if self._is_stopped:
                break
            try:
                if stamp != self._stamps.get(path):
                    self._read(path, intake, result)
                elif path in self._faults:
                    faults[path] = self._faults[path]
            except InputError as error:
                faults[path] = str(error)
        intake.finish()
        if intake.stored and self._memory.settings.memory.auto_distill:
            evolve(self._memory, only=intake.stored)
        result.faults = [fault for path, fault in faults.items() if self._faults.get(path) != fault]
        # Only now, so that after a fault of the store the same files are read again.
        self._stamps, self._faults = stamps, faults
        return result

    def follow_instructions(self) -> None:
        """Read again the files that give instructions, so that one which was deleted or changed is not briefed on."""
        given = instructions.files_of(self._memory.repository, self._memory.agent)
        intake = Intake(self._memory)
        for path in self._look(lambda _: None) if given else ():
            if str(path.resolve()) in given:
                with suppress(InputError):  # The instructions stay as they are, and `import` names the fault.
                    self._read(path, intake, Round())
        intake.finish()

    def _look(self, refused: Callable[[OSError], None]) -> _Stamps:
        stamps: _Stamps = {}
        for path in notes_reader.notes_of_workspace(self._workspace, refused):
            try:
                if stat.S_ISREG((status := path.stat()).st_mode):
                    stamps[path] = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            except OSError as error:
                refused(error)
        return stamps

    def _read(self, path: Path, intake: Intake, result: Round) -> None:
        reader = ImportReader(agent=self._memory.agent, now=_clock.current.now(), revives=False)
        if not (source := reader.add_notes(path)):
            return
        name, counts = notes_reader.name_of(path) if path.parent != self._workspace else path.name, Counter[str]()
        for (change, _), count in intake.take(source.batch, source.short_name, source.text).outcomes.items():
            if change != "unchanged":
                counts["edited" if change == "merged" else change] += count
        doubts = (skip for skip in source.batch.skipped if _dates.is_doubt(skip.reason))
        result.doubts += [": ".join(filter(None, (name, *skip))) for skip in doubts]
        result.files += 1
        if counts:
            result.changes[name] = counts
