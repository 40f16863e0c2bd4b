"""Recorded agent runs, played in order with learning on: what would the guard have said, and was it right?

A recording cannot react, so the agent's own next steps are the judge. Two judges are used, since each is rough:

- By words. The agent's fix is its next good call of the tool within ten calls that differs in at most eight words. A
  hint is right if it holds a word which that call added, or dropped if it added none.
- By use. A hint is right if one of the next ten calls of the tool has all that it advises, and does not meet the same
  error. This one is not misled by an `ls` that comes between the failure and the fix.
"""

import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from io import BytesIO, StringIO, TextIOWrapper
from itertools import groupby
from pathlib import Path
from typing import Any

from acc_guard import Blocked, Escalation, GuardError, self_heal
from acc_guard._cli import main
from acc_guard.testing import Sandbox, sandbox
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_Json = dict[str, Any]
_SETS = ("swebench", "claude_code", "trajectories")
_FIGURES = (
    *("good", "failing", "good refused", "good taken for failing", "hints", "right by words", "right by use"),
    *("forewarned by words", "forewarned by use", "briefing"),
)
_COMMON = {*("an", "and", "as", "at", "be", "by", "call", "cd", "for", "from", "if", "in", "is", "it", "not", "of")}
_COMMON |= {*("on", "or", "set", "the", "this", "to", "tail", "head", "grep", "use", "with")}
_LATER = 10


@dataclass(frozen=True)
class _Call:
    turn: int
    tool: str
    arguments: _Json
    answer: _Json

    @property
    def has_failed(self) -> bool:
        return bool(self.answer["is_error"])


def run(options: Options) -> Iterator[Table]:
    if options.trajectories is None:
        return
    sets = {name: read_rows(options.trajectories.with_name(f"{name}.jsonl")) for name in _SETS}
    sets = {name: runs[: 3 if options.quick else None] for name, runs in sets.items()}
    rows = [[f"`{name}`", *map(_score(runs).__getitem__, _FIGURES)] for name, runs in sets.items()]
    yield Table(
        "Hints and briefings on recorded runs", ["", *_FIGURES], rows, "A briefing is in characters, on average."
    )

    counts, remarks = _through_the_hook(sets["claude_code"])
    yield Table("Claude Code's hook on recorded runs", ["", "count"], [list(each) for each in sorted(counts.items())])
    yield Table("What it has said, to be read", ["event", "call", "text"], remarks)


def _calls_of(recorded: _Json) -> list[_Call]:
    turn, asked, calls = 0, {}, []
    for message in recorded["messages"]:
        turn += message["role"] == "user"
        asked.update({call["id"]: call["function"] for call in message.get("tool_calls") or ()})
        if (function := asked.get(message.get("tool_call_id"))) and not message.get("declined"):
            try:
                calls.append(_Call(turn, function["name"], dict(json.loads(function["arguments"] or "{}")), message))
            except (TypeError, ValueError):
                continue
    return calls


def _score(runs: Sequence[_Json]) -> Counter[str]:
    counts, stores = Counter[str](), defaultdict(list)
    for recorded in runs:
        stores[recorded.get("group", recorded["source"])].append(recorded)
    for group in stores.values():
        with sandbox() as box:
            for recorded in group:
                counts += _play(box, recorded)
    counts["briefing"] //= len(runs)
    return counts


def _play(box: Sandbox, recorded: _Json) -> Counter[str]:
    with box.guard.task(scope="team"):
        briefing = box.guard.briefing()
    counts, calls = Counter(briefing=len(briefing)), _calls_of(recorded)
    for place, call in enumerate(calls):
        box.clock.advance(5)
        with box.guard.task(id=f"{recorded['id']}/{call.turn}", scope="team"):
            end = _end_of(call)
        counts["failing" if call.has_failed else "good"] += 1
        if not call.has_failed:
            counts["good refused" if isinstance(end, Blocked) else "good taken for failing"] += end is not None
            continue
        later = [each for each in calls[place + 1 : place + 1 + _LATER] if each.tool == call.tool]
        fix, own = _own_fix(call, later), _words(list(call.arguments.values()))
        about = [line for line in briefing.splitlines() if _words(line) & own - fix]
        counts["forewarned by words"] += any(_words(line) & fix for line in about)
        named = [line for line in briefing.splitlines() if _is_about(line, call)]
        counts["forewarned by use"] += any(_is_followed(line, call, later) for line in named)
        if end and not isinstance(end, Blocked) and (escalation := Escalation.of(end)) and (hint := escalation.hint):
            counts["hints"] += 1
            counts["right by words"] += bool(_words(hint) & fix)
            counts["right by use"] += _is_followed(hint, call, later)
    return counts


