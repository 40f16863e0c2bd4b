"""Defines the commands that write a store's records as JSON Lines, and take in an export or another system's files.

An export may be of any size, so it is never held in memory. Every line is checked before any is stored.
"""

import codecs
import io
import json
import math
import os
import re
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from acc_guard import _clock
from acc_guard._cli import options, wording
from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.screen import Screen
from acc_guard._cli.streams import tell
from acc_guard._failures.redact import redact
from acc_guard._memory import transfer
from acc_guard._records.codec import Json, kind_of, to_json
from acc_guard._records.errors import InputError, RecordError, StoreError
from acc_guard._text import decode_prose, encoding_of
from acc_guard._workspace.values import cause_of, check_depth

if TYPE_CHECKING:
    from acc_guard._workspace.importing import ImportReader


class Export(Command):
    example = "acc-guard export backup.jsonl"
    details = """
        Each line is one record exactly as it is stored (see schemas/), so importing it into an empty store and
        exporting again gives the same bytes. The ledger of writes is not exported.

        A file is replaced atomically and has mode 0600. When there is no store, no file is written. An export that
        runs beside live agents is not a snapshot of one instant.
    """
    json_fields = "file (null when none was written), <counts>. An export to standard output stays JSON Lines."
    needs_server = True  # A backup that lacked the other machines' latest records would not say so.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", nargs="?", default="-", help="default, or -: standard output")
        options.add_scope(parser, "only the records that belong to this scope; default: all")

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        context.mention_missing_store()
        if arguments.file in options.STANDARD_STREAM:
            # A pipe in another encoding, as on Windows, would lose characters.
            _write_records(context, sys.stdout.write, only_ascii=(sys.stdout.encoding or "").lower() != "utf-8")
            return None
        if not context.store_exists:
            # A mistyped --store must not replace a good backup with an empty one.
            return {"file": None, **dict.fromkeys(wording.PLURALS.values(), 0)}
        path = options.path_of(arguments.file)
        if options.is_stores_own(path, context.places.store):
            raise InputError(f"{path}: this is one of the store's own files")
        with options.private_file(path) as file:
            counts = _write_records(context, lambda line: file.write(line.encode()), only_ascii=False)
        return {"file": str(path), **{many: counts[one] for one, many in wording.PLURALS.items()}}

    def show(self, screen: Screen, result: Json) -> None:
        screen.say(f"Exported {wording.record_counts(result)}." if result["file"] else "No file was written.")
        screen.field("File", result["file"], whole=True)


def _write_records(context: Context, write: Callable[[str], object], *, only_ascii: bool) -> Counter[str]:
    counts = Counter[str]()
    for kind, text in transfer.exported(context.repository, context.damaged):
        write(f"{text if only_ascii else re.sub(_ESCAPES, _readable, text)}\n")
        counts[kind] += 1
    return counts


def _readable(escape: re.Match[str]) -> str:
    """Return an escaped character as itself if it is visible, so that a person can search an export for any word."""
    character = chr(int(escape[1], 16)) if escape[1] else ""
    return character if not character.isascii() and character.isprintable() else escape[0]


_ESCAPES = r"\\(?:u([0-9a-f]{4})|.)"
_OUTCOMES = ("added", "merged", "unchanged", "skipped")
_CHUNK = 65_536
_RECORD = re.compile(r'\s*\{(?=.*"record"\s*:\s*")(?=.*"format"\s*:\s*\d)')
_FILES_SHOWN = 3
_WOULD = {"added": "Would add", "merged": "Would merge", "skipped": "Would skip"}


