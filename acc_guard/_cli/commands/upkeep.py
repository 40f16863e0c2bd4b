"""``acc-guard upkeep``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli.commands import sync
from acc_guard._text import number

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_MINED = ("exchanges", "corrections", "doubtful", "dismissed", "unanswered", "waiting", "dropped")
_FADING = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="*", help="transcripts to mine; default: as for `mine`")
    parser.add_argument("--quiet", action="store_true", help="print nothing unless a step fails")


def takes_in_files(_: Namespace) -> bool:
    return True


def run(context: Context, arguments: Namespace) -> Json | None:
    from acc_guard._cli.progress import Progress
    from acc_guard._cli.upkeep import Done, Upkeep
    from acc_guard._failures.redact import redact

    sync.insist_on_store(context)
    with Progress() as progress:
        ran = Upkeep(context.places, context.bank, progress, cycles_of=context.agent).run(arguments.paths)
    done = ran or Done()
    result = {
        "ran": ran is not None,
        "mined": done.mined and {name: getattr(done.mined, name) for name in _MINED},
        "passed_over": progress.listed,
        "passed_over_total": progress.total,
        "cleared": [pattern.id for pattern in done.cleared],
        "learnings": done.learned and {"imported": done.learned.imported, "promoted": done.learned.promoted},
        "evolved": done.evolved,
        "fading": done.fading[:_FADING],
        "fading_total": len(done.fading),
        "rankings": [str(path) for path in done.rankings],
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
        screen.field("Mined", _counted(mined))
    elif not any(failed["step"] == "mine" for failed in result["failed_steps"]):
        screen.field("Mined", "nothing, since there are no transcripts; name them in the setting mining.paths")
    for each in result["passed_over"][:5]:
        screen.field("Passed over", ": ".join(filter(None, (each["path"], each["place"], each["reason"]))))
    screen.field("Resolved", len(result["cleared"]))
    if learnings := result["learnings"]:
        screen.field("Learnings", _counted(learnings))
    if result["evolved"] is not None:
        screen.field("Evolved", _counted(result["evolved"]))
    if fading := result["fading_total"]:
        screen.field(
            "Fading", f"{number(fading, 'item is', 'items are')} nearly forgotten; see `acc-guard memory review`"
        )
    screen.field("Pruned", result["pruned"])
    for path in result["rankings"]:
        screen.field("Ranking", path, whole=True)
    sync.show(screen, result)
    for failed in result["failed_steps"]:
        screen.field("failed", f"{failed['step']}: {failed['error']}")


def _counted(counts: Json) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items() if count) or "nothing new"
