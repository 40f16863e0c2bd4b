"""Keys that OpenClaw does not know, and values of the wrong type."""

import difflib
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from acc_guard._checks.cron.generations import KEYS, RELEASES, RETIRED_DELIVERY, known_keys
from acc_guard._checks.cron.job import BODIES, Job
from acc_guard._checks.cron.problem import Place, Problem, named, quoted
from acc_guard._checks.cron.rules import retired
from acc_guard._schemas import first_problem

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


def unknown_keys(job: Job) -> Iterator[Problem]:
    known = _known(job)
    for part, keys in known.items():
        strangers = (key for key in job.part(part) if key not in keys and not _is_excused(job, (part, key)))
        # A listed job has dozens of keys of the gateway's own, which must not use up the allowance.
        problems = (_unknown(job, (part, key), known) for key in islice(strangers, 10 * _MAX_UNKNOWN))
        yield from islice(filter(None, problems), _MAX_UNKNOWN)


def wrong_values(job: Job) -> Iterator[Problem]:
    for part, keys in _known(job).items():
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
                yield _wrong(job, place, value, fault)


def _known(job: Job) -> dict[str, list[str]]:
    """Of the parts whose kind is clear."""
    kinds = {"": "", "schedule": job.schedule_kind, "payload": job.payload_kind, "delivery": ""}
    known = {part: known_keys(part, kind, job.generation) for part, kind in kinds.items()}
    if job.named_generation == "g1":
        known[""].append("isolation")
        known["schedule"] += ["atMs"] * (job.schedule_kind == "at")
        known["payload"] += list(RETIRED_DELIVERY) * (job.payload_kind == "agentTurn")
    return {part: keys for part, keys in known.items() if keys}


def _is_excused(job: Job, place: Place) -> bool:
    """Whether another rule speaks of this key, or OpenClaw drops it to no one's loss."""
    part, key = place
    if place in ZONE_PLACES or (place in retired.PLACES and job.named_generation != "g1"):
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


def _unknown(job: Job, place: Place, known: dict[str, list[str]]) -> Problem | None:
    part, key = place
    value, release = job.part(part)[key], RELEASES[job.generation]
    if job.stored and value is None:
        return None
    if not part and key in known_keys("", "", "g3"):
        level = "error" if key in ("delivery", "trigger") else job.if_new
        instead = " Use `payload.deliver`, `payload.channel` and `payload.to`." * (key == "delivery")
        remedy = f"Remove it, or upgrade OpenClaw.{instead}"
        return Problem(level, "unsupported_in_generation", f"{release} has no `{key}`.", remedy)
    meant = _meant(job, place, known)
    if meant is None and job.stored and not part:
        return None
    moved_by_openclaw = job.generation == "g2" and not part and _MEANT.get(place) == ("payload", key)
    level = "warning" if moved_by_openclaw else job.if_new
    effect = "it has no effect" if job.stored else f"{RELEASES['g3'] if moved_by_openclaw else release} rejects the job"
    message = f"`{named(place)}` is not a setting, so {effect}."
    if meant is not None:
        return Problem(level, "unknown_key", message, f"Move it to `{named(meant)}`.", {place: None, meant: value})
    remedy = f"Remove it. The keys here are {', '.join(known[part])}."
    return Problem(level, "unknown_key", message, remedy, None if job.stored else {place: None})


def _meant(job: Job, place: Place, known: dict[str, list[str]]) -> Place | None:
    part, key = place
    guesses = [_MEANT[place]] if place in _MEANT else []
    if not part and key in RETIRED_DELIVERY:
        guesses.append(("payload", key))
    alike = {each.lower(): each for each in known[part]}
    guesses += [(part, alike[each]) for each in difflib.get_close_matches(key[:40].lower(), alike, 1, 0.85)]
    free = (guess for guess in guesses if guess[1] in known.get(guess[0], ()) and guess[1] not in job.part(guess[0]))
    return next(free, None)


def _fault(place: Place, value: Any) -> str | None:
    """The schema's word on this value alone."""
    part, key = place
    alone = {part: {key: value}} if part else {key: value}
    return first_problem("cron-job", {"schedule": {}, "payload": {}, **alone})


def _wrong(job: Job, place: Place, value: Any, fault: str) -> Problem:
    level = "warning" if place in _DROPPED_IF_WRONG and job.generation != "g1" else job.if_new
    message = f"A value is {'rejected' if level == 'error' else 'ignored'}: {fault}."
    if value in (None, ""):
        return Problem(level, "invalid_value", message, f"Leave `{named(place)}` out.", {place: None})
    for converted in _conversions(value):
        if converted is not None and _fault(place, converted) is None:
            remedy = f"Write `{named(place)}` as {quoted(converted)}."
            return Problem(level, "invalid_value", message, remedy, {place: converted})
    return Problem(level, "invalid_value", message, f"Correct `{named(place)}`, or leave it out.")


def _conversions(value: Any) -> Iterator[Any]:
    """Those that lose nothing."""
    if isinstance(value, int) and not isinstance(value, bool):
        yield str(value)
    if isinstance(value, str) and len(value) < 100:
        with suppress(ValueError):
            yield json.loads(value, parse_constant=str)
        yield [value]
