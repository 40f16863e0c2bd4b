"""Defines what an agent remembers: episodes, the facts that are distilled from them, and how each is filed."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from acc_guard._records.codec import OWNER, Stored, digest
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import Fix

# Facts, search hits, and the daily record of an agent's growth.


@dataclass(frozen=True, kw_only=True, slots=True)
class Hit:
    """Represents one remembered item that matches a search."""

    id: str
    """Pass this id to ``forget`` to remove the item. That of a passage is ``FILE:LINE``, and goes with its lines."""
    kind: str
    """An episode's kind, such as ``note``, a fact's level, such as ``theme``, or ``passage`` for a piece of a file."""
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
class Growth(Stored):
    """Holds what one agent did on one day. EXP, the level, quests and the profile are computed from these records."""

    id: str
    """The day, such as ``2026-04-01``."""
    agent: str
    activity: Mapping[str, float] = field(default_factory=dict)
    """How often the agent did each activity that leaves no record of its own."""
    counted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each other activity, a receipt for each record that was counted. It is a digest, and outlives the record."""
    carried: Mapping[str, float] = field(default_factory=dict)
    """Imported EXP by dimension, which no cap lowers."""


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
WORDED = "worded"
"""This key in ``data`` marks a draft rule, theme or ontology that a model has worded."""
ORIGIN = "origin"
"""This key in ``data`` holds a digest of a distilled fact's first wording, so that it earns EXP only once."""
UNDATED = "undated"
"""This key in ``data`` marks what a file gave without a date. It bears the time of its import, and may be far older."""
REPEATED_AT = "repeated_at"
"""This key in a note's ``data`` holds the time of its last repeat."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Fact(Stored):
    """Represents a piece of knowledge that was distilled from episodes, or built from other facts."""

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


def fact_id(agent: str, *content: object) -> str:
    """Return an id that depends only on the fact's content, so that making the fact again adds nothing."""
    return digest("fact", agent, *content, length=16)


# Episodes, and how each item is filed.


@dataclass(frozen=True, kw_only=True, slots=True)
class Trace(Stored):
    """Records where an item is filed and how it was used. It lies apart, so that a search hit rewrites no text."""

    id: str
    """The id of its episode or fact."""
    agent: str
    room: str = ""
    """The room is empty until the item is filed."""
    location: str = ""
    filed_by: str = ""
    """Who chose the room: ``keywords``, ``topic``, ``model``, ``model topic``, ``person`` or ``import``."""
    accesses: int = 0
    accessed_at: datetime | None = None
    archived_at: datetime | None = None
    links: tuple[str, ...] = ()
    """The ids of related items in other rooms."""
    distilled: bool = False
    """Whether distilling has considered the episode, whatever came of it."""
    updated: datetime
    scope: str = OWNER


BY_TOPIC = ("topic", "model topic")
"""An item that was filed by one of these lies in a room that was named after its notes."""


def is_archived(trace: Trace | None) -> bool:
    return bool(trace and trace.archived_at)


KEPT_BY_A_MODEL = "remember tool"
"""The source of a note that a model has added."""

WOULD_ACT = "would_act"
"""The name of an event for an act that the guard has left undone because it only observes."""
REPAIRED = "repaired_call"
"""The name of an event for a call whose name or form was repaired before it could fail."""
REFUSED_CALL = "refused_call"
"""The name of an event for a refusal that no pattern counts, as by a rule or for lack of approval."""
Act = Literal["retry", "repair", "refusal", "hold", "send_back", "remark"]
"""The ``outcome`` of these events. A repair is any change to a call or a request, and a hold any write not sent."""


@dataclass(frozen=True, slots=True)
class Attempt(Stored):
    """Represents one run of a tool within a healing cycle."""

    action: str
    """The kind of run: ``call``, ``retry``, ``repair``, ``fix``, ``fallback`` or ``narrow``."""
    detail: str
    ok: bool
    error: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class Episode(Stored):
    """Represents one thing that happened.

    An episode of kind ``healing`` is a failed call with all that was done about it.
    """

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


def episode_id(at: datetime, suffix: str | None = None) -> str:
    """Return a new id. An import passes a digest of the content as ``suffix``, and so gets the same id each time."""
    moment = at.astimezone(UTC)
    return f"{moment.year:04}{moment:%m%dT%H%M%S%f}-{suffix or os.urandom(6).hex()}"


def added_at(note_id: str) -> datetime | None:
    """Return when a note was added. Its id then ends in that moment's microseconds and a random number."""
    found = re.search(r"-([0-9a-f]{13})[0-9a-f]{4}$", note_id)
    return datetime.fromtimestamp(int(found[1], 16) / 1e6, UTC) if found else None


Tally = tuple[Fix, Literal["win", "loss", "lapse", "retire"]]
"""A fix, and what its latest use showed. It lapses when the tool's parameters have changed."""


@dataclass(frozen=True, slots=True)
class Sighting:
    """Represents one failure, as it is counted into its pattern."""

    failure: Failure
    counts: bool
    """This is False when the task has met the same signature before."""
    outcome: Literal["healed", "escalated", "refused"] | None = None


@dataclass(frozen=True, slots=True)
class CycleRecords:
    """Holds what a healing cycle hands to the repository to be stored."""

    sightings: tuple[Sighting, ...] = ()
    episode: Episode | None = None
    tallies: tuple[Tally, ...] = ()


def stated_at(record: Episode | Fact) -> datetime:
    """Return when a record was last said, repeats included."""
    if REPEATED_AT in record.data:
        with suppress(TypeError, ValueError):
            return max(record.at, datetime.fromisoformat(record.data[REPEATED_AT]))
    return record.at
