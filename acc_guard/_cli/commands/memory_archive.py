"""``acc-guard memory archive``."""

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


_LISTED = 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="an episode's or a fact's id, or the start of it")
    parser.add_argument("--faded", action="store_true", help="every item whose strength is under 0.1")
    parser.add_argument("--dry-run", action="store_true", help="say what would be archived, and archive nothing")
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    if bool(arguments.ids) == arguments.faded:
        raise InputError("say what to archive: either ids or --faded")
    bank = context.memory
    if arguments.faded:
        ids = [each.item.id for each in notes.readings(bank) if each.band == "archivable"]
    else:
        named = notes.with_copies(bank, (find_item(context, id_).id for id_ in arguments.ids))
        ids = [id_ for id_ in named if not is_archived(bank.trace(id_))]
    for id_ in () if arguments.dry_run else ids:
        notes.set_archived(bank, id_, True)
    context.mention_missing_store()
    return {"dry_run": arguments.dry_run, "archived": ids}


def show(screen: Screen, result: Json) -> None:
    if not (ids := result["archived"]):
        screen.say("Nothing is left to archive.")
        return
    screen.say(f"{'Would archive' if result['dry_run'] else 'Archived'} {_text.number(len(ids), 'item')}:")
    for id_ in ids[:_LISTED]:
        screen.say(id_, indent=2)
    if ids[_LISTED:]:
        screen.say(f"and {len(ids) - _LISTED:,} more, which --json lists", indent=2)
    screen.say("Archiving deletes nothing; `acc-guard memory restore` undoes it.")
