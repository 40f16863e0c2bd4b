"""Driving a cycle from sync code that may be on an event loop, such as an inline callback."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from acc_guard._healing.commands import Command, Flow, Io
from acc_guard._healing.drivers import drive, perform

T = TypeVar("T")

# One thread keeps the writes in order. Python waits for it at exit.
_writer = ThreadPoolExecutor(1, "acc-guard")
_latest: Future[object] | None = None


def drive_without_blocking(flow: Flow[T]) -> T:
    """On an event loop, the store is used behind the caller's back, and reads come back empty."""
    asyncio = sys.modules.get("asyncio")
    return drive(flow, None if asyncio is None or asyncio._get_running_loop() is None else _perform_later)


def without_blocking(function: Callable[[], object]) -> None:
    """Use the store now or, on an event loop, as soon as possible."""

    def flow() -> Flow[None]:
        yield Io(function)

    drive_without_blocking(flow())


def _perform_later(command: Command) -> object:
    global _latest
    if not isinstance(command, Io):
        return perform(command)
    _latest = _writer.submit(command.function)
    return None


def catch_up() -> None:
    """Wait for the writes made so far, so that a reader sees them."""
    if _latest is not None:
        _latest.exception()


def _start_afresh() -> None:
    global _writer, _latest
    _writer, _latest = ThreadPoolExecutor(1, "acc-guard"), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
