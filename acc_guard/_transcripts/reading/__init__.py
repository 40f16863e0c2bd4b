"""Reading transcripts in flat memory, whatever program wrote them.

Bytes (``source``) become JSON records (``lines``, ``documents``, ``database``), records become entries (``formats``),
and entries become exchanges (``pairing``), of which ``marks`` remembers how far they go.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from acc_guard._transcripts.entries import Checkpoint, Entry, Exchange
from acc_guard._transcripts.reading import database, files
from acc_guard._transcripts.reading.finding import find
from acc_guard._transcripts.reading.formats.lists import Lists
from acc_guard._transcripts.reading.listener import Listener
from acc_guard._transcripts.reading.marks import Marks
from acc_guard._transcripts.reading.pairing import Pairing
from acc_guard._transcripts.reading.source import Source

__all__ = ["Checkpoint", "Listener", "entries", "exchanges", "find", "latest_exchange"]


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


def latest_exchange(messages: Iterable[Any]) -> Exchange | None:
    """For the last of these LangChain messages that a person typed; None if the assistant had done nothing yet."""
    pairing, latest = Pairing(""), None
    fields = [message if isinstance(message, dict) else getattr(message, "__dict__", {}) for message in messages]
    for entry in Lists({}, origin="", brief=True).conversation(fields, {}, 0):
        exchange = pairing.add(entry)
        latest = exchange if entry.kind == "human" else latest
    return latest
