"""``acc-guard forget``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from acc_guard._cli import wording
from acc_guard._cli.lookup import Record, find
from acc_guard._errors import InputError
from acc_guard._records.episode import Episode
from acc_guard._records.pattern import Pattern

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="a pattern (with its fixes and episodes), fix or episode")
    parser.add_argument("--tool", metavar="NAME", help="everything about this tool, in place of ids")
    parser.add_argument("--dry-run", action="store_true", help="say what would go, and remove nothing")


def run(context: Context, arguments: Namespace) -> Json:
    if bool(arguments.ids) == (arguments.tool is not None):
        raise InputError("give either ids or --tool NAME; see `acc-guard forget --help`")
    ledger = context.ledger
    patterns, fixes = ledger.patterns(), list(ledger.fixbook.all())
    # Every id is resolved before anything goes, so that a mistyped one removes nothing.
    named = [
        find(context, id_, chain[Record](patterns, fixes, ledger.episodes), "pattern, fix or episode")
        for id_ in arguments.ids
    ]
    choice = _Choice(named, arguments.tool)
    patterns, fixes = list(filter(choice.covers, patterns)), list(filter(choice.covers, fixes))
    episodes = [episode.id for episode in ledger.episodes if choice.covers(episode)]
    if not arguments.dry_run:
        ledger.forget(patterns, fixes, episodes)
    context.mention_missing_store()
    return {
        "dry_run": arguments.dry_run,
        "patterns": [pattern.id for pattern in patterns],
        "fixes": [fix.id for fix in fixes],
        "episodes": episodes,
    }


def show(screen: Screen, result: Json) -> None:
    counts = {name: len(result.get(name, ())) for name in wording.PLURALS.values()}
    if not any(counts.values()):
        screen.say("Nothing to forget.")
        return
    screen.say(f"{'Would forget' if result['dry_run'] else 'Forgot'} {wording.records(counts)}.")
    screen.field("Patterns", " ".join(result["patterns"]))
    screen.field("Fixes", " ".join(result["fixes"]))


class _Choice:
    """The named records with all that belongs to a named pattern, or all of one tool's."""

    def __init__(self, named: Sequence[Record], tool: str | None) -> None:
        patterns = [record for record in named if isinstance(record, Pattern)]
        self._tool = tool
        self._named = {(type(record), record.id) for record in named}
        self._causes = {(pattern.tool, pattern.signature) for pattern in patterns}
        # A cycle that met several failures is filed under its first, and quotes the others too.
        self._named |= {(Episode, id_) for pattern in patterns for id_ in pattern.episodes}

    def covers(self, record: Record) -> bool:
        if self._tool is not None:
            return record.tool == self._tool
        return (type(record), record.id) in self._named or (record.tool, record.signature) in self._causes
