"""``acc-guard memory pyramid``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli import drafts, memory_views
from acc_guard._cli.options import add_scope
from acc_guard._memory.agent_records import item_of

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    add_scope(parser, "only this scope's; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    context.mention_missing_store()
    facts, settings = (
        sorted(context.memory.facts(), key=lambda fact: fact.at, reverse=True),
        context.repository.settings,
    )
    levels = {
        name: [
            memory_views.of_item(item_of(fact), settings)
            | {"topic": fact.topic, "sources": list(fact.sources), "pattern": fact.pattern}
            for fact in facts
            if fact.level == level
        ]
        for name, level in (("draft_rules", "draft_rule"), ("themes", "theme"), ("ontologies", "ontology"))
    }
    base = sum(fact.level == "fact" for fact in facts)
    # A rule is read in every scope, so none is proposed in the words of a scope that the operator has not named.
    own = [fact for fact in facts if fact.scope == context.bank.scope]
    return {"facts": base, **levels, "proposed": drafts.proposed(context.repository, own)}


def show(screen: Screen, result: Json) -> None:
    screen.say(f"The pyramid rests on {_text.number(result['facts'], 'fact')}.")
    if not result["draft_rules"]:
        screen.say("No draft rule yet. `acc-guard memory evolve` makes one of each topic that keeps coming up.")
    for name, heading in (("ontologies", "Ontology"), ("themes", "Themes"), ("draft_rules", "Draft rules")):
        if result[name]:
            screen.heading(heading)
        for fact in result[name]:
            memory_views.show_item(screen, fact, fact["topic"], _text.number(len(fact["sources"]), "source"))
    drafts.show(screen, result["proposed"])
