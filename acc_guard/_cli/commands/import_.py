"""``acc-guard import``."""

from __future__ import annotations

import io
import json
import os
import re
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from acc_guard import _clock, _text
from acc_guard._cli import jsonlines, wording
from acc_guard._cli.streams import tell
from acc_guard._failures.redact import redact
from acc_guard._memory import transfer
from acc_guard._records.codec import kind_of, to_json
from acc_guard._records.errors import InputError, RecordError, StoreError
from acc_guard._text import decode_prose

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json
    from acc_guard._workspace.importing import Batch

_FATES = ("added", "merged", "unchanged", "skipped")
_HEAD = 65_536
_RECORD = re.compile(r'\s*\{(?=.*"record"\s*:\s*")(?=.*"format"\s*:\s*\d)')
_SKIPS_SHOWN = 30
_MEMORY_KINDS = ("long-term-memory", "notes", "anima")
_FILES_SHOWN = 3
_WOULD = {"added": "Would add", "merged": "Would merge", "skipped": "Would skip"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path",
        metavar="PATH",
        nargs="?",
        help="a file, a workspace, a .learnings, memory or Anima folder, or - for standard input; "
        "default: this workspace, and ANIMA_FACTS_BASE",
    )
    parser.add_argument("--dry-run", action="store_true", help="check and count, and store nothing")


def takes_in_files(arguments: Namespace) -> bool:
    return not arguments.dry_run


def run(context: Context, arguments: Namespace) -> Json:
    name = "standard input" if arguments.path == "-" else arguments.path or '""'
    # Path's own expanduser raises for an unknown user.
    path = None if arguments.path in ("-", None) else Path(os.path.expanduser(arguments.path))  # noqa: PTH111
    result: Json = {"dry_run": arguments.dry_run, "redacted": 0, "exp": 0, "mining_resumes_after": None}
    result |= {fate: dict.fromkeys(wording.PLURALS.values(), 0) for fate in _FATES} | {"files": [], "passed_over": []}
    if arguments.path is None:
        from acc_guard._workspace.anima import folders_in_base

        with _batch(context, result) as batch:
            for folder in dict.fromkeys([*folders_in_base(batch.name), context.places.workspace]):
                batch.add_folder(folder)
    elif path and arguments.path and os.path.isdir(path):  # noqa: PTH112  # Path's raises where we may not search.
        with _batch(context, result) as batch:
            batch.add_folder(path)
    else:
        with _reading(name), _open(path) as stream:
            _take_file(context, stream, name, path, result)
    if not arguments.dry_run and context.store_exists:
        context.repository.refresh_views()
    return result


def show(screen: Screen, result: Json) -> None:
    """The counts come last, where a long list does not bury them."""
    for skip in result["passed_over"][:_SKIPS_SHOWN]:
        screen.field(
            "Passed over", ": ".join(filter(None, (_near(skip["path"]), skip["place"], skip["reason"]))), whole=True
        )
    if (more := len(result["passed_over"]) - _SKIPS_SHOWN) > 0:
        screen.field("Passed over", f"{more} more, which --json lists")
    files = [file for file in result["files"] if file["kind"] != "export"]
    if len(files) > _FILES_SHOWN:
        kinds = wording.breakdown(Counter(file["kind"] for file in files))
        screen.field("Read", f"{len(files):,} files ({kinds}), which --json lists")
    else:
        for file in files:
            screen.field("Read", f"{file['path']} ({file['kind']})", whole=True)
    is_memory = any(file["kind"] in _MEMORY_KINDS for file in files)
    fates = [fate for fate in _FATES if any(result[fate].values())]
    for fate in fates:
        label = _WOULD[fate] if result["dry_run"] and fate in _WOULD else fate.capitalize()
        screen.field(label, (_memories if is_memory else wording.records)(result[fate]))
    if result["exp"]:
        screen.field("EXP", f"{result['exp']:,.10g} earned in Anima; `acc-guard memory profile` shows the level")
    if since := result["mining_resumes_after"]:
        screen.field("Mining", f"resumes after {wording.moment(since)}")
    elif not fates:
        screen.say("The file holds no records." if len(result["files"]) == 1 else "No records were found.")
    if result["redacted"]:
        screen.field("Redacted", f"secrets or hidden characters in {result['redacted']} of these")
    if result["dry_run"]:
        screen.say("This was a dry run: nothing was stored.")


def _near(path: str) -> str:
    return path.removeprefix(os.path.realpath(os.curdir).rstrip(os.sep) + os.sep)