class Import(Command):
    example = "acc-guard import backup.jsonl --dry-run"
    details = """
        Import only files that you trust: their approved fixes will change your tools' arguments, and their rules are
        enforced. Secrets in texts and fix values are redacted, and a fix that held one can no longer be applied. Ids,
        signatures and names are kept as they are.

        Every line of an export is checked before any is stored, and the first bad one is named. The file may be UTF-8
        or UTF-16. A line holds at most 1,000,000 characters and 128 levels of nesting, with no NaN, infinity or
        repeated field. The checked records wait in a temporary file about as large as the input. If the store fails
        midway, import the file again. A dry run counts a new record twice if the file has it twice.

        A record that the store has already is merged, so a second import changes nothing. Counts take the higher
        value, and times the earliest first and the latest last. A fix that either side has revoked is revoked. One
        that either side has approved is approved, unless the tool's parameters have changed. The later rule or cue
        wins, as do a person's verdict over a model's and a person's notebook entry over a draft. A pattern that
        one side resolved and the other saw later is a regression. Citations and tags of both are kept, and the latest
        five contexts. A stored example or episode stays, and so does a forgotten turn. Other fields come from the
        more recent record.

        A merge is skipped with a warning if either record has a newer format, the stored one is damaged, or the fix
        has other changes. An unknown kind of record is refused.
    """
    json_fields = """
        dry_run, files [{path, kind}], passed_over [<skip>], redacted (a number of records), mining_resumes_after, exp
        (what an Anima folder holds), and <counts> in each of added, merged, unchanged and skipped
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        kinds = "a file, a workspace, a .learnings, memory or Anima folder, or - for standard input"
        help_text = f"{kinds}; default: this workspace, and ANIMA_FACTS_BASE"
        parser.add_argument("path", metavar="PATH", nargs="?", help=help_text)
        parser.add_argument("--dry-run", action="store_true", help="check and count, and store nothing")

    def takes_in_files(self, arguments: Namespace) -> bool:
        return not arguments.dry_run

    def run(self, context: Context, arguments: Namespace) -> Json:
        path = None if arguments.path in ("-", None) else Path(options.expanded(arguments.path))
        result: Json = {"dry_run": arguments.dry_run, "redacted": 0, "exp": 0, "mining_resumes_after": None}
        result |= {outcome: dict.fromkeys(wording.PLURALS.values(), 0) for outcome in _OUTCOMES}
        result |= {"files": [], "passed_over": []}
        if arguments.path is None:
            from acc_guard._workspace.anima import folders_in_base

            with _batch(context, result) as batch:
                for folder in dict.fromkeys([*folders_in_base(batch.name), context.places.workspace]):
                    batch.add_folder(folder)
        elif path and arguments.path and os.path.isdir(path):  # noqa: PTH112  # Path.is_dir raises where we may not search.
            with _batch(context, result) as batch:
                batch.add_folder(path)
        else:
            name = options.input_name(arguments.path)
            with options.errors_named(name), options.opened(arguments.path) as stream:
                _take_file(context, stream, name, path, result)
        if not arguments.dry_run and context.store_exists:
            context.repository.refresh_views()
        return result

    def show(self, screen: Screen, result: Json) -> None:
        """Print the counts last, where a long list cannot hide them."""
        screen.passed_over(result["passed_over"], len(result["passed_over"]))
        files = [file for file in result["files"] if file["kind"] != "export"]
        if len(files) > _FILES_SHOWN:
            kinds = wording.breakdown(Counter(file["kind"] for file in files))
            screen.field("Read", f"{len(files):,} files ({kinds}), which --json lists")
        else:
            for file in files:
                screen.field("Read", f"{file['path']} ({file['kind']})", whole=True)
        outcomes = [outcome for outcome in _OUTCOMES if any(result[outcome].values())]
        for outcome in outcomes:
            label = _WOULD[outcome] if result["dry_run"] and outcome in _WOULD else outcome.capitalize()
            screen.field(label, wording.record_counts(result[outcome]))
        if result["exp"]:
            screen.field("EXP", f"{result['exp']:,.10g} earned in Anima; `acc-guard memory profile` shows the level")
        if since := result["mining_resumes_after"]:
            screen.field("Mining", f"resumes after {wording.moment(since)}")
        elif not outcomes:
            screen.say("The file holds no records." if len(result["files"]) == 1 else "No records were found.")
        if result["redacted"]:
            screen.field("Redacted", f"secrets or hidden characters in {result['redacted']} of these")
        if result["dry_run"]:
            screen.say(wording.DRY_RUN)


def _take_file(context: Context, stream: IO[bytes], name: str, path: Path | None, result: Json) -> None:
    """Import one file. An export is told from other files by its first line, so that it is not read into memory."""
    head, others = stream.read(_CHUNK), ""
    if not _RECORD.match(decode_prose(head)):
        from acc_guard._workspace.importing import KINDS, MAX_BYTES

        head += stream.read(MAX_BYTES)
        others = f", nor is it {KINDS}"
        if not _RECORD.match(decode_prose(head)):
            with _batch(context, result) as batch:
                if batch.add(head, name, path):
                    return
    _take_export(context, _read_records(_decoded_lines(head, stream), name, others), name, result)


@contextmanager
def _batch(context: Context, result: Json) -> Iterator["ImportReader"]:
    """Yield a batch for other systems' files, and store it once the block has read them all.

    Its modules are imported late, since an export needs no Markdown parser.
    """
    from acc_guard._workspace.importing import ImportReader, store_source
    from acc_guard._workspace.notes_intake import Intake

    batch = ImportReader(agent=context.places.agent, name=context.places.name, now=_clock.current.now())
    try:
        yield batch
    except InputError as error:
        raise InputError(redact(f"{str(error).removesuffix('; nothing was imported')}; nothing was imported")) from None
    skips, intake = [], Intake(context.agent_records, dry_run=result["dry_run"])
    for source in batch.sources:
        name = source.name
        try:
            receipt = store_source(source, context.repository, dry_run=result["dry_run"], intake=intake)
        except StoreError as error:
            raise StoreError(f"{error}; stopped in {name}, and it is safe to import again") from None
        result["files"].append({"path": name, "kind": source.kind})
        result["redacted"] += receipt.redacted
        result["exp"] = round(result["exp"] + sum(sum(day.carried.values()) for day in source.batch.growth), 6)
        if receipt.mined_until:
            result["mining_resumes_after"] = to_json(receipt.mined_until)
        for (outcome, record), count in receipt.outcomes.items():
            result[outcome][wording.PLURALS[record]] += count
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
            for line_number, record, redacted in records:
                checked.write(json.dumps([line_number, record]) + "\n")
                result["redacted"] += redacted
            checked.seek(0)
            for line_number, record in map(json.loads, checked):
                outcome = _store_record(context, record, f"{name}: line {line_number}", dry_run=result["dry_run"])
                result[outcome][wording.PLURALS[kind_of(record)]] += 1
    except OSError as error:
        raise InputError(f"{name}: cannot keep a copy in the temporary folder: {error.strerror}") from None


def _read_records(lines: Iterator[str], name: str, others: str) -> Iterator[tuple[int, Json, bool]]:
    """Yield each checked record with its line's number, and whether anything in it was redacted."""
    with options.errors_named(name):
        for number, line in enumerate(lines, 1):
            # Files that were joined together have a byte-order mark at each seam.
            if len(line) <= MAX_LINE and not (line := line.lstrip("\ufeff")).strip():
                continue
            try:
                given = _parse_line(line)
                record = transfer.admit(given)
            except (ValueError, RecordError) as error:
                foreign = f"this is not an acc-guard export, which has one JSON record on each line{others}"
                cause = foreign if others and '"record"' not in line else error
                raise InputError(f"{name}: line {number}: {cause}; nothing was imported") from None
            others = ""  # One good record shows that this is an export.
            yield number, record, record != given


