"""``acc-guard patterns list``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import options
from acc_guard._guard import views
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Severity

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--tool", metavar="NAME", help="only this tool's")
    for option, kind, name in (("--category", Category, "CLASS"), ("--severity", Severity, "LEVEL")):
        choices = [member.value for member in kind]
        parser.add_argument(option, metavar=name, choices=choices, help=f"one of {', '.join(choices)}")
    parser.add_argument("--limit", metavar="N", type=options.whole, help="only the first N")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--resolved", action="store_true", help="the resolved ones with their lessons, in place of the active ones")
    which("--all", action="store_true", help="the active and the resolved ones")
    options.add_scope(parser)


def run(context: Context, arguments: Namespace) -> Json | None:
    context.mention_missing_store()
    if not (context.store_exists or arguments.json):
        return None
    found = [
        pattern
        for pattern in context.repository.patterns()
        if (arguments.all or bool(pattern.resolved_at) == arguments.resolved)
        and arguments.tool in (None, pattern.tool)
        and arguments.category in (None, pattern.category)
        and arguments.severity in (None, pattern.severity)
    ]
    return {"total": len(found), "patterns": [views.of_pattern(pattern) for pattern in found[: arguments.limit]]}


def show(screen: Screen, result: Json) -> None:
    if result["patterns"]:
        screen.patterns(result["patterns"])
    else:
        screen.say("No patterns found.")
    if len(result["patterns"]) < result["total"]:
        screen.gap()
        screen.say(f"Showing {len(result['patterns'])} of {result['total']}.")