def _memories(counts: Json) -> str:
    return ", ".join(_text.number(counts[name], *words) for name, words in wording.NOUNS.items() if counts[name])


def _take_file(context: Context, stream: IO[bytes], name: str, path: Path | None, result: Json) -> None:
    """An export may be of any size, so it is told by its first line and never held in memory."""
    head, others = stream.read(_HEAD), ""
    if not _RECORD.match(decode_prose(head)):
        from acc_guard._workspace.importing import KINDS, MAX_BYTES

        head += stream.read(MAX_BYTES)
        others = f", nor is it {KINDS}"
        if not _RECORD.match(decode_prose(head)):
            with _batch(context, result) as batch:
                if batch.add(head, name, path):
                    return
    _take_export(context, _read(io.BufferedReader(_Rewound(head, stream)), name, others), name, result)


@contextmanager
def _batch(context: Context, result: Json) -> Iterator[Batch]:
    """Stored once the block has read every file. Loaded late, since an export needs no Markdown parser."""
    from acc_guard._workspace.importing import Batch, store
    from acc_guard._workspace.notes_intake import Intake

    batch = Batch(agent=context.places.agent, name=context.places.name, now=_clock.current.now())
    try:
        yield batch
    except InputError as error:
        raise InputError(redact(f"{str(error).removesuffix('; nothing was imported')}; nothing was imported")) from None
    skips, intake = [], Intake(context.bank, dry_run=result["dry_run"])
    for source in batch.sources:
        name = source.name
        try:
            receipt = store(source, context.repository, dry_run=result["dry_run"], intake=intake)
        except StoreError as error:
            raise StoreError(f"{error}; stopped in {name}, and it is safe to import again") from None
        result["files"].append({"path": name, "kind": source.kind})
        result["redacted"] += receipt.redacted
        result["exp"] = round(result["exp"] + sum(sum(day.carried.values()) for day in source.haul.growth), 6)
        if receipt.mined_until:
            result["mining_resumes_after"] = to_json(receipt.mined_until)
        for (fate, record), count in receipt.fates.items():
            result[fate][wording.PLURALS[record]] += count
        skips += [(name, skip) for skip in receipt.skipped]
    intake.finish()
    for name, (place, reason) in (*skips, *batch.passed_over):
        place = place.removeprefix(name).lstrip(": ")
        result["passed_over"].append({"path": name, "place": redact(place), "reason": redact(reason)})


def _take_export(context: Context, records: Iterator[tuple[int, Json, bool]], name: str, result: Json) -> None:
    result["files"].append({"path": name, "kind": "export"})
    try:
        # Checked records wait on disk: a pipe cannot be read twice, and a file may change between two readings.
        with tempfile.TemporaryFile("w+", encoding="ascii") as checked:
            for number, record, redacted in records:
                checked.write(json.dumps([number, record]) + "\n")
                result["redacted"] += redacted
            checked.seek(0)
            for number, record in map(json.loads, checked):
                fate = _store(context, record, f"{name}: line {number}", dry_run=result["dry_run"])
                result[fate][wording.PLURALS[kind_of(record)]] += 1
    except OSError as error:
        raise InputError(f"{name}: cannot keep a copy in the temporary folder: {error.strerror}") from None


def _read(stream: IO[bytes], name: str, others: str) -> Iterator[tuple[int, Json, bool]]:
    """Each record with its line's number, and whether anything in it was redacted."""
    with _reading(name):
        for index, (number, line) in enumerate(jsonlines.lines(stream)):
            try:
                given = jsonlines.parse(line)
                record = transfer.admit(given)
            except (ValueError, RecordError) as error:
                foreign = not index and others and '"record"' not in line
                cause = f"this is not an acc-guard export, which has one JSON record on each line{others}"
                raise InputError(
                    f"{name}: line {number}: {cause if foreign else error}; nothing was imported"
                ) from None
            yield number, record, record != given


class _Rewound(io.RawIOBase):
    """A stream with its head put back."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None


def _open(path: Path | None) -> AbstractContextManager[IO[bytes]]:
    if path:
        return path.open("rb")
    if sys.stdin is None:
        raise InputError("standard input: it is closed")
    return nullcontext(sys.stdin.buffer)


def _store(context: Context, record: Json, place: str, *, dry_run: bool) -> str:
    try:
        return transfer.receive(context.repository, record, dry_run=dry_run)
    except RecordError as error:
        tell(f"warning: {place}: {record['record']} {record['id']} is left as it is in the store: {error}")
        return "skipped"
    except StoreError as error:
        raise StoreError(f"{error}; stopped at {place}, and it is safe to import again") from None
