"""Stores the notebook's numbered entries, and drafts one for each critical pattern."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from acc_guard import _clock
from acc_guard._failures.redact import printable
from acc_guard._failures.untrusted import shortened
from acc_guard._memory import patterns, tables
from acc_guard._memory.tables import RecordTable
from acc_guard._records.codec import OWNER, Json, to_json
from acc_guard._records.errors import RecordError
from acc_guard._records.pattern import Pattern, Problem, Severity, problem_id

_COUNTER = tables.LOCAL + "numbers/latest"
_NUMBERS = tables.LOCAL + "numbers/"
_GONE = tables.LOCAL + "notebook/gone/"
_MAX_TITLE = 80


class Notebook:
    """Reads and writes the owner's notebook. To any other scope it is empty."""

    def __init__(self, table: RecordTable[Problem], scope: str | None = None) -> None:
        self._is_open = scope in (None, OWNER)
        self._table = table

    def all(self) -> list[Problem]:
        return sorted(self._table.scan(tables.PROBLEMS), key=lambda problem: problem.number) if self._is_open else []

    def written(self) -> list[Problem]:
        """Return the entries that a person has written or edited. Drafts can be many, and are not decoded."""
        keys = [key for key, data in self._table.store.scan(tables.PROBLEMS) if not data.get("draft")]
        return list(filter(None, map(self._table.get, keys))) if self._is_open else []

    def get(self, id_: str) -> Problem | None:
        return self._table.get(tables.PROBLEMS + id_) if self._is_open else None

    def of_pattern(self, pattern: str) -> Problem | None:
        return self.get(problem_id(pattern))

    def add(self, problem: Problem) -> Problem:
        """Store an entry, with its own number if that is free. If its id is taken, return the entry that has it."""
        if stored := self.get(problem.id):
            return stored
        numbered = replace(problem, number=self.number_for(problem.id, problem.number))
        return self._table.update(tables.PROBLEMS + problem.id, lambda old: old or numbered) or numbered

    def edit(self, id_: str, change: Callable[[Problem], Problem]) -> Problem:
        """Apply a person's change, after which the guard no longer touches the entry."""
        now = _clock.current.now()
        edited = self._table.update(
            tables.PROBLEMS + id_, lambda old: old and replace(change(old), draft=False, updated=now)
        )
        if edited is None:
            raise RecordError(f"the notebook's entry {id_} is no longer in the store")
        return edited

    def reword(self, id_: str, change: Callable[[Problem], Problem]) -> None:
        """Apply the guard's own change, after which a draft is still a draft."""
        self._table.update(tables.PROBLEMS + id_, lambda old: old and change(old))

    def delete(self, id_: str) -> None:
        """Delete an entry. Its number is not reused, and its pattern gets no new draft until it fails again."""
        self._remove(id_, {})

    def move(self, problem: Problem, id_: str, pattern: str | None) -> Problem:
        """Link an entry to another pattern, or to none, which changes its id. It takes the place of a draft."""
        moved = replace(problem, id=id_, pattern=pattern, draft=False, updated=_clock.current.now())
        there = self._table.update(tables.PROBLEMS + id_, lambda old: old if old and not old.draft else moved)
        if there and there.number != moved.number:
            raise RecordError(f"pattern {pattern} already has problem {there.number}; edit that one")
        self._remove(problem.id, {"to": id_})
        return moved

    def current_id(self, id_: str) -> str | None:
        """Return the id that an entry has now, after any moves, or None if it has been forgotten."""
        passed = set()
        while self.get(id_) is None and (gone := self._table.store.get(_GONE + id_)):
            passed.add(id_)
            if not isinstance(to := gone.get("to"), str) or to in passed:
                return None
            id_ = to
        return id_

    def number_for(self, id_: str, wanted: int = 0) -> int:
        """Claim a number, so that no two processes give out the same."""
        store, number, claim = self._table.store, wanted, {"id": id_}
        while number <= 0 or store.update(f"{_NUMBERS}{number}", lambda old: old or claim) != claim:
            number = max(_latest(store.get(_COUNTER)), number) + 1
        self.reserve_up_to(number)
        return number

    def reserve_up_to(self, number: int) -> None:
        """Reserve the numbers up to this one for entries that ask for them."""
        self._table.store.update(_COUNTER, lambda old: {"number": max(_latest(old), number)})

    def settle_numbers(self) -> None:
        """Renumber the younger of two entries that two machines gave one number. Every machine does so alike."""
        problems, taken = sorted(self.all(), key=lambda each: (each.number, each.date, each.id)), set()
        latest = max((problem.number for problem in problems), default=0)
        for problem in problems:
            if (number := problem.number) in taken:
                latest = number = latest + 1
                self._table.update(tables.PROBLEMS + problem.id, partial(_numbered, number))
            taken.add(number)
            if self._table.store.get(claim := f"{_NUMBERS}{number}") != {"id": problem.id}:
                self._table.store.update(claim, partial(_claim, problem.id))
        self.reserve_up_to(latest)

    def draft(self, pattern: Pattern) -> None:
        """Give a critical pattern its entry, or bring its unedited draft up to date."""
        stored = self.of_pattern(pattern.id)
        if stored is None:
            is_live = not (pattern.resolved_at or patterns.heals_itself(pattern))
            if pattern.severity is Severity.CRITICAL and is_live and not self._is_dismissed(pattern):
                self.add(_drafted(pattern))
        elif stored.draft:
            new = replace(_drafted(pattern), number=stored.number, date=stored.date, extra=stored.extra)
            if replace(new, updated=stored.updated) != stored:
                self._table.update(tables.PROBLEMS + stored.id, lambda old: new if old and old.draft else old)

    def _is_dismissed(self, pattern: Pattern) -> bool:
        gone = self._table.store.get(_GONE + problem_id(pattern.id)) or {}
        return str(gone.get("at", "")) >= str(to_json(pattern.last_seen))

    def _remove(self, id_: str, trace: Json) -> None:
        """Delete an entry, and leave a tombstone so that an old copy of the notebook's file cannot bring it back."""
        at = to_json(_clock.current.now())
        self._table.store.update(_GONE + id_, lambda _: {"at": at, **trace})
        self._table.delete(tables.PROBLEMS + id_)


