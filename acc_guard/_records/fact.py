"""Facts, search hits, and the daily record of an agent's growth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from acc_guard._records.codec import OWNER, digest


@dataclass(frozen=True, kw_only=True, slots=True)
class Hit:
    """One remembered item that matches a search."""

    id: str
    """Pass this id to ``forget`` to remove the item."""
    kind: str
    """An episode's kind, such as ``note``, or a fact's level: ``fact``, ``draft_rule``, ``theme`` or ``ontology``."""
    text: str
    source: str
    """The source that ``add`` was given, or the file that it was imported from, or else its kind and id."""
    at: datetime
    tags: tuple[str, ...] = ()
    score: float
    """A higher score is a better match. Scores can be compared only within one search."""
    superseded: bool = False
    """Whether a newer fact contradicts it."""


_MAX_AMOUNT = 1e12


@dataclass(frozen=True, kw_only=True, slots=True)
class Growth:
    """What one agent did on one day. EXP, the level, quests and the profile are computed from these records."""

    id: str
    """The day, such as ``2026-04-01``."""
    agent: str
    activity: Mapping[str, float] = field(default_factory=dict)
    """How often the agent did each activity that leaves no record of its own."""
    counted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each other activity, a receipt for each record that was counted. It is a digest, and outlives the record."""
    carried: Mapping[str, float] = field(default_factory=dict)
    """Imported EXP by dimension, which no cap lowers."""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def is_amount(value: object) -> bool:
    """Return whether a value is a usable count. The codec does not check inside a mapping, so its readers must."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= _MAX_AMOUNT


def receipts_in(growth: Growth) -> Iterator[tuple[str, list[str]]]:
    """Yield each activity's label with its receipts, and skip damaged values."""
    for label, receipts in growth.counted.items():
        if isinstance(receipts, list):
            yield label, [receipt for receipt in receipts if isinstance(receipt, str)]


LEVELS = ("fact", "draft_rule", "theme", "ontology")
"""The levels of the pyramid, from its base."""
LESSON = "lesson"
"""This key in ``data`` marks a pattern's own fact. Its value is ``written``, ``learned``, ``advised`` or ``outage``."""
ORIGIN = "origin"
"""This key in ``data`` holds a digest of a distilled fact's first wording, so that it earns EXP only once."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Fact:
    """A piece of knowledge that was distilled from episodes, or built from other facts."""

    id: str
    agent: str
    level: str = "fact"
    text: str
    topic: str = ""
    at: datetime
    """When it was last stated, which is the time of its newest source."""
    updated: datetime
    """When this record last changed."""
    grade: str = ""
    tags: tuple[str, ...] = ()
    source: str = ""
    """The file that it was imported from. It is empty for a fact that was distilled here."""
    sources: tuple[str, ...] = ()
    """The ids of the episodes and facts that it came from."""
    merged: tuple[str, ...] = ()
    """The ids of its near-duplicates, which it has replaced."""
    conflicts: tuple[str, ...] = ()
    """The ids of the facts that contradict it."""
    superseded_by: str | None = None
    """The id of the newest fact that contradicts it, if that fact is newer than this one."""
    pattern: str | None = None
    """The id of the pattern whose failures it came from."""
    data: Mapping[str, Any] = field(default_factory=dict)
    scope: str = OWNER
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def fact_id(agent: str, *content: object) -> str:
    """Return an id that depends only on the fact's content, so that making the fact again adds nothing."""
    return digest("fact", agent, *content, length=16)
