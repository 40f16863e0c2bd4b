"""What each generation of OpenClaw knows, and which one a job was written for."""

from collections.abc import Mapping
from typing import Any, Literal

from acc_guard._errors import ConfigError

Generation = Literal["g1", "g2", "g3"]
GENERATIONS: tuple[Generation, ...] = ("g1", "g2", "g3")
RELEASES = {"g1": "OpenClaw up to 2026.2.2", "g2": "OpenClaw 2026.2.3 to 2026.5", "g3": "OpenClaw from 2026.6.1"}

RETIRED_DELIVERY = {
    "deliver": "mode",
    "provider": "channel",
    "channel": "channel",
    "to": "to",
    "bestEffortDeliver": "bestEffort",
}
"""The first generation's keys, each with its place in ``delivery``."""

# For each kind, the keys that each generation added. A generation has what its last release had.
_Added = tuple[str, str, str]
_TOOLS = "toolsAllow toolsAllowIsDefault"
KEYS: dict[str, dict[str, _Added]] = {
    "": {
        "": (
            "name description agentId enabled deleteAfterRun schedule sessionTarget wakeMode payload",
            "delivery sessionKey failureAlert",
            "trigger pacing declarationKey displayName owner",
        )
    },
    "schedule": {
        "at": ("kind at", "", ""),
        "every": ("kind everyMs anchorMs", "", ""),
        "cron": ("kind expr tz", "staggerMs", ""),
        "on-exit": ("", "", "kind command cwd"),
        "stream": ("", "", "kind command cwd mode match batchMs maxBatchBytes"),
    },
    "payload": {
        "systemEvent": ("kind text", "", _TOOLS),
        "agentTurn": (
            "kind message model thinking timeoutSeconds",
            "fallbacks lightContext allowUnsafeExternalContent toolsAllow",
            "toolsAllowIsDefault",
        ),
        "command": ("", "", f"kind argv cwd env input timeoutSeconds noOutputTimeoutSeconds outputMaxBytes {_TOOLS}"),
        "script": ("", "", f"kind script timeoutSeconds toolBudget {_TOOLS}"),
    },
    "delivery": {"": ("", "mode channel to accountId threadId bestEffort failureDestination", "completionDestination")},
}

_NEWEST_KEYS = (*KEYS[""][""][2].split(), "configRevision", "scheduledToolPolicy", "effectiveAgentId")


def known_keys(part: str, kind: str, generation: Generation) -> list[str]:
    """Empty for a kind that the generation lacks."""
    return " ".join(KEYS[part].get(kind, ())[: GENERATIONS.index(generation) + 1]).split()


def checked_generation(name: object) -> Generation | None:
    for generation in (None, *GENERATIONS):
        if name == generation:
            return generation
    raise ConfigError(f"generation must be one of {', '.join(GENERATIONS)}, not {name!r}")


def is_stored(job: Mapping[str, Any]) -> bool:
    return any(job.get(key) is not None for key in ("id", "jobId", "state"))


def part_of(job: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    part = job.get(name)
    return part if isinstance(part, Mapping) else {}


def infer(job: Mapping[str, Any], *, stored: bool) -> Generation:
    schedule, payload = part_of(job, "schedule"), part_of(job, "payload")
    if (
        any(key in job for key in _NEWEST_KEYS)
        or schedule.get("kind") in ("on-exit", "stream")
        or payload.get("kind") in ("command", "script", "heartbeat")
        or str(job.get("sessionTarget")).startswith(("current", "session:"))
    ):
        return "g3"
    in_payload = any(payload.get(key) is not None for key in RETIRED_DELIVERY)
    beside = any(job.get(key) is not None for key in RETIRED_DELIVERY)
    # The second generation converts retired keys, on saving and on loading, so no job of its store has them.
    oldest = "atMs" in schedule or "isolation" in job or (in_payload and stored)
    if oldest and not beside and not any(key in job for key in KEYS[""][""][1].split()):
        return "g1"
    return "g2" if oldest or in_payload or beside else "g3"
