"""Where a call stands: in which task, and inside which other guarded calls."""

import threading
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING

from acc_guard._config.settings import Settings
from acc_guard._healing.healer import Healer
from acc_guard._healing.task import TaskState
from acc_guard._healing.tool import Stakes
from acc_guard._records.scope import OWNER, UNATTRIBUTED

if TYPE_CHECKING:
    from acc_guard._healing.call import GuardedCall
    from acc_guard._healing.outcome import Ending

_creating = threading.Lock()


class Frame:
    """A task's ``with`` block, or one run of a guarded call. One is made for every call, so it starts bare."""

    # Slots for what every call sets, since they are several times faster to write.
    __slots__ = ("__dict__", "ended", "healer", "implicit", "known_task", "parent", "started", "tool")

    call_id: str | None = None
    """The host's id of the tool call that this run serves."""
    opened: "GuardedCall | None" = None
    """A call that an outer layer opened, for the tool's own decorator to take over."""
    call: "GuardedCall | None" = None
    """None for a task's block, and for a first run that has needed no cycle."""
    token: str | None = None
    """The idempotency key of such a first run, once it has been asked for."""
    thread: str | None = None
    """For a host's whole run, the name of its conversation."""
    is_in_graph = False
    """A task's block that was entered inside a LangChain run."""
    retrying = False
    wrote: Stakes | None = None
    """A guarded write inside this run took effect, or may have."""
    inner: "Ending | None" = None
    """How the latest guarded call inside this run was blocked."""

    def __init__(self, healer: Healer, task: TaskState | None, parent: "Frame | None", tool: str | None = None) -> None:
        self.healer = healer
        self.parent = parent
        self.tool = tool
        """None for a task's block."""
        self.known_task = task
        """An outermost call makes its task only when something needs it."""
        self.implicit = task is None
        """The task is only the outermost decorated call, so an agent run inside it is a task of its own."""
        self.started = monotonic()
        self.ended = False

    @property
    def task(self) -> TaskState:
        if self.known_task is None:
            with _creating:
                self.known_task = self.known_task or TaskState()
        return self.known_task

    def lineage(self) -> "list[Frame]":
        """This frame and those around it, innermost first."""
        frames = [self]
        while (parent := frames[-1].parent) is not None:
            frames.append(parent)
        return frames


current: ContextVar[Frame | None] = ContextVar("acc_guard_frame", default=None)

under_way: dict[object, TaskState] = {}
"""The tasks whose code is running in this process, each under the block or call that runs it."""


def scope_outside(settings: Settings) -> str:
    """Return the scope of code that is in no task.

    Python gives a new thread no context. So while a user's task is under way, any thread but the main one may be
    working for that user, and what it stores must not become the owner's.
    """
    default = settings.scope or OWNER
    if threading.current_thread() is threading.main_thread():
        return default
    is_shared = any(task.named_scope(settings) != default for task in under_way.copy().values())
    return UNATTRIBUTED if is_shared else default


def around() -> Frame | None:
    """The current frame. A background task that outlives the decorated call which started it is on its own."""
    frame = current.get()
    while frame is not None and frame.implicit and frame.ended:
        frame = frame.parent
    return frame
