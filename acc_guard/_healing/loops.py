"""Which calls a task refuses, because nothing has changed since they failed."""

import threading
from collections import Counter, deque
from dataclasses import dataclass

from acc_guard._config.settings import Loops
from acc_guard._healing.tool import Stakes
from acc_guard._records.effect import Effect
from acc_guard._records.failure import Failure

UNKNOWN_TOOL = "no_such_tool"
"""The cause of a call to a tool that the agent does not have."""

_MAX_CYCLE = 5
_MAX_REMEMBERED = 10_000


@dataclass(frozen=True, slots=True)
class Bar:
    """Something that keeps a call from running."""

    failure: Failure
    next_action: str
    hint: str | None = None
    until: float | None = None
    closed: bool = False
    waits: bool = False
    """The guard has not retried the call, so its repeat waits until then and runs."""
    origin: object = None
    """Kept alive, since the call's key holds its identity."""


class LoopWatch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.stopped: dict[str, Bar] = {}
        self.closed: dict[str, Bar] = {}
        self.streaks = Counter[tuple[str, str]]()
        self.refusals = Counter[str]()
        self._counted_in: dict[object, object] = {}
        self.seen_writes: set[str] = set()
        self._recent: deque[object] = deque(maxlen=200)
        self._stalled = False

    def bar(self, tool: str, call: str, now: float) -> Bar | None:
        bar = self.closed.get(tool) or self.stopped.get(call)
        return bar if bar and (bar.until is None or now < bar.until) else None

    def refused(self, tool: str, batch: object) -> int:
        with self._lock:
            self.refusals[tool] += self._is_new_reply(tool, batch)
            return self.refusals[tool]

    def failed(self, tool: str, call: str | None, bar: Bar, batch: object, settings: Loops) -> bool:
        """Note an escalation, and say whether it closed the tool. ``call`` is None when its repeat needs no bar."""
        # Invented names all differ, so they share one streak.
        streak = ("", "") if bar.failure.cause == UNKNOWN_TOOL else (tool, bar.failure.signature)
        with self._lock:
            if call is not None:
                if len(self.stopped) >= _MAX_REMEMBERED:
                    del self.stopped[next(iter(self.stopped))]
                self.stopped[call] = bar
            self._recent.clear()
            self.streaks[streak] += self._is_new_reply(streak, batch)
            if self.streaks[streak] < settings.close_after:
                return False
            self.closed[tool] = Bar(bar.failure, bar.next_action, closed=True)
            return True

    def succeeded(self, tool: str, call: str, stakes: Stakes) -> None:
        with self._lock:
            self.stopped.clear()
            del self.refusals[tool]
            # A tool that is only assumed to write makes nothing new by repeating itself.
            wrote = stakes.effect is not Effect.READ and not (stakes.assumed and call in self.seen_writes)
            if stakes.assumed and len(self.seen_writes) < _MAX_REMEMBERED:
                self.seen_writes.add(call)
            for streak in [streak for streak in self.streaks if wrote or streak[0] in (tool, "")]:
                del self.streaks[streak]

    def starts_stall(self, call_and_result: object, settings: Loops) -> bool:
        """True once for each stall. One call that is merely made twice is none."""
        with self._lock:
            is_new = call_and_result not in self._recent
            self._recent.append(call_and_result)
            if is_new:
                self._stalled = False
                return False
            recent = list(self._recent)
            was_stalled = self._stalled
            self._stalled = any(
                _repeats(recent, length, max(length * settings.stall_cycles, 3)) for length in range(1, _MAX_CYCLE + 1)
            )
            return self._stalled and not was_stalled

    def _is_new_reply(self, counter: object, batch: object) -> bool:
        """The calls of one model reply count once: it had seen none of their errors."""
        is_new = batch is None or self._counted_in.get(counter) != batch
        self._counted_in[counter] = batch
        return is_new


def _repeats(items: list[object], length: int, span: int) -> bool:
    return len(items) >= span and items[-span:-length] == items[length - span :]
