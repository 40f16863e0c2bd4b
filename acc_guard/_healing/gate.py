"""The one gate before every run: the caller's own, and each step that the guard takes."""

from enum import Enum, auto
from functools import partial

from acc_guard import _clock
from acc_guard._faults import log
from acc_guard._healing import advice, rules
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.commands import Flow, Run, Sleep
from acc_guard._healing.identity import fingerprint
from acc_guard._healing.outcome import Ending, Outcome
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._records.call import Call
from acc_guard._records.effect import Effect
from acc_guard._records.escalation import Escalation
from acc_guard._records.report import Report, Sighting


class Objection(Enum):
    """Why a run needs ``confirm``."""

    RULE = auto()
    """Nothing can approve this one."""
    DESTRUCTIVE = auto()
    REVIEWED = auto()
    """The host would have asked a person."""


def objection_to(call: GuardedCall, step: Step, effect: Effect) -> Objection | None:
    is_own = step.action != "call"
    if is_own and rules.forbids(call, step):
        return Objection.RULE
    if is_own and call.target.bypasses_approval(step):
        return Objection.REVIEWED
    # The tool's decorator will see these very arguments, and asking twice would nag.
    deferred = call.target.expects_heir
    if is_declared_destructive(call):
        return None if deferred else Objection.DESTRUCTIVE
    return Objection.DESTRUCTIVE if is_own and effect is Effect.DESTRUCTIVE else None


def clear(call: GuardedCall, step: Step, effect: Effect) -> Flow[Objection | None]:
    """The objection that stands once ``confirm`` has been asked, if any."""
    objection = objection_to(call, step, effect)
    name = step.fallback.name if step.fallback else call.tool.name
    if objection in (None, Objection.RULE) or not (yield from approves(call, name, step.arguments)):
        return objection
    return None


def admit(call: GuardedCall) -> Flow[Ending | None]:
    """The refusal of a call that repeats a failure or breaks a rule, or None."""
    task, name, now = call.task, call.tool.name, _clock.current.monotonic()
    call.remember_arguments()
    if task.troubled and (bar := task.loops.bar(name, call.key, now)):
        wait = bar.until - now if bar.waits and bar.until and not call.target.observes else None
        if wait is None or wait > call.settings.recovery.max_wait_seconds:
            return (yield from refuse(call, advice.barred(name, bar, now)))
        yield Sleep(wait)
        task.loops.stopped.pop(call.key, None)
    if broken := (yield from rules.enforce(call)):
        watch, rule = broken
        escalation = advice.forbidden(name, rule)
        log.warning("%s", escalation)
        ending = yield from refuse(call, escalation)
        yield from call.io("counting a blocked call", partial(watch.matched, rule, blocked=True))
        return ending
    return None


def ask_for_approval(call: GuardedCall) -> Flow[Ending | None]:
    """The refusal of a destructive call that nobody approves, or None."""
    if (yield from clear(call, Step("call", "", call.target.arguments), call.stakes.effect)) is None:
        return None
    escalation = advice.unapproved(call.tool.name, can_ask=call.tool.confirm is not None)
    log.warning("%s", escalation)
    return (yield from refuse(call, escalation))


def is_declared_destructive(call: GuardedCall) -> bool:
    return call.tool.declared_effect(call.settings) is Effect.DESTRUCTIVE


def approves(call: GuardedCall, name: str, arguments: Arguments, held: str | None = None) -> Flow[bool]:
    """Fails closed."""
    if call.tool.confirm is None:
        return False
    # One answer covers the first run, even of a destructive call that also repeats a held write.
    asked = fingerprint(name, arguments)
    if call.last is None and call.approved == asked:
        return True
    # A host resumes a pause by running the tool again from its start, with the answers given so far.
    may_pause = call.last is None or call.stakes.effect.repeatable
    ask = partial(call.tool.confirm, Call(name, dict(arguments), held))
    answer: Outcome = yield Run(ask, call.parent, may_block=True, may_pause=may_pause)
    if answer.error:
        call.warn_of("confirm", answer.error)
    log.debug("`%s`: approval %s", name, "given" if answer.value is True else "not given")
    call.approved = asked if answer.value is True else None
    # Only True approves: "no" and {"type": "reject"} are truthy too.
    return answer.value is True


def refuse(
    call: GuardedCall, escalation: Escalation, holds: frozenset[str] = frozenset(), *, is_done: bool = False
) -> Flow[Ending]:
    call.task.troubled = True
    refusals, limits = call.task.loops.refused(call.tool.name, call.target.batch), call.settings.loops
    log.debug("`%s`: refused. %s", call.tool.name, escalation.reason)
    if call.target.for_model and call.target.can_end_run and refusals == limits.end_after - 1:
        escalation = advice.last_warning(escalation)
    # Set before the store is used, so that a fault there cannot let the call through.
    call.ending = ending = Ending(
        outcome=None,
        escalation=escalation,
        holds=holds,
        is_done=is_done,
        ends_run=refusals >= limits.end_after,
        aborts_run=refusals >= limits.abort_after,
    )
    if escalation.failure and escalation.failure.tool == call.tool.name:
        report = Report((Sighting(escalation.failure, counts=False, ending="refused"),))
        yield from call.io("recording a refusal", partial(call.memory.save, report))
    return ending
