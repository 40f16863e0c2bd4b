"""``acc-guard memory restore``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli.lookup import find_item
from acc_guard._cli.options import add_scope
from acc_guard._memory import notes
from acc_guard._records.episode import is_archived
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="an archived item's id, or the start of it")
    parser.add_argument("--all", action="store_true", help="every archived item")
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    if bool(arguments.ids) == arguments.all:
        raise InputError("say what to restore: either ids or --all")
    bank = context.memory
    traces = bank.traces() if arguments.all else {}
    named = notes.with_copies(bank, (find_item(context, id_).id for id_ in arguments.ids))
    ids = [id_ for id_ in named or traces if is_archived(traces.get(id_) or bank.trace(id_))]
    for id_ in ids:
        notes.set_archived(bank, id_, False)
    context.mention_missing_store()
    return {"restored": ids}


def show(screen: Screen, result: Json) -> None:
    count = len(result["restored"])
    screen.say(f"Restored {_text.number(count, 'item')} to search." if count else "Nothing to restore is archived.")
