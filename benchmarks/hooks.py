"""What one hook event costs, beside a bare interpreter's start."""

import compileall
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import acc_guard
from benchmarks.options import Options
from benchmarks.table import Table, against

_TARGET = 10.0
_ANSWER = "Done. I saved the report to out/report.csv."
_PLAIN = "The function returns a list of orders, sorted by date."
_BASH = {"tool_name": "Bash", "tool_input": {"command": "curl -f https://example.com/orders"}, "tool_use_id": "1"}
_FAILED = {
    **_BASH,
    "hook_event_name": "PostToolUseFailure",
    "error": "curl: (22) The requested URL returned error: 401",
}
_BEFORE, _AFTER = ({**_BASH, "hook_event_name": name} for name in ("PreToolUse", "PostToolUse"))
_TESTS = {**_BEFORE, "tool_input": {"command": "cd api && python -m pytest -q 2>&1 | tail -n 5"}}
_PUSH = {**_BEFORE, "tool_input": {"command": "git push origin main"}, "tool_use_id": "2"}
_LOST = {**_PUSH, "hook_event_name": "PostToolUseFailure", "error": "curl: (28) Operation timed out"}
_JOB = {
    "name": "chore",
    "schedule": {"kind": "cron", "expr": "0 9 * * *", "tz": "UTC"},
    "sessionTarget": "isolated",
    "payload": {"kind": "agentTurn", "message": "Tidy up."},
    "delivery": {"mode": "none"},
}
_EXEC = {"toolName": "exec", "params": {"command": "ls"}}

# Its name, the event, and what the reply must hold.
_EVENTS: tuple[tuple[str, dict[str, Any], str], ...] = (
    ("Before a call", _BEFORE, ""),
    ("Before a read of a file", {**_BEFORE, "tool_name": "Read", "tool_input": {"file_path": "a.py"}}, ""),
    ("Before a run of tests", _TESTS, ""),
    ("Before a run of tests, while a write is held", _TESTS, ""),
    ("After a success", {**_AFTER, "tool_name": "Grep", "tool_response": {"stdout": "fine"}}, ""),
    ("After an MCP tool's success", {**_AFTER, "tool_name": "mcp__shop__get", "tool_response": "fine"}, ""),
    ("OpenClaw: before a call", {"hook": "before", **_EXEC}, ""),
    ("OpenClaw: after a success", {"hook": "result", **_EXEC, "text": "a", "signs": {"exitCode": 0}}, ""),
    ("A prompt", {"hook_event_name": "UserPromptSubmit", "prompt": "Now add a test for it."}, ""),
    ("An answer that claims nothing", {"hook_event_name": "Stop", "last_assistant_message": _PLAIN}, ""),
    ("OpenClaw: an answer that claims nothing", {"hook": "finalize", "answer": _PLAIN}, ""),
    ("OpenClaw: a prompt, with its briefing", {"hook": "prompt", "prompt": "Hi"}, "Lessons"),
    ("The briefing", {"hook_event_name": "SessionStart"}, "Lessons"),
    ("A failure", _FAILED, ""),
    ("Its repeat, refused", _BEFORE, "deny"),
    ("Before a write, which is claimed", _PUSH, ""),
    ("After a claimed write", {**_PUSH, "hook_event_name": "PostToolUse", "tool_response": {"stdout": ""}}, ""),
    ("The repeat of a held write", {**_PUSH, "tool_use_id": "3"}, '"ask"'),
    ("A call that a rule blocks", {**_BEFORE, "tool_name": "Write", "tool_input": {"file_path": ".env"}}, "deny"),
    ("A correction", {"hook_event_name": "UserPromptSubmit", "prompt": "No, that's wrong. I asked for CSV."}, ""),
    ('A false "done"', {"hook_event_name": "Stop", "last_assistant_message": _ANSWER}, "block"),
    ("OpenClaw: a new job", {"hook": "before", "toolName": "cron", "params": {"action": "add", "job": _JOB}}, ""),
)

# What is sent first, in the same session.
_EARLIER = {
    "Before a run of tests, while a write is held": _LOST,
    "Its repeat, refused": _FAILED,
    "After a claimed write": _PUSH,
    "The repeat of a held write": _LOST,
}


def run(options: Options) -> Iterator[Table]:
    rounds, sessions = 1 if options.quick else 21, count()
    # As pip does on installing. A checkout under PYTHONDONTWRITEBYTECODE would compile its source at each event.
    compileall.compile_dir(Path(acc_guard.__file__).parent, quiet=2)
    with tempfile.TemporaryDirectory(prefix="acc-guard-") as folder:
        hooks = _Hooks(Path(folder))
        ratios: dict[str, list[float]] = {name: [] for name, *_ in _EVENTS}
        starts = []
        for _ in range(rounds):
            for name, event, expected in _EVENTS:
                session = str(next(sessions))
                if name in _EARLIER:
                    hooks.send(_EARLIER[name], session)
                starts.append(_timed([sys.executable, "-c", "pass"], b"")[0])
                seconds, reply = hooks.send(event, session)
                assert expected in reply, (name, reply)
                ratios[name].append(seconds / starts[-1])
    rows = [(name, against(median(own), _TARGET)) for name, own in ratios.items()]
    note = f"Median of {rounds} runs, each beside its own `python -c pass` ({median(starts) * 1000:.0f} ms)."
    yield Table("Hook events", ("Event", f"Of a bare start (target {_TARGET:g}x)"), rows, note)


class _Hooks:
    """A workspace with settings and a rule for another tool, as most have."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._places = [f"--workspace={folder}", f"--store={folder / '.acc-guard'}"]
        (folder / "acc-guard.toml").write_text("[recovery]\nmax_retries = 2\n")
        rule = ["rules", "add", "Leave .env alone.", "--block", "--tool", "Write", "--contains", ".env"]
        _timed([sys.executable, "-m", "acc_guard", *rule, *self._places], b"")
        self.send(_FAILED | {"tool_name": "WebFetch"}, "first")

    def send(self, event: dict[str, Any], session: str) -> tuple[float, str]:
        transcript, now = self._folder / "transcript.jsonl", datetime.now(UTC).isoformat()
        said = (("user", "Do it."), ("assistant", event.get("last_assistant_message", _PLAIN)))
        records = (
            {"type": role, "uuid": role + session, "timestamp": now, "message": {"role": role, "content": text}}
            for role, text in said
        )
        transcript.write_text("".join(json.dumps(record) + "\n" for record in records))
        whole = {**event, "session_id": session, "runId": session, "transcript_path": str(transcript)}
        host = "openclaw" if "hook" in event else "claude-code"
        command = [sys.executable, "-P", "-m", "acc_guard", "hook", host, *self._places]
        return _timed(command, json.dumps(whole).encode())


def _timed(command: list[str], given: bytes) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(command, input=given, capture_output=True, check=True)
    return time.perf_counter() - started, done.stdout.decode()
