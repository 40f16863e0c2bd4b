"""Real LangChain agents, of which only the model is scripted."""

import asyncio
import functools
import itertools
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from pydantic import Field

from acc_guard import self_heal
from acc_guard.integrations.langchain import GuardCallbackHandler, GuardMiddleware

LAST_WORDS = "That is all."

_ids = itertools.count()


def call(tool_name, /, **arguments):
    return {"name": tool_name, "args": arguments}


class Model(BaseChatModel):
    """Says each step in turn, whatever it reads: a call, a list of calls, a message or an exception. Then it stops."""

    steps: Any
    prompts: list = Field(default_factory=list)

    def __init__(self, steps):
        super().__init__(steps=iter(steps))

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.prompts.append(messages)
        step = next(self.steps, LAST_WORDS)
        if isinstance(step, Exception):
            raise step
        if isinstance(step, dict | list):
            calls = [step] if isinstance(step, dict) else step
            step = AIMessage("", tool_calls=[{**each, "id": f"call-{next(_ids)}"} for each in calls])
        return ChatResult(generations=[ChatGeneration(message=AIMessage(step) if isinstance(step, str) else step)])


class Run:
    def __init__(self, result, model):
        self.result = result
        self.messages = result["messages"]
        self.model_calls = len(model.prompts)
        self.results = [message for message in self.messages if isinstance(message, ToolMessage)]
        self.statuses = [message.status for message in self.results]
        self.answer = self.messages[-1].text
        self.shown = "\n".join(message.text for message in self.results)

    @property
    def unanswered(self):
        asked = {each["id"] for message in self.messages for each in getattr(message, "tool_calls", ())}
        return asked - {message.tool_call_id for message in self.results}


class Setup:
    """One way to attach the guard: its layers joined by "+", and "async" to run the agent so."""

    def __init__(self, name, guard=None):
        self.layers = set(name.split("+"))
        self.guard = guard
        self.handler = GuardCallbackHandler(guard) if "callback" in self.layers else None

    def tool(self, function, **options):
        body = function
        if "async" in self.layers:
            body = as_coroutine(function)
        return tool(self_heal(body, guard=self.guard, **options) if "decorator" in self.layers else body)

    def agent(self, model, tools, before=(), **options):
        ours = [GuardMiddleware(self.guard)] if "middleware" in self.layers else []
        return create_agent(model, tools, middleware=[*before, *ours], **options)

    def invoke(self, agent, given="Do it.", **configurable):
        given = {"messages": [{"role": "user", "content": given}]} if isinstance(given, str) else given
        config = {"callbacks": [self.handler] if self.handler else [], "configurable": configurable}
        return asyncio.run(agent.ainvoke(given, config)) if "async" in self.layers else agent.invoke(given, config)

    def run(self, steps, *functions, **options):
        """Run one turn. Plain functions become tools, with ``options`` for their decorator."""
        model = Model(steps)
        tools = [each if hasattr(each, "invoke") else self.tool(each, **options) for each in functions]
        return Run(self.invoke(self.agent(model, tools)), model)


def as_coroutine(function):
    @functools.wraps(function)
    async def coroutine(*args, **kwargs):
        await asyncio.sleep(0)
        return function(*args, **kwargs)

    return coroutine


def both_ways(*names):
    return [*names, *(f"{name}+async" for name in names)]


EVERY_SETUP = both_ways("decorator", "decorator+callback", "middleware", "decorator+callback+middleware")
WITH_MIDDLEWARE = both_ways("middleware", "decorator+callback+middleware")
WITH_DECORATOR = both_ways("decorator", "decorator+callback", "decorator+callback+middleware")
