"""Gives access to all stored records, and counts each failure into its pattern.

``save``, ``record`` and ``log`` all store a failure through ``Repository._write``. Failures that several threads hand
in together are written as one batch.
"""

import os
import threading
import time
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary, proxy

from acc_guard import _clock
from acc_guard._cached import cached_property
from acc_guard._config.settings import Settings
from acc_guard._memory import tables
from acc_guard._memory.episodes import EpisodeLog, Retention, event_about
from acc_guard._memory.fixes import FixBook
from acc_guard._memory.notebook import Notebook
from acc_guard._memory.patterns import PatternBook, Shortlist, new_pattern, published, seen_at, seen_last, viewed
from acc_guard._memory.rules import Outages, RuleBook, RuleCache, RuleCopy
from acc_guard._memory.tables import RecordTable, ScopedTable
from acc_guard._records.codec import OWNER
from acc_guard._records.episode import Episode, Report, Sighting, Trace
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import Pattern, Problem, Severity, Totals, pattern_id, vouched_mitigation
from acc_guard._records.rule import Rule, rule_id
from acc_guard._records.scope import is_of_conversation
from acc_guard._store.base import Store

if TYPE_CHECKING:
    from acc_guard._records.fact import Fact, Growth
    from acc_guard._records.turn import Cue, Turn
    from acc_guard._store.shared.replica import Replica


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
    first = new_pattern(group[0].sighting, times[0])
    fixes, rule = repository.fixes_of(first), repository.rulebook.of_pattern(first.id)
    stages = [first] * len(group)

    def change(stored: Pattern | None) -> Pattern:
        pattern = stored or first
        for index, (each, at) in enumerate(zip(group, times, strict=True)):
            before, see = viewed(pattern, limits, at, fixes, rule), seen_at if each.at else seen_last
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
    patterns = [viewed(stage, limits, now, fixes, rule) for stage in stages]
    latest = patterns[-1]
    repository.show(latest)
    is_briefed = latest.severity is not Severity.NORMAL and any(each.sighting.ending == "escalated" for each in group)
    if is_briefed and repository.outages.note(latest) and not repository.watch.is_down(latest.tool or ""):
        repository.watch.expire()
    return patterns


T = TypeVar("T")
R = TypeVar("R")

_GATHER_SECONDS = 0.002


class Batches(Generic[T, R]):
    """Lets one thread write all that other threads handed in during the previous write.

    No caller returns before its own item is written, so an item is as safe as if it were written alone.
    """

    def __init__(self) -> None:
        self._start_afresh()
        _all.add(self)

    def _start_afresh(self) -> None:
        self._turn = threading.Condition()
        self._writer: int | None = None
        self._waiting: deque[tuple[T, list[R | Exception]]] = deque()
        self._is_busy = False

    def submit(self, item: T, write: Callable[[Sequence[T]], Sequence[R]]) -> R:
        """Write an item and return its result.

        ``write`` gives one result for each item, and is equal for all callers.
        """
        answer: list[R | Exception] = []
        # A handler may have come in the middle of a write, and would wait for itself. Signals go to the main thread.
        if (me := threading.get_ident()) in (self._writer, threading.main_thread().ident):
            return write([item])[0]
        try:
            with self._turn:
                self._waiting.append((item, answer))
                self._turn.wait_for(lambda: answer or self._writer is None)
                self._writer = self._writer if answer else me
            if not answer:
                self._write_all(write)
        finally:
            if self._writer == me:
                with self._turn:
                    self._writer = None
                    self._turn.notify_all()
        if isinstance(result := answer[0], Exception):
            raise result
        return result

    def _write_all(self, write: Callable[[Sequence[T]], Sequence[R]]) -> None:
        if self._is_busy:
            time.sleep(_GATHER_SECONDS)  # The threads of the last batch may be about to hand in their next.
        batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
        # For the others, should this thread be made to exit.
        results: list[R | Exception] = [StoreError("the write was interrupted")] * len(batch)
        try:
            results[:] = write([item for item, _ in batch])
        except Exception as error:  # noqa: BLE001  # Each caller raises it.
            results[:] = [error] * len(batch)
        finally:
            self._is_busy = len(batch) > 1 or bool(self._waiting)
            for index, (_, answer) in enumerate(batch):
                answer.append(results[index])


