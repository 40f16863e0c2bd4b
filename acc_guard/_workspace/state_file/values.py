"""Values as the scripts write them, and as people and agents type them."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

from acc_guard._patterns.haul import Skip
from acc_guard._records.codec import Json
from acc_guard._records.pattern import signature_of_name
from acc_guard._records.severity import Severity
from acc_guard._workspace.state_file.layout import THRESHOLDS
from acc_guard._workspace.times import time_in

T = TypeVar("T")

_NUMBER = re.compile(r"\s*(\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(\.\d{1,15})?\s*(?:x|times?|d|days?)?\s*", re.IGNORECASE)
_MAX_NUMBER = 10**15
_FILLERS = frozenset(
    {"", "be_more_careful", "be_careful", "learned_to_avoid", "learned_to_avoid_this"}
    | {"unknown", "none", "null", "n_a", "tbd", "todo"}
)
_SEVERITIES = {
    **dict.fromkeys(("normal", "low", "info"), Severity.NORMAL),
    **dict.fromkeys(("warning", "warn", "medium"), Severity.WARNING),
    **dict.fromkeys(("critical", "high"), Severity.CRITICAL),
}


class Fields:
    """One object of the file. Each value is taken out of it, so that the unknown ones are left."""

    def __init__(self, given: Json, place: str, skipped: list[Skip]) -> None:
        self.rest = dict(given)
        self._place = place
        self._skipped = skipped

    def take(self, convert: Callable[[Any], T | None], *keys: str) -> T | None:
        """The first usable value among these spellings of one field."""
        found = None
        for key in keys:
            value = self.rest.pop(key, None)
            if value is None or value == "":
                continue
            try:
                converted = convert(value)
            except ValueError as error:
                self._skipped.append(Skip(f"{self._place}.{key}", f"{error}; the value is passed over"))
            else:
                found = converted if found is None else found
        return found

    def inner(self, key: str) -> "Fields":
        """A lesson is an object, or only its text."""
        value = self.rest.pop(key, None)
        given = value if isinstance(value, dict) else {"mitigation": value}
        return Fields(given, f"{self._place}.{key}", self._skipped)


def number(value: Any) -> float:
    if isinstance(value, str) and (match := _NUMBER.fullmatch(value)):
        value = float(match[1].replace(",", "") + (match[2] or ""))
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < _MAX_NUMBER:
        raise ValueError("not a number of 0 or more")
    return int(value) if value == int(value) else float(value)


def whole(value: Any) -> int:
    if not isinstance(result := number(value), int):
        raise ValueError("not a whole number")
    return result


def flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError("not true or false")
    return word in ("true", "yes", "1")


def moment(value: Any) -> datetime:
    # Seconds or milliseconds since 1970; a smaller number is more likely a year or a mistake.
    if isinstance(value, int | float) and (10**9 <= value < 10**10 or 10**12 <= value < 10**13):
        return datetime.fromtimestamp(value if value < 10**10 else value / 1000, UTC)
    if found := time_in(value):
        return found
    raise ValueError("not a time such as 2026-01-31T09:00:00Z")


def text(value: Any) -> str | None:
    if isinstance(value, list):
        return "\n".join(texts(value)) or None
    if isinstance(value, bool) or value in (None, {}):
        return None
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).strip() or None


def texts(value: Any) -> list[str]:
    return [said for item in (value if isinstance(value, list) else [value]) if (said := text(item))]


def advice(value: Any) -> str | None:
    """None for the words that the scripts put where nobody gave any."""
    said = text(value)
    return None if said is None or (len(said) < 40 and signature_of_name(said) in _FILLERS) else said


def severity(value: Any) -> Severity:
    if (found := _SEVERITIES.get(signature_of_name(str(value)))) is None:
        raise ValueError("not normal, warning or critical")
    return found


def thresholds(config: Any, skipped: list[Skip] | None = None) -> Json:
    """By the names of our settings."""
    fields = Fields(config if isinstance(config, dict) else {}, "config", [] if skipped is None else skipped)
    return {ours: limit for ours, theirs in THRESHOLDS.items() if (limit := fields.take(number, theirs))}
