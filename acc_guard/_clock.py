"""Defines the one source of time, so that tests can replace it."""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    if TYPE_CHECKING:

        def monotonic(self) -> float: ...

    else:  # Every guarded call reads it, and so must not pay for a Python frame.
        monotonic = staticmethod(time.monotonic)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def asleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)


current = Clock()
"""Read it as ``_clock.current`` at each use: ``acc_guard.testing`` swaps it."""
