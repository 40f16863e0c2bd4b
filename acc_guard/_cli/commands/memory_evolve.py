"""``acc-guard memory evolve``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli.options import add_scope
from acc_guard._memory.evolution import evolve

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    context.mention_missing_store()
    return dict(evolve(context.memory).counts())


def show(screen: Screen, result: Json) -> None:
    nouns = {
        "graded": ("note graded", "notes graded"),
        "facts": ("new fact", None),
        "merged": ("near-duplicate merged", "near-duplicates merged"),
        "conflicts": ("conflict", None),
        "draft_rules": ("draft rule", None),
        "themes": ("theme", None),
        "ontologies": ("ontology", "ontologies"),
        "filed": ("item filed", "items filed"),
        "links": ("link", None),
    }
    news = ", ".join(_text.number(result[name], *noun) for name, noun in nouns.items() if result[name])
    screen.say(f"{news}." if news else "Nothing new to distil, file or promote.")
    if result["conflicts"]:
        screen.say("`acc-guard memory conflicts` shows the facts that disagree.")
    if result["draft_rules"] or result["themes"]:
        screen.say("`acc-guard memory pyramid` shows the draft rules.")
