"""What earns raw points and EXP. The figures are Anima's, for the nearest thing that it counted."""

from collections.abc import Mapping
from typing import NamedTuple

DIMENSIONS = ("internalization", "application", "creation", "metacognition", "collaboration")
IMPORTED = "imported"
"""In place of a grade: Anima has paid for it already."""
MULTIPLIERS = {"S": 1.5, "A": 1.2, IMPORTED: 0.0}


class Activity(NamedTuple):
    dimension: str
    points: float
    exp: float
    once_a_day: bool = False


ACTIVITIES: Mapping[str, Activity] = {
    "note": Activity("internalization", 1, 1),
    "fact": Activity("internalization", 2, 2),
    "long": Activity("internalization", 0.5, 0),
    "tagged": Activity("internalization", 0.5, 0),
    "search": Activity("application", 2, 2),
    "healed": Activity("application", 3, 3),
    "rule_verified": Activity("application", 10, 10),
    "draft_rule": Activity("creation", 4, 4),
    "theme": Activity("creation", 10, 10),
    "review": Activity("metacognition", 5, 5, once_a_day=True),
    "learning": Activity("metacognition", 2, 2),
    "profile_view": Activity("metacognition", 1, 0, once_a_day=True),
    "quest": Activity("metacognition", 2, 0),
    "rule_shared": Activity("collaboration", 5, 5),
    "fix_shared": Activity("collaboration", 4, 3),
    "correction": Activity("collaboration", 3, 3),
}


def label(activity: str, grade: str = "") -> str:
    """How an activity is named in a record, such as ``note`` or ``note/S``."""
    return f"{activity}/{grade}" if grade in MULTIPLIERS else activity


def parts(label: str) -> tuple[str, str]:
    activity, _, grade = label.partition("/")
    return activity, grade
