"""Serves the hosts that run the tools themselves, and start a process of ours for each event.

The agent waits for each event. So this module, ``precheck`` and ``events`` import little, and load the others only for
an event that needs the guard. ``calls`` decides on tool calls, ``answers`` checks a final answer, and ``tasks`` stores
the task between events. ``lessons``, ``progress`` and ``writes`` look at most events, and so import little too.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from acc_guard import _clock
from acc_guard._records.errors import InputError
from acc_guard._store.database import TASKS

SESSIONS = "sessions"
# Of a shell's arguments, a label only describes the call. Another limit makes a new try, but not another write.
LABELS_AND_LIMITS = {
    **dict.fromkeys(("Bash", "PowerShell"), (("description",), ("timeout", "run_in_background"))),
    "exec": (("title",), ("timeout", "timeoutSeconds", "yieldMs", "background")),
}


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:24]


class HookPaths(NamedTuple):
    """Says where one event's store, task and conversation lie, and what the event has found to be broken."""

    workspace: Path
    store: Path
    agent: str | None
    """It is None when the agent's name is left to be detected."""
    faults: list[str]
    """These lines tell a person what is broken."""
    session: str = ""
    """This is the host's name for the task. It is never stored, and so can salt what is."""
    url: str | None = None
    """This names a shared store, of which ``store`` is this machine's copy."""
    conversation: str = ""
    """This is the host's name for the session, which outlives a task."""
    scope: str = "owner"
    """The event reads and writes this scope's data. The default is spelt out, since its module is slow to load."""
    unusable: str = ""
    """This says why the named store's rules cannot be known. ``store`` is then its copy or the workspace's folder."""

    def report(self, fault: str) -> None:
        self.faults.append(fault)

    @property
    def task_file(self) -> Path:
        return self.store / TASKS / f"{short_digest(self.session)}.json"

    @property
    def progress_file(self) -> Path:
        return self.conversation_file("seen")

    @property
    def open_mark(self) -> Path:
        """Return the file that exists while the conversation has a write that is running or unknown."""
        return self.conversation_file("open")

    def conversation_file(self, kind: str) -> Path:
        return self.store / SESSIONS / f"{short_digest(self.conversation)}.{kind}"

    def stored_task(self) -> dict[str, Any]:
        """Return the stored task, or an empty dict if it is missing, expired or unreadable, which is worth no error."""
        try:
            data: dict[str, Any] = json.loads(self.task_file.read_bytes())
            return data if data["expires"] > _clock.current.now().timestamp() else {}
        except (OSError, ValueError, TypeError, KeyError):
            return {}


class Call(NamedTuple):
    """Describes a tool call as the host's event does."""

    tool: str
    arguments: dict[str, Any]
    id: object
    folder: object
    is_open_ended: bool = True
    """The tool is not known to stay within this machine's files."""
    can_interrupt: bool = False
    """The host can ask a person whether a held write may run, and can end a run."""


class Decision(NamedTuple):
    refusal: str | None = None
    question: str | None = None
    """The host must ask a person first, for this reason."""
    notes: str = ""
    last_words: str | None = None
    """The run should end with these."""


T = TypeVar("T")

_KINDS: dict[type, str] = {str: "text", dict: "an object"}


def field(event: Mapping[str, Any], name: str, kind: type[T]) -> T:
    """Return a field of the event. Raises InputError, which names the field, if it is of another kind."""
    if not isinstance(value := event.get(name), kind):
        raise InputError(f"standard input: the event's `{name}` must be {_KINDS[kind]}")
    return value
