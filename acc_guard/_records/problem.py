"""One numbered entry of the notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from acc_guard._records.codec import digest
from acc_guard._records.severity import Severity

WHYS = 5
STATUSES = ("open", "pending", "fixed")


@dataclass(frozen=True, kw_only=True, slots=True)
class Problem:
    """One numbered entry of the notebook."""

    id: str
    number: int = 0
    """0 until the notebook gives it one."""
    title: str
    date: datetime
    severity: Severity = Severity.WARNING
    symptoms: tuple[str, ...] = ()
    whys: tuple[str, ...] = ()
    """The chain to the root cause, as far as it is known. An empty text is a why that is still open."""
    fix: str = ""
    prevention: str = ""
    status: str = "open"
    notes: Mapping[str, Any] = field(default_factory=dict)
    """The texts of any other sections, by their labels."""
    pattern: str | None = None
    draft: bool = False
    """The guard wrote it, and no person has edited it."""
    updated: datetime
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def chain(whys: Sequence[str]) -> tuple[str, ...]:
    """The whys as they are stored: without the open ones at the end."""
    return tuple(whys[: max((place for place, why in enumerate(whys, 1) if why), default=0)])


def padded(whys: Sequence[str]) -> list[str]:
    """The whys as they are shown: at least five."""
    return [*whys, *[""] * (WHYS - len(whys))]


def problem_id(pattern: str) -> str:
    """Of a pattern's own entry."""
    return digest("problem", pattern)