def _end_of(call: _Call) -> GuardError | None:
    def tool(**arguments: Any) -> object:
        if call.answer.get("exit_code") not in (None, -1):
            return {"returncode": call.answer["exit_code"], "output": call.answer["content"]}
        if call.answer.get("server_flagged"):
            return {"isError": True, "content": [{"type": "text", "text": call.answer["content"]}]}
        return call.answer["content"]

    try:
        self_heal(tool, name=call.tool, on_failure="raise")(**call.arguments)
    except GuardError as error:
        return error
    return None


def _words(value: object) -> set[str]:
    if isinstance(value, dict):
        return _words([[name, item] for name, item in value.items() if name != "description"])
    if isinstance(value, list):
        return set().union(*map(_words, value))
    return {word.rstrip(".:") for word in re.findall(r"-{0,2}[^\W\d][\w./:-]+", str(value))} - _COMMON


def _own_fix(call: _Call, later: Sequence[_Call]) -> set[str]:
    before = _words(call.arguments)
    for after in (_words(each.arguments) for each in later if not each.has_failed):
        if len(before ^ after) <= 8 and len(before & after) > len(call.arguments) // 2:
            return after - before or before - after
    return set()


def _is_about(line: str, call: _Call) -> bool:
    subjects = re.findall(r"`([^`]+)`", re.split(r"fails? here|, (?:run|give|call|change|use|leave)", line)[0])
    return any(each == call.tool or _words(each) <= _words(call.arguments) for each in subjects if _words(each))


def _is_followed(text: str, call: _Call, later: Sequence[_Call]) -> bool:
    advised = _words([" ".join(found) for found in re.findall(r"(?:use|run|give|set) `([^`]+)`|to (\S+)", text)])
    error = call.answer["content"].strip().splitlines()[-1:]
    worked = (each for each in later if each.answer["content"].strip().splitlines()[-1:] != error)
    return bool(advised) and any(advised <= _words(each.arguments) for each in worked)


def _through_the_hook(runs: Sequence[_Json]) -> tuple[Counter[str], list[list[object]]]:
    counts, remarks = Counter[str](), list[list[object]]()
    with sandbox() as box:

        def send(name: str, session: str, call: _Call | None = None, **fields: object) -> None:
            if call:
                fields |= {
                    "tool_name": call.tool,
                    "tool_input": call.arguments,
                    "tool_use_id": call.answer["tool_call_id"],
                }
            reply = _hook(box.store.parent, {"hook_event_name": name, "session_id": session, **fields})
            reply |= reply.get("hookSpecificOutput", {})
            text = reply.get("permissionDecisionReason") or reply.get("additionalContext") or reply.get("stopReason")
            if call and text:
                kind = reply.get("permissionDecision") or ("end" if "stopReason" in reply else "text")
                counts[f"{'Failing' if call.has_failed else 'Good'} calls: {kind} at {name}"] += 1
                remarks.append([name, json.dumps(call.arguments)[:120], " ".join(text.split())[:300]])

        for recorded in runs:
            for _, calls in groupby(_calls_of(recorded), key=lambda call: call.turn):
                send("UserPromptSubmit", recorded["id"], prompt="Go on.")
                for call in calls:
                    box.clock.advance(5)
                    counts["Failing calls" if call.has_failed else "Good calls"] += 1
                    send("PreToolUse", recorded["id"], call)
                    if call.has_failed:
                        send("PostToolUseFailure", recorded["id"], call, error=call.answer["content"])
                    else:
                        send("PostToolUse", recorded["id"], call, tool_response={"stdout": call.answer["content"]})
    return counts, remarks


def _hook(workspace: Path, event: _Json) -> _Json:
    """Run the hook's command in this process, since thirty thousand new ones would take an hour."""
    before, sys.stdin = sys.stdin, TextIOWrapper(BytesIO(json.dumps(event).encode()))
    try:
        with redirect_stdout(StringIO()) as out:
            main(["hook", "claude-code", "--workspace", str(workspace)])
    finally:
        sys.stdin = before
    return dict(json.loads(out.getvalue() or "{}"))
