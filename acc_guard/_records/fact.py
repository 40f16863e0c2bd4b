"""Knowledge that is distilled from episodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from acc_guard._records.codec import OWNER, digest

# What a search of the memory returns.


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


# What one agent did on one day. EXP, level, quests and the profile are computed from these on reading.

MAX_AMOUNT = 1e12


@dataclass(frozen=True, kw_only=True, slots=True)
class Growth:
    id: str
    """The day, such as ``2026-04-01``."""
    agent: str
    activity: Mapping[str, float] = field(default_factory=dict)
    """How often, for activities that leave no record of their own."""
    counted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For the other activities, one receipt for each record. It outlives the record."""
    carried: Mapping[str, float] = field(default_factory=dict)
    """Imported EXP by dimension, which no cap lowers."""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def is_amount(value: object) -> bool:
    """The codec does not look inside a table, so its readers do."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= MAX_AMOUNT


def receipts_in(growth: Growth) -> Iterator[tuple[str, list[str]]]:
    for label, receipts in growth.counted.items():
        if isinstance(receipts, list):
            yield label, [receipt for receipt in receipts if isinstance(receipt, str)]


# Knowledge that is distilled from episodes.

LEVELS = ("fact", "draft_rule", "theme", "ontology")
"""The pyramid, from its base."""
LESSON = "lesson"
"""In the ``data`` of a pattern's one fact: ``written``, ``learned``, ``advised`` or ``outage``."""
ORIGIN = "origin"
"""In a distilled fact's ``data``: a digest of its first words, by which it earns EXP only once."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Fact:
    id: str
    agent: str
    level: str = "fact"
    text: str
    topic: str = ""
    at: datetime
    """When it was last stated: the time of its newest source."""
    updated: datetime
    """When this record last changed."""
    grade: str = ""
    tags: tuple[str, ...] = ()
    source: str = ""
    """The file that it was imported from. Empty for one that was distilled here."""
    sources: tuple[str, ...] = ()
    """The ids of the episodes and facts that it came from."""
    merged: tuple[str, ...] = ()
    """The ids of its near-duplicates, which it has replaced."""
    conflicts: tuple[str, ...] = ()
    """The ids of the facts that say otherwise."""
    superseded_by: str | None = None
    """The newer of those, which is preferred."""
    pattern: str | None = None
    """The id of the pattern whose failures it came from."""
    data: Mapping[str, Any] = field(default_factory=dict)
    scope: str = OWNER
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def fact_id(agent: str, *content: object) -> str:
    """Made of what the fact is, so that making it again adds nothing."""
    return digest("fact", agent, *content, length=16)
