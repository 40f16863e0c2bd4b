"""Runs the cron and delivery checks on OpenClaw's own calls and messages."""

import os
from dataclasses import replace

from acc_guard._failures.redact import redact
from acc_guard._guard.core import Core
from acc_guard._healing import task
from acc_guard._records.call import MARK
from acc_guard._records.codec import Json
from acc_guard._records.errors import ConfigError
from acc_guard._records.verdict import Text, Verdict, error
from acc_guard._store import last_good
from acc_guard.integrations._hooks import HookPaths, precheck, short_digest, tasks

_SENDING = ("send", "broadcast", "reply", "thread-reply", "sendAttachment", "upload-file")
_TEXTS = ("message", "caption")
_FILES = ("media", "path", "filePath", "mediaUrl", "mediaUrls")
_WAY_OUT = "ask the user to set `openclaw.strict_cron = false` in acc-guard.toml."


def check_call(paths: HookPaths, core: Core, tool: str, params: Json) -> tuple[str | None, str]:
    """Check a call, and return its refusal, if any, and the warnings for a call that may run."""
    with tasks.stored_task(paths, core) as kept:
        # In the run's task, so that a mistake counts once however often the model tries.
        token = task.current.set(task.Frame(core, kept.task, None))
        try:
            verdict = _of_send(paths, core, params) if tool == "message" else _of_job(paths, core, params)
        finally:
            task.current.reset(token)
    if verdict is None or not verdict.findings:
        return None, ""
    if verdict.ok:
        return None, f"{MARK} {verdict}"
    return f"{MARK} `{tool}` was refused and did not run. {verdict}", ""


def check_message(paths: HookPaths, core: Core, content: str, media: object) -> str | None:
    """Return what to send in place of a message that breaks the policy. To send nothing would fail silently."""
    verdict = _delivery(paths, core, [content], [media])
    if verdict is None or verdict.ok:
        return None
    faults = [f"- {finding.message}" for finding in verdict.findings if finding.level == "error"]
    return "\n".join([f"{MARK} A message was held back, since it breaks the delivery policy:", *faults[:8]])


def _of_job(paths: HookPaths, core: Core, params: Json) -> Verdict | None:
    if params.get("action") not in ("add", "update"):
        return None
    from acc_guard._checks.cron.job import TURN_STRICT_OFF
    from acc_guard._guard.check_cron import check_cron, job_in_call, job_named_in

    file = precheck.read_settings(paths)
    is_hidden = file.mentions("strict_cron") and "strict_cron" not in file.tables.get("openclaw", {})
    job, strict = job_in_call(params), core.settings.openclaw.strict_cron or is_hidden
    stored = (lambda: job_named_in(params)) if params["action"] == "update" else None
    verdict = check_cron(core, job, strict=strict, being_saved=True, stored=stored)
    findings = tuple(replace(each, remedy=each.remedy.replace(TURN_STRICT_OFF, _WAY_OUT)) for each in verdict.findings)
    return replace(verdict, findings=findings)


def _of_send(paths: HookPaths, core: Core, params: Json) -> Verdict | None:
    if params.get("action", "send") not in _SENDING:
        return None
    return _delivery(paths, core, [params.get(name) for name in _TEXTS], [params.get(name) for name in _FILES])


def _delivery(paths: HookPaths, core: Core, texts: list[object], media: list[object]) -> Verdict | None:
    """Check a message. If it has an attachment, the policy is for that, and the caption gets the default check."""
    try:
        if (policy := _policy(paths, core)) is None:
            return None
    except ConfigError as fault:
        # Whoever gets the message may read this, and should not learn the machine's paths.
        cause = redact(str(fault)).replace(f"{paths.workspace}{os.sep}", "")
        finding = error("check_error", f"The policy cannot be read: {cause}", "Tell the user; nothing was sent.")
        return Verdict("delivery", (finding,))
    from acc_guard._guard.check_delivery import check_delivery

    named = [name for each in media for name in (each if isinstance(each, list) else [each]) if isinstance(name, str)]
    files = [name.removeprefix("file://") for name in named if name and "://" not in name.removeprefix("file://")]
    words = [Text(text) for text in texts if isinstance(text, str) and text.strip()]
    if files and words and not (caption := check_delivery(core, words)).ok:
        return caption
    return check_delivery(core, files or words, policy) if files or words else None


def _policy(paths: HookPaths, core: Core) -> Json | None:
    """Return the policy, or its last good state. Raises ConfigError if there is one of which nothing good is known."""
    if not (name := core.settings.openclaw.delivery_policy):
        if (file := precheck.read_settings(paths)).mentions("delivery_policy"):
            raise ConfigError(file.fault)
        return None
    from acc_guard._checks.delivery.policy import read_policy

    copy = f"policy-{short_digest(str(paths.workspace / name))}"
    kept: Json | None = last_good.read(paths.store, copy).get("policy")
    try:
        policy = read_policy(name, core.workspace)
    except ConfigError as fault:
        effect = "Messages are held back" if kept is None else "Its last good state applies"
        paths.report(f"The {redact(str(fault))}. {effect} until that is mended.")
        if kept is None:
            raise
        return kept
    if precheck.holds_a_secret(policy):
        last_good.remove(paths.store, copy)
    elif policy != kept:
        last_good.write(paths.store, copy, {"policy": policy})
    return policy
