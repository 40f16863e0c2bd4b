"""``acc-guard memory show``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli import memory_views, wording
from acc_guard._cli.lookup import find_item
from acc_guard._cli.options import add_scope
from acc_guard._memory import notes, palace
from acc_guard._records.episode import is_archived
from acc_guard._records.fact import Fact

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_RELATED = {"sources": "Sources", "cited_by": "Cited by", "conflicts": "Conflicts with", "links": "Linked with"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an episode's or a fact's id, or the start of it")
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    bank = context.memory
    found = find_item(context, arguments.id)
    item, trace, place = next(palace.survey(bank, [found.id]), None) or (found, None, palace.Place("", "", ""))
    record, reading = item.record, notes.reading_of(item, bank.trace, bank.settings)
    fact = record if isinstance(record, Fact) else None

    def views(ids: Iterable[str]) -> list[Json]:
        return [memory_views.of_item(each, bank.settings) for each in map(bank.item, ids) if each]

    return {
        "item": memory_views.of_item(item, bank.settings),
        "repeats": 0 if isinstance(record, Fact) else record.repeats,
        "room": place.room,
        "location": place.location,
        "strength": round(reading.strength, 4),
        "band": reading.band,
        "accesses": trace.accesses if trace else 0,
        "archived": is_archived(trace),
        "superseded_by": fact.superseded_by if fact else None,
        "sources": views(fact.sources if fact else ()),
        "cited_by": views(each.id for each in bank.facts() if item.id in each.sources),
        "conflicts": views(fact.conflicts if fact else ()),
        "links": views(trace.links if trace else ()),
    }


def show(screen: Screen, result: Json) -> None:
    item = result["item"]
    screen.field("ID", item["id"], whole=True)
    screen.field("Kind", f"{item['kind']}, grade {item['grade']}" + ", archived" * result["archived"])
    for number, line in enumerate(item["text"].splitlines()):
        screen.field("" if number else "Text", line)
    screen.field("Source", item["source"])
    screen.field("Time", wording.moment(item["at"]))
    screen.field("Tags", ", ".join(item["tags"]))
    screen.field("Repeats", result["repeats"] or None)
    screen.field("Room", f"{result['room']} / {result['location']}")
    accesses = _text.number(result["accesses"], "access", "accesses")
    screen.field("Strength", f"{result['strength']:.2f} ({result['band'].replace('_', ' ')}), after {accesses}")
    screen.field("Superseded", result["superseded_by"] and f"by {result['superseded_by']}")
    for name, title in _RELATED.items():
        if result[name]:
            screen.heading(title)
        for each in result[name]:
            memory_views.show_item(screen, each)
