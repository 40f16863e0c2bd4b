"""One guarded call in its task: who it is, and the means to run it and to use the store."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from acc_guard._failures.classify import classify
from acc_guard._failures.returned import echoes
from acc_guard._faults import fail_open, log
from acc_guard._healing.commands import Flow, Io, Run
from acc_guard._healing.healer import Healer
from acc_guard._healing.history import History
from acc_guard._healing.identity import all_immutable, containers_in, fingerprint, write_keys
from acc_guard._healing.outcome import Ending, Outcome
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.scope import Scope
from acc_guard._healing.target import Target
from acc_guard._healing.task import TaskState
from acc_guard._healing.tool import Stakes, stakes_of
from acc_guard._healing.trial import Trial, judge
from acc_guard._records.effect import Effect
from acc_guard._records.failure import Failure


class GuardedCall:
    def __init__(
        self, target: Target, healer: Healer, task: TaskState, parent: Scope | None, *, implicit: bool = False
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
        self.released = frozenset[str]()
        """The keys of the holds that ``confirm`` has let this call pass."""
        self._implicit = implicit
        self._handed_in: Arguments | None = None
        self._containers: str | None = None

    @classmethod
    def inside(cls, around: Scope | None, target: Target, healer: Healer, run: TaskState | None) -> "GuardedCall":
        """A call in the host's ``run``, else in the enclosing scope's task, else in a task of its own."""
        implicit = run is None and (around is None or around.implicit)
        return cls(target, healer, run or (around.task if around else TaskState()), around, implicit=implicit)

    def take_over(self, outer: "GuardedCall") -> None:
        """Carry on the call that an outer layer opened, so that both make one episode."""
        outer.heir, self.outer = self, outer
        self._handed_in = outer.history.step.arguments
        self.history, self.rulers = outer.history, [self.healer, *outer.rulers[1:]]

    @property
    def handed_over(self) -> Ending | None:
        return self.heir.ending if self.heir else None

    @cached_property
    def key(self) -> str:
        origin = self.target.origin
        owners = origin and (id(origin.function), id(origin.receiver))
        return fingerprint(self.task.salt + self.tool.name, owners, self.tool.essentials(self.target.arguments))

    @cached_property
    def own_keys(self) -> frozenset[str]:
        written = self._handed_in or self.target.as_written()
        return self._write_keys(self.target.arguments) | (self._write_keys(written) if written else frozenset())

    def remember_arguments(self) -> None:
        """Before the run, since a tool may change its arguments in place."""
        arguments = self.target.arguments
        if not all_immutable(arguments):
            _ = self.key
            if not self.stakes.effect.repeatable:
                _, self._containers = self.own_keys, fingerprint(containers_in(arguments))

    def changed_its_arguments(self) -> bool:
        """A second run would add the same recipient to the list again."""
        return self._containers is not None and self._containers != fingerprint(containers_in(self.target.arguments))

    @cached_property
    def stakes(self) -> Stakes:
        return stakes_of(self.tool, self.target.arguments, self.settings)

    def write_keys(self, arguments: Arguments) -> frozenset[str]:
        return self.own_keys if arguments is self.target.arguments else self._write_keys(arguments)

    def _write_keys(self, arguments: Arguments) -> frozenset[str]:
        tool, origin = self.tool, self.target.origin
        # An argument that the tool does not have is dropped, and so cannot make the write another one.
        unknown = tool.parameters.unknown(arguments) if tool.parameters else ()
        known = {name: value for name, value in tool.essentials(arguments).items() if name not in unknown}
        return write_keys(tool.name, self.task.salt + getattr(origin and origin.function, "__qualname__", ""), known)

    def new_scope(self) -> Scope:
        scope = Scope(self.healer, self.task, self.parent, self.tool.name)
        scope.call_id, scope.implicit = self.target.call_id, self._implicit
        if self.target.expects_heir:
            scope.opened = self
        return scope

    def run(self, step: Step, arguments: Arguments) -> Flow[tuple[Outcome, Scope]]:
        self.history.step, self.heir = step, None
        scope = self.new_scope()
        scope.retrying = step.action != "call"
        cancelled = partial(self.cancelled, arguments)
        if step.fallback:
            fall_back = partial(self.target.run_fallback, step.fallback, arguments)
            return (yield Run(fall_back, scope, may_block=True, on_cancel=cancelled)), scope
        try:
            outcome: Outcome = yield Run(partial(self.target.run, arguments), scope, on_cancel=cancelled)
        finally:
            scope.ended = True
        self.last = outcome
        return outcome, scope

    def hold(self, arguments: Arguments, failure: Failure | None, *, assumed: bool = False) -> frozenset[str]:
        """Keep a write with an unknown outcome from being repeated, by a model or by an enclosing call."""
        keys = self.own_keys | self.write_keys(arguments)
        self.task.troubled = True
        self.task.loops.hold(keys, failure, self.target.arguments)
        self.mark_write(Stakes(Effect.WRITE, assumed=assumed))
        return keys

    def mark_write(self, wrote: Stakes) -> None:
        """Running an enclosing call again would repeat this write."""
        for scope in self.enclosing_calls():
            if scope.wrote is None or scope.wrote.assumed:
                scope.wrote = wrote

    def enclosing_calls(self) -> list[Scope]:
        """The runs of other guarded calls that this one is part of."""
        around = self.parent.lineage() if self.parent else ()
        return [scope for scope in around if scope.tool and (self.outer is None or scope.opened is not self.outer)]

    def cancelled(self, arguments: Arguments) -> None:
        """``asyncio.timeout`` around a write leaves it as unknown as any other timeout. Nothing is counted."""
        with fail_open("holding a cancelled write"):
            if not (self.stakes.effect.repeatable or self.stakes.assumed or self.target.expects_heir):
                self.hold(arguments, None)

    def judge(self, outcome: Outcome, scope: Scope | None, arguments: Arguments) -> Trial | None:
        """None when the run succeeded, or when the decorator further in has seen the call through."""
        if self.handed_over:
            return None
        trouble = self.target.diagnose(outcome, arguments)
        if trouble and trouble.by_looks and echoes(trouble.evidence, arguments):
            trouble = None
        trial = judge(trouble, outcome, scope, self.target, arguments, self.settings) if trouble else None
        if trial:
            self.task.troubled = True
        self.note_attempt(trial.failure if trial else None, scope)
        return trial

    def note_attempt(self, failure: Failure | None, scope: Scope | None) -> None:
        self.history.note_attempt(self.tool.name, failure)
        if self.healer.on_event:
            from acc_guard._healing import telemetry

            telemetry.of_run(self, failure, scope.started if scope else None)

    def warn_of(self, option: str, error: Exception) -> None:
        message = classify(error, arguments=self.target.private(self.target.arguments)).message
        log.warning("The `%s` function of `%s` raised, and was passed over: %s", option, self.tool.name, message)

    def io(self, doing: str, function: Callable[[], Any]) -> Flow[Any]:
        def guarded() -> Any:
            with fail_open(doing):
                return function()

        return (yield Io(guarded))
