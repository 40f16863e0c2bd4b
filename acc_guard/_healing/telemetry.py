"""Reports each step of healing to a guard's ``on_event`` hook. A read that succeeds is no step, and costs nothing."""

from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING

from acc_guard import _clock
from acc_guard._failures.redact import redact
from acc_guard._failures.untrusted import text_of
from acc_guard._faults import log
from acc_guard._healing.target import CallResult
from acc_guard._healing.task import Healer, new_id
from acc_guard._records.call import Event, WriteRecord
from acc_guard._records.failure import Failure

if TYPE_CHECKING:
    from acc_guard._healing.call import GuardedCall

_is_emitting = ContextVar("is_emitting", default=False)


def report_run(call: "GuardedCall", failure: Failure | None, started: float | None) -> None:
    """Report a run. ``started`` is None if we did not see it start, or if a mistake was found before it."""
    history = call.history
    if failure or history.failures:
        seconds = monotonic() - started if started else 0.0
        event = _event(call, history.step.action, "failed" if failure else "succeeded", failure, _tried(call), seconds)
        history.events.append(event)
        _emit(call.healer, event)


def report_end(call: "GuardedCall", result: CallResult) -> None:
    history, escalation = call.history, result.escalation
    # A failure that only passes through from a guarded call inside has had its own end.
    if not (history.failures or (escalation and result.outcome is None)):
        return
    first = next(iter(history.failures.values()), None)
    outcome = "healed" if escalation is None else "refused" if escalation.refused else "escalated"
    failure, detail = (escalation.failure, escalation.reason) if escalation else (first, _tried(call))
    _end(call, outcome, failure, detail)


def report_interruption(call: "GuardedCall") -> None:
    """Report a cycle that was cancelled or paused after a failure. Of several layers, only the first reports it."""
    if call.history.events and call.result is None:
        _end(call, "interrupted", next(iter(call.history.failures.values()), None), "")
        call.history.events.clear()


def _tried(call: "GuardedCall") -> str:
    """Describe the running step. A fix is named by its id, since its own words hold the values that it sets."""
    step = call.history.step
    return f"apply fix {', '.join(fix.id for fix in step.fixes)}" if step.action == "fix" else step.detail


def _end(call: "GuardedCall", outcome: str, failure: Failure | None, detail: str) -> None:
    runs = call.history.events
    seconds = (_clock.current.now() - runs[0].at).total_seconds() + runs[0].seconds if runs else 0.0
    _emit(call.healer, _event(call, "end", outcome, failure, detail, seconds, tuple(runs)))


def report_failure(healer: Healer, failure: Failure, task: str = "") -> None:
    event = Event(
        step="failure",
        outcome="recorded",
        at=_clock.current.now(),
        tool=failure.tool,
        category=failure.category,
        signature=failure.signature,
        agent=healer.agent,
        task=redact(task),
    )
    _emit(healer, event)


def report_write(healer: Healer, write: WriteRecord) -> None:
    """Report that a write has changed its state in the ledger."""
    now = _clock.current.now()
    _emit(healer, Event(step="write", outcome=write.state, at=now, tool=write.tool, agent=healer.agent, write=write.id))


def _event(
    call: "GuardedCall",
    step: str,
    outcome: str,
    failure: Failure | None,
    detail: str,
    seconds: float,
    runs: tuple[Event, ...] = (),
) -> Event:
    call.history.id = call.history.id or new_id()
    return Event(
        step=step,
        outcome=outcome,
        at=_clock.current.now(),
        seconds=seconds,
        tool=call.tool.name,
        category=failure.category if failure else None,
        signature=failure.signature if failure else None,
        detail=detail,
        agent=call.healer.agent,
        task=redact(call.task.id),
        cycle=call.history.id,
        runs=runs,
    )


def _emit(healer: Healer, event: Event) -> None:
    if healer.on_event is None or _is_emitting.get():  # A hook that records a failure would be told of it for ever.
        return
    token = _is_emitting.set(True)
    try:
        healer.on_event(event)
    except Exception as error:  # noqa: BLE001  # The user's own code, which must not change a call.
        log.warning(
            "The `on_event` hook raised %s, and was passed over: %s", type(error).__name__, redact(text_of(error))
        )
    finally:
        _is_emitting.reset(token)
