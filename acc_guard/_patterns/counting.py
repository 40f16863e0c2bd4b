"""Counting failures into their patterns. Those of one pattern that arrive together are one write."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from acc_guard import _clock
from acc_guard._patterns import life
from acc_guard._patterns.episodes import event_about
from acc_guard._patterns.patternbook import published
from acc_guard._records.pattern import Pattern
from acc_guard._records.report import Report, Sighting
from acc_guard._records.severity import Severity

if TYPE_CHECKING:
    from acc_guard._patterns.repository import Repository


class Occurrence(NamedTuple):
    sighting: Sighting
    episode: str | None = None
    context: str | None = None
    mitigation: str | None = None
    at: datetime | None = None
    is_logged: bool = False
    """Somebody has reported it. If that is the operator, its name and texts cross scopes."""


def save(repository: "Repository", reports: Sequence[Report]) -> list[None]:
    """Counts and fixes go first: they are the truth, and an episode is only history."""
    count(repository, [Occurrence(s, r.episode.id if r.episode else None) for r in reports for s in r.sightings])
    for report in reports:
        for tally in report.tallies:
            repository.fixbook.tally(tally)
    repository.episodes.add(*(report.episode for report in reports if report.episode))
    return [None] * len(reports)


def log(repository: "Repository", logged: Sequence[tuple[Occurrence, str]]) -> list[Pattern]:
    """Each comes with the agent that has reported it."""
    patterns = count(repository, [occurrence for occurrence, _ in logged])
    events = (
        event_about(pattern, "error_logged", agent=agent, count=pattern.count, severity=pattern.severity.value)
        for pattern, (_, agent) in zip(patterns, logged, strict=True)
    )
    repository.episodes.add(*events)
    return patterns


def count(repository: "Repository", occurrences: Sequence[Occurrence]) -> list[Pattern]:
    """For each, its pattern as it has left it."""
    causes = [(each.sighting.failure.tool, each.sighting.failure.signature) for each in occurrences]
    grouped = defaultdict[object, list[Occurrence]](list)
    for cause, occurrence in zip(causes, occurrences, strict=True):
        grouped[cause].append(occurrence)
    counted = {cause: iter(_count(repository, group)) for cause, group in grouped.items()}
    return [next(counted[cause]) for cause in causes]


def _count(repository: "Repository", group: Sequence[Occurrence]) -> list[Pattern]:
    now, limits = _clock.current.now(), repository.settings.patterns
    times = [min(each.at or now, now) for each in group]
    first = life.born(group[0].sighting, times[0])
    fixes, rule = repository.fixes_of(first), repository.rulebook.of_pattern(first.id)
    stages = [first] * len(group)

    def change(stored: Pattern | None) -> Pattern:
        pattern = stored or first
        for index, (each, at) in enumerate(zip(group, times, strict=True)):
            before, see = life.viewed(pattern, limits, at, fixes, rule), life.seen_at if each.at else life.seen_last
            pattern = see(before, each.sighting, at, each.episode, each.context)
            if each.mitigation:
                pattern = replace(pattern, mitigation=each.mitigation, proposal=None)
            if repository.scope is None and each.is_logged:
                pattern = published(pattern, context=each.context, mitigation=each.mitigation)
                pattern = replace(pattern, named_by="operator") if each.sighting.failure.cause == "named" else pattern
            stages[index] = pattern
        return pattern

    stages[-1] = repository.amend(first.id, change) or first
    if rule and (ran := [at for each, at in zip(group, times, strict=True) if each.sighting.ending != "refused"]):
        rule = repository.rulebook.flag(rule, max(ran))
    patterns = [life.viewed(stage, limits, now, fixes, rule) for stage in stages]
    latest = patterns[-1]
    repository.show(latest)
    is_briefed = latest.severity is not Severity.NORMAL and any(each.sighting.ending == "escalated" for each in group)
    if is_briefed and repository.outages.note(latest) and not repository.watch.is_down(latest.tool or ""):
        repository.watch.expire()
    return patterns
