"""Models a cron job as OpenClaw understands it: its generation, its settings with their defaults, and when it fires.

The job format has three generations. In g1 the delivery is in the payload; g2 has ``delivery`` and converts the retired
keys; g3 rejects them. A stored job, which has an ``id`` or a ``state``, is judged by how it runs. Any other is judged
by whether OpenClaw would accept it.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import MAXYEAR, UTC, datetime, time, timedelta, timezone, tzinfo
from functools import cached_property
from itertools import islice, product
from typing import Any, Literal, NamedTuple

from acc_guard._checks.cron.times import Expression, from_ms, in_utc, instant_of, parse_expression, zone_of
from acc_guard._failures.redact import redact
from acc_guard._records.verdict import Finding, Level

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
"""These are the first generation's keys, each with its place in ``delivery``."""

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
    """Return the keys that a generation knows in this part, and none for a kind that it lacks."""
    return " ".join(KEYS[part].get(kind, ())[: GENERATIONS.index(generation) + 1]).split()


def part_of(job: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    part = job.get(name)
    return part if isinstance(part, Mapping) else {}


def _infer_generation(job: Mapping[str, Any], *, stored: bool) -> Generation:
    """Return the generation that a job was written for, judged by its keys."""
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


# A rule reports a problem, with the edits that mend it.

Place = tuple[str, str]
"""A place is a part of the job, or "" for the job itself, and a key in it."""
Edits = Mapping[Place, Any]
"""Edits give the new value at each place. None removes the key."""

TURN_STRICT_OFF = "turn strict mode off: strict=False, or no --strict."


class Problem(NamedTuple):
    level: Level
    code: str
    message: str
    remedy: str
    edits: Edits | None = None

    def finding(self, fixed: Mapping[str, Any] | None = None) -> Finding:
        return Finding(self.level, self.code, self.message, self.remedy, fixed=fixed)


def edited(job: Mapping[str, Any], edits: Edits) -> dict[str, Any]:
    result = dict(job)
    for (part, key), value in edits.items():
        holder = result
        if part:
            holder = result[part] = dict(part_of(result, part))
        if value is None:
            holder.pop(key, None)
        else:
            holder[key] = value
    return result


def place_name(place: Place) -> str:
    return redact(".".join(filter(None, place)), limit=100)


def quoted(value: object) -> str:
    return redact(json.dumps(value, ensure_ascii=False), limit=160)


BODIES = {"agentTurn": "message", "systemEvent": "text", "command": "argv", "script": "script"}
"""For each kind of payload, this gives the key that says what to do."""
_TIMINGS = {"at": "at", "atMs": "at", "everyMs": "every", "expr": "cron", "cron": "cron"}
_SYSTEM_OWNED = ("heartbeat:", "skill-collection-review:")


def stripped_text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


@dataclass(frozen=True)
class Job:
    """Reads a job as OpenClaw does, with its spellings evened out and its defaults filled in."""

    given: Mapping[str, Any]
    now: datetime
    strict: bool = False
    named_generation: Generation | None = None
    being_saved: bool = False

    @cached_property
    def generation(self) -> Generation:
        return self.named_generation or _infer_generation(self.given, stored=self.stored)

    @property
    def stored(self) -> bool:
        # A model makes up an id readily, so a job on its way to the store needs a mark that only the store gives.
        if self.being_saved and all(self.given.get(key) is None for key in ("state", "createdAtMs")):
            return False
        return any(self.given.get(key) is not None for key in ("id", "jobId", "state"))

    @property
    def id(self) -> str:
        return stripped_text(self.given.get("id") or self.given.get("jobId"))

    @property
    def system_owned(self) -> bool:
        declared = stripped_text(self.given.get("declarationKey")).startswith(_SYSTEM_OWNED)
        return self.stored and (declared or self.payload.get("kind") == "heartbeat")

    @property
    def enabled(self) -> bool:
        enabled = self.given.get("enabled")
        return (
            self.generation != "g1" if enabled is None else bool(enabled) and stripped_text(enabled).lower() != "false"
        )

    @property
    def if_new(self) -> Level:
        """Return the level of what OpenClaw rejects in a new job and passes over in a stored one."""
        return "warning" if self.stored else "error"

    @property
    def unless_repaired(self) -> Level:
        """Return the level of a form that the second generation repairs, and later ones only in their store."""
        return "warning" if self.generation == "g2" or (self.stored and self.generation == "g3") else "error"

    def part(self, name: str) -> Mapping[str, Any]:
        return part_of(self.given, name) if name else self.given

    def word(self, value: object) -> str:
        """Return a value as one of a fixed set of words. Only the first generation minds its case."""
        return stripped_text(value) if self.generation == "g1" else stripped_text(value).lower()

    @property
    def schedule(self) -> Mapping[str, Any]:
        return self.part("schedule")

    @property
    def payload(self) -> Mapping[str, Any]:
        return self.part("payload")

    def named_kind(self, part: str) -> str:
        """Return the part's ``kind``, or an empty text if that is missing or unknown."""
        word = self.word(self.part(part).get("kind"))
        return next((kind for kind in KEYS[part] if self.word(kind) == word), "")

    @cached_property
    def schedule_kind(self) -> str:
        implied = (kind for key, kind in _TIMINGS.items() if self.schedule.get(key) is not None)
        return self.named_kind("schedule") or next(implied, "")

    @property
    def croner(self) -> int:
        """Return the major version of croner, the scheduler, that the job's generation uses."""
        return 9 if self.generation == "g1" else 10

    @property
    def expression(self) -> Expression:
        return parse_expression(stripped_text(self.schedule.get("expr")), croner=self.croner)

    @property
    def moment(self) -> datetime | None:
        """Return the time at which a one-shot job fires."""
        return instant_of(self.schedule.get("at") or self.schedule.get("atMs"), lenient=self.generation != "g3")

    @property
    def interval(self) -> float | None:
        """Return the interval in milliseconds, if it is valid."""
        value = self.schedule.get("everyMs")
        with suppress(ValueError, OverflowError):
            if isinstance(value, str | int | float) and not isinstance(value, bool) and 1 <= float(value) <= _MAX_MS:
                return float(value) // 1
        return None

    @cached_property
    def payload_kind(self) -> str:
        holder = self.payload or self.given
        return self.named_kind("payload") or next((kind for kind, key in BODIES.items() if holder.get(key)), "")

    @cached_property
    def named_target(self) -> str:
        """Return the target, with ``session`` for any ``session:<id>``, or an empty text if missing or unknown."""
        word = self.word(self.given.get("sessionTarget"))
        if word.startswith("session:") and word != "session:":
            return "session"
        return word if word in ("main", "isolated", "current") else ""

    @property
    def default_target(self) -> str:
        if self.payload_kind == "systemEvent":
            return "main"
        in_chat = self.generation == "g3" and self.payload_kind == "agentTurn" and self.given.get("sessionKey")
        return "current" if in_chat and not self.stored else "isolated"

    @property
    def target(self) -> str:
        return self.named_target or self.default_target

    @property
    def wake_mode(self) -> str:
        word = self.word(self.given.get("wakeMode"))
        if word in ("now", "next-heartbeat"):
            return word
        return "next-heartbeat" if self.generation == "g1" else "now"

    @cached_property
    def retired_delivery(self) -> dict[str, Any]:
        """Return the first generation's keys, in the payload or beside it, as a ``delivery``."""
        found = {
            new: holder[old]
            for holder in (self.given, self.payload)
            for old, new in RETIRED_DELIVERY.items()
            if holder.get(old) not in (None, "")
        }
        if not found:
            return {}
        delivers = found.pop("mode", self.generation != "g1" or "to" in found)
        off = not delivers or stripped_text(delivers).lower() in ("false", "none")
        return {"mode": "none" if off else "announce", **found}

    @cached_property
    def delivery(self) -> dict[str, Any]:
        """Return the delivery that is in force. Its ``mode`` is always announce, webhook or none."""
        block = {key: value for key, value in self.part("delivery").items() if value is not None}
        delivery = {**self.retired_delivery, **block}
        if not delivery:
            return {"mode": "none" if self.generation == "g1" or self.target == "main" else "announce"}
        mode = stripped_text(delivery.get("mode")).lower()
        return {**delivery, "mode": mode if mode in ("none", "webhook") else "announce"}


# The rest of this file works out when a job fires.

# The rarest date, 29 February on a given weekday, comes within 40 years.
_YEARS_SEARCHED = 41
_MAX_MS = 864e13
_OFFSETS = [timezone(timedelta(minutes=minutes)) for minutes in (*range(-720, 841, 30), 345, 525, 765)]


def next_times(job: Job, count: int = 3) -> list[datetime]:
    """Return the next firings, in the job's zone or UTC. A job that is off, broken or run by an event has none."""
    found: list[datetime] = []
    if job.enabled:
        with suppress(ValueError, OverflowError):
            found.extend(islice(_times(job), count))
    return found


def due_by(job: Job, last: datetime) -> datetime | None:
    """Return the latest time at which a recurring job fires again after ``last``."""
    with suppress(ValueError, OverflowError):
        if job.schedule_kind == "every" and (interval := job.interval):
            return last + timedelta(milliseconds=interval)
        if job.schedule_kind != "cron":
            return None
        expression, name = job.expression, job.schedule.get("tz")
        # Without `tz` the gateway's zone is unknown: it may be any, and its clocks may go back an hour.
        zones = filter(None, [zone_of(name)]) if name else _OFFSETS
        slack = timedelta(hours=not name and len(expression.hours) < 24)
        if isinstance(stagger := job.schedule.get("staggerMs"), int | float):
            slack += timedelta(milliseconds=max(stagger, 0))
        times = [next(firing_times(expression, zone, last, skips_gap=job.generation == "g3"), None) for zone in zones]
        if times and all(times):
            return max(in_utc(each) for each in times if each) + slack
    return None


def firing_times(expression: Expression, zone: tzinfo, after: datetime, *, skips_gap: bool) -> Iterator[datetime]:
    """Yield the times at which an expression fires after ``after``.

    A time that the clocks repeat fires once. One that they leave out is skipped, or fires that much later.
    """
    while True:
        for wall in _wall_times(expression, after.astimezone(zone).replace(tzinfo=None)):
            instant = wall.replace(tzinfo=zone).astimezone(UTC)
            local = instant.astimezone(zone)
            if instant > after and not (skips_gap and local.replace(tzinfo=None) != wall):
                after = instant
                yield local
                break
        else:
            return


def _times(job: Job) -> Iterator[datetime]:
    if job.schedule_kind == "cron":
        name = job.schedule.get("tz")
        if zone := zone_of(name) if name else UTC:
            yield from firing_times(job.expression, zone, job.now, skips_gap=job.generation == "g3")
    elif job.schedule_kind == "at":
        if (moment := job.moment) and in_utc(moment) > job.now:
            yield in_utc(moment)
    elif job.schedule_kind == "every" and (interval := job.interval):
        step = timedelta(milliseconds=interval)
        # OpenClaw counts from the last run when that was late, and only the state shows it.
        anchors = (job.part("state").get("nextRunAtMs"), job.schedule.get("anchorMs"), job.given.get("createdAtMs"))
        due = next(filter(None, map(from_ms, anchors)), job.now)
        if due <= job.now:
            due += ((job.now - due) // step + 1) * step
        while True:
            yield due
            due += step


def _wall_times(expression: Expression, after: datetime) -> Iterator[datetime]:
    years = (year for year in expression.years or range(after.year, MAXYEAR) if year >= after.year)
    for year, month in product(islice(years, _YEARS_SEARCHED), expression.months):
        if (year, month) < (after.year, after.month):
            continue
        for day in (day for day in expression.days_in(year, month) if day >= after.date()):
            start = (after.hour, after.minute, after.second) if day == after.date() else ()
            for clock in product(expression.hours, expression.minutes, expression.seconds):
                if clock > start:
                    yield datetime.combine(day, time(*clock))
