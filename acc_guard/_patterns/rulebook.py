"""The stored rules, and their last good copy."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from acc_guard import _clock
from acc_guard._errors import StoreError
from acc_guard._patterns import keys
from acc_guard._patterns.shelf import Shelf
from acc_guard._records.codec import Json
from acc_guard._records.rule import Rule, rule_id
from acc_guard._store.database import Database
from acc_guard._store.file import StoreFile
from acc_guard._store.rule_copy import InForce, in_force


class RuleCopy(StoreFile):
    """Reads the rules past the layers that hide a store's faults, so that damage cannot pass for a removal."""

    def __init__(self, root: Path, *, is_shared: bool) -> None:
        super().__init__(Database(root, "records"), timeout=0, group=root)
        self._root, self.is_shared = root, is_shared

    def in_force(self, removed: str = "") -> InForce:
        with self._lock, closing(self._database):
            return in_force(self._database, self._root, is_shared=self.is_shared, removed=removed)


class RuleBook:
    def __init__(self, shelf: Shelf[Rule], copy: RuleCopy | None) -> None:
        self._shelf, self._copy = shelf, copy

    def in_force(self, removed: str = "") -> InForce | None:
        """Bring the copy in step, and put back what the store has lost. None for a store that is not on disk."""
        if self._copy is None:
            return None
        found = self._copy.in_force(removed)
        if not found.lost or self._copy.is_shared:
            return found
        with suppress(StoreError):
            self._shelf.store.update_all({keys.RULES + id_: partial(_unless, found.rules[id_]) for id_ in found.lost})
        return self._copy.in_force()

    def all(self) -> list[Rule]:
        """Oldest first."""
        self.in_force()
        return sorted(self._shelf.scan(keys.RULES), key=lambda rule: (rule.created_at, rule.id))

    def get(self, id_: str) -> Rule | None:
        return self._shelf.get(keys.RULES + id_)

    def of_pattern(self, pattern: str) -> Rule | None:
        return self.get(rule_id(pattern))

    def put(self, rule: Rule) -> Rule:
        """A changed rule starts its verification again, and keeps its tally of blocked calls."""

        def change(old: Rule | None) -> Rule:
            return replace(rule, blocked=old.blocked, matched_at=old.matched_at, extra=old.extra) if old else rule

        stored = self._shelf.update(keys.RULES + rule.id, change)
        self.in_force()
        return stored or rule

    def delete(self, id_: str) -> None:
        self._shelf.delete(keys.RULES + id_)
        self.in_force(removed=id_)

    def flag(self, rule: Rule, at: datetime) -> Rule | None:
        """Its pattern has come back. The flag stays until a person hardens the pattern again."""
        return self._change(
            rule, lambda old: replace(old, flagged_at=at) if at >= (old.flagged_at or old.created_at) else old
        )

    def passed(self, rule: Rule, *, needed: int) -> Rule | None:
        now = _clock.current.now()

        def change(old: Rule) -> Rule:
            if old.status != "active" or old.created_at != rule.created_at:
                return old
            return replace(old, passes=old.passes + 1, verified_at=now if old.passes + 1 >= needed else None)

        return self._change(rule, change)

    def matched(self, rule: Rule, *, blocked: bool) -> None:
        now = _clock.current.now()
        self._change(rule, lambda old: replace(old, matched_at=now, blocked=old.blocked + blocked))

    def _change(self, rule: Rule, change: Callable[[Rule], Rule]) -> Rule | None:
        return self._shelf.update(keys.RULES + rule.id, lambda old: old and change(old))


def _unless(lost: Json, stored: Json | None) -> Json:
    return stored or lost
