"""Holds the state of one guarded call, and keeps the record of them all."""

import time
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Literal

from acc_guard._cached import cached_property
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.redact import redact
from acc_guard._faults import fail_open, log
from acc_guard._healing import telemetry, threads
from acc_guard._healing.drivers import Flow, Invoke, use_store
from acc_guard._healing.effects.command_lines import command_in
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.target import CallResult, Outcome, Target
from acc_guard._healing.task import FailureStore, Frame, Healer, TaskState, new_id
from acc_guard._healing.tool import CallEffect, Tool, all_immutable, containers_in, effect_of_call, fingerprint
from acc_guard._healing.writes.attempt import WriteAttempt
from acc_guard._healing.writes.conversation import Past, conversation_names
from acc_guard._records.call import WriteRecord
from acc_guard._records.codec import scope_of_conversation
from acc_guard._records.effect import Effect
from acc_guard._records.episode import Act, Attempt, CycleRecords, Episode, Sighting, Tally, episode_id
from acc_guard._records.failure import Failure
from acc_guard._records.pattern import Rule

if TYPE_CHECKING:
    from acc_guard._records.call import Event


@dataclass(slots=True)
class History:
    """Holds all that happened in one call, across layers. It becomes one episode."""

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
    """The rules that it was warned of. Each has a note, which tells of no change to the call."""
    would: Act | None = None
    """The act that the guard has left undone, because it only observes."""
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

    def as_episode(self, result: CallResult, agent: str, task: TaskState, tool: str, now: datetime) -> Episode:
        first = next(iter(self.failures.values()))
        tool = first.tool or tool
        if result.escalation:
            last = result.escalation.failure or first
            evidence, cause, lesson = last.message, last.cause, result.escalation.next_action
        else:
            evidence = f"Attempt {len(self.attempts)} returned {_shape(result)}."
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
            outcome="blocked" if result.escalation else "success",
            evidence=evidence,
            rule=f"When `{tool}` fails with {cause.replace('_', ' ')}: {lesson}",
        )


def _sentence(step: Step) -> str:
    return f"{step.detail[:1].upper()}{step.detail[1:]}."


def _shape(result: CallResult) -> str:
    """Describe a result without showing it, since no rule can tell that the answer of `get_password` is a secret."""
    value = result.outcome.value if result.outcome else None
    size = f" and length {len(value)}" if type(value) in (str, list, dict) and isinstance(value, Sized) else ""
    return f"a value of type {type(value).__name__}{size}"


