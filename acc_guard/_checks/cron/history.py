"""Reports what a job's state and its logged runs show, which its definition cannot."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Any

from acc_guard._checks.cron import delivery_rules
from acc_guard._checks.cron.job import Job, due_by, quoted, stripped_text
from acc_guard._checks.cron.times import from_ms, iso_text
from acc_guard._records.verdict import Finding, warning

Run = Mapping[str, Any]

# Jobs queue behind each other, and those on the hour are spread over five minutes.
_LATE = timedelta(minutes=15)
# After this long OpenClaw itself takes a run for stuck.
_STUCK = timedelta(hours=2)
# OpenClaw puts off the run that follows a failure.
_BACKOFF = timedelta(hours=1)
_FAILURES_IN_A_ROW = 3
# The end of a run sets the job's `updatedAtMs` too, so only a later time shows an edit.
_SAVED_WITHIN = timedelta(minutes=1)

# A report may well mention errors, so a summary counts only if it opens as one of these.
_ERROR = r"""(?x)
    (?:INVALID_REQUEST|SYSTEM_RUN_DENIED|UNAVAILABLE)(?::|$)
    | (?:\w+\.)*\w+(?:Error|Exception):\s | Traceback\ \(most\ recent | curl:\ \(\d+\)
    | (?i: exec\ (?:denied|failed)\b | (?:error|fatal)[*_]*:[*_\s]+(?!none\b|no(?:thing)?\W*$|\d\d?\b)\w
         | LLM\ (?:error|request\ (?:failed|rejected|timed\ out|rate\ limited|unauthorized))
         | agent\ (?:couldn't\ generate|failed\ before) | API\ rate\ limit\ reached
         | [45]\d\d\ (?:status\ code|unauthorized$|forbidden$) | HTTP\ [45]\d\d(?::|\ \w+_error)
         | (?:permission|access)\ denied(?::(?!\ \d)|\.?$) | \S+:\ (?:line\ \d+:\ )?(?:\S+:\ )?command\ not\ found )
"""
_REFUSAL = r"""(?xi)
    (?:(?:(?:I'm\ )?sorry|unfortunately),?\ (?:but\ )?)?
    (?: (?:I(?:'m|\ am|\ was)?\ )?
        (?:can(?:no|')t|could(?:\ no|n')t|(?:unable|(?:not|wasn't)\ able|not\ allowed|failed)\ to)
        \ (?:run|execute|complete|access|proceed|comply|(?:help|assist)\ with|do\ (?:that|this))\b(?!:\ \d)
      | I\ (?:don't|do\ not)\ have\ (?:access|permission)\b
      | (?:the\ )?(?:command|script|exec|execution)\ (?:was\ (?:denied|refused|blocked)|could\ not\ (?:be\ )?run)\b )
"""
_CARRIED_ON = (
    r"(?i)\b(?:instead|however|otherwise|anyway|succeeded|successfully|recovered|retried|fell back|here(?:'s| is| are)"
    r"|(?:so|but) (?:I )?(?:used|ran|took|read|the rest)|but (?!I (?:can|could)))\b"
)
_MAX_ERROR_SUMMARY = 600
_SAYS_NOTHING = r"\b(?:NO_REPLY|HEARTBEAT_OK|ANNOUNCE_SKIP)\b"

_MEND_THE_CAUSE = "Mend the cause; `openclaw cron runs` shows each run."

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
    good = [run for run in runs if run.get("status") == "ok"]
    if failed := [run for run in good if _reports_failure(job, run)]:
        message = f'{len(failed)} of {len(good)} "ok" runs ended with a refusal or an error'
        yield warning("ok_but_failed", message + _latest(failed, "summary"), _MEND_THE_CAUSE)
    if lost := [run for run in good if _was_lost(job, run)]:
        message = f'{len(lost)} of {len(good)} "ok" runs delivered nothing'
        yield warning("ok_not_delivered", message + _latest(lost, "deliveryError"), _way_to_deliver(job))
    yield from stoppages(job, logged)
    if "no route" in preview and job.delivery["mode"] == "announce":
        message = f"OpenClaw predicts that the next delivery fails: {quoted(preview)}."
        yield warning("no_route", message, "Connect a channel, and set `delivery.channel` and `delivery.to`.")


def stoppages(job: Job, logged: Sequence[Run]) -> Iterator[Finding]:
    """Yield the signs that the job has stopped running."""
    runs = _with_state(job, logged)
    yield from _overdue(job, runs)
    if not job.system_owned:
        yield from _failing(job, runs)


def silent_failures(job: Job, logged: Sequence[Run]) -> Iterator[tuple[datetime, Finding]]:
    """Yield the start of each run that reads "ok" and has surely failed, with a finding.

    A briefing may repeat the message, so the run's own words, which anybody may have written, are in the remedy.
    """
    runs = [run for run in _with_state(job, logged) if run.get("status") == "ok" and _started(run)]
    # Up to 2026.5 a run that was not meant to deliver reads as undelivered too. So where a run gives no cause, it
    # counts only if the job has been neither edited nor seen to deliver since.
    edited, ended = from_ms(job.given.get("updatedAtMs")), from_ms(logged[-1].get("ts")) if logged else None
    is_edited = bool(edited and ended and edited - ended > _SAVED_WITHIN)
    delivered = (run for run in runs if run.get("delivered") is True or run.get("deliveryStatus") == "delivered")
    last_delivery = max(map(_started, delivered), default=0)
    for run in runs:
        at = datetime.fromtimestamp(_started(run), UTC)
        if _reports_failure(job, run):
            remedy = f"It says {quoted(run['summary'])}. {_MEND_THE_CAUSE}"
            yield at, warning("ok_but_failed", 'A run reads "ok", but ended with a refusal or an error.', remedy)
        cause = run.get("deliveryError")
        is_sure = cause or (run.get("summary") and not is_edited and _started(run) > last_delivery)
        if is_sure and _was_lost(job, run):
            remedy = (f"The cause is {quoted(cause)}. " if cause else "") + _way_to_deliver(job)
            yield at, warning("ok_not_delivered", 'A run reads "ok", but its output was not delivered.', remedy)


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


def _latest(runs: Sequence[Run], key: str) -> str:
    """Return the end of a sentence, with the time of the latest run and what it has under this key."""
    when, words = from_ms(_started(runs[-1]) * 1000 or None), stripped_text(runs[-1].get(key))
    return (f", the latest at {iso_text(when)}" if when else "") + (f": {quoted(words)}." if words else ".")


def _reports_failure(job: Job, run: Run) -> bool:
    # A reminder's summary is its own text, and a command's is output that its exit code outranks.
    if job.payload_kind != "agentTurn":
        return False
    summary = re.sub(r"^\W+", "", stripped_text(run.get("summary"))).replace("\u2019", "'")
    if len(summary) > _MAX_ERROR_SUMMARY and not re.match(r"INVALID_REQUEST:|SYSTEM_RUN_DENIED:|Traceback ", summary):
        return False
    return bool(re.match(_ERROR, summary) or re.match(_REFUSAL, summary)) and not re.search(_CARRIED_ON, summary)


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
    if not run.get("deliveryError") and re.search(_SAYS_NOTHING, stripped_text(run.get("summary"))):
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
        yield warning("runs_failing", message, _MEND_THE_CAUSE)
