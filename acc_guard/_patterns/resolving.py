"""Reporting the patterns that have cleared."""

from collections.abc import Iterable

from acc_guard._patterns.ledger import Ledger
from acc_guard._records.pattern import Pattern


def unreported(patterns: Iterable[Pattern]) -> list[Pattern]:
    return [pattern for pattern in patterns if pattern.resolved_at and not pattern.closed_at]


def close(ledger: Ledger, patterns: Iterable[Pattern], *, agent: str, lesson: str | None = None) -> list[Pattern]:
    """Each gets one event, also when two processes close it at once."""
    cleared = []
    for pattern in patterns:
        if (closed := ledger.resolve(pattern, lesson=lesson)) and closed.resolved_at:
            cleared.append(closed)
            if not pattern.closed_at:
                days = max((closed.resolved_at - closed.last_seen).days, 0)
                ledger.announce("pattern_resolved", closed, agent=agent, days_clear=days)
    return cleared
