"""The stored rules."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from acc_guard import _clock
from acc_guard._patterns import keys
from acc_guard._patterns.shelf import Shelf
from acc_guard._records.rule import Rule, rule_id


class RuleBook:
    def __init__(self, shelf: Shelf[Rule]) -> None:
        self._shelf = shelf

    def all(self) -> list[Rule]:
        """Oldest first."""
        return sorted(self._shelf.scan(keys.RULES), key=lambda rule: (rule.created_at, rule.id))

    def get(self, id_: str) -> Rule | None:
        return self._shelf.get(keys.RULES + id_)

    def of_pattern(self, pattern: str) -> Rule | None:
        return self.get(rule_id(pattern))

    def put(self, rule: Rule) -> Rule:
        """A changed rule starts its verification again, and keeps its tally of blocked calls."""

        def change(old: Rule | None) -> Rule:
            return replace(rule, blocked=old.blocked, matched_at=old.matched_at, extra=old.extra) if old else rule

        return self._shelf.update(keys.RULES + rule.id, change) or rule

    def delete(self, id_: str) -> None:
        self._shelf.delete(keys.RULES + id_)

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
