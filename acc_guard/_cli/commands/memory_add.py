"""``acc-guard memory add``."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from datetime import datetime
from typing import TYPE_CHECKING

from acc_guard._cli import memory_views
from acc_guard._cli.options import add_agents_scope
from acc_guard._guard.memory import Memory
from acc_guard._memory.agent_records import item_of
from acc_guard._records.errors import InputError
from acc_guard._text import decode

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_BYTES_PER_CHAR = 4


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="the note, or - for standard input")
    parser.add_argument("--tag", metavar="TAG", action="append", default=[], help="a label; may be repeated")
    parser.add_argument("--source", metavar="TEXT", help="where it came from")
    parser.add_argument("--at", metavar="TIME", help="when it happened: ISO 8601, UTC unless it says otherwise")
    add_agents_scope(parser, "whose note it is; default: the owner's")


def run(context: Context, arguments: Namespace) -> Json:
    settings = context.repository.settings
    try:
        at = None if arguments.at is None else datetime.fromisoformat(arguments.at)
    except ValueError:
        raise InputError("--at: must be a time such as 2026-01-31 or 2026-01-31T09:00+01:00") from None
    text = _piped(settings.memory.max_chars) if arguments.text == "-" else arguments.text
    note = Memory(lambda: context.bank).add(text, at=at, source=arguments.source, tags=arguments.tag)
    return {"item": memory_views.of_item(item_of(note), settings), "repeats": note.repeats}


def show(screen: Screen, result: Json) -> None:
    screen.say("Merged into the note that says the same:" if result["repeats"] else "Remembered:")
    memory_views.show_item(screen, result["item"])


def _piped(max_chars: int) -> str:
    if sys.stdin is None:
        raise InputError("standard input: it is closed")
    limit = (max_chars + 1) * _BYTES_PER_CHAR
    if len(data := sys.stdin.buffer.read(limit + 1)) > limit:
        raise InputError(f"standard input: longer than memory.max_chars, which is {max_chars:,}; split it")
    try:
        return decode(data)
    except ValueError as error:
        raise InputError(f"standard input: {error}") from None
