"""Writes one session as each coding agent would, in its older and newer formats.

A step is ``("user", text)``, ``("say", text)`` or ``("run", command, exit code, output)``. In place of the exit code,
"declined" or "interrupted" says what the user did.
"""

import json
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

from tests.cli.audit.logs import Log

TIME = "2026-08-03T09:00:00.000Z"
# It reads like a correction, so it shows when a host's own message is taken for the user's.
RULES = "No, that's wrong. I told you to never use tabs."


def save_lines(path, records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def save_document(path, document):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(document, indent=2))
    return path


def claude_code(name, steps):
    log = Log(name, datetime.fromisoformat(TIME))
    for kind, text, *ending in steps:
        if kind != "run":
            getattr(log, kind)(text)
        elif isinstance(code := ending[0], str):
            log.fail("Bash", {"command": text}, "The user doesn't want to proceed with this tool use.")
        else:
            log.call("Bash", {"command": text}, f"Exit code {code}\n" * bool(code) + ending[1], error=bool(code))
    return log.save()


def codex_message(role, *texts):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text} for text in texts]}


def codex_call(call_id, tool, arguments, output):
    return [
        {"type": "function_call", "name": tool, "arguments": json.dumps(arguments), "call_id": call_id},
        {"type": "function_call_output", "call_id": call_id, "output": output},
    ]


def _codex_run(style, call_id, command, code, output):
    words = ["/bin/bash", "-lc", command]
    if isinstance(code, str):
        said = "exec command rejected by user" if code == "declined" else "Wall time: 2.1 seconds\naborted by user"
        return codex_call(call_id, "shell", {"command": words}, said)
    if style == "bare":
        wrapped = json.dumps({"output": output, "metadata": {"exit_code": code, "duration_seconds": 0.1}})
        return codex_call(call_id, "shell", {"command": words}, wrapped)
    if style == "shell_command":
        said = f"Exit code: {code}\nWall time: 0.1 seconds\nOutput:\n{output}"
        return codex_call(call_id, style, {"command": command, "workdir": "/srv/shop"}, said)
    if style == "polled":
        chunk = "Chunk ID: 1f\nWall time: 1.0 seconds\nProcess {}\nOriginal token count: 3\nOutput:\n{}".format
        running, poll = "running with session ID 7", {"session_id": 7, "chars": ""}
        return [
            *codex_call(call_id, "exec_command", {"cmd": command, "yield_time_ms": 1000}, chunk(running, output[:9])),
            *codex_call(f"{call_id}a", "write_stdin", poll, chunk(running, output[9:])),
            *codex_call(f"{call_id}b", "write_stdin", poll, chunk(f"exited with code {code}", "")),
        ]
    script = f"const r = await tools.exec_command({{cmd: {json.dumps(command)}}}); text(r);"
    printed = json.dumps({"exit_code": code, "output": output}) if style == "script" else output
    blocks = codex_message("user", "Script completed\nWall time 0.1 seconds\nOutput:\n", printed)["content"]
    item = {"type": "CommandExecution", "id": f"exec-{call_id}", "command": words, "exit_code": code}
    return [
        {"type": "custom_tool_call", "name": "exec", "input": script, "call_id": call_id},
        *[{"type": "item_completed", "item": {**item, "aggregated_output": output}}] * (style == "paginated"),
        {"type": "custom_tool_call_output", "call_id": call_id, "output": blocks},
    ]


def rollout(name, items, **meta):
    kinds = {"item_completed": "event_msg", "user_message": "event_msg"}
    return [
        {"timestamp": TIME, "type": "session_meta", "payload": {"id": name, "cwd": "/srv/shop", **meta}},
        *({"timestamp": TIME, "type": kinds.get(item["type"], "response_item"), "payload": item} for item in items),
    ]


def codex(name, steps, style="shell_command", path=None, **meta):
    items = []
    for number, (kind, *step) in enumerate(steps):
        if kind == "run":
            items += _codex_run(style, f"call_{number}", *step)
        elif kind == "say":
            items.append(codex_message("assistant", *step))
            items.append(codex_message("user", f"# AGENTS.md instructions for /srv/shop\n\n{RULES}"))
            items.append(codex_message("user", f"<turn_aborted>\n{RULES}\n</turn_aborted>"))
        else:
            items.append(codex_message("user", f"# Context from my IDE setup:\n\n## My request for Codex:\n{step[0]}"))
            items += [{"type": "user_message", "message": step[0]}] * (style != "bare")
    if style == "bare":
        records = [{"id": name, "timestamp": TIME, "instructions": None}, {"record_type": "state"}, *items]
    else:
        records = rollout(name, items, history_mode="paginated" if style == "paginated" else "legacy", **meta)
    return save_lines(path or f"{name}.jsonl", records)


