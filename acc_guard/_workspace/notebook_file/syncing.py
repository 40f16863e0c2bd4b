"""Keeping ``memory/error-notebook.md`` and the store in step, when both may have changed."""

import errno
import sys
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from acc_guard import _clock
from acc_guard._errors import RecordError
from acc_guard._failures.redact import redact
from acc_guard._patterns import keys, transfer
from acc_guard._patterns.haul import Haul, take
from acc_guard._patterns.ledger import Ledger
from acc_guard._records.codec import digest, dump, load, to_json
from acc_guard._records.problem import Problem
from acc_guard._textfile import decode_prose
from acc_guard._workspace.notebook_file.document import Document, Entry, parse
from acc_guard._workspace.notebook_file.marker import Marker
from acc_guard._workspace.notebook_file.reading import problems_in
from acc_guard._workspace.notebook_file.rendering import GUIDE, TITLE, render_entry
from acc_guard._workspace.writing import Spelling, Written, back_up, has_file, replace_file

PATH = Path("memory/error-notebook.md")
_TAKEN = keys.LOCAL + "notebook/taken/"
_TRIES = 5


def write(workspace: Path, ledger: Ledger, agent: str) -> Written:
    """Take in what has changed in the file, then write it from the store."""
    path, notes = workspace / PATH, list[str]()
    for _ in range(_TRIES):
        old = _bytes_of(path)
        intake = _Intake(ledger, Haul(origin=str(path.resolve()), agent=agent, now=_clock.current.now()))
        entries = [render_entry(problem) for problem in ledger.notebook.all()]
        document = parse(decode_prose(old), set(entries))
        intake.take_all(document)
        notes += intake.notes
        if intake.count:
            entries = [render_entry(problem) for problem in ledger.notebook.all()]
        if not entries and not (document.is_ours or intake.has_leftovers):
            return Written(path, False, tuple(notes))
        new = _encoded("\n\n".join([_preamble(document), *entries]) + "\n", old)
        if new != old and old.strip() and (intake.has_leftovers or not _is_ours(document)):
            notes.append(f"The file as it was is kept in {back_up(path, old)}.")
        if _bytes_of(path) == old:  # Or somebody has saved it meanwhile.
            return Written(path, replace_file(path, new), tuple(notes))
    raise OSError(errno.EBUSY, "another program keeps changing it", str(path))


def _bytes_of(path: Path) -> bytes:
    return path.read_bytes() if has_file(path) else b""


def _is_ours(document: Document) -> bool:
    return document.is_ours or (not document.entries and any(GUIDE in text for _, text in document.loose))


def _preamble(document: Document) -> str:
    """Text outside the entries goes above them, where it cannot be read as part of the last."""
    texts = [text.rstrip() for _, text in document.loose if text.strip()]
    if not texts or not _is_ours(document):
        texts = [*(texts or [TITLE]), GUIDE]
    return redact("\n\n".join(texts), limit=sys.maxsize)


def _encoded(text: str, old: bytes) -> bytes:
    """UTF-8 as agents read it, with the file's own line ends."""
    return text.replace("\n", Spelling.of(old).newline).encode()


@dataclass
class _Intake:
    ledger: Ledger
    haul: Haul
    count: int = 0
    notes: list[str] = field(default_factory=list)
    has_leftovers: bool = False
    """Whether the file holds text that the store will not."""

    def take_all(self, document: Document) -> None:
        if highest := max((entry.number for entry in document.entries), default=0):
            self.ledger.notebook.pass_over(highest)
        for entry, problem in problems_in(document, self.haul.now):
            try:
                if entry.fault:
                    self._leave(f"{entry.fault}, so the entry was not taken in")
                else:
                    self._take(entry, problem)
            except RecordError as error:
                self._leave(f"line {entry.line}: the entry was not taken in: {error}")
        if self.count:
            self.notes.append(f"Took in {self.count} new or edited {'entry' if self.count == 1 else 'entries'}.")

    def _take(self, entry: Entry, given: Problem) -> None:
        notebook, records = self.ledger.notebook, self.ledger.records
        id_ = notebook.fate_of(given.id)
        stored = notebook.get(id_) if id_ else None
        if not entry.changes and (stored or not id_):
            return
        problem = load(Problem, transfer.admit(dump(given)))
        # An editor may save the same text again long after it was taken in, and changed here.
        written = to_json(entry.marker.updated) if entry.marker else None
        changes = {name: getattr(problem, name) for name in entry.changes}
        marks = {name: digest(given.id, written, name, to_json(value)) for name, value in changes.items()}
        taken = set((records.get(_TAKEN + given.id) or {}).get("marks", ()))
        changes = {name: value for name, value in changes.items() if marks[name] not in taken}
        if not id_:
            if changes:
                self._leave(f"line {entry.line}: the entry has been forgotten, and stays so")
            return
        if stored is None:
            number = notebook.add(problem).number
            self.count += 1
            if entry.number not in (0, number):
                self.notes.append(f"Number {entry.number} was taken, so line {entry.line} is now problem {number}.")
        elif not self._was_imported(entry, given):
            self._edit(stored, changes, entry.marker)
        if marks:
            records.update(_TAKEN + given.id, lambda _: {"marks": sorted({*taken, *marks.values()})})

    def _was_imported(self, entry: Entry, given: Problem) -> bool:
        receipt = take(replace(self.haul, problems=[given]), self.ledger, dry_run=True)
        return entry.marker is None and bool(receipt.fates["unchanged", "problem"])

    def _edit(self, stored: Problem, changes: dict[str, Any], marker: Marker | None) -> None:
        merged, clashes = _merged(stored, changes, marker)
        if merged == stored:
            return
        self.ledger.notebook.edit(stored.id, lambda current: _merged(current, changes, marker)[0])
        self.count += 1
        if clashes:
            self.notes.append(
                f"Problem {stored.number} was edited in the store too ({', '.join(clashes)}); "
                "the file's version is kept beside it as a note."
            )

    def _leave(self, reason: str) -> None:
        self.has_leftovers = True
        self.notes.append(f"{reason[0].upper()}{reason[1:]}.")


def _merged(stored: Problem, changes: dict[str, Any], marker: Marker | None) -> tuple[Problem, list[str]]:
    """The entry with the file's changes, and the fields that people have changed on both sides."""
    values: dict[str, Any] = {}
    rivals: dict[str, str] = {}
    for name, new in changes.items():
        old = getattr(stored, name)
        if stored.draft or not old or old == new or (marker and marker.wrote(name, old)):
            values[name] = new
        elif name == "notes":
            values[name] = {**new, **old}
            rivals |= {label: text for label, text in new.items() if old.get(label, text) != text}
        elif name == "symptoms":
            values[name] = tuple(dict.fromkeys((*old, *new)))
        elif name == "whys" and all(a == b or not (a and b) for a, b in zip(old, new, strict=False)):
            values[name] = tuple(a or b for a, b in zip_longest(old, new, fillvalue=""))
        elif new:
            rivals[name] = "\n".join(filter(None, new)) if name == "whys" else str(to_json(new))
    notes = dict(values.get("notes", stored.notes))
    for name, text in rivals.items():
        label = f"Other version of {name}"
        notes[label] = "\n".join(dict.fromkeys(filter(None, (notes.get(label), text))))
    return replace(stored, **values | {"notes": notes}), list(rivals)
