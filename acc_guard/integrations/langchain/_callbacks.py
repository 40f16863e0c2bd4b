"""Defines the callback handler, which watches any runnable.

It records failures and can end a loop, but runs nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from acc_guard._checks.done.contract import Contract
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.returned import is_failure
from acc_guard._faults import fail_open, log
from acc_guard._guard import langchain_runs
from acc_guard._guard.check_done import check_done
from acc_guard._guard.default import check_guard, core_for
from acc_guard._guard.guard import Guard
from acc_guard._guard.langchain_messages import replace_reply
from acc_guard._guard.scopes import Scope, checked_option, named_by
from acc_guard._healing import advice, task
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import drive_without_blocking
from acc_guard._healing.finish import record_failure
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.target import Outcome, RawFailure, Target
from acc_guard._healing.task import Frame, TaskState
from acc_guard._healing.tool import Tool
from acc_guard._records.call import Escalation, attach
from acc_guard._records.codec import ANONYMOUS
from acc_guard._records.errors import Blocked, ConfigError
from acc_guard._records.failure import Failure
from acc_guard._records.verdict import Verdict
from acc_guard.integrations.langchain import _answers


class _WatchedTarget(Target):
    """Represents a tool call as a callback sees it: a name, the inputs, and how it ended."""

    observes = True
    expects_inner_call = True

    def __init__(self, name: str, arguments: Arguments, call_id: str | None, thread: str | None) -> None:
        self.tool = Tool(name=name)
        self.arguments = dict(arguments)
        self.host_name, self.call_id, self.thread = name, call_id, thread

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        if outcome.error is not None:
            return RawFailure(outcome.error)
        result = outcome.value
        if getattr(result, "type", None) == "tool":
            if result.status == "error":
                return RawFailure(result.content)
            result = result.content
        return RawFailure(result, is_inferred=True) if is_failure(result) else None

    def content(self, value: Any) -> object:
        return value.content if getattr(value, "type", None) == "tool" else value


_MAX_KEPT = 1000


@dataclass(slots=True)
class _Root:
    """Represents one outermost run."""

    task: TaskState = field(default_factory=TaskState)
    stuck: Escalation | None = None
    """It is set while the latest tool results call for the end of the run."""
    turn: TaskState | None = None
    """This is the task of the run's latest tool call."""
    paused: bool = False
    thread: str | None = None


@dataclass(slots=True)
class _Run:
    root: _Root
    around: Frame | None
    name: str = ""
    frame: Frame | None = None
    """Only a tool's run has a frame, which holds its open call."""
    ends_with: Escalation | None = None
    outermost: bool = False


