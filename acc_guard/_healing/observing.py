"""Holds the guard back when ``mode = "observe"``, and keeps the record of what it would have done.

The healing cycle runs as ever, so that it records and learns. Each of its acts asks ``would`` first, and its result
goes through ``as_unguarded``. An act that is left undone is an event in its scope, and so is pruned, shared and
forgotten like any other.
"""

from dataclasses import replace
from functools import partial

from acc_guard import _clock
from acc_guard._failures.redact import redact
from acc_guard._faults import fail_open
from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.drivers import without_blocking
from acc_guard._healing.target import CallResult
from acc_guard._healing.task import Healer
from acc_guard._records.call import Escalation
from acc_guard._records.episode import REFUSED_CALL, REPAIRED, WOULD_ACT, Act, CycleRecords, Episode, episode_id
from acc_guard._records.failure import Failure

_MAX_TEXT = 300


def note_would(
    healer: Healer, scope: str, act: Act, what: str, *, tool: str | None = None, signature: str = ""
) -> bool:
    """Return whether the guard only observes, and if so store the act that the caller must then leave undone.

    ``what`` completes "The guard would", as in "wait 2 s and ask the model again". With the ``signature`` of a failure,
    the note is forgotten with its pattern.
    """
    if healer.settings.only_observes:
        _note(healer, scope, WOULD_ACT, act, what, tool, signature)
    return healer.settings.only_observes


def note_repair(healer: Healer, scope: str, what: str, tool: str) -> bool:
    """Do as ``note_would`` for a model's call, but store a repair that is made too, since no failure will count it."""
    _note(healer, scope, WOULD_ACT if healer.settings.only_observes else REPAIRED, "repair", what, tool, "")
    return healer.settings.only_observes


def note_refusal(call: GuardedCall) -> None:
    _note(call.healer, call.scope, REFUSED_CALL, "refusal", "refuse the call", call.tool.name, "")


def _note(healer: Healer, scope: str, name: str, act: Act, what: str, tool: str | None, signature: str) -> None:
    def store() -> None:
        with fail_open("noting an act of the guard"):
            now, data = _clock.current.now(), {"what": " ".join(redact(what).split())[:_MAX_TEXT]}
            event = partial(Episode, kind="event", text=name, agent=healer.agent, tool=tool, signature=signature)
            healer.memory.within(scope).save(
                CycleRecords((), event(id=episode_id(now), at=now, outcome=act, data=data))
            )

    without_blocking(store)


def would(call: GuardedCall, act: Act, what: str, failure: Failure | None = None) -> bool:
    """Do as ``note_would`` for a call. Only its first act counts, since that would have changed all that followed."""
    if call.settings.only_observes and call.history.would is None:
        call.history.would = act
        tool, signature = (failure.tool, failure.signature) if failure else (call.tool.name, "")
        note_would(call.healer, call.scope, act, what, tool=tool, signature=signature)
    return call.settings.only_observes


def would_brief(healer: Healer, scope: str, briefing: str) -> str:
    """Return the briefing that a prompt may have. The note quotes none of it, since each line is forgotten alone."""
    return "" if briefing and note_would(healer, scope, "remark", "add the briefing to the prompt") else briefing


def would_remark(call: GuardedCall, said: Escalation | None) -> bool:
    """Do as ``would`` for words added to a result. They are not quoted, since they may hold what is later forgotten."""
    if said is None or said.failure is None:
        return would(call, "remark", f"add a note to the result of `{call.tool.name}`")
    what = "say that it may have taken effect" if said.write else "add a lesson" if said.knowledge() else "add advice"
    return would(call, "remark", f"{what}, when `{call.tool.name}` failed with {said.failure.cause}", said.failure)


def as_unguarded(call: GuardedCall, result: CallResult) -> CallResult:
    """Return the tool's own outcome in place of the cycle's result, unless that is what the author has demanded."""
    if result.is_enforced or result.outcome is None:
        return replace(result, ends_run=False, aborts_run=False)
    said, notes = result.escalation, call.history.notes
    remarks = [note for note in notes if note != advice.NOT_SENT_AGAIN]
    # A hook knows for itself what it would have said.
    if call.target.for_model and not call.target.observes:
        if said and result.ends_run:
            would(call, "refusal", f"end the run, which loops on `{call.tool.name}`", said.failure)
        elif remarks or (said and not result.is_quiet):
            would_remark(call, said)
    if said and result.outcome.error is not None:
        result.mark(result.outcome.error)
    notes[:] = [note for note in notes if note not in remarks]
    return CallResult(outcome=result.outcome, notes=tuple(notes))
