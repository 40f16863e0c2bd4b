"""What healing needs from a guard."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from acc_guard._config.settings import Settings
from acc_guard._healing.task import TaskRegistry
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix
from acc_guard._records.quotation import Quotation
from acc_guard._records.report import Report
from acc_guard._records.rule import Rule

if TYPE_CHECKING:
    from acc_guard._healing.writes.ledger import Ledger
    from acc_guard._records.event import Event


class Memory(Protocol):
    """Each method may do I/O."""

    def within(self, scope: str) -> "Memory":
        """The same for one scope. This one does no I/O."""

    def fixes(self, tool: str) -> Sequence[Fix]: ...

    def save(self, report: Report) -> None: ...

    def lesson_for(self, failure: Failure) -> str | None: ...


class Watch(Protocol):
    """A copy of the stored rules and outages. Only ``refresh``, ``passed``, ``worked`` and ``matched`` do I/O."""

    stale_at: float
    """When the copy must be refreshed, by the monotonic clock."""
    tools: Container[str]
    """Those whose calls it must see. It is false when there is none."""

    def refresh(self) -> None: ...

    def enforced_on(self, tool: str) -> Sequence[Rule]: ...

    def proven_by(self, tool: str) -> Sequence[Rule]: ...

    def is_down(self, tool: str) -> bool: ...

    def worked(self, tool: str) -> None: ...

    def is_news(self, rule: Rule) -> bool: ...

    def passed(self, rule: Rule) -> None: ...

    def matched(self, rule: Rule, *, blocked: bool) -> None: ...


@dataclass(frozen=True)
class Healer:
    settings: Settings
    memory: Memory
    watch: Watch
    recall: Callable[[Failure, str], Quotation | None]
    """One bounded look-up of an earlier fix in the workspace, for a reader of this scope."""
    ledger: "Ledger"
    workspace: Path
    store: str
    agent: str
    on_event: "Callable[[Event], object] | None" = None
    tasks: TaskRegistry = field(default_factory=TaskRegistry)
