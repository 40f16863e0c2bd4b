"""Transcripts as Claude Code and OpenClaw write them."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=3)
NO_KEY = "401 Unauthorized: the environment variable BILLING_API_KEY is not set"


class Log:
    def __init__(self, name="one", start=START):
        self.name, self.at, self.lines = name, start, []

    def user(self, text="Do the next job."):
        return self._add("user", text)

    def say(self, text):
        return self._add("assistant", [{"type": "text", "text": text}])

    def call(self, tool, arguments, result="fine", *, error=False, times=1):
        for _ in range(times):
            self.together((tool, arguments, result, error))
        return self

    def fail(self, tool="list_invoices", arguments=None, result=NO_KEY, *, times=1):
        return self.call(tool, arguments or {"status": "unpaid"}, result, error=True, times=times)

    def together(self, *calls):
        ids = [f"call-{len(self.lines)}-{index}" for index in range(len(calls))]
        pairs = list(zip(ids, calls, strict=True))
        self._add("assistant", [{"type": "tool_use", "id": i, "name": c[0], "input": c[1]} for i, c in pairs])
        return self._add(
            "user", [{"type": "tool_result", "tool_use_id": i, "content": c[2], "is_error": c[3]} for i, c in pairs]
        )

    def wait(self, seconds):
        self.at += timedelta(seconds=seconds)
        return self

    def save(self, path=None):
        path = Path(path or f"{self.name}.jsonl")
        path.write_text("".join(json.dumps(line) + "\n" for line in self.lines))
        return path

    def _add(self, role, content):
        self.wait(1)
        parent = self.lines[-1]["uuid"] if self.lines else None
        place = {"sessionId": self.name, "uuid": f"{self.name}-{len(self.lines)}", "parentUuid": parent}
        message = {"role": role, "content": content}
        self.lines.append({"type": role, **place, "timestamp": self.at.isoformat(), "message": message})
        return self


def openclaw(text, details):
    """One call of `exec`, whose result the gateway did not flag."""
    messages = [
        {"role": "user", "content": "Look around."},
        {
            "role": "assistant",
            "content": [{"type": "toolCall", "id": "c", "name": "exec", "arguments": {"command": "x"}}],
        },
        {
            "role": "toolResult",
            "toolCallId": "c",
            "toolName": "exec",
            "isError": False,
            "details": details,
            "content": [{"type": "text", "text": text}],
        },
    ]
    stamp = {"timestamp": START.isoformat()}
    lines = [{"type": "session", "version": 3, "id": "s", **stamp}]
    lines += [{"type": "message", "id": f"m{n}", **stamp, "message": each} for n, each in enumerate(messages)]
    Path("openclaw.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return "openclaw.jsonl"


def chat(results, *, name="get_order", **fields):
    """An OpenAI message list with one call for each result."""
    messages = [{"role": "user", "content": "Fetch the orders."}]
    for number, result in enumerate(results):
        function = {"name": name, "arguments": json.dumps({"order": f"A{number}"})}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": result, **fields})
    return messages
