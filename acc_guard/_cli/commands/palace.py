"""The commands here show where the memory's items are filed, move them, and review or archive those that fade."""

import heapq
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator

from acc_guard._cli import wording
from acc_guard._cli.commands import Command
from acc_guard._cli.commands.memory import item_json, show_item
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_scope
from acc_guard._cli.screen import Screen
from acc_guard._failures.redact import printable
from acc_guard._failures.untrusted import shortened
from acc_guard._memory import earning, notes, palace
from acc_guard._memory.agent_records import Item
from acc_guard._memory.palace import Rooms
from acc_guard._records.codec import Json
from acc_guard._records.episode import is_archived
from acc_guard._records.errors import InputError
from acc_guard._text import counted

# Each pair says how many locations of a room are shown, and how many items of a location.
_OVERVIEW, _ONE_ROOM = (5, 3), (50, 20)
_SUMMARY = 100
_Locations = dict[str, list[Item]]


class ShowPalace(Command):
    example = "acc-guard memory palace"
    json_fields = """
        agent, total, archived, floors [{name, total, rooms [{name, total, locations [{name, total, items [{id, kind,
        summary, links [{id, room}]}]}]}]}]. Each total includes what is not listed.
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("room", metavar="ROOM", nargs="?", help="only this room, and more of it")
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        rooms = Rooms(context.memory.settings.rooms, context.memory.traces().values())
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

        def summary_of(item: Item) -> Json:
            others = (id_ for id_ in linked[item.id] if room_of.get(id_) not in (None, room_of[item.id]))
            links = [{"id": id_, "room": room_of[id_]} for id_ in others]
            summary = shortened(printable(item.text), _SUMMARY)
            return {"id": item.id, "kind": item.kind, "summary": summary, "links": links}

        def of_location(name: str, items: list[Item]) -> Json:
            newest = heapq.nlargest(most_items, items, key=lambda item: (item.at, item.id))
            return {"name": name, "total": len(items), "items": list(map(summary_of, newest))}

        def of_room(name: str, locations: _Locations) -> Json:
            fullest = heapq.nsmallest(most_locations, locations.items(), key=lambda each: (-len(each[1]), each[0]))
            shown = [of_location(*each) for each in fullest]
            return {"name": name, "total": sum(map(len, locations.values())), "locations": shown}

        floor_rows = [
            _with_total("rooms", [of_room(name, held[name]) for name in names], name=floor)
            for floor, held in floors.items()
        ]
        if "json" in arguments:  # The report runs this too, and has its own words for it.
            context.mention_missing_store()
        return _with_total("floors", floor_rows, agent=context.places.name, archived=archived)

    def show(self, screen: Screen, result: Json) -> None:
        screen.say(f"Palace of {result['agent']} ({counted(result['total'], 'item')})")
        for floor in _branches(screen, result["floors"], 2):
            for room in _branches(screen, floor["rooms"], 4):
                for location in _branches(screen, room["locations"], 6):
                    _show_location(screen, location)
                screen.more(room["total"] - sum(each["total"] for each in room["locations"]), indent=6)
        used = {room["name"] for floor in result["floors"] for room in floor["rooms"] if room["total"]}
        if empty := [room["name"] for room in result["floors"][0]["rooms"] if room["name"] not in used]:
            screen.say(f"Empty: {', '.join(empty)}." + " `acc-guard memory add TEXT` keeps a note." * (not used))
        if result["archived"]:
            screen.say(f"Not shown: {counted(result['archived'], 'archived item')}.")


def _with_total(key: str, parts: list[Json], **fields: object) -> Json:
    return {**fields, "total": sum(part["total"] for part in parts), key: parts}


def _branches(screen: Screen, parts: list[Json], indent: int) -> Iterator[Json]:
    """Print the name of each part that holds anything, and yield the part, so that its content follows."""
    for part in parts:
        if part["total"]:
            screen.say(f"+ {part['name']} ({part['total']:,})", indent=indent)
            yield part


def _show_location(screen: Screen, location: Json) -> None:
    for item in location["items"]:
        screen.say(f"- {item['id']} ({item['kind']})", indent=8)
        screen.say(item["summary"], indent=10)
        for link in item["links"]:
            screen.say(f"> see {link['room']}: {link['id']}", indent=10)
    screen.more(location["total"] - len(location["items"]), indent=8)


class Move(Command):
    example = "acc-guard memory move 7d02aa project"
    json_fields = "id, room, previous_room"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", metavar="ID", help="an episode's or a fact's id, or the start of it")
        parser.add_argument("room", metavar="ROOM", help="a room of the palace")
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        records, item = context.memory, context.find_item(arguments.id)
        rooms = Rooms(records.settings.rooms, records.within(item.record.scope).traces().values())
        if (room := rooms.named(arguments.room)) is None:
            raise InputError(
                f"there is no room {arguments.room!r}; choose from {', '.join(rooms.names)}, "
                "or add it under [rooms] in acc-guard.toml"
            )
        before = palace.place_of(item, records.trace(item.id), rooms).room
        palace.move(records, item, room)
        return {"id": item.id, "room": room, "previous_room": before}

    def show(self, screen: Screen, result: Json) -> None:
        screen.say(f"{result['id']} is in {result['room']}, and stays there until you move it.")


_MOST_ALERTS = 10


class Review(Command):
    example = "acc-guard memory review --done"
    json_fields = """
        reviewed (ids), bands (a count for each), review [{<item>, strength, band}], alerts {total, items (as in
        review)}
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("ids", metavar="ID", nargs="*", help="with --done, these items in place of the review list")
        parser.add_argument("--done", action="store_true", help="mark them reviewed, which refreshes them")
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        if arguments.ids and not arguments.done:
            raise InputError("to mark these items reviewed, add --done")
        records, size = context.memory, context.memory.settings.memory.review_size
        items = [context.find_item(id_) for id_ in arguments.ids]
        if arguments.done and not items:
            items = [each.item for each in notes.to_review(notes.strengths(records), size)]
        if reviewed := list(dict.fromkeys(item.id for item in items)):
            for id_ in reviewed:
                notes.touch(records, id_)
            earning.count_activity(records.repository, records.agent, "review")
        readings = notes.strengths(records)
        bands, alerts = Counter(each.band for each in readings), notes.alerts(readings)

        def reading_json(reading: notes.ItemStrength) -> Json:
            strength = round(reading.strength, 4)
            return item_json(reading.item, records.settings) | {"strength": strength, "band": reading.band}

        context.mention_missing_store()
        return {
            "reviewed": reviewed,
            "bands": {band: bands[band] for band in notes.BANDS},
            "review": [reading_json(each) for each in notes.to_review(readings, size)],
            "alerts": {"total": len(alerts), "items": [reading_json(each) for each in alerts[:_MOST_ALERTS]]},
        }

    def show(self, screen: Screen, result: Json) -> None:
        if result["reviewed"]:
            screen.say(f"Reviewed and refreshed {counted(len(result['reviewed']), 'item')}.")
        if bands := wording.breakdown(result["bands"]):
            screen.say(f"Strength: {bands.replace('_', ' ')}.")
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
            screen.remark("`acc-guard memory review --done` refreshes the items to review; add ids to choose.")
        if result["bands"]["archivable"]:
            screen.say("`acc-guard memory archive --faded` puts the archivable ones out of search.")


