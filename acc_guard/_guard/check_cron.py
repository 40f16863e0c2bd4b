"""Runs the cron check on a job, an update or a file of jobs, and records its failures."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from acc_guard import _clock
from acc_guard._checks.cron.documents import one_job
from acc_guard._checks.cron.history import Run, findings_in_history
from acc_guard._checks.cron.job import GENERATIONS, Generation, Job, stripped_text
from acc_guard._checks.cron.review import Review, review
from acc_guard._checks.cron.times import in_utc
from acc_guard._checks.cron.updates import findings_in_update
from acc_guard._dates import zoned
from acc_guard._failures.classify import classify_failure
from acc_guard._faults import log
from acc_guard._guard.checks import findings_of, record_verdict
from acc_guard._guard.core import Core
from acc_guard._healing.task import TaskState
from acc_guard._records.codec import Json
from acc_guard._records.errors import ConfigError
from acc_guard._records.verdict import Finding, Verdict, error

_OF_THE_CALL = ("action", "job", "patch", "gatewayUrl", "gatewayToken", "timeoutMs", "contextMessages")


def check_cron(
    core: Core,
    given: object,
    *,
    strict: bool = False,
    generation: str | None = None,
    now: datetime | None = None,
    being_saved: bool = False,
    stored: Callable[[], object] | None = None,
) -> Verdict:
    """Check a job. With ``stored``, which returns the job as it is or None, check the job that a patch results in."""
    named, instant = checked_options(strict, generation), _instant(now)

    def find() -> Iterable[Finding]:
        job = _read(given, instant, strict, named, being_saved=being_saved)
        if isinstance(job, Finding):
            return [job]
        return findings_in_update(job, _found_by(stored)) if stored else review(job).findings

    return record_verdict(core, Verdict("cron", findings_of(find)))


def _found_by(stored: Callable[[], object]) -> Json | None:
    try:
        return None if (found := stored()) is None else one_job(found)
    except Exception as fault:  # noqa: BLE001  # To refuse would keep a bad job from being disabled or mended.
        log.warning("The job to update cannot be read: %s", classify_failure(fault).message)
        return None


def job_in_call(call: Mapping[str, Any]) -> object:
    """Return the job or the patch in a call of OpenClaw's tool, which also takes loose fields."""
    return call.get("patch") or call.get("job") or {key: call[key] for key in call if key not in _OF_THE_CALL}


def job_named_in(call: Mapping[str, Any]) -> Json | None:
    """Return the job that a call of OpenClaw's tool names, if this machine's OpenClaw has it."""
    from acc_guard._transcripts.openclaw_jobs import StoredJobs

    return StoredJobs().jobs.get(stripped_text(call.get("jobId") or call.get("id")))


def inspect_jobs(
    core: Core,
    entries: Iterable[object],
    *,
    strict: bool,
    generation: str | None,
    now: datetime | None,
    runs: Sequence[Run],
    previews: Mapping[str, Any],
) -> Iterator[Review]:
    """Judge each job's history as well as its definition. A code counts once for all of them."""
    named, instant, task = checked_options(strict, generation), _instant(now), TaskState()
    read = [_read(entry, instant, strict, named) for entry in entries]
    by_job: dict[str, list[Run]] = {}
    for run in runs:
        by_job.setdefault(str(run.get("jobId", "")), []).append(run)
    for job in read:
        if isinstance(job, Finding):
            inspection = Review(findings_of([job].copy))
        else:
            # Without an id on one side, a lone job and the log of a lone job belong together.
            paired = len(read) == len(by_job) == 1 and (not job.id or "" in by_job)
            own = runs if paired else by_job.get(job.id, []) if job.id else []
            inspection = _inspect(job, own, previews.get(job.id))
        record_verdict(core, Verdict("cron", inspection.findings), task)
        yield inspection


def checked_options(strict: object, generation: object) -> Generation | None:
    if not isinstance(strict, bool):
        raise ConfigError(f"strict must be True or False, not {strict!r}")
    for each in (None, *GENERATIONS):
        if generation == each:
            return each
    raise ConfigError(f"generation must be one of {', '.join(GENERATIONS)}, not {generation!r}")


def _inspect(job: Job, runs: Sequence[Run], preview: object) -> Review:
    reviewed, past = Review((), job), list[Finding]()

    def find() -> Iterator[Finding]:
        nonlocal reviewed
        reviewed = review(job)
        yield from reviewed.findings
        past.extend(findings_in_history(job, runs, str(preview.get("detail")) if isinstance(preview, dict) else ""))
        yield from past

    findings = findings_of(find)
    return Review(findings, job, reviewed.corrected, (*reviewed.remaining, *past))


def _read(
    given: object, now: datetime, strict: bool, generation: Generation | None, *, being_saved: bool = False
) -> Job | Finding:
    try:
        return Job(one_job(given), now, strict, generation, being_saved)
    except ValueError as cause:
        remedy = "Give one job as a JSON object, with a `schedule` and a `payload`."
        return error("invalid_job", f"The job cannot be read: {cause}.", remedy)


def _instant(now: object) -> datetime:
    if now is None:
        return _clock.current.now()
    if not isinstance(now, datetime):
        raise ConfigError(f"now must be a datetime, not {type(now).__name__}")
    return in_utc(zoned(now))
