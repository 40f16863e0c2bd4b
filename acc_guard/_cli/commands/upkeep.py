"""Defines ``acc-guard upkeep``, which does all that a store needs from time to time.

A step that fails does not stop the rest.
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from acc_guard._cli.commands.workspace import Sync, require_store, synced
from acc_guard._cli.context import Context
from acc_guard._cli.progress import Progress
from acc_guard._cli.screen import Screen
from acc_guard._failures.redact import redact
from acc_guard._guard.check_delivery import Deliveries
from acc_guard._guard.failed_jobs import record_failed_jobs
from acc_guard._llm import Models
from acc_guard._memory import agent_records, earning, evolution, hardening, notes, removal
from acc_guard._memory.agent_records import AgentRecords, AllScopes
from acc_guard._memory.checkpoint import OWN_EVENT, Checkpoint
from acc_guard._memory.imports import ImportBatch, import_batch
from acc_guard._records.codec import Json
from acc_guard._records.errors import GuardError, InputError
from acc_guard._store.locks import locked
from acc_guard._text import counted
from acc_guard._transcripts import mining
from acc_guard._transcripts.entries import Listener
from acc_guard._workspace import learnings, pages
from acc_guard._workspace.importing import take_learnings

_MINED = ("exchanges", "corrections", "doubtful", "dismissed", "unanswered", "waiting", "dropped")
_FADING = 5


class Upkeep(Sync):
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

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        require_store(context)
        with Progress() as progress:
            result = _Steps(context, progress).run(arguments.paths)
        result |= {"passed_over": progress.listed, "passed_over_total": progress.total}
        return None if arguments.quiet and not (arguments.json or self.faults_in(result)) else result

    def show(self, screen: Screen, result: Json) -> None:
        if not result["ran"]:
            screen.say("Another upkeep is at work on this store, so this one did nothing.")
            return
        if mined := result["mined"]:
            screen.field("Mined", _counted(mined))
        elif not any(failed["step"] == "mine" for failed in result["failed_steps"]):
            screen.field("Mined", "nothing, since there are no transcripts; name them in the setting mining.paths")
        screen.passed_over(result["passed_over"], result["passed_over_total"])
        if failures := result["job_failures"]:
            screen.field("Cron jobs", f"{counted(failures, 'new failure')}; see `acc-guard status`")
        screen.field("Resolved", len(result["cleared"]))
        if result["learnings"]:
            screen.field("Learnings", _counted(result["learnings"]))
        if result["evolved"] is not None:
            screen.field("Evolved", _counted(result["evolved"]))
        if fading := result["fading_total"]:
            items = counted(fading, "item is", "items are")
            screen.field("Fading", f"{items} nearly forgotten; see `acc-guard memory review`")
        screen.field("Pruned", result["pruned"])
        for path in result["rankings"]:
            screen.field("Ranking", path, whole=True)
        super().show(screen, result)
        for failed in result["failed_steps"]:
            screen.field("failed", f"{failed['step']}: {failed['error']}")


def _counted(counts: Json) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items() if count) or "nothing new"


def _remember_lessons(batches: Iterable[ImportBatch], records: AgentRecords) -> int:
    """Keep the learnings that matter most as episodes, and return how many of those are new."""
    taken_in = records.repository.episodes.own().where(lambda data: data.get("source") == learnings.SOURCE)
    known = {name: each for each in taken_in if each.agent == records.agent for name in learnings.entries_of(each)}
    promoted, withdrawn = 0, list[str]()
    for batch in batches:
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
    return promoted


class _Steps:
    """Runs the steps once. Those of the memory cover one agent alone, in every scope."""

    def __init__(self, context: Context, listener: Listener) -> None:
        self._context, self._places, self._records = context, context.places, context.agent_records
        self._repository, self._listener = context.repository.operator, listener
        self._active, self._asked = 0, Counter[str]()
        self._memory = replace(AllScopes.of(self._records), asked=self._asked)
        self._checkpoint: Checkpoint | None = None
        self._errors: dict[str, str] = {}
        self._result: Json = {
            "workspace": str(self._places.workspace),
            **dict.fromkeys(("mined", "learnings", "evolved")),
            **dict.fromkeys(("job_failures", "fading_total", "pruned"), 0),
            **{name: [] for name in ("cleared", "fading", "rankings", "files", "failed_steps")},
        }

    def run(self, transcripts: Sequence[str]) -> Json:
        """Run every step, unless another upkeep is at work for this agent.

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
            "sync": lambda: self._result.update(synced(self._context)),
        }
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self._places.store, f"upkeep of {self._places.agent}", seconds=0))
            except TimeoutError:
                return {"ran": False, **self._result}
            for name, step in steps.items():
                try:
                    step()
                except (GuardError, OSError) as error:
                    self._errors[name] = str(error)
        failed = [{"step": step, "error": redact(error)} for step, error in self._errors.items()]
        return {"ran": True, **self._result, "failed_steps": failed}

    def _mine(self, transcripts: Sequence[str]) -> None:
        settings = self._repository.settings
        if paths := transcripts or mining.default_paths(settings, self._places):
            models = Models(timeout=settings.models.timeout_seconds)
            mined = mining.mine(self._repository, self._places, paths, models=models, listener=self._listener)
            self._result["mined"] = {name: getattr(mined, name) for name in _MINED}

    def _learn(self) -> None:
        if (taken := take_learnings(self._places, self._records.repository)) is None:
            return
        self._result["learnings"] = {
            "imported": sum(count for (outcome, _), count in taken.outcomes.items() if outcome in ("added", "merged")),
            "promoted": _remember_lessons((source.batch for source in taken.sources), self._records),
        }
        if taken.faults:
            raise InputError("; ".join(taken.faults[:3]))

    def _check_jobs(self) -> None:
        self._result["job_failures"] = record_failed_jobs(self._repository, self._places)

    def _resolve(self) -> None:
        patterns = self._repository.patterns()
        self._active = sum(not pattern.resolved_at for pattern in patterns)
        due = hardening.resolved_but_open(patterns)
        cleared = hardening.close_patterns(self._repository, due, agent=self._places.agent)
        self._result["cleared"] = [pattern.id for pattern in cleared]

    def _evolve(self) -> None:
        self._checkpoint = Checkpoint(self._records)
        self._result["evolved"] = (evolution.Evolution() if self._is_idle else evolution.evolve(self._memory)).counts()

    @property
    def _is_idle(self) -> bool:
        return self._checkpoint is not None and self._checkpoint.is_current

    def _count_growth(self) -> None:
        if not self._is_idle:
            earning.record_days(self._repository, self._places.agent)

    def _prune(self) -> None:
        self._result["pruned"] = self._repository.episodes.prune() + Deliveries(self._repository).prune()
        self._context.ledger.prune()

    def _alert(self) -> None:
        checkpoint = self._checkpoint
        curves = (checkpoint and checkpoint.result) or notes.curves(self._memory)
        fading = notes.fading(curves, self._repository.settings)
        self._result |= {"fading": fading[:_FADING], "fading_total": len(fading)}
        # A model that was asked anything may have more to answer.
        if checkpoint and not ({"evolve", "growth"} & self._errors.keys() or self._asked.total()):
            checkpoint.save(curves)

    def _rank(self) -> None:
        self._result["rankings"] = list(map(str, pages.write_rankings(self._places, self._repository)))

    def _log(self) -> None:
        mined = self._result["mined"] or {}
        counts = {
            "errors_found": mined.get("corrections", 0),
            "patterns_active": self._active,
            "patterns_resolved": len(self._result["cleared"]),
        }
        # Nobody reads a scheduled job's output, so what went amiss must be in its event.
        amiss = {
            "passed_over": self._listener.total,
            "unanswered": mined.get("unanswered"),
            "dropped": mined.get("dropped"),
            "failed": ",".join(self._errors),
        }
        fields = {**counts, **{name: value for name, value in amiss.items() if value}}
        self._repository.episodes.add_event(OWN_EVENT, fields, agent=self._places.agent)
