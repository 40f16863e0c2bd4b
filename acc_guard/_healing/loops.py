"""Keeps the calls that a task refuses, because they have failed and nothing has changed since."""

import re
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from acc_guard._config.settings import Loops
from acc_guard._healing import progress
from acc_guard._healing.tool import CallEffect
from acc_guard._records.effect import Effect
from acc_guard._records.failure import Category, Failure

UNKNOWN_TOOL = "no_such_tool"
"""The cause of a call to a tool that the agent does not have."""

# One document may be forbidden and the next one open, while these causes hold for every call of a service.
_OF_ONE_TARGET = ("permission_denied", "not_found", "too_large", "context_overflow")
_OF_ANY_TARGET = ("invalid_arguments", "missing_argument", "unparsable_call", "cut_off_call", "check_failed")
_MAX_REMEMBERED = 10_000


@dataclass(frozen=True, slots=True)
class Refusal:
    """Says why a later call will be refused, or made to wait."""

    failure: Failure
    next_action: str
    hint: str | None = None
    until: float | None = None
    closed: bool = False
    waits: bool = False
    """The guard has not retried the call, so its repeat waits for ``until`` and then runs."""
    origin: object = None
    """The function and instance, which are kept alive because the call's key contains their addresses."""


class LoopWatch:
    """Notices an agent that repeats a failed call, keeps failing with one tool, or cycles without progress."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.stopped: dict[str, Refusal] = {}
        self.closed: dict[str, Refusal] = {}
        self.streaks = Counter[tuple[str, str]]()
        self.refusals = Counter[str]()
        self._counted_in: dict[object, object] = {}
        self.seen_writes: set[str] = set()
        self._seen: deque[progress.Seen] = deque(maxlen=progress.WINDOW)

    def refusal_of(self, tool: str, call: str, now: float) -> Refusal | None:
        refusal = self.closed.get(tool) or self.stopped.get(call)
        return refusal if refusal and (refusal.until is None or now < refusal.until) else None

    def refused(self, tool: str, batch: object) -> int:
        """Count a refusal, and return how many the tool has had since it last succeeded."""
        with self._lock:
            self.refusals[tool] += self._is_new_reply(tool, batch)
            return self.refusals[tool]

    def failed(
        self, tool: str, call: str | None, target: str | None, refusal: Refusal, batch: object, settings: Loops
    ) -> bool:
        """Note an escalation, and return whether it closes the tool.

        ``call`` is None if the call may be repeated, and ``target`` if no number of such failures may close the tool.
        """
        # Invented names all differ, so they share one streak.
        streak = ("", "") if refusal.failure.cause == UNKNOWN_TOOL else (tool, f"{refusal.failure.signature}{target}")
        with self._lock:
            if call is not None:
                if len(self.stopped) >= _MAX_REMEMBERED:
                    del self.stopped[next(iter(self.stopped))]
                self.stopped[call] = refusal
            if target is None:
                return False
            if len(self.streaks) >= _MAX_REMEMBERED:
                self.streaks.clear()
            self.streaks[streak] += self._is_new_reply(streak, batch)
            if self.streaks[streak] < settings.close_after:
                return False
            self.closed[tool] = Refusal(refusal.failure, refusal.next_action, closed=True)
            return True

    def succeeded(self, tool: str, call: str, call_effect: CallEffect) -> None:
        with self._lock:
            self.stopped.clear()
            del self.refusals[tool]
            # A tool that is only assumed to write makes nothing new by repeating itself.
            wrote = call_effect.effect is not Effect.READ and not (call_effect.assumed and call in self.seen_writes)
            if call_effect.assumed and len(self.seen_writes) < _MAX_REMEMBERED:
                self.seen_writes.add(call)
            for streak in [streak for streak in self.streaks if wrote or streak[0] in (tool, "")]:
                del self.streaks[streak]

    def stage_after(
        self, call: progress.Seen, describe: Callable[[], progress.Described], settings: Loops
    ) -> progress.Stage:
        """Note a call with its result, and return the stage that a loop reaches with it."""
        with self._lock:
            call = progress.judged(call, self._seen, describe)
            first, last = settings.stall_cycles, settings.max_cycles
            stage = progress.stage_of(call, self._seen, first=first, last=last) if call.cycles else ""
            self._seen.append(call)
            return stage

    def _is_new_reply(self, counter: object, batch: object) -> bool:
        """Return whether a call counts. Those of one model reply count once, as it had seen none of their errors."""
        is_new = batch is None or self._counted_in.get(counter) != batch
        self._counted_in[counter] = batch
        return is_new


def target_of(failure: Failure, arguments: Mapping[str, object]) -> object:
    """Return what a failure is about. Ten orders that do not exist are ten answers, and a bad key is one failure."""
    texts = (value[:300] for value in arguments.values() if isinstance(value, str))
    is_of_target = failure.category in (Category.SYNTAX_OR_ARGS, Category.UNKNOWN) and not failure.transient
    if failure.cause in _OF_ANY_TARGET or not (is_of_target or failure.cause in _OF_ONE_TARGET):
        return [found[1] for text in texts if (found := re.match(r"https?://([^/?#]+)", text))]
    return {name: value for name, value in arguments.items() if re.search(progress.NAMES_A_TARGET, name)} or arguments
