"""``acc-guard memory search``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import memory_views
from acc_guard._cli.options import add_agents_scope, whole
from acc_guard._records.episode import is_archived
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("query", metavar="QUERY", nargs="+", help="any text")
    parser.add_argument("--limit", metavar="N", type=whole, default=5, help="how many, best first; default: 5")
    parser.add_argument("--archived", action="store_true", help="search archived items too")
    add_agents_scope(parser, "only what this scope may read; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._guard.memory import MAX_HITS, remembered

    bank, query, limit = context.memory, " ".join(arguments.query), min(arguments.limit, MAX_HITS)
    if not query.strip():
        raise InputError("QUERY: empty; give the words to look for")
    hits = remembered(bank, query, limit, archived=arguments.archived)
    return {
        "hits": [
            memory_views.of_item(item, bank.settings)
            | {"score": round(hit.score, 4), "superseded": hit.superseded}
            | {"archived": is_archived(bank.trace(hit.id))}
            for hit in hits
            if (item := bank.readable(hit.id))
        ]
    }


def show(screen: Screen, result: Json) -> None:
    if not result["hits"]:
        screen.say("Nothing matches. `acc-guard memory list` shows what is remembered.")
    for hit in result["hits"]:
        memory_views.show_item(screen, hit, *(mark for mark in ("superseded", "archived") if hit[mark]))
        if hit["source"] != f"{hit['kind']} {hit['id']}":
            screen.say(f"From {hit['source']}", indent=4)
