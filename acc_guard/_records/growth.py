"""What one agent did on one day. EXP, level, quests and the profile are computed from these on reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True, slots=True)
class Growth:
    id: str
    """The day, such as ``2026-04-01``."""
    agent: str
    activity: Mapping[str, float] = field(default_factory=dict)
    """How often, by activity."""
    carried: Mapping[str, float] = field(default_factory=dict)
    """Imported EXP by dimension, which no cap lowers."""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
