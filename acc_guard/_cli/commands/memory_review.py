"""``acc-guard memory review``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli import wording
from acc_guard._cli.lookup import find_item
from acc_guard._cli.memory_views import of_item, show_item
from acc_guard._cli.options import add_scope
from acc_guard._memory import notes
from acc_guard._memory.earning import count
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


_MOST_ALERTS = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="with --done, these items in place of the review list")
    parser.add_argument("--done", action="store_true", help="mark them reviewed, which refreshes them")
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    if arguments.ids and not arguments.done:
        raise InputError("to mark these items reviewed, add --done")
    bank, size = context.memory, context.memory.settings.memory.review_size
    items = [find_item(context, id_) for id_ in arguments.ids]
    if arguments.done and not items:
        items = [each.item for each in notes.to_review(notes.readings(bank), size)]
    if reviewed := list(dict.fromkeys(item.id for item in items)):
        for id_ in reviewed:
            notes.touch(bank, id_)
        count(bank.repository, bank.agent, "review")
    readings = notes.readings(bank)
    bands, alerts = Counter(each.band for each in readings), notes.alerts(readings)

    def view(reading: notes.Reading) -> Json:
        return of_item(reading.item, bank.settings) | {"strength": round(reading.strength, 4), "band": reading.band}

    context.mention_missing_store()
    return {
        "reviewed": reviewed,
        "bands": {band: bands[band] for band in notes.BANDS},
        "review": [view(each) for each in notes.to_review(readings, size)],
        "alerts": {"total": len(alerts), "items": [view(each) for each in alerts[:_MOST_ALERTS]]},
    }


def show(screen: Screen, result: Json) -> None:
    if result["reviewed"]:
        screen.say(f"Reviewed and refreshed {_text.number(len(result['reviewed']), 'item')}.")
    if bands := wording.breakdown(result["bands"]):
        screen.say(f"Strength: {bands}.")
    if not result["review"]:
        screen.say("Nothing is due for review.")
    listed = {item["id"] for item in result["review"]}
    others = [item for item in result["alerts"]["items"] if item["id"] not in listed]
    for heading, items in (("To review", result["review"]), ("Also about to be forgotten", others)):
        if items:
            screen.heading(heading if listed else "About to be forgotten")
        for item in items:
            show_item(screen, item, f"strength {item['strength']:.2f}", item["band"])
    if listed or others:
        screen.gap()
        screen.say("`acc-guard memory review --done` refreshes the items to review; add ids to choose.")
    if result["bands"]["archivable"]:
        screen.say("`acc-guard memory archive --faded` puts the archivable ones out of search.")
