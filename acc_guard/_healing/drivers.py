"""Defines the commands that a cycle yields, and the drivers that carry them out with or without an event loop.

A cycle is a generator (a ``Flow``), so that sync and async calls share one copy of the logic.
"""

import inspect
import os
import sys
from collections.abc import Callable, Generator
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

from acc_guard import _clock
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._faults import fail_open
from acc_guard._healing import task
from acc_guard._healing.target import Outcome
from acc_guard._healing.task import Frame

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Invoke:
    """Run the user's code; the answer is an Outcome."""

    function: Callable[[], Any]
    frame: Frame | None
    may_block: bool = False
    """The function may be sync even though the tool is async."""
    may_pause: bool = True
    """When False, a framework's interrupt is taken as no answer."""


@dataclass(frozen=True, slots=True)
class Io:
    """Use the store; the answer is what ``function`` returns, or None from a driver that cannot wait for it."""

    function: Callable[[], Any]


@dataclass(frozen=True, slots=True)
class Sleep:
    seconds: float


@dataclass(frozen=True, slots=True)
class Queue:
    """Wait for other calls, in real time; the answer is whether one ended in time."""

    until: Future[None]
    timeout: float


Command = Invoke | Io | Sleep | Queue
Flow = Generator[Command, Any, T]


_THREADS = 16


def use_store(doing: str, function: Callable[[], object]) -> Flow[Any]:
    """Have the driver call a function that does I/O. A fault in it is logged, and the answer is then None."""

    def guarded() -> object:
        with fail_open(doing):
            return function()
        return None

    return (yield Io(guarded))


def drive(flow: Flow[T], perform_with: Callable[[Command], Any] | None = None) -> T:
    """Carry out a flow's commands in this thread, and return its result."""
    with closing(flow):
        resume: Callable[[], Command] = flow.__next__
        while True:
            try:
                command = resume()
            except StopIteration as stop:
                result: T = stop.value
                return result
            try:
                resume = partial(flow.send, (perform_with or _perform)(command))
            except BaseException as fault:  # noqa: BLE001  # The flow fails open, and lets control flow pass.
                resume = partial(flow.throw, fault)


async def adrive(flow: Flow[T]) -> T:
    """Carry out a flow's commands without blocking the event loop, and return its result."""
    with closing(flow):
        resume: Callable[[], Command] = flow.__next__
        while True:
            try:
                command = resume()
            except StopIteration as stop:
                result: T = stop.value
                return result
            try:
                resume = partial(flow.send, await _aperform(command))
            except BaseException as fault:  # noqa: BLE001
                resume = partial(flow.throw, fault)


def _perform(command: Command) -> Any:
    match command:
        case Invoke():
            return _run(command)
        case Io():
            return command.function()
        case Sleep():
            return _clock.current.sleep(command.seconds)
        case Queue():
            return bool(futures.wait([command.until], command.timeout).done)


async def _aperform(command: Command) -> Any:
    import asyncio

    match command:
        case Invoke():
            return await _arun(command)
        case Io():
            return await off_loop(command.function)
        case Sleep():
            return await _clock.current.asleep(command.seconds)
        case Queue():
            done, _ = await asyncio.wait([asyncio.wrap_future(command.until)], timeout=command.timeout)
            return bool(done)


async def off_loop(function: Callable[..., T], *arguments: Any) -> T:
    """Run a function in our own threads. A locked store would fill the loop's pool, which also looks up hosts."""
    import asyncio

    try:
        running = _pool(os.getpid()).submit(copy_context().run, function, *arguments)
    except RuntimeError:  # No thread can start, as at shutdown.
        return function(*arguments)
    # A caller that is cancelled must not keep a write's outcome from being stored.
    return await asyncio.shield(asyncio.wrap_future(running))


@lru_cache(maxsize=1)
def _pool(_process: int) -> "futures.ThreadPoolExecutor":
    return futures.ThreadPoolExecutor(_THREADS, "acc-guard")


def _run(command: Invoke) -> Outcome:
    token = task.current.set(command.frame)
    try:
        return Outcome(command.function())
    except Exception as error:  # noqa: BLE001
        return _outcome_of(error, command)
    finally:
        task.current.reset(token)


async def _arun(command: Invoke) -> Outcome:
    import asyncio

    token = task.current.set(command.frame)
    try:
        if not command.may_block:
            return Outcome(await command.function())
        # Through _run, since a StopIteration cannot cross from a thread to a future.
        outcome = await asyncio.to_thread(_run, command)
        return Outcome(await outcome.value) if inspect.isawaitable(outcome.value) else outcome
    except Exception as error:  # noqa: BLE001
        return _outcome_of(error, command)
    finally:
        task.current.reset(token)


def _outcome_of(error: Exception, command: Invoke) -> Outcome:
    if not is_control_flow(error):
        return Outcome(error=error)
    if command.may_pause:
        raise error
    return Outcome()


# These drive a cycle from sync code that may be on an event loop, such as an inline callback.

# One thread keeps the writes in order. Python waits for it at exit.
_writer = ThreadPoolExecutor(1, "acc-guard")
_latest: Future[object] | None = None


def drive_without_blocking(flow: Flow[T]) -> T:
    """Drive a flow. On an event loop its uses of the store are left to a thread, so its reads come back empty."""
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
        return _perform(command)
    _latest = _writer.submit(command.function)
    return None


def catch_up() -> None:
    """Wait for the uses of the store that were left to a thread, so that a reader sees them."""
    if _latest is not None:
        _latest.exception()


def _reset_after_fork() -> None:
    global _writer, _latest
    _writer, _latest = ThreadPoolExecutor(1, "acc-guard"), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
