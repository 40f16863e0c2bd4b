"""Takes a call through the ledger: claims it, or answers or holds its repeat."""

import time
import uuid
from concurrent.futures import Future
from functools import partial
from typing import Any

from acc_guard import _clock
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._faults import fail_open, log
from acc_guard._healing import advice, task
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.drivers import Flow, Invoke, Io, Queue, use_store
from acc_guard._healing.gate import approves, refuse
from acc_guard._healing.observing import would
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.target import CallResult, Outcome
from acc_guard._healing.task import Hold
from acc_guard._healing.tool import effect_of_call
from acc_guard._healing.writes import lookups
from acc_guard._healing.writes.attempt import WriteAttempt
from acc_guard._healing.writes.conversation import ids_released_by
from acc_guard._healing.writes.endings import keep_findings, rejected, set_state, update
from acc_guard._healing.writes.entries import are_same
from acc_guard._healing.writes.results import first_result, keep_result
from acc_guard._healing.writes.subject import has_other_text, is_near_copy
from acc_guard._records.call import NOT_FOUND, WriteRecord
from acc_guard._records.codec import digest
from acc_guard._records.effect import Effect
from acc_guard._records.errors import GuardError, StoreError

_LONGEST_PAUSE = 0.25


def claim_write(
    call: GuardedCall, arguments: Arguments, *, only_ask: bool = False
) -> Flow[CallResult | Outcome | None]:
    """Claim the write and return None, or return the call's refusal, or the result of the same write.

    With ``only_ask`` nothing is claimed, so that a person who is asked for approval keeps no claim waiting.
    """
    if call.target.expects_inner_call or (call.call_effect.effect is Effect.READ and not call.task.holds):
        return None
    attempt = WriteAttempt(call, arguments)
    if not attempt.needs_claim:
        if not _may_meet_a_hold(attempt):
            return None
        only_ask = True
    if call.attempt is not None:
        yield from rejected(call)
    try:
        _ = attempt.key
    except Exception as error:
        if is_control_flow(error):
            raise
        if not call.target.binds(arguments):
            return None  # It will be turned away before its body starts.
        if not call.is_protected:
            would(call, "refusal", f"refuse a call of `{call.tool.name}` whose key cannot be made")
            return None
        cause = classify_failure(error, arguments=call.target.values_to_redact(arguments)).message
        return (yield from refuse(call, advice.no_key(call.tool.name, cause)))
    call.attempt = attempt
    try:
        found = yield from (_claim if call.is_protected else _observe)(call, attempt, only_ask)
    except StoreError as error:
        found = (yield from refuse(call, advice.unclaimed(call.tool.name, str(error)))) if call.is_protected else None
    # A call that is cancelled keeps its attempt, since a thread may yet claim it.
    if not (attempt.is_claimed or attempt.is_borrowed or attempt.is_late):
        call.attempt = None
    return found


def _may_meet_a_hold(attempt: WriteAttempt) -> bool:
    """Return whether the task holds a write of this tool, as of a script or of a read that has a writing fallback."""
    return any(hold.record.tool == attempt.tool.name for hold in list(attempt.call.task.holds.values()))


