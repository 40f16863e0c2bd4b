"""Finds transcripts and reads them in flat memory, whatever program wrote them.

Bytes (``source``) become JSON records (``json_records``), records become entries (``formats``), and entries become
exchanges (``pairing``). ``marks`` remembers how far a file has been read.
"""

import glob
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from acc_guard._records.errors import InputError
from acc_guard._transcripts import databases, openclaw_files
from acc_guard._transcripts.entries import Broken, Checkpoint, Entry, Exchange, Listener, with_time_checked
from acc_guard._transcripts.formats import Formats, is_long_result
from acc_guard._transcripts.json_records import PAUSE, Position, document_records, is_document, line_records
from acc_guard._transcripts.marks import FileMark, Marks, Threads
from acc_guard._transcripts.pairing import Pairing
from acc_guard._transcripts.source import STDIN, Source, UnreadableFile

_UNKNOWN_FORMAT = (
    "not a transcript of OpenClaw, Claude Code, Codex, Gemini CLI or opencode, "
    "nor a list of OpenAI, Anthropic, LangChain or pydantic-ai messages"
)

_SQLITE = b"SQLite format 3\0"
_MAX_LEADING_FAULTS = 100
_HEAD = 1 << 16
_ORIGIN = 1 << 20
_CHECKPOINT_EVERY = 1 << 22


def entries(path: Path, listener: Listener) -> Iterator[Entry]:
    """Yield all the entries of a file. Raises InputError if it cannot be read or is no transcript."""
    if databases.is_database(path):
        with databases.opened(path, listener) as database:
            yield from database.entries()
        return
    with Source(path, listener) as source:
        formats = Formats(path, {}, brief=False, origin=f"{zlib.crc32(source.peek(_ORIGIN)):08x}")
        if openclaw_files.holds_dump(source):
            records = openclaw_files.dump_records(source, Position())
        else:
            records = (document_records if is_document(source) else line_records)(source, Position())
        for batch in _read(source, records, formats):
            yield from batch or ()


def messages(path: Path, listener: Listener, marks: Marks | None = None) -> Iterator[Exchange | Checkpoint]:
    """Yield the exchanges that are new since the stored marks, with a checkpoint now and then and at the end.

    One that opens a conversation has no assistant's text.
    """
    if databases.is_database(path):
        with databases.opened(path, listener) as database:
            yield from database.exchanges(marks)
    else:
        with Source(path, listener) as source:
            yield from _text_exchanges(source, marks)


def _text_exchanges(source: Source, marks: Marks | None) -> Iterator[Exchange | Checkpoint]:
    mark = FileMark(source, marks)
    if mark.unchanged:
        return
    position, saved = mark.position, mark.position.offset
    formats = Formats(source.path, mark.formats, brief=True)
    pairing, threads = Pairing(str(source.path), mark.threads), Threads(source.path, marks)
    document = mark.document if saved else is_document(source)
    growing = bool(source.stamp) and not source.compressed
    records: Iterator[tuple[int, Any]]
    if not saved and openclaw_files.holds_dump(source):
        records, document = openclaw_files.dump_records(source, position), True
    elif document:
        records = document_records(source, position, growing=growing)
    else:
        records = line_records(source, position, needless=is_long_result, growing=growing)
    for batch in _read(source, records, formats):
        if batch is not None:
            for entry in (with_time_checked(each, source.path, source.listener) for each in batch):
                if entry.thread:
                    yield from threads.add(entry, entry.thread)
                elif exchange := pairing.add(entry):
                    yield exchange
            if formats.finished:
                pairing.forget()
        elif source.stamp and formats.known and position.offset - saved >= _CHECKPOINT_EVERY:
            saved = position.offset
            yield from threads.checkpoints()
            yield mark.checkpoint(formats.state, pairing.state(), document=False, whole=False)
    yield from threads.checkpoints()
    if source.stamp and formats.known:
        yield mark.checkpoint(formats.state, pairing.state(), document=document, whole=True)


