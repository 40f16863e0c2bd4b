"""``acc-guard audit``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard._cli.options import whole
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_ROWS, _JSON_ROWS = 5, 100


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="transcripts: files, folders, globs, or -")
    parser.add_argument("--learn", action="store_true", help="keep the patterns, hints and corrections in the store")
    parser.add_argument(
        "--top", metavar="N", type=whole, help=f"the length of each list; default: {_ROWS}, or {_JSON_ROWS} with --json"
    )
    parser.add_argument("--html", metavar="FILE", help="also write it as a page; - for standard output")


def takes_in_files(arguments: Namespace) -> bool:
    return bool(arguments.learn)


def run(context: Context, arguments: Namespace) -> Json | None:
    from acc_guard._cli.audit import Audit, Learner
    from acc_guard._cli.audit.findings import summary
    from acc_guard._cli.output import page_path, write_page
    from acc_guard._cli.progress import Progress
    from acc_guard._transcripts import reading, turns

    # Before the work, so that a bad name is refused with nothing learned.
    path = None if arguments.html is None else page_path(arguments.html, with_json=arguments.json)
    repository = context.repository
    learner = Learner(repository, context.places.agent) if arguments.learn else None
    audit = Audit(repository.settings, cues=turns.active_cues(repository), learner=learner)
    with Progress() as progress:
        audit.read_all(reading.find(arguments.paths, progress), arguments.paths, progress)
    if not audit.findings.totals["files"]:
        cause = "; {path}: {reason}".format_map(progress.listed[0]) if progress.listed else ""
        raise InputError(f"no transcript in {', '.join(arguments.paths[:3])}{cause}")
    result = {
        **summary(audit.findings, arguments.top or (_JSON_ROWS if arguments.json else _ROWS)),
        "learned": learner.learned if learner else None,
        "passed_over": progress.listed,
        "passed_over_total": progress.total,
        "html": path and str(path),
    }
    if arguments.html is None:
        return result
    write_page(path, _page(result))
    return result if path else None


def show(screen: Screen, result: Json) -> None:
    from acc_guard._cli.audit_page import show_audit

    show_audit(screen, result)
    screen.field("Page", result["html"], whole=True)


def _page(result: Json) -> str:
    from acc_guard._cli.audit_page import with_short_paths
    from acc_guard._cli.report.audit import audit_page

    return audit_page(*with_short_paths(result))
