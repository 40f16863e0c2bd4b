"""Imports anybody's error notebook, and keeps ``memory/error-notebook.md`` and the store in step.

Both may have changed, so entries are merged field by field. Where both changed one field, both versions are kept.

The comment under each heading holds the entry's id and a checksum of each field as it was written, so a sync takes in
exactly the fields that a person has edited. An entry with no comment is known by its title and date on import, so
changing either makes a new entry.
"""

import re
import sys
from collections import Counter, deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any
from unicodedata import normalize

from acc_guard import _clock, _dates
from acc_guard._failures.redact import redact
from acc_guard._memory import tables, transfer
from acc_guard._memory.imports import ImportBatch, Receipt, Skip
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json, digest, dump, load, to_json
from acc_guard._records.errors import InputError, RecordError
from acc_guard._records.pattern import Problem
from acc_guard._text import decode_prose, encoding_of
from acc_guard._workspace import notebook_document
from acc_guard._workspace.markdown import with_fence_closed
from acc_guard._workspace.notebook_document import FIELDS, GUIDE, TITLE, Document, Entry, parse, render_entry
from acc_guard._workspace.writing import Backups, Edit, FileEncoding, Written, edit_file

_HEAD = 200_000
_TITLE = re.compile(r"\s*#+ .{0,40}(?:(?:error|problem|mistake)s? notebook|错题本|错误笔记|错误记录本)", re.IGNORECASE)
_OTHERS = re.compile(r"^#+ (?:\[[A-Z]{2,4}-\d{8}-|Self-heal:)", re.MULTILINE)


def is_titled(text: str) -> bool:
    """Return whether the text calls itself a notebook, or is one of ours."""
    return bool(_TITLE.match(head := text[:_HEAD])) or "\n<!-- acc-guard:entry " in head


def recognises(text: str) -> bool:
    if is_titled(text):
        return True
    if _OTHERS.search(head := text[:_HEAD]):
        return False
    # Lessons and daily notes have a "Fix" too, so a heading that names no problem needs more to go on.
    return any(
        len(entry.values) > 2
        if entry.is_named
        else {"symptoms", "whys"} <= entry.values.keys() and len(entry.values) > 5
        for entry in parse(head).entries
    )


def read(text: str, name: str, batch: ImportBatch) -> None:
    """Check a notebook, and report what is no entry. ``take_in`` stores the entries."""
    document = parse(text)
    if document.faults:
        raise InputError(f"{name}: {document.faults[0]}")
    for entry in document.entries:
        if (date := _dates.find(entry.values["notes"].get("Date as written", ""))) and date.doubt and not entry.marker:
            batch.skipped.append(Skip(f"line {entry.line}", date.doubt))
    for line, loose in document.loose:
        if any(each.strip() not in ("", "---", GUIDE) and not each.startswith("#") for each in loose.split("\n")):
            batch.skipped.append(Skip(f"line {line}", "text that is no entry of the notebook"))


def problems_in(document: Document, now: datetime) -> Iterator[tuple[Entry, Problem]]:
    seen: Counter[str] = Counter()
    for entry in document.entries:
        if marker := entry.marker:
            problem = Problem(id=marker.id, updated=marker.updated, **{"date": marker.date, **entry.values})
            problem = replace(problem, pattern=marker.pattern, draft=marker.draft)
            problem = replace(problem, draft=False, updated=now) if entry.changes else problem
        else:
            # Not by number: every notebook has a problem 1.
            title = normalize("NFC", redact(entry.values["title"], limit=sys.maxsize)).casefold().split()
            # By the clock's reading, so that the id is the same in every zone.
            date = entry.values.get("date")
            seen[key := digest(title, to_json(date and date.replace(tzinfo=UTC)))] += 1
            problem = Problem(id=digest("notebook", key, seen[key]), updated=now, **{"date": now, **entry.values})
        yield entry, replace(problem, number=entry.number)


# Taking the file's changes into the store.


