"""Checks a job's keys: those that are retired, missing or unknown, and values of the wrong type.

Each ``check_`` function is a rule that ``review.py`` lists.
"""

import difflib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from acc_guard._checks.cron.job import (
    BODIES,
    KEYS,
    RELEASES,
    RETIRED_DELIVERY,
    Edits,
    Job,
    Place,
    Problem,
    known_keys,
    place_name,
    quoted,
    stripped_text,
)
from acc_guard._checks.cron.times import in_croner_dialect, in_utc, iso_text
from acc_guard._records.verdict import Level
from acc_guard._schemas import first_problem

_RETIRED_DELIVERY_PLACES = [(part, key) for part in ("payload", "") for key in RETIRED_DELIVERY]
_RETIRED_PLACES = [*_RETIRED_DELIVERY_PLACES, ("schedule", "atMs"), ("", "isolation")]

_REJECTED = f"{RELEASES['g3']} rejects it in a new job."


def check_first_generation(job: Job) -> Iterator[Problem]:
    if job.generation != "g1":
        return
    if job.given.get("enabled") is None:
        message = f"{RELEASES['g1']} never fires a job without `enabled`."
        yield Problem("error", "missing_enabled", message, 'Add "enabled": true.', {("", "enabled"): True})
    if not job.stored and not stripped_text(job.given.get("name")):
        message = f"{RELEASES['g1']} rejects a job without a name."
        yield Problem("error", "missing_name", message, "Add a `name`.", {("", "name"): "Scheduled job"})
    if job.stored and job.schedule_kind == "at" and "atMs" not in job.schedule and (moment := job.moment):
        epoch = round(in_utc(moment).timestamp() * 1000)
        edits = {("schedule", "at"): None, ("schedule", "atMs"): epoch}
        message = f"{RELEASES['g1']} reads only `atMs` in its store."
        yield Problem("error", "unsupported_in_generation", message, f'Write "atMs": {epoch} for `at`.', edits)


def check_retired_keys(job: Job) -> Iterator[Problem]:
    # Whoever names the first generation runs it, and there these keys are the right ones.
    if job.named_generation == "g1":
        return
    level: Level = job.if_new if job.generation == "g3" else "warning"
    if places := [place for place in _RETIRED_DELIVERY_PLACES if place[1] in job.part(place[0])]:
        delivery = {**job.retired_delivery, **job.part("delivery")}
        edits: dict[Place, Any] = {**dict.fromkeys(places), ("", "delivery"): delivery or None}
        keys = ", ".join(f"`{place_name(place)}`" for place in places)
        remedy = f'Replace {keys} with "delivery": {quoted(delivery)}.' if delivery else f"Remove {keys}."
        yield Problem(level, "legacy_delivery", f"Delivery by {keys} is retired: {_REJECTED}", remedy, edits)
    if "atMs" in job.schedule and (moment := job.moment):
        at = job.schedule.get("at") or iso_text(in_utc(moment))
        edits = {("schedule", "atMs"): None, ("schedule", "at"): at}
        remedy = f'Replace it with "at": {quoted(at)}.'
        yield Problem(level, "legacy_at", f"`schedule.atMs` is retired: {_REJECTED}", remedy, edits)
    if "isolation" in job.given:
        edits = {("", "isolation"): None}
        yield Problem(level, "legacy_isolation", f"`isolation` is retired: {_REJECTED}", "Remove it.", edits)


def check_job_id_alias(job: Job) -> Iterator[Problem]:
    if job.given.get("jobId") and not job.given.get("id"):
        message = "The job has `jobId` and no `id`, so some releases cannot find it until the store is migrated."
        edits = {("", "jobId"): None, ("", "id"): job.given["jobId"]}
        yield Problem("warning", "job_id_alias", message, "Rename `jobId` to `id`.", edits)


# Every job needs a schedule and a payload, each of a known kind.

_EXAMPLES = {
    "schedule": '{"kind": "cron", "expr": "0 9 * * *", "tz": "Europe/Berlin"}',
    "payload": '{"kind": "agentTurn", "message": "<what to do>"}',
}


def check_missing_parts(job: Job) -> Iterator[Problem]:
    for part, example in _EXAMPLES.items():
        if not job.part(part):
            edits = _loose_schedule(job) if part == "schedule" else _loose_payload(job)
            repaired = edits and (job.stored or part == "payload")
            example = quoted(edits["", part]) if edits else example
            level = job.unless_repaired if repaired else "error"
            message = f"The job has no `{part}` object."
            yield Problem(level, f"missing_{part}", message, f'Write "{part}": {example}.', edits)


def _loose_schedule(job: Job) -> Edits | None:
    text = stripped_text(job.given.get("schedule"))
    return {("", "schedule"): {"kind": "cron", "expr": text}} if in_croner_dialect(text) else None


