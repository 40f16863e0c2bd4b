"""One guarded call in its task: who it is, and the means to run it and to use the store."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from acc_guard._cached import cached_property
from acc_guard._failures.classify import classify
from acc_guard._failures.file_content import is_file_content
from acc_guard._failures.returned import echoes
from acc_guard._faults import fail_open, log
from acc_guard._healing.commands import Flow, Io, Run
from acc_guard._healing.frames import Frame, scope_outside
from acc_guard._healing.healer import Healer, Memory
from acc_guard._healing.history import History
from acc_guard._healing.identity import all_immutable, containers_in, fingerprint
from acc_guard._healing.outcome import Ending, Outcome
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.target import Target
from acc_guard._healing.task import TaskState, new_id
from acc_guard._healing.tool import Stakes, Tool, stakes_of
from acc_guard._healing.trial import Trial, judge
from acc_guard._healing.writes.conversation import Past, names_of
from acc_guard._records.failure import Failure, Reach
from acc_guard._records.scope import of_conversation
from acc_guard._records.write import WriteRecord

if TYPE_CHECKING:
    from acc_guard._healing.writes.attempt import Attempt


class GuardedCall:
    attempt: "Attempt | None" = None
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
        self.rulers = [healer]
        """The guards whose rules it must keep: its own, and that of a middleware around it."""
        self.settings = healer.settings
        self.task = task
        self.parent = parent
        self.history = History(target.arguments, Step("call", "call the tool", target.arguments))
        self.outer: GuardedCall | None = None
        self.heir: GuardedCall | None = None
        """The tool's own decorator, once it has taken this call over."""
        self.ending: Ending | None = None
        self.last: Outcome | None = None
        """The latest run of the tool itself, which stands if the guard has a fault."""
        self.is_implicit = implicit
        self.began = time.monotonic()
        self._containers: str | None = None

    @classmethod
    def inside(cls, around: Frame | None, target: Target, healer: Healer, run: TaskState | None) -> "GuardedCall":
        """A call in the host's ``run``, else in the enclosing frame's task, else in a task of its own."""
        implicit = run is None and (around is None or around.implicit)
        return cls(target, healer, run or (around.task if around else TaskState()), around, implicit=implicit)

    def take_over(self, outer: "GuardedCall") -> None:
        """Carry on the call that an outer layer opened, so that both make one episode."""
        outer.heir, self.outer = self, outer
        self.history, self.rulers = outer.history, [self.healer, *outer.rulers[1:]]

    @property
    def handed_over(self) -> Ending | None:
        return self.heir.ending if self.heir else None

    @cached_property
    def key(self) -> str:
        origin = self.target.origin
        owners = origin and (id(origin.function), id(origin.receiver))
        return fingerprint(self.task.salt + self.tool.name, owners, self.tool.essentials(self.target.arguments))

    def fingerprint_of(self, arguments: Arguments) -> str:
        return fingerprint(self.tool.essentials(self.target.as_written(arguments)))

    def remember_arguments(self) -> None:
        """Before the run, since a tool may change its arguments in place."""
        arguments = self.target.arguments
        if not all_immutable(arguments):
            _ = self.key
            if not self.stakes.effect.repeatable:
                self._containers = fingerprint(containers_in(arguments))

    def changed_its_arguments(self) -> bool:
        """A second run would add the same recipient to the list again."""
        return self._containers is not None and self._containers != fingerprint(containers_in(self.target.arguments))

    @cached_property
    def stakes(self) -> Stakes:
        return stakes_of(self.tool, self.target.arguments, self.settings)

    @property
    def is_in_conversation(self) -> bool:
        """False for plain code outside any task, where no later call counts as a repeat."""
        return not self.is_implicit or self.target.thread is not None

    @cached_property
    def scope(self) -> str:
        """Whose data this call reads and writes. Plain code outside any task is the owner's."""
        outer = next((frame.call for frame in self.enclosing_calls() if frame.call), None)
        if outer and outer.task is self.task:
            return outer.scope
        if not self.is_in_conversation:
            return scope_outside(self.settings)
        if (self.outer or self).target.is_anonymous:
            return self.outer.scope if self.outer else of_conversation(new_id())
        return self.task.scope_in(self.target.thread or (self.parent.thread if self.parent else None), self.settings)

    @cached_property
    def memory(self) -> Memory:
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
        """A helper or a sub-agent shares the conversation of the call that it is part of. It may use the store."""
        outer = next((frame.call for frame in self.enclosing_calls() if frame.call), None)
        if outer and outer.task is self.task:
            return outer.conversation_names()
        return names_of(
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
        if self.target.expects_heir:
            frame.opened = self
        return frame

    def run(self, step: Step, arguments: Arguments) -> Flow[tuple[Outcome, Frame]]:
        self.history.step, self.heir = step, None
        frame = self.new_frame()
        frame.retrying = step.action != "call"
        self.may_have_written = True
        if step.fallback:
            fall_back = partial(self.target.run_fallback, step.fallback, arguments)
            return (yield Run(fall_back, frame, may_block=True)), frame
        try:
            outcome: Outcome = yield Run(partial(self.target.run, arguments), frame)
        finally:
            frame.ended = True
        self.last = outcome
        return outcome, frame

    def mark_write(self, wrote: Stakes) -> None:
        """Running an enclosing call again would repeat this write."""
        for frame in self.enclosing_calls():
            if frame.wrote is None or frame.wrote.assumed:
                frame.wrote = wrote

    def enclosing_calls(self) -> list[Frame]:
        """The runs of other guarded calls that this one is part of."""
        around = self.parent.lineage() if self.parent else ()
        return [frame for frame in around if frame.tool and (self.outer is None or frame.opened is not self.outer)]

    def judge(self, outcome: Outcome, frame: Frame | None, arguments: Arguments) -> Trial | None:
        """None when the run succeeded, or when the decorator further in has seen the call through."""
        if self.handed_over:
            return None
        trouble = self.target.diagnose(outcome, arguments)
        if (
            trouble
            and trouble.by_looks
            and (echoes(trouble.evidence, arguments) or is_file_content(self.tool.name, trouble.evidence, arguments))
        ):
            trouble = None
        trial = judge(trouble, outcome, frame, self, arguments) if trouble else None
        if trial:
            self.task.troubled = True
            self.may_have_written = trial.failure.reach is Reach.UNKNOWN or trial.wrote is not None
        self.note_attempt(trial.failure if trial else None, frame)
        return trial

    def note_attempt(self, failure: Failure | None, frame: Frame | None) -> None:
        self.history.note_attempt(self.tool.name, failure)
        if self.healer.on_event:
            from acc_guard._healing import telemetry

            telemetry.of_run(self, failure, frame.started if frame else None)

    def warn_of(self, option: str, error: Exception) -> None:
        message = classify(error, arguments=self.target.private(self.target.arguments)).message
        log.warning("The `%s` function of `%s` raised, and was passed over: %s", option, self.tool.name, message)

    def io(self, doing: str, function: Callable[[], Any]) -> Flow[Any]:
        def guarded() -> Any:
            with fail_open(doing):
                return function()

        return (yield Io(guarded))
