"""A transcript that is a text file."""

import zlib
from collections.abc import Iterator
from typing import Any

from acc_guard._transcripts.entries import Checkpoint, Entry, Exchange
from acc_guard._transcripts.reading import documents, dumps, lines
from acc_guard._transcripts.reading.formats import Formats, needless
from acc_guard._transcripts.reading.lines import PAUSE, Position
from acc_guard._transcripts.reading.marks import FileMark, Marks
from acc_guard._transcripts.reading.pairing import Pairing
from acc_guard._transcripts.reading.records import Broken
from acc_guard._transcripts.reading.source import Source, Unreadable
from acc_guard._transcripts.reading.threads import Threads

UNKNOWN = "not a transcript of OpenClaw or Claude Code, nor a list of OpenAI, Anthropic or LangChain messages"

_SQLITE = b"SQLite format 3\0"
_PATIENCE = 100
_HEAD = 1 << 16
_ORIGIN = 1 << 20
_CHECKPOINT_EVERY = 1 << 22


def check(source: Source) -> None:
    """Raises Unreadable unless the file starts like a transcript."""
    formats = Formats(source.path, {}, brief=True)
    for _ in _read(source, _records(source, growing=True), formats):
        if formats.known:
            return


def entries(source: Source) -> Iterator[Entry]:
    formats = Formats(source.path, {}, brief=False, origin=f"{zlib.crc32(source.peek(_ORIGIN)):08x}")
    for batch in _read(source, _records(source, growing=False), formats):
        yield from batch or ()


def exchanges(source: Source, marks: Marks | None) -> Iterator[Exchange | Checkpoint]:
    mark = FileMark(source, marks)
    if mark.unchanged:
        return
    position, saved = mark.position, mark.position.offset
    formats = Formats(source.path, mark.formats, brief=True)
    pairing, threads = Pairing(str(source.path), mark.threads), Threads(source.path, marks)
    document = mark.document if saved else documents.is_document(source)
    growing = bool(source.stamp) and not source.compressed
    records: Iterator[tuple[int, Any]]
    if not saved and dumps.holds_dump(source):
        records, document = dumps.records(source, position), True
    elif document:
        records = documents.records(source, position, growing=growing)
    else:
        records = lines.records(source, position, needless=needless, growing=growing)
    for batch in _read(source, records, formats):
        if batch is not None:
            for entry in batch:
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


def _records(source: Source, *, growing: bool) -> Iterator[tuple[int, Any]]:
    if dumps.holds_dump(source):
        return dumps.records(source, Position())
    read = documents.records if documents.is_document(source) else lines.records
    return read(source, Position(), growing=growing)


def _read(source: Source, records: Iterator[tuple[int, Any]], formats: Formats) -> Iterator[list[Entry] | None]:
    """Each record's entries, and None at a pause. Faults are held back until the file proves to be a transcript."""
    if not formats.known and source.peek(len(_SQLITE)) == _SQLITE:
        raise Unreadable(source.path, "an SQLite database that is compressed, cut off or not a plain file")
    if not formats.known and _is_foreign(source):
        raise Unreadable(source.path, UNKNOWN)
    faults: list[tuple[int, str]] = []
    for line, record in records:
        if record is PAUSE:
            yield None
            continue
        batch = None if isinstance(record, Broken) else formats.read(record, line)
        if batch is None:
            faults.append((line, record.reason if isinstance(record, Broken) else "not a message"))
        elif formats.lists.met_stranger():
            faults.append((line, "a message has an unknown role"))
        if formats.known:
            while faults:
                source.pass_over(*faults.pop(0))
        elif len(faults) >= _PATIENCE:
            break
        if batch is not None:
            yield batch
    if faults:
        line, reason = faults[0]
        cause = "" if reason == "not a message" else f"; line {line}: {reason}"
        raise Unreadable(source.path, UNKNOWN + cause)


def _is_foreign(source: Source) -> bool:
    """Spares a large file that holds no JSON from being read to the end of its first line."""
    if source.peek(256).lstrip(b" \t\r\n\xef\xbb\xbf")[:1] in b"[{":
        return False
    return b'{"' not in source.peek(_HEAD) and not dumps.holds_dump(source)
