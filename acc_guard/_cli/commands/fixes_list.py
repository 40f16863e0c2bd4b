"""``acc-guard fixes list``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import options
from acc_guard._guard import views

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--tool", metavar="NAME", help="only this tool's")
    options.add_scope(parser)


def run(context: Context, arguments: Namespace) -> Json | None:
    context.mention_missing_store()
    if not (context.store_exists or arguments.json):
        return None
    fixes = views.of_fixes(fix for fix in context.repository.fixbook.all() if arguments.tool in (None, fix.tool))
    return {"total": len(fixes), "fixes": fixes}


def show(screen: Screen, result: Json) -> None:
    if result["fixes"]:
        screen.fixes(result["fixes"])
    else:
        screen.say("No fixes found.")
