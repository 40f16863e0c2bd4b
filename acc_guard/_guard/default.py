"""Picks the guard of a decorator or an adapter: its own, else the current task's, else the default one."""

from pathlib import Path
from typing import Any

from acc_guard._config.places import Places, locate
from acc_guard._guard.core import Core
from acc_guard._guard.guard import Guard
from acc_guard._healing.task import Frame
from acc_guard._records.errors import ConfigError

guard: Guard | None = None
"""The default guard is made on first use. ``acc_guard.testing`` swaps it for its own."""


def check_guard(given: object) -> Guard | None:
    """Return the value of a ``guard=`` option. Raises ConfigError if it is no Guard."""
    if given is None or isinstance(given, Guard):
        return given
    raise ConfigError(f"guard must be a Guard, not {type(given).__name__}")


def core_for(own: Guard | None, around: Frame | None) -> Core:
    """Return the core of the given guard, else that of the frame around the caller, else the default guard's."""
    global guard
    if own is not None:
        return own._core
    if around is not None:
        return around.healer  # type: ignore[return-value]  # Every frame is made with a Core.
    if guard is None:
        made = Guard()
        guard = guard or made
    return guard._core


class SendersDefault:
    """Stands for the default guard in a function that is pickled for a worker, which may start in another folder."""

    def __reduce__(self) -> tuple[Any, ...]:
        places = _default_places()
        return _default_of_sender, (places.server, places.store, places.name, places.workspace)


def _default_of_sender(server: Any, store: Path, agent: str, workspace: Path) -> Guard | None:
    """Return None if the worker's own default is the same, or if the sender's folder is on another machine."""
    if _default_places().store == store or not (server or store.is_dir()):
        return None
    return Guard(server or store, agent=agent, workspace=workspace)


def _default_places() -> Places:
    return guard._places if guard else locate(None, None, None)
