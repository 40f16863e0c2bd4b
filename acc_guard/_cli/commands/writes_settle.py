"""``acc-guard writes settle``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import inbox
from acc_guard._cli.lookup import find

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

is_offline = True  # The ledger is changed on the server itself, and not in this machine's copy.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a write's id, or the start of it")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--happened", action="store_true", help="it took effect, so a repeat is told that it is done")
    add("--not-happened", action="store_true", help="it did not, so a repeat runs")
    parser.epilog = f"{parser.epilog}\n\nexample:\n  acc-guard writes settle w-3f9a1c07be42 --not-happened"


def run(context: Context, arguments: Namespace) -> Json:
    before = find(context, arguments.id, inbox.writes(context), "write")
    return {"write": inbox.view(context.ledger.settle(before.id, happened=arguments.happened)), "was": before.state}


def show(screen: Screen, result: Json) -> None:
    write = result["write"]
    screen.writes([write])
    screen.gap()
    outcome = (
        "happened. An agent that repeats it is told that it is done."
        if write["state"] == "done"
        else "not happened. It is not sent now, but an agent that repeats it may run it."
    )
    screen.say(f"It was {result['was']}, and is settled as {outcome}")
