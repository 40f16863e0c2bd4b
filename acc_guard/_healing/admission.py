"""Refusing a call before it runs."""

from functools import partial

from acc_guard import _clock
from acc_guard._faults import log
from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.commands import Flow
from acc_guard._healing.outcome import Ending
from acc_guard._records.effect import Effect
from acc_guard._records.escalation import Escalation
from acc_guard._records.report import Report, Sighting


def admit(call: GuardedCall) -> Flow[Ending | None]:
    """The refusal, or None when the call may run."""
    task, name, now = call.task, call.tool.name, _clock.current.monotonic()
    if task.troubled and (bar := task.loops.bar(name, call.key, now)):
        return (yield from _refuse(call, advice.barred(name, bar, now)))
    if call.target.expects_heir:
        return None
    keys = call.write_keys(call.target.arguments) if task.loops.holds_any else frozenset[str]()
    hold = task.loops.held(keys)
    if not (hold or needs_approval(call)) or (yield from call.approves(name, call.target.arguments)):
        return None
    if hold:
        return (yield from _refuse(call, advice.held(name, hold[0]), keys))
    escalation = advice.unapproved(name, can_ask=call.tool.confirm is not None)
    log.warning("%s", escalation)
    return (yield from _refuse(call, escalation))


def needs_approval(call: GuardedCall) -> bool:
    return call.tool.declared_effect(call.settings) is Effect.DESTRUCTIVE


def would_refuse(call: GuardedCall) -> bool:
    """For a layer that can only watch: whether the call that just ran was a pointless repeat."""
    loops = call.task.loops
    barred = loops.bar(call.tool.name, call.key, _clock.current.monotonic())
    return bool(barred or (loops.holds_any and loops.held(call.write_keys(call.target.arguments))))


def _refuse(call: GuardedCall, escalation: Escalation, holds: frozenset[str] = frozenset()) -> Flow[Ending]:
    call.task.troubled = True
    refusals, limits = call.task.loops.refused(call.tool.name), call.settings.loops
    log.debug("`%s`: refused. %s", call.tool.name, escalation.reason)
    # Set before the store is used, so that a fault there cannot let the call through.
    call.ending = ending = Ending(
        outcome=None,
        escalation=escalation,
        holds=holds,
        ends_run=refusals >= limits.end_after,
        aborts_run=refusals >= limits.abort_after,
    )
    if escalation.failure and escalation.failure.tool == call.tool.name:
        report = Report((Sighting(escalation.failure, counts=False, ending="refused"),))
        yield from call.io("recording a refusal", partial(call.healer.memory.save, report))
    return ending