_LISTED = 20


class Archive(Command):
    example = "acc-guard memory archive --faded --dry-run"
    json_fields = "dry_run, archived (ids)"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("ids", metavar="ID", nargs="*", help="an episode's or a fact's id, or the start of it")
        parser.add_argument("--faded", action="store_true", help="every item whose strength is under 0.1")
        parser.add_argument("--dry-run", action="store_true", help="say what would be archived, and archive nothing")
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        if bool(arguments.ids) == arguments.faded:
            raise InputError("say what to archive: either ids or --faded")
        records = context.memory
        if arguments.faded:
            ids = [each.item.id for each in notes.strengths(records) if each.band == "archivable"]
        else:
            named = notes.with_copies(records, (context.find_item(id_).id for id_ in arguments.ids))
            ids = [id_ for id_ in named if not is_archived(records.trace(id_))]
        for id_ in () if arguments.dry_run else ids:
            notes.set_archived(records, id_, True)
        context.mention_missing_store()
        return {"dry_run": arguments.dry_run, "archived": ids}

    def show(self, screen: Screen, result: Json) -> None:
        if not (ids := result["archived"]):
            screen.say("Nothing is left to archive.")
            return
        screen.say(f"{'Would archive' if result['dry_run'] else 'Archived'} {counted(len(ids), 'item')}:")
        for id_ in ids[:_LISTED]:
            screen.say(id_, indent=2)
        screen.more(len(ids) - _LISTED)
        screen.say("Archiving deletes nothing; `acc-guard memory restore` undoes it.")


class Unarchive(Command):
    example = "acc-guard memory restore 7d02aa"
    json_fields = "restored (ids)"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("ids", metavar="ID", nargs="*", help="an archived item's id, or the start of it")
        parser.add_argument("--all", action="store_true", help="every archived item")
        add_scope(parser, "only this scope's; default: all scopes")

    def run(self, context: Context, arguments: Namespace) -> Json:
        if bool(arguments.ids) == arguments.all:
            raise InputError("say what to restore: either ids or --all")
        records = context.memory
        traces = records.traces() if arguments.all else {}
        named = notes.with_copies(records, (context.find_item(id_).id for id_ in arguments.ids))
        ids = [id_ for id_ in named or traces if is_archived(traces.get(id_) or records.trace(id_))]
        for id_ in ids:
            notes.set_archived(records, id_, False)
        context.mention_missing_store()
        return {"restored": ids}

    def show(self, screen: Screen, result: Json) -> None:
        count = len(result["restored"])
        screen.say(f"Restored {counted(count, 'item')} to search." if count else "Nothing to restore is archived.")
