"""Replies to the events that the OpenClaw plugin sends."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acc_guard.integrations._hooks import Call, HookPaths, events, field, precheck, progress, writes

if TYPE_CHECKING:
    from acc_guard._records.call import State
    from acc_guard._records.episode import Act
    from acc_guard._transcripts.entries import Entry


# How calls and background commands have ended, in OpenClaw's own signs.

_NOTICE = r"(?m)^(?:System[^\n]{0,60}\] )?Exec (completed|failed) \(([\w-]+), ([^)\n]*)\)"
_NAME_IN_NOTICE = 8


def _never_ran(signs: Mapping[str, Any]) -> bool:
    """Return whether a call was blocked, or lacks an approval that a person has refused or has yet to give."""
    return str(signs.get("status")).startswith(("approval-", "blocked"))


def _was_aborted(signs: Mapping[str, Any], text: str) -> bool:
    """Return whether the run was stopped while the call ran."""
    return bool(signs.get("isError")) and text.strip() in ("Aborted", "Operation aborted", "Command aborted")


def _call_states(conversation: "Callable[[], Iterable[Entry]]", ids: Collection[str]) -> "dict[str, State]":
    """Return how these calls have ended. The id of a dispatched call holds that of the call in the history."""
    results = [entry for entry in conversation() if entry.kind == "result"]
    return {id_: _state(each) for each in results for id_ in ids if f":{each.call_id}:" in f":{id_}:"}


def _note_process_result(paths: HookPaths, params: Mapping[str, Any], signs: Mapping[str, Any], listed: object) -> None:
    """Note what the `process` tool has said of a command, or of those that it has ``listed``."""
    action, job = params.get("action"), params.get("sessionId")
    if action in ("kill", "remove"):  # Its status is that of the request, and says nothing of the command.
        writes.jobs_ended(paths, str(job).__eq__)
    told = [{**signs, "sessionId": job}] if action in ("poll", "log") else listed
    for each in told if isinstance(told, list) else ():
        if isinstance(each, dict) and each.get("status") in ("completed", "failed"):
            # A command that exits with an error has "completed" too.
            succeeded = each["status"] == "completed" and each.get("exitCode") == 0
            writes.jobs_ended(paths, str(each.get("sessionId")).__eq__, succeeded=succeeded)


def _note_job_notices(paths: HookPaths, prompt: str) -> None:
    """Note the end of each command that nobody has polled. A notice has only the start of its name."""
    for status, name, cause in re.findall(_NOTICE, prompt):

        def is_named(job: str, name: str = name) -> bool:
            return job[:_NAME_IN_NOTICE] == name

        writes.jobs_ended(paths, is_named, succeeded=(status, cause) == ("completed", "code 0"))


def _state(result: "Entry") -> "State":
    from acc_guard._failures.classify import classify_failure
    from acc_guard._failures.returned import is_failure
    from acc_guard._records.failure import Reach

    if _never_ran(result.signs):
        return "rejected"
    if is_failure({**result.signs, "content": [{"type": "text", "text": result.text}]}):
        return "rejected" if classify_failure(result.text).reach is Reach.REJECTED else "unknown"
    return "unknown" if result.signs.get("status") == "running" else "done"


# The events.

Json = dict[str, Any]

_SHOWN_WHOLE = 20_000
_CHECKED = ("cron", "automations", "message")
_ACTS: "dict[str, tuple[Act, str]]" = {
    "refusal": ("refusal", "refuse a call of"),
    "question": ("refusal", "ask a person before a call of"),
    "instead": ("refusal", "keep back a message that breaks the delivery policy"),
    "notes": ("remark", "add a note to a call of"),
    "briefing": ("remark", "add the briefing to the prompt"),
}
"""The fields of a reply on which the plugin acts, with what is noted in their place while the guard only observes."""


def reply_to(event: Json, paths: HookPaths) -> Json:
    """Return the reply to one event. A run is a task, and a gateway's agents share the store but not their memory."""
    agent = paths.agent or (event.get("agentId") if event.get("agentId") != "main" else None)
    session = f"openclaw/{event.get('sessionKey')}/{event.get('runId')}"
    conversation = f"openclaw/{event['sessionKey']}" if event.get("sessionKey") else session
    paths = paths._replace(agent=agent, session=session, conversation=conversation)
    if event.get("isOwner") is not True:
        paths = paths._replace(scope=_scope_of(event.get("sender"), conversation))
    handle = _HANDLERS.get(name := field(event, "hook", str))
    reply = handle(event, paths) if handle else {}
    if any(map(reply.get, _ACTS)) and events.only_observes(paths):
        events.would(paths, *next(act for key, act in _ACTS.items() if reply.get(key)), event.get("toolName"))
        reply = {key: value for key, value in reply.items() if key not in _ACTS}
    if name == "before":
        reply["scope"] = paths.scope
    if told := events.unreported_faults(paths, "openclaw", begins_turn=name == "prompt"):
        reply["faults"] = told
    return {**reply, "hasOpenWrites": True} if paths.open_mark.exists() else reply


def _scope_of(sender: object, conversation: str) -> str:
    """Return the scope of a sender who is not the owner, or that of the session if the sender is not known."""
    from acc_guard._records import codec

    is_named = isinstance(sender, str) and len(name := f"openclaw:{sender}") <= codec.MAX_SCOPE_LENGTH
    return name if is_named else codec.scope_of_conversation(f"{conversation}/{sender}" if sender else conversation)


