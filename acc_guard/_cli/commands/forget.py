"""``acc-guard forget``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from acc_guard._cli import wording
from acc_guard._cli.lookup import Record, find
from acc_guard._errors import InputError
from acc_guard._patterns import keys
from acc_guard._records.cue import Cue
from acc_guard._records.episode import Episode
from acc_guard._records.pattern import Pattern
from acc_guard._records.problem import Problem, problem_id
from acc_guard._records.rule import Rule
from acc_guard._records.turn import Turn
from acc_guard._transcripts import turns

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="a pattern (with all but its rule), or any record")
    parser.add_argument("--tool", metavar="NAME", help="everything about this tool but its rules, in place of ids")
    parser.add_argument("--dry-run", action="store_true", help="say what would go, and remove nothing")


def run(context: Context, arguments: Namespace) -> Json:
    if bool(arguments.ids) == (arguments.tool is not None):
        raise InputError("give either ids or --tool NAME; see `acc-guard forget --help`")
    ledger = context.ledger
    kinds: dict[str, Iterable[Record]] = {
        "patterns": ledger.patterns(),
        "fixes": list(ledger.fixbook.all()),
        "rules": ledger.rulebook.all(),
        "problems": ledger.notebook.all(),
        "episodes": ledger.episodes,
        "turns": turns.stored(ledger),
        "cues": list(ledger.cues.scan(keys.CUES)),
    }
    # Every id is resolved before anything goes, so that a mistyped one removes nothing.
    named = [find(context, id_, chain(*kinds.values()), "record") for id_ in arguments.ids]
    of_tool = [each for each in kinds["patterns"] if arguments.tool and getattr(each, "tool", None) == arguments.tool]
    choice = _Choice([*named, *of_tool], arguments.tool)
    chosen = {kind: list(filter(choice.covers, records)) for kind, records in kinds.items()}
    if not arguments.dry_run and any(chosen.values()):
        records = list(chain(*chosen.values()))
        for turn in (each for each in records if isinstance(each, Turn)):
            turns.erase(ledger, turn, take_back=choice.leaves_a_count_of(turn))
        ledger.forget(each for each in records if not isinstance(each, Turn))
    context.mention_missing_store()
    return {"dry_run": arguments.dry_run, **{kind: [each.id for each in found] for kind, found in chosen.items()}}


def show(screen: Screen, result: Json) -> None:
    counts = {name: len(result.get(name, ())) for name in wording.PLURALS.values()}
    if not any(counts.values()):
        screen.say("Nothing to forget.")
        return
    screen.say(f"{'Would forget' if result['dry_run'] else 'Forgot'} {wording.records(counts)}.")
    for kind in ("patterns", "fixes", "rules"):
        screen.field(kind.capitalize(), " ".join(result[kind]))


class _Choice:
    """The named records with all that belongs to a named pattern, or all of one tool's."""

    def __init__(self, named: Sequence[Record], tool: str | None) -> None:
        patterns = [record for record in named if isinstance(record, Pattern)]
        self._tool = tool
        self._named = {(type(record), record.id) for record in named}
        self._causes = {(pattern.tool, pattern.signature) for pattern in patterns}
        # A cycle that met several failures is filed under its first, and quotes the others too.
        self._named |= {(Episode, id_) for pattern in patterns for id_ in pattern.episodes}
        self._named |= {(Problem, problem_id(pattern.id)) for pattern in patterns}

    def leaves_a_count_of(self, turn: Turn) -> bool:
        return any((None, name) not in self._causes for name in turn.counted)

    def covers(self, record: Record) -> bool:
        if (type(record), record.id) in self._named:
            return True
        # A rule is permanent: clearing a tool's history must lift no block.
        if isinstance(record, Rule | Problem | Cue):
            return False
        if isinstance(record, Turn):
            return (None, record.name) in self._causes
        return (record.tool, record.signature) in self._causes or (self._tool is not None and record.tool == self._tool)
