"""Claude Code's events, and our replies. No reply grants a permission: silence leaves that to the user's settings."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from acc_guard._hooks import events, glance
from acc_guard._hooks.fields import field
from acc_guard._hooks.site import Site

if TYPE_CHECKING:
    from acc_guard._hooks.calls import ObservedCall

Json = dict[str, Any]

_SHELLS = ("Bash", "PowerShell")


def reply_to(event: Json, site: Site) -> Json:
    """A sub-agent's calls share the task of their session."""
    handle = HANDLERS.get(field(event, "hook_event_name", str))
    return handle(event, site._replace(session=f"claude-code/{field(event, 'session_id', str)}")) if handle else {}


def _start(event: Json, site: Site) -> Json:
    return _context(event, events.briefing(site))


def _prompt(event: Json, site: Site) -> Json:
    from acc_guard._transcripts.entries import is_notification
    from acc_guard.integrations.claude_code import _transcript

    if not is_notification(prompt := field(event, "prompt", str)):
        events.new_turn(site)
        if conversation := _transcript.ending_with_prompt(event.get("transcript_path"), prompt):
            events.hear(site, conversation)
    return {}


def _before(event: Json, site: Site) -> Json:
    if not glance.may_object(site, field(event, "tool_name", str)):
        return {}
    from acc_guard._hooks import calls, opening

    decision = calls.before(site, opening.core_at(site), _call_in(event))
    if not (reason := decision.refusal or decision.question):
        return _context(event, decision.notes)
    reply = _specific(event, permissionDecision="deny" if decision.refusal else "ask", permissionDecisionReason=reason)
    return {**reply, "continue": False, "stopReason": decision.last_words} if decision.last_words else reply


def _succeeded(event: Json, site: Site) -> Json:
    tool, response = field(event, "tool_name", str), event.get("tool_response")
    # Claude Code knows when its own tools fail. Half of MCP servers leave their error unflagged.
    if tool.startswith("mcp__"):
        from acc_guard._failures.returned import is_failure, shows_a_file

        if not shows_a_file(tool) and is_failure(response := _unwrapped(response)):
            return _after(event, site, response, by_looks=True)
    return _after(event, site, None) if glance.awaits_success(site, tool) else {}


def _unwrapped(response: object) -> object:
    """Python's MCP servers give a plain value as {"result": value}, and Claude Code passes that on as text."""
    if isinstance(response, str) and response.startswith('{"result":'):
        with suppress(ValueError, RecursionError):
            return fields["result"] if len(fields := json.loads(response)) == 1 else fields
    return response


def _failed(event: Json, site: Site) -> Json:
    return {} if event.get("is_interrupt") else _after(event, site, field(event, "error", str))


def _after(event: Json, site: Site, error: object, *, by_looks: bool = False) -> Json:
    from acc_guard._healing.outcome import Trouble
    from acc_guard._hooks import calls, opening

    call = _call_in(event)
    call.trouble = None if error is None else Trouble(error, by_looks=by_looks)
    return _context(event, calls.after(site, opening.core_at(site), call))


def _stop(event: Json, site: Site) -> Json:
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


def _call_in(event: Json) -> "ObservedCall":
    from acc_guard._hooks.calls import ObservedCall

    tool, arguments = field(event, "tool_name", str), field(event, "tool_input", dict)
    if tool in _SHELLS:
        return ObservedCall(tool, arguments, labels=("description",), limits=("timeout", "run_in_background"))
    return ObservedCall(tool, arguments)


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
