"""Every rule applied to a job, and the job as the rules would mend it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from acc_guard._checks.cron.job import Job
from acc_guard._checks.cron.problem import Problem, edited
from acc_guard._checks.cron.rules import delivery, keys, retired, schedule, session, shape, strict
from acc_guard._records.verdict import Finding

# Mends are made in this order: first what the job says, then what it should say.
_RULES: tuple[Callable[[Job], Iterator[Problem]], ...] = (
    retired.first_generation,
    retired.retired_keys,
    retired.job_id_alias,
    shape.missing_parts,
    shape.kinds,
    session.body,
    schedule.misplaced_zone,
    schedule.timing,
    keys.unknown_keys,
    keys.wrong_values,
    session.target,
    session.pair,
    session.conflicts,
    session.wake,
    session.main_event,
    delivery.mode,
    delivery.webhooks,
    delivery.announcement,
    delivery.doubts,
    strict.four_rules,
)
_MAX_ROUNDS = 16


@dataclass(frozen=True, slots=True)
class Review:
    findings: tuple[Finding, ...]
    corrected: Mapping[str, Any] | None = None
    """None when nothing could be mended, or when an error would remain."""
    remaining: tuple[Finding, ...] = ()
    """What is found once every mend is made."""


def review(job: Job) -> Review:
    problems = _problems(job)
    mended = _mended(job) if any(problem.edits for problem in problems) else job
    remaining = problems if mended is job else _problems(mended)
    left = {(problem.code, problem.message) for problem in remaining}
    findings = tuple(
        Finding(level, code, message, remedy, fixed=mended.given if edits and (code, message) not in left else None)
        for level, code, message, remedy, edits in problems
    )
    passes = all(problem.level != "error" for problem in remaining)
    after = tuple(Finding(level, code, message, remedy) for level, code, message, remedy, _ in remaining)
    return Review(findings, mended.given if passes and mended is not job else None, after)


def _problems(job: Job) -> list[Problem]:
    return [] if job.system_owned else [_vetted(job, problem) for rule in _RULES for problem in rule(job)]


def _vetted(job: Job, problem: Problem) -> Problem:
    """Without its mend, if that would start sending to whichever chat was used last."""
    if not problem.edits or delivery.sends_blindly(job):
        return problem
    after = replace(job, given=edited(job.given, problem.edits), named_generation=job.generation)
    if not delivery.sends_blindly(after):
        return problem
    holder = delivery.holder_of(job)
    remedy = f"{problem.remedy} The job then announces, so name `{holder}.channel` and `{holder}.to`."
    return problem._replace(remedy=remedy, edits=None)


def _mended(job: Job) -> Job:
    """One rule's mends at a time, since each changes what the next rule sees."""
    for _ in range(_MAX_ROUNDS):
        mends = ([edits for problem in rule(job) if (edits := _vetted(job, problem).edits)] for rule in _RULES)
        if (first := next(filter(None, mends), None)) is None:
            break
        for edits in first:
            job = replace(job, given=edited(job.given, edits))
    return job
