"""Defines what an agent remembers: episodes, the facts that are distilled from them, and how each is filed."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from acc_guard._records.codec import OWNER
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import Fix


@dataclass(frozen=True, kw_only=True, slots=True)
class Trace:
    """Records where an item is filed and how it was used. It lies apart, so that a search hit rewrites no text."""

    id: str
    """The id of its episode or fact."""
    agent: str
    room: str = ""
    """The room is empty until the item is filed."""
    location: str = ""
    filed_by: str = ""
    """Who chose the room: ``keywords``, ``model``, ``person`` or ``import``."""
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


KEPT_BY_A_MODEL = "remember tool"
"""The source of a note that a model has added."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """One run of a tool within a healing cycle."""

    action: str
    """The kind of run: ``call``, ``retry``, ``repair``, ``fix``, ``fallback`` or ``narrow``."""
    detail: str
    ok: bool
    error: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True, slots=True)
class Episode:
    """One thing that happened. An episode of kind ``healing`` is a failed call with all that was done about it."""

    id: str
    """The id starts with the time, so that ids sort oldest first."""
    kind: str = "healing"
    """This is ``healing``, ``correction``, ``event``, ``note`` or ``request``."""
    at: datetime
    agent: str
    task: str = ""
    objective: str = ""
    """What the task was meant to do."""
    tool: str | None = None
    signature: str = ""
    category: Category = Category.UNKNOWN
    attempts: tuple[Attempt, ...] = ()
    outcome: str = ""
    """How a healing cycle ended: ``success`` or ``blocked``."""
    evidence: str = ""
    rule: str = ""
    """A sentence that says what to do when this failure comes again."""
    text: str = ""
    """An event's name, or the words of a correction, note or request."""
    data: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""
    """Where a note came from, or the kind of file that another episode was imported from."""
    tags: tuple[str, ...] = ()
    grade: str = ""
    """Its worth, from ``S`` through ``A`` and ``B`` to ``C``. If it is empty, the text is graded when it is read."""
    repeats: int = 0
    """How often the same note has been added again."""
    scope: str = OWNER
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def episode_id(at: datetime, suffix: str | None = None) -> str:
    """Return a new id. An import passes a digest of the content as ``suffix``, and so gets the same id each time."""
    moment = at.astimezone(UTC)
    return f"{moment.year:04}{moment:%m%dT%H%M%S%f}-{suffix or os.urandom(6).hex()}"


def added_at(note_id: str) -> datetime | None:
    """Return when a note was added. Its id then ends in that moment's microseconds and a random number."""
    found = re.search(r"-([0-9a-f]{13})[0-9a-f]{4}$", note_id)
    return datetime.fromtimestamp(int(found[1], 16) / 1e6, UTC) if found else None


Tally = tuple[Fix, Literal["win", "loss", "lapse"]]
"""A fix, and what its latest use showed. It lapses when the tool's parameters have changed."""


@dataclass(frozen=True, slots=True)
class Sighting:
    """One failure, as it is counted into its pattern."""

    failure: Failure
    counts: bool
    """This is False when the task has met the same signature before."""
    ending: Literal["healed", "escalated", "refused"] | None = None


@dataclass(frozen=True, slots=True)
class Report:
    """What a healing cycle hands to the repository to be stored."""

    sightings: tuple[Sighting, ...] = ()
    episode: Episode | None = None
    tallies: tuple[Tally, ...] = ()
