"""Checks where a job runs and whether its output reaches anyone.

Each ``check_`` function is a rule that ``review.py`` lists. No edit here names a recipient that the job did not.
"""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from urllib.parse import urlsplit

from acc_guard._checks.cron.job import (
    BODIES,
    RELEASES,
    TURN_STRICT_OFF,
    Edits,
    Job,
    Problem,
    part_of,
    quoted,
    stripped_text,
)
from acc_guard._checks.cron.schedule_rules import is_argv
from acc_guard._records.verdict import Level

_TARGET, _WAKE = ("", "sessionTarget"), ("", "wakeMode")

_TARGETS = {
    "systemEvent": ("main",),
    "agentTurn": ("isolated", "current", "session"),
    "command": ("isolated", "current", "session"),
    "script": ("main", "isolated"),
}

# A program's name alone is too often a word ("make dinner"), so what follows must look like its argument.
_SHELL = re.compile(
    r"""
    (?: (?i:(?:please\s+)?(?:exec|execute|run)(?:\s+(?:the\s+|this\s+)?(?:command|script))?[:\s])
      | 请?(?:执行|运行)(?:命令|脚本)?[:\uff1a]? )?
    [`$\s]{0,4} (?:sudo\s+|nohup\s+|[A-Z_]+=\S+\s+){0,5}
    (?: (?:\.{1,2}|~|\$HOME)/\S+
      | /(?:[\w.-]+/)+[\w.-]+
      | [\w./-]+\.(?:sh|py)(?:\s+-|[`.\u3002\s]*$)
      | (?:python[\d.]*|node|deno|bun|ruby|perl|php|bash|sh|zsh|pwsh|powershell|source|cd|curl|wget|rsync|ssh|tar
         |cp|mv|rm|mkdir|touch|cat|echo|find|ls|make|npx|tsx)
        \s+ (?:[-~./$"']\S | \S*[/\\]\S | \S+\.[a-z]\w*[`.,]?(?![!-~]))
      | (?:git|npm|pnpm|yarn|bun|uv|docker|kubectl|systemctl|openclaw|gh|pm2)
        \s+ (?:-\S | (?:run|exec|start|stop|restart|pull|push|add|commit|fetch|install|update|compose|gateway|doctor)\b)
    )
    """,
    re.VERBOSE | re.ASCII,
)


def _as_agent_turn(job: Job) -> Edits:
    message = job.payload.get("text") or job.payload.get("message")
    return {("payload", "kind"): "agentTurn", ("payload", "text"): None, ("payload", "message"): message}


def check_body(job: Job) -> Iterator[Problem]:
    key = BODIES.get(job.payload_kind)
    if not job.payload or key is None:
        return
    value = job.payload.get(key)
    if is_argv(value) if key == "argv" else stripped_text(value):
        return
    message = f"The {job.payload_kind} payload has no `{key}`, so there is nothing to run."
    twin = {"message": "text", "text": "message"}.get(key)
    if twin and stripped_text(job.payload.get(twin)):
        edits = {("payload", twin): None, ("payload", key): job.payload[twin]}
        yield Problem("error", "empty_payload", message, f"Rename `payload.{twin}` to `payload.{key}`.", edits)
    else:
        form = "a list of the program and its arguments" if key == "argv" else "text that says what to do"
        yield Problem("error", "empty_payload", message, f"Set `payload.{key}` to {form}.")


def check_target(job: Job) -> Iterator[Problem]:
    given = job.given.get("sessionTarget")
    if given not in (None, "") and not job.named_target:
        usual = "main" if job.payload_kind == "systemEvent" else "isolated"
        remedy = f'Set `sessionTarget` to "{usual}". An agent\'s name belongs in `agentId`.'
        message = f"{quoted(given)} is no session target."
        yield Problem("error", "unknown_session_target", message, remedy, {_TARGET: usual})
    elif job.target in ("current", "session") and job.generation == "g1":
        message, remedy = f"{RELEASES['g1']} has no target {quoted(given)}.", 'Use "isolated".'
        yield Problem("error", "unsupported_in_generation", message, remedy, {_TARGET: "isolated"})
    elif job.target in ("current", "session") and job.generation == "g2":
        message = f'OpenClaw 2026.3.13 and earlier replace the target {quoted(given)} with "isolated".'
        yield Problem("warning", "unsupported_in_generation", message, 'Upgrade OpenClaw, or use "isolated".')


