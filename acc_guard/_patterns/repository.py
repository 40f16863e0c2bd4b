"""The patterns, and all that is kept beside them."""

from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary, proxy

from acc_guard import _clock
from acc_guard._cached import cached_property
from acc_guard._config.settings import Settings
from acc_guard._errors import RecordError, StoreError
from acc_guard._patterns import counting, keys, lending, life
from acc_guard._patterns.batching import Batches
from acc_guard._patterns.episodes import EpisodeLog, event_about
from acc_guard._patterns.fixbook import FixBook
from acc_guard._patterns.notebook import Notebook
from acc_guard._patterns.outages import Outages
from acc_guard._patterns.patternbook import PatternBook, published
from acc_guard._patterns.retention import Retention
from acc_guard._patterns.rulebook import RuleBook, RuleCopy
from acc_guard._patterns.shelf import ScopedShelf, Shelf
from acc_guard._patterns.shortlist import Shortlist
from acc_guard._patterns.watch import Watch
from acc_guard._records.episode import Episode
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import Pattern, pattern_id, vouched_mitigation
from acc_guard._records.problem import Problem
from acc_guard._records.report import Report, Sighting
from acc_guard._records.rule import Rule, rule_id
from acc_guard._records.scope import OWNER, is_of_conversation
from acc_guard._records.severity import Severity
from acc_guard._records.totals import Totals
from acc_guard._records.trace import Trace
from acc_guard._store.base import Store

if TYPE_CHECKING:
    from acc_guard._records.cue import Cue
    from acc_guard._records.fact import Fact
    from acc_guard._records.growth import Growth
    from acc_guard._records.turn import Turn
    from acc_guard._store.shared.replica import Replica

_MANY = 500

R = TypeVar("R")


