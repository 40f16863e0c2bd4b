"""One step of the guard's, as a telemetry hook receives it."""

from dataclasses import dataclass
from datetime import datetime

from acc_guard._records.failure import Category


@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    """One step of a healing cycle, or its end. It holds no argument and no result, and its texts are redacted."""

    step: str
    """A run: ``call``, ``retry``, ``repair``, ``fix``, ``fallback``, ``narrow`` or ``verify``. Or ``end``; ``failure``
    for one that has no cycle, such as a failed check; or ``write`` when a write changes its state in the ledger."""
    outcome: str
    """Of a run: ``succeeded`` or ``failed``. Of an end: ``healed``, ``escalated``, ``refused`` or ``interrupted``.
    Of a write: its new state. Else ``recorded``."""
    at: datetime
    seconds: float = 0.0
    """How long the run took, or the whole cycle."""
    tool: str | None
    category: Category | None = None
    signature: str | None = None
    detail: str = ""
    """What was tried, or why the cycle has stopped."""
    agent: str
    task: str = ""
    cycle: str = ""
    """Equal for the events of one call."""
    write: str = ""
    """The id of the write whose state has changed."""
    runs: "tuple[Event, ...]" = ()
    """For an end, the runs that came before it."""
