"""Ends a call, by ``succeed`` or ``escalate``: updates the task, learns fixes, and stores what has happened."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from acc_guard import _clock
from acc_guard._failures import escape
from acc_guard._faults import fail_open, log
from acc_guard._healing import advice, gate
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.drivers import Flow, Io
from acc_guard._healing.fixes import Miss, bind, hint_text
from acc_guard._healing.gate import broken_by
from acc_guard._healing.parameters import Arguments, apply
from acc_guard._healing.policy import CHECK_FAILED, Stop
from acc_guard._healing.recovery import Stopped
from acc_guard._healing.target import CallResult, Outcome
from acc_guard._healing.task import UNKNOWN_TOOL, Entry, Healer, Memory, Refusal, TaskState
from acc_guard._healing.tool import glance
from acc_guard._healing.writes import claims
from acc_guard._records.call import Escalation
from acc_guard._records.episode import Report, Sighting
from acc_guard._records.failure import Failure
from acc_guard._records.fix import LOSSLESS, VALUE_CHANGES, Fix
from acc_guard._records.rule import Rule
from acc_guard._records.write import WriteRecord


def of_call(call: GuardedCall) -> Flow[None]:
    """Note a call's success for the rules and outages, unless the call needed the guard's help."""
    healer, tool = call.healer, call.tool.name
    if not call.history.failures and is_awaited(healer, tool):
        broken = partial(broken_by, call, healer.watch, call.history.step, call.target.arguments)
        yield from count(healer, call.task, tool, broken)


def is_awaited(healer: Healer, ground: str) -> bool:
    """Return whether a rule or an outage may wait for this success. Nearly no call is awaited, and so does no I/O."""
    return ground in healer.watch.tools or _clock.current.monotonic() >= healer.watch.stale_at


def count(healer: Healer, task: TaskState, ground: str, broken: Callable[[], list[Rule]] = list) -> Flow[None]:
    """Note, once in a task, what the success of a tool, a check or a whole run shows: a rule held, an outage is over."""
    watch, store = healer.watch, healer.store

    def waiting() -> list[Rule]:
        found = [rule for rule in watch.proven_by(ground) if not task.has_met(store, "pass", rule.id)]
        spoilt = broken() if found else []
        return [r for r in found if r not in spoilt and not task.has_met(store, r.tool or "", r.signature or "")]

    def is_recovering() -> bool:
        return watch.is_down(ground) and not task.has_met(store, "recovery", ground)

    def write() -> None:
        with fail_open("noting a success"):
            if _clock.current.monotonic() >= watch.stale_at:
                watch.refresh()
            for rule in waiting():
                if task.meets_first(store, "pass", rule.id):
                    watch.passed(rule)
            if is_recovering() and task.meets_first(store, "recovery", ground):
                watch.worked(ground)

    if _clock.current.monotonic() >= watch.stale_at or is_recovering() or waiting():
        yield Io(write)


def notice(failure: Failure, healer: Healer, task: TaskState, scope: str) -> Flow[None]:
    """Record a failure that belongs to no tool run, such as a model's own error or a call that could not be read."""
    log.debug("`%s`: %s", failure.tool, failure.message)
    if healer.on_event:
        from acc_guard._healing import telemetry

        telemetry.of_failure(healer, failure, task.id)
    counts = task.meets_first(healer.store, failure.tool or "", failure.signature)
    yield Io(partial(_noticing_save, healer.memory.within(scope), Report((Sighting(failure, counts),))))


def _noticing_save(memory: Memory, report: Report) -> None:
    with fail_open("recording a failure"):
        memory.save(report)


_MAX_QUOTED = 600


def succeed(call: GuardedCall, outcome: Outcome) -> Flow[CallResult]:
    """End a call that has a result: close its write, and learn from the failures before it."""
    task, history = call.task, call.history
    call.ending = CallResult(outcome=outcome)
    if call.token:
        task.tokens.pop(call.key, None)
    if call.attempt or task.holds:
        yield from claims.succeeded(call, outcome)
    if call.enclosing_calls() and not call.stakes.effect.repeatable:
        call.mark_write(call.stakes)
    if task.troubled:
        task.loops.succeeded(call.tool.name, call.key, call.stakes)
        _learn(call)
    if call.target.for_model:
        result = glance(call.tool.name, call.target.arguments, call.target.content(outcome.value))
        if task.loops.starts_stall(result, call.settings.loops):
            history.notes.append(advice.STALL)
    if history.notes:
        call.ending = CallResult(outcome=outcome, notes=tuple(history.notes))
    yield from _save(call, call.ending)
    yield from of_call(call)
    return call.ending


