"""Installs the hooks in a temporary project, and sends them what Claude Code would. It needs no Claude Code."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PUSH = {"tool_name": "Bash", "tool_input": {"command": "git push origin main"}}
REFUND = {"tool_name": "Bash", "tool_input": {"command": "curl -X POST https://bank.example/refunds -d order=A17"}}
LOOK_UP = {"tool_name": "Bash", "tool_input": {"command": "curl https://bank.example/refunds?order=A17"}}
FORCE = {"tool_name": "Bash", "tool_input": {"command": "git push --force origin main"}}

with tempfile.TemporaryDirectory() as folder:
    rule = ["rules", "add", "Never force a push.", "--block", "--tool", "Bash", "--command", "git push --force"]
    for words in (["install", "claude-code"], rule):
        subprocess.run([sys.executable, "-m", "acc_guard", *words, "--workspace", folder], check=True)
    hooks = json.loads(Path(folder, ".claude", "settings.local.json").read_text())["hooks"]

    events: tuple[tuple[str, dict[str, Any]], ...] = (
        ("SessionStart", {}),
        ("PostToolUseFailure", {**PUSH, "error": "Exit code 128\nfatal: Authentication failed"}),
        ("PreToolUse", PUSH),
        ("PreToolUse", FORCE),
        ("PreToolUse", {**REFUND, "tool_use_id": "1"}),
        ("PostToolUseFailure", {**REFUND, "tool_use_id": "1", "error": "curl: (28) Operation timed out"}),
        ("PreToolUse", {**REFUND, "tool_use_id": "2"}),  # It is held, so a person is asked.
        ("PostToolUse", {**LOOK_UP, "tool_response": {"stdout": "[]"}}),
        ("PreToolUse", {**REFUND, "tool_use_id": "3"}),  # The look-up has shown no refund, so it may run.
        ("Stop", {"last_assistant_message": "Done. I saved the notes to CHANGES.md."}),
    )
    for name, fields in events:
        event = json.dumps({"hook_event_name": name, "session_id": "example", "cwd": folder, **fields})
        hook = hooks[name][0]["hooks"][0]
        command = [hook["command"], *hook["args"]] if "args" in hook else hook["command"].split()
        printed = subprocess.run(command, input=event, capture_output=True, text=True).stdout
        reply = json.loads(printed or "{}")
        call = fields.get("tool_input", {}).get("command", "")
        print(f"\n== {name} {call}", *list(reply.get("hookSpecificOutput", {"": "", **reply}).values())[1:], sep="\n")
