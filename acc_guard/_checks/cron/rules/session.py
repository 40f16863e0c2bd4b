"""What a job does, and in which session."""

import re
from collections.abc import Callable, Iterator

from acc_guard._checks.cron.generations import RELEASES
from acc_guard._checks.cron.job import BODIES, Job, text_of
from acc_guard._checks.cron.problem import Edits, Problem, quoted
from acc_guard._checks.cron.rules.schedule import is_argv
from acc_guard._records.verdict import Level

TARGET, WAKE = ("", "sessionTarget"), ("", "wakeMode")

_TARGETS = {
    "systemEvent": ("main",),
    "agentTurn": ("isolated", "current", "session"),
    "command": ("isolated", "current", "session"),
    "script": ("main", "isolated"),
}

_CONFLICTS: tuple[tuple[Callable[[Job], object], str, str], ...] = (
    (
        lambda job: job.given.get("trigger") and job.schedule_kind in ("at", "on-exit"),
        "A trigger needs an every, cron or stream schedule.",
        "Remove `trigger`, or change the schedule.",
    ),
    (
        lambda job: job.given.get("trigger") and job.payload_kind == "script",
        "A script payload cannot have a trigger.",
        "Remove `trigger`, and test the condition in the script.",
    ),
    (
        lambda job: job.given.get("pacing") and job.schedule_kind in ("at", "on-exit", "stream"),
        "Pacing needs an every or cron schedule.",
        "Remove `pacing`.",
    ),
    (
        lambda job: job.schedule_kind == "stream" and job.payload_kind == "command",
        "A stream schedule cannot run a command payload.",
        "Use an agentTurn or a script payload.",
    ),
    (
        lambda job: job.target == "main" and job.delivery.get("failureDestination") and job.delivery["mode"] == "none",
        "A main job has a failure destination only with webhook delivery.",
        "Remove `delivery.failureDestination`.",
    ),
    (
        lambda job: job.delivery.get("completionDestination") and job.delivery["mode"] != "announce",
        "A completion destination needs announce delivery.",
        "Remove `delivery.completionDestination`.",
    ),
)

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


def as_agent_turn(job: Job) -> Edits:
    message = job.payload.get("text") or job.payload.get("message")
    return {("payload", "kind"): "agentTurn", ("payload", "text"): None, ("payload", "message"): message}


def body(job: Job) -> Iterator[Problem]:
    key = BODIES.get(job.payload_kind)
    if not job.payload or key is None:
        return
    value = job.payload.get(key)
    if is_argv(value) if key == "argv" else text_of(value):
        return
    message = f"The {job.payload_kind} payload has no `{key}`, so there is nothing to run."
    twin = {"message": "text", "text": "message"}.get(key)
    if twin and text_of(job.payload.get(twin)):
        edits = {("payload", twin): None, ("payload", key): job.payload[twin]}
        yield Problem("error", "empty_payload", message, f"Rename `payload.{twin}` to `payload.{key}`.", edits)
    else:
        form = "a list of the program and its arguments" if key == "argv" else "text that says what to do"
        yield Problem("error", "empty_payload", message, f"Set `payload.{key}` to {form}.")


def target(job: Job) -> Iterator[Problem]:
    given = job.given.get("sessionTarget")
    if given not in (None, "") and not job.named_target:
        usual = "main" if job.payload_kind == "systemEvent" else "isolated"
        remedy = f'Set `sessionTarget` to "{usual}". An agent\'s name belongs in `agentId`.'
        yield Problem(
            "error", "unknown_session_target", f"{quoted(given)} is no session target.", remedy, {TARGET: usual}
        )
    elif job.target in ("current", "session") and job.generation == "g1":
        message, remedy = f"{RELEASES['g1']} has no target {quoted(given)}.", 'Use "isolated".'
        yield Problem("error", "unsupported_in_generation", message, remedy, {TARGET: "isolated"})
    elif job.target in ("current", "session") and job.generation == "g2":
        message = f'OpenClaw 2026.3.13 and earlier replace the target {quoted(given)} with "isolated".'
        yield Problem("warning", "unsupported_in_generation", message, 'Upgrade OpenClaw, or use "isolated".')


def pair(job: Job) -> Iterator[Problem]:
    kind = job.payload_kind
    if kind not in _TARGETS or job.target in _TARGETS[kind]:
        return
    effect = "every run is skipped" if job.stored else "OpenClaw rejects the job"
    message = f"The target {quoted(job.given.get('sessionTarget'))} takes no {kind} payload, so {effect}."
    if kind == "systemEvent":
        remedy = 'Make the payload {"kind": "agentTurn", "message": ...}, or set `sessionTarget` to "main".'
        yield Problem("error", "isolated_system_event", message, remedy, as_agent_turn(job))
    else:
        code = "main_agent_turn" if kind == "agentTurn" else "target_payload_mismatch"
        yield Problem("error", code, message, 'Set `sessionTarget` to "isolated".', {TARGET: "isolated"})


def conflicts(job: Job) -> Iterator[Problem]:
    for holds, message, remedy in _CONFLICTS:
        if holds(job):
            yield Problem(job.if_new, "conflicting_settings", message, remedy)


def wake(job: Job) -> Iterator[Problem]:
    given, remedy = job.given.get("wakeMode"), 'Set `wakeMode` to "now".'
    if given not in (None, "") and job.word(given) != job.wake_mode:
        level: Level = job.if_new if job.generation == "g1" else "warning"
        message = f"{quoted(given)} is no wake mode; there are now and next-heartbeat."
        yield Problem(level, "unknown_wake_mode", message, remedy, {WAKE: "now"})
    elif job.target == "main" and job.payload_kind == "systemEvent" and job.wake_mode != "now":
        message = 'With next-heartbeat a main job reads "ok" once its text is queued, even if no turn follows.'
        yield Problem("warning", "main_next_heartbeat", message, remedy, {WAKE: "now"})


def main_event(job: Job) -> Iterator[Problem]:
    if job.target != "main" or job.payload_kind != "systemEvent":
        return
    if _SHELL.match(text_of(job.payload.get("text"))[:500]):
        message = 'The event text looks like a shell command. Nothing executes it, and the run still reads "ok".'
        remedy = "Use an isolated agentTurn that says to run it"
        remedy += ", or a command payload." if job.generation == "g3" else "."
        yield Problem("warning", "shell_in_system_event", message, remedy)
    agent = text_of(job.given.get("agentId"))
    # Only the gateway's settings say which agent is the default one; a stored job has passed that test.
    if agent.lower() not in ("", "main") and not job.stored and job.generation != "g1":
        message = f"OpenClaw rejects a main job unless {quoted(agent)} is its default agent."
        yield Problem("warning", "main_other_agent", message, "For any other agent, use an isolated agentTurn.")
