"""GuardedRunner."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from agents import (
    Agent,
    MaxTurnsExceeded,
    ModelSettings,
    RunContextWrapper,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    TResponseInputItem,
)
from agents.items import InputItem, ToolCallOutputItem
from agents.run_config import DEFAULT_MAX_TURNS

from acc_guard._guard import Guard, healer_for
from acc_guard._healing import frames
from acc_guard._healing.task import new_id
from acc_guard._hosting.options import Options
from acc_guard._hosting.run import Run
from acc_guard._records.verdict import Verdict
from acc_guard._scoping import Scope
from acc_guard.integrations.openai_agents import _agents
from acc_guard.integrations.openai_agents._history import History
from acc_guard.integrations.openai_agents._hooks import Hooks

Input = str | list[TResponseInputItem] | RunState[Any]

_runs: WeakKeyDictionary[RunContextWrapper[Any], Run] = WeakKeyDictionary()
_thread = threading.local()


def verdict_of(result: RunResult | RunResultStreaming) -> Verdict | None:
    """The completion check's verdict on a run. None for one that has paused or is still streaming."""
    run = _runs.get(result.context_wrapper)
    return run.verdict if run else None


class GuardedRunner:
    """Stands in for the SDK's ``Runner``, and guards the tools and the final answer of every agent in a run.

    Args:
        guard: Default: the current task's, else the default one.
        scope: Whose data a run reads and writes: a name, or a function of the ``RunContextWrapper``.
            Default: the current task's, else the setting ``scope``, else the conversation itself.
        expects: What must be true when a run ends, unless it ends with an honest "I could not".
        require_checklist: Whether the answer must hold a DONE_CHECKLIST block.
        check_done: Whether to check final answers at all.
        briefing: Whether to add the briefing for an agent's tools to its instructions.
        corrections: Whether to count a user's message that corrects the agent.
    """

    def __init__(
        self,
        guard: Guard | None = None,
        *,
        scope: Scope = None,
        expects: Any = (),
        require_checklist: bool = False,
        check_done: bool = True,
        briefing: bool = True,
        corrections: bool = True,
    ) -> None:
        self._options = Options.checked(guard, scope, expects, require_checklist, check_done, briefing, corrections)

    async def run(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        """Takes what ``Runner.run`` takes. An answer that is sent back goes on in the same result."""
        with self._guarding(starting_agent, input, options, is_streamed=False) as hooks:
            result = await Runner.run(starting_agent, input, **options)
            result = await _reviewed(result, hooks.run, options)
        _runs[result.context_wrapper] = hooks.run
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        """The same where no event loop is running."""
        if asyncio._get_running_loop() is not None:
            raise RuntimeError("run_sync cannot be called while an event loop is running; await `run` instead")
        return _loop().run_until_complete(self.run(starting_agent, input, **options))

    def run_streamed(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResultStreaming:
        """Takes what ``Runner.run_streamed`` takes. The answer is checked, but has been seen and cannot go back."""
        with self._guarding(starting_agent, input, options, is_streamed=True) as hooks:
            result = Runner.run_streamed(starting_agent, input, **options)
        _runs[result.context_wrapper] = hooks.run
        return result

    @contextmanager
    def _guarding(
        self, agent: Agent[Any], given: Input, options: dict[str, Any], *, is_streamed: bool
    ) -> Iterator[Hooks]:
        history, thread, is_resumed = History(given), _thread_of(given, options), isinstance(given, RunState)
        ledger = healer_for(self._options.guard, frames.around()).ledger
        paused = ledger.conversation_of([history.mark(thread)]) if is_resumed else None
        context = options.get("context", getattr(given, "_context", None))
        context = context if isinstance(context, RunContextWrapper) else RunContextWrapper(context)
        run = Run(self._options, paused or new_id(), context, is_resumed=is_resumed)
        previous = _option("previous_response_id", given, options)
        run.thread, run.sees_earlier_turns = thread, not (previous or _option("conversation_id", given, options))
        hooks = Hooks(run, history, options.get("hooks"), is_resumed=is_resumed, is_streamed=is_streamed)
        hooks.previous_response = previous
        options.update(hooks=hooks, run_config=hooks.config_from(options.get("run_config")))
        _agents.make_guardable(agent)
        token = _agents.current.set(hooks)
        try:
            with run.entered():
                yield hooks
        finally:
            _agents.current.reset(token)


def _option(name: str, given: Input, options: dict[str, Any]) -> Any:
    """A paused run's state remembers the options that it started with."""
    return options.get(name) or getattr(given, f"_{name}", None)


def _thread_of(given: Input, options: dict[str, Any]) -> str | None:
    if conversation := _option("conversation_id", given, options):
        return str(conversation)
    with suppress(AttributeError, ValueError):  # A session on the provider's side has no id until it is first used.
        return str(options.get("session").session_id)  # type: ignore[union-attr]
    return None


async def _reviewed(result: RunResult, run: Run, options: dict[str, Any]) -> RunResult:
    limit = options.get("max_turns", DEFAULT_MAX_TURNS)
    while not result.interruptions:
        left = None if limit is None else limit - len(result.raw_responses)
        # To send a tool's own result back would make the tool run again.
        is_tools = bool(result.new_items) and isinstance(result.new_items[-1], ToolCallOutputItem)
        answer = "" if is_tools else result.final_output
        if feedback := await run.review(answer, may_send_back=not is_tools and (left is None or left > 0)):
            try:
                result = await _sent_back(result, feedback, {**options, "max_turns": left})
                continue
            except MaxTurnsExceeded:
                await run.review(answer, may_send_back=False)
        result.final_output = run.marked(result.final_output)
        break
    return result


async def _sent_back(first: RunResult, feedback: str, options: dict[str, Any]) -> RunResult:
    message: TResponseInputItem = {"role": "user", "content": feedback}
    is_chained = options.get("previous_response_id") or options.get("auto_previous_response_id")
    if is_chained:
        options["previous_response_id"] = first.last_response_id
    is_remembered = is_chained or options.get("session") is not None or options.get("conversation_id")
    history = [] if is_remembered else first.to_input_list(mode="normalized")
    agent, config = first.last_agent, options["run_config"]
    settings = agent.model_settings.resolve(config.model_settings)
    # The SDK drops a forced choice after the first call, and a new run would force that call again.
    if settings.tool_choice not in (None, "auto", "none"):
        free = (config.model_settings or ModelSettings()).resolve(ModelSettings(tool_choice="auto"))
        options["run_config"] = replace(config, model_settings=free)
    result = await Runner.run(agent, [*history, message], **{**options, "context": first.context_wrapper})
    result.raw_responses = [*first.raw_responses, *result.raw_responses]
    # A paused run's state is made from its own input and items.
    if not result.interruptions:
        result.input = first.input
        result.new_items = [*first.new_items, InputItem(agent, message), *result.new_items]
    return result


def _loop() -> asyncio.AbstractEventLoop:
    """It stays open, as the SDK leaves its own: a shared HTTP client is bound to it."""
    loop = getattr(_thread, "loop", None)
    if loop is None or loop.is_closed():
        loop = _thread.loop = asyncio.new_event_loop()
    return loop
