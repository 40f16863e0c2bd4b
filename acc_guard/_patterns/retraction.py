"""Letting a file take back what it once said of a pattern. Merging alone only ever closes one, or raises it."""

from acc_guard._records.codec import Json
from acc_guard._records.severity import Severity, level


def retracted(claims: Json, said: Json, stored: Json) -> Json:
    """The fields to set in ``stored``, where a file's ``claims`` still stand and it has ``said`` otherwise."""
    changes: Json = {}
    if _closure(stored) == claims.get("closed") and not said.get("closed_at"):
        changes |= {"closed_at": None, "watched_since": said.get("watched_since")}
    if (raised := claims.get("raised")) and raised["to"] == _severity(stored):
        changes["min_severity"] = max(raised["from"], _severity(said), key=lambda name: level(Severity(name)))
    return {name: value for name, value in changes.items() if stored.get(name) != value}


def claims_after(claims: Json, before: Json, after: Json) -> Json:
    """What is this file's doing in a pattern that it has changed from ``before`` to ``after``."""
    result: Json = {}
    if after.get("closed_at") and (not before.get("closed_at") or _closure(before) == claims.get("closed")):
        result["closed"] = _closure(after)
    raised = claims.get("raised")
    start = raised["from"] if raised and raised["to"] == _severity(before) else _severity(before)
    if start != _severity(after):
        result["raised"] = {"from": start, "to": _severity(after)}
    return result


def _closure(pattern: Json) -> list[str | None]:
    """With the lesson, since a person who resolves a closed pattern changes only that."""
    return [pattern.get("closed_at"), pattern.get("mitigation")]


def _severity(pattern: Json) -> str:
    return str(pattern.get("min_severity", Severity.NORMAL.value))
