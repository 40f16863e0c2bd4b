"""All that happened in one tool call, across layers, and its one episode."""

from collections.abc import Sized
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._healing.healer import Healer
from acc_guard._healing.outcome import Ending
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.task import TaskState
from acc_guard._records.episode import Attempt, Episode, episode_id
from acc_guard._records.failure import Failure
from acc_guard._records.report import Report, Sighting, Tally
from acc_guard._records.rule import Rule

if TYPE_CHECKING:
    from acc_guard._records.event import Event


@dataclass(slots=True)
class History:
    sent: Arguments
    """The arguments as the outermost layer saw them, which is how the model wrote them."""
    step: Step
    """The step that is running."""
    attempts: list[Attempt] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)
    """By signature, in the order met."""
    tallies: list[Tally] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warned: list[Rule] = field(default_factory=list)
    """Each has a note, which tells of no change to the call."""
    # These two are kept only for a guard that has a telemetry hook.
    id: str = ""
    events: "list[Event]" = field(default_factory=list)

    def note_attempt(self, tool: str, failure: Failure | None) -> None:
        step = self.step
        self.attempts.append(Attempt(step.action, step.detail, failure is None, failure.message if failure else ""))
        # A fallback's own error is in the episode, but it is no failure of the tool.
        if failure and not step.fallback:
            self.failures.setdefault(failure.signature, failure)
        if failure or self.failures:
            log.debug("`%s`: %s -> %s", tool, step.detail, failure.message if failure else "success")

    def report(self, ending: Ending, healer: Healer, task: TaskState, tool: str, now: datetime) -> Report:
        sightings = tuple(
            Sighting(
                failure,
                counts=task.meets_first(healer.store, failure.tool or tool, failure.signature),
                ending="escalated" if ending.escalation else "healed",
            )
            for failure in self.failures.values()
        )
        episode = self._episode(ending, healer.agent, task, tool, now) if self.failures else None
        return Report(sightings, episode, tuple(self.tallies))

    def _episode(self, ending: Ending, agent: str, task: TaskState, tool: str, now: datetime) -> Episode:
        first = next(iter(self.failures.values()))
        tool = first.tool or tool
        if ending.escalation:
            last = ending.escalation.failure or first
            evidence, cause, lesson = last.message, last.cause, ending.escalation.next_action
        else:
            evidence = f"Attempt {len(self.attempts)} returned {_shape(ending)}."
            cause, lesson = first.cause, "Wait, then retry." if self.step.action == "retry" else _sentence(self.step)
        return Episode(
            id=episode_id(now),
            at=now,
            agent=agent,
            task=redact(task.id),
            objective=task.objective,
            tool=tool,
            signature=first.signature,
            category=first.category,
            attempts=tuple(self.attempts),
            outcome="blocked" if ending.escalation else "success",
            evidence=evidence,
            rule=f"When `{tool}` fails with {cause.replace('_', ' ')}: {lesson}",
        )


def _sentence(step: Step) -> str:
    return f"{step.detail[:1].upper()}{step.detail[1:]}."


def _shape(ending: Ending) -> str:
    """Never the result itself: no rule can tell that the answer of `get_password` is a secret."""
    value = ending.outcome.value if ending.outcome else None
    size = f" and length {len(value)}" if type(value) in (str, list, dict) and isinstance(value, Sized) else ""
    return f"a value of type {type(value).__name__}{size}"
