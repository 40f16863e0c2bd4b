"""What a search of the memory returns."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True, slots=True)
class Hit:
    """One remembered item that matches a query."""

    id: str
    """What ``forget`` takes."""
    kind: str
    """``note``, ``healing``, ``correction``, ``request``, ``fact``, ``draft_rule``, ``theme`` or ``ontology``."""
    text: str
    source: str
    """What ``add`` was given, or the file that it was imported from; else its kind and id."""
    at: datetime
    tags: tuple[str, ...] = ()
    score: float
    """Higher is better. It compares the hits of one search only."""
    superseded: bool = False
    """A newer fact contradicts it."""
