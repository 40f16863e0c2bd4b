"""One thing that happened."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from acc_guard._records.failure import Category


@dataclass(frozen=True, slots=True)
class Attempt:
    """One run within a healing cycle."""

    action: str
    """``call``, ``retry``, ``repair``, ``fix``, ``fallback`` or ``narrow``."""
    detail: str
    ok: bool
    error: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True, slots=True)
class Episode:
    """One healing cycle: a failed call and all that was done about it."""

    id: str
    """Starts with the time, so that ids sort oldest first."""
    kind: str = "healing"
    at: datetime
    agent: str
    task: str
    objective: str = ""
    tool: str | None = None
    signature: str = ""
    category: Category = Category.UNKNOWN
    attempts: tuple[Attempt, ...] = ()
    outcome: str = ""
    """``success`` or ``blocked``."""
    evidence: str = ""
    rule: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
