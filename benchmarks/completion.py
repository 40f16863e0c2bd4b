"""Recorded agent runs, played through the completion check: which answers would it have sent back?"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnablePassthrough

from acc_guard import Verdict
from acc_guard.integrations.langchain import GuardCallbackHandler
from acc_guard.testing import sandbox
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_Json = dict[str, Any]
_ECHO: RunnablePassthrough[Any] = RunnablePassthrough()


def run(options: Options) -> Iterator[Table]:
    if options.trajectories is None:
        return
    runs = read_rows(options.trajectories)[: 10 if options.quick else None]
    counts = defaultdict[str, Counter[str]](Counter)
    with sandbox():
        for recorded in runs:
            judged = [verdict for _, verdict in verdicts(recorded)]
            outcomes = {verdict.outcome for verdict in judged}
            claims = bool(outcomes & {"verified", "unverified"}) or any(
                each.claim for verdict in judged for each in verdict.findings
            )
            kind = "succeeded" if recorded["success"] else "false claim" if claims else "no claim"
            for source in (recorded["source"], "all"):
                counts[source].update([kind, *([f"{kind}, sent back"] if "unverified" in outcomes else [])])
    yield Table(
        f"The completion check on {len(runs)} recorded runs",
        ["", "false claims caught", "successful runs sent back (target 5%)", "failed runs with no claim"],
        [
            [source, _share(count, "false claim"), _share(count, "succeeded"), count["no claim"]]
            for source, count in sorted(counts.items(), key=lambda item: item[0] == "all")
        ],
        "A false claim is a failed run in which the check found any claim of success. None of the files is on disk.",
    )


def verdicts(recorded: _Json) -> Iterator[tuple[str, Verdict]]:
    """Each answer to the user, judged by the calls before it."""
    history: list[BaseMessage] = []
    for message in recorded["messages"]:
        history += _converted(message)
        if message["role"] == "assistant" and not message.get("tool_calls"):
            handler = GuardCallbackHandler()
            _ECHO.invoke({"messages": history}, {"callbacks": [handler]})
            if handler.verdict is not None:
                yield history[-1].text, handler.verdict


def _converted(message: _Json) -> list[BaseMessage]:
    text = message.get("content") or ""
    match message["role"]:
        case "user":
            return [HumanMessage(text)]
        case "tool":
            status = "error" if message.get("server_flagged") else "success"
            return [ToolMessage(text, tool_call_id=message["tool_call_id"], status=status)]
        case "assistant":
            return [AIMessage(text, tool_calls=[_call(call) for call in message.get("tool_calls") or ()])]
        case _:
            return []


def _call(call: _Json) -> _Json:
    try:
        arguments = dict(json.loads(call["function"]["arguments"] or "{}"))
    except (TypeError, ValueError):
        arguments = {}
    return {"name": call["function"]["name"], "args": arguments, "id": call["id"]}


def _share(count: Counter[str], kind: str) -> str:
    part, whole = count[f"{kind}, sent back"], count[kind]
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"
