"""Keys that only some generations read."""

from collections.abc import Iterator
from typing import Any

from acc_guard._checks.cron.firing import moment_of
from acc_guard._checks.cron.generations import RELEASES, RETIRED_DELIVERY
from acc_guard._checks.cron.job import Job, text_of
from acc_guard._checks.cron.problem import Place, Problem, named, quoted
from acc_guard._checks.cron.times import in_utc, spelled
from acc_guard._records.verdict import Level

DELIVERY_PLACES = [(part, key) for part in ("payload", "") for key in RETIRED_DELIVERY]
PLACES = [*DELIVERY_PLACES, ("schedule", "atMs"), ("", "isolation")]

_REJECTED = f"{RELEASES['g3']} rejects it in a new job."


def first_generation(job: Job) -> Iterator[Problem]:
    if job.generation != "g1":
        return
    if job.given.get("enabled") is None:
        message = f"{RELEASES['g1']} never fires a job without `enabled`."
        yield Problem("error", "missing_enabled", message, 'Add "enabled": true.', {("", "enabled"): True})
    if not job.stored and not text_of(job.given.get("name")):
        message = f"{RELEASES['g1']} rejects a job without a name."
        yield Problem("error", "missing_name", message, "Add a `name`.", {("", "name"): "Scheduled job"})
    if job.stored and job.schedule_kind == "at" and "atMs" not in job.schedule and (moment := moment_of(job)):
        epoch = round(in_utc(moment).timestamp() * 1000)
        edits = {("schedule", "at"): None, ("schedule", "atMs"): epoch}
        message = f"{RELEASES['g1']} reads only `atMs` in its store."
        yield Problem("error", "unsupported_in_generation", message, f'Write "atMs": {epoch} for `at`.', edits)


def retired_keys(job: Job) -> Iterator[Problem]:
    # Whoever names the first generation runs it, and there these keys are the right ones.
    if job.named_generation == "g1":
        return
    level: Level = job.if_new if job.generation == "g3" else "warning"
    if places := [place for place in DELIVERY_PLACES if place[1] in job.part(place[0])]:
        delivery = {**job.retired_delivery, **job.part("delivery")}
        edits: dict[Place, Any] = {**dict.fromkeys(places), ("", "delivery"): delivery or None}
        keys = ", ".join(f"`{named(place)}`" for place in places)
        remedy = f'Replace {keys} with "delivery": {quoted(delivery)}.' if delivery else f"Remove {keys}."
        yield Problem(level, "legacy_delivery", f"Delivery by {keys} is retired: {_REJECTED}", remedy, edits)
    if "atMs" in job.schedule and (moment := moment_of(job)):
        at = job.schedule.get("at") or spelled(in_utc(moment))
        edits = {("schedule", "atMs"): None, ("schedule", "at"): at}
        remedy = f'Replace it with "at": {quoted(at)}.'
        yield Problem(level, "legacy_at", f"`schedule.atMs` is retired: {_REJECTED}", remedy, edits)
    if "isolation" in job.given:
        edits = {("", "isolation"): None}
        yield Problem(level, "legacy_isolation", f"`isolation` is retired: {_REJECTED}", "Remove it.", edits)


def job_id_alias(job: Job) -> Iterator[Problem]:
    if job.given.get("jobId") and not job.given.get("id"):
        message = "The job has `jobId` and no `id`, so some releases cannot find it until the store is migrated."
        edits = {("", "jobId"): None, ("", "id"): job.given["jobId"]}
        yield Problem("warning", "job_id_alias", message, "Rename `jobId` to `id`.", edits)
