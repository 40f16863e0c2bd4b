"""Whether a job's output reaches anyone. No mend here names a recipient that the job did not."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from acc_guard._checks.cron.generations import part_of
from acc_guard._checks.cron.job import Job, text_of
from acc_guard._checks.cron.problem import WAY_OUT, Problem, quoted
from acc_guard._checks.cron.rules.session import TARGET, as_agent_turn

MODE = ("delivery", "mode")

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


def holder_of(job: Job) -> str:
    """The part in which the channel and the recipient belong."""
    return "payload" if job.named_generation == "g1" else "delivery"


def best_effort_key(job: Job) -> str:
    return "delivery.bestEffort" if "bestEffort" in job.part("delivery") else "bestEffortDeliver"


def channel_of(job: Job) -> str:
    """Empty when it is left to the last route."""
    channel = text_of(job.delivery.get("channel")).lower()
    return _channel_in(text_of(job.delivery.get("to"))) if channel in ("", "last") else channel


def has_recipient(job: Job) -> bool:
    to = str(job.delivery.get("to") or "").strip()
    return bool(to) and not re.fullmatch(r"[\w-]+:", to)


def named_mode(job: Job) -> str | None:
    """The mode that reaches the recipient whom the job names; None if it names none."""
    if not has_recipient(job) or any(_is_unfilled(text_of(job.delivery.get(key))) for key in ("channel", "to")):
        return None
    if _is_url(job.delivery.get("to")):
        return "webhook"
    return "announce" if channel_of(job) else None


def sends_blindly(job: Job) -> bool:
    return job.delivery["mode"] == "announce" and job.target not in ("main", "current") and not named_mode(job)


def mode(job: Job) -> Iterator[Problem]:
    block = job.given.get("delivery")
    if not isinstance(block, Mapping) or job.generation == "g1" or job.word(block.get("mode")) in _MODES:
        return
    given = block.get("mode")
    if given is None and (job.stored or job.retired_delivery):
        return
    meant = _mode_meant(job, given)
    remedy = f'Set `delivery.mode` to "{meant}"; the modes are announce, webhook and none.'
    if given is None:
        yield Problem("error", "missing_delivery_mode", "`delivery` has no `mode`.", remedy, {MODE: meant})
    else:
        effect = "it acts as announce" if job.stored else "OpenClaw rejects the job"
        message = f"{quoted(given)} is no delivery mode, so {effect}."
        yield Problem("error", "unknown_delivery_mode", message, remedy, {MODE: meant})


def _mode_meant(job: Job, given: object) -> str:
    if str(given).strip().lower() in _QUIET:
        return "none"
    if _is_url(job.delivery.get("to")):
        return "webhook"
    return "none" if job.target == "main" and not job.delivery.get("to") else "announce"


def webhooks(job: Job) -> Iterator[Problem]:
    holders = {
        "delivery": job.delivery,
        **{f"delivery.{key}": part_of(job.delivery, key) for key in ("failureDestination", "completionDestination")},
    }
    for name, holder in holders.items():
        if job.word(holder.get("mode")) == "webhook" and not _is_url(holder.get("to")):
            message = f"The webhook in `{name}` has no http(s) address."
            yield Problem("error", "invalid_webhook", message, f"Put the full URL in `{name}.to`.")


def announcement(job: Job) -> Iterator[Problem]:
    named = job.word(job.part("delivery").get("mode"))
    if not job.payload_kind or job.delivery["mode"] != "announce" or (named and named not in _MODES):
        return
    if job.target != "main":
        yield from _route(job)
    elif job.payload_kind in ("systemEvent", "script"):
        edits = {TARGET: "isolated", **(as_agent_turn(job) if job.payload_kind == "systemEvent" else {})}
        remedy = 'Use an agentTurn with "sessionTarget": "isolated", or take the delivery out.'
        yield Problem("error", "main_announce", "A main job cannot announce to a channel.", remedy, edits)


def _route(job: Job) -> Iterator[Problem]:
    holder, channel, to = holder_of(job), channel_of(job), text_of(job.delivery.get("to"))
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


def doubts(job: Job) -> Iterator[Problem]:
    if job.delivery["mode"] == "none":
        return
    for key in ("channel", "to"):
        if found := _PLACEHOLDER.search(text_of(job.delivery.get(key))[:500]):
            message = f"The delivery's `{key}` looks like an unfilled template, at {quoted(found[0])}."
            problem = Problem("warning", "placeholder_target", message, "Write the real value in its place.")
            yield _error_if_strict(job, problem) if _is_unfilled(text_of(job.delivery[key])) else problem
    if job.delivery.get("bestEffort") is True:
        message = 'With best-effort delivery a run reads "ok" even when its output reached no one.'
        yield Problem("warning", "best_effort", message, f"Remove `{best_effort_key(job)}` if the output must arrive.")


def _error_if_strict(job: Job, problem: Problem) -> Problem:
    if not job.strict:
        return problem
    return problem._replace(level="error", remedy=f"{problem.remedy} To keep it as it is, {WAY_OUT}")


def _is_unfilled(value: str) -> bool:
    """Beyond doubt: a name that people choose, such as #your-team, may only look like a template."""
    pattern = _TEMPLATE if re.search(r"[#@/]", value) else _PLACEHOLDER
    return bool(pattern.search(value[:500]))


def _channel_in(to: str) -> str:
    prefix = re.match(r"([a-z][\w-]{0,40}):(?!//)", to.lower())
    return prefix[1] if prefix and prefix[1] not in _RECIPIENT_KINDS else ""


def _is_url(value: object) -> bool:
    try:
        url = urlsplit(text_of(value))
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.hostname)
