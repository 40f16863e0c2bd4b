"""The entries that become episodes: those of high priority, and those that were seen three times."""

from pathlib import Path

from acc_guard._patterns.haul import Haul
from acc_guard._records.codec import digest
from acc_guard._records.episode import Episode
from acc_guard._records.pattern import Pattern
from acc_guard._records.severity import Severity
from acc_guard._workspace.learnings.records import SOURCE

_OFTEN = 3


def matters(pattern: Pattern) -> bool:
    return pattern.source == SOURCE and (pattern.min_severity is not Severity.NORMAL or pattern.count >= _OFTEN)


def is_withdrawn(pattern: Pattern) -> bool:
    return all(entry.get("withdrawn") for entry in pattern.carried.get("entries", ()))


def has_lost_advice(before: Episode, pattern: Pattern) -> bool:
    """Whether it repeats the advice of an entry that has been superseded since, among others that stand."""
    withheld = (entry["withheld"] for entry in pattern.carried["entries"] if "withheld" in entry)
    return any(advice != pattern.mitigation and advice in before.text for advice in withheld)


def names_in(pattern: Pattern, haul: Haul) -> list[str]:
    """They outlast an edit, such as a new Pattern-Key. Ids repeat from file to file."""
    return [digest(Path(haul.origin).name, entry["name"]) for entry in pattern.carried.get("entries", ())]


def entries_of(episode: Episode) -> list[str]:
    return list(episode.data.get("entries", ())) if episode.source == SOURCE and episode.data.get("promoted") else []


def episode_of(pattern: Pattern, haul: Haul) -> Episode:
    """Not yet redacted. The entries that share a Pattern-Key make one."""
    names = names_in(pattern, haul)
    lines = (pattern.example, *reversed(pattern.contexts[-2:]), pattern.mitigation)
    return Episode(
        id=haul.episode_id(pattern.first_seen, "lesson", haul.agent, names[0]),
        kind="note",
        at=pattern.first_seen,
        agent=haul.agent,
        text="\n".join(filter(None, lines)),
        source=SOURCE,
        data={"promoted": True, "entries": names},
    )
