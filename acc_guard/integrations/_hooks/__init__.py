"""Hosts that run the tools themselves, and start a process of ours for each event."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from acc_guard import _clock
from acc_guard._records.errors import InputError
from acc_guard._store.database import TASKS

# Where an event's task and rules lie. Every event loads this, so it imports little.

SESSIONS = "sessions"


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:24]


class HookPaths(NamedTuple):
    workspace: Path
    store: Path
    agent: str | None
    """None when it is left to be detected."""
    faults: list[str]
    """What this event has found to be broken, for a person."""
    session: str = ""
    """The host's name for the task. It is never stored, and so can salt what is."""
    url: str | None = None
    """Of a shared store, of which ``store`` is this machine's copy."""
    conversation: str = ""
    """The host's name for the session, which outlives a task."""
    scope: str = "owner"
    """Whose data the event reads and writes. The name is spelt out here, since its module is slow to load."""
    unusable: str = ""
    """Why the store that was named cannot be used. ``store`` is then the workspace's own folder, for its rules."""

    def report(self, fault: str) -> None:
        self.faults.append(fault)

    @property
    def task_file(self) -> Path:
        return self.store / TASKS / f"{short_digest(self.session)}.json"

    @property
    def open_mark(self) -> Path:
        """It exists while the conversation has a write that is running or unknown."""
        return self.conversation_file("open")

    def conversation_file(self, kind: str) -> Path:
        return self.store / SESSIONS / f"{short_digest(self.conversation)}.{kind}"

    def stored_task(self) -> dict[str, Any]:
        """Empty if there is none, or it has expired, or it cannot be read: a task is never worth an error."""
        try:
            data: dict[str, Any] = json.loads(self.task_file.read_bytes())
            return data if data["expires"] > _clock.current.now().timestamp() else {}
        except (OSError, ValueError, TypeError, KeyError):
            return {}


# Reading an event's fields, with an error that names the one at fault.

T = TypeVar("T")

_KINDS: dict[type, str] = {str: "text", dict: "an object"}


def field(event: Mapping[str, Any], name: str, kind: type[T]) -> T:
    if not isinstance(value := event.get(name), kind):
        raise InputError(f"standard input: the event's `{name}` must be {_KINDS[kind]}")
    return value
