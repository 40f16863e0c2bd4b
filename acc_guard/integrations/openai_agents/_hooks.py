"""Following one run, beside the hooks and the input filter that its author has given."""

import inspect
from dataclasses import replace
from typing import Any

from agents import Agent, FunctionTool, ModelResponse, ModelSettings, RunConfig, RunContextWrapper, RunHooks
from agents.run_config import CallModelData, ModelInputData

from acc_guard._healing.drivers import off_loop
from acc_guard._healing.tool import stakes_of
from acc_guard._hosting.run import Run
from acc_guard._patterns.briefing import HEAD
from acc_guard._records.codec import digest
from acc_guard.integrations.openai_agents import _tools
from acc_guard.integrations.openai_agents._agents import make_guardable
from acc_guard.integrations.openai_agents._history import History

# These run unguarded, but may pause the run for approval too.
_ASKING = ("mcp_approval_request", "shell_call", "apply_patch_call", "custom_tool_call")


class Hooks(RunHooks[Any]):
    def __init__(
        self, run: Run, history: History, theirs: RunHooks[Any] | None, *, is_resumed: bool, is_streamed: bool
    ) -> None:
        self.run = run
        self.tools: dict[str, FunctionTool] = {}
        self._history, self._given_thread = history, run.thread
        self.previous_response: str | None = None
        """The end of a conversation that the provider keeps, and of which this run sees nothing."""
        self._theirs = theirs or RunHooks[Any]()
        self._is_heard, self._is_streamed = is_resumed, is_streamed
        self._model_settings: ModelSettings | None = None
        run.conversation = history.entries
        for name in dir(RunHooks):
            if name.startswith("on_") and name not in vars(Hooks):
                setattr(self, name, getattr(self._theirs, name))

    def config_from(self, given: RunConfig | dict[str, Any] | None) -> RunConfig:
        """A tool that does not exist would end the run, unless the model is told."""
        config = given if isinstance(given, RunConfig) else RunConfig(**(given or {}))
        theirs, self._model_settings = config.call_model_input_filter, config.model_settings

        async def with_briefing(data: CallModelData[Any]) -> ModelInputData:
            await self._follow(data.model_data.input)
            sent = theirs(data) if theirs else data.model_data
            sent = await sent if inspect.isawaitable(sent) else sent
            text, instructions = await self.run.briefing(self.tools), sent.instructions or ""
            if not text or HEAD in instructions:
                return sent
            return replace(sent, instructions=f"{instructions}\n\n{text}".lstrip("\n"))

        return replace(config, call_model_input_filter=with_briefing, tool_not_found_behavior="return_error_to_model")

    async def find_thread(self) -> None:
        if self.previous_response and not self.run.thread:
            mark = digest(self.previous_response, length=24)
            self.run.thread = await off_loop(self.run.core.ledger.conversation_of, [mark]) or self.previous_response

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        make_guardable(agent)
        await self._theirs.on_agent_start(context, agent)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        self._mark_if_cut_off(agent, response)
        self._history.add(response.output)
        names = (item.name for item in response.output if item.type == "function_call")
        called = [self.tools[name] for name in names if name in self.tools]
        may_pause = any(map(_may_pause, called)) or any(item.type in _ASKING for item in response.output)
        if may_pause or self.previous_response or self.run.task.holds or any(map(self._may_write, called)):
            await off_loop(self._leave_marks, response.response_id, may_pause)
        await self._theirs.on_llm_end(context, agent, response)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        if self._is_streamed:
            await self.run.review(output, may_send_back=False)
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
        return not stakes_of(_tools.as_offered(tool), {}, self.run.core.settings).effect.repeatable

    def _leave_marks(self, response_id: str | None, may_pause: bool) -> None:
        """A later run finds the conversation by the response that it goes on from, and the task by its paused call."""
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
        if not self._is_heard and len(items) > 1:
            await self.run.hear()
        self._is_heard = True


def _may_pause(tool: FunctionTool) -> bool:
    return bool(tool.needs_approval or getattr(tool, "_agent_instance", None))
