"""Records the failures that OpenClaw's stored jobs and run logs show as patterns, each once."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from acc_guard import _clock
from acc_guard._checks.cron.history import silent_failures, stoppages
from acc_guard._checks.cron.job import Job, quoted, stripped_text
from acc_guard._config.places import Places
from acc_guard._guard.checks import failure_of, findings_of
from acc_guard._memory.repository import Repository
from acc_guard._memory.tables import LOCAL
from acc_guard._records.codec import Json, digest
from acc_guard._records.episode import Sighting
from acc_guard._records.failure import Category
from acc_guard._records.verdict import Finding, Verdict
from acc_guard._transcripts.openclaw_files import own_agents
from acc_guard._transcripts.openclaw_jobs import StoredJobs

_RECORDED = LOCAL + "cron/recorded/"


def record_failed_jobs(repository: Repository, places: Places) -> int:
    """Count the failures of the workspace's OpenClaw jobs as patterns, and return how many were new."""
    if not (agents := own_agents(places)):
        return 0
    store, now, count = StoredJobs(), _clock.current.now(), 0
    for id_, given in store.jobs.items():
        job = Job(given, now)
        if job.system_owned or (stripped_text(given.get("agentId")) or None) not in agents:
            continue
        runs, name = store.runs(id_), quoted(stripped_text(given.get("name")) or id_)
        stops = list(stoppages(job, runs)) if store.scheduler_is_on else []
        for at, finding in _take_new(repository, job, list(silent_failures(job, runs)), stops):
            verdict = Verdict("cron", findings_of([finding].copy))
            failure = failure_of(verdict, verdict.findings[0])
            # Each job has patterns of its own, so that one which is mended resolves.
            signature, message = f"{finding.code}:{digest(id_)}", f"Job {name}: {failure.message}"
            failure = replace(failure, category=Category.FALSE_DONE, signature=signature, message=message)
            repository.record(Sighting(failure, counts=True), at=at)
            count += 1
    return count


def _take_new(
    repository: Repository, job: Job, failed: Sequence[tuple[datetime, Finding]], stops: Sequence[Finding]
) -> list[tuple[datetime, Finding]]:
    """Return what has not been counted, and mark it in the same transaction. A stop counts once while it lasts."""
    new: list[tuple[datetime, Finding]] = []

    def mark(stored: Json | None) -> Json | None:
        until, stopped = (stored or {}).get("until", {}), (stored or {}).get("stopped", [])
        new[:] = [(at, each) for at, each in failed if at.timestamp() > until.get(each.code, 0)]
        until = until | {each.code: at.timestamp() for at, each in new}
        new.extend((job.now, each) for each in stops if each.code not in stopped)
        return {"until": until, "stopped": [each.code for each in stops]} if until or stops else None

    repository.records.update(_RECORDED + digest(job.id), mark)
    return new
