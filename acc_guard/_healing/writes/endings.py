"""Records how a claimed write has ended, and what later reads show about one whose end is unknown."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from acc_guard._failures.classify import classify_failure
from acc_guard._faults import fail_open
from acc_guard._healing import drivers
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.drivers import Flow, use_store
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.target import HostSignal, Outcome
from acc_guard._healing.task import Hold
from acc_guard._healing.tool import WRITING_METHODS, CallEffect
from acc_guard._healing.writes import lookups
from acc_guard._healing.writes.attempt import WriteAttempt
from acc_guard._healing.writes.results import keep_result
from acc_guard._records.call import State, WriteRecord
from acc_guard._records.effect import Effect
from acc_guard._records.errors import StoreError
from acc_guard._records.failure import Failure, Reach


def succeeded(call: GuardedCall, outcome: Outcome) -> Flow[None]:
    """Record a write as done, or learn from a read."""
    yield from _finish(call, "done", outcome)
    yield from looked_up(call, call.target.content(outcome.value))


def rejected(call: GuardedCall) -> Flow[None]:
    yield from _finish(call, "rejected")


def hold(call: GuardedCall, arguments: Arguments, failure: Failure | None, inside: frozenset[str]) -> Flow[WriteRecord]:
    """Record that a write's outcome is unknown. ``inside`` has the ids of the held writes that it has made."""
    if call.inner_call and (write := call.inner_call.write) and write.holds:
        # The host has stopped waiting for the tool's decorator, which records its own end.
        if call.inner_call.attempt:
            call.inner_call.attempt.is_abandoned = True
        return _remember(call, replace(write, state="unknown", since=time.time()), failure)
    if (waiting := call.inner_call and call.inner_call.attempt) and waiting.waits_for:
        # The decorator has sent nothing, and must not once the same write has ended elsewhere.
        waiting.is_abandoned = True
        return _remember(call, replace(waiting.waits_for, state="unknown", since=time.time()), failure)
    attempt = call.attempt or WriteAttempt(call, call.target.arguments)
    # The tool or a fix may have changed the arguments, and a repeat may come in either form.
    variant = attempt.subject_of(arguments).digest

    def change(record: WriteRecord) -> None:
        set_state("unknown", record)
        record.assumed &= not (failure and failure.method in WRITING_METHODS)
        record.variants, record.inside = [*record.variants, variant], sorted(inside - {record.id})

    if attempt.is_claimed and attempt.record and attempt.record.holds:
        yield from _finish(call, "unknown", change=change)
    elif not attempt.is_borrowed:
        yield from _finish(call, "rejected")
        change(attempt.describe(holds=True))
        # Outside any conversation, a tool that shows no sign of writing gives an operator nothing to settle.
        if call.is_in_conversation or not attempt.call_effect.assumed:
            assert attempt.record is not None
            yield from use_store("recording a write", partial(call.healer.ledger.add, attempt.record, attempt.mark))
    assert attempt.record is not None
    call.attempt = None
    call.mark_write(CallEffect(Effect.WRITE, assumed=attempt.call_effect.assumed))
    return _remember(call, replace(attempt.record, state="unknown"), failure)


def interrupted(call: GuardedCall, error: BaseException | None) -> None:
    """Record the end of a call that was cancelled or paused. Its caller may not be kept waiting for a server."""
    if inner := call.inner_call and call.inner_call.attempt:
        inner.is_abandoned = True
    elif (write := call.inner_call and call.inner_call.write) and write.state == "done" and write.holds and error:
        # The host has waited for the decorator's thread, and drops its result.
        note = partial(update, call, write, _mark_untold)
        if call.healer.ledger.is_shared:
            drivers.without_blocking(note)
        else:
            note()
    if (attempt := call.attempt) is None or attempt.is_borrowed:
        return
    attempt.is_abandoned, call.attempt = True, None
    is_unknown = call.may_have_written and not (error and _is_pause(error))

    def record_end() -> None:
        with fail_open("recording an interrupted write"), attempt.lock:
            if attempt.is_claimed and (record := attempt.record):
                state: State = "unknown" if is_unknown and record.holds else "rejected"
                call.healer.ledger.finish(record, partial(set_state, state))
                if state == "unknown":
                    _remember(call, record, None)

    if call.healer.ledger.is_shared or attempt.lock.locked():
        drivers.without_blocking(record_end)
    else:
        record_end()


