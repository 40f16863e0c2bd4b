"""A phrase by which this store's users correct an agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, kw_only=True, slots=True)
class Cue:
    """A phrase by which this store's users correct an agent. It is literal text, never a regular expression."""

    id: str
    phrase: str
    status: str = "candidate"
    """Only an ``active`` one is used. The others are ``candidate``, ``refused`` and ``dropped``."""
    reason: str = ""
    drawn_from: tuple[str, ...] = ()
    """The ids of the turns that suggested it, which cannot speak for it."""
    source: str = ""
    updated: datetime
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
