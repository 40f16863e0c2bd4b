"""A user's message that was judged, or waits to be."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

WAITING, CORRECTION, NO_CORRECTION = "waiting", "correction", "none"
JUDGES = ("rules", "model", "person")
"""Each outranks those before it."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Turn:
    """A user's message that was judged, or waits to be. Its texts are redacted and short."""

    id: str
    at: datetime
    agent: str
    assistant_text: str = ""
    user_text: str
    status: str = WAITING
    judge: str = "rules"
    name: str = ""
    """The pattern's, if it is a correction; while it waits, a guess."""
    mitigation: str = ""
    """What a model or a person proposed."""
    sampled: bool = False
    """It was drawn at random for calibration, and not because a cue fired."""
    file: str = ""
    line: int = 0
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
