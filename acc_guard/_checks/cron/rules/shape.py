"""The two parts that every job needs, and their kinds."""

import difflib
from collections.abc import Iterator, Mapping

from acc_guard._checks.cron.expression import translated
from acc_guard._checks.cron.generations import KEYS, RELEASES, known_keys
from acc_guard._checks.cron.job import BODIES, Job, text_of
from acc_guard._checks.cron.problem import Edits, Problem, quoted
from acc_guard._records.verdict import Level

_EXAMPLES = {
    "schedule": '{"kind": "cron", "expr": "0 9 * * *", "tz": "Europe/Berlin"}',
    "payload": '{"kind": "agentTurn", "message": "<what to do>"}',
}


def missing_parts(job: Job) -> Iterator[Problem]:
    for part, example in _EXAMPLES.items():
        if not job.part(part):
            edits = _loose_schedule(job) if part == "schedule" else _loose_payload(job)
            repaired = edits and (job.stored or part == "payload")
            example = quoted(edits["", part]) if edits else example
            level = job.unless_repaired if repaired else "error"
            message = f"The job has no `{part}` object."
            yield Problem(level, f"missing_{part}", message, f'Write "{part}": {example}.', edits)


def _loose_schedule(job: Job) -> Edits | None:
    text = text_of(job.given.get("schedule"))
    return {("", "schedule"): {"kind": "cron", "expr": text}} if translated(text) else None


def _loose_payload(job: Job) -> Edits | None:
    if not (key := BODIES.get(job.payload_kind)):
        return None
    return {("", key): None, ("", "payload"): {"kind": job.payload_kind, key: job.given[key]}}


def kinds(job: Job) -> Iterator[Problem]:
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
    kind = next(iter(difflib.get_close_matches(text_of(given)[:40], choices, 1, 0.75)), implied)
    level: Level = "warning" if implied and _is_inferred(job, part, implied, bool(given)) else "error"
    message = f"{quoted(given)} is no kind of {part}." if given else f"`{part}.kind` is missing."
    if not kind:
        return Problem(level, f"unknown_{part}_kind", message, remedy)
    edits: dict[tuple[str, str], object] = {(part, "kind"): kind}
    if "type" in holder:
        edits[part, "type"] = None
    return Problem(level, f"unknown_{part}_kind", message, f'Set `{part}.kind` to "{kind}".', edits)


def _is_inferred(job: Job, part: str, implied: str, is_misspelled: bool) -> bool:
    """Whether OpenClaw finds the kind by itself."""
    if part == "payload":
        return not is_misspelled and job.unless_repaired == "warning"
    if job.stored:  # The scheduler takes a schedule of no kind for cron, and loading repairs only a one-shot.
        return not is_misspelled and implied != "every"
    return job.generation == "g2" or (job.generation == "g1" and not is_misspelled)
