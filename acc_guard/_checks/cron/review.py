"""Applies every rule to a job and mends what can be mended. It also reports what the job's past runs show.

To add a rule, write a function that yields each ``Problem`` in one of the ``_rules`` modules, and list it in
``_RULES``.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Any

from acc_guard._checks.cron import delivery_rules, key_rules, schedule_rules
from acc_guard._checks.cron.job import Job, Problem, due_by, edited, quoted, stripped_text
from acc_guard._checks.cron.times import from_ms, iso_text
from acc_guard._records.verdict import Finding, warning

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
    corrected: Mapping[str, Any] | None = None
    """This is the mended job, or None when nothing could be mended or an error would remain."""
    remaining: tuple[Finding, ...] = ()
    """These findings remain once every edit is made."""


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


# A job's state and its logged runs show what its definition cannot.

Run = Mapping[str, Any]

# Jobs queue behind each other, and those on the hour are spread over five minutes.
_LATE = timedelta(minutes=15)
# After this long OpenClaw itself takes a run for stuck.
_STUCK = timedelta(hours=2)
# OpenClaw puts off the run that follows a failure.
_BACKOFF = timedelta(hours=1)
_FAILURES_IN_A_ROW = 3

_STATE_OF_A_RUN = {
    "runAtMs": "lastRunAtMs",
    "error": "lastError",
    "delivered": "lastDelivered",
    "deliveryStatus": "lastDeliveryStatus",
    "deliveryError": "lastDeliveryError",
    "deliverySuppressionReason": "deliverySuppressionReason",
    "nextRunAtMs": "nextRunAtMs",
}


def findings_in_history(job: Job, logged: Sequence[Run], preview: str) -> Iterator[Finding]:
    """Yield what the job's runs show. ``preview`` is what ``cron list`` predicts of the next delivery."""
    runs = _with_state(job, logged)
    yield from _undelivered(job, runs)
    yield from _overdue(job, runs)
    if not job.system_owned:
        yield from _failing(job, runs)
    if "no route" in preview and job.delivery["mode"] == "announce":
        message = f"OpenClaw predicts that the next delivery fails: {quoted(preview)}."
        yield warning("no_route", message, "Connect a channel, and set `delivery.channel` and `delivery.to`.")


def _with_state(job: Job, logged: Sequence[Run]) -> list[Run]:
    """Return the runs, oldest first. The job's state describes the last run, which the log may hold too."""
    state = job.part("state")
    last = {key: state.get(name) for key, name in _STATE_OF_A_RUN.items()}
    last["status"] = state.get("lastRunStatus") or state.get("lastStatus")
    runs = [run for run in logged if run.get("action", "finished") == "finished"]
    if last["status"] and all(_started(run) != _started(last) for run in runs):
        runs.append(last)
    return sorted(runs, key=_started)


def _started(run: Run) -> float:
    instant = from_ms(run.get("runAtMs")) or from_ms(run.get("ts"))
    return instant.timestamp() if instant else 0


def _undelivered(job: Job, runs: Sequence[Run]) -> Iterator[Finding]:
    good = [run for run in runs if run.get("status") == "ok"]
    if lost := [run for run in good if _was_lost(job, run)]:
        reason = stripped_text(lost[-1].get("deliveryError"))
        when = from_ms(_started(lost[-1]) * 1000 or None)
        message = f'{len(lost)} of {len(good)} "ok" runs delivered nothing'
        message += f", the latest at {iso_text(when)}" if when else ""
        message += f": {quoted(reason)}." if reason else "."
        yield warning("ok_not_delivered", message, _way_to_deliver(job))


def _way_to_deliver(job: Job) -> str:
    lacks = {"channel": not delivery_rules.channel_of(job), "to": not delivery_rules.has_recipient(job)}
    if job.delivery["mode"] == "webhook":
        remedy = "See that the webhook's address is right and that it answers."
    elif missing := [f"`{delivery_rules.recipient_part(job)}.{key}`" for key, lacking in lacks.items() if lacking]:
        remedy = f"Set {' and '.join(missing)}."
    else:
        remedy = (
            "See that the channel is connected and may write to the recipient; `openclaw cron runs` shows each run."
        )
    if job.delivery.get("bestEffort") is True:
        remedy += f" Remove `{delivery_rules.best_effort_key(job)}` so that a failed send shows."
    return remedy


def _was_lost(job: Job, run: Run) -> bool:
    status = run.get("deliveryStatus")
    # With a suppression reason the agent chose to say nothing.
    if job.delivery["mode"] == "none" or run.get("deliverySuppressionReason") or run.get("delivered") is True:
        return False
    if job.delivery["mode"] == "webhook":
        return bool(run.get("deliveryError"))
    if status == "unknown":  # How the second generation logs a best-effort send that failed.
        return job.delivery.get("bestEffort") is True
    return status == "not-delivered" or (status is None and run.get("delivered") is False)


def _overdue(job: Job, runs: Sequence[Run]) -> Iterator[Finding]:
    state = job.part("state")
    running = from_ms(state.get("runningAtMs"))
    if not job.enabled or (running and job.now - running < _STUCK):
        return
    due = from_ms(state.get("nextRunAtMs"))
    if runs and (due is None or _started(runs[-1]) >= due.timestamp()):
        due = from_ms(runs[-1].get("nextRunAtMs")) or _due_after(job, runs[-1])
    if due and job.now - due > _LATE:
        remedy = (
            "See that the gateway runs and its scheduler is on (`openclaw cron status`). For an old copy, pass --now."
        )
        yield warning("overdue", f"The job was due by {iso_text(due)} and has not run.", remedy)


def _due_after(job: Job, run: Run) -> datetime | None:
    # With a trigger or pacing the schedule alone does not say when a run is owed.
    if not _started(run) or job.system_owned or job.given.get("trigger") or job.given.get("pacing"):
        return None
    # No firing is owed while a run lasts, nor from before the job was last changed.
    marks = (run.get("runAtMs"), run.get("ts"), job.given.get("updatedAtMs"))
    due = due_by(job, max(filter(None, map(from_ms, marks))))
    return due + _BACKOFF if due and due < job.now and run.get("status") == "error" else due


def _failing(job: Job, runs: Sequence[Run]) -> Iterator[Finding]:
    state = job.part("state")
    logged = len(list(takewhile(lambda run: run.get("status") in ("error", "skipped"), reversed(runs))))
    counts = (state.get("consecutiveErrors"), state.get("consecutiveSkipped"))
    count = max([logged, *(each for each in counts if isinstance(each, int))]) if logged else 0
    reason = f": {quoted(runs[-1]['error'])}" if runs and runs[-1].get("error") else ""
    if state.get("autoDisabled") and not job.enabled:
        message = f"OpenClaw turned the job off after repeated failures{reason}."
        yield warning("auto_disabled", message, "Mend the cause, then enable the job again.")
    elif job.enabled and count >= _FAILURES_IN_A_ROW:
        message = f"The last {count} runs failed or were skipped{reason}."
        yield warning("runs_failing", message, "Mend the cause; `openclaw cron runs` shows each run.")
