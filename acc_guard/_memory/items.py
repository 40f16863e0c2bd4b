"""Episodes and facts, as the one kind of thing that is searched, filed and forgotten."""

from dataclasses import dataclass
from datetime import datetime

from acc_guard._records.episode import Episode
from acc_guard._records.fact import Fact


@dataclass(frozen=True, kw_only=True, slots=True)
class Item:
    id: str
    kind: str
    """An episode's kind, or a fact's level."""
    text: str
    at: datetime
    source: str
    tags: tuple[str, ...]
    record: Episode | Fact


def is_memory(episode: Episode) -> bool:
    """An event is a line of a log."""
    return episode.kind != "event"


def item_of(record: Episode | Fact) -> Item:
    kind = record.level if isinstance(record, Fact) else record.kind
    return Item(
        id=record.id,
        kind=kind,
        text=_cycle_text(record) if isinstance(record, Episode) and kind == "healing" else record.text,
        at=record.at,
        source=record.source or f"{kind} {record.id}",
        tags=record.tags,
        record=record,
    )


def _cycle_text(episode: Episode) -> str:
    error = next((attempt.error for attempt in episode.attempts if attempt.error), "")
    lines = (
        episode.rule or episode.text,
        error and f"Error: {error}",
        episode.objective and f"Task: {episode.objective}",
    )
    return "\n".join(filter(None, lines)) or episode.evidence or episode.signature
