"""Recorded agent runs, played through the middleware: which calls would the ledger of writes have stopped?"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from acc_guard import Blocked, Event, Guard
from acc_guard.integrations.langchain import GuardMiddleware
from acc_guard.testing import Sandbox, sandbox
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_Json = dict[str, Any]
_SETS = ("trajectories", "claude_code", "swebench")
# A recording cannot say what a retry or a fix would have returned.
_CONFIG = {"recovery": {"max_retries": 0}, "learning": {"enabled": False}}
_SECONDS_A_CALL = 5
_ANY_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": True}
_KINDS = ("good, held", "good, answered", "failing, held or answered", "failing, starts a hold", "good, starts a hold")


@dataclass(frozen=True)
class _Finding:
    kind: str
    run: str
    call: ToolCall
    result: str


def run(options: Options) -> Iterator[Table]:
    if options.trajectories is None:
        return
    rows: list[list[object]] = []
    findings: list[_Finding] = []
    for name in _SETS:
        runs = read_rows(options.trajectories.with_name(f"{name}.jsonl"))[: 3 if options.quick else None]
        found: list[_Finding] = []
        claimed = 0
        with sandbox() as box:
            for recorded in runs:
                player = _Player(box, recorded)
                found += player.play()
                claimed += player.claimed
        answers = (each for recorded in runs for each in recorded["messages"] if each["role"] == "tool")
        failed = Counter(each["is_error"] for each in answers if not each.get("declined"))
        kinds = Counter(each.kind for each in found)
        rows.append(
            [
                f"`{name}`",
                len(runs),
                f"{failed[False]:,}",
                f"{failed[True]:,}",
                f"{claimed:,}",
                *map(kinds.__getitem__, _KINDS),
            ]
        )
        findings += found
    yield Table("The ledger on recorded runs", ["", "runs", "good calls", "failing calls", "claimed", *_KINDS], rows)
    yield Table(
        "Those calls, to be read",
        ["", "run", "call id", "call", "recorded result"],
        [
            [each.kind, each.run, each.call["id"], _cell(each.call["name"], each.call["args"]), _cell("", each.result)]
            for each in sorted(findings, key=lambda each: _KINDS.index(each.kind))
        ],
    )


class _Player:
    """One run, as one conversation. The guard always sees the history as it was recorded, whatever it has done."""

    def __init__(self, box: Sandbox, recorded: _Json) -> None:
        self._clock, self._recorded = box.clock, recorded
        self.claimed = 0
        self._events: list[Event] = []
        self._guard = Guard(box.store, workspace=box.store.parent, config=_CONFIG, on_event=self._events.append)
        self._middleware = GuardMiddleware(self._guard)
        self._tools = {
            tool["function"]["name"]: _tool(tool["function"]["name"], tool["function"].get("parameters"))
            for tool in recorded["tools"]
        }

    def play(self) -> Iterator[_Finding]:
        history: list[BaseMessage] = []
        asked: dict[str, tuple[ToolCall, int]] = {}
        for number, message in enumerate(self._recorded["messages"]):
            id_, text = f"{self._recorded['id']}/{number}", message["content"] or ""
            if message["role"] == "user":
                history.append(HumanMessage(text, id=id_))
            elif message["role"] == "assistant":
                calls = [_call(each) for each in message.get("tool_calls") or ()]
                history.append(AIMessage(text, tool_calls=calls, id=id_))
                asked |= {call["id"] or "": (call, len(history)) for call in calls}
            elif message["role"] == "tool":
                call, step = asked[message["tool_call_id"]]
                status = "error" if message["is_error"] else "success"
                result = ToolMessage(text, name=call["name"], tool_call_id=call["id"], status=status, id=id_)
                if not message.get("declined"):
                    self._clock.advance(_SECONDS_A_CALL)
                    for kind in self._kinds(self._request(call, history[:step]), result):
                        yield _Finding(kind, self._recorded["id"], call, text)
                history.append(result)

    def _kinds(self, request: ToolCallRequest, result: ToolMessage) -> Iterator[str]:
        is_good = result.status == "success"
        self._events.clear()
        stopped = self._stop(request, result)
        named = re.findall(r"\bw-[0-9a-f]{12}\b", stopped.text) if stopped else []
        if stopped and (named or stopped.status == "success"):
            held = [write.id for write in self._guard.writes(state="unknown") if write.id in named]
            yield "failing, held or answered" if not is_good else "good, held" if held else "good, answered"
            if held:
                # The call did run, so the ledger has to learn its result. Else one hold would stop all later copies.
                self._guard.settle(held[0], happened=False)
                self._stop(request, result)
        states = {event.outcome for event in self._events if event.step == "write"}
        self.claimed += "running" in states
        if "unknown" in states:
            yield "good, starts a hold" if is_good else "failing, starts a hold"

    def _stop(self, request: ToolCallRequest, result: ToolMessage) -> ToolMessage | None:
        """Return the guard's own answer if it does not let the call run."""
        runs = []

        def answer_as_recorded(request: ToolCallRequest) -> ToolMessage:
            runs.append(request)
            return result

        try:
            answer = self._middleware.wrap_tool_call(request, answer_as_recorded)
        except Blocked as refusal:
            answer = ToolMessage(str(refusal), tool_call_id=result.tool_call_id, status="error")
        return answer if not runs and isinstance(answer, ToolMessage) else None

    def _request(self, call: ToolCall, history: list[BaseMessage]) -> ToolCallRequest:
        if call["name"] not in self._tools:
            self._tools[call["name"]] = _tool(call["name"], None)
        state = {"messages": history}
        runtime: Any = ToolRuntime(
            state=state,
            context=None,
            config={"configurable": {"thread_id": self._recorded["id"]}, "metadata": {"langgraph_step": len(history)}},
            stream_writer=lambda _: None,
            tool_call_id=call["id"],
            store=None,
            tools=list(self._tools.values()),
        )
        return ToolCallRequest(call, self._tools[call["name"]], state, runtime)


def _tool(name: str, schema: _Json | None) -> StructuredTool:
    """It has no body, so that nothing in a recording can be executed."""
    return StructuredTool(name=name, description="", args_schema=schema or _ANY_ARGUMENTS)


def _call(recorded: _Json) -> ToolCall:
    text = recorded["function"]["arguments"]
    try:
        arguments = dict(json.loads(text or "{}"))
    except (TypeError, ValueError):
        arguments = {"unparsed": text}
    return ToolCall(name=recorded["function"]["name"], args=arguments, id=recorded["id"], type="tool_call")


def _cell(name: str, value: object) -> str:
    return f"{name} {json.dumps(value)[:300]}".strip().replace("|", "\\|")
