"""Defines the state that the calls of one task share, and how a call finds its task.

A task is one user turn or job. It has one retry ``Budget``, a journal of calls for its completion check, and a
``LoopWatch``. A call finds it through the ``current`` frame, which also leads to the guard's ``Healer``.
"""

import os
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Container, Mapping, Sequence, Set
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from acc_guard._config.settings import Settings
from acc_guard._healing.learning import Lessons
from acc_guard._healing.loops import LoopWatch
from acc_guard._healing.tool import CallEffect, Tool
from acc_guard._records.call import Quotation, WriteRecord
from acc_guard._records.codec import ANONYMOUS, scope_of_conversation
from acc_guard._records.episode import CycleRecords
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import Rule

if TYPE_CHECKING:
    from acc_guard._healing.call import GuardedCall
    from acc_guard._healing.target import CallResult
    from acc_guard._healing.writes.ledger import Ledger
    from acc_guard._records.call import Event


# The retry budget.

_BudgetKey = tuple[str, str]
"""A tool and a signature."""


class Budget:
    """Counts a task's retries for each tool and signature, across layers and parallel calls.

    A running retry holds its place. A caller that finds no place free waits for those to end, since one success
    restores the whole budget.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spent = Counter[_BudgetKey]()
        self._in_flight = Counter[_BudgetKey]()
        self._waiters: list[Future[None]] = []

    def spent(self, key: _BudgetKey) -> int:
        return self._spent[key]

    def take(self, key: _BudgetKey, limit: int) -> Future[None] | None:
        """Take a place and return None, or return what to wait for before deciding again."""
        with self._lock:
            if self._spent[key] + self._in_flight[key] < limit:
                self._in_flight[key] += 1
                return None
            change = Future[None]()
            # A running future cannot be cancelled, so a waiter that gives up cannot break `release`.
            change.set_running_or_notify_cancel()
            if self._in_flight[key]:
                self._waiters.append(change)
            else:
                change.set_result(None)
            return change

    def release(self, key: _BudgetKey, *, worked: bool | None) -> None:
        """Give a place back. ``worked`` is None for a retry that was interrupted, which costs nothing."""
        with self._lock:
            self._in_flight[key] -= 1
            if worked:
                del self._spent[key]
            elif worked is not None:
                self._spent[key] += 1
            waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            waiter.set_result(None)

    def restore(self, key: _BudgetKey) -> None:
        with self._lock:
            del self._spent[key]


# The journal: a task's calls, kept as evidence for its completion check.

CallState = Literal["ok", "failed", "unknown", "repeat"]
"""How a call ended. A "repeat" was refused, and adds nothing to the failure that it repeats."""

MAX_CALLS = 2000


class Source(Protocol):
    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Tool, Mapping[str, Any]]:
        """Return the tool and its arguments by name. Only a check asks for them, so that a call pays nothing."""


JournalEntry = tuple[Source, tuple[Any, ...], Mapping[str, Any], object, CallState, str | None, float]
"""A call's source, positional and keyword arguments, result, state, id, and start by ``time.monotonic``.

It is a plain tuple, since it is made so often.
"""


# The task itself.

MAX_REMEMBERED_TASKS = 1000
_MAX_HOLDS = 200


class Hold(NamedTuple):
    """Copies a write with an unknown outcome into its task, so that a read needs no store to be compared with it."""

    record: WriteRecord
    failure: Failure | None = None
    batch: object = None
    """The model reply that made the write. Its other calls are no look-ups of it."""
    arguments: object = None
    """The call's arguments, which are kept alive because the record may know an object by its address."""


