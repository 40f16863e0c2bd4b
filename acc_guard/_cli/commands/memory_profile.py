"""``acc-guard memory profile``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli.earlier_names import earlier_names, mentions
from acc_guard._memory.growth import profile

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_BAR = 20


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(context: Context, arguments: Namespace) -> Json:
    names = {"agent": context.places.name, "earlier_names": earlier_names(context)}
    return profile(context.repository, context.places.agent) | names


def show(screen: Screen, result: Json) -> None:
    screen.field("Agent", result["agent"])
    screen.field("Level", f"{result['level']}, {result['title']}")
    goal = f"; level {result['level'] + 1} at {result['next_level_at']:,.15g}" if result["next_level_at"] else ""
    screen.field("EXP", f"{result['exp']:,.15g} ({result['exp_today']:g} today){goal}")
    screen.field("Progress", f"{_bar(result['progress'])} {int(100 * result['progress'])}%")
    among = f" ({result['scoring']}, in a team of {result['team_size']})" if result["team_size"] > 1 else ""
    screen.field("Score", f"{result['score']:g} of 100{among}")
    screen.gap()
    for name, each in result["dimensions"].items():
        figures = f"{_bar(each['score'] / 100)} {each['score']:.1f}, {each['stage']}, raw {each['raw']:,.15g}"
        screen.field(f"{name.capitalize():<17}", figures, whole=True)
    notes = mentions(result)
    if not result["exp"] and not any(each["raw"] for each in result["dimensions"].values()):
        notes.append("Nothing is recorded yet. Notes, searches and healed failures earn EXP.")
    for note in notes:
        screen.gap()
        screen.say(note)


def _bar(share: float) -> str:
    return f"[{'#' * int(share * _BAR):-<{_BAR}}]"
