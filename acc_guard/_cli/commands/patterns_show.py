"""``acc-guard patterns show``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli import options, wording
from acc_guard._cli.lookup import find
from acc_guard._guard import views
from acc_guard._records.codec import OWNER

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json
    from acc_guard._records.pattern import Pattern


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="PATTERN", help="a pattern's name, signature or id, or the start of its id")
    options.add_scope(parser)


def run(context: Context, arguments: Namespace) -> Json:
    return details(context, find(context, arguments.id, context.repository.patterns(), "pattern"))


def details(context: Context, pattern: Pattern) -> Json:
    fixes = views.of_fixes(fix for fix in context.repository.fixbook.all() if fix.tool == pattern.tool)
    problem = context.repository.notebook.of_pattern(pattern.id)
    return {
        "pattern": views.of_pattern(pattern),
        "problem": problem.number if problem else None,
        "fixes": [fix for fix in fixes if fix["signature"] == pattern.signature],
        "episodes": [
            views.of_episode(episode)
            for episode in reversed(context.repository.episodes_of(pattern))
            if context.shows(episode)
        ],
    }


def show(screen: Screen, result: Json) -> None:
    pattern = result["pattern"]
    screen.field("Pattern", pattern["id"])
    screen.field("Tool", pattern["tool"])
    screen.field("Signature", pattern["signature"])
    screen.field("Class", pattern["category"])
    screen.field("Severity", pattern["severity"], whole=True)
    screen.field("Count", pattern["count"])
    screen.field("Calls", wording.calls(pattern))
    screen.field("First seen", wording.moment(pattern["first_seen"]))
    screen.field("Last seen", wording.moment(pattern["last_seen"]))
    screen.field("Resolved", pattern["resolved_at"] and wording.moment(pattern["resolved_at"]))
    screen.field("Regression", wording.regression(pattern))
    screen.field("Despite", pattern["failed_lesson"])
    screen.field("Example", pattern["example"])
    screen.field("Next action", pattern["next_action"])
    for text in pattern["contexts"]:
        screen.field("Context", text)
    screen.field(
        "A model says" if pattern["mitigation"] == pattern["proposal"] else "Mitigation", pattern["mitigation"]
    )
    if result["problem"]:
        screen.field("Notebook", f"`acc-guard patterns notebook show {result['problem']}`")
    if pattern["rules"]:
        screen.heading("Rule")
        screen.rules(pattern["rules"])
    if result["fixes"]:
        screen.heading("Fixes")
        screen.fixes(result["fixes"])
    for episode in result["episodes"]:
        _show_episode(screen, episode)


def _show_episode(screen: Screen, episode: Json) -> None:
    screen.heading(f"Episode {episode['id']}")
    screen.field("When", f"{wording.moment(episode['at'])}, agent {episode['agent']}", indent=2)
    screen.field("Scope", "" if episode["scope"] == OWNER else episode["scope"], indent=2)
    screen.field("Said", episode["text"], indent=2)
    screen.field("Task", episode["task"] + (f": {episode['objective']}" if episode["objective"] else ""), indent=2)
    previous = None
    for number, attempt in enumerate(episode["attempts"], 1):
        error = "the same error" if attempt["error"] == previous else attempt["error"]
        ending = "ok" if attempt["ok"] else f"failed: {error}"
        screen.field(f"Attempt {number}", f"{attempt['detail']} -> {ending}", indent=2)
        previous = attempt["error"]
    screen.field("Outcome", episode["outcome"], indent=2, whole=True)
    screen.field("Evidence", episode["evidence"], indent=2)
    screen.field("Rule", episode["rule"], indent=2)
