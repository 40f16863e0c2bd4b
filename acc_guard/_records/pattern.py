"""All failures with one signature."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from acc_guard._records.codec import digest
from acc_guard._records.failure import Category
from acc_guard._records.fix import Fix


class Severity(StrEnum):
    NORMAL = "normal"
    WARNING = "warning"
    CRITICAL = "critical"


def pattern_id(tool: str | None, signature: str) -> str:
    return digest(tool or "", signature)


@dataclass(frozen=True, kw_only=True, slots=True)
class Pattern:
    """All failures of one tool with one signature."""

    id: str
    tool: str | None
    signature: str
    signature_version: int
    category: Category
    example: str
    """The first failure's redacted text, from which a later algorithm can compute a new signature."""
    next_action: str = ""
    count: int = 0
    """Tasks that met the failure, plus explicit ``record`` calls."""
    healed: int = 0
    escalated: int = 0
    refused: int = 0
    first_seen: datetime
    last_seen: datetime
    contexts: tuple[str, ...] = ()
    mitigation: str | None = None
    episodes: tuple[str, ...] = ()
    """The ids of the latest healing cycles, oldest first."""
    fixes: tuple[Fix, ...] = field(default=(), metadata={"stored": False})
    severity: Severity = field(default=Severity.NORMAL, metadata={"stored": False})
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