def _claim(call: GuardedCall, attempt: WriteAttempt, only_ask: bool) -> Flow[CallResult | Outcome | None]:
    """Claim the write, after dealing with each earlier one that stops it: wait, answer, verify, release or refuse."""
    deadline, pause = time.monotonic() + call.settings.recovery.deadline_seconds, 0.005
    while earlier := (yield Io(partial(_try_to_claim, attempt, only_ask))):
        if earlier.state == "done":
            return (yield from _answer(call, attempt, earlier))
        if earlier.state == "running" and earlier.owner and not call.target.observes:
            if time.monotonic() >= deadline:
                return (yield from refuse(call, advice.still_running(call.tool.name, earlier)))
            attempt.waits_for = earlier
            # It is real time that the other worker needs, whatever clock a test has set.
            yield Queue(Future(), pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
            if call.is_in_conversation:
                call.awaited |= {earlier.attempt}
            continue
        if earlier.state == "running" and earlier.call == call.target.call_id:
            return None  # The host has announced one call twice.
        if attempt.can_verify(earlier):
            call.verified |= {earlier.attempt}
            if (found := (yield from verify(call, attempt.arguments))) is NOT_FOUND:
                call.cleared |= {earlier.attempt}
            elif found is not None and not earlier.keyed and has_other_text(earlier, attempt.record or earlier):
                yield from use_store("recording a write", partial(update, call, earlier, partial(set_state, "done")))
            elif found is not None:
                return (yield from _verified(call, attempt, earlier, call.target.as_result(found)))
            continue
        if earlier.state == "running" or not (yield from _is_released(call, attempt, earlier)):
            return (yield from _refuse_held(call, earlier))
        call.cleared |= {earlier.attempt}
    if attempt.is_abandoned and attempt.waits_for:
        return (yield from refuse(call, advice.still_running(call.tool.name, attempt.waits_for)))
    return None


def _observe(call: GuardedCall, attempt: WriteAttempt, only_ask: bool) -> Flow[None]:
    """Claim the write if no earlier one stops it. Otherwise it runs all the same, and is recorded when it ends."""
    while earlier := (yield Io(partial(_try_to_claim, attempt, only_ask))):
        if earlier.state == "rejected":  # Only `verify` would have been asked about it.
            call.verified |= {earlier.attempt}
        elif earlier.state == "unknown" and (yield from _is_released(call, attempt, earlier)):
            call.cleared, call.verified = call.cleared | {earlier.attempt}, call.verified | {earlier.attempt}
        else:
            would(call, "hold", f"not send `{call.tool.name}` again, since the write {earlier.id} was {earlier.state}")
            attempt.is_late = not only_ask
            if (
                attempt.record
                and earlier.state != "done"
                and not earlier.has_happened
                and are_same(earlier, attempt.record)
            ):
                attempt.record.token = earlier.token
            return


def _try_to_claim(attempt: WriteAttempt, only_ask: bool) -> WriteRecord | None:
    """Claim the write and return None, or return the earlier write that stops it."""
    call = attempt.call
    with attempt.lock:
        if attempt.is_abandoned:
            return None
        record = attempt.describe()
        for outer in (frame.call.attempt for frame in call.enclosing_calls() if frame.call):
            if outer and outer.record and are_same(outer.record, record):
                attempt.record, attempt.is_borrowed = outer.record, True
                return None
        claim = partial(call.healer.ledger.claim, record, stops=attempt.is_stopped_by, mark=attempt.mark)
        earlier = claim(is_declared=attempt.is_declared, only_ask=only_ask)
        if earlier is None and call.healer.ledger.is_degraded(record):
            earlier = _held_in_task(call, attempt, record)
        attempt.is_claimed = earlier is None and not only_ask
        if attempt.is_claimed:
            call.write, attempt.waits_for = record, None
            call.task.holds.pop(record.id, None)
        return earlier


def _held_in_task(call: GuardedCall, attempt: WriteAttempt, record: WriteRecord) -> WriteRecord | None:
    """Return a hold that only the task remembers, since the store that has it may be the one that is away."""
    known = (
        hold.record for hold in list(call.task.holds.values()) if hold.record.until > _clock.current.now().timestamp()
    )
    if earlier := next((each for each in known if is_near_copy(each, record) and attempt.is_stopped_by(each)), None):
        call.healer.ledger.finish(record, partial(set_state, "rejected"))
    return earlier


def _is_released(call: GuardedCall, attempt: WriteAttempt, earlier: WriteRecord) -> Flow[bool]:
    """Return whether a hold has ended: by a later look-up, by a user who quotes its id, or by ``confirm``."""
    outer = (frame.call for frame in call.enclosing_calls() if frame.call)
    if any(earlier.id in each.released_inside for each in outer):
        return True
    # A read that was made while the write still ran may have come too early.
    for tool, arguments, result in () if earlier.attempt in call.awaited else call.calls_since(earlier):
        if read := lookups.read_of(tool, arguments, effect_of_call(tool, arguments, call.settings), result):
            lookups.learn_from(read, earlier)
    # What a sub-agent takes for its user is a model, which has read the id in our own advice.
    said = "" if call.enclosing_calls() else call.past.said
    if earlier.id in ids_released_by(said) and earlier.quoted_in != (message := digest(call.task.id, said)):
        earlier.released, earlier.quoted_in = True, message
    if earlier.released or earlier.shown:
        yield from keep_findings(call, earlier)
    if not attempt.is_stopped_by(earlier) and not earlier.released:
        return True  # The look-up has shown the earlier message, and this is another one.
    if earlier.released or (yield from approves(call, call.tool.name, attempt.arguments, earlier.id)):
        if earlier.has_happened and not earlier.released:
            yield from use_store("noting an approval", partial(update, call, earlier, _mark_released))
        call.released_inside |= set(earlier.inside)
        return True
    return False


def _refuse_held(call: GuardedCall, earlier: WriteRecord) -> Flow[CallResult]:
    known = call.task.holds.get(earlier.id)
    failure = known.failure if known else None
    call.task.hold(Hold(earlier, failure, None, known and known.arguments))
    escalation = advice.held(call.tool.name, earlier, failure, how_to_check(call, earlier))
    return (yield from refuse(call, escalation, frozenset([earlier.id])))


def _answer(call: GuardedCall, attempt: WriteAttempt, earlier: WriteRecord) -> Flow[CallResult | Outcome]:
    """Return the first result for the repeat of a write that is done, or refuse it if that is lost or does not fit."""
    assert attempt.record is not None
    if attempt.may_be_anothers(earlier):
        return (yield from refuse(call, advice.key_used_elsewhere(call.tool.name, earlier)))
    if attempt.has_other_arguments(earlier):
        return (yield from refuse(call, advice.key_reused(call.tool.name, earlier)))
    task_digest, outcome = attempt.record.task, first_result(attempt, earlier)
    call.task.holds.pop(earlier.id, None)
    if earlier.untold or outcome is None:

        def told(record: WriteRecord) -> None:
            # The conversation lists it, so that the completion check knows why this call has no result.
            record.task, record.untold, record.was_held = task_digest, False, True
            record.conversations = list(dict.fromkeys([*record.conversations[:1], *conversations]))

        conversations = attempt.record.conversations
        yield from use_store("noting a repeat", partial(update, call, earlier, told))
    if call.target.call_id and not (earlier.keyed or attempt.is_same_call(earlier)):
        yield from use_store("noting a repeat", partial(update, call, earlier, partial(_note_answer, attempt)))
    call.mark_write(attempt.call_effect)
    if outcome is None:
        return (yield from refuse(call, advice.already_done(call.tool.name, earlier), is_done=True))
    if not attempt.is_same_call(earlier):
        call.history.notes.append(advice.NOT_SENT_AGAIN)
    return outcome


def _verified(
    call: GuardedCall, attempt: WriteAttempt, earlier: WriteRecord, value: object
) -> Flow[CallResult | Outcome]:
    """Record that ``verify`` has found an earlier write, and return what it found as this call's result."""
    assert attempt.record is not None
    new = attempt.record
    new.was_held = True
    form, result = keep_result(attempt, value)

    def change(record: WriteRecord) -> None:
        record.state, record.result_form, record.result = "done", form, result
        record.task, record.was_held = new.task, True
        _note_answer(attempt, record)

    yield from use_store("recording a write", partial(update, call, earlier, change))
    call.task.holds.pop(earlier.id, None)
    if attempt.has_other_arguments(earlier):
        return (yield from refuse(call, advice.key_reused(call.tool.name, earlier)))
    call.mark_write(attempt.call_effect)
    call.history.notes.append(advice.NOT_SENT_AGAIN)
    return Outcome(value)


def verify(call: GuardedCall, arguments: Arguments) -> Flow[Any]:
    """Ask the author's ``verify``. Return the write's result, NOT_FOUND, or None if nobody can tell."""
    assert call.tool.verify is not None
    ask = partial(call.target.call_by_name, call.tool.verify, arguments)
    answer: Outcome = yield Invoke(ask, call.parent, may_block=True, may_pause=False)
    if answer.error:
        call.warn_of("verify", answer.error)
    # False or an empty list most likely means "no", and to take it for a result would lose the write.
    if answer.value is False or (isinstance(answer.value, str | list | tuple | dict) and not answer.value):
        log.warning(
            "The `verify` function of `%s` must return NOT_FOUND for a write that did not happen.", call.tool.name
        )
        return None
    return answer.value


def how_to_check(call: GuardedCall, record: WriteRecord) -> str:
    """Return the advice to look a held write up, with the agent's tools that could show it."""
    tools: list[str] = []
    with fail_open("finding the tools that read"):
        tools = lookups.fitting_tools(
            record, ((tool, effect_of_call(tool, {}, call.settings)) for tool in call.offered)
        )
    return advice.check_first(tools)


def idempotency_key() -> str:
    """Return a UUID that is equal for every try of the running write, in any process, and for no other write.

    Call it inside a guarded tool, and send it to a service that drops a request whose key it has seen.

    Raises:
        GuardError: No guarded tool is running.
    """
    around = task.current.get()
    runs = [frame for frame in (around.lineage() if around else ()) if frame.tool]
    if not runs:
        raise GuardError("idempotency_key() works only inside a tool that is guarded, such as by @self_heal")
    if (call := runs[0].call) is None:
        runs[0].token = runs[0].token or str(uuid.uuid4())
        return runs[0].token
    if call.attempt and call.attempt.record:
        return call.attempt.record.token
    # An idempotent tool has no claim. It keeps its key until it succeeds, or as long as the write around it.
    attempts = (frame.call.attempt for frame in runs if frame.call)
    if outer := next((each.record for each in attempts if each and each.record), None):
        fresh = uuid.UUID(digest(outer.token, call.tool.name, call.fingerprint_of(call.target.arguments), length=32))
    else:
        fresh = uuid.uuid4()
    call.token = call.token or call.task.tokens.setdefault(call.key, str(fresh))
    return call.token


def would_refuse(call: GuardedCall) -> bool:
    """Return whether a call that a layer can only watch repeats a failure, or a write that this task holds."""
    is_repeat = call.task.loops.refusal_of(call.tool.name, call.key, _clock.current.monotonic()) is not None
    return is_repeat or is_held_in_task(call, call.target.arguments)


def is_held_in_task(call: GuardedCall, arguments: Arguments) -> bool:
    holds = [hold.record for hold in list(call.task.holds.values()) if not hold.record.released]
    if not any(each.tool == call.tool.name for each in holds):
        return False
    new = WriteAttempt(call, arguments).describe(holds=True)
    return any(is_near_copy(each, new) for each in holds)


def adopt(call: GuardedCall, claimed: WriteRecord | None) -> None:
    """Take up a call that its host has run, with the claim that an earlier process has made for it, if any."""
    attempt = WriteAttempt(call, call.target.arguments)
    if claimed or attempt.needs_claim or is_held_in_task(call, attempt.arguments):
        call.attempt, attempt.record, attempt.is_claimed, attempt.is_late = attempt, claimed, bool(claimed), not claimed


def _note_answer(attempt: WriteAttempt, record: WriteRecord) -> None:
    if attempt.call.target.call_id:
        record.answered = [*record.answered[-19:], attempt.call_digest]


def _mark_released(record: WriteRecord) -> None:
    record.released = True
