"""Reads the end of a session's transcript, which may lag behind its events."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress

from acc_guard._records.codec import Json
from acc_guard._text import open_without_waiting
from acc_guard._transcripts.entries import Entry
from acc_guard._transcripts.formats import ClaudeCode
from acc_guard._transcripts.messages import typed_words

EVIDENCE_BYTES = 16_000_000
_REPLY_BYTES = 500_000
_PAUSES = (0.05, 0.1, 0.2, 0.4)


def ending_with_prompt(path: object, prompt: str) -> list[Entry]:
    """Return the latest entries up to the prompt, or none if no person typed it."""
    words = typed_words(prompt)
    entries = list(_tail(path, _REPLY_BYTES, brief=True)) if words else []
    if not entries:
        return [Entry(kind="human", conversation="", id=f"{path}/{words}", text=words)] if words else []
    if (entries[-1].kind, entries[-1].text) == ("human", words):
        return entries
    last = entries[-1]
    return [*entries, Entry(kind="human", conversation=last.conversation, id=f"{last.id}/{words}", text=words)]


def ending_with_answer(path: object, answer: str) -> list[Entry] | None:
    """Return the entries up to the answer, or None until it is written, since only then are all its calls."""
    for pause in (*_PAUSES, None):
        entries = list(_tail(path, EVIDENCE_BYTES, brief=False))
        if entries and entries[-1].kind == "assistant" and entries[-1].text.strip() in answer:
            return [entry for entry in entries if entry.conversation == entries[-1].conversation]
        if pause and isinstance(path, str) and os.path.isfile(path):  # noqa: PTH113
            time.sleep(pause)
    return None


def records_in(path: object, size: int, *signs: bytes) -> Iterator[Json]:
    """Yield the records that hold one of the signs, from the last ``size`` bytes of a file."""
    lines: list[bytes] = []
    with suppress(OSError, ValueError):
        if isinstance(path, str):
            with open(path, "rb", opener=open_without_waiting) as file:
                file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
                lines = file.read(size).split(b"\n")
    for line in lines:
        # The first line may be cut, and the last half written.
        with suppress(ValueError, RecursionError):
            if any(sign in line for sign in signs) and isinstance(record := json.loads(line), dict):
                yield record


def _tail(path: object, size: int, *, brief: bool) -> Iterator[Entry]:
    reader = ClaudeCode({}, brief=brief)
    for number, record in enumerate(records_in(path, size, b'"message"', b"queued_command")):
        with suppress(ValueError, RecursionError):
            yield from reader.read(record, number)
