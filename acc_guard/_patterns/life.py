"""A pattern's life: counted, critical, resolved, and back again. No I/O, and no clock."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from acc_guard._config.settings import Patterns
from acc_guard._failures import signature
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import RECENT, Pattern, pattern_id
from acc_guard._records.report import Sighting
from acc_guard._records.rule import Rule
from acc_guard._records.severity import Severity, level

_BARE_EXIT = re.compile(
    r"(?i)\W*(?:(?:command|process) )?(?:exit|exited with|failed with exit) (?:code|status):? -?\d+\W*"
)


def born(sighting: Sighting, now: datetime) -> Pattern:
    failure = sighting.failure
    return Pattern(
        id=pattern_id(failure.tool, failure.signature),
        tool=failure.tool,
        signature=failure.signature,
        signature_version=0 if failure.cause in ("named", "check_failed") else signature.VERSION,
        category=failure.category,
        example=failure.message,
        first_seen=now,
        last_seen=now,
    )


def seen_again(pattern: Pattern, sighting: Sighting, now: datetime, episode: str | None) -> Pattern:
    """``pattern`` is a :func:`viewed` one, since a regression keeps the lesson that failed."""
    failure, ending = sighting.failure, sighting.ending
    if ending == "refused":  # Nothing ran, so nothing came back.
        return replace(pattern, count=max(pattern.count, 1), refused=pattern.refused + 1)
    if pattern.resolved_at is not None and pattern.resolved_at <= now:
        pattern = replace(
            pattern,
            regressions=pattern.regressions + 1,
            resolved_before=pattern.resolved_at,
            failed_lesson=pattern.lesson,
            closed_at=None,
        )
    return replace(
        pattern,
        # Until now, only another scope may have had words for it.
        signature=failure.signature,
        example=pattern.example or failure.message,
        # A name says nothing of the class, which an import may have known.
        category=pattern.category if failure.cause == "named" else failure.category,
        transient=failure.transient,
        next_action=failure.next_action or pattern.next_action,
        count=max(pattern.count + sighting.counts, 1),
        healed=pattern.healed + (ending == "healed"),
        escalated=pattern.escalated + (ending == "escalated"),
        last_ending=ending or "",
        first_seen=min(pattern.first_seen, now),
        last_seen=max(pattern.last_seen, now),
        episodes=with_latest(pattern.episodes, episode),
    )


def seen_last(pattern: Pattern, sighting: Sighting, at: datetime, episode: str | None, context: str | None) -> Pattern:
    return replace(seen_again(pattern, sighting, at, episode), contexts=with_latest(pattern.contexts, context))


def seen_at(pattern: Pattern, sighting: Sighting, at: datetime, episode: str | None, context: str | None) -> Pattern:
    """For a failure that is read later. One from before the latest counts, and displaces nothing that is newer."""
    if at >= pattern.last_seen:
        return seen_last(pattern, sighting, at, episode, context)
    older = (context,) if context and context not in pattern.contexts else ()
    return replace(
        seen_again(pattern, sighting, at, None),
        category=pattern.category,
        transient=pattern.transient,
        next_action=pattern.next_action or sighting.failure.next_action,
        last_ending=pattern.last_ending,
        contexts=(*older, *pattern.contexts)[-RECENT:],
        episodes=tuple(sorted({*pattern.episodes, *filter(None, [episode])})[-RECENT:]),
    )


def viewed(
    pattern: Pattern, settings: Patterns, now: datetime, fixes: Sequence[Fix] = (), rule: Rule | None = None
) -> Pattern:
    """With all that is computed on reading."""
    due = resolves_at(pattern, settings)
    return replace(
        pattern,
        severity=_severity(pattern, settings),
        resolved_at=pattern.closed_at or (due if due <= now else None),
        fixes=tuple(sorted(fixes, key=lambda fix: fix.losses - fix.wins)),
        rules=(rule,) if rule else (),
    )


def resolves_at(pattern: Pattern, settings: Patterns) -> datetime:
    """When it will have been quiet for long enough."""
    quiet_since = max(pattern.last_seen, pattern.watched_since or pattern.last_seen)
    try:
        return quiet_since + timedelta(days=_threshold(pattern, settings, "resolve_days"))
    except OverflowError:
        return datetime.max.replace(tzinfo=UTC)


def heals_itself(pattern: Pattern) -> bool:
    """The guard dealt with it the last time or it has passed, and nobody has anything to add."""
    return pattern.last_ending in ("healed", "recovered") and not pattern.mitigation


def says_nothing(pattern: Pattern) -> bool:
    """A bare exit code, or a bare name from an import, gives an agent nothing to avoid."""
    if pattern.lesson or pattern.contexts:
        return False
    is_unseen = pattern.watched_since is not None and pattern.watched_since >= pattern.last_seen
    return is_unseen or not pattern.example if pattern.tool is None else bool(_BARE_EXIT.fullmatch(pattern.example))


def with_latest(items: tuple[str, ...], item: str | None) -> tuple[str, ...]:
    return (*(old for old in items if old != item), item)[-RECENT:] if item else items


def _severity(pattern: Pattern, settings: Patterns) -> Severity:
    if pattern.regressions or pattern.count >= _threshold(pattern, settings, "critical_at"):
        return Severity.CRITICAL
    by_count = Severity.WARNING if pattern.count >= _threshold(pattern, settings, "warning_at") else Severity.NORMAL
    return max(by_count, pattern.min_severity, key=level)


def _threshold(pattern: Pattern, settings: Patterns, name: str) -> float:
    own = pattern.thresholds.get(name)
    return own if isinstance(own, int | float) and own > 0 else float(getattr(settings, name))
