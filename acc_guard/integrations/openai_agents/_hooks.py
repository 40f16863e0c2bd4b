"""Following one run, beside the hooks and the input filter that its author has given."""

import inspect
from dataclasses import replace
from typing import Any

from agents import Agent, FunctionTool, ModelResponse, RunConfig, RunContextWrapper, RunHooks
from agents.run_config import CallModelData, ModelInputData

from acc_guard._healing.drivers import off_loop
from acc_guard._hosting.run import Run
from acc_guard._patterns.briefing import HEAD
from acc_guard._records.codec import digest
from acc_guard._transcripts.reading.formats.lists import entries_in
from acc_guard.integrations.openai_agents import _tools
from acc_guard.integrations.openai_agents._agents import make_guardable


class Hooks(RunHooks[Any]):
    def __init__(self, run: Run, theirs: RunHooks[Any] | None, *, is_resumed: bool, is_streamed: bool) -> None:
        self.run = run
        self.tools: dict[str, FunctionTool] = {}
        self.items: list[Any] = []
        """What the model was sent last, and the calls of its reply."""
        self.previous_response: str | None = None
        """The end of a conversation that the provider keeps, and of which this run sees nothing."""
        self._theirs = theirs or RunHooks[Any]()
        self._is_heard, self._is_streamed = is_resumed, is_streamed
        run.conversation = lambda: entries_in(self.items)
        run.tools = lambda: map(_tools.as_offered, self.tools.values())
        for name in dir(RunHooks):
            if name.startswith("on_") and name not in vars(Hooks):
                setattr(self, name, getattr(self._theirs, name))

    def config_from(self, given: RunConfig | dict[str, Any] | None) -> RunConfig:
        """A tool that does not exist would end the run, unless the model is told."""
        config = given if isinstance(given, RunConfig) else RunConfig(**(given or {}))
        theirs = config.call_model_input_filter

        async def with_briefing(data: CallModelData[Any]) -> ModelInputData:
            await self._follow(data.model_data.input)
            sent = theirs(data) if theirs else data.model_data
            sent = await sent if inspect.isawaitable(sent) else sent
            text, instructions = await self.run.briefing(self.tools), sent.instructions or ""
            if not text or HEAD in instructions:
                return sent
            return replace(sent, instructions=f"{instructions}\n\n{text}".lstrip("\n"))

        return replace(config, call_model_input_filter=with_briefing, tool_not_found_behavior="return_error_to_model")

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        make_guardable(agent)
        await self._theirs.on_agent_start(context, agent)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        # The run may pause for one of these, and resume with nothing else to be known by.
        calls = [item for item in response.output if item.type == "function_call"]
        self.run.task.landmarks.extend(item.call_id for item in calls)
        self.items += [item.model_dump() for item in calls]
        if response.response_id and (self.previous_response or self.run.task.holds):
            await off_loop(self._continue_in, response.response_id)
        await self._theirs.on_llm_end(context, agent, response)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        if self._is_streamed:
            await self.run.review(output, may_send_back=False)
        await self._theirs.on_agent_end(context, agent, output)

    def _continue_in(self, response_id: str) -> None:
        """A run that goes on from this response is in the same conversation."""
        run = self.run
        name, hours = run.thread or run.task.conversation or run.task.id, run.core.settings.writes.hours
        run.core.ledger.link(digest(response_id, length=24), name, hours * 3600)

    async def _follow(self, items: list[Any]) -> None:
        self.items = list(items)
        if self.previous_response and not self.run.thread:
            mark = digest(self.previous_response, length=24)
            self.run.thread = await off_loop(self.run.core.ledger.conversation_of, [mark]) or self.previous_response
        if not self._is_heard and len(items) > 1:
            await self.run.hear()
        self._is_heard = True
