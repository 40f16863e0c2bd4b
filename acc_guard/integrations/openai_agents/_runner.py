"""Defines the runner that stands in for the SDK's, and translates its hooks onto a ``Run``."""

import asyncio
import inspect
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from agents import (
    Agent,
    FunctionTool,
    MaxTurnsExceeded,
    ModelResponse,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    TResponseInputItem,
)
from agents.items import InputItem, ToolApprovalItem, ToolCallOutputItem
from agents.run_config import DEFAULT_MAX_TURNS, CallModelData, ModelInputData

from acc_guard._guard.default import core_for
from acc_guard._guard.history import with_distinct_ids
from acc_guard._guard.run import Adapter, Run
from acc_guard._healing import task
from acc_guard._healing.drivers import off_loop
from acc_guard._healing.task import new_id
from acc_guard._healing.tool import effect_of_call
from acc_guard._memory.briefing import HEAD
from acc_guard._records.codec import Json, digest
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.entries import Entry
from acc_guard._transcripts.message_lists import entries_in
from acc_guard.integrations.openai_agents import _tools
from acc_guard.integrations.openai_agents._model import Requests
from acc_guard.integrations.openai_agents._streams import CheckedStream
from acc_guard.integrations.openai_agents._tools import make_guardable


class _History:
    """Holds all of a run's items.

    The model may be sent only a part: after a handoff, or if the provider keeps the rest.
    """

    def __init__(self, given: object) -> None:
        self._items: list[Json] = []
        if isinstance(given, RunState):
            # An approved call runs before the model is sent anything, and only this shows what has gone before it.
            opening = given._original_input
            self.add([{"role": "user", "content": opening}] if isinstance(opening, str) else opening)
            self.add(item.to_input_item() for item in given._generated_items if not isinstance(item, ToolApprovalItem))

    def add(self, items: Iterable[Any]) -> None:
        self._items += map(_fields_of, items)

    def follow(self, sent: list[Any]) -> None:
        """Add all of the model's first input, and of a later one only what comes after its last reply."""
        if not self._items:
            self.add(sent)
            return
        latest = {item.get("call_id"): item for item in self._items}
        for item in reversed(list(takewhile(_is_input, map(_fields_of, reversed(sent))))):
            is_answer = "call_id" in item and not _is_input(latest.get(item["call_id"], {}))
            if is_answer or item not in self._items:
                self._items.append(item)

    def entries(self) -> Iterator[Entry]:
        """Yield the conversation. A call's ``key`` is its reply's id, which the SDK keeps for Chat Completions."""
        replies: defaultdict[object, deque[str]] = defaultdict(deque)
        for item in self._items:
            if item.get("type") == "function_call":
                replies[item.get("call_id")].append(str((item.get("provider_data") or {}).get("response_id")))
        for entry in entries_in(self._items):
            known = replies[entry.call_id]
            yield replace(entry, key=known.popleft() if known else "") if entry.kind == "call" else entry

    def mark(self, thread: str | None) -> str:
        """Return a digest of the latest call, by which a run that has paused at it is known again."""
        calls = [entry for entry in with_distinct_ids(self.entries(), "") if entry.kind == "call"]
        return digest("paused", thread, [(each.call_id, repr(each.arguments)) for each in calls[-1:]], length=24)


def _fields_of(item: Any) -> Json:
    return item if isinstance(item, dict) else item.model_dump(exclude_unset=True)


def _is_input(item: Json) -> bool:
    return item.get("role") == "user" or str(item.get("type")).endswith("_output")


# These run unguarded, but may pause the run for approval too.
_ASKING = ("mcp_approval_request", "shell_call", "apply_patch_call", "custom_tool_call")