def escalate(call: GuardedCall, stopped: Stopped, hint: Fix | None, withheld: str | None) -> Flow[CallResult]:
    """End a call that recovery could not mend: hold its write if need be, and say what to do next."""
    trial, history, limits = stopped.trial, call.history, call.settings.loops
    repeated = call.target.observes and claims.would_refuse(call)
    write = yield from _record_write(call, stopped)
    if call.task.holds and trial.failure.cause == "not_found":
        # This is how a service answers a look-up of something that it does not have.
        yield from claims.looked_up(call, None)
    if stopped.why in advice.HOLDS:
        # Any hint says to call again, which must not stand beside "do not repeat this call".
        hint = withheld = None
    elif hint and (yield from _leads_to_refusal(call, hint)):
        hint = None
    # An inner call has escalated and been stored. Unless we did more, this layer only passes that on.
    inner = trial.inner if len(history.attempts) == 1 else None
    escalation = (inner and not write and inner.escalation) or replace(
        advice.stopped(call.tool.name, stopped.why, trial.failure, stopped.stakes),
        tried=tuple(attempt.detail for attempt in history.attempts[1:]),
        hint=withheld or (hint and hint_text(hint, trial.failure, history.sent)) or None,
    )
    holds = frozenset([write.id] if write else ())
    if write:
        escalation = advice.unknown(escalation, write, claims.how_to_check(call, write))
    elif stopped.why is Stop.NO_EVIDENCE and not (inner or call.target.for_model):
        escalation = replace(escalation, reason=escalation.reason + advice.DECLARE_IT)
    # A second decorator on one function has counted already. A failed check has not.
    stacked = inner and inner.escalation and inner.escalation.tool == call.tool.name
    stacked = stacked and trial.failure.cause != CHECK_FAILED
    # A file can be mended out of our sight, and checking it again does no harm.
    bar = _bar(call, escalation, stopped)
    is_free = holds or trial.failure.cause == CHECK_FAILED or (bar.waits and not trial.failure.retry_after)
    key = None if is_free else call.key
    closed = not stacked and call.task.loops.failed(call.tool.name, key, bar, call.target.batch, limits)
    refusals = call.task.loops.refused(call.tool.name, call.target.batch) if repeated else 0
    call.ending = ending = CallResult(
        outcome=trial.outcome,
        escalation=advice.closed(escalation) if closed and trial.failure.cause != UNKNOWN_TOOL else escalation,
        output=trial.output,
        holds=holds | (inner.holds if inner else frozenset()),
        ends_run=refusals >= limits.end_after
        or (closed and trial.failure.cause == UNKNOWN_TOOL)
        or bool(inner and inner.ends_run),
    )
    if inner:
        history.failures.clear()
        return ending
    miss = Miss(call.tool.name, _as_sent(call), trial.failure, call.target.batch, hint)
    if followed_in_vain := call.task.lessons.failed(miss):
        history.tallies.append((followed_in_vain, "loss"))
    if informed := (yield from call.io("looking for an earlier fix", partial(_informed, call, ending))):
        call.ending = ending = informed
    log.warning("%s", ending.escalation)
    yield from _save(call, ending)
    return ending


def announce(call: GuardedCall, ending: CallResult) -> None:
    """Tell the enclosing call, the journal and any listeners of a result, once for all layers."""
    if ending.escalation and call.parent:
        call.parent.inner = ending
    if call.task.journal is not None and not call.handed_over:
        call.task.journal.append(_entry(call, ending))
    if not call.handed_over and (ending.escalation or call.history.failures):
        if call.healer.on_event:
            from acc_guard._healing import telemetry

            telemetry.of_end(call, ending)
        is_own = ending.escalation is not None and bool(call.history.failures or ending.outcome is None)
        for listener in call.target.listeners:
            listener.hear(list(call.history.failures.values()), ending.escalation if is_own else None)


def save_tallies(call: GuardedCall) -> Flow[None]:
    tallies, call.history.tallies = tuple(call.history.tallies), []
    if tallies:
        yield from call.io("recording a fix", partial(call.memory.save, Report(tallies=tallies)))