def _is_pause(error: BaseException) -> bool:
    """Return whether a signal asks for a person or for other arguments. The tool then expects to run again in full."""
    signal = error.signal if isinstance(error, HostSignal) else error
    if not isinstance(signal, BaseException):
        return True
    name = type(signal).__name__
    if name in ("ModelRetry", "ToolFailed"):
        cause = classify_failure(signal.__cause__) if isinstance(signal.__cause__, Exception) else None
        is_lost = cause and cause.transient and cause.reach is Reach.UNKNOWN and cause.method in WRITING_METHODS
        return not is_lost and classify_failure(str(signal)).reach is not Reach.UNKNOWN
    return (
        isinstance(signal, Exception)
        and "Cancel" not in name
        and name not in ("MaxTurnsExceeded", "UsageLimitExceeded")
    )


def looked_up(call: GuardedCall, result: object) -> Flow[None]:
    """Compare a read with the writes that this task holds, and store what it shows about them."""
    read = None
    with fail_open("reading a look-up"):
        read = call.task.holds and lookups.read_of(call.tool, call.history.step.arguments, call.call_effect, result)
    began = time.time() - (time.monotonic() - call.began)
    for hold in list(call.task.holds.values()):
        if read and hold.record.since <= began and (hold.batch is None or hold.batch != call.target.batch):
            before = (hold.record.released, hold.record.shown)
            lookups.learn_from(read, hold.record)
            if before != (hold.record.released, hold.record.shown):
                yield from keep_findings(call, hold.record)


def keep_findings(call: GuardedCall, known: WriteRecord) -> Flow[None]:
    def change(record: WriteRecord) -> None:
        is_quoted = known.quoted_in != record.quoted_in
        record.shown |= known.shown
        record.released, record.quoted_in = known.released and (is_quoted or not record.shown), known.quoted_in

    yield from use_store("noting a look-up", partial(update, call, known, change))


def _finish(
    call: GuardedCall, state: State, outcome: Outcome | None = None, change: Callable[[WriteRecord], None] | None = None
) -> Flow[None]:
    attempt, call.attempt = call.attempt, None
    if attempt and attempt.is_late and state == "done":
        yield from use_store("recording a write", partial(_add, attempt))
    if attempt is None or not attempt.is_claimed or (record := attempt.record) is None:
        return
    form, result = "", None
    with fail_open("reading a write's result"):
        form, result = keep_result(attempt, outcome.value) if outcome else ("", None)

    def end(stored: WriteRecord) -> None:
        (change or partial(set_state, state))(stored)
        stored.result_form, stored.result, stored.untold = form, result, state == "done" and attempt.is_abandoned
        stored.was_held |= stored.untold
        if not stored.was_held:
            # Only a write that has been held is ever compared with its near copies or with a look-up.
            stored.targets, stored.amounts, stored.texts = {}, {}, {}

    yield from use_store("recording a write", partial(call.healer.ledger.finish, record, end))


def _add(attempt: WriteAttempt) -> None:
    set_state("done", record := attempt.describe())
    attempt.call.healer.ledger.add(record, attempt.mark)


def set_state(state: State, record: WriteRecord) -> None:
    record.state, record.since = state, time.time()
    record.was_held |= state == "unknown"


def _mark_untold(record: WriteRecord) -> None:
    record.untold = record.was_held = True


def update(call: GuardedCall, known: WriteRecord, change: Callable[[WriteRecord], None]) -> None:
    """Change the write only if it has not been tried again since it was read."""
    with suppress(StoreError):
        call.healer.ledger.update(known.id, lambda record: change(record) if record.attempt == known.attempt else None)


def _remember(call: GuardedCall, record: WriteRecord, failure: Failure | None) -> WriteRecord:
    call.task.hold(Hold(record, failure, call.target.batch, call.target.arguments))
    return record
