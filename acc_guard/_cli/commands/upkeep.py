"""Defines ``acc-guard upkeep``, which does all that a store needs from time to time.

A step that fails does not stop the rest.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from acc_guard._cli import wording
from acc_guard._cli.commands import Command
from acc_guard._cli.commands.workspace import Sync, files_json, require_store, unless_failed
from acc_guard._cli.progress import Progress
from acc_guard._config.places import Places
from acc_guard._failures.redact import redact
from acc_guard._guard.check_delivery import Deliveries
from acc_guard._guard.failed_jobs import record_failed_jobs
from acc_guard._healing.writes.ledger import Ledger
from acc_guard._llm import Models
from acc_guard._memory import agent_records, earning, evolution, hardening, notes, removal
from acc_guard._memory.agent_records import AgentRecords, AllScopes
from acc_guard._memory.checkpoint import OWN_EVENT, Checkpoint
from acc_guard._memory.imports import ImportBatch, import_batch
from acc_guard._records.errors import GuardError, InputError
from acc_guard._records.pattern import Pattern
from acc_guard._store.locks import locked
from acc_guard._text import counted
from acc_guard._transcripts import mining
from acc_guard._transcripts.entries import Listener
from acc_guard._workspace import learnings, pages
from acc_guard._workspace.importing import take_learnings
from acc_guard._workspace.sync import Outcome, sync

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_MINED = ("exchanges", "corrections", "doubtful", "dismissed", "unanswered", "waiting", "dropped")
_FADING = 5


class Upkeep(Command):
    example = "acc-guard upkeep --quiet"
    json_fields = """
        workspace, files [<file>], ran, mined (null, or {exchanges, corrections, doubtful, dismissed, unanswered,
        waiting, dropped}), cleared (ids), learnings (null, or {imported, promoted}), evolved (null, or counts by
        kind), fading (up to five ids), fading_total, rankings (changed paths), pruned, failed_steps [{step, error}],
        passed_over [<skip>] (the first 100), passed_over_total, job_failures (newly recorded)
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", metavar="PATH", nargs="*", help="transcripts to mine; default: as for `mine`")
        parser.add_argument("--quiet", action="store_true", help="print nothing unless a step fails")

    def takes_in_files(self, arguments: Namespace) -> bool:
        return True

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        require_store(context)
        with Progress() as progress:
            ran = _Steps(context.places, context.agent_records, progress, cycles_of=context.agent).run(arguments.paths)
        done = ran or _Done()
        result = {
            "ran": ran is not None,
            "mined": done.mined and {name: getattr(done.mined, name) for name in _MINED},
            "passed_over": progress.listed,
            "passed_over_total": progress.total,
            "job_failures": done.job_failures,
            "cleared": [pattern.id for pattern in done.cleared],
            "learnings": done.learned and {"imported": done.learned.imported, "promoted": done.learned.promoted},
            "evolved": done.evolved,
            "fading": done.fading[:_FADING],
            "fading_total": len(done.fading),
            "rankings": [str(path) for path in done.rankings],
            "pruned": done.pruned,
            **files_json(context, done.files),
            "failed_steps": [{"step": step, "error": redact(error)} for step, error in done.errors.items()],
        }
        unless_failed(self, result, as_json=arguments.json)
        return None if arguments.quiet and not arguments.json else result

    def show(self, screen: Screen, result: Json) -> None:
        if not result["ran"]:
            screen.say("Another upkeep is at work on this store, so this one did nothing.")
            return
        if mined := result["mined"]:
            screen.field("Mined", _counted(mined))
        elif not any(failed["step"] == "mine" for failed in result["failed_steps"]):
            screen.field("Mined", "nothing, since there are no transcripts; name them in the setting mining.paths")
        for each in result["passed_over"][:5]:
            screen.field("Passed over", wording.skip_line(each))
        if failures := result["job_failures"]:
            screen.field("Cron jobs", f"{counted(failures, 'new failure', 'new failures')}; see `acc-guard status`")
        screen.field("Resolved", len(result["cleared"]))
        if result["learnings"]:
            screen.field("Learnings", _counted(result["learnings"]))
        if result["evolved"] is not None:
            screen.field("Evolved", _counted(result["evolved"]))
        if fading := result["fading_total"]:
            screen.field(
                "Fading", f"{counted(fading, 'item is', 'items are')} nearly forgotten; see `acc-guard memory review`"
            )
        screen.field("Pruned", result["pruned"])
        for path in result["rankings"]:
            screen.field("Ranking", path, whole=True)
        Sync().show(screen, result)
        for failed in result["failed_steps"]:
            screen.field("failed", f"{failed['step']}: {failed['error']}")


def _counted(counts: Json) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items() if count) or "nothing new"


@dataclass(frozen=True)
class _Learned:
    imported: int
    """This many records are new or changed."""
    promoted: int
    faults: list[str]


