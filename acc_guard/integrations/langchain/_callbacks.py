"""GuardCallbackHandler."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from acc_guard._errors import Blocked, ConfigError
from acc_guard._failures.classify import classify
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._faults import fail_open, log
from acc_guard._guard import Guard, check_guard, healer_for
from acc_guard._healing import advice, scope
from acc_guard._healing.background import drive_without_blocking
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.noticing import notice
from acc_guard._healing.outcome import Outcome
from acc_guard._healing.scope import Scope
from acc_guard._healing.task import TaskState
from acc_guard._langchain import runs
from acc_guard._langchain.ending import replace_reply
from acc_guard._records.escalation import Escalation, attach
from acc_guard._records.failure import Failure
from acc_guard.integrations.langchain._watched import WatchedTarget

MAX_KEPT = 1000


@dataclass(slots=True)
class _Root:
    """One outermost run."""

    task: TaskState = field(default_factory=TaskState)
    stuck: Escalation | None = None
    """Set while the latest tool results call for the end of the run."""


@dataclass(slots=True)
class _Run:
    root: _Root
    around: Scope | None
    name: str = ""
    scope: Scope | None = None
    """A tool run's own, with its open call."""
    ends_with: Escalation | None = None


class GuardCallbackHandler(BaseCallbackHandler, runs.Watcher):
    """A callback cannot retry: pair it with ``@self_heal``.

    On any runnable it gives decorated tools their task, records tool and model failures, learns from
    corrections, and ends a run that loops.

    Args:
        guard: Default: the current task's, else the default one.
        on_loop: When a model keeps repeating a blocked call: ``"end"`` replaces its next reply with a blocked
            answer, ``"raise"`` raises ``Blocked``, and ``"warn"`` only logs.

    Attributes:
        failures: The latest 1,000 failures, oldest first.
        escalations: The latest 1,000 escalations and refusals, oldest first.
    """

    # Inline, since a thread hop for each event costs a third of an async step. Sync, since an async
    # handler's exception does not stop a sync run.
    run_inline = True
    raise_error = True

    def __init__(self, guard: Guard | None = None, *, on_loop: Literal["end", "raise", "warn"] = "end") -> None:
        if on_loop not in ("end", "raise", "warn"):
            raise ConfigError(f'on_loop must be "end", "raise" or "warn", not {on_loop!r}')
        self._guard = check_guard(guard)
        healer_for(self._guard, None)  # A broken configuration should stop the program now, not a run later.
        self._on_loop = on_loop
        self._runs: dict[object, _Run] = {}
        self.failures: list[Failure] = []
        self.escalations: list[Escalation] = []

    def scope_of(self, run_id: object) -> Scope | None:
        run = self._runs.get(run_id)
        if run is None or run.scope is not None:
            return run.scope if run else None
        return Scope(healer_for(self._guard, run.around), self._task_of(run), run.around)

    def hear(self, failures: Sequence[Failure], escalation: Escalation | None) -> None:
        self.failures += failures
        self.escalations += [escalation] if escalation else []
        del self.failures[:-MAX_KEPT], self.escalations[:-MAX_KEPT]

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        self._begin(run_id, parent_run_id)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self._runs.pop(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._runs.pop(run_id, None)

    on_retriever_start = on_chain_start  # type: ignore[assignment]
    on_retriever_end = on_chain_end  # type: ignore[assignment]
    on_retriever_error = on_chain_error

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        inputs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        with fail_open("watching a tool start"):
            run = self._begin(run_id, parent_run_id)
            around, call_id = run.around, kwargs.get("tool_call_id")
            if around is not None and call_id is not None and around.call_id == call_id:
                run.scope = around  # The middleware has opened this call.
                return
            target = WatchedTarget(serialized["name"], {"input": input_str} if inputs is None else inputs, call_id)
            target.batch, target.listeners = runs.batch_of(runs.current_config() or {}), [self]
            run.scope = GuardedCall(target, healer_for(self._guard, around), self._task_of(run), around).new_scope()

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._finish_tool(run_id, Outcome(output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        failed = isinstance(error, Exception) and not is_control_flow(error)
        self._finish_tool(run_id, Outcome(error=error) if failed and isinstance(error, Exception) else None)

    def on_llm_start(
        self, serialized: Any, prompts: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        run = self._begin(run_id, parent_run_id)
        run.name = str((kwargs.get("metadata") or {}).get("ls_model_name") or (serialized or {}).get("name") or "")
        run.ends_with, run.root.stuck = run.root.stuck, None
        if run.ends_with and self._on_loop != "end":
            log.warning("The run is looping. %s", run.ends_with)
        if run.ends_with and self._on_loop == "raise":
            del self._runs[run_id]
            error = Blocked(advice.final_answer(run.ends_with))
            attach(error, run.ends_with, note=False)
            raise error

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        self.on_llm_start(serialized, messages, **kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        run = self._runs.pop(run_id, None)
        if run is None or run.ends_with is None or self._on_loop != "end":
            return
        with fail_open("ending a looping run"):
            replace_reply(response, run.ends_with)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        run = self._runs.pop(run_id, None)
        if run is None or not isinstance(error, Exception) or is_control_flow(error):
            return
        with fail_open("recording a model's failure"):
            healer = healer_for(self._guard, run.around)
            failure = classify(error, tool=f"model:{run.name}".rstrip(":"), rules=healer.settings.rules)
            self.hear([failure], None)
            drive_without_blocking(notice(failure, healer, self._task_of(run)))

    def _begin(self, run_id: UUID, parent_run_id: UUID | None) -> _Run:
        parent = self._runs.get(parent_run_id)
        run = self._runs[run_id] = _Run(parent.root if parent else _Root(), scope.around())
        return run

    def _task_of(self, run: _Run) -> TaskState:
        config = runs.current_config() or {}
        healer = healer_for(self._guard, run.around)
        return runs.task_for(healer, run.around, config, runs.messages_of(config)) or run.root.task

    def _finish_tool(self, run_id: UUID, outcome: Outcome | None) -> None:
        run = self._runs.pop(run_id, None)
        if run is None or run.scope is None or run.scope is run.around or outcome is None:
            return
        call = run.scope.opened
        assert call is not None
        with fail_open("watching a tool end"):
            ending = drive_without_blocking(heal(call, (outcome, run.scope)))
            if ending.ends_run:
                run.root.stuck = ending.escalation
