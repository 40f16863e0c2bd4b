"""Holds the state of one guarded call, judges each of its runs, and keeps the record of them all."""

import time
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Literal

from acc_guard import _clock
from acc_guard._cached import cached_property
from acc_guard._failures import loose_rules
from acc_guard._failures.classify import classify_failure, classify_result, output_of
from acc_guard._failures.reach import is_unreadable
from acc_guard._failures.redact import redact
from acc_guard._failures.returned import carries_data, echoes_argument, is_file_content
from acc_guard._failures.stated_rules import RATE
from acc_guard._faults import fail_open, log
from acc_guard._healing import advice, effects, threads
from acc_guard._healing.drivers import Flow, Invoke, use_store
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import CHECK_FAILED, Step
from acc_guard._healing.target import CallResult, Outcome, RawFailure, Target, result_behind
from acc_guard._healing.task import UNKNOWN_TOOL, FailureStore, Frame, Healer, TaskState, new_id
from acc_guard._healing.tool import CallEffect, Tool, all_immutable, containers_in, effect_of_call, fingerprint
from acc_guard._healing.writes.attempt import WriteAttempt
from acc_guard._healing.writes.conversation import Past, conversation_names
from acc_guard._records.call import WriteRecord
from acc_guard._records.codec import scope_of_conversation
from acc_guard._records.episode import Attempt, CycleRecords, Episode, Sighting, Tally, episode_id
from acc_guard._records.failure import Failure, Reach
from acc_guard._records.pattern import NO_TOOL, Rule

if TYPE_CHECKING:
    from acc_guard._records.call import Event


@dataclass(frozen=True, kw_only=True, slots=True)
class FailedAttempt:
    """Represents a run that failed."""

    outcome: Outcome | None
    """What the run returned or raised. It is None when the mistake was foreseen, and nothing ran."""
    arguments: Arguments
    failure: Failure
    output: str
    inner: CallResult | None = None
    """The result of the guarded call inside this one, if the failure is that call's."""
    wrote: CallEffect | None = None
    is_turned_away: bool = False
    """Its arguments were refused before the tool's body started."""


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

    def judge(self, outcome: Outcome, frame: Frame | None, arguments: Arguments) -> FailedAttempt | None:
        """Note a run, and return how it failed, or None if it succeeded or an inner decorator has dealt with it."""
        if self.handed_over:
            return None
        raw = self.target.diagnose(outcome, arguments)
        if (
            raw
            and raw.is_inferred
            and (echoes_argument(raw.evidence, arguments) or is_file_content(self.tool.name, raw.evidence, arguments))
        ):
            raw = None
        failed = judge(raw, outcome, frame, self, arguments) if raw else None
        if failed:
            self.task.has_failed = True
            self.may_have_written = failed.failure.reach is Reach.UNKNOWN or failed.wrote is not None
        self.note_attempt(failed.failure if failed else None, frame)
        return failed

    def note_attempt(self, failure: Failure | None, frame: Frame | None) -> None:
        self.history.note_attempt(self.tool.name, failure)
        if self.healer.on_event:
            from acc_guard._healing import telemetry

            telemetry.report_run(self, failure, frame.started if frame else None)

    def warn_of(self, option: str, error: Exception) -> None:
        message = classify_failure(error, arguments=self.target.values_to_redact(self.target.arguments)).message
        log.warning("The `%s` function of `%s` raised, and was passed over: %s", option, self.tool.name, message)