class Repository:
    """As it is opened it is the operator's: its lists hold every scope, and what it writes is the owner's."""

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
        self.fixbook = FixBook(Shelf(Fix, records, on_damage), settings.learning)
        self.rulebook = RuleBook(Shelf(Rule, records, on_damage), rule_copy)
        self.shortlist = Shortlist(records, settings)
        self.outages = Outages(records)
        self.watch = Watch(self)
        self._retention = Retention(records, history, settings.storage.episode_days)
        self._totals = Shelf(Totals, records, on_damage)
        self._views = WeakValueDictionary[str, Repository]()
        self._operator: Repository | None = None
        self._enter(None)

    def _enter(self, scope: str | None) -> None:
        self.scope = scope
        """Whose view this is. None for the operator."""
        self.traces = self._shelf(Trace, self.records, partial(lending.is_lent_trace, proxy(self.operator)))
        episodes = self._shelf(Episode, self.history, lending.is_standing)
        self.episodes = EpisodeLog(episodes, self.traces, self.settings.storage.episode_days, self._retention)
        self.notebook = Notebook(Shelf(Problem, self.records, self._on_damage), scope)
        self.patternbook = PatternBook(Shelf(Pattern, self.records, self._on_damage), scope)
        self._reports = Batches[Report, None]()
        self._logged = Batches[tuple[counting.Occurrence, str], Pattern]()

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
        return keys.within(self.scope, key)

    def scopes(self) -> list[str]:
        """Return the scopes that this view may enter and that have records, the owner first. It reads them all."""
        if self.scope is not None:
            return [self.scope]
        named = {data.get("scope") for store in (self.records, self.history) for _, data in store.scan(keys.SCOPES)}
        return [OWNER, *sorted(scope for scope in named if isinstance(scope, str))]

    def _shelf(self, kind: type[R], store: Store, lent: Callable[[R], bool] | None = None) -> ScopedShelf[R]:
        """``lent`` tells which of the owner's records an unscoped conversation finds."""
        borrows = self.scope is not None and is_of_conversation(self.scope)
        return ScopedShelf(Shelf(kind, store, self._on_damage), self.scope, lent if borrows else None)

    # No tool call uses these four, and a hook is spared loading their records.
    @cached_property
    def turns(self) -> "ScopedShelf[Turn]":
        from acc_guard._records.turn import Turn

        return self._shelf(Turn, self.records)

    @cached_property
    def cues(self) -> "Shelf[Cue]":
        from acc_guard._records.cue import Cue

        return Shelf(Cue, self.records, self._on_damage)

    @cached_property
    def facts(self) -> "ScopedShelf[Fact]":
        from acc_guard._records.fact import Fact

        return self._shelf(Fact, self.records, partial(lending.is_lent_fact, proxy(self.operator)))

    @cached_property
    def growth(self) -> "Shelf[Growth]":
        from acc_guard._records.growth import Growth

        return Shelf(Growth, self.records, self._on_damage)

    def fixes(self, tool: str) -> Sequence[Fix]:
        return self.fixbook.of_tool(tool)

    def lesson_for(self, failure: Failure) -> str | None:
        pattern = self.pattern(pattern_id(failure.tool, failure.signature), with_fixes=False)
        return self.written_lesson(pattern) if pattern else None

    def written_lesson(self, pattern: Pattern) -> str | None:
        """Its rule, else its mitigation, else what a person has put in its notebook entry."""
        if written := pattern.rules[0].text if pattern.rules else vouched_mitigation(pattern):
            return written
        entry = self.operator.notebook.of_pattern(pattern.id)
        return (entry.prevention or entry.fix or None) if entry and not entry.draft else None

    def save(self, report: Report) -> None:
        self._reports.submit(report, partial(counting.save, self))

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
        return counting.count(self, [counting.Occurrence(sighting, episode, context, mitigation, at)])[0]

    def amend(self, id_: str, change: Callable[[Pattern | None], Pattern | None]) -> Pattern | None:
        return self.patternbook.amend(id_, change)

    def recovered(self, id_: str) -> None:
        """Its tool works again."""
        self.amend(id_, lambda old: old and replace(old, last_ending="recovered"))
        if pattern := self.pattern(id_):
            self.show(pattern)

    def log(self, failure: Failure, *, agent: str, context: str | None, mitigation: str | None) -> Pattern:
        """A failure that somebody reports. The texts must be redacted already."""
        occurrence = counting.Occurrence(Sighting(failure, counts=True), None, context, mitigation, is_logged=True)
        return self._logged.submit((occurrence, agent), partial(counting.log, self))

    def announce(self, event: str, pattern: Pattern, *, agent: str, **fields: object) -> None:
        # One from the operator's list may bear another scope's name for it.
        own = self.patternbook.get(pattern.id) or pattern
        self.episodes.add(event_about(own, event, agent=agent, **fields))

    def pattern(self, id_: str, *, with_fixes: bool = True) -> Pattern | None:
        if (stored := self.patternbook.get(id_)) is None:
            return None
        fixes, rule = self.fixes_of(stored) if with_fixes else (), self.rulebook.of_pattern(id_)
        return life.viewed(stored, self.settings.patterns, _clock.current.now(), fixes, rule)

    def patterns(self) -> list[Pattern]:
        """Active and resolved: most frequent first, then most recent."""
        now, fixes = _clock.current.now(), self.fixbook.by_pattern()
        rules = {rule.id: rule for rule in self.rulebook.all()}
        views = (
            life.viewed(p, self.settings.patterns, now, fixes.get((p.tool, p.signature), ()), rules.get(rule_id(p.id)))
            for p in self.patternbook.all()
        )
        return sorted(views, key=lambda pattern: (pattern.count, pattern.last_seen), reverse=True)

    def resolve(self, pattern: Pattern, *, lesson: str | None = None) -> Pattern | None:
        """Close a pattern, as of its quiet days or of now. None if it has been closed, or seen, since it was read."""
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
        """With the other machines of a shared store, before a read that a person or a model has asked for."""
        if self.replica:
            self.replica.catch_up(history=history)

    def take_note_of(self, changed: Set[str]) -> None:
        """Bring this machine's own views in step with records that other machines have changed."""
        now = _clock.current.now()
        ids = [key.removeprefix(keys.PATTERNS) for key in changed if key.startswith(keys.PATTERNS)]
        if len(ids) > _MANY:
            self.shortlist.rebuild(self.within(OWNER).patterns(), now)
        else:
            for pattern in filter(None, map(self.pattern, ids)):
                self.shortlist.note(pattern, now)
        if any(key.startswith(keys.PROBLEMS) for key in changed):
            self.notebook.settle_numbers()
        if any(key.startswith(keys.RULES) for key in changed):
            self.rulebook.in_force()

    def carried_totals(self) -> Totals:
        return self._totals.get(keys.TOTALS + Totals().id) or Totals()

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
        """Patterns go last, so that an interrupted run can be repeated by the same id."""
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
                    self.cues.delete(keys.CUES + record.id)
        self.refresh_views()

    def take_back(self, id_: str) -> None:
        """Remove a correction's episode, and what was distilled from it."""
        from acc_guard._patterns.citations import Withdrawal

        if episode := self.episodes.get(id_):
            Withdrawal(self, episode.agent, [episode]).carry_out()

    def close(self) -> None:
        self.records.close()
        self.history.close()

    def fixes_of(self, pattern: Pattern) -> list[Fix]:
        return [fix for fix in self.fixes(pattern.tool) if fix.signature == pattern.signature] if pattern.tool else []
