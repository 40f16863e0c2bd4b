"""All that a store needs from time to time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from acc_guard._config.places import Places
from acc_guard._guard.check_delivery import Deliveries
from acc_guard._healing.writes.ledger import Ledger
from acc_guard._llm.chain import Models
from acc_guard._memory import agent_records, earning, evolution, hardening, notes, removal
from acc_guard._memory.agent_records import AgentRecords, AllScopes
from acc_guard._memory.imports import ImportBatch, take
from acc_guard._records.codec import digest
from acc_guard._records.errors import GuardError, InputError
from acc_guard._records.pattern import Pattern
from acc_guard._store.database import make_folders
from acc_guard._transcripts import mining
from acc_guard._transcripts.entries import Listener
from acc_guard._workspace import learnings, pages
from acc_guard._workspace.importing import take_learnings
from acc_guard._workspace.sync import Outcome, sync
from acc_guard._workspace.writing import locked

# The workspace's ``.learnings``: all of it is imported, and what matters most is remembered.


@dataclass(frozen=True)
class Learned:
    imported: int
    """Records that are new or changed."""
    promoted: int
    faults: list[str]


def learn(places: Places, bank: AgentRecords) -> Learned | None:
    """None without a ``.learnings`` folder."""
    if (taken := take_learnings(places, bank.repository)) is None:
        return None
    known = {name: episode for episode in bank.episodes() for name in learnings.entries_of(episode)}
    promoted, withdrawn = 0, list[str]()
    for haul in (source.haul for source in taken.sources):
        lessons = ImportBatch(origin=f"lessons of {bank.agent}", agent=bank.agent, now=haul.now)
        for pattern in haul.patterns:
            names = learnings.names_in(pattern, haul)
            before = next((known[name] for name in names if name in known), None)
            if learnings.is_withdrawn(pattern):
                withdrawn += [before.id] if before else []
            elif before or learnings.matters(pattern):
                lesson = learnings.episode_of(pattern, haul)
                # Under its first id, so that an edit earns no EXP again.
                lesson = replace(lesson, id=before.id, at=before.at) if before else lesson
                if before and learnings.has_lost_advice(before, pattern):
                    withdrawn += (fact.id for fact in bank.facts() if before.id in fact.sources)
                if not agent_records.has_id(bank, lesson.id):
                    lessons.episodes.append(lesson)
        promoted += take(lessons, bank.repository).fates["added", "episode"]
    # With the facts that were distilled from it, or those would go on giving the advice.
    removal.forget(bank, withdrawn, may_return={episode.id for episode in known.values()})
    imported = sum(count for (fate, _), count in taken.fates.items() if fate in ("added", "merged"))
    return Learned(imported, promoted, taken.faults)


# All that a store needs from time to time.


@dataclass
class Done:
    mined: mining.Mined | None = None
    """None when there are no transcripts, or mining failed."""
    learned: Learned | None = None
    active: int = 0
    cleared: list[Pattern] = field(default_factory=list)
    evolved: dict[str, int] | None = None
    fading: list[str] = field(default_factory=list)
    """Ids, the most valuable first."""
    pruned: int = 0
    rankings: list[Path] = field(default_factory=list)
    files: list[Outcome] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    """By step."""


class Upkeep:
    """One run. The memory's steps are for the bank's agent alone, in every scope."""

    def __init__(self, places: Places, bank: AgentRecords, listener: Listener, *, cycles_of: str | None) -> None:
        self._places, self._bank, self._repository = places, bank, bank.repository.operator
        self._listener, self._cycles_of = listener, cycles_of
        self._done = Done()

    def run(self, transcripts: Sequence[str]) -> Done | None:
        """None when another is at work for this agent. Each step is safe beside itself; the lock only spares work."""
        folder = self._places.store / "locks" / digest(self._places.agent)
        for each in (folder.parent, folder):
            make_folders(self._places.store, each)
        steps: dict[str, Callable[[], object]] = {
            "mine": partial(self._mine, transcripts),
            "learnings": self._learn,
            # These two keep the sources of facts and count EXP, so they precede pruning, which any event sets off.
            "evolve": self._evolve,
            "growth": partial(earning.settle, self._repository, self._places.agent),
            "resolve": self._resolve,
            "prune": self._prune,
            "alerts": self._alert,
            "rankings": self._rank,
            # Before the sync, which takes the event to the workspace's log.
            "event": self._log,
            "sync": self._sync,
        }
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(folder, seconds=0))
            except TimeoutError:
                return None
            for name, step in steps.items():
                try:
                    step()
                except (GuardError, OSError) as error:
                    self._done.errors[name] = str(error)
        return self._done

    def _mine(self, transcripts: Sequence[str]) -> None:
        settings = self._repository.settings
        if paths := transcripts or mining.default_paths(settings, self._places):
            models = Models(timeout=settings.models.timeout_seconds)
            self._done.mined = mining.mine(
                self._repository, self._places, paths, models=models, listener=self._listener
            )

    def _learn(self) -> None:
        self._done.learned = learned = learn(self._places, self._bank)
        if learned and learned.faults:
            raise InputError("; ".join(learned.faults[:3]))

    def _resolve(self) -> None:
        patterns = self._repository.patterns()
        self._done.active = sum(not pattern.resolved_at for pattern in patterns)
        self._done.cleared = hardening.close(self._repository, hardening.unreported(patterns), agent=self._places.agent)

    def _evolve(self) -> None:
        self._done.evolved = evolution.evolve(AllScopes.of(self._bank)).counts()

    def _prune(self) -> None:
        self._done.pruned = self._repository.episodes.prune() + Deliveries(self._repository).prune()
        with closing(Ledger(self._places, self._repository.settings)) as ledger:
            ledger.prune()

    def _alert(self) -> None:
        self._done.fading = [reading.item.id for reading in notes.fading(AllScopes.of(self._bank))]

    def _rank(self) -> None:
        self._done.rankings = pages.rankings_write(self._places, self._repository)

    def _log(self) -> None:
        done = self._done
        counts = {
            "errors_found": done.mined.corrections if done.mined else 0,
            "patterns_active": done.active,
            "patterns_resolved": len(done.cleared),
        }
        # Nobody reads a scheduled job's output, so what went amiss must be in its event.
        amiss = {
            "passed_over": self._listener.total,
            "unanswered": done.mined and done.mined.unanswered,
            "dropped": done.mined and done.mined.dropped,
            "failed": ",".join(done.errors),
        }
        fields = {**counts, **{name: value for name, value in amiss.items() if value}}
        self._repository.episodes.add_event("analysis", fields, agent=self._places.agent)

    def _sync(self) -> None:
        self._done.files = sync(self._places, self._repository, cycles_of=self._cycles_of)
