"""Recorded agent runs, played through the real guard: which calls would it have refused?"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from acc_guard import Blocked, Guard, self_heal
from acc_guard.testing import sandbox
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_Json = dict[str, Any]
# A name, whether the labels say what failed, and the loop settings.
_VARIANTS: tuple[tuple[str, bool, _Json], ...] = (
    ("Defaults, failures as the guard detects them", False, {}),
    ("Defaults, failures as labelled", True, {}),
    ("`loops.close_after = 3`, failures as labelled", True, {"close_after": 3}),
)


def run(options: Options) -> Iterator[Table]:
    if options.trajectories is None:
        return
    runs = read_rows(options.trajectories)[: 10 if options.quick else None]
    rows = []
    for name, labelled, loops in _VARIANTS:
        calls = Counter[tuple[bool, bool]]()
        # A recording cannot say what a retry or a fix would have returned.
        with sandbox(config={"recovery": {"max_retries": 0}, "learning": {"enabled": False}, "loops": loops}) as box:
            for recorded in runs:
                calls.update(_replay(recorded, box.guard, labelled=labelled))
        shares = (f"{calls[bad, True]} of {calls[bad, True] + calls[bad, False]:,}" for bad in (True, False))
        rows.append([name, *shares])
    yield Table(f"Loop refusal on {len(runs)} recorded runs", ["", "failing calls spared", "good calls refused"], rows)


def _replay(recorded: _Json, guard: Guard, *, labelled: bool) -> Iterator[tuple[bool, bool]]:
    """For each call: whether it failed, and whether it is refused. Each user turn is a task."""
    turn, asked = 0, {}
    for message in recorded["messages"]:
        turn += message["role"] == "user"
        asked.update({call["id"]: call["function"] for call in message.get("tool_calls") or ()})
        if message["role"] == "tool":
            with guard.task(id=f"{recorded['id']}/{turn}"):
                refused = _is_refused(asked[message["tool_call_id"]], message, labelled=labelled)
            yield message["is_error"], refused


def _is_refused(call: _Json, answer: _Json, *, labelled: bool) -> bool:
    @self_heal(name=call["name"], failed=(lambda _: answer["is_error"]) if labelled else None)
    def tool(**arguments: Any) -> object:
        if answer.get("server_flagged"):
            return {"isError": True, "content": [{"type": "text", "text": answer["content"]}]}
        return answer["content"]

    try:
        arguments = dict(json.loads(call["arguments"] or "{}"))
    except (TypeError, ValueError):
        arguments = {"unparsed": call["arguments"]}
    try:
        tool(**arguments)
    except Blocked:
        return True
    return False
