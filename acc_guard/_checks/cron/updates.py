"""Works out the job that results from an update, and which of its faults the update is to blame for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from acc_guard._checks.cron import delivery_rules, schedule_rules
from acc_guard._checks.cron.job import BODIES, Job, Problem, part_of
from acc_guard._checks.cron.review import problems_of
from acc_guard._records.verdict import Finding

# OpenClaw's tool moves these keys from the top of a patch into their part, and renames the short ones.
_LOOSE_KEYS = {
    "schedule": ("at", "atMs", "every", "everyMs", "anchorMs", "cron", "expr", "tz", "staggerMs"),
    "payload": ("message", "text", "script", "model", "fallbacks", "toolsAllow", "thinking", "timeoutSeconds"),
}
_SHORT_KEYS = {"every": "everyMs", "cron": "expr"}
_SET_BY_OPENCLAW = ("staggerMs", "anchorMs")


def findings_in_update(patch: Job, stored: Mapping[str, Any] | None) -> Iterator[Finding]:
    """Yield the findings on a patch to the stored job. If that is not known, judge what the patch alone decides.

    Only a fault that the update brings in, or switches on, is an error. A job that ends up disabled has none.
    No mended job is offered, since that would be no patch.
    """
    patch = replace(patch, given=_in_parts(patch.given))
    if stored is None:
        findings, is_on = _in_patch_alone(patch), patch.given.get("enabled") is None or patch.enabled
    else:
        before = replace(patch, given=stored, being_saved=False)
        before = replace(before, named_generation=before.generation)
        after = replace(before, given=_patched(before, patch))
        findings, is_on = _in_result(before, patch, after), after.enabled
    return (each if is_on else replace(each, level="warning") for each in findings)


def _in_patch_alone(patch: Job) -> Iterator[Finding]:
    problems = _in_schedule(patch)
    if patch.named_target:
        problems += delivery_rules.check_target_fits_payload(patch)
    if patch.part("delivery").get("mode") is not None:
        problems += delivery_rules.check_mode(patch)
    return map(Problem.finding, problems)


def _in_schedule(patch: Job) -> list[Problem]:
    """Judge a schedule as a new job's, since it replaces the old one whole."""
    return list(schedule_rules.check_timing(replace(patch, given={"schedule": patch.schedule})))


def _in_result(before: Job, patch: Job, after: Job) -> Iterator[Finding]:
    if _timing(before) != _timing(after):
        yield from map(Problem.finding, _in_schedule(replace(patch, named_generation=before.generation)))
    rescheduled = replace(before, given={**before.given, "schedule": after.schedule})
    old, earlier, found = _errors(before), _findings(rescheduled), _findings(after)
    # One fault can hide another, so what comes to light in mending one is not held against the update. It is to
    # blame for a fault that would be absent, with the old one still mended, had it left one of its keys out.
    mended = {each.code for each in earlier if each.level == "error"} - {each.code for each in found}
    lesser = [replace(patch, given=_merged(patch.given, {key: None})) for key in patch.given] if mended else []
    outcomes = (_findings(replace(before, given=_patched(rescheduled, each))) for each in lesser)
    sound = [outcome for outcome in outcomes if mended.isdisjoint(each.code for each in outcome)]
    switched_on = set() if before.enabled else _errors(replace(before, strict=False))
    for finding in found:
        if finding not in earlier:
            is_to_blame = not mended or any(finding not in each for each in sound)
            yield finding if is_to_blame else replace(finding, level="warning")
        elif finding in old and after.enabled:
            yield finding if finding in switched_on else replace(finding, level="warning")


def _findings(job: Job) -> list[Finding]:
    return [each.finding() for each in problems_of(job)]


def _errors(job: Job) -> set[Finding]:
    return {each for each in _findings(job) if each.level == "error"}


def _timing(job: Job) -> dict[str, Any]:
    return {key: value for key, value in job.schedule.items() if key not in _SET_BY_OPENCLAW}


def _in_parts(given: Mapping[str, Any]) -> dict[str, Any]:
    patch = {key: value for key, value in given.items() if key not in ("id", "jobId", "state", "createdAtMs")}
    for part, keys in _LOOSE_KEYS.items():
        loose = {key: value for key in keys if (value := patch.pop(key, None)) is not None}
        if whole := {**loose, **part_of(patch, part)}:
            patch[part] = {_SHORT_KEYS.get(key, key): value for key, value in whole.items()}
    return patch


def _patched(job: Job, patch: Job) -> dict[str, Any]:
    """Merge as OpenClaw does: a null clears, a schedule replaces, and a payload of the same kind is merged."""
    result = _merged(job.given, {key: value for key, value in patch.given.items() if key not in _LOOSE_KEYS})
    if patch.schedule:
        result["schedule"] = _merged({"kind": patch.schedule_kind}, patch.schedule)
    if patch.payload:
        kind = patch.payload_kind or job.payload_kind
        changes = {key: value for key, value in patch.payload.items() if value or key not in BODIES.values()}
        result["payload"] = _merged(job.payload if kind == job.payload_kind else {}, {**changes, "kind": kind})
    result.pop("delivery", None)
    delivery, changes = dict(job.part("delivery")), dict(patch.part("delivery"))
    if changes:
        was = replace(job, given={**result, "delivery": delivery}).delivery["mode"]
        mode = job.word(changes.get("mode")) or was
        if mode != was and "webhook" in (mode, was):
            delivery.pop("to", None)
        if mode in ("none", "webhook"):
            delivery.pop("completionDestination", None)
        for key in ("failureDestination", "completionDestination"):
            if part_of(changes, key):
                changes[key] = _merged(part_of(delivery, key), changes[key])
        delivery = _merged(delivery, {**changes, "mode": mode})
    # A job that moves to the main session loses the announcement that it had.
    is_dropped = patch.named_target == "main" and not changes and delivery.get("mode") != "webhook"
    return {**result, "delivery": delivery} if delivery and not is_dropped else result


def _merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in {**old, **new}.items() if value is not None}
