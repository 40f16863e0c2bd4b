"""Helps to test guarded code, with an isolated store, a fake clock, and no waiting."""

import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import Any

from acc_guard import _clock, _faults
from acc_guard._guard import default
from acc_guard._guard.guard import Guard
from acc_guard._healing import drivers
from acc_guard._records.episode import Episode

__all__ = ["FakeClock", "Sandbox", "sandbox"]


class FakeClock(_clock.Clock):
    """Keeps a time that moves only when the guard waits or the test says so.

    Attributes:
        waits: The seconds of each wait that the guard has made.
    """

    def __init__(self) -> None:
        self._start = datetime.now(UTC)
        self._origin = _clock.current.monotonic()
        self._elapsed = 0.0
        self._lock = threading.Lock()
        self.waits: list[float] = []

    def advance(self, seconds: float | timedelta) -> None:
        """Move time on.

        A negative step sets the date back, and monotonic time does not follow, as on a real machine.
        """
        step = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        with self._lock:
            self._start += timedelta(seconds=min(step, 0))
            self._elapsed += max(step, 0)

    def now(self) -> datetime:
        # A tick for each reading keeps events in their order.
        with self._lock:
            self._start += timedelta(microseconds=1)
            return self._start + timedelta(seconds=self._elapsed)

    def monotonic(self) -> float:
        return self._origin + self._elapsed

    def sleep(self, seconds: float) -> None:
        self.waits.append(seconds)
        self.advance(seconds)

    async def asleep(self, seconds: float) -> None:
        self.sleep(seconds)
        await super().asleep(0)


@dataclass(frozen=True)
class Sandbox:
    """Holds the temporary default guard that :func:`sandbox` provides, with its clock and its store's folder."""

    guard: Guard
    clock: FakeClock
    store: Path

    def episodes(self) -> list[Episode]:
        """Return an episode for each healing cycle so far, oldest first."""
        drivers.catch_up()
        return [episode for episode in self.guard._repository.episodes if episode.kind == "healing"]


@contextmanager
def sandbox(*, config: Mapping[str, Any] | str | PathLike[str] | None = None) -> Iterator[Sandbox]:
    """Give the default guard a temporary store and workspace, and every guard a fake clock.

    It affects the whole process, so tests that use it cannot share one in parallel threads.

    Raises:
        AssertionError: On leaving, if the guard swallowed a fault of its own.
    """
    faults: list[Exception] = []
    # A tool whose host stopped waiting for it may still be recording its end in another thread.
    with tempfile.TemporaryDirectory(prefix="acc-guard-", ignore_cleanup_errors=True) as folder:
        store = Path(folder) / ".acc-guard"
        box = Sandbox(Guard(store, workspace=folder, config=config), FakeClock(), store)
        before = default.guard, _clock.current
        default.guard, _clock.current = box.guard, box.clock
        _faults.watchers.append(faults)
        try:
            yield box
        finally:
            drivers.catch_up()
            box.guard._repository.close()
            box.guard._core.ledger.close()
            _faults.watchers[:] = [other for other in _faults.watchers if other is not faults]
            default.guard, _clock.current = before
    if faults:
        raise AssertionError(f"acc-guard swallowed {len(faults)} fault(s) of its own") from faults[0]
