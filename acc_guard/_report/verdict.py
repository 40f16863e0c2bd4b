"""The answer to "are the agents getting better?", in words."""

from acc_guard._plural import number
from acc_guard._records.codec import Json
from acc_guard._report.history import WEEK, unhealed

_HEADLINES = {"better": "Getting better", "worse": "Getting worse", "steady": "No clear change"}
_CHANGES = {"better": "down from", "worse": "up from", "steady": "against"}
_ELSEWHERE = (
    "Other agents on this store have recent failures. Report on one with `--agent NAME`, "
    "or on all with `ACC_GUARD_TEAM_MODE=true` and no agent named."
)


def in_words(figures: Json) -> tuple[str, str]:
    """A headline, and the sentence that backs it."""
    trend, history = figures["trend"], figures["history"]
    if figures["history_is_elsewhere"]:
        return "No recent history for this agent", _ELSEWHERE
    if not history["total"]:
        if not figures["failures"]["total"]:
            return "No failure is recorded yet", "The first failure of a guarded tool starts this report."
        whose = "this agent has" if figures["agent"] else "there is"
        kept = f"no episode of a failure from the last {history['kept_days']:g} days"
        return "No recent history", f"The store has all-time totals, but {whose} {kept}."
    days, direction = trend["days"], trend["direction"]
    recent = f"{number(unhealed(trend['recent']), 'failure')} went unhealed in the last {days} days"
    if direction is None:
        setting = ", and storage.episode_days keeps less" * (history["kept_days"] < 2 * WEEK)
        return "Too early to tell", f"{recent}. A trend needs {2 * WEEK} days of history{setting}."
    return _HEADLINES[direction], f"{recent}, {_CHANGES[direction]} {unhealed(trend['before']):,} in the {days} before."
