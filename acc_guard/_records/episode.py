"""One thing that happened."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from acc_guard._records.codec import OWNER
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import Fix

# Where an episode or a fact is filed, and how it has been used.


@dataclass(frozen=True, kw_only=True, slots=True)
class Trace:
    """Kept apart from its item, so that a search hit rewrites no text and disturbs no index."""

    id: str
    """Its item's."""
    agent: str
    room: str = ""
    """Empty until it is filed."""
    location: str = ""
    filed_by: str = ""
    """``keywords``, ``model``, ``person`` or ``import``."""
    accesses: int = 0
    accessed_at: datetime | None = None
    archived_at: datetime | None = None
    links: tuple[str, ...] = ()
    """The ids of related items in other rooms."""
    distilled: bool = False
    """Whether distilling has considered the episode, whatever came of it."""
    updated: datetime
    scope: str = OWNER
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def is_archived(trace: Trace | None) -> bool:
    return bool(trace and trace.archived_at)


# One thing that happened.

KEPT_BY_A_MODEL = "remember tool"
"""The source of a note that a model has added."""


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
    """One thing that happened. Of kind ``healing``, it is a failed call and all that was done about it."""

    id: str
    """Starts with the time, so that ids sort oldest first."""
    kind: str = "healing"
    """Or ``correction``, ``event``, ``note`` or ``request``."""
    at: datetime
    agent: str
    task: str = ""
    objective: str = ""
    tool: str | None = None
    signature: str = ""
    category: Category = Category.UNKNOWN
    attempts: tuple[Attempt, ...] = ()
    outcome: str = ""
    """``success`` or ``blocked``."""
    evidence: str = ""
    rule: str = ""
    text: str = ""
    """An event's name, or the words of a correction, note or request."""
    data: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""
    """Where a note came from, or the kind of file that another episode was imported from."""
    tags: tuple[str, ...] = ()
    grade: str = ""
    """``S``, ``A``, ``B`` or ``C``. Empty where it is graded on reading."""
    repeats: int = 0
    """How often the same note has been added again."""
    scope: str = OWNER
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def episode_id(at: datetime, suffix: str | None = None) -> str:
    """An imported episode passes a digest of its content, and so has the same id each time."""
    moment = at.astimezone(UTC)
    return f"{moment.year:04}{moment:%m%dT%H%M%S%f}-{suffix or os.urandom(6).hex()}"


# What a healing cycle hands over to be stored.

Tally = tuple[Fix, Literal["win", "loss", "lapse"]]


@dataclass(frozen=True, slots=True)
class Sighting:
    """One cycle's part in one pattern."""

    failure: Failure
    counts: bool
    """False when the task has met this signature before."""
    ending: Literal["healed", "escalated", "refused"] | None = None


@dataclass(frozen=True, slots=True)
class Report:
    sightings: tuple[Sighting, ...] = ()
    episode: Episode | None = None
    tallies: tuple[Tally, ...] = ()
