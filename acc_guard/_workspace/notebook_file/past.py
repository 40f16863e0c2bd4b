"""What files have said of an entry before, which tells a new edit from an old one that is seen again."""

from dataclasses import dataclass
from typing import Any

from acc_guard._records.codec import Json, digest, to_json
from acc_guard._records.problem import Problem
from acc_guard._workspace.notebook_file.document import Entry
from acc_guard._workspace.notebook_file.marker import FIELDS


@dataclass(frozen=True)
class Past:
    entry: Entry
    origin: str
    note: Json
    """``marks``: each value ever taken. ``given``: each field's latest. ``standing``: those of the last import."""

    def names_to_weigh(self, stored: Problem | None) -> list[str]:
        """The fields that are edited, or were at the last import; all if another store has written the entry since."""
        marker = self.entry.marker
        is_newer = marker and stored and not marker.draft and marker.updated > stored.updated
        if is_newer:
            return list(self.entry.values)
        taken = self._standing
        return [name for name in self.entry.values if name in taken] + list(self.entry.changes)

    def is_news(self, name: str, value: Any, stored: Problem | None) -> bool:
        """An editor may save the same text long after it was taken in. An imported file may take an edit back."""
        if stored and name in self._standing:
            return self._standing[name] != digest(to_json(value))
        if name not in self.entry.changes and self._was_given(name, value):
            return False  # Another store has written it again as it was.
        return self._mark(name, value) not in self.note.get("marks", ())

    def bases(self, stored: Problem) -> set[str]:
        """The fields that nobody has changed in the store since a file had them."""
        marker, values = self.entry.marker, {name: getattr(stored, name) for name in FIELDS}
        return {
            name for name, old in values.items() if self._was_given(name, old) or (marker and marker.wrote(name, old))
        }

    def after(self, values: dict[str, Any], news: dict[str, Any], *, stays: bool) -> Json:
        """The note once ``values`` have been weighed. Unless the file ``stays``, it is about to be rewritten."""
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
