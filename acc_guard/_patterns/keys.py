"""The store's keys. They are ASCII whatever a tool is called, and part of the stored format."""

from acc_guard._records.codec import digest

PATTERNS = "pattern/"
FIXES = "fix/"
RULES = "rule/"
PROBLEMS = "problem/"
TOTALS = "totals/"
EPISODES = "episode/"
KEPT_EPISODES = "kept/"
DELIVERIES = "delivery/"
TURNS = "turn/"
CUES = "cue/"
FACTS = "fact/"
TRACES = "trace/"
GROWTH = "growth/"
LOCAL = "local/"
"""Bookkeeping that means nothing in another store, and is not exported."""
NOTE_MARKERS = LOCAL + "note/"
MERGED = LOCAL + "merged/"
"""Followed by the key of a fact that was merged into another."""
MINED_UNTIL = LOCAL + "mining/since"


def fixes_of(tool: str) -> str:
    return f"{FIXES}{digest(tool)}/"


def of_episode(id_: str, kind: object, source: object) -> str:
    """What is never pruned lies apart, so that pruning need not read past it."""
    return (EPISODES if kind in ("healing", "event") and not source else KEPT_EPISODES) + id_


def of_agent(kind: str, agent: str) -> str:
    """Where one agent's ``FACTS``, ``TRACES`` or ``GROWTH`` lie, so that reading them reads nobody else's."""
    return f"{kind}{digest(agent)}/"
