"""Ends a call, by ``succeed`` or ``escalate``: updates the task, learns fixes, and stores what has happened."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

from acc_guard import _clock
from acc_guard._failures import escape
from acc_guard._failures.stated_rules import NOT_READY
from acc_guard._faults import log
from acc_guard._healing import advice, gate, teaching, telemetry
from acc_guard._healing.call import GuardedCall, save_failures
from acc_guard._healing.drivers import Flow, use_store
from acc_guard._healing.effects.names import SHELL_KEYS
from acc_guard._healing.fixes import hint_text
from acc_guard._healing.judging import text_in
from acc_guard._healing.loops import UNKNOWN_TOOL, Refusal, target_of
from acc_guard._healing.parameters import apply
from acc_guard._healing.policy import CHECK_FAILED, Stop
from acc_guard._healing.progress import Described, Seen, is_waiting, targets_in
from acc_guard._healing.recovery import Stopped
from acc_guard._healing.target import CallResult, Outcome
from acc_guard._healing.task import Healer, JournalEntry, TaskState
from acc_guard._healing.tool import fingerprint, quick_hash
from acc_guard._healing.writes import claims, endings
from acc_guard._records.call import Escalation, WriteRecord
from acc_guard._records.failure import Failure
from acc_guard._records.fix import LOSSLESS, VALUE_CHANGES, Fix
from acc_guard._records.pattern import Rule
from acc_guard._shell.parser import parse

_MAX_QUOTED = 600


def succeed(call: GuardedCall, outcome: Outcome) -> Flow[CallResult]:
    """End a call that has a result: close its write, and learn from the failures before it."""
    task, history = call.task, call.history
    call.result = CallResult(outcome=outcome)
    if call.token:
        task.tokens.pop(call.key, None)
    if call.attempt or task.holds:
        yield from endings.succeeded(call, outcome)
    if call.enclosing_calls() and not call.call_effect.effect.repeatable:
        call.mark_write(call.call_effect)
    if task.has_failed:
        task.loops.succeeded(call.tool.name, call.key, call.call_effect)
        teaching.learn(call, outcome)
    if call.command:
        teaching.retire_lessons(call, call.command, outcome)
    if history.notes:
        call.result = CallResult(outcome=outcome, notes=tuple(history.notes))
    yield from save(call, call.result)
    yield from _note_success(call)
    call.result = _with_loop_stage(call, call.result, call.target.content(outcome.value))
    return call.result


def escalate(call: GuardedCall, stopped: Stopped, hint: Fix | None, withheld: str | None) -> Flow[CallResult]:
    """End a call that recovery could not mend: hold its write if need be, and say what to do next."""
    failed, history, limits = stopped.failed, call.history, call.settings.loops
    repeated = call.target.observes and claims.would_refuse(call)
    write = yield from _record_write(call, stopped)
    if call.task.holds and failed.failure.cause == "not_found":
        # This is how a service answers a look-up of something that it does not have.
        yield from endings.looked_up(call, None)
    if failed.failure.is_feedback and not (write or failed.inner):
        return (yield from _pass_feedback_on(call, stopped))
    if stopped.why in advice.HOLDS:
        # Any hint says to call again, which must not stand beside "do not repeat this call".
        hint = withheld = None
    elif hint and (yield from _leads_to_refusal(call, hint)):
        hint = None
    # An inner call has escalated and been stored. Unless we did more, this layer only passes that on.
    inner = failed.inner if len(history.attempts) == 1 else None
    escalation = (inner and not write and inner.escalation) or replace(
        advice.stopped(call.tool.name, stopped.why, failed.failure, stopped.call_effect),
        tried=tuple(attempt.detail for attempt in history.attempts[1:]),
        hint=withheld or (hint and hint_text(hint, history.sent)) or None,
    )
    holds = frozenset([write.id] if write else ())
    if write:
        escalation = advice.unknown(escalation, write, claims.how_to_check(call, write))
    elif stopped.why is Stop.NO_EVIDENCE and not (inner or call.target.for_model):
        escalation = replace(escalation, reason=escalation.reason + advice.DECLARE_IT)
    # A second decorator on one function has counted already. A failed check has not.
    stacked = inner and inner.escalation and inner.escalation.tool == call.tool.name
    stacked = stacked and failed.failure.cause != CHECK_FAILED
    # A file can be mended out of our sight, and checking it again does no harm.
    refusal = _refusal_of_repeat(call, escalation, stopped)
    is_free = holds or failed.failure.cause == CHECK_FAILED or (refusal.waits and not failed.failure.retry_after)
    is_polling = call.command and failed.failure.transient and is_waiting(call.command)
    key = None if is_free or is_polling or history.would in ("retry", "repair") else call.key
    # A shell is many tools, so it is never closed.
    target = None if call.command else fingerprint(call.task.salt, target_of(failed.failure, history.sent))
    closed = not stacked and call.task.loops.failed(call.tool.name, key, target, refusal, call.target.batch, limits)
    refusals = call.task.loops.refused(call.tool.name, call.target.batch) if repeated else 0
    call.result = result = CallResult(
        outcome=failed.outcome,
        escalation=advice.closed(escalation) if closed and failed.failure.cause != UNKNOWN_TOOL else escalation,
        output=failed.output,
        holds=holds | (inner.holds if inner else frozenset()),
        is_enforced=bool(inner and inner.is_enforced),
        ends_run=refusals >= limits.end_after
        or (closed and failed.failure.cause == UNKNOWN_TOOL)
        or bool(inner and inner.ends_run),
    )
    if inner:
        history.failures.clear()
        return result
    if followed_in_vain := call.task.lessons.failed(teaching.as_miss(call, failed, hint)):
        history.tallies.append((followed_in_vain, "loss"))
    if informed := (yield from use_store("looking for an earlier fix", partial(_with_lesson, call, result))):
        call.result = result = informed
    log.warning("%s", result.escalation)
    yield from save(call, result)
    if call.command and call.target.for_model:
        # Any command with a bad key fails alike, while each file that is absent is news.
        about = fingerprint(target_of(failed.failure, history.sent))
        result = replace(result, is_quiet=not _has_news(result))
        call.result = result = _with_loop_stage(call, result, failed.failure.signature, about)
    return result


def _has_news(result: CallResult) -> bool:
    """Return whether the guard knows something of a failure that its error does not say."""
    said = result.escalation
    assert said is not None
    return bool(result.holds or result.ends_run or said.tried or said.hint or said.lesson or said.quotation)


def _pass_feedback_on(call: GuardedCall, stopped: Stopped) -> Flow[CallResult]:
    """End a call with failing tests, findings or "not yet". Nothing is counted, and the same call may run again."""
    failed, history = stopped.failed, call.history
    failure, outcome = failed.failure, failed.outcome
    call.feedback = failure
    history.failures = {key: each for key, each in history.failures.items() if not each.is_feedback}
    if failure.cause != NOT_READY.cause:
        # It has run, and may have changed things on its way.
        call.task.loops.succeeded(call.tool.name, call.key, call.call_effect)
    if outcome and call.command:
        teaching.learn(call, outcome)
        teaching.retire_lessons(call, call.command, outcome)
    escalation = advice.stopped(call.tool.name, stopped.why, failure, stopped.call_effect)
    escalation = replace(escalation, tried=tuple(attempt.detail for attempt in history.attempts[1:]))
    result = CallResult(outcome=outcome, escalation=escalation, output=failed.output)
    yield from save(call, result)
    if call.target.for_model and not escalation.tried:
        is_result = outcome is not None and outcome.error is None and not call.target.must_escalate
        result = (
            CallResult(outcome=outcome, notes=tuple(history.notes)) if is_result else replace(result, is_quiet=True)
        )
    call.result = result if failure.cause == NOT_READY.cause else _with_loop_stage(call, result, failure.signature)
    return call.result


def _with_loop_stage(call: GuardedCall, result: CallResult, said: object, about: str | None = None) -> CallResult:
    """Add a note to the result of a call that brings nothing new, or end the run with it."""
    if not call.target.for_model:
        return result
    name, arguments = call.tool.name, call.target.arguments
    if about is not None:
        whole = quick_hash(name, {"about": about}, said)
    elif call.command:
        whole = quick_hash(name, {"words": repr([each.words for each in parse(call.command)[0]])}, said)
    else:
        whole = quick_hash(name, arguments, said)

    def describe() -> Described:
        return Described(name, arguments, text_in(said), call.tool.declarations(call.settings).repeatable)

    targets = targets_in(arguments, call.command) if about is None else about
    seen = Seen(whole, quick_hash(name, {"targets": targets}, said))
    stage = call.task.loops.stage_after(seen, describe, call.settings.loops)
    if stage == "over" and call.target.can_end_run:
        return replace(result, escalation=advice.looping(name), is_quiet=False, ends_run=True)
    if note := advice.LOOP_NOTES.get(stage):
        call.history.notes.append(note)
        return replace(result, notes=tuple(call.history.notes), is_quiet=False)
    return result


def record_failure(failure: Failure, healer: Healer, task: TaskState, scope: str) -> Flow[None]:
    """Record a failure that belongs to no tool run, such as a model's own error or a call that could not be read."""
    log.debug("`%s`: %s", failure.tool, failure.message)
    if healer.on_event:
        telemetry.report_failure(healer, failure, task.id)
    yield from save_failures(healer, task, scope, [failure])


