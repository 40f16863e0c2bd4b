"""``acc-guard check done``."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from acc_guard._cli.verdicts import core_for, show_findings
from acc_guard._guard import views
from acc_guard._records.errors import InputError
from acc_guard._text import decode

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

MAX_BYTES = 10_000_000

is_offline = True  # A verdict must not depend on a server.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the answer, or a checklist in JSON; - for standard input")
    parser.add_argument(
        "--expect", metavar="PATH", action="append", default=[], help="a file or glob that must exist; may be repeated"
    )
    parser.add_argument("--require-checklist", action="store_true", help="fail without a DONE_CHECKLIST block")


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._guard.check_done import check_done, contract_from

    core = core_for(context)
    contract = contract_from(core, arguments.expect, arguments.require_checklist)
    verdict = check_done(core, _read(arguments.file), contract, None)
    checklist = verdict.checklist
    return {**views.of_verdict(verdict), "checklist": checklist and views.of_checklist(checklist)}


def show(screen: Screen, result: Json) -> None:
    screen.say(f"{result['outcome'].capitalize()}." if result["outcome"] else "Nothing to check.")
    show_findings(screen, result)


def _read(name: str) -> str:
    path = Path(name)
    if name == "-" and sys.stdin is None:
        raise InputError("standard input: it is closed")
    if name != "-" and not path.is_file():
        raise InputError(f"{name}: {'not a regular file' if path.exists() else 'no such file'}")
    with sys.stdin.buffer if name == "-" else path.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"larger than {MAX_BYTES:,} bytes")
        return decode(data)
    except ValueError as error:
        raise InputError(f"{'standard input' if name == '-' else name}: {error}") from None
