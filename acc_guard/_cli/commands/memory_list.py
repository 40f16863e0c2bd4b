"""``acc-guard memory list``."""

from __future__ import annotations

import heapq
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import memory_views
from acc_guard._cli.options import add_scope, whole
from acc_guard._records.episode import is_archived

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    kinds = memory_views.KINDS
    parser.add_argument("--kind", metavar="KIND", choices=kinds, help=f"only this one of: {', '.join(kinds)}")
    parser.add_argument("--limit", metavar="N", type=whole, default=20, help="how many, newest first; default: 20")
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    bank = context.memory
    items = [item for item in bank.items() if arguments.kind in (None, item.kind)]
    shown = [
        memory_views.of_item(item, bank.settings) | {"archived": is_archived(bank.trace(item.id))}
        for item in heapq.nlargest(arguments.limit, items, key=lambda item: (item.at, item.id))
    ]
    return {"items": shown, "total": len(items)}


def show(screen: Screen, result: Json) -> None:
    if not result["items"]:
        screen.say(f"Nothing to list. {memory_views.HOW_TO_START}")
    for item in result["items"]:
        memory_views.show_item(screen, item, "archived" * item["archived"])
    if more := result["total"] - len(result["items"]):
        screen.say(f"And {more:,} older; --limit shows more.")
