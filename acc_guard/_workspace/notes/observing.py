"""Waiting until a workspace's notes have changed, and the writing has paused."""

import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Self

from acc_guard._errors import ConfigError
from acc_guard._workspace.notes import files

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent
    from watchdog.observers.api import ObservedWatch

_LOOK_ANYWAY = 60.0
"""Seconds. A linked file and a network drive change without an event."""
_PATIENCE = 10
"""A file that is written without pause is read after this many quiet times all the same."""
# Opening and closing a file are events too, and our own reading would wake us.
_CHANGES = ("created", "modified", "moved", "deleted")


class Bell:
    def __init__(self, workspace: Path, quiet_seconds: float) -> None:
        try:
            from watchdog.observers import Observer
        except ImportError:
            raise ConfigError("watching needs watchdog; run: pip install 'acc-guard[watch]', or use --once") from None
        self._workspace, self._quiet = workspace.resolve(), quiet_seconds
        self._folder = self._workspace / files.FOLDER
        self._observer = Observer()
        self._watch: ObservedWatch | None = None
        # Of all that can be waited on, only this may be used in a signal handler.
        self._rings = SimpleQueue[None]()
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
        self._rings.put(None)

    def wait(self) -> bool:
        """False once stopped."""
        if not self.stopped and self._rang(_LOOK_ANYWAY):
            deadline = time.monotonic() + _PATIENCE * self._quiet
            while not self.stopped and self._rang(self._quiet) and time.monotonic() < deadline:
                pass
        while self._rang(0):
            pass
        if self._folders_changed and not self.stopped:
            self._watch_folder()
        return not self.stopped

    def dispatch(self, event: "FileSystemEvent") -> None:
        """Called by watchdog, in its thread."""
        if event.event_type not in _CHANGES or (event.is_directory and event.event_type == "modified"):
            return
        for path in (Path(str(name)) for name in (event.src_path, event.dest_path) if name):
            at_top = path.parent == self._workspace
            if path == self._folder or (event.is_directory and not at_top and not files.is_ignored(path.name)):
                self._folders_changed = True
            elif not (files.is_named_as_note if at_top else files.is_markdown)(path.name):
                continue
            self._rings.put(None)

    def _rang(self, seconds: float) -> bool:
        try:
            self._rings.get(timeout=seconds)
        except Empty:
            return False
        return True

    def _watch_folder(self) -> None:
        """Anew, since watchdog follows neither a folder that is replaced nor one that is moved in from outside."""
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