class TaskState:
    """Represents one user turn or job."""

    scope: str | None = None
    """The scope that the program or the host has named for it."""
    is_explicit = False
    """The program has opened it with ``guard.task``."""
    is_named = False
    """The program has also given it an id."""
    conversation: str | None = None
    """For a host that names no thread, the conversation that the calls in its history have led to."""
    seconds: float | None = None
    """For a host that sees no turns, how long one is taken to last."""

    def __init__(self, id_: str | None = None, objective: str = "") -> None:
        self.id = id_ or new_id()
        self.objective = objective
        self.has_failed = False
        """Whether anything has failed. Until then a successful call has nothing to check and nothing to teach."""
        self.started = time.time()
        """When the task began, by the clock that stamps files."""
        self.journal: deque[JournalEntry] | None = None
        """The task's calls, which are kept only where a completion check can follow."""
        self.contract: object = None
        """What the author expects of this task."""
        self.send_backs = 0
        self.salt = ""
        """A key that is never stored, so that no secret can be guessed from the fingerprints of a stored task."""
        self.holds: dict[str, Hold] = {}
        self.tokens: dict[str, str] = {}
        """The idempotency keys of the calls that have no claim and have not succeeded yet."""
        self.results: deque[tuple[str, str, object]] = deque(maxlen=_MAX_HOLDS)
        """The try, form and value of each recent write whose result the ledger could not keep."""
        self.budget = Budget()
        self.loops = LoopWatch()
        self.lessons = Lessons()
        self.host_marks: deque[object] = deque(maxlen=50)
        """Recent ids and objects of the host, by which it can find this task again."""
        self.met: dict[tuple[str, str, str], object] = {}
        self.unrepaired: set[str] = set()
        """The calls whose repair has been noted and left undone, because the guard only observes."""
        self.reminders: dict[str, Any] = {}
        """The instructions for which its briefing had no room, until a call has named them."""

    def named_scope(self, settings: Settings) -> str | None:
        scope = self.scope or settings.scope
        return None if scope == ANONYMOUS else scope

    def thread_scope(self, settings: Settings) -> str | None:
        """Return the scope within which the ledger tells its conversations apart."""
        return self.named_scope(settings)

    def scope_in(self, thread: str | None, settings: Settings) -> str:
        """Return whose data the task reads and writes. With no scope named, that is its conversation."""
        return self.named_scope(settings) or scope_of_conversation(thread or self.id)

    def renew(self) -> None:
        """Reset the budget and the loop counts, but keep the held writes and what may still be learned."""
        self.loops, self.budget, self.met = LoopWatch(), Budget(), {}

    def hold(self, hold: Hold) -> None:
        self.has_failed = True
        self.holds = dict([*list(self.holds.items())[-_MAX_HOLDS:], (hold.record.id, hold)])

    def keep_journal(self) -> None:
        if self.journal is None:
            self.journal = deque(maxlen=MAX_CALLS)

    def meets_first(self, store: str, tool: str, signature: str) -> bool:
        """Return True the first time that the task meets a pattern, also among threads, so that it counts once."""
        ticket = object()
        return self.met.setdefault((store, tool, signature), ticket) is ticket

    def has_met(self, store: str, tool: str, signature: str) -> bool:
        return (store, tool, signature) in self.met


_creating = threading.RLock()


def _renew_lock() -> None:
    """Make a new lock in a forked child, since the thread that held the old one does not exist there."""
    global _creating
    _creating = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class TaskRegistry:
    """Holds the latest tasks by id, for hosts whose runs pause and resume."""

    def __init__(self) -> None:
        self._tasks: OrderedDict[tuple[str | None, str], TaskState] = OrderedDict()

    def get(self, id_: str, scope: str | None = None, prepare: Callable[[TaskState], None] | None = None) -> TaskState:
        """Return the task with this id, and make it if need be. Two scopes never share a task, even under one id."""
        with _creating:
            task = self._tasks.get((scope, id_))
            if task is None:
                task = TaskState(id_)
                task.scope = scope
                if prepare:
                    prepare(task)
                self._tasks[scope, id_] = task
                if len(self._tasks) > MAX_REMEMBERED_TASKS:
                    self._tasks.popitem(last=False)
            self._tasks.move_to_end((scope, id_))
            return task

    def forget(self, scope: str, settings: Settings) -> None:
        """Drop the tasks of a scope, with the calls and errors that they remember."""
        with _creating:
            for key in [key for key, task in self._tasks.items() if task.scope_in(None, settings) == scope]:
                del self._tasks[key]

    def with_host_mark(self, host_marks: Set[object]) -> str | None:
        with _creating:
            tasks = reversed(self._tasks.values())
            return next((task.id for task in tasks if not host_marks.isdisjoint(list(task.host_marks))), None)