def announce(call: GuardedCall, result: CallResult) -> None:
    """Tell the enclosing call, the journal and any listeners of a result, once for all layers."""
    if result.escalation and call.parent:
        call.parent.inner = result
    if call.task.journal is not None and not call.handed_over:
        call.task.journal.append(_journal_entry(call, result))
    if not call.handed_over and (result.escalation or call.history.failures):
        if call.healer.on_event:
            telemetry.report_end(call, result)
        is_own = result.escalation is not None and bool(call.history.failures or result.outcome is None)
        for listener in call.target.listeners:
            listener.note_failures(list(call.history.failures.values()), result.escalation if is_own else None)


def _record_write(call: GuardedCall, stopped: Stopped) -> Flow[WriteRecord | None]:
    """Return the write if it is held. A call that is declared harmless to repeat leaves that to the write inside it."""
    failed, call_effect = stopped.failed, stopped.call_effect
    if stopped.why not in advice.HOLDS or (
        call_effect.declared and call_effect.effect.repeatable and not call.history.step.fallback
    ):
        yield from endings.rejected(call)
        return None
    inside = failed.inner.holds if failed.inner else frozenset()
    return (yield from endings.hold(call, failed.arguments, failed.failure, inside))


def _leads_to_refusal(call: GuardedCall, hint: Fix) -> Flow[bool]:
    changed = apply(hint.changes, call.history.sent) if hint.ops <= LOSSLESS | VALUE_CHANGES else None
    if hint.ops == {"command"}:
        changed = {
            name: hint.changes[0].value if name in SHELL_KEYS else value for name, value in call.history.sent.items()
        }
    if changed is None:
        return False
    return claims.is_held_in_task(call, changed) or (yield from gate.would_block(call, changed))


