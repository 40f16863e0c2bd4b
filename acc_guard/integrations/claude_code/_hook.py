"""Replies to Claude Code's events. No reply grants a permission: silence leaves that to the user's settings."""

import json
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acc_guard._store.database import make_folders
from acc_guard.integrations._hooks import Call, HookPaths, events, field, progress, short_digest, writes

if TYPE_CHECKING:
    from acc_guard._records.call import State


# How calls and background commands have ended, where no event of their own says so.

_TAIL_BYTES = 4_000_000
_MAX_SUBAGENTS = 16
_PAUSES = (0.1, 0.2, 0.4)


def _call_states(transcript: object, ids: Collection[str], *, waits: bool = False) -> "dict[str, State]":
    """Return how these calls have ended in the session's transcripts. With ``waits``, those get time to catch up."""
    from acc_guard.integrations.claude_code._transcript import records_in

    found: dict[str, State] = {}
    for pause in (*(_PAUSES if waits else ()), None):
        paths = _transcript_files(Path(transcript)) if isinstance(transcript, str) else []
        for record in (each for path in paths for each in records_in(str(path), _TAIL_BYTES, b'"tool_result"')):
            found |= {id_: _state(record, block) for id_, block in _results_in(record) if id_ in ids}
        if pause is None or not paths or found.keys() >= set(ids):
            break
        time.sleep(pause)
    return found


def _ended_jobs(notification: str) -> Iterator[tuple[str, bool]]:
    """Yield the name of each background command that has ended, and whether it has succeeded."""
    for part in notification.split("<task-notification>"):
        job, status = (re.search(f"<{tag}>([^<]+)</{tag}>", part) for tag in ("task-id", "status"))
        if job and status and status[1] in ("completed", "failed", "killed", "stopped"):
            yield job[1], status[1] == "completed"


def _transcript_files(transcript: Path) -> list[Path]:
    try:
        others = (transcript.parent / transcript.stem / "subagents").rglob("*.jsonl")
        latest = sorted(others, key=lambda path: path.stat().st_mtime)[-_MAX_SUBAGENTS:]
        return [transcript, *latest] if transcript.is_file() else []
    except (OSError, ValueError):
        return []


