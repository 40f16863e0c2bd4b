"""Counting failures into patterns, and keeping each cycle's episode."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._errors import StoreError
from acc_guard._failures import signature
from acc_guard._patterns import keys
from acc_guard._patterns.fixbook import FixBook
from acc_guard._patterns.shelf import Shelf
from acc_guard._records.episode import Episode
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import Pattern, Severity, pattern_id
from acc_guard._records.report import Report, Sighting
from acc_guard._store.base import Store

RECENT = 5
"""How many contexts and episodes a pattern points to."""
_PRUNE_EVERY = 50
_PRUNE_AT_MOST = 2 * _PRUNE_EVERY


class Ledger:
    def __init__(
        self, records: Store, episodes: Store, settings: Settings, on_damage: Callable[[StoreError], None]
    ) -> None:
        self.records = records
        self.history = episodes
        self.fixbook = FixBook(Shelf(Fix, records, on_damage), settings.learning)
        self._patterns = Shelf(Pattern, records, on_damage)
        self._episodes = Shelf(Episode, episodes, on_damage)
        self._settings = settings
        self._episodes_written = 0

    def fixes(self, tool: str) -> Sequence[Fix]:
        return self.fixbook.of_tool(tool)

    def save(self, report: Report) -> None:
        """Counts and fixes go first: they are the truth, and an episode is only history."""
        for sighting in report.sightings:
            self._count(sighting, episode=report.episode.id if report.episode else None)
        for tally in report.tallies:
            self.fixbook.tally(tally)
        if report.episode:
            self._keep(report.episode)

    def record(self, sighting: Sighting, *, context: str | None, mitigation: str | None) -> Pattern:
        pattern = self._count(sighting, context=context, mitigation=mitigation)
        fixes = self.fixes(pattern.tool) if pattern.tool else ()
        return self._view(pattern, [fix for fix in fixes if fix.signature == pattern.signature])

    def patterns(self) -> list[Pattern]:
        """Most frequent first, then most recent."""
        fixes = self.fixbook.by_pattern()
        stored = self._patterns.scan(keys.PATTERNS)
        views = (self._view(pattern, fixes.get((pattern.tool, pattern.signature), ())) for pattern in stored)
        return sorted(views, key=lambda pattern: (pattern.count, pattern.last_seen), reverse=True)

    def episodes(self) -> Iterator[Episode]:
        """Oldest first."""
        return self._episodes.scan(keys.EPISODES)

    def episodes_of(self, pattern: Pattern) -> list[Episode]:
        return [episode for id_ in pattern.episodes if (episode := self._episodes.get(keys.EPISODES + id_))]

    def forget(self, patterns: Iterable[Pattern], fixes: Iterable[Fix], episodes: Iterable[str]) -> None:
        """Patterns go last, so that an interrupted run can be repeated by the same id."""
        for id_ in episodes:
            self._episodes.delete(keys.EPISODES + id_)
        for fix in fixes:
            self.fixbook.delete(fix)
        for pattern in patterns:
            self._patterns.delete(keys.PATTERNS + pattern.id)

    def close(self) -> None:
        self.records.close()
        self.history.close()

    def _view(self, pattern: Pattern, fixes: Sequence[Fix]) -> Pattern:
        limits = self._settings.patterns
        severity = Severity.NORMAL
        if pattern.count >= limits.critical_at:
            severity = Severity.CRITICAL
        elif pattern.count >= limits.warning_at:
            severity = Severity.WARNING
        ranked = sorted(fixes, key=lambda fix: fix.losses - fix.wins)
        return replace(pattern, severity=severity, fixes=tuple(ranked))

    def _count(
        self,
        sighting: Sighting,
        *,
        episode: str | None = None,
        context: str | None = None,
        mitigation: str | None = None,
    ) -> Pattern:
        now = _clock.current.now()
        first = _new_pattern(sighting, now)

        def change(stored: Pattern | None) -> Pattern:
            pattern = stored or first
            return replace(
                pattern,
                category=first.category,
                next_action=first.next_action or pattern.next_action,
                count=max(pattern.count + sighting.counts, 1),
                healed=pattern.healed + (sighting.ending == "healed"),
                escalated=pattern.escalated + (sighting.ending == "escalated"),
                refused=pattern.refused + (sighting.ending == "refused"),
                first_seen=min(pattern.first_seen, now),
                last_seen=max(pattern.last_seen, now),
                contexts=_with_latest(pattern.contexts, context),
                mitigation=mitigation or pattern.mitigation,
                episodes=_with_latest(pattern.episodes, episode),
            )

        return self._patterns.update(keys.PATTERNS + first.id, change) or first

    def _keep(self, episode: Episode) -> None:
        self._episodes.update(keys.EPISODES + episode.id, lambda _: episode)
        if self._episodes_written % _PRUNE_EVERY == 0:
            self._prune(episode.at - timedelta(days=self._settings.storage.episode_days))
        self._episodes_written += 1

    def _prune(self, before: datetime) -> None:
        """A little at a time, since a tool call is waiting; still faster than episodes arrive."""
        for episode in islice((each for each in self.episodes() if each.kind == "healing"), _PRUNE_AT_MOST):
            if episode.at >= before:
                break
            self._episodes.delete(keys.EPISODES + episode.id)


def _new_pattern(sighting: Sighting, now: datetime) -> Pattern:
    failure = sighting.failure
    return Pattern(
        id=pattern_id(failure.tool, failure.signature),
        tool=failure.tool,
        signature=failure.signature,
        signature_version=0 if failure.cause in ("named", "check_failed") else signature.VERSION,
        category=failure.category,
        example=failure.message,
        next_action=failure.next_action,
        first_seen=now,
        last_seen=now,
    )


def _with_latest(items: tuple[str, ...], item: str | None) -> tuple[str, ...]:
    return (*(old for old in items if old != item), item)[-RECENT:] if item else items
