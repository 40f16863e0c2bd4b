"""How one run, and one whole call, came out."""

from dataclasses import dataclass
from typing import Any

from acc_guard._records.escalation import Escalation
from acc_guard._records.failure import Failure


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a run returned or raised."""

    value: Any = None
    error: Exception | None = None


@dataclass(frozen=True, slots=True)
class Trouble:
    """A layer's finding that a run failed."""

    evidence: object
    """The exception or result to classify."""
    invalid: bool = False
    """The arguments were turned away before the tool's body ran."""
    failure: Failure | None = None
    """Set when the layer knows better than the classifier."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Ending:
    outcome: Outcome | None
    """None when the call was refused."""
    escalation: Escalation | None = None
    output: str = ""
    """The failure's redacted text, where the escalation shows only a part of it."""
    notes: tuple[str, ...] = ()
    """What a model must know about a successful result."""
    holds: frozenset[str] = frozenset()
    """The keys under which a repeat of this write is held."""
    ends_run: bool = False
    aborts_run: bool = False
    """The run should have ended long ago, and nothing has ended it."""

    @property
    def text(self) -> str:
        """What a model reads in place of a failed result."""
        return f"{self.output}\n\n{self.escalation}" if self.output else str(self.escalation)