class Hooks(RunHooks[Any]):
    """Follows one run, beside the hooks and the input filter that its author has given."""

    def __init__(
        self, run: Run, history: _History, theirs: RunHooks[Any] | None, *, is_resumed: bool, is_streamed: bool
    ) -> None:
        self.run = run
        self.tools: dict[str, FunctionTool] = {}
        self._history, self._given_thread = history, run.thread
        self.previous_response: str | None = None
        """This response ends a conversation that the provider keeps, and of which this run sees nothing."""
        self._theirs = theirs or RunHooks[Any]()
        self._saw_the_prompt, self._is_streamed = is_resumed, is_streamed
        self._model_settings: ModelSettings | None = None
        self.requests: Requests | None = None
        run.conversation = history.entries
        for name in dir(RunHooks):
            if name.startswith("on_") and name not in vars(Hooks):
                setattr(self, name, getattr(self._theirs, name))

    def config_from(self, given: RunConfig | dict[str, Any] | None) -> RunConfig:
        """Return the config with the briefing added. The model is told of an unknown tool, which would end the run."""
        config = given if isinstance(given, RunConfig) else RunConfig(**(given or {}))
        theirs, self._model_settings = config.call_model_input_filter, config.model_settings

        async def with_briefing(data: CallModelData[Any]) -> ModelInputData:
            await self._follow(data.model_data.input)
            sent = theirs(data) if theirs else data.model_data
            sent = await sent if inspect.isawaitable(sent) else sent
            text, instructions = await self.run.abriefing(self.tools), sent.instructions or ""
            if self.requests:
                sent = replace(sent, input=await self.requests.prepared(data.agent, sent.input))
            if not text or HEAD in instructions:
                return sent
            return replace(sent, instructions=f"{instructions}\n\n{text}".lstrip("\n"))

        if self.requests:
            config = replace(config, model_settings=self.requests.settings_from(config.model_settings))
        config = replace(config, call_model_input_filter=with_briefing)
        return (
            config
            if self.run.core.settings.only_observes
            else replace(config, tool_not_found_behavior="return_error_to_model")
        )

    async def find_thread(self) -> None:
        if self.previous_response and not self.run.thread:
            mark = digest(self.previous_response, length=24)
            self.run.thread = await off_loop(self.run.core.ledger.conversation_of, [mark]) or self.previous_response

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        make_guardable(agent)
        await self._theirs.on_agent_start(context, agent)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        if self.requests:
            self.requests.worked()
        self._mark_if_cut_off(agent, response)
        self._history.add(response.output)
        names = (item.name for item in response.output if item.type == "function_call")
        called = [self.tools[name] for name in names if name in self.tools]
        may_pause = any(map(_may_pause, called)) or any(item.type in _ASKING for item in response.output)
        if may_pause or self.previous_response or self.run.task.holds or any(map(self._may_write, called)):
            await off_loop(self._leave_marks, response.response_id, may_pause)
        await self._theirs.on_llm_end(context, agent, response)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        if self._is_streamed and not self.run.keeps_answer_back:
            await self.run.areview(output, may_send_back=False)
        await self._theirs.on_agent_end(context, agent, output)

    def _mark_if_cut_off(self, agent: Agent[Any], response: ModelResponse) -> None:
        """Mark an empty last call in a reply that used all its tokens, since Chat Completions gives no status.

        Some providers send no text for a whole call without arguments, so that alone proves nothing.
        """
        last = response.output[-1] if response.output else None
        if last is None or last.type != "function_call" or last.status or last.arguments.strip():
            return
        if (tool := self.tools.get(last.name)) is None or not tool.params_json_schema.get("properties"):
            return
        limit = agent.model_settings.resolve(self._model_settings).max_tokens
        if limit and response.usage.output_tokens >= limit:
            last.status = "incomplete"

    def _may_write(self, tool: FunctionTool) -> bool:
        return not effect_of_call(_tools.as_offered(tool), {}, self.run.core.settings).effect.repeatable

    def _leave_marks(self, response_id: str | None, may_pause: bool) -> None:
        """Let a later run find the conversation by its previous response, and the task by its paused call."""
        run = self.run
        link, seconds = run.core.ledger.link, run.core.settings.writes.hours * 3600
        if response_id:
            link(digest(response_id, length=24), run.conversation_name(), seconds)
        if may_pause:
            link(self._history.mark(self._given_thread), run.id, seconds)

    async def _follow(self, items: list[Any]) -> None:
        if self.run.is_inside_a_call:
            return  # An agent that serves as a tool has inherited the filter.
        self._history.follow(items)
        if not self._saw_the_prompt:
            await self.run.arecord_correction()
        self._saw_the_prompt = True


