"""Where an event's task and rules lie. Every event loads this, so it imports little."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from acc_guard import _clock

TASKS = "tasks"


class Site(NamedTuple):
    workspace: Path
    store: Path
    agent: str | None
    """None when it is left to be detected."""
    session: str = ""
    """The host's name for the task. It is never stored, and so can salt what is."""
    url: str | None = None
    """Of a shared store, of which ``store`` is this machine's copy."""

    @property
    def task_file(self) -> Path:
        name = hashlib.sha256(self.session.encode("utf-8", "replace")).hexdigest()[:24]
        return self.store / TASKS / f"{name}.json"

    def stored_task(self) -> dict[str, Any]:
        """Empty if there is none, or it has expired, or it cannot be read: a task is never worth an error."""
        try:
            data: dict[str, Any] = json.loads(self.task_file.read_bytes())
            return data if data["expires"] > _clock.current.now().timestamp() else {}
        except (OSError, ValueError, TypeError, KeyError):
            return {}
