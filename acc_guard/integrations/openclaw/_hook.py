"""The events that the plugin sends, and our replies."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acc_guard._hooks import declared, events, faults, glance, news
from acc_guard._hooks.fields import field
from acc_guard._hooks.site import Site
from acc_guard.integrations.openclaw import _endings

if TYPE_CHECKING:
    from acc_guard._hooks.calls import ObservedCall
    from acc_guard._transcripts.entries import Entry

Json = dict[str, Any]

_CHECKED = ("cron", "automations", "message")


def reply_to(event: Json, site: Site) -> Json:
    """A run is a task. All of a gateway's agents share the store, and each has its own memory."""
    agent = site.agent or (event.get("agentId") if event.get("agentId") != "main" else None)
    session = f"openclaw/{event.get('sessionKey')}/{event.get('runId')}"
    conversation = f"openclaw/{event['sessionKey']}" if event.get("sessionKey") else session
    site = site._replace(agent=agent, session=session, conversation=conversation)
    if event.get("isOwner") is not True:
        site = site._replace(scope=_scope_of(event.get("sender"), conversation))
    handle = _HANDLERS.get(name := field(event, "hook", str))
    reply = handle(event, site) if handle else {}
    if name == "before":
        reply["scope"] = site.scope
    if told := faults.untold(site, "openclaw", begins_turn=name == "prompt"):
        reply["faults"] = told
    return {**reply, "hasOpenWrites": True} if site.open_mark.exists() else reply


def _scope_of(sender: object, conversation: str) -> str:
    """A run whose sender is not known has the scope of its session."""
    from acc_guard._records import scope

    is_named = isinstance(sender, str) and len(name := f"openclaw:{sender}") <= scope.MAX_LENGTH
    return name if is_named else scope.of_conversation(f"{conversation}/{sender}" if sender else conversation)


def _prompt(event: Json, site: Site) -> Json:
    faults.look(site)
    news.turn_is_over(site, partial(_endings.of_calls, partial(_conversation, event, brief=False)))
    _endings.hear_notices(site, str(event.get("prompt")))
    if event.get("trigger") == "user" and (event.get("messages") or site.open_mark.exists()):
        asked = {"role": "user", "content": event.get("prompt"), "provenance": event.get("inputProvenance")}
        entries = _conversation(event, asked, brief=True)
        if entries and entries[-1].kind == "human":
            news.person_said(site, entries[-1].text)
            events.hear(site, entries)
    return {"briefing": events.briefing(site), "known": _protected(site)}


def _protected(site: Site) -> Json:
    """Return what the plugin must not let through if we fail later."""
    from acc_guard._hooks.opening import settings_at

    settings, file = settings_at(site)[1], declared.read(site)
    conditions = [rule["condition"] for rule in glance.rules_in_force(site).rules.values()]
    return {
        "checksMessages": bool(settings.openclaw.delivery_policy) or file.mentions("delivery_policy"),
        "destructive": [name for name, tool in settings.tools.items() if tool.effect == "destructive"],
        "writing": [name for name, tool in settings.tools.items() if tool.key or tool.effect in ("atomic", "write")],
        "ruled": sorted({each["tool"] for each in conditions if each["action"] == "block"}),
    }


def _before(event: Json, site: Site) -> Json:
    tool = field(event, "toolName", str)
    if tool not in _CHECKED and not (glance.may_object(site, tool) or _may_write(event, site)):
        return {}
    from acc_guard._hooks import calls, opening

    core = opening.core_at(site)
    decision = calls.before(site, core, _call_in(event, site))
    refusal, notes = decision.refusal, decision.notes
    if tool in _CHECKED and not refusal:
        from acc_guard.integrations.openclaw import _checks

        refusal, warnings = _checks.of_call(site, core, tool, event["params"])
        notes = "\n".join(filter(None, (notes, warnings)))
        if refusal:
            news.call_ended(site, event.get("toolCallId"), "rejected")
    return {"refusal": refusal, "question": decision.question, "notes": notes}


