"""Knowledge that is distilled from episodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from acc_guard._records.codec import digest
from acc_guard._records.scope import OWNER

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