def _with_lesson(call: GuardedCall, result: CallResult) -> CallResult:
    """Add what a person has written about the failure, or else, once in a task, what the workspace says of it."""
    healer, escalation = call.healer, result.escalation
    assert escalation is not None
    assert escalation.failure is not None
    failure, warned = escalation.failure, call.history.warned
    # "Just send it again" is often the earlier fix, and must not stand beside "do not repeat this call".
    written = None if result.holds else call.memory.lesson_for(failure)
    if lesson := written or (warned[0].text if warned else None):
        return replace(result, escalation=replace(escalation, lesson=escape.advice(lesson)))
    if result.holds:
        return result
    if call.task.meets_first(healer.store, f"recall:{call.tool.name}", failure.signature) and (
        found := healer.recall(failure, call.scope)
    ):
        quotation = replace(found, text=escape.line(found.text, _MAX_QUOTED), file=escape.line(found.file))
        return replace(result, escalation=replace(escalation, quotation=quotation))
    return result


def _journal_entry(call: GuardedCall, result: CallResult) -> JournalEntry:
    escalation, outcome, call_id = result.escalation, result.outcome, call.target.call_id
    if call.feedback:
        said = text_in(outcome and (outcome.error or call.target.content(outcome.value)))
        return call.tool, (), call.target.arguments, result.output or said, "failed", call_id, call.began
    if escalation is None or result.is_done:
        value = call.target.content(outcome.value if outcome else None)
        return call.tool, (), call.history.step.arguments, value, "ok", call_id, call.began
    if outcome is None and (escalation.failure or result.holds):
        return call.tool, (), {}, "", "repeat", call_id, call.began
    said = result.output or (escalation.failure.message if escalation.failure else "")
    # With the ids of its writes, so that the completion check can ask the ledger what has become of them.
    said = " ".join([said, *result.holds])
    return call.tool, (), call.target.arguments, said, "unknown" if result.holds else "failed", call_id, call.began