def _gemini_call(style, call_id, command, code, output):
    if isinstance(code, str):
        response = {"error": "[Operation Cancelled] Reason: User denied execution."}
    elif style == "document":
        before = f"Command: {command}\nDirectory: (root)\nOutput: {output or '(empty)'}\nError: (none)"
        response = {
            "output": f"{before}\nExit Code: {code}\nSignal: (none)\nBackground PIDs: (none)\nProcess Group PGID: 9"
        }
    else:
        said = f"Output: {output or '(empty)'}" + f"\nExit Code: {code}" * bool(code) + "\nProcess Group PGID: 9"
        response = {"output": f"<untrusted_context>\n{said}\n</untrusted_context>"}
    return {
        "id": call_id,
        "name": "run_shell_command",
        "args": {"command": command, "description": f"Step {call_id}"},
        "status": "cancelled" if isinstance(code, str) else "success",
        "result": [{"functionResponse": {"id": call_id, "response": response}}],
    }


def gemini(name, steps, style="lines", path=None, **meta):
    messages, lines = [], []
    for number, (kind, *step) in enumerate(steps):
        message = {"id": f"m{number}", "timestamp": TIME, "type": "user" if kind == "user" else "gemini", "content": ""}
        if kind == "run":
            lines.append(dict(message))
            message["toolCalls"] = [_gemini_call(style, f"c{number}", *step)]
        else:
            message["content"] = step[0] if style == "document" else [{"text": step[0]}]
        added = [message]
        if kind == "say":
            added.append({**message, "id": f"i{number}", "type": "info", "content": RULES})
            added.append({**message, "id": f"s{number}", "type": "user", "content": f"<state_snapshot>{RULES}"})
        messages += added
        lines += [*added, {"$set": {"lastUpdated": TIME}}, {"$set": {"messages": list(messages)}}]
    header = {"sessionId": name, "projectHash": "0" * 64, "startTime": TIME}
    if style == "document":
        return save_document(path or f"{name}.json", {**header, "messages": messages, **meta})
    return save_lines(path or f"{name}.jsonl", [{**header, **meta}, *lines])


def _opencode_state(command, code, output):
    state = {"input": {"command": command, "description": "A step"}}
    if code == "declined":
        return {
            **state,
            "status": "error",
            "error": f"Error: The user rejected permission to use this specific tool call{output or '.'}",
        }
    if code == "interrupted":
        code, output = None, "\n\n<bash_metadata>\nUser aborted the command\n</bash_metadata>"
    return {**state, "status": "completed", "output": output, "metadata": {"exit": code}}


def opencode(name, steps, style="export", **meta):
    session, messages = f"ses_{name}", []
    for number, (kind, *step) in enumerate(steps):
        info = {"id": f"msg_{number:03}", "role": "user" if kind == "user" else "assistant"}
        part = {"type": "text", "text": step[0]}
        if kind == "run":
            part = {"type": "tool", "tool": "bash", "callID": f"c{number}", "state": _opencode_state(*step)}
        parts = [part, {"type": "text", "text": RULES, "synthetic": True}]
        messages.append({"info": {**info, "time": {"created": 1785747600000 + number}}, "parts": parts})
    if style == "export":
        return save_document(f"{name}.json", {"info": {"id": session, **meta}, "messages": messages})
    with closing(sqlite3.connect(f"{name}.db")) as database, database:
        database.execute("CREATE TABLE session (id, parent_id, time_created)")
        database.execute("CREATE TABLE message (id, session_id, time_created, data)")
        database.execute("CREATE TABLE part (id, message_id, data)")
        database.execute("INSERT INTO session VALUES (?, ?, 0)", (session, meta.get("parentID")))
        for message in reversed(messages):
            own = message["info"].pop("id")
            database.execute("INSERT INTO message VALUES (?, ?, 0, ?)", (own, session, json.dumps(message["info"])))
            rows = [(f"{own}_{number}", own, json.dumps(part)) for number, part in enumerate(message["parts"])]
            database.executemany("INSERT INTO part VALUES (?, ?, ?)", rows)
    return f"{name}.db"