def _store_record(context: Context, record: Json, place: str, *, dry_run: bool) -> str:
    try:
        return transfer.receive(context.repository, record, dry_run=dry_run)
    except RecordError as error:
        tell(f"warning: {place}: {record['record']} {record['id']} is left as it is in the store: {error}")
        return "skipped"
    except StoreError as error:
        raise StoreError(f"{error}; stopped at {place}, and it is safe to import again") from None


# Reading JSON Lines.

MAX_LINE = 1_000_000
MAX_DEPTH = 128

# An undecodable byte becomes a NUL, which no JSON holds, so that the error can name its line.
_AS_NUL = "acc_guard.nul"
codecs.register_error(_AS_NUL, lambda error: ("\0", getattr(error, "end", 0)))


def _parse_line(line: str) -> Any:
    """Return a line's value, or raise ValueError with a cause that never quotes the line, as it may hold a secret."""
    if "\0" in line:
        raise ValueError("not UTF-8 or UTF-16 text; save the file as UTF-8")
    if len(line) > MAX_LINE:
        raise ValueError(f"longer than {MAX_LINE:,} characters")
    try:
        value = json.loads(
            line,
            parse_float=_finite_float,
            parse_constant=_finite_float,
            parse_int=_finite_int,
            object_pairs_hook=_unique_fields,
        )
        check_depth(value, MAX_DEPTH)
    except json.JSONDecodeError as error:
        raise ValueError(cause_of(error)) from None
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
    return value


def _decoded_lines(head: bytes, stream: IO[bytes]) -> Iterator[str]:
    """Yield the lines of a stream, whose ``head`` has been read already."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding_of(head))(_AS_NUL), translate=True)
    chunk, rest = head, ""
    while True:
        *whole, rest = (rest + decoder.decode(chunk, final=not chunk)).split("\n")
        yield from whole
        if not chunk or len(rest) > MAX_LINE:
            yield rest
            return
        chunk = stream.read(_CHUNK)


def _finite_float(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError("holds NaN or an infinite number")
    return value


def _finite_int(text: str) -> int:
    _finite_float(text)
    return int(text)


def _unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object has the same field twice")
    return fields
