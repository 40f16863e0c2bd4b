"""``acc-guard brief``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import options
from acc_guard._memory.briefing import compose

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--max-chars", metavar="N", type=options.whole, help="its greatest length; default: briefing.max_chars, 2000"
    )
    parser.add_argument("--tool", metavar="NAME", action="append", help="leave out other tools; may be repeated")
    options.add_scope(parser, "whose briefing; default: owner")


def run(context: Context, arguments: Namespace) -> Json:
    briefing = compose(context.repository, arguments.max_chars, arguments.tool)
    return {
        "text": str(briefing),
        "items": [{"section": item.section, "id": item.id, "text": item.text} for item in briefing.items],
        "complete": briefing.complete,
    }


def show(screen: Screen, result: Json) -> None:
    """Not wrapped, and nothing when nothing applies: this goes into a prompt."""
    if result["text"]:
        print(result["text"])
