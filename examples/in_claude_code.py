"""Installs the hooks in a temporary project, and sends them what Claude Code would. It needs no Claude Code."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

PUSH = {"tool_name": "Bash", "tool_input": {"command": "git push origin main"}}
FORCE = {"tool_name": "Bash", "tool_input": {"command": "git push --force origin main"}}

with tempfile.TemporaryDirectory() as folder:
    rule = ["rules", "add", "Never force a push.", "--block", "--tool", "Bash", "--contains", "push --force"]
    for words in (["install", "claude-code"], rule):
        subprocess.run([sys.executable, "-m", "acc_guard", *words, "--workspace", folder], check=True)
    hooks = json.loads(Path(folder, ".claude", "settings.local.json").read_text())["hooks"]

    for name, fields in (
        ("SessionStart", {}),
        ("PostToolUseFailure", {**PUSH, "error": "Exit code 128\nfatal: Authentication failed"}),
        ("PreToolUse", PUSH),
        ("PreToolUse", FORCE),
        ("Stop", {"last_assistant_message": "Done. I saved the notes to CHANGES.md."}),
    ):
        event = json.dumps({"hook_event_name": name, "session_id": "example", "cwd": folder, **fields})
        command = hooks[name][0]["hooks"][0]["command"]
        reply = json.loads(subprocess.run(command, shell=True, input=event, capture_output=True, text=True).stdout)
        print(f"\n== {name}", *list(reply.get("hookSpecificOutput", {"": "", **reply}).values())[1:], sep="\n")
