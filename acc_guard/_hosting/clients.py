"""Tasks for a server, which never sees where a user's turn begins. Time stands in for that."""

from collections import deque
from weakref import WeakKeyDictionary

from acc_guard import _clock
from acc_guard._core import Core
from acc_guard._healing.outcome import Ending
from acc_guard._healing.task import TaskState
from acc_guard._hosting import calls
from acc_guard._hosting.target import HostedCall
from acc_guard._records.codec import digest

_RECENT_CALLS = 20
_failed_at: WeakKeyDictionary[TaskState, float] = WeakKeyDictionary()


async def serve(core: Core, instance: str, client: str, target: HostedCall) -> Ending:
    """One call in its client's task. One client's failure must not refuse another's call.

    The name of the ``client`` is that of its conversation, and outlives this ``instance`` of the server.
    """
    task, limits = core.tasks.get(digest(instance, client)), core.settings.mcp
    target.thread, target.hold_seconds, task.seconds = client, limits.hold_seconds, limits.task_seconds
    if task.journal is None:
        # After a restart, a look-up may come before this process has heard of the write that it is about.
        task.journal = deque(maxlen=_RECENT_CALLS)
    if task in _failed_at and _clock.current.monotonic() - _failed_at[task] >= limits.task_seconds:
        del _failed_at[task]
        task.renew()
    call = calls.opened(target, core, task)
    try:
        return await calls.ending_of(call)
    finally:
        if call.history.failures or task.met:
            _failed_at.setdefault(task, _clock.current.monotonic())
