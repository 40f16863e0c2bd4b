"""``acc-guard mine``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli import options, wording
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_NO_PATHS = "no transcripts are named, and this workspace has none in OpenClaw; give a PATH, or set mining.paths"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="*", help="a file, folder, glob or -; default: mining.paths, else OpenClaw's")
    add("--full", action="store_true", help="read from the start; nothing is counted twice")
    add("--limit", metavar="N", type=options.whole, help="judge at most N exchanges; the next run goes on from there")
    add("--pending", metavar="FILE", help="write the candidates as JSON, for another agent to judge")


def takes_in_files(_: Namespace) -> bool:
    return True


def run(context: Context, arguments: Namespace) -> Json | None:
    # Late, so that help loads no reader and no detector.
    from acc_guard._cli.pending import PendingFile
    from acc_guard._cli.progress import Progress
    from acc_guard._llm.chain import Models
    from acc_guard._transcripts import mining

    repository, places = context.repository, context.places
    if not (paths := arguments.paths or mining.default_paths(repository.settings, places)):
        raise InputError(_NO_PATHS)
    pending = None if arguments.pending is None else PendingFile(arguments.pending, places.store)
    with Progress("Mining") as progress:
        mined = mining.mine(
            repository,
            places,
            paths,
            models=Models(timeout=repository.settings.models.timeout_seconds),
            listener=progress,
            full=arguments.full,
            limit=arguments.limit,
            pending=pending.write if pending else None,
        )
    if pending and pending.path is None:
        return None
    written = {"path": str(pending.path), "total": pending.total} if pending else None
    return {**asdict(mined), "pending": written, "passed_over": progress.listed, "passed_over_total": progress.total}


def show(screen: Screen, result: Json) -> None:
    from acc_guard._cli.progress import show_passed_over

    exchanges, files = _text.number(result["exchanges"], "exchange"), _text.number(result["files"], "file")
    screen.say(f"Judged {exchanges} in {files}, and found {_text.number(result['corrections'], 'new correction')}.")
    screen.field("Patterns", wording.breakdown(dict(sorted(result["by_name"].items(), key=lambda row: -row[1]))))
    for label, name, what in (
        ("Dismissed", "dismissed", "in which a model saw no correction"),
        ("Unanswered", "unanswered", "that the rules decided, since every model failed"),
        ("Left out", "already_imported", "from before the imported watermark; --full reads those too"),
        ("Dropped", "dropped", "of the oldest doubtful ones, since the queue is full; --full finds those again"),
    ):
        screen.field(label, f"{result[name]:,} {what}" if result[name] else None)
    if pending := result["pending"]:
        screen.field("Pending", f"{_text.number(pending['total'], 'exchange')} in {pending['path']}", whole=True)
    show_passed_over(screen, result)
    if result["waiting"]:
        screen.say(wording.awaiting_review(result["waiting"]))
    if not result["complete"]:
        screen.say("The limit was reached. The next run, without --full, goes on from there.")
