"""A phrase by which this store's users correct an agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

CANDIDATE, ACTIVE, REFUSED, DROPPED = "candidate", "active", "refused", "dropped"


@dataclass(frozen=True, kw_only=True, slots=True)
class Cue:
    """A phrase by which this store's users correct an agent. It is literal text, never a regular expression."""

    id: str
    phrase: str
    status: str = CANDIDATE
    """Only an ``active`` one is used. The others are ``candidate``, ``refused`` and ``dropped``."""
    reason: str = ""
    drawn_from: tuple[str, ...] = ()
    """The ids of the turns that suggested it, which cannot speak for it."""
    confirmed_by: tuple[str, ...] = ()
    """The ids of the turns that it needed to be kept, on which it is not scored either."""
    example: str = ""
    """For an imported one, how the message that suggested it began."""
    source: str = ""
    updated: datetime
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
