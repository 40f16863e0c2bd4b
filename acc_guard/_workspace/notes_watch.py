"""Watches a workspace's notes, and brings the memory up to date with those that have changed."""

import stat
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Self

from acc_guard import _clock, _dates
from acc_guard._memory import instructions
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.evolution import evolve
from acc_guard._records.errors import ConfigError, InputError
from acc_guard._workspace import notes_reader
from acc_guard._workspace.importing import ImportReader
from acc_guard._workspace.notes_intake import Intake

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent
    from watchdog.observers.api import ObservedWatch


_POLL_SECONDS = 60.0
"""The files are checked this often anyway, since a linked file and a network drive change without an event."""
_MAX_QUIET_TIMES = 10
"""A file that is written without pause is read after this many quiet times all the same."""
# Opening and closing a file are events too, and our own reading would wake us.
_CHANGES = ("created", "modified", "moved", "deleted")


class ChangeWaiter:
    """Waits until a workspace's notes have changed, and the writing has paused."""

    def __init__(self, workspace: Path, quiet_seconds: float) -> None:
        try:
            from watchdog.observers import Observer
        except ImportError:
            raise ConfigError("watching needs watchdog; run: pip install 'acc-guard[watch]', or use --once") from None
        self._workspace, self._quiet = workspace.resolve(), quiet_seconds
        self._folder = self._workspace / notes_reader.FOLDER
        self._observer = Observer()
        self._watch: ObservedWatch | None = None
        # Of all that can be waited on, only this may be used in a signal handler.
        self._events = SimpleQueue[None]()
        self._folders_changed = self.stopped = False

    def __enter__(self) -> Self:
        self._observer.start()
        try:
            self._add(self._workspace, recursive=False)
            self._watch_folder()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._observer.stop()
        self._observer.join()

    def stop(self) -> None:
        self.stopped = True
        self._events.put(None)

    def wait(self) -> bool:
        """Wait until it is time to read the notes, and return False once stopped."""
        if not self.stopped and self._had_event(_POLL_SECONDS):
            deadline = time.monotonic() + _MAX_QUIET_TIMES * self._quiet
            while not self.stopped and self._had_event(self._quiet) and time.monotonic() < deadline:
                pass
        while self._had_event(0):
            pass
        if self._folders_changed and not self.stopped:
            self._watch_folder()
        return not self.stopped

    def dispatch(self, event: "FileSystemEvent") -> None:
        """Note an event. Watchdog calls this in its own thread."""
        if event.event_type not in _CHANGES or (event.is_directory and event.event_type == "modified"):
            return
        for path in (Path(str(name)) for name in (event.src_path, event.dest_path) if name):
            at_top = path.parent == self._workspace
            if path == self._folder or (event.is_directory and not at_top and not notes_reader.is_ignored(path.name)):
                self._folders_changed = True
            elif not (notes_reader.is_named_as_note if at_top else notes_reader.is_markdown)(path.name):
                continue
            self._events.put(None)

    def _had_event(self, seconds: float) -> bool:
        try:
            self._events.get(timeout=seconds)
        except Empty:
            return False
        return True

    def _watch_folder(self) -> None:
        """Watch ``memory/`` anew, since watchdog follows no folder that is replaced or moved in from outside."""
        self._folders_changed = False
        if self._watch:
            with suppress(KeyError):
                self._observer.unschedule(self._watch)
        self._watch = self._add(self._folder.resolve(), recursive=True) if self._folder.is_dir() else None

    def _add(self, folder: Path, *, recursive: bool) -> "ObservedWatch | None":
        try:
            return self._observer.schedule(self, str(folder), recursive=recursive)  # type: ignore[arg-type]
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ConfigError(f"{folder}: cannot be watched: {error.strerror or error}") from None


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
    def __init__(self, workspace: Path, memory: AgentRecords) -> None:
        self._workspace, self._memory = workspace, memory
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._faults: dict[Path, str] = {}

    def catch_up(self, is_stopped: Callable[[], bool] = bool) -> Round:
        """Read the notes that have changed. It looks at every file, so a lost event does no harm."""
        result, intake = Round(), Intake(self._memory)
        stamps: dict[Path, tuple[int, ...]] = {}
        faults: dict[Path, str] = {}

        def refused(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                faults[Path(error.filename)] = f"{error.filename}: {error.strerror}"

        for path in notes_reader.notes_of_workspace(self._workspace, refused):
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
        for path in notes_reader.notes_of_workspace(self._workspace, lambda _: None) if given else ():
            if str(path.resolve()) in given:
                with suppress(InputError):  # The instructions stay as they are, and `import` names the fault.
                    self._read(path, intake, Round())
        intake.finish()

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
