"""Telling a file's kind, by its content first and its name second."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from acc_guard._patterns.haul import Haul
from acc_guard._transcripts.reading import dumps
from acc_guard._workspace import event_log, learnings, mining_files, notebook_file, state_file, write_backs
from acc_guard._workspace.importing import finding
from acc_guard._workspace.notes import files as note_files
from acc_guard._workspace.notes import reading as notes

KINDS = (
    "a .learnings file, acc-state.json, an event log, a watermark, learned patterns, "
    "a self-heal write-back, an error notebook, a MEMORY.md or a daily note"
)


class Kind(NamedTuple):
    name: str
    is_json: bool
    recognises: Callable[[str], bool]
    read: Callable[[str, str, Haul], None]
    file_names: tuple[str, ...]


_KINDS = (
    Kind("state", True, state_file.recognises, state_file.read, ("acc-state.json",)),
    Kind("events", True, event_log.recognises, event_log.read, ("brain-events.jsonl",)),
    Kind("watermark", True, mining_files.is_watermark, mining_files.read_watermark, (mining_files.WATERMARK,)),
    Kind("learned-patterns", True, mining_files.is_learned, mining_files.read_learned, (mining_files.LEARNED,)),
    Kind("write-backs", False, write_backs.recognises, write_backs.read, ("self-heal.md",)),
    Kind("notebook", False, notebook_file.recognises, notebook_file.read, ("error-notebook.md",)),
    Kind("learnings", False, learnings.recognises, learnings.read, finding.STOCK_NAMES),
)
_LEARNINGS, WRITE_BACKS = _KINDS[-1], _KINDS[-3]
_LONG_TERM = Kind("long-term-memory", False, notes.is_long_term, notes.read_long_term, (note_files.LONG_TERM,))
DAILY = Kind("notes", False, dumps.is_dump, notes.read_daily, ())
_REPORT_TITLE = re.compile(r"(?i)\s*+# [^\n]{0,200}self.heal")
NOTE_KINDS = (_LONG_TERM.name, DAILY.name)


def kind_of_notes(text: str, path: Path | None) -> Kind | None:
    """Here the name comes first: a day's notes may well quote an error, with its fix."""
    if _REPORT_TITLE.match(text) and WRITE_BACKS.recognises(text):
        return None
    if path and note_files.is_named_as_note(path.name):
        return _LONG_TERM if path.name.lower() in _LONG_TERM.file_names else DAILY
    return next((kind for kind in (_LONG_TERM, DAILY) if kind.recognises(text)), None)


def kind_of(text: str, file_name: str, in_learnings: bool) -> Kind | None:
    # A post-mortem among the learnings may well have attempts and an outcome.
    if in_learnings and learnings.recognises(text):
        return _LEARNINGS
    by_content = (kind for kind in _KINDS if kind.recognises(text))
    by_name = (kind for kind in _KINDS if file_name in kind.file_names)
    is_note = in_learnings and file_name.endswith(".md")
    return next(by_content, None) or next(by_name, None) or (_LEARNINGS if is_note else None)
