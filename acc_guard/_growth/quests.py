"""Three quests a day. Nothing is stored of them: they are drawn, checked and paid from the day's activity."""

from collections.abc import Mapping
from typing import NamedTuple

from acc_guard._records.codec import digest

BONUS = 15
_A_DAY = 3


class Quest(NamedTuple):
    activity: str
    needed: int
    exp: int
    text: str


# A change to this table would redraw past days, and with them change everyone's EXP.
QUESTS = (
    Quest("note", 1, 5, "Keep a note"),
    Quest("tagged", 1, 5, "Keep a note with a tag"),
    Quest("search", 3, 10, "Find something in memory three times"),
    Quest("review", 1, 10, "Review an item with `acc-guard memory review --done`"),
    Quest("fact", 1, 10, "Distil a fact"),
    Quest("long", 1, 15, "Keep a note of over 200 characters"),
    Quest("healed", 1, 20, "Heal a failure"),
)


def drawn(agent: str, day: str) -> list[Quest]:
    return sorted(QUESTS, key=lambda quest: digest(agent, day, quest.activity))[:_A_DAY]


def completed(agent: str, day: str, done: Mapping[str, float]) -> list[Quest]:
    return [quest for quest in drawn(agent, day) if done.get(quest.activity, 0) >= quest.needed]


def pay(quests: list[Quest]) -> int:
    return sum(quest.exp for quest in quests) + BONUS * (len(quests) == _A_DAY)
