"""Going through one file, of whichever kind."""

from collections.abc import Iterator
from pathlib import Path

from acc_guard._transcripts.entries import Checkpoint, Entry, Exchange
from acc_guard._transcripts.reading import database, files
from acc_guard._transcripts.reading.listener import Listener
from acc_guard._transcripts.reading.marks import Marks
from acc_guard._transcripts.reading.source import Source


def entries(path: Path, listener: Listener) -> Iterator[Entry]:
    """All of a file. Raises InputError if it cannot be read or is no transcript."""
    if database.is_database(path):
        yield from database.entries(path, listener)
    else:
        with Source(path, listener) as source:
            yield from files.entries(source)


def exchanges(path: Path, listener: Listener, marks: Marks | None = None) -> Iterator[Exchange | Checkpoint]:
    """What is new since the stored marks, with a checkpoint now and then and at the end."""
    if database.is_database(path):
        yield from database.exchanges(path, listener, marks)
    else:
        with Source(path, listener) as source:
            yield from files.exchanges(source, marks)