@dataclass(frozen=True)
class _History:
    """Holds what files have said of an entry before, which tells a new edit from an old one that is seen again."""

    entry: Entry
    origin: str
    note: Json
    """It holds ``marks`` of all values taken, the latest ``given``, and those ``standing`` at the last import."""

    def fields_to_compare(self, stored: Problem | None) -> list[str]:
        """Return the fields that are or were edited, or all if another store has written the entry since."""
        marker = self.entry.marker
        is_newer = marker and stored and not marker.draft and marker.updated > stored.updated
        if is_newer:
            return list(self.entry.values)
        taken = self._standing
        return [name for name in self.entry.values if name in taken] + list(self.entry.changes)

    def is_new_edit(self, name: str, value: Any, stored: Problem | None) -> bool:
        """Return whether a value is a new edit. An editor may save old text, and an import may take an edit back."""
        if stored and name in self._standing:
            return self._standing[name] != digest(to_json(value))
        if name not in self.entry.changes and self._was_given(name, value):
            return False  # Another store has written it again as it was.
        return self._mark(name, value) not in self.note.get("marks", ())

    def bases(self, stored: Problem) -> set[str]:
        """Return the fields that nobody has changed in the store since a file had them."""
        marker, values = self.entry.marker, {name: getattr(stored, name) for name in FIELDS}
        return {
            name for name, old in values.items() if self._was_given(name, old) or (marker and marker.wrote(name, old))
        }

    def after(self, values: dict[str, Any], news: dict[str, Any], *, stays: bool) -> Json:
        """Return the history with these values in it. Unless the file ``stays``, it is about to be rewritten."""
        marks = {*self.note.get("marks", ()), *(self._mark(*each) for each in values.items())}
        given = self.note.get("given", {}) | {name: digest(to_json(value)) for name, value in news.items()}
        standing = {self._version: {name: digest(to_json(value)) for name, value in values.items()}} if stays else {}
        return {"marks": sorted(marks), "given": given, "standing": standing}

    @property
    def _written(self) -> object:
        return to_json(self.entry.marker.updated) if self.entry.marker else None

    @property
    def _version(self) -> str:
        return digest(self.origin, self._written)

    @property
    def _standing(self) -> dict[str, str]:
        return dict(self.note.get("standing", {}).get(self._version, {}))

    def _was_given(self, name: str, value: Any) -> bool:
        return bool(self.note.get("given", {}).get(name) == digest(to_json(value)))

    def _mark(self, name: str, value: Any) -> str:
        return digest(self._written, name, to_json(value))


_TAKEN = tables.LOCAL + "notebook/taken/"


def take_in(text: str, batch: ImportBatch, repository: Repository, *, dry_run: bool) -> Receipt:
    """Import a notebook that has been read into ``batch``, field by field as a sync does."""
    intake = _Merge(repository, batch, is_import=True, dry_run=dry_run, receipt=Receipt(skipped=list(batch.skipped)))
    intake.take_all(parse(text), repository.notebook.all())
    return intake.receipt


