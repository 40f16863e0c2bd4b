"""``acc-guard rules add``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from acc_guard import _clock
from acc_guard._cli import conditions, unseen, wording
from acc_guard._guard import views
from acc_guard._memory.hardening import as_wording
from acc_guard._records.codec import digest, to_json
from acc_guard._records.rule import EVERY_TOOL, Rule

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="the sentence that the agent reads")
    conditions.add_arguments(parser)


def run(context: Context, arguments: Namespace) -> Json:
    text, tool, condition = as_wording(arguments.text), (arguments.tool or "").strip() or None, None
    if arguments.action or conditions.has_test(arguments):
        condition = conditions.given(arguments, arguments.tool, arguments.action)
    # Without the action, so that adding it again with --block amends the one that warns.
    id_ = digest("rule", text, tool, condition and to_json(replace(condition, action="")))
    about = None if tool == EVERY_TOOL else tool
    rule = Rule(id=id_, text=text, tool=about, condition=condition, created_at=_clock.current.now())
    rule = context.repository.rulebook.put(rule)
    return {"rule": views.of_rule(rule), "unseen_tool": unseen.tool_of(rule, context)}


def show(screen: Screen, result: Json) -> None:
    screen.rule(result["rule"])
    screen.gap()
    screen.say(wording.in_force([result["rule"]]))
    if result["unseen_tool"]:
        screen.say(unseen.warning(result["unseen_tool"]))
