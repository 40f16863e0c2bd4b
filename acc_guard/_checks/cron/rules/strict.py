"""The Error Proof System's four rules, for a job that must produce content and deliver it."""

from collections.abc import Iterator

from acc_guard._checks.cron.job import Job
from acc_guard._checks.cron.problem import WAY_OUT, Edits, Problem
from acc_guard._checks.cron.rules.delivery import MODE, named_mode
from acc_guard._checks.cron.rules.session import TARGET, WAKE, as_agent_turn

_WAY_OUT = f"For a reminder or a silent chore, {WAY_OUT}"


def four_rules(job: Job) -> Iterator[Problem]:
    if not job.strict or not job.payload:
        return
    # A job that names no recipient may be a reminder or a silent chore, and only its author can say.
    mode = named_mode(job)
    if job.payload_kind not in ("agentTurn", ""):
        edits = as_agent_turn(job) if mode and job.payload_kind == "systemEvent" else None
        remedy = 'Make the payload {"kind": "agentTurn", "message": ...}.'
        yield _broken("strict_payload", f"an agentTurn payload, not {job.payload_kind}", remedy, edits)
    if job.target != "isolated":
        remedy = 'Set `sessionTarget` to "isolated".'
        edits = {TARGET: "isolated"} if mode else None
        yield _broken("strict_target", f"an isolated session, not {job.target}", remedy, edits)
    if job.delivery["mode"] == "none":
        if job.generation == "g1":
            remedy = "Set `payload.deliver` to true, with `payload.channel` and `payload.to`."
            edits = {("payload", "deliver"): True}
        else:
            remedy = f'Set `delivery.mode` to "{mode or "announce"}"'
            remedy += "." if mode else ", with `delivery.channel` and `delivery.to`."
            edits = {MODE: mode}
        yield _broken("strict_delivery", "delivery to be on", remedy, edits if mode else None)
    if job.wake_mode != "now":
        yield _broken("strict_wake_mode", "the wake mode now", 'Set `wakeMode` to "now".', {WAKE: "now"})


def _broken(code: str, need: str, remedy: str, edits: Edits | None) -> Problem:
    return Problem("error", code, f"Strict mode needs {need}.", f"{remedy} {_WAY_OUT}", edits)
