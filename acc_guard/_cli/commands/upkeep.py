"""``acc-guard upkeep``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli.commands import sync

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_MINED = ("exchanges", "corrections", "doubtful", "dismissed", "unanswered", "waiting", "dropped")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="*", help="transcripts to mine; default: as for `mine`")
    parser.add_argument("--quiet", action="store_true", help="print nothing unless a step fails")


def run(context: Context, arguments: Namespace) -> Json | None:
    from acc_guard._cli.progress import Progress
    from acc_guard._failures.redact import redact
    from acc_guard._upkeep.job import Done, upkeep

    sync.insist_on_store(context)
    with Progress() as progress:
        ran = upkeep(
            context.places,
            context.ledger,
            arguments.paths,
            progress,
            passed_over=lambda: progress.total,
            cycles_of=context.agent,
        )
    done = ran or Done()
    result = {
        "ran": ran is not None,
        "mined": done.mined and {name: getattr(done.mined, name) for name in _MINED},
        "passed_over": progress.listed,
        "passed_over_total": progress.total,
        "cleared": [pattern.id for pattern in done.cleared],
        "pruned": done.pruned,
        **sync.view(context, done.files),
        "failed_steps": [{"step": step, "error": redact(error)} for step, error in done.errors.items()],
    }
    sync.unless_failed(result, show, as_json=arguments.json)
    return None if arguments.quiet and not arguments.json else result


def show(screen: Screen, result: Json) -> None:
    if not result["ran"]:
        screen.say("Another upkeep is at work on this store, so this one did nothing.")
        return
    if mined := result["mined"]:
        screen.field("Mined", ", ".join(f"{name} {count:,}" for name, count in mined.items() if count) or "nothing new")
    elif not any(failed["step"] == "mine" for failed in result["failed_steps"]):
        screen.field("Mined", "nothing, since there are no transcripts; name them in the setting mining.paths")
    for each in result["passed_over"][:5]:
        screen.field("Passed over", ": ".join(filter(None, (each["path"], each["place"], each["reason"]))))
    screen.field("Resolved", len(result["cleared"]))
    screen.field("Pruned", result["pruned"])
    sync.show(screen, result)
    for failed in result["failed_steps"]:
        screen.field("failed", f"{failed['step']}: {failed['error']}")
