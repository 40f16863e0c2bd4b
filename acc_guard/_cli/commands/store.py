"""The commands here care for the store itself: removing records, repairing its files, and restoring its server."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Iterator

from acc_guard._cli import wording
from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_scope
from acc_guard._cli.screen import Screen
from acc_guard._cli.streams import tell
from acc_guard._guard.forgetting import Job
from acc_guard._guard.forgetting_choice import Choice, Record
from acc_guard._records.codec import Json
from acc_guard._records.episode import Episode, Fact
from acc_guard._records.errors import InputError
from acc_guard._records.verdict import Finding
from acc_guard._text import counted

_KINDS = ("pattern", "fix", "rule", "problem", "episode", "turn", "instruction", "cue", "fact")


class Forget(Command):
    example = "acc-guard forget --scope customer-42 --dry-run"
    json_fields = """
        dry_run; the ids in patterns, fixes, rules, problems, episodes, turns, instructions, cues and facts; remaining
        (the places of yours that still hold the words)
    """
    needs_server = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("ids", metavar="ID", nargs="*", help="any record's id; a pattern's rule stays")
        parser.add_argument("--tool", metavar="NAME", help="everything about this tool but its rules, in place of ids")
        add_scope(parser, "all the words of this scope, in place of ids; counts and holds stay")
        parser.add_argument("--dry-run", action="store_true", help="say what would go, and remove nothing")

    def run(self, context: Context, arguments: Namespace) -> Json:
        if [bool(arguments.ids), arguments.tool is not None, arguments.scope is not None].count(True) != 1:
            raise InputError("give either ids, --tool NAME or --scope SCOPE; see `acc-guard forget --help`")
        job = Job(context.agent_records, dry_run=arguments.dry_run)
        job.catch_up()
        if arguments.scope is not None:
            job.forget_scope(job.scope_named(arguments.scope, context.ledger), context.ledger)
        else:
            records = job.records()
            # Every id is resolved before anything goes, so that a mistyped one removes nothing.
            named = [record for id_ in arguments.ids for record in _records_named(context, job, id_, records)]
            job.forget(Choice(records, named, arguments.tool), [*arguments.ids, *(record.id for record in named)])
            _mention_sources(context, named, job.gone)
        context.mention_missing_store()
        for remark in job.remarks():
            tell(remark)
        ids = {kind: [each.id for each in job.gone if type(each).__name__.lower() == kind] for kind in _KINDS}
        lists = {wording.PLURALS[kind]: list(dict.fromkeys(found)) for kind, found in ids.items()}
        return {"dry_run": arguments.dry_run, **lists, "remaining": job.remaining}

    def show(self, screen: Screen, result: Json) -> None:
        counts = {name: len(result.get(name, ())) for name in wording.PLURALS.values()}
        if not any(counts.values()):
            screen.say("Nothing to forget." if result["dry_run"] else "No record is left to forget.")
            return
        screen.say(f"{'Would forget' if result['dry_run'] else 'Forgot'} {wording.record_counts(counts)}.")
        for kind in ("patterns", "fixes", "rules", "instructions", "facts"):
            screen.field(kind.capitalize(), " ".join(result[kind]))


def _records_named(context: Context, job: Job, id_: str, records: Iterable[Record]) -> list[Record]:
    try:
        return [context.find(id_, _visible(context, records), "record")]
    except InputError:
        if job.is_unfinished(id_):
            return []
        raise


def _visible(context: Context, records: Iterable[Record]) -> Iterator[Record]:
    """Yield the records that may be named. Other agents' episodes and facts go only with a shared pattern."""
    return (record for record in records if not isinstance(record, Episode | Fact) or context.shows(record))


def _mention_sources(context: Context, named: Iterable[Record], going: Iterable[Record]) -> None:
    gone = {record.id for record in going}
    for fact in (record for record in named if isinstance(record, Fact)):
        sources = (context.repository.within(fact.scope).episodes.get(id_) for id_ in fact.sources if id_ not in gone)
        if left := [source.id for source in sources if source and source.kind != "healing"]:
            tell(f"Search still finds what {fact.id} came from. To remove that too: acc-guard forget {' '.join(left)}")


_LISTED = 10
"""This many findings of each code are listed, and this many of a file's lost keys."""
_HOLD_LOST = (
    "A hold may have been lost, so a write that has already happened could run again. Before the agents go on, "
    "compare their latest writes with the services, and settle those that `acc-guard writes --state unknown` lists."
)


