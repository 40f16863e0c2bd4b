"""Defines the healing cycle, which takes one call from admission to its result.

The cycle is a generator of commands, so that sync and async calls share it. A fault of our own in it is logged, and the
tool's result stands.
"""

from dataclasses import replace
from functools import partial

from acc_guard import _clock
from acc_guard._faults import fail_open
from acc_guard._healing import advice, finish, telemetry
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.drivers import Flow, use_store
from acc_guard._healing.fixes import KnownFixes
from acc_guard._healing.gate import admit, ask_for_approval, is_declared_destructive
from acc_guard._healing.judging import FailedAttempt, judge, judge_run
from acc_guard._healing.learning import FailedCall
from acc_guard._healing.loops import UNKNOWN_TOOL
from acc_guard._healing.observing import as_unguarded, would
from acc_guard._healing.parameters import may_stand_for_a_parameter, quote, repair
from acc_guard._healing.policy import INVALID_ARGUMENTS, Step
from acc_guard._healing.recovery import RecoveryLoop, Stopped
from acc_guard._healing.target import CallResult, Outcome, RawFailure
from acc_guard._healing.task import Frame
from acc_guard._healing.writes import claims, endings
from acc_guard._records.effect import Effect
from acc_guard._records.fix import with_names

_Ran = tuple[Outcome, Frame | None]


def heal(call: GuardedCall, ran: _Ran | None = None) -> Flow[CallResult]:
    """Take a call through the cycle, and return its result. ``ran`` is its first run, if the layer has made that."""
    if ran:
        call.last, call.began = ran[0], ran[1].started if ran[1] else call.began
        call.token = ran[1].token if ran[1] else None
    try:
        with fail_open(f"healing `{call.tool.name}`"):
            call.result = yield from _cycle(call, ran)
            finish.announce(call, call.result)
    except BaseException as error:
        endings.interrupted(call, error)
        if call.healer.on_event:
            telemetry.report_interruption(call)
        raise
    if call.attempt is not None:  # The guard has had a fault, and must not leave its claim running.
        endings.interrupted(call, None)
    if call.result is None:
        call.result = call.handed_over or (yield from _despite_fault(call))
    return as_unguarded(call, call.result) if call.settings.only_observes else call.result


def _cycle(call: GuardedCall, ran: _Ran | None) -> Flow[CallResult]:
    arguments = call.target.arguments
    if ran is None:
        if result := (yield from _screen(call)):
            return result
        foreseen = call.target.known_mistake() or _misnamed_option(call)
        if foreseen and not is_no_call(foreseen) and call.settings.only_observes:
            if call.tool.parameters and repair(arguments, call.tool.parameters) not in (None, arguments):
                would(call, "repair", f"repair the arguments of `{call.tool.name}` from its schema")
            would(call, "refusal", f"not run `{call.tool.name}` with the arguments as they were written")
        if foreseen and not call.settings.only_observes:
            call.task.has_failed = True
            mistake = judge(foreseen, None, None, call, arguments)
            call.note_attempt(mistake.failure, None)
            return (yield from _recover(call, mistake))
        if result := (yield from claim(call)):
            return result
        ran = yield from call.run(call.history.step, arguments)
    return (yield from _after_run(call, *ran))


def is_no_call(mistake: RawFailure) -> bool:
    """Return whether a call has no tool or no readable arguments, so that it could not run without a guard either."""
    return mistake.failure is not None and mistake.failure.cause in (UNKNOWN_TOOL, "unparsable_call")


def _screen(call: GuardedCall) -> Flow[CallResult | None]:
    """Return the refusal of a call that repeats a failure, breaks a rule or lacks approval, or None for any other."""
    if refusal := (yield from admit(call)):
        return refusal
    if not is_declared_destructive(call):
        return None
    # Nobody is asked to approve what has been done.
    return (yield from claim(call, only_ask=True)) or (yield from ask_for_approval(call))


def claim(call: GuardedCall, *, only_ask: bool = False) -> Flow[CallResult | None]:
    """Claim the call's write and return None, or return the result of a call that the ledger holds or answers."""
    found = yield from claims.claim_write(call, call.target.arguments, only_ask=only_ask)
    return (yield from finish.succeed(call, found)) if isinstance(found, Outcome) else found


def _misnamed_option(call: GuardedCall) -> RawFailure | None:
    """Return a mistake if an unknown argument may stand for a parameter. Any other only earns a note."""
    parameters, arguments = call.tool.parameters, call.target.arguments
    if not (call.target.drops_unknown and parameters) or parameters.required - arguments.keys():
        return None
    if not (unknown := parameters.unknown(arguments)):
        nested = [f"unknown argument {quote(name)}" for name in parameters.unknown_inside(arguments)[:5]]
        return RawFailure(None, failure=advice.invalid_call(call.tool.name, nested, parameters)) if nested else None
    if may_stand_for_a_parameter(unknown, arguments, parameters):
        return RawFailure(None, invalid=True)
    call.history.notes.append(advice.ignored(unknown, call.tool.name, parameters))
    return None


def _after_run(call: GuardedCall, outcome: Outcome, frame: Frame | None) -> Flow[CallResult]:
    if failed := judge_run(call, outcome, frame, call.target.arguments):
        return (yield from _recover(call, failed))
    return (yield from _close(call, outcome))