def _import_learnings(places: Places, records: AgentRecords) -> _Learned | None:
    """Import the workspace's ``.learnings`` folder and remember what matters most. Return None if there is none."""
    if (taken := take_learnings(places, records.repository)) is None:
        return None
    taken_in = records.repository.episodes.own().where(lambda data: data.get("source") == learnings.SOURCE)
    known = {name: each for each in taken_in if each.agent == records.agent for name in learnings.entries_of(each)}
    promoted, withdrawn = 0, list[str]()
    for batch in (source.batch for source in taken.sources):
        lessons = ImportBatch(origin=f"lessons of {records.agent}", agent=records.agent, now=batch.now)
        for pattern in batch.patterns:
            names = learnings.names_in(pattern, batch)
            before = next((known[name] for name in names if name in known), None)
            if learnings.is_withdrawn(pattern):
                withdrawn += [before.id] if before else []
            elif before or learnings.is_important(pattern):
                lesson = learnings.episode_of(pattern, batch)
                # It keeps its first id, so that an edit earns no EXP again.
                lesson = replace(lesson, id=before.id, at=before.at) if before else lesson
                if before and learnings.has_lost_advice(before, pattern):
                    withdrawn += (fact.id for fact in records.facts() if before.id in fact.sources)
                if not agent_records.is_forgotten_id(records, lesson.id):
                    lessons.episodes.append(lesson)
        promoted += import_batch(lessons, records.repository).outcomes["added", "episode"]
    # The facts that were distilled from a withdrawn lesson go with it, or they would go on giving the advice.
    removal.forget(records, withdrawn, may_return={episode.id for episode in known.values()})
    imported = sum(count for (outcome, _), count in taken.outcomes.items() if outcome in ("added", "merged"))
    return _Learned(imported, promoted, taken.faults)


@dataclass
class _Done:
    mined: mining.Mined | None = None
    """This is None when there are no transcripts, or when mining failed."""
    learned: _Learned | None = None
    job_failures: int = 0
    active: int = 0
    cleared: list[Pattern] = field(default_factory=list)
    evolved: dict[str, int] | None = None
    fading: list[str] = field(default_factory=list)
    """These are the ids of fading items, the most valuable first."""
    pruned: int = 0
    rankings: list[Path] = field(default_factory=list)
    files: list[Outcome] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    """Each failed step's error stands under the step's name."""


class _Steps:
    """Runs the steps once. Those of the memory cover one agent alone, in every scope."""

    def __init__(self, places: Places, records: AgentRecords, listener: Listener, *, cycles_of: str | None) -> None:
        self._places, self._records, self._repository = places, records, records.repository.operator
        self._listener, self._cycles_of = listener, cycles_of
        self._done, self._asked = _Done(), Counter[str]()
        self._memory = replace(AllScopes.of(records), asked=self._asked)
        self._checkpoint: Checkpoint | None = None

    def run(self, transcripts: Sequence[str]) -> _Done | None:
        """Run every step, or return None if another upkeep is at work for this agent.

        Each step is safe beside another run of itself, so the lock only spares work.
        """
        steps: dict[str, Callable[[], object]] = {
            "mine": partial(self._mine, transcripts),
            "learnings": self._learn,
            "jobs": self._check_jobs,
            # These keep the sources of facts and count EXP, so they precede pruning, which any event sets off.
            "evolve": self._evolve,
            "growth": self._count_growth,
            "alerts": self._alert,
            "resolve": self._resolve,
            "prune": self._prune,
            "rankings": self._rank,
            # This precedes the sync, which takes the event to the workspace's log.
            "event": self._log,
            "sync": self._sync,
        }
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self._places.store, f"upkeep of {self._places.agent}", seconds=0))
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
        self._done.learned = learned = _import_learnings(self._places, self._records)
        if learned and learned.faults:
            raise InputError("; ".join(learned.faults[:3]))

    def _check_jobs(self) -> None:
        self._done.job_failures = record_failed_jobs(self._repository, self._places)

    def _resolve(self) -> None:
        patterns = self._repository.patterns()
        self._done.active = sum(not pattern.resolved_at for pattern in patterns)
        self._done.cleared = hardening.close_patterns(
            self._repository, hardening.resolved_but_open(patterns), agent=self._places.agent
        )

    def _evolve(self) -> None:
        self._checkpoint = Checkpoint(self._records)
        self._done.evolved = (evolution.Evolution() if self._is_idle else evolution.evolve(self._memory)).counts()

    @property
    def _is_idle(self) -> bool:
        return self._checkpoint is not None and self._checkpoint.is_current

    def _count_growth(self) -> None:
        if not self._is_idle:
            earning.record_days(self._repository, self._places.agent)

    def _prune(self) -> None:
        self._done.pruned = self._repository.episodes.prune() + Deliveries(self._repository).prune()
        with closing(Ledger(self._places, self._repository.settings)) as ledger:
            ledger.prune()

    def _alert(self) -> None:
        checkpoint = self._checkpoint
        curves = checkpoint.result if checkpoint and self._is_idle else notes.curves(self._memory)
        self._done.fading = notes.fading(curves, self._repository.settings)
        # A model that was asked anything may have more to answer.
        if checkpoint and not ({"evolve", "growth"} & self._done.errors.keys() or self._asked.total()):
            checkpoint.save(curves)

    def _rank(self) -> None:
        self._done.rankings = pages.write_rankings(self._places, self._repository)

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
        self._repository.episodes.add_event(OWN_EVENT, fields, agent=self._places.agent)

    def _sync(self) -> None:
        self._done.files = sync(self._places, self._repository, cycles_of=self._cycles_of)