def _result(event: Json, site: Site) -> Json:
    from acc_guard._failures.returned import is_failure

    text, signs = field(event, "text", str), field(event, "signs", dict)
    if (never_ran := _endings.never_ran(signs)) or _endings.was_aborted(signs, text):
        news.call_ended(site, event.get("toolCallId"), "rejected" if never_ran else "unknown")
        return {}
    # `exec` stops waiting for a slow command, and `process` tells how it has ended.
    job, params = event.get("job"), field(event, "params", dict)
    if event.get("toolName") == "process":
        _endings.hear_process(site, params, signs, event.get("jobs"))
    elif signs.get("status") == "running" and job and (site.open_mark.exists() or _may_write(event, site)):
        from acc_guard._hooks import calls, opening

        call, on_purpose = _call_in(event, site), bool(params.get("background"))
        return {"notes": calls.left_running(site, opening.core_at(site), call, str(job), on_purpose=on_purpose)}
    flagged = is_failure(signs)
    # Together, since an exit code of 0 outranks the text beside it.
    tool, whole = field(event, "toolName", str), {**signs, "content": [{"type": "text", "text": text}]}
    looks_failed = is_failure(whole)
    if not (flagged or looks_failed or glance.awaits_success(site, tool)):
        return {}
    from acc_guard._healing.outcome import Trouble
    from acc_guard._hooks import calls, opening

    call = _call_in(event, site)
    call.result = text
    call.trouble = Trouble(text.strip() or signs, by_looks=not flagged) if flagged or looks_failed else None
    return {"notes": calls.after(site, opening.core_at(site), call)}


def _finalize(event: Json, site: Site) -> Json:
    conversation = partial(_conversation, event, brief=False)
    news.turn_is_over(site, partial(_endings.of_calls, conversation))
    # OpenClaw has a cap of its own.
    judged = events.answered(site, field(event, "answer", str), conversation, event.get("cwd"), is_again=False)
    return {"feedback": judged.feedback, "mark": judged.mark} if judged else {}


def _message(event: Json, site: Site) -> Json:
    from acc_guard._hooks.opening import core_at
    from acc_guard.integrations.openclaw import _checks

    return {"instead": _checks.of_message(site, core_at(site), field(event, "content", str), event.get("media"))}


def _may_write(event: Json, site: Site) -> bool:
    params = field(event, "params", dict)
    return glance.may_write(site, field(event, "toolName", str), params, params.get("workdir"))


def _call_in(event: Json, site: Site) -> "ObservedCall":
    from acc_guard._hooks.calls import ObservedCall

    tool, arguments = field(event, "toolName", str), field(event, "params", dict)
    is_shell = tool == "exec"
    limits = ("timeout", "timeoutSeconds", "yieldMs", "background") if is_shell else ()
    call = ObservedCall(tool, arguments, labels=("title",) if is_shell else (), limits=limits)
    call.call_id = id_ if isinstance(id_ := event.get("toolCallId"), str) else None
    call.folder = Path(folder) if isinstance(folder := arguments.get("workdir"), str) else None
    call.can_end_run, call.may_write = False, _may_write(event, site)
    return call


def _conversation(event: Json, *more: Json, brief: bool) -> "list[Entry]":
    from acc_guard._transcripts.reading.formats.openclaw import OpenClaw

    reader = OpenClaw({}, Path(), brief=brief, session=(str(event.get("runId")), str(event.get("sessionKey"))))
    records = (
        {"type": "message", "id": f"m{n}", "message": m} for n, m in enumerate([*event.get("messages", ()), *more])
    )
    return [entry for record in records for entry in reader.read(record, 0)]


_HANDLERS: dict[str, Callable[[Json, Site], Json]] = {
    "prompt": _prompt,
    "before": _before,
    "result": _result,
    "finalize": _finalize,
    "message": _message,
}
