"""``acc-guard fixes revoke``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli.lookup import find
from acc_guard._guard import views

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a fix's id, or the start of it")


def run(context: Context, arguments: Namespace) -> Json:
    fixbook = context.repository.fixbook
    return {"fix": views.of_fix(fixbook.revoke(find(context, arguments.id, fixbook.all(), "fix")), ())}


def show(screen: Screen, result: Json) -> None:
    fix = result["fix"]
    screen.say(f"Revoked {fix['id']} for `{fix['tool']}`: {fix['description']}.")
    screen.say("It is no longer applied, offered or learned again.")
