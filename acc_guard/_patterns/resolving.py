"""Reporting the patterns that have cleared."""

from collections.abc import Iterable

from acc_guard._patterns.repository import Repository
from acc_guard._records.pattern import Pattern


def unreported(patterns: Iterable[Pattern]) -> list[Pattern]:
    return [pattern for pattern in patterns if pattern.resolved_at and not pattern.closed_at]


def close(
    repository: Repository, patterns: Iterable[Pattern], *, agent: str, lesson: str | None = None
) -> list[Pattern]:
    """Each gets one event, also when two processes close it at once."""
    cleared = []
    for pattern in patterns:
        if (closed := repository.resolve(pattern, lesson=lesson)) and closed.resolved_at:
            cleared.append(closed)
            if not pattern.closed_at:
                days = max((closed.resolved_at - closed.last_seen).days, 0)
                repository.announce("pattern_resolved", closed, agent=agent, days_clear=days)
    return cleared