class GuardCallbackHandler(BaseCallbackHandler, langchain_runs.Watcher):
    """Watches the tools and models of a run. A callback cannot retry, so pair it with ``@self_heal``.

    On any runnable it gives decorated tools their task, records tool and model failures, learns from
    corrections, and ends a run that loops.

    Args:
        guard: Default: the current task's, else the default one.
        scope: Whose data a run reads and writes: a name, or a function of the ``RunnableConfig``.
            Default: the current task's, else the setting ``scope``, else the conversation itself.
        on_loop: When a model keeps repeating a blocked call: ``"end"`` replaces its next reply with a blocked
            answer, ``"raise"`` raises ``Blocked``, and ``"warn"`` only logs.
        on_false_done: For a final answer that the evidence does not back: ``"warn"``, or ``"raise"`` CheckFailed.

    Attributes:
        verdict: On the latest run's final answer. None while a run is going on or paused.
        failures: The latest 1,000 failures, oldest first.
        escalations: The latest 1,000 escalations and refusals, oldest first.
    """

    # Inline, since a thread hop for each event costs a third of an async step. Sync, since an async
    # handler's exception does not stop a sync run.
    run_inline = True
    raise_error = True

    def __init__(
        self,
        guard: Guard | None = None,
        *,
        scope: Scope = None,
        on_loop: Literal["end", "raise", "warn"] = "end",
        on_false_done: Literal["warn", "raise"] = "warn",
    ) -> None:
        if on_false_done not in ("warn", "raise"):
            raise ConfigError(f'on_false_done must be "warn" or "raise", not {on_false_done!r}')
        if on_loop not in ("end", "raise", "warn"):
            raise ConfigError(f'on_loop must be "end", "raise" or "warn", not {on_loop!r}')
        self._guard, self._scope = check_guard(guard), checked_option(scope)
        core_for(self._guard, None)  # A broken configuration should stop the program now, not a run later.
        self._on_loop, self._on_false_done = on_loop, on_false_done
        self.verdict: Verdict | None = None
        self._runs: dict[object, _Run] = {}
        self.failures: list[Failure] = []
        self.escalations: list[Escalation] = []

    def frame_of(self, run_id: object) -> Frame | None:
        run = self._runs.get(run_id)
        if run is None or run.frame is not None:
            return run.frame if run else None
        return Frame(core_for(self._guard, run.around), self._task_of(run), run.around)

    def note_failures(self, failures: Sequence[Failure], escalation: Escalation | None) -> None:
        self.failures += failures
        self.escalations += [escalation] if escalation else []
        del self.failures[:-_MAX_KEPT], self.escalations[:-_MAX_KEPT]

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        self._begin(run_id, parent_run_id)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        run = self._runs.pop(run_id, None)
        if run is not None and run.outermost and not run.root.paused:
            self._check_answer(run, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if (run := self._runs.pop(run_id, None)) is not None:
            run.root.paused |= type(error).__name__ == "GraphInterrupt"

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **_: Any) -> None:
        self._runs.pop(run_id, None)

    on_retriever_start = on_chain_start  # type: ignore[assignment]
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
                run.frame = around  # The middleware has opened this call.
                return
            config, arguments = (
                langchain_runs.current_config() or {},
                {"input": input_str} if inputs is None else inputs,
            )
            target = _WatchedTarget(serialized["name"], arguments, call_id, langchain_runs.thread_of(config))
            target.batch, target.listeners = langchain_runs.batch_of(config), [self]
            run.root.thread = target.thread
            run.frame = GuardedCall(target, core_for(self._guard, around), self._task_of(run), around).new_frame()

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
            core = core_for(self._guard, run.around)
            failure = classify_failure(error, tool=f"model:{run.name}".rstrip(":"), rules=core.settings.failure_rules)
            self.note_failures([failure], None)
            task_state, thread = self._task_of(run), langchain_runs.thread_of(langchain_runs.current_config() or {})
            drive_without_blocking(
                record_failure(failure, core, task_state, task_state.scope_in(thread, core.settings))
            )

    def _begin(self, run_id: UUID, parent_run_id: UUID | None) -> _Run:
        parent = self._runs.get(parent_run_id)
        run = self._runs[run_id] = _Run(parent.root if parent else _Root(), task.around())
        if parent_run_id is None:
            run.outermost, self.verdict = True, None
        return run

    def _task_of(self, run: _Run) -> TaskState:
        config = langchain_runs.current_config() or {}
        core = core_for(self._guard, run.around)
        scope = run.root.task.scope = run.root.task.scope or self._scope_in(config)
        task_state = (
            langchain_runs.task_for(core, run.around, config, langchain_runs.messages_of(config), None, scope)
            or run.root.task
        )
        task_state.started = min(task_state.started, run.root.task.started)
        task_state.keep_journal()
        run.root.turn = task_state
        return task_state

    def _scope_in(self, config: langchain_runs.Config) -> str | None:
        """Return the run's scope. A callback cannot stop the run, so if the function fails, it is the conversation."""
        try:
            return named_by(self._scope, config)
        except Exception as error:  # noqa: BLE001  # The user's own code.
            log.error("The scope function raised, so this run has no scope: %s", classify_failure(error).message)
            return ANONYMOUS

    def _check_answer(self, run: _Run, outputs: Any) -> None:
        state = _answers.final_state(outputs)
        if state is None:
            return
        verdict = state.get(_answers.VERDICT_KEY)
        if not isinstance(verdict, Verdict):  # Otherwise the middleware has checked it, and has warned.
            explicit = run.around is not None and not run.around.implicit
            task_state = run.root.turn or (run.around.task if run.around and explicit else run.root.task)
            transcript = partial(_answers.transcript_of, state, run.root.thread)
            verdict = check_done(
                core_for(self._guard, run.around), _answers.answer_in(state), Contract(), task_state, transcript
            )
            if not explicit:
                task_state.journal = None  # The task is over, and its results may be large.
            if not verdict.ok:
                log.warning("The answer is unverified. %s", verdict)
        self.verdict = verdict
        if self._on_false_done == "raise" and not core_for(self._guard, run.around).settings.only_observes:
            verdict.raise_if_failed()

    def _finish_tool(self, run_id: UUID, outcome: Outcome | None) -> None:
        run = self._runs.pop(run_id, None)
        if run is None or run.frame is None or run.frame is run.around or outcome is None:
            return
        call = run.frame.opened
        assert call is not None
        with fail_open("watching a tool end"):
            call_result = drive_without_blocking(heal(call, (outcome, run.frame)))
            if call_result.ends_run:
                run.root.stuck = call_result.escalation