def check_target_fits_payload(job: Job) -> Iterator[Problem]:
    kind = job.payload_kind
    if kind not in _TARGETS or job.target in _TARGETS[kind]:
        return
    effect = "every run is skipped" if job.stored else "OpenClaw rejects the job"
    message = f"The target {quoted(job.given.get('sessionTarget'))} takes no {kind} payload, so {effect}."
    if kind == "systemEvent":
        remedy = 'Make the payload {"kind": "agentTurn", "message": ...}, or set `sessionTarget` to "main".'
        yield Problem("error", "isolated_system_event", message, remedy, _as_agent_turn(job))
    else:
        code = "main_agent_turn" if kind == "agentTurn" else "target_payload_mismatch"
        yield Problem("error", code, message, 'Set `sessionTarget` to "isolated".', {_TARGET: "isolated"})


def check_conflicts(job: Job) -> Iterator[Problem]:
    conflict = partial(Problem, job.if_new, "conflicting_settings")
    timing, delivery = job.schedule_kind, job.delivery
    if job.given.get("trigger") and timing in ("at", "on-exit"):
        yield conflict(
            "A trigger needs an every, cron or stream schedule.", "Remove `trigger`, or change the schedule."
        )
    if job.given.get("trigger") and job.payload_kind == "script":
        remedy = "Remove `trigger`, and test the condition in the script."
        yield conflict("A script payload cannot have a trigger.", remedy)
    if job.given.get("pacing") and timing in ("at", "on-exit", "stream"):
        yield conflict("Pacing needs an every or cron schedule.", "Remove `pacing`.")
    if timing == "stream" and job.payload_kind == "command":
        yield conflict("A stream schedule cannot run a command payload.", "Use an agentTurn or a script payload.")
    if job.target == "main" and delivery.get("failureDestination") and delivery["mode"] == "none":
        remedy = "Remove `delivery.failureDestination`."
        yield conflict("A main job has a failure destination only with webhook delivery.", remedy)
    if delivery.get("completionDestination") and delivery["mode"] != "announce":
        yield conflict("A completion destination needs announce delivery.", "Remove `delivery.completionDestination`.")


def check_wake_mode(job: Job) -> Iterator[Problem]:
    given, remedy = job.given.get("wakeMode"), 'Set `wakeMode` to "now".'
    if given not in (None, "") and job.word(given) != job.wake_mode:
        level: Level = job.if_new if job.generation == "g1" else "warning"
        message = f"{quoted(given)} is no wake mode; there are now and next-heartbeat."
        yield Problem(level, "unknown_wake_mode", message, remedy, {_WAKE: "now"})
    elif job.target == "main" and job.payload_kind == "systemEvent" and job.wake_mode != "now":
        message = 'With next-heartbeat a main job reads "ok" once its text is queued, even if no turn follows.'
        yield Problem("warning", "main_next_heartbeat", message, remedy, {_WAKE: "now"})


def check_main_event(job: Job) -> Iterator[Problem]:
    if job.target != "main" or job.payload_kind != "systemEvent":
        return
    if _SHELL.match(stripped_text(job.payload.get("text"))[:500]):
        message = 'The event text looks like a shell command. Nothing executes it, and the run still reads "ok".'
        remedy = "Use an isolated agentTurn that says to run it"
        remedy += ", or a command payload." if job.generation == "g3" else "."
        yield Problem("warning", "shell_in_system_event", message, remedy)
    agent = stripped_text(job.given.get("agentId"))
    # Only the gateway's settings say which agent is the default one; a stored job has passed that test.
    if agent.lower() not in ("", "main") and not job.stored and job.generation != "g1":
        message = f"OpenClaw rejects a main job unless {quoted(agent)} is its default agent."
        yield Problem("warning", "main_other_agent", message, "For any other agent, use an isolated agentTurn.")


# The next rules ask whether a job's output reaches anyone.

_MODE = ("delivery", "mode")

_MODES = ("announce", "deliver", "webhook", "none")
_QUIET = ("silent", "quiet", "off", "no", "false", "never", "disabled", "mute", "internal")
# Plugins add channels, so this list only ever proves a mismatch.
_CHANNELS = ("telegram", "whatsapp", "discord", "slack", "signal", "imessage", "msteams", "matrix", "feishu")
_RECIPIENT_KINDS = ("user", "channel", "chat", "group", "room", "dm", "direct", "thread", "conversation", "chat_id")
_PLACEHOLDER = re.compile(
    r"\$\{|\{\{|\$[A-Z_]{3}|\{\w+\}|<[^<>@#]+>|(?<![A-Za-z])(?:(?i:your[_ -]|replace[_ -]?me|changeme)|CHAT_ID$|TODO$)"
    r"|(?:^|[:_+-])(?i:x{3,})$|^\[?REDACTED"
)
_TEMPLATE = re.compile(r"\$\{|\{\{|\{\w+\}|<[^<>@#]+>|YOUR_")


