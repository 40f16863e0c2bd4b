"""The store's keys. They are ASCII whatever a tool is called, and part of the stored format."""

from acc_guard._records.codec import digest

PATTERNS = "pattern/"
FIXES = "fix/"
EPISODES = "episode/"
DELIVERIES = "delivery/"


def fixes_of(tool: str) -> str:
    return f"{FIXES}{digest(tool)}/"
