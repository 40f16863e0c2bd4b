"""``acc-guard forget``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from acc_guard._cli import options, wording
from acc_guard._cli.lookup import find
from acc_guard._cli.streams import tell
from acc_guard._guard.forgetting import Job
from acc_guard._guard.forgetting_choice import Choice, Record
from acc_guard._records.episode import Episode
from acc_guard._records.errors import InputError
from acc_guard._records.fact import Fact

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

needs_server = True
_KINDS = ("pattern", "fix", "rule", "problem", "episode", "turn", "cue", "fact")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="any record's id; a pattern goes with all but its rule")
    parser.add_argument("--tool", metavar="NAME", help="everything about this tool but its rules, in place of ids")
    options.add_scope(parser, "all the words and writes of this scope, in place of ids; counts stay")
    parser.add_argument("--dry-run", action="store_true", help="say what would go, and remove nothing")


def run(context: Context, arguments: Namespace) -> Json:
    if [bool(arguments.ids), arguments.tool is not None, arguments.scope is not None].count(True) != 1:
        raise InputError("give either ids, --tool NAME or --scope SCOPE; see `acc-guard forget --help`")
    job = Job(context.bank, dry_run=arguments.dry_run)
    job.catch_up()
    if arguments.scope is not None:
        job.forget_scope(job.scope_named(arguments.scope, context.ledger), context.ledger)
    else:
        records = job.records()
        # Every id is resolved before anything goes, so that a mistyped one removes nothing.
        named = [record for id_ in arguments.ids for record in _named(context, job, id_, records)]
        job.forget(Choice(records, named, arguments.tool), [*arguments.ids, *(record.id for record in named)])
        _mention_sources(context, named, job.gone)
    context.mention_missing_store()
    for remark in job.remarks():
        tell(remark)
    ids = {kind: [each.id for each in job.gone if type(each).__name__.lower() == kind] for kind in _KINDS}
    lists = {wording.PLURALS[kind]: list(dict.fromkeys(found)) for kind, found in ids.items()}
    return {"dry_run": arguments.dry_run, **lists, "remaining": job.remaining}


def _named(context: Context, job: Job, id_: str, records: Iterable[Record]) -> list[Record]:
    try:
        return [find(context, id_, _visible(context, records), "record")]
    except InputError:
        if job.is_unfinished(id_):
            return []
        raise


def _visible(context: Context, records: Iterable[Record]) -> Iterator[Record]:
    """A shared pattern takes every agent's cycles with it, but no one of those can be named."""
    return (record for record in records if not isinstance(record, Episode | Fact) or context.shows(record))


def _mention_sources(context: Context, named: Iterable[Record], going: Iterable[Record]) -> None:
    gone = {record.id for record in going}
    for fact in (record for record in named if isinstance(record, Fact)):
        sources = (context.repository.within(fact.scope).episodes.get(id_) for id_ in fact.sources if id_ not in gone)
        if left := [source.id for source in sources if source and source.kind != "healing"]:
            tell(f"Search still finds what {fact.id} came from. To remove that too: acc-guard forget {' '.join(left)}")


def show(screen: Screen, result: Json) -> None:
    counts = {name: len(result.get(name, ())) for name in wording.PLURALS.values()}
    if not any(counts.values()):
        screen.say("Nothing to forget." if result["dry_run"] else "No record is left to forget.")
        return
    screen.say(f"{'Would forget' if result['dry_run'] else 'Forgot'} {wording.records(counts)}.")
    for kind in ("patterns", "fixes", "rules", "facts"):
        screen.field(kind.capitalize(), " ".join(result[kind]))
