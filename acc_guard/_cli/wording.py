"""Phrases that several commands share."""

from collections.abc import Mapping

PLURALS = {
    "pattern": "patterns",
    "fix": "fixes",
    "rule": "rules",
    "problem": "problems",
    "episode": "episodes",
    "delivery": "deliveries",
    "totals": "totals",
}
_ALWAYS_SHOWN = ("pattern", "fix", "episode")
FIRST_FAILURE = "the first failure of a guarded tool creates it"


def records(counts: Mapping[str, int]) -> str:
    """Such as "2 patterns, 1 fix and 0 episodes", from counts under the plural names."""
    shown = {one: many for one, many in PLURALS.items() if one in _ALWAYS_SHOWN or counts.get(many)}
    *first, last = (f"{counts[many]} {one if counts[many] == 1 else many}" for one, many in shown.items())
    return f"{', '.join(first)} and {last}"


def breakdown(counts: Mapping[str, int]) -> str:
    """Such as "2 critical, 1 normal", without the zeros."""
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)


def calls(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[ending]} {ending}" for ending in ("healed", "escalated", "refused"))


def moment(stamp: str) -> str:
    return f"{stamp[:10]} {stamp[11:19]} UTC"
