"""``acc-guard rules harden``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from acc_guard._cli import conditions, unseen, wording
from acc_guard._cli.lookup import find
from acc_guard._guard import views
from acc_guard._memory import hardening
from acc_guard._records.errors import InputError
from acc_guard._records.pattern import Pattern
from acc_guard._records.rule import Condition

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pattern", metavar="PATTERN", help="a pattern's name or id, or a draft rule's id")
    parser.add_argument("--text", metavar="TEXT", help="the rule's wording; default: the pattern's lesson or best fix")
    parser.add_argument("--dry-run", action="store_true", help="show the rule, and store nothing")
    conditions.add_arguments(parser)


def run(context: Context, arguments: Namespace) -> Json:
    repository = context.repository
    pattern = find(context, _pattern_meant(context, arguments.pattern), repository.patterns(), "pattern")
    rule = hardening.hardened(pattern, repository, arguments.text, _condition(pattern, arguments))
    if not arguments.dry_run:
        rule = repository.rulebook.put(rule)
        repository.show(repository.pattern(pattern.id) or pattern)
        repository.announce("rule_hardened", pattern, agent=context.places.agent, rule=rule.id)
    return {
        "dry_run": arguments.dry_run,
        "amended": bool(pattern.rules),
        "rule": views.of_rule(rule),
        "unseen_tool": unseen.tool_of(rule, context),
    }


def show(screen: Screen, result: Json) -> None:
    screen.rule(result["rule"])
    screen.gap()
    screen.say("This was a dry run: nothing was stored." if result["dry_run"] else wording.in_force([result["rule"]]))
    if result["unseen_tool"]:
        screen.say(unseen.warning(result["unseen_tool"]))


def _pattern_meant(context: Context, wanted: str) -> str:
    fact = context.bank.fact(wanted) if wanted.isascii() and wanted.isalnum() else None
    if fact and not fact.pattern:
        raise InputError(f"{wanted} comes from no pattern; `acc-guard rules add TEXT` makes a rule of its text")
    return (fact and fact.pattern) or wanted


def _condition(pattern: Pattern, arguments: Namespace) -> Condition | None:
    """What the options leave unsaid comes from the pattern's earlier rule, else from the pattern and its fix."""
    earlier = pattern.rules[0].condition if pattern.rules else None
    if not (arguments.action or arguments.tool is not None or conditions.has_test(arguments)):
        return earlier
    is_a_tool = pattern.tool and not pattern.tool.startswith(("check:", "model:"))
    tool = earlier.tool if earlier else pattern.tool if is_a_tool else None
    tool = tool if arguments.tool is None else arguments.tool
    action = arguments.action or (earlier.action if earlier else None)
    if conditions.has_test(arguments) or action is None or tool is None:
        return conditions.given(arguments, tool, action, earlier)
    if (known := earlier or hardening.mistake_of(pattern, action)) is None:
        raise InputError(f"--{action}: no fix of this pattern shows the faulty calls; {conditions.NEEDS_A_TEST}")
    return conditions.checked(replace(known, tool=tool, action=action))