def recipient_part(job: Job) -> str:
    """Return the name of the job's part in which the channel and the recipient belong."""
    return "payload" if job.named_generation == "g1" else "delivery"


def best_effort_key(job: Job) -> str:
    return "delivery.bestEffort" if "bestEffort" in job.part("delivery") else "bestEffortDeliver"


def channel_of(job: Job) -> str:
    """Return the job's channel, or an empty text if it is left to the route that was used last."""
    channel = stripped_text(job.delivery.get("channel")).lower()
    return _channel_in(stripped_text(job.delivery.get("to"))) if channel in ("", "last") else channel


def has_recipient(job: Job) -> bool:
    to = str(job.delivery.get("to") or "").strip()
    return bool(to) and not re.fullmatch(r"[\w-]+:", to)


def _named_mode(job: Job) -> str | None:
    """Return the delivery mode that reaches the recipient whom the job names, or None if it names none."""
    if not has_recipient(job) or any(_is_unfilled(stripped_text(job.delivery.get(key))) for key in ("channel", "to")):
        return None
    if _is_url(job.delivery.get("to")):
        return "webhook"
    return "announce" if channel_of(job) else None


def sends_blindly(job: Job) -> bool:
    """Return whether the job announces to whichever chat was used last."""
    return job.delivery["mode"] == "announce" and job.target not in ("main", "current") and not _named_mode(job)


def check_mode(job: Job) -> Iterator[Problem]:
    block = job.given.get("delivery")
    if not isinstance(block, Mapping) or job.generation == "g1" or job.word(block.get("mode")) in _MODES:
        return
    given = block.get("mode")
    if given is None and (job.stored or job.retired_delivery):
        return
    meant = _mode_meant(job, given)
    remedy = f'Set `delivery.mode` to "{meant}"; the modes are announce, webhook and none.'
    if given is None:
        yield Problem("error", "missing_delivery_mode", "`delivery` has no `mode`.", remedy, {_MODE: meant})
    else:
        effect = "it acts as announce" if job.stored else "OpenClaw rejects the job"
        message = f"{quoted(given)} is no delivery mode, so {effect}."
        yield Problem("error", "unknown_delivery_mode", message, remedy, {_MODE: meant})


def _mode_meant(job: Job, given: object) -> str:
    if str(given).strip().lower() in _QUIET:
        return "none"
    if _is_url(job.delivery.get("to")):
        return "webhook"
    return "none" if job.target == "main" and not job.delivery.get("to") else "announce"


def check_webhooks(job: Job) -> Iterator[Problem]:
    holders = {
        "delivery": job.delivery,
        **{f"delivery.{key}": part_of(job.delivery, key) for key in ("failureDestination", "completionDestination")},
    }
    for name, holder in holders.items():
        if job.word(holder.get("mode")) == "webhook" and not _is_url(holder.get("to")):
            message = f"The webhook in `{name}` has no http(s) address."
            yield Problem("error", "invalid_webhook", message, f"Put the full URL in `{name}.to`.")


def check_announcement(job: Job) -> Iterator[Problem]:
    named = job.word(job.part("delivery").get("mode"))
    if not job.payload_kind or job.delivery["mode"] != "announce" or (named and named not in _MODES):
        return
    if job.target != "main":
        yield from _check_route(job)
    elif job.payload_kind in ("systemEvent", "script"):
        edits = {_TARGET: "isolated", **(_as_agent_turn(job) if job.payload_kind == "systemEvent" else {})}
        remedy = 'Use an agentTurn with "sessionTarget": "isolated", or take the delivery out.'
        yield Problem("error", "main_announce", "A main job cannot announce to a channel.", remedy, edits)