def _prompt(event: Json, paths: HookPaths) -> Json:
    events.check_settings_and_store(paths)
    events.count_turn(paths)
    writes.turn_is_over(paths, partial(_call_states, partial(_conversation, event, brief=False)))
    _note_job_notices(paths, str(event.get("prompt")))
    told = ""
    if event.get("trigger") == "user":
        asked = {"role": "user", "content": event.get("prompt"), "provenance": event.get("inputProvenance")}
        entries = _conversation(event, asked, brief=True)
        if entries and entries[-1].kind == "human":
            writes.person_said(paths, entries[-1].text)
            told = events.record_correction(paths, entries)
    briefing = events.briefing(paths, partial(_is_in_prompt, event, paths))
    notice = told and f"[acc-guard] Pass this on to the user: {told}"
    return {"briefing": events.lines(briefing, notice), "known": _protected(paths)}


def _is_in_prompt(event: Json, paths: HookPaths, file: str) -> bool:
    """Return whether OpenClaw shows this file whole. Scheduled jobs and sub-agents do not get MEMORY.md."""
    if event.get("trigger") == "cron" or {"cron", "subagent"} & set(str(event.get("sessionKey")).split(":")):
        return False
    try:
        return (own := paths.workspace / "MEMORY.md").samefile(file) and own.stat().st_size <= _SHOWN_WHOLE
    except OSError:
        return False


def _protected(paths: HookPaths) -> Json:
    """Return what the plugin must not let through if we fail later."""
    from acc_guard.integrations._hooks.opening import settings_at

    settings, file = settings_at(paths)[1], precheck.read_settings(paths)
    if settings.only_observes:
        return {"observes": True, "destructive": []}
    conditions = [rule["condition"] for rule in precheck.rules_in_force(paths).rules.values()]
    return {
        "checksMessages": bool(settings.openclaw.delivery_policy) or file.mentions("delivery_policy"),
        "destructive": [name for name, tool in settings.tools.items() if tool.effect == "destructive"],
        "writing": [name for name, tool in settings.tools.items() if tool.key or tool.effect in ("atomic", "write")],
        "ruled": sorted({each["tool"] for each in conditions if each["action"] == "block"}),
    }


def _before(event: Json, paths: HookPaths) -> Json:
    refusal, question, notes, _ = events.before_call(paths, call := _call_in(event))
    if call.tool in _CHECKED and not refusal:
        from acc_guard.integrations._hooks.opening import core_at
        from acc_guard.integrations.openclaw import _checks

        refusal, warnings = _checks.check_call(paths, core := core_at(paths), call.tool, call.arguments)
        notes = events.lines(notes, warnings)
        if refusal and not core.settings.only_observes:
            writes.call_ended(paths, call.id, "rejected")
    return {"refusal": refusal, "question": question, "notes": notes}


def _result(event: Json, paths: HookPaths) -> Json:
    from acc_guard._failures.returned import is_failure

    text, signs = field(event, "text", str), field(event, "signs", dict)
    if (never_ran := _never_ran(signs)) or _was_aborted(signs, text):
        writes.call_ended(paths, event.get("toolCallId"), "rejected" if never_ran else "unknown")
        return {}
    # `exec` stops waiting for a slow command, and `process` tells how it has ended.
    call, job = _call_in(event), event.get("job") if signs.get("status") == "running" else None
    if call.tool == "process":
        _note_process_result(paths, call.arguments, signs, event.get("jobs"))
    elif (
        job and (said := events.left_running(paths, call, job, on_purpose=call.arguments.get("background"))) is not None
    ):
        return {"notes": said}
    flagged = is_failure(signs)
    stalled = progress.note_call(paths, call.tool, call.arguments, text, has_failed=flagged).text
    # Together, since an exit code of 0 outranks the text beside it.
    if flagged or is_failure({**signs, "content": [{"type": "text", "text": text}]}):
        code = code if type(code := signs.get("exitCode")) is int else None
        remark = events.call_failed(paths, call, text, text.strip() or signs, is_inferred=not flagged, exit_code=code)
    else:
        remark = events.call_succeeded(paths, call, text)
    return {"notes": events.lines(remark, stalled)}


def _finalize(event: Json, paths: HookPaths) -> Json:
    conversation = partial(_conversation, event, brief=False)
    writes.turn_is_over(paths, partial(_call_states, conversation))
    # OpenClaw has a cap of its own.
    judged = events.check_answer(paths, field(event, "answer", str), conversation, event.get("cwd"), is_again=False)
    return {"feedback": judged.feedback, "mark": judged.mark} if judged else {}


def _message(event: Json, paths: HookPaths) -> Json:
    from acc_guard.integrations._hooks.opening import core_at
    from acc_guard.integrations.openclaw import _checks

    return {"instead": _checks.check_message(paths, core_at(paths), field(event, "content", str), event.get("media"))}


def _call_in(event: Json) -> Call:
    tool, arguments = field(event, "toolName", str), field(event, "params", dict)
    return Call(tool, arguments, event.get("toolCallId"), arguments.get("workdir"))


def _conversation(event: Json, *more: Json, brief: bool) -> "list[Entry]":
    from acc_guard._transcripts.formats import OpenClaw

    reader = OpenClaw({}, Path(), brief=brief, session=(str(event.get("runId")), str(event.get("sessionKey"))))
    records = (
        {"type": "message", "id": f"m{n}", "message": m} for n, m in enumerate([*event.get("messages", ()), *more])
    )
    return [entry for record in records for entry in reader.read(record, 0)]


_HANDLERS: dict[str, Callable[[Json, HookPaths], Json]] = {
    "prompt": _prompt,
    "before": _before,
    "result": _result,
    "finalize": _finalize,
    "message": _message,
}