class CheckStore(Command):
    example = "acc-guard doctor --fix"
    details = "It exits with 1 if it finds an error."
    json_fields = """
        ok, store, exists, records, writes, findings [{level, code, message, remedy}] (up to 10 of a code; after
        --fix, those that remain), counts and repaired (by code), backup, hold_may_be_lost, salvaged [{path, saved,
        carved, lost (up to 10 keys), lost_total, accounted}]
    """
    is_offline = True  # It asks the server itself, and reports what it finds.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--fix", action="store_true", help="back the store up, then repair it")

    def run(self, context: Context, arguments: Namespace) -> Json:
        from acc_guard._cli.doctor.checkup import Doctor
        from acc_guard._cli.doctor.records import WRITE
        from acc_guard._memory.tables import LOCAL
        from acc_guard._store.raw_files import is_ledger

        doctor = Doctor(context.agent_records, context.replica)
        checkup = doctor.repair() if arguments.fix else doctor.examine()
        return {
            "ok": all(finding.level != "error" for finding in checkup.findings),
            "store": context.places.store_name,
            "exists": context.store_exists,
            "records": checkup.records,
            "writes": checkup.writes,
            "findings": _findings_json(checkup.findings),
            "counts": Counter(finding.code for finding in checkup.findings),
            "repaired": Counter(finding.code for finding in checkup.repaired),
            "backup": checkup.backup and str(checkup.backup),
            "hold_may_be_lost": checkup.may_have_lost_a_hold,
            "salvaged": [
                {
                    "path": str(file),
                    "saved": sum(
                        key.startswith(WRITE) if is_ledger(file) else not key.startswith(LOCAL) for key in found.records
                    ),
                    "carved": found.carved,
                    "lost": found.lost[:_LISTED],
                    "lost_total": len(found.lost),
                    "accounted": found.is_accounted,
                }
                for file, found in checkup.salvaged.items()
            ],
        }

    def show(self, screen: Screen, result: Json) -> None:
        if not result["exists"] and not result["findings"]:
            screen.say(f"There is no store at {result['store']} yet, so nothing is wrong; {wording.FIRST_FAILURE}.")
            return
        screen.field("Store", result["store"], whole=True)
        if result["backup"]:
            screen.field("Backup", result["backup"], whole=True)
        if result["backup"] and "://" not in result["store"]:  # An old copy would send its changes again.
            screen.field("", "To undo the repair, stop the agents and put its records/ and episodes/ in the store.")
        for each in result["salvaged"]:
            _show_salvage(screen, each)
        screen.field("Repaired", ", ".join(f"{code} {count:,}" for code, count in result["repaired"].items()))
        if result["hold_may_be_lost"]:
            screen.field("Warning", _HOLD_LOST)
        screen.findings(result["findings"])
        more = (f"{code} {count - _LISTED:,}" for code, count in result["counts"].items() if count > _LISTED)
        screen.field("Not listed", ", ".join(more))
        found = counted(total, "finding") if (total := sum(result["counts"].values())) else "nothing is wrong"
        writes = f" and {counted(result['writes'], 'write')}" if result["writes"] else ""
        screen.say(f"Checked {counted(result['records'], 'record')}{writes}: {found}.")


def _findings_json(findings: list[Finding]) -> list[Json]:
    seen, listed = Counter[str](), []
    for each in sorted(findings, key=lambda each: (each.level, each.code)):
        seen[each.code] += 1
        if seen[each.code] <= _LISTED:
            listed.append({"level": each.level, "code": each.code, "message": each.message, "remedy": each.remedy})
    return listed


def _show_salvage(screen: Screen, salvage: Json) -> None:
    screen.field("Salvaged", salvage["path"], whole=True)
    screen.field("", f"{counted(salvage['saved'], 'record')} saved, {salvage['lost_total']:,} known to be lost.")
    screen.field("Lost", " ".join(salvage["lost"]) + " ..." * (salvage["lost_total"] > _LISTED))
    if salvage["carved"]:
        screen.field("", f"{salvage['carved']:,} came from damaged pages, and may be earlier versions.")
    if not salvage["accounted"]:
        screen.field("", "The file no longer tells all that it held: more may be lost, or recent changes undone.")


class RestoreServer(Command):
    example = "acc-guard restore --store redis://localhost:6379"
    json_fields = "store, restored (false if nothing was lost)"
    is_offline = True  # It asks the server itself.

    def add_arguments(self, parser: ArgumentParser) -> None:
        help_text = "restore nothing, and make every machine drop what the server lacks"
        parser.add_argument("--keep-server", action="store_true", help=help_text)

    def run(self, context: Context, arguments: Namespace) -> Json:
        if context.replica is None:
            raise InputError(f"{context.places.store}: this is a folder, and only a shared store's server is restored")
        context.replica.probe()
        restored = context.replica.restore(keeps_server=arguments.keep_server)
        return {"store": context.places.store_name, "restored": restored}

    def show(self, screen: Screen, result: Json) -> None:
        if result["restored"]:
            screen.say("The server is in use again, and the other machines carry on by themselves.")
        else:
            screen.say(
                "The server lacks nothing that this machine has seen. Run this on a machine that reports a loss."
            )
