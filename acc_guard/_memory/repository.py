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
from acc_guard._memory.fixes import FixTable
from acc_guard._memory.notebook import Notebook
from acc_guard._memory.patterns import (
    PatternTable,
    Shortlist,
    new_pattern,
    published,
    seen_at,
    seen_last,
    with_computed_fields,
)
from acc_guard._memory.rules import Outages, RuleCache, RuleCopy, RuleTable
from acc_guard._memory.tables import RecordTable, ScopedTable
from acc_guard._records.codec import OWNER, is_of_conversation
from acc_guard._records.episode import CycleRecords, Episode, Sighting, Trace
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import Pattern, Problem, Rule, Severity, Totals, pattern_id, rule_id, vouched_mitigation
from acc_guard._store.base import Store

if TYPE_CHECKING:
    from acc_guard._records.episode import Fact, Growth
    from acc_guard._records.instruction import Instruction
    from acc_guard._records.turn import Cue, Turn
    from acc_guard._store.shared.replica import Replica


T = TypeVar("T")
R = TypeVar("R")
_MANY = 500
"""If other machines have changed more patterns than this, the shortlist is made anew."""
_GATHER_SECONDS = 0.002


class _Occurrence(NamedTuple):
    """Represents one failure on its way into the store."""

    sighting: Sighting
    episode: str | None = None
    context: str | None = None
    mitigation: str | None = None
    at: datetime | None = None
    logged_by: str | None = None
    """The agent for which somebody has reported it. The name and texts of an operator's report cross scopes."""


