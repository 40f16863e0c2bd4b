"""The file in which ``mine --pending`` hands candidates to another agent."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from acc_guard._cli import output
from acc_guard._records.codec import to_json
from acc_guard._records.errors import InputError
from acc_guard._records.turn import Turn
from acc_guard._transcripts import entries, reading


class PendingFile:
    """Its place is checked first, since a run that could not write it would have moved the marks already."""

    def __init__(self, name: str, store: Path) -> None:
        self.path = None if name in output.STANDARD else output.path_of(name)
        """None for standard output."""
        self.total = 0
        if self.path and (fault := _fault_of(Path(os.path.realpath(self.path)), store)):
            raise InputError(f"--pending: {self.path}: {fault}")

    def write(self, turns: Iterable[Turn]) -> None:
        if self.path is None:
            self._write(turns, sys.stdout.write)
            return
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--pending: {self.path}: {error.strerror}") from None
        with output.private_file(self.path) as file:
            self._write(turns, lambda text: file.write(text.encode()))

    def _write(self, turns: Iterable[Turn], write: Callable[[str], object]) -> None:
        write("[")
        for turn in turns:
            row = {"id": turn.id, "assistant_text": turn.assistant_text, "user_text": turn.user_text}
            text = json.dumps(row | {"timestamp": to_json(turn.at)}, ensure_ascii=False)
            write(f"{',' if self.total else ''}\n  {text}")
            self.total += 1
        write("\n]\n" if self.total else "]\n")


def _fault_of(path: Path, store: Path) -> str | None:
    if path.is_dir():
        return "this is a folder"
    if output.is_stores_own(path, store):
        return "this is one of the store's own files"
    if path.is_file() and _is_transcript(path):
        return "this is a transcript, and it would be replaced"
    if path.exists() and not path.is_file():
        return None
    folder = next(each for each in path.parents if each.exists())
    return None if folder.is_dir() and os.access(folder, os.W_OK) else f"nothing can be written in {folder}"


def _is_transcript(path: Path) -> bool:
    try:
        return any(True for _ in reading.entries(path, entries.Listener()))
    except InputError:
        return False
