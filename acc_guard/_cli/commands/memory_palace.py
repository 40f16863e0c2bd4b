"""``acc-guard memory palace``."""

from __future__ import annotations

import heapq
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli.options import add_scope
from acc_guard._failures.redact import printable
from acc_guard._failures.untrusted import shortened
from acc_guard._memory import palace
from acc_guard._memory.palace import Rooms
from acc_guard._records.episode import is_archived
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._memory.agent_records import Item
    from acc_guard._records.codec import Json

# How many locations of a room, and how many items of a location.
_OVERVIEW, _ONE_ROOM = (5, 3), (50, 20)
_SUMMARY = 100

_Locations = dict[str, list["Item"]]
_Branch = tuple[str, list["_Branch"]]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("room", metavar="ROOM", nargs="?", help="only this room, and more of it")
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    rooms = Rooms(context.memory.settings.rooms)
    floors: dict[str, defaultdict[str, _Locations]] = {floor: defaultdict(dict) for floor in palace.FLOORS}
    room_of: dict[str, str] = {}
    linked: dict[str, tuple[str, ...]] = {}
    archived = 0
    for item, trace, place in palace.survey(context.memory):
        if is_archived(trace):
            archived += 1
            continue
        floors[palace.floor_of(item)][place.room].setdefault(place.location, []).append(item)
        room_of[item.id], linked[item.id] = place.room, trace.links if trace else ()
    # A room that is no longer configured stays while a person or an import has something in it.
    names = [*rooms.names, *sorted({*room_of.values()} - {*rooms.names})]
    most_locations, most_items = _OVERVIEW
    if (wanted := arguments.room) is not None:
        if (name := wanted if wanted in names else rooms.named(wanted)) is None:
            raise InputError(f"there is no room {wanted!r}; choose from {', '.join(names)}")
        names, (most_locations, most_items) = [name], _ONE_ROOM

    def of_item(item: Item) -> Json:
        others = (id_ for id_ in linked[item.id] if room_of.get(id_) not in (None, room_of[item.id]))
        links = [{"id": id_, "room": room_of[id_]} for id_ in others]
        return {"id": item.id, "kind": item.kind, "summary": shortened(printable(item.text), _SUMMARY), "links": links}

    def of_room(name: str, locations: _Locations) -> Json:
        fullest = heapq.nsmallest(most_locations, locations.items(), key=lambda each: (-len(each[1]), each[0]))
        shown = [
            {"name": location, "total": len(items), "items": [of_item(item) for item in _newest(items, most_items)]}
            for location, items in fullest
        ]
        return {"name": name, "total": sum(map(len, locations.values())), "locations": shown}

    views = [_sum("rooms", [of_room(name, held[name]) for name in names], name=floor) for floor, held in floors.items()]
    if "json" in arguments:  # Not for the report, which says so in its own words.
        context.mention_missing_store()
    return _sum("floors", views, agent=context.places.name, archived=archived)


def show(screen: Screen, result: Json) -> None:
    floors = [
        _branch(floor, [_room(room) for room in floor["rooms"] if room["total"]])
        for floor in result["floors"]
        if floor["total"]
    ]
    screen.say(f"Palace of {result['agent']} ({_text.number(result['total'], 'item')})")
    _draw(screen, floors, 1)
    if empty := [room["name"] for room in result["floors"][0]["rooms"] if not _is_used(room["name"], result)]:
        screen.say(f"Empty: {', '.join(empty)}." + " `acc-guard memory add TEXT` keeps a note." * (not floors))
    if result["archived"]:
        screen.say(f"Not shown: {_text.number(result['archived'], 'archived item')}.")


def _newest(items: list[Item], most: int) -> list[Item]:
    return heapq.nlargest(most, items, key=lambda item: (item.at, item.id))


def _sum(key: str, parts: list[Json], **fields: object) -> Json:
    return {**fields, "total": sum(part["total"] for part in parts), key: parts}


def _is_used(name: str, result: Json) -> bool:
    return any(room["total"] for floor in result["floors"] for room in floor["rooms"] if room["name"] == name)


def _branch(part: Json, children: list[_Branch], shown: int | None = None) -> _Branch:
    more = 0 if shown is None else part["total"] - shown
    rest: list[_Branch] = [(f"and {_text.number(more, 'more item')}", [])] if more else []
    return f"+ {part['name']} ({part['total']:,})", children + rest


def _room(room: Json) -> _Branch:
    locations = [_branch(each, [*map(_item, each["items"])], len(each["items"])) for each in room["locations"]]
    return _branch(room, locations, sum(each["total"] for each in room["locations"]))


def _item(item: Json) -> _Branch:
    links: list[_Branch] = [(f"> see {link['room']}: {link['id']}", []) for link in item["links"]]
    return f"- {item['id']} ({item['kind']})", [(item["summary"], []), *links]


def _draw(screen: Screen, branches: list[_Branch], depth: int) -> None:
    for label, children in branches:
        screen.say(label, indent=2 * depth)
        _draw(screen, children, depth + 1)
