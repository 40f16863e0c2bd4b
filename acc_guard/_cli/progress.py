"""Draws the bar that shows transcripts being read, and keeps what the reader passed over."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from acc_guard._failures.redact import printable, redact
from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import Listener

if TYPE_CHECKING:
    from rich import progress

MAX_LISTED = 100


class Progress(Listener):
    """Represents a listener that draws the bar while its ``with`` block lasts.

    ``listed`` holds the first things that were passed over, and ``total`` counts them all.
    """

    def __init__(self, label: str = "Reading") -> None:
        self.listed: list[Json] = []
        self.total = 0
        self._label = label
        self._bar: progress.Progress | None = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn())
            self._bar = progress.Progress(
                self._label, *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._task = self._bar.add_task("", total=None)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def expect(self, paths: Iterable[Path]) -> None:
        """Set the bar's length to the size of these files."""
        if self._bar:
            size = 0
            for path in paths:
                with suppress(OSError):
                    size += path.stat().st_size
            self._bar.update(self._task, total=size or None)

    def advanced(self, size: int, /) -> None:
        if self._bar:
            self._bar.advance(self._task, size)

    def passed_over(self, path: Path | str, place: str, reason: str) -> None:
        self.total += 1
        if len(self.listed) < MAX_LISTED:
            self.listed.append({"path": redact(str(path)), "place": printable(redact(place)), "reason": reason})
