"""What a cycle asks of its driver. The cycle is a generator, so that sync and async share one copy of the logic."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from acc_guard._healing.frames import Frame

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Run:
    """Run the user's code; the answer is an Outcome."""

    function: Callable[[], Any]
    frame: Frame | None
    may_block: bool = False
    """It may be sync even though the tool is async."""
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


Command = Run | Io | Sleep | Queue
Flow = Generator[Command, Any, T]
