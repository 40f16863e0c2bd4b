"""One user turn or job, with its one retry budget."""

import os
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Set
from typing import NamedTuple

from acc_guard._config.settings import Settings
from acc_guard._healing.budget import Budget
from acc_guard._healing.journal import Entry, new_journal
from acc_guard._healing.lessons import Lessons
from acc_guard._healing.loops import LoopWatch
from acc_guard._records.failure import Failure
from acc_guard._records.scope import ANONYMOUS, of_conversation
from acc_guard._records.write import WriteRecord

MAX_REMEMBERED_TASKS = 1000
_MAX_HOLDS = 200


class Hold(NamedTuple):
    """A task's own copy of a write with an unknown outcome, so that a read needs no store to be compared with it."""

    record: WriteRecord
    failure: Failure | None = None
    batch: object = None
    """The model reply that made the write. Its other calls are no look-ups of it."""
    arguments: object = None
    """Kept alive, since the record may know an object by its address."""


class TaskState:
    scope: str | None = None
    """The scope that the program or the host has named for it."""
    is_explicit = False
    """The program has opened it with ``guard.task``."""
    conversation: str | None = None
    """For a host that names no thread, the conversation that the calls in its history have led to."""
    seconds: float | None = None
    """For a host that sees no turns, how long one is taken to last."""

    def __init__(self, id_: str | None = None, objective: str = "") -> None:
        self.id = id_ or new_id()
        self.objective = objective
        self.troubled = False
        """Until something fails, a successful call has nothing to check and nothing to teach."""
        self.started = time.time()
        """By the clock that stamps files."""
        self.journal: deque[Entry] | None = None
        """Kept only where a completion check can follow."""
        self.contract: object = None
        """What the author expects of this task."""
        self.send_backs = 0
        self.salt = ""
        """For a task that is stored: a key that is not, so that no secret can be guessed from a call's fingerprint."""
        self.holds: dict[str, Hold] = {}
        self.tokens: dict[str, str] = {}
        """The idempotency keys of the calls that have no claim and have not succeeded yet."""
        self.results: deque[tuple[str, str, object]] = deque(maxlen=_MAX_HOLDS)
        """The try, form and value of each recent write whose result the ledger could not keep."""
        self.budget = Budget()
        self.loops = LoopWatch()
        self.lessons = Lessons()
        self.landmarks: deque[object] = deque(maxlen=50)
        """Recent things of the host's by which it can find this task again."""
        self.met: dict[tuple[str, str, str], object] = {}

    def named_scope(self, settings: Settings) -> str | None:
        scope = self.scope or settings.scope
        return None if scope == ANONYMOUS else scope

    def thread_scope(self, settings: Settings) -> str | None:
        """Return the scope within which the ledger tells its conversations apart."""
        return self.named_scope(settings)

    def scope_in(self, thread: str | None, settings: Settings) -> str:
        """Return whose data the task reads and writes. With no scope named, that is its conversation."""
        return self.named_scope(settings) or of_conversation(thread or self.id)

    def renew(self) -> None:
        """Start again, but for the held writes and what may still be learned."""
        self.loops, self.budget, self.met = LoopWatch(), Budget(), {}

    def hold(self, hold: Hold) -> None:
        self.troubled = True
        self.holds = dict([*list(self.holds.items())[-_MAX_HOLDS:], (hold.record.id, hold)])

    def keep_journal(self) -> None:
        if self.journal is None:
            self.journal = new_journal()

    def meets_first(self, store: str, tool: str, signature: str) -> bool:
        """True once for each pattern, also among threads: a failure counts once per task."""
        ticket = object()
        return self.met.setdefault((store, tool, signature), ticket) is ticket

    def has_met(self, store: str, tool: str, signature: str) -> bool:
        return (store, tool, signature) in self.met


class TaskRegistry:
    """The latest tasks by id, for hosts whose runs pause and resume."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: OrderedDict[tuple[str | None, str], TaskState] = OrderedDict()

    def get(self, id_: str, scope: str | None = None, prepare: Callable[[TaskState], None] | None = None) -> TaskState:
        """Two scopes never share a task, even under one id."""
        with self._lock:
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
        with self._lock:
            for key in [key for key, task in self._tasks.items() if task.scope_in(None, settings) == scope]:
                del self._tasks[key]

    def with_landmark(self, landmarks: Set[object]) -> str | None:
        with self._lock:
            tasks = reversed(self._tasks.values())
            return next((task.id for task in tasks if not landmarks.isdisjoint(list(task.landmarks))), None)


def new_id() -> str:
    return os.urandom(6).hex()