def _may_pause(tool: FunctionTool) -> bool:
    return bool(tool.needs_approval or getattr(tool, "_agent_instance", None))


Input = str | list[TResponseInputItem] | RunState[Any]

_runs: WeakKeyDictionary[RunContextWrapper[Any], Run] = WeakKeyDictionary()
_thread = threading.local()


def verdict_of(result: RunResult | RunResultStreaming) -> Verdict | None:
    """Return the completion check's verdict on a run, or None for one that has paused or is still streaming."""
    run = _runs.get(result.context_wrapper)
    return run.verdict if run else None


class GuardedRunner(Adapter):
    """Stands in for the SDK's ``Runner``, and guards the tools and the final answer of every agent in a run.

    A ``scope`` function gets the ``RunContextWrapper``.
    """

    async def run(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        """Run an agent as ``Runner.run`` does. An answer that is sent back goes on in the same result."""
        with self._guarding(starting_agent, input, options, is_streamed=False) as hooks:
            result = await Runner.run(starting_agent, input, **options)
            result = await _reviewed(result, hooks.run, options)
        _runs[result.context_wrapper] = hooks.run
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        """Run an agent as :meth:`run` does. Raises RuntimeError if an event loop is running."""
        if asyncio._get_running_loop() is not None:
            raise RuntimeError("run_sync cannot be called while an event loop is running; await `run` instead")
        return _loop().run_until_complete(self.run(starting_agent, input, **options))

    def run_streamed(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResultStreaming:
        """Stream as ``Runner.run_streamed`` does. An answer can go back only with ``check_before_streaming``."""
        with self._guarding(starting_agent, input, options, is_streamed=True) as hooks:
            result, guarded = Runner.run_streamed(starting_agent, input, **options), copy_context()
        _runs[result.context_wrapper] = hooks.run

        async def go_on(first: RunResultStreaming, may_send_back: bool) -> Any:
            if (feedback := await _feedback_on(first, hooks.run, options, may_send_back=may_send_back)) is None:
                return None
            given, more = _sending_back(first, feedback, options)
            following = guarded.run(partial(Runner.run_streamed, first.last_agent, given, **more))
            _runs[following.context_wrapper] = hooks.run
            return following, partial(_joined, first, given[-1], following)

        return CheckedStream(result, hooks.run, go_on) if hooks.run.keeps_answer_back else result  # type: ignore[return-value]

    @contextmanager
    def _guarding(
        self, agent: Agent[Any], given: Input, options: dict[str, Any], *, is_streamed: bool
    ) -> Iterator[Hooks]:
        history, thread, is_resumed = _History(given), _thread_of(given, options), isinstance(given, RunState)
        ledger = core_for(self._options.guard, task.around()).ledger
        paused = ledger.conversation_of([history.mark(thread)]) if is_resumed else None
        context = options.get("context", getattr(given, "_context", None))
        context = context if isinstance(context, RunContextWrapper) else RunContextWrapper(context)
        run = Run.start(self._options, paused or new_id(), context, is_resumed=is_resumed)
        previous = _option("previous_response_id", given, options)
        run.thread, run.sees_earlier_turns = thread, not (previous or _option("conversation_id", given, options))
        hooks = Hooks(run, history, options.get("hooks"), is_resumed=is_resumed, is_streamed=is_streamed)
        hooks.previous_response = previous
        # Where the provider keeps the history, a retry policy would turn off the client's own retries.
        if run.sees_earlier_turns and not _option("auto_previous_response_id", given, options):
            hooks.requests = Requests(run)
        options.update(hooks=hooks, run_config=hooks.config_from(options.get("run_config")))
        _tools.make_guardable(agent)
        token = _tools.current.set(hooks)
        try:
            with run.entered():
                yield hooks
        finally:
            _tools.current.reset(token)


def _option(name: str, given: Input, options: dict[str, Any]) -> Any:
    """Return an option of the run, or else the one that a paused run's state remembers."""
    return options.get(name) or getattr(given, f"_{name}", None)


def _thread_of(given: Input, options: dict[str, Any]) -> str | None:
    if conversation := _option("conversation_id", given, options):
        return str(conversation)
    with suppress(AttributeError, ValueError):  # A session on the provider's side has no id until it is first used.
        return str(options.get("session").session_id)  # type: ignore[union-attr]
    return None


_Result = TypeVar("_Result", RunResult, RunResultStreaming)


async def _reviewed(result: RunResult, run: Run, options: dict[str, Any]) -> RunResult:
    may_send_back = True
    while feedback := await _feedback_on(result, run, options, may_send_back=may_send_back):
        given, more = _sending_back(result, feedback, options)
        try:
            result = _joined(result, given[-1], await Runner.run(result.last_agent, given, **more))
        except MaxTurnsExceeded:
            may_send_back = False
    return result


def _turns_left(result: _Result, options: dict[str, Any]) -> int | None:
    limit = options.get("max_turns", DEFAULT_MAX_TURNS)
    return None if limit is None else int(limit) - len(result.raw_responses)


async def _feedback_on(result: _Result, run: Run, options: dict[str, Any], *, may_send_back: bool) -> str | None:
    """Return what to tell the model if its answer goes back. Otherwise the answer gets its warning, if any."""
    if result.interruptions or (isinstance(result, RunResultStreaming) and result.final_output is None):
        return None  # The run has paused, or has been cancelled.
    # To send a tool's own result back would make the tool run again.
    is_tools = bool(result.new_items) and isinstance(result.new_items[-1], ToolCallOutputItem)
    left = _turns_left(result, options)
    may_send_back = may_send_back and not is_tools and (left is None or left > 0)
    if not (feedback := await run.areview("" if is_tools else result.final_output, may_send_back=may_send_back)):
        result.final_output = run.with_warning(result.final_output)
    return feedback


def _sending_back(
    first: _Result, feedback: str, options: dict[str, Any]
) -> tuple[list[TResponseInputItem], dict[str, Any]]:
    """Return the input and the options of the run that goes on with the feedback."""
    options = {**options, "max_turns": _turns_left(first, options), "context": first.context_wrapper}
    message: TResponseInputItem = {"role": "user", "content": feedback}
    is_chained = options.get("previous_response_id") or options.get("auto_previous_response_id")
    if is_chained:
        options["previous_response_id"] = first.last_response_id
    is_remembered = is_chained or options.get("session") is not None or options.get("conversation_id")
    history: list[TResponseInputItem] = [] if is_remembered else first.to_input_list(mode="normalized")
    agent, config = first.last_agent, options["run_config"]
    settings = agent.model_settings.resolve(config.model_settings)
    # The SDK drops a forced choice after the first call, and a new run would force that call again.
    if settings.tool_choice not in (None, "auto", "none"):
        free = (config.model_settings or ModelSettings()).resolve(ModelSettings(tool_choice="auto"))
        options["run_config"] = replace(config, model_settings=free)
    return [*history, message], options


def _joined(first: _Result, message: TResponseInputItem, result: _Result) -> _Result:
    result.raw_responses = [*first.raw_responses, *result.raw_responses]
    # A paused run's state is made from its own input and items.
    if not result.interruptions:
        result.input = first.input
        result.new_items = [*first.new_items, InputItem(first.last_agent, message), *result.new_items]
    return result


def _loop() -> asyncio.AbstractEventLoop:
    """Return this thread's event loop. It stays open, as the SDK's does, since a shared HTTP client is bound to it."""
    loop = getattr(_thread, "loop", None)
    if loop is None or loop.is_closed():
        loop = _thread.loop = asyncio.new_event_loop()
    return loop
