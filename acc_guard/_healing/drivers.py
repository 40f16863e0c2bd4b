"""Carrying out a cycle's commands, with or without an event loop."""

import inspect
import os
from collections.abc import Callable
from concurrent import futures
from contextlib import closing
from contextvars import Token, copy_context
from functools import lru_cache, partial
from typing import Any, TypeVar

from acc_guard import _clock
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._healing import frames
from acc_guard._healing.commands import Command, Flow, Io, Queue, Run, Sleep
from acc_guard._healing.outcome import Outcome

T = TypeVar("T")

_THREADS = 16


def drive(flow: Flow[T], perform_with: Callable[[Command], Any] | None = None) -> T:
    with closing(flow):
        resume: Callable[[], Command] = flow.__next__
        while True:
            try:
                command = resume()
            except StopIteration as stop:
                result: T = stop.value
                return result
            try:
                resume = partial(flow.send, (perform_with or perform)(command))
            except BaseException as fault:  # noqa: BLE001  # The flow fails open, and lets control flow pass.
                resume = partial(flow.throw, fault)


async def adrive(flow: Flow[T]) -> T:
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


def perform(command: Command) -> Any:
    match command:
        case Run():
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
        case Run():
            return await _arun(command)
        case Io():
            return await off_loop(command.function)
        case Sleep():
            return await _clock.current.asleep(command.seconds)
        case Queue():
            done, _ = await asyncio.wait([asyncio.wrap_future(command.until)], timeout=command.timeout)
            return bool(done)


async def off_loop(function: Callable[..., T], *arguments: Any) -> T:
    """In threads of our own. Calls that wait for a locked store would fill the loop's, which also looks up hosts."""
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


def _run(command: Run) -> Outcome:
    token = _enter(command.frame)
    try:
        return Outcome(command.function())
    except Exception as error:  # noqa: BLE001
        return _outcome_of(error, command)
    finally:
        _leave(token)


async def _arun(command: Run) -> Outcome:
    import asyncio

    token = _enter(command.frame)
    try:
        if not command.may_block:
            return Outcome(await command.function())
        # Through _run, since a StopIteration cannot cross from a thread to a future.
        outcome = await asyncio.to_thread(_run, command)
        return Outcome(await outcome.value) if inspect.isawaitable(outcome.value) else outcome
    except Exception as error:  # noqa: BLE001
        return _outcome_of(error, command)
    finally:
        _leave(token)


def _enter(frame: frames.Frame | None) -> Token[frames.Frame | None]:
    token = frames.current.set(frame)
    if frame and frame.call and frame.call.is_in_conversation:
        frames.under_way[id(token)] = frame.call.task
    return token


def _leave(token: Token[frames.Frame | None]) -> None:
    frames.under_way.pop(id(token), None)
    frames.current.reset(token)


def _outcome_of(error: Exception, command: Run) -> Outcome:
    if not is_control_flow(error):
        return Outcome(error=error)
    if command.may_pause:
        raise error
    return Outcome()
