"""What a success shows: that a rule has held, or that an outage is over."""

from collections.abc import Callable
from functools import partial

from acc_guard import _clock
from acc_guard._faults import fail_open
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.commands import Flow, Io
from acc_guard._healing.healer import Healer
from acc_guard._healing.rules import broken_by
from acc_guard._healing.task import TaskState
from acc_guard._records.rule import Rule


def of_call(call: GuardedCall) -> Flow[None]:
    """A success that needed the guard's help shows nothing."""
    healer, tool = call.healer, call.tool.name
    if not call.history.failures and is_awaited(healer, tool):
        broken = partial(broken_by, call, healer.watch, call.history.step, call.target.arguments)
        yield from count(healer, call.task, tool, broken)


def is_awaited(healer: Healer, ground: str) -> bool:
    """False for nearly every call, which then does no I/O."""
    return ground in healer.watch.tools or _clock.current.monotonic() >= healer.watch.stale_at


def count(healer: Healer, task: TaskState, ground: str, broken: Callable[[], list[Rule]] = list) -> Flow[None]:
    """Once in a task. ``ground`` is the tool, the check or the whole run that has passed."""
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
