"""``acc-guard export``."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from acc_guard._cli import options, output, wording
from acc_guard._memory.transfer import exported
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

needs_server = True  # A backup that lacked the other machines' latest records would not say so.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="where to write them; default, or -: standard output"
    )
    options.add_scope(parser, "only the records that belong to this scope; default: all")


def run(context: Context, arguments: Namespace) -> Json | None:
    context.mention_missing_store()
    if arguments.file in output.STANDARD:
        _write(context, sys.stdout.write)
        return None
    if not context.store_exists:
        # A mistyped --store must not replace a good backup with an empty one.
        return {"file": None, **dict.fromkeys(wording.PLURALS.values(), 0)}
    path = output.path_of(arguments.file)
    if output.is_stores_own(path, context.places.store):
        raise InputError(f"{path}: this is one of the store's own files")
    with output.private_file(path) as file:
        counts = _write(context, lambda line: file.write(line.encode("ascii")))
    return {"file": str(path), **{many: counts[one] for one, many in wording.PLURALS.items()}}


def show(screen: Screen, result: Json) -> None:
    screen.say(f"Exported {wording.records(result)}." if result["file"] else "No file was written.")
    screen.field("File", result["file"], whole=True)


def _write(context: Context, write: Callable[[str], object]) -> Counter[str]:
    counts = Counter[str]()
    for kind, text in exported(context.repository, context.damaged):
        write(f"{text}\n")
        counts[kind] += 1
    return counts
