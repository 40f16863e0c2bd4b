"""Carrying out a cycle's commands, with or without an event loop."""

import inspect
from concurrent import futures
from contextlib import closing
from typing import Any, TypeVar

from acc_guard import _clock
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._healing import scope
from acc_guard._healing.commands import Command, Flow, Io, Queue, Run, Sleep
from acc_guard._healing.outcome import Outcome

T = TypeVar("T")


def drive(flow: Flow[T]) -> T:
    with closing(flow):
        answer = None
        while True:
            try:
                command = flow.send(answer)
            except StopIteration as stop:
                result: T = stop.value
                return result
            answer = perform(command)


async def adrive(flow: Flow[T]) -> T:
    with closing(flow):
        answer = None
        while True:
            try:
                command = flow.send(answer)
            except StopIteration as stop:
                result: T = stop.value
                return result
            answer = await _aperform(command)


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
            return await asyncio.to_thread(command.function)
        case Sleep():
            return await _clock.current.asleep(command.seconds)
        case Queue():
            done, _ = await asyncio.wait([asyncio.wrap_future(command.until)], timeout=command.timeout)
            return bool(done)


def _run(command: Run) -> Outcome:
    token = scope.current.set(command.scope)
    try:
        return Outcome(command.function())
    except Exception as error:
        if is_control_flow(error):
            raise
        return Outcome(error=error)
    finally:
        scope.current.reset(token)


async def _arun(command: Run) -> Outcome:
    import asyncio

    token = scope.current.set(command.scope)
    try:
        if not command.may_block:
            return Outcome(await command.function())
        # Through _run, since a StopIteration cannot cross from a thread to a future.
        outcome = await asyncio.to_thread(_run, command)
        return Outcome(await outcome.value) if inspect.isawaitable(outcome.value) else outcome
    except asyncio.CancelledError:
        command.on_cancel()
        raise
    except Exception as error:
        if is_control_flow(error):
            raise
        return Outcome(error=error)
    finally:
        scope.current.reset(token)
