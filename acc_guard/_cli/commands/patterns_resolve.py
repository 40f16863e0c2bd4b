"""``acc-guard patterns resolve``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import wording
from acc_guard._cli.lookup import find
from acc_guard._guard import views
from acc_guard._memory import hardening
from acc_guard._memory.patterns import tidy
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="PATTERN", nargs="?", help="close this one now, though it is not yet quiet")
    parser.add_argument("--lesson", metavar="TEXT", help="with PATTERN, what to remember of it")


def run(context: Context, arguments: Namespace) -> Json:
    repository, lesson = context.repository, tidy(arguments.lesson) or None
    if arguments.lesson is not None and arguments.id is None:
        raise InputError("--lesson needs the PATTERN that it belongs to")
    patterns = repository.patterns()
    due = hardening.unreported(patterns) if arguments.id is None else [find(context, arguments.id, patterns, "pattern")]
    cleared = list(map(views.of_pattern, hardening.close(repository, due, agent=context.places.agent, lesson=lesson)))
    context.mention_missing_store()
    closed_now = {pattern["id"] for pattern in cleared}
    active = sum(not (pattern.resolved_at or pattern.id in closed_now) for pattern in patterns)
    return {"cleared": cleared, "active": active, "resolved": len(patterns) - active}


def show(screen: Screen, result: Json) -> None:
    for pattern in result["cleared"]:
        about = f"`{pattern['tool']}`: " if pattern["tool"] else ""
        screen.field("Cleared", f"{pattern['id']} {about}{pattern['example']}")
        screen.field("Last seen", wording.moment(pattern["last_seen"]), indent=2)
        screen.field("Lesson", pattern["mitigation"] or pattern["lesson"], indent=2)
    news = f"{len(result['cleared'])} cleared" if result["cleared"] else "Nothing has cleared since the last report"
    screen.say(f"{news}; {result['active']} active, {result['resolved']} resolved in all.")
