"""``acc-guard forget``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from acc_guard._cli import wording
from acc_guard._cli.lookup import Record, find
from acc_guard._cli.streams import tell
from acc_guard._errors import InputError
from acc_guard._memory import forgetting
from acc_guard._patterns import keys
from acc_guard._records.cue import Cue
from acc_guard._records.episode import Episode
from acc_guard._records.fact import LESSON, Fact
from acc_guard._records.pattern import Pattern
from acc_guard._records.problem import Problem, problem_id
from acc_guard._records.rule import Rule
from acc_guard._records.turn import Turn
from acc_guard._transcripts import hindsight, turns

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="any record's id; a pattern goes with all but its rule")
    parser.add_argument("--tool", metavar="NAME", help="everything about this tool but its rules, in place of ids")
    parser.add_argument("--dry-run", action="store_true", help="say what would go, and remove nothing")


def run(context: Context, arguments: Namespace) -> Json:
    if bool(arguments.ids) == (arguments.tool is not None):
        raise InputError("give either ids or --tool NAME; see `acc-guard forget --help`")
    repository = context.repository
    kinds: dict[str, Iterable[Record]] = {
        "patterns": repository.patterns(),
        "fixes": list(repository.fixbook.all()),
        "rules": repository.rulebook.all(),
        "problems": repository.notebook.all(),
        "episodes": repository.episodes,
        "turns": turns.stored(repository),
        "cues": list(repository.cues.scan(keys.CUES)),
        "facts": list(repository.facts.scan(keys.FACTS)),
    }
    # Every id is resolved before anything goes, so that a mistyped one removes nothing.
    named = [find(context, id_, _visible(context, chain(*kinds.values())), "record") for id_ in arguments.ids]
    of_tool = [each for each in kinds["patterns"] if arguments.tool and getattr(each, "tool", None) == arguments.tool]
    choice = _Choice([*named, *of_tool], arguments.tool)
    chosen = {kind: list(filter(choice.covers, records)) for kind, records in kinds.items()}
    records = list(chain(*chosen.values()))
    # First, since what rests on an episode is found from the episode.
    chosen["facts"] = _forget_memories(context, records, named, dry_run=arguments.dry_run)
    if not arguments.dry_run and records:
        for turn in (each for each in records if isinstance(each, Turn)):
            turns.erase(repository, turn, take_back=choice.leaves_a_count_of(turn))
        repository.forget(each for each in records if not isinstance(each, Turn | Fact))
        if any(isinstance(each, Episode) and each.data.get("added") for each in records):
            _take_out_of_daily_notes(context)
    context.mention_missing_store()
    _mention_sources(context, named, records)
    return {"dry_run": arguments.dry_run, **{kind: [each.id for each in found] for kind, found in chosen.items()}}


def _visible(context: Context, records: Iterable[Record]) -> Iterator[Record]:
    """A shared pattern takes every agent's cycles with it, but no one of those can be named."""
    return (record for record in records if not isinstance(record, Episode | Fact) or context.shows(record))


def _mention_sources(context: Context, named: Iterable[Record], going: Iterable[Record]) -> None:
    gone = {record.id for record in going}
    for fact in (record for record in named if isinstance(record, Fact)):
        sources = (context.repository.episodes.get(id_) for id_ in fact.sources if id_ not in gone)
        if left := [source.id for source in sources if source and source.kind != "healing"]:
            tell(f"Search still finds what {fact.id} came from. To remove that too: acc-guard forget {' '.join(left)}")


def _forget_memories(
    context: Context, records: Sequence[Record], named: Iterable[Record], *, dry_run: bool
) -> list[Record]:
    """From each agent's memory. Returns the facts that go."""
    ids = defaultdict[str, list[str]](list)
    for record in records:
        if isinstance(record, Episode | Fact):
            ids[record.agent].append(record.id)
    implied = {record.id for record in records} - {record.id for record in named}
    banks = (replace(context.bank, agent=agent) for agent in ids)
    gone = (forgetting.forget(bank, ids[bank.agent], dry_run=dry_run, may_return=implied) for bank in banks)
    return [item.record for items in gone for item in items if isinstance(item.record, Fact)]


def _take_out_of_daily_notes(context: Context) -> None:
    from acc_guard._workspace import daily_notes
    from acc_guard._workspace.writing import locked

    with locked(context.places.workspace):
        for path, write in daily_notes.changes(context.places.workspace, context.bank, adding=False):
            try:
                write()
            except (InputError, OSError) as error:
                tell(f"warning: {path} still holds a forgotten note, until a sync can write it ({error})")


def show(screen: Screen, result: Json) -> None:
    counts = {name: len(result.get(name, ())) for name in wording.PLURALS.values()}
    if not any(counts.values()):
        screen.say("Nothing to forget.")
        return
    screen.say(f"{'Would forget' if result['dry_run'] else 'Forgot'} {wording.records(counts)}.")
    for kind in ("patterns", "fixes", "rules", "facts"):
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
        # A correction's words are in its turn too, and a turn's in its episode.
        episodes = (record for record in named if isinstance(record, Episode) and record.kind == "correction")
        self._named |= {(Turn, str(episode.data.get("turn"))) for episode in episodes}
        self._named |= {(Episode, hindsight.episode_of(record)) for record in named if isinstance(record, Turn)}
        self._named |= {(Problem, problem_id(pattern.id)) for pattern in patterns}

    def leaves_a_count_of(self, turn: Turn) -> bool:
        return any((None, name) not in self._causes for name in turn.counted)

    def covers(self, record: Record) -> bool:
        if (type(record), record.id) in self._named:
            return True
        # A rule is permanent: clearing a tool's history must lift no block.
        if isinstance(record, Rule | Problem | Cue):
            return False
        if isinstance(record, Fact):
            # Any other follows its episodes, and may have some that stay.
            return (Pattern, record.pattern) in self._named and (record.level != "fact" or LESSON in record.data)
        if isinstance(record, Turn):
            return (None, record.name) in self._causes
        return (record.tool, record.signature) in self._causes or (self._tool is not None and record.tool == self._tool)
