"""``acc-guard import``."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING

from acc_guard._cli import jsonlines, wording
from acc_guard._cli.streams import tell
from acc_guard._errors import InputError, RecordError, StoreError
from acc_guard._patterns import transfer

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

_FATES = ("added", "merged", "unchanged", "skipped")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file from `acc-guard export`, or - for standard input")
    parser.add_argument("--dry-run", action="store_true", help="check the file and count, and store nothing")


def run(context: Context, arguments: Namespace) -> Json:
    name = "standard input" if arguments.file == "-" else arguments.file or '""'
    result: Json = {"dry_run": arguments.dry_run, "redacted": 0}
    result |= {fate: dict.fromkeys(wording.PLURALS.values(), 0) for fate in _FATES}
    try:
        # Checked records wait on disk: a pipe cannot be read twice, and a file may change between two readings.
        with tempfile.TemporaryFile("w+", encoding="ascii") as checked:
            for number, record, redacted in _read(arguments.file, name):
                checked.write(json.dumps([number, record]) + "\n")
                result["redacted"] += redacted
            checked.seek(0)
            for number, record in map(json.loads, checked):
                fate = _store(context, record, f"{name}: line {number}", dry_run=arguments.dry_run)
                result[fate][wording.PLURALS[record["record"]]] += 1
    except OSError as error:
        raise InputError(f"{name}: cannot keep a copy in the temporary folder: {error.strerror}") from None
    return result


def show(screen: Screen, result: Json) -> None:
    fates = [fate for fate in _FATES if any(result[fate].values())]
    for fate in fates:
        screen.field(fate.capitalize(), wording.records(result[fate]))
    if not fates:
        screen.say("The file holds no records.")
    if result["redacted"]:
        screen.field("Redacted", f"secrets or hidden characters in {result['redacted']} of these")
    if result["dry_run"]:
        screen.say("This was a dry run: nothing was stored.")


def _read(file: str, name: str) -> Iterator[tuple[int, Json, bool]]:
    """Each record with its line's number, and whether anything in it was redacted."""
    try:
        with _open(file) as stream:
            for index, (number, line) in enumerate(jsonlines.lines(stream)):
                try:
                    given = jsonlines.parse(line)
                    record = transfer.admit(given)
                except (ValueError, RecordError) as error:
                    foreign = not index and isinstance(error, ValueError) and '"record"' not in line
                    verdict = "; this is not an acc-guard export, which has one JSON record on each line" * foreign
                    raise InputError(f"{name}: line {number}: {error}{verdict}; nothing was imported") from None
                yield number, record, record != given
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None


def _open(file: str) -> AbstractContextManager[IO[bytes]]:
    if file != "-":
        return Path(os.path.expanduser(file)).open("rb")  # noqa: PTH111  # Path's raises for an unknown user.
    if sys.stdin is None:
        raise InputError("standard input: it is closed")
    return nullcontext(sys.stdin.buffer)


def _store(context: Context, record: Json, place: str, *, dry_run: bool) -> str:
    try:
        return transfer.receive(context.ledger, record, dry_run=dry_run)
    except RecordError as error:
        tell(f"warning: {place}: {record['record']} {record['id']} is left as it is in the store: {error}")
        return "skipped"
    except StoreError as error:
        raise StoreError(f"{error}; stopped at {place}, and it is safe to import again") from None
