"""What a running process knows of the rules and outages, so that a call need not read the store."""

import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from typing import TYPE_CHECKING

from acc_guard import _clock
from acc_guard._faults import log
from acc_guard._records.codec import load
from acc_guard._records.pattern import pattern_id
from acc_guard._records.rule import EVERY_TOOL, Condition, Rule, proving_grounds
from acc_guard._store.rule_copy import UNREAD, InForce

if TYPE_CHECKING:
    from acc_guard._patterns.repository import Repository


class _Everything:
    def __contains__(self, _: object) -> bool:
        return True


class Watch:
    def __init__(self, repository: "Repository") -> None:
        # A cycle would keep a dropped guard's files open until the next collection.
        self._repository: Repository = weakref.proxy(repository)
        self._settings = repository.settings.rules
        self._enforced: dict[str, list[Rule]] = {}
        self._unproven: dict[str, list[Rule]] = {}
        self._down = set[str]()
        self._known: list[Rule] | None = None
        self._fault = ""
        self._warned_at: dict[str, float] = {}
        self.stale_at = -math.inf
        self.tools: Container[str] = frozenset()

    def refresh(self) -> None:
        repository, started = self._repository, _clock.current.monotonic()
        rules, down = repository.rulebook.all(), repository.outages.tools()
        found = repository.rulebook.in_force()
        # A store that cannot be read seems empty, and that must lift no block.
        if not repository.records.unreadable:
            self._unproven, self._down = _by_tool(rules, proving_grounds), down
        enforced = self._in_force(found) if found else rules
        self._enforced = _by_tool(enforced, lambda rule: [rule.condition.tool] if rule.condition else [])
        tools = frozenset({*self._enforced, *self._unproven, *self._down})
        self.tools = _Everything() if EVERY_TOOL in self._enforced else tools
        self.stale_at = started + self._settings.refresh_seconds

    def _in_force(self, found: InForce) -> list[Rule]:
        if found.fault and found.fault != self._fault and not found.is_whole:
            log.warning("%s", found.fault)
        self._fault = found.fault
        if not found.is_read and not found.rules and self._known is not None:
            return self._known  # The copy has gone with the store, or could never be written.
        rules = sorted((load(Rule, data) for data in found.rules.values()), key=lambda rule: (rule.created_at, rule.id))
        if found.is_whole:
            self._known = rules
            return rules
        refusal = Condition(tool=EVERY_TOOL, action="block")
        return [*rules, Rule(id=UNREAD, text=found.fault, condition=refusal, created_at=_clock.current.now())]

    def expire(self) -> None:
        self.stale_at = -math.inf

    def enforced_on(self, tool: str) -> list[Rule]:
        return [*self._enforced.get(tool, ()), *self._enforced.get(EVERY_TOOL, ())]

    def proven_by(self, tool: str) -> list[Rule]:
        return self._unproven.get(tool, [])

    def is_down(self, tool: str) -> bool:
        return tool in self._down

    def worked(self, tool: str) -> None:
        for id_ in self._repository.outages.worked(tool):
            self._repository.recovered(id_)
            self.expire()

    def passed(self, rule: Rule) -> None:
        result = self._repository.rulebook.passed(rule, needed=self._settings.verify_after)
        if result is None or result.status != "active":
            self.expire()
            if pattern := self._repository.pattern(pattern_id(rule.tool, rule.signature or "")):
                self._repository.show(pattern)

    def is_news(self, rule: Rule) -> bool:
        """Whether a warning is worth a write. A call that only earns a warning must not pay for one each time."""
        now = _clock.current.monotonic()
        if now - self._warned_at.get(rule.id, -math.inf) < self._settings.refresh_seconds:
            return False
        self._warned_at[rule.id] = now
        return True

    def matched(self, rule: Rule, *, blocked: bool) -> None:
        if not self._fault:
            self._repository.rulebook.matched(rule, blocked=blocked)


def _by_tool(rules: Iterable[Rule], tools_of: Callable[[Rule], Iterable[str]]) -> dict[str, list[Rule]]:
    found = defaultdict[str, list[Rule]](list)
    for rule in rules:
        for tool in tools_of(rule):
            found[tool].append(rule)
    return dict(found)
