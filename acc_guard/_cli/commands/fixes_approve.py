"""``acc-guard fixes approve``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli.lookup import find
from acc_guard._guard import views
from acc_guard._records.errors import InputError
from acc_guard._records.fix import revoked_twin

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a fix's id, or the start of it")


def run(context: Context, arguments: Namespace) -> Json:
    fixbook = context.repository.fixbook
    fix = find(context, arguments.id, fixbook.all(), "fix")
    others = [other for other in fixbook.of_tool(fix.tool) if other.id != fix.id]
    if not fix.revoked and (twin := revoked_twin(fix, others)):
        raise InputError(f"fix {fix.id} is off because fix {twin.id}, the same change, is revoked; approve that one")
    return {"fix": views.of_fix(fixbook.approve(fix), others)}


def show(screen: Screen, result: Json) -> None:
    fix = result["fix"]
    screen.say(f"Approved {fix['id']} for `{fix['tool']}`: {fix['description']}.")
    if fix["status"] == "revoked":
        screen.say("It stays off while another fix with the same change is revoked; `acc-guard fixes` lists them.")
    else:
        screen.say("The guard now applies it by itself when the tool fails in this way.")