@dataclass
class _Merge:
    repository: Repository
    batch: ImportBatch
    is_import: bool = False
    """Whether the file stays as it is, so that its next change starts from what it says now."""
    dry_run: bool = False
    receipt: Receipt = field(default_factory=Receipt)
    notes: list[str] = field(default_factory=list)
    stored_ids: dict[int, str] = field(default_factory=dict)
    """The stored id of the entry at each line."""
    has_leftovers: bool = False
    """Whether the file holds text that the store will not."""

    @property
    def count(self) -> int:
        return self.receipt.outcomes["added", "problem"] + self.receipt.outcomes["merged", "problem"]

    def take_all(self, document: Document, problems: list[Problem]) -> None:
        by_heading, ids = {(each.number, each.title): each for each in problems}, {each.id for each in problems}
        if (highest := max((entry.number for entry in document.entries), default=0)) and not self.dry_run:
            self.repository.notebook.reserve_up_to(highest)
        for entry, problem in problems_in(document, self.batch.now):
            known = (
                None if entry.marker or problem.id in ids else by_heading.get((entry.number, entry.redacted["title"]))
            )
            dated = _without_same_day(entry, known) if known else entry
            try:
                if entry.fault:
                    self.stored_ids[entry.line] = known.id if known else problem.id
                    result = self._skip(entry, f"{entry.fault}, so the entry was not taken in")
                elif known and not (self.is_import and "date" in dated.values):  # Or it is of another notebook.
                    result = self._take(dated, replace(problem, id=known.id))
                else:
                    result = self._take(entry, problem)
            except RecordError as error:
                result = self._skip(entry, f"line {entry.line}: the entry was not taken in: {error}")
            self.receipt.outcomes[result, "problem"] += 1
        if self.count:
            self.notes.append(f"Took in {self.count} new or edited {'entry' if self.count == 1 else 'entries'}.")

    def _take(self, entry: Entry, given: Problem) -> str:
        notebook, key = self.repository.notebook, _TAKEN + given.id
        id_ = notebook.current_id(given.id)
        stored = notebook.get(id_) if id_ else None
        self.stored_ids[entry.line] = id_ or ""
        history = _History(entry, digest(self.batch.origin), self.repository.records.get(key) or {})
        names = history.fields_to_compare(stored)
        if not names and (stored or not id_):
            return "unchanged"
        problem = load(Problem, transfer.admit(dump(given)))
        values = {name: getattr(problem, name) for name in (names if stored or not id_ else entry.values)}
        changes = {name: value for name, value in values.items() if history.is_new_edit(name, value, stored)}
        if not id_:
            reason = f"line {entry.line}: the entry has been forgotten, and stays so"
            return self._skip(entry, reason) if changes else "unchanged"
        result = self._edit(entry, stored, changes, history.bases(stored)) if stored else self._add(entry, problem)
        if any(value != entry.values[name] for name, value in values.items()):
            self.receipt.redacted += 1
            if result != "unchanged":
                self.notes.append(f"Line {entry.line}: the entry may hold a secret, which the store's copy leaves out.")
        if not self.dry_run and (note := history.after(values, changes, stays=self.is_import)) != history.note:
            self.repository.records.update(key, lambda _: note)
        return result

    def _add(self, entry: Entry, problem: Problem) -> str:
        if not self.dry_run and entry.number not in (0, number := self.repository.notebook.add(problem).number):
            self.notes.append(f"Number {entry.number} was taken, so line {entry.line} is now problem {number}.")
        return "added"

    def _edit(self, entry: Entry, stored: Problem, changes: dict[str, Any], bases: Container[str]) -> str:
        merged, clashes = _merged(stored, changes, bases)
        if merged == stored:
            return "unchanged"

        def change(current: Problem) -> Problem:
            same = [name for name in changes if name in bases and getattr(current, name) == getattr(stored, name)]
            return _merged(current, changes, same)[0]

        if not self.dry_run:
            self.repository.notebook.edit(stored.id, change)
        if clashes:
            reason = (
                f"was edited in the store too ({', '.join(clashes)}); the file's version is kept beside it as a note"
            )
            self.notes.append(f"Problem {stored.number} {reason}.")
            self.receipt.skipped.append(Skip(f"line {entry.line}", f"problem {stored.number} {reason}"))
        return "merged"

    def _skip(self, entry: Entry, reason: str) -> str:
        self.has_leftovers = True
        self.notes.append(f"{reason[0].upper()}{reason[1:]}.")
        self.receipt.skipped.append(Skip(f"line {entry.line}", reason.partition(": ")[2]))
        return "skipped"


def _without_same_day(entry: Entry, known: Problem) -> Entry:
    """Drop a date that is the stored day, since an entry that has lost its comment has lost the time of day."""
    is_same = (
        "date" in entry.values and entry.values["date"].astimezone(UTC).date() == known.date.astimezone(UTC).date()
    )
    return replace(entry, values={name: value for name, value in entry.values.items() if name != "date" or not is_same})


