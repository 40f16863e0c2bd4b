"""What healing needs from a guard."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from acc_guard._config.settings import Settings
from acc_guard._healing.task import TaskRegistry
from acc_guard._records.fix import Fix
from acc_guard._records.report import Report


class Memory(Protocol):
    """Both methods may do I/O."""

    def fixes(self, tool: str) -> Sequence[Fix]: ...

    def save(self, report: Report) -> None: ...


@dataclass(frozen=True)
class Healer:
    settings: Settings
    memory: Memory
    store: str
    agent: str
    tasks: TaskRegistry = field(default_factory=TaskRegistry)