def new_id() -> str:
    return os.urandom(6).hex()


# What healing needs from a guard.


class FailureStore(Protocol):
    """Defines the stored fixes and failures. Each method but ``within`` and ``fixes_at_hand`` may do I/O."""

    def within(self, scope: str) -> "FailureStore":
        """Return the memory as one scope sees it."""

    def fixes(self, tool: str) -> Sequence[Fix]: ...

    def fixes_at_hand(self, tool: str) -> Sequence[Fix]:
        """Return the fixes that have been read before."""

    def has_pattern(self, tool: str, signature: str) -> bool: ...

    def save(self, report: CycleRecords) -> None: ...

    def lesson_for(self, failure: Failure) -> str | None: ...


class RuleCache(Protocol):
    """Defines a copy of the stored rules and outages.

    Only ``refresh``, ``passed``, ``worked`` and ``matched`` do I/O.
    """

    stale_at: float
    """When the copy must be refreshed, by the monotonic clock."""
    tools: Container[str]
    """The cache must see the calls of these tools. An empty container is falsy."""

    def refresh(self) -> None: ...

    def enforced_on(self, tool: str) -> Sequence[Rule]: ...

    def verified_by(self, tool: str) -> Sequence[Rule]: ...

    def is_down(self, tool: str) -> bool: ...

    def worked(self, tool: str) -> None: ...

    def should_store_warning(self, rule: Rule) -> bool: ...

    def passed(self, rule: Rule) -> None: ...

    def matched(self, rule: Rule, *, blocked: bool) -> None: ...


@dataclass(frozen=True)
class Healer:
    """Holds the settings and stores of one guard."""

    settings: Settings
    memory: FailureStore
    rule_cache: RuleCache
    recall: Callable[[Failure, str], Quotation | None]
    """Searches the workspace for an earlier fix that a reader of the given scope may see."""
    ledger: "Ledger"
    workspace: Path
    store: str
    agent: str
    on_event: "Callable[[Event], object] | None" = None
    tasks: TaskRegistry = field(default_factory=TaskRegistry)


# Where a call is: in which task, and inside which other guarded calls.


class Frame:
    """Represents a task's ``with`` block, or one run of a guarded call.

    Every call makes one, so it starts with few attributes.
    """

    # Slots for what every call sets, since they are several times faster to write.
    __slots__ = ("__dict__", "ended", "healer", "implicit", "known_task", "parent", "started", "tool")

    call_id: str | None = None
    """The host's id of the tool call that this run serves."""
    opened: "GuardedCall | None" = None
    """A call that an outer layer opened, for the tool's own decorator to take over."""
    call: "GuardedCall | None" = None
    """The call that is running. It is None for a task's block, and for a first run that has needed no cycle."""
    token: str | None = None
    """The idempotency key of such a first run, once it has been asked for."""
    thread: str | None = None
    """For a host's whole run, the name of its conversation."""
    is_in_graph = False
    """Whether this is a task's block that was entered inside a LangChain run."""
    retrying = False
    wrote: CallEffect | None = None
    """This is the effect of a guarded write inside this run that took effect, or may have."""
    inner: "CallResult | None" = None
    """The result of the latest guarded call inside this run that escalated."""

    def __init__(self, healer: Healer, task: TaskState | None, parent: "Frame | None", tool: str | None = None) -> None:
        self.healer = healer
        self.parent = parent
        self.tool = tool
        """The name of the running tool, or None for a task's block."""
        self.known_task = task
        """The task, if it exists yet. An outermost call makes its task only when something needs it."""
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
        """Return this frame and those around it, innermost first."""
        frames = [self]
        while (parent := frames[-1].parent) is not None:
            frames.append(parent)
        return frames


current: ContextVar[Frame | None] = ContextVar("acc_guard_frame", default=None)


def around() -> Frame | None:
    """Return the current frame. A background task that outlives the decorated call which started it is outside it."""
    frame = current.get()
    while frame is not None and frame.implicit and frame.ended:
        frame = frame.parent
    return frame