def save(call: GuardedCall, result: CallResult | None) -> Flow[None]:
    """Store the wins and losses of fixes. With a ``result``, store the call's failures and its episode too."""
    healer, task, history = call.healer, call.task, call.history
    failures, tallies, history.tallies = list(history.failures.values()) if result else [], history.tallies, []
    if result and failures:
        episode = history.as_episode(result, healer.agent, task, call.tool.name, _clock.current.now())
        how: Literal["escalated", "healed"] = "escalated" if result.escalation else "healed"
        yield from save_failures(healer, task, call.scope, failures, outcome=how, episode=episode, tallies=tallies)
    elif tallies:
        yield from save_failures(healer, task, call.scope, (), tallies=tallies)


def _refusal_of_repeat(call: GuardedCall, escalation: Escalation, stopped: Stopped) -> Refusal:
    """Return how the task will answer a repeat of this call."""
    failure, until = stopped.failed.failure, None
    if failure.transient:
        pause = call.settings.loops.cooldown_seconds if failure.retry_after is None else failure.retry_after
        until = _clock.current.monotonic() + pause
    # Where the guard has not retried a passing failure, the caller's own repeat is the retry.
    waits = bool(failure.transient) and stopped.why in (Stop.NO_EVIDENCE, Stop.CANNOT_RERUN, Stop.NOT_APPROVED)
    return Refusal(failure, escalation.next_action, escalation.hint, until, waits=waits, origin=call.target.origin)


# A success can show that a rule has held, or that an outage is over.


def _note_success(call: GuardedCall) -> Flow[None]:
    """Note a call's success for the rules and outages, unless the call needed the guard's help."""
    healer, tool = call.healer, call.tool.name
    if not call.history.failures and is_pass_awaited(healer, tool):
        broken = partial(gate.broken_by, call, healer.rule_cache, call.history.step, call.target.arguments)
        yield from note_pass(healer, call.task, tool, broken)


def is_pass_awaited(healer: Healer, tool_or_check: str) -> bool:
    """Return whether a rule or an outage may wait for this success. Nearly no call is awaited, and so does no I/O."""
    return tool_or_check in healer.rule_cache.tools or _clock.current.monotonic() >= healer.rule_cache.stale_at


def note_pass(
    healer: Healer, task: TaskState, tool_or_check: str, broken: Callable[[], list[Rule]] = list
) -> Flow[None]:
    """Note, once in a task, that a success has kept a rule or ended an outage. The whole run counts as a check."""
    cache, store = healer.rule_cache, healer.store

    def waiting() -> list[Rule]:
        found = [rule for rule in cache.verified_by(tool_or_check) if not task.has_met(store, "pass", rule.id)]
        not_kept = broken() if found else []
        return [r for r in found if r not in not_kept and not task.has_met(store, r.tool or "", r.signature or "")]

    def is_recovering() -> bool:
        return cache.is_down(tool_or_check) and not task.has_met(store, "recovery", tool_or_check)

    def write() -> None:
        if _clock.current.monotonic() >= cache.stale_at:
            cache.refresh()
        for rule in waiting():
            if task.meets_first(store, "pass", rule.id):
                cache.passed(rule)
        if is_recovering() and task.meets_first(store, "recovery", tool_or_check):
            cache.worked(tool_or_check)

    if _clock.current.monotonic() >= cache.stale_at or is_recovering() or waiting():
        yield from use_store("noting a success", write)
