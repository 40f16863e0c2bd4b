"""Taking what was changed in the file into a store that may have changed too."""

from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from acc_guard._errors import RecordError
from acc_guard._patterns import keys, transfer
from acc_guard._patterns.haul import Haul, take
from acc_guard._patterns.ledger import Ledger
from acc_guard._records.codec import digest, dump, load, to_json
from acc_guard._records.problem import Problem
from acc_guard._workspace.notebook_file.document import Document, Entry
from acc_guard._workspace.notebook_file.marker import Marker
from acc_guard._workspace.notebook_file.reading import problems_in

_TAKEN = keys.LOCAL + "notebook/taken/"


@dataclass
class Intake:
    ledger: Ledger
    haul: Haul
    count: int = 0
    notes: list[str] = field(default_factory=list)
    has_leftovers: bool = False
    """Whether the file holds text that the store will not."""

    def take_all(self, document: Document, problems: list[Problem]) -> None:
        by_heading = {(problem.number, problem.title): problem for problem in problems}
        if highest := max((entry.number for entry in document.entries), default=0):
            self.ledger.notebook.pass_over(highest)
        for entry, problem in problems_in(document, self.haul.now):
            try:
                if entry.fault:
                    self._leave(f"{entry.fault}, so the entry was not taken in")
                elif not entry.marker and (known := by_heading.get((entry.number, problem.title))):
                    self._take(_without_same_day(entry, known), replace(problem, id=known.id))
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
        haul = replace(self.haul, problems=[given])
        return entry.marker is None and bool(take(haul, self.ledger, dry_run=True).fates["unchanged", "problem"])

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


def _without_same_day(entry: Entry, known: Problem) -> Entry:
    """For an entry that has lost its comment, as when a model rewrites the file, and with it the time of day."""
    is_same = "date" in entry.values and entry.values["date"].date() == known.date.date()
    return replace(entry, values={name: value for name, value in entry.values.items() if name != "date" or not is_same})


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
    notes = values["notes"] = dict(values.get("notes", stored.notes))
    for name, text in rivals.items():
        label = f"Other version of {name}"
        notes[label] = "\n".join(dict.fromkeys(filter(None, (notes.get(label), text))))
    return replace(stored, **values), list(rivals)
