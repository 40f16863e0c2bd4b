"""``acc-guard rules list``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import drafts, options
from acc_guard._guard import views

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    options.add_scope(parser, "whose draft rules to propose; default: the owner's")


def run(context: Context, arguments: Namespace) -> Json | None:
    context.mention_missing_store()
    if not (context.store_exists or arguments.json):
        return None
    rules = [views.of_rule(rule) for rule in context.repository.rulebook.all()]
    return {"total": len(rules), "rules": rules, "proposed": drafts.proposed(context.repository, context.bank.facts())}


def show(screen: Screen, result: Json) -> None:
    if not result["rules"]:
        screen.say("No rules yet. `acc-guard rules harden PATTERN` makes one.")
    else:
        screen.rules(result["rules"])
    if any(rule["status"] == "flagged" for rule in result["rules"]):
        screen.gap()
        screen.say("A flagged rule's mistake has come back. Amend it with `acc-guard rules harden`.")
    drafts.show(screen, result["proposed"])
