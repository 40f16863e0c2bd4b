"""Taking what was changed in the file into a store that may have changed too."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from acc_guard._errors import RecordError
from acc_guard._patterns import keys, transfer
from acc_guard._patterns.haul import Haul, Receipt, Skip
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import digest, dump, load, to_json
from acc_guard._records.problem import Problem
from acc_guard._workspace.notebook_file.document import Document, Entry, parse
from acc_guard._workspace.notebook_file.past import Past
from acc_guard._workspace.notebook_file.reading import problems_in

_TAKEN = keys.LOCAL + "notebook/taken/"


def take_in(text: str, haul: Haul, repository: Repository, *, dry_run: bool) -> Receipt:
    """Import a notebook that has been read into ``haul``, field by field as a sync does."""
    intake = Intake(repository, haul, is_import=True, dry_run=dry_run, receipt=Receipt(skipped=list(haul.skipped)))
    intake.take_all(parse(text), repository.notebook.all())
    return intake.receipt


@dataclass
class Intake:
    repository: Repository
    haul: Haul
    is_import: bool = False
    """The file stays as it is, so its next change starts from what it says now."""
    dry_run: bool = False
    receipt: Receipt = field(default_factory=Receipt)
    notes: list[str] = field(default_factory=list)
    homes: dict[int, str] = field(default_factory=dict)
    """The stored id of the entry at each line."""
    has_leftovers: bool = False
    """Whether the file holds text that the store will not."""

    @property
    def count(self) -> int:
        return self.receipt.fates["added", "problem"] + self.receipt.fates["merged", "problem"]

    def take_all(self, document: Document, problems: list[Problem]) -> None:
        by_heading, ids = {(each.number, each.title): each for each in problems}, {each.id for each in problems}
        if (highest := max((entry.number for entry in document.entries), default=0)) and not self.dry_run:
            self.repository.notebook.pass_over(highest)
        for entry, problem in problems_in(document, self.haul.now):
            known = None if entry.marker or problem.id in ids else by_heading.get((entry.number, entry.safe["title"]))
            dated = _without_same_day(entry, known) if known else entry
            try:
                if entry.fault:
                    self.homes[entry.line] = known.id if known else problem.id
                    fate = self._leave(entry, f"{entry.fault}, so the entry was not taken in")
                elif known and not (self.is_import and "date" in dated.values):  # Or it is of another notebook.
                    fate = self._take(dated, replace(problem, id=known.id))
                else:
                    fate = self._take(entry, problem)
            except RecordError as error:
                fate = self._leave(entry, f"line {entry.line}: the entry was not taken in: {error}")
            self.receipt.fates[fate, "problem"] += 1
        if self.count:
            self.notes.append(f"Took in {self.count} new or edited {'entry' if self.count == 1 else 'entries'}.")

    def _take(self, entry: Entry, given: Problem) -> str:
        notebook, key = self.repository.notebook, _TAKEN + given.id
        id_ = notebook.fate_of(given.id)
        stored = notebook.get(id_) if id_ else None
        self.homes[entry.line] = id_ or ""
        past = Past(entry, digest(self.haul.origin), self.repository.records.get(key) or {})
        names = past.names_to_weigh(stored)
        if not names and (stored or not id_):
            return "unchanged"
        problem = load(Problem, transfer.admit(dump(given)))
        values = {name: getattr(problem, name) for name in (names if stored or not id_ else entry.values)}
        changes = {name: value for name, value in values.items() if past.is_news(name, value, stored)}
        if not id_:
            reason = f"line {entry.line}: the entry has been forgotten, and stays so"
            return self._leave(entry, reason) if changes else "unchanged"
        fate = self._edit(entry, stored, changes, past.bases(stored)) if stored else self._add(entry, problem)
        if any(value != entry.values[name] for name, value in values.items()):
            self.receipt.redacted += 1
            if fate != "unchanged":
                self.notes.append(f"Line {entry.line}: the entry may hold a secret, which the store's copy leaves out.")
        if not self.dry_run and (note := past.after(values, changes, stays=self.is_import)) != past.note:
            self.repository.records.update(key, lambda _: note)
        return fate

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

    def _leave(self, entry: Entry, reason: str) -> str:
        self.has_leftovers = True
        self.notes.append(f"{reason[0].upper()}{reason[1:]}.")
        self.receipt.skipped.append(Skip(f"line {entry.line}", reason.partition(": ")[2]))
        return "skipped"


def _without_same_day(entry: Entry, known: Problem) -> Entry:
    """For an entry that has lost its comment, as when a model rewrites the file, and with it the time of day."""
    is_same = "date" in entry.values and entry.values["date"].date() == known.date.date()
    return replace(entry, values={name: value for name, value in entry.values.items() if name != "date" or not is_same})


def _merged(stored: Problem, changes: dict[str, Any], bases: Container[str]) -> tuple[Problem, list[str]]:
    """The entry with the file's changes, and the fields that people have changed on both sides.

    ``bases`` are the fields whose stored value is the one that the file's edit started from.
    """
    values: dict[str, Any] = {}
    rivals: dict[str, str] = {}
    for name, new in changes.items():
        old = getattr(stored, name)
        if stored.draft or not old or old == new or name in bases:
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
    notes = values["notes"] = dict(values.get("notes", stored.notes))
    for name, text in rivals.items():
        label = f"Other version of {name}"
        notes[label] = "\n".join(dict.fromkeys(filter(None, (notes.get(label), text))))
    return replace(stored, **values), list(rivals)