def _read(source: Source, records: Iterator[tuple[int, Any]], formats: Formats) -> Iterator[list[Entry] | None]:
    """Yield each record's entries, and None at a pause. Faults wait until the file proves to be a transcript."""
    if not formats.known and source.peek(len(_SQLITE)) == _SQLITE:
        raise UnreadableFile(source.path, "an SQLite database that is compressed, cut off or not a plain file")
    if not formats.known and _is_foreign(source):
        raise UnreadableFile(source.path, _UNKNOWN_FORMAT)
    faults: list[tuple[int, str]] = []
    for line, record in records:
        if record is PAUSE:
            yield None
            continue
        batch = None if isinstance(record, Broken) else formats.read(record, line)
        if batch is None:
            faults.append((line, record.reason if isinstance(record, Broken) else "not a message"))
        elif formats.lists.met_unknown_role():
            faults.append((line, "a message has an unknown role"))
        if formats.known:
            while faults:
                source.pass_over(*faults.pop(0))
        elif len(faults) >= _MAX_LEADING_FAULTS:
            break
        if batch is not None:
            yield batch
    if faults:
        line, reason = faults[0]
        cause = "" if reason == "not a message" else f"; line {line}: {reason}"
        raise UnreadableFile(source.path, _UNKNOWN_FORMAT + cause)


def _is_foreign(source: Source) -> bool:
    """Return whether the file holds no JSON, so that a large one is not read to the end of its first line."""
    if source.peek(256).lstrip(b" \t\r\n\xef\xbb\xbf")[:1] in b"[{":
        return False
    return b'{"' not in source.peek(_HEAD) and not openclaw_files.holds_dump(source)


# Finding the files to read.

_FOREIGN_FOLDERS = frozenset({".git", ".acc-guard", "node_modules", "__pycache__"})
# What hosts keep beside their transcripts: not worth a word on every run.
_COMPANIONS = ("sessions.json", "sessions-index.json", ".meta.json", ".lock", "-wal", "-shm", "-journal", ".DS_Store")
_ROTATED = re.compile(r"\.([0-9]{1,3})(?:\.gz|\.zst)?$")


def find(
    paths: Sequence[str], listener: Listener, missing: Callable[[UnreadableFile], None] | None = None
) -> list[Path]:
    """Return each file once, oldest first. Read each within :func:`unless_named`, since it may be no transcript.

    For a path that does not exist, InputError is raised, or given to ``missing``.
    """
    found: dict[str, Path] = {}
    for text in paths:
        try:
            for path in _named(text, listener):
                found.setdefault(text if text == "-" else os.path.realpath(path), path)
        except UnreadableFile as error:
            if missing is None:
                raise
            missing(error)
    oldest_first = sorted(found.values(), key=lambda path: (_changed(path), -_rotations(path), str(path)))
    listener.expect(oldest_first)
    return oldest_first


def _named(text: str, listener: Listener) -> Iterator[Path]:
    path = Path(os.path.expanduser(text))  # noqa: PTH111  # pathlib's raises for an unknown user.
    if text == "-":
        yield STDIN
    elif text and os.path.isdir(path):  # noqa: PTH112  # pathlib's raises where it may not look.
        yield from _files_in(path, listener)
    elif text and os.path.exists(path):  # noqa: PTH110
        yield path.absolute() if path == STDIN else path
    elif glob.escape(text) != text:
        matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207  # pathlib's takes no absolute pattern.
        if not matches:
            listener.passed_over(path, "", "nothing matches")
        for match in matches:
            yield from _files_in(match, listener)
    else:
        raise UnreadableFile(path, "no such file or folder")


def _files_in(top: str | Path, listener: Listener) -> Iterator[Path]:
    def refused(error: OSError) -> None:
        listener.passed_over(Path(error.filename), "", error.strerror or "cannot be read")

    found = [Path(top)]
    for folder, folders, names in os.walk(top, onerror=refused) if os.path.isdir(top) else ():  # noqa: PTH112
        folders[:] = sorted(set(folders) - _FOREIGN_FOLDERS)
        found += (Path(folder, name) for name in sorted(names))
    for path in found:
        try:
            if not path.name.endswith(_COMPANIONS) and path.is_file():
                yield path
        except OSError as error:
            refused(error)


def _rotations(path: Path) -> int:
    """Return how often a log was rotated. ``log.2`` came before ``log.1``, though their times may be equal."""
    return int(found[1]) if (found := _ROTATED.search(path.name)) else 0


def _changed(path: Path) -> float:
    try:
        return float("inf") if path == STDIN else path.stat().st_mtime
    except OSError:
        return 0


@contextmanager
def unless_named(file: Path, named: Collection[str], listener: Listener) -> Iterator[None]:
    """Pass over a file that turns out to be unreadable. The error of one that was named stands."""
    try:
        yield
    except InputError as error:
        if os.path.realpath(file) in (os.path.realpath(os.path.expanduser(path)) for path in named):  # noqa: PTH111
            raise
        listener.passed_over(file, "", str(error).removeprefix(f"{file}: "))
