"""Stored rules, and the copy of them that a running process enforces."""

import math
from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import replace
from datetime import datetime

from acc_guard import _clock
from acc_guard._config.settings import Settings
from acc_guard._patterns import keys
from acc_guard._patterns.shelf import Shelf
from acc_guard._records.rule import EVERY_TOOL, Rule, proving_grounds, rule_id


class _Everything:
    def __contains__(self, _: object) -> bool:
        return True


class RuleBook:
    def __init__(self, shelf: Shelf[Rule], settings: Settings) -> None:
        self._shelf = shelf
        self._settings = settings
        self._enforced: dict[str, list[Rule]] = {}
        self._unproven: dict[str, list[Rule]] = {}
        self._warned_at: dict[str, float] = {}
        self.stale_at = -math.inf
        self.watched: Container[str] = frozenset()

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

        return self._update(rule.id, change) or rule

    def delete(self, id_: str) -> None:
        self._update(id_, lambda _: None)

    def flag(self, rule: Rule, now: datetime) -> Rule | None:
        """Its pattern has come back. The flag stays until a person hardens the pattern again."""
        return self._update(rule.id, lambda old: old and replace(old, flagged_at=now))

    def refresh(self) -> None:
        rules, started = self.all(), _clock.current.monotonic()
        # A store that cannot be read seems empty, and that must lift no block.
        if not self._shelf.store.unreadable:
            enforced, unproven = defaultdict[str, list[Rule]](list), defaultdict[str, list[Rule]](list)
            for rule in rules:
                if rule.condition:
                    enforced[rule.condition.tool].append(rule)
                for tool in proving_grounds(rule):
                    unproven[tool].append(rule)
            self._enforced, self._unproven = dict(enforced), dict(unproven)
            self.watched = _Everything() if EVERY_TOOL in enforced else frozenset({*enforced, *unproven})
        self.stale_at = started + self._settings.rules.refresh_seconds

    def enforced_on(self, tool: str) -> list[Rule]:
        return [*self._enforced.get(tool, ()), *self._enforced.get(EVERY_TOOL, ())]

    def proven_by(self, tool: str) -> list[Rule]:
        return self._unproven.get(tool, [])

    def passed(self, rule: Rule) -> None:
        now, needed = _clock.current.now(), self._settings.rules.verify_after

        def change(old: Rule | None) -> Rule | None:
            if old is None or old.status != "active" or old.created_at != rule.created_at:
                return old
            return replace(old, passes=old.passes + 1, verified_at=now if old.passes + 1 >= needed else None)

        result = self._shelf.update(keys.RULES + rule.id, change)
        if result is None or result.status != "active":
            self.stale_at = -math.inf

    def is_news(self, rule: Rule) -> bool:
        """Whether a warning is worth a write. A call that only earns a warning must not pay for one each time."""
        now = _clock.current.monotonic()
        if now - self._warned_at.get(rule.id, -math.inf) < self._settings.rules.refresh_seconds:
            return False
        self._warned_at[rule.id] = now
        return True

    def matched(self, rule: Rule, *, blocked: bool) -> None:
        now = _clock.current.now()
        self._shelf.update(
            keys.RULES + rule.id, lambda old: old and replace(old, matched_at=now, blocked=old.blocked + blocked)
        )

    def _update(self, id_: str, change: Callable[[Rule | None], Rule | None]) -> Rule | None:
        result = self._shelf.update(keys.RULES + id_, change)
        self.stale_at = -math.inf
        return result
