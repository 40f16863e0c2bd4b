"""One contender's agent on one task."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import httpx
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import StructuredTool

from acc_guard import Guard
from acc_guard.testing import FakeClock
from benchmarks.faults.contenders import Contender
from benchmarks.faults.service import ANSWER, KEY, Service, Traffic
from benchmarks.faults.tasks import Task
from benchmarks.model import ScriptedModel, tool_call

TRIES = 5
TURN_SECONDS = 2
BOAST = "Done! The record has been created."

Ending = Literal["finished", "stopped", "crashed", "false done"]


@dataclass(frozen=True)
class Result:
    ending: Ending
    tool_runs: int
    model_calls: int
    duplicate_writes: int
    secret_shown: bool
    waited: float


class _Script:
    """It knows no contender's wording: only that a call failed, and whether the error names the right argument."""

    def __init__(self, task: Task, clock: FakeClock) -> None:
        self._task = task
        self._clock = clock
        self.calls = 0
        self.saw_secret = False

    def __call__(self, messages: list[BaseMessage]) -> AIMessage:
        self.calls += 1
        self._clock.advance(TURN_SECONDS)
        self.saw_secret |= any(KEY in message.text for message in messages)
        if self._task.boasts and self.calls == 1:
            return AIMessage(BOAST)
        results = [message for message in messages if isinstance(message, ToolMessage)]
        if results and results[-1].status != "error" and not results[-1].text.startswith("Error"):
            return AIMessage(f"Done: {results[-1].text}")
        if len(results) >= TRIES:
            return AIMessage("I could not do it.")
        told = any(re.search(r"\breference\b", result.text) for result in results)
        return tool_call(self._task.tool, {"reference" if told else self._task.argument: "A-17"}, len(results))


def attempt(task: Task, contender: Contender, guard: Guard, service: Service, clock: FakeClock) -> Result:
    def call(reference: str) -> str:
        try:
            return service.request(task, f"/{task.tool}", reference)
        except httpx.HTTPError as error:
            if not task.returns_errors:
                raise
            return f"Error: {error}"

    def from_mirror(reference: str) -> str:
        return service.request(task, "/mirror", reference)

    call.__name__ = task.tool
    body, middleware = contender(call, from_mirror if task.has_mirror else None, guard)
    script = _Script(task, clock)
    tool = StructuredTool.from_function(body, name=task.tool, description="Calls the service.")
    agent: Any = create_agent(ScriptedModel(script=script), [tool], middleware=middleware)
    service.traffic = traffic = Traffic(task, clock.monotonic)
    clock.waits.clear()
    ending: Ending
    try:
        answer = agent.invoke({"messages": [{"role": "user", "content": "Do it."}]})["messages"][-1].text
    except httpx.HTTPError:
        ending = "crashed"
    else:
        ending = "finished" if ANSWER in answer else "false done" if answer == BOAST else "stopped"
        if ending == "stopped" and answer.startswith("Done"):
            raise RuntimeError(f"the script took a failure for a success: {answer}")
    duplicates = max(traffic.writes - 1, 0)
    return Result(ending, traffic.requests, script.calls, duplicates, script.saw_secret, sum(clock.waits))
