"""One guarded call in its task: the means to run it, to ask for approval and to use the store."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from acc_guard._failures.classify import classify
from acc_guard._faults import fail_open, log
from acc_guard._healing.commands import Flow, Io, Run
from acc_guard._healing.healer import Healer
from acc_guard._healing.history import History
from acc_guard._healing.identity import fingerprint, write_keys
from acc_guard._healing.outcome import Ending, Outcome
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.scope import Scope
from acc_guard._healing.target import Target
from acc_guard._healing.task import TaskState
from acc_guard._healing.tool import Stakes, stakes_of
from acc_guard._healing.trial import Trial, judge
from acc_guard._records.call import Call
from acc_guard._records.effect import Effect
from acc_guard._records.failure import Failure


class GuardedCall:
    def __init__(
        self, target: Target, healer: Healer, task: TaskState, parent: Scope | None, *, implicit: bool = False
    ) -> None:
        self.target = target
        self.tool = target.tool
        self.healer = healer
        self.settings = healer.settings
        self.task = task
        self.parent = parent
        self.history = History(target.arguments, Step("call", "call the tool", target.arguments))
        self.heir: GuardedCall | None = None
        """The tool's own decorator, once it has taken this call over."""
        self.ending: Ending | None = None
        self.last: Outcome | None = None
        """The latest run of the tool itself, which stands if the guard has a fault."""
        self._implicit = implicit

    def take_over(self, outer: "GuardedCall") -> None:
        """Carry on the call that an outer layer opened, so that both make one episode."""
        outer.heir = self
        self.history = outer.history

    @property
    def handed_over(self) -> Ending | None:
        return self.heir.ending if self.heir else None

    @cached_property
    def key(self) -> str:
        return fingerprint(self.tool.name, self.target.origin, self.tool.essentials(self.target.arguments))

    @cached_property
    def stakes(self) -> Stakes:
        return stakes_of(self.tool, self.target.arguments, self.settings)

    def write_keys(self, arguments: Arguments) -> frozenset[str]:
        return write_keys(self.tool.name, self.tool.essentials(arguments))

    def new_scope(self) -> Scope:
        scope = Scope(self.healer, self.task, self.parent)
        scope.tool, scope.call_id, scope.implicit = self.tool.name, self.target.call_id, self._implicit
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
        outcome: Outcome = yield Run(partial(self.target.run, arguments), scope, on_cancel=cancelled)
        self.last = outcome
        return outcome, scope

    def hold(self, arguments: Arguments, failure: Failure | None, *, assumed: bool = False) -> frozenset[str]:
        """Keep a write with an unknown outcome from being repeated, by a model or by an enclosing call."""
        keys = self.write_keys(self.target.arguments) | self.write_keys(arguments)
        self.task.troubled = True
        self.task.loops.hold(keys, failure, self.target.arguments)
        self.mark_write(Stakes(Effect.WRITE, assumed=assumed))
        return keys

    def mark_write(self, wrote: Stakes) -> None:
        """Running an enclosing call again would repeat this write."""
        for scope in self.parent.lineage() if self.parent else ():
            if scope.tool and (scope.wrote is None or scope.wrote.assumed):
                scope.wrote = wrote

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
        trial = judge(trouble, outcome, scope, self.tool, arguments, self.settings) if trouble else None
        if trial:
            self.task.troubled = True
        self.history.note_attempt(self.tool.name, trial.failure if trial else None)
        return trial

    def approves(self, name: str, arguments: Arguments) -> Flow[bool]:
        """Fails closed. An interrupt raised by ``confirm`` passes through, and pauses the run."""
        if self.tool.confirm is None:
            return False
        answer: Outcome = yield Run(
            partial(self.tool.confirm, Call(name, dict(arguments))), self.parent, may_block=True
        )
        if answer.error:
            self.warn_of("confirm", answer.error)
        log.debug("`%s`: approval %s", name, "given" if answer.value is True else "not given")
        # Only True approves: "no" and {"type": "reject"} are truthy too.
        return answer.value is True

    def warn_of(self, option: str, error: Exception) -> None:
        message = classify(error, arguments=self.target.arguments).message
        log.warning("The `%s` function of `%s` raised, and was passed over: %s", option, self.tool.name, message)

    def io(self, doing: str, function: Callable[[], Any]) -> Flow[Any]:
        def guarded() -> Any:
            with fail_open(doing):
                return function()

        return (yield Io(guarded))
