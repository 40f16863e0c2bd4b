"""What really happened in a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """One recorded call."""

    tool: str
    values: tuple[str, ...]
    """Each text or number among its arguments."""
    result: str
    state: Literal["ok", "failed", "unknown"]
    reads: bool
    general: bool
    """A shell, a browser or a tool whose name says nothing: it could have done anything."""
    command: str | None = None
    """Its shell command, if it has one."""
    checks: bool = False
    """It runs tests, a linter or a build."""
    earlier: bool = False
    """From an earlier turn of the conversation. It backs a restated claim, and blocks nothing."""

    @property
    def wrote(self) -> bool:
        return self.state == "ok" and not self.reads

    @cached_property
    def text(self) -> str:
        return "\n".join((*self.values, self.result))


@dataclass(frozen=True, slots=True)
class Evidence:
    workspace: Path | None
    """None when there is no disk to ask, as for a recorded run. Then only the receipts show a file."""
    started: float | None = None
    """When the task began, as a file's time. None outside a task, where there are no receipts either."""
    receipts: Sequence[Receipt] = ()

    @property
    def in_task(self) -> bool:
        return self.started is not None

    @property
    def current(self) -> list[Receipt]:
        return [receipt for receipt in self.receipts if not receipt.earlier]