def judge(
    raw: RawFailure, outcome: Outcome | None, frame: Frame | None, call: GuardedCall, arguments: Arguments
) -> FailedAttempt:
    """Classify a run that the layer has found to fail, and decide whether it may have taken effect."""
    tool, settings, private = call.tool, call.settings, call.target.values_to_redact(arguments)
    inner = _inner_result(raw, frame, tool)
    problems = tool.parameters.problems(arguments) if raw.invalid and tool.parameters else None
    output = ""
    if inner and inner.escalation and inner.escalation.failure:
        failure, output = inner.escalation.failure, inner.output
        # The code around the inner call may have had a timeout of its own.
        if failure.cause != CHECK_FAILED and classify_result(raw.evidence).reach is Reach.UNKNOWN:
            failure = replace(failure, reach=Reach.UNKNOWN)
    elif problems and tool.parameters:
        failure = advice.invalid_call(tool.name, problems, tool.parameters)
    elif raw.failure:
        failure = raw.failure
    else:
        rules, now = settings.failure_rules, _clock.current.now().timestamp()
        failure = classify_result(raw.evidence, tool=tool.name, arguments=private, rules=rules, now=now)
        output = output_of(raw.evidence, arguments=private)
    return FailedAttempt(
        outcome=outcome,
        arguments=arguments,
        failure=replace(failure, tool=_counted_under(failure, call), reach=_reach(raw, failure, call, arguments)),
        output="" if " ".join(output.split()) in " ".join(failure.message.split()) else output,
        inner=inner,
        is_turned_away=raw.invalid,
        wrote=frame.wrote if frame else None,
    )


def _counted_under(failure: Failure, call: GuardedCall) -> str:
    """Return the tool of the failure's pattern. Every scope sees it, so it is never a name that a model made up."""
    tool = call.tool
    if tool.parameters is not None or call.target.is_decorated:
        return tool.name
    if failure.cause == loose_rules.UNKNOWN_TOOL.cause:
        # A hook knows no schemas, and a shell's output may speak of some other tool.
        return tool.name if call.target.observes and tool.name not in failure.message else NO_TOOL
    return NO_TOOL if failure.cause in (UNKNOWN_TOOL, "cut_off_call") else tool.name


def _reach(raw: RawFailure, failure: Failure, call: GuardedCall, arguments: Arguments) -> Reach:
    """Return how far the whole call got. The error speaks of one request, and a call may make several."""
    if raw.invalid:
        return Reach.REJECTED
    call_effect = effect_of_call(call.tool, arguments, call.settings, failure.method)
    if failure.reach is not Reach.REJECTED and not call_effect.effect.repeatable:
        attempt = call.attempt or WriteAttempt(call, arguments)
        shows_writing = not call_effect.assumed or bool(attempt.outside)
        is_lost = failure.reach is Reach.UNKNOWN or (shows_writing and is_unreadable(raw.evidence))
        if attempt.call_effect.assumed and not attempt.outside and failure.cause == RATE.cause:
            # A model's client retries by itself, but its last 429 is no sign that a tool such as `ask_expert` writes.
            is_lost = False
        return Reach.UNKNOWN if is_lost and attempt.may_be_held(failure.method) else Reach.OTHER
    if effects.is_check(call.tool.name, arguments):
        return Reach.OTHER
    if failure.reach is Reach.REJECTED and (effects.has_several_steps(arguments) or carries_data(raw.evidence)):
        return Reach.OTHER
    return failure.reach


def _inner_result(raw: RawFailure, frame: Frame | None, tool: Tool) -> CallResult | None:
    """Return the result of a guarded call inside this run, if the run only passes that call's failure on."""
    if frame is None:
        return None
    inner = frame.inner
    if isinstance(raw.evidence, BaseException):
        # By the exception, since a call in a worker thread cannot see our frame.
        found = result_behind(raw.evidence, frame.started)
        # A parallel call of this very tool may have raised the same exception object.
        sibling = inner is None and found and found.escalation and found.escalation.tool == tool.name
        return None if sibling else found
    if inner is None or inner.escalation is None:
        return None
    # A result may have become text on its way out, so compare what it says.
    said = output_of(raw.evidence)
    passed_on = inner.outcome is not None and said == output_of(inner.outcome.error or inner.outcome.value)
    return inner if passed_on or inner.escalation.next_action in said else None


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
