"""Anima's ``exp_history.jsonl``."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from acc_guard._growth.activities import DIMENSIONS, IMPORTED, label
from acc_guard._growth.days import NO_DAY
from acc_guard._patterns.haul import Haul, Skip
from acc_guard._records.growth import Growth, is_amount

# For a row that names no dimension: a word in its action.
_DIMENSION_OF = {
    "search": "application",
    "code_review": "collaboration",
    "review": "metacognition",
    "quest": "metacognition",
    "shar": "creation",
    "collab": "collaboration",
}
# These left no file that is imported, so their raw points come from their rows.
_ACTIVITY_OF = {"memory_search": "search", "weekly_review": "review"}


def from_anima(rows: Iterable[Any], haul: Haul) -> None:
    """Anima has applied its multipliers and caps already, so each row's ``exp`` is carried as it is."""
    carried = defaultdict[str, dict[str, float]](dict)
    activity = defaultdict[str, Counter[str]](Counter)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping) or not is_amount(row.get("exp")):
            haul.skipped.append(Skip(f"EXP row {number}", 'it has no "exp" that is a number, 0 or more'))
            continue
        day, action = _day(row), str(row.get("action")).lower()
        dimension = _dimension(str(row.get("dimension")).strip().lower(), action)
        carried[day][dimension] = round(carried[day].get(dimension, 0) + row["exp"], 6)
        if action in _ACTIVITY_OF:
            activity[day][label(_ACTIVITY_OF[action], IMPORTED)] += 1
    haul.growth += (
        Growth(id=day, agent=haul.agent, activity=dict(activity[day]), carried=carried[day]) for day in sorted(carried)
    )


def _day(row: Mapping[str, Any]) -> str:
    """Never the day of the import: a second import would carry the row again."""
    for name in ("date", "timestamp"):
        with suppress(ValueError):
            return date.fromisoformat(str(row.get(name))[:10]).isoformat()
    return NO_DAY


def _dimension(stated: str, action: str) -> str:
    if stated in DIMENSIONS:
        return stated
    guessed = (name for word, name in _DIMENSION_OF.items() if word in action and stated != "understanding")
    return next(guessed, "internalization")