class GuardedCall:
    """Holds the state of one call in its task, with the means to run the tool and to judge a run."""

    attempt: WriteAttempt | None = None
    """Its place in the ledger, from just before its claim until its end is recorded."""
    write: WriteRecord | None = None
    """The write that it has claimed last."""
    may_have_written = False
    """A run has started, and nothing shows that it had no effect."""
    feedback: Failure | None = None
    """The failing tests or findings with which it has ended. They are no mistake, and so are not in its history."""
    token: str | None = None
    """Its idempotency key, if it has no claim."""
    approved: str | None = None
    """A digest of the call as ``confirm`` has approved it, so that nobody is asked twice."""
    # Of earlier tries of the same write: those that `verify` was asked about, and those that no longer stop this call.
    verified = cleared = frozenset[str]()
    awaited = frozenset[str]()
    """The tries of other workers that it has waited for."""
    released_inside = frozenset[str]()
    """The ids of the held writes that an earlier try made, and that may run again with it."""

    def __init__(
        self, target: Target, healer: Healer, task: TaskState, parent: Frame | None, *, implicit: bool = False
    ) -> None:
        self.target = target
        self.tool = target.tool
        self.healer = healer
        self.rule_sources = [healer]
        """The guards whose rules it must keep: its own, and that of a middleware around it."""
        self.settings = healer.settings
        self.task = task
        self.parent = parent
        self.history = History(target.arguments, Step("call", "call the tool", target.arguments))
        self.outer: GuardedCall | None = None
        self.inner_call: GuardedCall | None = None
        """The tool's own decorator, once it has taken this call over."""
        self.result: CallResult | None = None
        self.last: Outcome | None = None
        """The latest run of the tool itself, which stands if the guard has a fault."""
        self.is_implicit = implicit
        self.began = time.monotonic()
        self._containers: str | None = None
        if self.is_in_conversation:
            threads.note_task(healer, task)

    @classmethod
    def inside(cls, around: Frame | None, target: Target, healer: Healer, run: TaskState | None) -> "GuardedCall":
        """Make a call in the host's ``run``, else in the enclosing frame's task, else in a task of its own."""
        implicit = run is None and (around is None or around.implicit)
        return cls(target, healer, run or (around.task if around else TaskState()), around, implicit=implicit)

    def take_over(self, outer: "GuardedCall") -> None:
        """Carry on the call that an outer layer opened, so that both make one episode."""
        outer.inner_call, self.outer = self, outer
        self.history, self.rule_sources = outer.history, [self.healer, *outer.rule_sources[1:]]

    @property
    def handed_over(self) -> CallResult | None:
        """Return the result of the tool's own decorator, if that has taken this call over and ended it."""
        return self.inner_call.result if self.inner_call else None

    @cached_property
    def key(self) -> str:
        """Return a hash by which the task recognises a repeat of this very call."""
        origin = self.target.origin
        owners = origin and (id(origin.function), id(origin.receiver))
        return fingerprint(self.task.salt + self.tool.name, owners, self.tool.essentials(self.target.arguments))

    def fingerprint_of(self, arguments: Arguments) -> str:
        return fingerprint(self.tool.essentials(self.target.as_written(arguments)))

    def remember_arguments(self) -> None:
        """Take the hashes of the arguments before the run, since a tool may change them in place."""
        arguments = self.target.arguments
        if not all_immutable(arguments):
            _ = self.key
            if not self.call_effect.effect.repeatable:
                self._containers = fingerprint(containers_in(arguments))

    def changed_its_arguments(self) -> bool:
        """Return whether the tool has changed its arguments. A second run could add the same recipient again."""
        return self._containers is not None and self._containers != fingerprint(containers_in(self.target.arguments))

    @cached_property
    def call_effect(self) -> CallEffect:
        return effect_of_call(self.tool, self.target.arguments, self.settings)

    @cached_property
    def command(self) -> str | None:
        """Return the text that it runs, if it is the call of a shell."""
        return command_in(self.tool.name, self.target.arguments)

    @property
    def is_protected(self) -> bool:
        """Return whether approval and the ledger may stop it. Observing leaves that to what a decorator demands."""
        return not self.settings.only_observes or self.tool.effect is Effect.DESTRUCTIVE or bool(self.tool.key)

    @property
    def is_in_conversation(self) -> bool:
        """Return False for plain code outside any task, where no later call counts as a repeat."""
        return not self.is_implicit or self.target.thread is not None

    @cached_property
    def scope(self) -> str:
        """Return whose data this call reads and writes. Plain code outside any task is the owner's."""
        if outer := self._caller_in_task():
            return outer.scope
        if not self.is_in_conversation:
            return threads.scope_outside(self.healer)
        if (self.outer or self).target.is_anonymous:
            return self.outer.scope if self.outer else scope_of_conversation(new_id())
        return self.task.scope_in(self.target.thread or (self.parent.thread if self.parent else None), self.settings)

    @cached_property
    def memory(self) -> FailureStore:
        return self.healer.memory.within(self.scope)

    @cached_property
    def past(self) -> Past:
        with fail_open("reading the conversation"):
            return self.target.past()
        return Past()

    @cached_property
    def offered(self) -> list[Tool]:
        with fail_open("listing the agent's tools"):
            return list(self.target.offered())
        return []

    def conversation_names(self) -> list[str]:
        """Return the conversation's names, perhaps from the store. A nested call shares those of its caller."""
        if outer := self._caller_in_task():
            return outer.conversation_names()
        return conversation_names(
            self.healer.ledger, self.task, self.target.thread, lambda: self.past, by_calls=self.target.is_found_by_calls
        )

    def calls_since(self, write: WriteRecord) -> Iterator[tuple[Tool, Arguments, object]]:
        """Yield the conversation's later calls that succeeded, with their results: the host's, then this task's."""
        journal, offset = list(self.task.journal or ()), time.time() - time.monotonic()
        own = {entry[5] for entry in journal}
        origin = self.past.origin_of(write)
        for each in self.past.calls if origin else ():
            if origin and each.reply > origin.reply and each.is_answered and not (each.has_failed or each.id in own):
                known = (tool for tool in self.offered if tool.name == each.tool)
                yield next(known, Tool(name=each.tool)), each.arguments, each.result
        siblings = {each.id for each in self.past.calls if origin and each.reply == origin.reply}
        siblings -= {each.id for each in self.past.calls if origin and each.reply > origin.reply and each.is_answered}
        for source, args, kwargs, result, state, id_, began in journal:
            if state == "ok" and began + offset >= write.since and id_ not in siblings:
                yield *source.named(args, kwargs), result

    def new_frame(self) -> Frame:
        frame = Frame(self.healer, self.task, self.parent, self.tool.name)
        frame.call, frame.call_id, frame.implicit = self, self.target.call_id, self.is_implicit
        if self.target.expects_inner_call:
            frame.opened = self
        return frame

    def run(self, step: Step, arguments: Arguments) -> Flow[tuple[Outcome, Frame]]:
        self.history.step, self.inner_call = step, None
        frame = self.new_frame()
        frame.retrying = step.action != "call"
        self.may_have_written = True
        if step.fallback:
            fall_back = partial(self.target.run_fallback, step.fallback, arguments)
            return (yield Invoke(fall_back, frame, may_block=True)), frame
        try:
            outcome: Outcome = yield Invoke(partial(self.target.run, arguments), frame)
        finally:
            frame.ended = True
        self.last = outcome
        return outcome, frame

    def _caller_in_task(self) -> "GuardedCall | None":
        outer = next((frame.call for frame in self.enclosing_calls() if frame.call), None)
        return outer if outer and outer.task is self.task else None

    def mark_write(self, wrote: CallEffect) -> None:
        """Tell the enclosing calls of this write, which they would repeat if they ran again."""
        for frame in self.enclosing_calls():
            if frame.wrote is None or frame.wrote.assumed:
                frame.wrote = wrote

    def enclosing_calls(self) -> list[Frame]:
        """Return the runs of the other guarded calls that this one is part of."""
        around = self.parent.lineage() if self.parent else ()
        return [frame for frame in around if frame.tool and (self.outer is None or frame.opened is not self.outer)]

    def note_attempt(self, failure: Failure | None, frame: Frame | None) -> None:
        self.history.note_attempt(self.tool.name, failure)
        if self.healer.on_event:
            telemetry.report_run(self, failure, frame.started if frame else None)

    def warn_of(self, option: str, error: Exception) -> None:
        message = classify_failure(error, arguments=self.target.values_to_redact(self.target.arguments)).message
        log.warning("The `%s` function of `%s` raised, and was passed over: %s", option, self.tool.name, message)


def save_failures(
    healer: Healer,
    task: TaskState,
    scope: str,
    failures: Iterable[Failure],
    *,
    outcome: Literal["healed", "escalated", "refused"] | None = None,
    episode: Episode | None = None,
    tallies: Iterable[Tally] = (),
) -> Flow[None]:
    """Store failures, with their episode and the wins and losses of fixes. Healing stores them in no other way.

    A failure counts once in a task, and a refused repeat of it does not count.
    """
    sightings = tuple(
        Sighting(
            each, outcome != "refused" and task.meets_first(healer.store, each.tool or "", each.signature), outcome
        )
        for each in failures
    )
    report = CycleRecords(sightings, episode, tuple(tallies))
    yield from use_store("recording a failure", partial(healer.memory.within(scope).save, report))