def _check_route(job: Job) -> Iterator[Problem]:
    holder, channel, to = recipient_part(job), channel_of(job), stripped_text(job.delivery.get("to"))
    prefix = _channel_in(to)
    if channel == "webchat":
        remedy = 'Name a chat channel and its recipient, or remove the channel and use "sessionTarget": "current".'
        yield Problem("error", "webchat_channel", "webchat is no outbound channel, so nothing is delivered.", remedy)
    elif channel != prefix and channel in _CHANNELS and prefix in _CHANNELS:
        message = f"The channel is {channel}, but the recipient is on {prefix}."
        yield Problem("error", "channel_mismatch", message, f"Make `{holder}.channel` and `{holder}.to` agree.")
    elif not channel and job.target != "current":
        message = "The output goes to the channel that was used last, and is lost when there is none."
        remedy = f"Set `{holder}.channel`" + ("." if to else f" and `{holder}.to`; ask for the recipient if need be.")
        yield Problem("warning", "implicit_route", message, remedy)
    elif not has_recipient(job) and job.target != "current":
        message = f"Delivery to {quoted(channel)} has no recipient, and fails unless one is remembered."
        remedy = f"Set `{holder}.to` to the id of the chat or the user; ask for it if need be."
        problem = Problem("warning", "channel_without_recipient", message, remedy)
        # The failure is known of `announce`, which the first generation lacks.
        yield problem if job.generation == "g1" else _error_if_strict(job, problem)


def check_placeholders_and_best_effort(job: Job) -> Iterator[Problem]:
    if job.delivery["mode"] == "none":
        return
    for key in ("channel", "to"):
        if found := _PLACEHOLDER.search(stripped_text(job.delivery.get(key))[:500]):
            message = f"The delivery's `{key}` looks like an unfilled template, at {quoted(found[0])}."
            problem = Problem("warning", "placeholder_target", message, "Write the real value in its place.")
            yield _error_if_strict(job, problem) if _is_unfilled(stripped_text(job.delivery[key])) else problem
    if job.delivery.get("bestEffort") is True:
        message = 'With best-effort delivery a run reads "ok" even when its output reached no one.'
        yield Problem("warning", "best_effort", message, f"Remove `{best_effort_key(job)}` if the output must arrive.")


def _error_if_strict(job: Job, problem: Problem) -> Problem:
    if not job.strict:
        return problem
    return problem._replace(level="error", remedy=f"{problem.remedy} To keep it as it is, {TURN_STRICT_OFF}")


def _is_unfilled(value: str) -> bool:
    """Return whether the value is surely a template. A name that people choose, such as #your-team, is not."""
    pattern = _TEMPLATE if re.search(r"[#@/]", value) else _PLACEHOLDER
    return bool(pattern.search(value[:500]))


def _channel_in(to: str) -> str:
    prefix = re.match(r"([a-z][\w-]{0,40}):(?!//)", to.lower())
    return prefix[1] if prefix and prefix[1] not in _RECIPIENT_KINDS else ""


def _is_url(value: object) -> bool:
    try:
        url = urlsplit(stripped_text(value))
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.hostname)


# Strict mode adds the Error Proof System's four rules, for a job that must produce content and deliver it.

_IF_NOT_STRICT = f"For a reminder or a silent chore, {TURN_STRICT_OFF}"


def check_strict_mode(job: Job) -> Iterator[Problem]:
    if not job.strict or not job.payload:
        return
    # A job that names no recipient may be a reminder or a silent chore, and only its author can say.
    mode = _named_mode(job)
    if job.payload_kind not in ("agentTurn", ""):
        edits = _as_agent_turn(job) if mode and job.payload_kind == "systemEvent" else None
        remedy = 'Make the payload {"kind": "agentTurn", "message": ...}.'
        yield _strict_problem("strict_payload", f"an agentTurn payload, not {job.payload_kind}", remedy, edits)
    if job.target != "isolated":
        remedy = 'Set `sessionTarget` to "isolated".'
        edits = {_TARGET: "isolated"} if mode else None
        yield _strict_problem("strict_target", f"an isolated session, not {job.target}", remedy, edits)
    if job.delivery["mode"] == "none":
        if job.generation == "g1":
            remedy = "Set `payload.deliver` to true, with `payload.channel` and `payload.to`."
            edits = {("payload", "deliver"): True}
        else:
            remedy = f'Set `delivery.mode` to "{mode or "announce"}"'
            remedy += "." if mode else ", with `delivery.channel` and `delivery.to`."
            edits = {_MODE: mode}
        yield _strict_problem("strict_delivery", "delivery to be on", remedy, edits if mode else None)
    if job.wake_mode != "now":
        yield _strict_problem("strict_wake_mode", "the wake mode now", 'Set `wakeMode` to "now".', {_WAKE: "now"})


def _strict_problem(code: str, need: str, remedy: str, edits: Edits | None) -> Problem:
    return Problem("error", code, f"Strict mode needs {need}.", f"{remedy} {_IF_NOT_STRICT}", edits)