def _recover(call: GuardedCall, failed: FailedAttempt) -> Flow[CallResult]:
    if failed.inner and failed.inner.escalation and failed.inner.escalation.failure is None:
        return (yield from _pass_refusal_on(call, failed, failed.inner))
    if failed.whole_signature:
        failed = (yield from use_store("reading patterns", partial(_under_stored_key, call, failed))) or failed
    stored = yield from use_store("reading fixes", partial(call.memory.fixes, call.tool.name))
    tool = replace(call.tool, effect=call.tool.declared_effect(call.settings))
    fixes = [with_names(fix, (*call.history.sent, *failed.arguments)) for fix in stored or ()]
    known = KnownFixes(tool, fixes, _clock.current.now(), call.settings.learning)
    call.history.tallies += known.lapses
    loop = RecoveryLoop(call, failed, known)
    end = yield from loop.run()
    if isinstance(end, CallResult):
        return end
    if isinstance(end, Outcome):
        return (yield from _close(call, end))
    if _may_run_as_written(call, end):
        return (yield from _run_as_written(call, end.failed))
    failure, reading = end.failed.failure, end.failed.reading
    step = reading.step if reading else None
    if reading and step and not failure.is_feedback:
        call.history.tallies += [(fix, "loss") for fix in known.disproved_by(failure, step, reading.word)]
    hint = None if failure.is_feedback else known.hint(failure, call.history.sent, loop.tried, step)
    return (yield from finish.escalate(call, end, hint, loop.withheld))


def _under_stored_key(call: GuardedCall, failed: FailedAttempt) -> FailedAttempt:
    """Keep a command's failure with the pattern that the store has for its whole output, if there is one.

    Such a pattern lacks the command, so it cannot be given the new key ahead of time. Feedback joins it only if
    a person has written something about it.
    """
    failure, stored = failed.failure, replace(failed.failure, signature=failed.whole_signature, is_feedback=False)
    if not (
        call.memory.lesson_for(stored)
        if failure.is_feedback
        else call.memory.has_pattern(call.tool.name, stored.signature)
    ):
        return failed
    call.history.failures = {stored.signature: stored}
    return replace(failed, failure=stored)


def _pass_refusal_on(call: GuardedCall, failed: FailedAttempt, inner: CallResult) -> Flow[CallResult]:
    """End a call whose inner call broke a rule or was not approved. A fallback would be a way around that."""
    assert inner.escalation is not None
    result = replace(inner, outcome=failed.outcome)
    if call.call_effect.effect.repeatable and not failed.wrote:
        yield from endings.rejected(call)
        return result
    # A repeat would make the payment again, only to be refused its receipt again.
    write = yield from endings.hold(call, failed.arguments, None, inner.holds)
    escalation = replace(advice.broken_off(call.tool.name, inner.escalation), write=write.id)
    return replace(result, escalation=escalation, holds=inner.holds | {write.id}, is_done=False)


def _may_run_as_written(call: GuardedCall, stopped: Stopped) -> bool:
    """Return whether a call may run despite a misnamed option. A write may not: think of a misspelt `dry_run`."""
    never_ran = stopped.failed.outcome is None and call.last is None
    return never_ran and stopped.failed.failure.cause == INVALID_ARGUMENTS and stopped.call_effect.effect.repeatable


def _run_as_written(call: GuardedCall, mistake: FailedAttempt) -> Flow[CallResult]:
    tool, arguments = call.tool, call.target.arguments
    assert tool.parameters is not None
    unknown = tool.parameters.unknown(arguments) or tool.parameters.unknown_inside(arguments)
    call.history.notes.append(advice.ignored(unknown, tool.name, tool.parameters))
    step = Step("call", "run it without the unknown argument, and say so", arguments)
    result = yield from _after_run(call, *(yield from call.run(step, arguments)))
    call.task.lessons.failed(FailedCall(tool.name, tool.essentials(arguments), mistake.failure, call.target.batch))
    return result


def _close(call: GuardedCall, outcome: Outcome) -> Flow[CallResult]:
    if result := call.handed_over:
        # The decorator has stored the episode; only the credit and notes for our own step are new.
        yield from finish.save(call, None)
        return replace(result, outcome=outcome, notes=tuple(call.history.notes[len(result.notes) :]))
    return (yield from finish.succeed(call, outcome))


def _despite_fault(call: GuardedCall) -> Flow[CallResult]:
    """End a call after a fault of ours. The tool's result stands, but a fault never replaces an approval or a claim."""
    if call.last is not None:
        return CallResult(outcome=call.last)
    must_check = call.is_protected and not call.target.expects_inner_call
    if is_declared_destructive(call) and must_check:
        return CallResult(outcome=None, escalation=advice.unapproved(call.tool.name, can_ask=True))
    declared = call.tool.declared_effect(call.settings)
    if declared in (Effect.ATOMIC, Effect.WRITE) and must_check:
        return CallResult(outcome=None, escalation=advice.unclaimed(call.tool.name, "the guard has had a fault"))
    outcome, _ = yield from call.run(call.history.step, call.target.arguments)
    return CallResult(outcome=outcome)