def _record_write(call: GuardedCall, stopped: Stopped) -> Flow[WriteRecord | None]:
    """Return the write if it is held. A call that is declared harmless to repeat leaves that to the write inside it."""
    trial, stakes = stopped.trial, stopped.stakes
    if stopped.why not in advice.HOLDS or (
        stakes.declared and stakes.effect.repeatable and not call.history.step.fallback
    ):
        yield from claims.rejected(call)
        return None
    return (
        yield from claims.hold(call, trial.arguments, trial.failure, trial.inner.holds if trial.inner else frozenset())
    )


def _leads_to_refusal(call: GuardedCall, hint: Fix) -> Flow[bool]:
    changed = apply(hint.changes, call.history.sent) if hint.ops <= LOSSLESS | VALUE_CHANGES else None
    if changed is None:
        return False
    return claims.is_held_in_task(call, changed) or (yield from gate.would_block(call, changed))


def _informed(call: GuardedCall, ending: CallResult) -> CallResult:
    """Add what a person has written about the failure, or else, once in a task, what the workspace says of it."""
    healer, escalation = call.healer, ending.escalation
    assert escalation is not None
    assert escalation.failure is not None
    failure, warned = escalation.failure, call.history.warned
    # "Just send it again" is often the earlier fix, and must not stand beside "do not repeat this call".
    written = None if ending.holds else call.memory.lesson_for(failure)
    if lesson := written or (warned[0].text if warned else None):
        return replace(ending, escalation=replace(escalation, lesson=escape.advice(lesson)))
    if ending.holds:
        return ending
    if call.task.meets_first(healer.store, f"recall:{call.tool.name}", failure.signature) and (
        found := healer.recall(failure, call.scope)
    ):
        quotation = replace(found, text=escape.line(found.text, _MAX_QUOTED), file=escape.line(found.file))
        return replace(ending, escalation=replace(escalation, quotation=quotation))
    return ending


def _entry(call: GuardedCall, ending: CallResult) -> Entry:
    escalation, outcome, call_id = ending.escalation, ending.outcome, call.target.call_id
    if escalation is None or ending.is_done:
        result = call.target.content(outcome.value if outcome else None)
        return call.tool, (), call.history.step.arguments, result, "ok", call_id, call.began
    if outcome is None and (escalation.failure or ending.holds):
        return call.tool, (), {}, "", "repeat", call_id, call.began
    said = ending.output or (escalation.failure.message if escalation.failure else "")
    # With the ids of its writes, so that the completion check can ask the ledger what has become of them.
    said = " ".join([said, *ending.holds])
    return call.tool, (), call.target.arguments, said, "unknown" if ending.holds else "failed", call_id, call.began


def _save(call: GuardedCall, ending: CallResult) -> Flow[None]:
    history = call.history
    if history.failures or history.tallies:
        report = history.report(ending, call.healer, call.task, call.tool.name, _clock.current.now())
        history.tallies = []
        yield from call.io("recording a cycle", partial(call.memory.save, report))


def _bar(call: GuardedCall, escalation: Escalation, stopped: Stopped) -> Refusal:
    """Return how the task will answer a repeat of this call."""
    failure, until = stopped.trial.failure, None
    if failure.transient:
        pause = call.settings.loops.cooldown_seconds if failure.retry_after is None else failure.retry_after
        until = _clock.current.monotonic() + pause
    # Where the guard has not retried a passing failure, the caller's own repeat is the retry.
    waits = bool(failure.transient) and stopped.why in (Stop.NO_EVIDENCE, Stop.CANNOT_RERUN, Stop.NOT_APPROVED)
    return Refusal(failure, escalation.next_action, escalation.hint, until, waits=waits, origin=call.target.origin)


def _as_sent(call: GuardedCall) -> Arguments:
    return call.target.to_remember(call.tool.essentials(call.history.sent))


def _learn(call: GuardedCall) -> None:
    tool, history = call.tool, call.history
    noted = len(history.notes) > len(history.warned)
    if history.step.fallback or noted or any(a.action in ("fix", "repair") for a in history.attempts):
        # It was the guard that made this call work, so the model's arguments teach nothing.
        return
    arguments = _as_sent(call)
    taught = call.task.lessons.succeeded(
        tool.name, arguments, tool.parameters, effect=call.stakes.effect, batch=call.target.batch
    )
    for failure, changes in taught if call.settings.learning.enabled else ():
        fix = bind(tool, failure, changes, arguments)
        log.debug("`%s`: learned to %s", tool.name, fix)
        history.tallies.append((fix, "win"))