def _loose_payload(job: Job) -> Edits | None:
    if not (key := BODIES.get(job.payload_kind)):
        return None
    return {("", key): None, ("", "payload"): {"kind": job.payload_kind, key: job.given[key]}}


def check_kinds(job: Job) -> Iterator[Problem]:
    for part, kind in (("schedule", job.schedule_kind), ("payload", job.payload_kind)):
        if not job.part(part):
            continue
        choices = [each for each in KEYS[part] if known_keys(part, each, job.generation)]
        remedy = f"Set `{part}.kind` to one of {', '.join(choices)}."
        if kind and kind not in choices:
            message = f"{RELEASES[job.generation]} has no {part} of the kind {kind}."
            yield Problem("error", "unsupported_in_generation", message, f"{remedy} Or upgrade OpenClaw.")
        elif not job.named_kind(part):
            yield _unknown_kind(job, part, kind, choices, remedy)


def _unknown_kind(job: Job, part: str, implied: str, choices: list[str], remedy: str) -> Problem:
    holder: Mapping[str, object] = job.part(part)
    given = holder.get("kind")
    kind = next(iter(difflib.get_close_matches(stripped_text(given)[:40], choices, 1, 0.75)), implied)
    level: Level = "warning" if implied and _is_inferred(job, part, implied, bool(given)) else "error"
    message = f"{quoted(given)} is no kind of {part}." if given else f"`{part}.kind` is missing."
    if not kind:
        return Problem(level, f"unknown_{part}_kind", message, remedy)
    edits: dict[tuple[str, str], object] = {(part, "kind"): kind}
    if "type" in holder:
        edits[part, "type"] = None
    return Problem(level, f"unknown_{part}_kind", message, f'Set `{part}.kind` to "{kind}".', edits)


def _is_inferred(job: Job, part: str, implied: str, is_misspelled: bool) -> bool:
    """Return whether OpenClaw finds the kind by itself."""
    if part == "payload":
        return not is_misspelled and job.unless_repaired == "warning"
    if job.stored:  # The scheduler takes a schedule of no kind for cron, and loading repairs only a one-shot.
        return not is_misspelled and implied != "every"
    return job.generation == "g2" or (job.generation == "g1" and not is_misspelled)


# The last rules find keys that OpenClaw does not know, and values of the wrong type.

_MAX_UNKNOWN = 20

ZONE_PLACES = [("", "timezone"), ("", "timeZone"), ("", "tz"), ("schedule", "timezone"), ("schedule", "timeZone")]

_MEANT: dict[Place, Place] = {
    **{("", key): ("payload", key) for key in ("message", "text", "model", "thinking", "timeoutSeconds")},
    **{("delivery", key): ("delivery", "to") for key in ("target", "recipient", "chatId", "url")},
    ("", "agent"): ("", "agentId"),
    ("", "session"): ("", "sessionTarget"),
    ("", "wake"): ("", "wakeMode"),
    ("schedule", "cron"): ("schedule", "expr"),
    ("schedule", "expression"): ("schedule", "expr"),
    ("schedule", "intervalMs"): ("schedule", "everyMs"),
    ("payload", "prompt"): ("payload", "message"),
    ("payload", "modelFallbacks"): ("payload", "fallbacks"),
    ("delivery", "bestEffortDeliver"): ("delivery", "bestEffort"),
}

_DROPPED_IF_WRONG = {
    *(("payload", key) for key in ("model", "thinking", "timeoutSeconds", "fallbacks", "toolsAllow", "cwd")),
    ("delivery", "accountId"),
    ("delivery", "threadId"),
}
_NULL_IS_ABSENT = {("", "agentId"), ("", "sessionKey"), ("", "name")}
_JUDGED_ELSEWHERE = {
    *(("", key) for key in ("schedule", "payload", "sessionTarget", "wakeMode")),
    *(("schedule", key) for key in ("kind", "at", "atMs", "everyMs", "expr", "tz", "command")),
    *(("payload", key) for key in ("kind", *BODIES.values())),
    ("delivery", "mode"),
}


def check_unknown_keys(job: Job) -> Iterator[Problem]:
    known = _known_keys_by_part(job)
    for part, keys in known.items():
        unknown = (key for key in job.part(part) if key not in keys and not _is_passed_over(job, (part, key)))
        # A listed job has dozens of keys of the gateway's own, which must not use up the allowance.
        problems = (_unknown_key(job, (part, key), known) for key in islice(unknown, 10 * _MAX_UNKNOWN))
        yield from islice(filter(None, problems), _MAX_UNKNOWN)


def check_values(job: Job) -> Iterator[Problem]:
    for part, keys in _known_keys_by_part(job).items():
        for key in keys:
            place, value = (part, key), job.part(part).get(key)
            if key not in job.part(part) or place in _JUDGED_ELSEWHERE:
                continue
            if key in KEYS and isinstance(value, dict):
                continue  # Its own keys are judged one by one.
            if value is None and (job.stored or place in _NULL_IS_ABSENT):
                continue
            if key == "enabled" and isinstance(value, str) and value.strip().lower() in ("true", "false"):
                continue
            if fault := _fault(place, value):
                yield _wrong_value(job, place, value, fault)