def _results_in(record: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    content = message.get("content") if isinstance(message := record.get("message"), dict) else None
    for block in content if isinstance(content, list) else ():
        if isinstance(block, dict) and block.get("type") == "tool_result":
            yield str(block.get("tool_use_id")), block


def _state(record: dict[str, Any], block: dict[str, Any]) -> "State":
    """Return the state of a call's write. The words are no guide: a call stopped midway is also said to be rejected."""
    decision, output = record.get("permissionDecision"), record.get("toolUseResult")
    is_denied = isinstance(decision, dict) and decision.get("decision") == "reject"
    if is_denied or record.get("toolDenialBeforeRun") or record.get("toolDenialKind") == "permission-rule":
        return "rejected"
    is_running = isinstance(output, dict) and output.get("backgroundTaskId")
    return "unknown" if block.get("is_error") or is_running else "done"


# The prompts that an agent has scheduled for itself, which arrive as the same event as a person's.

_SCHEDULING_TOOLS = ("CronCreate", "ScheduleWakeup")
_MAX_KEPT = 200


def _note_wakeups(paths: HookPaths, jobs: Iterable[object]) -> None:
    prompts = (job.get("prompt") for job in jobs if isinstance(job, dict))
    if new := [short_digest(prompt.strip()) for prompt in prompts if isinstance(prompt, str)]:
        with suppress(OSError):
            make_folders(paths.store, _wakeups_file(paths).parent)
            _wakeups_file(paths).write_text(
                "\n".join([*dict.fromkeys([*_noted_wakeups(paths), *new])][-_MAX_KEPT:]), "ascii"
            )


def _is_wakeup(paths: HookPaths, prompt: str) -> bool:
    return short_digest(prompt.strip()) in _noted_wakeups(paths)


def _wakeups_file(paths: HookPaths) -> Path:
    return paths.conversation_file("wakeups")


def _noted_wakeups(paths: HookPaths) -> list[str]:
    with suppress(OSError, ValueError):
        return _wakeups_file(paths).read_text("ascii").split()
    return []


# The events.

Json = dict[str, Any]

_SHELLS = ("Bash", "PowerShell")


def reply_to(event: Json, paths: HookPaths) -> Json:
    """Return the reply to one event. A sub-agent's calls share the task of their session."""
    handle = HANDLERS.get(name := field(event, "hook_event_name", str))
    if handle is None:
        return {}
    session = f"claude-code/{field(event, 'session_id', str)}"
    paths = paths._replace(session=session, conversation=session)
    if begins_turn := name in ("SessionStart", "UserPromptSubmit"):
        events.check_settings_and_store(paths)
    reply = handle(event, paths)
    # A `systemMessage` is for the person, and never reaches the model.
    if reply.keys() - {"systemMessage"} and events.only_observes(paths):
        reply = _withheld(event, paths, reply)
    if told := events.unreported_faults(paths, session, begins_turn=begins_turn):
        reply["systemMessage"] = events.lines(reply.get("systemMessage"), told)
    return reply


def _withheld(event: Json, paths: HookPaths, reply: Json) -> Json:
    """Note what a reply would have done, and return silence in its place."""
    if "stopReason" in reply:
        events.would(paths, "refusal", "end the turn, which loops on", event["tool_name"])
    elif decision := reply.get("hookSpecificOutput", {}).get("permissionDecision"):
        what = "refuse a call of" if decision == "deny" else "ask a person before a call of"
        events.would(paths, "refusal", what, event["tool_name"])
    else:
        tool = event.get("tool_name")
        events.would(paths, "remark", "add a note to a call of" if tool else "add the briefing to the prompt", tool)
    return {}


def _start(event: Json, paths: HookPaths) -> Json:
    if event["hook_event_name"] == "SessionStart" and event.get("source") != "compact":
        writes.turn_is_over(paths, partial(_call_states, event.get("transcript_path")))
        # The end of a command that an earlier process has left running will never be told.
        writes.jobs_ended(paths, lambda _: True)
    return _context(event, events.briefing(paths, _is_auto_memory))


def _is_auto_memory(file: str) -> bool:
    """Return whether Claude Code loads this file itself. Of its memory it loads only the index."""
    return file.replace("\\", "/").split("/")[-4:][::2] == ["projects", "memory"] and file.endswith("MEMORY.md")


def _prompt(event: Json, paths: HookPaths) -> Json:
    from acc_guard._transcripts.entries import is_notification
    from acc_guard.integrations.claude_code import _transcript

    if is_notification(prompt := field(event, "prompt", str)):
        for job, succeeded in _ended_jobs(prompt):
            writes.jobs_ended(paths, job.__eq__, succeeded=succeeded)
        return {}
    events.new_turn(paths)
    events.count_turn(paths)
    writes.turn_is_over(paths, partial(_call_states, event.get("transcript_path"), waits=True))
    if not _is_wakeup(paths, prompt):
        writes.person_said(paths, prompt)
        conversation = _transcript.ending_with_prompt(event.get("transcript_path"), prompt)
        if told := events.record_correction(paths, conversation):
            return {"systemMessage": f"acc-guard: {told}"}
    return {}


def _before(event: Json, paths: HookPaths) -> Json:
    decision = events.before_call(paths, _call_in(event), partial(_call_states, event.get("transcript_path")))
    if not (reason := decision.refusal or decision.question):
        return _context(event, decision.notes)
    fields = {"permissionDecision": "deny" if decision.refusal else "ask", "permissionDecisionReason": reason}
    reply = _specific(event, **fields, **({"additionalContext": decision.notes} if decision.notes else {}))
    return {**reply, "continue": False, "stopReason": decision.last_words} if decision.last_words else reply


def _succeeded(event: Json, paths: HookPaths) -> Json:
    call, response = _call_in(event), event.get("tool_response")
    fields = response if isinstance(response, dict) else {}
    if call.tool in _SCHEDULING_TOOLS:
        _note_wakeups(paths, [call.arguments])
    if call.tool == "TaskStop":  # No notification follows it.
        writes.jobs_ended(paths, str(fields.get("task_id")).__eq__)
    # At its timeout a command is not stopped. It goes on in the background, and the call counts as a success.
    if call.tool in _SHELLS and (job := fields.get("backgroundTaskId")):
        return _context(
            event, events.left_running(paths, call, job, on_purpose=call.arguments.get("run_in_background"))
        )
    # Claude Code knows when its own tools fail. Half of MCP servers leave their error unflagged.
    result = _result_in(event)
    if call.tool.startswith("mcp__"):
        from acc_guard._failures.returned import is_failure

        if is_failure(result):
            return _reply_after(event, paths, result, events.call_failed(paths, call, result, result, is_inferred=True))
    return _reply_after(event, paths, result, events.call_succeeded(paths, call, result))


def _failed(event: Json, paths: HookPaths) -> Json:
    if event.get("is_interrupt"):
        writes.call_ended(paths, event.get("tool_use_id"), "unknown")
        return {}
    error = field(event, "error", str)
    return _reply_after(
        event, paths, error, events.call_failed(paths, _call_in(event), error, error, is_inferred=False)
    )


def _result_in(event: Json) -> object:
    response = event.get("tool_response")
    if event["tool_name"] in _SHELLS and isinstance(response, dict):
        return "\n".join(text for name in ("stdout", "stderr") if isinstance(text := response.get(name), str) and text)
    # A Python MCP server gives a plain value as {"result": value}, and Claude Code gives that as text.
    if isinstance(response, str) and response.startswith('{"result":'):
        with suppress(ValueError, RecursionError):
            return fields["result"] if len(fields := json.loads(response)) == 1 else fields
    return response


def _reply_after(event: Json, paths: HookPaths, result: object, remark: str) -> Json:
    """Return the reply to a call's end, with a note or the end of the turn if that has stalled."""
    # Each sub-agent has its own calls, though they share the session's task.
    own = paths._replace(session=f"{paths.session}/{event.get('agent_id')}")
    stalled = progress.note_call(own, event["tool_name"], event["tool_input"], str(result), has_failed="error" in event)
    if stalled.ends_run:
        return {"continue": False, "stopReason": stalled.text}
    return _context(event, remark, stalled.text)


def _stop(event: Json, paths: HookPaths) -> Json:
    _note_wakeups(paths, jobs if isinstance(jobs := event.get("session_crons"), list) else ())
    writes.turn_is_over(paths, partial(_call_states, event.get("transcript_path"), waits=True))
    if not isinstance(answer := event.get("last_assistant_message"), str):
        return {}
    conversation = partial(_conversation_until, event.get("transcript_path"), answer)
    judged = events.check_answer(
        paths, answer, conversation, event.get("cwd"), is_again=bool(event.get("stop_hook_active"))
    )
    if judged and judged.feedback:
        return {"decision": "block", "reason": judged.feedback}
    return {"systemMessage": judged.mark} if judged and judged.mark else {}


def _conversation_until(path: object, answer: str) -> Any:
    from acc_guard.integrations.claude_code import _transcript

    return _transcript.ending_with_answer(path, answer)


def _call_in(event: Json) -> Call:
    tool, arguments = field(event, "tool_name", str), field(event, "tool_input", dict)
    # Of Claude Code's own tools, only the shells reach beyond this machine's files.
    is_open_ended = tool in _SHELLS or tool.startswith("mcp__")
    return Call(tool, arguments, event.get("tool_use_id"), event.get("cwd"), is_open_ended, can_interrupt=True)


def _context(event: Json, *texts: str | None) -> Json:
    return _specific(event, additionalContext=text) if (text := events.lines(*texts)) else {}


def _specific(event: Json, **fields: str) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}


HANDLERS: dict[str, Callable[[Json, HookPaths], Json]] = {
    "SessionStart": _start,
    "SubagentStart": _start,
    "UserPromptSubmit": _prompt,
    "PreToolUse": _before,
    "PostToolUse": _succeeded,
    "PostToolUseFailure": _failed,
    "Stop": _stop,
}
