"""Where an episode or a fact is filed, and how it has been used."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from acc_guard._records.scope import OWNER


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
