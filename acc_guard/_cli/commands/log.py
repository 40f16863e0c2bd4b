"""``acc-guard log``."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import options, wording
from acc_guard._cli.lookup import find
from acc_guard._guard import views
from acc_guard._memory.patterns import failure_named, tidy
from acc_guard._records.errors import InputError
from acc_guard._records.failure import Failure

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--pattern", metavar="NAME", required=True, help="a name, or a pattern's id")
    parser.add_argument("--context", metavar="TEXT", help="what happened this time")
    parser.add_argument("--mitigation", metavar="TEXT", help="how to avoid it; it replaces the earlier one")
    options.add_agents_scope(parser, "whose words these are; default: the operator's, which reach every scope")


def run(context: Context, arguments: Namespace) -> Json:
    if (failure := _of_known(context, arguments.pattern) or failure_named(arguments.pattern)) is None:
        raise InputError("--pattern: a name needs a letter or a digit")
    texts = {"context": tidy(arguments.context), "mitigation": tidy(arguments.mitigation)}
    return {"pattern": views.of_pattern(context.repository.log(failure, agent=context.places.agent, **texts))}


def show(screen: Screen, result: Json) -> None:
    pattern = result["pattern"]
    screen.say(f"Logged {pattern['signature']} ({pattern['id']}): count {pattern['count']}, {pattern['severity']}.")
    screen.field("Regression", wording.regression(pattern))
    screen.field("Despite", pattern["failed_lesson"])
    if pattern["severity"] == "critical":
        change = "amends its rule, which is now flagged" if pattern["rules"] else "makes its lesson a rule"
        screen.say(f"`acc-guard rules harden {pattern['id']}` {change}.")


def _of_known(context: Context, wanted: str) -> Failure | None:
    """An id or a signature, as the lists show them, means that pattern and is no new name."""
    if not re.fullmatch(r"(?=.*[a-f])(?=.*\d)[0-9a-f]{6,16}|[0-9a-f]{12,16}", wanted):
        return None
    known = [each for each in context.repository.patterns() if each.id.startswith(wanted) or each.signature == wanted]
    if not known:
        return None
    pattern = find(context, wanted, known, "pattern")
    return Failure(
        category=pattern.category,
        transient=pattern.transient,
        signature=pattern.signature,
        message=pattern.example,
        tool=pattern.tool,
    )
