"""Tasks for a server, which never sees where a user's turn begins. Time stands in for that."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from acc_guard import _clock
from acc_guard._core import Core
from acc_guard._healing.outcome import Ending
from acc_guard._healing.task import TaskState
from acc_guard._hosting import calls
from acc_guard._hosting.target import HostedCall


@dataclass(slots=True)
class _Times:
    failed_at: float | None = None
    held_at: dict[str, float] = field(default_factory=dict)


_times: WeakKeyDictionary[TaskState, _Times] = WeakKeyDictionary()


async def serve(core: Core, client: str, target: HostedCall) -> Ending:
    """One call in its client's task. One client's failure must not refuse another's call."""
    task = core.tasks.get(client)
    times = _times.setdefault(task, _Times())
    _age(task, times, core)
    call = calls.opened(target, core, task)
    try:
        return await calls.ending_of(call)
    finally:
        now = _clock.current.monotonic()
        # A client that has given up waiting cancels, and need not say why.
        if target.in_flight and not call.stakes.effect.repeatable:
            call.hold(target.arguments, None)
        if times.failed_at is None and (call.history.failures or task.met):
            times.failed_at = now
        times.held_at = {key: times.held_at.get(key, now) for key in list(task.loops.holds)}


def _age(task: TaskState, times: _Times, core: Core) -> None:
    now, limits = _clock.current.monotonic(), core.settings.mcp
    if times.failed_at is not None and now - times.failed_at >= limits.task_seconds:
        times.failed_at = None
        task.renew()
    task.loops.lift({key for key, since in times.held_at.items() if now - since >= limits.hold_seconds})