def _known_keys_by_part(job: Job) -> dict[str, list[str]]:
    """Return the known keys of each part whose kind is clear."""
    kinds = {"": "", "schedule": job.schedule_kind, "payload": job.payload_kind, "delivery": ""}
    known = {part: known_keys(part, kind, job.generation) for part, kind in kinds.items()}
    if job.named_generation == "g1":
        known[""].append("isolation")
        known["schedule"] += ["atMs"] * (job.schedule_kind == "at")
        known["payload"] += list(RETIRED_DELIVERY) * (job.payload_kind == "agentTurn")
    return {part: keys for part, keys in known.items() if keys}


def _is_passed_over(job: Job, place: Place) -> bool:
    """Return whether another rule speaks of this key, or OpenClaw drops it to no one's loss."""
    part, key = place
    if place in ZONE_PLACES or (place in _RETIRED_PLACES and job.named_generation != "g1"):
        return True
    if place in (("", "id"), ("", "jobId")) and job.being_saved:
        return True  # The step may use it itself.
    if not part:
        return key in BODIES.values() and not job.payload
    if key == "type" and part != "delivery":
        return not job.named_kind(part)
    if place == ("schedule", "cron") and not job.schedule.get("expr"):
        return True
    of_another_kind = any(key in known_keys(part, kind, "g3") for kind in KEYS[part])
    return of_another_kind and (job.stored or job.generation == "g3")


def _unknown_key(job: Job, place: Place, known: dict[str, list[str]]) -> Problem | None:
    part, key = place
    value, release = job.part(part)[key], RELEASES[job.generation]
    if job.stored and value is None:
        return None
    if not part and key in known_keys("", "", "g3"):
        level = "error" if key in ("delivery", "trigger") else job.if_new
        instead = " Use `payload.deliver`, `payload.channel` and `payload.to`." * (key == "delivery")
        remedy = f"Remove it, or upgrade OpenClaw.{instead}"
        return Problem(level, "unsupported_in_generation", f"{release} has no `{key}`.", remedy)
    meant = _place_meant(job, place, known)
    if meant is None and job.stored and not part:
        return None
    moved_by_openclaw = job.generation == "g2" and not part and _MEANT.get(place) == ("payload", key)
    level = "warning" if moved_by_openclaw else job.if_new
    effect = "it has no effect" if job.stored else f"{RELEASES['g3'] if moved_by_openclaw else release} rejects the job"
    message = f"`{place_name(place)}` is not a setting, so {effect}."
    if meant is not None:
        return Problem(level, "unknown_key", message, f"Move it to `{place_name(meant)}`.", {place: None, meant: value})
    remedy = f"Remove it. The keys here are {', '.join(known[part])}."
    return Problem(level, "unknown_key", message, remedy, None if job.stored else {place: None})


def _place_meant(job: Job, place: Place, known: dict[str, list[str]]) -> Place | None:
    part, key = place
    guesses = [_MEANT[place]] if place in _MEANT else []
    if not part and key in RETIRED_DELIVERY:
        guesses.append(("payload", key))
    alike = {each.lower(): each for each in known[part]}
    guesses += [(part, alike[each]) for each in difflib.get_close_matches(key[:40].lower(), alike, 1, 0.85)]
    free = (guess for guess in guesses if guess[1] in known.get(guess[0], ()) and guess[1] not in job.part(guess[0]))
    return next(free, None)


def _fault(place: Place, value: Any) -> str | None:
    """Return what the schema objects to in this value alone."""
    part, key = place
    alone = {part: {key: value}} if part else {key: value}
    return first_problem("cron-job", {"schedule": {}, "payload": {}, **alone})


def _wrong_value(job: Job, place: Place, value: Any, fault: str) -> Problem:
    level = "warning" if place in _DROPPED_IF_WRONG and job.generation != "g1" else job.if_new
    message = f"A value is {'rejected' if level == 'error' else 'ignored'}: {fault}."
    if value in (None, ""):
        return Problem(level, "invalid_value", message, f"Leave `{place_name(place)}` out.", {place: None})
    for converted in _conversions(value):
        if converted is not None and _fault(place, converted) is None:
            remedy = f"Write `{place_name(place)}` as {quoted(converted)}."
            return Problem(level, "invalid_value", message, remedy, {place: converted})
    return Problem(level, "invalid_value", message, f"Correct `{place_name(place)}`, or leave it out.")


def _conversions(value: Any) -> Iterator[Any]:
    """Yield the conversions of a value that lose nothing."""
    if isinstance(value, int) and not isinstance(value, bool):
        yield str(value)
    if isinstance(value, str) and len(value) < 100:
        with suppress(ValueError):
            yield json.loads(value, parse_constant=str)
        yield [value]
