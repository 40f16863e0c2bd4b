"""``acc-guard restore``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

is_offline = True  # It asks the server itself.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--keep-server", action="store_true", help="restore nothing, and make every machine drop what the server lacks"
    )


def run(context: Context, arguments: Namespace) -> Json:
    if context.replica is None:
        raise InputError(f"{context.places.store}: this is a folder, and only a shared store's server is restored")
    context.replica.probe()
    restored = context.replica.restore(keeps_server=arguments.keep_server)
    return {"store": context.places.store_name, "restored": restored}


def show(screen: Screen, result: Json) -> None:
    if result["restored"]:
        screen.say("The server is in use again, and the other machines carry on by themselves.")
    else:
        screen.say("The server lacks nothing that this machine has seen. Run this on a machine that reports a loss.")
