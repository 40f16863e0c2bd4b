"""``acc-guard memory conflicts``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import memory_views
from acc_guard._cli.options import add_scope
from acc_guard._memory.agent_records import item_of

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    context.mention_missing_store()
    facts = {fact.id: fact for fact in context.memory.facts() if fact.conflicts}
    pairs = [
        {
            "newer": memory_views.of_item(item_of(newer), context.repository.settings),
            "older": memory_views.of_item(item_of(older), context.repository.settings),
            "preferred": newer.id if newer.at > older.at else None,
        }
        for newer in sorted(facts.values(), key=lambda fact: fact.at, reverse=True)
        for older in filter(None, map(facts.get, newer.conflicts))
        if (older.at, older.id) < (newer.at, newer.id)
    ]
    return {"total": len(pairs), "conflicts": pairs}


def show(screen: Screen, result: Json) -> None:
    if not result["conflicts"]:
        screen.say("No facts are known to contradict each other. `acc-guard memory evolve` compares the new ones.")
        return
    for pair in result["conflicts"]:
        marks = ("preferred", "superseded") if pair["preferred"] else ("same time", "same time")
        memory_views.show_item(screen, pair["newer"], marks[0])
        memory_views.show_item(screen, pair["older"], marks[1])
        screen.gap()
    screen.say(
        "`acc-guard forget ID` removes the one that is wrong, and names its notes. If the older is right, add it again."
    )
