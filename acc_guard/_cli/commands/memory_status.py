"""``acc-guard memory``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli import memory_views, wording
from acc_guard._cli.options import add_scope
from acc_guard._memory import notes, palace
from acc_guard._records.episode import is_archived
from acc_guard._records.fact import LEVELS, Fact

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_ALERTS = 5


def add_arguments(parser: ArgumentParser) -> None:
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    bank = context.memory
    kinds, rooms, items, traces, superseded = Counter[str](), Counter[str](), [], {}, 0
    for item, trace, place in palace.survey(bank):
        kinds[item.kind] += 1
        if trace:
            traces[item.id] = trace
        superseded += isinstance(item.record, Fact) and bool(item.record.superseded_by)
        if not is_archived(trace):
            rooms[place.room] += 1
            items.append(item)
    readings = notes.readings_of(items, traces, bank.settings)
    bands, alerts = Counter(each.band for each in readings), notes.alerts(readings)
    return {
        "agent": context.places.name,
        "kinds": dict.fromkeys(memory_views.KINDS, 0) | kinds,
        "superseded": superseded,
        "rooms": dict(rooms.most_common()),
        "bands": {band: bands[band] for band in notes.BANDS},
        "archived": kinds.total() - len(readings),
        "alerts": [
            memory_views.of_item(each.item, bank.settings) | {"strength": round(each.strength, 4)}
            for each in alerts[:_ALERTS]
        ],
        "alerts_total": len(alerts),
    }


def show(screen: Screen, result: Json) -> None:
    kinds = result["kinds"]
    if not any(kinds.values()):
        screen.say(f"The agent {result['agent']} remembers nothing yet. {memory_views.HOW_TO_START}")
        return
    screen.field("Agent", result["agent"])
    screen.field("Episodes", _counted({kind: count for kind, count in kinds.items() if kind not in LEVELS}) or "none")
    facts = _counted({"fact": kinds["fact"]}) or "none yet; `acc-guard memory evolve` distils them"
    screen.field("Facts", facts + f", {result['superseded']:,} superseded" * bool(result["superseded"]))
    screen.field("Pyramid", _counted({level: kinds[level] for level in LEVELS[1:]}))
    screen.field("Rooms", wording.breakdown(result["rooms"]))
    screen.field("Strength", wording.breakdown(result["bands"] | {"archived": result["archived"]}).replace("_", " "))
    if result["alerts"]:
        screen.heading(f"About to be forgotten: {result['alerts_total']:,}")
        for item in result["alerts"]:
            memory_views.show_item(screen, item, f"strength {item['strength']:.2f}")
        screen.say("A search hit refreshes an item, and so does `acc-guard memory review`.")


def _counted(counts: dict[str, int]) -> str:
    names = {"healing": ("healing cycle",), "draft_rule": ("draft rule",), "ontology": ("ontology", "ontologies")}
    return ", ".join(_text.number(count, *names.get(kind, (kind,))) for kind, count in counts.items() if count)