_all: "weakref.WeakSet[Batches[Any, Any]]" = weakref.WeakSet()


def _leave_waiting_to_parent() -> None:
    for batches in list(_all):
        batches._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_waiting_to_parent)


_MANY = 500


class Repository:
    """Holds the tables of one store.

    As it is opened it is the operator's: its lists hold every scope, and what it writes belongs to the owner.
    :meth:`within` gives one scope's view.
    """

    def __init__(
        self,
        records: Store,
        history: Store,
        settings: Settings,
        on_damage: Callable[[StoreError], None],
        replica: "Replica | None" = None,
        rule_copy: RuleCopy | None = None,
    ) -> None:
        self.replica = replica
        self.records = records
        self.history = history
        self.settings = settings
        self._on_damage = on_damage
        self.fixbook = FixBook(RecordTable(Fix, records, on_damage), settings.learning)
        self.rulebook = RuleBook(RecordTable(Rule, records, on_damage), rule_copy)
        self.shortlist = Shortlist(records, settings)
        self.outages = Outages(records)
        self.watch = RuleCache(self)
        self._retention = Retention(records, history, settings.storage.episode_days)
        self._totals = RecordTable(Totals, records, on_damage)
        self._views = WeakValueDictionary[str, Repository]()
        self._operator: Repository | None = None
        self._enter(None)

    def _enter(self, scope: str | None) -> None:
        self.scope = scope
        """The scope whose view this is, or None for the operator."""
        self.traces = self._shelf(Trace, self.records, partial(tables.is_lent_trace, proxy(self.operator)))
        episodes = self._shelf(Episode, self.history, tables.is_standing)
        self.episodes = EpisodeLog(episodes, self.traces, self.settings.storage.episode_days, self._retention)
        self.notebook = Notebook(RecordTable(Problem, self.records, self._on_damage), scope)
        self.patternbook = PatternBook(RecordTable(Pattern, self.records, self._on_damage), scope)
        self._reports = Batches[Report, None]()
        self._logged = Batches[tuple[Occurrence, str], Pattern]()

    def within(self, scope: str) -> "Repository":
        """Return the view that writes into this scope, and reads only what the scope may read. It does no I/O."""
        if (view := self._views.get(scope)) is None:
            view = copy(self.operator)
            view._operator = self.operator
            for name in ("turns", "facts"):
                vars(view).pop(name, None)
            view._enter(scope)
            view.fixbook = self.fixbook.within(scope)
            self._views[scope] = view
        return view

    @property
    def operator(self) -> "Repository":
        return self._operator or self

    def key(self, key: str) -> str:
        """Return where a plain key lies in this view's scope."""
        return tables.within(self.scope, key)

    def scopes(self) -> list[str]:
        """Return the scopes that this view may enter and that have records, the owner first. It reads them all."""
        if self.scope is not None:
            return [self.scope]
        named = {data.get("scope") for store in (self.records, self.history) for _, data in store.scan(tables.SCOPES)}
        return [OWNER, *sorted(scope for scope in named if isinstance(scope, str))]

    def _shelf(self, kind: type[R], store: Store, lent: Callable[[R], bool] | None = None) -> ScopedTable[R]:
        """Return this view's table of a kind.

        ``lent`` picks the owner's records that an unscoped conversation finds.
        """
        borrows = self.scope is not None and is_of_conversation(self.scope)
        return ScopedTable(RecordTable(kind, store, self._on_damage), self.scope, lent if borrows else None)

    # No tool call uses these four, and a hook is spared loading their records.
    @cached_property
    def turns(self) -> "ScopedTable[Turn]":
        from acc_guard._records.turn import Turn

        return self._shelf(Turn, self.records)

    @cached_property
    def cues(self) -> "RecordTable[Cue]":
        from acc_guard._records.turn import Cue

        return RecordTable(Cue, self.records, self._on_damage)

    @cached_property
    def facts(self) -> "ScopedTable[Fact]":
        from acc_guard._records.fact import Fact

        return self._shelf(Fact, self.records, partial(tables.is_lent_fact, proxy(self.operator)))

    @cached_property
    def growth(self) -> "RecordTable[Growth]":
        from acc_guard._records.fact import Growth

        return RecordTable(Growth, self.records, self._on_damage)

    def fixes(self, tool: str) -> Sequence[Fix]:
        return self.fixbook.of_tool(tool)

    def lesson_for(self, failure: Failure) -> str | None:
        pattern = self.pattern(pattern_id(failure.tool, failure.signature), with_fixes=False)
        return self.written_lesson(pattern) if pattern else None

    def written_lesson(self, pattern: Pattern) -> str | None:
        """Return the pattern's rule, else its mitigation, else what a person has put in its notebook entry."""
        if written := pattern.rules[0].text if pattern.rules else vouched_mitigation(pattern):
            return written
        entry = self.operator.notebook.of_pattern(pattern.id)
        return (entry.prevention or entry.fix or None) if entry and not entry.draft else None

    def save(self, report: Report) -> None:
        self._reports.submit(report, partial(save, self))

    def record(
        self,
        sighting: Sighting,
        *,
        episode: str | None = None,
        context: str | None = None,
        mitigation: str | None = None,
        at: datetime | None = None,
    ) -> Pattern:
        """``at`` is when it happened, for a failure that is read from a transcript."""
        return count(self, [Occurrence(sighting, episode, context, mitigation, at)])[0]

    def amend(self, id_: str, change: Callable[[Pattern | None], Pattern | None]) -> Pattern | None:
        return self.patternbook.amend(id_, change)

    def recovered(self, id_: str) -> None:
        """Note that the tool of the pattern with this id works again."""
        self.amend(id_, lambda old: old and replace(old, last_ending="recovered"))
        if pattern := self.pattern(id_):
            self.show(pattern)

    def log(self, failure: Failure, *, agent: str, context: str | None, mitigation: str | None) -> Pattern:
        """A failure that somebody reports. The texts must be redacted already."""
        occurrence = Occurrence(Sighting(failure, counts=True), None, context, mitigation, is_logged=True)
        return self._logged.submit((occurrence, agent), partial(log, self))

    def announce(self, event: str, pattern: Pattern, *, agent: str, **fields: object) -> None:
        """Store an event about a pattern."""
        # One from the operator's list may bear another scope's name for it.
        own = self.patternbook.get(pattern.id) or pattern
        self.episodes.add(event_about(own, event, agent=agent, **fields))

    def pattern(self, id_: str, *, with_fixes: bool = True) -> Pattern | None:
        if (stored := self.patternbook.get(id_)) is None:
            return None
        fixes, rule = self.fixes_of(stored) if with_fixes else (), self.rulebook.of_pattern(id_)
        return viewed(stored, self.settings.patterns, _clock.current.now(), fixes, rule)

    def patterns(self) -> list[Pattern]:
        """Return the active and resolved patterns, the most frequent first and then the most recent."""
        now, fixes = _clock.current.now(), self.fixbook.by_pattern()
        rules = {rule.id: rule for rule in self.rulebook.all()}
        views = (
            viewed(p, self.settings.patterns, now, fixes.get((p.tool, p.signature), ()), rules.get(rule_id(p.id)))
            for p in self.patternbook.all()
        )
        return sorted(views, key=lambda pattern: (pattern.count, pattern.last_seen), reverse=True)

    def resolve(self, pattern: Pattern, *, lesson: str | None = None) -> Pattern | None:
        """Close a pattern and return it, or return None if it has been closed or seen since it was read."""
        closed_at, changed = pattern.resolved_at or _clock.current.now(), False

        def change(stored: Pattern | None) -> Pattern | None:
            nonlocal changed
            changed = bool(stored and stored.last_seen == pattern.last_seen and (lesson or not stored.closed_at))
            if stored is None or not changed:
                return stored
            closed = replace(stored, closed_at=closed_at)
            return published(replace(closed, mitigation=lesson, proposal=None), mitigation=lesson) if lesson else closed

        self.amend(pattern.id, change)
        resolved = self.pattern(pattern.id) if changed else None
        if resolved:
            self.show(resolved)
        return resolved

    def show(self, pattern: Pattern) -> None:
        """Bring the shortlist and the notebook's draft in step with one pattern. Both hold the owner's words alone."""
        if pattern.severity is Severity.NORMAL:
            return
        owners = pattern if self.scope in (None, OWNER) else self.operator.pattern(pattern.id)
        if owners:
            self.shortlist.note(owners, _clock.current.now())
        if owners and owners.severity is Severity.CRITICAL:
            self.operator.notebook.draft(owners)

    def catch_up(self, *, history: bool = False) -> None:
        """Sync with a shared store's server. Call it before a read that a person or a model has asked for."""
        if self.replica:
            self.replica.catch_up(history=history)

    def take_note_of(self, changed: Set[str]) -> None:
        """Bring this machine's own views in step with records that other machines have changed."""
        now = _clock.current.now()
        ids = [key.removeprefix(tables.PATTERNS) for key in changed if key.startswith(tables.PATTERNS)]
        if len(ids) > _MANY:
            self.shortlist.rebuild(self.within(OWNER).patterns(), now)
        else:
            for pattern in filter(None, map(self.pattern, ids)):
                self.shortlist.note(pattern, now)
        if any(key.startswith(tables.PROBLEMS) for key in changed):
            self.notebook.settle_numbers()
        if any(key.startswith(tables.RULES) for key in changed):
            self.rulebook.in_force()

    def carried_totals(self) -> Totals:
        return self._totals.get(tables.TOTALS + Totals().id) or Totals()

    def episodes_of(self, pattern: Pattern) -> list[Episode]:
        found = {id_: self.episodes.get(id_) for id_ in pattern.episodes}
        if self.scope is None and not all(found.values()):
            found |= {episode.id: episode for episode in self.episodes if episode.id in found}
        return list(filter(None, found.values()))

    def refresh_views(self) -> list[Pattern]:
        """Bring the shortlist and the drafts in step with the patterns, and return the owner's view of those."""
        patterns = self.within(OWNER).patterns()
        self.shortlist.rebuild(patterns, _clock.current.now())
        for pattern in sorted(patterns, key=lambda pattern: pattern.first_seen):
            if pattern.severity is Severity.CRITICAL:
                with suppress(RecordError):  # A damaged entry was reported when it was read.
                    self.operator.notebook.draft(pattern)
        return patterns

    def forget(self, records: "Iterable[Pattern | Fix | Rule | Problem | Episode | Cue]") -> None:
        """Delete the records. Patterns go last, so that an interrupted run can be repeated with the same id."""
        for record in sorted(records, key=lambda record: isinstance(record, Pattern)):
            match record:
                case Episode():
                    self.within(record.scope).episodes.delete(record.id)
                case Fix():
                    self.fixbook.delete(record)
                case Rule():
                    self.rulebook.delete(record.id)
                case Problem():
                    self.notebook.delete(record.id)
                case Pattern():
                    self.patternbook.delete(record.id)
                case _:
                    self.cues.delete(tables.CUES + record.id)
        self.refresh_views()

    def take_back(self, id_: str) -> None:
        """Remove a correction's episode, and what was distilled from it."""
        from acc_guard._memory.removal import Withdrawal

        if episode := self.episodes.get(id_):
            Withdrawal(self, episode.agent, [episode]).carry_out()

    def close(self) -> None:
        self.records.close()
        self.history.close()

    def fixes_of(self, pattern: Pattern) -> list[Fix]:
        return [fix for fix in self.fixes(pattern.tool) if fix.signature == pattern.signature] if pattern.tool else []
