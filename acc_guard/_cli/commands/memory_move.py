"""``acc-guard memory move``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli.lookup import find_item
from acc_guard._cli.options import add_scope
from acc_guard._memory import palace
from acc_guard._memory.palace import Rooms
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an episode's or a fact's id, or the start of it")
    parser.add_argument("room", metavar="ROOM", help="a room of the palace")
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    bank, item = context.memory, find_item(context, arguments.id)
    rooms = Rooms(bank.settings.rooms)
    if (room := rooms.named(arguments.room)) is None:
        raise InputError(
            f"there is no room {arguments.room!r}; choose from {', '.join(rooms.names)}, "
            "or add it under [rooms] in acc-guard.toml"
        )
    before = palace.place_of(item, bank.trace(item.id), rooms).room
    palace.move(bank, item, room)
    return {"id": item.id, "room": room, "previous_room": before}


def show(screen: Screen, result: Json) -> None:
    screen.say(f"{result['id']} is in {result['room']}, and stays there until you move it.")
