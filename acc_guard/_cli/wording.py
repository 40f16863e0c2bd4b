"""Holds the phrases that several commands and pages share."""

import os
from collections.abc import Mapping
from typing import Any

from acc_guard._text import counted

PLURALS = {
    "pattern": "patterns",
    "fix": "fixes",
    "rule": "rules",
    "problem": "problems",
    "episode": "episodes",
    "delivery": "deliveries",
    "totals": "totals",
    "turn": "turns",
    "instruction": "instructions",
    "cue": "cues",
    "fact": "facts",
    "trace": "traces",
    "growth": "growth",
}
_NOUNS = {many: (one, many) for one, many in PLURALS.items()} | {
    "totals": ("set of totals", "sets of totals"),
    "traces": ("place in the palace", "places in the palace"),
    "growth": ("day of EXP", "days of EXP"),
}
DRY_RUN = "This was a dry run: nothing was stored."
HOW_TO_SETTLE = "An unknown write may or may not have taken effect. Look it up in the service that it went to"
FIRST_FAILURE = "the first failure of a guarded tool creates it"


def short_path(path: str) -> str:
    """Return a path from the working directory on, if it lies there."""
    return path.removeprefix(os.path.realpath(os.curdir).rstrip(os.sep) + os.sep)


def skip_line(skip: Mapping[str, Any]) -> str:
    """Return one line that says where something was passed over, and why."""
    return ": ".join(filter(None, (short_path(skip.get("path", "")), skip["place"], skip["reason"])))


def record_counts(counts: Mapping[str, int]) -> str:
    """Return a phrase such as "2 patterns and 1 fix", from counts under the plural names."""
    *first, last = [counted(counts[name], *nouns) for name, nouns in _NOUNS.items() if counts.get(name)] or ["nothing"]
    return f"{', '.join(first)} and {last}" if first else last


def breakdown(counts: Mapping[str, int]) -> str:
    """Return a phrase such as "2 critical, 1 normal", which leaves out the zeros."""
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)


def calls(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("healed", "escalated", "refused"))


def moment(stamp: str) -> str:
    return f"{stamp[:10]} {stamp[11:19]} UTC"


def days(first: str, last: str) -> str:
    return " to ".join(dict.fromkeys((first[:10], last[:10])))


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def status_of(pattern: Mapping[str, Any]) -> str:
    return "resolved" if pattern["resolved_at"] else "regression" if pattern["regressions"] else pattern["severity"]


def regression(pattern: Mapping[str, Any]) -> str | None:
    if not pattern["regressions"]:
        return None
    since = f" on {pattern['resolved_before'][:10]}" if pattern["resolved_before"] else ""
    return f"it came back after it was resolved{since}" + (
        f" ({n} times in all)" if (n := pattern["regressions"]) > 1 else ""
    )


def awaiting_review(count: int) -> str:
    return f"{counted(count, 'doubtful correction waits', 'doubtful corrections wait')} for `acc-guard mine review`."


def undone(figures: Mapping[str, Any]) -> str:
    """Return what the guard would have done, as in "2 retries, 1 hold", or nothing if it has never only observed.

    The mode here does not decide that, since the agent may have it from a variable of its own.
    """
    counts = figures["would_have"]["by_act"].items()
    made = (counted(n, act, "retries" if act == "retry" else f"{act}s").replace("_", "-") for act, n in counts if n)
    return ", ".join(made) or "no change so far" * (figures["mode"] == "observe")
