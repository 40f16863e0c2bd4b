"""A job as OpenClaw understands it: spellings evened out, and defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from acc_guard._checks.cron.generations import KEYS, RETIRED_DELIVERY, Generation, infer, is_stored, part_of
from acc_guard._records.verdict import Level

BODIES = {"agentTurn": "message", "systemEvent": "text", "command": "argv", "script": "script"}
"""For each kind of payload, the key that says what to do."""
_TIMINGS = {"at": "at", "atMs": "at", "everyMs": "every", "expr": "cron", "cron": "cron"}
_SYSTEM_OWNED = ("heartbeat:", "skill-collection-review:")


def text_of(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


@dataclass(frozen=True)
class Job:
    given: Mapping[str, Any]
    now: datetime
    strict: bool = False
    named_generation: Generation | None = None
    being_saved: bool = False

    @cached_property
    def generation(self) -> Generation:
        return self.named_generation or infer(self.given, stored=self.stored)

    @property
    def stored(self) -> bool:
        # A model makes up an id readily, so a job on its way to the store needs a mark that only the store gives.
        if self.being_saved and all(self.given.get(key) is None for key in ("state", "createdAtMs")):
            return False
        return is_stored(self.given)

    @property
    def id(self) -> str:
        return text_of(self.given.get("id") or self.given.get("jobId"))

    @property
    def system_owned(self) -> bool:
        declared = text_of(self.given.get("declarationKey")).startswith(_SYSTEM_OWNED)
        return self.stored and (declared or self.payload.get("kind") == "heartbeat")

    @property
    def enabled(self) -> bool:
        enabled = self.given.get("enabled")
        return self.generation != "g1" if enabled is None else bool(enabled) and text_of(enabled).lower() != "false"

    @property
    def if_new(self) -> Level:
        """The level of what OpenClaw rejects in a new job and passes over in a stored one."""
        return "warning" if self.stored else "error"

    @property
    def unless_repaired(self) -> Level:
        """The level of a form that the second generation repairs, and later ones only in their store."""
        return "warning" if self.generation == "g2" or (self.stored and self.generation == "g3") else "error"

    def part(self, name: str) -> Mapping[str, Any]:
        return part_of(self.given, name) if name else self.given

    def word(self, value: object) -> str:
        """One of a fixed set of words. Only the first generation minds its case."""
        return text_of(value) if self.generation == "g1" else text_of(value).lower()

    @property
    def schedule(self) -> Mapping[str, Any]:
        return self.part("schedule")

    @property
    def payload(self) -> Mapping[str, Any]:
        return self.part("payload")

    def named_kind(self, part: str) -> str:
        """Empty when ``kind`` is missing or unknown."""
        word = self.word(self.part(part).get("kind"))
        return next((kind for kind in KEYS[part] if self.word(kind) == word), "")

    @cached_property
    def schedule_kind(self) -> str:
        implied = (kind for key, kind in _TIMINGS.items() if self.schedule.get(key) is not None)
        return self.named_kind("schedule") or next(implied, "")

    @cached_property
    def payload_kind(self) -> str:
        holder = self.payload or self.given
        return self.named_kind("payload") or next((kind for kind, key in BODIES.items() if holder.get(key)), "")

    @cached_property
    def named_target(self) -> str:
        """``session`` stands for any ``session:<id>``; empty when the target is missing or unknown."""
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
        """The first generation's keys, in the payload or beside it, as a ``delivery``."""
        found = {
            new: holder[old]
            for holder in (self.given, self.payload)
            for old, new in RETIRED_DELIVERY.items()
            if holder.get(old) not in (None, "")
        }
        if not found:
            return {}
        wish = found.pop("mode", self.generation != "g1" or "to" in found)
        off = not wish or text_of(wish).lower() in ("false", "none")
        return {"mode": "none" if off else "announce", **found}

    @cached_property
    def delivery(self) -> dict[str, Any]:
        """What is in force. Its ``mode`` is always announce, webhook or none."""
        block = {key: value for key, value in self.part("delivery").items() if value is not None}
        delivery = {**self.retired_delivery, **block}
        if not delivery:
            return {"mode": "none" if self.generation == "g1" or self.target == "main" else "announce"}
        mode = text_of(delivery.get("mode")).lower()
        return {**delivery, "mode": mode if mode in ("none", "webhook") else "announce"}
