"""``acc-guard writes list``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import inbox
from acc_guard._cli.options import add_scope, whole
from acc_guard._cli.streams import tell
from acc_guard._records.write import STATES
from acc_guard._text import number

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_CLOSED = 20

is_offline = True  # The ledger is read on the server itself, and not in this machine's copy.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--state", choices=STATES, help="only these; the unknown ones wait to be settled")
    help_ = f"how many done or rejected writes to list after the open ones; default: {_CLOSED}"
    parser.add_argument("--limit", metavar="N", type=whole, default=_CLOSED, help=help_)
    add_scope(parser, "only this scope's writes; default: all")
    parser.epilog = f"{parser.epilog}\n\nexample:\n  acc-guard writes --state unknown"


def run(context: Context, arguments: Namespace) -> Json:
    writes = [write for write in inbox.writes(context) if arguments.state in (None, write.state)]
    shown = writes[: sum(write.is_open for write in writes) + arguments.limit]
    if not (writes or context.store_exists or context.places.server):
        tell(f"There is no store at {context.places.store_name} yet.")
    return {"total": len(writes), "writes": list(map(inbox.view, shown))}


def show(screen: Screen, result: Json) -> None:
    if not (writes := result["writes"]):
        screen.say("No writes found.")
        return
    screen.writes(writes)
    if hidden := result["total"] - len(writes):
        screen.gap()
        screen.say(f"`--limit` lists {number(hidden, 'earlier write')}.")
    if unknown := [write for write in writes if write["state"] == "unknown"]:
        inbox.show_how_to_settle(screen, unknown)