_Submission = tuple[Sequence[_Occurrence], CycleRecords]
"""Failures to count, and the report whose tallies and episode are stored with them."""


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
        self.fix_table = FixTable(RecordTable(Fix, records, on_damage), settings.learning)
        self.rule_table = RuleTable(RecordTable(Rule, records, on_damage), rule_copy)
        self.shortlist = Shortlist(records, settings)
        self.outages = Outages(records)
        self.rule_cache = RuleCache(self)
        self._retention = Retention(records, history, settings.storage.episode_days)
        self._totals = RecordTable(Totals, records, on_damage)
        self._views = WeakValueDictionary[str, Repository]()
        self._operator: Repository | None = None
        self._open_tables(None)

    def _open_tables(self, scope: str | None) -> None:
        self.scope = scope
        """The scope whose view this is, or None for the operator."""
        self.traces = self._scoped_table(Trace, self.records, partial(tables.is_shared_trace, proxy(self.operator)))
        episodes = self._scoped_table(Episode, self.history, tables.is_standing)
        self.episodes = EpisodeLog(episodes, self.traces, self.settings.storage.episode_days, self._retention)
        self.notebook = Notebook(RecordTable(Problem, self.records, self._on_damage), scope)
        self.pattern_table = PatternTable(RecordTable(Pattern, self.records, self._on_damage), scope)
        self._batches = Batches[_Submission, list[Pattern]]()

    def within(self, scope: str) -> "Repository":
        """Return the view that writes into this scope, and reads only what the scope may read. It does no I/O."""
        if (view := self._views.get(scope)) is None:
            view = copy(self.operator)
            view._operator = self.operator
            for name in ("turns", "facts", "instructions"):
                vars(view).pop(name, None)
            view._open_tables(scope)
            view.fix_table = self.fix_table.within(scope)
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

    def _scoped_table(
        self, kind: type[R], store: Store, is_shared: Callable[[R], bool] | None = None
    ) -> ScopedTable[R]:
        """Return this view's table. ``is_shared`` picks the owner's records that an unscoped conversation finds."""
        is_unscoped = self.scope is not None and is_of_conversation(self.scope)
        return ScopedTable(RecordTable(kind, store, self._on_damage), self.scope, is_shared if is_unscoped else None)

    # No tool call uses these five, and a hook is spared loading their records.
    @cached_property
    def turns(self) -> "ScopedTable[Turn]":
        from acc_guard._records.turn import Turn

        return self._scoped_table(Turn, self.records)

    @cached_property
    def instructions(self) -> "ScopedTable[Instruction]":
        from acc_guard._records.instruction import Instruction

        return self._scoped_table(Instruction, self.records, lambda instruction: bool(instruction.file))

    @cached_property
    def cues(self) -> "RecordTable[Cue]":
        from acc_guard._records.turn import Cue

        return RecordTable(Cue, self.records, self._on_damage)

    @cached_property
    def facts(self) -> "ScopedTable[Fact]":
        from acc_guard._records.episode import Fact

        return self._scoped_table(Fact, self.records, partial(tables.is_shared_fact, proxy(self.operator)))

    @cached_property
    def growth(self) -> "RecordTable[Growth]":
        from acc_guard._records.episode import Growth

        return RecordTable(Growth, self.records, self._on_damage)

    def fixes(self, tool: str) -> Sequence[Fix]:
        return self.fix_table.of_tool(tool)

    def fixes_at_hand(self, tool: str) -> Sequence[Fix]:
        return self.fix_table.at_hand(tool)

    def has_pattern(self, tool: str, signature: str) -> bool:
        return self.pattern_table.get(pattern_id(tool, signature)) is not None

    def lesson_for(self, failure: Failure) -> str | None:
        pattern = self.pattern(pattern_id(failure.tool, failure.signature), with_fixes=False)
        return self.written_lesson(pattern) if pattern else None

    def written_lesson(self, pattern: Pattern) -> str | None:
        """Return the pattern's rule, else its mitigation, else what a person has put in its notebook entry."""
        if written := pattern.rules[0].text if pattern.rules else vouched_mitigation(pattern):
            return written
        entry = self.operator.notebook.of_pattern(pattern.id)
        return (entry.prevention or entry.fix or None) if entry and not entry.draft else None

    def save(self, report: CycleRecords) -> None:
        """Store what a healing cycle or a check has found."""
        episode = report.episode.id if report.episode else None
        self._submit([_Occurrence(sighting, episode) for sighting in report.sightings], report)

    def record(self, sighting: Sighting, *, at: datetime) -> Pattern:
        """Count a failure that a transcript shows at this time."""
        return self._submit([_Occurrence(sighting, at=at)], CycleRecords())[0]

    def log(self, failure: Failure, *, agent: str, context: str | None, mitigation: str | None) -> Pattern:
        """Count a failure that somebody reports, and store an event for it. The texts must be redacted already."""
        occurrence = _Occurrence(Sighting(failure, counts=True), None, context, mitigation, logged_by=agent)
        return self._submit([occurrence], CycleRecords())[0]

    def _submit(self, occurrences: Sequence[_Occurrence], report: CycleRecords) -> list[Pattern]:
        return self._batches.submit((occurrences, report), self._write)

    def _write(self, batch: Sequence[_Submission]) -> list[list[Pattern]]:
        """Store a batch, and return each failure's pattern as that failure has left it.

        The failures of one pattern are one write. Counts and fixes go first, since an episode is only history.
        """
        groups = defaultdict[object, list[_Occurrence]](list)
        for occurrences, _ in batch:
            for each in occurrences:
                groups[_cause(each)].append(each)
        counted = {cause: iter(self._count(group)) for cause, group in groups.items()}
        results = [[next(counted[_cause(each)]) for each in occurrences] for occurrences, _ in batch]
        episodes = [report.episode for _, report in batch if report.episode]
        for (occurrences, report), patterns in zip(batch, results, strict=True):
            for tally in report.tallies:
                self.fix_table.tally(tally)
            for each, pattern in zip(occurrences, patterns, strict=True):
                if each.logged_by is not None:
                    fields = {"count": pattern.count, "severity": pattern.severity.value}
                    episodes.append(event_about(pattern, "error_logged", agent=each.logged_by, **fields))
        self.episodes.add(*episodes)
        return results

    def _count(self, group: Sequence[_Occurrence]) -> list[Pattern]:
        """Count the failures of one pattern, flag its rule, and update its views."""
        now, limits = _clock.current.now(), self.settings.patterns
        times = [min(each.at or now, now) for each in group]
        first = new_pattern(group[0].sighting, times[0])
        fixes, rule = self.fixes_of(first), self.rule_table.of_pattern(first.id)
        stages = [first] * len(group)

        def change(stored: Pattern | None) -> Pattern:
            pattern = stored or first
            for index, (each, at) in enumerate(zip(group, times, strict=True)):
                before, see = with_computed_fields(pattern, limits, at, fixes, rule), seen_at if each.at else seen_last
                pattern = see(before, each.sighting, at, each.episode, each.context)
                if each.mitigation:
                    pattern = replace(pattern, mitigation=each.mitigation, proposal=None)
                if self.scope is None and each.logged_by is not None:
                    pattern = published(pattern, context=each.context, mitigation=each.mitigation)
                    if each.sighting.failure.cause == "named":
                        pattern = replace(pattern, named_by="operator")
                stages[index] = pattern
            return pattern

        stages[-1] = self.amend(first.id, change) or first
        if rule and (ran := [at for each, at in zip(group, times, strict=True) if each.sighting.outcome != "refused"]):
            rule = self.rule_table.flag(rule, max(ran))
        patterns = [with_computed_fields(stage, limits, now, fixes, rule) for stage in stages]
        latest = patterns[-1]
        self.update_views(latest)
        has_escalated = latest.severity is not Severity.NORMAL and any(
            each.sighting.outcome == "escalated" for each in group
        )
        if has_escalated and self.outages.note(latest) and not self.rule_cache.is_down(latest.tool or ""):
            self.rule_cache.expire()
        return patterns

    def amend(self, id_: str, change: Callable[[Pattern | None], Pattern | None]) -> Pattern | None:
        return self.pattern_table.amend(id_, change)

    def recovered(self, id_: str) -> None:
        """Note that the tool of the pattern with this id works again."""
        self.amend(id_, lambda old: old and replace(old, last_ending="recovered"))
        if pattern := self.pattern(id_):
            self.update_views(pattern)

    def add_event_about(self, event: str, pattern: Pattern, *, agent: str, **fields: object) -> None:
        """Store an event about a pattern."""
        # One from the operator's list may bear another scope's name for it.
        own = self.pattern_table.get(pattern.id) or pattern
        self.episodes.add(event_about(own, event, agent=agent, **fields))

    def pattern(self, id_: str, *, with_fixes: bool = True) -> Pattern | None:
        if (stored := self.pattern_table.get(id_)) is None:
            return None
        fixes, rule = self.fixes_of(stored) if with_fixes else (), self.rule_table.of_pattern(id_)
        return with_computed_fields(stored, self.settings.patterns, _clock.current.now(), fixes, rule)

    def patterns(self) -> list[Pattern]:
        """Return the active and resolved patterns, the most frequent first and then the most recent."""
        now, fixes = _clock.current.now(), self.fix_table.by_pattern()
        rules = {rule.id: rule for rule in self.rule_table.all()}
        views = (
            with_computed_fields(
                p, self.settings.patterns, now, fixes.get((p.tool, p.signature), ()), rules.get(rule_id(p.id))
            )
            for p in self.pattern_table.all()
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
            self.update_views(resolved)
        return resolved

    def update_views(self, pattern: Pattern) -> None:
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

    def follow_changes(self, changed: Set[str]) -> None:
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
            self.rule_table.in_force()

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
                    self.fix_table.delete(record)
                case Rule():
                    self.rule_table.delete(record.id)
                case Problem():
                    self.notebook.delete(record.id)
                case Pattern():
                    self.pattern_table.delete(record.id)
                case _:
                    self.cues.delete(tables.CUES + record.id)
        self.refresh_views()

    def take_back(self, id_: str) -> None:
        """Remove a correction's episode, and what was distilled from it."""
        from acc_guard._memory.removal import Removal

        if episode := self.episodes.get(id_):
            Removal(self, episode.agent, [episode]).carry_out()

    def close(self) -> None:
        self.records.close()
        self.history.close()

    def fixes_of(self, pattern: Pattern) -> list[Fix]:
        return [fix for fix in self.fixes(pattern.tool) if fix.signature == pattern.signature] if pattern.tool else []


def _cause(occurrence: _Occurrence) -> tuple[str | None, str]:
    return occurrence.sighting.failure.tool, occurrence.sighting.failure.signature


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
        """Write an item and return its result. All callers pass the same ``write``, which answers each item."""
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