def _numbered(number: int, problem: Problem | None) -> Problem | None:
    return problem and replace(problem, number=number)


def _claim(id_: str, _: Json | None) -> Json:
    return {"id": id_}


def _latest(counter: Json | None) -> int:
    number = (counter or {}).get("number")
    return number if isinstance(number, int) else 0


def _drafted(pattern: Pattern) -> Problem:
    """Return a draft from the evidence alone. An error says what happened and not why, so every why stays open."""
    # The owner's agent reads the notebook, so it lacks the text of an error that only other scopes have met.
    what = printable(pattern.example) or f"pattern {pattern.id} ({pattern.category.value})"
    title = f"{pattern.tool}: {what}" if pattern.tool else what
    symptoms = [*([what] if pattern.tool or pattern.signature_version else []), *map(printable, pattern.contexts)]
    if pattern.resolved_before:
        despite = f", despite the lesson: {pattern.failed_lesson}" if pattern.failed_lesson else ""
        symptoms.append(f"It came back after it was resolved on {pattern.resolved_before:%Y-%m-%d}{despite}")
    fix = replace(pattern, rules=()).lesson or ""
    rule = pattern.rules[0] if pattern.rules else None
    is_over = pattern.resolved_at is not None or pattern.last_ending == "recovered"
    is_fixed = is_over or (rule is not None and rule.status == "verified")
    return Problem(
        id=problem_id(pattern.id),
        title=shortened(title, _MAX_TITLE),
        date=pattern.last_seen,
        severity=Severity.CRITICAL,
        symptoms=tuple(symptoms) or (what,),
        fix=fix,
        prevention=rule.text if rule else "",
        status="fixed" if is_fixed else "pending" if fix or rule else "open",
        pattern=pattern.id,
        draft=True,
        updated=_clock.current.now(),
    )
