"""A finding with the change that mends it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from acc_guard._checks.cron.generations import part_of
from acc_guard._failures.redact import redact
from acc_guard._records.verdict import Level

Place = tuple[str, str]
"""A part of the job, or "" for the job itself, and a key in it."""
Edits = Mapping[Place, Any]
"""The new value at each place; None removes the key."""

WAY_OUT = "turn strict mode off: strict=False, or no --strict."


class Problem(NamedTuple):
    level: Level
    code: str
    message: str
    remedy: str
    edits: Edits | None = None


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


def named(place: Place) -> str:
    return redact(".".join(filter(None, place)), limit=100)


def quoted(value: object) -> str:
    return redact(json.dumps(value, ensure_ascii=False), limit=160)