def _merged(stored: Problem, changes: dict[str, Any], bases: Container[str]) -> tuple[Problem, list[str]]:
    """Return the entry with the file's changes, and the fields that people have changed on both sides.

    ``bases`` are the fields whose stored value is the one that the file's edit started from.
    """
    values: dict[str, Any] = {}
    conflicts: dict[str, str] = {}
    for name, new in changes.items():
        old = getattr(stored, name)
        if stored.draft or not old or old == new or name in bases:
            values[name] = new
        elif name == "notes":
            values[name] = {**new, **old}
            conflicts |= {label: text for label, text in new.items() if old.get(label, text) != text}
        elif name == "symptoms":
            values[name] = tuple(dict.fromkeys((*old, *new)))
        elif name == "whys" and all(a == b or not (a and b) for a, b in zip(old, new, strict=False)):
            values[name] = tuple(a or b for a, b in zip_longest(old, new, fillvalue=""))
        elif new:
            conflicts[name] = "\n".join(filter(None, new)) if name == "whys" else str(to_json(new))
    notes = values["notes"] = dict(values.get("notes", stored.notes))
    for name, text in conflicts.items():
        label = f"Other version of {name}"
        notes[label] = "\n".join(dict.fromkeys(filter(None, (notes.get(label), text))))
    return replace(stored, **values), list(conflicts)


# Writing the file.

PATH = Path("memory/error-notebook.md")


def write(workspace: Path, repository: Repository, agent: str, backups: Backups) -> Written:
    """Take in what has changed in the file, then bring it up to date."""
    path, notes = workspace / PATH, list[str]()

    def change(old: bytes) -> Edit:
        batch = ImportBatch(origin=str(path.resolve()), agent=agent, now=_clock.current.now(), revives=False)
        intake, problems = _Merge(repository, batch), repository.notebook.all()
        document = parse(decode_prose(old), set(map(render_entry, problems)))
        intake.take_all(document, problems)
        notes.extend(intake.notes)
        problems = repository.notebook.all() if intake.count else problems
        if not problems and not (document.is_ours or intake.has_leftovers):
            return Edit(old, notes)
        text, has_lost = _rewritten(document, problems, intake.stored_ids)
        said = ["Some of its own wording had to change."] * (has_lost and not intake.has_leftovers)
        is_theirs = bool(old.strip()) and not _is_ours(document)
        # It is saved as UTF-8, and the code page that it had was only guessed.
        is_recoded = old.decode(encoding_of(old), "ignore") != old.decode(encoding_of(old), "replace")
        return Edit(_encoded(text, old), [*notes, *said], has_lost or is_theirs or is_recoded or intake.has_leftovers)

    return edit_file(path, change, backups)


def _rewritten(document: Document, problems: list[Problem], stored_ids: dict[int, str]) -> tuple[str, bool]:
    """Return the file's new text, with missing entries added by number, and whether a person's words have changed."""
    stored, has_lost = {problem.id: problem for problem in problems}, False
    pieces = [(line, 0, with_fence_closed(text)) for line, text in document.loose]
    for line, id_ in document.current:
        if current := stored.pop(id_, None):
            pieces.append((line, current.number, render_entry(current)))
    for entry in sorted(document.entries, key=lambda entry: entry.marker is None):
        problem = stored.pop(stored_ids.get(entry.line, ""), None)
        text = notebook_document.updated(entry, problem) if problem else ""
        has_lost |= text != entry.text and notebook_document.loses_words(entry, text, problem)
        if problem:
            pieces.append((entry.line, problem.number, text))
    pieces.sort()
    texts, missing = [], deque(stored.values())
    for _, number, text in pieces:
        while missing and missing[0].number < number:
            texts.append(render_entry(missing.popleft()))
        texts.append(text)
    if not _is_ours(document) or not texts:
        first = next((index for index, (_, number, _) in enumerate(pieces) if number), len(pieces))
        texts[first:first] = [GUIDE] if first else [TITLE, GUIDE]
    return "\n\n".join([*texts, *map(render_entry, missing)]) + "\n", has_lost


def _is_ours(document: Document) -> bool:
    return document.is_ours or any(GUIDE in text for _, text in document.loose)


def _encoded(text: str, old: bytes) -> bytes:
    """Encode the text as UTF-8, which agents read, with the file's own line ends."""
    return text.replace("\n", FileEncoding.of(old).newline).encode()
