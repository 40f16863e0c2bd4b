"""Claude Code's events, and our replies. No reply grants a permission: silence leaves that to the user's settings."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acc_guard._hooks import events, faults, glance, news
from acc_guard._hooks.fields import field
from acc_guard._hooks.site import Site
from acc_guard.integrations.claude_code import _endings, _wakeups

if TYPE_CHECKING:
    from acc_guard._hooks.calls import ObservedCall

Json = dict[str, Any]

_SHELLS = ("Bash", "PowerShell")


def reply_to(event: Json, site: Site) -> Json:
    """A sub-agent's calls share the task of their session."""
    handle = HANDLERS.get(name := field(event, "hook_event_name", str))
    if handle is None:
        return {}
    session = f"claude-code/{field(event, 'session_id', str)}"
    site = site._replace(session=session, conversation=session)
    if begins_turn := name in ("SessionStart", "UserPromptSubmit"):
        faults.look(site)
    reply = handle(event, site)
    if told := faults.untold(site, session, begins_turn=begins_turn):
        reply["systemMessage"] = "\n".join(filter(None, (reply.get("systemMessage"), told)))
    return reply


def _start(event: Json, site: Site) -> Json:
    if event["hook_event_name"] == "SessionStart" and event.get("source") != "compact":
        news.turn_is_over(site, partial(_endings.of_calls, event.get("transcript_path")))
        # The end of a command that an earlier process has left running will never be told.
        news.jobs_ended(site, lambda _: True)
    return _context(event, events.briefing(site))


def _prompt(event: Json, site: Site) -> Json:
    from acc_guard._transcripts.entries import is_notification
    from acc_guard.integrations.claude_code import _transcript

    if is_notification(prompt := field(event, "prompt", str)):
        for job, succeeded in _endings.of_jobs(prompt):
            news.jobs_ended(site, job.__eq__, succeeded=succeeded)
        return {}
    events.new_turn(site)
    news.turn_is_over(site, partial(_endings.of_calls, event.get("transcript_path"), waits=True))
    if not _wakeups.is_wakeup(site, prompt):
        news.person_said(site, prompt)
        if conversation := _transcript.ending_with_prompt(event.get("transcript_path"), prompt):
            events.hear(site, conversation)
    return {}


def _before(event: Json, site: Site) -> Json:
    if not (glance.may_object(site, field(event, "tool_name", str)) or _may_write(event, site)):
        return {}
    from acc_guard._hooks import calls, opening

    endings = partial(_endings.of_calls, event.get("transcript_path"))
    decision = calls.before(site, opening.core_at(site), _call_in(event, site), endings)
    if not (reason := decision.refusal or decision.question):
        return _context(event, decision.notes)
    fields = {"permissionDecision": "deny" if decision.refusal else "ask", "permissionDecisionReason": reason}
    reply = _specific(event, **fields, **({"additionalContext": decision.notes} if decision.notes else {}))
    return {**reply, "continue": False, "stopReason": decision.last_words} if decision.last_words else reply


def _succeeded(event: Json, site: Site) -> Json:
    tool, response = field(event, "tool_name", str), event.get("tool_response")
    fields = response if isinstance(response, dict) else {}
    if tool in _wakeups.TOOLS:
        _wakeups.note(site, [event.get("tool_input")])
    if tool == "TaskStop":  # No notification follows it.
        news.jobs_ended(site, str(fields.get("task_id")).__eq__)
    # At its timeout a command is not stopped. It goes on in the background, and the call counts as a success.
    if tool in _SHELLS and (job := fields.get("backgroundTaskId")):
        return _context(event, _left_running(event, site, str(job)))
    # Claude Code knows when its own tools fail. Half of MCP servers leave their error unflagged.
    if tool.startswith("mcp__"):
        from acc_guard._failures.returned import is_failure

        if is_failure(response := _unwrapped(response)):
            return _after(event, site, response, by_looks=True)
    return _after(event, site, None) if glance.awaits_success(site, tool) else {}


def _left_running(event: Json, site: Site, job: str) -> str:
    if not (site.open_mark.exists() or _may_write(event, site)):
        return ""
    from acc_guard._hooks import calls, opening

    on_purpose = bool(field(event, "tool_input", dict).get("run_in_background"))
    return calls.left_running(site, opening.core_at(site), _call_in(event, site), job, on_purpose=on_purpose)


def _unwrapped(response: object) -> object:
    """Python's MCP servers give a plain value as {"result": value}, and Claude Code passes that on as text."""
    if isinstance(response, str) and response.startswith('{"result":'):
        with suppress(ValueError, RecursionError):
            return fields["result"] if len(fields := json.loads(response)) == 1 else fields
    return response


def _failed(event: Json, site: Site) -> Json:
    if event.get("is_interrupt"):
        news.call_ended(site, event.get("tool_use_id"), "unknown")
        return {}
    return _after(event, site, field(event, "error", str))


def _after(event: Json, site: Site, error: object, *, by_looks: bool = False) -> Json:
    from acc_guard._healing.outcome import Trouble
    from acc_guard._hooks import calls, opening

    call = _call_in(event, site)
    call.result = _unwrapped(event.get("tool_response"))
    call.trouble = None if error is None else Trouble(error, by_looks=by_looks)
    return _context(event, calls.after(site, opening.core_at(site), call))


def _stop(event: Json, site: Site) -> Json:
    _wakeups.note(site, jobs if isinstance(jobs := event.get("session_crons"), list) else ())
    news.turn_is_over(site, partial(_endings.of_calls, event.get("transcript_path"), waits=True))
    if not isinstance(answer := event.get("last_assistant_message"), str):
        return {}
    conversation = partial(_conversation_until, event.get("transcript_path"), answer)
    judged = events.answered(site, answer, conversation, event.get("cwd"), is_again=bool(event.get("stop_hook_active")))
    if judged and judged.feedback:
        return {"decision": "block", "reason": judged.feedback}
    return {"systemMessage": judged.mark} if judged and judged.mark else {}


def _conversation_until(path: object, answer: str) -> Any:
    from acc_guard.integrations.claude_code import _transcript

    return _transcript.ending_with_answer(path, answer)


def _may_write(event: Json, site: Site) -> bool:
    """Of Claude Code's own tools, only the shells reach beyond this machine's files."""
    tool = field(event, "tool_name", str)
    is_open_ended = tool in _SHELLS or tool.startswith("mcp__")
    return is_open_ended and glance.may_write(site, tool, field(event, "tool_input", dict), event.get("cwd"))


def _call_in(event: Json, site: Site) -> "ObservedCall":
    from acc_guard._hooks.calls import ObservedCall

    tool, arguments = field(event, "tool_name", str), field(event, "tool_input", dict)
    labels, limits = (("description",), ("timeout", "run_in_background")) if tool in _SHELLS else ((), ())
    call = ObservedCall(tool, arguments, labels=labels, limits=limits)
    call.call_id = id_ if isinstance(id_ := event.get("tool_use_id"), str) else None
    call.folder = Path(folder) if isinstance(folder := event.get("cwd"), str) else None
    call.may_write, call.can_ask = _may_write(event, site), True
    return call


def _context(event: Json, text: str) -> Json:
    return _specific(event, additionalContext=text) if text else {}


def _specific(event: Json, **fields: str) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **fields}}


HANDLERS: dict[str, Callable[[Json, Site], Json]] = {
    "SessionStart": _start,
    "SubagentStart": _start,
    "UserPromptSubmit": _prompt,
    "PreToolUse": _before,
    "PostToolUse": _succeeded,
    "PostToolUseFailure": _failed,
    "Stop": _stop,
}
