"""Applies every rule to a job and mends what can be mended.

To add a rule, write a function that yields each ``Problem`` in one of the ``_rules`` modules, and list it in
``_RULES``.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from acc_guard._checks.cron import delivery_rules, key_rules, schedule_rules
from acc_guard._checks.cron.job import Job, Problem, edited
from acc_guard._records.verdict import Finding

# Edits are made in this order: first what the job says, then what it should say.
_RULES: tuple[Callable[[Job], Iterator[Problem]], ...] = (
    key_rules.check_first_generation,
    key_rules.check_retired_keys,
    key_rules.check_job_id_alias,
    key_rules.check_missing_parts,
    key_rules.check_kinds,
    delivery_rules.check_body,
    schedule_rules.check_misplaced_zone,
    schedule_rules.check_timing,
    key_rules.check_unknown_keys,
    key_rules.check_values,
    delivery_rules.check_target,
    delivery_rules.check_target_fits_payload,
    delivery_rules.check_conflicts,
    delivery_rules.check_wake_mode,
    delivery_rules.check_main_event,
    delivery_rules.check_mode,
    delivery_rules.check_webhooks,
    delivery_rules.check_announcement,
    delivery_rules.check_placeholders_and_best_effort,
    delivery_rules.check_strict_mode,
)
_MAX_ROUNDS = 16


@dataclass(frozen=True, slots=True)
class Review:
    findings: tuple[Finding, ...]
    job: Job | None = None
    """It is None for an entry that is no job at all."""
    corrected: Mapping[str, Any] | None = None
    """This is the mended job, or None when nothing could be mended or an error would remain."""
    remaining: tuple[Finding, ...] = ()
    """These findings remain once every edit is made."""


def review(job: Job) -> Review:
    problems = problems_of(job)
    mended = _mended(job) if any(problem.edits for problem in problems) else job
    remaining = problems if mended is job else problems_of(mended)
    left = {(problem.code, problem.message) for problem in remaining}
    fixed = [mended.given if each.edits and (each.code, each.message) not in left else None for each in problems]
    corrected = mended.given if mended is not job and all(each.level != "error" for each in remaining) else None
    return Review(tuple(map(Problem.finding, problems, fixed)), job, corrected, tuple(map(Problem.finding, remaining)))


def problems_of(job: Job) -> list[Problem]:
    return [] if job.system_owned else [_without_blind_edits(job, problem) for rule in _RULES for problem in rule(job)]


def _without_blind_edits(job: Job, problem: Problem) -> Problem:
    """Return the problem without its edits, if they would start sending to whichever chat was used last."""
    if not problem.edits or delivery_rules.sends_blindly(job):
        return problem
    after = replace(job, given=edited(job.given, problem.edits), named_generation=job.generation)
    if not delivery_rules.sends_blindly(after):
        return problem
    holder = delivery_rules.recipient_part(job)
    remedy = f"{problem.remedy} The job then announces, so name `{holder}.channel` and `{holder}.to`."
    return problem._replace(remedy=remedy, edits=None)


def _mended(job: Job) -> Job:
    """Return the mended job. One rule's edits are made at a time, since each changes what the next rule sees."""
    for _ in range(_MAX_ROUNDS):
        mends = (
            [edits for problem in rule(job) if (edits := _without_blind_edits(job, problem).edits)] for rule in _RULES
        )
        if (first := next(filter(None, mends), None)) is None:
            break
        for edits in first:
            job = replace(job, given=edited(job.given, edits))
    return job
