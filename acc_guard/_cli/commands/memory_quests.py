"""``acc-guard memory quests``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._memory.growth import quests_today

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(context: Context, arguments: Namespace) -> Json:
    return quests_today(context.repository, context.places.agent)


def show(screen: Screen, result: Json) -> None:
    screen.say(f"Quests of {result['agent']} for {result['day']}")
    for quest in result["quests"]:
        state = "done" if quest["done"] else f"{quest['progress']} of {quest['needed']}"
        screen.field(state, f"{quest['text']} ({quest['exp']} EXP)", indent=2)
    screen.gap()
    if all(quest["done"] for quest in result["quests"]):
        screen.say(f"All are done: {result['earned']} EXP, with the bonus of {result['bonus']}.")
    else:
        screen.say(f"{result['earned']} EXP so far. Each pays by itself, and all three add {result['bonus']}.")
